//! How many tables of bins a `hist` has, and how long they are.

use super::{Bind, KeyedGrid};
use crate::Prim;
use crate::host_ir::Expr;
use crate::machine::MOST_VECTOR;
use crate::schedule::{Problem, Replicas, Traversal};

/// With this many replicas in local memory, each takes so few of a group's floats that their sums stay accurate.
pub(crate) const AMPLE_REPLICAS: u32 = 32;
/// The tables above the first in a blocked float sum, as in a `reduce`.
pub(crate) const UPPER_TABLES: u32 = 2;
/// Keeps a table's first bins out of the cache lines, and the cache sets, of the table before: a line of 4-byte bins.
const PADDING_BINS: u32 = 16;
/// A core has a second set of private tables only if filling it is this many times the work of merging it. A guess.
const SECOND_TABLES_FACTOR: u32 = 16;
/// Narrower members may be held in another type than they are stored in, and are never interleaved.
const LEAST_INTERLEAVED_BYTES: usize = 4;
/// Bounds the memory that private tables take on a GPU. A guess.
const MOST_ITEMS_WITH_TABLES: u32 = 4096;
/// A group with local tables is worth having for this many elements in each work-item. A guess.
const LEAST_ELEMENTS_PER_ITEM: u32 = 32;
/// A second group, and with it the kernel that merges, is worth having for this many. A guess.
const ELEMENTS_PER_ITEM_TO_MERGE: u32 = 4 * LEAST_ELEMENTS_PER_ITEM;
/// A group touches each of its bins twice: to clear it and to hand it in.
const VISITS_PER_BIN: u32 = 2;
/// More groups with local tables than this only add to the merging. A guess.
const LOCAL_GROUPS_PER_CORE: u32 = 8;
/// A group takes at most this many elements, so that a count in local memory fits 32 bits.
const MOST_ELEMENTS_PER_GROUP: u32 = 1 << 30;
/// The most floats that one bin in local memory takes before the group hands its tables in. It bounds the rounding.
const FLOATS_PER_REPLICA: u32 = 512;
/// The most floats that a group takes before that, if its totals also move up by lot.
const FLOATS_BY_LOT: u32 = 1 << 16;
/// A cached `hist` has this many times the groups that keep the device busy. A guess.
const CACHED_WAVES: u32 = 2;

/// The tables in global memory that work-items have to themselves. A further kernel merges the *parts*.
pub(crate) struct PrivateTables {
    pub grid: KeyedGrid,
    /// The bins of one table, with padding.
    pub table_len: Expr,
    /// Whether a thread empties its replicas into upper tables at fixed intervals, rather than counting for each bin.
    pub flushes: bool,
    /// The tables of a part, of which the first ends with the part's totals.
    pub tables_in_part: u32,
    /// One for each work-item. Under a watchdog no work-item may walk through a table, so each replica is a part.
    pub parts: Expr,
    /// The elements that a bin takes, if its members lie side by side.
    pub pitch: Option<u32>,
    /// Whether it is a CPU's algorithm for tables of any size, with an operator that is made of primitives.
    pub may_be_large: bool,
    /// Whether vectors leave their updates in a queue. An update of one exact member is too short to gain from that.
    pub is_queued: bool,
}

impl PrivateTables {
    pub fn new(problem: &Problem<'_>, traversal: Traversal, replicas: u32, bind: Bind<'_>) -> Self {
        let stage = problem.spec.stage();
        let group = traversal.group();
        let table_len = bind(stage.bins().div(PADDING_BINS).plus(2u32).times(PADDING_BINS));
        // Clearing and merging a table must cost less than filling it.
        let filled = stage.elements().div(table_len.times(replicas * group));
        // A CPU's cores all get equally many, or the last to finish would keep the others waiting.
        let cores = problem.machine.cores;
        let round = if problem.machine.is_cpu { cores } else { 1 };
        let worthwhile = filled.div(SECOND_TABLES_FACTOR * round).times(round).max(cores).min(filled.max(1u32));
        let most_groups = problem.busy_groups(traversal).min(MOST_ITEMS_WITH_TABLES / group);
        let grid = KeyedGrid::new(problem, traversal, worthwhile.min(most_groups), bind);
        if problem.has_watchdog() {
            let parts = grid.groups.times(group * replicas);
            return Self {
                grid,
                table_len,
                flushes: false,
                tables_in_part: 1,
                parts,
                pitch: None,
                may_be_large: false,
                is_queued: false,
            };
        }
        // Replicas mean that the tables are small, and a CPU's vectors then empty them for less than counting costs.
        let has_primitives = stage.sink.combiner().is_some_and(|combiner| combiner.primitives().is_some());
        let flushes = problem.sink_rounds() && problem.machine.is_cpu && has_primitives && replicas > 1;
        let tables_in_part = if flushes { replicas + UPPER_TABLES } else { replicas };
        let parts = grid.groups.times(group);
        let may_be_large = problem.machine.is_cpu && has_primitives && replicas == 1;
        let is_queued = may_be_large && (problem.sink_rounds() || stage.values().len() > 1);
        let pitch = interleaved_pitch(problem).filter(|_| may_be_large);
        Self { grid, table_len, flushes, tables_in_part, parts, pitch, may_be_large, is_queued }
    }

    /// The distance between two parts' first bins.
    pub fn part_len(&self) -> Expr {
        self.table_len.times(self.tables_in_part)
    }
}

/// The lanes of a vector that holds a whole bin, if its members have one type and one primitive.
fn interleaved_pitch(problem: &Problem<'_>) -> Option<u32> {
    let stage = problem.spec.stage();
    let prims = stage.sink.combiner()?.primitives()?;
    let types = Vec::from_iter(stage.values().iter().map(|&value| problem.spec.function.type_of(value).scalar));
    let are_alike = prims.iter().all(|&prim| prim == prims[0]) && types.iter().all(|&scalar| scalar == types[0]);
    let pitch = (types.len() as u32).next_power_of_two();
    (are_alike && (2..=MOST_VECTOR).contains(&pitch) && types[0].bytes() >= LEAST_INTERLEAVED_BYTES).then_some(pitch)
}

/// The tables that each group has in local memory. It hands them in as one part, of as many bins as the result has.
///
/// If the operator rounds, a group takes only so many elements in a round that no bin's sum grows long. With few
/// replicas such rounds would be too short to pay for clearing the tables, so totals also move up by lot.
pub(crate) struct LocalTables {
    pub grid: KeyedGrid,
    /// A power of two.
    pub replicas: Expr,
    /// Whether work-items share replicas, and so need atomics.
    pub is_shared: bool,
    /// When totals move up by lot, unless that is never so.
    pub draws_lots: Option<Expr>,
}

impl LocalTables {
    pub fn new(problem: &Problem<'_>, traversal: Traversal, replicas: Replicas, slots: u32, bind: Bind<'_>) -> Self {
        let stage = problem.spec.stage();
        let group = traversal.group();
        let is_shared = replicas != Replicas::Exactly(group);
        let is_ample = matches!(replicas, Replicas::Exactly(count) if count >= AMPLE_REPLICAS);
        let replicas = match replicas {
            Replicas::Exactly(count) => count.into(),
            Replicas::AsManyAsFit => bind(replicas_that_fit(&stage.bins(), slots, group.min(AMPLE_REPLICAS))),
        };
        let draws_lots = (problem.sink_rounds() && is_shared && !is_ample).then(|| replicas.lt(AMPLE_REPLICAS));

        let elements = stage.elements();
        let least_elements = stage.bins().times(VISITS_PER_BIN).max(LEAST_ELEMENTS_PER_ITEM * group);
        let is_worth_merging = elements.div(ELEMENTS_PER_ITEM_TO_MERGE * group).min(1u32);
        let worthwhile = elements.div(least_elements).times(is_worth_merging);
        let most_groups = problem.busy_groups(traversal).min(Self::most_groups(problem));
        let groups = worthwhile.min(most_groups).max(elements.div_ceil(MOST_ELEMENTS_PER_GROUP));
        let mut grid = KeyedGrid::new(problem, traversal, groups, bind);
        if problem.sink_rounds() {
            let mut floats = replicas.times(FLOATS_PER_REPLICA);
            if let Some(draws_lots) = &draws_lots {
                floats = Expr::prim(Prim::Select, vec![draws_lots.clone(), FLOATS_BY_LOT.into(), floats]);
            }
            grid.limit_round(&floats, bind);
        }
        Self { grid, replicas, is_shared, draws_lots }
    }

    /// A bound on the groups, for a range that 32 bits can index.
    pub(in crate::schedule) fn most_groups(problem: &Problem<'_>) -> u32 {
        LOCAL_GROUPS_PER_CORE * problem.machine.cores
    }
}

/// The largest power of two up to `most` for which that many tables fit the slots, or 1.
fn replicas_that_fit(bins: &Expr, slots: u32, most: u32) -> Expr {
    let mut replicas = Expr::from(1u32);
    for doubling in 1..=most.ilog2() {
        let count = 1u32 << doubling;
        replicas = Expr::prim(Prim::Select, vec![bins.times(count).lt(slots + 1), count.into(), replicas]);
    }
    replicas
}

/// The groups of a `hist` that caches `slots` bins. Each has at least as many elements as it has slots to clear.
pub(crate) fn cached_hist_grid(problem: &Problem<'_>, traversal: Traversal, slots: u32, bind: Bind<'_>) -> KeyedGrid {
    let elements = problem.spec.stage().elements();
    let worthwhile = elements.div(slots).min(CACHED_WAVES * problem.busy_groups(traversal));
    KeyedGrid::new(problem, traversal, worthwhile.max(elements.div_ceil(MOST_ELEMENTS_PER_GROUP)), bind)
}
