//! The rules for a `scan` or `filter`.

use super::require;
use crate::schedule::{
    LOOK_BACK_LEVELS, Problem, SimdScan, SimdScanAlgorithm, SimtFactors, SimtScan, SimtScanAlgorithm,
};

/// Keeps a schedule from making a kernel that a driver takes minutes to build. A guess.
const MOST_UNROLLED_OPERATIONS: usize = 10_000;
/// Bounds the buffer that each thread has for its block.
const MOST_BLOCK_ELEMENTS: u32 = 1 << 20;
/// With narrower warps, the tree of totals would have room for too few batches.
const LEAST_LOOK_BACK_LANES: u32 = 16;

impl Problem<'_> {
    pub(super) fn check_simd_scan(&self, scan: &SimdScan) -> Result<(), String> {
        self.check_scan_size(scan.factors.into())?;
        let SimdScanAlgorithm::Relay { steps_in_block } = scan.algorithm else { return Ok(()) };
        require(
            (1..=MOST_BLOCK_ELEMENTS).contains(&steps_in_block.saturating_mul(scan.factors.tile())),
            "a block has `serial` steps, and 1 to 2^20 elements",
        )
    }

    pub(super) fn check_simt_scan(&self, scan: &SimtScan) -> Result<(), String> {
        self.check_scan_size(scan.factors)?;
        if scan.algorithm == SimtScanAlgorithm::LookBack { self.check_look_back(scan.factors.lanes) } else { Ok(()) }
    }

    fn check_scan_size(&self, factors: SimtFactors) -> Result<(), String> {
        let size = factors.unroll as usize * self.scan_element_size();
        require(factors.tile() == 1 || size <= MOST_UNROLLED_OPERATIONS, "it unrolls the operator too far")
    }

    /// Whether groups of this size can scan in one pass. One warp gathers each level of the tree of totals.
    pub(in crate::schedule) fn check_look_back(&self, group: u32) -> Result<(), String> {
        let machine = self.machine;
        let may_wait = machine.target.capabilities().forward_progress;
        require(may_wait, "groups may not wait for each other, as forward_progress = false")?;
        let has_warps = machine.shuffle.is_some() && machine.lane_width >= LEAST_LOOK_BACK_LANES;
        require(
            has_warps && group >= LOOK_BACK_LEVELS * machine.lane_width && machine.has_64_bit_atomics(),
            "one pass needs 64-bit atomics, and groups of four times 16 or more lanes that exchange values",
        )
    }
}
