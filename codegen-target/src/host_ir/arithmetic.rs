//! Builds host expressions, folding constants.

use super::{ArrayId, Expr};
use crate::{Prim, Scalar};

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Self::Const(value.into())
    }
}

impl From<u32> for Expr {
    fn from(value: u32) -> Self {
        i64::from(value).into()
    }
}

impl From<&Expr> for Expr {
    fn from(value: &Expr) -> Self {
        value.clone()
    }
}

impl Expr {
    /// Its value, given those of the scalar variables and the arrays' offsets.
    ///
    /// A host loop evaluates a hundred nodes for each launch, so leaves cost no call, and `i64`s no test of their type.
    #[inline(always)]
    pub fn evaluate(&self, scalars: &[Scalar], offset: &impl Fn(ArrayId) -> i64) -> Scalar {
        match self {
            Self::Const(value) => *value,
            Self::Scalar(id) => scalars[id.0 as usize],
            _ => self.evaluate_operation(scalars, offset),
        }
    }

    fn evaluate_operation(&self, scalars: &[Scalar], offset: &impl Fn(ArrayId) -> i64) -> Scalar {
        match self {
            Self::Const(_) | Self::Scalar(_) => unreachable!("a leaf is no operation"),
            Self::Offset(id) => offset(*id).into(),
            Self::Sum(terms) => {
                let mut sum = 0i64;
                for term in terms {
                    sum = sum.saturating_add(term.evaluate(scalars, offset).bits() as i64);
                }
                sum.into()
            }
            Self::Product(factors) => {
                let mut product = 1i64;
                for factor in factors {
                    product = product.saturating_mul(factor.evaluate(scalars, offset).bits() as i64);
                }
                product.into()
            }
            Self::Prim(prim, operands) => {
                let first = operands[0].evaluate(scalars, offset);
                let mut rest = [Scalar::from(false); 2];
                for (value, operand) in rest.iter_mut().zip(&operands[1..]) {
                    *value = operand.evaluate(scalars, offset);
                }
                prim.apply_to_sizes(first, rest[0]).unwrap_or_else(|| apply_to_any(*prim, [first, rest[0], rest[1]]))
            }
        }
    }

    pub(crate) fn as_constant(&self) -> Option<Scalar> {
        if let Self::Const(value) = self { Some(*value) } else { None }
    }

    pub(crate) fn as_integer(&self) -> Option<i64> {
        self.as_constant().map(|value| value.to_integer() as i64)
    }

    /// Whether it depends on where an array lies in its buffer.
    pub(crate) fn uses_offset(&self) -> bool {
        match self {
            Self::Const(_) | Self::Scalar(_) => false,
            Self::Offset(_) => true,
            Self::Sum(parts) | Self::Product(parts) | Self::Prim(_, parts) => parts.iter().any(Self::uses_offset),
        }
    }

    /// A variable and the small constant that is added to it.
    pub(crate) fn as_shifted(&self) -> Option<(&Self, i64)> {
        let Self::Prim(prim, args) = self else { return None };
        let (base, offset) = match (prim, &args[..]) {
            (
                Prim::Add,
                [base @ Self::Scalar(_), Self::Const(offset)] | [Self::Const(offset), base @ Self::Scalar(_)],
            ) => (base, *offset),
            (Prim::Sub, [base @ Self::Scalar(_), Self::Const(offset)]) => (base, Prim::Neg.apply(&[*offset])),
            _ => return None,
        };
        (offset.scalar_type() == crate::ScalarType::I64 && offset.to_integer().abs() < 1 << 16)
            .then(|| (base, offset.to_integer() as i64))
    }

    pub(crate) fn prim(prim: Prim, args: Vec<Self>) -> Self {
        match args.iter().map(Self::as_constant).collect::<Option<Vec<_>>>() {
            Some(constants) => Self::Const(prim.apply(&constants)),
            None => Self::Prim(prim, args),
        }
    }

    pub(crate) fn binary(&self, prim: Prim, other: impl Into<Self>) -> Self {
        Self::prim(prim, vec![self.clone(), other.into()])
    }

    fn fold(parts: Vec<Self>, neutral: i64, combine: fn(i64, i64) -> i64, wrap: fn(Vec<Self>) -> Self) -> Self {
        let (constants, mut rest): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| part.as_constant().is_some());
        let constant = constants.iter().filter_map(Self::as_integer).fold(neutral, combine);
        rest.extend((constant != neutral || rest.is_empty()).then(|| constant.into()));
        if rest.len() == 1 { rest.remove(0) } else { wrap(rest) }
    }

    pub(crate) fn sum(terms: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::fold(terms.into_iter().map(Into::into).collect(), 0, i64::saturating_add, Self::Sum)
    }

    pub(crate) fn product(factors: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::fold(factors.into_iter().map(Into::into).collect(), 1, i64::saturating_mul, Self::Product)
    }

    pub(crate) fn plus(&self, other: impl Into<Self>) -> Self {
        Self::sum([self.clone(), other.into()])
    }

    pub(crate) fn times(&self, other: impl Into<Self>) -> Self {
        Self::product([self.clone(), other.into()])
    }

    pub(crate) fn div(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        if divisor.as_integer() == Some(1) { self.clone() } else { self.binary(Prim::Div, divisor) }
    }

    /// The quotient, rounded up.
    pub(crate) fn div_ceil(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        self.plus(divisor.plus(-1i64)).div(divisor)
    }

    pub(crate) fn min(&self, other: impl Into<Self>) -> Self {
        self.binary(Prim::Min, other)
    }

    pub(crate) fn max(&self, other: impl Into<Self>) -> Self {
        self.binary(Prim::Max, other)
    }

    pub(crate) fn lt(&self, other: impl Into<Self>) -> Self {
        self.binary(Prim::Lt, other)
    }

    pub(crate) fn ge(&self, other: impl Into<Self>) -> Self {
        other.into().binary(Prim::Le, self)
    }

    pub(crate) fn is_multiple_of(&self, divisor: u32) -> Self {
        self.binary(Prim::Rem, divisor).binary(Prim::Eq, 0u32)
    }
}

/// Out of line, since it would make every level of an evaluation save many registers.
#[inline(never)]
fn apply_to_any(prim: Prim, operands: [Scalar; 3]) -> Scalar {
    prim.apply(&operands)
}
