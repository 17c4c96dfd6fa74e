//! The operator of a scan, and the carry from one batch of elements to the next.

use super::body::{Accumulator, Context, Emitter};
use super::values::{Members, Unrolled};
use crate::ir::Combiner;
use crate::kernel::{Ty, Var};

/// What prefixes are taken under.
#[derive(Clone, Copy)]
pub(crate) enum Operator<'k> {
    /// The sum of one index, by which a `filter` counts what it keeps.
    Count,
    Of(&'k Combiner),
}

impl<'k> Operator<'k> {
    pub fn neutral(self, emitter: &Emitter<'k>) -> Members<'k> {
        match self {
            Self::Count => vec![emitter.builder.index(0).into()],
            Self::Of(combiner) => emitter.neutral(combiner),
        }
    }

    pub fn types(self, emitter: &Emitter<'k>) -> Vec<Ty> {
        self.neutral(emitter).iter().map(Unrolled::ty).collect()
    }

    /// Combines in every lane, running or not, so operands outside the range must be neutral.
    pub fn combine(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        left: &[Unrolled<'k>],
        right: &[Unrolled<'k>],
    ) -> Members<'k> {
        match self {
            // As an affine form, each prefix would be summed from the start again.
            Self::Count => vec![left[0].zip(&right[0], |a, b| (a + b).opaque())],
            Self::Of(combiner) => emitter.combine(&context.unmasked(), combiner, left, right),
        }
    }

    /// The values, with a neutral operand where `mask` is not set. Values past the operand's members are left alone.
    pub fn neutral_outside(self, emitter: &Emitter<'k>, mask: &Unrolled<'k>, values: &[Unrolled<'k>]) -> Members<'k> {
        let mut values = values.to_vec();
        for (value, neutral) in values.iter_mut().zip(self.neutral(emitter)) {
            *value = mask.select(value, &neutral);
        }
        values
    }
}

/// The combination of all batches so far, for each element of a context.
pub(crate) struct Carry<'k> {
    pub operator: Operator<'k>,
    pub context: Context<'k>,
    state: CarryState<'k>,
}

enum CarryState<'k> {
    Count(Var<'k>),
    Total {
        accumulator: Box<Accumulator<'k>>,
        /// For a blocked sum, the batches that it has taken in. No loop is there to flush it.
        batches: Option<Var<'k>>,
    },
}

impl<'k> Carry<'k> {
    /// A carry at the neutral element.
    pub fn new(emitter: &Emitter<'k>, context: &Context<'k>, operator: Operator<'k>) -> Self {
        let builder = emitter.builder;
        let state = match operator {
            Operator::Count => CarryState::Count(builder.var("kept", builder.index(0))),
            Operator::Of(combiner) => {
                let accumulator = Box::new(Accumulator::new(emitter, &context.unmasked(), combiner, None));
                let batches = accumulator.iterations_per_block().map(|_| builder.var("batches", builder.index(0)));
                CarryState::Total { accumulator, batches }
            }
        };
        Self { operator, context: context.clone(), state }
    }

    pub fn get(&self, emitter: &mut Emitter<'k>) -> Members<'k> {
        match &self.state {
            CarryState::Count(count) => vec![count.get().into()],
            CarryState::Total { accumulator, .. } => accumulator.total(emitter),
        }
    }

    pub fn add(&self, emitter: &mut Emitter<'k>, total: &[Unrolled<'k>]) {
        match &self.state {
            CarryState::Count(count) => count.set(count.get() + total[0].at(0)),
            CarryState::Total { accumulator, batches } => {
                accumulator.add(emitter, &self.context.unmasked(), vec![total.to_vec()], None);
                if let (Some(batches), Some(block)) = (batches, accumulator.iterations_per_block()) {
                    let count = batches.get() + 1;
                    batches.set(count);
                    emitter.builder.when((count & (block - 1)).equals(0), || accumulator.flush(emitter));
                }
            }
        }
    }
}
