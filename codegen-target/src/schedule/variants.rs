//! Puts the schedules of a launch in order, and gives each all its guards.
//!
//! A call takes the first variant whose guards hold, whose code fits the device, and that the driver accepts. They come
//! in the order of [`VariantKind`], which goes from what is fastest to what asks the least of the call and the driver.

use super::candidate::Candidate;
use super::{
    Generality, Guard, GuardKind, Hist, HistAlgorithm, PipelineTiles, Problem, Schedule, SimdFactors, SimdScan,
    SimdScanAlgorithm, SimtFactors, SimtScan, SimtScanAlgorithm, Sort, SortAlgorithm, Table, Traversal, cpu, gpu,
};
use crate::analysis::{IndexRanges, IndexWidth};
use crate::host_ir::Expr;
use crate::ir::Sink;

/// The size of the widest scalar.
const MOST_MEMBER_BYTES: u64 = 8;

/// Why a launch has a variant. Its variants come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum VariantKind {
    /// The user pinned its schedule.
    Pinned,
    /// The tuner measured it.
    Tuned,
    /// A rule of thumb proposed it.
    Default,
    /// It is a default variant with 64-bit indices, for huge arrays.
    WideIndices,
    /// It is the last resort in groups of one warp, for a driver that refuses larger ones.
    SmallGroups,
    /// It takes every call, one element at a time, with nothing beyond OpenCL C 1.2.
    LastResort,
}

/// A schedule that a launch was offered and cannot have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PassedOver {
    /// The name that its variant would have had.
    pub name: String,
    /// The kind that its variant would have had.
    pub kind: VariantKind,
    /// The rule that it breaks.
    pub reason: String,
}

/// A table that the tuner stored for some sizes.
#[derive(Clone)]
pub(crate) struct TunedTable {
    pub name: String,
    pub table: Table,
    /// The conditions under which a call has those sizes.
    pub conditions: Vec<Expr>,
    pub reason: String,
}

/// All that there is to a variant before its code is written.
pub(crate) struct ScheduledVariant {
    pub name: String,
    pub kind: VariantKind,
    pub rule: &'static str,
    pub reason: String,
    pub schedule: Schedule,
    /// Those of the last resort cannot send a call elsewhere. They say which calls the target cannot run at all.
    pub guards: Vec<Guard>,
    pub index_width: IndexWidth,
    pub generality: Generality,
}

#[derive(Default)]
pub(crate) struct Variants {
    /// Best first. The last resort is always there.
    pub legal: Vec<ScheduledVariant>,
    pub passed_over: Vec<PassedOver>,
}

/// One way to compute indices, with what the range analysis found for it.
struct Indexing {
    width: IndexWidth,
    ranges: IndexRanges,
}

impl Problem<'_> {
    pub fn variants(&self, pinned: Option<&Table>, tuned: &[TunedTable]) -> Variants {
        let narrow = self.indexing(IndexWidth::narrow(self.machine.int64));
        let wide = self.machine.int64.then(|| self.indexing(IndexWidth::Full64));
        let mut list = List { problem: self, found: Variants::default() };

        if let Some(table) = pinned {
            list.add_pinned(table, &narrow);
        }
        list.add_tuned(tuned, &narrow);
        let defaults = self.with_split_twins(list.default_candidates(), &narrow.ranges);
        list.add_until_complete(VariantKind::Default, &defaults, &narrow);
        if let Some(wide) = &wide
            && narrow.ranges.guard.as_ref().is_none_or(|fits| fits.as_integer() != Some(1))
        {
            list.add_wide(defaults, wide);
        }
        list.add_last_resorts(wide.as_ref().unwrap_or(&narrow));
        list.found
    }

    fn indexing(&self, width: IndexWidth) -> Indexing {
        Indexing { width, ranges: IndexRanges::of_spec(self.spec, self.facts, width) }
    }

    /// One element at a time, by algorithms that need no local memory to speak of and never wait for another group.
    fn simplest_schedule(&self, group: u32, index_ranges: &IndexRanges) -> Schedule {
        let is_cpu = self.machine.is_cpu;
        let traversal = if is_cpu {
            Traversal::Simd(SimdFactors::ONE)
        } else {
            Traversal::Simt { group, factors: SimtFactors::ONE, aligned: false }
        };
        let schedule = match self.spec.stage().sink {
            _ if self.spec.pipeline.is_some() => return PipelineTiles::Apart { group }.into(),
            Sink::Scan(_) | Sink::Filter if is_cpu => {
                SimdScan { factors: SimdFactors::ONE, algorithm: SimdScanAlgorithm::TwoPasses }.into()
            }
            Sink::Scan(_) | Sink::Filter => {
                let factors = SimtFactors { lanes: group, ..SimtFactors::ONE };
                SimtScan { factors, algorithm: SimtScanAlgorithm::TwoPasses, packs_kept: false, aligned: false }.into()
            }
            Sink::Hist { .. } => Hist { traversal, algorithm: HistAlgorithm::Private { replicas: 1 } }.into(),
            Sink::Sort => Sort { traversal, algorithm: SortAlgorithm::Buckets }.into(),
            _ => self.plain_tiles(group),
        };
        // Unless its range is split, a whole `reduce` is left to one work-item.
        let is_whole_reduce = self.rank() == 0 && self.outermost().all(|inner| inner.is_reduce());
        if is_whole_reduce || self.has_watchdog() {
            return self.split_if_legal(&schedule, index_ranges).unwrap_or(schedule);
        }
        schedule
    }

    /// Whether a schedule's code may turn out to need more local memory than the device has. Only lowering knows.
    fn may_lack_local_memory(&self, schedule: &Schedule) -> bool {
        let Schedule::SimtTiles(tiles) = schedule else { return !self.machine.is_cpu };
        // Lanes that share a range may exchange every member of every total through local memory.
        let members = self.outermost().map(|inner| inner.totals().len() as u64).sum::<u64>();
        let exchanged_bytes = members * u64::from(tiles.tile() * tiles.group) * MOST_MEMBER_BYTES;
        tiles.inner.is_staged()
            || tiles.inner.is_in_local_memory()
            || (tiles.is_lockstep() && exchanged_bytes > self.machine.target.local_mem_bytes())
    }
}

/// The variants of a launch, as they are added.
struct List<'a> {
    problem: &'a Problem<'a>,
    found: Variants,
}

impl List<'_> {
    fn add_pinned(&mut self, table: &Table, indexing: &Indexing) {
        const NAME: &str = "pinned";
        match self.problem.schedule_of(table) {
            Ok(schedule) => {
                let candidate = Candidate::new(NAME, schedule, "it was pinned by hand");
                self.add_until_complete(VariantKind::Pinned, &[candidate], indexing);
            }
            Err(rule) => self.pass_over(NAME, VariantKind::Pinned, rule),
        }
    }

    fn add_tuned(&mut self, tuned: &[TunedTable], indexing: &Indexing) {
        let mut candidates = Vec::new();
        for TunedTable { name, table, conditions, reason } in tuned {
            match self.problem.schedule_of_stored(table) {
                Ok(schedule) => {
                    let guards = conditions.iter().map(|it| Guard::new(GuardKind::TunedSizes, it.clone())).collect();
                    candidates
                        .push(Candidate { guards, ..Candidate::new("tuned", schedule, reason).named(name.clone()) });
                }
                Err(rule) => self.pass_over(name, VariantKind::Tuned, rule),
            }
        }
        self.add_until_complete(VariantKind::Tuned, &candidates, indexing);
    }

    fn default_candidates(&mut self) -> Vec<Candidate> {
        if self.problem.spec.pipeline.is_some() {
            self.problem.pipeline_candidates()
        } else if self.problem.machine.is_cpu {
            cpu::candidates(self.problem)
        } else {
            gpu::candidates(self.problem, &mut self.found.passed_over)
        }
    }

    fn add_wide(&mut self, mut defaults: Vec<Candidate>, wide: &Indexing) {
        defaults.retain(|candidate| candidate.suits_huge_arrays);
        for candidate in &mut defaults {
            candidate.name += ", wide";
            candidate.reason = "an index may not fit 32 bits".into();
        }
        self.add_until_complete(VariantKind::WideIndices, &defaults, wide);
    }

    fn add_last_resorts(&mut self, indexing: &Indexing) {
        let problem = self.problem;
        let warp = problem.machine.lane_width;
        if problem.machine.group > warp && warp > 1 {
            let schedule = problem.simplest_schedule(warp, &indexing.ranges);
            let reason = "the driver may allow this kernel only small groups";
            let candidate = Candidate::new("small groups", schedule, reason);
            self.add_until_complete(VariantKind::SmallGroups, &[candidate], indexing);
        }
        let schedule = problem.simplest_schedule(1, &indexing.ranges);
        let candidate = Candidate::new("portable", schedule, "it runs on any device, with any arguments");
        let guards = problem.check(&candidate.schedule, &indexing.ranges).expect("it breaks no rule");
        let variant = self.variant(VariantKind::LastResort, &candidate, guards, indexing, Generality::LastResort);
        self.found.legal.push(variant);
    }

    /// Adds each legal candidate, up to one that takes every call whose indices fit.
    fn add_until_complete(&mut self, kind: VariantKind, candidates: &[Candidate], indexing: &Indexing) {
        let problem = self.problem;
        let mut is_complete = false;
        for candidate in candidates {
            if is_complete && !candidate.is_spare {
                continue;
            }
            let schedule = &candidate.schedule;
            let mut guards = candidate.guards.clone();
            match problem.check(schedule, &indexing.ranges) {
                Ok(capacities) => guards.extend(capacities),
                Err(rule) => {
                    self.pass_over(&candidate.name, kind, rule);
                    continue;
                }
            }
            guards.extend(problem.watchdog_guard(schedule, &indexing.ranges));
            let takes_all = guards.iter().all(Guard::always_holds) && !schedule.is_aligned();
            if !guards.iter().any(Guard::never_holds) && self.add(kind, candidate, guards, indexing) {
                is_complete |= takes_all && !problem.may_lack_local_memory(schedule);
            }
        }
    }

    /// Adds the variant of a legal candidate, unless no call could take it. It says whether it did.
    fn add(&mut self, kind: VariantKind, candidate: &Candidate, guards: Vec<Guard>, indexing: &Indexing) -> bool {
        let variant = self.variant(kind, candidate, guards.clone(), indexing, Generality::Usual);
        if variant.guards.iter().any(Guard::never_holds) {
            return false;
        }
        // Were a view that is not aligned to fall to another schedule, its floats would be grouped differently.
        let needs_twin = candidate.schedule.is_aligned()
            && variant.guards.iter().any(|guard| guard.condition.uses_offset())
            && self.problem.regroups_floats();
        self.found.legal.push(variant);
        if needs_twin {
            let mut twin = self.variant(kind, candidate, guards, indexing, Generality::AnyOffset);
            twin.name += ", at any offset";
            twin.reason = "a float sum's bits must not depend on where a view starts".into();
            self.found.legal.push(twin);
        }
        true
    }

    /// Completes the guards of a legal candidate with those that its code relies on.
    fn variant(
        &self,
        kind: VariantKind,
        candidate: &Candidate,
        mut guards: Vec<Guard>,
        indexing: &Indexing,
        generality: Generality,
    ) -> ScheduledVariant {
        let schedule = candidate.schedule.clone();
        guards.extend(indexing.ranges.guard.clone().map(|fits| Guard::new(GuardKind::Index32, fits)));
        guards.extend(self.problem.limits(&schedule, indexing.width));
        guards.extend(self.problem.assumptions(&schedule, indexing.width, generality).guards());
        let mut distinct: Vec<Guard> = Vec::new();
        for guard in guards {
            if !guard.always_holds() && !distinct.iter().any(|earlier| earlier.condition == guard.condition) {
                distinct.push(guard);
            }
        }
        ScheduledVariant {
            name: candidate.name.clone(),
            kind,
            rule: candidate.rule,
            reason: candidate.reason.clone(),
            schedule,
            guards: distinct,
            index_width: indexing.width,
            generality,
        }
    }

    fn pass_over(&mut self, name: &str, kind: VariantKind, reason: String) {
        // The same schedule with narrow indices has been reported.
        if kind != VariantKind::WideIndices {
            self.found.passed_over.push(PassedOver { name: name.into(), kind, reason });
        }
    }
}
