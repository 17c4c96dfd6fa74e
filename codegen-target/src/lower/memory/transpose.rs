//! Transposes a square of vectors in registers, with log2(width) rounds of two-input shuffles.
//!
//! Each shuffle is made opaque. Otherwise the builder would fold the rounds into one shuffle of many inputs, which
//! compilers turn into single lanes.

use crate::kernel::Reg;

/// SSE and NEON interleave registers of this size with one instruction. AVX does so only within each half.
const INTERLEAVED_BYTES: u32 = 16;

pub(super) fn transpose<'k>(rows: Vec<Reg<'k>>) -> Vec<Reg<'k>> {
    let row_bytes = rows[0].scalar().bytes() as u32 * rows.len() as u32;
    if row_bytes <= INTERLEAVED_BYTES { by_interleaving(rows) } else { by_swapping_blocks(rows) }
}

/// Each round is a perfect shuffle: rows `2r` and `2r + 1` are the two halves of rows `r` and `r + width / 2` interleaved.
fn by_interleaving<'k>(mut rows: Vec<Reg<'k>>) -> Vec<Reg<'k>> {
    let builder = rows[0].builder;
    let width = rows.len();
    let half = width / 2;
    for _ in 0..width.ilog2() {
        let mut next = Vec::new();
        for row in 0..width {
            let mut lanes = Vec::new();
            for lane in 0..width {
                let source = rows[row / 2 + lane % 2 * half];
                lanes.push(source.lane((row % 2 * half + lane / 2) as u32));
            }
            next.push(builder.pack(&lanes).opaque());
        }
        rows = next;
    }
    rows
}

/// Eklundh's method: each round swaps the off-diagonal blocks of squares half as large as the last round's.
fn by_swapping_blocks<'k>(mut rows: Vec<Reg<'k>>) -> Vec<Reg<'k>> {
    let builder = rows[0].builder;
    let width = rows.len() as u32;
    for bit in (0..width.ilog2()).rev() {
        let block = 1 << bit;
        for row in (0..width).filter(|row| row & block == 0) {
            let upper = rows[row as usize];
            let lower = rows[(row + block) as usize];
            for shift in [0, block] {
                let mut lanes = Vec::new();
                for lane in 0..width {
                    lanes.push(if lane & block == 0 {
                        upper.lane(lane + shift)
                    } else {
                        lower.lane(lane - block + shift)
                    });
                }
                rows[(row + shift) as usize] = builder.pack(&lanes).opaque();
            }
        }
    }
    rows
}
