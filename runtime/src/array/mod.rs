//! Arrays on a device, of a type known at run time.

pub(crate) mod item;
mod transfer;
mod typed;

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use cltailor_codegen_target::{Element, HostArray, Scalar};
use parking_lot::Mutex;
use smallvec::SmallVec;

pub use item::{Item, Vector3};
pub use transfer::Transfer;
pub use typed::Array;
pub(crate) use typed::check_shape;

use crate::entry::Upstream;
use crate::error::require;
use crate::memory::{Access, Buffer, Locks, MemoryLock};
use crate::raw::reserve;
use crate::stream::Stream;
use crate::{Device, Result};

pub(crate) type Shape = SmallVec<[usize; 4]>;

#[derive(Clone)]
pub(crate) enum Storage {
    Device(Arc<Stream>, Arc<Buffer>),
    Host(Arc<HostMemory>),
}

/// The memory of an array of the reference evaluator.
pub(crate) struct HostMemory {
    lock: MemoryLock,
    bytes: Mutex<Vec<u8>>,
}

impl Storage {
    fn on_host(bytes: Vec<u8>) -> Self {
        Self::Host(Arc::new(HostMemory { lock: MemoryLock::default(), bytes: Mutex::new(bytes) }))
    }
}

/// A row-major array on a device, whatever its elements. [`Array`] is the typed form.
///
/// It is a handle: clones and views refer to the same memory, which goes back to the pool with the last of them.
/// Any thread may use it. A call, a transfer, a fill or a copy never sees a part of another that writes the same memory:
/// one of the two waits for the other.
#[derive(Clone)]
pub struct AnyArray {
    pub(crate) element: Element,
    pub(crate) shape: Shape,
    pub(crate) storage: Storage,
    pub(crate) offset: usize,
    /// The pending calls whose failure would make its contents meaningless.
    pub(crate) upstream: Upstream,
}

/// The size of an array, or `usize::MAX` if that is less.
pub(crate) fn bytes_of(element: &Element, shape: &[usize]) -> usize {
    shape.iter().fold(element.bytes(), |total, &size| total.saturating_mul(size))
}

/// The size of the largest scalar in an element.
pub(crate) fn alignment_of(element: &Element) -> usize {
    match element {
        Element::Scalar(scalar) => scalar.bytes(),
        Element::Record(record) => record.fields.iter().map(|field| alignment_of(&field.element)).max().unwrap_or(1),
    }
}

pub(crate) fn ranges_overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub(crate) fn count_of(shape: &[usize]) -> usize {
    shape.iter().fold(1, |total, &size| total.saturating_mul(size))
}

impl AnyArray {
    pub(crate) fn new(element: Element, shape: &[usize], storage: Storage, offset: usize) -> Self {
        Self { element, shape: Shape::from_slice(shape), storage, offset, upstream: Upstream::default() }
    }

    /// An array whose contents must be written before they are read.
    pub(crate) fn allocate(device: &Device, element: Element, shape: &[usize]) -> Result<Self> {
        let bytes = bytes_of(&element, shape);
        let storage = match &device.stream {
            Some(stream) => Storage::Device(stream.clone(), stream.allocate(bytes)?),
            None => {
                let mut zeros = reserve(bytes)?;
                zeros.resize(bytes, 0);
                Storage::on_host(zeros)
            }
        };
        Ok(Self::new(element, shape, storage, 0))
    }

    pub(crate) fn from_host(array: HostArray) -> Self {
        let (element, shape) = (array.element().clone(), Shape::from_slice(array.shape()));
        Self::new(element, &shape, Storage::on_host(array.into_bytes()), 0)
    }

    /// What an operation that reads it, or with `writes` may change it, must lock.
    pub(crate) fn access(&self, writes: bool) -> Access<'_> {
        match &self.storage {
            Storage::Device(_, buffer) => buffer.lock.access(writes),
            Storage::Host(memory) => memory.lock.access(writes),
        }
    }

    pub(crate) fn lock_to_read(&self) -> Locks<'_> {
        Locks::acquire([self.access(false)])
    }

    pub(crate) fn lock_to_write(&self) -> Locks<'_> {
        Locks::acquire([self.access(true)])
    }

    /// The bytes of its buffer that it has.
    pub(crate) fn byte_range(&self) -> Range<usize> {
        self.offset..self.offset + self.bytes()
    }

    /// Whether two arrays lie in one buffer, even if that was adopted twice.
    pub(crate) fn shares_buffer_with(&self, other: &Self) -> bool {
        match (&self.storage, &other.storage) {
            (Storage::Device(_, ours), Storage::Device(_, theirs)) => ours.memory().raw() == theirs.memory().raw(),
            (Storage::Host(ours), Storage::Host(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.shares_buffer_with(other) && ranges_overlap(&self.byte_range(), &other.byte_range())
    }

    /// The type of its elements.
    pub fn element(&self) -> &Element {
        &self.element
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements, over all axes.
    pub fn len(&self) -> usize {
        count_of(&self.shape)
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of its elements together.
    pub fn bytes(&self) -> usize {
        bytes_of(&self.element, &self.shape)
    }

    /// The bytes between the start of its buffer and its first element.
    pub fn byte_offset(&self) -> usize {
        self.offset
    }

    /// Its device, with the queue that its transfers use.
    pub fn device(&self) -> Device {
        Device { stream: if let Storage::Device(stream, _) = &self.storage { Some(stream.clone()) } else { None } }
    }

    /// The same memory, with transfers on another [queue](Device::new_queue) of its device.
    pub fn on(&self, queue: &Device) -> Result<Self> {
        self.check_device(queue, "the array")?;
        let mut array = self.clone();
        if let (Storage::Device(ours, _), Some(theirs)) = (&mut array.storage, &queue.stream) {
            *ours = theirs.clone();
        }
        Ok(array)
    }

    /// A view of a range of the first axis.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        require!(!self.shape.is_empty(), "cannot slice an array with no axes");
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let size = self.shape[0];
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => size,
        };
        require!(start <= end && end <= size, "cannot take {start}..{end} of an array whose first size is {size}");
        let mut view = self.clone();
        view.shape[0] = end - start;
        view.offset += start * bytes_of(&self.element, &self.shape[1..]);
        Ok(view)
    }

    /// A view with another shape and as many elements.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        require!(count_of(shape) == self.len(), "cannot reshape an array of shape {:?} to {shape:?}", self.shape);
        Ok(Self { shape: Shape::from_slice(shape), ..self.clone() })
    }

    /// The typed form, if its elements are of type `T`.
    pub fn typed<T: Item>(self) -> Result<Array<T>> {
        let wanted = item::element_of::<T>()?;
        require!(self.element == wanted, "the array holds {}, not {}", self.element, std::any::type_name::<T>());
        Ok(Array::assume(self))
    }

    /// Queues a copy of another array with the same type and number of elements. The two may overlap.
    pub fn copy_from(&self, source: &impl AsRef<AnyArray>) -> Result<()> {
        let source = source.as_ref();
        source.check_device(&self.device(), "the source of the copy")?;
        require!(source.element == self.element, "cannot copy {} to an array of {}", source.element, self.element);
        require!(source.len() == self.len(), "cannot copy {} elements to an array of {}", source.len(), self.len());
        let locks = Locks::acquire([source.access(false), self.access(true)]);
        source.settle()?;
        self.copy_locked(source, &locks)
    }

    /// Queues a copy of an array that fits it.
    pub(crate) fn copy_locked(&self, source: &Self, locks: &Locks) -> Result<()> {
        match (&self.storage, &source.storage) {
            (Storage::Device(stream, to), Storage::Device(_, from)) => {
                stream.copy((from, source.offset), (to, self.offset), self.bytes())?;
                self.note_overwritten();
                Ok(())
            }
            _ => self.write_locked(source.to_host_locked(locks)?.bytes(), locks),
        }
    }

    /// Queues a copy into new memory.
    pub fn duplicate(&self) -> Result<Self> {
        let locks = self.lock_to_read();
        self.settle()?;
        self.duplicate_locked(&locks)
    }

    /// The copy needs no lock, since nothing else has it yet.
    pub(crate) fn duplicate_locked(&self, locks: &Locks) -> Result<Self> {
        let copy = Self::allocate(&self.device(), self.element.clone(), &self.shape)?;
        copy.copy_locked(self, locks).map(|()| copy)
    }

    /// Queues the setting of every element to these bytes.
    fn fill_bytes(&self, pattern: &[u8]) -> Result<()> {
        match &self.storage {
            Storage::Device(stream, buffer) => {
                let _locks = self.lock_to_write();
                stream.fill(&self.in_device_order(pattern), (buffer, self.offset), self.bytes())?;
                self.note_overwritten();
                Ok(())
            }
            Storage::Host(_) => self.write_bytes(&pattern.repeat(self.len())),
        }
    }

    pub(crate) fn check_device(&self, device: &Device, what: impl std::fmt::Display) -> Result<()> {
        let is_there = match (&self.storage, &device.stream) {
            (Storage::Device(_, buffer), Some(stream)) => Arc::ptr_eq(&buffer.context, &stream.context),
            (storage, stream) => matches!((storage, stream), (Storage::Host(_), None)),
        };
        require!(is_there, "{}", device.foreign(what, &self.device()));
        Ok(())
    }

    /// Its queue and memory, for what only OpenCL can do.
    pub(crate) fn on_opencl(&self) -> Result<(&Arc<Stream>, &Arc<Buffer>)> {
        match &self.storage {
            Storage::Device(stream, buffer) => Ok((stream, buffer)),
            Storage::Host(_) => Err(Device::needs_opencl("an OpenCL buffer")),
        }
    }
}

impl AsRef<AnyArray> for AnyArray {
    fn as_ref(&self) -> &AnyArray {
        self
    }
}

impl std::fmt::Debug for AnyArray {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:?} on {}", self.element, self.shape, self.device().name())
    }
}

impl Device {
    /// Copies an array whose type is known only at run time to the device.
    pub fn upload(&self, array: &HostArray) -> Result<AnyArray> {
        self.upload_bytes(array.element().clone(), array.shape(), array.bytes())
    }

    pub(crate) fn upload_bytes(&self, element: Element, shape: &[usize], bytes: &[u8]) -> Result<AnyArray> {
        let array = AnyArray::allocate(self, element, shape)?;
        // Nothing else has the array yet, and the caller may hold the locks of others.
        array.write_locked(bytes, &Locks::acquire([]))?;
        Ok(array)
    }

    /// Queues the making of an array with no axes that holds a scalar.
    pub(crate) fn array_of_scalar(&self, scalar: Scalar) -> Result<AnyArray> {
        let mut bytes = Vec::new();
        scalar.append_to(&mut bytes, cfg!(target_endian = "big"));
        let array = AnyArray::allocate(self, Element::Scalar(scalar.scalar_type()), &[])?;
        array.fill_bytes(&bytes).map(|()| array)
    }

    /// An array of zeros whose type is known only at run time.
    pub fn zeros_of(&self, element: Element, shape: &[usize]) -> Result<AnyArray> {
        let array = AnyArray::allocate(self, element, shape)?;
        if let Storage::Device(stream, buffer) = &array.storage {
            stream.fill(&[0], (buffer, 0), array.bytes())?;
        }
        Ok(array)
    }
}
