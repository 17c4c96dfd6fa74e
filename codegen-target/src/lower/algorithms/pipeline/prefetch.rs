//! Prefetches on a CPU what a thread's next tile will read. `schedule/pipeline/prefetch.rs` says why, and in which stage.
//!
//! A register tile asks for the part of the next input window that lies where it does itself in the stage's window.

use super::window_of;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::tile::Tile;
use crate::lower::values::Interval;
use crate::schedule::{SimdTiles, Stream, row_bytes};
use crate::spec::{Pipeline, Window};

/// A register tile asks for at most this many lines of a stream, which keeps its code short.
const MOST_LINES: usize = 32;

/// What one stage prefetches.
pub(super) struct Prefetches<'a, 'k> {
    pipeline: &'a Pipeline,
    stage: &'a Window,
    /// Each stream, with the indices that the next tile reads of its input.
    streams: Vec<(&'a Stream, Vec<Interval<'k>>)>,
}

impl<'a, 'k> Prefetches<'a, 'k> {
    pub fn new(
        emitter: &Emitter<'k>,
        pipeline: &'a Pipeline,
        stage: usize,
        streams: &'a [Stream],
        next_tile: &[Option<Interval<'k>>],
    ) -> Self {
        let ranges = |stream: &Stream| window_of(emitter, pipeline, &pipeline.inputs[stream.input], next_tile);
        Self { pipeline, stage: &pipeline.stages[stage], streams: streams.iter().map(|it| (it, ranges(it))).collect() }
    }

    /// Goes with one register tile of a stage whose window is `ranges`. The small tiles at its edges ask for nothing.
    pub fn emit(&self, emitter: &Emitter<'k>, schedule: &SimdTiles, ranges: &[Interval<'k>], tile: &Tile<'k>) {
        let elements: u32 = schedule.axes.iter().map(|axis| axis.factors.tile()).product();
        if tile.context.width == 1 || tile.context.instances as u32 * tile.context.width != elements {
            return;
        }
        let builder = emitter.builder;
        for (stream, wanted) in &self.streams {
            let input = &self.pipeline.inputs[stream.input];
            let mut lines: Vec<Vec<Reg<'k>>> = vec![Vec::new()];
            for (position, axis) in input.axes.iter().enumerate() {
                let mut indices = Vec::from_iter(stream.plane[position].map(|at| builder.index(at)));
                if let Some(reach) = &axis.reach {
                    let own = self.stage.axes.iter().position(|it| it.follows(reach.axis)).expect("it keeps step");
                    let own_reach = self.stage.axes[own].reach.as_ref().expect("it follows the tile");
                    let (scale, divisor) = (reach.scale * own_reach.divisor, reach.divisor * own_reach.scale);
                    let scaled = |offset: Reg<'k>| (offset * scale).div_rem(divisor).0;
                    let first = tile.indices[own].at(0).lane(0);
                    // The halo before a window's first row is the end of another tile's, and so is in some cache.
                    let (start, step) = if position == input.row_axis() {
                        let in_line = f64::from(emitter.variant.machine.line_bytes) / row_bytes(input);
                        (wanted[position].start + scaled(first - ranges[own].start), in_line.max(1.0) as usize)
                    } else {
                        (wanted[position].end - scaled(ranges[own].end - first), 1)
                    };
                    let count = (i64::from(schedule.axes[own].factors.tile()) * scale + divisor - 1) / divisor;
                    indices.extend((0..count).step_by(step).take(MOST_LINES).map(|offset| start + offset));
                }
                lines = lines.iter().flat_map(|outer| indices.iter().map(|&at| [&outer[..], &[at]].concat())).collect();
                lines.truncate(MOST_LINES);
            }
            for indices in &lines {
                emitter.prefetch_element(input.arrays[0].value, indices);
            }
        }
    }
}
