//! Steps through a range with one thread's vectors.
//!
//! Whole tiles of a few vectors go through the interior of the range. What is left on either side is taken one vector
//! at a time, under a mask.

use std::rc::Rc;

use super::horizontal::{reduce_lanes, scan_lanes};
use crate::ScalarType::U32;
use crate::analysis::INDEX32_LIMIT;
use crate::ir::Combiner;
use crate::kernel::{Builder, Reg, Var};
use crate::lower::body::{Accumulator, Context, Emitter};
use crate::lower::interior::PeeledAxis;
use crate::lower::operator::Operator;
use crate::lower::peeling::{Interior, PeeledBody, PeeledRange, peel_range};
use crate::lower::ranges::{
    Batch, EmitBatch, EmitOperands, EmitStep, OpenTotal, Part, RangeMapping, Step, by_position, join_positions,
};
use crate::lower::values::{Interval, Members};
use crate::schedule::SimdFactors;

/// The vectors up to which a range of unforeseeable length is taken to be short.
const MOST_RAGGED_VECTORS: u32 = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) struct VectorSteps<'k> {
    builder: &'k Builder,
    pub factors: SimdFactors,
}

pub(crate) type VisitStep<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Context<'k>, &Step<'k>);

impl<'k> VectorSteps<'k> {
    pub fn new(builder: &'k Builder, factors: SimdFactors) -> Self {
        Self { builder, factors }
    }

    /// Emits the steps through a part, in order.
    pub fn for_each_in_order(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Part<'k>,
        visit: VisitStep<'_, 'k>,
    ) {
        self.for_each_step(emitter, context, part, true, None, visit);
    }

    fn for_each_step(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Part<'k>,
        is_ordered: bool,
        accumulator: Option<&Accumulator<'k>>,
        visit: VisitStep<'_, 'k>,
    ) {
        let factors = self.factors;
        let mut body = SteppedBody { factors, visit };
        let is_wide = !part.range.start.ty().index;
        if factors.vector > 1 && (is_wide || (factors.unroll == 1 && emitter.variant.structure.diverges)) {
            body.ragged(emitter, context, part.range, accumulator);
        } else if is_wide {
            emitter.counted_loop(part.range, accumulator, &mut |emitter, at| body.step(emitter, context, &[at], None));
        } else {
            let (tile, vector) = (factors.tile(), factors.vector);
            let range = PeeledRange { range: part.range, whole: part.whole, tile, vector, is_ordered };
            peel_range(emitter, context, range, accumulator, &mut body);
        }
    }
}

struct SteppedBody<'a, 'k> {
    factors: SimdFactors,
    visit: VisitStep<'a, 'k>,
}

impl<'k> SteppedBody<'_, 'k> {
    fn step(
        &mut self,
        emitter: &mut Emitter<'k>,
        outer: &Context<'k>,
        positions: &[Reg<'k>],
        in_range: Option<Reg<'k>>,
    ) {
        let step = Step::new(outer, positions, in_range.as_ref().map(std::slice::from_ref));
        let mut context = step.context(outer);
        if let Some(mask) = &step.in_range {
            context = context.masked(mask.clone());
        }
        (self.visit)(emitter, &context, &step);
    }

    /// A range whose length differs from element to element, such as a row of a sparse matrix.
    ///
    /// Each loop over it costs a mispredicted branch, so it gets only one, of masked vectors. If even the lanes past its
    /// end are in the interior, those vectors load whole. The ends of such a range are often `i64`s from data, and
    /// the interior has only those that fit an index.
    fn ragged(
        &mut self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        range: Interval<'k>,
        accumulator: Option<&Accumulator<'k>>,
    ) {
        let builder = emitter.builder;
        let vector = self.factors.vector;
        let fits = |end: Reg<'k>| if end.ty().index { builder.constant(true) } else { end.is_within(INDEX32_LIMIT) };
        let [start, end] = [range.start, range.end].map(|end| end.to(builder.index_ty()));
        let first = builder.symbol("first", start.ty());
        let axis = PeeledAxis { counter: first, scale: 1, range: Interval { start, end }, is_tiled: false };
        let Interior { bounds, code } = Interior::emit(emitter, context, vec![axis], |emitter, context| {
            let in_range = builder.iota(vector).lt((end - first).opaque());
            self.step(emitter, context, &[first + builder.iota(vector)], Some(in_range));
        });

        let any_index = Interval { start: builder.index(-INDEX32_LIMIT), end: builder.index(INDEX32_LIMIT) };
        let interior = bounds.clip(first, vector, any_index);
        let is_inside = start.ge(interior.start) & end.le(interior.end - (vector - 1)) & bounds.may_exist();
        let is_inside = is_inside & fits(range.start) & fits(range.end);
        let len = Interval { start, end }.unsigned_len();
        let most_vectors = accumulator.and_then(Accumulator::iterations_per_block).unwrap_or(MOST_RAGGED_VECTORS);
        let (in_interior, ()) = builder.fragment(|| {
            let vectors = Interval::up_to(((len + (vector - 1)) / vector).to(start.ty()));
            code.run_in_loop(emitter, vectors, None, first, |at| start + at * vector);
        });
        let (otherwise, ()) = builder.fragment(|| self.edge(emitter, context, range, accumulator));
        builder.branch(len.le(most_vectors * vector) & is_inside, in_interior, Some(otherwise));
    }
}

impl<'k> PeeledBody<'k> for SteppedBody<'_, 'k> {
    fn tile(&mut self, emitter: &mut Emitter<'k>, context: &Context<'k>, first: Reg<'k>) {
        let SimdFactors { vector, unroll } = self.factors;
        let positions: Vec<Reg<'k>> =
            (0..unroll).map(|at| first + at * vector + emitter.builder.iota(vector)).collect();
        self.step(emitter, context, &positions, None);
    }

    fn edge(
        &mut self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Interval<'k>,
        accumulator: Option<&Accumulator<'k>>,
    ) {
        let builder = emitter.builder;
        let vector = self.factors.vector;
        let ty = part.start.ty();
        let len = part.unsigned_len();
        let vectors = len.unsigned_div_ceil(vector);
        emitter.counted_loop(Interval::up_to(vectors.to(ty)), accumulator, &mut |emitter, at| {
            let first = (part.start + at * vector).opaque();
            let remaining = (part.end.to(len.ty()) - first.to(len.ty())).min(vector).to(builder.index_ty());
            let in_range = (vector > 1).then(|| builder.iota(vector).lt(remaining));
            self.step(emitter, context, &[first + builder.iota(vector).to(ty)], in_range);
        });
    }
}

/// The running result of a reduction.
struct VectorTotal<'k> {
    steps: VectorSteps<'k>,
    combiner: &'k Combiner,
    accumulator: Accumulator<'k>,
    /// The context of a step's operands, and that of the accumulator.
    vectors: Context<'k>,
    totals: Context<'k>,
    /// If several ranges add to it, their steps since it was last flushed between two of them.
    unflushed: Option<Var<'k>>,
}

impl<'k> VectorTotal<'k> {
    fn new(
        steps: VectorSteps<'k>,
        emitter: &Emitter<'k>,
        context: &Context<'k>,
        combiner: &'k Combiner,
        most_steps: Option<i64>,
    ) -> Self {
        let vectors = context.unmasked().shaped(context.instances, steps.factors.vector);
        let totals = if Self::has_lanes(steps, combiner) { vectors.clone() } else { context.unmasked() };
        let accumulator = Accumulator::new(emitter, &totals, combiner, most_steps);
        Self { steps, combiner, accumulator, vectors, totals, unflushed: None }
    }

    /// Lanes may keep totals of their own only if the operands may be swapped.
    fn has_lanes(steps: VectorSteps<'k>, combiner: &Combiner) -> bool {
        steps.factors.vector > 1 && combiner.commutative
    }

    fn take_in(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, part: Part<'k>, emit_step: EmitStep<'_, 'k>) {
        let Self { steps, combiner, ref accumulator, .. } = *self;
        let is_ordered = !combiner.commutative;
        steps.for_each_step(emitter, context, part, is_ordered, Some(accumulator), &mut |emitter, inside, step| {
            let values = emit_step(emitter, inside, step);
            let values = step.neutral_outside(emitter, Operator::Of(combiner), values);
            let mut operands = by_position(&values, step.positions, context);
            if steps.factors.vector > 1 && is_ordered {
                operands = vec![reduce_lanes(emitter, &self.vectors, combiner, operands)];
            }
            accumulator.add(emitter, &self.totals, operands, None);
        });
    }
}

impl<'k> OpenTotal<'k> for VectorTotal<'k> {
    fn add(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, part: Part<'k>, emit_step: EmitStep<'_, 'k>) {
        self.take_in(emitter, context, part, emit_step);
        // A long range flushes the accumulator by itself, but many short ones must do so together.
        let (Some(unflushed), Some(block)) = (self.unflushed, self.accumulator.iterations_per_block()) else { return };
        let steps = (part.range.unsigned_len() / self.steps.factors.vector).min(block).to(U32) + 1;
        unflushed.set(unflushed.get() + steps);
        emitter.builder.when(unflushed.get().ge(block), || {
            self.accumulator.flush(emitter);
            unflushed.set(emitter.builder.number(U32, 0));
        });
    }

    fn close(&self, emitter: &mut Emitter<'k>) -> Members<'k> {
        let total = self.accumulator.total(emitter);
        if !Self::has_lanes(self.steps, self.combiner) {
            return total;
        }
        reduce_lanes(emitter, &self.vectors, self.combiner, vec![total])
    }
}

impl<'k> RangeMapping<'k> for VectorSteps<'k> {
    fn span(&self) -> u32 {
        self.factors.tile()
    }

    fn is_leader(&self) -> Reg<'k> {
        self.builder.constant(true)
    }

    fn collapses_ranges(&self) -> bool {
        false
    }

    fn for_partial_results(&self) -> Rc<dyn RangeMapping<'k> + 'k> {
        Rc::new(Self { factors: SimdFactors::ONE, ..*self })
    }

    fn for_each(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, part: Part<'k>, emit_step: EmitStep<'_, 'k>) {
        self.for_each_step(emitter, context, part, false, None, &mut |emitter, context, step| {
            emit_step(emitter, context, step);
        });
    }

    fn reduce(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Part<'k>,
        combiner: &'k Combiner,
        emit_step: EmitStep<'_, 'k>,
    ) -> Members<'k> {
        let total = VectorTotal::new(*self, emitter, context, combiner, part.bound_on_steps(self.factors.vector));
        total.take_in(emitter, context, part, emit_step);
        total.close(emitter)
    }

    fn open_total(
        &self,
        emitter: &Emitter<'k>,
        context: &Context<'k>,
        combiner: &'k Combiner,
    ) -> Option<Box<dyn OpenTotal<'k> + 'k>> {
        let unflushed = Some(self.builder.var("steps", self.builder.number(U32, 0)));
        Some(Box::new(VectorTotal { unflushed, ..VectorTotal::new(*self, emitter, context, combiner, None) }))
    }

    fn for_each_batch(
        &self,
        emitter: &mut Emitter<'k>,
        outer: &Context<'k>,
        part: Part<'k>,
        operator: Operator<'k>,
        emit_operands: EmitOperands<'_, 'k>,
        emit_batch: EmitBatch<'_, 'k>,
    ) {
        self.for_each_in_order(emitter, outer, part, &mut |emitter, context, step| {
            let values = emit_operands(emitter, context, &step.indices);
            let values = step.neutral_outside(emitter, operator, values);
            let operands = by_position(&values[..operator.types(emitter).len()], step.positions, outer);
            let one_position = context.shaped(outer.instances, context.width);
            let (prefixes, total) = scan_lanes(emitter, &one_position, operator, operands, self.factors.vector);
            let prefixes = join_positions(&prefixes, outer);
            emit_batch(
                emitter,
                &Batch { context: context.clone(), indices: step.indices.clone(), values, prefixes, total, edge: None },
            );
        });
    }
}
