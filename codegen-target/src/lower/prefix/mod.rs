//! Lowers `scan` and `filter`. A filter is a scan of how many elements are kept.
//!
//! The axes are taken as one range, under the factors of the last. One group walks it; or each group has a part, and
//! learns what came before from an earlier kernel or, in a chained table, from the groups of the same one.

mod compact;
mod look_back;
mod mailbox;
mod parts;
mod relay;

use super::body::{Batch, Emitter, Members, Operator, Region, Scanner, Unrolled, Write};
use super::job::Job;
use super::tile;
use crate::ScalarType;
use crate::ir::Sink;
use crate::kernel::Reg;
use crate::schedule::Factors;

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
    match &job.spec.stage().sink {
        Sink::Filter => vec![if job.machine.int64 { ScalarType::I64 } else { ScalarType::I32 }],
        _ => job.spec.stage().results.iter().map(|&result| job.spec.function.type_of(result).scalar).collect(),
    }
}

impl<'k> Prefix<'k> {
    fn new(emitter: &Emitter<'k>) -> Self {
        let (builder, job) = (emitter.builder, emitter.job);
        let operator = job.spec.stage().sink.combiner().map_or(Operator::Count, Operator::Of);
        let lane = if job.table.group == 1 { builder.index(0) } else { builder.local_id() };
        let scanner = Scanner {
            operator,
            factors: factors(job),
            lane,
            stride: 1,
            len: builder.size("len", &job.spec.stage().elements()),
        };
        Self { scanner, outputs: tile::outputs(emitter) }
    }

    fn is_filter(&self) -> bool {
        matches!(self.scanner.operator, Operator::Count)
    }

    /// Runs the body, and gives its results.
    fn results(emitter: &mut Emitter<'k>, positions: &Unrolled<'k>) -> Members<'k> {
        let (builder, spec, mut rest) = (emitter.builder, emitter.job.spec, positions.clone());
        for (index, extent) in spec.stage().axes[1..].iter().rev() {
            // The remainder stays a polynomial, so that a row-major address folds back into the position.
            let extent = builder.size("extent", extent);
            let outer = rest.map(|rest| quotients(rest, extent));
            emitter.bind(*index, rest.zip(&outer, |rest, outer| rest - outer * extent));
            rest = outer;
        }
        emitter.bind(spec.stage().axes[0].0, rest);
        emitter.statements(&spec.stage().body, &spec.stage().results, &[]);
        emitter.get_all(&spec.stage().results)
    }

    /// Runs the body, and gives the operands. A filter's values follow its count of 0 or 1.
    fn elements(&self, emitter: &mut Emitter<'k>, positions: &Unrolled<'k>) -> Members<'k> {
        let mut results = Self::results(emitter, positions);
        match self.scanner.operator {
            Operator::Of(combiner) => emitter.as_operand(combiner, results),
            Operator::Count => {
                results[0] = results[0].to(emitter.builder.index_ty());
                results
            }
        }
    }

    /// Takes a range as if nothing came before it, and gives its total. `between` runs before each batch is written.
    fn on_its_own(
        &self,
        emitter: &mut Emitter<'k>,
        bounds: [Reg<'k>; 2],
        regions: &[Region<'k>],
        between: &mut dyn FnMut(&mut Emitter<'k>),
    ) -> Members<'k> {
        if self.is_filter() && emitter.job.machine.is_cpu {
            return vec![self.compact(emitter, bounds, regions, between).into()];
        }
        let shift = Unrolled::from(-bounds[0]);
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
        emitter.builder.barrier();
        self.copy_kept(emitter, &staged, batch.total[0].at(0), first);
    }

    /// Packs a batch's kept values in local memory. A barrier must follow.
    fn stage_kept(&self, emitter: &mut Emitter<'k>, batch: &Batch<'k>) -> Vec<Region<'k>> {
        let (builder, span) = (emitter.builder, self.scanner.factors.span());
        let room = |value: &Unrolled<'k>| Region::whole(builder.local("kept", value.ty(), span), builder.index(span));
        let staged: Vec<_> = batch.values[1..].iter().map(room).collect();
        // Scanning several warps has had barriers since the last batch was read.
        if self.scanner.warp(emitter) == self.scanner.factors.lanes {
            builder.barrier();
        }
        place_kept(emitter, batch, &staged);
        staged
    }

    /// Unrolled `count` staged values to the results from `first` on, with neighbouring lanes at neighbouring places.
    fn copy_kept(&self, emitter: &Emitter<'k>, staged: &[Region<'k>], count: Reg<'k>, first: Reg<'k>) {
        let (builder, lane, lanes) = (emitter.builder, self.scanner.lane, self.scanner.factors.lanes);
        builder.for_unrolled(builder.index(0), (count - lane).div_ceil(lanes), Some(4), |turn| {
            let at = lane + turn * lanes;
            staged.iter().zip(&self.outputs).for_each(|(from, to)| to.buffer.store(first + at, from.buffer.load(at)));
        });
    }

    /// Writes a filter's count, where `is_last` holds.
    fn report(&self, emitter: &Emitter<'k>, is_last: Reg<'k>, total: &[Unrolled<'k>]) {
        let (builder, homes) = (emitter.builder, &emitter.job.spec.stage().outputs);
        if self.is_filter() {
            let slot = emitter.memory("count", &homes[homes.len() - 1], ScalarType::I64, true);
            builder.when(is_last & self.scanner.lane.equals(0), || {
                slot.buffer.store(slot.origin.at(0), total[0].at(0));
                if !emitter.job.machine.int64 {
                    slot.buffer.store(-slot.origin.at(0) + 1, builder.index(0));
                }
            });
        }
    }
}

/// Divides positions by the length of a row. A CPU has no vector division, but most of its vectors lie in one row.
fn quotients<'k>(positions: Reg<'k>, row: Reg<'k>) -> Reg<'k> {
    let (builder, width, each) = (row.builder, positions.width(), || positions.div_rem(row).0);
    if width == 1 || row.as_integer().is_some() {
        return each();
    }
    let first = positions.lane(0).div_rem(row).0;
    builder.choose((positions.lane(width - 1) - first * row).lt(row), || first, each)
}

/// Writes each kept value of a batch at its rank.
fn place_kept<'k>(emitter: &mut Emitter<'k>, batch: &Batch<'k>, regions: &[Region<'k>]) {
    let is_kept = batch.values[0].map(|count| count.gt(0));
    let ranks = batch.prefixes[0].map(|prefix| prefix - 1);
    // Ranks may be equal where nothing is kept, so the copies' writes cannot be merged.
    for copy in 0..emitter.instances {
        let (rank, guard) = (ranks.at(copy).into(), is_kept.at(copy).into());
        let write = |(region, value): (&Region<'k>, &Unrolled<'k>)| Write {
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
        let (builder, prefix) = (emitter.builder, Prefix::new(emitter));
        let total = prefix.on_its_own(emitter, [builder.index(0), prefix.scanner.len], &prefix.outputs, &mut |_| ());
        prefix.report(emitter, builder.constant(true), &total);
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
