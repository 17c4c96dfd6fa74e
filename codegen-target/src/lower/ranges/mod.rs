//! Spreads a range over SIMD lanes, work-items and groups.
//!
//! A range is first cut into [`Part`]s, one for each group that has a share in it. Within a part, a [`RangeMapping`]
//! decides which lane takes which element: `simd` and `simt` each have one. All else is written once, in terms of that
//! trait: the parallel operations inside a body ([`InnerRanges`]), their partial results ([`partials`]), and the carry
//! of a scan ([`scan`]).

mod inner;
mod nests;
pub(crate) mod partials;
mod scan;

use std::rc::Rc;

pub(crate) use inner::{InnerRanges, PartialResults, Split};
pub(crate) use nests::find_nests;
pub(crate) use scan::{Batch, BatchEdge, EmitBatch, EmitOperands, scan};

use super::body::{Context, Emitter, Operation};
use super::operator::Operator;
use super::values::{Interval, Members, Unrolled};
use crate::ir::Combiner;
use crate::kernel::Reg;

/// A stretch of a range.
#[derive(Clone, Copy)]
pub(crate) struct Part<'k> {
    pub range: Interval<'k>,
    /// The range that it is a part of, whose ends are the edges that peeling looks for.
    pub whole: Interval<'k>,
    /// The most steps that a work-item takes through it, if a guard or the grid sees to that.
    pub most_steps: Option<u32>,
}

impl<'k> Part<'k> {
    pub fn all_of(whole: Interval<'k>) -> Self {
        Self { range: whole, whole, most_steps: None }
    }

    /// Piece number `which` of `pieces` equal ones, which start at multiples of `granule`. The last may be empty.
    pub fn piece(self, which: Reg<'k>, pieces: Reg<'k>, granule: u32) -> Self {
        if pieces.as_integer() == Some(1) {
            return self;
        }
        let Interval { start, end } = self.range;
        let granules = (end - start).max(0).div_ceil(pieces * granule);
        let start = start + (which * granules).opaque() * granule;
        Self { range: Interval { start, end: end.min(start + granules * granule) }, ..self }
    }

    /// A bound on the steps of a work-item, where all lanes together take at least `least_step` elements at a time.
    pub fn bound_on_steps(self, least_step: u32) -> Option<i64> {
        let by_length = self.whole.constant_len().map(|len| len / i64::from(least_step));
        self.most_steps.map(i64::from).or(by_length)
    }
}

/// The elements of a range that a work-item has in flight together.
///
/// It has a few *positions* in the range, each a vector on a SIMD device. The context of a step has, for each position,
/// all the instances of the code around the range.
pub(crate) struct Step<'k> {
    pub indices: Unrolled<'k>,
    pub positions: usize,
    /// The lanes that have an element, if not all. The others are masked off, or repeat the last element.
    pub in_range: Option<Unrolled<'k>>,
}

/// Emits the elements of a step. It gives their operands, or for a `map` nothing.
pub(crate) type EmitStep<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Context<'k>, &Step<'k>) -> Members<'k>;

impl<'k> Step<'k> {
    /// A step at these positions, inside code that has the instances of `outer`.
    pub fn new(outer: &Context<'k>, positions: &[Reg<'k>], in_range: Option<&[Reg<'k>]>) -> Self {
        Self {
            indices: Unrolled::each_repeated(positions, outer.instances),
            positions: positions.len(),
            in_range: in_range.map(|in_range| Unrolled::each_repeated(in_range, outer.instances)),
        }
    }

    /// The context of its elements.
    pub fn context(&self, outer: &Context<'k>) -> Context<'k> {
        outer.shaped(outer.instances * self.positions, self.indices.width().max(outer.width))
    }

    /// The values that its elements gave, with a neutral operand in each lane that has no element.
    pub fn neutral_outside(&self, emitter: &Emitter<'k>, operator: Operator<'k>, values: Members<'k>) -> Members<'k> {
        match &self.in_range {
            Some(in_range) => operator.neutral_outside(emitter, in_range, &values),
            None => values,
        }
    }
}

/// Takes the values of a step apart, into those of each position.
pub(crate) fn by_position<'k>(values: &[Unrolled<'k>], positions: usize, outer: &Context<'k>) -> Vec<Members<'k>> {
    let at =
        |position: usize| values.iter().map(|value| value.slice(position * outer.instances, outer.instances)).collect();
    (0..positions).map(at).collect()
}

/// The reverse of [`by_position`].
pub(crate) fn join_positions<'k>(positions: &[Members<'k>], outer: &Context<'k>) -> Members<'k> {
    let member = |member: usize| {
        positions.iter().flat_map(|operand| (0..outer.instances).map(move |at| operand[member].at(at))).collect()
    };
    (0..positions[0].len()).map(member).collect()
}

/// How the lanes that share a part of a range step through it. All of those lanes must call its methods together.
pub(crate) trait RangeMapping<'k> {
    /// The elements that all the lanes take in one step. Parts start at multiples of it.
    fn span(&self) -> u32;

    /// Whether this is the first of the work-items among the lanes.
    fn is_leader(&self) -> Reg<'k>;

    /// Whether nested ranges are taken as one, at the cost of a division for each element. Otherwise the outer ones are
    /// loops.
    fn collapses_ranges(&self) -> bool;

    /// The same lanes, for the few partial results that other groups have left.
    fn for_partial_results(&self) -> Rc<dyn RangeMapping<'k> + 'k>;

    /// Emits every element, in any order.
    fn for_each(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, part: Part<'k>, emit_step: EmitStep<'_, 'k>);

    /// Combines every element in order, and gives all the lanes the total.
    fn reduce(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Part<'k>,
        combiner: &'k Combiner,
        emit_step: EmitStep<'_, 'k>,
    ) -> Members<'k>;

    /// A total that several ranges can add to before its lanes are combined, if these lanes keep one.
    fn open_total(
        &self,
        _emitter: &Emitter<'k>,
        _context: &Context<'k>,
        _combiner: &'k Combiner,
    ) -> Option<Box<dyn OpenTotal<'k> + 'k>> {
        None
    }

    /// Scans each step on its own, and hands the batches to `emit_batch` in order.
    fn for_each_batch(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Part<'k>,
        operator: Operator<'k>,
        emit_operands: EmitOperands<'_, 'k>,
        emit_batch: EmitBatch<'_, 'k>,
    );
}

/// The result so far of an operator whose operands may be swapped.
pub(crate) trait OpenTotal<'k> {
    /// Takes in every element of a part.
    fn add(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, part: Part<'k>, emit_step: EmitStep<'_, 'k>);

    /// The combination of all that it has taken in.
    fn close(&self, emitter: &mut Emitter<'k>) -> Members<'k>;
}

/// A reduction that reads from a copy in faster memory: a matrix product's reused loads, or operands computed ahead.
pub(crate) trait StagedReduction<'k> {
    /// Combines a part of the operation's one range.
    fn reduce(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        part: Part<'k>,
    ) -> Members<'k>;
}
