//! The Rust types that device arrays hold.

use std::sync::Arc;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use cltailor_codegen_target::{Element, Field, HostScalar, Record};
use half::{bf16, f16};

use crate::Result;
use crate::error::require;

/// A type that an [`Array`](crate::Array) can hold: a scalar, a vector or a struct.
///
/// OpenCL C's `float4` is `[f32; 4]`, and likewise for 2, 8 and 16; `float3` is [`Vector3<f32>`].
/// [`impl_item!`](crate::impl_item) implements it for a struct.
pub trait Item: NoUninit + CheckedBitPattern + Send + Sync {
    /// Its description, whose size must be the type's.
    fn element() -> Element;
}

/// A type that a field of a struct can have. It serves [`impl_item!`](crate::impl_item).
#[doc(hidden)]
pub trait Member {
    fn field(name: &str, offset: usize) -> Field;
}

impl<T: Member, const N: usize> Member for [T; N] {
    fn field(name: &str, offset: usize) -> Field {
        let mut field = T::field(name, offset);
        field.shape.insert(0, N);
        field
    }
}

#[doc(hidden)]
pub fn plain_field<T: Item>(name: &str, offset: usize) -> Field {
    Field { name: name.into(), element: T::element(), shape: Vec::new(), offset }
}

#[doc(hidden)]
pub fn field_of<S, T: Member>(name: &str, offset: usize, _: fn(&S) -> &T) -> Field {
    T::field(name, offset)
}

#[doc(hidden)]
pub fn record<T>(name: &str, fields: Vec<Field>) -> Element {
    Element::Record(Arc::new(Record { name: name.into(), fields, bytes: size_of::<T>() }))
}

/// Makes a `#[repr(C)]` struct an [`Item`] that stands for the IR's struct of the same name.
///
/// List the fields in order, without those that only spell out padding.
///
/// ```
/// #[repr(C)]
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// struct Particle {
///     position: [f32; 3],
///     kind: u8,
///     padding: [u8; 3],
/// }
/// cltailor_runtime::impl_item!(Particle { position, kind });
/// ```
#[macro_export]
macro_rules! impl_item {
    ($name:ident { $($field:ident),+ $(,)? }) => {
        impl $crate::Item for $name {
            fn element() -> $crate::macros::Element {
                $crate::macros::record::<Self>(stringify!($name), vec![$($crate::macros::field_of(
                    stringify!($field).trim_start_matches("r#"),
                    ::std::mem::offset_of!($name, $field),
                    |item: &Self| &item.$field,
                )),+])
            }
        }

        impl $crate::macros::Member for $name {
            fn field(name: &str, offset: usize) -> $crate::macros::Field {
                $crate::macros::plain_field::<Self>(name, offset)
            }
        }
    };
}

/// A vector of three, which OpenCL stores in the space of four.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct Vector3<T>([T; 4]);

impl<T: Copy + Default> From<[T; 3]> for Vector3<T> {
    fn from([x, y, z]: [T; 3]) -> Self {
        Self([x, y, z, T::default()])
    }
}

impl<T: Copy> From<Vector3<T>> for [T; 3] {
    fn from(Vector3([x, y, z, _]): Vector3<T>) -> Self {
        [x, y, z]
    }
}

impl<T: PartialEq> PartialEq for Vector3<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0[..3] == other.0[..3]
    }
}

/// A vector is described as a struct with OpenCL C's name for it.
fn vector<V, T: HostScalar + Item>(width: usize) -> Element {
    let lanes = Field { shape: vec![width], ..plain_field::<T>("s", 0) };
    record::<V>(&format!("{}{width}", T::TYPE.opencl_name()), vec![lanes])
}

impl<T: HostScalar + Item + Pod> Item for Vector3<T> {
    fn element() -> Element {
        vector::<Self, T>(3)
    }
}

macro_rules! vectors {
    ($($width:literal)*) => {$(
        impl<T: HostScalar + Item + Pod> Item for [T; $width] {
            fn element() -> Element {
                vector::<Self, T>($width)
            }
        }
    )*};
}
vectors!(2 4 8 16);

macro_rules! scalars {
    ($($rust:ty)*) => {$(
        impl Item for $rust {
            fn element() -> Element {
                Element::Scalar(Self::TYPE)
            }
        }

        impl Member for $rust {
            fn field(name: &str, offset: usize) -> Field {
                plain_field::<Self>(name, offset)
            }
        }
    )*};
}
scalars!(bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64);

/// A type's description, checked, since transfers trust its size.
pub(crate) fn element_of<T: Item>() -> Result<Element> {
    let (element, bytes) = (T::element(), size_of::<T>());
    require!(element.bytes() == bytes, "`{element}` has {bytes} bytes, but is described with {}", element.bytes());
    Ok(element)
}
