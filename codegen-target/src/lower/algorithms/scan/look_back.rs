//! One pass on a GPU whose groups may wait for each other. Each group scans one batch.
//!
//! This is Merrill and Garland's "Single-pass Parallel Prefix Scan with Decoupled Look-back" (2016), made deterministic.
//! They look back to the nearest finished prefix, which groups floats differently on each run. Here the totals form a
//! fixed tree whose nodes have a warp's worth of children. What precedes a batch is, on each level, the earlier siblings
//! of its ancestor. The last batch under a node posts that node's total.
//!
//! ```text
//! number = draw a ticket; scan batch `number`; post its total
//! warp `level`, for each level:    wait for the earlier siblings of the ancestor on that level, and combine them
//! barrier
//! before = the combination of all levels; post the total of each node that this batch closes
//! write the results
//! ```

use super::kernel::{ScanKernel, Stepping};
use super::mailbox::{Mailbox, MailboxArray};
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::collectives::LocalScratch;
use crate::lower::simt::LaneSteps;
use crate::lower::values::{Interval, Members, MembersVar, Unrolled};
use crate::lower::variant::VariantBuilder;
use crate::schedule::{BATCH_NUMBER_BITS, LOOK_BACK_LEVELS, LookBackTree, SimtScan};

pub(super) fn lower(variant: &VariantBuilder<'_>, schedule: &SimtScan) {
    let SimtScan { factors, packs_kept, .. } = *schedule;
    let tree = LookBackTree::new(&variant.problem(), factors, &|value| variant.bind(value));
    let mailbox = MailboxArray::new(variant, tree.slots.clone());

    variant.dispatch(&tree.batches, |emitter, _| {
        let builder = emitter.builder;
        let kernel = ScanKernel::new(emitter, Stepping::Simt { factors, packs_kept });
        let mailbox = mailbox.open(emitter, kernel.operator);
        let number = draw_group_ticket(emitter, &kernel, &mailbox);
        let batch = LaneSteps::new(kernel.lanes, factors).scan_batch(
            emitter,
            &Context::scalar(),
            kernel.part(Interval { start: number * factors.span(), end: kernel.len }),
            kernel.operator,
            &mut |emitter, context, positions| kernel.operands_at(emitter, context, positions),
        );
        builder.when(kernel.is_leader(), || mailbox.post(number, &batch.total));
        // Packing needs nothing from other groups, so it fills the wait for them.
        let packed = kernel.pack_kept(emitter, &batch);

        let batches = builder.size("batches", &tree.batches);
        let parents = builder.size("parents", &tree.parents);
        let leaf =
            Leaf { kernel: &kernel, mailbox: &mailbox, number, batches, parents, fan: variant.machine.lane_width };
        let before = leaf.look_back(emitter, &batch.total);
        match packed {
            Some(packed) => {
                let outputs = Vec::from_iter(kernel.outputs.iter().map(|output| output.starting_at(&before[0])));
                kernel.copy_packed(&batch, &packed, &outputs);
            }
            None => kernel.write_batch(emitter, &batch, &before, &kernel.outputs),
        }
        let total = kernel.operator.combine(emitter, &Context::scalar(), &before, &batch.total);
        kernel.write_count(emitter, (number + 1).equals(batches), &total);
    });
}

/// Draws one ticket for the whole group.
fn draw_group_ticket<'k>(emitter: &Emitter<'k>, kernel: &ScanKernel<'k>, mailbox: &Mailbox<'k>) -> Reg<'k> {
    let builder = emitter.builder;
    let ticket = builder.local("ticket", builder.index_ty(), 1u32);
    emitter.variant.release_local_memory(builder);
    builder.when(kernel.is_leader(), || ticket.store(builder.index(0), mailbox.draw_ticket()));
    builder.barrier();
    ticket.load(builder.index(0))
}

/// A batch's place in the tree of totals.
struct Leaf<'a, 'k> {
    kernel: &'a ScanKernel<'k>,
    mailbox: &'a Mailbox<'k>,
    number: Reg<'k>,
    /// The slots of level 0, and those of each higher level.
    batches: Reg<'k>,
    parents: Reg<'k>,
    /// The children of a node: the lanes of a warp.
    fan: u32,
}

impl<'k> Leaf<'_, 'k> {
    /// The number of its ancestor among the nodes of a level.
    fn ancestor(&self, level: Reg<'k>) -> Reg<'k> {
        self.number >> (level * self.fan.ilog2())
    }

    fn slot_of_ancestor(&self, level: Reg<'k>) -> Reg<'k> {
        level.min(1) * self.batches + (level - 1).max(0) * self.parents + self.ancestor(level)
    }

    /// Gives the combination of all earlier batches, and posts the totals of the nodes that this one closes.
    fn look_back(&self, emitter: &mut Emitter<'k>, own_total: &[Unrolled<'k>]) -> Members<'k> {
        let builder = emitter.builder;
        let (level, sibling) = self.kernel.lanes.own.div_rem(self.fan);
        let levels = LocalScratch::new(own_total, 1, LOOK_BACK_LEVELS);
        builder.when(level.lt(LOOK_BACK_LEVELS), || {
            let earlier = self.wait_for_earlier_siblings(emitter, level, sibling);
            builder.when(sibling.equals(0), || levels.store(level, &earlier));
            // The next batches need the parent at once, so it does not wait for the other levels.
            self.post_if_last_under(emitter, 1, &earlier, own_total);
        });
        builder.barrier();

        let mut before = levels.load(builder.index(0));
        for level in 1..LOOK_BACK_LEVELS {
            if level > 1 {
                self.post_if_last_under(emitter, level, &before, own_total);
            }
            before =
                self.kernel.operator.combine(emitter, &Context::scalar(), &levels.load(builder.index(level)), &before);
        }
        before
    }

    /// The combination of the earlier siblings of the ancestor on a level. Each lane of a warp waits for one sibling.
    fn wait_for_earlier_siblings(&self, emitter: &mut Emitter<'k>, level: Reg<'k>, sibling: Reg<'k>) -> Members<'k> {
        let builder = emitter.builder;
        let operator = self.kernel.operator;
        let earlier_siblings = self.ancestor(level) & (self.fan - 1);
        let total = MembersVar::new("total", &operator.neutral(emitter), 1, 1);
        builder.when(sibling.lt(earlier_siblings), || {
            builder.repeat(|| {
                let peek = self.mailbox.peek(self.slot_of_ancestor(level) - earlier_siblings + sibling);
                total.set(&peek.total);
                builder.break_if(peek.is_full);
            })
        });
        self.kernel.lanes.scan_warp(emitter, &Context::scalar(), operator, total.get()).total
    }

    /// Posts the total of the ancestor on a level, if this is its last batch. `before` is the rest of that total.
    fn post_if_last_under(
        &self,
        emitter: &mut Emitter<'k>,
        level: u32,
        before: &[Unrolled<'k>],
        own_total: &[Unrolled<'k>],
    ) {
        let builder = emitter.builder;
        let batches_under_node = 1 << (level * self.fan.ilog2()).min(BATCH_NUMBER_BITS);
        let is_last = ((self.number + 1) & (batches_under_node - 1)).equals(0);
        builder.when(is_last & self.kernel.is_leader(), || {
            let total = self.kernel.operator.combine(emitter, &Context::scalar(), before, own_total);
            self.mailbox.post(self.slot_of_ancestor(builder.index(level)), &total);
        });
    }
}
