//! Conversions between scalar types. A float that becomes an integer is truncated and saturates, and NaN becomes 0.

use super::bfloat;
use crate::ScalarType::{self, BF16, F16, F32, F64, I32, I64};
use crate::kernel::{Reg, Ty};
use crate::{Prim, Scalar};

/// A float of less than this magnitude converts to an `i32` exactly as it does to an `i64`.
const FITS_I32: i64 = 1 << 30;

pub(crate) fn convert<'k>(value: Reg<'k>, to: Ty) -> Reg<'k> {
    match (value.scalar(), to.scalar) {
        (from, into) if from == into => value.to(to),
        (F16, _) => convert(value.to(F32), to),
        (BF16, _) => convert(bfloat::widen(value), to),
        (_, BF16) => bfloat::narrow(value),
        (F32 | F64, F16) => value.to(to),
        // An integer that `f32` rounds is beyond the range of `f16`, so nothing is rounded twice.
        (_, F16) => value.to(F32).to(to),
        // Few CPUs convert vectors to 64-bit integers.
        (F32 | F64, I64) if value.width() > 1 => {
            let is_small = value.unary(Prim::Abs).lt(FITS_I32).all();
            value.builder.choose(is_small, || value.to(I32).to(to), || saturate(value, I64).to(to))
        }
        (F32 | F64, into) if into.is_integer() => saturate(value, into).to(to),
        _ => value.to(to),
    }
}

/// Drivers' own saturating conversions differ on NaN, and are slow on vectors.
fn saturate<'k>(value: Reg<'k>, to: ScalarType) -> Reg<'k> {
    let builder = value.builder;
    let (least, greatest) = to.limits();
    let float = |limit: i128| builder.constant(Scalar::from_integer(value.scalar(), limit));

    // Where the float type holds both limits exactly, the value is clamped before it is converted.
    if to.bytes() < 4 || (to == I32 && value.scalar() == F64) {
        let number = if least == 0 { value } else { value.unary(Prim::IsNan).select(float(0), value) };
        let above = number.gt(float(least)).select(number, float(least));
        return above.lt(float(greatest)).select(above, float(greatest)).to(I32).to(to);
    }
    let is_too_high = value.ge(float(greatest + 1));
    let is_high_enough = value.gt(float(least));
    let mut converted = (is_high_enough & !is_too_high).select(value, 0).to(to);
    if least != 0 {
        converted = value.le(float(least)).select(builder.number(to, least), converted);
    }
    is_too_high.select(builder.number(to, greatest), converted)
}
