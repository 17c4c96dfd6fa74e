//! Sums of integer values and the intervals that they lie in, in arithmetic that does not wrap.

use smallvec::SmallVec;

use super::Simplifier;
use crate::ir::{Prim, ScalarType, Value};

/// The least and the greatest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval(pub i128, pub i128);

impl Interval {
    pub fn of(scalar: ScalarType) -> Self {
        let (least, greatest) = scalar.limits();
        Self(least, greatest)
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn is_within(self, other: Self) -> bool {
        other.0 <= self.0 && self.1 <= other.1
    }

    pub fn contains(self, value: i128) -> bool {
        self.0 <= value && value <= self.1
    }

    fn magnitude(self) -> i128 {
        self.0.abs().max(self.1.abs())
    }

    /// The values of a function that is monotonic in each operand.
    fn corners(self, other: Self, apply: fn(i128, i128) -> i128) -> Self {
        let corners = [apply(self.0, other.0), apply(self.0, other.1), apply(self.1, other.0), apply(self.1, other.1)];
        corners.iter().fold(Self(corners[0], corners[0]), |all, &corner| all.union(Self(corner, corner)))
    }
}

/// `constant` plus each value times its factor. The terms are in the order of their values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Linear {
    pub terms: SmallVec<[(Value, i32); 4]>,
    pub constant: i128,
}

/// Longer sums are given up on, which bounds the cost of each step of a proof.
const MAX_TERMS: usize = 6;

impl Linear {
    pub fn constant(constant: i128) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    pub fn value(value: Value) -> Self {
        Self { terms: smallvec::smallvec![(value, 1)], constant: 0 }
    }

    pub fn offset(mut self, by: i128) -> Self {
        self.constant += by;
        self
    }

    pub fn factor(&self, value: Value) -> i32 {
        self.terms.iter().find(|term| term.0 == value).map_or(0, |term| term.1)
    }

    /// `self + factor * other`, unless it grows too large.
    pub fn plus(mut self, factor: i128, other: &Self) -> Option<Self> {
        self.constant = self
            .constant
            .checked_add(factor.checked_mul(other.constant)?)
            .filter(|sum| sum.unsigned_abs() < 1 << 100)?;
        for &(value, times) in &other.terms {
            let added = i32::try_from(factor.checked_mul(times.into())?).ok()?;
            match self.terms.binary_search_by_key(&value, |term| term.0) {
                Ok(k) => self.terms[k].1 = self.terms[k].1.checked_add(added)?,
                Err(k) => self.terms.insert(k, (value, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        (self.terms.len() <= MAX_TERMS).then_some(self)
    }

    pub fn times(&self, factor: i128) -> Option<Self> {
        Self::default().plus(factor, self)
    }
}

impl Simplifier<'_> {
    pub fn bounds(&self, value: Value) -> Interval {
        self.info(value).bounds
    }

    pub fn linear(&self, value: Value) -> Linear {
        match self.integer_of(value) {
            Some(constant) => Linear::constant(constant),
            None => self.info(value).linear.clone().unwrap_or_else(|| Linear::value(value)),
        }
    }

    /// `a - b`.
    pub fn difference(&self, a: Value, b: Value) -> Option<Linear> {
        self.linear(a).plus(-1, &self.linear(b))
    }

    pub fn extent(&self, sum: &Linear) -> Interval {
        sum.terms.iter().fold(Interval(sum.constant, sum.constant), |total, &(value, factor)| {
            let (Interval(low, high), factor) = (self.bounds(value), i128::from(factor));
            let (low, high) = if factor < 0 { (high, low) } else { (low, high) };
            Interval(total.0 + factor * low, total.1 + factor * high)
        })
    }

    /// The count of a constant shift.
    pub fn shift_of(&self, shifted: Value, count: Value) -> Option<u32> {
        Some(self.integer_of(count)? as u32 & (8 * self.new.type_of(shifted).scalar.bytes() as u32 - 1))
    }

    /// The sum that an integer operation gives if it does not wrap.
    pub fn unwrapped(&self, prim: Prim, [a, b, _]: [Value; 3]) -> Option<Linear> {
        match prim {
            Prim::Add => self.linear(a).plus(1, &self.linear(b)),
            Prim::Sub => self.difference(a, b),
            Prim::Neg => self.linear(a).times(-1),
            Prim::Mul => self.linear(a).times(self.integer_of(b)?),
            Prim::Shl => self.linear(a).times(1 << self.shift_of(a, b)?),
            Prim::Convert(_) if !self.new.type_of(a).scalar.is_float() => Some(self.linear(a)),
            _ => None,
        }
    }

    /// The values that an integer operation can give, whatever the context. A zero divisor acts as 1 or gives 0.
    pub fn interval(&self, prim: Prim, args: [Value; 3], of: ScalarType) -> Interval {
        let (all, [a, b, c]) = (Interval::of(of), args.map(|value| self.bounds(value)));
        let filled = |high: i128| (high as u128 + 1).next_power_of_two() as i128 - 1;
        let found = match prim {
            Prim::Add => a.corners(b, |a, b| a + b),
            Prim::Sub => a.corners(b, |a, b| a - b),
            Prim::Mul => a.corners(b, i128::saturating_mul),
            Prim::Div if b.0 > 0 => a.corners(b, |a, b| a / b),
            Prim::Div if a.0 >= 0 && b.0 >= 0 => Interval(0, a.1),
            Prim::Div => Interval(-a.magnitude(), a.magnitude()),
            Prim::Rem => {
                let most = (b.magnitude() - 1).max(0);
                Interval(a.0.clamp(-most, 0), a.1.clamp(0, most))
            }
            Prim::Min => a.corners(b, i128::min),
            Prim::Max => a.corners(b, i128::max),
            Prim::Abs => Interval(a.0.max(0), a.magnitude()),
            Prim::Span => a.corners(b, |a, b| (b - a).clamp(0, i64::MAX.into())),
            Prim::Select => b.union(c),
            Prim::And if a.0 >= 0 && b.0 >= 0 => Interval(0, a.1.min(b.1)),
            Prim::And if a.0 >= 0 || b.0 >= 0 => Interval(0, if a.0 >= 0 { a.1 } else { b.1 }),
            Prim::Or | Prim::Xor if a.0 >= 0 && b.0 >= 0 => Interval(0, filled(a.1.max(b.1))),
            Prim::Shr => match self.shift_of(args[0], args[1]) {
                Some(count) => Interval(a.0 >> count, a.1 >> count),
                None => a.union(Interval(0, 0)),
            },
            Prim::Popcount | Prim::Clz => Interval(0, 8 * of.bytes() as i128),
            Prim::MulHi if a.0 >= 0 && b.0 >= 0 => Interval(0, (a.1.min(b.1) - 1).max(0)),
            _ => all,
        };
        if found.is_within(all) { found } else { all }
    }
}
