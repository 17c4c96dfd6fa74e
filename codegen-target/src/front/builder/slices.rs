//! Slices for the builder.

use std::ops;

use super::{Expr, Exprs};
use crate::front::syntax::{self, ExprKind};

/// A slice of one axis, for [`Expr::at`]. Rust's `a..b`, `a..`, `..b` and `..` convert into one.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Slice {
    start: Option<Expr>,
    end: Option<Expr>,
    step: Option<Expr>,
}

/// The slice with these bounds, to which [`Slice::by`] adds a step.
pub fn slice(bounds: impl Into<Slice>) -> Slice {
    bounds.into()
}

impl Slice {
    /// The same bounds with a step, which may be negative.
    pub fn by(self, step: impl Into<Expr>) -> Self {
        Self { step: Some(step.into()), ..self }
    }
}

impl<T: Into<Expr>> From<ops::Range<T>> for Slice {
    fn from(bounds: ops::Range<T>) -> Self {
        Self { start: Some(bounds.start.into()), end: Some(bounds.end.into()), step: None }
    }
}

impl<T: Into<Expr>> From<ops::RangeFrom<T>> for Slice {
    fn from(bounds: ops::RangeFrom<T>) -> Self {
        Self { start: Some(bounds.start.into()), ..Self::default() }
    }
}

impl<T: Into<Expr>> From<ops::RangeTo<T>> for Slice {
    fn from(bounds: ops::RangeTo<T>) -> Self {
        Self { end: Some(bounds.end.into()), ..Self::default() }
    }
}

impl From<ops::RangeFull> for Slice {
    fn from(_: ops::RangeFull) -> Self {
        Self::default()
    }
}

impl From<Slice> for Expr {
    fn from(Slice { start, end, step }: Slice) -> Self {
        let parts = [start, end, step];
        let weight = parts.iter().flatten().fold(1, |weight, part| part.weight.saturating_add(weight));
        let [start, end, step] = parts.map(|part| part.map(|part| part.syntax));
        Self { weight, ..Self::leaf(ExprKind::Slice(syntax::Slice { start, end, step })) }
    }
}

impl Exprs for Slice {
    fn into_exprs(self) -> Vec<Expr> {
        vec![self.into()]
    }
}

macro_rules! subscripts {
    ($($range:ident $(<$bound:ident>)?),*) => {$(
        impl$(<$bound: Into<Expr>>)? From<ops::$range$(<$bound>)?> for Expr {
            fn from(bounds: ops::$range$(<$bound>)?) -> Self {
                slice(bounds).into()
            }
        }

        impl$(<$bound: Into<Expr>>)? Exprs for ops::$range$(<$bound>)? {
            fn into_exprs(self) -> Vec<Expr> {
                vec![self.into()]
            }
        }
    )*};
}

subscripts!(Range<T>, RangeFrom<T>, RangeTo<T>, RangeFull);
