//! Passing a kernel more scalars and arrays than its parameter list holds. [`Packed`] describes the layout.

use std::cmp::Reverse;
use std::sync::Arc;

use cltailor_codegen_target::Scalar;
use cltailor_codegen_target::plan::Packed;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::build::KernelValue;
use crate::memory::Buffer;
use crate::stream::Stream;

/// A buffer that a kernel uses.
#[derive(Clone)]
pub(super) struct KernelBuffer {
    pub buffer: Arc<Buffer>,
    pub is_written: bool,
}

/// Where the kernel finds a buffer's contents.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Position {
    bank: usize,
    offset: usize,
}

/// The buffers that stand for one dispatch's packed arguments.
pub(super) struct Banks {
    cells: Arc<Buffer>,
    banks: Vec<KernelBuffer>,
    bank_parameters: usize,
    /// The buffers that the kernel writes a copy of.
    stale: Vec<(Arc<Buffer>, Position)>,
}

impl Banks {
    /// Queues the copies that put the arrays into banks, and uploads the cells.
    pub fn fill(stream: &Stream, scalars: &[Scalar], arrays: &[KernelBuffer], bank_parameters: usize) -> Result<Self> {
        let buffers = distinct_by_size(arrays);
        let sizes: Vec<usize> = buffers.iter().map(|used| used.buffer.bytes()).collect();
        let limit = stream.context.traits.max_allocation;
        let Some(positions) = assign(&sizes, bank_parameters, limit) else {
            let reason = format!("a kernel's arrays must fit {bank_parameters} allocations of {limit} bytes");
            return Err(stream.context.out_of_memory(sizes.iter().sum(), reason));
        };

        let mut banks = Vec::new();
        let mut stale = Vec::new();
        let placed: Vec<(&KernelBuffer, Position)> = buffers.iter().zip(positions).collect();
        for members in placed.chunk_by(|a, b| a.1.bank == b.1.bank) {
            let (last, last_position) = members[members.len() - 1];
            if members.len() == 1 {
                banks.push(last.clone());
                continue;
            }
            let bank = stream.allocate(last_position.offset + last.buffer.bytes())?;
            for &(KernelBuffer { buffer, is_written }, position) in members {
                // Even a result is copied in, since the kernel may write only a part of it.
                stream.copy((buffer, 0), (&bank, position.offset), buffer.bytes())?;
                if *is_written {
                    stale.push((buffer.clone(), position));
                }
            }
            banks.push(KernelBuffer { buffer: bank, is_written: true });
        }

        let by_id: FxHashMap<u64, Position> = placed.iter().map(|(used, at)| (used.buffer.id, *at)).collect();
        let big_endian = stream.context.traits.big_endian;
        let mut bytes = Vec::new();
        for scalar in scalars {
            scalar.append_to(&mut bytes, big_endian);
            bytes.resize(bytes.len().next_multiple_of(Packed::CELL_BYTES), 0);
        }
        for used in arrays {
            let Position { bank, offset } = by_id[&used.buffer.id];
            for word in [bank, offset / Packed::UNIT_BYTES] {
                Scalar::from(word as u32).append_to(&mut bytes, big_endian);
            }
        }
        Ok(Self { cells: stream.upload_bytes(&bytes)?, banks, bank_parameters, stale })
    }

    /// The kernel's arguments. A bank that holds nothing is never touched, so any buffer will do for it.
    pub fn arguments(&self) -> impl Iterator<Item = KernelValue<'_>> {
        let cells = KernelValue::Memory { block: &self.cells, written: false };
        let banks = self.banks.iter().map(|bank| KernelValue::Memory { block: &bank.buffer, written: bank.is_written });
        [cells].into_iter().chain(banks).chain(std::iter::repeat(cells)).take(1 + self.bank_parameters)
    }

    /// Queues the copies that bring what the kernel wrote back to its own buffers.
    pub fn copy_back(&self, stream: &Stream) -> Result<()> {
        for (buffer, position) in &self.stale {
            stream.copy((&self.banks[position.bank].buffer, position.offset), (buffer, 0), buffer.bytes())?;
        }
        Ok(())
    }
}

/// Each buffer once, largest first. Views of one buffer so stay views of one memory.
fn distinct_by_size(arrays: &[KernelBuffer]) -> Vec<KernelBuffer> {
    let mut sorted = arrays.to_vec();
    sorted.sort_by_key(|used| (Reverse(used.buffer.bytes()), used.buffer.id, Reverse(used.is_written)));
    sorted.dedup_by_key(|used| used.buffer.id);
    sorted
}

/// Places buffers, given largest first, in banks of up to `limit` bytes. As many as possible are banks themselves,
/// which costs no copy.
fn assign(sizes: &[usize], banks: usize, limit: usize) -> Option<Vec<Position>> {
    for alone in (0..=banks).rev() {
        let mut positions = Vec::new();
        let mut next = Position { bank: 0, offset: 0 };
        for (index, &size) in sizes.iter().enumerate() {
            if index > 0 && (index <= alone || next.offset + size > limit) {
                next = Position { bank: next.bank + 1, offset: 0 };
            }
            positions.push(next);
            next.offset += size.next_multiple_of(Packed::UNIT_BYTES);
        }
        if sizes.is_empty() || next.bank < banks {
            return Some(positions);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(sizes: &[usize], banks: usize, limit: usize) -> Option<Vec<(usize, usize)>> {
        Some(assign(sizes, banks, limit)?.iter().map(|at| (at.bank, at.offset)).collect())
    }

    #[test]
    fn the_largest_buffers_are_not_copied() {
        assert_eq!(places(&[512, 256], 2, 1024), Some(vec![(0, 0), (1, 0)]));
        assert_eq!(places(&[512, 256, 100, 4], 2, 1024), Some(vec![(0, 0), (1, 0), (1, 256), (1, 384)]));
    }

    #[test]
    fn no_bank_passes_the_largest_allocation() {
        assert_eq!(places(&[512; 4], 2, 1024), Some(vec![(0, 0), (0, 512), (1, 0), (1, 512)]));
        assert_eq!(places(&[512; 5], 2, 1024), None);
    }
}
