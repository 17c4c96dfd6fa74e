//! Index arithmetic in a normal spec.

use smallvec::SmallVec;

use super::{Builder, Id, Ids, Node, Reg};
use crate::Prim;

/// Past this many terms or factors a sum or product is left as it is, so that long chains stay linear in size.
const MOST_TERMS: usize = 16;

/// A constant plus multiples of atoms, which are in order. An atom is any other value, or a product of such.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Poly {
    pub terms: SmallVec<[(Id, i64); 4]>,
    pub constant: i64,
}

impl Poly {
    pub fn coefficient(&self, atom: Id) -> i64 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    pub fn add_term(&mut self, atom: Id, coefficient: i64) {
        match self.terms.binary_search_by_key(&atom, |term| term.0) {
            Ok(at) if self.terms[at].1.wrapping_add(coefficient) == 0 => drop(self.terms.remove(at)),
            Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(coefficient),
            Err(at) if coefficient != 0 => self.terms.insert(at, (atom, coefficient)),
            Err(_) => {}
        }
    }

    /// `self + factor * other`.
    pub fn plus(mut self, factor: i64, other: &Self) -> Self {
        other.terms.iter().for_each(|&(atom, c)| self.add_term(atom, c.wrapping_mul(factor)));
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        self
    }

    /// Replaces an atom that is a term of its own.
    pub fn substitute(mut self, atom: Id, value: &Self) -> Self {
        let coefficient = self.coefficient(atom);
        self.add_term(atom, -coefficient);
        self.plus(coefficient, value)
    }
}

impl Builder {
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
        match &self.state.borrow().definition(atom).node {
            Node::Product(factors) => factors.clone(),
            _ => [atom].into_iter().collect(),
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
        let (least, greatest) = *self.state.borrow().bounds.get(&atom.id)?;
        Some((self.value(least).poly(), self.value(greatest).poly()))
    }

    /// Index arithmetic, where the normal form can hold the result.
    pub(crate) fn index_prim<'k>(&'k self, prim: Prim, args: &[Reg<'k>]) -> Option<Reg<'k>> {
        let a = args[0].poly();
        let difference =
            || Some(a.clone().plus(-1, &args[1].poly())).filter(|d| d.terms.is_empty()).map(|d| d.constant);
        Some(match prim {
            Prim::Add | Prim::Sub if a.terms.len().max(args[1].poly().terms.len()) > 2 * MOST_TERMS => return None,
            Prim::Add => self.sum(a.plus(1, &args[1].poly())),
            Prim::Sub => self.sum(a.plus(-1, &args[1].poly())),
            Prim::Neg => self.sum(Poly::default().plus(-1, &a)),
            Prim::Mul => {
                let b = args[1].poly();
                let is_long = |term: &(Id, i64)| self.factors(term.0).len() > MOST_TERMS;
                if a.terms.len() * b.terms.len() > MOST_TERMS || a.terms.iter().chain(&b.terms).any(is_long) {
                    return None;
                }
                if a.terms.is_empty() {
                    return Some(self.sum(Poly::default().plus(a.constant, &b)));
                }
                let mut product = Poly::default().plus(b.constant, &a);
                for &(right, scale) in &b.terms {
                    product.add_term(right, scale.wrapping_mul(a.constant));
                    for &(left, c) in &a.terms {
                        let factors = self.factors(left).into_iter().chain(self.factors(right)).collect();
                        product.add_term(self.product(factors).id, c.wrapping_mul(scale));
                    }
                }
                self.sum(product)
            }
            Prim::Div | Prim::Rem => {
                let divisor = args[1].as_integer().filter(|&divisor| divisor > 0)?;
                if a.constant % divisor != 0 || a.terms.iter().any(|term| term.1 % divisor != 0) {
                    return None;
                }
                let terms = a.terms.iter().map(|&(atom, c)| (atom, c / divisor)).collect();
                self.sum(if prim == Prim::Div {
                    Poly { terms, constant: a.constant / divisor }
                } else {
                    Poly::default()
                })
            }
            Prim::Eq => self.constant(difference()? == 0),
            Prim::Ne => self.constant(difference()? != 0),
            Prim::Lt => self.constant(difference()? < 0),
            Prim::Le => self.constant(difference()? <= 0),
            Prim::Min => args[usize::from(difference()? > 0)],
            Prim::Max => args[usize::from(difference()? < 0)],
            _ => return None,
        })
    }
}

impl Reg<'_> {
    /// An index as a polynomial.
    pub fn poly(self) -> Poly {
        let state = self.builder.state.borrow();
        match &state.definition(self.id).node {
            Node::Const(value) => Poly { terms: SmallVec::new(), constant: value.to_integer() as i64 },
            Node::Poly(poly) => poly.clone(),
            Node::Splat(scalar) => self.builder.value(*scalar).poly(),
            _ => Poly { terms: [(self.id, 1)].into_iter().collect(), constant: 0 },
        }
    }

    /// The first lane of an index and the step between its lanes, if they are evenly spaced.
    pub fn affine(self) -> Option<(Self, Self)> {
        let builder = self.builder;
        if self.width() == 1 {
            return Some((self, builder.index(0)));
        }
        let poly = self.poly();
        let (mut first, mut step) = (Poly { terms: SmallVec::new(), constant: poly.constant }, Poly::default());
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
}
