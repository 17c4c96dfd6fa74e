//! The operator of a `hist`, on one bin at a time. Operands are records in the types that they have in memory.

use crate::ir::Combiner;
use crate::kernel::Reg;
use crate::lower::algorithms::keyed::{Record, RecordVar, Records};
use crate::lower::body::{Context, Emitter};
use crate::lower::values::{Members, Unrolled};
use crate::schedule::Traversal;

/// On a GPU, a loop that folds with primitives is unrolled this many times, so that its loads overlap.
const OPERANDS_IN_FLIGHT: u32 = 8;

pub(super) fn combiner<'k>(emitter: &Emitter<'k>) -> &'k Combiner {
    emitter.variant.spec.stage().sink.combiner().expect("a `hist` has an operator")
}

/// Members in the types that they have in memory. In the operator, an `i64` may be held as an index.
pub(super) fn as_stored<'k>(emitter: &Emitter<'k>, members: &[Unrolled<'k>]) -> Members<'k> {
    let spec = emitter.variant.spec;
    members
        .iter()
        .zip(spec.stage().values())
        .map(|(member, &value)| member.to(spec.function.type_of(value).scalar))
        .collect()
}

fn to_record<'k>(emitter: &Emitter<'k>, operand: &[Unrolled<'k>]) -> Record<'k> {
    as_stored(emitter, operand).iter().map(|member| member.at(0)).collect()
}

fn to_operand<'k>(emitter: &Emitter<'k>, record: &[Reg<'k>]) -> Members<'k> {
    emitter.as_operand(combiner(emitter), record.iter().map(|&member| member.into()).collect())
}

pub(super) fn neutral<'k>(emitter: &Emitter<'k>) -> Record<'k> {
    to_record(emitter, &emitter.neutral(combiner(emitter)))
}

/// Combines two records. If the operator is made of primitives, their members may be vectors of several bins.
pub(super) fn combine<'k>(emitter: &mut Emitter<'k>, left: &[Reg<'k>], right: &[Reg<'k>]) -> Record<'k> {
    let left = to_operand(emitter, left);
    let right = to_operand(emitter, right);
    let both = emitter.combine(&Context::scalar(), combiner(emitter), &left, &right);
    to_record(emitter, &both)
}

/// Combines an operand into a bin that no other work-item is using.
pub(super) fn combine_into<'k>(emitter: &mut Emitter<'k>, bins: &Records<'k>, at: Reg<'k>, operand: &[Reg<'k>]) {
    bins.store(at, &combine(emitter, &bins.load(at), operand));
}

/// Combines what `operand_at` gives for each of `0..count`, which is too few to need blocked summation.
pub(super) fn fold_few<'k>(
    emitter: &mut Emitter<'k>,
    traversal: Traversal,
    count: Reg<'k>,
    operand_at: impl FnOnce(Reg<'k>) -> Record<'k>,
) -> Record<'k> {
    let builder = emitter.builder;
    let total = RecordVar::new("total", &neutral(emitter));
    let unroll = match traversal {
        Traversal::Simt { .. } if combiner(emitter).primitives().is_some() => Some(OPERANDS_IN_FLIGHT),
        _ => None,
    };
    builder.for_unrolled(builder.index(0), count, unroll, |at| {
        total.set(&combine(emitter, &total.get(), &operand_at(at)))
    });
    total.get()
}

/// The same for a count that may be large.
pub(super) fn fold_many<'k>(
    emitter: &mut Emitter<'k>,
    traversal: Traversal,
    count: Reg<'k>,
    operand_at: impl Fn(Reg<'k>) -> Record<'k>,
) -> Record<'k> {
    if !emitter.variant.problem().sink_rounds() {
        return fold_few(emitter, traversal, count, operand_at);
    }
    let combiner = combiner(emitter);
    let total = emitter
        .reduce_counted(&Context::scalar(), combiner, count, &mut |emitter, at| to_operand(emitter, &operand_at(at)));
    to_record(emitter, &total)
}
