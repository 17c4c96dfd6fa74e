//! The one condition under which all of a kernel's bounded values fit 32 bits.

use rustc_hash::FxHashSet;

use super::INDEX32_LIMIT;
use super::polynomial::Polynomial;
use crate::analysis::interval::{Bound, Side};
use crate::host_ir::Expr;
use crate::ir::Prim;

/// Quotients of quotients would otherwise make the guard grow exponentially.
const MAX_QUOTIENT_OPERATIONS: usize = 32;

#[derive(Default)]
pub(super) struct Guard {
    /// The host's expression whose magnitude each variable stands for.
    variables: Vec<Expr>,
    /// Expressions that are the size of something, and so not negative and far below 2^63.
    sizes: FxHashSet<Expr>,
    /// Bounds of quotients, which are not negative either.
    quotients: FxHashSet<Expr>,
    /// An upper bound of all that must fit.
    total: Polynomial,
}

impl Guard {
    pub fn with_sizes(sizes: FxHashSet<Expr>) -> Self {
        Self { sizes, ..Self::default() }
    }

    /// Whether an expression is a size, or a size plus a small constant.
    pub fn is_size(&self, expr: &Expr) -> bool {
        self.sizes.contains(expr) || expr.as_shifted().is_some_and(|(base, _)| self.sizes.contains(base))
    }

    /// An upper bound of an expression's magnitude.
    pub fn magnitude_of(&mut self, expr: &Expr) -> Polynomial {
        if let Some(number) = expr.as_integer() {
            return Polynomial::from_number(number.unsigned_abs().into());
        }
        if let Some((base, offset)) = expr.as_shifted() {
            return self.magnitude_of(base).add(&Polynomial::from_number(offset.unsigned_abs().into()));
        }
        let number = self.variables.iter().position(|known| known == expr).unwrap_or(self.variables.len());
        if number == self.variables.len() {
            self.variables.push(expr.clone());
        }
        Polynomial::variable(number as u32)
    }

    /// Makes the guard fail unless this magnitude fits.
    pub fn require(&mut self, magnitude: &Polynomial) {
        self.total = self.total.greater(magnitude, Side::Upper);
    }

    pub fn forget_requirements(&mut self) {
        self.total = Polynomial::default();
    }

    /// What the host must check. Its sums and products saturate, so a huge total does not pass by wrapping.
    pub fn condition(&self) -> Expr {
        self.value_of(&self.total).lt(INDEX32_LIMIT)
    }

    /// An upper bound of a quotient's magnitude, as a variable of its own, unless that would make the guard too long.
    pub fn quotient(&mut self, dividend: &Polynomial, divisor: &Expr) -> Option<Polynomial> {
        let at_least_one = Expr::prim(Prim::Abs, vec![divisor.clone()]).max(1u32);
        let quotient = self.value_of(dividend).div(at_least_one);
        if operations(&quotient) > MAX_QUOTIENT_OPERATIONS {
            return None;
        }
        self.quotients.insert(quotient.clone());
        Some(self.magnitude_of(&quotient))
    }

    fn value_of(&self, Polynomial(polynomial): &Polynomial) -> Expr {
        let number = |coefficient: i128| Expr::from(i64::try_from(coefficient).unwrap_or(i64::MAX));
        let mut terms = vec![number(polynomial.constant)];
        for (monomial, coefficient) in &polynomial.terms {
            let factors = monomial.iter().map(|&variable| self.evaluate(variable));
            terms.push(Expr::product(factors.chain([number(*coefficient)])));
        }
        Expr::sum(terms)
    }

    fn evaluate(&self, variable: u32) -> Expr {
        let expr = &self.variables[variable as usize];
        if self.sizes.contains(expr) || self.quotients.contains(expr) {
            return expr.clone();
        }
        // `!x` is `-x - 1`. Unlike `abs`, this does not wrap for the least `i64`.
        expr.max(Expr::prim(Prim::Not, vec![expr.clone()])).plus(1u32)
    }
}

fn operations(expr: &Expr) -> usize {
    match expr {
        Expr::Sum(parts) | Expr::Product(parts) | Expr::Prim(_, parts) => {
            1 + parts.iter().map(operations).sum::<usize>()
        }
        _ => 0,
    }
}
