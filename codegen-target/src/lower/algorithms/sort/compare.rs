//! Sorts a few keys in one kernel, by comparison counting (Knuth, *The Art of Computer Programming*, volume 3, 5.2).
//!
//! An element's place is the number of keys that go before it. That is quadratic work, but it fills a GPU and needs no
//! second launch. Each group has all the keys in local memory, and ranks a few elements. The work-items that share an
//! element each compare it with one slice of the keys:
//!
//! ```c
//! for (each element, across the group) keys[at] = its key;
//! barrier();
//! for (each key of the slice) rank += at < own ? keys[at] <= keys[own] : keys[at] < keys[own];
//! atomic_add(&ranks[lane], rank);
//! barrier();
//! if (slice == 0) result[ranks[lane]] = body(own);
//! ```

use super::layout::Layout;
use crate::Prim;
use crate::ScalarType::U32;
use crate::kernel::Atomic;
use crate::lower::algorithms::keyed::{Elements, across_group, even_part};
use crate::lower::values::Interval;

/// The elements that a group ranks. With one for each lane of a warp, the whole warp reads the same key at once.
const MOST_RANKED_BY_GROUP: u32 = 32;
/// The loop over the keys is unrolled this many times, so that its loads overlap.
const KEYS_IN_FLIGHT: u32 = 16;

pub(super) fn sort(layout: &Layout<'_>, most_keys: u32) {
    let Layout { variant, traversal, key, .. } = *layout;
    let len = variant.spec.stage().elements();
    let ranked_by_group = traversal.group().min(MOST_RANKED_BY_GROUP);
    let slices = traversal.group() / ranked_by_group;
    variant.dispatch(&len.div_ceil(ranked_by_group), |emitter, group| {
        let builder = emitter.builder;
        let len = builder.size("len", &len);
        let (slice, lane) = builder.local_id().div_rem(ranked_by_group);
        let keys = builder.local("keys", key.word(), most_keys);
        let ranks = builder.local("ranks", U32, ranked_by_group);
        across_group(variant, len, |at| {
            let element = Elements::compute_one(emitter, at);
            keys.store(at, key.ordered(layout.key_bits(&element).at(0)));
        });
        builder.when(slice.equals(0), || ranks.store(lane, builder.number(U32, 0)));
        builder.barrier();

        let own = (group * ranked_by_group + lane).opaque();
        let own_key = keys.load(own.min(len - 1));
        let rank = builder.var("rank", builder.number(U32, 0));
        let count_keys = |start, end, goes_before: Prim| {
            builder.for_unrolled(start, end, Some(KEYS_IN_FLIGHT), |at| {
                rank.set(rank.get() + keys.load(at).binary(goes_before, own_key).to(U32));
            });
        };
        // Of equal keys, the earlier ones go before.
        let Interval { start, end } = even_part(len, slice, builder.index(slices));
        let middle = own.max(start).min(end);
        count_keys(start, middle, Prim::Le);
        count_keys(middle, end, Prim::Lt);
        ranks.atomic(Atomic::Combine(Prim::Add), lane, &[rank.get()]);
        builder.barrier();

        builder.when(slice.equals(0) & own.lt(len), || {
            let element = Elements::compute_one(emitter, own);
            let outputs = layout.outputs.open(emitter, "result", true);
            outputs.store(ranks.load(lane).to(builder.index_ty()), &element.record(&element.results[1..], 0));
        });
        variant.release_local_memory(builder);
    });
}
