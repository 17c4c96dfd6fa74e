//! Indices as polynomials, so that `(y + 1) * w + x` and `(y + 2) * w + x` are seen to differ by `w`.
//!
//! Coefficients wrap as `i64` arithmetic does, so a polynomial equals its value for all inputs.

use rustc_hash::FxHashMap;

use crate::ir::{self, Affine, Function, Op, Prim, ScalarType, Value};
use crate::opt::edit::Writer;

/// A longer or higher polynomial counts as an unknown value, which keeps the pass linear in time.
const MOST_TERMS: usize = 12;
const HIGHEST_DEGREE: usize = 4;

pub(super) type Monomial = ir::Monomial<Value>;
pub(super) type Polynomial = Affine<Monomial>;

pub(super) struct Polynomials(FxHashMap<Value, Polynomial>);

impl Polynomials {
    pub fn of(function: &Function) -> Self {
        let mut known = Self(FxHashMap::default());
        function.body.walk(&mut |stmt| {
            if let [result] = stmt.results[..]
                && function.type_of(result) == ScalarType::I64.into()
                && let Some(polynomial) = known.expand(&stmt.op)
                && polynomial.terms.len() <= MOST_TERMS
                && polynomial.atoms().all(|monomial| monomial.len() <= HIGHEST_DEGREE)
            {
                known.0.insert(result, polynomial);
            }
        });
        known
    }

    pub fn get(&self, value: Value) -> Polynomial {
        self.0.get(&value).cloned().unwrap_or_else(|| Polynomial::variable(value))
    }

    fn expand(&self, op: &Op) -> Option<Polynomial> {
        match op {
            Op::Const(constant) => Some(Polynomial::constant(constant.to_integer() as i64)),
            Op::Prim(Prim::Add, args) => Some(self.get(args[0]).plus(1, &self.get(args[1]))),
            Op::Prim(Prim::Sub, args) => Some(self.get(args[0]).minus(&self.get(args[1]))),
            Op::Prim(Prim::Neg, args) => Some(self.get(args[0]).times(-1)),
            Op::Prim(Prim::Mul, args) => Some(self.get(args[0]).times_polynomial(&self.get(args[1]))),
            _ => None,
        }
    }
}

/// Writes the statements that compute a polynomial.
pub(super) fn write(writer: &mut Writer<'_>, polynomial: &Polynomial) -> Value {
    let terms: Vec<Value> =
        polynomial.terms.iter().map(|(factors, coefficient)| writer.fold(Prim::Mul, *coefficient, factors)).collect();
    writer.fold(Prim::Add, polynomial.constant, &terms)
}
