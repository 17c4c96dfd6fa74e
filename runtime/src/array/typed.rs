//! Arrays on a device, of a type known to the compiler.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use super::item::element_of;
use super::{AnyArray, Item, alignment_of, count_of};
use crate::error::require;
use crate::{Device, Result};

/// A row-major array of `T` on a device. It has all the methods of [`AnyArray`].
///
/// It is a handle: clones and views refer to the same memory.
#[derive(Clone, Debug)]
pub struct Array<T>(pub(super) AnyArray, PhantomData<T>);

impl<T> std::ops::Deref for Array<T> {
    type Target = AnyArray;

    fn deref(&self) -> &AnyArray {
        &self.0
    }
}

impl<T> AsRef<AnyArray> for Array<T> {
    fn as_ref(&self) -> &AnyArray {
        &self.0
    }
}

impl<T> From<Array<T>> for AnyArray {
    fn from(array: Array<T>) -> Self {
        array.0
    }
}

impl<T: Item> Array<T> {
    pub(crate) fn assume(array: AnyArray) -> Self {
        Self(array, PhantomData)
    }

    /// A view of a range of the first axis.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice(range).map(Self::assume)
    }

    /// A view with another shape and as many elements.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.0.reshape(shape).map(Self::assume)
    }

    /// The same memory, with transfers on another [queue](Device::new_queue) of its device.
    pub fn on(&self, queue: &Device) -> Result<Self> {
        self.0.on(queue).map(Self::assume)
    }

    /// Queues a copy into new memory.
    pub fn duplicate(&self) -> Result<Self> {
        self.0.duplicate().map(Self::assume)
    }

    /// A 1-D view of the same bytes as another type, such as `[f32; 4]` as `f32`.
    pub fn reinterpret<U: Item + Pod>(&self) -> Result<Array<U>>
    where
        T: Pod,
    {
        let (element, bytes, offset) = (element_of::<U>()?, self.bytes(), self.offset);
        // A packed struct has less alignment than kernels assume of its fields.
        let alignment = align_of::<U>().max(alignment_of(&element));
        require!(
            bytes.checked_rem(size_of::<U>()) == Some(0) && offset.is_multiple_of(alignment),
            "{bytes} bytes at offset {offset} are not a whole, aligned array of {element}"
        );
        Ok(Array::assume(AnyArray { element, shape: [bytes / size_of::<U>()][..].into(), ..self.0.clone() }))
    }

    /// Replaces its elements, and waits until they have arrived.
    pub fn write(&self, items: &[T]) -> Result<()> {
        self.check_len(items.len())?;
        self.0.write_bytes(bytemuck::cast_slice(items))
    }

    /// Queues the setting of every element.
    pub fn fill(&self, value: T) -> Result<()> {
        self.0.fill_bytes(bytemuck::bytes_of(&value))
    }

    pub(super) fn check_len(&self, count: usize) -> Result<()> {
        check_shape(self.shape(), count)
    }
}

pub(crate) fn check_shape(shape: &[usize], count: usize) -> Result<()> {
    require!(count_of(shape) == count, "an array of shape {shape:?} has {} elements, not {count}", count_of(shape));
    Ok(())
}

impl Device {
    /// Copies a slice to the device, as a 1-D array.
    pub fn array<T: Item>(&self, items: &[T]) -> Result<Array<T>> {
        self.array_with_shape(&[items.len()], items)
    }

    /// Copies a slice to the device, as an array of this shape.
    pub fn array_with_shape<T: Item>(&self, shape: &[usize], items: &[T]) -> Result<Array<T>> {
        check_shape(shape, items.len())?;
        self.upload_bytes(element_of::<T>()?, shape, bytemuck::cast_slice(items)).map(Array::assume)
    }

    /// An array whose bytes are all zero.
    pub fn zeros<T: Item>(&self, shape: &[usize]) -> Result<Array<T>> {
        self.zeros_of(element_of::<T>()?, shape).map(Array::assume)
    }

    /// An array with one value everywhere.
    pub fn filled<T: Item>(&self, shape: &[usize], value: T) -> Result<Array<T>> {
        let array = Array::assume(AnyArray::allocate(self, element_of::<T>()?, shape)?);
        array.fill(value).map(|()| array)
    }
}
