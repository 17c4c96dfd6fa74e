//! A `hist` in parts: each work-item or group fills tables of its own, and a second kernel merges them.

use super::atomic::Cells;
use super::{Members, add_to, as_stored, bins_of, combine, combiner, fold, for_kept, neutral};
use crate::lower::body::Emitter;
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Records};
use crate::lower::keyed::walk::{self, Walk, across_group, busy_groups, item, scalars};
use crate::plan::Expr;
use crate::tree::X;

/// Keeps a table's first bins out of the cache lines, and the cache sets, of the table before.
const PADDING: u32 = 16;
/// A group is worth having for this many elements in each work-item, and a second launch for four times as many.
const LEAST_ELEMENTS: u32 = 32;
/// The adjacent bins that a group merges.
const MERGED_BINS: u32 = 8;

/// The tables of the parts.
struct Parts<'a> {
    job: &'a Job<'a>,
    count: Expr,
    /// The distance between two parts' first bins.
    stride: Expr,
    tables: Columns,
    outputs: Columns,
}

impl<'a> Parts<'a> {
    fn new(job: &'a Job<'a>, count: Expr, stride: Expr) -> Self {
        let (outputs, len) = (Columns::outputs(job), job.bind(count.times(&stride)));
        job.assume_narrow(&len);
        Self { job, count, stride, tables: Columns::temporary(job, outputs.types(), &len), outputs }
    }

    /// Stores a part's total for a bin. That of an only part is the result.
    fn deliver<'k>(&self, [tables, outputs]: &[Records<'k>; 2], part: X<'k>, bin: X<'k>, total: &[X<'k>]) {
        let (k, at) = (bin.k, part * bin.k.size("stride", &self.stride) + bin);
        k.if_else(k.size("parts", &self.count).equals(1), || outputs.put(bin, total), || tables.put(at, total));
    }

    fn open<'k>(&self, emitter: &Emitter<'k>) -> [Records<'k>; 2] {
        [self.tables.open(emitter, "tables", true), self.outputs.open(emitter, "result", true)]
    }

    fn merge(&self) {
        let (job, group) = (self.job, self.job.table.group);
        let bins = job.form.bins().times(self.count.plus(-1i64).at_most(1u32));
        if !group.is_power_of_two() || group <= MERGED_BINS {
            return walk::for_each(job, "merge", &bins, |emitter, bin| {
                let total = self.fold_parts(emitter, bin, emitter.k.index(0), 1);
                self.outputs.open(emitter, "result", true).put(bin, &total);
            });
        }
        job.dispatch("merge", group, &bins.over_up(MERGED_BINS), |emitter, number| {
            let (k, id, bins) = (emitter.k, emitter.k.local_id(), emitter.k.size("bins", &job.form.bins()));
            let ((lane, column), lanes) = (id.div_rem(MERGED_BINS), group / MERGED_BINS);
            let bin = number * MERGED_BINS + column;
            let board = Records(self.outputs.types().map(|scalar| k.local("board", scalar, group)).collect());
            board.put(id, &self.fold_parts(emitter, bin.min(bins - 1), lane, lanes));
            k.barrier();
            k.when(lane.equals(0) & bin.lt(bins), || {
                let total = fold(emitter, k.index(lanes), |lane| board.get(lane * MERGED_BINS + column));
                self.outputs.open(emitter, "result", true).put(bin, &total);
            });
            job.end_turn(k);
        });
    }

    /// Combines a bin of every `step`th part from `first` on.
    fn fold_parts<'k>(&self, emitter: &mut Emitter<'k>, bin: X<'k>, first: X<'k>, step: u32) -> Members<'k> {
        let (k, tables) = (emitter.k, self.tables.open(emitter, "tables", false));
        let (count, stride) = ((k.size("parts", &self.count) - first).div_ceil(step), k.size("stride", &self.stride));
        fold(emitter, count, |turn| tables.get((first + turn * step) * stride + bin))
    }
}

/// Each work-item has tables in global memory, and uses them in turn.
pub(super) fn private(job: &Job<'_>) {
    let (bins, group, replicas) = (job.form.bins(), job.table.group, job.table.binning.replicas);
    let len = job.bind(bins.over(PADDING).plus(2u32).times(PADDING));
    // Clearing and merging a table must cost less than filling it. A core has a second only if that is much less.
    let affordable = job.form.elements().over(len.times(replicas * group));
    let most = affordable.over(16u32).at_least(job.machine.cores).at_most(affordable.at_least(1u32));
    let walk = Walk::new(job, most.at_most(busy_groups(job).min(4096 / group)));
    let parts = Parts::new(job, walk.groups.times(group), len.times(replicas));
    job.dispatch("", group, &walk.groups, |emitter, number| {
        let (k, memory, part) = (emitter.k, parts.open(emitter), item(job, number));
        let (tables, len, empty) = (&memory[0], k.size("len", &len), neutral(emitter));
        let first = (part * k.size("stride", &parts.stride)).opaque();
        k.times(len * replicas, |at| tables.put(first + at, &empty));
        walk.emit(emitter, number, &mut |emitter, _, results| {
            let mut turns = (0..replicas).cycle();
            let mut add = |emitter: &mut _, bin, members: &[_]| {
                add_to(emitter, tables, first + len * turns.next().unwrap_or(0) + bin, members);
            };
            if combiner(emitter).primitives().is_none() {
                // A large table misses the cache, and the operator's branches would keep the misses from overlapping.
                let bins = scalars(emitter, &[bins_of(emitter, &results[0])]);
                bins.iter().filter(|_| replicas == 1).for_each(|bin| tables.prefetch(first + bin[0], 0));
                return for_kept(emitter, &results, add);
            }
            // An operator that cannot fail may as well take dropped values, in a bin past the last.
            let lists = [vec![bins_of(emitter, &results[0])], as_stored(emitter, &results[1..])].concat();
            scalars(emitter, &lists).iter().for_each(|element| add(emitter, element[0], &element[1..]));
        });
        k.when(k.constant(replicas > 1) | k.size("parts", &parts.count).equals(1), || {
            k.times(k.size("bins", &bins), |bin| {
                let mut total = tables.get(first + bin);
                (1..replicas).for_each(|at| total = combine(emitter, &total, &tables.get(first + len * at + bin)));
                parts.deliver(&memory, part, bin, &total);
            });
        });
    });
    parts.merge();
}

/// Each group has tables in local memory, interleaved so that neighbouring work-items use different banks.
pub(super) fn local(job: &Job<'_>) {
    let (bins, group, binning) = (job.form.bins(), job.table.group, job.table.binning);
    let cells = job.problem().cells().filter(|_| binning.replicas != group);
    let fits = |level: u32| bins.times(2u32 << level).is_below(binning.slots + 1);
    let replicas = job.bind(match binning.replicas {
        0 => (0..group.ilog2().min(5)).fold(1u32.into(), |most: Expr, level| {
            Expr::prim(crate::Prim::Select, vec![fits(level), (2u32 << level).into(), most])
        }),
        replicas => replicas.into(),
    });
    let elements = job.form.elements();
    let worthwhile = elements.over(bins.times(2u32).at_least(LEAST_ELEMENTS * group));
    let worthwhile = worthwhile.times(elements.over(4 * LEAST_ELEMENTS * group).at_most(1u32));
    let walk = Walk::new(
        job,
        worthwhile.at_most(busy_groups(job).min(8 * job.machine.cores)).at_least(elements.over_up(1u32 << 30)),
    );
    let parts = Parts::new(job, walk.groups.clone(), bins.clone());
    job.dispatch("", group, &walk.groups, |emitter, part| {
        let (k, memory) = (emitter.k, parts.open(emitter));
        let (bins, replicas) = (k.size("bins", &bins), k.size("replicas", &replicas));
        let own = Records(parts.outputs.types().map(|scalar| k.local("table", scalar, binning.slots)).collect());
        let shared = cells.as_ref().map(|cells| Cells::local(k, cells, binning.slots));
        let empty = neutral(emitter);
        across_group(job, bins * replicas, |at| {
            shared.as_ref().map_or_else(|| own.put(at, &empty), |cells| cells.put(at, &empty))
        });
        k.barrier();
        let replica = k.local_id() & (replicas - 1);
        walk.emit(emitter, part, &mut |emitter, _, results| {
            for_kept(emitter, &results, |emitter, bin, members| match &shared {
                Some(cells) => cells.update(emitter, bin * replicas + replica, members),
                None => add_to(emitter, &own, bin * replicas + replica, members),
            });
        });
        k.barrier();
        across_group(job, bins, |bin| {
            let total = fold(emitter, replicas, |turn| {
                let at = bin * replicas + ((turn + replica) & (replicas - 1));
                shared.as_ref().map_or_else(|| own.get(at), |cells| cells.get(at))
            });
            parts.deliver(&memory, part, bin, &total);
        });
        job.end_turn(k);
    });
    parts.merge();
}
