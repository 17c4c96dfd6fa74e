//! Lowers `scan` and `filter`. A filter is a scan of how many elements are kept.
//!
//! The axes are taken as one range, under the factors of the last. One group walks it; or each group has a part, and
//! learns what came before from an earlier kernel or, in a chained table, from the groups of the same one.

mod compact;
mod look_back;
mod mailbox;
mod parts;
mod relay;

use super::body::{Batch, Copies, Emitter, Members, Operator, Region, Scanner, Write};
use super::job::Job;
use super::tile;
use crate::ScalarType;
use crate::ir::Sink;
use crate::schedule::Factors;
use crate::tree::X;

/// What every kernel of a scan or a filter starts from.
struct Prefix<'k> {
    scanner: Scanner<'k>,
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
        let scanner =
            Scanner { operator, factors: factors(job), lane, stride: 1, len: k.size("len", &job.form.elements()) };
        Self { scanner, outputs: tile::outputs(emitter) }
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
            let outer = rest.map(|rest| quotients(rest, extent));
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

    /// Takes a range as if nothing came before it, and gives its total. `between` runs before each batch is written.
    fn on_its_own(
        &self,
        emitter: &mut Emitter<'k>,
        bounds: [X<'k>; 2],
        regions: &[Region<'k>],
        between: &mut dyn FnMut(&mut Emitter<'k>),
    ) -> Members<'k> {
        if self.is_filter() && emitter.job.machine.is_cpu {
            return vec![self.compact(emitter, bounds, regions, between).into()];
        }
        let shift = Copies::from(-bounds[0]);
        let moved = Self { outputs: regions.iter().map(|region| region.from(&shift)).collect(), ..*self };
        let carry = self.scanner.operator.carry(emitter);
        self.scanner.walk(
            emitter,
            bounds,
            &carry,
            &mut |emitter, at| self.elements(emitter, at),
            &mut |e, batch, before| {
                between(e);
                moved.drain(e, batch, before);
            },
        );
        carry.get(emitter)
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

/// Divides positions by the length of a row. A CPU has no vector division, but most of its vectors lie in one row.
fn quotients<'k>(positions: X<'k>, row: X<'k>) -> X<'k> {
    let (k, width, each) = (row.k, positions.width(), || positions.div_rem(row).0);
    if width == 1 || row.as_integer().is_some() {
        return each();
    }
    let first = positions.lane(0).div_rem(row).0;
    k.choose((positions.lane(width - 1) - first * row).lt(row), || first, each)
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
        let total = prefix.on_its_own(emitter, [k.index(0), prefix.scanner.len], &prefix.outputs, &mut |_| ());
        prefix.report(emitter, k.constant(true), &total);
    });
}

pub(super) fn lower(job: &Job<'_>) {
    match (job.table.split, job.table.chained, job.machine.is_cpu) {
        (false, ..) => one_group(job),
        (true, false, _) => parts::lower(job),
        (true, true, true) => relay::lower(job),
        (true, true, false) => look_back::lower(job),
    }
}
