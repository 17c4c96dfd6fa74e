//! Bounds that are polynomials in the magnitudes of the host's scalars.
//!
//! No variable is negative, so one polynomial is at least another if each of its coefficients is. That gives a cheap
//! upper bound of several, which is what lets one guard cover a whole kernel.

use crate::analysis::interval::{Bound, Side};
use crate::ir::{Affine, Monomial};

/// Variables go by their numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Polynomial(pub Affine<Monomial<u32>, i128>);

impl Polynomial {
    pub fn variable(number: u32) -> Self {
        Self(Affine::variable(number))
    }
}

impl Bound for Polynomial {
    fn from_number(number: i128) -> Self {
        Self(Affine::constant(number))
    }

    fn as_number(&self) -> Option<i128> {
        self.0.as_constant()
    }

    fn is_at_least(&self, number: i128) -> bool {
        self.0.constant >= number && self.0.terms.iter().all(|&(_, coefficient)| coefficient > 0)
    }

    fn add(&self, other: &Self) -> Self {
        Self(self.0.clone().plus(1, &other.0))
    }

    fn mul(&self, other: &Self) -> Self {
        Self(self.0.times_polynomial(&other.0))
    }

    /// A quotient lies between the dividend and zero, as does a shifted value.
    fn div(&self, _: &Self, side: Side) -> Self {
        Self(self.0.map(|coefficient| match side {
            Side::Lower => coefficient.min(0),
            Side::Upper => coefficient.max(0),
        }))
    }

    fn shr(&self, _: u32, side: Side) -> Self {
        self.div(self, side)
    }

    fn lesser(&self, other: &Self, side: Side) -> Self {
        match side {
            // Either will do. A size is likely to be tighter than the range of a 16-bit type.
            Side::Upper if self.as_number().is_none() && other.as_number() >= Some(1 << 16) => self.clone(),
            Side::Upper => other.clone(),
            // The lesser of each coefficient.
            Side::Lower => {
                let excess = self.0.clone().minus(&other.0).map(|difference| difference.max(0));
                Self(self.0.clone().minus(&excess))
            }
        }
    }
}
