//! Runs the general code over what a box has outside its interior, a slab at a time.
//!
//! Each axis has a slab on either side of the interior. It lies within the interior along the axes before that one, and
//! spans the box along those after it:
//!
//! ```text
//! 0 0 0 0 0 0
//! 2 . . . . 3
//! 2 . . . . 3
//! 1 1 1 1 1 1
//! ```
//!
//! The slabs at the ends of a stencil's rows are narrower than a vector. They are walked down their columns, so that the
//! innermost loop is long, and what depends on the column is computed outside it. Taken row by row, they cost as much as
//! five vectors in each row.

use super::boxes::{BoxAxis, InteriorBox, TileMaker};
use super::edges::factors_of_element;
use super::in_place::whole_tiles;
use super::overlapping::{RowAlignment, for_each_step};
use crate::analysis::Structure;
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::values::Interval;
use crate::machine::MOST_VECTOR;

/// A column is walked down this many rows before the next, so that their cache lines stay at hand.
const ROWS_AT_ONCE: u32 = 16;
/// Where a body costs this much for each access, one vector is faster than two scalars, though its loads at an edge are
/// slow. Timed with a median of 5 by 5.
const LEAST_COST_PER_ACCESS: f64 = 8.0;

pub(super) struct Slabs<'a, 'k> {
    axes: &'a [BoxAxis<'k>],
    /// The axes that have loops, apart from the last two.
    outer: Vec<usize>,
    rows: usize,
    /// The axis that has the vectors.
    columns: usize,
    aligns_stores: bool,
}

impl<'a, 'k> Slabs<'a, 'k> {
    /// For a box that has rows of vectors.
    pub fn of(axes: &'a [BoxAxis<'k>], aligns_stores: bool) -> Option<Self> {
        let mut outer = Vec::from_iter((0..axes.len()).filter(|&axis| !axes[axis].is_one_tile()));
        let columns = outer.remove(outer.iter().position(|&axis| axes[axis].factors.vector > 1)?);
        let rows = outer.pop()?;
        Some(Self { axes, outer, rows, columns, aligns_stores })
    }

    pub fn emit(&self, emitter: &mut Emitter<'k>, tiles: &mut TileMaker<'_, 'k>, interior: &InteriorBox<'k>) {
        let builder = emitter.builder;
        let order = [&self.outer[..], &[self.rows, self.columns]].concat();
        // With no interior, the first slab is the whole box.
        let slabs = interior.exists.select(builder.index(2 * order.len() as i64), 1);
        builder.for_unrolled(builder.index(0), slabs, Some(1), |slab| {
            let mut ranges = Vec::from_iter(self.axes.iter().map(|axis| axis.range));
            for (before, &axis) in (0u32..).step_by(2).zip(&order) {
                let (whole, inside) = (ranges[axis], interior.ranges[axis]);
                let (is_before, is_after) = (slab.equals(before) & interior.exists, slab.equals(before + 1));
                let is_later = slab.gt(before + 1);
                ranges[axis] = Interval {
                    start: is_after.select(inside.end, is_later.select(inside.start, whole.start)),
                    end: is_before.select(inside.start, is_later.select(inside.end, whole.end)),
                };
            }
            let mut firsts = Vec::from_iter(ranges.iter().map(|range| range.start));
            let columns = ranges[self.columns];
            builder
                .when(columns.start.lt(columns.end), || self.planes(emitter, tiles, &self.outer, &ranges, &mut firsts));
        });
    }

    /// Emits the loops along the `outer` axes.
    fn planes(
        &self,
        emitter: &mut Emitter<'k>,
        tiles: &mut TileMaker<'_, 'k>,
        outer: &[usize],
        ranges: &[Interval<'k>],
        firsts: &mut [Reg<'k>],
    ) {
        let Some((&axis, inner)) = outer.split_first() else {
            let rest = self.along_rows(emitter, tiles, ranges, firsts);
            return self.down_columns(emitter, tiles, ranges[self.rows], rest, firsts);
        };
        emitter.builder.for_range(ranges[axis].start, ranges[axis].end, |at| {
            firsts[axis] = at;
            self.planes(emitter, tiles, inner, ranges, firsts);
        });
    }

    /// Runs vectors along each row, and gives the columns that they leave.
    fn along_rows(
        &self,
        emitter: &mut Emitter<'k>,
        tiles: &mut TileMaker<'_, 'k>,
        ranges: &[Interval<'k>],
        firsts: &mut [Reg<'k>],
    ) -> Interval<'k> {
        let builder = emitter.builder;
        // The general code may gather each lane, so its length grows with theirs.
        let vector = self.axes[self.columns].factors.vector.min(MOST_VECTOR);
        let mut factors = factors_of_element(self.axes);
        factors[self.columns].vector = vector;

        let is_in_place = emitter.variant.spec.reads_its_outputs();
        let (rows, mut columns) = (ranges[self.rows], ranges[self.columns]);
        if !is_in_place && is_mostly_arithmetic(emitter.variant.structure) {
            columns = widened(columns, self.axes[self.columns].range, vector);
        }
        let Interval { start, end } = columns;
        let has_vectors = (end - start).ge(vector);
        let mut covered = Interval { start, end: has_vectors.select(end, start) };
        if is_in_place {
            covered = whole_tiles(covered, vector);
        }
        builder.when(has_vectors, || {
            builder.for_range(rows.start, rows.end, |row| {
                firsts[self.rows] = row;
                let is_aligned = self.aligns_stores && !is_in_place && self.columns + 1 == self.axes.len();
                let alignment =
                    is_aligned.then(|| RowAlignment::of(emitter, self.axes, &firsts[..self.columns], vector));
                for_each_step(covered, vector, alignment, |first, is_apart| {
                    firsts[self.columns] = first;
                    tiles.emit(emitter, &Context::scalar().streaming_if(is_apart), &factors, firsts, None);
                });
            });
        });
        Interval { start: covered.end, end }
    }

    fn down_columns(
        &self,
        emitter: &mut Emitter<'k>,
        tiles: &mut TileMaker<'_, 'k>,
        rows: Interval<'k>,
        columns: Interval<'k>,
        firsts: &mut [Reg<'k>],
    ) {
        let builder = emitter.builder;
        builder.for_unrolled(builder.index(0), (rows.end - rows.start).div_ceil(ROWS_AT_ONCE), Some(1), |block| {
            let top = rows.start + block * ROWS_AT_ONCE;
            builder.for_unrolled(columns.start, columns.end, Some(1), |column| {
                builder.for_scalars(top, (top + ROWS_AT_ONCE).min(rows.end), |row| {
                    firsts[self.rows] = row;
                    firsts[self.columns] = column;
                    tiles.emit(emitter, &Context::scalar(), &factors_of_element(self.axes), firsts, None);
                });
            });
        });
    }
}

fn is_mostly_arithmetic(structure: &Structure<'_>) -> bool {
    !structure.has_loop && structure.cost >= LEAST_COST_PER_ACCESS * structure.accesses.len() as f64
}

/// Makes a few columns a whole vector, which reaches into the interior, if the `whole` box has room for one.
fn widened<'k>(columns: Interval<'k>, whole: Interval<'k>, vector: u32) -> Interval<'k> {
    let len = columns.end - columns.start;
    let widens = len.gt(1) & len.lt(vector) & (whole.end - whole.start).ge(vector);
    let start = widens.select(columns.start.min(whole.end - vector), columns.start);
    Interval { start, end: widens.select(start + vector, columns.end) }
}
