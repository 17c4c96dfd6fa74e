//! Scalar types and values.

use std::cmp::Ordering;
use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// The type of a scalar or of an array's elements. In memory a `bool` is one byte, 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is the Rust type of the same name")]
pub enum ScalarType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    BF16,
}

use ScalarType::*;

impl ScalarType {
    /// Every scalar type.
    pub const ALL: [Self; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16];

    /// Its name in the IR.
    pub fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64", "bf16"][self as usize]
    }

    /// The OpenCL C type that holds it in memory.
    pub fn opencl_name(self) -> &'static str {
        match self {
            Bool | U8 => "uchar",
            I8 => "char",
            I16 => "short",
            I32 => "int",
            I64 => "long",
            U16 | BF16 => "ushort",
            U32 => "uint",
            U64 => "ulong",
            F16 => "half",
            F32 => "float",
            F64 => "double",
        }
    }

    /// Its size, which is also its alignment.
    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    /// Whether it is `f16`, `bf16`, `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// Whether it is `f16` or `bf16`, which are converted to be computed with.
    pub fn is_only_for_storage(self) -> bool {
        matches!(self, F16 | BF16)
    }

    /// Whether it is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// Whether it is a signed or unsigned integer type.
    pub fn is_integer(self) -> bool {
        self != Bool && !self.is_float()
    }

    /// The least and greatest value of an integer type or `bool`.
    pub(crate) fn limits(self) -> (i128, i128) {
        let bits = 8 * self.bytes();
        match self {
            Bool => (0, 1),
            _ if self.is_signed() => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
            _ => (0, (1 << bits) - 1),
        }
    }

    /// The unsigned integer type of the same size.
    pub(crate) fn unsigned(self) -> Self {
        [U8, U16, U32, U64][self.bytes().ilog2() as usize]
    }

    /// The signed integer type of the same size.
    pub(crate) fn signed(self) -> Self {
        [I8, I16, I32, I64][self.bytes().ilog2() as usize]
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A scalar of any type. Two are equal if their types and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scalar {
    of: ScalarType,
    bits: u64,
}

impl Scalar {
    /// The scalar whose representation is the low bits of `bits`.
    #[inline]
    pub fn from_bits(of: ScalarType, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - 8 * of.bytes()));
        Self { of, bits: if of == Bool { u64::from(bits != 0) } else { bits } }
    }

    /// An integer as this type: wrapped, or rounded to nearest.
    pub fn from_integer(of: ScalarType, value: i128) -> Self {
        match of {
            Bool => (value != 0).into(),
            F32 => (value as f32).into(),
            BF16 => {
                let near = value as f32;
                bf16::from_f32(to_odd(near, (near.abs() as u128).cmp(&value.unsigned_abs()))).into()
            }
            F16 | F64 => Self::from_float(of, value as f64),
            _ => Self::from_bits(of, value as u64),
        }
    }

    /// A float as this type: rounded to nearest, or truncated and saturated with NaN as 0.
    pub fn from_float(of: ScalarType, value: f64) -> Self {
        match of {
            Bool => (value != 0.0).into(),
            F16 => f16::from_f32(round_to_odd(value)).into(),
            BF16 => bf16::from_f32(round_to_odd(value)).into(),
            F32 => (value as f32).into(),
            F64 => value.into(),
            _ => Self::from_integer(of, (value as i128).clamp(of.limits().0, of.limits().1)),
        }
    }

    /// Its type.
    #[inline]
    pub fn scalar_type(self) -> ScalarType {
        self.of
    }

    /// Its representation, extended with zeros.
    #[inline]
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// Appends its representation in memory.
    pub fn append_to(self, bytes: &mut Vec<u8>, big_endian: bool) {
        let size = self.of.bytes();
        if big_endian {
            bytes.extend(&self.bits.to_be_bytes()[8 - size..]);
        } else {
            bytes.extend(&self.bits.to_le_bytes()[..size]);
        }
    }

    /// The value of an integer or `bool`; a float is truncated.
    pub fn to_integer(self) -> i128 {
        let unused = 64 - 8 * self.of.bytes();
        match self.of {
            F16 | BF16 | F32 | F64 => self.to_float() as i128,
            I8 | I16 | I32 | I64 => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// The value of a float; an integer is rounded to nearest.
    pub fn to_float(self) -> f64 {
        match self.of {
            F16 => f16::from_bits(self.bits as u16).into(),
            BF16 => bf16::from_bits(self.bits as u16).into(),
            F32 => f32::from_bits(self.bits as u32).into(),
            F64 => f64::from_bits(self.bits),
            _ => self.to_integer() as f64,
        }
    }
}

/// Narrows so that rounding the result again, to a shorter type, is as if `value` were rounded once.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if near.is_finite() { to_odd(near, f64::from(near).abs().total_cmp(&value.abs())) } else { near }
}

/// The `f32` that equals a value, or else its odd neighbour, given the nearest and how their magnitudes compare.
fn to_odd(near: f32, magnitude: Ordering) -> f32 {
    let toward_zero = near.to_bits() - u32::from(magnitude.is_gt());
    f32::from_bits(toward_zero | u32::from(magnitude.is_ne()))
}

macro_rules! from_rust {
    ($($rust:ty => $of:ident, $bits:expr;)*) => {$(
        impl From<$rust> for Scalar {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::from_bits($of, $bits(value) as u64)
            }
        }
    )*};
}

from_rust! {
    bool => Bool, u8::from;
    i8 => I8, i64::from;
    i16 => I16, i64::from;
    i32 => I32, i64::from;
    i64 => I64, i64::from;
    u8 => U8, u64::from;
    u16 => U16, u64::from;
    u32 => U32, u64::from;
    u64 => U64, u64::from;
    f16 => F16, f16::to_bits;
    bf16 => BF16, bf16::to_bits;
    f32 => F32, f32::to_bits;
    f64 => F64, f64::to_bits;
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.of {
            Bool => write!(f, "{}", self.bits != 0),
            F16 | BF16 | F32 => write!(f, "{:?}", self.to_float() as f32),
            F64 => write!(f, "{:?}", self.to_float()),
            _ => write!(f, "{}", self.to_integer()),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}{}", self.of)
    }
}
