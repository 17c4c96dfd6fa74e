//! Built-ins that are spelled out in primitives, so that no later stage knows them.

use super::Checker;
use super::expr::{Operand, expect_count};
use super::infer::{Kind, Pending};
use super::types::{Shape, Val};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::{Name, Span};
use crate::ir::ScalarType::{I32, U32};
use crate::ir::{Prim, Scalar, Value};

const PHILOX_ROUNDS: usize = 10;
const PHILOX_MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
/// What each round adds to the key: the fractions of the golden ratio and of `sqrt(3)`.
const PHILOX_KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

impl Checker<'_, '_> {
    /// A constant of whatever type `model` comes to have.
    fn constant_like(&mut self, model: Value, value: f64, span: Span) -> Value {
        self.deferred_constant(self.class(model), Pending::Constant(value), span)
    }

    pub fn compare_with_infinity(&mut self, comparison: Prim, name: &Name, operand: &Operand) -> Result<Value> {
        let x = self.admit(Prim::IsNan, &name.text, operand)?;
        let size = self.prim(Prim::Abs, &[x]);
        let infinity = self.constant_like(x, f64::INFINITY, operand.1);
        Ok(self.prim(comparison, &[size, infinity]))
    }

    /// 1 or -1. A zero and a NaN stay as they are.
    pub fn sign(&mut self, operand: &Operand) -> Result<Value> {
        let x = self.admit(Prim::Abs, "sign", operand)?;
        let [minus_one, zero, one] = [-1.0, 0.0, 1.0].map(|value| self.constant_like(x, value, operand.1));
        let is_negative = self.prim(Prim::Lt, &[x, zero]);
        let is_positive = self.prim(Prim::Lt, &[zero, x]);
        let otherwise = self.prim(Prim::Select, &[is_negative, minus_one, x]);
        Ok(self.prim(Prim::Select, &[is_positive, one, otherwise]))
    }

    /// `popcount(!x & (x - 1))`.
    pub fn trailing_zeros(&mut self, operand: &Operand) -> Result<Value> {
        let x = self.admit(Prim::Popcount, "ctz", operand)?;
        let one = self.constant_like(x, 1.0, operand.1);
        let borrowed = self.prim(Prim::Sub, &[x, one]);
        let zeros = self.prim(Prim::Not, &[x]);
        let trailing = self.prim(Prim::And, &[zeros, borrowed]);
        Ok(self.prim(Prim::Popcount, &[trailing]))
    }

    /// `x << n | x >> -n`, since shifts take their counts modulo the width.
    pub fn rotate(&mut self, operands: &[Operand], span: Span) -> Result<Value> {
        let args = self.arguments(Prim::Shl, "rotate", operands)?;
        let (x, count) = (args[0], args[1]);
        let high = self.prim(Prim::Shl, &[x, count]);
        let rest = self.prim(Prim::Neg, &[count]);
        let mut low = self.prim(Prim::Shr, &[x, rest]);
        // A signed shift brings in copies of the sign.
        if !matches!(self.kind(x), Kind::Known(of) if !of.is_signed()) {
            let one = self.constant_like(x, 1.0, span);
            let above = self.prim(Prim::Shl, &[one, count]);
            let mask = self.prim(Prim::Sub, &[above, one]);
            low = self.prim(Prim::And, &[low, mask]);
        }
        Ok(self.prim(Prim::Or, &[high, low]))
    }

    /// Brings an exponent of any integer type to the primitive's `i32`, saturating.
    pub fn ldexp(&mut self, x: &Operand, (exponent, span): &Operand) -> Result<Value> {
        let x = self.admit(Prim::Ldexp, "ldexp", x)?;
        let is_integer = |checker: &mut Self, value| checker.kind(value).or_default().is_integer();
        let Some(mut exponent) = self.as_scalar(exponent).filter(|&value| is_integer(self, value)) else {
            fail!(*span, "the exponent of `ldexp` must be an integer, but has type `{}`", self.describe(exponent));
        };
        let of = self.settle(exponent);
        // Far past the span of any float's exponents, and small enough for a target with no 64-bit integers.
        let limit = i128::from(i16::MAX);
        for (prim, bound) in [(Prim::Min, limit), (Prim::Max, -limit)] {
            if of != I32 && of.limits().0 < bound && bound < of.limits().1 {
                let bound = self.constant(Scalar::from_integer(of, bound));
                exponent = self.prim(prim, &[exponent, bound]);
            }
        }
        let exponent = self.prim(Prim::Convert(I32), &[exponent]);
        Ok(self.prim(Prim::Ldexp, &[x, exponent]))
    }

    /// `Min` or `Max`, but a NaN if either operand is one.
    pub fn extremum_or_nan(&mut self, prim: Prim, a: Value, b: Value) -> Value {
        if !self.kind(a).or_default().is_float() {
            return self.prim(prim, &[a, b]);
        }
        let is_better = self.prim(Prim::Lt, &if prim == Prim::Min { [b, a] } else { [a, b] });
        let is_nan = self.prim(Prim::IsNan, &[b]);
        let takes_second = self.prim(Prim::Or, &[is_better, is_nan]);
        self.prim(Prim::Select, &[takes_second, b, a])
    }

    /// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3", 2011).
    ///
    /// Each round multiplies two of the four words by constants. The low halves of the products are two new words, and
    /// the high halves, mixed with the key and the other two words, are the rest.
    pub fn philox(&mut self, args: &[Operand], span: Span) -> Result<Val> {
        expect_count("philox", 2, args.len(), span)?;
        let mut words = self.words::<4>(&args[0], "the counter of `philox`")?;
        let mut key = self.words::<2>(&args[1], "the key of `philox`")?;
        let multipliers = PHILOX_MULTIPLIERS.map(|multiplier| self.constant(multiplier));
        let steps = PHILOX_KEY_STEPS.map(|step| self.constant(step));
        for round in 0..PHILOX_ROUNDS {
            if round > 0 {
                key = [0, 1].map(|k| self.prim(Prim::Add, &[key[k], steps[k]]));
            }
            let [first, second] = [0, 1].map(|pair| {
                let factors = [words[2 * (1 - pair)], multipliers[1 - pair]];
                let high = self.prim(Prim::MulHi, &factors);
                let keyed = self.prim(Prim::Xor, &[words[2 * pair + 1], key[pair]]);
                [self.prim(Prim::Xor, &[high, keyed]), self.prim(Prim::Mul, &factors)]
            });
            words = [first[0], first[1], second[0], second[1]];
        }
        Val::tuple(words.map(Val::from).into(), span)
    }

    /// The members of a tuple of `N` values of type `u32`.
    fn words<const N: usize>(&mut self, (value, span): &Operand, what: &str) -> Result<[Value; N]> {
        let shape = Shape::tuple(vec![Shape::Leaf; N], *span)?;
        self.expect(value, &shape, &[(U32.into(), 0); N], *span, &what)?;
        Ok(std::array::from_fn(|member| value.leaves[member]))
    }
}
