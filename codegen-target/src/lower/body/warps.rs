//! Scans one batch with work-items that run side by side.
//!
//! A warp is as many lanes as can exchange values, or one lane. Each warp has adjacent elements, and its lanes take
//! turns at them a vector at a time, so that loads and stores are wide and coalesced with no trip through local memory.

use super::fold::Members;
use super::prefix::{Batch, Elements, Scanner, each, joined, steps};
use super::{Axis, Emitter, Unrolled, UnrolledVar};
use crate::kernel::Reg;
use crate::schedule::Factors;

/// The most totals that every work-item combines for itself.
const FEW_TOTALS: u32 = 16;

impl<'k> Scanner<'k> {
    /// The lanes of a warp.
    pub fn warp(self, emitter: &Emitter<'k>) -> u32 {
        let (machine, group) = (emitter.job.machine, emitter.job.table.group);
        let exchanges = machine.shuffle.is_some() && group.is_multiple_of(machine.lane_width) && self.stride == 1;
        if exchanges { self.factors.lanes.min(machine.lane_width) } else { 1 }
    }

    /// Scans the elements from `first` on, which is before `end`. All the group must call it.
    pub fn batch(
        self,
        emitter: &mut Emitter<'k>,
        first: Reg<'k>,
        end: Reg<'k>,
        elements: Elements<'_, 'k>,
    ) -> Batch<'k> {
        // A work-item that fails must not leave a loop that has barriers.
        let failures = emitter.builder.failures();
        let mut batch = self.evaluate(emitter, first, end, elements);
        let (outer, operator) = (emitter.instances, self.operator);
        let operands = &batch.values[..operator.neutral(emitter).len()];
        let mut own = steps(operands, self.factors.tile() as usize, outer);
        let (mut starts, mut total) = (Vec::new(), None::<Members<'k>>);
        for vector in own.chunks_mut(self.factors.vector as usize) {
            for at in 1..vector.len() {
                vector[at] = operator.combine(emitter, &vector[at - 1], &vector[at]);
            }
            let (start, sum) = self.scan_warp(emitter, vector[vector.len() - 1].clone());
            let mut follow = |next: Members<'k>| match &total {
                Some(total) => operator.combine(emitter, total, &next),
                None => next,
            };
            starts.push(start.map(&mut follow).or(total.clone()));
            total = Some(follow(sum));
        }
        let (before, total) = self.scan_totals(emitter, total.expect("a batch has a vector"));
        for (vector, start) in own.chunks_mut(self.factors.vector as usize).zip(starts) {
            if let Some(start) =
                before.clone().into_iter().chain(start).reduce(|a, b| operator.combine(emitter, &a, &b))
            {
                vector.iter_mut().for_each(|prefix| *prefix = operator.combine(emitter, &start, prefix));
            }
        }
        (batch.prefixes, batch.total) = (joined(&own, outer), total);
        emitter.builder.forget_failures_since(failures);
        batch
    }

    /// The values of this work-item's elements. Those past the end repeat the last one, and count as neutral.
    fn evaluate(
        self,
        emitter: &mut Emitter<'k>,
        first: Reg<'k>,
        end: Reg<'k>,
        elements: Elements<'_, 'k>,
    ) -> Batch<'k> {
        let (builder, outer, warp) = (emitter.builder, emitter.instances, self.warp(emitter));
        let Factors { vector, unroll, .. } = self.factors;
        let (number, within) = self.lane.div_rem(warp);
        let atom = (first / vector + number * (warp * unroll) + within).opaque();
        let index = |at: u32| atom * vector + (at / vector * warp * vector + at % vector);
        let indices: Unrolled<'k> = (0..vector * unroll).flat_map(|at| std::iter::repeat_n(index(at), outer)).collect();
        let (copies, is_whole) = (outer * (vector * unroll) as usize, index(vector * unroll - 1).lt(end));
        let mut at_edge = |emitter: &mut Emitter<'k>| {
            let values =
                emitter.shaped(copies, 1, |emitter| elements(emitter, &indices.map(|index| index.min(end - 1))));
            self.operator.only_where(emitter, &indices.map(|index| index.lt(end)), &values)
        };
        let values = if vector * unroll == 1 {
            at_edge(emitter)
        } else {
            let (mut edge, values) = builder.fragment(|| at_edge(emitter));
            let vars: Vec<UnrolledVar<'k>> =
                values.iter().map(|value| UnrolledVar::unset(builder, "element", value.ty(), copies)).collect();
            let set = |values: &[Unrolled<'k>]| vars.iter().zip(values).for_each(|(vars, value)| vars.set(value));
            builder.extend(&mut edge, || set(&values));
            let axis = Axis { atom, scale: vector.into(), start: builder.index(0), end: self.len, is_tiled: true };
            let (whole, conditions) = emitter
                .interior(vec![axis], |emitter| emitter.shaped(copies, 1, |emitter| set(&elements(emitter, &indices))));
            builder.branch(is_whole & conditions.hold_apart_from(builder, &[]), whole, Some(edge));
            vars.iter().map(UnrolledVar::get).collect()
        };
        Batch { indices, values, prefixes: Vec::new(), total: Vec::new(), bounds: Some((is_whole, end)) }
    }

    /// The combination of the lanes before this one in its warp, if there can be any, and that of all its lanes.
    pub fn scan_warp(self, emitter: &mut Emitter<'k>, mut own: Members<'k>) -> (Option<Members<'k>>, Members<'k>) {
        let (warp, width) = (self.warp(emitter), emitter.job.machine.lane_width);
        if warp == 1 {
            return (None, own);
        }
        let lane = emitter.builder.local_id() & (width - 1);
        let from_below = |emitter: &Emitter<'k>, values: &Members<'k>, distance: u32| {
            let moved = each(values, |x| emitter.shuffle(x, (lane - distance) & (width - 1)));
            self.operator.only_where(emitter, &(lane & (warp - 1)).ge(distance).into(), &moved)
        };
        for distance in (0..warp.ilog2()).map(|bit| 1 << bit) {
            let left = from_below(emitter, &own, distance);
            own = self.operator.combine(emitter, &left, &own);
        }
        (Some(from_below(emitter, &own, 1)), each(&own, |x| emitter.shuffle(x, lane | (warp - 1))))
    }

    /// The same for the totals of the warps, through local memory.
    fn scan_totals(self, emitter: &mut Emitter<'k>, own: Members<'k>) -> (Option<Members<'k>>, Members<'k>) {
        let (builder, warp, stride) = (emitter.builder, self.warp(emitter), self.stride);
        let (count, places) = (self.factors.lanes / warp, emitter.job.table.group / warp);
        if count == 1 {
            return (None, own);
        }
        let ((number, within), place) = (self.lane.div_rem(warp), builder.local_id().div_rem(warp).0);
        let (board, origin) = (emitter.board(&own, places), place - number * stride);
        // A group that has been here before must have finished reading.
        builder.barrier();
        builder.when(within.equals(0), || board.put(place, &own));
        builder.barrier();
        // Many totals are first scanned in runs, by one work-item for each.
        let run = if count > FEW_TOTALS { 1 << count.ilog2().div_ceil(2) } else { 1 };
        let (own_run, in_run) = number.div_rem(run);
        if run > 1 {
            builder.when(number.lt(count / run) & within.equals(0), || {
                let first = origin + number * (run * stride);
                let so_far = Running::new(emitter, &board.get(first));
                builder.for_range(builder.index(1), builder.index(run), |at| {
                    let next = self.operator.combine(emitter, &so_far.get(), &board.get(first + at * stride));
                    so_far.set(&next);
                    board.put(first + at * stride, &next);
                });
            });
            builder.barrier();
        }
        let neutral = self.operator.neutral(emitter);
        let [before, total] = [(); 2].map(|()| Running::new(emitter, &neutral));
        builder.times(builder.index(count / run), |at| {
            let so_far = total.get();
            builder.when(at.equals(own_run), || before.set(&so_far));
            total.set(&self.operator.combine(emitter, &so_far, &board.get(origin + (at * run + (run - 1)) * stride)));
        });
        let mut before = before.get();
        if run > 1 {
            let neighbour = board.get(place - in_run.min(1) * stride);
            let neighbour = self.operator.only_where(emitter, &in_run.gt(0).into(), &neighbour);
            before = self.operator.combine(emitter, &before, &neighbour);
        }
        (Some(before), total.get())
    }
}

/// A variable for each member and copy.
pub(crate) struct Running<'k>(Vec<UnrolledVar<'k>>);

impl<'k> Running<'k> {
    pub fn new(emitter: &Emitter<'k>, values: &[Unrolled<'k>]) -> Self {
        Self(values.iter().map(|value| UnrolledVar::new("total", value, emitter.instances, 1)).collect())
    }

    pub fn get(&self) -> Members<'k> {
        self.0.iter().map(UnrolledVar::get).collect()
    }

    pub fn set(&self, values: &[Unrolled<'k>]) {
        self.0.iter().zip(values).for_each(|(vars, value)| vars.set(value));
    }
}
