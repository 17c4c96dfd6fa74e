//! Bounds that the host can evaluate: affine forms in its scalars, and in quotients, products and minima of such forms.
//!
//! Every operation is exact. What cannot be folded becomes a [`Symbol`], so `(h - 1) * w + w` is `h * w`, and
//! `min(n + 1, n - 1)` is `n - 1`, but `min(n, k)` and `n / w` are atoms. A remainder needs no symbol of its own, since
//! its bounds are those of its divisor.

use std::rc::Rc;

use super::interval::{Bound, Interval, Side};
use crate::host_ir::{Expr, ScalarId};
use crate::ir::{Affine, MAX_ELEMENTS, Prim, ScalarType};

/// A bound with more symbols than this is not worth evaluating, and each operation could double it.
const MAX_SYMBOLS: usize = 32;

pub(super) type Symbolic = Affine<Symbol, i128>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Symbol {
    /// An `i64` of the host that is the size of something.
    Size(ScalarId),
    /// Any other `i64` of the host.
    Scalar(ScalarId),
    Operation(Operation, Rc<[Symbolic; 2]>),
    /// Something that changes while a kernel runs. It must be eliminated before the host can evaluate the form.
    Variable(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Mul,
    Div,
    Shr,
    Min,
    Max,
}

impl Operation {
    fn prim(self) -> Prim {
        match self {
            Self::Mul => Prim::Mul,
            Self::Div => Prim::Div,
            Self::Shr => Prim::Shr,
            Self::Min => Prim::Min,
            Self::Max => Prim::Max,
        }
    }

    fn symbol(self, left: Symbolic, right: Symbolic) -> Symbol {
        let operands = if self.prim().commutes() && left < right { [right, left] } else { [left, right] };
        Symbol::Operation(self, Rc::new(operands))
    }

    fn apply(self, left: &Symbolic, right: &Symbolic) -> Symbolic {
        Affine::atom(self.symbol(left.clone(), right.clone()))
    }
}

impl Symbol {
    pub fn is_variable(&self) -> bool {
        matches!(self, Self::Variable(_))
    }

    fn numeric_range(&self) -> Interval {
        let any = Interval::of_type(ScalarType::I64);
        match self {
            Self::Size(_) => Interval::SIZES,
            Self::Scalar(_) | Self::Variable(_) => any,
            Self::Operation(operation, operands) => {
                let operands = operands.each_ref().map(Symbolic::numeric_range);
                Interval::of_prim(operation.prim(), ScalarType::I64, &operands).unwrap_or(any)
            }
        }
    }

    fn to_expr(&self) -> Option<Expr> {
        match self {
            Self::Size(id) | Self::Scalar(id) => Some(Expr::Scalar(*id)),
            Self::Variable(_) => None,
            Self::Operation(operation, operands) => {
                let left = operands[0].to_expr()?;
                let right = operands[1].to_expr()?;
                Some(if *operation == Operation::Mul {
                    left.times(right)
                } else {
                    left.binary(operation.prim(), right)
                })
            }
        }
    }
}

impl Symbolic {
    /// The form of an `i64` expression, unless that has an operation which no symbol stands for.
    pub(super) fn from_expr(expr: &Expr, is_size: &impl Fn(ScalarId) -> bool) -> Option<Self> {
        let forms =
            |parts: &[Expr]| parts.iter().map(|part| Self::from_expr(part, is_size)).collect::<Option<Vec<_>>>();
        let form = match expr {
            Expr::Const(constant) => Self::constant(constant.to_integer()),
            Expr::Scalar(id) if is_size(*id) => Self::atom(Symbol::Size(*id)),
            Expr::Scalar(id) => Self::atom(Symbol::Scalar(*id)),
            Expr::Sum(terms) => forms(terms)?.iter().fold(Self::constant(0), |sum, term| sum.add(term)),
            Expr::Product(factors) => forms(factors)?.iter().fold(Self::constant(1), |all, factor| all.mul(factor)),
            // The operands of a conversion are not `i64`s.
            Expr::Prim(prim, operands) if !matches!(prim, Prim::Convert(_)) => {
                let points: Vec<_> = forms(operands)?.into_iter().map(Interval::point).collect();
                let Interval { least, greatest } = Interval::of_prim(*prim, ScalarType::I64, &points)?;
                (least == greatest).then_some(least)?
            }
            _ => return None,
        };
        form.is_manageable().then_some(form)
    }

    /// The host's expression for the form, unless it holds a variable or a number past 64 bits.
    pub(super) fn to_expr(&self) -> Option<Expr> {
        let mut terms = Vec::new();
        for (symbol, coefficient) in &self.terms {
            terms.push(symbol.to_expr()?.times(i64::try_from(*coefficient).ok()?));
        }
        terms.push(i64::try_from(self.constant).ok()?.into());
        Some(Expr::sum(terms))
    }

    /// Whether it is short, and its numbers are such as indices are made of. Larger ones are those of hashes, which wrap.
    pub(super) fn is_manageable(&self) -> bool {
        let is_moderate = |number: i128| number.unsigned_abs() < MAX_ELEMENTS.into();
        self.symbol_count() <= MAX_SYMBOLS
            && is_moderate(self.constant)
            && self.terms.iter().all(|&(_, coefficient)| is_moderate(coefficient))
    }

    fn symbol_count(&self) -> usize {
        let count = |symbol: &Symbol| match symbol {
            Symbol::Operation(_, operands) => 1 + operands[0].symbol_count() + operands[1].symbol_count(),
            _ => 1,
        };
        self.atoms().map(count).sum()
    }

    fn numeric_range(&self) -> Interval {
        self.range(Symbol::numeric_range)
    }

    /// Whether it is known not to exceed another.
    fn is_at_most(&self, other: &Self) -> bool {
        let larger_than_self = self.with_operands_of(Operation::Min);
        let smaller_than_other = other.with_operands_of(Operation::Max);
        larger_than_self.iter().any(|low| smaller_than_other.iter().any(|high| high.clone().minus(low).is_at_least(0)))
    }

    /// The form itself and, if it is this operation plus a constant, each operand plus that constant.
    fn with_operands_of(&self, operation: Operation) -> Vec<Self> {
        let mut forms = vec![self.clone()];
        if let [(Symbol::Operation(own, operands), 1)] = &self.terms[..]
            && *own == operation
        {
            forms.extend(operands.iter().map(|operand| operand.clone().offset(self.constant)));
        }
        forms
    }
}

impl Bound for Symbolic {
    fn from_number(number: i128) -> Self {
        Self::constant(number)
    }

    fn as_number(&self) -> Option<i128> {
        self.as_constant()
    }

    fn is_at_least(&self, number: i128) -> bool {
        self.numeric_range().least >= number
    }

    fn add(&self, other: &Self) -> Self {
        self.clone().plus(1, other)
    }

    fn mul(&self, other: &Self) -> Self {
        self.product(other, |left, right| Operation::Mul.symbol(Self::atom(left.clone()), Self::atom(right.clone())))
    }

    fn div(&self, divisor: &Self, side: Side) -> Self {
        if let Some(number @ 1..) = divisor.as_constant() {
            let (quotient, remainder) = self.div_rem(number);
            if remainder == Self::constant(0) {
                return quotient;
            }
            if let Some(dividend) = self.as_constant() {
                return Self::constant(dividend.div(&number, side));
            }
        }
        if self.as_constant() == Some(0) { self.clone() } else { Operation::Div.apply(self, divisor) }
    }

    fn shr(&self, count: u32, _: Side) -> Self {
        let (quotient, remainder) = self.div_rem(1 << count);
        match remainder.as_constant() {
            Some(number) => quotient.offset(number >> count),
            None => quotient.add(&Operation::Shr.apply(&remainder, &Self::constant(count.into()))),
        }
    }

    fn lesser(&self, other: &Self, _: Side) -> Self {
        if other.is_at_most(self) {
            other.clone()
        } else if self.is_at_most(other) {
            self.clone()
        } else {
            Operation::Min.apply(self, other)
        }
    }

    fn greater(&self, other: &Self, _: Side) -> Self {
        if self.is_at_most(other) {
            other.clone()
        } else if other.is_at_most(self) {
            self.clone()
        } else {
            Operation::Max.apply(self, other)
        }
    }
}
