//! The block in which a call's kernels leave a fault and their scalar results.

use cltailor_codegen_target::plan::{Fault, Plan, status};
use cltailor_codegen_target::{Scalar, ScalarType};

use crate::cl::{Command, HostSpan, Pinned};
use crate::memory::{ALIGNMENT, Block, Layout};
use crate::stream::Stream;
use crate::{Error, Result};

/// Its first word is zero whenever no call has it. One that has seen a fault is dropped.
pub(super) struct Status {
    pub block: Block,
    /// Where the host sees it: the block itself, or the mirror.
    view: HostSpan,
    mirror: Option<Pinned>,
    big_endian: bool,
}

impl Status {
    pub fn new(stream: &Stream, plan: &Plan) -> Result<Box<Self>> {
        let used = status::slot_offset(plan.slots);
        let bytes = used.next_multiple_of(ALIGNMENT);
        let block = stream.create_block(Layout::Buffer(bytes))?;
        let (view, mirror) = match block.host() {
            Some(view) => (view, None),
            None => {
                let mirror = Pinned::new(&stream.context.handle, stream.handle(), bytes)?;
                (mirror.span(), Some(mirror))
            }
        };
        match mirror {
            Some(_) => stream.fill(&[0], (&block, 0), bytes)?,
            None => stream.write_bytes(&vec![0; bytes], &block, 0)?,
        }
        Ok(Box::new(Self { block, view: view.part(0, used), mirror, big_endian: plan.big_endian }))
    }

    /// Queues whatever it takes for the host to see the block after the next wait.
    pub fn fetch(&self, stream: &Stream) -> Result<()> {
        match self.mirror {
            Some(_) => stream.submit(Command::Read { from: (&self.block, 0), to: self.view }),
            None => Ok(()),
        }
    }

    #[allow(unsafe_code)]
    fn bits(&self, offset: usize, size: usize) -> u64 {
        // SAFETY: the memory lives as long as `self`, and is looked at only after a wait.
        let bytes = unsafe { std::slice::from_raw_parts(self.view.part(offset, size).start(), size) }.iter();
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) }
    }

    pub fn slot(&self, slot: u32, of: ScalarType) -> Scalar {
        Scalar::from_bits(of, self.bits(status::slot_offset(slot), of.bytes()))
    }

    /// Fails with the fault that it holds.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let word = |index: usize| self.bits(4 * index, 4);
        if word(status::FAILED) == 0 {
            return Ok(());
        }
        let details = [status::DETAILS, status::DETAILS + 2].map(|low| (word(low) | word(low + 1) << 32) as i64);
        Err(fault(plan, word(status::SITE) as usize, details))
    }
}

pub(super) fn fault(plan: &Plan, site: usize, details: [i64; 2]) -> Error {
    match plan.faults.get(site) {
        Some(site) => Fault { site: site.clone(), details }.into(),
        None => Error::Invalid(format!("`{}` failed at site {site}, which its plan lacks", plan.signature.name)),
    }
}
