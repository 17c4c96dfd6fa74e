//! Takes prefixes along a range, a batch at a time, with a carry from each batch to the next.

use super::fold::{Accumulator, BlockedSum, Members};
use super::sweep::Sweep;
use super::{Emitter, Region, Unrolled, Write};
use crate::ir::Combiner;
use crate::kernel::{Reg, Ty, Var};
use crate::schedule::Factors;

/// What prefixes are taken under.
#[derive(Clone, Copy)]
pub(crate) enum Operator<'k> {
    /// The sum of one index.
    Count,
    Of(&'k Combiner),
}

/// The combination of all batches so far.
pub(crate) enum Carry<'k> {
    Count(Var<'k>),
    Of(Accumulator<'k>, Option<(Box<BlockedSum<'k>>, Var<'k>)>),
}

/// How a work-item takes part in a scan.
#[derive(Clone, Copy)]
pub(crate) struct Scanner<'k> {
    pub operator: Operator<'k>,
    pub factors: Factors,
    /// Its number among the lanes.
    pub lane: Reg<'k>,
    /// How far apart in the group neighbouring lanes are.
    pub stride: u32,
    /// The length of the whole range.
    pub len: Reg<'k>,
}

/// A work-item's share of adjacent elements. Each of its copies is one element, or on a CPU one vector.
pub(crate) struct Batch<'k> {
    pub indices: Unrolled<'k>,
    /// The operator's operands, and then whatever else the elements gave.
    pub values: Members<'k>,
    /// Inclusive, from the start of the batch.
    pub prefixes: Members<'k>,
    /// Of all lanes' shares.
    pub total: Members<'k>,
    /// Whether all copies are elements, and the end of the range. On a CPU the emitter's mask says which are.
    pub(super) bounds: Option<(Reg<'k>, Reg<'k>)>,
}

/// Emits the elements with these indices.
pub(crate) type Elements<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Unrolled<'k>) -> Members<'k>;
/// Takes a batch, and the combination of all before it.
pub(crate) type Drain<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Batch<'k>, &Members<'k>);

/// The values of each of `count` steps, which have `outer` copies each.
pub(super) fn steps<'k>(values: &[Unrolled<'k>], count: usize, outer: usize) -> Vec<Members<'k>> {
    (0..count).map(|at| values.iter().map(|value| value.slice(at * outer, outer)).collect()).collect()
}

/// The reverse of [`steps`].
pub(super) fn joined<'k>(steps: &[Members<'k>], outer: usize) -> Members<'k> {
    let member = |at: usize| steps.iter().flat_map(|step| (0..outer).map(move |copy| step[at].at(copy))).collect();
    (0..steps[0].len()).map(member).collect()
}

pub(crate) fn each<'k>(values: &[Unrolled<'k>], mut change: impl FnMut(Reg<'k>) -> Reg<'k>) -> Members<'k> {
    values.iter().map(|value| value.map(&mut change)).collect()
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
    pub fn combine(self, emitter: &mut Emitter<'k>, left: &[Unrolled<'k>], right: &[Unrolled<'k>]) -> Members<'k> {
        match self {
            Self::Count => vec![left[0].zip(&right[0], |a, b| (a + b).opaque())],
            Self::Of(combiner) => emitter.masked(None, |emitter| emitter.combine(combiner, left, right)),
        }
    }

    /// The values, with neutral operands where `mask` is not set.
    pub fn only_where(self, emitter: &Emitter<'k>, mask: &Unrolled<'k>, values: &[Unrolled<'k>]) -> Members<'k> {
        let mut neutral = self.neutral(emitter).into_iter();
        values.iter().map(|value| neutral.next().map_or(value.clone(), |other| mask.select(value, &other))).collect()
    }

    /// A carry of the emitter's present shape, at the neutral element.
    pub fn carry(self, emitter: &Emitter<'k>) -> Carry<'k> {
        let builder = emitter.builder;
        let Self::Of(combiner) = self else { return Carry::Count(builder.var("kept", builder.index(0))) };
        let accumulator = emitter.accumulator(combiner);
        let cascade =
            emitter.cascade(&accumulator).map(|cascade| (Box::new(cascade), builder.var("batches", builder.index(0))));
        Carry::Of(accumulator, cascade)
    }
}

impl<'k> Carry<'k> {
    pub fn get(&self, emitter: &mut Emitter<'k>) -> Members<'k> {
        match self {
            Self::Count(count) => vec![count.get().into()],
            Self::Of(accumulator, cascade) => {
                emitter.masked(None, |emitter| emitter.total(accumulator, cascade.as_ref().map(|cascade| &*cascade.0)))
            }
        }
    }

    pub fn add(&self, emitter: &mut Emitter<'k>, total: &[Unrolled<'k>]) {
        match self {
            Self::Count(count) => count.set(count.get() + total[0].at(0)),
            Self::Of(accumulator, cascade) => emitter.masked(None, |emitter| {
                emitter.accumulate(accumulator, vec![total.to_vec()], None);
                if let Some((cascade, batches)) = cascade {
                    let count = batches.get() + 1;
                    batches.set(count);
                    emitter.builder.when((count & (cascade.block - 1)).equals(0), || emitter.flush(cascade));
                }
            }),
        }
    }
}

impl<'k> Batch<'k> {
    /// Writes for those copies that are elements.
    pub fn write(&self, emitter: &mut Emitter<'k>, regions: &[Region<'k>], values: &[Unrolled<'k>]) {
        let builder = emitter.builder;
        let mut write = |guard: Option<&Unrolled<'k>>| {
            let place = |(region, value): (&Region<'k>, &Unrolled<'k>)| Write {
                region: region.from(&self.indices).guarded(guard),
                value: value.clone(),
            };
            emitter.write(regions.iter().zip(values).map(place).collect())
        };
        let Some((is_whole, end)) = self.bounds else { return write(None) };
        let (whole, ()) = builder.fragment(|| write(None));
        let edge = || builder.fragment(|| write(Some(&self.indices.map(|index| index.lt(end))))).0;
        builder.branch(is_whole, whole, (self.indices.len() > 1).then(edge));
    }
}

impl<'k> Scanner<'k> {
    /// Scans `start..end`. All the group must call it, and for as many batches if it has more than one warp of lanes.
    pub fn walk(
        self,
        emitter: &mut Emitter<'k>,
        [start, end]: [Reg<'k>; 2],
        carry: &Carry<'k>,
        elements: Elements<'_, 'k>,
        drain: Drain<'_, 'k>,
    ) {
        let (builder, outer, outer_width) = (emitter.builder, emitter.instances, emitter.width);
        let mut finish = |emitter: &mut Emitter<'k>, batch: Batch<'k>| {
            let before = emitter.shaped(outer, outer_width, |emitter| carry.get(emitter));
            drain(emitter, &batch, &before);
            emitter.shaped(outer, outer_width, |emitter| carry.add(emitter, &batch.total));
        };
        if emitter.job.machine.is_cpu {
            return self.vectors(emitter, [start, end], &mut |emitter, indices, count, in_range| {
                let values = elements(emitter, &indices);
                let values = in_range.map_or(values.clone(), |mask| self.operator.only_where(emitter, &mask, &values));
                let width = emitter.width;
                let (prefixes, total) =
                    emitter.shaped(outer, width, |emitter| self.scan_vectors(emitter, &values, count));
                finish(emitter, Batch { indices, values, prefixes, total, bounds: None });
            });
        }
        let span = self.factors.span();
        builder.times((end - start).max(0).div_ceil(span), |at| {
            let batch = self.batch(emitter, start + at * span, end, elements);
            emitter.shaped(outer * self.factors.tile() as usize, 1, |emitter| finish(emitter, batch));
        });
    }

    /// A carry that has taken in `count` totals, each from the place that `slot` gives for its number.
    /// All the group must call it.
    pub fn carry_of(
        self,
        emitter: &mut Emitter<'k>,
        totals: &[Region<'k>],
        count: Reg<'k>,
        slot: impl Fn(Reg<'k>) -> Reg<'k>,
    ) -> Carry<'k> {
        let carry = self.operator.carry(emitter);
        Self { factors: Factors::new(1, self.factors.lanes, 1), ..self }.walk(
            emitter,
            [emitter.builder.index(0), count],
            &carry,
            &mut |emitter, at| totals.iter().map(|region| emitter.read(region, &at.map(&slot), None)).collect(),
            &mut |_, _, _| (),
        );
        carry
    }

    /// Steps through `start..end` in order, with a CPU's vectors.
    pub fn vectors(self, emitter: &mut Emitter<'k>, [start, end]: [Reg<'k>; 2], step: super::sweep::Step<'_, 'k>) {
        let sweep = Sweep {
            start,
            end,
            edges: [start.builder.index(0), self.len],
            factors: self.factors,
            is_ordered: true,
            is_whole_vectors: false,
        };
        emitter.sweep(sweep, None, step);
    }

    /// The prefixes and the total of successive vectors.
    fn scan_vectors(
        self,
        emitter: &mut Emitter<'k>,
        values: &[Unrolled<'k>],
        count: u32,
    ) -> (Members<'k>, Members<'k>) {
        let (builder, outer, vector) = (emitter.builder, emitter.instances, self.factors.vector);
        let neutral = self.operator.neutral(emitter);
        let last =
            |values: &Members<'k>| if vector > 1 { each(values, |x| x.lane(vector - 1)) } else { values.clone() };
        let mut prefixes: Vec<Members<'k>> = Vec::new();
        for mut own in steps(&values[..neutral.len()], count as usize, outer) {
            // The upper half of each run takes the end of the lower half, so most shuffles stay within 16 bytes.
            for half in (0..vector.ilog2()).map(|bit| 1 << bit) {
                let lower = |x: Reg<'k>, neutral: Reg<'k>| {
                    let lane = |lane: u32| if lane & half == 0 { neutral } else { x.lane(lane / half * half - 1) };
                    builder.pack(&(0..vector).map(lane).collect::<Vec<_>>())
                };
                let left: Members<'k> =
                    own.iter().zip(&neutral).map(|(own, neutral)| own.zip(neutral, lower)).collect();
                own = self.operator.combine(emitter, &left, &own);
            }
            if let Some(before) = prefixes.last() {
                own = self.operator.combine(emitter, &last(before), &own);
            }
            prefixes.push(own);
        }
        (joined(&prefixes, outer), last(&prefixes[prefixes.len() - 1]))
    }
}
