//! The public `unsafe` functions: sharing OpenCL objects with the host program, and running kernels that it wrote.

use std::sync::Arc;

use cltailor_codegen_target::Element;
use cltailor_codegen_target::plan::Plan;
use opencl_sys::{cl_command_queue, cl_context, cl_device_id, cl_mem};

use crate::array::item::element_of;
use crate::array::{Storage, bytes_of};
use crate::error::require;
use crate::memory::{Block, Buffer, Layout};
use crate::{AnyArray, Array, Device, Entry, Error, Image, Item, Kernel, KernelArgument, OpenOptions, Result, cl};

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
        super::system::watch_for_fork()?;
        // SAFETY: as the caller promises.
        let queue = unsafe { cl::Queue::retain(queue)? };
        let context = queue.context()?;
        let device = queue.device()?;
        require!(
            queue.is_in_order()?,
            "the queue to adopt runs commands out of order; make one that runs them in order"
        );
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

    /// Loads a ready plan.
    ///
    /// # Safety
    /// A plan holds OpenCL C, which can do anything. It must be as [`specialize`](cltailor_codegen_target::specialize) made it, or as careful.
    pub unsafe fn load_plan(&self, plan: Plan) -> Result<Entry> {
        self.entry(plan)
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
        let bytes = bytes_of(&element, shape);
        let alignment = crate::array::alignment_of(&element);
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

impl Kernel {
    /// Queues one work-item for each point of a 1-, 2- or 3-D extent, in groups shaped for the target.
    ///
    /// # Safety
    /// As for [`launch_grouped`](Self::launch_grouped). The kernel must ignore the work-items past the extent.
    pub unsafe fn launch(&self, extent: &[usize], args: &[KernelArgument]) -> Result<()> {
        self.enqueue(extent, None, args)
    }

    /// The same in groups of a given size. The extent is rounded up to whole groups.
    ///
    /// # Safety
    /// The kernel must stay within its arguments' memory, not write through `const` parameters, and leave each `bool`
    /// 0 or 1. Arguments of types that the driver does not name, such as structs, must have the right layout.
    pub unsafe fn launch_grouped(&self, extent: &[usize], group: &[usize], args: &[KernelArgument]) -> Result<()> {
        self.enqueue(extent, Some(group), args)
    }
}

impl AnyArray {
    /// Its buffer, in which it starts at [`byte_offset`](Self::byte_offset). Retain the buffer to keep it past the
    /// array; the pool will not reuse it.
    pub fn raw(&self) -> Result<cl_mem> {
        self.settle()?;
        Ok(self.on_opencl()?.1.expose())
    }
}

impl Image {
    /// The whole image's memory object. Retain it to keep it past the image; the pool will not reuse it.
    pub fn raw(&self) -> cl_mem {
        self.buffer.expose()
    }
}
