//! The block in which a call's kernels leave a fault and their scalar results.

use cltailor_codegen_target::plan::{Fault, Plan, status};
use cltailor_codegen_target::{Scalar, ScalarType};

use crate::raw::Readback;
use crate::stream::Stream;
use crate::{Error, Result};

const WORD_BYTES: usize = 4;

/// Its first word is zero whenever no call has it. One that has seen a fault is dropped.
pub(super) struct Status {
    pub memory: Readback,
    big_endian: bool,
}

impl Status {
    pub fn new(stream: &Stream, plan: &Plan) -> Result<Box<Self>> {
        let memory = Readback::new(stream, status::slot_offset(plan.slots), plan.reads_status())?;
        Ok(Box::new(Self { memory, big_endian: plan.big_endian }))
    }

    /// The unsigned integer of up to eight bytes at an offset.
    fn bits(&self, offset: usize, size: usize) -> u64 {
        let mut bytes = [0; 8];
        self.memory.read(offset, &mut bytes[..size]);
        if self.big_endian {
            bytes[..size].reverse();
        }
        u64::from_le_bytes(bytes)
    }

    fn word(&self, index: usize) -> u64 {
        self.bits(index * WORD_BYTES, WORD_BYTES)
    }

    pub fn slot(&self, slot: u32, of: ScalarType) -> Scalar {
        Scalar::from_bits(of, self.bits(status::slot_offset(slot), of.bytes()))
    }

    /// The number of the exit test that has stopped the device, or zero. Later tapes are played again.
    pub fn take_stop(&mut self, stream: &Stream) -> Result<usize> {
        let number = self.word(status::STOPPED);
        if number != 0 {
            stream.fill(&[0], (self.memory.block(), status::STOPPED * WORD_BYTES), WORD_BYTES)?;
        }
        Ok(number as usize)
    }

    /// Fails with the fault that it holds.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        if self.word(status::FAILED) == 0 {
            return Ok(());
        }
        let detail = |low: usize| (self.word(low) | self.word(low + 1) << 32) as i64;
        let details = [detail(status::DETAILS), detail(status::DETAILS + 2)];
        Err(fault(plan, self.word(status::SITE) as usize, details))
    }
}

pub(super) fn fault(plan: &Plan, site: usize, details: [i64; 2]) -> Error {
    match plan.faults.get(site) {
        Some(site) => Fault { site: site.clone(), details }.into(),
        None => Error::Invalid(format!("`{}` failed at site {site}, which its plan lacks", plan.signature.name)),
    }
}
