//! A `hist` in which each group has tables in local memory. It is a GPU's algorithm for bins that fit there.
//!
//! Several *replicas* of the table spread out the work-items that meet in a bin. The replicas are interleaved, so that
//! neighbouring work-items use different banks:
//!
//! ```c
//! clear the tables;
//! barrier();
//! for (each of the group's elements) atomic_add(&table[bin * replicas + local_id % replicas], x);
//! barrier();
//! for (each bin, across the group) parts[group][bin] = the sum over its replicas;
//! // A second kernel merges the parts.
//! ```
//!
//! With a replica for each work-item, no atomics are needed. If the operator rounds, a group hands its tables in after
//! so few elements that no bin's sum grows long. With few replicas such rounds would be too short to pay for clearing
//! the tables, so totals also move up by [`Lot`] to one more table.

use super::atomic::AtomicTable;
use super::elements::{Kept, bin_count, for_each_kept};
use super::lottery::Lot;
use super::operator::{combine, combine_into, fold_few, neutral};
use super::parts::{OpenParts, Parts, is_plural};
use crate::ScalarType::Bool;
use crate::kernel::Reg;
use crate::lower::algorithms::keyed::{Record, Records, Share, Walk, across_group};
use crate::lower::body::Emitter;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{LocalTables, Replicas, Traversal};

pub(super) fn lower(variant: &VariantBuilder<'_>, traversal: Traversal, replicas: Replicas, slots: u32) {
    let problem = variant.problem();
    let plan = LocalTables::new(&problem, traversal, replicas, slots, &|value| variant.bind(value));
    let cells = if plan.is_shared { problem.cells() } else { None };
    let most_bins = match replicas {
        Replicas::Exactly(count) => slots.div_ceil(count),
        Replicas::AsManyAsFit => slots,
    };
    let rounds = variant.bind(plan.grid.rounds());
    let parts = Parts::new(variant, traversal, plan.grid.groups.clone(), variant.spec.stage().bins(), &rounds, None);

    Walk { traversal, grid: &plan.grid }.dispatch(variant, |emitter, share| {
        let builder = emitter.builder;
        let open_parts = parts.open(emitter);
        let bins = bin_count(emitter);
        let replicas = builder.size("replicas", &plan.replicas);
        let slots = match &cells {
            Some(cells) => Slots::Shared(AtomicTable::local(builder, cells, slots)),
            None => Slots::Own(Records::local(builder, "table", &parts.outputs, slots)),
        };
        let mut upper = None;
        if let (Some(cells), Some(draws_lots)) = (&cells, &plan.draws_lots) {
            let table = AtomicTable::local(builder, cells, most_bins);
            upper = Some(UpperTable { table, is_used: builder.host("lots", draws_lots, Bool.into()) });
        }
        let tables = GroupTables { slots, upper, bins, replicas };

        tables.clear(emitter);
        builder.barrier();
        let replica = builder.local_id() & (replicas - 1);
        share.for_each(emitter, &mut |emitter, elements| {
            for_each_kept(emitter, elements, |emitter, kept| tables.add(emitter, replica, kept));
        });
        builder.barrier();
        across_group(variant, bins, |bin| {
            let total = tables.total(emitter, traversal, replica, bin);
            hand_in(emitter, &open_parts, share, builder.size("rounds", &rounds), bin, &total);
        });
        variant.release_local_memory(builder);
    });
    parts.merge(is_plural(&parts.count.times(rounds)));
}

/// Adds a group's total of one round to its part.
fn hand_in<'k>(
    emitter: &mut Emitter<'k>,
    parts: &OpenParts<'_, 'k>,
    share: &Share<'_, 'k>,
    rounds: Reg<'k>,
    bin: Reg<'k>,
    total: &[Reg<'k>],
) {
    let builder = emitter.builder;
    builder.when(rounds.equals(1), || parts.deliver(share.group, bin, total));
    builder.when(rounds.gt(1), || {
        let at = share.group * bin_count(emitter) + bin;
        builder.if_else(share.round.equals(0), || parts.bins.set(at, total), || parts.bins.add(emitter, at, total));
        builder.when((share.round + 1).equals(rounds), || parts.bins.settle(emitter, at));
    });
}

/// A group's tables.
struct GroupTables<'a, 'k> {
    slots: Slots<'a, 'k>,
    upper: Option<UpperTable<'a, 'k>>,
    bins: Reg<'k>,
    /// A power of two.
    replicas: Reg<'k>,
}

/// Each replica of each bin.
enum Slots<'a, 'k> {
    /// Each work-item has a replica to itself.
    Own(Records<'k>),
    Shared(AtomicTable<'a, 'k>),
}

/// The table that totals move up to by lot. It has no replicas.
struct UpperTable<'a, 'k> {
    table: AtomicTable<'a, 'k>,
    /// Whether this call has so few replicas that lots are drawn.
    is_used: Reg<'k>,
}

impl<'k> GroupTables<'_, 'k> {
    fn clear(&self, emitter: &Emitter<'k>) {
        let empty = neutral(emitter);
        across_group(emitter.variant, self.bins * self.replicas, |slot| match &self.slots {
            Slots::Own(records) => records.store(slot, &empty),
            Slots::Shared(table) => table.store(slot, &empty),
        });
        if let Some(upper) = &self.upper {
            across_group(emitter.variant, self.bins, |bin| upper.table.store(bin, &empty));
        }
    }

    fn add(&self, emitter: &mut Emitter<'k>, replica: Reg<'k>, element: &Kept<'k>) {
        let slot = element.bin * self.replicas + replica;
        let table = match &self.slots {
            Slots::Own(records) => return combine_into(emitter, records, slot, &element.operand),
            Slots::Shared(table) => table,
        };
        table.update(emitter, slot, &element.operand);
        if let Some(upper) = &self.upper {
            let moves_up = upper.is_used & Lot::of(element.index).empties_first_table();
            emitter.builder.when(moves_up, || table.move_to(emitter, slot, &upper.table, element.bin));
        }
    }

    /// All that a bin has taken. Each work-item starts at its own replica, so that neighbours read different banks.
    fn total(&self, emitter: &mut Emitter<'k>, traversal: Traversal, own_replica: Reg<'k>, bin: Reg<'k>) -> Record<'k> {
        let total = fold_few(emitter, traversal, self.replicas, |iteration| {
            let slot = bin * self.replicas + ((iteration + own_replica) & (self.replicas - 1));
            match &self.slots {
                Slots::Own(records) => records.load(slot),
                Slots::Shared(table) => table.load(slot),
            }
        });
        match &self.upper {
            Some(upper) => combine(emitter, &upper.table.load(bin), &total),
            None => total,
        }
    }
}
