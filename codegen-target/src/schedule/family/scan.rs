//! The schedules of a `scan` or `filter`. All its axes count as one range.

use super::{SimdFactors, SimtFactors};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SimdScan {
    pub factors: SimdFactors,
    pub algorithm: SimdScanAlgorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SimdScanAlgorithm {
    OneThread,
    /// Reduce-then-scan: one kernel finds the total of each part, and a second scans the parts.
    TwoPasses,
    /// One kernel, whose threads take blocks that fit their caches and hand each other the blocks' totals.
    Relay {
        steps_in_block: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SimtScan {
    /// The lanes are the whole group.
    pub factors: SimtFactors,
    pub algorithm: SimtScanAlgorithm,
    /// Whether a `filter` packs the values that a group keeps in local memory, so that it stores them contiguously.
    pub packs_kept: bool,
    /// Whether it takes only calls whose views are aligned, so that adjacent accesses can be merged.
    pub aligned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SimtScanAlgorithm {
    OneGroup,
    /// Reduce-then-scan: one kernel finds the total of each part, and a second scans the parts.
    TwoPasses,
    /// One kernel, in which each group takes one step and waits for the totals of the groups before it.
    LookBack,
}
