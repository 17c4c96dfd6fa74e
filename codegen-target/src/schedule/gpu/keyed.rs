//! Schedules for a `hist` or `sort`.
//!
//! A `hist` keeps its bins as near to the work-items as they fit: a table for each work-item, replicas for each group,
//! or global memory behind a cache. If atomics cannot do its operator, or would take quadratic time, it sorts by bin.

use super::{UNROLL_BUDGET, VECTOR_BUDGET};
use crate::Prim;
use crate::analysis::{Cell, Update};
use crate::machine::ShuffleKind;
use crate::machine::floor_power_of_two;
use crate::schedule::candidate::Candidate;
use crate::schedule::{
    AMPLE_REPLICAS, Hist, HistAlgorithm, Problem, RadixSort, Replicas, Schedule, SimtFactors, Sort, SortAlgorithm,
    Traversal, WIDE_ACCESS_BYTES,
};

/// The size of a counter, of a bin's name in a cache, and of the narrowest key in local memory.
const WORD_BYTES: u32 = 4;
/// The vectors that a work-item has in flight. Timed with `histogram`.
const UNROLL: u32 = 2;
/// The scalars in flight where indices are uneven, as in a crop, so that loads cannot be wide.
const UNEVEN_UNROLL: u32 = 16;
/// The local memory that one group's tables may take, so that a compute unit has room for several. Timed with
/// `histogram` and `sort_keys`.
const MOST_TABLE_BYTES: u32 = 32 << 10;
/// One part in this many of local memory is left for a kernel's small arrays.
const RESERVED_SHARE: u32 = 32;
/// A group has at most this many work-items if each has a table. A guess.
const MOST_ITEMS_WITH_OWN_TABLES: u32 = 64;
/// With fewer elements and bins than this together, tables in global memory take less time than a sort. A guess.
const PRIVATE_TABLES_LIMIT: u32 = 1 << 14;
/// Up to this many keys, comparing each with all takes less time than the launches of a radix sort. A guess.
const MOST_COMPARED_KEYS: u32 = 1 << 13;
/// Comparisons grow with the square of the keys, so a small device takes this many for the root of its load. A guess.
const COMPARED_KEYS_PER_ROOT_LOAD: u32 = 24;
/// The keys that a work-item ranks in a tile, if lanes can vote. Timed with a small `sort_keys`.
const KEYS_PER_ITEM_WITH_VOTES: u32 = 16;
/// The same if ranking takes barriers. A guess.
const KEYS_PER_ITEM: u32 = 8;
/// From this many keys on, tiles of twice the size still fill the device. Timed with `sort_keys`.
const KEYS_FOR_LARGE_TILES: u32 = 1 << 22;
/// The work-items that rank together, each with a bit in a word. They have a counter for each digit.
const RANKING_LANES: u32 = 32;
/// Room for the other arrays of a radix sort that have a word for each digit.
const FURTHER_COUNTER_ROWS: u32 = 4;

/// Reads the elements as widely as the body allows, in groups of this size.
fn traversal(problem: &Problem<'_>, group: u32) -> Traversal {
    let mut factors = SimtFactors::ONE;
    if !problem.structure.has_private {
        let is_dense = problem.loads().any(|access| access.along(problem.index(0)).is_dense());
        if is_dense && !problem.structure.has_loop {
            let widest = problem.loads().map(|access| access.bytes).fold(1, u32::max);
            factors.vector = problem.unroll_within(WIDE_ACCESS_BYTES / widest, VECTOR_BUDGET);
        }
        factors.lanes = group;
        let is_uneven = !is_dense && problem.loads().any(|access| access.along(problem.index(0)).is_near());
        let unroll = if is_uneven && !problem.structure.has_loop { UNEVEN_UNROLL } else { UNROLL };
        factors.unroll = problem.unroll_within(unroll, UNROLL_BUDGET / factors.vector as usize);
    }
    Traversal::Simt { group, factors, aligned: false }
}

/// The candidate, after the same with wide loads if it has vectors.
fn aligned_first(candidate: Candidate) -> Vec<Candidate> {
    if candidate.schedule.has_vectors() { vec![candidate.aligned(), candidate] } else { vec![candidate] }
}

/// The local memory that one group may take for its tables.
fn table_budget(problem: &Problem<'_>) -> u32 {
    let all = problem.machine.local_bytes();
    (all - all / RESERVED_SHARE).min(MOST_TABLE_BYTES)
}

fn local_memory_parameter(problem: &Problem<'_>) -> String {
    format!("local_mem_bytes = {}", problem.machine.target.local_mem_bytes())
}

pub(super) fn sorts(problem: &Problem<'_>) -> Vec<Candidate> {
    let machine = problem.machine;
    let key_bytes = problem.bytes_of(problem.spec.stage().results[0]).max(WORD_BYTES);
    let most_on_device = COMPARED_KEYS_PER_ROOT_LOAD * machine.full_load().isqrt();
    let most_keys = (table_budget(problem) / key_bytes).clamp(1, MOST_COMPARED_KEYS.min(most_on_device));
    let compare = Sort {
        traversal: Traversal::Simt { group: machine.group, factors: SimtFactors::ONE, aligned: false },
        algorithm: SortAlgorithm::Compare { most_keys },
    };
    let mut candidates = vec![Candidate::new("compare", compare, "a few keys are ranked in one launch")];
    let traversal = traversal(problem, machine.group);
    candidates.extend(radix_sorts(problem, |radix| Sort { traversal, algorithm: SortAlgorithm::Radix(radix) }.into()));
    candidates
}

/// The radix sorts whose tiles fit local memory, each as `schedule` wraps it.
fn radix_sorts(problem: &Problem<'_>, schedule: impl Fn(RadixSort) -> Schedule) -> Vec<Candidate> {
    let machine = problem.machine;
    let results = &problem.spec.stage().results;
    let has_votes = machine.shuffle == Some(ShuffleKind::Ptx);
    // Without votes, the ranking has a second table. A row has a word for each work-item, which is one for each digit.
    let ranking_rows = (machine.group / RANKING_LANES).max(1) * if has_votes { 1 } else { 2 };
    let counter_bytes = (ranking_rows + FURTHER_COUNTER_ROWS) * machine.group * WORD_BYTES;
    let staged_bytes = results.iter().map(|&value| problem.bytes_of(value)).fold(WORD_BYTES, u32::max);
    let keys_that_fit = |bytes: u32| bytes.saturating_sub(counter_bytes) / (machine.group * staged_bytes);
    let most_keys = if has_votes { KEYS_PER_ITEM_WITH_VOTES } else { KEYS_PER_ITEM };
    let keys_per_item = keys_that_fit(table_budget(problem)).clamp(1, most_keys);
    let tiles = format!("tiles from {}", local_memory_parameter(problem));

    let mut candidates = Vec::new();
    if machine.target.capabilities().forward_progress {
        let sweep = |keys_per_item| {
            let reason = format!("forward_progress lets tiles look back; {tiles}");
            Candidate::new("sweep", schedule(RadixSort { keys_per_item, looks_back: true }), reason)
        };
        let usual = sweep(keys_per_item);
        // Keys that travel alone leave registers for more of them, and so for fewer look-backs.
        let is_alone = results.iter().all(|&value| value == results[0]);
        let large_keys = 2 * KEYS_PER_ITEM_WITH_VOTES;
        let has_room = keys_per_item == KEYS_PER_ITEM_WITH_VOTES && keys_that_fit(machine.local_bytes()) >= large_keys;
        if is_alone && has_room && usual.schedule.has_vectors() {
            let large = sweep(large_keys).aligned().when(problem.elements().ge(KEYS_FOR_LARGE_TILES));
            candidates.extend([large, usual]);
        } else {
            candidates.extend(aligned_first(usual));
        }
    }
    let passes = schedule(RadixSort { keys_per_item, looks_back: false });
    let reason = format!("groups do not wait for each other; {tiles}");
    candidates.push(Candidate::new("passes", passes, reason).also_for_huge_arrays());
    candidates
}

pub(super) fn hists(problem: &Problem<'_>) -> Vec<Candidate> {
    let cells = problem.cells();
    let mut candidates = Vec::new();
    // Work-items that have a table each need no atomics, and so never try again.
    if cells.as_ref().is_none_or(|cells| cells.iter().any(Cell::retries)) {
        candidates.extend(aligned_first(own_tables(problem)));
    }
    if let Some(cells) = &cells {
        let bin_bytes = cells.iter().map(Cell::local_bytes).sum::<i64>() as u32;
        candidates.extend(aligned_first(shared_tables(problem, bin_bytes)));
        if cells.iter().all(|cell| bears_contention(problem, cell)) {
            candidates.extend(aligned_first(cached_bins(problem, bin_bytes)));
            return candidates;
        }
    }
    let traversal = traversal(problem, problem.machine.group);
    let private = Hist { traversal, algorithm: HistAlgorithm::Private { replicas: 1 } };
    let is_small = problem.elements().plus(problem.spec.stage().bins()).lt(PRIVATE_TABLES_LIMIT);
    candidates.push(Candidate::new("private", private, "no atomic has this operator").when(is_small));
    candidates.extend(radix_sorts(problem, |radix| Hist { traversal, algorithm: HistAlgorithm::Sorted(radix) }.into()));
    candidates
}

/// Tables in local memory, with as many slots of this size as are needed and fit.
fn local_tables(problem: &Problem<'_>, group: u32, replicas: Replicas, slot_bytes: u32) -> Hist {
    let mut slots = i64::from(table_budget(problem) / slot_bytes);
    if let (Some(bins), Replicas::Exactly(count)) = (problem.spec.stage().bins().as_integer(), replicas) {
        slots = slots.min(bins.saturating_mul(count.into()));
    }
    Hist {
        traversal: traversal(problem, group),
        algorithm: HistAlgorithm::Local { replicas, slots: slots.max(1) as u32 },
    }
}

fn own_tables(problem: &Problem<'_>) -> Candidate {
    let group = problem.machine.group.min(MOST_ITEMS_WITH_OWN_TABLES);
    let bin_bytes = problem.spec.value_bytes().max(1) as u32;
    let reason = format!("a table for each work-item fits {}", local_memory_parameter(problem));
    Candidate::new("own tables", local_tables(problem, group, Replicas::Exactly(group), bin_bytes), reason)
        .when(problem.spec.stage().bins().times(bin_bytes * group).lt(table_budget(problem) + 1))
        .also_for_huge_arrays()
}

/// Up to a replica for each lane of a warp, so that lanes with equal bins do not wait for each other.
fn shared_tables(problem: &Problem<'_>, bin_bytes: u32) -> Candidate {
    let machine = problem.machine;
    let most_replicas = machine.lane_width.min(AMPLE_REPLICAS).min(machine.group);
    let replicas_of = |slot_bytes: u32| match problem.spec.stage().bins().as_integer() {
        Some(bins) => {
            let fitting = i64::from(table_budget(problem) / slot_bytes) / bins.max(1);
            Replicas::Exactly(floor_power_of_two(most_replicas.min(fitting as u32)))
        }
        None => Replicas::AsManyAsFit,
    };
    // Floats in few replicas need a second table, which may be as large as the first.
    let has_second_table = problem.sink_rounds() && replicas_of(bin_bytes) != Replicas::Exactly(AMPLE_REPLICAS);
    let slot_bytes = if has_second_table { 2 * bin_bytes } else { bin_bytes };
    let hist = local_tables(problem, machine.group, replicas_of(slot_bytes), slot_bytes);
    let reason =
        format!("replicas for cu_width = {} lanes fit {}", machine.lane_width, local_memory_parameter(problem));
    Candidate::new("local", hist, reason).also_for_huge_arrays()
}

/// The cache takes half of the budget. Each slot has a bin and its name.
fn cached_bins(problem: &Problem<'_>, bin_bytes: u32) -> Candidate {
    let slots = floor_power_of_two(table_budget(problem) / 2 / (bin_bytes + WORD_BYTES));
    let hist =
        Hist { traversal: traversal(problem, problem.machine.group), algorithm: HistAlgorithm::Cached { slots } };
    let reason = format!("the bins are past {}, which holds the frequent ones", local_memory_parameter(problem));
    Candidate::new("cached", hist, reason).also_for_huge_arrays()
}

/// Whether a whole device may update one global word. Swaps that all change it would take quadratic time.
fn bears_contention(problem: &Problem<'_>, cell: &Cell) -> bool {
    match cell.update {
        Update::Swap(Some(Prim::Add)) => problem.machine.has_atomic_sum(cell.members[0].1),
        Update::Swap(prim) => matches!(prim, Some(Prim::Min | Prim::Max)),
        _ => true,
    }
}
