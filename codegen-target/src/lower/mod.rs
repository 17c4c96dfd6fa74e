//! Turns a kernel spec and a schedule into kernels, and the host's steps that dispatch them.
//!
//! Every choice has been made by then. The schedule says which lane takes which element, and its guards say what may
//! be assumed of a call. Lowering adds no guard, and ignores the device's limits, to which the kernel IR's passes fit
//! what it writes.
//!
//! Its stages, each of which uses only those above it:
//!
//! | Stage | Knows |
//! |---|---|
//! | `values`, `math`, `memory` | Registers and vectors: arithmetic that is right on every driver, and wide accesses. |
//! | `interior` | Which edge cases cannot arise in the middle of a range. |
//! | `variant` | The variant's inputs, and its host program. |
//! | `body` | How to emit the IR's statements for several elements at once. |
//! | `dispatch`, `peeling`, `operator` | How to add a kernel, to peel a loop, and to carry a scan. |
//! | `collectives` | How work-items exchange values. |
//! | `ranges`, `tile` | How a body's inner operations are spread over lanes of any kind, and split among groups. |
//! | `simd`, `simt` | How a CPU, or a GPU, covers the axes and steps through a range. |
//! | `algorithms` | Which kernels each sink needs. |
//!
//! To follow a matrix product, start at `algorithms/tiles/mod.rs`. It asks `simd/boxes.rs` or `simt/blocks.rs` for the
//! tiles, and emits the body in each. There the `reduce` goes to `ranges/inner.rs`, which hands it to `simd/packed.rs`
//! or `simt/staged.rs`.

mod algorithms;
mod body;
mod collectives;
mod dispatch;
mod interior;
mod math;
mod memory;
mod operator;
mod peeling;
mod ranges;
mod simd;
mod simt;
mod tile;
mod values;
mod variant;

pub(crate) use variant::{Helpers, Request};

use self::algorithms::tiles::Tiling;
use self::algorithms::{hist, pipeline, rows, scan, scatter, sort, tiles};
use self::variant::VariantBuilder;
use crate::host_ir::Code;
use crate::ir::{Places, Sink};
use crate::schedule::{Problem, Schedule};

/// The code for a legal schedule, or the limit of the device that it is past.
pub(crate) fn lower(request: Request<'_>) -> Result<Code, String> {
    if request.problem.spec.pipeline.is_some() {
        return request.problem.with_stages(|stages| lower_with(request, stages));
    }
    lower_with(request, &[])
}

/// `stages` has each stage on its own, if there are several.
fn lower_with<'a>(request: Request<'a>, stages: &[Problem<'a>]) -> Result<Code, String> {
    let is_simd = request.problem.machine.is_cpu;
    let conventions = if is_simd { simd::conventions(&request) } else { simt::conventions(&request) };
    let variant = VariantBuilder::new(request, conventions).with_stages(stages);
    let lower_tiles = |tiling: Tiling<'_>| match variant.spec.stage().sink {
        Sink::Scatter { places: Places::Region { .. }, .. } => scatter::lower_region(&variant, tiling),
        Sink::Scatter { .. } => scatter::lower(&variant, tiling, request.schedule.window_mib()),
        _ if variant.spec.stage().column_totals.is_some() => rows::lower_with_totals(&variant, tiling),
        _ => tiles::lower(&variant, tiling),
    };
    match request.schedule {
        Schedule::SimdTiles(schedule) => lower_tiles(Tiling::Simd(schedule)),
        Schedule::SimtTiles(schedule) if schedule.inner.is_in_local_memory() => {
            rows::lower_in_local_memory(&variant, schedule)
        }
        Schedule::SimtTiles(schedule) => lower_tiles(Tiling::Simt(schedule)),
        Schedule::SimdScan(schedule) => scan::lower_simd(&variant, schedule),
        Schedule::SimtScan(schedule) => scan::lower_simt(&variant, schedule),
        Schedule::Hist(schedule) => hist::lower(&variant, schedule),
        Schedule::Sort(schedule) => sort::lower(&variant, schedule),
        Schedule::PipelineTiles(schedule) => pipeline::lower(&variant, schedule),
    }
    variant.finish()
}
