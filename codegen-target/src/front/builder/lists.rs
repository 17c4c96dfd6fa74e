//! The forms in which the builder takes several things at once.

use super::{Expr, Range};

/// Indices or arguments: one expression, a tuple of up to six of mixed Rust types, an array, a `Vec` or a slice.
pub trait Exprs {
    /// The expressions, in order.
    fn into_exprs(self) -> Vec<Expr>;
}

macro_rules! single {
    ($($of:ty),*) => {$(
        impl Exprs for $of {
            fn into_exprs(self) -> Vec<Expr> {
                vec![self.into()]
            }
        }
    )*};
}

single!(Expr, &Expr, bool, i32, i64, usize, f32, f64);

impl<T: Into<Expr>, const N: usize> Exprs for [T; N] {
    fn into_exprs(self) -> Vec<Expr> {
        self.map(Into::into).into()
    }
}

impl<T: Into<Expr>> Exprs for Vec<T> {
    fn into_exprs(self) -> Vec<Expr> {
        self.into_iter().map(Into::into).collect()
    }
}

impl Exprs for &[Expr] {
    fn into_exprs(self) -> Vec<Expr> {
        self.into()
    }
}

macro_rules! tuples {
    ($(($($of:ident . $k:tt),*))*) => {$(
        impl<$($of: Into<Expr>),*> Exprs for ($($of,)*) {
            fn into_exprs(self) -> Vec<Expr> {
                vec![$(self.$k.into()),*]
            }
        }

        impl<$($of: Into<Expr>),*> From<($($of,)*)> for Expr {
            fn from(members: ($($of,)*)) -> Self {
                Self::tuple(members)
            }
        }
    )*};
}

tuples! {
    ()
    (A.0, B.1)
    (A.0, B.1, C.2)
    (A.0, B.1, C.2, D.3)
    (A.0, B.1, C.2, D.3, E.4)
    (A.0, B.1, C.2, D.3, E.4, F.5)
}

/// Ranges or parameters. A closure gets their values in the same form: one for one, an array for an array, a `Vec`
/// for a `Vec`.
pub trait OneOrMany {
    /// A range or a parameter.
    type Item;
    /// One expression for each item.
    type Exprs;

    /// Makes each item's expression, in order.
    fn map_items(self, each: impl FnMut(Self::Item) -> Expr) -> Self::Exprs;
}

impl OneOrMany for Range {
    type Item = Self;
    type Exprs = Expr;

    fn map_items(self, mut each: impl FnMut(Self) -> Expr) -> Expr {
        each(self)
    }
}

impl<T, const N: usize> OneOrMany for [T; N] {
    type Item = T;
    type Exprs = [Expr; N];

    fn map_items(self, each: impl FnMut(T) -> Expr) -> [Expr; N] {
        self.map(each)
    }
}

impl<T> OneOrMany for Vec<T> {
    type Item = T;
    type Exprs = Vec<Expr>;

    fn map_items(self, each: impl FnMut(T) -> Expr) -> Vec<Expr> {
        self.into_iter().map(each).collect()
    }
}
