//! The rules for a `hist` or `sort`. Each check gives the conditions on the sizes that the schedule needs.

use super::require;
use crate::host_ir::Expr;
use crate::schedule::{Hist, HistAlgorithm, Problem, RadixSort, Replicas, Sort, SortAlgorithm, Traversal};

/// The code that merges a work-item's replicas is unrolled, so they must be few.
const MOST_PRIVATE_REPLICAS: u32 = 16;
/// Every work-item of a group has private tables, however few the elements. This bounds their bins. A guess.
const PRIVATE_BINS_IN_GROUP: u32 = 1 << 24;
/// Every element updates every bin that is in a register, and the code for that is unrolled.
const MOST_REGISTER_UPDATES: u64 = 256;
/// No device has local memory for more.
const MOST_SLOTS: u32 = 1 << 20;
/// A count in local memory has 32 bits. Below this many elements, there are groups enough that none wraps.
const LOCALLY_COUNTED_ELEMENTS: i64 = 1 << 38;
/// A digit has at least two bits.
const LEAST_RADIX_GROUP: u32 = 4;
/// A work-item holds its keys in registers.
const MOST_KEYS_PER_ITEM: u32 = 32;
/// When tiles look back, a count of keys shares its word with two bits of state.
const LOOK_BACK_KEYS: u32 = 1 << 30;

impl Problem<'_> {
    pub(super) fn check_hist(&self, hist: &Hist) -> Result<Vec<Expr>, String> {
        let group = hist.traversal.group();
        let bins = self.spec.stage().bins();
        // A cache's slot and a sort's key both name a bin in 32 bits.
        let has_narrow_bins = bins.lt(i64::from(i32::MAX));
        let counts_fit = self.elements().lt(LOCALLY_COUNTED_ELEMENTS);
        match hist.algorithm {
            HistAlgorithm::Private { replicas } => {
                require(
                    (1..=MOST_PRIVATE_REPLICAS).contains(&replicas),
                    format_args!("a work-item has 1 to {MOST_PRIVATE_REPLICAS} replicas"),
                )?;
                Ok(if group > 1 { vec![bins.times(group).lt(PRIVATE_BINS_IN_GROUP)] } else { Vec::new() })
            }
            HistAlgorithm::Registers { slots } => {
                require(self.machine.is_cpu && !self.has_watchdog(), "registers are for a CPU with no watchdog")?;
                let stage = self.spec.stage();
                let is_built_in = stage.sink.combiner().is_some_and(|combiner| combiner.primitives().is_some());
                require(is_built_in, "registers need a built-in operator")?;
                let updates =
                    u64::from(slots) * stage.values().len() as u64 * u64::from(hist.traversal.factors().unroll);
                require(
                    (1..=MOST_REGISTER_UPDATES).contains(&updates),
                    format_args!("a step updates 1 to {MOST_REGISTER_UPDATES} registers"),
                )?;
                Ok(vec![bins.lt(slots + 1)])
            }
            HistAlgorithm::Local { replicas, slots } => {
                require_local_memory(hist.traversal)?;
                let least_replicas = match replicas {
                    Replicas::Exactly(count) => count,
                    Replicas::AsManyAsFit => 1,
                };
                require(
                    least_replicas.is_power_of_two() && least_replicas <= group,
                    "replicas are a power of two up to the group",
                )?;
                require((1..=MOST_SLOTS).contains(&slots), "a table has 1 to 2^20 slots")?;
                if replicas != Replicas::Exactly(group) {
                    self.require_atomics()?;
                }
                Ok(vec![bins.times(least_replicas).lt(slots + 1), counts_fit])
            }
            HistAlgorithm::Cached { slots } => {
                require_local_memory(hist.traversal)?;
                let is_hashable = slots.is_power_of_two() && (2..=MOST_SLOTS).contains(&slots);
                require(is_hashable, "slots are a power of two from 2")?;
                self.require_atomics()?;
                Ok(vec![has_narrow_bins, counts_fit])
            }
            HistAlgorithm::Sorted(radix) => {
                let mut conditions = vec![has_narrow_bins];
                conditions.extend(self.check_radix_sort(hist.traversal, radix)?);
                Ok(conditions)
            }
        }
    }

    pub(super) fn check_sort(&self, sort: &Sort) -> Result<Vec<Expr>, String> {
        let group = sort.traversal.group();
        match sort.algorithm {
            SortAlgorithm::Buckets => Ok(Vec::new()),
            SortAlgorithm::Serial => {
                require(group == 1, "a serial sort has one work-item")?;
                Ok(Vec::new())
            }
            SortAlgorithm::Compare { most_keys } => {
                require(
                    group.is_power_of_two() && (1..=MOST_SLOTS).contains(&most_keys),
                    "the group is a power of two, with a slot for each key and at most 2^20",
                )?;
                Ok(vec![self.elements().lt(most_keys + 1)])
            }
            SortAlgorithm::Radix(radix) => self.check_radix_sort(sort.traversal, radix),
        }
    }

    fn check_radix_sort(&self, traversal: Traversal, radix: RadixSort) -> Result<Vec<Expr>, String> {
        require_local_memory(traversal)?;
        let group = traversal.group();
        require(
            group.is_power_of_two() && group >= LEAST_RADIX_GROUP,
            format_args!("the group is a power of two from {LEAST_RADIX_GROUP}"),
        )?;
        require(
            (1..=MOST_KEYS_PER_ITEM).contains(&radix.keys_per_item),
            format_args!("a work-item ranks 1 to {MOST_KEYS_PER_ITEM} keys"),
        )?;
        if !radix.looks_back {
            return Ok(Vec::new());
        }
        require(self.machine.target.capabilities().forward_progress, "the target has no forward_progress")?;
        Ok(vec![self.elements().lt(LOOK_BACK_KEYS)])
    }

    fn require_atomics(&self) -> Result<(), String> {
        require(self.cells().is_some(), "no atomic has this operator")
    }
}

fn require_local_memory(traversal: Traversal) -> Result<(), String> {
    require(matches!(traversal, Traversal::Simt { .. }), "a CPU has no local memory to share")
}
