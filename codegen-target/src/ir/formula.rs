//! Arithmetic on the sizes in a type, such as `n + 2`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Prim;

/// An operation on two sizes, in the wrapping arithmetic of `i64`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Formula<Size> {
    /// The operation.
    pub operator: SizeOperator,
    /// Its left operand.
    pub left: Size,
    /// Its right operand.
    pub right: Size,
}

/// The operation of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SizeOperator {
    /// `+`
    Add,
    /// `-`
    Sub,
    /// `*`
    Mul,
    /// `/`, which truncates.
    Div,
}

impl SizeOperator {
    pub(crate) const ALL: [Self; 4] = [Self::Add, Self::Sub, Self::Mul, Self::Div];

    pub(crate) fn prim(self) -> Prim {
        match self {
            Self::Add => Prim::Add,
            Self::Sub => Prim::Sub,
            Self::Mul => Prim::Mul,
            Self::Div => Prim::Div,
        }
    }

    pub(crate) fn symbol(self) -> &'static str {
        self.prim().operator().expect("each is written as an operator")
    }

    pub(crate) fn precedence(self) -> u8 {
        matches!(self, Self::Mul | Self::Div).into()
    }

    /// The result, unless it divides by zero.
    pub(crate) fn apply(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Self::Add => Some(left.wrapping_add(right)),
            Self::Sub => Some(left.wrapping_sub(right)),
            Self::Mul => Some(left.wrapping_mul(right)),
            Self::Div => (right != 0).then(|| left.wrapping_div(right)),
        }
    }
}

impl<Size> Formula<Size> {
    /// The same operation on other operands.
    pub(crate) fn map<Other>(&self, mut change: impl FnMut(&Size) -> Other) -> Formula<Other> {
        Formula { operator: self.operator, left: change(&self.left), right: change(&self.right) }
    }

    /// Writes it with the brackets that it needs, given the operator of each operand that has one.
    pub(crate) fn write(&self, f: &mut fmt::Formatter, operator_of: fn(&Size) -> Option<SizeOperator>) -> fmt::Result
    where
        Size: fmt::Display,
    {
        let operand = |size: &Size, least: u8| match operator_of(size) {
            Some(operator) if operator.precedence() < least => format!("({size})"),
            _ => size.to_string(),
        };
        let own = self.operator.precedence();
        write!(f, "{} {} {}", operand(&self.left, own), self.operator.symbol(), operand(&self.right, own + 1))
    }
}
