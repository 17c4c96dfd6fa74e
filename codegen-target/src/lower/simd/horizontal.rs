//! Reductions and scans across the lanes of vectors, in log2(width) rounds of shuffles.

use crate::ir::Combiner;
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::operator::Operator;
use crate::lower::values::{Members, Unrolled, map_members};

/// Combines the lanes of successive vectors of the context's width, in order. Their number is a power of two.
pub(super) fn reduce_lanes<'k>(
    emitter: &mut Emitter<'k>,
    context: &Context<'k>,
    combiner: &'k Combiner,
    mut vectors: Vec<Members<'k>>,
) -> Members<'k> {
    let mut width = context.width;
    while vectors.len() > 1 {
        let combine_two = |pair: &[Members<'k>]| {
            let [even, odd] = deinterleave(&pair[0], &pair[1], width, width);
            emitter.combine(context, combiner, &even, &odd)
        };
        vectors = vectors.chunks(2).map(combine_two).collect();
    }
    let mut operand = vectors.remove(0);
    while width > 1 {
        let half = width / 2;
        // Halves are cheaper to take apart than neighbours, but combining them swaps operands.
        let [left, right] = if combiner.commutative {
            [0, half].map(|first| map_members(&operand, |vector| pick(vector, first..first + half)))
        } else {
            deinterleave(&operand, &operand, width, half)
        };
        operand = emitter.combine(&context.shaped(context.instances, half), combiner, &left, &right);
        width = half;
    }
    operand
}

fn pick(vector: Reg<'_>, lanes: std::ops::Range<u32>) -> Reg<'_> {
    vector.builder.pack(&lanes.map(|lane| vector.lane(lane)).collect::<Vec<_>>())
}

/// The first `count` even lanes, and the odd ones, of two vectors of `width` lanes laid end to end.
fn deinterleave<'k>(first: &[Unrolled<'k>], second: &[Unrolled<'k>], width: u32, count: u32) -> [Members<'k>; 2] {
    [0, 1].map(|parity| {
        let every_other = |a: Reg<'k>, b: Reg<'k>| {
            let lanes = a.splat(width).lanes().chain(b.splat(width).lanes());
            a.builder.pack(&lanes.skip(parity).step_by(2).take(count as usize).collect::<Vec<_>>())
        };
        first.iter().zip(second).map(|(a, b)| a.zip(b, every_other)).collect()
    })
}

/// The inclusive prefixes of successive vectors of `width` elements, and their total.
///
/// This is Sklansky's network: the upper half of each run takes the last lane of the lower half. Unlike a shift of the
/// whole vector, most of its shuffles stay within 16 bytes.
pub(super) fn scan_lanes<'k>(
    emitter: &mut Emitter<'k>,
    context: &Context<'k>,
    operator: Operator<'k>,
    vectors: Vec<Members<'k>>,
    width: u32,
) -> (Vec<Members<'k>>, Members<'k>) {
    let builder = emitter.builder;
    let neutral = operator.neutral(emitter);
    let last_lane = |prefixes: &Members<'k>| {
        if width > 1 { map_members(prefixes, |vector| vector.lane(width - 1)) } else { prefixes.clone() }
    };
    let mut scanned: Vec<Members<'k>> = Vec::new();
    for mut prefixes in vectors {
        for half in (0..width.ilog2()).map(|level| 1 << level) {
            let end_of_lower_half = |vector: Reg<'k>, neutral: Reg<'k>| {
                let lane = |lane: u32| if lane & half == 0 { neutral } else { vector.lane(lane / half * half - 1) };
                builder.pack(&(0..width).map(lane).collect::<Vec<_>>())
            };
            let left: Members<'k> =
                prefixes.iter().zip(&neutral).map(|(own, neutral)| own.zip(neutral, end_of_lower_half)).collect();
            prefixes = operator.combine(emitter, context, &left, &prefixes);
        }
        if let Some(previous) = scanned.last() {
            prefixes = operator.combine(emitter, context, &last_lane(previous), &prefixes);
        }
        scanned.push(prefixes);
    }
    let total = last_lane(&scanned[scanned.len() - 1]);
    (scanned, total)
}
