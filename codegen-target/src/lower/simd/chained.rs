//! Reduces ranges of which each starts where the one before it ends, as the rows of a sparse matrix do.
//!
//! Most such rows are short, so a loop over each would leave vectors half empty and mispredict its end. But together
//! they are one long range. So the operands are computed a *stretch* of that at a time, whatever rows they belong to,
//! and a row only combines those that are its own:
//!
//! ```c
//! for (each row)
//!   for (k = start[row]; k < start[row + 1]; k += 32) {
//!     if (the stretch does not hold these) { first = k;  stretch[0..512] = the operands from k on; }
//!     total += the lanes of stretch[k - first..][0..32] that are before start[row + 1];
//!   }
//! ```
//!
//! A stretch stops at the end of the box's last row. Even if the starts do not ascend, every index before that belongs
//! to one of the rows to come, so no operand is computed that the program does not ask for.

use super::VectorSteps;
use super::horizontal::reduce_lanes;
use crate::ir::Combiner;
use crate::kernel::{Alignment, Buffer, Reg, Var};
use crate::lower::body::{Accumulator, Context, Emitter, Operation};
use crate::lower::operator::Operator;
use crate::lower::ranges::{Part, StagedReduction};
use crate::lower::values::{Interval, Members, MembersVar, Unrolled};
use crate::schedule::SimdFactors;

/// The operands of a stretch. More would push out of the nearest cache what they are gathered from. A guess.
const STRETCH: u32 = 512;

/// The operands that one work-item has computed ahead.
pub(super) struct Stretch<'k> {
    factors: SimdFactors,
    last_row: Reg<'k>,
    /// One for each member, with room for a step that starts at the end.
    operands: Vec<Buffer<'k>>,
    /// The index of the first, and their number. Both are unsigned, so that no difference overflows.
    first: Var<'k>,
    len: Var<'k>,
}

impl<'k> Stretch<'k> {
    /// An empty stretch for a box of rows.
    pub fn new(emitter: &Emitter<'k>, factors: SimdFactors, rows: Interval<'k>) -> Self {
        let builder = emitter.builder;
        let inner = emitter.variant.structure.mapped(false).next().expect("chained ranges belong to one `reduce`");
        let combiner = inner.parallel.sink.combiner().expect("a `reduce` has an operator");
        let capacity = STRETCH.max(factors.tile()) + factors.tile();
        let members = &combiner.block.params[..combiner.neutral.len()];
        let room = |&member| builder.private("stretch", emitter.type_in_kernel(member), capacity);
        let zero = builder.number(emitter.type_in_kernel(inner.index()).scalar.unsigned(), 0);
        Self {
            factors,
            last_row: rows.end - 1,
            operands: members.iter().map(room).collect(),
            first: builder.var("first", zero),
            len: builder.var("computed", zero),
        }
    }

    /// Whether it has `count` operands from the index `start` on.
    fn holds(&self, start: Reg<'k>, count: Reg<'k>) -> Reg<'k> {
        let (offset, len) = (start - self.first.get(), self.len.get());
        offset.le(len) & count.le(len - offset)
    }

    /// The vectors of a step, with operands that it holds in the first `count` lanes, and neutral ones in the others.
    fn read(&self, emitter: &Emitter<'k>, combiner: &'k Combiner, start: Reg<'k>, count: Reg<'k>) -> Vec<Members<'k>> {
        let builder = emitter.builder;
        let SimdFactors { vector, unroll } = self.factors;
        let [offset, count] = [start - self.first.get(), count].map(|number| number.to(builder.index_ty()));
        let vector_at = |first_lane: u32| {
            let load = |buffer: &Buffer<'k>| buffer.load_vector(offset + first_lane, vector, Alignment::Element).into();
            let is_own = Unrolled::from((builder.iota(vector) + first_lane).lt(count));
            Operator::Of(combiner).neutral_outside(emitter, &is_own, &Vec::from_iter(self.operands.iter().map(load)))
        };
        (0..unroll).map(|instance| vector_at(instance * vector)).collect()
    }

    /// Computes the stretch that starts with what is `left` of a row.
    fn compute(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>, left: Interval<'k>) {
        let builder = emitter.builder;
        let ty = left.start.ty();
        let last_row = [(emitter.variant.spec.stage().axes[0].index, self.last_row.into())];
        let last_end = emitter.recompute(context, operation.parallel.ranges[0].end, &last_row).at(0).to(ty);
        let to_come = Interval { end: last_end.max(left.end), ..left }.unsigned_len();
        let len = to_come.min(STRETCH.max(self.factors.tile()));
        let first = left.start.to(len.ty());
        self.first.set(first);
        self.len.set(len);

        let stretch = Part::all_of(Interval { end: (first + len).to(ty), ..left });
        let steps = VectorSteps::new(builder, SimdFactors { unroll: 1, ..self.factors });
        steps.for_each_in_order(emitter, context, stretch, &mut |emitter, context, step| {
            emitter.bind(operation.parallel.body.params[0], step.indices.clone());
            let at = (step.indices.at(0).lane(0).to(len.ty()) - first).to(builder.index_ty());
            for (buffer, member) in self.operands.iter().zip(emitter.operand(context, operation)) {
                buffer.store(at, member.at(0).splat(self.factors.vector));
            }
        });
    }
}

impl<'k> StagedReduction<'k> for Stretch<'k> {
    fn reduce(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        part: Part<'k>,
    ) -> Members<'k> {
        let builder = emitter.builder;
        let tile = self.factors.tile();
        let combiner = operation.combiner().expect("a `reduce` has an operator");
        let vectors = context.shaped(1, self.factors.vector);
        let total = MembersVar::new("total", &emitter.neutral(combiner), 1, vectors.width);
        let row = part.range;
        let len = row.unsigned_len();
        let row_start = row.start.to(len.ty());

        let (in_one_step, ()) = builder.fragment(|| {
            let accumulator = Accumulator::new(emitter, &vectors, combiner, Some(1));
            let operands = self.read(emitter, combiner, row_start, len);
            accumulator.add(emitter, &vectors, operands, None);
            total.set(&accumulator.total(emitter));
        });
        let (in_any_steps, ()) = builder.fragment(|| {
            let accumulator = Accumulator::new(emitter, &vectors, combiner, None);
            let steps = Interval::up_to(len.unsigned_div_ceil(tile));
            emitter.counted_loop(steps, Some(&accumulator), &mut |emitter, step| {
                let start = row_start + step * tile;
                let wanted = (len - step * tile).min(tile);
                let left = Interval { start: start.to(row.start.ty()), ..row };
                builder.when(!self.holds(start, wanted), || self.compute(emitter, context, operation, left));
                let operands = self.read(emitter, combiner, start, wanted);
                accumulator.add(emitter, &vectors, operands, None);
            });
            total.set(&accumulator.total(emitter));
        });
        builder.branch(len.le(tile) & self.holds(row_start, len), in_one_step, Some(in_any_steps));
        reduce_lanes(emitter, &vectors, combiner, vec![total.get()])
    }
}
