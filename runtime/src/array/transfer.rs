//! Moving arrays' elements between the host and a device.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytemuck::Pod;
use cltailor_codegen_target::{Element, HostArray, ScalarType};

use super::item::element_of;
use super::{AnyArray, Array, Item, Storage};
use crate::entry::Upstream;
use crate::error::require;
use crate::memory::{Buffer, Locks, View, swap_bytes};
use crate::raw::{Destination, QueuedTransfer, read_to_vec};
use crate::stream::Stream;
use crate::{Device, Result};

impl AnyArray {
    fn is_swapped(&self) -> bool {
        matches!(&self.storage, Storage::Device(stream, _) if stream.context.traits.is_swapped())
    }

    pub(super) fn in_device_order<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::from(bytes);
        if self.is_swapped() {
            swap_bytes(&self.element, bytes.to_mut());
        }
        bytes
    }

    pub(super) fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.write_locked(bytes, &self.lock_to_write())
    }

    pub(super) fn write_locked(&self, bytes: &[u8], _: &Locks) -> Result<()> {
        match &self.storage {
            Storage::Device(stream, buffer) => stream.write(&self.in_device_order(bytes), buffer, self.offset)?,
            Storage::Host(memory) => memory.bytes.lock()[self.offset..][..bytes.len()].copy_from_slice(bytes),
        }
        self.note_overwritten();
        Ok(())
    }

    /// Fills a destination that is as long as the array, and gives its bytes.
    fn read_locked<'a>(&self, destination: Destination<'a>, _: &Locks) -> Result<&'a mut [u8]> {
        self.settle()?;
        let bytes = match &self.storage {
            Storage::Device(stream, buffer) => stream.read(buffer, self.offset, destination)?,
            Storage::Host(memory) => destination.copy_from(&memory.bytes.lock()[self.offset..][..self.bytes()]),
        };
        if self.is_swapped() {
            swap_bytes(&self.element, bytes);
        }
        Ok(bytes)
    }

    fn read_to(&self, destination: Destination) -> Result<()> {
        self.read_locked(destination, &self.lock_to_read())?;
        Ok(())
    }

    /// Waits for its elements and copies them to the host.
    pub fn to_host(&self) -> Result<HostArray> {
        self.to_host_locked(&self.lock_to_read())
    }

    pub(crate) fn to_host_locked(&self, locks: &Locks) -> Result<HostArray> {
        let bytes = read_to_vec(self.bytes(), |destination| self.read_locked(destination, locks))?;
        Ok(HostArray::new(self.element.clone(), self.shape.to_vec(), bytes)?)
    }

    /// Waits for its elements and copies them to as many bytes.
    pub fn read_to_bytes(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        check_bytes(&self.element, &self.shape, bytes.len())?;
        self.read_to(Destination::uninitialized(bytes))
    }

    /// Replaces its elements, and waits until they have arrived. Any byte but 0 is a true `bool`.
    pub fn write_from_bytes(&self, bytes: &[u8]) -> Result<()> {
        check_bytes(&self.element, &self.shape, bytes.len())?;
        match self.element {
            Element::Scalar(of) if of != ScalarType::Bool => self.write_bytes(bytes),
            _ => self.write_bytes(HostArray::new(self.element.clone(), self.shape.to_vec(), bytes.to_vec())?.bytes()),
        }
    }

    /// The queue for a transfer that needs no work from the host afterwards.
    fn for_async(&self) -> Option<(&Arc<Stream>, &Arc<Buffer>)> {
        if self.bytes() == 0 || self.is_swapped() { None } else { self.on_opencl().ok() }
    }
}

impl Device {
    /// Copies bytes to the device, as an array whose type is known only at run time.
    pub fn array_from_bytes(&self, element: Element, shape: &[usize], bytes: &[u8]) -> Result<AnyArray> {
        check_bytes(&element, shape, bytes.len())?;
        let array = AnyArray::allocate(self, element, shape)?;
        array.write_from_bytes(bytes).map(|()| array)
    }
}

fn check_bytes(element: &Element, shape: &[usize], given: usize) -> Result<()> {
    let bytes = super::bytes_of(element, shape);
    require!(given == bytes, "{element}{shape:?} has {bytes} bytes, not {given}");
    Ok(())
}

impl<T: Item> Array<T> {
    /// Waits for its elements and copies them to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let count = self.bytes() / size_of::<T>().max(1);
        read_to_vec(count, |destination| self.read_locked(destination, &self.lock_to_read()))
    }

    /// Waits for its elements and copies them to a slice of the same length.
    pub fn read(&self, items: &mut [T]) -> Result<()>
    where
        T: Pod,
    {
        self.check_len(items.len())?;
        self.read_to(Destination::initialized(bytemuck::cast_slice_mut(items)))
    }

    /// Waits for its elements and lends them to a function, which may change them.
    ///
    /// Nothing is copied if the device shares the host's memory and this is the only handle to the array.
    pub fn with_slice<R>(&mut self, function: impl FnOnce(&mut [T]) -> R) -> Result<R>
    where
        T: Pod,
    {
        self.settle()?;
        let range = self.byte_range();
        if let Storage::Device(stream, buffer) = &mut self.0.storage
            && let Some(buffer) = Arc::get_mut(buffer)
            && let Some(lent) = stream.lend_to_host(buffer, range)?
        {
            return Ok(function(lent.items));
        }
        let mut items = self.to_vec()?;
        let result = function(&mut items);
        self.write(&items).map(|()| result)
    }

    /// Queues a read of its elements.
    pub fn read_async(&self) -> Result<Transfer<T>> {
        let Some((stream, block)) = self.for_async() else { return self.to_vec().map(Transfer::ended) };
        let _locks = self.lock_to_read();
        let transfer = QueuedTransfer::read(stream, block, self.offset, self.len())?;
        // The memory may have been overwritten by the time of the wait.
        let array = AnyArray { upstream: Upstream::merge([&self.0]), ..self.0.clone() };
        Ok(Transfer(State::Queued { transfer, array }))
    }

    /// Queues the replacement of its elements. The wait gives the vector back.
    pub fn write_async(&self, items: Vec<T>) -> Result<Transfer<T>> {
        self.check_len(items.len())?;
        let Some((stream, block)) = self.for_async() else {
            return self.write(&items).map(|()| Transfer::ended(items));
        };
        let _locks = self.lock_to_write();
        let transfer = QueuedTransfer::write(stream, items, block, self.offset)?;
        self.note_overwritten();
        Ok(Transfer(State::Queued { transfer, array: self.0.clone() }))
    }
}

/// A queued read or write. It owns the host's side of the memory; dropping it waits.
#[must_use = "dropping a transfer waits for it"]
pub struct Transfer<T>(State<T>);

enum State<T> {
    Queued { transfer: QueuedTransfer<T>, array: AnyArray },
    Ended(Vec<T>),
}

impl<T: Item> Transfer<T> {
    fn ended(items: Vec<T>) -> Self {
        Self(State::Ended(items))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        match &self.0 {
            State::Queued { transfer, .. } => transfer.is_done(),
            State::Ended(_) => true,
        }
    }

    /// Waits, and gives the elements that were read or written.
    pub fn wait(self) -> Result<Vec<T>> {
        match self.0 {
            State::Queued { transfer, array } => {
                let items = transfer.wait();
                // A failed call explains any bytes that are not valid items, so it is reported first.
                array.upstream.settle()?;
                items
            }
            State::Ended(items) => Ok(items),
        }
    }
}

impl Device {
    /// Makes a vector a 1-D array. A large one is not copied if the device shares the host's memory.
    pub fn array_from_vec<T: Item>(&self, mut items: Vec<T>) -> Result<Array<T>> {
        let element = element_of::<T>()?;
        let shape = [items.len()];
        if let Some(stream) = &self.stream
            && let Some(View { buffer, offset }) = stream.share_vec(&mut items, super::alignment_of(&element))?
        {
            return Ok(Array::assume(AnyArray::new(element, &shape, Storage::Device(stream.clone(), buffer), offset)));
        }
        self.array(&items)
    }
}
