//! Shares plain loops among work-items: those over bins, records and counters, which are neither tiled nor peeled.

use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::values::Interval;
use crate::lower::variant::VariantBuilder;
use crate::schedule::Traversal;

/// The indices that a CPU's work-item takes in [`dispatch_for_each`]. A guess: enough to pay for starting it.
const INDICES_PER_THREAD: u32 = 1 << 12;

/// One of `parts` adjacent ranges that make up `0..len`, and whose lengths differ by at most 1.
pub(crate) fn even_part<'k>(len: Reg<'k>, part: Reg<'k>, parts: Reg<'k>) -> Interval<'k> {
    let (least_len, longer_parts) = len.div_rem(parts);
    let start_of = |part: Reg<'k>| (part * least_len + part.min(longer_parts)).opaque();
    Interval { start: start_of(part), end: start_of(part + 1) }
}

/// The number of this work-item among those of all groups.
pub(crate) fn work_item_number<'k>(variant: &VariantBuilder<'_>, group: Reg<'k>) -> Reg<'k> {
    match variant.conventions.group {
        1 => group,
        work_items => (group * work_items + group.builder.local_id()).opaque(),
    }
}

/// Shares `0..len` among a group's work-items, so that neighbours have adjacent indices.
pub(crate) fn across_group<'k>(variant: &VariantBuilder<'_>, len: Reg<'k>, emit_index: impl FnOnce(Reg<'k>)) {
    let builder = len.builder;
    let work_items = variant.conventions.group;
    let own = builder.local_id();
    builder.times((len - own).div_ceil(work_items), |iteration| emit_index(own + iteration * work_items));
}

/// Adds a kernel that visits each index below `len`.
pub(crate) fn dispatch_for_each(
    variant: &VariantBuilder<'_>,
    traversal: Traversal,
    len: &Expr,
    emit_index: impl for<'k> FnOnce(&mut Emitter<'k>, Reg<'k>),
) {
    match traversal {
        Traversal::Simd(_) => variant.dispatch(&len.div_ceil(INDICES_PER_THREAD), |emitter, thread| {
            let builder = emitter.builder;
            let start = thread * INDICES_PER_THREAD;
            let end = (start + INDICES_PER_THREAD).min(builder.size("len", len));
            builder.for_range(start, end, |at| emit_index(emitter, at));
        }),
        Traversal::Simt { group: work_items, .. } => variant.dispatch(&len.div_ceil(work_items), |emitter, group| {
            let builder = emitter.builder;
            let len = builder.size("len", len);
            let at = work_item_number(variant, group);
            builder.when(at.lt(len), || emit_index(emitter, at));
        }),
    }
}
