//! Combines values with an operator, in order.

use super::{Emitter, Unrolled, UnrolledVar};
use crate::ir::Combiner;
use crate::kernel::{Alignment, Buffer, Reg, Storage, Var};
use crate::{Prim, ScalarType};

/// A float accumulator takes this many steps before it is set aside, so that its error stays near a tree sum's.
pub(crate) const BLOCK: u32 = 256;
/// With this many accumulators, what is set aside must stay out of the registers.
const MANY_ACCUMULATORS: usize = 16;

/// One value for each member of an operator's operand.
pub(crate) type Members<'k> = Vec<Unrolled<'k>>;

/// The running result of an operator in each copy and lane.
#[derive(Clone)]
pub(crate) struct Accumulator<'k> {
    combiner: &'k Combiner,
    vars: Vec<UnrolledVar<'k>>,
    neutral: Members<'k>,
    copies: usize,
    width: u32,
}

#[derive(Clone)]
enum Aside<'k> {
    Registers(UnrolledVar<'k>),
    Memory(Buffer<'k>),
}

/// Two further levels above an accumulator, each holding up to [`BLOCK`] results of the one below.
#[derive(Clone)]
pub(crate) struct BlockedSum<'k> {
    /// The steps between flushes.
    pub block: u32,
    first: Accumulator<'k>,
    levels: [Vec<Aside<'k>>; 2],
    flushes: Var<'k>,
}

impl<'k> Accumulator<'k> {
    pub fn get(&self) -> Members<'k> {
        self.vars.iter().map(UnrolledVar::get).collect()
    }

    pub fn set(&self, values: &[Unrolled<'k>]) {
        self.vars.iter().zip(values).for_each(|(vars, value)| vars.set(value));
    }
}

impl<'k> BlockedSum<'k> {
    /// The same, for a loop whose turns each take `steps` steps.
    pub fn every(self, steps: u32) -> Self {
        Self { block: (self.block / steps).max(1), ..self }
    }

    fn get(&self, level: usize) -> Members<'k> {
        let builder = self.first.neutral[0].at(0).builder;
        let get = |aside: &Aside<'k>| match aside {
            Aside::Registers(vars) => vars.get(),
            Aside::Memory(buffer) => (0..self.first.copies as u32)
                .map(|copy| {
                    buffer.load_vector(builder.index(copy * self.first.width), self.first.width, Alignment::Vector)
                })
                .collect(),
        };
        self.levels[level].iter().map(get).collect()
    }

    fn set(&self, level: usize, values: &[Unrolled<'k>]) {
        for (aside, value) in self.levels[level].iter().zip(values) {
            match aside {
                Aside::Registers(vars) => vars.set(value),
                Aside::Memory(buffer) => (0..self.first.copies).for_each(|copy| {
                    buffer.store_vector(
                        value.at(0).builder.index(copy as u32 * self.first.width),
                        value.at(copy).splat(self.first.width),
                        Alignment::Vector,
                    )
                }),
            }
        }
    }
}

impl<'k> Emitter<'k> {
    pub fn neutral(&self, combiner: &Combiner) -> Members<'k> {
        self.as_operand(combiner, self.get_all(&combiner.neutral))
    }

    /// Values in the types that hold an operator's operands.
    pub fn as_operand(&self, combiner: &Combiner, values: Members<'k>) -> Members<'k> {
        values.iter().zip(&combiner.block.params).map(|(value, &param)| value.to(self.held_as(param))).collect()
    }

    pub fn combine(&mut self, combiner: &'k Combiner, left: &[Unrolled<'k>], right: &[Unrolled<'k>]) -> Members<'k> {
        if let Some(prims) = combiner.primitives() {
            let members = prims.into_iter().zip(left.iter().zip(right));
            return members
                .map(|(prim, (left, right))| left.zip(right, |a, b| self.combine_with(prim, a, b)))
                .collect();
        }
        self.bind_all(&combiner.block.params, left.iter().chain(right).cloned());
        self.conditionally(|emitter| emitter.block(&combiner.block, &[]));
        self.as_operand(combiner, self.get_all(&combiner.block.results))
    }

    fn combine_with(&self, prim: Prim, a: Reg<'k>, b: Reg<'k>) -> Reg<'k> {
        match b.as_product().filter(|_| prim == Prim::Add && a.scalar().is_float()) {
            Some([x, y]) => self.multiply_add(x, y, a),
            None => a.binary(prim, b),
        }
    }

    /// Combines values from left to right.
    pub fn combine_all(
        &mut self,
        combiner: &'k Combiner,
        values: impl IntoIterator<Item = Members<'k>>,
    ) -> Option<Members<'k>> {
        values.into_iter().reduce(|left, right| self.combine(combiner, &left, &right))
    }

    /// Combines all the elements of a short range.
    pub(super) fn combine_unrolled(&mut self, combiner: &'k Combiner, values: Vec<Members<'k>>) -> Members<'k> {
        let neutral = self.neutral(combiner);
        let Some(all) = self.combine_all(combiner, values) else { return neutral };
        // Of NaNs alone, a minimum or maximum is the neutral element.
        let is_extreme =
            |at: usize| matches!(combiner.primitive(at), Some(Prim::Min | Prim::Max)) && all[at].ty().scalar.is_float();
        if (0..all.len()).any(is_extreme) { self.combine(combiner, &neutral, &all) } else { all }
    }

    /// An accumulator of the present shape, at the neutral element.
    pub fn accumulator(&self, combiner: &'k Combiner) -> Accumulator<'k> {
        let neutral = self.neutral(combiner);
        let vars = neutral.iter().map(|value| UnrolledVar::new("total", value, self.instances, self.width)).collect();
        Accumulator { combiner, vars, neutral, copies: self.instances, width: self.width }
    }

    /// Takes in a step's values, in the lanes of `mask` if there is one.
    pub fn accumulate(&mut self, accumulator: &Accumulator<'k>, values: Vec<Members<'k>>, mask: Option<&Unrolled<'k>>) {
        let (combiner, old) = (accumulator.combiner, accumulator.get());
        let is_extreme = |(prim, neutral): (&Prim, &Unrolled<'k>)| {
            let is_number =
                neutral.uniform().and_then(Reg::as_constant).is_some_and(|neutral| !neutral.to_float().is_nan());
            matches!(prim, Prim::Min | Prim::Max) && neutral.ty().scalar.is_float() && is_number
        };
        let prims = combiner.primitives().filter(|prims| prims.iter().zip(&accumulator.neutral).all(is_extreme));
        let new = match prims.filter(|_| self.job.machine.is_cpu) {
            // The accumulator is never NaN, so a bare comparison ignores NaNs, and a CPU has that as one instruction.
            Some(prims) => values.iter().fold(old.clone(), |best, value| {
                let better =
                    |prim: Prim, a: Reg<'k>, b: Reg<'k>| if prim == Prim::Min { b.lt(a) } else { a.lt(b) }.select(b, a);
                (0..prims.len()).map(|at| best[at].zip(&value[at], |a, b| better(prims[at], a, b))).collect()
            }),
            // The step is combined first, so that only one operation waits for the step before.
            None => match self.combine_all(combiner, values) {
                Some(step) => self.combine(combiner, &old, &step),
                None => return,
            },
        };
        accumulator.set(&match mask {
            Some(mask) => new.iter().zip(&old).map(|(new, old)| mask.select(new, old)).collect(),
            None => new,
        });
    }

    /// The levels above an accumulator, if its operator rounds.
    pub fn cascade(&self, first: &Accumulator<'k>) -> Option<BlockedSum<'k>> {
        let builder = self.builder;
        if !first.combiner.rounds(self.source.function) {
            return None;
        }
        let is_crowded = first.copies * first.vars.len() >= if self.job.machine.is_cpu { 6 } else { MANY_ACCUMULATORS };
        let aside = |neutral: &Unrolled<'k>| match is_crowded {
            true => Aside::Memory(builder.buffer(
                "aside",
                neutral.ty(),
                Storage::Cold(first.copies as u64 * u64::from(first.width)),
                true,
                None,
            )),
            false => Aside::Registers(UnrolledVar::new("aside", neutral, first.copies, first.width)),
        };
        let levels = [(); 2].map(|()| first.neutral.iter().map(aside).collect());
        Some(BlockedSum {
            block: BLOCK,
            first: first.clone(),
            levels,
            flushes: builder.var("flushes", builder.number(ScalarType::U32, 0)),
        })
    }

    /// Combines what `read` gives for each of `0..count`, with blocked summation if the operator rounds.
    pub fn fold_range(
        &mut self,
        combiner: &'k Combiner,
        count: Reg<'k>,
        read: &mut dyn FnMut(&mut Self, Reg<'k>) -> Members<'k>,
    ) -> Members<'k> {
        let accumulator = self.accumulator(combiner);
        let cascade = self.cascade(&accumulator);
        self.counted(self.builder.index(0), count, cascade.as_ref(), &mut |emitter, at| {
            let values = read(emitter, at);
            emitter.accumulate(&accumulator, vec![values], None);
        });
        self.total(&accumulator, cascade.as_ref())
    }

    /// Moves an accumulator's value up a level.
    pub(super) fn flush(&mut self, cascade: &BlockedSum<'k>) {
        let (builder, Accumulator { combiner, neutral, copies, width, .. }) = (self.builder, &cascade.first);
        let flushes = cascade.flushes.get();
        if matches!(cascade.levels[0][0], Aside::Memory(_)) {
            builder.when(flushes.equals(0), || (0..2).for_each(|level| cascade.set(level, neutral)));
        }
        self.shaped(*copies, *width, |emitter| {
            cascade.set(0, &emitter.combine(combiner, &cascade.get(0), &cascade.first.get()));
            cascade.first.set(neutral);
            cascade.flushes.set(flushes + 1);
            builder.when((flushes & (BLOCK - 1)).equals(BLOCK - 1), || {
                cascade.set(1, &emitter.combine(combiner, &cascade.get(1), &cascade.get(0)));
                cascade.set(0, neutral);
            });
        });
    }

    /// All that an accumulator has taken in.
    pub fn total(&mut self, accumulator: &Accumulator<'k>, cascade: Option<&BlockedSum<'k>>) -> Members<'k> {
        let Some(cascade) = cascade else { return accumulator.get() };
        let hot = accumulator.get();
        let vars: Vec<UnrolledVar<'k>> =
            hot.iter().map(|value| UnrolledVar::new("sum", value, accumulator.copies, accumulator.width)).collect();
        self.builder.when(!cascade.flushes.get().equals(0), || {
            let all = self.combine_all(accumulator.combiner, [cascade.get(1), cascade.get(0), hot]);
            vars.iter().zip(all.iter().flatten()).for_each(|(vars, value)| vars.set(value));
        });
        vars.iter().map(UnrolledVar::get).collect()
    }

    /// Combines neighbouring lanes of `left` and then of `right`, which halves their number and keeps their order.
    fn combine_pairs(
        &mut self,
        combiner: &'k Combiner,
        left: &[Unrolled<'k>],
        right: &[Unrolled<'k>],
        width: u32,
    ) -> Members<'k> {
        let builder = self.builder;
        let [even, odd] = [0, 1].map(|parity| {
            let pick = |a: Reg<'k>, b: Reg<'k>| {
                let lanes = a.splat(self.width).lanes().chain(b.splat(self.width).lanes());
                builder.pack(&lanes.skip(parity).step_by(2).take(width as usize).collect::<Vec<_>>())
            };
            left.iter().zip(right).map(|(a, b)| a.zip(b, pick)).collect::<Members<'k>>()
        });
        self.shaped(self.instances, width, |emitter| emitter.combine(combiner, &even, &odd))
    }

    /// Combines the lanes of successive vectors, in order, into a scalar. Their number is a power of two.
    pub fn combine_lanes(&mut self, combiner: &'k Combiner, mut vectors: Vec<Members<'k>>) -> Members<'k> {
        let (builder, mut width) = (self.builder, self.width);
        while vectors.len() > 1 {
            vectors = vectors.chunks(2).map(|pair| self.combine_pairs(combiner, &pair[0], &pair[1], width)).collect();
        }
        let mut values = vectors.remove(0);
        while width > 1 {
            width /= 2;
            values = if combiner.commutative {
                let half = |value: Reg<'k>, first| {
                    builder.pack(&(first..first + width).map(|lane| value.lane(lane)).collect::<Vec<_>>())
                };
                let [low, high] = [0, width]
                    .map(|first| values.iter().map(|value| value.map(|x| half(x, first))).collect::<Members<'k>>());
                self.shaped(self.instances, width, |emitter| emitter.combine(combiner, &low, &high))
            } else {
                self.shaped(self.instances, 2 * width, |emitter| {
                    emitter.combine_pairs(combiner, &values, &values, width)
                })
            };
        }
        values
    }
}
