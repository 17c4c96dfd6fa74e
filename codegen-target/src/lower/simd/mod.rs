//! Lowering for a SIMD device: a CPU.
//!
//! A group is one work-item, which the driver runs on one thread. All parallelism below that is explicit: the body is
//! emitted on vectors, and unrolled. So nothing depends on the driver's own vectorizer, and there are no barriers.
//!
//! | File | Does |
//! |---|---|
//! | `boxes` | Gives each work-item a box of the axes, and runs whole tiles through its interior. |
//! | `edges` | Runs what is left of the box, line by line. |
//! | `slabs` | The same for a box with many short pieces of lines left, as a stencil's has. |
//! | `overlapping` | Steps along an axis with tiles that overlap at its ends. |
//! | `in_place` | Keeps tiles apart, and aligned, where elements overwrite what they read. |
//! | `steps` | Steps through a range with vectors. |
//! | `horizontal` | Reduces and scans across the lanes of vectors. |
//! | `chained` | Computes the operands of many short ranges at once, as for a sparse matrix. |
//! | `packed` | Copies what a tile reuses into contiguous memory, as for a matrix product. |

mod boxes;
mod chained;
mod edges;
mod horizontal;
mod in_place;
mod overlapping;
mod packed;
mod slabs;
mod steps;

pub(crate) use boxes::{for_each_tile, for_each_tile_within};
pub(crate) use steps::VectorSteps;

use super::memory::Streaming;
use super::variant::{Conventions, Request};

/// AVX2 has 16 registers. With this many accumulators and their operands, none is left for two more levels of each.
const CROWDED_ACCUMULATORS: usize = 6;

pub(crate) fn conventions(request: &Request<'_>) -> Conventions {
    let machine = request.problem.machine;
    let mut streaming = None;
    // Non-temporal stores are beyond OpenCL C 1.2.
    if !request.is_last_resort {
        let condition = request.problem.streams_results(request.schedule);
        streaming = condition.map(|condition| Streaming { condition, line_bytes: machine.line_bytes });
    }
    Conventions {
        group: 1,
        group_iterations: 1,
        interleaves_scratch: false,
        strip: request.schedule.strip(),
        has_strips_of_scalars: false,
        inlines_elementary_functions: machine.fma && machine.rounds_to_nearest(),
        compares_for_extrema: true,
        crowded_accumulators: CROWDED_ACCUMULATORS,
        prefetches_scattered_stores: true,
        streaming,
        prefetched_rows: request.problem.prefetched_rows(request.schedule),
        prefetched_lookups: request.problem.prefetched_lookups(request.schedule),
    }
}
