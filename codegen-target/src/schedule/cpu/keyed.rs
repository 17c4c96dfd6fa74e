//! Schedules for a `hist` or `sort`.

use super::{Cpu, Effort};
use crate::ScalarType;
use crate::schedule::candidate::Candidate;
use crate::schedule::{Hist, HistAlgorithm, SimdFactors, Sort, SortAlgorithm, Traversal};

/// Keys are used one at a time, so a vector pays only in a body that costs more than taking it apart. A guess.
const LEAST_VECTORIZED_COST: f64 = 10.0;
/// The elements in flight. Timed with `histogram`.
const ELEMENTS_IN_FLIGHT: u32 = 8;
/// The most operations that this may make of a body. A guess.
const UNROLL_BUDGET: usize = 400;
/// Fewer keys than this are sorted sooner than a second thread wakes. A guess.
const SERIAL_KEYS: u32 = 1 << 15;
/// What a core's nearest cache holds at the least.
const NEAR_CACHE_BYTES: i64 = 32 << 10;
/// The replicas of a table, if they take at most half of that cache. Timed with `histogram`.
const REPLICAS_OF_SMALL_TABLE: u32 = 8;
/// The replicas of any other. A guess.
const REPLICAS: u32 = 4;
/// Replicas that take more than this cost more in misses than they save in stalls. A guess.
const MOST_REPLICATED_BYTES: i64 = 4 * NEAR_CACHE_BYTES;
/// Clearing and merging replicas pays from this many elements for each of their bins. A guess.
const LEAST_ELEMENTS_PER_BIN: u32 = 8;
/// Replicas of floats are emptied every few hundred elements, which with more bins costs more than they save. A guess.
const MOST_FLUSHED_BINS: u32 = 2048;
/// A total that is spilled is still updated a whole vector at a time. Timed with six sums in each of six bins.
const MOST_TOTALS_PER_REGISTER: u32 = 2;
/// Fewer elements do not pay for combining the lanes of every bin. A guess.
const LEAST_ELEMENTS_FOR_REGISTERS: u32 = 256;

impl Cpu<'_> {
    fn traversal(&self) -> Traversal {
        let problem = self.problem;
        let structure = problem.structure;
        if structure.has_private {
            return Traversal::Simd(SimdFactors::ONE);
        }
        let vectors_pay = structure.cost > LEAST_VECTORIZED_COST && !structure.diverges;
        let vector = if vectors_pay { problem.machine.vector(ScalarType::F32).elements } else { 1 };
        let unroll = problem.unroll_within(ELEMENTS_IN_FLIGHT / vector, UNROLL_BUDGET);
        Traversal::Simd(self.worthwhile(SimdFactors { vector, unroll }))
    }

    pub(super) fn sorts(&self) -> Vec<Candidate> {
        let sort = |algorithm| Sort { traversal: self.traversal(), algorithm };
        let serial =
            Candidate::new("serial", sort(SortAlgorithm::Serial), "one thread sorts a few keys inside its cache")
                .when(self.problem.elements().lt(SERIAL_KEYS));
        let reason =
            format!("buckets that fit the cache are shared among compute_units = {}", self.problem.machine.cores);
        vec![serial, Candidate::new("buckets", sort(SortAlgorithm::Buckets), reason).also_for_huge_arrays()]
    }

    pub(super) fn hists(&self) -> Vec<Candidate> {
        let problem = self.problem;
        let bins = problem.spec.stage().bins();
        let table_bytes = bins.times(problem.spec.value_bytes());
        let most_small_bytes = NEAR_CACHE_BYTES / 2 / i64::from(REPLICAS_OF_SMALL_TABLE);
        let is_small = table_bytes.as_integer().is_some_and(|bytes| bytes <= most_small_bytes);
        let replicas = if is_small { REPLICAS_OF_SMALL_TABLE } else { REPLICAS };

        let hist = |replicas| Hist { traversal: self.traversal(), algorithm: HistAlgorithm::Private { replicas } };
        let reason = format!("each of compute_units = {} fills tables of its own", problem.machine.cores);
        let mut replicated =
            Candidate::new("replicated", hist(replicas), format!("{reason}, in turn so that equal bins do not stall"))
                .when(table_bytes.times(replicas).lt(MOST_REPLICATED_BYTES + 1))
                .when(problem.elements().ge(bins.times(LEAST_ELEMENTS_PER_BIN * replicas)));
        if problem.sink_rounds() {
            replicated = replicated.when(bins.lt(MOST_FLUSHED_BINS + 1));
        }
        let private = Candidate::new("private", hist(1), reason).also_for_huge_arrays();
        if self.effort != Effort::Tiles {
            return vec![private];
        }
        let mut candidates = self.bins_in_registers();
        candidates.extend([replicated.also_for_huge_arrays(), private]);
        candidates
    }

    /// Every element updates every bin, so this pays up to about as many bins as a vector of the widest member has lanes.
    fn bins_in_registers(&self) -> Vec<Candidate> {
        let problem = self.problem;
        let stage = problem.spec.stage();
        let has_primitives = stage.sink.combiner().is_some_and(|combiner| combiner.primitives().is_some());
        if !has_primitives || problem.has_watchdog() || problem.structure.has_private || problem.structure.diverges {
            return Vec::new();
        }
        // Bins are compared as 32-bit indices.
        let is_wide = stage.values().iter().any(|&value| problem.bytes_of(value) > 4);
        let width = problem.machine.vector(if is_wide { ScalarType::F64 } else { ScalarType::F32 });
        let most_totals = MOST_TOTALS_PER_REGISTER * problem.machine.vector_registers();
        let most_slots = width.elements.min(most_totals / stage.values().len().max(1) as u32);
        let choices = match stage.bins().as_integer() {
            Some(bins) => Vec::from_iter(u32::try_from(bins).ok().filter(|&bins| bins <= most_slots)),
            None => vec![most_slots / 2, most_slots],
        };
        let traversal = Traversal::Simd(SimdFactors { vector: width.elements, unroll: 1 });
        let reason = format!("each of a few bins is a vector of totals; {}", width.source);
        let candidate = |slots: u32| {
            Candidate::new("registers", Hist { traversal, algorithm: HistAlgorithm::Registers { slots } }, &reason)
                .named(format!("{slots} bins in registers"))
                .when(problem.elements().ge(LEAST_ELEMENTS_FOR_REGISTERS))
        };
        choices.into_iter().filter(|&slots| slots > 0).map(candidate).collect()
    }
}
