//! A merge sort in which no work-item does more than one binary search, so that a watchdog never finds it long.
//!
//! Each pass merges neighbouring sorted runs by ranking, as in Satish, Harris and Garland, "Designing Efficient Sorting
//! Algorithms for Manycore GPUs" (2009):
//!
//! ```c
//! to[start of the pair of runs + place in its own run + records of the other run that go before it] = from[at];
//! ```
//!
//! It needs no local memory and runs in groups of any size. But it does far more work than a radix sort, so it is only
//! the last resort.

use super::layout::{Layout, Places};
use crate::Prim;
use crate::host_ir::Expr;
use crate::kernel::{Buffer, Reg};
use crate::lower::algorithms::keyed::{Columns, Key, Rotation, dispatch_for_each, host_bit_length};

/// Sorts `source` into the home columns. The source may share memory with the spare ones.
pub(super) fn sort(layout: &Layout<'_>, source: &Columns, places: &Places) {
    let Layout { variant, traversal, key, .. } = *layout;
    let len = variant.spec.stage().elements();
    // An odd number of passes ends at home. One pass too many only copies.
    let passes = variant.bind(host_bit_length(&len).binary(Prim::Or, 1u32));
    let rotation = Rotation::new(variant, source, [&places.home, &places.spare]);
    variant.count_up(&passes, |pass| {
        let width = variant.bind(Expr::from(1u32).binary(Prim::Shl, pass).min(&len));
        dispatch_for_each(variant, traversal, &len, |emitter, at| {
            let builder = emitter.builder;
            let from = rotation.from.open(emitter, "from", false);
            let place = merged_place(key, from.keys(), at, builder.size("width", &width), builder.size("len", &len));
            rotation.to.open(emitter, "to", true).store(place, &from.load(at));
        });
        rotation.advance(variant);
    });
}

/// Where the record at `at` goes when runs of `width` are merged in pairs.
fn merged_place<'k>(key: Key, keys: Buffer<'k>, at: Reg<'k>, width: Reg<'k>, len: Reg<'k>) -> Reg<'k> {
    let builder = at.builder;
    let (run, in_run) = at.div_rem(width);
    let own_start = (at - in_run).opaque();
    let is_left = (run & 1).equals(0);
    let other_start = is_left.select(own_start + width.min(len - own_start), own_start - width);
    let own_key = key.ordered(keys.load(at));

    // The number of the other run's records that go before it lies in `least..=most`.
    let least = builder.var("before", builder.index(0));
    let most = builder.var("limit", width.min(len - other_start));
    builder.repeat(|| {
        let low = least.get();
        let high = most.get();
        builder.break_if(low.ge(high));
        let middle = low + ((high - low) >> 1);
        let seen = key.ordered(keys.load(other_start + middle));
        // Of equal keys, those of the left run stay first.
        let goes_before = seen.lt(own_key) | (seen.equals(own_key) & !is_left);
        least.set(goes_before.select(middle + 1, low));
        most.set(goes_before.select(high, middle));
    });
    own_start.min(other_start) + in_run + least.get()
}
