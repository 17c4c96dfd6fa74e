//! How lowering holds the values of a body while it emits several elements at once.

mod notes;
mod region;
mod unrolled;

pub(crate) use notes::{IndexNotes, UsualRun};
pub(crate) use region::{Region, Write};
pub(crate) use unrolled::{Members, MembersVar, Unrolled, UnrolledVar, map_members, select_members, tile_offsets};

use crate::kernel::Reg;

/// The indices `start..end`.
#[derive(Clone, Copy)]
pub(crate) struct Interval<'k> {
    pub start: Reg<'k>,
    pub end: Reg<'k>,
}

impl<'k> Interval<'k> {
    /// The indices `0..end`.
    pub fn up_to(end: Reg<'k>) -> Self {
        Self { start: end.builder.number(end.ty(), 0), end }
    }

    /// Its length, or 0 if it ends before it starts. The type is unsigned, so that the difference cannot overflow.
    pub fn unsigned_len(self) -> Reg<'k> {
        let unsigned = self.start.scalar().unsigned();
        self.end.max(self.start).to(unsigned) - self.start.to(unsigned)
    }

    /// Its length, if that is known while the kernel is generated.
    pub fn constant_len(self) -> Option<i64> {
        Some(self.end.as_integer()?.saturating_sub(self.start.as_integer()?))
    }
}

/// `count` indices from `first` on, with those past `end` moved back inside.
///
/// Where both bounds are multiples of the count, the run moves as a whole, and so stays one aligned access.
pub(crate) fn clamped_run<'k>(first: Reg<'k>, count: u32, end: Reg<'k>) -> Vec<Reg<'k>> {
    if count > 1 && first.builder.is_multiple(first, count) && first.builder.is_multiple(end, count) {
        let inside = (first / count).min(end / count - 1) * count;
        return (0..count).map(|at| inside + at).collect();
    }
    (0..count).map(|at| (first + at).min(end - 1)).collect()
}

/// Emits `emit_edge` once, in a loop that runs it for what `range` has before `inside` and then for what it has after.
/// It is also told whether this is the first of the two.
pub(crate) fn for_both_edges<'k>(
    range: Interval<'k>,
    inside: Interval<'k>,
    emit_edge: impl FnOnce(Interval<'k>, Reg<'k>),
) {
    let builder = range.start.builder;
    builder.for_unrolled(builder.index(0), builder.index(2), Some(1), |side| {
        let is_first = side.equals(0);
        let start = is_first.select(range.start, inside.end);
        emit_edge(Interval { start, end: is_first.select(inside.start, range.end) }, is_first);
    });
}
