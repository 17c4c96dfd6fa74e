//! Runs the plain kernels through opencl3 alone, with the group size left to the driver.

#![allow(unsafe_code)]

use cltailor::codegen::{HostArray, HostValue};
use cltailor::runtime::Device;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use crate::cases::Case;

const FOLD_GROUP: usize = 256;

pub struct Plain {
    context: Context,
    queue: CommandQueue,
    program: Program,
    units: usize,
}

pub struct Launch<'a> {
    queue: &'a CommandQueue,
    kernel: Kernel,
    buffers: Vec<Buffer<u8>>,
    extent: Vec<usize>,
    /// A scalar result is cleared before each launch and read after it.
    is_fold: bool,
    result: HostArray,
}

impl Plain {
    pub fn new(device: &Device) -> Self {
        let context = Context::from_device(&device.info().unwrap().id().into()).unwrap();
        let queue = CommandQueue::create_default(&context, 0).unwrap();
        let program = Program::create_and_build_from_source(&context, include_str!("plain.cl"), "").unwrap();
        Self { context, queue, program, units: device.target().unwrap().compute_units() as usize }
    }

    /// `model` has the result's type and shape.
    pub fn prepare(&self, case: &Case, args: &[HostValue], model: &HostValue) -> Launch<'_> {
        let bytes = model.shape().iter().product::<usize>() * model.element().bytes();
        let result = HostArray::new(model.element(), model.shape().into(), vec![0; bytes]).unwrap();
        let upload = |array: &HostArray| unsafe {
            let bytes = array.bytes();
            Buffer::<u8>::create(&self.context, CL_MEM_COPY_HOST_PTR, bytes.len(), bytes.as_ptr().cast_mut().cast())
                .unwrap()
        };
        let buffers: Vec<_> = args.iter().map(|arg| arg.as_array().unwrap()).chain([&result]).map(upload).collect();
        let kernel = Kernel::create(&self.program, case.name).unwrap();
        unsafe {
            (0..).zip(&buffers).for_each(|(at, buffer)| kernel.set_arg(at, &buffer.get()).unwrap());
            (buffers.len() as u32..)
                .zip(&case.sizes)
                .for_each(|(at, &size)| kernel.set_arg(at, &(size as i32)).unwrap());
        }
        let (shape, is_fold) = (model.shape(), model.shape().is_empty());
        let axes = shape[..case.axes.unwrap_or(shape.len())].iter().rev().copied();
        let extent = if is_fold { vec![8 * self.units * FOLD_GROUP] } else { axes.collect() };
        Launch { queue: &self.queue, kernel, buffers, extent, is_fold, result }
    }
}

impl Launch<'_> {
    pub fn run(&mut self) {
        let group = if self.is_fold { &FOLD_GROUP } else { std::ptr::null() };
        let (kernel, rank) = (self.kernel.get(), self.extent.len() as u32);
        unsafe {
            if self.is_fold {
                let out = self.buffers.last_mut().unwrap();
                self.queue.enqueue_fill_buffer(out, &[0], 0, self.result.bytes().len(), &[]).unwrap();
            }
            self.queue
                .enqueue_nd_range_kernel(kernel, rank, std::ptr::null(), self.extent.as_ptr(), group, &[])
                .unwrap();
        }
        if self.is_fold { drop(self.read()) } else { self.queue.finish().unwrap() }
    }

    pub fn read(&self) -> HostArray {
        let mut bytes = self.result.bytes().to_vec();
        unsafe {
            self.queue.enqueue_read_buffer(self.buffers.last().unwrap(), CL_BLOCKING, 0, &mut bytes, &[]).unwrap()
        };
        HostArray::new(self.result.element().clone(), self.result.shape().into(), bytes).unwrap()
    }
}
