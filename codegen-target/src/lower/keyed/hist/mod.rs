//! Lowers `hist`. No method takes a lock.

mod atomic;
mod blocked;
mod cached;
mod lottery;
mod own;
mod sorted;
mod tables;

use super::columns::{Columns, Records};
use super::walk::{self, scalars};
use crate::ScalarType;
use crate::ir::Combiner;
use crate::kernel::Reg;
use crate::lower::body::{Emitter, Unrolled};
use crate::lower::job::Job;
use crate::schedule::Method;

pub(in crate::lower) fn lower(job: &Job<'_>) {
    match job.table.binning.method {
        Method::Private => tables::private(job),
        Method::Local => tables::local(job),
        Method::Cached => cached::lower(job),
        _ => sorted::lower(job),
    }
}

/// One scalar for each member of the operator.
type Members<'k> = Vec<Reg<'k>>;

fn combiner<'k>(emitter: &Emitter<'k>) -> &'k Combiner {
    emitter.job.spec.stage().sink.combiner().expect("a `hist` has an operator")
}

/// Whether the operator rounds, so that a bin needs blocked summation.
fn rounds(job: &Job<'_>) -> bool {
    job.problem().sink_rounds()
}

fn as_copies<'k>(members: &[Reg<'k>]) -> Vec<Unrolled<'k>> {
    members.iter().map(|&member| member.into()).collect()
}

/// Members in the types that they have in memory.
fn as_stored<'k>(emitter: &Emitter<'k>, members: &[Unrolled<'k>]) -> Vec<Unrolled<'k>> {
    let spec = emitter.job.spec;
    members
        .iter()
        .zip(&spec.stage().results[1..])
        .map(|(member, &value)| member.to(spec.function.type_of(value).scalar))
        .collect()
}

fn neutral<'k>(emitter: &Emitter<'k>) -> Members<'k> {
    as_stored(emitter, &emitter.neutral(combiner(emitter))).iter().map(|member| member.at(0)).collect()
}

fn combine<'k>(emitter: &mut Emitter<'k>, left: &[Reg<'k>], right: &[Reg<'k>]) -> Members<'k> {
    let combiner = combiner(emitter);
    let [left, right] = [left, right].map(|side| emitter.as_operand(combiner, as_copies(side)));
    let both = emitter.shaped(1, 1, |emitter| emitter.combine(combiner, &left, &right));
    as_stored(emitter, &both).iter().map(|member| member.at(0)).collect()
}

/// Combines members into a record.
fn add_to<'k>(emitter: &mut Emitter<'k>, records: &Records<'k>, at: Reg<'k>, members: &[Reg<'k>]) {
    records.put(at, &combine(emitter, &records.get(at), members));
}

/// Combines what `read` gives for each of `0..count`.
fn fold<'k>(emitter: &mut Emitter<'k>, count: Reg<'k>, read: impl FnOnce(Reg<'k>) -> Members<'k>) -> Members<'k> {
    let builder = emitter.builder;
    let totals: Vec<_> = neutral(emitter).into_iter().map(|member| builder.var("total", member)).collect();
    let get = || totals.iter().map(|total| total.get()).collect::<Vec<_>>();
    let unroll = combiner(emitter).primitives().map(|_| 8).filter(|_| !emitter.job.machine.is_cpu);
    builder.for_unrolled(builder.index(0), count, unroll, |at| {
        totals.iter().zip(combine(emitter, &get(), &read(at))).for_each(|(total, new)| total.set(new));
    });
    get()
}

/// The same for a count that may be large.
fn fold_many<'k>(emitter: &mut Emitter<'k>, count: Reg<'k>, read: impl Fn(Reg<'k>) -> Members<'k>) -> Members<'k> {
    if !rounds(emitter.job) {
        return fold(emitter, count, read);
    }
    let combiner = combiner(emitter);
    let total =
        emitter.fold_range(combiner, count, &mut |emitter, at| emitter.as_operand(combiner, as_copies(&read(at))));
    as_stored(emitter, &total).iter().map(|member| member.at(0)).collect()
}

/// Each element's bin as an index, with the number of bins for one that is dropped.
fn bins_of<'k>(emitter: &Emitter<'k>, bins: &Unrolled<'k>) -> Unrolled<'k> {
    let (builder, count) = (emitter.builder, emitter.builder.size("bins", &emitter.job.spec.stage().bins()));
    bins.map(|bin| {
        let unsigned = bin.scalar().unsigned();
        let narrow = bin.to(builder.index_ty());
        if fits(bin, count) { narrow } else { bin.to(unsigned).min(count.to(unsigned)).to(builder.index_ty()) }
    })
}

/// Whether a bin was widened from a type that has no value outside the bins.
fn fits(bin: Reg<'_>, count: Reg<'_>) -> bool {
    let (least, greatest) = bin.widened_from().map_or(ScalarType::I64.limits(), ScalarType::limits);
    least == 0 && count.as_integer().is_some_and(|count| greatest < count.into())
}

/// An element that is not dropped.
#[derive(Clone, Copy)]
struct Kept<'a, 'k> {
    index: Reg<'k>,
    bin: Reg<'k>,
    members: &'a [Reg<'k>],
}

/// Visits each element of a tile that is not dropped.
fn for_kept<'k>(
    emitter: &mut Emitter<'k>,
    indices: &Unrolled<'k>,
    results: &[Unrolled<'k>],
    mut visit: impl FnMut(&mut Emitter<'k>, Kept<'_, 'k>),
) {
    let builder = emitter.builder;
    let count = builder.size("bins", &emitter.job.spec.stage().bins());
    let lists = [vec![indices.clone(), results[0].clone()], as_stored(emitter, &results[1..])].concat();
    for element in scalars(emitter, &lists) {
        let bin = element[1];
        let is_kept = if fits(bin, count) { builder.constant(true) } else { bin.is_within(count.to(bin.ty())) };
        builder.when(is_kept, || {
            visit(emitter, Kept { index: element[0], bin: bin.to(builder.index_ty()), members: &element[2..] })
        });
    }
}

/// Adds a kernel that sets every bin to the neutral element.
fn fill(job: &Job<'_>, outputs: &Columns) {
    walk::for_each(job, "fill", &job.spec.stage().bins(), |emitter, bin| {
        outputs.open(emitter, "result", true).put(bin, &neutral(emitter));
    });
}
