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

use super::Emitter;
use crate::Prim;
use crate::ScalarType::{I32, I64, U32};
use crate::analysis::INDEX32_LIMIT;
use crate::host_ir::Expr;
use crate::ir::Value;
use crate::kernel::Reg;
use crate::lower::math;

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
    /// `Div` or `Rem` of integers, in one instance.
    pub(super) fn divide(&self, prim: Prim, operands: &[Value], dividend: Reg<'k>, divisor: Reg<'k>) -> Reg<'k> {
        let is_small = |at: usize| self.source.index_ranges.is_small(operands[at]);
        let in_general = || math::divide(prim, dividend, divisor, self.variant.machine.target.has_fp64());
        let index = self.builder.index_ty();
        let invariant = self.source.facts.host.get(&operands[1]).filter(|divisor| divisor.as_constant().is_none());
        let Some(by) = invariant.filter(|_| is_small(1) && index.scalar == I32).map(Reciprocal::of) else {
            return in_general();
        };
        if is_small(0) && dividend.ty().index {
            let is_natural = self.variant.spec.stage().axes.iter().any(|axis| axis.index == operands[0]);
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
