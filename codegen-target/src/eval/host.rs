//! Values in the host's memory.

use bytemuck::{NoUninit, checked::CheckedBitPattern};
use half::{bf16, f16};

use crate::{Element, Scalar, ScalarType};

/// A Rust type that holds one of the IR's scalars.
pub trait HostScalar: NoUninit + CheckedBitPattern + Into<Scalar> + Send + Sync {
    /// The IR's name for it.
    const TYPE: ScalarType;
}

macro_rules! host_scalars {
    ($($rust:ty => $of:ident),*) => {$(
        impl HostScalar for $rust {
            const TYPE: ScalarType = ScalarType::$of;
        }

        impl From<$rust> for HostValue {
            fn from(value: $rust) -> Self {
                Self::Scalar(value.into())
            }
        }
    )*};
}

host_scalars!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32);
host_scalars!(u64 => U64, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);

/// Why a [`HostArray`] cannot be made or read.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HostArrayError {
    /// The data is not as long as the shape says.
    #[error("{} bytes are not an array of {element} with shape {shape:?}", bytes)]
    Length {
        /// The type of the elements.
        element: Element,
        /// The shape.
        shape: Vec<usize>,
        /// The length of the data.
        bytes: usize,
    },
    /// The elements are of another type.
    #[error("the array holds {actual}, not {wanted}")]
    Element {
        /// The array's type.
        actual: Element,
        /// The type that was asked for.
        wanted: ScalarType,
    },
}

cltailor_clinfo::debug_as_display!(HostArrayError);

/// A row-major array in the host's memory and byte order. With no axes it holds one element, such as a struct.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostArray {
    element: Element,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl HostArray {
    /// The array with these bytes. Any byte but 0 is a true `bool`.
    pub fn new(element: Element, shape: Vec<usize>, mut bytes: Vec<u8>) -> Result<Self, HostArrayError> {
        if shape.iter().fold(element.bytes(), |total, &size| total.saturating_mul(size)) != bytes.len() {
            return Err(HostArrayError::Length { element, shape, bytes: bytes.len() });
        }
        normalize_bools(&element, &mut bytes);
        Ok(Self { element, shape, bytes })
    }

    /// A 1-D array with these elements.
    pub fn from_slice<T: HostScalar>(elements: &[T]) -> Self {
        let bytes = bytemuck::cast_slice(elements).to_vec();
        Self { element: Element::Scalar(T::TYPE), shape: vec![elements.len()], bytes }
    }

    /// An array of this shape with these elements.
    pub fn with_shape<T: HostScalar>(shape: &[usize], elements: &[T]) -> Result<Self, HostArrayError> {
        Self::new(Element::Scalar(T::TYPE), shape.to_vec(), bytemuck::cast_slice(elements).to_vec())
    }

    /// An array of this shape with these elements, which must be of type `of`.
    pub fn from_scalars(
        of: ScalarType,
        shape: &[usize],
        elements: impl IntoIterator<Item = Scalar>,
    ) -> Result<Self, HostArrayError> {
        let mut bytes = Vec::new();
        for element in elements {
            if element.scalar_type() != of {
                return Err(HostArrayError::Element { actual: Element::Scalar(element.scalar_type()), wanted: of });
            }
            element.append_to(&mut bytes, cfg!(target_endian = "big"));
        }
        Self::new(Element::Scalar(of), shape.to_vec(), bytes)
    }

    /// The type of its elements.
    pub fn element(&self) -> &Element {
        &self.element
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its memory, which has no particular alignment.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its memory.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Its elements, which must be of type `T`.
    pub fn to_vec<T: HostScalar>(&self) -> Result<Vec<T>, HostArrayError> {
        if self.element != Element::Scalar(T::TYPE) {
            return Err(HostArrayError::Element { actual: self.element.clone(), wanted: T::TYPE });
        }
        Ok(self.bytes.chunks_exact(size_of::<T>()).map(bytemuck::checked::pod_read_unaligned).collect())
    }

    /// Its elements, unless they are structs.
    pub fn scalars(&self) -> Option<impl ExactSizeIterator<Item = Scalar>> {
        let Element::Scalar(of) = self.element else { return None };
        Some(self.bytes.chunks_exact(of.bytes()).map(move |bytes| Scalar::from_bits(of, read(bytes, of.bytes(), 0))))
    }
}

fn normalize_bools(element: &Element, bytes: &mut [u8]) {
    match element {
        Element::Scalar(ScalarType::Bool) => bytes.iter_mut().for_each(|byte| *byte = (*byte != 0).into()),
        Element::Scalar(_) => {}
        Element::Record(record) => {
            for field in &record.fields {
                let length = field.shape.iter().fold(field.element.bytes(), |total, &size| total.saturating_mul(size));
                for one in bytes.chunks_exact_mut(record.bytes.max(1)) {
                    if let Some(bytes) = one.get_mut(field.offset..field.offset.saturating_add(length)) {
                        normalize_bools(&field.element, bytes);
                    }
                }
            }
        }
    }
}

/// The bits of element `index`, where each has `width` bytes.
#[inline]
pub(super) fn read(bytes: &[u8], width: usize, index: usize) -> u64 {
    match width {
        1 => bytes[index].into(),
        2 => u16::from_ne_bytes(bytes.as_chunks().0[index]).into(),
        4 => u32::from_ne_bytes(bytes.as_chunks().0[index]).into(),
        _ => u64::from_ne_bytes(bytes.as_chunks().0[index]),
    }
}

/// An argument or result of an entry, in the host's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostValue {
    /// A scalar.
    Scalar(Scalar),
    /// An array, or a struct as an array with no axes.
    Array(HostArray),
}

impl HostValue {
    /// The type of the value or of its elements.
    pub fn element(&self) -> Element {
        match self {
            Self::Scalar(scalar) => Element::Scalar(scalar.scalar_type()),
            Self::Array(array) => array.element.clone(),
        }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.as_array().map_or(&[], HostArray::shape)
    }

    /// The scalar, if it is one.
    pub fn as_scalar(&self) -> Option<Scalar> {
        if let Self::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// The array, if it is one.
    pub fn as_array(&self) -> Option<&HostArray> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

impl From<Scalar> for HostValue {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<HostArray> for HostValue {
    fn from(array: HostArray) -> Self {
        Self::Array(array)
    }
}
