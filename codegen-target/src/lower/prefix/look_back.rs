//! One pass on a GPU whose groups may wait for each other. Each group scans one batch.
//!
//! The totals form a fixed tree whose nodes have a warp's worth of children. What precedes a batch is, on each level,
//! the earlier siblings of its ancestor, and one warp gathers each level. The last batch under a node posts the node's
//! total. Unlike a look-back to the nearest finished prefix, this groups the operands the same way on every run.

use super::mailbox::Slots;
use super::{Prefix, factors};
use crate::kernel::Reg;
use crate::lower::body::Running;
use crate::lower::job::Job;

/// Enough for a million batches with warps of 32.
const LEVELS: u32 = 4;

pub(super) fn lower(job: &Job<'_>) {
    let (len, span, warp) = (job.spec.stage().elements(), factors(job).span(), job.machine.lane_width);
    let bits = warp.ilog2();
    let batches = job.bind(len.div_ceil(span));
    let parents = job.bind(batches.div_ceil(warp));
    let slots = Slots::new(job, job.bind(batches.plus(parents.times(LEVELS - 1))));

    job.dispatch("", job.table.group, &batches, |emitter, _| {
        let (builder, prefix) = (emitter.builder, Prefix::new(emitter));
        let (scanner, operator, lane) = (prefix.scanner, prefix.scanner.operator, prefix.scanner.lane);
        let (mailbox, ticket) =
            (slots.open(emitter, operator.types(emitter)), builder.local("ticket", builder.index_ty(), 1u32));
        if job.repeats_groups() {
            builder.barrier();
        }
        builder.when(lane.equals(0), || ticket.store(builder.index(0), mailbox.ticket()));
        builder.barrier();
        let number = ticket.load(builder.index(0));
        let batch =
            scanner.batch(emitter, number * span, prefix.scanner.len, &mut |emitter, at| prefix.elements(emitter, at));

        let (batches, parents) = (builder.size("batches", &batches), builder.size("parents", &parents));
        let ancestor = |level: Reg<'_>| number >> (builder.value(level.id) * bits);
        let slot = |level: Reg<'_>| {
            let level = builder.value(level.id);
            level.min(1) * batches + (level - 1).max(0) * parents + ancestor(level)
        };
        let closes = |level: u32| ((number + 1) & ((1 << (level * bits).min(30)) - 1)).equals(0) & lane.equals(0);
        builder.when(lane.equals(0), || mailbox.post(number, &batch.total));
        let copies = scanner.factors.tile() as usize;
        let staged = (job.table.stage > 0).then(|| emitter.shaped(copies, 1, |e| prefix.stage_kept(e, &batch)));

        let ((level, sibling), gathered) = (lane.div_rem(warp), emitter.board(&batch.total, LEVELS));
        builder.when(level.lt(LEVELS), || {
            let (rank, total) = (ancestor(level) & (warp - 1), Running::new(emitter, &operator.neutral(emitter)));
            builder.when(sibling.lt(rank), || {
                builder.repeat(|| {
                    let (is_full, value) = mailbox.peek(slot(level) - rank + sibling);
                    total.set(&value);
                    builder.break_if(is_full);
                })
            });
            let (_, earlier) = scanner.scan_warp(emitter, total.get());
            builder.when(sibling.equals(0), || gathered.put(level, &earlier));
            // The next batches need this at once, so it does not wait for the other levels.
            builder.when(closes(1), || {
                mailbox.post(slot(builder.index(1)), &operator.combine(emitter, &earlier, &batch.total))
            });
        });
        builder.barrier();
        let mut before = gathered.get(builder.index(0));
        for level in 1..LEVELS {
            builder.when(closes(level) & builder.constant(level > 1), || {
                mailbox.post(slot(builder.index(level)), &operator.combine(emitter, &before, &batch.total))
            });
            before = operator.combine(emitter, &gathered.get(builder.index(level)), &before);
        }
        match staged {
            Some(staged) => prefix.copy_kept(emitter, &staged, batch.total[0].at(0), before[0].at(0)),
            None => emitter.shaped(copies, 1, |emitter| prefix.drain(emitter, &batch, &before)),
        }
        if prefix.is_filter() {
            let total = operator.combine(emitter, &before, &batch.total);
            prefix.report(emitter, (number + 1).equals(batches), &total);
        }
    });
}
