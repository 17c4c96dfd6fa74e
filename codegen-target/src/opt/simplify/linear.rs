//! Integer values as affine forms and intervals, in arithmetic that does not wrap.
//!
//! The IR's integers do wrap. So a value has a form other than itself only if that form is seen to stay inside its type.

use super::Simplifier;
use crate::analysis::Interval;
use crate::ir::{Affine, Prim, ScalarType, Value};

/// A sum of multiples of values.
pub(super) type Linear = Affine<Value, i128>;

/// Longer sums are given up on, which bounds the cost of each step of a proof.
const MAX_TERMS: usize = 6;
/// With these limits the range of a form of 64-bit values stays far inside an `i128`, and so never saturates.
const MAX_COEFFICIENT: u128 = 1 << 31;
const MAX_CONSTANT: u128 = 1 << 100;

/// The form, unless it has grown too large to reason about.
pub(super) fn limited(form: Linear) -> Option<Linear> {
    let is_small = form.terms.len() <= MAX_TERMS
        && form.constant.unsigned_abs() < MAX_CONSTANT
        && form.terms.iter().all(|(_, coefficient)| coefficient.unsigned_abs() < MAX_COEFFICIENT);
    is_small.then_some(form)
}

impl Simplifier<'_> {
    pub fn bounds(&self, value: Value) -> Interval {
        self.info(value).bounds
    }

    pub fn linear(&self, value: Value) -> Linear {
        match self.integer_of(value) {
            Some(constant) => Linear::constant(constant),
            None => self.info(value).linear.as_deref().cloned().unwrap_or_else(|| Linear::atom(value)),
        }
    }

    /// `a - b`.
    pub fn difference(&self, a: Value, b: Value) -> Option<Linear> {
        limited(self.linear(a).minus(&self.linear(b)))
    }

    /// A form that is not negative exactly if `low + gap <= high`.
    pub fn slack(&self, low: Value, gap: i128, high: Value) -> Option<Linear> {
        Some(self.difference(high, low)?.offset(-gap))
    }

    pub fn range_of(&self, form: &Linear) -> Interval {
        form.range(|&value| self.bounds(value))
    }

    /// Whether a form stays inside a type, whatever the context.
    pub fn fits(&self, form: &Linear, scalar: ScalarType) -> bool {
        self.range_of(form).is_within(Interval::of_type(scalar))
    }

    /// The count of a constant shift, which is taken modulo the width of what it shifts.
    pub fn shift_count(&self, shifted: Value, count: Value) -> Option<u32> {
        Some(self.integer_of(count)? as u32 % (8 * self.scalar_type(shifted).bytes() as u32))
    }

    /// The form that an integer operation gives if it does not wrap.
    pub fn unwrapped(&self, prim: Prim, [a, b, _]: [Value; 3]) -> Option<Linear> {
        limited(match prim {
            Prim::Add => self.linear(a).plus(1, &self.linear(b)),
            Prim::Sub => self.linear(a).minus(&self.linear(b)),
            Prim::Neg => self.linear(a).times(-1),
            Prim::Mul => self.linear(a).times(self.integer_of(b)?),
            Prim::Shl => self.linear(a).times(1 << self.shift_count(a, b)?),
            Prim::Convert(_) if !self.scalar_type(a).is_float() => self.linear(a),
            _ => return None,
        })
    }

    /// The values that an integer operation can give, whatever the context. One that may wrap can give any.
    pub fn range_of_prim(&self, prim: Prim, args: [Value; 3], result_type: ScalarType) -> Interval {
        let any = Interval::of_type(result_type);
        let operands = args.map(|value| self.bounds(value));
        match Interval::of_prim(prim, self.scalar_type(args[0]), &operands[..prim.arity()]) {
            Some(range) if range.is_within(any) => range,
            _ => any,
        }
    }
}
