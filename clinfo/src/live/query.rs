//! Typed answers to `clGetPlatformInfo` and `clGetDeviceInfo`.

use super::CallError;
use super::ffi::DeviceId;
use crate::facts::{Fact, Facts, Gate, Param, SPECS, Shape};

/// A type that a query can return: an integer, `bool`, a `Vec` of integers or a `String`.
pub trait InfoValue: Sized {
    /// Reads the driver's bytes, or gives `None` if their number does not fit the type.
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl InfoValue for $integer {
            fn from_bytes(bytes: &[u8]) -> Option<Self> {
                Some(Self::from_ne_bytes(bytes.try_into().ok()?))
            }
        }

        impl InfoValue for Vec<$integer> {
            fn from_bytes(bytes: &[u8]) -> Option<Self> {
                bytes.chunks(size_of::<$integer>()).map(<$integer>::from_bytes).collect()
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, usize, i32, i64, isize);

impl InfoValue for bool {
    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(u32::from_bytes(bytes)? != 0)
    }
}

impl InfoValue for String {
    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
    }
}

/// Why a typed query has no answer.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// The driver refused.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The answer is of another type.
    #[error("parameter {param:#06X} has {bytes} bytes, which is not a {wanted}")]
    WrongType {
        /// The parameter.
        param: u32,
        /// The size of the answer.
        bytes: usize,
        /// The type asked for.
        wanted: &'static str,
    },
}

crate::debug_as_display!(QueryError);

pub(super) fn typed<T: InfoValue>(param: u32, answer: Result<Vec<u8>, CallError>) -> Result<T, QueryError> {
    let bytes = answer?;
    T::from_bytes(&bytes).ok_or(QueryError::WrongType { param, bytes: bytes.len(), wanted: std::any::type_name::<T>() })
}

/// Asks a device all that a target is made from. Also gives the first refusal, which explains a failure.
pub(super) fn gather(device: DeviceId) -> (Facts, Option<CallError>) {
    let (mut facts, mut refusal) = (Facts::default(), None);
    for spec in SPECS {
        let allowed = match spec.gate {
            Gate::Always => true,
            Gate::Kernel => false,
            Gate::Since(version) => facts.version(Param::DeviceVersion) >= Some(version),
            Gate::Extension(name) => facts.lists(name) == Some(true),
        };
        match allowed.then(|| device.info(spec.code).map(|bytes| decode(spec.shape, &bytes))) {
            Some(Ok(Some(fact))) => facts.set(spec.param, fact),
            Some(Err(error)) => {
                refusal.get_or_insert(CallError { call: format!("clGetDeviceInfo({})", spec.name), ..error });
            }
            _ => {}
        }
    }
    (facts, refusal)
}

fn decode(shape: Shape, bytes: &[u8]) -> Option<Fact> {
    /// A `cl_name_version` is a 4-byte version and a name of 64.
    const NAME_VERSION_BYTES: usize = 68;
    Some(match shape {
        Shape::Text => Fact::Text(String::from_bytes(bytes)?),
        Shape::Number => Fact::Numbers(vec![u64::from_bytes(bytes).or_else(|| Some(u32::from_bytes(bytes)?.into()))?]),
        Shape::Sizes => Fact::Numbers(Vec::<usize>::from_bytes(bytes)?.into_iter().map(|size| size as u64).collect()),
        Shape::Names => {
            let names = bytes.chunks_exact(NAME_VERSION_BYTES).filter_map(|entry| String::from_bytes(&entry[4..]));
            Fact::Text(names.collect::<Vec<_>>().join(" "))
        }
    })
}
