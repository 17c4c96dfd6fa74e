//! How the groups of a sort share its keys.

use super::Bind;
use crate::host_ir::Expr;
use crate::schedule::{Problem, RadixSort, Traversal};

/// A digit has at most a byte, so that a group's counters stay small.
const MOST_DIGIT_BITS: u32 = 8;
/// The most tiles that a group moves under a watchdog. A guess.
const TILES_PER_SHORT_PART: u32 = 256;
/// More buckets than this have more pages open than a core's TLB holds.
pub(crate) const MOST_BUCKETS: u32 = 1 << 10;
/// A bucket and its spare memory fit a second-level cache of 256 KiB.
const BUCKET_BYTES: u32 = 128 << 10;
/// The records that are worth another work-item. A guess.
const RECORDS_PER_DEALER: u32 = 1 << 14;
/// Two dealers for each core even out a slow core. A guess.
const DEALERS_PER_CORE: u32 = 2;
/// One work-item adds up the counts of all dealers, so they must be few. A guess.
const MOST_DEALERS: u32 = 256;

/// The tiles of a radix sort.
pub(crate) struct RadixGrid {
    /// A group has a work-item for each value of a digit.
    pub digit_bits: u32,
    pub keys_in_tile: u32,
    pub tiles: Expr,
    /// If groups do not look back, each of this many takes adjacent tiles.
    pub parts: Expr,
}

impl RadixGrid {
    pub fn new(problem: &Problem<'_>, traversal: Traversal, radix: RadixSort, bind: Bind<'_>) -> Self {
        let keys_in_tile = traversal.group() * radix.keys_per_item;
        let tiles = bind(problem.spec.stage().elements().div_ceil(keys_in_tile));
        let mut parts = tiles.min(problem.busy_groups(traversal));
        if problem.has_watchdog() {
            parts = parts.max(tiles.div_ceil(TILES_PER_SHORT_PART));
        }
        Self { digit_bits: traversal.group().ilog2().min(MOST_DIGIT_BITS), keys_in_tile, tiles, parts: bind(parts) }
    }
}

/// The work-items of a sort by buckets. A *dealer* counts a part of the records, and later deals it into the buckets.
pub(crate) struct BucketGrid {
    /// The groups of dealers.
    pub groups: Expr,
    pub buckets: Expr,
}

impl BucketGrid {
    /// Buckets differ in size, so this many times more work-items sort them than deal. A guess.
    pub const SORTERS_PER_DEALER: u32 = 4;

    pub fn new(problem: &Problem<'_>, traversal: Traversal, record_bytes: u32, bind: Bind<'_>) -> Self {
        let elements = problem.spec.stage().elements();
        let group = traversal.group();
        let most_groups = (DEALERS_PER_CORE * problem.machine.cores).min(MOST_DEALERS / group).max(1);
        let groups = bind(elements.div_ceil(RECORDS_PER_DEALER * group).min(most_groups));
        let sorters = groups.times(group * Self::SORTERS_PER_DEALER);
        let buckets = bind(elements.div(BUCKET_BYTES / record_bytes).max(sorters).min(MOST_BUCKETS).max(1u32));
        Self { groups, buckets }
    }
}
