//! Estimates what one element costs with vectors along each index, in additions.
//!
//! A vector divides the cost of arithmetic by its width, and adds a penalty for each access whose lanes are not
//! adjacent in memory. Only the order of the estimates matters. The weights were set by hand until the programs of
//! `benches/programs` took the ways that were fastest for them on PoCL. No weight was measured on its own.

use super::Cpu;
use crate::analysis::{Inner, MemoryAccess, Stride};
use crate::ir::{Places, Sink, Value};
use crate::schedule::Nesting;

/// The penalty of a contiguous access, which may straddle two cache lines.
const CONTIGUOUS_PENALTY: f64 = 0.25;
/// The penalty of an access whose lanes are put in order by a few shuffles.
const SHUFFLED_PENALTY: f64 = 3.0;
/// The penalty of a load whose lanes are found in a window at run time.
const WINDOW_PENALTY: f64 = 10.0;
/// The penalty for each lane of a gather: its address, its load, and putting it in the vector.
const GATHERED_LANE_PENALTY: f64 = 3.0;
/// What an operation costs in a vector beyond its scalar cost, if it has to be done lane by lane.
const LANEWISE_PENALTY: f64 = 3.0;
/// What a vector along an axis saves on the loop over that axis.
const LOOP_SAVING: f64 = 1.0;
/// Starting a loop of vectors over an inner range, and combining its lanes at the end.
const INNER_LOOP_OVERHEAD: f64 = 12.0;
/// An ordered reduction combines its lanes at every step, which costs this many times its own work.
const ORDERED_FACTOR: f64 = 2.0;
/// Lanes whose loops have ended wait for the longest.
const DIVERGENCE_FACTOR: f64 = 2.0;
/// Elements that keep arrays cannot be run several at once, so each waits for every step of its own loops.
const LATENCY_FACTOR: f64 = 3.0;
/// Where loads are reused, a tile across the axes loads less for each operation than one along the range.
const LOST_REUSE_FACTOR: f64 = 1.5;
/// A `scatter` stores its lanes one by one, which a body that costs no more than this does not make up for.
const CHEAP_SCATTER: f64 = 16.0;
/// A transposed row is unrolled by the width of a vector, so its body must have at most this many operations. A guess.
const MOST_TRANSPOSED_ROW_SIZE: usize = 60;

/// The indices along which vectors are likely to be faster than scalars.
pub(super) struct Ways {
    /// The cheapest first.
    pub axes: Vec<usize>,
    pub inner: Option<Nesting>,
    pub is_inner_cheapest: bool,
}

struct Estimate<Way> {
    way: Way,
    cost: f64,
}

impl Cpu<'_> {
    pub(super) fn ways(&self) -> Ways {
        let structure = self.problem.structure;
        let latency = if structure.has_private && structure.has_loop { LATENCY_FACTOR } else { 1.0 };
        let cost_to_beat = structure.cost * latency - LANEWISE_PENALTY * structure.lanewise;

        let mut axes = Vec::new();
        let is_scatter = matches!(self.problem.spec.stage().sink, Sink::Scatter { places: Places::Any, .. });
        if !is_scatter || cost_to_beat > CHEAP_SCATTER {
            axes.extend(
                self.problem
                    .long_axes()
                    .map(|axis| Estimate { way: axis, cost: self.fitted_to(axis).cost_along_axis(axis) }),
            );
        }
        axes.retain(|axis| axis.cost < cost_to_beat);
        axes.sort_by(|a, b| a.cost.total_cmp(&b.cost));

        let mut inner: Option<Estimate<Nesting>> = None;
        for nesting in [Nesting::Outermost, Nesting::Innermost] {
            // With vectors along its ranges, an element still runs alone.
            let Some(cost) = self.cost_along_inner(nesting).map(|cost| cost * latency) else { continue };
            if cost < inner.as_ref().map_or(cost_to_beat, |best| best.cost) {
                inner = Some(Estimate { way: nesting, cost });
            }
        }
        Ways {
            is_inner_cheapest: inner.as_ref().is_some_and(|it| axes.iter().all(|axis| it.cost <= axis.cost)),
            axes: axes.iter().map(|axis| axis.way).collect(),
            inner: inner.map(|inner| inner.way),
        }
    }

    /// What an access costs for a whole vector along `index`, beyond the one operation that it is counted as.
    fn penalty(&self, access: &MemoryAccess, index: Value) -> f64 {
        let once = match access.along(index) {
            Stride::Known(0) => 0.0,
            Stride::Known(1) => CONTIGUOUS_PENALTY,
            stride if stride.is_dense() => SHUFFLED_PENALTY,
            Stride::Near(_) if access.load.is_some() && self.problem.machine.permutes(self.width, access.bytes) => {
                WINDOW_PENALTY
            }
            _ => GATHERED_LANE_PENALTY * f64::from(self.width),
        };
        access.weight * once
    }

    /// Whether a load runs along the rows of an ordered reduction, which are then best transposed into the lanes.
    pub(super) fn is_ordered_row(&self, access: &MemoryAccess, axis: usize) -> bool {
        let problem = self.problem;
        let Some(inner) = problem.only_outermost() else { return false };
        let is_ordered_reduce = inner.is_reduce() && inner.is_ordered() && inner.count.is_some();
        is_ordered_reduce
            && access.along(inner.index()) == Stride::Known(1)
            && access.along(problem.index(axis)) == Stride::Symbolic
            && problem.facts.size <= MOST_TRANSPOSED_ROW_SIZE
    }

    /// Whether a load would be read from a packed panel, with vectors along `axis`.
    fn is_packed(&self, access: &MemoryAccess, axis: usize) -> bool {
        let Some((_, loaded)) = access.load else { return false };
        let mut reused = self.problem.structure.reused.iter();
        axis + 1 == self.problem.rank() && reused.any(|reused| reused.axis == axis && reused.value == loaded)
    }

    fn cost_along_axis(&self, axis: usize) -> f64 {
        let problem = self.problem;
        let crossing = problem.crossing_axis(axis).map(|other| problem.index(other));
        let mut penalties = 0.0;
        for access in &problem.structure.accesses {
            let direct = self.penalty(access, problem.index(axis));
            let shuffled = SHUFFLED_PENALTY * access.weight;
            let is_transposed = access.load.is_some()
                && crossing.is_some_and(|other| matches!(access.along(other), Stride::Known(1 | -1)));
            penalties += if self.is_packed(access, axis) {
                0.0
            } else if self.is_ordered_row(access, axis) {
                shuffled
            } else if problem.walks_row(access) || is_transposed {
                direct.min(shuffled)
            } else {
                direct
            };
        }
        let waste = if problem.structure.diverges { DIVERGENCE_FACTOR } else { 1.0 };
        waste * (problem.structure.cost + penalties) / f64::from(self.width) - LOOP_SAVING
    }

    fn cost_along_inner(&self, nesting: Nesting) -> Option<f64> {
        let structure = self.problem.structure;
        let savings = self.problem.inner_operations(nesting).map(|inner| self.saving_along(inner));
        let saved = savings.reduce(|all, saving| all + saving)?;
        Some((structure.cost - saved) * if structure.reused.is_empty() { 1.0 } else { LOST_REUSE_FACTOR })
    }

    fn saving_along(&self, inner: &Inner<'_>) -> f64 {
        let accesses = &self.problem.structure.accesses;
        let mut penalties: f64 = accesses.iter().map(|access| self.penalty(access, inner.index())).sum();
        if inner.is_ordered() {
            penalties += ORDERED_FACTOR * inner.cost;
        }
        inner.cost - (inner.cost + penalties) / f64::from(self.width) - INNER_LOOP_OVERHEAD * inner.runs
    }
}
