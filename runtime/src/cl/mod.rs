//! Raw OpenCL calls as results, and handles that release themselves.
//!
//! opencl3's wrappers make an event for each command and panic when a release fails, so this uses its function table.
#![allow(unsafe_code)]

mod command;
mod memory;
mod program;

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;
use opencl_sys::*;

pub(crate) use command::{Command, HostSpan};
pub(crate) use memory::{ImageLayout, Pinned};
pub(crate) use program::{Parameter, Space};

use crate::{Error, Result};

static FORKED: AtomicBool = AtomicBool::new(false);

/// Fails in a forked child, which has a driver's locks but not its threads.
pub(crate) fn check_process() -> Result<()> {
    if FORKED.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
}

/// Starts to watch for `fork`. It is called before a driver is first used.
pub(crate) fn enter() -> Result<()> {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKED.store(true, Relaxed);
        }
        static WATCH: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only stores to an atomic.
        WATCH.call_once(|| unsafe { _ = libc::pthread_atfork(None, None, Some(in_child)) });
    }
    check_process()
}

fn invoke<T>(call: &'static str, function: impl FnOnce(&cl3::OpenClRuntime) -> Option<T>) -> Result<T> {
    use cl3::error_codes::{DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED};
    check_process()?;
    let table = cltailor_clinfo::opencl_library().ok_or(Error::Driver { call, code: DLOPEN_RUNTIME_LOAD_FAILED })?;
    function(table).ok_or(Error::Driver { call, code: DLOPEN_FUNCTION_NOT_AVAILABLE })
}

fn check(call: &'static str, code: cl_int) -> Result<()> {
    if code == CL_SUCCESS { Ok(()) } else { Err(Error::Driver { call, code }) }
}

/// Calls a function that returns a status.
macro_rules! call {
    ($name:ident($($arg:expr),* $(,)?)) => {
        $crate::cl::invoke(stringify!($name), |table| table.$name($($arg),*))
            .and_then(|code| $crate::cl::check(stringify!($name), code))
    };
}

/// Calls a function that returns an object and takes a last argument for its status.
macro_rules! create {
    ($name:ident($($arg:expr),* $(,)?)) => {{
        let mut code = 0;
        $crate::cl::invoke(stringify!($name), |table| table.$name($($arg,)* &mut code))
            .and_then(|made| $crate::cl::check(stringify!($name), code).map(|()| made))
    }};
}

/// Makes a `clGet…Info` call into the closure that [`value`] and [`list`] take.
macro_rules! query {
    ($name:ident($($arg:expr),*)) => {
        |size, value, size_out| $crate::cl::call!($name($($arg,)* size, value, size_out))
    };
}
use {call, create, query};

fn value<T: Pod>(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<T> {
    let mut value = T::zeroed();
    query(size_of::<T>(), (&raw mut value).cast(), null_mut())?;
    Ok(value)
}

fn list<T: Pod>(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Vec<T>> {
    let mut bytes = 0;
    query(0, null_mut(), &mut bytes)?;
    let mut values = vec![T::zeroed(); bytes.div_ceil(size_of::<T>())];
    if bytes > 0 {
        query(bytes, values.as_mut_ptr().cast(), null_mut())?;
    }
    Ok(values)
}

fn text(query: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<String> {
    Ok(String::from_utf8_lossy(&list::<u8>(query)?).trim_end_matches('\0').trim().to_owned())
}

macro_rules! handles {
    ($($name:ident: $release:ident $(, $retain:ident)?;)*) => {$(
        #[derive(Debug)]
        pub(crate) struct $name(*mut c_void);

        // SAFETY: OpenCL's functions are thread-safe, except for setting a kernel's arguments, which takes `&mut`.
        unsafe impl Send for $name {}
        unsafe impl Sync for $name {}

        $(impl $name {
            /// Takes a reference of its own to an object, which must be alive and of this kind.
            pub unsafe fn retain(raw: *mut c_void) -> Result<Self> {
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
unsafe impl Sync for DeviceId {}

impl DeviceId {
    /// The names and versions that tell one compiler and its output from another.
    pub fn compiler(self) -> Result<String> {
        let platform = value::<usize>(query!(clGetDeviceInfo(self.0, CL_DEVICE_PLATFORM)))? as cl_platform_id;
        let of_platform = [CL_PLATFORM_NAME, CL_PLATFORM_VERSION];
        let of_device = [CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS];
        let of_platform = of_platform.map(|name| text(query!(clGetPlatformInfo(platform, name))));
        let of_device = of_device.map(|name| text(query!(clGetDeviceInfo(self.0, name))));
        Ok(of_platform.into_iter().chain(of_device).collect::<Result<Vec<_>>>()?.join("\n"))
    }
}

impl Context {
    pub fn new(device: DeviceId) -> Result<Self> {
        create!(clCreateContext(null(), 1, &device.0, None, null_mut())).map(Self)
    }

    pub fn raw(&self) -> cl_context {
        self.0
    }

    pub fn queue(&self, device: DeviceId, timed: bool) -> Result<Queue> {
        create!(clCreateCommandQueue(self.0, device.0, if timed { CL_QUEUE_PROFILING_ENABLE } else { 0 })).map(Queue)
    }
}

impl Queue {
    pub fn raw(&self) -> cl_command_queue {
        self.0
    }

    /// Its context and device, and whether it runs commands in order.
    pub fn describe(&self) -> Result<(Context, DeviceId, bool)> {
        let context = value::<usize>(query!(clGetCommandQueueInfo(self.0, CL_QUEUE_CONTEXT)))?;
        let device = value::<usize>(query!(clGetCommandQueueInfo(self.0, CL_QUEUE_DEVICE)))?;
        let properties = value::<u64>(query!(clGetCommandQueueInfo(self.0, CL_QUEUE_PROPERTIES)))?;
        // SAFETY: the queue keeps its context alive.
        let context = unsafe { Context::retain(context as cl_context)? };
        Ok((context, DeviceId(device as cl_device_id), properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0))
    }

    pub fn flush(&self) -> Result<()> {
        call!(clFlush(self.0))
    }

    /// Waits for every command. A failure is reported only after a second wait, since callers go on to free the host
    /// memory that commands use.
    pub fn finish(&self) -> Result<()> {
        call!(clFinish(self.0)).inspect_err(|_| _ = call!(clFinish(self.0)))
    }

    /// An event for all that is queued so far, which is also sent to the device.
    pub fn mark(&self) -> Result<Event> {
        let mut event = null_mut();
        call!(clEnqueueMarkerWithWaitList(self.0, 0, null(), &mut event))?;
        let event = Event(event);
        self.flush().map(|()| event)
    }

    /// Holds later commands until an event.
    pub fn hold_until(&self, event: &Event) -> Result<()> {
        call!(clEnqueueBarrierWithWaitList(self.0, 1, &event.0, null_mut()))
    }
}

impl Event {
    /// Waits, twice if need be, like [`Queue::finish`].
    pub fn wait(&self) -> Result<()> {
        call!(clWaitForEvents(1, &self.0)).inspect_err(|_| _ = call!(clWaitForEvents(1, &self.0)))
    }

    /// Whether its command has ended. It is an error if the command failed.
    pub fn is_done(&self) -> Result<bool> {
        let status = value::<cl_int>(query!(clGetEventInfo(self.0, CL_EVENT_COMMAND_EXECUTION_STATUS)))?;
        check("a queued command", status.min(CL_SUCCESS)).map(|()| status == CL_COMPLETE)
    }

    /// When its command was queued, submitted, started and ended.
    pub fn times(&self) -> Result<[u64; 4]> {
        let time = |name| value(query!(clGetEventProfilingInfo(self.0, name)));
        Ok([
            time(CL_PROFILING_COMMAND_QUEUED)?,
            time(CL_PROFILING_COMMAND_SUBMIT)?,
            time(CL_PROFILING_COMMAND_START)?,
            time(CL_PROFILING_COMMAND_END)?,
        ])
    }
}
