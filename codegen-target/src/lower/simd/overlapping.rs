//! Covers a range with whole tiles, some of which overlap.
//!
//! The last tile is shifted inwards, so that it ends where the range does. Along a row of a cheap map the second is too,
//! so that it and all after it store whole cache lines:
//!
//! ```text
//! |--first--|                             |--last---|
//!       |---------|---------|---------|---------|
//!       ^ the start of a cache line
//! ```

use super::boxes::BoxAxis;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::values::Interval;

/// Where a row lies in the cache lines of the results.
#[derive(Clone, Copy)]
pub(super) struct RowAlignment<'k> {
    /// The row-major position of its first element.
    origin: Reg<'k>,
    /// The elements of a cache line of the narrowest result, or of a vector if that is longer.
    line: u32,
}

impl<'k> RowAlignment<'k> {
    /// For vectors of this length along the last axis, at the indices `outer` of the others.
    pub fn of(emitter: &Emitter<'k>, axes: &[BoxAxis<'k>], outer: &[Reg<'k>], vector: u32) -> Self {
        let variant = emitter.variant;
        let stores = variant.structure.accesses.iter().filter(|access| access.load.is_none());
        let line = stores.map(|store| variant.machine.line_bytes / store.bytes).fold(vector, u32::max);
        let mut origin = emitter.builder.index(0);
        for (&index, next) in outer.iter().zip(&axes[1..]) {
            origin = (origin + index) * next.extent;
        }
        Self { origin, line: line.next_power_of_two() }
    }
}

/// Emits a loop over a range of at least one tile. `emit_tile` is given the tile's first index, and in an aligned row
/// whether it overlaps no other tile.
pub(super) fn for_each_step<'k>(
    range: Interval<'k>,
    tile: u32,
    alignment: Option<RowAlignment<'k>>,
    emit_tile: impl FnOnce(Reg<'k>, Option<Reg<'k>>),
) {
    let builder = range.start.builder;
    let last = range.end - tile;
    let mut second = range.start + tile;
    let mut apart = None;
    if let Some(RowAlignment { origin, line }) = alignment {
        let misalignment = |first: Reg<'k>| (origin + first) & (line.min(tile) - 1);
        let start = misalignment(range.start).equals(0).select(range.start, second);
        let end = misalignment(last).equals(0).select(last, last - tile) + 1;
        apart = Some((start, (end - start).max(0)));
        second = second - misalignment(range.start);
    }
    let (next, after_next) = (builder.var("next", range.start), builder.var("after", second));
    builder.repeat(|| {
        let (first, following) = (next.get(), after_next.get());
        emit_tile(first, apart.map(|(start, len)| (first - start).is_within(len)));
        builder.break_if(first.ge(last));
        next.set(following.min(last));
        after_next.set(following + tile);
    });
}
