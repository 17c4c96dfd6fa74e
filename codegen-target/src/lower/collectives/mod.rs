//! Operations in which the work-items of a group exchange values: shuffles, reductions and scans.
//!
//! A *warp* here is as many work-items as can read each other's registers. Where the target has no shuffle, it is one
//! work-item, and everything goes through local memory. Every work-item of the group must reach a collective, also one
//! that has failed or has no element.

mod reduce;
mod scan;
mod scratch;
mod shuffle;

pub(crate) use scratch::LocalScratch;
pub(crate) use shuffle::shuffle;

use super::variant::VariantBuilder;
use crate::kernel::Reg;

/// The work-items that share one range. A group may hold several such sets, each with a range of its own.
#[derive(Clone, Copy)]
pub(crate) struct CooperatingLanes<'k> {
    /// A power of two.
    pub count: u32,
    /// How far apart in the group they are.
    pub stride: u32,
    /// This work-item's number among them.
    pub own: Reg<'k>,
}

impl CooperatingLanes<'_> {
    /// How many of them form one warp, in which they lie side by side.
    pub fn warp(self, variant: &VariantBuilder<'_>) -> u32 {
        if can_shuffle(variant) && self.stride == 1 { self.count.min(variant.machine.lane_width) } else { 1 }
    }
}

/// A shuffle needs all the lanes of the hardware to take part.
fn can_shuffle(variant: &VariantBuilder<'_>) -> bool {
    variant.machine.shuffle.is_some() && variant.conventions.group.is_multiple_of(variant.machine.lane_width)
}
