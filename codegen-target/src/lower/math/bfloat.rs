//! Conversions of `bf16`, which is the high half of an `f32`, by integer arithmetic.
//!
//! A value with more digits than an `f32` is first *rounded to odd*: it is cut short, and its last digit is set if any
//! was lost. With two digits or more to spare, rounding that to nearest gives what rounding the value itself would
//! (Boldo and Melquiond, "Emulation of FMA and Correctly Rounded Sums: Proved Algorithms Using Rounding to Odd", 2008).

use super::float;
use crate::Prim;
use crate::ScalarType::{BF16, F32, F64, U16, U32};
use crate::kernel::Reg;

const DROPPED_BITS: u32 = 16;
const QUIET_NAN_BIT: u32 = 0x40;
/// The digits of a `bf16`, and two to spare.
const KEPT_DIGITS: u32 = 10;

pub(super) fn widen(value: Reg<'_>) -> Reg<'_> {
    (value.bits_as(U16).to(U32) << DROPPED_BITS).bits_as(F32)
}

/// The nearest `bf16` to a `bool`, an integer, an `f32` or an `f64`. A tie goes to the even one.
pub(super) fn narrow(value: Reg<'_>) -> Reg<'_> {
    let bits = match value.scalar() {
        F64 => double_to_odd(value),
        of if of.is_integer() => integer_to_odd(value.to(of)).to(F32).bits_as(U32),
        _ => value.to(F32).bits_as(U32),
    };
    let high = bits >> DROPPED_BITS;
    let rounded = (bits + (high & 1) + 0x7fff) >> DROPPED_BITS;
    // Rounding could carry a NaN into the sign, and cutting could leave an infinity.
    let is_nan = (bits & i32::MAX).gt(f32::INFINITY.to_bits());
    is_nan.select(high | QUIET_NAN_BIT, rounded).to(U16).bits_as(BF16)
}

/// The bits of an `f32`.
fn double_to_odd(value: Reg<'_>) -> Reg<'_> {
    let near = value.to(F32);
    let (bits, back) = (near.bits_as(U32), near.to(F64));
    let toward_zero = back.unary(Prim::Abs).gt(value.unary(Prim::Abs)).select(bits - 1, bits);
    back.equals(value).select(bits, toward_zero | 1)
}

/// An integer of the same type that an `f32` holds exactly. How many digits go is decided in steps of its magnitude.
fn integer_to_odd(value: Reg<'_>) -> Reg<'_> {
    let (builder, width) = (value.builder, 8 * value.scalar().bytes() as u32);
    if width <= f32::MANTISSA_DIGITS {
        return value;
    }
    let size = value.to(F32).unary(Prim::Abs);
    let mut lost = builder.number(value.scalar(), 0);
    for digits in (f32::MANTISSA_DIGITS..width).step_by((f32::MANTISSA_DIGITS - KEPT_DIGITS) as usize) {
        let mask = builder.number(value.scalar(), (1i64 << (digits - KEPT_DIGITS)) - 1);
        lost = size.ge(float(size, 2f64.powi(digits as i32))).select(mask, lost);
    }
    // The sum carries into the last digit that is kept, unless all below it are zeros.
    (value | ((value & lost) + lost)) & !lost
}
