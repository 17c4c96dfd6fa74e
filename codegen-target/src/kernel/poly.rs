//! Indices as polynomials, and what can be read off one.

use smallvec::SmallVec;

use super::{Id, KernelIr, Node};
use crate::ir::Affine;

/// An index in the affine form. An atom is any other value, or a product of such, which makes the form a polynomial.
pub(crate) type Poly = Affine<Id>;

impl KernelIr {
    /// An index as a polynomial.
    pub(super) fn poly(&self, index: Id) -> Poly {
        match &self[index].node {
            Node::Const(value) => Poly::constant(value.to_integer() as i64),
            // This copies the terms at once, where `clone` would take them one by one.
            Node::Poly(poly) => Poly { terms: SmallVec::from_slice(&poly.terms), constant: poly.constant },
            Node::Splat(scalar) => self.poly(*scalar),
            _ => Poly::atom(index),
        }
    }

    /// How many of a polynomial's lowest bits are zero, whatever the values of its atoms.
    pub(super) fn zero_bits(&self, poly: &Poly) -> u32 {
        let mut bits = poly.constant.trailing_zeros();
        for &(atom, coefficient) in &poly.terms {
            let of_atom = match &self[atom].node {
                Node::Product(factors) => factors.iter().map(|&factor| self[factor].zero_bits).sum(),
                _ => self[atom].zero_bits,
            };
            bits = bits.min(coefficient.trailing_zeros() + of_atom);
        }
        bits
    }
}
