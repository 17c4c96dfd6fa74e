//! The block in which a call's kernels leave a fault and their scalar results.

use std::sync::Arc;

use cltailor_codegen_target::plan::{Fault, Launch, Plan, status};
use cltailor_codegen_target::{Scalar, ScalarType};

use crate::cl::{Command, HostSpan, Pinned, Queue};
use crate::memory::{ALIGNMENT, Block, Layout};
use crate::stream::Stream;
use crate::{Error, Result};

/// Its first word is zero whenever no call has it. One that has seen a fault is dropped.
pub(super) struct Status {
    pub block: Block,
    view: View,
    used: usize,
    big_endian: bool,
}

/// How the host sees the block.
enum View {
    InPlace(HostSpan),
    /// Through a copy.
    Mirror(Pinned),
    /// It lies in the host's memory, and is mapped while no kernel has it. That saves the 8 µs of a copy on an H100.
    Mapped(Option<(HostSpan, Arc<Queue>)>),
}

impl Status {
    pub fn new(stream: &Stream, plan: &Plan) -> Result<Box<Self>> {
        let (used, context) = (status::slot_offset(plan.slots), &stream.context);
        let bytes = used.next_multiple_of(ALIGNMENT);
        let is_only_written = !plan.launches.iter().any(Launch::reads_status);
        let (block, view) = if is_only_written && context.info.target().has_extension("cl_nv_create_buffer") {
            let memory = context.handle.buffer_on_host(context.info.platform().id(), bytes)?;
            (Block::new(memory, Layout::Buffer(bytes), None), View::Mapped(None))
        } else {
            let block = stream.create_block(Layout::Buffer(bytes))?;
            let mirror = || Pinned::new(&context.handle, stream.handle(), bytes).map(View::Mirror);
            let view = block.host().map_or_else(mirror, |span| Ok(View::InPlace(span)))?;
            (block, view)
        };
        match view {
            View::InPlace(_) => stream.write_bytes(&vec![0; bytes], &block, 0)?,
            _ => stream.fill(&[0], (&block, 0), bytes)?,
        }
        Ok(Box::new(Self { block, view, used, big_endian: plan.big_endian }))
    }

    /// Queues whatever it takes for a kernel to have the block.
    pub fn hand_over(&mut self, stream: &Stream) -> Result<()> {
        let View::Mapped(mapping) = &mut self.view else { return Ok(()) };
        if let Some((span, _)) = mapping {
            stream.submit_mapping(|queue| self.block.memory().unmap(queue, *span))?;
            *mapping = None;
        }
        Ok(())
    }

    /// Queues whatever it takes for the host to see the block after the next wait.
    pub fn fetch(&mut self, stream: &Stream) -> Result<()> {
        match &mut self.view {
            View::Mirror(mirror) => {
                stream.submit(Command::Read { from: (&self.block, 0), to: mirror.span().part(0, self.used) })?
            }
            View::Mapped(mapping @ None) => {
                let map = |queue: &Arc<Queue>| Ok((self.block.memory().map(queue, self.used)?, queue.clone()));
                *mapping = Some(stream.submit_mapping(map)?);
            }
            View::InPlace(_) | View::Mapped(_) => {}
        }
        Ok(())
    }

    fn span(&self) -> HostSpan {
        match &self.view {
            View::InPlace(span) | View::Mapped(Some((span, _))) => *span,
            View::Mirror(mirror) => mirror.span(),
            View::Mapped(None) => unreachable!("it is looked at only after a fetch"),
        }
    }

    #[allow(unsafe_code)]
    fn bits(&self, offset: usize, size: usize) -> u64 {
        // SAFETY: the memory lives as long as `self`, and is looked at only after a wait.
        let bytes = unsafe { std::slice::from_raw_parts(self.span().part(offset, size).start(), size) }.iter();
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

impl Drop for Status {
    fn drop(&mut self) {
        if let View::Mapped(Some((span, queue))) = &self.view {
            _ = self.block.memory().unmap(queue, *span).and_then(|()| queue.finish());
        }
    }
}

pub(super) fn fault(plan: &Plan, site: usize, details: [i64; 2]) -> Error {
    match plan.faults.get(site) {
        Some(site) => Fault { site: site.clone(), details }.into(),
        None => Error::Invalid(format!("`{}` failed at site {site}, which its plan lacks", plan.signature.name)),
    }
}
