//! Constants as OpenCL C writes them.

use std::fmt::{self, Display};

use crate::Scalar;
use crate::ScalarType::*;

/// A constant of exactly this type, with exactly these bits. It can be the operand of any prefix or binary operator.
pub(super) struct Literal(pub Scalar);

impl Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.0;
        let scalar = value.scalar_type();
        let suffix = match scalar {
            Bool => return write!(f, "{value}"),
            I8 | I16 | U8 | U16 => return write!(f, "({}){value}", scalar.opencl_name()),
            F16 | BF16 => unreachable!("a pass has turned halves into bits"),
            // `NAN` may have any payload.
            F32 | F64 if value.to_float().is_nan() => {
                let bits = Scalar::from_bits(scalar.unsigned(), value.bits());
                return write!(f, "as_{}({})", scalar.opencl_name(), Literal(bits));
            }
            F32 | F64 if value.to_float().is_infinite() => {
                let cast = if scalar == F64 { "(double)" } else { "" };
                let sign = if is_negative(value) { "-" } else { "" };
                return write!(f, "({cast}{sign}INFINITY)");
            }
            // C has no negative literals, and the magnitudes of these do not fit their types.
            I32 if value.to_integer() == I32.limits().0 => return f.write_str("INT_MIN"),
            I64 if value.to_integer() == I64.limits().0 => return f.write_str("LONG_MIN"),
            I32 | F64 => "",
            F32 => "f",
            U32 => "u",
            I64 => "L",
            U64 => "UL",
        };
        if is_negative(value) { write!(f, "({value}{suffix})") } else { write!(f, "{value}{suffix}") }
    }
}

fn is_negative(value: Scalar) -> bool {
    if value.scalar_type().is_float() { value.to_float().is_sign_negative() } else { value.to_integer() < 0 }
}
