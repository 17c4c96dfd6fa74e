//! Divides an index by one of the host's scalars with a multiplication.
//!
//! No GPU and no SIMD unit divides integers, and drivers replace only constant divisors. But the host can work out the
//! same reciprocal for each launch (Granlund and Montgomery, "Division by Invariant Integers using Multiplication",
//! 1994). With `shift` the least number for which `d <= 2^shift`, and `multiplier = 2^(31 + shift) / d + 1`, every `n`
//! below 2^31 has
//!
//! ```c
//! n / d == mul_hi(2 * n, multiplier) >> shift
//! ```
//!
//! A counter of the kernel's own loop is no scalar of the host, but is often a power of two, and then takes a shift.

use super::Emitter;
use crate::Prim;
use crate::ScalarType::{I32, I64, U32};
use crate::analysis::{INDEX32_LIMIT, PowerOfTwo};
use crate::host_ir::Expr;
use crate::ir::Value;
use crate::kernel::Reg;
use crate::lower::math;
use crate::lower::memory::contiguous_start;
use crate::lower::values::UsualRun;

/// The bits of a dividend's magnitude.
const DIVIDEND_BITS: u32 = 31;

/// What stands for a divisor. A divisor of zero, which has been reported, counts as 1.
struct Reciprocal {
    magnitude: Expr,
    sign: Expr,
    multiplier: Expr,
    shift: Expr,
}

impl Reciprocal {
    fn of(divisor: &Expr) -> Self {
        let magnitude = Expr::prim(Prim::Abs, vec![divisor.clone()]).max(1u32);
        let leading_zeros = Expr::prim(Prim::Clz, vec![magnitude.binary(Prim::Sub, 1u32)]);
        let shift = Expr::from(i64::BITS).binary(Prim::Sub, leading_zeros);
        let scaled_one = Expr::from(1i64 << DIVIDEND_BITS).binary(Prim::Shl, &shift);
        let multiplier = scaled_one.div(&magnitude).plus(1u32);
        let sign = Expr::prim(Prim::Select, vec![divisor.lt(0u32), (-1i64).into(), 1u32.into()]);
        Self { magnitude, sign, multiplier, shift }
    }
}

impl<'k> Emitter<'k> {
    /// Whether a value is the length of an axis whose element is being emitted, and so is not zero.
    fn is_extent_of_bound_axis(&self, value: Value) -> bool {
        let length = self.source.facts.host.get(&value);
        let mut axes = self.variant.spec.stage().axes.iter();
        !self.source.is_helper
            && axes.any(|axis| Some(&axis.extent) == length && self.scalars.contains_key(&axis.index))
    }

    /// `Div` or `Rem` of integers, in one instance.
    pub(super) fn divide(&self, prim: Prim, operands: &[Value], dividend: Reg<'k>, divisor: Reg<'k>) -> Reg<'k> {
        let is_small = |at: usize| self.source.index_ranges.is_small(operands[at]);
        let is_natural = self.source.facts.is_natural_index(operands[0]);
        match self.source.facts.power_of_two(operands[1]) {
            // A small one has not wrapped. One that has is zero or the least integer, which is larger than any index.
            Some(power) if is_small(1) || (power == PowerOfTwo::Doubled && is_natural) => {
                let divisor =
                    if self.is_never_zero(operands[1]) { divisor } else { (!divisor.equals(0)).select(divisor, 1) };
                return divide_by_shifting(prim, dividend, is_natural, divisor);
            }
            _ => {}
        }
        let in_general = || math::divide(prim, dividend, divisor, self.variant.machine.target.has_fp64());
        let index = self.builder.index_ty();
        let invariant = self.source.facts.host.get(&operands[1]).filter(|divisor| divisor.as_constant().is_none());
        let Some(by) = invariant.filter(|_| is_small(1) && index.scalar == I32).map(Reciprocal::of) else {
            return in_general();
        };
        if is_small(0) && dividend.ty().index {
            if prim == Prim::Rem
                && self.notes.is_array_size(divisor.id)
                && let Some(first) = contiguous_start(dividend)
            {
                return self.wrap_around(dividend, first, divisor, &by);
            }
            return self.divide_by_reciprocal(prim, dividend, is_natural, &by);
        }
        if dividend.scalar() != I64 {
            return in_general();
        }
        // A dividend that could not be bounded, such as an offset from data, is still likely to be small.
        let is_narrow = (dividend + INDEX32_LIMIT).is_within(2 * INDEX32_LIMIT).all();
        let narrowed = || self.divide_by_reciprocal(prim, dividend.to(index), false, &by).to(dividend.ty());
        self.builder.choose(is_narrow, narrowed, in_general)
    }

    /// Whether a divisor needs no check, though it is no constant.
    pub(super) fn is_never_zero(&self, divisor: Value) -> bool {
        let is_doubled = self.source.facts.power_of_two(divisor) == Some(PowerOfTwo::Doubled);
        (is_doubled && self.source.index_ranges.is_small(divisor)) || self.is_extent_of_bound_axis(divisor)
    }

    /// The remainder of adjacent indices by the length of a row. Only one vector in a row wraps around, and for the others
    /// it is enough to divide the `first` lane.
    fn wrap_around(&self, lanes: Reg<'k>, first: Reg<'k>, length: Reg<'k>, by: &Reciprocal) -> Reg<'k> {
        let builder = self.builder;
        let start = self.divide_by_reciprocal(Prim::Rem, first, true, by);
        let holds = first.ge(0) & start.is_within((length - (lanes.width() - 1)).max(0));
        let wrapped = || self.divide_by_reciprocal(Prim::Rem, lanes, false, by);
        let remainder = builder.choose(holds, || builder.iota(lanes.width()) + start, wrapped);
        self.notes.set_usual_run(remainder, UsualRun { first: start.to(U32), holds });
        remainder
    }

    fn divide_by_reciprocal(&self, prim: Prim, dividend: Reg<'k>, is_natural: bool, by: &Reciprocal) -> Reg<'k> {
        let builder = self.builder;
        let word =
            |hint, value: &Expr| builder.host(hint, &Expr::prim(Prim::Convert(U32), vec![value.clone()]), U32.into());
        // All ones for a negative dividend.
        let negative = (!is_natural).then(|| (dividend >> DIVIDEND_BITS).to(U32));
        let with_sign = |value: Reg<'k>| negative.map_or(value, |negative| (value ^ negative) - negative);

        let doubled = with_sign(dividend.to(U32)) << 1;
        let quotient =
            with_sign(doubled.binary(Prim::MulHi, word("multiplier", &by.multiplier)) >> word("shift", &by.shift));
        let result = match prim {
            Prim::Div => quotient * word("sign", &by.sign),
            _ => dividend.to(U32) - quotient * word("divisor", &by.magnitude),
        };
        result.bits_as(I32).to(dividend.ty())
    }
}

/// Divides by a power of two. The quotient of a negative dividend is rounded up.
fn divide_by_shifting<'k>(prim: Prim, dividend: Reg<'k>, is_natural: bool, divisor: Reg<'k>) -> Reg<'k> {
    let (ty, unsigned) = (dividend.ty(), dividend.scalar().unsigned());
    let mask = divisor.to(unsigned) - 1;
    let bits = dividend.to(unsigned);
    let bias = if is_natural { bits.builder.number(unsigned, 0) } else { dividend.lt(0).select(mask, 0) };
    let biased = if is_natural { bits } else { bits + bias };
    let result = match prim {
        Prim::Div if is_natural => bits >> mask.unary(Prim::Popcount),
        Prim::Div => return (biased.bits_as(ty.scalar) >> mask.unary(Prim::Popcount).to(ty.scalar)).to(ty),
        _ if is_natural => bits & mask,
        _ => (biased & mask) - bias,
    };
    result.bits_as(ty.scalar).to(ty)
}
