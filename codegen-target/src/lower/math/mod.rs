//! The IR's arithmetic in terms of operations that every driver gets right.
//!
//! The IR defines every primitive for all operands. OpenCL C leaves some cases undefined, and drivers are slow or wrong
//! in others. The functions here close those gaps. They work on registers alone, of any width.

mod bfloat;
mod convert;
mod elementary;
mod integer;
mod library;

pub(crate) use convert::convert;
pub(crate) use elementary::{elementary, ldexp};
pub(crate) use integer::{divide, shift, span};
pub(crate) use library::{call_library, is_library_routine};

use crate::Scalar;
use crate::kernel::Reg;

/// A constant of the same float type as `like`.
fn float(like: Reg<'_>, value: f64) -> Reg<'_> {
    like.builder.constant(Scalar::from_float(like.scalar(), value))
}

fn is_positive_normal(x: Reg<'_>) -> Reg<'_> {
    let least = if x.scalar() == crate::ScalarType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    x.ge(float(x, least)) & x.lt(float(x, f64::INFINITY))
}
