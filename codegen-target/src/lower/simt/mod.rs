//! Lowering for a SIMT device: a GPU.
//!
//! The hardware runs work-items side by side, so the code is scalar. A work-item has a few elements, for which the body
//! is unrolled, and neighbouring work-items have neighbouring elements, so that their accesses coalesce. Where a
//! work-item's own accesses are adjacent, a pass over the kernel IR merges them.
//!
//! | File | Does |
//! |---|---|
//! | `blocks` | Gives each work-item its tile of the axes. |
//! | `remainder` | Shares out the elements that no whole tile in the interior has. |
//! | `steps` | Steps through a range with the work-items that share it. |
//! | `batch` | Scans one such step. |
//! | `staged` | Copies what a group's tiles reuse into local memory, as for a matrix product. |

mod batch;
mod blocks;
mod remainder;
mod staged;
mod steps;

pub(crate) use blocks::for_each_tile;
pub(crate) use steps::LaneSteps;

use super::variant::{Conventions, Request};
use crate::schedule::Schedule;

/// Tripling this many accumulators would leave few work-items resident.
const CROWDED_ACCUMULATORS: usize = 16;

pub(crate) fn conventions(request: &Request<'_>) -> Conventions {
    Conventions {
        group: request.schedule.group(),
        group_iterations: match request.schedule {
            Schedule::SimtTiles(tiles) => tiles.group_iterations,
            _ => 1,
        },
        interleaves_scratch: true,
        strip: request.schedule.strip(),
        has_strips_of_scalars: true,
        inlines_elementary_functions: false,
        compares_for_extrema: false,
        crowded_accumulators: CROWDED_ACCUMULATORS,
        prefetches_scattered_stores: false,
        streaming: None,
        prefetched_rows: Default::default(),
        prefetched_lookups: Vec::new(),
    }
}
