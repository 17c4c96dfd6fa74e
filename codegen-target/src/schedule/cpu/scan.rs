//! Schedules for a `scan` or `filter`.

use super::Cpu;
use crate::ir::Sink;
use crate::machine::floor_power_of_two;
use crate::schedule::candidate::Candidate;
use crate::schedule::{SimdFactors, SimdScan, SimdScanAlgorithm};

/// The vectors in flight. Timed with `prefix_sum` and `select`.
const UNROLL: u32 = 8;
/// The most operations that this may make of a body. A guess.
const UNROLL_BUDGET: usize = 120;
/// The results of a block, which a thread keeps in its second-level cache. Timed with `prefix_sum` and `select`.
const BLOCK_BYTES: u32 = 128 << 10;
/// The operations that are done sooner by one thread than by waking others. A guess.
const ONE_THREAD_WORK: u32 = 1 << 19;
/// A block has at most this many, so that any range that one thread does not take has at least two.
const MOST_BLOCK_WORK: u32 = ONE_THREAD_WORK / 2;

impl Cpu<'_> {
    pub(super) fn scans(&self) -> Vec<Candidate> {
        let problem = self.problem;
        // A `filter` packs each of its columns by itself, so several columns overlap as several vectors do.
        let stage = problem.spec.stage();
        let columns = if stage.sink == Sink::Filter { stage.values().len().max(1) as u32 } else { 1 };
        let unroll = problem.scan_unroll_within(UNROLL / columns, UNROLL_BUDGET);
        let factors = self.worthwhile(SimdFactors { vector: self.width, unroll });
        let candidate =
            |rule, algorithm, reason: &str| Candidate::new(rule, SimdScan { factors, algorithm }, self.because(reason));
        let stores = stage.results.len() as f64;
        let cost = (problem.structure.cost + stores).clamp(1.0, ONE_THREAD_WORK.into()) as u32;
        let short = candidate("one thread", SimdScanAlgorithm::OneThread, "the range is short")
            .when(problem.elements().times(cost).lt(ONE_THREAD_WORK));

        let long = if problem.has_watchdog() {
            let reason = "a watchdog would end threads that went on until all was done";
            candidate("two passes", SimdScanAlgorithm::TwoPasses, reason)
        } else {
            let block = (BLOCK_BYTES / problem.spec.value_bytes().max(1) as u32).min(MOST_BLOCK_WORK / cost);
            let relay = SimdScanAlgorithm::Relay { steps_in_block: floor_power_of_two(block / factors.tile()) };
            let cores = problem.machine.cores;
            candidate("one pass", relay, &format!("blocks that fit a core's cache go round compute_units = {cores}"))
        };
        vec![short, long.also_for_huge_arrays()]
    }
}
