//! Which stage of a pipeline on a CPU prefetches which of the next tile's inputs.
//!
//! A stage that reads memory mostly waits, and memory is idle while the others compute. So each stage asks for a part of
//! what the thread's next tile will read, as it goes through its own window. The parts are shared out by the stages'
//! times, which keeps memory evenly busy.

use super::model::MEMORY_COST;
use crate::spec::{Pipeline, Window, WindowAxis};

/// An input is prefetched only if it has at most this many planes that every tile reads.
const MOST_PLANES: i64 = 16;
/// With less computing than this share of memory's time, memory is busy anyway and prefetches only get in its way. On
/// eight Xeon cores they took a quarter off a corner detector's time, and added as much to an unsharp mask's.
const LEAST_COMPUTING_SHARE: f64 = 0.5;

/// One plane of an input.
pub(crate) struct Stream {
    /// Its position among the pipeline's inputs.
    pub input: usize,
    /// Its index along each axis of the input that does not follow the tile.
    pub plane: Vec<Option<i64>>,
}

impl Pipeline {
    /// For each stage, the streams that it prefetches.
    pub fn prefetched_streams(&self) -> Vec<Vec<Stream>> {
        let mut streams: Vec<Stream> = (0..self.inputs.len()).flat_map(|input| self.streams_of(input)).collect();
        let bytes = |stream: &Stream| row_bytes(&self.inputs[stream.input]) * density(&self.inputs[stream.input]);
        streams.sort_by(|a, b| bytes(b).total_cmp(&bytes(a)));

        let computing: f64 = self.stages.iter().map(time).sum();
        if computing
            < LEAST_COMPUTING_SHARE * MEMORY_COST * (streams.iter().map(bytes).sum::<f64>() + row_bytes(self.tile()))
        {
            streams.clear();
        }

        let mut shares: Vec<Vec<Stream>> = self.stages.iter().map(|_| Vec::new()).collect();
        // The last stage has its stores to wait for.
        let mut traffic = vec![0.0; self.producers().len()];
        traffic.push(row_bytes(self.tile()));
        for stream in streams {
            let strain = |&stage: &usize| (traffic[stage] + bytes(&stream)) / time(&self.stages[stage]);
            let able = (0..self.stages.len()).filter(|&stage| self.keeps_step(stage, &self.inputs[stream.input]));
            if let Some(stage) = able.min_by(|a, b| strain(a).total_cmp(&strain(b))) {
                traffic[stage] += bytes(&stream);
                shares[stage].push(stream);
            }
        }
        shares
    }

    /// The planes of an input, if each tile reads a whole box of them that is its own.
    fn streams_of(&self, input: usize) -> Vec<Stream> {
        let window = &self.inputs[input];
        let mut planes = vec![Vec::new()];
        for (position, axis) in window.axes.iter().enumerate() {
            let indices: Vec<Option<i64>> = match (&axis.reach, axis.first, axis.size.as_integer()) {
                (Some(reach), ..) if reach.is_dense() => vec![None],
                (None, Some(first), _) if position > window.row_axis() => vec![Some(first)],
                (None, Some(first), Some(count)) if count <= MOST_PLANES / planes.len() as i64 => {
                    (first..first + count).map(Some).collect()
                }
                _ => return Vec::new(),
            };
            planes = planes.iter().flat_map(|outer| indices.iter().map(|&at| [&outer[..], &[at]].concat())).collect();
        }
        let has_rows = window.axes.get(window.row_axis()).is_some_and(|axis| axis.follows(self.tile().row_axis()));
        if !has_rows || !self.axes_to_cut().iter().all(|&axis| window.follows(axis)) {
            return Vec::new();
        }
        planes.into_iter().map(|plane| Stream { input, plane }).collect()
    }

    /// Whether a stage's elements pass once over all of an input's window.
    fn keeps_step(&self, stage: usize, input: &Window) -> bool {
        let window = &self.stages[stage];
        let tile_axes = |window: &Window| Vec::from_iter(window.axes.iter().flat_map(|it| &it.reach).map(|it| it.axis));
        let runs_once =
            self.loop_of(stage).is_none() && window.axes.iter().all(|it| it.reach.is_some() || it.is_short());
        runs_once && window.is_plain && !window.is_contraction && tile_axes(window) == tile_axes(input)
    }
}

/// The time that a stage computes for each element of the tile, in additions.
fn time(window: &Window) -> f64 {
    f64::from(window.work.max(1)) * density(window)
}

/// The elements of a window for each of the tile's.
fn density(window: &Window) -> f64 {
    let reaches = window.axes.iter().flat_map(|axis| &axis.reach);
    reaches.map(|reach| reach.scale as f64 / reach.divisor as f64).product()
}

/// The bytes for each index along a window's rows.
pub(crate) fn row_bytes(window: &Window) -> f64 {
    let length = |axis: &WindowAxis| axis.size.as_integer().unwrap_or(1) as f64;
    let inner: f64 = window.axes[window.row_axis() + 1..].iter().map(length).product();
    inner * window.element_bytes().as_integer().unwrap_or(1) as f64
}
