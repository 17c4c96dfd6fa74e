//! The variables of a host program.

use super::{Expr, Step};

/// A scalar variable of the host program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScalarId(pub u32);

/// An array variable of the host program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArrayId(pub u32);

/// How many variables of each kind there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Variables {
    /// The number of scalars.
    pub scalars: u32,
    /// The number of arrays.
    pub arrays: u32,
}

impl Variables {
    pub(crate) fn new_scalar(&mut self) -> ScalarId {
        self.scalars += 1;
        ScalarId(self.scalars - 1)
    }

    pub(crate) fn new_array(&mut self) -> ArrayId {
        self.arrays += 1;
        ArrayId(self.arrays - 1)
    }

    /// A constant or variable with an expression's value, adding to `steps` what computes it.
    pub(crate) fn bind(&mut self, expr: Expr, steps: &mut Vec<Step>) -> Expr {
        if matches!(expr, Expr::Const(_) | Expr::Scalar(_)) {
            return expr;
        }
        let id = self.new_scalar();
        steps.push(Step::Let(id, expr));
        Expr::Scalar(id)
    }
}

/// A scalar or an array of the host program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// A scalar.
    Scalar(ScalarId),
    /// An array.
    Array(ArrayId),
}

/// Where a result is.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// A scalar that the host has.
    Scalar(Expr),
    /// A scalar in this slot of the status block, to be read with the wait.
    Slot(u32),
    /// An array or struct. It may share its buffer with an argument or another result.
    Array {
        /// Its memory.
        array: ArrayId,
        /// Its sizes.
        shape: Vec<Expr>,
    },
}
