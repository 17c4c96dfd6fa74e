//! The arguments of a call.

use std::borrow::Cow;
use std::sync::Arc;

use cltailor_codegen_target::{
    ArgumentShape, Element, HostArray, HostScalar, HostValue, Port, Scalar, ScalarType, Signature,
};
use smallvec::SmallVec;

use super::given_up::GivenUp;
use crate::array::item::element_of;
use crate::array::{Shape, alignment_of, check_shape};
use crate::error::require;
use crate::memory::Locks;
use crate::raw::Slice;
use crate::{AnyArray, Array, Error, Item, Result};

/// One argument of a call: a scalar, an array on the device, or a slice or struct on the host.
///
/// [`args!`](crate::args) makes a list of them. An array that is passed by value is given up: the first call that runs
/// with it takes it, and may update it in place. An array with no axes may stand for a scalar.
#[derive(Clone)]
pub struct Argument<'a> {
    name: Option<&'a str>,
    pub(super) given: Given<'a>,
}

#[derive(Clone)]
pub(super) enum Given<'a> {
    Scalar(Scalar),
    Device(&'a AnyArray),
    Owned(Arc<GivenUp>),
    Host {
        element: Element,
        shape: Shape,
        bytes: &'a [u8],
    },
    /// The shape of an array that does not exist yet.
    Placeholder(Shape),
    /// It is reported by the call, so that conversions need not fail.
    Wrong(Box<Error>),
}

/// A list of [`Argument`]s, by position or by name: `args![2.0f32, &x]` or `args![a = 2.0f32, x = &x]`.
#[macro_export]
macro_rules! args {
    ($($name:ident = $value:expr),+ $(,)?) => {
        &[$($crate::Argument::from($value).named(stringify!($name).trim_start_matches("r#"))),+]
    };
    ($($value:expr),* $(,)?) => { &[$($crate::Argument::from($value)),*] };
}

impl<'a> Argument<'a> {
    /// A slice on the host, as an array of this shape.
    pub fn shaped<T: Item>(shape: &[usize], items: &'a [T]) -> Self {
        let given = match check_shape(shape, items.len()).and_then(|()| element_of::<T>()) {
            Ok(element) => Given::Host { element, shape: Shape::from_slice(shape), bytes: bytemuck::cast_slice(items) },
            Err(error) => Given::Wrong(error.into()),
        };
        Self { name: None, given }
    }

    /// Stands for a whole array of this shape on the device, in [`Entry::prepare`](crate::Entry::prepare).
    pub fn placeholder(shape: &[usize]) -> Self {
        Self { name: None, given: Given::Placeholder(Shape::from_slice(shape)) }
    }

    /// One struct on the host.
    pub fn record<T: Item>(item: &'a T) -> Self {
        Self::shaped(&[], std::slice::from_ref(item))
    }

    /// The same for the parameter of this name. Arguments with no name take the other parameters, in order.
    pub fn named(self, name: &'a str) -> Self {
        Self { name: Some(name), ..self }
    }
}

impl Given<'_> {
    /// Its handle, if it is an array on a device.
    pub fn array(&self) -> Result<Option<Cow<'_, AnyArray>>> {
        Ok(match self {
            Self::Device(array) => Some(Cow::Borrowed(*array)),
            Self::Owned(array) => Some(Cow::Owned(array.peek()?)),
            _ => None,
        })
    }

    /// Its memory, if it is an array on the host.
    pub fn slice(&self) -> Option<Slice<'_>> {
        match self {
            Self::Host { element, bytes, .. } => Some(Slice { bytes, alignment: alignment_of(element) }),
            _ => None,
        }
    }

    /// A placeholder has the elements of its parameter, if it has one.
    pub fn shape<'a>(&'a self, parameter: Option<&'a Port>) -> Result<ArgumentShape<'a>> {
        static ANY: Element = Element::Scalar(ScalarType::U8);
        Ok(match self {
            Self::Scalar(scalar) => ArgumentShape::Scalar(*scalar),
            Self::Device(array) => ArgumentShape::Array(array.element(), array.shape()),
            Self::Owned(array) => ArgumentShape::Array(&array.element, &array.shape),
            Self::Host { element, shape, .. } => ArgumentShape::Array(element, shape),
            Self::Placeholder(shape) => ArgumentShape::Array(parameter.map_or(&ANY, |port| &port.element), shape),
            Self::Wrong(error) => return Err((**error).clone()),
        })
    }
}

pub(super) fn placeholder_in_call() -> Error {
    Error::Invalid("a placeholder has no contents, so it can prepare an entry but not call it".into())
}

pub(super) type Ordered<'a> = SmallVec<[&'a Given<'a>; 12]>;

/// Copies of arguments. The arrays are locked together, so that the copies are of one moment.
pub(super) fn copy_to_host(args: &Ordered) -> Result<Vec<HostValue>> {
    let arrays = args.iter().map(|given| given.array()).collect::<Result<Vec<_>>>()?;
    let locks = Locks::acquire(arrays.iter().flatten().map(|array| array.access(false)));
    let mut copies = Vec::new();
    for (given, array) in args.iter().zip(&arrays) {
        copies.push(match (given, array) {
            (_, Some(array)) => array.to_host_locked(&locks)?.into(),
            (Given::Scalar(scalar), _) => (*scalar).into(),
            (Given::Host { element, shape, bytes }, _) => {
                HostArray::new(element.clone(), shape.to_vec(), bytes.to_vec())?.into()
            }
            (Given::Wrong(error), _) => return Err((**error).clone()),
            _ => return Err(placeholder_in_call()),
        });
    }
    Ok(copies)
}

/// Puts arguments in the order of the parameters.
pub(super) fn order<'a>(signature: &Signature, args: &'a [Argument<'a>]) -> Result<Ordered<'a>> {
    let mut unnamed = args.iter().filter(|arg| arg.name.is_none()).map(|arg| &arg.given);
    if args.iter().all(|arg| arg.name.is_none()) {
        return Ok(unnamed.collect());
    }
    let (entry, params) = (&signature.name, &signature.params);
    let list = || params.iter().map(|port| port.name.as_str()).collect::<Vec<_>>().join(", ");
    let mut named: SmallVec<[_; 12]> = smallvec::smallvec![None; params.len()];
    for (name, given) in args.iter().filter_map(|arg| Some((arg.name?, &arg.given))) {
        let index = params.iter().position(|port| port.name == name);
        let index =
            index.ok_or_else(|| Error::Invalid(format!("`{entry}` has no parameter `{name}`; it takes {}", list())))?;
        require!(named[index].replace(given).is_none(), "argument `{name}` is given twice");
    }
    let mut ordered = Ordered::new();
    for (port, given) in params.iter().zip(named) {
        let missing = || Error::Invalid(format!("argument `{}` is missing; `{entry}` takes {}", port.name, list()));
        ordered.push(given.or_else(|| unnamed.next()).ok_or_else(missing)?);
    }
    ordered.extend(unnamed);
    Ok(ordered)
}

impl From<Scalar> for Argument<'_> {
    fn from(scalar: Scalar) -> Self {
        Self { name: None, given: Given::Scalar(scalar) }
    }
}

/// Converts each of Rust's scalar types to an argument type, by way of [`Scalar`].
macro_rules! from_scalars {
    ($argument:ident) => {
        $crate::entry::from_scalars!($argument: bool i8 i16 i32 i64 u8 u16 u32 u64 half::f16 half::bf16 f32 f64);
    };
    ($argument:ident: $($rust:ty)*) => {$(
        impl From<$rust> for $argument<'_> {
            fn from(value: $rust) -> Self {
                Scalar::from(value).into()
            }
        }
    )*};
}
pub(crate) use from_scalars;
from_scalars!(Argument);

impl<'a> From<&'a AnyArray> for Argument<'a> {
    fn from(array: &'a AnyArray) -> Self {
        Self { name: None, given: Given::Device(array) }
    }
}

impl<'a, T> From<&'a Array<T>> for Argument<'a> {
    fn from(array: &'a Array<T>) -> Self {
        Self::from(&**array)
    }
}

impl From<AnyArray> for Argument<'_> {
    fn from(array: AnyArray) -> Self {
        Self { name: None, given: Given::Owned(Arc::new(GivenUp::new(array))) }
    }
}

impl<T> From<Array<T>> for Argument<'_> {
    fn from(array: Array<T>) -> Self {
        AnyArray::from(array).into()
    }
}

impl<'a, T: Item> From<&'a [T]> for Argument<'a> {
    fn from(items: &'a [T]) -> Self {
        Self::shaped(&[items.len()], items)
    }
}

impl<'a, T: Item> From<&'a Vec<T>> for Argument<'a> {
    fn from(items: &'a Vec<T>) -> Self {
        items[..].into()
    }
}

impl<'a, T: Item + HostScalar, const N: usize> From<&'a [T; N]> for Argument<'a> {
    fn from(items: &'a [T; N]) -> Self {
        items[..].into()
    }
}

impl<'a> From<&'a HostArray> for Argument<'a> {
    fn from(array: &'a HostArray) -> Self {
        let (element, shape) = (array.element().clone(), Shape::from_slice(array.shape()));
        Self { name: None, given: Given::Host { element, shape, bytes: array.bytes() } }
    }
}

impl<'a> From<&'a HostValue> for Argument<'a> {
    fn from(value: &'a HostValue) -> Self {
        match value {
            HostValue::Scalar(scalar) => (*scalar).into(),
            HostValue::Array(array) => array.into(),
        }
    }
}

impl<'a> From<&'a crate::Value> for Argument<'a> {
    fn from(value: &'a crate::Value) -> Self {
        match value {
            crate::Value::Scalar(scalar) => (*scalar).into(),
            crate::Value::Array(array) => array.into(),
        }
    }
}
