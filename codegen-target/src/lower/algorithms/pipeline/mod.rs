//! A kernel that runs several maps a tile at a time: a [pipeline](crate::spec::Pipeline).
//!
//! ```text
//! the tile of this group's number
//! for each stage:
//!     its window, from the tile                     here
//!     for each element of the window:               cache.rs on a CPU, local.rs on a GPU
//!         emit the body, which reads earlier windows
//!         store its values in the window's memory, or for the last stage in the results
//! ```
//!
//! A body is emitted at its elements' indices in the whole array, so its tests for edges and its bounds checks stay as
//! they are. Only the addresses of windows differ.

mod cache;
mod local;
mod prefetch;

use super::tiles::{self, Tiling};
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::values::{Interval, Region, Unrolled};
use crate::lower::variant::VariantBuilder;
use crate::schedule::{PipelineTiles, Schedule};
use crate::spec::{Location, Pipeline, Window, WindowAxis};

pub(crate) fn lower(variant: &VariantBuilder<'_>, schedule: &PipelineTiles) {
    match schedule {
        PipelineTiles::InCache { limits, has_wide_panels } => cache::lower(variant, limits, *has_wide_panels),
        PipelineTiles::InLocalMemory { group, lengths, unrolls } => local::lower(variant, *group, lengths, unrolls),
        PipelineTiles::Apart { group } => lower_apart(variant, *group),
    }
}

/// A plain kernel for each stage, with whole arrays between them.
fn lower_apart(variant: &VariantBuilder<'_>, group: u32) {
    let pipeline = variant.problem().pipeline();
    for (position, stage) in variant.stages.iter().enumerate() {
        for (array, output) in
            pipeline.producers().get(position).iter().flat_map(|it| it.arrays.iter().zip(&stage.spec.stage().outputs))
        {
            let Location::Memory(memory) = output else { unreachable!("a stage gives arrays") };
            variant.temporary_named(memory.id, array.scalar, &memory.len());
        }
        match stage.problem().plain_tiles(group) {
            Schedule::SimdTiles(plain) => tiles::lower(stage, Tiling::Simd(&plain)),
            Schedule::SimtTiles(plain) => tiles::lower(stage, Tiling::Simt(&plain)),
            _ => unreachable!("a map has tiles"),
        }
    }
}

/// The tile of one group, and the memory of its windows.
struct Windows<'a, 'k> {
    pipeline: &'a Pipeline,
    /// The tile's indices along each axis that is cut.
    tile: Vec<Option<Interval<'k>>>,
    /// For each producer, the lengths of its window's memory along each of its axes.
    pitches: Vec<Vec<Reg<'k>>>,
    /// For each stage, the memory of each of its arrays.
    memory: Vec<Vec<Region<'k>>>,
}

/// What one stage is to compute, and where that goes.
struct StageBox<'k> {
    stage: usize,
    ranges: Vec<Interval<'k>>,
    /// Each starts where its array's first element would be.
    outputs: Vec<Region<'k>>,
    /// The lengths of the outputs' memory along each axis.
    pitches: Vec<Reg<'k>>,
}

/// Emits the code of one stage for a box.
type EmitStage<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &StageBox<'k>);

fn row_major<'k>(indices: impl IntoIterator<Item = Unrolled<'k>>, pitches: &[Reg<'k>]) -> Unrolled<'k> {
    let first = Unrolled::from(pitches[0].builder.index(0));
    indices.into_iter().zip(pitches).fold(first, |outer, (at, &pitch)| outer.zip(&at, |outer, at| outer * pitch + at))
}

/// The indices that a tile needs of a stage or an input.
fn window_of<'k>(
    emitter: &Emitter<'k>,
    pipeline: &Pipeline,
    window: &Window,
    cuts: &[Option<Interval<'k>>],
) -> Vec<Interval<'k>> {
    let builder = emitter.builder;
    let range_of = |axis: &WindowAxis| {
        let size = builder.size("size", &axis.size);
        let reach = axis.reach.as_ref().filter(|_| !pipeline.needs_whole(axis, |at| cuts[at].is_some()));
        let Some(reach) = reach else { return Interval::up_to(size) };
        let tile = cuts[reach.axis]
            .unwrap_or_else(|| Interval::up_to(builder.size("size", &pipeline.tile().axes[reach.axis].size)));
        // The tile's own indices are in bounds, and it may be known how many they are.
        if cuts[reach.axis].is_some() && pipeline.is_tile(axis) {
            return tile;
        }
        let least = tile.start * reach.scale + builder.size("least", &reach.least);
        let greatest = (tile.end - 1) * reach.scale + builder.size("greatest", &reach.greatest);
        let end = (greatest + reach.divisor).max(0).div_rem(reach.divisor).0.min(size).opaque();
        Interval { start: least.max(0).div_ceil(reach.divisor).min(end).opaque(), end }
    };
    window.axes.iter().map(range_of).collect()
}

impl<'k> StageBox<'k> {
    /// The number of the elements at these indices, in the outputs.
    fn position(&self, indices: &[Unrolled<'k>]) -> Unrolled<'k> {
        row_major(indices.iter().cloned(), &self.pitches)
    }
}

impl<'a, 'k> Windows<'a, 'k> {
    /// `lengths` are those of each producer's memory, and `buffers` has a region for each of the pipeline's buffers.
    fn new(
        emitter: &Emitter<'k>,
        pipeline: &'a Pipeline,
        tile: Vec<Option<Interval<'k>>>,
        lengths: &[Vec<Expr>],
        buffers: &[Region<'k>],
    ) -> Self {
        let builder = emitter.builder;
        let mut places: Vec<_> = pipeline
            .buffers()
            .into_iter()
            .zip(buffers)
            .flat_map(|(buffer, region)| buffer.tenants.into_iter().map(move |tenant| (tenant, region.clone())))
            .collect();
        places.sort_by_key(|&(tenant, _)| tenant);
        let mut memory = vec![Vec::new(); lengths.len()];
        for ((stage, _), region) in places {
            memory[stage].push(region);
        }
        memory.push(emitter.open_outputs());
        let pitches =
            lengths.iter().map(|lengths| lengths.iter().map(|it| builder.size("pitch", it)).collect()).collect();
        Self { pipeline, tile, pitches, memory }
    }

    fn for_each_stage(&self, emitter: &mut Emitter<'k>, emit_stage: EmitStage<'_, 'k>) {
        let mut stage = 0;
        while stage < self.pipeline.stages.len() {
            let (stages, axes) = match self.pipeline.loop_of(stage) {
                Some(shared) => (shared.stages.clone(), &shared.axes[..]),
                None => (stage..stage + 1, &[][..]),
            };
            stage = stages.end;
            let ranges: Vec<Vec<Interval<'k>>> = self.pipeline.stages[stages.clone()]
                .iter()
                .map(|it| window_of(emitter, self.pipeline, it, &self.tile))
                .collect();
            // The last window of a loop is read after it, so where it lies must be found before it.
            let last = self.place(emitter, stages.end - 1, ranges[ranges.len() - 1].clone());
            self.loop_over(emitter, axes, &last, Vec::new(), &mut |emitter, present| {
                for (stage, ranges) in stages.clone().zip(&ranges) {
                    let mut ranges = ranges.clone();
                    for (&axis, &index) in axes.iter().zip(present) {
                        ranges[axis] = Interval { start: index, end: index + 1 };
                    }
                    let stage_box = if stage == last.stage {
                        StageBox { ranges, stage, outputs: last.outputs.clone(), pitches: last.pitches.clone() }
                    } else {
                        self.place(emitter, stage, ranges)
                    };
                    emitter.in_stage(stage, |emitter| emit_stage(emitter, &stage_box));
                }
            });
        }
    }

    /// Loops over those of `axes` that have no `present` index yet, as far as they go in `whole`.
    fn loop_over(
        &self,
        emitter: &mut Emitter<'k>,
        axes: &[usize],
        whole: &StageBox<'k>,
        present: Vec<Reg<'k>>,
        emit: &mut dyn FnMut(&mut Emitter<'k>, &[Reg<'k>]),
    ) {
        let Some(&axis) = axes.get(present.len()) else { return emit(emitter, &present) };
        let Interval { start, end } = whole.ranges[axis];
        emitter.builder.for_unrolled(start, end, Some(1), |index| {
            self.loop_over(emitter, axes, whole, [present, vec![index]].concat(), emit)
        });
    }

    /// Lays a window in its memory, and has later stages read it there.
    fn place(&self, emitter: &mut Emitter<'k>, stage: usize, ranges: Vec<Interval<'k>>) -> StageBox<'k> {
        let builder = emitter.builder;
        let Some(pitches) = self.pitches.get(stage).cloned() else {
            let pitches = (0..ranges.len()).map(|axis| emitter.extent(axis)).collect();
            return StageBox { stage, ranges, outputs: self.memory[stage].clone(), pitches };
        };
        let window = &self.pipeline.stages[stage];
        let starts: Vec<Reg<'k>> = ranges.iter().map(|range| range.start).collect();
        let mut outputs = Vec::new();
        for (array, memory) in window.arrays.iter().zip(&self.memory[stage]) {
            let element_shape: Vec<Reg<'k>> = array.element_shape.iter().map(|it| builder.size("size", it)).collect();
            let first = window.in_array_order(starts.clone(), vec![builder.index(0); element_shape.len()]);
            let lengths = window.in_array_order(pitches.clone(), element_shape);
            let skipped = row_major(first.into_iter().map(Unrolled::from), &lengths).at(0);
            let region = Region { origin: (memory.origin.at(0) - skipped).opaque().into(), ..memory.clone() };
            emitter.bind_window(array.value, &region, lengths);
            outputs.push(region);
        }
        StageBox { stage, ranges, outputs, pitches }
    }
}
