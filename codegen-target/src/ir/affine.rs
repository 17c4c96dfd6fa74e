//! The affine form: a constant plus multiples of atoms.
//!
//! Every stage that reasons about indices uses this one form. They differ only in what an atom and a coefficient are:
//!
//! | Client | Atom | Coefficient |
//! |---|---|---|
//! | The checker | a scalar, or a size of an array | `i64`, which wraps as the IR does |
//! | The simplifier's prover | a value of the IR | `i128`, which stands for the integers |
//! | Merging checks | a product of values | `i64` |
//! | Strides | an index of a range | `Stride`, which may be unknown |
//! | Index widths | a product of the host's scalars | `i128` |
//! | Footprints | a host scalar, or a quotient, product, minimum or maximum of such forms | `i128` |
//! | The kernel builder | a register | `i64` |
//!
//! Whatever is not affine becomes an atom of its own. That includes a quotient or a remainder by an invariant, once
//! [`Affine::div_rem`] has taken out the part that divides evenly.
//!
//! The form is normal: its terms are in the order of their atoms, and none has a zero coefficient. So equal sums compare
//! equal, and the last term is that of the atom that was defined last.

use smallvec::SmallVec;

/// What atoms are multiplied by.
pub(crate) trait Coefficient: Copy + PartialEq {
    const ZERO: Self;
    const ONE: Self;
    const MINUS_ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// The arithmetic of a device, which wraps.
impl Coefficient for i64 {
    const ZERO: Self = 0;
    const ONE: Self = 1;
    const MINUS_ONE: Self = -1;

    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
}

/// The arithmetic of the integers. It saturates, so a client gives up on a form long before it gets that large.
impl Coefficient for i128 {
    const ZERO: Self = 0;
    const ONE: Self = 1;
    const MINUS_ONE: Self = -1;

    fn plus(self, other: Self) -> Self {
        self.saturating_add(other)
    }

    fn times(self, other: Self) -> Self {
        self.saturating_mul(other)
    }
}

/// The factors of a product, in order. As an atom, it makes a form a polynomial.
pub(crate) type Monomial<F> = SmallVec<[F; 4]>;

/// `constant`, plus each atom times its coefficient.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Affine<A, C = i64> {
    pub terms: SmallVec<[(A, C); 4]>,
    pub constant: C,
}

impl<A, C: Coefficient> Default for Affine<A, C> {
    fn default() -> Self {
        Self { terms: SmallVec::new(), constant: C::ZERO }
    }
}

impl<A> From<i64> for Affine<A> {
    fn from(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }
}

impl<A: Clone + Ord, C: Coefficient> Affine<A, C> {
    pub fn constant(constant: C) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    pub fn atom(atom: A) -> Self {
        Self { terms: smallvec::smallvec![(atom, C::ONE)], constant: C::ZERO }
    }

    pub fn as_constant(&self) -> Option<C> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The atom that the form is, with no factor and nothing added.
    pub fn as_atom(&self) -> Option<&A> {
        match &self.terms[..] {
            [(atom, coefficient)] if *coefficient == C::ONE && self.constant == C::ZERO => Some(atom),
            _ => None,
        }
    }

    pub fn atoms(&self) -> impl DoubleEndedIterator<Item = &A> {
        self.terms.iter().map(|(atom, _)| atom)
    }

    pub fn coefficient(&self, atom: A) -> C {
        self.terms.iter().find(|(own, _)| *own == atom).map_or(C::ZERO, |&(_, coefficient)| coefficient)
    }

    pub fn add_term(&mut self, atom: A, coefficient: C) {
        match self.terms.binary_search_by(|(own, _)| own.cmp(&atom)) {
            Ok(position) => {
                let sum = self.terms[position].1.plus(coefficient);
                if sum == C::ZERO {
                    self.terms.remove(position);
                } else {
                    self.terms[position].1 = sum;
                }
            }
            Err(position) if coefficient != C::ZERO => self.terms.insert(position, (atom, coefficient)),
            Err(_) => {}
        }
    }

    /// `self + factor * other`.
    pub fn plus(mut self, factor: C, other: &Self) -> Self {
        for (atom, coefficient) in &other.terms {
            self.add_term(atom.clone(), coefficient.times(factor));
        }
        self.offset(other.constant.times(factor))
    }

    pub fn minus(self, other: &Self) -> Self {
        self.plus(C::MINUS_ONE, other)
    }

    pub fn offset(mut self, by: C) -> Self {
        self.constant = self.constant.plus(by);
        self
    }

    pub fn times(&self, factor: C) -> Self {
        self.map(|coefficient| coefficient.times(factor))
    }

    /// The product of two forms, for a client whose atoms can stand for products. That makes them polynomials.
    pub fn product(&self, other: &Self, mut multiply: impl FnMut(&A, &A) -> A) -> Self {
        let mut product = self.times(other.constant);
        for (right, right_coefficient) in &other.terms {
            product.add_term(right.clone(), self.constant.times(*right_coefficient));
            for (left, left_coefficient) in &self.terms {
                product.add_term(multiply(left, right), left_coefficient.times(*right_coefficient));
            }
        }
        product
    }

    /// Changes the constant and each coefficient.
    pub fn map(&self, change: impl Fn(C) -> C) -> Self {
        let mut changed = Self::constant(change(self.constant));
        for (atom, coefficient) in &self.terms {
            let coefficient = change(*coefficient);
            if coefficient != C::ZERO {
                changed.terms.push((atom.clone(), coefficient));
            }
        }
        changed
    }

    /// Puts `value` in the place of an atom.
    pub fn substitute(mut self, atom: A, value: &Self) -> Self {
        let Some(position) = self.atoms().position(|own| *own == atom) else { return self };
        let (_, coefficient) = self.terms.remove(position);
        self.plus(coefficient, value)
    }
}

impl<A: Clone + Ord, C: Coefficient + std::ops::Div<Output = C> + std::ops::Rem<Output = C>> Affine<A, C> {
    /// A quotient and a remainder such that `self` is `divisor * quotient + remainder`, for a positive divisor.
    ///
    /// The quotient takes the terms, and the constant, that the divisor divides. So `8 * i + j + 16` by 8 is `i + 2` and
    /// `j`, and the division is exact if the remainder is zero.
    pub fn div_rem(&self, divisor: C) -> (Self, Self) {
        let divides = |coefficient: C| coefficient % divisor == C::ZERO;
        let quotient = self.map(|coefficient| if divides(coefficient) { coefficient / divisor } else { C::ZERO });
        let remainder = self.map(|coefficient| if divides(coefficient) { C::ZERO } else { coefficient });
        (quotient, remainder)
    }
}

impl<F: Copy + Ord, C: Coefficient> Affine<Monomial<F>, C> {
    /// The polynomial that is one variable.
    pub fn variable(variable: F) -> Self {
        Self::atom(smallvec::smallvec![variable])
    }

    pub fn times_polynomial(&self, other: &Self) -> Self {
        self.product(other, |left, right| {
            let mut factors: Monomial<F> = left.iter().chain(right).copied().collect();
            factors.sort_unstable();
            factors
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(terms: &[(char, i64)], constant: i64) -> Affine<char> {
        let mut form = Affine::constant(constant);
        for &(atom, coefficient) in terms {
            form.add_term(atom, coefficient);
        }
        form
    }

    #[test]
    fn equal_sums_have_one_form() {
        let sum = form(&[('j', 2), ('i', 1)], 3).plus(2, &form(&[('k', 1), ('j', -1)], 1));
        assert_eq!(sum, form(&[('i', 1), ('k', 2)], 5));
        assert_eq!(sum.clone().minus(&sum).as_constant(), Some(0));
        assert_eq!(sum.times(0), Affine::default());
        assert_eq!(sum.minus(&form(&[('k', 2)], 5)).as_atom(), Some(&'i'));
    }

    #[test]
    fn substitution_scales_by_the_coefficient() {
        let sum = form(&[('i', 3), ('j', 1)], 0);
        assert_eq!(sum.clone().substitute('i', &form(&[('i', 2), ('j', 1)], -1)), form(&[('i', 6), ('j', 4)], -3));
        assert_eq!(sum.clone().substitute('k', &form(&[], 7)), sum);
    }

    #[test]
    fn division_takes_out_the_multiples() {
        let (quotient, remainder) = form(&[('i', 8), ('j', 1)], 16).div_rem(8);
        assert_eq!((quotient, remainder), (form(&[('i', 1)], 2), Affine::atom('j')));
    }

    #[test]
    fn products_expand_and_cancel() {
        let [x, y] = ['x', 'y'].map(Affine::<_, i64>::variable);
        let product = x.clone().offset(1).times_polynomial(&y.clone().offset(-2));
        assert_eq!(product.minus(&y.times_polynomial(&x)), y.plus(-2, &x).offset(-2));
    }

    #[test]
    fn a_device_s_coefficients_wrap() {
        assert_eq!(form(&[('i', 1 << 62)], 1).times(4), Affine::constant(4));
    }
}
