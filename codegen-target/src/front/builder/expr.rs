//! Expressions for the builder.

use std::{fmt, ops};

use super::{Exprs, name};
use crate::front::syntax::{self, Binary, ExprKind, Name, Number, Span};
use crate::front::{limits, printer};
use crate::{Scalar, ScalarType};

/// A formula, made with Rust's operators and the methods here. Clones are cheap.
///
/// It is computed wherever it is used, with the values that `var`s have there. [`Body::let_`](super::Body::let_)
/// computes it once. A Rust number becomes a literal that takes the type its context needs; [`constant`] fixes the type.
#[derive(Clone)]
#[must_use]
pub struct Expr {
    pub(super) syntax: syntax::Expr,
    /// Its nodes, a shared one counted at each use.
    pub(super) weight: usize,
}

/// A parameter or a size, by its name.
pub fn named(value: &str) -> Expr {
    Expr::leaf(ExprKind::Name(name(value).text))
}

/// Calls a helper or a built-in, or builds a struct from its fields.
pub fn call(function: &str, args: impl Exprs) -> Expr {
    Expr::list(args, |args| ExprKind::Call(name(function), args))
}

/// A literal of exactly this type and these bits.
pub fn constant(value: impl Into<Scalar>) -> Expr {
    let scalar = value.into();
    let (of, float) = (scalar.scalar_type(), scalar.to_float());
    match of {
        ScalarType::Bool => (scalar.bits() != 0).into(),
        ScalarType::F32 | ScalarType::F64 if float.is_nan() => {
            constant(Scalar::from_bits(of.unsigned(), scalar.bits())).from_bits()
        }
        _ if !float.is_finite() => Expr::from(float).to(of),
        _ => Expr::number(&scalar.to_string(), of.is_float(), Some(of)),
    }
}

impl Expr {
    pub(super) fn leaf(kind: ExprKind) -> Self {
        Self { syntax: syntax::Expr::new(kind, Span::default()), weight: 1 }
    }

    fn list(operands: impl Exprs, kind: impl FnOnce(Vec<syntax::Expr>) -> ExprKind) -> Self {
        let operands = operands.into_exprs();
        let weight = operands.iter().fold(1, |weight, operand| operand.weight.saturating_add(weight));
        Self { weight, ..Self::leaf(kind(operands.into_iter().map(|operand| operand.syntax).collect())) }
    }

    fn unary(&self, kind: impl FnOnce(syntax::Expr) -> ExprKind) -> Self {
        Self::list(self, |mut operands| kind(operands.remove(0)))
    }

    fn binary(op: Binary, left: impl Into<Self>, right: impl Into<Self>) -> Self {
        Self::list((left, right), |mut operands| ExprKind::Binary(op, operands.remove(0), operands.remove(0)))
    }

    fn number(text: &str, float: bool, suffix: Option<ScalarType>) -> Self {
        let digits = text.trim_start_matches('-').to_lowercase().into();
        Self::leaf(ExprKind::Number(Number { negative: text.starts_with('-'), digits, float, suffix }))
    }

    /// A tuple. Rust's tuples convert into one too.
    pub fn tuple(members: impl Exprs) -> Self {
        Self::list(members, ExprKind::Tuple)
    }

    /// An array literal.
    pub fn array(elements: impl Exprs) -> Self {
        Self::list(elements, ExprKind::Array)
    }

    fn then(&self, rest: impl Exprs) -> Vec<Self> {
        [self.clone()].into_iter().chain(rest.into_exprs()).collect()
    }

    /// The element at one index for each axis. With fewer, or with a [`Slice`](super::Slice) among them, it is a view.
    pub fn at(&self, indices: impl Exprs) -> Self {
        Self::list(self.then(indices), |mut operands| ExprKind::Index(operands.remove(0), operands))
    }

    /// A tuple's member.
    pub fn member(&self, position: usize) -> Self {
        self.unary(|tuple| ExprKind::Member(tuple, Name { text: position.to_string().into(), span: Span::default() }))
    }

    /// A struct's field.
    pub fn field(&self, field: &str) -> Self {
        self.unary(|record| ExprKind::Member(record, name(field)))
    }

    /// Converts to another scalar type.
    pub fn to(&self, scalar: ScalarType) -> Self {
        self.unary(|value| ExprKind::Convert(scalar, value))
    }

    /// The size of one axis.
    pub fn len_of(&self, axis: usize) -> Self {
        call("len", self.then(axis))
    }

    /// A view of the same elements under other sizes, of which one may be -1.
    pub fn reshape(&self, sizes: impl Exprs) -> Self {
        call("reshape", self.then(sizes))
    }

    /// A view with the axes in this order, or with `()` in reverse order.
    pub fn transpose(&self, axes: impl Exprs) -> Self {
        call("transpose", self.then(axes))
    }

    /// A view that runs backward along one axis.
    pub fn reverse(&self, axis: usize) -> Self {
        call("reverse", self.then(axis))
    }

    /// A view that repeats this value to fill these sizes.
    pub fn broadcast(&self, sizes: impl Exprs) -> Self {
        call("broadcast", self.then(sizes))
    }

    /// A view of some arrays, one after another along an axis.
    pub fn concat(axis: usize, arrays: impl Exprs) -> Self {
        call("concat", Self::from(axis).then(arrays))
    }

    /// Linear interpolation in this `f32` array, at one `f32` coordinate for each axis.
    pub fn sample(&self, coordinates: impl Exprs) -> Self {
        call("sample", self.then(coordinates))
    }
}

macro_rules! built_ins {
    ($($function:ident($($arg:ident),*))*) => {
        /// The built-ins, with `self` as first argument. A helper of the same name hides one, as in the text form.
        impl Expr {$(
            #[doc = concat!("The built-in `", stringify!($function), "`.")]
            pub fn $function(&self $(, $arg: impl Into<Self>)*) -> Self {
                call(stringify!($function), vec![self.clone() $(, $arg.into())*])
            }
        )*}
    };
}

built_ins! {
    len() abs() min(other) max(other) clamp(low, high) sqrt() rsqrt() cbrt() exp() exp2() expm1() log() log2() log1p()
    pow(exponent) sin() cos() tan() asin() acos() atan() atan2(x) tanh() erf() floor() ceil() round()
    fma(factor, addend) isnan() popcount() clz() mul_hi(other) to_bits() from_bits() trunc() rint() isinf() isfinite()
    copysign(sign) sign() hypot(other) sinh() cosh() asinh() log10() erfc() lgamma() ldexp(exponent) ctz() rotate(count)
    minimum(other) maximum(other) philox(key)
}

macro_rules! methods {
    ($($method:ident $op:ident $symbol:literal)*) => {
        /// The operators that Rust cannot overload.
        impl Expr {$(
            #[doc = concat!("`self ", $symbol, " other`.")]
            pub fn $method(&self, other: impl Into<Self>) -> Self {
                Self::binary(Binary::$op, self, other)
            }
        )*}
    };
}

methods! { eq Eq "==" ne Ne "!=" lt Lt "<" le Le "<=" gt Gt ">" ge Ge ">=" and And "&&" or Or "||" }

macro_rules! operators {
    ($($op:ident $method:ident)*) => {$(
        operators!(@any $op $method: Expr, &Expr);
        operators!(@number $op $method: i64, f64);
    )*};
    (@any $op:ident $method:ident: $($left:ty),*) => {$(
        impl<R: Into<Expr>> ops::$op<R> for $left {
            operators!(@method $op $method R);
        }
    )*};
    (@number $op:ident $method:ident: $($left:ty),*) => {$(
        impl ops::$op<Expr> for $left {
            operators!(@method $op $method Expr);
        }

        impl ops::$op<&Expr> for $left {
            operators!(@method $op $method &Expr);
        }
    )*};
    (@method $op:ident $method:ident $right:ty) => {
        type Output = Expr;

        fn $method(self, right: $right) -> Expr {
            Expr::binary(Binary::$op, self, right)
        }
    };
}

operators! { Add add Sub sub Mul mul Div div Rem rem BitAnd bitand BitOr bitor BitXor bitxor Shl shl Shr shr }

macro_rules! prefixes {
    ($($op:ident $method:ident $kind:ident for $operand:ty;)*) => {$(
        impl ops::$op for $operand {
            type Output = Expr;

            fn $method(self) -> Expr {
                self.unary(ExprKind::$kind)
            }
        }
    )*};
}

prefixes! {
    Neg neg Negate for Expr;
    Neg neg Negate for &Expr;
    Not not Not for Expr;
    Not not Not for &Expr;
}

macro_rules! literals {
    ($float:literal: $($of:ty),*) => {$(
        impl From<$of> for Expr {
            fn from(value: $of) -> Self {
                Self::number(&format!("{value:?}"), $float, None)
            }
        }
    )*};
}

literals!(false: i8, i16, i32, i64, u8, u16, u32, u64, usize);
literals!(true: f32, f64);

impl From<bool> for Expr {
    fn from(value: bool) -> Self {
        Self::leaf(ExprKind::Bool(value))
    }
}

impl From<&Self> for Expr {
    fn from(value: &Self) -> Self {
        value.clone()
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.weight > limits::VALUES { f.write_str("…") } else { f.write_str(&printer::print_expr(&self.syntax)) }
    }
}
