//! Calls into the OpenCL library, and the handles that they give.
//!
//! cl3's function table takes raw pointers without being marked `unsafe`. The macros that call it are therefore private
//! to [`cl`](super), where each function passes only live handles and memory of the size that it states.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;

use bytemuck::Pod;
use cl3::error_codes::{DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl_sys::*;

use crate::raw::HostSpan;
use crate::raw::system::check_process;
use crate::{Error, Result};

pub(super) fn invoke<T>(call: &'static str, function: impl FnOnce(&cl3::OpenClRuntime) -> Option<T>) -> Result<T> {
    check_process()?;
    let table = cltailor_clinfo::opencl_library().ok_or(Error::Driver { call, code: DLOPEN_RUNTIME_LOAD_FAILED })?;
    function(table).ok_or(Error::Driver { call, code: DLOPEN_FUNCTION_NOT_AVAILABLE })
}

pub(super) fn check(call: &'static str, code: cl_int) -> Result<()> {
    if code == CL_SUCCESS { Ok(()) } else { Err(Error::Driver { call, code }) }
}

/// Calls a function that returns a status.
macro_rules! call {
    ($name:ident($($arg:expr),* $(,)?)) => {
        $crate::cl::sys::invoke(stringify!($name), |table| table.$name($($arg),*))
            .and_then(|code| $crate::cl::sys::check(stringify!($name), code))
    };
}

/// Calls a function that returns an object and takes a last argument for its status.
macro_rules! create {
    ($name:ident($($arg:expr),* $(,)?)) => {{
        let mut code = 0;
        $crate::cl::sys::invoke(stringify!($name), |table| table.$name($($arg,)* &mut code))
            .and_then(|made| $crate::cl::sys::check(stringify!($name), code).map(|()| made))
    }};
}

/// Makes a `clGet…Info` call into the closure that [`value`], [`list`] and [`text`] take.
macro_rules! query {
    ($name:ident($($arg:expr),*)) => {
        |size, value, size_out| $crate::cl::sys::call!($name($($arg,)* size, value, size_out))
    };
}
pub(super) use {call, create, query};

pub(super) fn value<T: Pod>(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<T> {
    let mut value = T::zeroed();
    query(size_of::<T>(), (&raw mut value).cast(), null_mut())?;
    Ok(value)
}

pub(super) fn list<T: Pod>(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Vec<T>> {
    let mut bytes = 0;
    query(0, null_mut(), &mut bytes)?;
    let mut values = vec![T::zeroed(); bytes.div_ceil(size_of::<T>())];
    if bytes > 0 {
        query(bytes, values.as_mut_ptr().cast(), null_mut())?;
    }
    Ok(values)
}

pub(super) fn text(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<String> {
    Ok(String::from_utf8_lossy(&list::<u8>(query)?).trim_end_matches('\0').trim().to_owned())
}

macro_rules! handles {
    ($($name:ident: $release:ident $(, $retain:ident)?;)*) => {$(
        #[derive(Debug)]
        pub(crate) struct $name(pub(super) *mut c_void);

        // SAFETY: OpenCL's functions are thread-safe, except for setting a kernel's arguments, which takes `&mut`.
        unsafe impl Send for $name {}
        // SAFETY: as for `Send`.
        unsafe impl Sync for $name {}

        $(impl $name {
            /// Takes a reference of its own to an object.
            ///
            /// # Safety
            /// The object must be alive and of this kind.
            pub(in crate::raw) unsafe fn retain(raw: *mut c_void) -> Result<Self> {
                call!($retain(raw)).map(|()| Self(raw))
            }
        })?

        impl Drop for $name {
            fn drop(&mut self) {
                if let Err(error @ Error::Driver { .. }) = call!($release(self.0)) {
                    tracing::warn!("{error}");
                }
            }
        }
    )*};
}

handles! {
    Context: clReleaseContext, clRetainContext;
    Queue: clReleaseCommandQueue, clRetainCommandQueue;
    Memory: clReleaseMemObject, clRetainMemObject;
    Event: clReleaseEvent;
    Program: clReleaseProgram;
    Kernel: clReleaseKernel;
}

/// A device that discovery or a live queue gave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceId(pub cl_device_id);

// SAFETY: it is only an identifier.
unsafe impl Send for DeviceId {}
// SAFETY: as for `Send`.
unsafe impl Sync for DeviceId {}

impl Queue {
    /// A reference to its context.
    pub fn context(&self) -> Result<Context> {
        let context = value::<usize>(query!(clGetCommandQueueInfo(self.0, CL_QUEUE_CONTEXT)))?;
        // SAFETY: the queue keeps its context alive.
        unsafe { Context::retain(context as cl_context) }
    }
}

impl Context {
    /// A buffer that an NVIDIA device reaches across the bus, by `cl_nv_create_buffer`.
    pub fn buffer_on_host(&self, platform: cl_platform_id, bytes: usize) -> Result<Memory> {
        type Create =
            unsafe extern "system" fn(cl_context, cl_mem_flags, cl_bitfield, usize, *mut c_void, *mut cl_int) -> cl_mem;
        const LOCATION_HOST: cl_bitfield = 1;
        let call = "clCreateBufferNV";
        let address = invoke(call, |table| {
            let address = table.clGetExtensionFunctionAddressForPlatform(platform, c"clCreateBufferNV".as_ptr())?;
            if address.is_null() { None } else { Some(address) }
        })?;
        let mut code = 0;
        // SAFETY: the extension gives the function this signature.
        let memory = unsafe {
            let create = std::mem::transmute::<*mut c_void, Create>(address);
            create(self.0, CL_MEM_READ_WRITE, LOCATION_HOST, bytes, null_mut(), &mut code)
        };
        check(call, code)?;
        Ok(Memory(memory))
    }
}

impl Memory {
    /// Keeps `owner` until the driver has done with the buffer, which no command may have used yet.
    pub(super) fn keeping(self, owner: Box<dyn Any + Send>) -> Result<Self> {
        unsafe extern "C" fn release(_: cl_mem, owner: *mut c_void) {
            // SAFETY: it is the box below, and this is called once.
            drop(unsafe { Box::<Box<dyn Any + Send>>::from_raw(owner.cast()) });
        }
        let owner = Box::into_raw(Box::new(owner)).cast();
        if let Err(error) = call!(clSetMemObjectDestructorCallback(self.0, Some(release), owner)) {
            drop(self);
            // SAFETY: the driver did not take the box, and the buffer is gone.
            unsafe { release(null_mut(), owner) };
            return Err(error);
        }
        Ok(self)
    }

    /// Maps its first bytes. Unless that blocks, they may be used only after the next wait.
    pub(super) fn map_with(
        &self,
        queue: &Queue,
        block: cl_bool,
        access: cl_map_flags,
        bytes: usize,
    ) -> Result<HostSpan> {
        let start =
            create!(clEnqueueMapBuffer(queue.0, self.0, block, access, 0, bytes, 0, std::ptr::null(), null_mut()))?;
        // SAFETY: `Pinned` and `Readback`, which alone map buffers, drop the span when they unmap it.
        Ok(unsafe { HostSpan::new(start.cast(), bytes) })
    }
}
