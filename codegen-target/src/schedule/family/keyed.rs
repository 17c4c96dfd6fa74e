//! The schedules of the operations that arrange elements by a key: `hist` and `sort`. Each has one axis.

use super::{SimdFactors, SimtFactors, SimtTiles};

/// How the work-items go through the elements. Ranges inside the body are plain loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traversal {
    /// Each thread has a contiguous chunk.
    Simd(SimdFactors),
    /// The groups take tiles in turn.
    Simt {
        group: u32,
        factors: SimtFactors,
        /// Whether it takes only calls whose views are aligned, so that adjacent accesses can be merged.
        aligned: bool,
    },
}

impl Traversal {
    pub fn group(self) -> u32 {
        match self {
            Self::Simd(_) => 1,
            Self::Simt { group, .. } => group,
        }
    }

    pub fn factors(self) -> SimtFactors {
        match self {
            Self::Simd(factors) => factors.into(),
            Self::Simt { factors, .. } => factors,
        }
    }

    pub fn is_aligned(self) -> bool {
        matches!(self, Self::Simt { aligned: true, .. })
    }

    /// On a GPU, the tiles that the groups take in turn.
    pub fn simt_tiles(self) -> Option<SimtTiles> {
        match self {
            Self::Simd(_) => None,
            Self::Simt { group, factors, aligned } => {
                Some(SimtTiles { axes: vec![factors], aligned, ..SimtTiles::plain(1, group) })
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hist {
    pub traversal: Traversal,
    pub algorithm: HistAlgorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HistAlgorithm {
    /// Each work-item has `replicas` tables in global memory and uses them in turn. A further kernel merges them.
    Private { replicas: u32 },
    /// The same with one table, of up to `slots` bins, which a CPU's thread fills from a vector of totals for each.
    Registers { slots: u32 },
    /// Each group has tables in local memory, with room for `slots` bins in all. A further kernel merges them.
    /// With a replica for each work-item it needs no atomics.
    Local { replicas: Replicas, slots: u32 },
    /// Atomics on global memory, behind a direct-mapped cache of `slots` bins in each group's local memory.
    Cached { slots: u32 },
    /// The elements are sorted by bin, and each run of one bin is then combined.
    Sorted(RadixSort),
}

/// How many copies of the bins a group has in local memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replicas {
    Exactly(u32),
    /// The number of bins is known only at the call.
    AsManyAsFit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sort {
    pub traversal: Traversal,
    pub algorithm: SortAlgorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SortAlgorithm {
    /// One work-item does all of it.
    Serial,
    /// Each group holds all keys in local memory, and ranks a few of them by comparing each with all.
    /// It takes the elements one at a time, so the traversal's factors are 1.
    Compare {
        most_keys: u32,
    },
    /// The keys are dealt into buckets, and a work-item sorts each. Under a watchdog, runs are merged instead.
    Buckets,
    Radix(RadixSort),
}

/// A radix sort that starts at the least significant digit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RadixSort {
    /// The keys that a work-item ranks in one tile.
    pub keys_per_item: u32,
    /// Whether a pass is one kernel, in which a tile waits for the counts of those before it (Onesweep). Otherwise a
    /// kernel of its own counts the digits before each pass.
    pub looks_back: bool,
}
