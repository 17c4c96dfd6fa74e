//! The partial histograms that work-items or groups leave in global memory, and the kernel that merges them.
//!
//! A single part is stored straight into the result, and the merge is launched with no groups. Otherwise a GPU's group
//! takes a few adjacent bins, with several lanes for each:
//!
//! ```c
//! for (part = lane; part < parts; part += lanes) total += tables[part][bin];
//! totals[lane][column] = total;
//! barrier();
//! if (lane == 0) result[bin] = the sum of its column;
//! ```

use super::blocked::{Bins, Tables};
use super::elements::bin_count;
use super::operator::{combine, fold_few, fold_many};
use crate::ScalarType::F32;
use crate::host_ir::Expr;
use crate::kernel::{Builder, Reg};
use crate::lower::algorithms::keyed::{Columns, Record, RecordVar, Records, dispatch_for_each};
use crate::lower::body::Emitter;
use crate::lower::variant::VariantBuilder;
use crate::schedule::Traversal;

/// The adjacent bins that a group merges. Of 4-byte bins, they fill a GPU's smallest transaction.
const MERGED_BINS: u32 = 8;
/// With this many lanes to merge a bin, none has so many parts that it needs blocked summation.
const AMPLE_LANES: u32 = 32;
/// The vectors of bins that a CPU's work-item merges. A guess: enough to pay for starting it.
const VECTORS_PER_THREAD: u32 = 1 << 10;

pub(super) struct Parts<'a> {
    variant: &'a VariantBuilder<'a>,
    traversal: Traversal,
    pub count: Expr,
    /// The distance between two parts' first bins.
    pub stride: Expr,
    pub tables: Tables,
    pub outputs: Columns,
}

/// The parts and the result, inside the kernel that fills the parts.
pub(super) struct OpenParts<'a, 'k> {
    parts: &'a Parts<'a>,
    pub bins: Bins<'k>,
    outputs: Records<'k>,
}

/// 1 if a positive count is above 1, and else 0.
pub(super) fn is_plural(count: &Expr) -> Expr {
    count.plus(-1i64).min(1u32)
}

impl<'a> Parts<'a> {
    /// Parts in which no bin takes more than `most_operands`. With a `pitch`, a bin's members are interleaved.
    pub fn new(
        variant: &'a VariantBuilder<'a>,
        traversal: Traversal,
        count: Expr,
        stride: Expr,
        most_operands: &Expr,
        pitch: Option<u32>,
    ) -> Self {
        let tables = Tables::new(variant, &variant.bind(count.times(&stride)), most_operands, pitch);
        Self { variant, traversal, count, stride, tables, outputs: Columns::outputs(variant) }
    }

    pub fn open<'k>(&self, emitter: &Emitter<'k>) -> OpenParts<'_, 'k> {
        OpenParts { parts: self, bins: self.tables.open(emitter), outputs: self.outputs.open(emitter, "result", true) }
    }

    pub fn is_single<'k>(&self, builder: &'k Builder) -> Reg<'k> {
        builder.size("parts", &self.count).equals(1)
    }

    /// Where a part's bins start.
    pub fn start_of<'k>(&self, part: Reg<'k>) -> Reg<'k> {
        part * part.builder.size("stride", &self.stride)
    }

    /// Adds the kernel that merges the parts. It runs only if `is_needed` is 1 rather than 0.
    pub fn merge(&self, is_needed: Expr) {
        let merged_bins = self.variant.spec.stage().bins().times(is_needed);
        let work_items = self.traversal.group();
        if work_items.is_power_of_two() && work_items > MERGED_BINS {
            return self.merge_with_lanes(&merged_bins, work_items / MERGED_BINS);
        }
        dispatch_for_each(self.variant, self.traversal, &merged_bins, |emitter, bin| {
            let total = self.fold_parts(emitter, bin, emitter.builder.index(0), 1);
            self.outputs.open(emitter, "result", true).store(bin, &total);
        });
    }

    /// The same with a CPU's vectors, for a built-in operator, and parts that are too few to need blocked summation.
    pub fn merge_in_vectors(&self, is_needed: Expr) {
        let width = self.variant.machine.vector(F32).elements;
        let merged_bins = self.variant.spec.stage().bins().times(is_needed);
        self.variant.dispatch(&merged_bins.div_ceil(VECTORS_PER_THREAD * width), |emitter, thread| {
            let builder = emitter.builder;
            let tables = self.tables.totals.open(emitter, false);
            let outputs = self.outputs.open(emitter, "result", true);
            let start = thread * (VECTORS_PER_THREAD * width);
            let end = (start + VECTORS_PER_THREAD * width).min(bin_count(emitter));
            // The tables are padded to whole vectors, but the result is not.
            builder.for_unrolled(builder.index(0), (end - start).div_ceil(width), Some(1), |vector| {
                let first = start + vector * width;
                let total = RecordVar::new("total", &tables.load_vector(emitter, first, width));
                builder.for_unrolled(builder.index(1), builder.size("parts", &self.count), Some(1), |part| {
                    let other = tables.load_vector(emitter, self.start_of(part) + first, width);
                    total.set(&combine(emitter, &total.get(), &other));
                });
                let total = total.get();
                let store_each_lane = || {
                    let lanes = Records(total.iter().map(|it| builder.private("lanes", it.scalar(), width)).collect());
                    lanes.store(builder.index(0), &total);
                    builder.for_scalars(first, end, |bin| outputs.store(bin, &lanes.load(bin - first)));
                };
                builder.if_else((first + width).le(end), || outputs.store(first, &total), store_each_lane);
            });
        });
    }

    fn merge_with_lanes(&self, merged_bins: &Expr, lanes: u32) {
        self.variant.dispatch(&merged_bins.div_ceil(MERGED_BINS), |emitter, group| {
            let builder = emitter.builder;
            let own = builder.local_id();
            let bins = bin_count(emitter);
            let (lane, column) = own.div_rem(MERGED_BINS);
            let bin = group * MERGED_BINS + column;
            let totals = Records::local(builder, "totals", &self.outputs, lanes * MERGED_BINS);
            totals.store(own, &self.fold_parts(emitter, bin.min(bins - 1), lane, lanes));
            builder.barrier();
            builder.when(lane.equals(0) & bin.lt(bins), || {
                let total = fold_few(emitter, self.traversal, builder.index(lanes), |lane| {
                    totals.load(lane * MERGED_BINS + column)
                });
                self.outputs.open(emitter, "result", true).store(bin, &total);
            });
            self.variant.release_local_memory(builder);
        });
    }

    /// Combines a bin of the parts that fall to one of `lanes`.
    fn fold_parts<'k>(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, lane: Reg<'k>, lanes: u32) -> Record<'k> {
        let builder = emitter.builder;
        let tables = self.tables.totals.open(emitter, false);
        let count = (builder.size("parts", &self.count) - lane).div_ceil(lanes);
        let total_of = |iteration: Reg<'k>| tables.load(self.start_of(lane + iteration * lanes) + bin);
        if lanes < AMPLE_LANES {
            fold_many(emitter, self.traversal, count, total_of)
        } else {
            fold_few(emitter, self.traversal, count, total_of)
        }
    }
}

impl<'k> OpenParts<'_, 'k> {
    /// Stores a part's total for a bin. That of a single part is the result.
    pub fn deliver(&self, part: Reg<'k>, bin: Reg<'k>, total: &[Reg<'k>]) {
        let builder = bin.builder;
        let at = self.parts.start_of(part) + bin;
        builder.if_else(
            self.parts.is_single(builder),
            || self.outputs.store(bin, total),
            || self.bins.totals.store(at, total),
        );
    }
}
