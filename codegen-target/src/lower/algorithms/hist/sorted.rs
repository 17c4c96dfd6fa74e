//! A `hist` with any operator and any number of bins: the elements are sorted by bin, and each run is combined.
//!
//! The runs are combined by a segmented reduction in levels. A work-item takes one chunk of the sorted records. It adds
//! each run that starts inside the chunk to its bin, which no other work-item does. The chunk's first run may have
//! started earlier, so its total is a record of the next level, which is shorter by the length of a chunk:
//!
//! ```c
//! for (each record of the chunk) {
//!   total += x;
//!   if (its run ends here) {
//!     if (it is the chunk's first run, and there are several chunks) heads[chunk] = (bin, total);
//!     else result[bin] += total;
//!     total = 0;
//!   }
//! }
//! ```
//!
//! A long run is thereby summed as a tree, which keeps a float sum accurate.

use super::elements::{bin_count, clamped_bins, operands};
use super::operator::{combine, combine_into, neutral};
use crate::ScalarType::U32;
use crate::host_ir::{Expr, Step};
use crate::kernel::Reg;
use crate::lower::algorithms::keyed::{
    Columns, Elements, Key, Producer, RadixPlan, RecordVar, Records, dispatch_for_each, host_bit_length, radix_sort,
};
use crate::lower::body::Emitter;
use crate::lower::values::Unrolled;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{RadixSort, Traversal};

/// The records that a work-item combines. A guess: more would leave a GPU idle, and fewer would add levels.
const CHUNK: u32 = 16;

pub(super) fn lower(variant: &VariantBuilder<'_>, traversal: Traversal, radix: RadixSort) {
    let stage = variant.spec.stage();
    let outputs = Columns::outputs(variant);
    let allocate = |len: &Expr| Columns::temporary(variant, [U32].into_iter().chain(outputs.types()), len);

    // The bin past the last, which dropped elements have, is sorted too.
    let spare = allocate(&stage.elements());
    let unsorted = allocate(&stage.elements());
    let plan = RadixPlan::new(variant, traversal, radix, Key(U32), &host_bit_length(&stage.bins()));
    let level = radix_sort(&plan, &BinnedOperands(&unsorted), &unsorted, [&spare, &unsorted]);
    dispatch_for_each(variant, traversal, &stage.bins(), |emitter, bin| {
        outputs.open(emitter, "result", true).store(bin, &neutral(emitter));
    });

    let len_variable = variant.variable(stage.elements());
    let len = Expr::Scalar(len_variable);
    let chunks = len.div_ceil(CHUNK);
    let heads = allocate(&chunks);
    let next_heads = allocate(&chunks);
    variant.repeat(|| {
        dispatch_for_each(variant, traversal, &chunks, |emitter, chunk| {
            let records = level.open(emitter, "from", false);
            let heads = heads.open(emitter, "heads", true);
            let outputs = outputs.open(emitter, "result", true);
            Level { records, heads, outputs, len: emitter.builder.size("len", &len) }.combine_runs(emitter, chunk);
        });
        variant.step(Step::break_if(chunks.lt(2u32)));
        variant.step(Step::Let(len_variable, chunks.clone()));
        level.point_at(variant, &heads);
        heads.point_at(variant, &next_heads);
        next_heads.point_at(variant, &level);
    });
}

/// Records of each element's bin and operand.
struct BinnedOperands<'a>(&'a Columns);

impl Producer for BinnedOperands<'_> {
    fn is_needed(&self) -> bool {
        true
    }

    fn open<'k>(&self, emitter: &Emitter<'k>) -> Records<'k> {
        self.0.open(emitter, "made", true)
    }

    fn produce<'k>(&self, emitter: &Emitter<'k>, to: &Records<'k>, elements: &Elements<'k>) -> Unrolled<'k> {
        let bins = clamped_bins(emitter, elements).to(U32);
        elements.store(emitter, to, &[vec![bins.clone()], operands(emitter, elements)].concat());
        bins
    }
}

/// One level of the segmented reduction, inside its kernel.
struct Level<'k> {
    records: Records<'k>,
    /// The records of the next level.
    heads: Records<'k>,
    outputs: Records<'k>,
    len: Reg<'k>,
}

impl<'k> Level<'k> {
    fn combine_runs(&self, emitter: &mut Emitter<'k>, chunk: Reg<'k>) {
        let builder = emitter.builder;
        let bin_of = |at: Reg<'k>| self.records.keys().load(at);
        let bins = bin_count(emitter).to(U32);
        let start = chunk * CHUNK;
        let end = (start + CHUNK).min(self.len);
        let empty = neutral(emitter);
        let total = RecordVar::new("total", &empty);
        builder.for_range(start, end, |at| {
            let record = self.records.load(at);
            let bin = record[0];
            let is_kept = bin.lt(bins);
            builder.when(is_kept, || total.set(&combine(emitter, &total.get(), &record[1..])));

            let ends_run = (at + 1).equals(end) | !bin_of((at + 1).min(end - 1)).equals(bin);
            builder.when(ends_run, || {
                let is_head = bin.equals(bin_of(start)) & self.len.gt(CHUNK);
                builder.if_else(
                    is_head,
                    || self.heads.store(chunk, &[vec![bin], total.get()].concat()),
                    || {
                        builder.when(is_kept, || {
                            combine_into(emitter, &self.outputs, bin.to(builder.index_ty()), &total.get())
                        })
                    },
                );
                total.set(&empty);
            });
        });
    }
}
