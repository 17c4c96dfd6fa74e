//! Keeps each group short on a device whose watchdog ends long kernels.
//!
//! The runtime can cut a launch only between groups, so the work of a group must not grow with the sizes. Schedules
//! that split a range take more parts as it grows. The others get a guard, and a split twin that takes over past it.
//! All of this follows from the sizes and the target, never from a time, so a float sum keeps its bits.
//!
//! Work is counted in *steps*, each about one addition. No number here was timed on a device with a watchdog. At a
//! guessed microsecond for each step of a work-item on a slow and busy GPU, a group ends within a third of a second.

use super::candidate::Candidate;
use super::{
    Guard, GuardKind, LaneOrder, Problem, Schedule, SimdScan, SimdScanAlgorithm, SimdTiles, SimtFactors, SimtInner,
    SimtScan, SimtScanAlgorithm, SimtTiles, Sort, SortAlgorithm,
};
use crate::Prim;
use crate::analysis::IndexRanges;
use crate::host_ir::Expr;
use crate::ir::Sink;

/// The steps that a work-item is given where its share can be chosen freely.
const SHARE_STEPS: u32 = 1 << 16;
/// A CPU's work-item has a whole core, where a GPU's shares its compute unit, so it is given this many times more.
const CPU_SHARE_FACTOR: u32 = 64;
/// A schedule gives way to another once a work-item would take more steps than this.
const LONG_STEPS: u32 = 1 << 18;
/// The same for all steps of a sort that one group does alone, with its compute unit to itself.
const LONG_SORT_STEPS: u32 = 4 * LONG_STEPS;
/// The most partial results that a split range keeps. A group is then so small a part of the whole that it is short
/// in any call that ends within hours.
pub(crate) const MOST_PARTIALS: u32 = 1 << 22;
/// The lanes that share a range in the schedule of last resort. A shorter range is not worth splitting.
const SPLIT_LANES: u32 = 64;
/// A work-item may take this many elements however long each is.
const FEW_ELEMENTS: u32 = 16;
/// The copies of a staged tile share their loads and index arithmetic, which leaves about one step in this many.
const STAGING_GAIN: u32 = 16;

/// When each of `elements`, whose inner ranges have this length and take these steps, is too long for one work-item,
/// and they are few enough to have a partial result each. With no condition that is never so.
pub(crate) fn is_worth_splitting(elements: &Expr, length: &Expr, steps: &Expr) -> Option<Expr> {
    let conditions = [length.ge(SPLIT_LANES), steps.ge(LONG_STEPS), elements.lt(MOST_PARTIALS)];
    if conditions.iter().any(|condition| condition.as_integer() == Some(0)) {
        return None;
    }
    conditions.into_iter().reduce(|all, condition| all.binary(Prim::And, condition))
}

/// What decides how long a work-item runs under a schedule of tiles, on either kind of device.
#[derive(Clone, Copy)]
pub(crate) struct ItemLoad {
    /// The elements of the axes that it takes.
    elements: u32,
    /// The work-items that share each inner range.
    inner_lanes: u32,
    /// The elements of an inner range that they take at a time.
    inner_span: u32,
    is_staged: bool,
    is_split: bool,
}

impl From<&SimdTiles> for ItemLoad {
    fn from(tiles: &SimdTiles) -> Self {
        Self {
            elements: tiles.tile(),
            inner_lanes: 1,
            inner_span: tiles.inner.factors().tile(),
            is_staged: tiles.inner.is_packed(),
            is_split: tiles.inner.is_split(),
        }
    }
}

impl From<&SimtTiles> for ItemLoad {
    fn from(tiles: &SimtTiles) -> Self {
        Self {
            elements: tiles.tile() * tiles.group_iterations,
            inner_lanes: tiles.inner.factors().lanes,
            inner_span: tiles.inner.span(),
            is_staged: tiles.inner.is_staged(),
            is_split: tiles.inner.is_split(),
        }
    }
}

impl ItemLoad {
    /// What so many steps for each element come to in one work-item.
    fn steps(self, per_element: Expr) -> Expr {
        per_element.times(self.elements).div(if self.is_staged { STAGING_GAIN } else { 1 })
    }
}

impl Problem<'_> {
    pub fn has_watchdog(&self) -> bool {
        self.machine.target.has_watchdog()
    }

    /// How many times a work-item may be given `steps`. It is at least once.
    pub fn repetitions(&self, steps: &Expr) -> Expr {
        let share = if self.machine.is_cpu { CPU_SHARE_FACTOR * SHARE_STEPS } else { SHARE_STEPS };
        Expr::from(share).div(steps.max(1u32)).max(1u32)
    }

    pub fn element_steps(&self) -> Expr {
        self.facts.element_work(self.spec).steps
    }

    /// The steps that one element spends in the ranges that a schedule can split.
    fn range_steps(&self) -> Expr {
        self.facts.work(self.outermost().map(|inner| inner.stmt)).steps
    }

    /// The parts that split inner ranges need for the groups to be short.
    pub fn short_parts(&self, load: ItemLoad) -> Expr {
        let steps = load.steps(self.range_steps().div(load.inner_lanes));
        let useful = self.structure.longest_range().div_ceil(load.inner_span);
        let room = Expr::from(MOST_PARTIALS).div(self.elements().max(1u32));
        steps.div_ceil(SHARE_STEPS).min(useful).min(room).max(1u32)
    }

    fn split_lanes(&self) -> u32 {
        self.machine.group.min(SPLIT_LANES)
    }

    /// The schedule that splits any inner range which can be split at all, if this one can.
    fn finest_split(&self, index_ranges: &IndexRanges) -> Option<Schedule> {
        let has_tiles =
            !matches!(self.spec.stage().sink, Sink::Scan(_) | Sink::Filter | Sink::Hist { .. } | Sink::Sort);
        if !has_tiles || self.spec.pipeline.is_some() {
            return None;
        }
        let whole = if self.machine.is_cpu {
            SimdTiles::plain(self.rank()).into()
        } else {
            let lanes = self.split_lanes();
            let inner = SimtInner::shared(SimtFactors { lanes, ..SimtFactors::ONE }, LaneOrder::InnerFirst);
            SimtTiles { inner, ..SimtTiles::plain(self.rank(), lanes) }.into()
        };
        self.split_if_legal(&whole, index_ranges)
    }

    /// A schedule of tiles with its inner ranges split as well, if they are not yet and can be.
    pub(super) fn split_if_legal(&self, schedule: &Schedule, index_ranges: &IndexRanges) -> Option<Schedule> {
        let split = match schedule {
            _ if schedule.splits_inner() => return None,
            Schedule::SimdTiles(tiles) => SimdTiles { inner: tiles.inner.split()?, ..tiles.clone() }.into(),
            Schedule::SimtTiles(tiles) => SimtTiles { inner: tiles.inner.split(), ..tiles.clone() }.into(),
            _ => return None,
        };
        self.check(&split, index_ranges).is_ok().then_some(split)
    }

    /// When a legal schedule's groups are short, or no other has shorter ones. With no guard that is always so.
    pub(super) fn watchdog_guard(&self, schedule: &Schedule, index_ranges: &IndexRanges) -> Option<Guard> {
        if !self.has_watchdog() {
            return None;
        }
        let is_short = match schedule {
            Schedule::SimdTiles(tiles) => self.tiles_are_short(tiles.into(), index_ranges)?,
            Schedule::SimtTiles(tiles) => self.tiles_are_short(tiles.into(), index_ranges)?,
            // In these, a few groups go on until the whole range is done.
            Schedule::SimtScan(SimtScan { algorithm: SimtScanAlgorithm::OneGroup, .. })
            | Schedule::SimdScan(SimdScan {
                algorithm: SimdScanAlgorithm::OneThread | SimdScanAlgorithm::Relay { .. },
                ..
            }) => self.elements().div(schedule.group()).times(self.element_steps()).lt(LONG_STEPS),
            Schedule::Sort(Sort { algorithm: SortAlgorithm::Serial | SortAlgorithm::Compare { .. }, .. }) => {
                self.elements().times(self.element_steps()).lt(LONG_SORT_STEPS)
            }
            _ => return None,
        };
        let guard = Guard::new(GuardKind::Watchdog, is_short);
        (!guard.always_holds()).then_some(guard)
    }

    fn tiles_are_short(&self, load: ItemLoad, index_ranges: &IndexRanges) -> Option<Expr> {
        let parts = if load.is_split { self.short_parts(load) } else { 1u32.into() };
        let sharers = parts.times(load.inner_lanes);
        if load.elements > FEW_ELEMENTS {
            return Some(load.steps(self.element_steps().div(sharers)).lt(LONG_STEPS));
        }
        // With few elements for a work-item, only a finer split of the inner ranges could do better.
        let is_finest = load.is_split && load.inner_lanes >= self.split_lanes();
        if is_finest || self.finest_split(index_ranges).is_none() {
            return None;
        }
        let is_short = load.steps(self.range_steps().div(sharers)).lt(LONG_STEPS);
        Some(self.structure.longest_range().lt(SPLIT_LANES).binary(Prim::Or, is_short))
    }

    /// The candidates, with those that take over where their groups would be long.
    pub(super) fn with_split_twins(&self, candidates: Vec<Candidate>, index_ranges: &IndexRanges) -> Vec<Candidate> {
        if !self.has_watchdog() {
            return candidates;
        }
        let Some(finest) = self.finest_split(index_ranges) else { return candidates };
        let reason = "a watchdog would end a group that took its ranges whole";
        let mut all = Vec::new();
        for candidate in candidates {
            all.push(candidate.clone());
            if candidate.suits_huge_arrays
                && let Some(schedule) = self.split_if_legal(&candidate.schedule, index_ranges)
                && self.watchdog_guard(&candidate.schedule, index_ranges).is_some()
            {
                let name = format!("{}, in parts", candidate.name);
                all.push(Candidate { name, schedule, reason: reason.into(), ..candidate });
            }
        }
        all.push(Candidate::new("long ranges in parts", finest, reason).also_for_huge_arrays());
        all
    }
}
