//! What is known of one `i64`, and how a primitive's class follows from those of its operands.

use super::polynomial::Polynomial;
use crate::analysis::interval::{Bound, Interval};
use crate::ir::{Prim, ScalarType};

/// A larger constant may itself fit 32 bits, but leaves too little room for sums with it.
pub(super) const MAX_SMALL_CONSTANT: i128 = 1 << 28;
/// Longer bounds would make the guard slow to evaluate.
const MAX_TERMS: usize = 23;

/// How large a sum or product may be bounded to be before it is held in 64 bits instead.
///
/// A guard that fails sends the whole kernel to its wide variant. So a value that is likely to fail it, such as a hash
/// or a square of a size, is better computed in 64 bits from the start.
#[derive(Clone, Copy)]
pub(super) struct GrowthLimit {
    pub degree: usize,
    pub coefficient: i128,
}

impl GrowthLimit {
    fn allows(self, Polynomial(bound): &Polynomial) -> bool {
        bound.constant <= MAX_SMALL_CONSTANT
            && bound.terms.len() <= MAX_TERMS
            && bound.terms.iter().all(|(monomial, times)| monomial.len() <= self.degree && *times <= self.coefficient)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Class {
    /// Whether it can be held as an index.
    pub fits: bool,
    /// Its bounds. If it has both, it is small. One alone is kept because a clamp may bring the other.
    bounds: Interval<Option<Polynomial>>,
}

impl Class {
    pub const WIDE: Self = Self::unbounded(false);

    /// A value with no bounds, which may still fit, as one that was converted from an `i32` does.
    pub const fn unbounded(fits: bool) -> Self {
        Self { fits, bounds: Interval { least: None, greatest: None } }
    }

    pub fn small(magnitude: Polynomial) -> Self {
        Self::bounded(Interval::symmetric(Some(magnitude)))
    }

    pub fn constant(number: i64) -> Self {
        if i128::from(number).abs() > MAX_SMALL_CONSTANT {
            return Self::unbounded(i32::try_from(number).is_ok());
        }
        Self::bounded(Interval::point(Bound::from_number(number.into())))
    }

    fn bounded(bounds: Interval<Option<Polynomial>>) -> Self {
        Self { fits: bounds.least.is_some() && bounds.greatest.is_some(), bounds }
    }

    fn or_fitting(self, fits: bool) -> Self {
        Self { fits: self.fits || fits, ..self }
    }

    pub fn is_small(&self) -> bool {
        self.bounds.least.is_some() && self.bounds.greatest.is_some()
    }

    /// An upper bound of a small value's magnitude, with no negative coefficient.
    pub fn magnitude(&self) -> Option<Polynomial> {
        let Polynomial(magnitude) = self.bounds.magnitude()?;
        Some(Polynomial(magnitude.map(|coefficient| coefficient.max(0))))
    }

    /// The class of a value that is one or the other.
    pub fn union(&self, other: &Self) -> Self {
        Self::bounded(self.bounds.union(&other.bounds)).or_fitting(self.fits && other.fits)
    }

    /// The class of an `i64` that a primitive gives. `operand_type` is that of its first operand.
    pub fn of_prim(prim: Prim, operand_type: ScalarType, operands: &[&Self], limit: GrowthLimit) -> Self {
        let first = operands[0];
        let last = operands[operands.len() - 1];
        let by_rule = |bounds_of: fn(&Self) -> Interval<Option<Polynomial>>| {
            let bounds: Vec<_> = operands.iter().map(|operand| bounds_of(operand)).collect();
            Interval::of_prim(prim, operand_type, &bounds).map_or(Self::WIDE, Self::bounded)
        };
        match prim {
            Prim::Add | Prim::Sub | Prim::Span | Prim::Mul => by_rule(Self::signless_bounds).limited_to(limit),
            Prim::Neg | Prim::Abs => by_rule(Self::signless_bounds),
            Prim::Shl => by_rule(Self::constant_or_signless_bounds).limited_to(limit),
            Prim::Shr => by_rule(Self::constant_or_signless_bounds).or_fitting(first.fits),
            // The least `i32` divided by -1 does not fit.
            Prim::Div => by_rule(Self::constant_or_signless_bounds).or_fitting(first.fits && last.bounds.is_natural()),
            Prim::Rem => by_rule(Self::constant_or_signless_bounds).or_fitting(first.fits || last.fits),
            Prim::And => by_rule(Self::constant_or_signless_bounds).or_fitting(first.fits && last.fits),
            Prim::Or | Prim::Xor | Prim::Not => Self::unbounded(first.fits && last.fits),
            Prim::Min | Prim::Max => by_rule(|operand| operand.bounds.clone()).or_fitting(first.fits && last.fits),
            Prim::Select => operands[1].union(last),
            Prim::Convert(_) => match operand_type {
                ScalarType::I64 => first.clone(),
                ScalarType::I32 => Self::unbounded(true),
                narrow if !narrow.is_float() && narrow.bytes() <= 2 => {
                    let greatest = Some(Polynomial::from_number(1 << (8 * narrow.bytes())));
                    let least = Some(Polynomial::default());
                    Self::bounded(if narrow.is_signed() {
                        Interval::symmetric(greatest)
                    } else {
                        Interval { least, greatest }
                    })
                }
                _ => Self::WIDE,
            },
            _ => Self::WIDE,
        }
    }

    /// Bounds that hold for the value's negative too.
    ///
    /// The kernel builder regroups sums and products as it likes, and 32-bit overflow is undefined in OpenCL C. So a
    /// bound must hold for every partial sum, and may not count on terms that cancel.
    fn signless_bounds(&self) -> Interval<Option<Polynomial>> {
        Interval::symmetric(self.magnitude())
    }

    /// The same, except that a mask, a divisor or a shift's count stays the constant that it is.
    fn constant_or_signless_bounds(&self) -> Interval<Option<Polynomial>> {
        if self.bounds.as_number().is_some() { self.bounds.clone() } else { self.signless_bounds() }
    }

    fn limited_to(self, limit: GrowthLimit) -> Self {
        if self.magnitude().is_some_and(|magnitude| limit.allows(&magnitude)) { self } else { Self::WIDE }
    }
}
