//! A pipeline on a GPU: windows of constant lengths in local memory, which the work-items of a group share out.

use crate::host_ir::Expr;
use crate::schedule::Problem;
use crate::schedule::legal::{MOST_UNROLL, require};
use crate::spec::{Pipeline, Window, WindowAxis};

/// The most elements that a work-item computes together, and the most operations that they may come to. Guesses.
const MOST_INSTANCES: u32 = 32;
const MOST_UNROLLED_WORK: u32 = 2000;
/// A group that takes a tile of more steps than this might meet a watchdog, and gains nothing from its windows.
const MOST_TILE_WORK: f64 = 1e7;

/// The constants of a schedule in local memory.
pub(crate) struct LocalLayout {
    /// For each stage, the most indices that its window holds along each axis.
    pub windows: Vec<Vec<u32>>,
    /// For each stage, the adjacent elements that a work-item takes along each axis.
    pub blocks: Vec<Vec<u32>>,
}

impl LocalLayout {
    /// There is none if a window has no constant length.
    pub fn new(pipeline: &Pipeline, lengths: &[Option<u32>], unrolls: &[u32]) -> Option<Self> {
        let mut tile = Vec::new();
        for (length, axis) in lengths.iter().zip(&pipeline.tile().axes) {
            tile.push(length.map_or_else(|| axis.size.clone(), Expr::from));
        }
        let mut layout = Self { windows: Vec::new(), blocks: Vec::new() };
        for (stage, window) in pipeline.stages.iter().enumerate() {
            let is_looped = |axis: usize| pipeline.loop_of(stage).is_some_and(|shared| shared.axes.contains(&axis));
            let mut room = (MOST_UNROLLED_WORK / window.work.max(1)).clamp(1, MOST_INSTANCES);
            let (mut held, mut block) = (Vec::new(), Vec::new());
            for (at, axis) in window.axes.iter().enumerate().rev() {
                let length = if pipeline.holds_one_index(stage, at) { 1 } else { constant_length(axis, &tile)? };
                let wanted = match &axis.reach {
                    _ if is_looped(at) => 1,
                    Some(reach) if lengths[reach.axis].is_some() => unrolls[reach.axis],
                    _ if axis.is_short() => length,
                    _ => 1,
                };
                let is_last_stage = stage + 1 == pipeline.stages.len();
                let unroll = evenest_unroll(length, wanted.min(room), is_last_stage);
                room = (room / unroll).max(1);
                held.insert(0, length);
                block.insert(0, unroll);
            }
            layout.windows.push(held);
            layout.blocks.push(block);
        }
        Some(layout)
    }

    /// The same lengths as expressions.
    pub fn window_lengths(&self) -> Vec<Vec<Expr>> {
        self.windows.iter().map(|lengths| lengths.iter().copied().map(Expr::from).collect()).collect()
    }

    pub fn local_bytes(&self, pipeline: &Pipeline) -> Option<i64> {
        let lengths = self.window_lengths();
        let buffers = pipeline.buffers();
        let bytes =
            buffers.iter().map(|buffer| pipeline.buffer_len(buffer, &lengths).times(buffer.scalar.bytes() as i64));
        Expr::sum(bytes).as_integer()
    }

    pub fn is_brief(&self, pipeline: &Pipeline) -> bool {
        let work = |(stage, window): (usize, &Window)| {
            f64::from(window.work.max(1)) * self.occupied_elements(pipeline, stage, 1)
        };
        pipeline.stages.iter().enumerate().map(work).sum::<f64>() <= MOST_TILE_WORK
    }

    /// The blocks that cover a stage's window along each axis, in one iteration of any loop around it.
    pub fn block_counts(&self, pipeline: &Pipeline, stage: usize) -> Vec<u32> {
        let is_looped = |axis: usize| pipeline.loop_of(stage).is_some_and(|shared| shared.axes.contains(&axis));
        let lengths = self.windows[stage].iter().zip(&self.blocks[stage]).enumerate();
        lengths.map(|(axis, (length, block))| if is_looped(axis) { 1 } else { length.div_ceil(*block) }).collect()
    }

    /// The elements that a group has time for while it covers a stage's window, counting idle work-items and overlaps.
    pub fn occupied_elements(&self, pipeline: &Pipeline, stage: usize, idle_quantum: u32) -> f64 {
        let product = |numbers: &[u32]| numbers.iter().copied().map(f64::from).product::<f64>();
        let quantum = f64::from(idle_quantum);
        let blocks = (product(&self.block_counts(pipeline, stage)) / quantum).ceil() * quantum;
        let iterations = pipeline.loop_of(stage).map_or(1.0, |shared| {
            shared.axes.iter().map(|&axis| f64::from(self.windows[shared.stages.end - 1][axis])).product()
        });
        blocks * product(&self.blocks[stage]) * iterations
    }
}

fn constant_length(axis: &WindowAxis, tile: &[Expr]) -> Option<u32> {
    let unclipped = axis.reach.as_ref().and_then(|reach| reach.length(&tile[reach.axis]).as_integer());
    let length = [unclipped, axis.size.as_integer()].into_iter().flatten().min()?;
    u32::try_from(length.max(1)).ok()
}

/// The number near `wanted` whose blocks overlap the least in a window. Those of the last stage may not overlap at all.
fn evenest_unroll(length: u32, wanted: u32, must_divide: bool) -> u32 {
    if must_divide || wanted == 1 {
        return (1..=wanted).rfind(|&unroll| length.is_multiple_of(unroll)).unwrap_or(1);
    }
    let near = (wanted - wanted / 4..=wanted + wanted / 2).map(|unroll| unroll.min(length));
    near.min_by_key(|&unroll| (length.next_multiple_of(unroll), unroll.abs_diff(wanted))).unwrap_or(1)
}

impl Problem<'_> {
    pub(super) fn check_local_layout(&self, lengths: &[Option<u32>], unrolls: &[u32]) -> Result<(), String> {
        let pipeline = self.pipeline();
        let is_in_range = |unroll: &u32| (1..=MOST_UNROLL).contains(unroll);
        require(unrolls.iter().all(is_in_range), format_args!("unrolling is by 1 to {MOST_UNROLL}"))?;
        let are_plain = pipeline.stages.iter().all(|stage| stage.is_plain);
        require(are_plain, "a stage in local memory has loops of constant lengths, and no arrays of its own")?;
        let layout =
            LocalLayout::new(pipeline, lengths, unrolls).ok_or("a window in local memory has constant lengths")?;
        let most_bytes = self.machine.local_bytes();
        let fits = layout.local_bytes(pipeline).is_some_and(|bytes| bytes <= most_bytes.into());
        require(fits, format_args!("the windows take more than local_mem_bytes = {most_bytes}"))?;

        require(layout.is_brief(pipeline), "a tile is too much work for one group")
    }
}
