//! Types and values.

use cltailor_codegen_target::{Element, Scalar, ScalarType};
use cltailor_runtime::{AnyArray, Value};

use crate::cltailor_array;
use crate::cltailor_status::CLTAILOR_INVALID;
use crate::error::Result;
use crate::pointers::{get, new_handle};

/// One of the `CLTAILOR_` types below. Zero is none, so a value that was never set is an error.
pub type cltailor_type = u32;

/// One byte, 0 or 1.
pub const CLTAILOR_BOOL: cltailor_type = 1;
/// `int8_t`.
pub const CLTAILOR_I8: cltailor_type = 2;
/// `int16_t`.
pub const CLTAILOR_I16: cltailor_type = 3;
/// `int32_t`.
pub const CLTAILOR_I32: cltailor_type = 4;
/// `int64_t`.
pub const CLTAILOR_I64: cltailor_type = 5;
/// `uint8_t`.
pub const CLTAILOR_U8: cltailor_type = 6;
/// `uint16_t`.
pub const CLTAILOR_U16: cltailor_type = 7;
/// `uint32_t`.
pub const CLTAILOR_U32: cltailor_type = 8;
/// `uint64_t`.
pub const CLTAILOR_U64: cltailor_type = 9;
/// A half-precision float, as its bits in a `uint16_t`.
pub const CLTAILOR_F16: cltailor_type = 10;
/// `float`.
pub const CLTAILOR_F32: cltailor_type = 11;
/// `double`.
pub const CLTAILOR_F64: cltailor_type = 12;
/// The type of an array's elements, if they are structs.
pub const CLTAILOR_STRUCT: cltailor_type = 13;
/// The type of a value that is an array. A struct is an array with no axes.
pub const CLTAILOR_ARRAY: cltailor_type = 14;
/// The type of a hand-written kernel's argument that is local memory.
pub const CLTAILOR_LOCAL: cltailor_type = 15;
/// The type of an argument of `cltailor_entry_prepare` that stands for a whole array. Its `shape` has a size for each
/// axis of the parameter.
pub const CLTAILOR_SHAPE: cltailor_type = 16;
/// A bfloat16, as its bits in a `uint16_t`: the high half of a `float`.
pub const CLTAILOR_BF16: cltailor_type = 17;
/// The type of a call's argument that is an `array` which the caller gives up, so that it may be updated in place. The
/// call releases the handle, even if it fails.
pub const CLTAILOR_GIVEN_UP: cltailor_type = 18;

/// The contents of a value. Its type says which member is set.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each is named after its type")]
pub union cltailor_data {
    pub boolean: bool,
    pub i8: i8,
    pub i16: i16,
    pub i32: i32,
    pub i64: i64,
    pub u8: u8,
    pub u16: u16,
    pub u32: u32,
    pub u64: u64,
    pub f16: u16,
    pub bf16: u16,
    pub f32: f32,
    pub f64: f64,
    pub array: *mut cltailor_array,
    pub local_bytes: usize,
    pub shape: *const usize,
}

/// An argument or a result, such as `{CLTAILOR_F32, {.f32 = 2.5f}}`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cltailor_value {
    /// A scalar type, `CLTAILOR_ARRAY`, `CLTAILOR_GIVEN_UP`, `CLTAILOR_LOCAL` or `CLTAILOR_SHAPE`.
    pub kind: cltailor_type,
    /// Its contents.
    pub data: cltailor_data,
}

pub(crate) fn scalar_type(kind: cltailor_type) -> Result<ScalarType> {
    let known = ScalarType::ALL.into_iter().find(|&of| type_of(&Element::Scalar(of)) == kind);
    known.ok_or_else(|| {
        CLTAILOR_INVALID.because(format_args!("{kind} is not one of CLTAILOR_BOOL to CLTAILOR_F64, or CLTAILOR_BF16"))
    })
}

pub(crate) fn type_of(element: &Element) -> cltailor_type {
    match element {
        Element::Scalar(ScalarType::BF16) => CLTAILOR_BF16,
        &Element::Scalar(of) => CLTAILOR_BOOL + of as cltailor_type,
        Element::Record(_) => CLTAILOR_STRUCT,
    }
}

impl cltailor_value {
    pub(crate) unsafe fn scalar(&self) -> Result<Scalar> {
        let of = scalar_type(self.kind)?;
        // The bytes past the member that was set may be uninitialized.
        let bits = match of.bytes() {
            1 => self.data.u8.into(),
            2 => self.data.u16.into(),
            4 => self.data.u32.into(),
            _ => self.data.u64,
        };
        Ok(Scalar::from_bits(of, bits))
    }

    /// Makes an argument of an entry or a kernel.
    pub(crate) unsafe fn argument<'a, A: From<Scalar> + From<&'a AnyArray>>(&self) -> Result<A> {
        Ok(match self.kind {
            CLTAILOR_ARRAY => (&get(self.data.array, "an argument's array")?.0).into(),
            CLTAILOR_SHAPE => return Err(CLTAILOR_INVALID.because("only `cltailor_entry_prepare` takes a shape")),
            CLTAILOR_GIVEN_UP => {
                return Err(CLTAILOR_INVALID.because("an array can be given up only to a call of an entry"));
            }
            _ => self.scalar()?.into(),
        })
    }

    pub(crate) fn from_result(value: Value) -> Self {
        let mut data = cltailor_data { u64: 0 };
        let kind = match value {
            Value::Array(array) => {
                data.array = new_handle(cltailor_array(array));
                CLTAILOR_ARRAY
            }
            Value::Scalar(scalar) => {
                match scalar.scalar_type().bytes() {
                    1 => data.u8 = scalar.bits() as u8,
                    2 => data.u16 = scalar.bits() as u16,
                    4 => data.u32 = scalar.bits() as u32,
                    _ => data.u64 = scalar.bits(),
                }
                type_of(&Element::Scalar(scalar.scalar_type()))
            }
        };
        Self { kind, data }
    }
}
