//! Steps through a range with the work-items that share it.
//!
//! The lanes take vectors of adjacent elements in turn, so that their accesses coalesce. A range that must be combined
//! in order is instead cut into one contiguous piece for each lane.

use std::rc::Rc;

use crate::ir::Combiner;
use crate::kernel::Reg;
use crate::lower::body::{Accumulator, Context, Emitter};
use crate::lower::collectives::CooperatingLanes;
use crate::lower::operator::Operator;
use crate::lower::ranges::{EmitBatch, EmitOperands, EmitStep, Part, RangeMapping, Step, by_position};
use crate::lower::values::{Interval, Members, clamped_run};
use crate::schedule::{SimtFactors, SimtInner};

#[derive(Clone, Copy)]
pub(crate) struct LaneSteps<'k> {
    pub lanes: CooperatingLanes<'k>,
    pub factors: SimtFactors,
    /// Parts start at multiples of it.
    span: u32,
    /// Whether a guard makes sure that one step covers the range.
    is_one_step: bool,
}

type VisitStep<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Step<'k>);

impl<'k> LaneSteps<'k> {
    pub fn new(lanes: CooperatingLanes<'k>, factors: SimtFactors) -> Self {
        Self { lanes, factors, span: factors.span(), is_one_step: false }
    }

    pub fn of_inner_ranges(lanes: CooperatingLanes<'k>, inner: SimtInner) -> Self {
        let is_one_step = matches!(inner, SimtInner::InRegisters { .. } | SimtInner::InLocalMemory { .. });
        Self { lanes, factors: inner.factors(), span: inner.span(), is_one_step }
    }

    /// Whether no vector is cut by the end of the range.
    fn has_whole_vectors(self, part: Part<'k>) -> bool {
        let Interval { start, end } = part.whole;
        start.ty().index && start.builder.is_multiple(end - start, self.factors.vector)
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
        let builder = emitter.builder;
        if self.is_one_step && part.range.start.ty().index {
            visit(emitter, &self.only_step(context, part, is_ordered));
        } else if is_ordered {
            let own_piece = part.piece(self.lanes.own, builder.index(self.lanes.count), self.factors.tile());
            let alone = CooperatingLanes { count: 1, stride: 1, own: builder.index(0) };
            Self::new(alone, SimtFactors { lanes: 1, ..self.factors }).loops(
                emitter,
                context,
                own_piece,
                accumulator,
                visit,
            );
        } else {
            self.loops(emitter, context, part, accumulator, visit);
        }
    }

    /// One step with no loop around it, so that later operations over the range find its loads in registers.
    fn only_step(self, context: &Context<'k>, part: Part<'k>, is_ordered: bool) -> Step<'k> {
        let SimtFactors { vector, unroll, lanes } = self.factors;
        let Interval { start, end } = part.range;
        let len = end - start;
        let has_whole_vectors = self.has_whole_vectors(part);
        let mut positions = Vec::new();
        let mut in_range = Vec::new();
        for at in 0..unroll {
            let number = if is_ordered { self.lanes.own * unroll + at } else { self.lanes.own + at * lanes };
            let first = number * vector;
            positions.extend(clamped_run(first, vector, len).into_iter().map(|offset| start + offset));
            in_range.extend((0..vector).map(|at| if has_whole_vectors { first.lt(len) } else { (first + at).lt(len) }));
        }
        Step::new(context, &positions, Some(&in_range))
    }

    /// Takes whole steps of all lanes, then single vectors, and then single elements.
    fn loops(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Part<'k>,
        accumulator: Option<&Accumulator<'k>>,
        visit: VisitStep<'_, 'k>,
    ) {
        let SimtFactors { vector, unroll, lanes } = self.factors;
        let start = part.range.start;
        let ty = start.ty();
        let len = part.range.unsigned_len();
        let span = self.factors.span();

        let mut emit_loop = |factors: SimtFactors, from: Reg<'k>, steps: Reg<'k>, accumulator| {
            if factors.span() == 1 {
                let rest = Interval { start: from, end: part.range.end };
                return emitter.counted_loop(rest, accumulator, &mut |emitter, at| {
                    visit(emitter, &Step::new(context, &[at], None))
                });
            }
            emitter.counted_loop(Interval::up_to(steps.to(ty)), accumulator, &mut |emitter, step| {
                let first = from + self.lanes.own.to(ty) * factors.vector + step * factors.span();
                let position = |at: u32| first + (at / factors.vector * lanes * factors.vector + at % factors.vector);
                visit(emitter, &Step::new(context, &Vec::from_iter((0..factors.tile()).map(position)), None));
            });
        };
        // How many of some pieces fall to this lane, where the lanes take them in turn.
        let own_share = |pieces: Reg<'k>| {
            if lanes == 1 {
                pieces
            } else {
                pieces / lanes + self.lanes.own.to(len.ty()).lt(pieces % lanes).to(len.ty())
            }
        };

        let single_vectors = SimtFactors { unroll: 1, ..self.factors };
        if unroll > 1 {
            emit_loop(self.factors, start, len / span, accumulator);
            emit_loop(single_vectors, start + (len / span).to(ty) * span, own_share(len % span / vector), None);
        } else {
            emit_loop(single_vectors, start, own_share(len / vector), accumulator);
        }
        if vector > 1 && !self.has_whole_vectors(part) {
            let single_elements = SimtFactors { vector: 1, ..single_vectors };
            emit_loop(single_elements, start + (len / vector).to(ty) * vector, own_share(len % vector), None);
        }
    }
}

impl<'k> RangeMapping<'k> for LaneSteps<'k> {
    fn span(&self) -> u32 {
        self.span
    }

    fn is_leader(&self) -> Reg<'k> {
        self.lanes.own.equals(0)
    }

    fn collapses_ranges(&self) -> bool {
        true
    }

    fn for_partial_results(&self) -> Rc<dyn RangeMapping<'k> + 'k> {
        Rc::new(Self::new(self.lanes, SimtFactors { vector: 1, ..self.factors }))
    }

    fn for_each(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, part: Part<'k>, emit_step: EmitStep<'_, 'k>) {
        self.for_each_step(emitter, context, part, false, None, &mut |emitter, step| {
            emit_step(emitter, &step.context(context), step);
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
        let accumulator = Accumulator::new(emitter, context, combiner, part.bound_on_steps(self.factors.span()));
        self.for_each_step(emitter, context, part, !combiner.commutative, Some(&accumulator), &mut |emitter, step| {
            let values = emit_step(emitter, &step.context(context), step);
            let values = step.neutral_outside(emitter, Operator::Of(combiner), values);
            accumulator.add(emitter, context, by_position(&values, step.positions, context), None);
        });
        let own_total = accumulator.total(emitter);
        self.lanes.reduce(emitter, context, combiner, own_total)
    }

    /// All lanes of a group must take as many batches, unless each set of cooperating lanes is one warp.
    fn for_each_batch(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        part: Part<'k>,
        operator: Operator<'k>,
        emit_operands: EmitOperands<'_, 'k>,
        emit_batch: EmitBatch<'_, 'k>,
    ) {
        let Interval { start, end } = part.range;
        let span = self.factors.span();
        emitter.builder.times((end - start).max(0).div_ceil(span), |at| {
            let rest = Part { range: Interval { start: start + at * span, end }, ..part };
            let batch = self.scan_batch(emitter, context, rest, operator, emit_operands);
            emit_batch(emitter, &batch);
        });
    }
}
