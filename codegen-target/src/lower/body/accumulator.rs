//! Applies the operator of a `reduce`, `scan` or `hist`, and keeps its running result.
//!
//! The error of a plain float sum grows with its length. So an operator that rounds gets blocked summation, with three
//! levels (Castaldo, Whaley and Chronopoulos, "Reducing Floating Point Error in Dot Product Using the Superblock Family
//! of Algorithms", 2008). That keeps the error near a pairwise sum's, and adds nothing to the inner loop:
//!
//! ```c
//! for (each block of 256 steps) {
//!   for (each step) total += x[i];
//!   middle += total; total = 0;
//!   if (++flushes % 256 == 0) { top += middle; middle = 0; }
//! }
//! result = top + middle + total;
//! ```

use super::{Context, Emitter};
use crate::ir::Combiner;
use crate::kernel::{Alignment, Buffer, Reg, Storage, Var};
use crate::lower::values::{Interval, Members, MembersVar, Unrolled, select_members};
use crate::{Prim, ScalarType};

/// The operands that one level of a blocked sum takes before it is added to the next.
pub(crate) const BLOCK_STEPS: u32 = 256;

/// The running result of an operator in each instance and lane.
#[derive(Clone)]
pub(crate) struct Accumulator<'k> {
    combiner: &'k Combiner,
    /// Where it was made, which gives its shape.
    context: Context<'k>,
    neutral: Members<'k>,
    running: MembersVar<'k>,
    blocks: Option<Blocks<'k>>,
}

/// The two upper levels of a blocked sum.
#[derive(Clone)]
struct Blocks<'k> {
    /// The iterations of the loop around it between two flushes.
    iterations: u32,
    middle: Level<'k>,
    top: Level<'k>,
    flushes: Var<'k>,
}

#[derive(Clone)]
enum Level<'k> {
    Registers(MembersVar<'k>),
    /// A buffer for each member, for a tile whose registers are all taken. It is first written at the first flush.
    Memory(Vec<Buffer<'k>>),
}

impl<'k> Accumulator<'k> {
    /// An accumulator at the neutral element, for at most `most_steps` operands if that is known.
    pub fn new(emitter: &Emitter<'k>, context: &Context<'k>, combiner: &'k Combiner, most_steps: Option<i64>) -> Self {
        let builder = emitter.builder;
        let neutral = emitter.neutral(combiner);
        let running = MembersVar::new("total", &neutral, context.instances, context.width);
        let mut accumulator = Self { combiner, context: context.clone(), neutral, running, blocks: None };
        let is_one_block = most_steps.is_some_and(|steps| steps <= BLOCK_STEPS.into());
        if combiner.rounds(emitter.source.function) && !is_one_block {
            let middle = accumulator.new_level(emitter);
            let top = accumulator.new_level(emitter);
            let flushes = builder.var("flushes", builder.number(ScalarType::U32, 0));
            accumulator.blocks = Some(Blocks { iterations: BLOCK_STEPS, middle, top, flushes });
        }
        accumulator
    }

    fn new_level(&self, emitter: &Emitter<'k>) -> Level<'k> {
        let Context { instances, width, .. } = self.context;
        if instances * self.neutral.len() < emitter.variant.conventions.crowded_accumulators {
            return Level::Registers(MembersVar::new("level", &self.neutral, instances, width));
        }
        let storage = Storage::Cold(instances as u64 * u64::from(width));
        let buffer = |member: &Unrolled<'k>| emitter.builder.buffer("level", member.ty(), storage.clone(), true, None);
        Level::Memory(self.neutral.iter().map(buffer).collect())
    }

    /// The same, for a loop whose iterations each add `steps` operands.
    pub fn with_steps_per_iteration(mut self, steps: u32) -> Self {
        if let Some(blocks) = &mut self.blocks {
            blocks.iterations = (BLOCK_STEPS / steps).max(1);
        }
        self
    }

    /// How often [`Self::flush`] is due, if it sums in blocks.
    pub fn iterations_per_block(&self) -> Option<u32> {
        self.blocks.as_ref().map(|blocks| blocks.iterations)
    }

    /// Takes in some operands, in order. With `only_where`, the other lanes keep their results.
    pub fn add(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operands: Vec<Members<'k>>,
        only_where: Option<&Unrolled<'k>>,
    ) {
        let old = self.running.get();
        let new = match self.extrema() {
            Some(prims) if emitter.variant.conventions.compares_for_extrema => {
                operands.iter().fold(old.clone(), |best, operand| keep_better(&prims, &best, operand))
            }
            _ => {
                // The operands are combined first, so that only one operation waits for the iteration before.
                let Some(operand) = emitter.combine_all(context, self.combiner, operands) else { return };
                emitter.combine(context, self.combiner, &old, &operand)
            }
        };
        match only_where {
            Some(mask) => self.running.set(&select_members(mask, &new, &old)),
            None => self.running.set(&new),
        }
    }

    /// The operator's primitives, if they are all minima or maxima of floats that start from a number.
    fn extrema(&self) -> Option<Vec<Prim>> {
        let prims = self.combiner.primitives()?;
        for (prim, neutral) in prims.iter().zip(&self.neutral) {
            let neutral = neutral.uniform()?.as_constant()?;
            if !matches!(prim, Prim::Min | Prim::Max)
                || !neutral.scalar_type().is_float()
                || neutral.to_float().is_nan()
            {
                return None;
            }
        }
        Some(prims)
    }

    /// Ends a block.
    pub fn flush(&self, emitter: &mut Emitter<'k>) {
        let Some(Blocks { middle, top, flushes, .. }) = &self.blocks else { return };
        let builder = emitter.builder;
        let earlier_flushes = flushes.get();
        if let Level::Memory(_) = middle {
            builder.when(earlier_flushes.equals(0), || {
                self.set(middle, &self.neutral);
                self.set(top, &self.neutral);
            });
        }
        self.set(middle, &emitter.combine(&self.context, self.combiner, &self.get(middle), &self.running.get()));
        self.running.set(&self.neutral);
        flushes.set(earlier_flushes + 1);
        builder.when((earlier_flushes & (BLOCK_STEPS - 1)).equals(BLOCK_STEPS - 1), || {
            self.set(top, &emitter.combine(&self.context, self.combiner, &self.get(top), &self.get(middle)));
            self.set(middle, &self.neutral);
        });
    }

    /// The combination of all that it has taken in.
    pub fn total(&self, emitter: &mut Emitter<'k>) -> Members<'k> {
        let running = self.running.get();
        let Some(Blocks { middle, top, flushes, .. }) = &self.blocks else { return running };
        let total = MembersVar::new("sum", &running, self.context.instances, self.context.width);
        emitter.builder.when(!flushes.get().equals(0), || {
            let levels = [self.get(top), self.get(middle), running];
            total.set(&emitter.combine_all(&self.context, self.combiner, levels).expect("there are three"));
        });
        total.get()
    }

    fn get(&self, level: &Level<'k>) -> Members<'k> {
        let Context { instances, width, .. } = self.context;
        let builder = self.neutral[0].builder();
        let load = |buffer: &Buffer<'k>| {
            let addresses = (0..instances as u32).map(|instance| builder.index(instance * width));
            addresses.map(|address| buffer.load_vector(address, width, Alignment::Vector)).collect()
        };
        match level {
            Level::Registers(vars) => vars.get(),
            Level::Memory(buffers) => buffers.iter().map(load).collect(),
        }
    }

    fn set(&self, level: &Level<'k>, members: &[Unrolled<'k>]) {
        let Context { instances, width, .. } = self.context;
        let buffers = match level {
            Level::Registers(vars) => return vars.set(members),
            Level::Memory(buffers) => buffers,
        };
        for (buffer, member) in buffers.iter().zip(members) {
            for instance in 0..instances {
                let address = member.builder().index(instance as u32 * width);
                buffer.store_vector(address, member.at(instance).splat(width), Alignment::Vector);
            }
        }
    }
}

/// Minima and maxima by bare comparisons. These ignore a NaN in `operand`, as they should, and `best` never is one.
fn keep_better<'k>(prims: &[Prim], best: &[Unrolled<'k>], operand: &[Unrolled<'k>]) -> Members<'k> {
    let better = |prim: Prim, old: Reg<'k>, new: Reg<'k>| {
        let is_better = if prim == Prim::Min { new.lt(old) } else { old.lt(new) };
        is_better.select(new, old)
    };
    (0..prims.len()).map(|at| best[at].zip(&operand[at], |old, new| better(prims[at], old, new))).collect()
}

impl<'k> Emitter<'k> {
    pub fn neutral(&self, combiner: &Combiner) -> Members<'k> {
        self.as_operand(combiner, self.get_all(&combiner.neutral))
    }

    /// Values in the types that hold an operator's operands.
    pub fn as_operand(&self, combiner: &Combiner, values: Members<'k>) -> Members<'k> {
        values.iter().zip(&combiner.block.params).map(|(value, &param)| value.to(self.type_in_kernel(param))).collect()
    }

    pub fn combine(
        &mut self,
        context: &Context<'k>,
        combiner: &'k Combiner,
        left: &[Unrolled<'k>],
        right: &[Unrolled<'k>],
    ) -> Members<'k> {
        if let Some(prims) = combiner.primitives() {
            let member = |at: usize| left[at].zip(&right[at], |a, b| self.combine_by_primitive(prims[at], a, b));
            return (0..prims.len()).map(member).collect();
        }
        self.bind_all(&combiner.block.params, left.iter().chain(right).cloned());
        self.block(&context.conditional(), &combiner.block);
        self.as_operand(combiner, self.get_all(&combiner.block.results))
    }

    /// A sum of products may group its operands freely, and so may fuse them too.
    fn combine_by_primitive(&self, prim: Prim, left: Reg<'k>, right: Reg<'k>) -> Reg<'k> {
        match right.as_product() {
            Some([a, b]) if prim == Prim::Add && left.scalar().is_float() => self.multiply_add(a, b, left),
            _ => left.binary(prim, right),
        }
    }

    /// Combines operands from left to right, if there are any.
    pub fn combine_all(
        &mut self,
        context: &Context<'k>,
        combiner: &'k Combiner,
        operands: impl IntoIterator<Item = Members<'k>>,
    ) -> Option<Members<'k>> {
        operands.into_iter().reduce(|left, right| self.combine(context, combiner, &left, &right))
    }

    /// Combines what `operand` gives for each of `0..count`.
    pub fn reduce_counted(
        &mut self,
        context: &Context<'k>,
        combiner: &'k Combiner,
        count: Reg<'k>,
        operand: &mut dyn FnMut(&mut Self, Reg<'k>) -> Members<'k>,
    ) -> Members<'k> {
        let accumulator = Accumulator::new(self, context, combiner, count.as_integer());
        self.counted_loop(Interval::up_to(count), Some(&accumulator), &mut |emitter, at| {
            let operand = operand(emitter, at);
            accumulator.add(emitter, context, vec![operand], None);
        });
        accumulator.total(self)
    }
}
