//! How large the strips of a chain are, and at which sizes it runs in strips at all.

use super::axes_to_cut;
use super::folds::Fold;
use crate::host_ir::{Expr, ScalarId};
use crate::ir::{Op, Stmt};
use crate::machine::{Machine, floor_power_of_two};
use crate::spec::{Pipeline, Window};
use crate::tiling::sizes::all_of;

/// The temporaries of the largest strip take this share of the device's memory, and at most so many bytes.
const STRIPS_IN_MEMORY: u64 = 32;
const MOST_STRIP_BYTES: u64 = 1 << 29;
/// The smallest strip is this share of the largest. With less, a large GPU would stand idle.
const SMALLEST_SHARE: i64 = 8;
/// Strips cost some time. So temporaries stay whole up to this many of their own strips, or this many of the largest.
const LEAST_STRIPS: i64 = 16;
const LEAST_LARGEST_STRIPS: i64 = 5;
/// A strip has a multiple of this many rows and columns where it can, which is a whole number of a product's tiles.
const QUANTUM: u32 = 128;
/// The narrowest strip of a fold has about this many rows for each column.
const TALLEST_ASPECT: i64 = 1024;

pub(in crate::tiling) struct StripSizes<'a> {
    pub(super) pipeline: &'a Pipeline,
    /// The bounds on the temporaries of one strip.
    least_bytes: i64,
    most_bytes: i64,
    /// The length of the rows, if they are cut too.
    fold_length: Option<Expr>,
}

/// The most indices that a strip has.
pub(super) struct Lengths {
    /// Along each axis of the last stage that is cut. An outer axis has several only if the inner are whole.
    pub axes: Vec<(usize, Expr)>,
    /// Along the range of a [`Fold`].
    pub columns: Option<Expr>,
}

impl<'a> StripSizes<'a> {
    pub fn new(members: &[Stmt], pipeline: &'a Pipeline, machine: &Machine<'_>) -> Self {
        let memory = machine.target.device.global_mem_bytes.unwrap_or(u64::MAX);
        let most_bytes = (memory / STRIPS_IN_MEMORY).clamp(1, MOST_STRIP_BYTES) as i64;
        let fold_length = Fold::find(members, pipeline).map(|fold| Expr::Scalar(ScalarId(fold.length.0)));
        // A row that is walked in order is the work of one work-item, so only many rows keep a device busy.
        let walks_rows = |member: &Stmt| member.op.blocks().any(|body| body.any(&|op| matches!(op, Op::Loop { .. })));
        let needs_many_rows = fold_length.is_none() && members.last().is_some_and(walks_rows);
        let least_bytes = if needs_many_rows { most_bytes } else { (most_bytes / SMALLEST_SHARE).max(1) };
        Self { pipeline, least_bytes, most_bytes, fold_length }
    }

    /// A strip's temporaries are about as large as what the chain reads and gives.
    fn bytes(&self) -> Expr {
        let operands = self.pipeline.inputs.iter().chain([self.pipeline.tile()]);
        Expr::sum(operands.map(Window::whole_bytes)).max(self.least_bytes).min(self.most_bytes)
    }

    pub fn is_worthwhile(&self) -> Expr {
        let is_natural = |scalar: &Expr| [scalar.ge(0u32), scalar.lt(Pipeline::LARGEST_OFFSET)];
        let huge_bytes = self.bytes().times(LEAST_STRIPS).min(LEAST_LARGEST_STRIPS * self.most_bytes);
        let is_huge = self.pipeline.temporary_bytes().ge(huge_bytes);
        all_of([is_huge].into_iter().chain(self.pipeline.offsets().flat_map(is_natural)))
    }

    pub fn reason(&self) -> String {
        let Self { least_bytes, most_bytes, .. } = self;
        let parts = if self.fold_length.is_some() { "parts of rows" } else { "whole rows" };
        let bytes = if least_bytes == most_bytes {
            format!("about {most_bytes} bytes")
        } else {
            format!("about as much memory as the inputs, from {least_bytes} to {most_bytes} bytes")
        };
        format!("a strip has {parts} and takes {bytes}")
    }

    pub(super) fn lengths(&self) -> Lengths {
        let pipeline = self.pipeline;
        let axes_to_cut = axes_to_cut(pipeline);
        let mut tile: Vec<Expr> = pipeline.tile().axes.iter().map(|axis| axis.size.clone()).collect();
        for &axis in &axes_to_cut {
            tile[axis] = 1u32.into();
        }
        let row_bytes = pipeline.window_bytes(&tile).max(1u32);
        let Some(length) = &self.fold_length else {
            return Lengths { axes: self.share_out(&axes_to_cut, self.bytes().div(row_bytes)), columns: None };
        };

        // A fold's rows are all that runs in parallel, so a strip has as many as it can.
        let element_bytes = row_bytes.div(length.max(1u32)).max(1u32);
        let room = self.bytes().div(element_bytes);
        let narrowest = floor_power_of_two((self.least_bytes / TALLEST_ASPECT).isqrt().clamp(2, QUANTUM.into()) as u32);
        let axes = self.share_out(&axes_to_cut, room.div(length.min(narrowest).max(1u32)));
        let rows = Expr::product(axes.iter().map(|(_, length)| length));
        let columns = room.div(rows.max(1u32)).div(narrowest).max(1u32).times(narrowest);
        Lengths { axes, columns: Some(columns) }
    }

    /// Lengths along some axes that come to about `rows` in all.
    fn share_out(&self, axes: &[usize], mut rows: Expr) -> Vec<(usize, Expr)> {
        let mut lengths = Vec::new();
        for &axis in axes.iter().rev() {
            let size = self.pipeline.tile().axes[axis].size.max(1u32);
            let even = size.div_ceil(size.div_ceil(rows.max(1u32)).max(1u32));
            let mut length = even.clone();
            if lengths.is_empty() {
                length = even.div_ceil(QUANTUM).times(QUANTUM).min(even.times(2u32));
            }
            lengths.insert(0, (axis, length.max(1u32)));
            rows = rows.div(size);
        }
        lengths
    }
}
