//! Scans or filters a range as if nothing came before it. On a CPU, a filter then needs no prefixes at all.
//!
//! There, every value is stored at the end of those kept so far, and the end moves only past kept ones. So nothing
//! branches on the verdicts. That end is never beyond the element's own position, so the stores stay within as many
//! places as there are elements. Where eight lanes can be permuted at once, a table has the order for each set of them:
//!
//! ```c
//! set = bits of keep;
//! vstore8(shuffle(values, orders[set]), 0, out + count);
//! count += popcount(set);
//! ```

use super::kernel::{ScanKernel, Stepping};
use crate::ScalarType::U32;
use crate::kernel::{Buffer, Intrinsic, Reg, Storage};
use crate::lower::body::{Context, Emitter};
use crate::lower::memory::permute;
use crate::lower::ranges::scan;
use crate::lower::simd::VectorSteps;
use crate::lower::values::{Interval, Members, Region};
use crate::{Prim, Scalar};

/// The lanes that one permutation packs.
const PERMUTED_LANES: u32 = 8;
/// The bits of a lane's number in an order.
const LANE_BITS: u32 = 4;

/// Emits other work, which is to run before each step's stores.
pub(super) type Interleave<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>);

/// Writes the results of a range from the start of `outputs` on, and gives its total.
pub(super) fn scan_alone<'k>(
    kernel: &ScanKernel<'k>,
    emitter: &mut Emitter<'k>,
    range: Interval<'k>,
    outputs: &[Region<'k>],
    interleave: Interleave<'_, 'k>,
) -> Members<'k> {
    let builder = emitter.builder;
    if let (Stepping::Simd(factors), true) = (kernel.stepping, kernel.is_filter()) {
        return vec![compact(kernel, emitter, VectorSteps::new(builder, factors), range, outputs, interleave).into()];
    }
    // A prefix goes to its element's index, and a kept value to its rank.
    let shift = if kernel.is_filter() { builder.index(0) } else { -range.start };
    let outputs = Vec::from_iter(outputs.iter().map(|output| output.starting_at(&shift.into())));
    let carry = kernel.new_carry(emitter);
    scan(
        emitter,
        &*kernel.stepping.mapping(builder),
        kernel.part(range),
        &carry,
        &mut |emitter, context, positions| kernel.operands_at(emitter, context, positions),
        &mut |emitter, batch, before| {
            interleave(emitter);
            kernel.write_batch(emitter, batch, before, &outputs);
        },
    );
    carry.get(emitter)
}

/// Packs the kept values of a range, and gives their count.
fn compact<'k>(
    kernel: &ScanKernel<'k>,
    emitter: &mut Emitter<'k>,
    steps: VectorSteps<'k>,
    range: Interval<'k>,
    outputs: &[Region<'k>],
    interleave: Interleave<'_, 'k>,
) -> Reg<'k> {
    let builder = emitter.builder;
    let vector = steps.factors.vector;
    let can_permute = vector >= PERMUTED_LANES && emitter.variant.machine.shuffles_eight_lanes();
    let orders = can_permute.then(|| builder.buffer("orders", U32, Storage::Constant(orders()), false, None));
    let count = builder.var("kept", builder.index(0));
    steps.for_each_in_order(emitter, &Context::scalar(), kernel.part(range), &mut |emitter, context, step| {
        let results = kernel.results_at(emitter, context, &step.indices);
        interleave(emitter);
        for position in 0..step.positions {
            let keep = results[0].at(position).splat(vector);
            let columns = Vec::from_iter(
                outputs
                    .iter()
                    .zip(&results[1..])
                    .map(|(output, values)| Column { output, values: values.at(position) }),
            );
            match (&step.in_range, orders) {
                (None, Some(orders)) => count.set(append_by_permuting(&columns, keep, count.get(), orders)),
                (None, None) => {
                    count.set(append_each(&columns, count.get(), 0..vector, |lane| keep.to(U32).lane(lane)))
                }
                (Some(in_range), _) => {
                    for lane in 0..vector {
                        builder.when(in_range.at(position).lane(lane), || {
                            count
                                .set(append_each(&columns, count.get(), lane..lane + 1, |lane| keep.lane(lane).to(U32)))
                        });
                    }
                }
            }
        }
    });
    count.get()
}

/// A vector of one of the filter's values.
#[derive(Clone, Copy)]
struct Column<'a, 'k> {
    output: &'a Region<'k>,
    values: Reg<'k>,
}

impl<'k> Column<'_, 'k> {
    fn store(&self, at: Reg<'k>, value: Reg<'k>) {
        self.output.buffer.store(self.output.origin.at(0) + at, value);
    }
}

/// Appends some lanes one by one, and gives the new count. `kept` gives 1 for a lane that is kept, and else 0.
fn append_each<'k>(
    columns: &[Column<'_, 'k>],
    mut count: Reg<'k>,
    lanes: std::ops::Range<u32>,
    kept: impl Fn(u32) -> Reg<'k>,
) -> Reg<'k> {
    for lane in lanes {
        for column in columns {
            column.store(count, column.values.lane(lane));
        }
        count = (count + kept(lane).to(count.ty())).opaque();
    }
    count
}

/// Appends the kept lanes of a whole vector, and gives the new count. Values wider than a word still go one by one.
fn append_by_permuting<'k>(
    columns: &[Column<'_, 'k>],
    keep: Reg<'k>,
    mut count: Reg<'k>,
    orders: Buffer<'k>,
) -> Reg<'k> {
    let builder = keep.builder;
    let verdicts = builder.intrinsic(Intrinsic::MaskBits, &[keep], U32.into());
    let (narrow, wide): (Vec<Column<'_, 'k>>, Vec<Column<'_, 'k>>) =
        columns.iter().partition(|column| column.values.scalar().bytes() <= U32.bytes());
    append_each(&wide, count, 0..keep.width(), |lane| (verdicts >> lane) & 1);

    let shifts = builder.iota(PERMUTED_LANES).to(U32) * LANE_BITS;
    for first in (0..keep.width()).step_by(PERMUTED_LANES as usize) {
        let set = (verdicts >> first) & ((1 << PERMUTED_LANES) - 1);
        let order = (orders.load(set.to(count.ty())) >> shifts) & (PERMUTED_LANES - 1);
        for column in &narrow {
            let lanes = Vec::from_iter((first..first + PERMUTED_LANES).map(|lane| column.values.lane(lane)));
            column.store(count, permute(builder.pack(&lanes), order));
        }
        count = (count + set.unary(Prim::Popcount).to(count.ty())).opaque();
    }
    count
}

/// For each set of kept lanes, their numbers in order, from the lowest bits up.
fn orders() -> Vec<Scalar> {
    let order = |set: u32| {
        let kept = (0..PERMUTED_LANES).rev().filter(|lane| set >> lane & 1 == 1);
        kept.fold(0, |later, lane| later << LANE_BITS | lane)
    };
    (0..1 << PERMUTED_LANES).map(|set| order(set).into()).collect()
}
