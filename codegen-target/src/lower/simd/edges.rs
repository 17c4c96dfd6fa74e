//! Runs the general code over what a box has outside its interior, line by line.
//!
//! Lines run along the axis that has the vectors. One that crosses the interior has a piece on either side of it:
//!
//! ```c
//! for (each line of the box)
//!   for (each of its two pieces) {
//!     for (each whole vector) general code for one vector
//!     for (each element that is left) general code for one element
//!   }
//! ```

use super::boxes::{BoxAxis, InteriorBox, TileMaker};
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::values::{Interval, for_both_edges};
use crate::machine::MOST_VECTOR;
use crate::schedule::SimdFactors;

pub(super) struct Edges<'a, 'k> {
    axes: &'a [BoxAxis<'k>],
    interior: Option<&'a InteriorBox<'k>>,
    /// Whether a piece may be long enough for a vector.
    has_vectors: bool,
}

impl<'a, 'k> Edges<'a, 'k> {
    /// All of a box whose tiles are single elements, which has no interior.
    pub fn whole_box(axes: &'a [BoxAxis<'k>]) -> Self {
        Self { axes, interior: None, has_vectors: false }
    }

    pub fn around(axes: &'a [BoxAxis<'k>], interior: &'a InteriorBox<'k>, has_vectors: bool) -> Self {
        let has_long_vectors = axes.iter().any(|axis| axis.factors.vector > MOST_VECTOR);
        Self { axes, interior: Some(interior), has_vectors: has_vectors || has_long_vectors }
    }

    pub fn emit(&self, emitter: &mut Emitter<'k>, tiles: &mut TileMaker<'_, 'k>) {
        let mut loop_order: Vec<usize> = (0..self.axes.len()).filter(|&axis| !self.axes[axis].is_one_tile()).collect();
        loop_order.sort_by_key(|&axis| self.axes[axis].factors.vector > 1);
        let mut firsts: Vec<Reg<'k>> = self.axes.iter().map(|axis| axis.range.start).collect();
        self.loops(emitter, tiles, &loop_order, &mut firsts, self.interior.map(|interior| interior.exists));
    }

    /// Emits the loops along `loop_order`. With an interior, `crosses_interior` says so for the loops around them.
    fn loops(
        &self,
        emitter: &mut Emitter<'k>,
        tiles: &mut TileMaker<'_, 'k>,
        loop_order: &[usize],
        firsts: &mut [Reg<'k>],
        crosses_interior: Option<Reg<'k>>,
    ) {
        let Some((&axis, inner_order)) = loop_order.split_first() else {
            return tiles.emit(emitter, &Context::scalar(), &factors_of_element(self.axes), firsts, None);
        };
        let range = self.axes[axis].range;
        let inside = self.interior.map(|interior| interior.range_at(emitter, self.axes, &firsts[..axis]));
        if let ([], Some(inside), Some(crosses)) = (inner_order, inside, crosses_interior) {
            let skipped =
                Interval { start: crosses.select(inside.start, range.end), end: crosses.select(inside.end, range.end) };
            return for_both_edges(range, skipped, |piece, _| self.piece(emitter, tiles, axis, firsts, piece));
        }
        emitter.builder.for_range(range.start, range.end, |at| {
            firsts[axis] = at;
            let crosses =
                crosses_interior.zip(inside).map(|(crosses, inside)| crosses & at.ge(inside.start) & at.lt(inside.end));
            self.loops(emitter, tiles, inner_order, firsts, crosses);
        });
    }

    /// Runs a piece of a line in vectors, of which the last has lanes that are masked off.
    fn masked_piece(
        &self,
        emitter: &mut Emitter<'k>,
        tiles: &mut TileMaker<'_, 'k>,
        axis: usize,
        firsts: &mut [Reg<'k>],
        piece: Interval<'k>,
    ) {
        let builder = emitter.builder;
        let vector = self.axes[axis].factors.vector.min(MOST_VECTOR);
        let mut factors = factors_of_element(self.axes);
        factors[axis].vector = vector;
        builder.for_unrolled(builder.index(0), (piece.end - piece.start).div_ceil(vector), Some(1), |at| {
            firsts[axis] = piece.start + at * vector;
            let mask = builder.iota(vector).lt((piece.end - firsts[axis]).opaque());
            tiles.emit(emitter, &Context::scalar().masked(mask.into()), &factors, firsts, None);
        });
    }

    /// Runs a piece of a line along `axis`.
    fn piece(
        &self,
        emitter: &mut Emitter<'k>,
        tiles: &mut TileMaker<'_, 'k>,
        axis: usize,
        firsts: &mut [Reg<'k>],
        piece: Interval<'k>,
    ) {
        let builder = emitter.builder;
        // The general code may gather each lane, so its length grows with theirs.
        let vector = self.axes[axis].factors.vector.min(MOST_VECTOR);
        let mut rest = piece.start;
        if emitter.variant.problem().masks_edges(axis, vector) {
            return self.masked_piece(emitter, tiles, axis, firsts, piece);
        }
        if self.has_vectors && vector > 1 {
            let mut factors = factors_of_element(self.axes);
            factors[axis].vector = vector;
            let vectors = (piece.end - piece.start).div_rem(vector).0;
            builder.times(vectors, |at| {
                firsts[axis] = piece.start + at * vector;
                tiles.emit(emitter, &Context::scalar(), &factors, firsts, None);
            });
            rest = piece.start + vectors * vector;
        }
        builder.for_unrolled(rest, piece.end, Some(1), |at| {
            firsts[axis] = at;
            tiles.emit(emitter, &Context::scalar(), &factors_of_element(self.axes), firsts, None);
        });
    }
}

/// The smallest tile: one element along each axis that has a loop.
pub(super) fn factors_of_element(axes: &[BoxAxis<'_>]) -> Vec<SimdFactors> {
    axes.iter().map(|axis| if axis.is_one_tile() { axis.factors } else { SimdFactors::ONE }).collect()
}
