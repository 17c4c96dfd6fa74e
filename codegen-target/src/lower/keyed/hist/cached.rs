//! A `hist` with more bins than local memory holds: atomics on global memory, behind a small table in each group.
//!
//! The first bin to reach a slot keeps it. A frequent bin is likely to be early, so skewed data does not queue at one
//! global address. An operator that rounds has two more global tables, which totals move up to by [`Lot`].

use super::atomic::Cells;
use super::lottery::{Lot, SPREAD};
use super::{combine, for_kept, neutral, rounds};
use crate::ScalarType::U32;
use crate::analysis::Cell;
use crate::kernel::{Atomic, Reg};
use crate::lower::body::Emitter;
use crate::lower::job::Job;
use crate::lower::keyed::columns::Columns;
use crate::lower::keyed::walk::{self, Walk, across_group, busy_groups};

const FREE: u32 = u32::MAX;

/// Whether a cell's words can be the result's own memory.
fn is_in_place(cell: &Cell) -> bool {
    matches!(cell.members[..], [(_, scalar, _)] if scalar.bytes() >= cell.word.bytes())
}

/// The words of the tables in global memory.
struct Words {
    cells: Vec<Cell>,
    first: Columns,
    upper: Option<[Columns; 2]>,
}

/// Those tables inside a kernel.
struct Global<'a, 'k> {
    first: Cells<'a, 'k>,
    upper: Option<[Cells<'a, 'k>; 2]>,
}

impl Words {
    fn new(job: &Job<'_>, outputs: &Columns) -> Self {
        let cells = job.problem().cells().expect("the table was checked");
        let table = |may_be_result: bool| {
            let mut columns = Vec::new();
            for cell in &cells {
                let len = job.spec.stage().bins().times(cell.words()[1]);
                let array = if may_be_result && is_in_place(cell) {
                    outputs.0[cell.members[0].0].1.clone()
                } else {
                    job.temporary(cell.word, len)
                };
                columns.push((cell.word, array));
            }
            Columns(columns)
        };
        let first = table(true);
        let upper = rounds(job).then(|| [table(false), table(false)]);
        Self { cells, first, upper }
    }

    fn open<'k>(&self, emitter: &Emitter<'k>) -> Global<'_, 'k> {
        let big_endian = emitter.job.machine.big_endian;
        let open = |words: &Columns| Cells::global(&self.cells, words.open(emitter, "bins", true), big_endian);
        Global { first: open(&self.first), upper: self.upper.as_ref().map(|upper| upper.each_ref().map(open)) }
    }
}

impl<'k> Global<'_, 'k> {
    /// If the lot says so, moves what `table` holds at `at` up to the bin's place in the upper tables.
    fn move_up(&self, emitter: &mut Emitter<'k>, lot: Lot<'k>, table: &Cells<'_, 'k>, at: Reg<'k>, bin: Reg<'k>) {
        let builder = emitter.builder;
        let Some([second, third]) = &self.upper else { return };
        builder.when(lot.moves_first(), || {
            table.move_to(emitter, at, second, bin);
            builder.when(lot.moves_second(), || second.move_to(emitter, bin, third, bin));
        });
    }
}

pub(super) fn lower(job: &Job<'_>) {
    let outputs = Columns::outputs(job);
    let words = Words::new(job, &outputs);
    walk::for_each(job, "fill", &job.spec.stage().bins(), |emitter, bin| {
        let global = words.open(emitter);
        for table in [&global.first].into_iter().chain(global.upper.iter().flatten()) {
            table.put(bin, &neutral(emitter));
        }
    });
    count(job, &words);
    finish(job, &words, &outputs);
}

fn count(job: &Job<'_>, words: &Words) {
    let slots = job.table.binning.slots;
    let elements = job.spec.stage().elements();
    let most = elements.div(slots).min(2 * busy_groups(job)).max(elements.div_ceil(1u32 << 30));
    let walk = Walk::new(job, most);
    walk.dispatch(job, "", |emitter, share| {
        let builder = emitter.builder;
        let global = words.open(emitter);
        let empty = neutral(emitter);
        let local = Cells::local(builder, &words.cells, slots);
        let owners = builder.local("owners", U32, slots);
        across_group(job, builder.index(slots), |slot| {
            owners.store(slot, builder.number(U32, FREE));
            local.put(slot, &empty);
        });
        builder.barrier();
        share.visit(emitter, &mut |emitter, index, results| {
            for_kept(emitter, index, &results, |emitter, element| {
                let name = element.bin.to(U32);
                let slot = ((name * SPREAD) >> (32 - slots.ilog2())).to(builder.index_ty());
                let seen = owners.atomic(Atomic::Load, slot, &[]);
                let owner =
                    builder.choose(seen.equals(FREE), || owners.atomic(Atomic::Swap, slot, &[seen, name]), || seen);
                let lot = Lot::of(element.index);
                let mut update = |table, at| {
                    builder
                        .fragment(|| {
                            Cells::update(table, emitter, at, element.members);
                            global.move_up(emitter, lot, table, at, element.bin);
                        })
                        .0
                };
                let near = update(&local, slot);
                let far = update(&global.first, element.bin);
                builder.branch(owner.equals(name) | owner.equals(FREE), near, Some(far));
            });
        });
        builder.barrier();
        across_group(job, builder.index(slots), |slot| {
            let owner = owners.load(slot);
            builder.when(!owner.equals(FREE), || {
                let bin = owner.to(builder.index_ty());
                global.first.update(emitter, bin, &local.get(slot));
                // A frequent bin gets a total from every group of every round.
                let giver = share.round.to(U32) * builder.size("groups", &walk.groups).to(U32) + share.group.to(U32);
                global.move_up(emitter, Lot::of(giver * slots + slot.to(U32)), &global.first, bin, bin);
            });
        });
        job.end_turn(builder);
    });
}

/// Adds a kernel, if one is needed, that sums the tables and stores the members that are not in the results yet.
fn finish(job: &Job<'_>, words: &Words, outputs: &Columns) {
    let moved = words.cells.iter().filter(|cell| !is_in_place(cell));
    let moved: Vec<usize> = moved.flat_map(|cell| &cell.members).map(|member| member.0).collect();
    if moved.is_empty() && words.upper.is_none() {
        return;
    }
    walk::for_each(job, "unpack", &job.spec.stage().bins(), |emitter, bin| {
        let global = words.open(emitter);
        let mut total = global.first.get(bin);
        if let Some(upper) = &global.upper {
            for table in upper {
                total = combine(emitter, &table.get(bin), &total);
            }
            global.first.put(bin, &total);
        }
        let outputs = outputs.open(emitter, "result", true);
        for &member in &moved {
            outputs.0[member].store(bin, total[member]);
        }
    });
}
