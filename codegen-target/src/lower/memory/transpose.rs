//! Rearranges vectors in registers by two-input shuffles. A square is transposed in log2(width) rounds of them.
//!
//! Each shuffle is made opaque. Otherwise the builder would fold the rounds into one shuffle of many inputs, which
//! compilers turn into single lanes.

use crate::kernel::Reg;

/// SSE and NEON interleave registers of this size with one instruction. AVX does so only within each half.
const INTERLEAVED_BYTES: u32 = 16;

/// Compilers find good instructions for a shuffle of up to this many vectors.
const MOST_SHUFFLED_VECTORS: usize = 4;

/// A vector with one lane of another in each of its own. Many sources are merged as a tree, two at a time.
pub(super) fn shuffle<'k>(lanes: &[(Reg<'k>, u32)]) -> Reg<'k> {
    let builder = lanes[0].0.builder;
    let mut lanes = lanes.to_vec();
    let mut sources = distinct_sources(&lanes);
    let is_tree = sources.len() > MOST_SHUFFLED_VECTORS;
    while is_tree && sources.len() > 2 {
        for pair in sources.chunks_exact(2) {
            // Each lane goes to its final place, so that the later merges are blends.
            let in_place = |(at, &(source, lane)): (u32, &(Reg<'k>, u32))| {
                if pair.contains(&source) { source.lane(lane) } else { pair[0].lane(at) }
            };
            let merged = builder.pack(&Vec::from_iter((0..).zip(&lanes).map(in_place))).opaque();
            for (at, lane) in (0..).zip(&mut lanes).filter(|(_, (source, _))| pair.contains(source)) {
                *lane = (merged, at);
            }
        }
        sources = distinct_sources(&lanes);
    }
    builder.pack(&Vec::from_iter(lanes.iter().map(|&(source, lane)| source.lane(lane))))
}

/// The lanes of vectors of one width in turn: the first lane of each, then the second of each, and so on.
pub(crate) fn interleave<'k>(fields: &[Reg<'k>]) -> Vec<Reg<'k>> {
    let width = fields[0].width();
    let elements = Vec::from_iter((0..width).flat_map(|lane| fields.iter().map(move |&field| (field, lane))));
    elements.chunks(width as usize).map(shuffle).collect()
}

fn distinct_sources<'k>(lanes: &[(Reg<'k>, u32)]) -> Vec<Reg<'k>> {
    let mut sources = Vec::new();
    for (source, _) in lanes {
        if !sources.contains(source) {
            sources.push(*source);
        }
    }
    sources
}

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
