//! Finds the whole tiles of a line whose elements overwrite what they read.
//!
//! No element may then be computed twice, so tiles cannot overlap. In a long line they start where a store is aligned,
//! which makes the load of the same elements aligned too, and the elements before them are left to the edges:
//!
//! ```text
//! | edge | tile | tile | tile | edge |
//!        ^ a multiple of the vector's length in the array
//! ```

use super::boxes::BoxAxis;
use crate::analysis::Stride;
use crate::ir::{Op, Prim, backward_slice};
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::peeling::InteriorBounds;
use crate::lower::values::{Interval, Unrolled};

/// Alignment adds about a scalar for each lane to a line's edges, which it takes so many vectors for each lane to win
/// back. Timed with an LU factorization.
const LEAST_VECTORS_PER_LANE: u32 = 2;
/// A line with masked edges needs this many tiles to gain from them. Timed with the panels of an LU factorization.
const LEAST_TILES_BESIDE_MASKS: u32 = 4;

/// The part of a range that whole tiles cover from its start.
pub(super) fn whole_tiles(range: Interval<'_>, tile: u32) -> Interval<'_> {
    Interval { start: range.start, end: range.start + (range.end - range.start).max(0).div_rem(tile).0 * tile }
}

/// Whether each tile lies in one line along the last axis, and stores adjacent elements at a place that is cheap to find.
pub(super) fn can_align(emitter: &Emitter<'_>, axes: &[BoxAxis<'_>]) -> bool {
    let Some((last, others)) = axes.split_last() else { return false };
    let (stage, structure) = (emitter.variant.spec.stage(), emitter.variant.structure);
    let index = stage.axes[others.len()].index;
    let mut stores = structure.accesses.iter().filter(|access| access.load.is_none());
    let is_plain = |op: &Op| matches!(op, Op::Prim(Prim::Add | Prim::Sub | Prim::Mul, _));
    let statements: Vec<_> = emitter.variant.spec.statements().cloned().collect();
    last.factors.vector > 1
        && !last.is_one_tile()
        && others.iter().all(|axis| axis.factors.tile() == 1)
        && !structure.has_loop
        && stores.all(|store| store.along(index) == Stride::Known(1))
        && backward_slice(&statements, stage.keys().iter().skip(1).copied()).iter().all(|stmt| is_plain(&stmt.op))
}

/// Whether lines gain from tiles. Short ones are better left whole to masked edges, which then take one pass over them.
pub(super) fn is_worth_tiles<'k>(emitter: &Emitter<'k>, axes: &[BoxAxis<'k>], bounds: &InteriorBounds<'k>) -> Reg<'k> {
    let BoxAxis { range, factors, .. } = axes[axes.len() - 1];
    if bounds.is_everywhere() && emitter.variant.problem().masks_edges(axes.len() - 1, factors.vector) {
        (range.end - range.start).ge(LEAST_TILES_BESIDE_MASKS * factors.tile())
    } else {
        emitter.builder.constant(true)
    }
}

/// The part of `range` that aligned tiles cover, in the line at the indices `outer`. It has a tile if the range has.
pub(super) fn aligned_tiles<'k>(
    emitter: &mut Emitter<'k>,
    axis: &BoxAxis<'k>,
    outer: &[Reg<'k>],
    range: Interval<'k>,
) -> Interval<'k> {
    let (vector, tile) = (axis.factors.vector, axis.factors.tile());
    let place = place_of(emitter, &[outer, &[range.start]].concat());
    let is_long = (range.end - range.start).ge((LEAST_VECTORS_PER_LANE * vector * vector).max(tile + vector));
    let start = range.start + is_long.select(-place & (vector - 1), 0);
    whole_tiles(Interval { start, ..range }, tile)
}

/// The row-major position in the output of the element at these indices.
fn place_of<'k>(emitter: &mut Emitter<'k>, indices: &[Reg<'k>]) -> Reg<'k> {
    let (builder, stage) = (emitter.builder, emitter.variant.spec.stage());
    let mut place = builder.index(0);
    if stage.sink.is_region() {
        let bound: Vec<_> =
            stage.axes.iter().zip(indices).map(|(axis, &at)| (axis.index, Unrolled::from(at))).collect();
        for (&key, size) in stage.keys()[1..].iter().zip(stage.base_shape()) {
            let index = emitter.recompute(&Context::scalar(), key, &bound).at(0);
            place = place * builder.size("size", size) + emitter.notes.as_index(index);
        }
    } else {
        for (axis, &index) in indices.iter().enumerate() {
            place = place * emitter.extent(axis) + index;
        }
    }
    place
}
