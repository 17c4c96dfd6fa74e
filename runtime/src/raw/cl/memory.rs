//! Creating buffers and images.

use std::any::Any;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use opencl_sys::*;

use super::{Context, Memory, Queue, call, create, query, value};
use crate::Result;
use crate::raw::HostSpan;

/// All that tells one image's memory from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ImageLayout {
    /// The channel order and the channel type.
    pub format: [cl_uint; 2],
    pub pixel_bytes: usize,
    pub extent: [usize; 3],
    pub is_3d: bool,
}

fn image_type(is_3d: bool) -> cl_mem_object_type {
    if is_3d { CL_MEM_OBJECT_IMAGE3D } else { CL_MEM_OBJECT_IMAGE2D }
}

impl Context {
    pub fn buffer(&self, bytes: usize) -> Result<Memory> {
        create!(clCreateBuffer(self.0, CL_MEM_READ_WRITE, bytes, null_mut())).map(Memory)
    }

    /// A buffer that lives in host memory. The memory's `owner` is dropped when the driver has done with it.
    pub(in crate::raw) fn buffer_in(&self, span: HostSpan, owner: Option<Box<dyn Any + Send>>) -> Result<Memory> {
        let flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
        let memory = Memory(create!(clCreateBuffer(self.0, flags, span.bytes(), span.start().cast()))?);
        match owner {
            Some(owner) => memory.keeping(owner),
            None => Ok(memory),
        }
    }

    pub fn image(&self, layout: &ImageLayout) -> Result<Memory> {
        let [image_channel_order, image_channel_data_type] = layout.format;
        let format = cl_image_format { image_channel_order, image_channel_data_type };
        let [image_width, image_height, image_depth] = layout.extent;
        let description = cl_image_desc {
            image_type: image_type(layout.is_3d),
            image_width,
            image_height,
            image_depth,
            image_array_size: 0,
            image_row_pitch: 0,
            image_slice_pitch: 0,
            num_mip_levels: 0,
            num_samples: 0,
            buffer: null_mut(),
        };
        create!(clCreateImage(self.0, CL_MEM_READ_WRITE, &format, &description, null_mut())).map(Memory)
    }

    pub fn image_formats(&self, is_3d: bool) -> Result<Vec<[cl_uint; 2]>> {
        let kind = image_type(is_3d);
        let mut count = 0;
        call!(clGetSupportedImageFormats(self.0, CL_MEM_READ_WRITE, kind, 0, null_mut(), &mut count))?;
        let mut formats = vec![[0; 2]; count as usize];
        if count > 0 {
            let list = formats.as_mut_ptr().cast();
            call!(clGetSupportedImageFormats(self.0, CL_MEM_READ_WRITE, kind, count, list, null_mut()))?;
        }
        Ok(formats)
    }
}

impl Memory {
    pub fn raw(&self) -> cl_mem {
        self.0
    }

    /// Queues a mapping of its first bytes, which may be read after the next wait.
    pub(in crate::raw) fn map(&self, queue: &Queue, bytes: usize) -> Result<HostSpan> {
        self.map_with(queue, CL_FALSE, CL_MAP_READ, bytes)
    }

    pub(in crate::raw) fn unmap(&self, queue: &Queue, span: HostSpan) -> Result<()> {
        call!(clEnqueueUnmapMemObject(queue.0, self.0, span.start().cast(), 0, null(), null_mut()))
    }

    /// Its size, if it is a buffer of this context.
    pub fn buffer_bytes(&self, context: &Context) -> Result<Option<usize>> {
        let owner = value::<usize>(query!(clGetMemObjectInfo(self.0, CL_MEM_CONTEXT)))?;
        let kind = value::<cl_uint>(query!(clGetMemObjectInfo(self.0, CL_MEM_TYPE)))?;
        let bytes = value(query!(clGetMemObjectInfo(self.0, CL_MEM_SIZE)))?;
        Ok((owner == context.0 as usize && kind == CL_MEM_OBJECT_BUFFER).then_some(bytes))
    }
}

/// Host memory that a device reaches by DMA: a buffer that the driver allocated, mapped for its whole life.
pub(in crate::raw) struct Pinned {
    span: HostSpan,
    memory: Memory,
    queue: Arc<Queue>,
}

impl Pinned {
    pub fn new(context: &Context, queue: Arc<Queue>, bytes: usize) -> Result<Self> {
        let flags = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
        let memory = Memory(create!(clCreateBuffer(context.0, flags, bytes, null_mut()))?);
        let span = memory.map_with(&queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, bytes)?;
        Ok(Self { span, memory, queue })
    }

    /// Its memory, which goes with it.
    pub fn span(&self) -> HostSpan {
        self.span
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let unmap = || self.memory.unmap(&self.queue, self.span);
        // A mapped buffer is never freed, so it is worth a second try.
        _ = unmap().or_else(|_| unmap());
        _ = self.queue.finish();
    }
}
