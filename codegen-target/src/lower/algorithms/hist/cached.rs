//! A `hist` with more bins than local memory holds: atomics on global memory, behind a group's direct-mapped cache.
//!
//! The first bin to reach a slot keeps it. A frequent bin is likely to come early, so skewed data does not queue at one
//! global address:
//!
//! ```c
//! for (each of the group's elements) {
//!   slot = hash(bin);
//!   if (owners[slot] is this bin, or can be swapped from FREE to it) atomic_add(&cache[slot], x);
//!   else atomic_add(&table[bin], x);
//! }
//! barrier();
//! for (each slot that has an owner) atomic_add(&table[owners[slot]], cache[slot]);
//! ```
//!
//! One kernel before it clears the table. An operator that rounds has two more global tables, to which totals move up
//! by [`Lot`]. One kernel after it sums those, and unpacks the members that the results' own memory could not hold.

use super::atomic::AtomicTable;
use super::elements::{Kept, for_each_kept};
use super::lottery::{GOLDEN_MULTIPLIER, Lot};
use super::operator::{combine, neutral};
use crate::ScalarType::U32;
use crate::analysis::Cell;
use crate::kernel::{Atomic, Buffer, Reg};
use crate::lower::algorithms::keyed::{Column, Columns, Walk, across_group, dispatch_for_each};
use crate::lower::body::Emitter;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{Traversal, cached_hist_grid};

/// The owner of a slot that no bin has reached.
const FREE: u32 = u32::MAX;

pub(super) fn lower(variant: &VariantBuilder<'_>, traversal: Traversal, slots: u32) {
    let cached = Cached::new(variant, traversal);
    cached.clear();
    cached.fill(slots);
    cached.finish();
}

/// The tables in global memory, each with an array for each cell.
struct Cached<'a> {
    variant: &'a VariantBuilder<'a>,
    traversal: Traversal,
    cells: Vec<Cell>,
    outputs: Columns,
    first: Columns,
    upper: Option<[Columns; 2]>,
}

/// The result whose memory can hold a cell's words, if there is one.
fn result_holding(cell: &Cell) -> Option<usize> {
    match cell.members[..] {
        [(member, scalar, _)] if scalar.bytes() >= cell.word.bytes() => Some(member),
        _ => None,
    }
}

impl<'a> Cached<'a> {
    fn new(variant: &'a VariantBuilder<'a>, traversal: Traversal) -> Self {
        let problem = variant.problem();
        let cells = problem.cells().expect("a cached `hist` is legal only if atomics can update its bins");
        let outputs = Columns::outputs(variant);
        let temporary = |cell: &Cell| {
            let [_, words] = cell.words();
            Column::temporary(variant, cell.word, &variant.spec.stage().bins().times(words))
        };
        let in_result_if_possible = |cell: &Cell| match result_holding(cell) {
            Some(result) => Column { scalar: cell.word, array: outputs.0[result].array.clone() },
            None => temporary(cell),
        };
        let first = Columns(cells.iter().map(in_result_if_possible).collect());
        let upper_table = || Columns(cells.iter().map(temporary).collect());
        let upper = problem.sink_rounds().then(|| [upper_table(), upper_table()]);
        Self { variant, traversal, cells, outputs, first, upper }
    }

    fn open<'k>(&self, emitter: &Emitter<'k>) -> GlobalTables<'_, 'k> {
        let is_big_endian = self.variant.machine.big_endian;
        let open = |table: &Columns| AtomicTable::global(&self.cells, table.open(emitter, "bins", true), is_big_endian);
        GlobalTables { first: open(&self.first), upper: self.upper.as_ref().map(|upper| upper.each_ref().map(open)) }
    }

    fn clear(&self) {
        dispatch_for_each(self.variant, self.traversal, &self.variant.spec.stage().bins(), |emitter, bin| {
            let GlobalTables { first, upper } = self.open(emitter);
            let empty = neutral(emitter);
            first.store(bin, &empty);
            for table in upper.iter().flatten() {
                table.store(bin, &empty);
            }
        });
    }

    fn fill(&self, slots: u32) {
        let Self { variant, traversal, .. } = *self;
        let grid = cached_hist_grid(&variant.problem(), traversal, slots, &|value| variant.bind(value));
        Walk { traversal, grid: &grid }.dispatch(variant, |emitter, share| {
            let builder = emitter.builder;
            let global = self.open(emitter);
            let empty = neutral(emitter);
            let table = AtomicTable::local(builder, &self.cells, slots);
            let cache = Cache { table, owners: builder.local("owners", U32, slots), slots };
            across_group(variant, builder.index(slots), |slot| {
                cache.owners.store(slot, builder.number(U32, FREE));
                cache.table.store(slot, &empty);
            });
            builder.barrier();

            share.for_each(emitter, &mut |emitter, elements| {
                for_each_kept(emitter, elements, |emitter, kept| cache.add(emitter, &global, kept));
            });
            builder.barrier();

            across_group(variant, builder.index(slots), |slot| {
                let owner = cache.owners.load(slot);
                builder.when(!owner.equals(FREE), || {
                    let bin = owner.to(builder.index_ty());
                    global.first.update(emitter, bin, &cache.table.load(slot));
                    // A frequent bin gets a total from every group of every round, so these draw lots too.
                    let giver =
                        share.round.to(U32) * builder.size("groups", &grid.groups).to(U32) + share.group.to(U32);
                    global.move_up(emitter, Lot::of(giver * slots + slot.to(U32)), &global.first, bin, bin);
                });
            });
            variant.release_local_memory(builder);
        });
    }

    /// Adds a kernel, if one is needed, that sums the tables and stores the members that are not in the results yet.
    fn finish(&self) {
        let mut packed_members = Vec::new();
        for cell in self.cells.iter().filter(|cell| result_holding(cell).is_none()) {
            packed_members.extend(cell.members.iter().map(|&(member, ..)| member));
        }
        if packed_members.is_empty() && self.upper.is_none() {
            return;
        }
        dispatch_for_each(self.variant, self.traversal, &self.variant.spec.stage().bins(), |emitter, bin| {
            let GlobalTables { first, upper } = self.open(emitter);
            let mut total = first.load(bin);
            if let Some(upper) = &upper {
                for table in upper {
                    total = combine(emitter, &table.load(bin), &total);
                }
                first.store(bin, &total);
            }
            let outputs = self.outputs.open(emitter, "result", true);
            for &member in &packed_members {
                outputs.0[member].store(bin, total[member]);
            }
        });
    }
}

/// The tables in global memory, inside a kernel.
struct GlobalTables<'a, 'k> {
    first: AtomicTable<'a, 'k>,
    upper: Option<[AtomicTable<'a, 'k>; 2]>,
}

impl<'k> GlobalTables<'_, 'k> {
    /// If the lot says so, moves what `table` holds at `at` up to the bin's place in the upper tables.
    fn move_up(&self, emitter: &mut Emitter<'k>, lot: Lot<'k>, table: &AtomicTable<'_, 'k>, at: Reg<'k>, bin: Reg<'k>) {
        let builder = emitter.builder;
        let Some([second, third]) = &self.upper else { return };
        builder.when(lot.empties_first_table(), || {
            table.move_to(emitter, at, second, bin);
            builder.when(lot.empties_second_table(), || second.move_to(emitter, bin, third, bin));
        });
    }
}

/// A group's cache.
struct Cache<'a, 'k> {
    table: AtomicTable<'a, 'k>,
    /// The bin that each slot holds.
    owners: Buffer<'k>,
    /// A power of two.
    slots: u32,
}

impl<'k> Cache<'_, 'k> {
    fn add(&self, emitter: &mut Emitter<'k>, global: &GlobalTables<'_, 'k>, element: &Kept<'k>) {
        let builder = emitter.builder;
        let tag = element.bin.to(U32);
        let slot = ((tag * GOLDEN_MULTIPLIER) >> (u32::BITS - self.slots.ilog2())).to(builder.index_ty());
        // Most slots are soon taken, and a load costs less than a swap that fails.
        let seen = self.owners.atomic(Atomic::Load, slot, &[]);
        let earlier_owner =
            builder.choose(seen.equals(FREE), || self.owners.atomic(Atomic::Swap, slot, &[seen, tag]), || seen);

        let lot = Lot::of(element.index);
        let mut add_to = |table: &AtomicTable<'_, 'k>, at: Reg<'k>| {
            table.update(emitter, at, &element.operand);
            global.move_up(emitter, lot, table, at, element.bin);
        };
        let (on_hit, ()) = builder.fragment(|| add_to(&self.table, slot));
        let (on_miss, ()) = builder.fragment(|| add_to(&global.first, element.bin));
        builder.branch(earlier_owner.equals(tag) | earlier_owner.equals(FREE), on_hit, Some(on_miss));
    }
}
