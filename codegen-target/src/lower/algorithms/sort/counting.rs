//! The loops of a counting sort by one work-item, with counters that no other touches.

use crate::kernel::{Buffer, Reg, Var};
use crate::lower::values::Interval;

/// The records that are read before the first of them is counted or stored.
const RECORDS_IN_BATCH: u32 = 4;
/// The scan of the counters is unrolled this many times, since its body is as short as the loop's own overhead.
const COUNTERS_IN_BATCH: u32 = 4;

/// `counters[at]++`.
pub(super) fn post_increment<'k>(counters: Buffer<'k>, at: Reg<'k>) -> Reg<'k> {
    let old = counters.load(at);
    counters.store(at, old + 1);
    old
}

/// Visits a range in order. `read` runs for several indices before `apply` does, so that loads pass stores.
pub(super) fn for_each_in_batches<'k, T>(range: Interval<'k>, read: impl Fn(Reg<'k>) -> T, apply: impl Fn(T)) {
    let Interval { start, end } = range;
    let builder = start.builder;
    let batches = (end - start).div_rem(RECORDS_IN_BATCH).0;
    builder.for_unrolled(builder.index(0), batches, Some(1), |batch| {
        let items: Vec<T> = (0..RECORDS_IN_BATCH).map(|at| read(start + batch * RECORDS_IN_BATCH + at)).collect();
        for item in items {
            apply(item);
        }
    });
    builder.for_unrolled(start + batches * RECORDS_IN_BATCH, end, Some(1), |at| apply(read(at)));
}

/// For each index of a range, increments the counter that `counter_of` names.
pub(super) fn count<'k>(counters: Buffer<'k>, range: Interval<'k>, counter_of: impl Fn(Reg<'k>) -> Reg<'k>) {
    for_each_in_batches(range, counter_of, |counter| {
        post_increment(counters, counter);
    });
}

/// One step of an exclusive scan: the run that a counter has counted starts at `next`, which moves past it.
pub(super) fn replace_count_by_place<'k>(counters: Buffer<'k>, at: Reg<'k>, next: Var<'k>) {
    let place = next.get();
    let count = counters.load(at);
    counters.store(at, place);
    next.set(place + count);
}

/// Turns adjacent counts into the places where their runs start, the first at `first_place`.
pub(super) fn scan_counts<'k>(counters: Buffer<'k>, range: Interval<'k>, first_place: Reg<'k>) {
    let builder = first_place.builder;
    let next = builder.var("next", first_place);
    builder
        .for_unrolled(range.start, range.end, Some(COUNTERS_IN_BATCH), |at| replace_count_by_place(counters, at, next));
}
