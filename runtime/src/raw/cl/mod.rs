//! Raw OpenCL calls as results, and handles that release themselves.
//!
//! opencl3's wrappers make an event for each command and panic when a release fails, so this uses its function table.

mod command;
mod memory;
mod program;
mod sys;

use std::ptr::{null, null_mut};

use opencl_sys::*;

pub(crate) use command::Command;
pub(crate) use memory::ImageLayout;
pub(super) use memory::Pinned;
pub(crate) use program::{Parameter, Space};
pub(crate) use sys::{Context, DeviceId, Event, Kernel, Memory, Program, Queue};
use sys::{call, check, create, list, query, text, value};

use crate::Result;

impl DeviceId {
    /// The names and versions that tell one compiler and its output from another.
    pub fn compiler(self) -> Result<String> {
        let platform = value::<usize>(query!(clGetDeviceInfo(self.0, CL_DEVICE_PLATFORM)))? as cl_platform_id;
        let mut lines = Vec::new();
        for name in [CL_PLATFORM_NAME, CL_PLATFORM_VERSION] {
            lines.push(text(query!(clGetPlatformInfo(platform, name)))?);
        }
        for name in [CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS] {
            lines.push(text(query!(clGetDeviceInfo(self.0, name)))?);
        }
        Ok(lines.join("\n"))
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

    pub fn device(&self) -> Result<DeviceId> {
        let device = value::<usize>(query!(clGetCommandQueueInfo(self.0, CL_QUEUE_DEVICE)))?;
        Ok(DeviceId(device as cl_device_id))
    }

    pub fn is_in_order(&self) -> Result<bool> {
        let properties = value::<u64>(query!(clGetCommandQueueInfo(self.0, CL_QUEUE_PROPERTIES)))?;
        Ok(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0)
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
