//! Sharing OpenCL objects with the host program.
#![allow(unsafe_code)]

use std::sync::Arc;

use cltailor_codegen_target::Element;
use opencl_sys::{cl_command_queue, cl_context, cl_device_id, cl_mem};

use crate::array::item::element_of;
use crate::array::{Storage, bytes_of};
use crate::error::require;
use crate::memory::{Block, Buffer, Layout};
use crate::{AnyArray, Array, Device, Error, Image, Item, OpenOptions, Result, cl};

/// The OpenCL objects behind a [`Device`]. They are not retained for the caller.
#[derive(Clone, Copy, Debug)]
pub struct RawDevice {
    /// The context.
    pub context: cl_context,
    /// The device.
    pub device: cl_device_id,
    /// The queue. Unless it was adopted, the first command after profiling is switched replaces it.
    pub queue: cl_command_queue,
}

impl OpenOptions {
    /// Works on the host program's own in-order queue, in that queue's context. Both are retained.
    ///
    /// A profile has times only if the queue was made with `CL_QUEUE_PROFILING_ENABLE`.
    ///
    /// # Safety
    /// `queue` must be a valid command queue, or null.
    pub unsafe fn adopt(&self, queue: cl_command_queue) -> Result<Device> {
        require!(!queue.is_null(), "the queue to adopt is null");
        cl::enter()?;
        // SAFETY: as the caller promises.
        let queue = unsafe { cl::Queue::retain(queue)? };
        let (context, device, is_in_order) = queue.describe()?;
        require!(is_in_order, "the queue to adopt runs commands out of order; make one that runs them in order");
        // SAFETY: the context, which the device keeps, holds a reference to it.
        let info = unsafe { cltailor_clinfo::Device::from_raw(device.0) };
        self.open_in(&info.map_err(|error| Error::NoDevice(error.to_string()))?, || Ok(context), Some(queue))
    }
}

impl Device {
    /// [`OpenOptions::adopt`] with the default options.
    ///
    /// # Safety
    /// `queue` must be a valid command queue, or null.
    pub unsafe fn adopt(queue: cl_command_queue) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe { OpenOptions::default().adopt(queue) }
    }

    /// Its OpenCL objects.
    pub fn raw(&self) -> Result<RawDevice> {
        let stream = self.opencl("a raw handle")?;
        Ok(RawDevice {
            context: stream.context.handle.raw(),
            device: stream.context.device.0,
            queue: stream.handle().raw(),
        })
    }

    /// An array over a buffer of the host program's, from a byte offset. The buffer is retained.
    ///
    /// # Safety
    /// `buffer` must be a valid memory object, or null. The host program's own commands on it must go to this device's
    /// queue, or have ended before the array is used. Host memory behind it must outlast the array's commands and start
    /// at a multiple of 128 bytes, and any `bool` in it must be 0 or 1. Operations are kept apart only among the views
    /// of one adoption, so memory that is adopted twice must not be written through one while the other is in use.
    pub unsafe fn adopt_array<T: Item>(&self, buffer: cl_mem, offset: usize, shape: &[usize]) -> Result<Array<T>> {
        // SAFETY: as the caller promises.
        unsafe { self.adopt_any_array(buffer, offset, element_of::<T>()?, shape) }.map(Array::assume)
    }

    /// The same for a type that is known only at run time.
    ///
    /// # Safety
    /// As for [`adopt_array`](Self::adopt_array).
    pub unsafe fn adopt_any_array(
        &self,
        buffer: cl_mem,
        offset: usize,
        element: Element,
        shape: &[usize],
    ) -> Result<AnyArray> {
        let stream = self.opencl("an OpenCL buffer")?;
        require!(!buffer.is_null(), "the buffer to adopt is null");
        // SAFETY: as the caller promises.
        let memory = unsafe { cl::Memory::retain(buffer)? };
        let Some(size) = memory.buffer_bytes(&stream.context.handle)? else {
            return Err(Error::Invalid(format!("the object to adopt is no buffer in the context of {}", self.name())));
        };
        let (bytes, alignment) = (bytes_of(&element, shape), crate::array::alignment_of(&element));
        require!(
            offset.saturating_add(bytes) <= size,
            "{element}{shape:?} at byte {offset} is past a buffer of {size} bytes"
        );
        require!(
            offset.is_multiple_of(alignment),
            "{element} must start at a multiple of {alignment} bytes, not at {offset}"
        );
        let buffer = Buffer::foreign(Block::new(memory, Layout::Buffer(size), None), stream.context.clone());
        Ok(AnyArray::new(element, shape, Storage::Device(stream.clone(), Arc::new(buffer)), offset))
    }
}

impl AnyArray {
    /// Its buffer, in which it starts at [`byte_offset`](Self::byte_offset). Retain the buffer to keep it past the
    /// array; the pool will not reuse it.
    pub fn raw(&self) -> Result<cl_mem> {
        self.upstream.settle()?;
        Ok(self.on_opencl()?.1.expose())
    }
}

impl Image {
    /// The whole image's memory object. Retain it to keep it past the image; the pool will not reuse it.
    pub fn raw(&self) -> cl_mem {
        self.buffer.expose()
    }
}
