//! The buffers that a loop's records use.
//!
//! They must stay out of the pool until their tape is queued, since only then does anyone else know of those uses. But
//! records run in order, so the loop itself may use a buffer again as soon as its array has died. That also keeps a
//! tape's buffers few, as they must be: each is an argument of the sequencer.

use std::sync::Arc;

use crate::build::KernelValue;
use crate::memory::{Block, Buffer};

/// The position of the status block among the sequencer's buffers.
const STATUS: u32 = 0;
/// Past this many buffers, looking one up costs more than starting afresh.
const MOST_BUFFERS: usize = 96;
/// A buffer serves an array of half its size or more. One up to this size serves any smaller array.
const SMALL_BYTES: usize = 4096;

struct HeldBuffer {
    buffer: Arc<Buffer>,
    /// Its place among the sequencer's buffers, if the present tape uses it.
    position: Option<u32>,
    is_written: bool,
}

impl HeldBuffer {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.buffer) == 1
    }
}

#[derive(Default)]
pub(super) struct Held {
    buffers: Vec<HeldBuffer>,
    /// The last position that the present tape has given out.
    last_position: u32,
    uses_status: bool,
}

impl Held {
    pub fn find(&self, buffer: &Arc<Buffer>) -> Option<usize> {
        self.buffers.iter().position(|held| Arc::ptr_eq(&held.buffer, buffer))
    }

    /// Keeps a buffer, and gives the index by which to [get](Self::get) it.
    pub fn hold(&mut self, buffer: &Arc<Buffer>) -> usize {
        self.find(buffer).unwrap_or_else(|| {
            self.buffers.push(HeldBuffer { buffer: buffer.clone(), position: None, is_written: false });
            self.buffers.len() - 1
        })
    }

    pub fn get(&self, index: usize) -> &Arc<Buffer> {
        &self.buffers[index].buffer
    }

    /// Gives a buffer a place among the sequencer's, if it has none.
    pub fn position_of(&mut self, buffer: &Arc<Buffer>, is_written: bool) -> u32 {
        let index = self.hold(buffer);
        let held = &mut self.buffers[index];
        held.is_written |= is_written;
        *held.position.get_or_insert_with(|| {
            self.last_position += 1;
            self.last_position
        })
    }

    pub fn position_of_status(&mut self) -> u32 {
        self.uses_status = true;
        STATUS
    }

    pub fn uses_status(&self) -> bool {
        self.uses_status
    }

    pub fn positions_used(&self) -> usize {
        self.last_position as usize + 1
    }

    /// Takes back the positions that were given out since [`positions_used`](Self::positions_used) was `count`.
    pub fn forget_positions_from(&mut self, count: usize) {
        for held in &mut self.buffers {
            if held.position.is_some_and(|position| position as usize >= count) {
                held.position = None;
                held.is_written = false;
            }
        }
        self.last_position = count as u32 - 1;
    }

    /// Starts on a new tape.
    pub fn forget_positions(&mut self) {
        self.forget_positions_from(1);
        self.uses_status = false;
    }

    /// Sets those of the sequencer's buffers that the tape uses.
    pub fn fill_arguments<'v>(&'v self, arguments: &mut [KernelValue<'v>], status: &'v Block) {
        arguments[STATUS as usize] = KernelValue::Memory { block: status, written: true };
        for held in &self.buffers {
            if let Some(position) = held.position {
                arguments[position as usize] = KernelValue::Memory { block: &held.buffer, written: held.is_written };
            }
        }
    }

    /// A buffer that no array has any more, for a new array of this size.
    pub fn reuse(&mut self, bytes: usize) -> Option<Arc<Buffer>> {
        let sizes = bytes..=bytes.saturating_mul(2).max(SMALL_BYTES);
        for held in &mut self.buffers {
            if held.is_idle()
                && sizes.contains(&held.buffer.bytes())
                && Arc::get_mut(&mut held.buffer).is_some_and(|buffer| buffer.reassign(bytes))
            {
                return Some(held.buffer.clone());
            }
        }
        None
    }

    pub fn idle_bytes(&self) -> usize {
        self.buffers.iter().filter(|held| held.is_idle()).map(|held| held.buffer.bytes()).sum()
    }

    pub fn is_crowded(&self) -> bool {
        self.buffers.len() > MOST_BUFFERS
    }
}
