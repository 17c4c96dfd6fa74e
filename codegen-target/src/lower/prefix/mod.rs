//! Lowers `scan` and `filter`. A filter is a scan of how many elements are kept.
//!
//! The axes are taken as one range, under the factors of the last. One group walks it; or each group has a part, and
//! learns what came before from an earlier kernel or, in a chained table, from the groups of the same one.

use super::body::{Batch, Copies, Emitter, Members, Operator, Region, Scanner, Write};
use super::job::Job;
use super::tile;
use crate::ScalarType;
use crate::form::Resident;
use crate::ir::Sink;
use crate::plan::Expr;
use crate::schedule::Factors;
use crate::tree::X;

/// What every kernel of a scan or a filter starts from.
struct Prefix<'k> {
    scanner: Scanner<'k>,
    len: X<'k>,
    outputs: Vec<Region<'k>>,
}

fn factors(job: &Job<'_>) -> Factors {
    job.table.axes[job.table.axes.len() - 1]
}

/// The types of the operator's members in memory.
fn operand_types(job: &Job<'_>) -> Vec<ScalarType> {
    match job.form.sink {
        Sink::Filter => vec![if job.machine.int64 { ScalarType::I64 } else { ScalarType::I32 }],
        _ => job.form.results.iter().map(|&result| job.form.function.type_of(result).scalar).collect(),
    }
}

impl<'k> Prefix<'k> {
    fn new(emitter: &Emitter<'k>) -> Self {
        let (k, job) = (emitter.k, emitter.job);
        let operator = job.form.sink.combiner().map_or(Operator::Count, Operator::Of);
        let lane = if job.table.group == 1 { k.index(0) } else { k.local_id() };
        let scanner = Scanner { operator, factors: factors(job), lane, stride: 1 };
        Self { scanner, len: k.size("len", &job.form.elements()), outputs: tile::outputs(emitter) }
    }

    fn is_filter(&self) -> bool {
        matches!(self.scanner.operator, Operator::Count)
    }

    /// Runs the body, and gives its results.
    fn results(emitter: &mut Emitter<'k>, positions: &Copies<'k>) -> Members<'k> {
        let (k, form, mut rest) = (emitter.k, emitter.job.form, positions.clone());
        for (index, extent) in form.axes[1..].iter().rev() {
            // The remainder stays a polynomial, so that a row-major address folds back into the position.
            let extent = k.size("extent", extent);
            let outer = rest.map(|rest| rest.div_rem(extent).0);
            emitter.bind(*index, rest.zip(&outer, |rest, outer| rest - outer * extent));
            rest = outer;
        }
        emitter.bind(form.axes[0].0, rest);
        emitter.statements(form.body, &form.results, &[]);
        emitter.get_all(&form.results)
    }

    /// Runs the body, and gives the operands. A filter's values follow its count of 0 or 1.
    fn elements(&self, emitter: &mut Emitter<'k>, positions: &Copies<'k>) -> Members<'k> {
        let mut results = Self::results(emitter, positions);
        match self.scanner.operator {
            Operator::Of(combiner) => emitter.as_operand(combiner, results),
            Operator::Count => {
                results[0] = results[0].to(emitter.k.index_ty());
                results
            }
        }
    }

    /// Writes a batch's results, given the combination of all that is before it.
    fn drain(&self, emitter: &mut Emitter<'k>, batch: &Batch<'k>, before: &Members<'k>) {
        if !self.is_filter() {
            let prefixes = self.scanner.operator.combine(emitter, before, &batch.prefixes);
            return batch.write(emitter, &self.outputs, &prefixes);
        }
        let first = before[0].at(0);
        if emitter.job.table.stage == 0 {
            let outputs: Vec<_> = self.outputs.iter().map(|output| output.from(&first.into())).collect();
            return place_kept(emitter, batch, &outputs);
        }
        let staged = self.stage_kept(emitter, batch);
        emitter.k.barrier();
        self.copy_kept(emitter, &staged, batch.total[0].at(0), first);
    }

    /// Packs a batch's kept values in local memory. A barrier must follow.
    fn stage_kept(&self, emitter: &mut Emitter<'k>, batch: &Batch<'k>) -> Vec<Region<'k>> {
        let (k, span) = (emitter.k, self.scanner.factors.span());
        let room = |value: &Copies<'k>| Region::whole(k.local("kept", value.ty(), span), k.index(span));
        let staged: Vec<_> = batch.values[1..].iter().map(room).collect();
        // Scanning several warps has had barriers since the last batch was read.
        if self.scanner.warp(emitter) == self.scanner.factors.lanes {
            k.barrier();
        }
        place_kept(emitter, batch, &staged);
        staged
    }

    /// Copies `count` staged values to the results from `first` on, with neighbouring lanes at neighbouring places.
    fn copy_kept(&self, emitter: &Emitter<'k>, staged: &[Region<'k>], count: X<'k>, first: X<'k>) {
        let (k, lane, lanes) = (emitter.k, self.scanner.lane, self.scanner.factors.lanes);
        k.for_unrolled(k.index(0), (count - lane).div_ceil(lanes), Some(4), |turn| {
            let at = lane + turn * lanes;
            staged.iter().zip(&self.outputs).for_each(|(from, to)| to.buffer.store(first + at, from.buffer.load(at)));
        });
    }

    /// Writes a filter's count, where `is_last` holds.
    fn report(&self, emitter: &Emitter<'k>, is_last: X<'k>, total: &[Copies<'k>]) {
        let (k, homes) = (emitter.k, &emitter.job.form.outputs);
        if self.is_filter() {
            let slot = emitter.memory("count", &homes[homes.len() - 1], ScalarType::I64, true);
            k.when(is_last & self.scanner.lane.equals(0), || {
                slot.buffer.store(slot.origin.at(0), total[0].at(0));
                if !emitter.job.machine.int64 {
                    slot.buffer.store(-slot.origin.at(0) + 1, k.index(0));
                }
            });
        }
    }
}

/// Writes each kept value of a batch at its rank.
fn place_kept<'k>(emitter: &mut Emitter<'k>, batch: &Batch<'k>, regions: &[Region<'k>]) {
    let is_kept = batch.values[0].map(|count| count.gt(0));
    let ranks = batch.prefixes[0].map(|prefix| prefix - 1);
    // Ranks may be equal where nothing is kept, so the copies' writes cannot be merged.
    for copy in 0..emitter.copies {
        let (rank, guard) = (ranks.at(copy).into(), is_kept.at(copy).into());
        let write = |(region, value): (&Region<'k>, &Copies<'k>)| Write {
            region: region.from(&rank).guarded(Some(&guard)),
            value: value.at(copy).into(),
        };
        let writes = regions.iter().zip(&batch.values[1..]).map(write).collect();
        emitter.masked(None, |emitter| emitter.write(writes));
    }
}

/// One group walks the whole range.
fn one_group(job: &Job<'_>) {
    job.dispatch("", job.table.group, &1u32.into(), |emitter, _| {
        let (k, prefix) = (emitter.k, Prefix::new(emitter));
        let carry = prefix.scanner.operator.carry(emitter);
        prefix.scanner.walk(
            emitter,
            [k.index(0), prefix.len],
            &carry,
            &mut |emitter, positions| prefix.elements(emitter, positions),
            &mut |emitter, batch, before| prefix.drain(emitter, batch, before),
        );
        let total = carry.get(emitter);
        prefix.report(emitter, k.constant(true), &total);
    });
}

/// What the first of two kernels leaves for the second.
struct Parts {
    /// The elements of each.
    length: Expr,
    totals: Vec<Resident>,
    /// A filter's verdicts, so that both kernels go by the same.
    verdicts: Option<Resident>,
}

impl Parts {
    fn bounds<'k>(&self, prefix: &Prefix<'k>, part: X<'k>) -> [X<'k>; 2] {
        let span = prefix.scanner.factors.span();
        let length = part.k.size("batches", &self.length.over(span));
        let start = (part * length).opaque() * span;
        [start, start + (length * span).min(prefix.len - start)]
    }

    fn open<'k>(&self, emitter: &Emitter<'k>, prefix: &Prefix<'k>, writable: bool) -> [Vec<Region<'k>>; 2] {
        let totals = self.totals.iter().zip(prefix.scanner.operator.types(emitter));
        [
            totals.map(|(array, ty)| emitter.global("totals", array, ty, writable)).collect(),
            self.verdicts.iter().map(|array| emitter.global("verdicts", array, ScalarType::Bool, writable)).collect(),
        ]
    }
}

/// One kernel combines each part, and another scans each part after the totals of those before it.
fn two_kernels(job: &Job<'_>) {
    let (len, span, group) = (job.form.elements(), factors(job).span(), job.table.group);
    // Every group combines the totals before it, so there are never many more than it has lanes.
    let most = (job.machine.full_load() / group).clamp(1, (4 * group).max(256));
    let length = job.bind(len.over_up(span).over_up(most).at_least(1u32).times(span));
    let count = job.bind(len.over_up(&length).at_least(1u32));
    let totals = operand_types(job).into_iter().map(|scalar| job.temporary(scalar, count.clone())).collect();
    let verdicts = (*job.form.sink == Sink::Filter).then(|| job.temporary(ScalarType::Bool, len));
    let parts = Parts { length, totals, verdicts };

    job.dispatch("parts", group, &count, |emitter, part| {
        let prefix = Prefix::new(emitter);
        let ([totals, verdicts], carry) = (parts.open(emitter, &prefix, true), prefix.scanner.operator.carry(emitter));
        prefix.scanner.walk(
            emitter,
            parts.bounds(&prefix, part),
            &carry,
            &mut |emitter, positions| prefix.elements(emitter, positions),
            &mut |emitter, batch, _| batch.write(emitter, &verdicts, &batch.values),
        );
        let total = carry.get(emitter);
        emitter.k.when(prefix.scanner.lane.equals(0), || {
            totals.iter().zip(total).for_each(|(region, member)| region.buffer.store(part, member.at(0)));
        });
    });
    job.dispatch("", group, &count, |emitter, part| {
        let (k, prefix) = (emitter.k, Prefix::new(emitter));
        let ([totals, verdicts], carry) = (parts.open(emitter, &prefix, false), prefix.scanner.operator.carry(emitter));
        Scanner { factors: Factors::new(1, group, 1), ..prefix.scanner }.walk(
            emitter,
            [k.index(0), part],
            &carry,
            &mut |emitter, earlier| totals.iter().map(|region| emitter.read(region, earlier, None)).collect(),
            &mut |_, _, _| (),
        );
        let mut elements = |emitter: &mut _, positions: &_| {
            let mut values = prefix.elements(emitter, positions);
            verdicts.iter().for_each(|region| values[0] = emitter.read(region, positions, None).to(k.index_ty()));
            values
        };
        prefix.scanner.walk(
            emitter,
            parts.bounds(&prefix, part),
            &carry,
            &mut elements,
            &mut |emitter, batch, before| prefix.drain(emitter, batch, before),
        );
        let total = carry.get(emitter);
        prefix.report(emitter, (part + 1).equals(k.size("parts", &count)), &total);
    });
}

pub(super) fn lower(job: &Job<'_>) {
    if job.table.split { two_kernels(job) } else { one_group(job) }
}
