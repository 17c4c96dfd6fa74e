//! A `hist` with more bins than local memory holds: atomics on global memory, behind a small table in each group.
//!
//! The first bin to reach a slot keeps it. A frequent bin is likely to be early, so skewed data does not queue at one
//! global address.

use super::atomic::Cells;
use super::{for_kept, neutral};
use crate::ScalarType::U32;
use crate::form::Cell;
use crate::lower::body::Emitter;
use crate::lower::job::Job;
use crate::lower::keyed::columns::Columns;
use crate::lower::keyed::walk::{self, Walk, across_group, busy_groups};
use crate::tree::Atomic;

const FREE: u32 = u32::MAX;
/// An odd number near 2^32 over the golden ratio, whose multiples spread any stride of bins over the slots.
const SPREAD: u32 = 0x9e37_79b1;

pub(super) fn lower(job: &Job<'_>) {
    let (cells, outputs) = (job.problem().cells().expect("the table was checked"), Columns::outputs(job));
    let (bins, slots) = (job.form.bins(), job.table.binning.slots);
    let is_in_place = |cell: &Cell| matches!(cell.members[..], [(_, scalar, _)] if scalar.bytes() >= cell.word.bytes());
    let words = |cell: &Cell| {
        let len = bins.times(cell.words()[1]);
        job.assume_narrow(&len);
        (
            cell.word,
            if is_in_place(cell) { outputs.0[cell.members[0].0].1.clone() } else { job.temporary(cell.word, len) },
        )
    };
    let words = Columns(cells.iter().map(words).collect());
    fn open<'a, 'k>(emitter: &Emitter<'k>, cells: &'a [Cell], words: &Columns) -> Cells<'a, 'k> {
        Cells::global(cells, words.open(emitter, "bins", true), emitter.job.machine.big_endian)
    }
    walk::for_each(job, "fill", &bins, |emitter, bin| open(emitter, &cells, &words).put(bin, &neutral(emitter)));

    let elements = job.form.elements();
    let most = elements.over(slots).at_most(2 * busy_groups(job)).at_least(elements.over_up(1u32 << 30));
    let walk = Walk::new(job, most);
    job.dispatch("", job.table.group, &walk.groups, |emitter, group| {
        let (k, global, empty) = (emitter.k, open(emitter, &cells, &words), neutral(emitter));
        let (local, owners) = (Cells::local(k, &cells, slots), k.local("owners", U32, slots));
        across_group(job, k.index(slots), |slot| {
            owners.store(slot, k.number(U32, FREE));
            local.put(slot, &empty);
        });
        k.barrier();
        walk.emit(emitter, group, &mut |emitter, _, results| {
            for_kept(emitter, &results, |emitter, bin, members| {
                let name = bin.to(U32);
                let slot = ((name * SPREAD) >> (32 - slots.ilog2())).to(k.index_ty());
                let seen = owners.atomic(Atomic::Load, slot, &[]);
                let owner = k.choose(seen.equals(FREE), || owners.atomic(Atomic::Swap, slot, &[seen, name]), || seen);
                let near = k.fragment(|| local.update(emitter, slot, members)).0;
                let far = k.fragment(|| global.update(emitter, bin, members)).0;
                k.branch(owner.equals(name) | owner.equals(FREE), near, Some(far));
            });
        });
        k.barrier();
        across_group(job, k.index(slots), |slot| {
            let owner = owners.load(slot);
            k.when(!owner.equals(FREE), || global.update(emitter, owner.to(k.index_ty()), &local.get(slot)));
        });
        job.end_turn(k);
    });

    let moved: Vec<usize> =
        cells.iter().filter(|cell| !is_in_place(cell)).flat_map(|cell| &cell.members).map(|member| member.0).collect();
    if !moved.is_empty() {
        walk::for_each(job, "unpack", &bins, |emitter, bin| {
            let (members, outputs) = (open(emitter, &cells, &words).get(bin), outputs.open(emitter, "result", true));
            moved.iter().for_each(|&member| outputs.0[member].store(bin, members[member]));
        });
    }
}
