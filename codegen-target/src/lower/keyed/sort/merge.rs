//! A merge sort in which no work-item does more than one binary search, so that a watchdog never finds it long.
//!
//! Each pass merges neighbouring sorted runs. A record's new place is its place in its own run plus the number of
//! records in the other run that go before it. It needs no local memory and runs in groups of any size, but it does
//! far more work than a radix sort, so it is only the last resort.

use crate::Prim;
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Key, Records, Rotation};
use crate::lower::keyed::walk;

/// Sorts `source` into `home`. The source may share memory with `spare`.
pub(super) fn sort(job: &Job<'_>, key: Key, source: &Columns, home: &Columns, spare: &Columns) {
    let len = job.spec.stage().elements();
    // An odd number of passes ends at home. One pass too many only copies.
    let bits = Expr::from(i64::BITS).binary(Prim::Sub, Expr::prim(Prim::Clz, vec![len.clone()]));
    let passes = job.bind(bits.binary(Prim::Or, 1u32));
    let rotation = Rotation::new(job, source, [home, spare]);
    job.count_up(&passes, |pass| {
        let width = job.bind(Expr::from(1u32).binary(Prim::Shl, pass).min(&len));
        walk::for_each(job, "merge", &len, |emitter, at| {
            let builder = emitter.builder;
            let from = rotation.from.open(emitter, "from", false);
            let place = merged_place(key, &from, at, builder.size("width", &width), builder.size("len", &len));
            rotation.to.open(emitter, "to", true).put(place, &from.get(at));
        });
        rotation.advance(job);
    });
}

/// Where the record at `at` goes when runs of `width` are merged in pairs.
fn merged_place<'k>(key: Key, records: &Records<'k>, at: Reg<'k>, width: Reg<'k>, len: Reg<'k>) -> Reg<'k> {
    let builder = at.builder;
    let (run, in_run) = at.div_rem(width);
    let start = (at - in_run).opaque();
    let is_left = (run & 1).equals(0);
    let other = is_left.select(start + width.min(len - start), start - width);
    let own = key.ordered(records.key(at));
    let before = builder.var("before", builder.index(0));
    let limit = builder.var("limit", width.min(len - other));
    builder.repeat(|| {
        let low = before.get();
        let high = limit.get();
        builder.break_if(low.ge(high));
        let middle = low + ((high - low) >> 1);
        let seen = key.ordered(records.key(other + middle));
        // Of equal keys, those of the left run stay first.
        let goes_before = seen.lt(own) | (seen.equals(own) & !is_left);
        before.set(goes_before.select(middle + 1, low));
        limit.set(goes_before.select(high, middle));
    });
    start.min(other) + in_run + before.get()
}
