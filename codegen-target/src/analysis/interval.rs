//! Range analysis: the interval domain, and what each primitive does to it.
//!
//! These are the only rules that bound a primitive's result by its operands. They are written over a [`Bound`], so that
//! each client can bound values by what it has at hand, as in Blume and Eigenmann's "Symbolic Range Propagation" (1995):
//!
//! | Client | Bound | Decides |
//! |---|---|---|
//! | The simplifier | a number | which checks, clamps and comparisons can go |
//! | Index widths | a polynomial in the magnitudes of the host's scalars | which `i64`s a kernel holds in 32 bits |
//! | Footprints | an affine form that the host can evaluate | which part of an array a kernel touches |
//!
//! An interval forgets that two values move together, so `(i + 4) - i` would be as wide as `i` twice over. Clients
//! therefore keep sums as [`Affine`] forms for as long as they can, and take [`Affine::range`] or [`Affine::extreme`]
//! of the whole. Loop peeling does only that.
//!
//! The rules are those of the integers. Whether a result may have wrapped is for the client to decide.

use crate::ir::{Affine, Coefficient, MAX_ELEMENTS, Prim, ScalarType};

/// Which end of an interval a bound is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Lower,
    Upper,
}

impl Side {
    pub fn opposite(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }
}

/// An integer, which may be known only at run time.
///
/// An operation that takes a [`Side`] need not be exact: it may err downward for `Lower`, and upward for `Upper`.
pub(crate) trait Bound: Clone {
    fn from_number(number: i128) -> Self;
    fn as_number(&self) -> Option<i128>;
    /// Whether it is known not to be below a number.
    fn is_at_least(&self, number: i128) -> bool;
    fn add(&self, other: &Self) -> Self;
    fn mul(&self, other: &Self) -> Self;
    /// The quotient by a positive divisor, rounded toward zero.
    fn div(&self, divisor: &Self, side: Side) -> Self;
    /// The quotient by `2^count`, rounded down.
    fn shr(&self, count: u32, side: Side) -> Self;
    /// Where it cannot be exact and either operand would do, it takes `other`. That is where a clamp has its limit.
    fn lesser(&self, other: &Self, side: Side) -> Self;

    fn greater(&self, other: &Self, side: Side) -> Self {
        self.neg().lesser(&other.neg(), side.opposite()).neg()
    }

    fn neg(&self) -> Self {
        self.mul(&Self::from_number(-1))
    }
}

/// Numbers saturate, far outside the range of any scalar type.
impl Bound for i128 {
    fn from_number(number: i128) -> Self {
        number
    }

    fn as_number(&self) -> Option<i128> {
        Some(*self)
    }

    fn is_at_least(&self, number: i128) -> bool {
        *self >= number
    }

    fn add(&self, other: &Self) -> Self {
        self.saturating_add(*other)
    }

    fn mul(&self, other: &Self) -> Self {
        self.saturating_mul(*other)
    }

    fn div(&self, divisor: &Self, _: Side) -> Self {
        // The upper end of an empty interval may be below its positive lower end.
        self / divisor.max(&1)
    }

    fn shr(&self, count: u32, _: Side) -> Self {
        self >> count
    }

    fn lesser(&self, other: &Self, _: Side) -> Self {
        *self.min(other)
    }

    fn greater(&self, other: &Self, _: Side) -> Self {
        *self.max(other)
    }
}

/// `None` is an integer of which nothing is known, so an interval with it is unbounded on that side.
impl<B: Bound> Bound for Option<B> {
    fn from_number(number: i128) -> Self {
        Some(B::from_number(number))
    }

    fn as_number(&self) -> Option<i128> {
        self.as_ref()?.as_number()
    }

    fn is_at_least(&self, number: i128) -> bool {
        self.as_ref().is_some_and(|bound| bound.is_at_least(number))
    }

    fn add(&self, other: &Self) -> Self {
        Some(self.as_ref()?.add(other.as_ref()?))
    }

    fn mul(&self, other: &Self) -> Self {
        Some(self.as_ref()?.mul(other.as_ref()?))
    }

    fn div(&self, divisor: &Self, side: Side) -> Self {
        Some(self.as_ref()?.div(divisor.as_ref()?, side))
    }

    fn shr(&self, count: u32, side: Side) -> Self {
        Some(self.as_ref()?.shr(count, side))
    }

    fn lesser(&self, other: &Self, side: Side) -> Self {
        match (self, other, side) {
            (Some(own), Some(other), _) => Some(own.lesser(other, side)),
            (known, None, Side::Upper) | (None, known, Side::Upper) => known.clone(),
            (_, _, Side::Lower) => None,
        }
    }
}

/// The integers from `least` to `greatest`, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interval<B = i128> {
    pub least: B,
    pub greatest: B,
}

impl<B> Interval<B> {
    pub fn new(least: B, greatest: B) -> Self {
        Self { least, greatest }
    }

    pub fn end(&self, side: Side) -> &B {
        match side {
            Side::Lower => &self.least,
            Side::Upper => &self.greatest,
        }
    }

    /// The interval with these ends.
    pub fn from_ends(end: impl Fn(Side) -> B) -> Self {
        Self::new(end(Side::Lower), end(Side::Upper))
    }
}

impl Interval {
    /// What the size of an axis can be.
    pub const SIZES: Self = Self { least: 0, greatest: MAX_ELEMENTS as i128 - 1 };

    /// Every value of an integer type or `bool`.
    pub fn of_type(scalar: ScalarType) -> Self {
        let (least, greatest) = scalar.limits();
        Self::new(least, greatest)
    }

    pub fn contains(self, number: i128) -> bool {
        self.least <= number && number <= self.greatest
    }

    pub fn is_within(self, other: Self) -> bool {
        other.least <= self.least && self.greatest <= other.greatest
    }
}

impl<B: Bound> Interval<B> {
    pub fn point(value: B) -> Self {
        Self::new(value.clone(), value)
    }

    /// From the negative of `magnitude` to it.
    pub fn symmetric(magnitude: B) -> Self {
        Self::new(magnitude.neg(), magnitude)
    }

    fn from_zero_to(greatest: B) -> Self {
        Self::new(B::from_number(0), greatest)
    }

    /// The number that it holds, if that is the only one.
    pub fn as_number(&self) -> Option<i128> {
        let least = self.least.as_number()?;
        (self.greatest.as_number()? == least).then_some(least)
    }

    /// Whether it is known to hold nothing negative.
    pub fn is_natural(&self) -> bool {
        self.least.is_at_least(0)
    }

    /// An upper bound of the absolute values.
    pub fn magnitude(&self) -> B {
        self.least.neg().greater(&self.greatest, Side::Upper)
    }

    /// An interval that holds both.
    pub fn union(&self, other: &Self) -> Self {
        Self::from_ends(|side| outermost(self.end(side), other.end(side), side))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::new(self.least.greater(&other.least, Side::Lower), self.greatest.lesser(&other.greatest, Side::Upper))
    }

    /// The values that a primitive gives for integer operands in these intervals, if it has a rule.
    ///
    /// `operand_type` is that of the first operand. The result holds a quotient by zero too, whether a device takes that
    /// divisor as 1 or gives 0.
    pub fn of_prim(prim: Prim, operand_type: ScalarType, operands: &[Self]) -> Option<Self> {
        let first = &operands[0];
        let last = &operands[operands.len() - 1];
        let bits = 8 * operand_type.bytes() as u32;
        // A shift takes its count modulo the width of what it shifts.
        let shift_count = || Some(last.as_number()? as u32 % bits);
        let are_natural = || first.is_natural() && last.is_natural();
        let zero = B::from_number(0);
        Some(match prim {
            Prim::Convert(_) if !operand_type.is_float() => first.clone(),
            Prim::Select => operands[1].union(last),
            Prim::Neg => first.negated(),
            Prim::Add => first.sum(last),
            Prim::Sub => first.sum(&last.negated()),
            Prim::Mul => first.product(last),
            Prim::Div => first.quotient(last),
            Prim::Rem => first.remainder(last),
            Prim::Min => first.minimum(last),
            Prim::Max => first.maximum(last),
            Prim::Abs => Self::new(first.least.greater(&zero, Side::Lower), first.magnitude()),
            Prim::Span => {
                let length = last.sum(&first.negated()).maximum(&Self::point(zero));
                Self::point(B::from_number(i64::MAX.into())).minimum(&length)
            }
            Prim::Shl => first.product(&Self::point(B::from_number(1 << shift_count()?))),
            Prim::Shr => match shift_count() {
                Some(count) => Self::from_ends(|side| first.end(side).shr(count, side)),
                None => first.union(&Self::point(zero)),
            },
            Prim::And if are_natural() => Self::from_zero_to(first.greatest.lesser(&last.greatest, Side::Upper)),
            Prim::And => Self::from_zero_to(operands.iter().find(|operand| operand.is_natural())?.greatest.clone()),
            Prim::Or | Prim::Xor if are_natural() => {
                let greatest = first.greatest.greater(&last.greatest, Side::Upper).as_number()?;
                let all_bits_set = (greatest as u128).checked_add(1)?.checked_next_power_of_two()? - 1;
                Self::from_zero_to(B::from_number(all_bits_set as i128))
            }
            Prim::MulHi if are_natural() => {
                let least_factor = first.greatest.lesser(&last.greatest, Side::Upper);
                Self::from_zero_to(least_factor.add(&B::from_number(-1)).greater(&zero, Side::Upper))
            }
            Prim::Popcount | Prim::Clz => Self::from_zero_to(B::from_number(bits.into())),
            _ => return None,
        })
    }

    fn negated(&self) -> Self {
        Self::new(self.greatest.neg(), self.least.neg())
    }

    fn sum(&self, other: &Self) -> Self {
        Self::from_ends(|side| self.end(side).add(other.end(side)))
    }

    fn minimum(&self, other: &Self) -> Self {
        Self::from_ends(|side| self.end(side).lesser(other.end(side), side))
    }

    fn maximum(&self, other: &Self) -> Self {
        Self::from_ends(|side| self.end(side).greater(other.end(side), side))
    }

    /// A product's extremes are at the corners. Known signs tell which, and so keep symbolic bounds short.
    fn product(&self, other: &Self) -> Self {
        let scaled = |factor: &B, side| outermost(&factor.mul(&other.least), &factor.mul(&other.greatest), side);
        match (self.is_natural(), other.is_natural()) {
            (true, true) => Self::from_ends(|side| self.end(side).mul(other.end(side))),
            (true, false) => other.product(self),
            (false, true) => Self::from_ends(|side| scaled(self.end(side), side)),
            (false, false) => {
                Self::from_ends(|side| outermost(&scaled(&self.least, side), &scaled(&self.greatest, side), side))
            }
        }
    }

    fn quotient(&self, divisor: &Self) -> Self {
        let divided = |side, divisor_side| self.end(side).div(divisor.end(divisor_side), side);
        match (self.is_natural(), divisor.least.is_at_least(1)) {
            (true, true) => Self::from_ends(|side| divided(side, side.opposite())),
            (false, true) => {
                Self::from_ends(|side| outermost(&divided(side, Side::Lower), &divided(side, Side::Upper), side))
            }
            (true, false) if divisor.is_natural() => Self::from_zero_to(self.greatest.clone()),
            (_, false) => Self::symmetric(self.magnitude()),
        }
    }

    /// A remainder lies between zero and the dividend, and is smaller in magnitude than the divisor.
    fn remainder(&self, divisor: &Self) -> Self {
        let zero = B::from_number(0);
        let largest = divisor.magnitude().add(&B::from_number(-1)).greater(&zero, Side::Upper);
        let toward_zero = self.union(&Self::point(zero));
        if self.is_natural() {
            Self::from_zero_to(toward_zero.greatest.lesser(&largest, Side::Upper))
        } else {
            toward_zero.intersection(&Self::symmetric(largest))
        }
    }
}

/// Whichever of two bounds is further toward a side.
fn outermost<B: Bound>(a: &B, b: &B, side: Side) -> B {
    match side {
        Side::Lower => a.lesser(b, side),
        Side::Upper => a.greater(b, side),
    }
}

impl<A: Clone + Ord> Affine<A, i128> {
    /// The numbers that the form can be, given those that each atom can.
    pub fn range(&self, range_of: impl Fn(&A) -> Interval) -> Interval {
        let mut range = Interval::point(self.constant);
        for (atom, coefficient) in &self.terms {
            let term = match (range_of(atom), *coefficient) {
                (own, 1) => own,
                (own, factor @ 0..) => Interval::new(own.least.mul(&factor), own.greatest.mul(&factor)),
                (own, factor) => Interval::new(own.greatest.mul(&factor), own.least.mul(&factor)),
            };
            range = range.sum(&term);
        }
        range
    }
}

impl<A: Clone + Ord, C: Coefficient + PartialOrd> Affine<A, C> {
    /// A bound of the form in which no atom `varies`, or `None` if `bound_of` lacks one that it takes.
    ///
    /// Each such atom is replaced by the bound of it that takes the form toward `side`. The latest goes first, since its
    /// bounds may hold earlier ones, which can then cancel: for `j` in `i..i + 4`, `j - i` is at most 3.
    pub fn extreme(
        mut self,
        side: Side,
        varies: impl Fn(&A) -> bool,
        bound_of: impl Fn(&A, Side) -> Option<Self>,
    ) -> Option<Self> {
        while let Some((atom, coefficient)) = self.terms.iter().rfind(|(atom, _)| varies(atom)).cloned() {
            let bound = bound_of(&atom, if coefficient > C::ZERO { side } else { side.opposite() })?;
            self = self.substitute(atom, &bound);
        }
        Some(self)
    }
}
