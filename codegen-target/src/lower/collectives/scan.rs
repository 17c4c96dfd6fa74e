//! Scans across work-items: within a warp by shuffles, and over the warps' totals through local memory.
//!
//! The two levels are those of Sengupta, Harris and Garland, "Efficient Parallel Scan Algorithms for GPUs" (2008).

use super::{CooperatingLanes, LocalScratch, shuffle};
use crate::lower::body::{Context, Emitter};
use crate::lower::operator::Operator;
use crate::lower::values::{Members, MembersVar, map_members};

/// The most totals of warps that every work-item combines for itself.
const MOST_TOTALS_COMBINED_BY_ALL: u32 = 16;

pub(crate) struct ExclusiveScan<'k> {
    /// The combination of all before this one, unless there is only one.
    pub before: Option<Members<'k>>,
    pub total: Members<'k>,
}

impl<'k> CooperatingLanes<'k> {
    /// Scans one operand of each lane within each warp, by doubling the distance (Kogge and Stone).
    pub fn scan_warp(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operator: Operator<'k>,
        operand: Members<'k>,
    ) -> ExclusiveScan<'k> {
        let warp = self.warp(emitter.variant);
        if warp == 1 {
            return ExclusiveScan { before: None, total: operand };
        }
        emitter.note_values_from_peers();
        let width = emitter.variant.machine.lane_width;
        let lane = emitter.builder.local_id() & (width - 1);
        let from_below = |emitter: &Emitter<'k>, members: &Members<'k>, distance: u32| {
            let moved = map_members(members, |value| shuffle(value, (lane - distance) & (width - 1)));
            operator.neutral_outside(emitter, &(lane & (warp - 1)).ge(distance).into(), &moved)
        };
        let mut prefix = operand;
        for level in 0..warp.ilog2() {
            let left = from_below(emitter, &prefix, 1 << level);
            prefix = operator.combine(emitter, context, &left, &prefix);
        }
        let before = Some(from_below(emitter, &prefix, 1));
        ExclusiveScan { before, total: map_members(&prefix, |value| shuffle(value, lane | (warp - 1))) }
    }

    /// Scans one total of each warp.
    ///
    /// Each work-item combines a few totals for itself. Many are first scanned in runs, by one work-item for each run.
    pub fn scan_warp_totals(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operator: Operator<'k>,
        warp_total: Members<'k>,
    ) -> ExclusiveScan<'k> {
        let builder = emitter.builder;
        let width = self.warp(emitter.variant);
        let warps = self.count / width;
        if warps == 1 {
            return ExclusiveScan { before: None, total: warp_total };
        }
        emitter.note_values_from_peers();
        let (warp, lane) = self.own.div_rem(width);
        let totals = LocalScratch::new(&warp_total, context.instances, emitter.variant.conventions.group / width);
        let place = builder.local_id().div_rem(width).0;
        let first_place = place - warp * self.stride;
        let place_of = |warp| first_place + warp * self.stride;
        // A group that has been here before must have finished reading.
        builder.barrier();
        builder.when(lane.equals(0), || totals.store(place, &warp_total));
        builder.barrier();

        let run = if warps > MOST_TOTALS_COMBINED_BY_ALL { 1 << warps.ilog2().div_ceil(2) } else { 1 };
        let runs = warps / run;
        let variable = |members: &Members<'k>| MembersVar::new("total", members, context.instances, 1);
        if run > 1 {
            builder.when(warp.lt(runs) & lane.equals(0), || {
                let prefix = variable(&totals.load(place_of(warp * run)));
                builder.for_range(builder.index(1), builder.index(run), |at| {
                    let place = place_of(warp * run + at);
                    let next = operator.combine(emitter, context, &prefix.get(), &totals.load(place));
                    prefix.set(&next);
                    totals.store(place, &next);
                });
            });
            builder.barrier();
        }

        let (own_run, in_run) = warp.div_rem(run);
        let neutral = operator.neutral(emitter);
        let earlier_runs = variable(&neutral);
        let total = variable(&neutral);
        builder.times(builder.index(runs), |at| {
            let so_far = total.get();
            builder.when(at.equals(own_run), || earlier_runs.set(&so_far));
            total.set(&operator.combine(emitter, context, &so_far, &totals.load(place_of(at * run + (run - 1)))));
        });
        let mut before = earlier_runs.get();
        if run > 1 {
            let neighbour = totals.load(place - in_run.min(1) * self.stride);
            let earlier_in_run = operator.neutral_outside(emitter, &in_run.gt(0).into(), &neighbour);
            before = operator.combine(emitter, context, &before, &earlier_in_run);
        }
        ExclusiveScan { before: Some(before), total: total.get() }
    }
}
