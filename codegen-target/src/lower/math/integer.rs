//! Integer operations that OpenCL C leaves undefined for some operands.

use crate::Prim;
use crate::ScalarType::{F64, I64, U32, U64};
use crate::kernel::Reg;

/// `Div` or `Rem`. A zero divisor, which the caller has reported, counts as 1, and the least integer over -1 wraps.
pub(crate) fn divide<'k>(prim: Prim, dividend: Reg<'k>, divisor: Reg<'k>, has_fp64: bool) -> Reg<'k> {
    let builder = dividend.builder;
    let is_signed = dividend.scalar().is_signed();
    let may_overflow = if is_signed { divisor.equals(-1) } else { builder.constant(false) };
    let is_unsafe = divisor.equals(0) | may_overflow;
    let safe_divisor = is_unsafe.select(builder.number(divisor.ty().with_width(1), 1), divisor);

    // SIMD has no integer division, and the quotient of two doubles truncates to the exact one for up to 32 bits.
    let is_vector = dividend.width().max(divisor.width()) > 1;
    let result = if is_vector && has_fp64 && dividend.scalar().bytes() <= 4 && divisor.as_constant().is_none() {
        let quotient = (dividend.to(F64) / safe_divisor.to(F64)).to(dividend.ty());
        if prim == Prim::Div { quotient } else { (dividend - quotient * safe_divisor).opaque() }
    } else {
        dividend.binary(prim, safe_divisor)
    };
    if prim == Prim::Div && is_signed { may_overflow.select(-dividend, result) } else { result }
}

/// `Shl` or `Shr`, with the count taken modulo the width of the type.
pub(crate) fn shift<'k>(prim: Prim, value: Reg<'k>, count: Reg<'k>) -> Reg<'k> {
    let bits = 8 * value.scalar().bytes() as u32;
    if !value.ty().index {
        let may_be_narrowed = prim == Prim::Shr && may_be_half_of_narrower_rotation(value, count);
        let count = count.to(value.ty()) & (bits - 1);
        if may_be_narrowed {
            // The remedy for `Defect::NarrowedRotation`. Two shifts are not seen as half of a rotation.
            return (value >> (count & 1)) >> (count & (bits - 2));
        }
        return value.binary(prim, count);
    }
    // An index stands for an `i64`, whatever its own size.
    let count = count.to(U32) & 63;
    match (prim, count.as_integer()) {
        (Prim::Shl, Some(count)) => value * (1i64 << count),
        _ => value.binary(prim, count.min(bits - 1).to(value.ty())),
    }
}

/// The length of `start..end`, saturating.
pub(crate) fn span<'k>(start: Reg<'k>, end: Reg<'k>) -> Reg<'k> {
    if start.ty().index {
        return (end - start).max(0);
    }
    let has_elements = start.lt(end).may_choose();
    let length = (end - start).bits_as(U64).min(start.builder.number(U64, i64::MAX));
    has_elements.select(length.bits_as(I64), 0)
}

/// Whether a shift is done in more bits than a rotation that it may be a part of.
fn may_be_half_of_narrower_rotation(value: Reg<'_>, count: Reg<'_>) -> bool {
    let bytes = value.scalar().bytes();
    // C promotes a narrow scalar to `int`, so that any rotation of one is done in more bits.
    let is_promoted_short = bytes == 2 && value.width().max(count.width()) == 1;
    let has_narrower_mask = matches!((count.mask(), bytes), (Some(15), 4 | 8) | (Some(31), 8));
    count.as_constant().is_none() && (is_promoted_short || has_narrower_mask)
}
