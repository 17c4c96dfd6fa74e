//! A pipeline on a CPU. A work-item takes a tile, and runs each stage over its window as it would over a box of its own.
//!
//! The windows are in scratch memory, which a work-item uses again for each of its tiles, so that it stays in the cache.

use super::prefetch::Prefetches;
use super::{StageBox, Windows};
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::algorithms::tiles::{Elements, Tiling};
use crate::lower::body::Emitter;
use crate::lower::simd;
use crate::lower::values::Interval;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{CacheGrid, Problem, SimdTiles, StageTiles};

/// Each work-item's memory is a multiple of this many elements, so that it starts a cache line.
const BUFFER_QUANTUM: u32 = 64;

pub(super) fn lower(variant: &VariantBuilder<'_>, limits: &[Option<u32>], has_wide_panels: bool) {
    let problem = variant.problem();
    let pipeline = problem.pipeline();
    let stages: Vec<Problem<'_>> = variant.stages.iter().map(VariantBuilder::problem).collect();
    let schedules = problem.stage_tiles(&stages, limits, has_wide_panels, variant.index_ranges);
    let bind = &|value| variant.bind(value);
    let grid = CacheGrid::new(pipeline, variant.machine, limits, &problem.granules(&schedules), bind);
    let padded = |stage| grid.padded_lengths(pipeline, stage).into_iter().map(bind).collect();
    let lengths: Vec<Vec<Expr>> = (0..pipeline.producers().len()).map(padded).collect();
    let mut buffers = Vec::new();
    for buffer in pipeline.buffers() {
        let len = pipeline.buffer_len(&buffer, &lengths).max(1u32).div_ceil(BUFFER_QUANTUM).times(BUFFER_QUANTUM);
        buffers.push((buffer.scalar, bind(len)));
    }
    // With no element along an axis that is not cut, there is nothing to do.
    let groups = bind(grid.groups().min(variant.spec.stage().elements()));

    let streams = pipeline.prefetched_streams();

    variant.dispatch_with_next(1, &groups, |emitter, group, next_group| {
        let next_tile = tile_of(emitter, &grid, next_group);
        let prefetches = |(stage, streams)| Prefetches::new(emitter, pipeline, stage, streams, &next_tile);
        let prefetches: Vec<_> = streams.iter().map(Vec::as_slice).enumerate().map(prefetches).collect();
        let buffers: Vec<_> = buffers.iter().map(|(scalar, len)| emitter.window_scratch(*scalar, len)).collect();
        let windows = Windows::new(emitter, pipeline, tile_of(emitter, &grid, group), &lengths, &buffers);
        windows.for_each_stage(emitter, &mut |emitter, stage_box| {
            let is_last = stage_box.stage + 1 == schedules.len();
            let prefetches = &prefetches[stage_box.stage];
            match &schedules[stage_box.stage] {
                StageTiles { tiles, narrow: None } => run_stage(emitter, tiles, stage_box, prefetches, is_last),
                StageTiles { tiles, narrow: Some(narrow) } => {
                    let last = tiles.axes.len() - 1;
                    let has_panel = emitter.extent(last).ge(tiles.axes[last].factors.tile());
                    emitter.builder.when(has_panel, || run_stage(emitter, tiles, stage_box, prefetches, is_last));
                    emitter.builder.when(!has_panel, || run_stage(emitter, narrow, stage_box, prefetches, is_last));
                }
            }
        });
    });
}

/// The indices of a tile along each axis that is cut. The last axis changes fastest.
fn tile_of<'k>(emitter: &Emitter<'k>, grid: &CacheGrid, group: Reg<'k>) -> Vec<Option<Interval<'k>>> {
    let builder = emitter.builder;
    let mut outer = group;
    let mut tile = vec![None; grid.cuts.len()];
    for (axis, cut) in grid.cuts.iter().enumerate().rev() {
        let Some(cut) = cut else { continue };
        let (extent, count) = (emitter.extent(axis), builder.size("tiles", &cut.count));
        let number;
        (outer, number) = outer.div_rem(count);
        if cut.most == Some(1) {
            let start = number.opaque();
            tile[axis] = Some(Interval { start, end: start + 1 });
            continue;
        }
        // The last tile takes from the one before it what it lacks of a granule.
        let length = builder.size("tile", &grid.tile[axis]);
        let start_of = |number: Reg<'k>| (number * length).min((extent - cut.granule).max(0));
        let end = (number + 1).equals(count).select(extent, start_of(number + 1));
        tile[axis] = Some(Interval { start: start_of(number).opaque(), end });
    }
    tile
}

fn run_stage<'k>(
    emitter: &mut Emitter<'k>,
    schedule: &SimdTiles,
    stage_box: &StageBox<'k>,
    prefetches: &Prefetches<'_, 'k>,
    stores_results: bool,
) {
    simd::for_each_tile_within(emitter, schedule, &stage_box.ranges, stores_results, &mut |emitter, tile| {
        prefetches.emit(emitter, schedule, &stage_box.ranges, &tile);
        let position = stage_box.position(&tile.indices);
        let mut elements = Elements::of_tile(emitter, Tiling::Simd(schedule), tile, None);
        elements.position = position;
        elements.pitches.clone_from(&stage_box.pitches);
        elements.compute_and_store(emitter, &stage_box.outputs);
    });
}
