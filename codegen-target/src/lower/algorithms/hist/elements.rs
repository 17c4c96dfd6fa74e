//! The bins of the elements. An element whose bin is out of range is *dropped*, and the others are *kept*.

use super::operator::as_stored;
use crate::ScalarType;
use crate::kernel::Reg;
use crate::lower::algorithms::keyed::{Elements, Record};
use crate::lower::body::Emitter;
use crate::lower::values::{Members, Unrolled};

pub(super) fn bin_count<'k>(emitter: &Emitter<'k>) -> Reg<'k> {
    emitter.builder.size("bins", &emitter.variant.spec.stage().bins())
}

/// Whether a bin was widened from a type that has no value out of range, as a byte is for 256 bins.
fn is_always_kept(bin: Reg<'_>, bin_count: Reg<'_>) -> bool {
    let (least, greatest) = bin.widened_from().unwrap_or(ScalarType::I64).limits();
    least == 0 && bin_count.as_integer().is_some_and(|count| greatest < count.into())
}

/// Each element's bin as an index. A dropped element gets the bin just past the last.
pub(super) fn clamped_bins<'k>(emitter: &Emitter<'k>, elements: &Elements<'k>) -> Unrolled<'k> {
    let index = emitter.builder.index_ty();
    let bin_count = bin_count(emitter);
    elements.results[0].map(|bin| {
        let unsigned = bin.scalar().unsigned();
        if is_always_kept(bin, bin_count) {
            bin.to(index)
        } else {
            bin.to(unsigned).min(bin_count.to(unsigned)).to(index)
        }
    })
}

/// What the elements add to their bins.
pub(super) fn operands<'k>(emitter: &Emitter<'k>, elements: &Elements<'k>) -> Members<'k> {
    as_stored(emitter, &elements.results[1..])
}

/// An element that is not dropped.
pub(super) struct Kept<'k> {
    pub index: Reg<'k>,
    pub bin: Reg<'k>,
    pub operand: Record<'k>,
}

/// Emits scalar code for each of the elements, which runs if it is kept.
pub(super) fn for_each_kept<'k>(
    emitter: &mut Emitter<'k>,
    elements: &Elements<'k>,
    mut visit: impl FnMut(&mut Emitter<'k>, &Kept<'k>),
) {
    let builder = emitter.builder;
    let bin_count = bin_count(emitter);
    let operands = operands(emitter, elements);
    for element in 0..elements.count() {
        let index = elements.scalar(&elements.indices, element);
        let bin = elements.scalar(&elements.results[0], element);
        let operand = elements.record(&operands, element);
        let is_kept =
            if is_always_kept(bin, bin_count) { builder.constant(true) } else { bin.is_within(bin_count.to(bin.ty())) };
        builder.when(is_kept, || visit(emitter, &Kept { index, bin: bin.to(builder.index_ty()), operand }));
    }
}
