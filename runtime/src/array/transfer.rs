//! Moving arrays' elements between the host and a device.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytemuck::Pod;
use cltailor_codegen_target::{Element, HostArray, ScalarType};

use super::item::element_of;
use super::{AnyArray, Array, Item, Storage};
use crate::cl::{Command, HostSpan};
use crate::error::require;
use crate::memory::{Locks, Reservation, Shared, reserve, swap_bytes};
use crate::stream::{Mark, Stream};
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
            Storage::Device(stream, buffer) => stream.write_bytes(&self.in_device_order(bytes), buffer, self.offset)?,
            Storage::Host(memory) => memory.bytes.lock()[self.offset..][..bytes.len()].copy_from_slice(bytes),
        }
        Ok(())
    }

    /// Fills `bytes`, which must be as long as the array.
    fn read_bytes(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.read_locked(bytes, &self.lock_to_read())
    }

    fn read_locked(&self, bytes: &mut [MaybeUninit<u8>], _: &Locks) -> Result<()> {
        self.upstream.settle()?;
        match &self.storage {
            Storage::Device(stream, buffer) => {
                // SAFETY: the read has ended when it returns.
                stream.read(buffer, self.offset, unsafe { HostSpan::new(bytes.as_mut_ptr().cast(), bytes.len()) })?
            }
            Storage::Host(memory) => _ = bytes.write_copy_of_slice(&memory.bytes.lock()[self.offset..][..bytes.len()]),
        }
        if self.is_swapped() {
            // SAFETY: they were just written.
            swap_bytes(&self.element, unsafe { bytes.assume_init_mut() });
        }
        Ok(())
    }

    /// Its bytes as items of any type whose size divides theirs. `read` must fill what it is given, or fail.
    fn read_items<T: Item>(&self, read: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>) -> Result<Vec<T>> {
        let count = self.bytes() / size_of::<T>().max(1);
        let mut items = reserve::<T>(count)?;
        // SAFETY: this is the vector's spare room, all of which the read then fills.
        unsafe {
            read(std::slice::from_raw_parts_mut(items.as_mut_ptr().cast(), count * size_of::<T>()))?;
            assume_filled(items, count)
        }
    }

    /// Waits for its elements and copies them to the host.
    pub fn to_host(&self) -> Result<HostArray> {
        self.to_host_locked(&self.lock_to_read())
    }

    pub(crate) fn to_host_locked(&self, locks: &Locks) -> Result<HostArray> {
        let bytes = self.read_items(|bytes| self.read_locked(bytes, locks))?;
        Ok(HostArray::new(self.element.clone(), self.shape.to_vec(), bytes)?)
    }

    /// Waits for its elements and copies them to as many bytes.
    pub fn read_to_bytes(&self, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        check_bytes(&self.element, &self.shape, bytes.len()).and_then(|()| self.read_bytes(bytes))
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
    fn for_async(&self) -> Option<(&Arc<Stream>, &crate::memory::Block)> {
        let (stream, buffer) = self.on_opencl().ok().filter(|_| self.bytes() > 0 && !self.is_swapped())?;
        Some((stream, buffer))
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

/// Gives a vector the first `count` items of its memory, whose bytes must all be written, if they are valid.
unsafe fn assume_filled<T: Item>(mut items: Vec<T>, count: usize) -> Result<Vec<T>> {
    // SAFETY: `Bits` has the layout of `T`, and takes any bytes.
    let bits = unsafe { std::slice::from_raw_parts(items.as_ptr().cast::<T::Bits>(), count) };
    require!(bits.iter().all(T::is_valid_bit_pattern), "the array holds bytes that are no {}", T::element());
    // SAFETY: they were just checked.
    unsafe { items.set_len(count) };
    Ok(items)
}

impl<T: Item> Array<T> {
    /// Waits for its elements and copies them to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read_items(|bytes| self.read_bytes(bytes))
    }

    /// Waits for its elements and copies them to a slice of the same length.
    pub fn read(&self, items: &mut [T]) -> Result<()>
    where
        T: Pod,
    {
        self.check_len(items.len())?;
        // SAFETY: only whole bytes are written, and any make a `T`.
        self.read_bytes(unsafe { std::slice::from_raw_parts_mut(items.as_mut_ptr().cast(), size_of_val(items)) })
    }

    /// Waits for its elements and lends them to a function, which may change them.
    ///
    /// Nothing is copied if the device shares the host's memory and this is the only handle to the array.
    pub fn with_slice<R>(&mut self, function: impl FnOnce(&mut [T]) -> R) -> Result<R>
    where
        T: Pod,
    {
        self.upstream.settle()?;
        let (offset, bytes) = (self.offset, self.bytes());
        if let Storage::Device(stream, buffer) = &mut self.0.storage
            && let Some(buffer) = Arc::get_mut(buffer)
            && let Some(span) = buffer.host()
        {
            stream.wait_for_block(buffer, true)?;
            // SAFETY: no command uses the memory, and no other handle can start one.
            let memory = unsafe { std::slice::from_raw_parts_mut(span.part(offset, bytes).start(), bytes) };
            if let Ok(items) = bytemuck::try_cast_slice_mut(memory) {
                // The function may pass the slice to a call, which must not make a second buffer over it.
                let _reservation = Reservation::new(span.part(offset, bytes));
                return Ok(function(items));
            }
        }
        let mut items = self.to_vec()?;
        let result = function(&mut items);
        self.write(&items).map(|()| result)
    }

    /// Queues a read of its elements.
    pub fn read_async(&self) -> Result<Transfer<T>> {
        let Some((stream, block)) = self.for_async() else { return self.to_vec().map(Transfer::ended) };
        let mut items = reserve::<T>(self.len())?;
        // SAFETY: the transfer keeps the vector until the command has ended.
        let to = unsafe { HostSpan::new(items.as_mut_ptr().cast(), self.bytes()) };
        let _locks = self.lock_to_read();
        self.start(stream, Command::Read { from: (block, self.offset), to }, items)
    }

    /// Queues the replacement of its elements. The wait gives the vector back.
    pub fn write_async(&self, items: Vec<T>) -> Result<Transfer<T>> {
        self.check_len(items.len())?;
        let Some((stream, block)) = self.for_async() else {
            return self.write(&items).map(|()| Transfer::ended(items));
        };
        // SAFETY: the transfer keeps the vector until the command has ended.
        let from = unsafe { HostSpan::new(items.as_ptr().cast(), self.bytes()) };
        let _locks = self.lock_to_write();
        self.start(stream, Command::Write { from, to: (block, self.offset) }, items)
    }

    fn start(&self, stream: &Arc<Stream>, command: Command, items: Vec<T>) -> Result<Transfer<T>> {
        stream.submit(command)?;
        Ok(Transfer { moving: Some((stream.clone(), stream.mark()?, self.0.clone())), items })
    }
}

/// A queued read or write. It owns the host's side of the memory; dropping it waits.
#[must_use = "dropping a transfer waits for it"]
pub struct Transfer<T> {
    moving: Option<(Arc<Stream>, Mark, AnyArray)>,
    items: Vec<T>,
}

impl<T: Item> Transfer<T> {
    fn ended(items: Vec<T>) -> Self {
        Self { moving: None, items }
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.moving.as_ref().is_none_or(|(_, mark, _)| mark.is_reached())
    }

    /// Waits, and gives the elements that were read or written.
    pub fn wait(mut self) -> Result<Vec<T>> {
        let items = std::mem::take(&mut self.items);
        let Some((stream, mark, array)) = self.moving.take() else { return Ok(items) };
        stream.wait_for_mark(&mark)?;
        array.upstream.settle()?;
        // SAFETY: they were either all read or all there to be written.
        unsafe { assume_filled(items, array.len()) }
    }
}

impl<T> Drop for Transfer<T> {
    fn drop(&mut self) {
        if let Some((stream, mark, _)) = &self.moving {
            _ = stream.wait_for_mark(mark);
        }
    }
}

impl Device {
    /// Makes a vector a 1-D array. A large one is not copied if the device shares the host's memory.
    pub fn array_from_vec<T: Item>(&self, mut items: Vec<T>) -> Result<Array<T>> {
        let element = element_of::<T>()?;
        let shape = [items.len()];
        if let Some(stream) = &self.stream
            && let Some(Shared { buffer, offset }) = stream.share_vec(&mut items, super::alignment_of(&element))?
        {
            return Ok(Array::assume(AnyArray::new(element, &shape, Storage::Device(stream.clone(), buffer), offset)));
        }
        self.array(&items)
    }
}
