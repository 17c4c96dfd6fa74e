//! Host values as a target's bytes, and back.

use cltailor_clinfo::Target;

use super::layout::size_type;
use super::{LayoutError, Type};
use crate::{Scalar, ScalarType};

/// A host value of a [`Type`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A scalar of exactly the declared type; a `u64` for [`Type::Size`].
    Scalar(Scalar),
    /// The elements of a vector or an array, or the members of a struct in order.
    List(Vec<Value>),
}

impl<T: Into<Scalar>> From<T> for Value {
    fn from(scalar: T) -> Self {
        Self::Scalar(scalar.into())
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// Why a value cannot be packed or unpacked.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PackError {
    /// The type has no layout on the target.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// A part of the value is not of its type.
    #[error("value{path} is {found}, where the type has {expected}")]
    Mismatch {
        /// Where, such as `.bodies[2].mass`.
        path: String,
        /// What the type has there.
        expected: String,
        /// What the value has.
        found: String,
    },
    /// The number of bytes is not the type's size.
    #[error("there are {found} bytes, and the type has {expected}")]
    Length {
        /// The type's size.
        expected: usize,
        /// The number given.
        found: usize,
    },
}

cltailor_clinfo::debug_as_display!(PackError);

/// How a type divides.
enum Parts<'a> {
    Scalar { host: ScalarType, stored: ScalarType },
    Row { element: Type, stride: usize, count: usize },
    Members(&'a [super::Member]),
}

impl Type {
    /// The value's bytes in the target's layout and byte order. Padding is zero.
    pub fn pack(&self, value: &Value, target: &Target) -> Result<Vec<u8>, PackError> {
        self.size(target)?;
        // Growing as the value is read keeps a wrong value of a huge type from costing its size.
        let mut bytes = Vec::new();
        self.write(value, 0, &mut bytes, target)?;
        bytes.resize(self.size(target)?, 0);
        Ok(bytes)
    }

    /// The value that these bytes have on the target.
    pub fn unpack(&self, bytes: &[u8], target: &Target) -> Result<Value, PackError> {
        match self.size(target)? {
            size if size == bytes.len() => Ok(self.read(bytes, target)?),
            expected => Err(PackError::Length { expected, found: bytes.len() }),
        }
    }

    fn parts(&self, target: &Target) -> Result<Parts<'_>, LayoutError> {
        Ok(match self {
            &Self::Scalar(scalar) => Parts::Scalar { host: scalar, stored: scalar },
            Self::Size => Parts::Scalar { host: ScalarType::U64, stored: size_type(target) },
            &Self::Vector(scalar, count) => Parts::Row { element: scalar.into(), stride: scalar.bytes(), count },
            Self::Array(element, count) => {
                Parts::Row { element: (**element).clone(), stride: element.size(target)?, count: *count }
            }
            Self::Struct(layout) => Parts::Members(layout.members()),
        })
    }

    fn write(&self, value: &Value, offset: usize, bytes: &mut Vec<u8>, target: &Target) -> Result<(), PackError> {
        match (self.parts(target)?, value) {
            (Parts::Scalar { host, stored }, Value::Scalar(scalar))
                if scalar.scalar_type() == host && Scalar::from_bits(stored, scalar.bits()).bits() == scalar.bits() =>
            {
                bytes.resize(offset, 0);
                Scalar::from_bits(stored, scalar.bits()).append_to(bytes, target.is_big_endian());
                Ok(())
            }
            (Parts::Row { element, stride, count }, Value::List(items)) if items.len() == count => {
                items.iter().enumerate().try_for_each(|(at, item)| {
                    let written = element.write(item, offset + at * stride, bytes, target);
                    written.map_err(|error| error.within(&format!("[{at}]")))
                })
            }
            (Parts::Members(members), Value::List(items)) if items.len() == members.len() => {
                members.iter().zip(items).try_for_each(|(member, item)| {
                    let written = member.of.write(item, offset + member.offset, bytes, target);
                    written.map_err(|error| error.within(&format!(".{}", member.name)))
                })
            }
            (parts, _) => Err(mismatch(&parts, value)),
        }
    }

    fn read(&self, bytes: &[u8], target: &Target) -> Result<Value, LayoutError> {
        match self.parts(target)? {
            Parts::Scalar { host, stored } => {
                let (bytes, append) =
                    (bytes[..stored.bytes()].iter(), |bits: u64, &byte: &u8| bits << 8 | u64::from(byte));
                let bits = if target.is_big_endian() { bytes.fold(0, append) } else { bytes.rfold(0, append) };
                Ok(Scalar::from_bits(host, bits).into())
            }
            Parts::Row { element, stride, count } => {
                (0..count).map(|at| element.read(&bytes[at * stride..], target)).collect()
            }
            Parts::Members(members) => {
                members.iter().map(|member| member.of.read(&bytes[member.offset..], target)).collect()
            }
        }
    }
}

fn mismatch(parts: &Parts, value: &Value) -> PackError {
    let expected = match parts {
        Parts::Scalar { host, stored } if host == stored => host.to_string(),
        Parts::Scalar { host, stored } => format!("a {host} that fits {stored}"),
        Parts::Row { count, .. } => format!("{count} elements"),
        Parts::Members(members) => format!("{} members", members.len()),
    };
    let found = match value {
        Value::Scalar(scalar) => format!("{scalar:?}"),
        Value::List(items) => format!("a list of {}", items.len()),
    };
    PackError::Mismatch { path: String::new(), expected, found }
}

impl PackError {
    fn within(mut self, step: &str) -> Self {
        if let Self::Mismatch { path, .. } = &mut self {
            path.insert_str(0, step);
        }
        self
    }
}
