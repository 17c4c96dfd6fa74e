//! Schedules for a `scan` or `filter`.

use crate::ScalarType;
use crate::ir::Sink;
use crate::machine::floor_power_of_two;
use crate::schedule::candidate::Candidate;
use crate::schedule::{Problem, SimtFactors, SimtScan, SimtScanAlgorithm};

/// The 32-bit words of results that a work-item has in flight in one pass with wide accesses. Timed with `prefix_sum`
/// and `select`.
const ALIGNED_ONE_PASS_WORDS: u32 = 32;
/// The same for any other long range. A guess.
const LONG_RANGE_WORDS: u32 = 16;
/// The same for a range that one group takes. A guess.
const SHORT_RANGE_WORDS: u32 = 8;
/// The most operations that these may make of a body. A guess.
const UNROLL_BUDGET: usize = 1200;
/// One group takes a range of up to this many of its steps. A guess.
const MOST_ONE_GROUP_STEPS: u32 = 4;
/// Lanes exchange their totals through about this many arrays in local memory.
const EXCHANGE_ARRAYS: u32 = 3;

/// What the schedules for a scan follow from.
struct Scans<'a> {
    problem: &'a Problem<'a>,
    vector: u32,
    group: u32,
    /// The 32-bit words of an element's results.
    words: u32,
    /// If a `filter` packs what it keeps in local memory, the most elements of each work-item that fit there.
    most_packed: Option<u32>,
}

pub(super) fn candidates(problem: &Problem<'_>) -> Vec<Candidate> {
    let machine = problem.machine;
    let stage = problem.spec.stage();
    let kept_types = || stage.values().iter().map(|&value| problem.spec.function.type_of(value).scalar);
    let widest = kept_types().chain(problem.structure.widest).max_by_key(|scalar| scalar.bytes());
    let vector = machine.vector(widest.unwrap_or(ScalarType::F32));
    let source = format!("vectors from {}; local_mem_bytes = {}", vector.source, machine.target.local_mem_bytes());

    // A quarter of local memory is left for the totals that the lanes share.
    let room_in_elements = (machine.local_bytes() / 4 * 3 / problem.spec.value_bytes().max(1) as u32).max(1);
    let lanes_per_total = if machine.shuffle.is_some() { machine.lane_width } else { 1 };
    let group = machine.group.min(floor_power_of_two(room_in_elements * lanes_per_total / EXCHANGE_ARRAYS));
    let packs = stage.sink == Sink::Filter && machine.target.has_dedicated_local_mem() && room_in_elements >= group;
    let scans = Scans {
        problem,
        vector: vector.elements,
        group,
        words: kept_types().map(|scalar| scalar.bytes().div_ceil(size_of::<u32>()) as u32).sum::<u32>().max(1),
        most_packed: packs.then_some(room_in_elements / group),
    };

    let one_group = scans.schedule(SimtScanAlgorithm::OneGroup, SHORT_RANGE_WORDS);
    let short = Candidate::new("one group", one_group, format!("the range is short; {source}"))
        .when(problem.elements().lt(MOST_ONE_GROUP_STEPS * one_group.factors.span() + 1));
    let (long, aligned) = match problem.check_look_back(group) {
        Ok(()) => {
            let reason = format!("groups wait for each other's totals, as forward_progress = true; {source}");
            let long =
                Candidate::new("one pass", scans.schedule(SimtScanAlgorithm::LookBack, LONG_RANGE_WORDS), reason);
            (long, scans.schedule(SimtScanAlgorithm::LookBack, ALIGNED_ONE_PASS_WORDS))
        }
        Err(rule) => {
            let two_passes = scans.schedule(SimtScanAlgorithm::TwoPasses, LONG_RANGE_WORDS);
            (Candidate::new("two passes", two_passes, format!("{rule}; {source}")), two_passes)
        }
    };
    let mut candidates = vec![short];
    if aligned.factors.vector > 1 {
        candidates.push(Candidate { schedule: aligned.into(), ..long.clone() }.aligned());
    }
    candidates.push(long.also_for_huge_arrays());
    candidates
}

impl Scans<'_> {
    fn schedule(&self, algorithm: SimtScanAlgorithm, most_words: u32) -> SimtScan {
        let most_elements = (most_words / self.words).min(self.most_packed.unwrap_or(u32::MAX));
        let elements = self.problem.scan_unroll_within(most_elements, UNROLL_BUDGET);
        let vector = self.vector.min(elements);
        let factors = SimtFactors { vector, lanes: self.group, unroll: elements / vector };
        SimtScan { factors, algorithm, packs_kept: self.most_packed.is_some(), aligned: false }
    }
}
