//! Packs a filter's kept values on a CPU, with no branch on the verdicts.
//!
//! Every value is stored at the end of those kept so far, and the end moves only past kept ones. That end is never
//! beyond the element's own position, so the stores stay within as many places as there are elements.

use super::Prefix;
use crate::Prim;
use crate::Scalar;
use crate::ScalarType::{Bool, F32, U32};
use crate::kernel::{Buffer, Intrinsic, Reg, Storage};
use crate::lower::body::{Emitter, Region};

/// The lanes that one shuffle packs.
const LANES: u32 = 8;

/// For each set of kept lanes, their numbers in order, four bits each.
fn orders() -> Vec<Scalar> {
    let order = |set: u32| (0..LANES).rev().filter(|lane| set >> lane & 1 == 1).fold(0, |rest, lane| rest << 4 | lane);
    (0..1 << LANES).map(|set| order(set).into()).collect()
}

/// The lanes of `values` in the order that `order` names.
fn shuffled<'k>(values: Reg<'k>, order: Reg<'k>) -> Reg<'k> {
    let ty = values.ty();
    let words = if ty.scalar == Bool { values } else { values.bits_as(ty.scalar.unsigned()) }.to(U32).splat(LANES);
    let moved = words.bits_as(F32).permute(order).bits_as(U32);
    if ty.scalar == Bool { moved } else { moved.to(ty.scalar.unsigned()).bits_as(ty.scalar) }.to(ty).splat(LANES)
}

/// Appends the kept lanes of one vector of each value, and gives the new count.
fn append<'k>(
    orders: Option<Buffer<'k>>,
    regions: &[Region<'k>],
    keep: Reg<'k>,
    values: &[Reg<'k>],
    mut count: Reg<'k>,
) -> Reg<'k> {
    let (builder, index) = (keep.builder, count.ty());
    let store = |region: &Region<'k>, at: Reg<'k>, value: Reg<'k>| region.buffer.store(region.origin.at(0) + at, value);
    let is_shuffled = |value: Reg<'k>| orders.is_some() && value.scalar().bytes() <= 4;
    let verdicts = orders.map(|_| builder.intrinsic(Intrinsic::MaskBits, &[keep], U32.into()));
    let ones = keep.to(U32);
    let mut rank = count;
    for lane in 0..keep.width() {
        let singly = regions.iter().zip(values).filter(|(_, value)| !is_shuffled(**value));
        singly.for_each(|(region, value)| store(region, rank, value.lane(lane)));
        rank = (rank + verdicts.map_or(ones.lane(lane), |bits| (bits >> lane) & 1).to(index)).opaque();
    }
    let Some((orders, verdicts)) = orders.zip(verdicts) else { return rank };
    let nibbles = builder.iota(LANES).to(U32) * 4;
    for first in (0..keep.width()).step_by(LANES as usize) {
        let set = (verdicts >> first) & ((1 << LANES) - 1);
        let order = (orders.load(set.to(index)) >> nibbles) & (LANES - 1);
        for (region, value) in regions.iter().zip(values).filter(|(_, value)| is_shuffled(**value)) {
            let part = builder.pack(&(first..first + LANES).map(|lane| value.lane(lane)).collect::<Vec<_>>());
            store(region, count, shuffled(part, order));
        }
        count = (count + set.unary(Prim::Popcount).to(index)).opaque();
    }
    count
}

impl<'k> Prefix<'k> {
    /// Packs the kept values of a range into `regions`, and gives their count. `between` runs before each step's stores.
    pub(super) fn compact(
        &self,
        emitter: &mut Emitter<'k>,
        bounds: [Reg<'k>; 2],
        regions: &[Region<'k>],
        between: &mut dyn FnMut(&mut Emitter<'k>),
    ) -> Reg<'k> {
        let (builder, vector) = (emitter.builder, self.scanner.factors.vector);
        let shuffles = vector >= LANES && emitter.job.machine.shuffles_eight_lanes();
        let orders = shuffles.then(|| builder.buffer("orders", U32, Storage::Constant(orders()), false, None));
        let count = builder.var("kept", builder.index(0));
        self.scanner.vectors(emitter, bounds, &mut |emitter, positions, copies, in_range| {
            let results = Self::results(emitter, &positions);
            between(emitter);
            for copy in 0..copies as usize {
                let keep = results[0].at(copy).splat(vector);
                let values: Vec<Reg<'k>> = results[1..].iter().map(|value| value.at(copy)).collect();
                let Some(in_range) = &in_range else {
                    count.set(append(orders, regions, keep, &values, count.get()));
                    continue;
                };
                for lane in 0..vector {
                    let values: Vec<Reg<'k>> = values.iter().map(|value| value.lane(lane)).collect();
                    builder.when(in_range.at(copy).lane(lane), || {
                        count.set(append(None, regions, keep.lane(lane), &values, count.get()))
                    });
                }
            }
        });
        count.get()
    }
}
