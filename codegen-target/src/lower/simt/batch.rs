//! Scans one step of a range with work-items that run side by side.
//!
//! Each warp has adjacent elements, and its lanes take them in turn, a vector at a time. So loads and stores are wide
//! and coalesced, with no transposition through local memory. With warps of four lanes, and vectors of two:
//!
//! ```text
//! 0 0 1 1 2 2 3 3 0 0 1 1 2 2 3 3   4 4 5 5 6 6 7 7 4 4 5 5 6 6 7 7
//! ```
//!
//! The scan then has four levels: within a vector, across the warp, over a work-item's vectors, and across the warps.

use super::LaneSteps;
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::interior::PeeledAxis;
use crate::lower::operator::Operator;
use crate::lower::peeling::Interior;
use crate::lower::ranges::{Batch, BatchEdge, EmitOperands, Part, Step, by_position, join_positions};
use crate::lower::values::{Members, MembersVar, UnrolledVar};
use crate::schedule::SimtFactors;

impl<'k> LaneSteps<'k> {
    /// Scans the first step of a part that is not empty. The whole group must call it.
    pub fn scan_batch(
        self,
        emitter: &mut Emitter<'k>,
        outer: &Context<'k>,
        part: Part<'k>,
        operator: Operator<'k>,
        emit_operands: EmitOperands<'_, 'k>,
    ) -> Batch<'k> {
        let SimtFactors { vector, unroll, .. } = self.factors;
        let warp = self.lanes.warp(emitter.variant);
        let (warp_number, lane) = self.lanes.own.div_rem(warp);
        let first_vector = (part.range.start / vector + warp_number * (warp * unroll) + lane).opaque();
        let position = |at: u32| first_vector * vector + (at / vector * warp * vector + at % vector);
        let step = Step::new(outer, &Vec::from_iter((0..self.factors.tile()).map(position)), None);
        let edge = BatchEdge { is_whole: position(self.factors.tile() - 1).lt(part.range.end), end: part.range.end };

        let context = step.context(outer);
        let axis = PeeledAxis { counter: first_vector, scale: vector.into(), range: part.whole, is_tiled: true };
        let values = evaluate(emitter, &context, &step, edge, axis, operator, emit_operands);
        let mut prefixes = by_position(&values[..operator.types(emitter).len()], step.positions, outer);
        let total = self.scan_in_place(emitter, outer, operator, &mut prefixes);
        Batch {
            context,
            indices: step.indices,
            values,
            prefixes: join_positions(&prefixes, outer),
            total,
            edge: Some(edge),
        }
    }

    /// Turns the operand at each of a work-item's positions into its prefix, and gives the total of all lanes.
    fn scan_in_place(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operator: Operator<'k>,
        operands: &mut [Members<'k>],
    ) -> Members<'k> {
        let vector_len = self.factors.vector as usize;
        let combine =
            |emitter: &mut Emitter<'k>, left: Option<&Members<'k>>, right: Option<Members<'k>>| match (left, right) {
                (Some(left), Some(right)) => Some(operator.combine(emitter, context, left, &right)),
                (left, right) => right.or(left.cloned()),
            };

        // What the warp has before each vector, where that can be anything.
        let mut before_vectors = Vec::new();
        let mut warp_total = None;
        for vector in operands.chunks_mut(vector_len) {
            for at in 1..vector_len {
                vector[at] = operator.combine(emitter, context, &vector[at - 1], &vector[at]);
            }
            let across_warp = self.lanes.scan_warp(emitter, context, operator, vector[vector_len - 1].clone());
            before_vectors.push(combine(emitter, warp_total.as_ref(), across_warp.before));
            warp_total = combine(emitter, warp_total.as_ref(), Some(across_warp.total));
        }

        let warp_total = warp_total.expect("a step has a vector");
        let across_warps = self.lanes.scan_warp_totals(emitter, context, operator, warp_total);
        for (vector, before_in_warp) in operands.chunks_mut(vector_len).zip(before_vectors) {
            if let Some(before) = combine(emitter, across_warps.before.as_ref(), before_in_warp) {
                for prefix in vector {
                    *prefix = operator.combine(emitter, context, &before, prefix);
                }
            }
        }
        across_warps.total
    }
}

/// The values of a work-item's elements. Those past the end repeat the last one, and have a neutral operand.
fn evaluate<'k>(
    emitter: &mut Emitter<'k>,
    context: &Context<'k>,
    step: &Step<'k>,
    edge: BatchEdge<'k>,
    axis: PeeledAxis<'k>,
    operator: Operator<'k>,
    emit_operands: EmitOperands<'_, 'k>,
) -> Members<'k> {
    let builder = emitter.builder;
    let mut evaluate_at_edge = |emitter: &mut Emitter<'k>| {
        let values = emit_operands(emitter, context, &step.indices.map(|index| index.min(edge.end - 1)));
        operator.neutral_outside(emitter, &step.indices.map(|index: Reg<'k>| index.lt(edge.end)), &values)
    };
    if step.positions == 1 {
        return evaluate_at_edge(emitter);
    }
    let (mut at_edge, values) = builder.fragment(|| evaluate_at_edge(emitter));
    let results: MembersVar<'k> =
        values.iter().map(|value| UnrolledVar::unset(builder, "element", value.ty(), context.instances)).collect();
    builder.extend(&mut at_edge, || results.set(&values));
    let Interior { bounds, code } = Interior::emit(emitter, context, vec![axis], |emitter, context| {
        results.set(&emit_operands(emitter, context, &step.indices))
    });
    code.run_if(edge.is_whole & bounds.contains_tile(), Some(at_edge));
    results.get()
}
