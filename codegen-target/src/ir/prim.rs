//! Operations on scalars.

use serde::{Deserialize, Serialize};

use super::{Scalar, ScalarType};

/// An operation on scalars, with the meaning that the IR's manual gives it.
///
/// Operands have one type, except a shift's count, `Ldexp`'s exponent and a selection's condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "most are the operator or built-in of the same name")]
pub enum Prim {
    Add,
    Sub,
    Mul,
    /// Fails on an integer zero divisor.
    Div,
    /// Fails on an integer zero divisor.
    Rem,
    Neg,
    /// Bitwise, or logical on `bool`, as are `And`, `Or` and `Xor`.
    Not,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Ne,
    /// `a > b` is `b < a`.
    Lt,
    Le,
    /// `(condition, if_true, if_false)`, with both sides already computed.
    Select,
    Convert(ScalarType),
    /// The same bits as another type of the same size.
    Reinterpret(ScalarType),
    /// `clamp` is a `Max` and then a `Min`.
    Min,
    Max,
    Abs,
    /// The number of `i64` indices in `a..b`, saturating.
    Span,
    /// `a * b + c` with one rounding.
    Fma,
    /// `a * b + c`, fused if the target has the hardware.
    MulAdd,
    Sqrt,
    Rsqrt,
    Cbrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log1p,
    Pow,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Tanh,
    Erf,
    Floor,
    Ceil,
    Round,
    IsNan,
    Popcount,
    Clz,
    MulHi,
    Trunc,
    Rint,
    CopySign,
    /// `(x, n)`: `x * 2^n` with one rounding, for an `i32` exponent.
    Ldexp,
    Hypot,
    Sinh,
    Cosh,
    Asinh,
    Log10,
    Erfc,
    Lgamma,
}

impl Prim {
    /// The type of the result, given that of each operand by position.
    pub(crate) fn result_type(self, operand: impl Fn(usize) -> ScalarType) -> ScalarType {
        match self {
            Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::IsNan => ScalarType::Bool,
            Self::Convert(to) | Self::Reinterpret(to) => to,
            Self::Select => operand(1),
            _ => operand(0),
        }
    }

    /// How many operands it takes.
    pub(crate) fn arity(self) -> usize {
        use Prim::*;
        match self {
            Select | Fma | MulAdd => 3,
            Add | Sub | Mul | Div | Rem | And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le => 2,
            Min | Max | Span | Pow | Atan2 | MulHi | CopySign | Ldexp | Hypot => 2,
            _ => 1,
        }
    }

    /// Its symbol in the source, unless it is written as a call.
    pub(crate) fn operator(self) -> Option<&'static str> {
        Some(match self {
            Self::Add => "+",
            Self::Sub | Self::Neg => "-",
            Self::Mul => "*",
            Self::Div => "/",
            Self::Rem => "%",
            Self::Not => "!",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Shl => "<<",
            Self::Shr => ">>",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Lt => "<",
            Self::Le => "<=",
            _ => return None,
        })
    }

    /// Whether its two operands may be swapped.
    pub(crate) fn commutes(self) -> bool {
        use Prim::*;
        matches!(self, Add | Mul | And | Or | Xor | Eq | Ne | Min | Max | MulHi)
    }

    /// The second operand with which it gives back any first one of this type.
    pub(crate) fn right_identity(self, of: ScalarType) -> Option<Scalar> {
        use Prim::*;
        let sign_bit = if of.is_signed() { 1 << (8 * of.bytes() - 1) } else { 0 };
        Some(match self {
            Add if of.is_float() => Scalar::from_float(of, -0.0),
            Sub if of.is_float() => Scalar::from_float(of, 0.0),
            Mul | Div if of.is_float() => Scalar::from_float(of, 1.0),
            _ if of.is_float() => return None,
            Add | Sub | Or | Xor => Scalar::from_bits(of, 0),
            Mul | Div => Scalar::from_integer(of, 1),
            And if of == ScalarType::Bool => true.into(),
            And => Scalar::from_bits(of, u64::MAX),
            Max if of.is_integer() => Scalar::from_bits(of, sign_bit),
            Min if of.is_integer() => Scalar::from_bits(of, !sign_bit),
            _ => return None,
        })
    }

    /// Whether it is a library function whose last bits differ between devices.
    pub(crate) fn is_approximate(self) -> bool {
        use Prim::*;
        matches!(self, Rsqrt | Cbrt | Exp | Exp2 | Expm1 | Log | Log2 | Log1p | Pow)
            || matches!(self, Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Tanh | Erf)
            || matches!(self, Hypot | Sinh | Cosh | Asinh | Log10 | Erfc | Lgamma)
    }
}
