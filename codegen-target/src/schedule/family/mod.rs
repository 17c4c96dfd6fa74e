//! A schedule: how one kernel spec is laid over a device.
//!
//! There are two kinds of device. On a *SIMD* device, a CPU, a group is one work-item, which is a thread that runs
//! explicit vectors through a long contiguous chunk. On a *SIMT* device, a GPU, many work-items of a group run side by
//! side, each on a few scalars. [`Schedule`] has a case for each family of code that lowering can write, and a case has
//! only the fields that its family reads.
//!
//! Users and stored tuning have the flat [`Table`](super::Table) instead. `parse.rs` reads one as a schedule, and
//! `print.rs` goes back.

mod keyed;
mod parse;
mod pipeline;
mod print;
mod scan;
mod simd;
mod simt;

use std::fmt;

pub(crate) use keyed::{Hist, HistAlgorithm, RadixSort, Replicas, Sort, SortAlgorithm, Traversal};
pub(crate) use pipeline::PipelineTiles;
pub(crate) use scan::{SimdScan, SimdScanAlgorithm, SimtScan, SimtScanAlgorithm};
pub(crate) use simd::{Nesting, SimdAxis, SimdFactors, SimdInner, SimdTiles};
pub(crate) use simt::{LaneOrder, SimtFactors, SimtInner, SimtTiles};

/// How one kernel spec is laid over a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Schedule {
    /// A `map`, `reduce` or `scatter` on a CPU.
    SimdTiles(SimdTiles),
    /// A `map`, `reduce` or `scatter` on a GPU.
    SimtTiles(SimtTiles),
    /// A `scan` or `filter` on a CPU.
    SimdScan(SimdScan),
    /// A `scan` or `filter` on a GPU.
    SimtScan(SimtScan),
    Hist(Hist),
    Sort(Sort),
    /// Several maps, on either kind of device.
    PipelineTiles(PipelineTiles),
}

impl Schedule {
    /// The work-items of a group.
    pub fn group(&self) -> u32 {
        match self {
            Self::SimdTiles(_) | Self::SimdScan(_) => 1,
            Self::SimtTiles(tiles) => tiles.group,
            Self::PipelineTiles(tiles) => tiles.group(),
            Self::SimtScan(scan) => scan.factors.lanes,
            Self::Hist(Hist { traversal, .. }) | Self::Sort(Sort { traversal, .. }) => traversal.group(),
        }
    }

    /// The work-items of a group that have elements of their own, or share them. A group is a whole number of blocks.
    pub fn block(&self) -> u32 {
        match self {
            Self::SimtTiles(tiles) => tiles.block(),
            Self::Hist(Hist { traversal, .. }) | Self::Sort(Sort { traversal, .. }) => traversal.factors().lanes,
            Self::SimdTiles(_) | Self::SimdScan(_) | Self::SimtScan(_) | Self::PipelineTiles(_) => self.group(),
        }
    }

    /// The SIMD lanes of the widest vector. A GPU's work-items have scalars only.
    pub fn simd_width(&self) -> u32 {
        match self {
            Self::SimdTiles(tiles) => {
                tiles.axes.iter().map(|axis| axis.factors.vector).fold(tiles.inner.factors().vector, u32::max)
            }
            Self::SimdScan(scan) => scan.factors.vector,
            Self::Hist(Hist { traversal: Traversal::Simd(factors), .. })
            | Self::Sort(Sort { traversal: Traversal::Simd(factors), .. }) => factors.vector,
            _ => 1,
        }
    }

    /// Whether it takes only calls whose rows and views are aligned, so that adjacent accesses can be merged.
    pub fn is_aligned(&self) -> bool {
        match self {
            Self::SimdTiles(_) | Self::SimdScan(_) | Self::PipelineTiles(_) => false,
            Self::SimtTiles(tiles) => tiles.aligned,
            Self::SimtScan(scan) => scan.aligned,
            Self::Hist(Hist { traversal, .. }) | Self::Sort(Sort { traversal, .. }) => traversal.is_aligned(),
        }
    }

    /// The same for aligned calls only. A CPU's vectors may start anywhere, so its schedules stay as they are.
    pub(super) fn into_aligned(mut self) -> Self {
        match &mut self {
            Self::SimtTiles(SimtTiles { aligned, .. })
            | Self::SimtScan(SimtScan { aligned, .. })
            | Self::Hist(Hist { traversal: Traversal::Simt { aligned, .. }, .. })
            | Self::Sort(Sort { traversal: Traversal::Simt { aligned, .. }, .. }) => *aligned = true,
            _ => {}
        }
        self
    }

    /// The factors of each axis. A scan has one range in place of its axes.
    pub(super) fn axis_factors(&self) -> Vec<SimtFactors> {
        match self {
            Self::SimdTiles(tiles) => tiles.axes.iter().map(|axis| axis.factors.into()).collect(),
            Self::SimtTiles(tiles) => tiles.axes.clone(),
            Self::SimdScan(scan) => vec![scan.factors.into()],
            Self::SimtScan(scan) => vec![scan.factors],
            Self::Hist(Hist { traversal, .. }) | Self::Sort(Sort { traversal, .. }) => vec![traversal.factors()],
            // Each stage has factors of its own.
            Self::PipelineTiles(_) => Vec::new(),
        }
    }

    /// The factors of the inner ranges.
    pub(super) fn inner_factors(&self) -> SimtFactors {
        match self {
            Self::SimdTiles(tiles) => tiles.inner.factors().into(),
            Self::SimtTiles(tiles) => tiles.inner.factors(),
            _ => SimtFactors::ONE,
        }
    }

    pub(super) fn has_vectors(&self) -> bool {
        self.inner_factors().vector > 1 || self.axis_factors().iter().any(|factors| factors.vector > 1)
    }

    /// The most adjacent elements of a private row that are in flight together.
    pub fn strip(&self) -> u32 {
        match self {
            Self::SimdTiles(tiles) => tiles.strip,
            Self::SimtTiles(tiles) => tiles.strip,
            _ => 1,
        }
    }

    pub fn uses_images(&self) -> bool {
        matches!(self, Self::SimtTiles(tiles) if tiles.images)
    }

    /// Whether inner ranges are cut into parts, which different groups take and a further kernel combines.
    pub fn splits_inner(&self) -> bool {
        match self {
            Self::SimdTiles(tiles) => tiles.inner.is_split(),
            Self::SimtTiles(tiles) => tiles.inner.is_split(),
            _ => false,
        }
    }

    /// For a `scatter` that makes a pass for each window of its base, the MiB of a window.
    pub fn window_mib(&self) -> Option<u32> {
        match self {
            Self::SimdTiles(tiles) => tiles.window_mib,
            Self::SimtTiles(tiles) => tiles.window_mib,
            _ => None,
        }
    }

    pub fn family(&self) -> Family {
        match self {
            Self::SimdTiles(tiles) => match tiles.inner {
                SimdInner::Loops => Family::SimdTiles,
                SimdInner::Vectors { .. } => Family::SimdInnerVectors,
                SimdInner::Split { .. } => Family::SimdSplit,
                SimdInner::Chained { .. } => Family::SimdChained,
                SimdInner::Packed { .. } => Family::SimdPacked,
            },
            Self::SimtTiles(tiles) => match tiles.inner {
                SimtInner::Loops => Family::SimtTiles,
                SimtInner::Shared { .. } => Family::SimtShared,
                SimtInner::InRegisters { .. } => Family::SimtInRegisters,
                SimtInner::InLocalMemory { .. } => Family::SimtLocalRows,
                SimtInner::Staged { .. } => Family::SimtStaged,
            },
            Self::SimdScan(scan) => match scan.algorithm {
                SimdScanAlgorithm::OneThread => Family::SimdScanOneThread,
                SimdScanAlgorithm::TwoPasses => Family::SimdScanTwoPasses,
                SimdScanAlgorithm::Relay { .. } => Family::SimdScanRelay,
            },
            Self::SimtScan(scan) => match scan.algorithm {
                SimtScanAlgorithm::OneGroup => Family::SimtScanOneGroup,
                SimtScanAlgorithm::TwoPasses => Family::SimtScanTwoPasses,
                SimtScanAlgorithm::LookBack => Family::SimtScanLookBack,
            },
            Self::Hist(hist) => match hist.algorithm {
                HistAlgorithm::Private { .. } => Family::HistPrivate,
                HistAlgorithm::Registers { .. } => Family::HistRegisters,
                HistAlgorithm::Local { .. } => Family::HistLocal,
                HistAlgorithm::Cached { .. } => Family::HistCached,
                HistAlgorithm::Sorted(_) => Family::HistSorted,
            },
            Self::PipelineTiles(tiles) => match tiles {
                PipelineTiles::InCache { .. } => Family::PipelineInCache,
                PipelineTiles::InLocalMemory { .. } => Family::PipelineInLocalMemory,
                PipelineTiles::Apart { .. } => Family::PipelineApart,
            },
            Self::Sort(sort) => match sort.algorithm {
                SortAlgorithm::Serial => Family::SortSerial,
                SortAlgorithm::Compare { .. } => Family::SortCompare,
                SortAlgorithm::Buckets => Family::SortBuckets,
                SortAlgorithm::Radix(RadixSort { looks_back: false, .. }) => Family::SortRadixPasses,
                SortAlgorithm::Radix(RadixSort { looks_back: true, .. }) => Family::SortRadixSweep,
            },
        }
    }
}

macro_rules! schedule_from {
    ($($case:ident),*) => {$(
        impl From<$case> for Schedule {
            fn from(schedule: $case) -> Self {
                Self::$case(schedule)
            }
        }
    )*};
}

schedule_from!(SimdTiles, SimtTiles, SimdScan, SimtScan, Hist, Sort, PipelineTiles);

/// Declares [`Family`] from one list, so that no case can be missing from [`Family::ALL`].
macro_rules! families {
    ($($case:ident: $description:literal,)*) => {
        /// The kind of code that a schedule stands for, whatever its numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Family {
            $(#[doc = concat!("The family of ", $description, ".")] $case,)*
        }

        impl Family {
            /// Every family.
            pub const ALL: &[Self] = &[$(Self::$case),*];
        }

        impl fmt::Display for Family {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$case => $description,)*
                })
            }
        }
    };
}

families! {
    SimdTiles: "CPU tiles with plain inner loops",
    SimdInnerVectors: "CPU tiles with vectors along the inner range",
    SimdSplit: "CPU tiles whose inner range is split among threads",
    SimdChained: "CPU tiles whose ranges are chained",
    SimdPacked: "CPU tiles that pack their reused loads",
    SimtTiles: "GPU tiles with plain inner loops",
    SimtShared: "GPU tiles whose work-items share the inner range",
    SimtInRegisters: "GPU tiles that hold the inner range in registers",
    SimtLocalRows: "GPU groups that keep an element's arrays in local memory",
    SimtStaged: "GPU tiles that stage their reused loads in local memory",
    SimdScanOneThread: "a scan or filter by one CPU thread",
    SimdScanTwoPasses: "a scan or filter in two passes on a CPU",
    SimdScanRelay: "a scan or filter in one pass on a CPU",
    SimtScanOneGroup: "a scan or filter by one group of a GPU",
    SimtScanTwoPasses: "a scan or filter in two passes on a GPU",
    SimtScanLookBack: "a scan or filter in one pass on a GPU",
    HistPrivate: "a histogram with bins for each work-item",
    HistRegisters: "a histogram of a few bins in a CPU's vector registers",
    HistLocal: "a histogram in local memory",
    HistCached: "a histogram in global memory with its frequent bins in local memory",
    HistSorted: "a histogram by sorting",
    SortSerial: "a sort by one work-item",
    SortCompare: "a sort that compares all pairs of keys",
    SortBuckets: "a sort by buckets",
    SortRadixPasses: "a radix sort that counts before each pass",
    SortRadixSweep: "a radix sort with one kernel for each pass",
    PipelineInCache: "CPU tiles of several stages, with windows in the cache",
    PipelineInLocalMemory: "GPU tiles of several stages, with windows in local memory",
    PipelineApart: "several stages with a kernel each",
}
