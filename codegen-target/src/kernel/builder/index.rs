//! Index arithmetic, which the builder keeps in a normal form.
//!
//! An index never overflows, so its sums and products may be regrouped at will. Each is kept as a [`Poly`]: a constant
//! plus multiples of atoms. `(i + 1) * n + j` and `i * n + j + n` are then one value, the addresses of a tile differ
//! only in their constants, and the stride between the lanes of a vector is the coefficient of [`Node::Iota`].

use super::{Builder, Reg};
use crate::kernel::{Id, Ids, Node, Poly};
use crate::{Prim, ScalarType};

/// Past this many terms or factors a product is left as it is, so that long chains stay linear in size.
const MOST_PRODUCT_TERMS: usize = 16;
/// The same for the operands of a sum.
const MOST_SUM_TERMS: usize = 32;

/// An `i64` is followed through this many operations to the indices in it.
const MOST_WIDE_DEPTH: u32 = 5;

impl Builder {
    /// The index that a polynomial stands for.
    pub fn sum(&self, poly: Poly) -> Reg<'_> {
        match poly.terms[..] {
            [] => self.index(poly.constant),
            [(atom, 1)] if poly.constant == 0 => self.value(atom),
            _ => {
                let width = poly.terms.iter().map(|&(atom, _)| self.value(atom).width()).max().unwrap_or(1);
                self.pure(Node::Poly(poly), self.index_ty().with_width(width))
            }
        }
    }

    /// The values whose product an atom is.
    pub fn factors(&self, atom: Id) -> Ids {
        match &self.state.borrow().ir[atom].node {
            Node::Product(factors) => factors.clone(),
            _ => Ids::from_slice(&[atom]),
        }
    }

    fn product(&self, mut factors: Ids) -> Reg<'_> {
        factors.sort_unstable();
        match factors[..] {
            [] => self.index(1),
            [only] => self.value(only),
            _ => {
                let width = factors.iter().map(|&factor| self.value(factor).width()).max().unwrap_or(1);
                self.pure(Node::Product(factors), self.index_ty().with_width(width))
            }
        }
    }

    /// The least and greatest value of a loop's counter or of the lane numbers.
    pub fn bounds(&self, atom: Id) -> Option<(Poly, Poly)> {
        let atom = self.value(atom);
        if atom.node() == Node::Iota {
            return Some((Poly::default(), self.index(atom.width() - 1).poly()));
        }
        let (least, greatest) = *self.state.borrow().counter_bounds.get(&atom.id)?;
        Some((self.value(least).poly(), self.value(greatest).poly()))
    }

    /// Records that a size is a multiple of `factor`, as a guard of the variant has made sure.
    pub fn assume_multiple(&self, index: Reg<'_>, factor: u32) {
        let zero_bits = &mut self.state.borrow_mut().ir[index.id].zero_bits;
        *zero_bits = factor.trailing_zeros().max(*zero_bits);
    }

    /// Whether `factor` is a power of two that is known to divide an index.
    pub fn is_multiple(&self, index: Reg<'_>, factor: u32) -> bool {
        let ir = &self.state.borrow().ir;
        // A size that is a parameter plus a constant has the assumption itself, and its atom has none.
        let zero_bits = ir[index.id].zero_bits.max(ir.zero_bits(&index.poly()));
        factor.is_power_of_two() && zero_bits >= factor.ilog2()
    }

    /// The result of a primitive on indices, if the normal form can hold it.
    pub(super) fn fold_index_prim<'k>(&'k self, prim: Prim, args: &[Reg<'k>]) -> Option<Reg<'k>> {
        match (prim, args) {
            (Prim::Neg, [a]) => Some(self.sum(a.poly().times(-1))),
            (Prim::Add | Prim::Sub, [a, b]) => {
                let (a, b) = (a.poly(), b.poly());
                if a.terms.len().max(b.terms.len()) > MOST_SUM_TERMS {
                    return None;
                }
                Some(self.sum(a.plus(if prim == Prim::Add { 1 } else { -1 }, &b)))
            }
            (Prim::Mul, [a, b]) => self.multiply(&a.poly(), &b.poly()).map(|product| self.sum(product)),
            (Prim::Div | Prim::Rem, [a, b]) => {
                let quotient = exact_quotient(&a.poly(), b.as_integer()?)?;
                Some(if prim == Prim::Div { self.sum(quotient) } else { self.index(0) })
            }
            (Prim::Shr | Prim::And, &[a, b]) => self.fold_low_bits(prim, a, b.as_integer()?),
            (Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le | Prim::Min | Prim::Max, &[a, b]) => self.compare(prim, a, b),
            _ => None,
        }
    }

    /// A shift, or a mask of the lowest bits, of an index whose lowest bits are constant. Those are taken out:
    ///
    /// ```text
    /// (4 * i + 3) >> 1  is  2 * i + 1        (4 * i + 3) & 63  is  4 * (i & 15) + 3
    /// ```
    ///
    /// The adjacent elements of a tile then have indices that differ by constants.
    fn fold_low_bits<'k>(&'k self, prim: Prim, index: Reg<'k>, operand: i64) -> Option<Reg<'k>> {
        let bits = match prim {
            Prim::Shr => u32::try_from(operand).ok()?,
            _ => u64::try_from(operand).ok().filter(|mask| mask & (mask + 1) == 0)?.count_ones(),
        };
        let poly = index.poly();
        let constant_bits = poly.terms.iter().map(|(_, coefficient)| coefficient.trailing_zeros()).min()?.min(bits);
        if constant_bits == 0 || constant_bits >= i32::BITS - 1 {
            return None;
        }
        let high = self.sum(poly.map(|coefficient| coefficient >> constant_bits));
        let low = poly.constant & ((1 << constant_bits) - 1);
        Some(match prim {
            Prim::Shr if constant_bits == bits => high,
            Prim::Shr => high >> (bits - constant_bits),
            _ if constant_bits == bits => self.index(low),
            _ => (high & (operand >> constant_bits)) * (1i64 << constant_bits) + low,
        })
    }

    fn multiply(&self, a: &Poly, b: &Poly) -> Option<Poly> {
        let is_long = |&(atom, _): &(Id, i64)| self.factors(atom).len() > MOST_PRODUCT_TERMS;
        if a.terms.len() * b.terms.len() > MOST_PRODUCT_TERMS || a.terms.iter().chain(&b.terms).any(is_long) {
            return None;
        }
        Some(a.product(b, |&left, &right| {
            let factors = self.factors(left).into_iter().chain(self.factors(right));
            self.product(factors.collect()).id
        }))
    }

    /// A comparison, minimum or maximum of two indices that differ by a constant.
    fn compare<'k>(&'k self, prim: Prim, a: Reg<'k>, b: Reg<'k>) -> Option<Reg<'k>> {
        let difference = a.poly().minus(&b.poly()).as_constant()?;
        Some(match prim {
            Prim::Eq => self.constant(difference == 0),
            Prim::Ne => self.constant(difference != 0),
            Prim::Lt => self.constant(difference < 0),
            Prim::Le => self.constant(difference <= 0),
            Prim::Min if difference > 0 => b,
            Prim::Max if difference < 0 => b,
            _ => a,
        })
    }
}

/// The quotient, if the divisor is positive and divides every coefficient.
fn exact_quotient(dividend: &Poly, divisor: i64) -> Option<Poly> {
    if divisor <= 0 {
        return None;
    }
    let (quotient, remainder) = dividend.div_rem(divisor);
    (remainder.as_constant() == Some(0)).then_some(quotient)
}

impl Reg<'_> {
    /// An index as a polynomial.
    pub fn poly(self) -> Poly {
        self.builder.state.borrow().ir.poly(self.id)
    }

    /// The first lane of an index and the step between its lanes, if they are evenly spaced.
    pub fn affine(self) -> Option<(Self, Self)> {
        let builder = self.builder;
        if self.width() == 1 {
            return Some((self, builder.index(0)));
        }
        let poly = self.poly();
        let mut first = Poly::constant(poly.constant);
        let mut step = Poly::default();
        for &(atom, coefficient) in &poly.terms {
            let (vectors, scalars): (Ids, Ids) =
                builder.factors(atom).into_iter().partition(|&id| builder.value(id).width() > 1);
            match vectors[..] {
                [] => first.add_term(atom, coefficient),
                [only] if builder.value(only).node() == Node::Iota => {
                    step = step.plus(coefficient, &builder.product(scalars).poly())
                }
                _ => return None,
            }
        }
        Some((builder.sum(first), builder.sum(step)))
    }

    /// The first lane of an `i64` and the constant step between its lanes, if it is a short sum of indices and scalars.
    pub fn wide_affine(self) -> Option<(Self, i64)> {
        self.wide_affine_within(MOST_WIDE_DEPTH)
    }

    fn wide_affine_within(self, depth: u32) -> Option<(Self, i64)> {
        if self.width() == 1 || self.ty().index {
            let (first, step) = self.affine()?;
            return Some((first.to(ScalarType::I64), step.as_integer()?));
        }
        let (prim, operands) = match self.node() {
            Node::Splat(scalar) => return Some((self.builder.value(scalar), 0)),
            Node::Prim(prim, operands) => (prim, operands),
            _ => return None,
        };
        let operand = |at: usize| self.builder.value(operands[at]);
        let affine = |at: usize| operand(at).wide_affine_within(depth.checked_sub(1)?);
        match prim {
            Prim::Convert(_) if operand(0).ty().index => affine(0),
            Prim::Add | Prim::Sub => {
                let ((a, step_of_a), (b, step_of_b)) = (affine(0)?, affine(1)?);
                let step =
                    if prim == Prim::Add { step_of_a.checked_add(step_of_b) } else { step_of_a.checked_sub(step_of_b) };
                Some((a.binary(prim, b), step?))
            }
            _ => None,
        }
    }
}
