//! The layout of the block in which a call's kernels leave a fault and their scalar results.
//!
//! Positions count `uint`s. The first is zero when a call starts.

/// The sequence number of the dispatch that failed, or zero.
pub const FAILED: usize = 0;
/// An index into the plan's faults.
pub const SITE: usize = 1;
/// Two `i64` details, each as its low half and then its high half.
pub const DETAILS: usize = 2;
/// The number of the exit test that has ended a [tape](super::tape), or zero. The runtime sets it back.
pub const STOPPED: usize = 6;

/// The bytes before a slot, which holds one scalar at its start.
pub const fn slot_offset(slot: u32) -> usize {
    32 + 8 * slot as usize
}
