//! A `hist` in parts: each work-item or group fills tables of its own, and a second kernel merges them.

use super::atomic::Cells;
use super::blocked::{Bins, Tables, UPPER_LEVELS};
use super::lottery::Lot;
use super::own::Own;
use super::{Members, add_to, combine, fold, fold_many, for_kept, neutral, rounds};
use crate::Prim;
use crate::ScalarType::Bool;
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::job::Job;
use crate::lower::keyed::columns::{Columns, Records};
use crate::lower::keyed::walk::{self, Walk, across_group, busy_groups, item};
use crate::schedule::AMPLE_REPLICAS;

/// Keeps a table's first bins out of the cache lines, and the cache sets, of the table before.
const PADDING: u32 = 16;
/// A group is worth having for this many elements in each work-item, and a second launch for four times as many.
const LEAST_ELEMENTS: u32 = 32;
/// The adjacent bins that a group merges.
const MERGED_BINS: u32 = 8;
/// With this many lanes to merge a bin, none has so many parts that it needs blocked summation.
const AMPLE_LANES: u32 = 32;
/// The most floats that one bin in local memory takes before the group hands its tables in.
const FLOATS_PER_REPLICA: u32 = 512;
/// The most floats that a group takes before that, if its totals also move up by lot.
const FLOATS_BY_LOT: u32 = 1 << 16;

/// The tables of the parts.
struct Parts<'a> {
    job: &'a Job<'a>,
    count: Expr,
    /// The distance between two parts' first bins.
    stride: Expr,
    tables: Tables,
    outputs: Columns,
}

/// 1 if a count is above 1, and else 0.
fn is_plural(count: &Expr) -> Expr {
    count.plus(-1i64).min(1u32)
}

impl<'a> Parts<'a> {
    /// Tables in which no bin takes more than `most_values` values.
    fn new(job: &'a Job<'a>, count: Expr, stride: Expr, most_values: &Expr) -> Self {
        let len = job.bind(count.times(&stride));
        Self { job, count, stride, tables: Tables::new(job, &len, most_values), outputs: Columns::outputs(job) }
    }

    /// Stores a part's total for a bin. That of an only part is the result.
    fn deliver<'k>(&self, tables: &Bins<'k>, outputs: &Records<'k>, part: Reg<'k>, bin: Reg<'k>, total: &[Reg<'k>]) {
        let builder = bin.builder;
        let at = part * builder.size("stride", &self.stride) + bin;
        let is_only = builder.size("parts", &self.count).equals(1);
        builder.if_else(is_only, || outputs.put(bin, total), || tables.totals.put(at, total));
    }

    /// Adds the kernel that merges the parts, which runs only if `is_needed` is 1.
    fn merge(&self, is_needed: Expr) {
        let (job, group) = (self.job, self.job.table.group);
        let bins = job.spec.stage().bins().times(is_needed);
        if !group.is_power_of_two() || group <= MERGED_BINS {
            return walk::for_each(job, "merge", &bins, |emitter, bin| {
                let total = self.fold_parts(emitter, bin, emitter.builder.index(0), 1);
                self.outputs.open(emitter, "result", true).put(bin, &total);
            });
        }
        job.dispatch("merge", group, &bins.div_ceil(MERGED_BINS), |emitter, number| {
            let (builder, id, bins) =
                (emitter.builder, emitter.builder.local_id(), emitter.builder.size("bins", &job.spec.stage().bins()));
            let ((lane, column), lanes) = (id.div_rem(MERGED_BINS), group / MERGED_BINS);
            let bin = number * MERGED_BINS + column;
            let board = Records(self.outputs.types().map(|scalar| builder.local("board", scalar, group)).collect());
            board.put(id, &self.fold_parts(emitter, bin.min(bins - 1), lane, lanes));
            builder.barrier();
            builder.when(lane.equals(0) & bin.lt(bins), || {
                let total = fold(emitter, builder.index(lanes), |lane| board.get(lane * MERGED_BINS + column));
                self.outputs.open(emitter, "result", true).put(bin, &total);
            });
            job.end_turn(builder);
        });
    }

    /// Combines a bin of every `step`th part from `first` on.
    fn fold_parts<'k>(&self, emitter: &mut Emitter<'k>, bin: Reg<'k>, first: Reg<'k>, step: u32) -> Members<'k> {
        let (builder, tables) = (emitter.builder, self.tables.totals.open(emitter, "tables", false));
        let (count, stride) =
            ((builder.size("parts", &self.count) - first).div_ceil(step), builder.size("stride", &self.stride));
        let read = |turn: Reg<'k>| tables.get((first + turn * step) * stride + bin);
        if step < AMPLE_LANES { fold_many(emitter, count, read) } else { fold(emitter, count, read) }
    }
}

/// Each work-item has tables in global memory, and uses them in turn.
pub(super) fn private(job: &Job<'_>) {
    let (bins, group, replicas) = (job.spec.stage().bins(), job.table.group, job.table.binning.replicas);
    let elements = job.spec.stage().elements();
    let len = job.bind(bins.div(PADDING).plus(2u32).times(PADDING));
    // Clearing and merging a table must cost less than filling it. A core has a second only if that is much less.
    let affordable = elements.div(len.times(replicas * group));
    let most = affordable.div(16u32).max(job.machine.cores).min(affordable.max(1u32));
    let walk = Walk::new(job, most.min(busy_groups(job).min(4096 / group)));
    if job.problem().has_watchdog() {
        return private_in_rounds(job, &walk, &len);
    }
    // Replicas mean that the tables are small, and a CPU's vectors then empty them whole for less than counting costs.
    let has_primitives = job.spec.stage().sink.combiner().is_some_and(|combiner| combiner.primitives().is_some());
    let flushes = rounds(job) && job.machine.is_cpu && has_primitives && replicas > 1;
    let own_tables = if flushes { replicas + UPPER_LEVELS } else { replicas };
    let counted = if flushes { 0u32.into() } else { elements };
    let parts = Parts::new(job, walk.groups.times(group), len.times(own_tables), &counted);
    walk.dispatch(job, "", |emitter, share| {
        let builder = emitter.builder;
        let tables = parts.tables.open(emitter);
        let outputs = parts.outputs.open(emitter, "result", true);
        let part = item(job, share.group);
        let len = builder.size("len", &len);
        let empty = neutral(emitter);
        let first = (part * builder.size("stride", &parts.stride)).opaque();
        builder.times(len * own_tables, |at| tables.set(first + at, &empty));
        let own = Own { tables: &tables, first, len, replicas };
        if flushes {
            own.fill_and_flush(emitter, share.range());
        } else {
            own.fill(emitter, share);
        }
        let bins = builder.size("bins", &bins);
        let delivers = builder.constant(replicas > 1) | builder.size("parts", &parts.count).equals(1);
        builder.when(delivers, || {
            builder.times(bins, |bin| {
                let mut total = tables.total(emitter, first + bin);
                for replica in 1..own_tables {
                    let other = tables.total(emitter, first + len * replica + bin);
                    total = combine(emitter, &total, &other);
                }
                parts.deliver(&tables, &outputs, part, bin, &total);
            });
        });
        if parts.tables.is_blocked() {
            builder.when(!delivers, || builder.times(bins, |bin| tables.settle(emitter, first + bin)));
        }
    });
    parts.merge(is_plural(&parts.count));
}

/// The same under a watchdog. The tables last from round to round, and no work-item walks through a whole one.
fn private_in_rounds(job: &Job<'_>, walk: &Walk, len: &Expr) {
    let replicas = job.table.binning.replicas;
    let parts =
        Parts::new(job, walk.groups.times(job.table.group * replicas), len.clone(), &job.spec.stage().elements());
    let all_bins = parts.count.times(len);
    walk::for_each(job, "fill", &all_bins, |emitter, at| parts.tables.open(emitter).set(at, &neutral(emitter)));
    walk.dispatch(job, "", |emitter, share| {
        let len = emitter.builder.size("len", len);
        let first = (item(job, share.group) * len * replicas).opaque();
        Own { tables: &parts.tables.open(emitter), first, len, replicas }.fill(emitter, share);
    });
    if parts.tables.is_blocked() {
        walk::for_each(job, "settle", &all_bins, |emitter, at| parts.tables.open(emitter).settle(emitter, at));
    }
    parts.merge(1u32.into());
}

/// Each group has tables in local memory, interleaved so that neighbouring work-items use different banks.
///
/// If the operator rounds, a group takes only so many elements in a round that no bin's sum grows long. With few
/// replicas such rounds would be too short to pay for clearing the tables, so totals also move up by [`Lot`].
pub(super) fn local(job: &Job<'_>) {
    let (bins, group, binning) = (job.spec.stage().bins(), job.table.group, job.table.binning);
    let cells = job.problem().cells().filter(|_| binning.replicas != group);
    let fits = |level: u32| bins.times(2u32 << level).lt(binning.slots + 1);
    let replicas = job.bind(match binning.replicas {
        0 => (0..group.ilog2().min(5)).fold(1u32.into(), |most: Expr, level| {
            Expr::prim(Prim::Select, vec![fits(level), (2u32 << level).into(), most])
        }),
        replicas => replicas.into(),
    });
    let may_draw_lots = rounds(job) && cells.is_some() && binning.replicas < AMPLE_REPLICAS;
    let draws_lots = if may_draw_lots { replicas.lt(AMPLE_REPLICAS) } else { Expr::Const(false.into()) };
    let elements = job.spec.stage().elements();
    let worthwhile = elements.div(bins.times(2u32).max(LEAST_ELEMENTS * group));
    let worthwhile = worthwhile.times(elements.div(4 * LEAST_ELEMENTS * group).min(1u32));
    let mut walk =
        Walk::new(job, worthwhile.min(busy_groups(job).min(8 * job.machine.cores)).max(elements.div_ceil(1u32 << 30)));
    if rounds(job) {
        let by_replicas = replicas.times(FLOATS_PER_REPLICA);
        walk = walk.limited(job, Expr::prim(Prim::Select, vec![draws_lots.clone(), FLOATS_BY_LOT.into(), by_replicas]));
    }
    let launches = job.bind(walk.rounds());
    let parts = Parts::new(job, walk.groups.clone(), bins.clone(), &launches);
    walk.dispatch(job, "", |emitter, share| {
        let builder = emitter.builder;
        let tables = parts.tables.open(emitter);
        let outputs = parts.outputs.open(emitter, "result", true);
        let (bins, replicas) = (builder.size("bins", &bins), builder.size("replicas", &replicas));
        let own = Records(parts.outputs.types().map(|scalar| builder.local("table", scalar, binning.slots)).collect());
        let shared = cells.as_ref().map(|cells| Cells::local(builder, cells, binning.slots));
        let upper = match &cells {
            Some(cells) if may_draw_lots => {
                Some(Cells::local(builder, cells, binning.slots.div_ceil(binning.replicas.max(1))))
            }
            _ => None,
        };
        let draws_lots = builder.host("lots", &draws_lots, Bool.into());
        let empty = neutral(emitter);
        across_group(job, bins * replicas, |at| {
            shared.as_ref().map_or_else(|| own.put(at, &empty), |cells| cells.put(at, &empty))
        });
        if let Some(upper) = &upper {
            across_group(job, bins, |bin| upper.put(bin, &empty));
        }
        builder.barrier();
        let replica = builder.local_id() & (replicas - 1);
        share.visit(emitter, &mut |emitter, indices, results| {
            for_kept(emitter, indices, &results, |emitter, kept| {
                let at = kept.bin * replicas + replica;
                let Some(shared) = &shared else { return add_to(emitter, &own, at, kept.members) };
                shared.update(emitter, at, kept.members);
                if let Some(upper) = &upper {
                    let moves = draws_lots & Lot::of(kept.index).moves_first();
                    builder.when(moves, || shared.move_to(emitter, at, upper, kept.bin));
                }
            });
        });
        builder.barrier();
        across_group(job, bins, |bin| {
            let mut total = fold(emitter, replicas, |turn| {
                let at = bin * replicas + ((turn + replica) & (replicas - 1));
                shared.as_ref().map_or_else(|| own.get(at), |cells| cells.get(at))
            });
            if let Some(upper) = &upper {
                total = combine(emitter, &upper.get(bin), &total);
            }
            let launches = builder.size("rounds", &launches);
            builder.when(launches.equals(1), || parts.deliver(&tables, &outputs, share.group, bin, &total));
            builder.when(launches.gt(1), || {
                let at = share.group * bins + bin;
                builder.if_else(share.round.equals(0), || tables.set(at, &total), || tables.add(emitter, at, &total));
                builder.when((share.round + 1).equals(launches), || tables.settle(emitter, at));
            });
        });
        job.end_turn(builder);
    });
    parts.merge(is_plural(&parts.count.times(launches)));
}
