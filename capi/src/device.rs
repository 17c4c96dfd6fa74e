//! Listing and opening devices.

use std::ffi::{c_char, c_void};

use cltailor_clinfo::{Inventory, Selector};
use cltailor_runtime::Device;

use crate::cltailor_status::{self, *};
use crate::cltailor_target;
use crate::error::guard;
use crate::pointers::{get, give, give_handle, give_string, nth, optional_text};

/// An open device with one in-order queue, or the reference evaluator.
pub struct cltailor_device(pub(crate) Device);

/// The OpenCL objects behind a device. They are not retained for the caller.
#[repr(C)]
pub struct cltailor_opencl {
    /// The `cl_context`.
    pub context: *mut c_void,
    /// The `cl_device_id`.
    pub device: *mut c_void,
    /// The `cl_command_queue`. Unless it was adopted, the first command after profiling is switched replaces it.
    pub queue: *mut c_void,
}

fn all_devices() -> Vec<cltailor_clinfo::Device> {
    Inventory::shared().map_or(Vec::new(), |inventory| inventory.devices().to_vec())
}

/// Counts the machine's OpenCL devices. With no driver there are 0, and `cltailor_device_open` says what to install.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_count(count: *mut usize) -> cltailor_status {
    give(count, || Ok(all_devices().len()))
}

/// Writes the selector of one of the machine's devices, to open it or to resolve its target.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_selector(index: usize, selector: *mut *mut c_char) -> cltailor_status {
    give_string(selector, || Ok(nth(&all_devices(), index, "device")?.index().to_string()))
}

/// Opens "gpu", "cpu", "accelerator", "P:D", part of a name, or "host". A null selector opens the default device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_open(
    selector: *const c_char,
    device: *mut *mut cltailor_device,
) -> cltailor_status {
    give_handle(device, || {
        let selector = optional_text(selector, "selector")?.map(Selector::from);
        Ok(cltailor_device(selector.map_or_else(Device::open_default, Device::open)?))
    })
}

/// Works on the caller's own in-order `cl_command_queue`, in that queue's context. Both are retained.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_adopt(
    queue: *mut c_void,
    device: *mut *mut cltailor_device,
) -> cltailor_status {
    give_handle(device, || Ok(cltailor_device(Device::adopt(queue.cast())?)))
}

/// Gives the OpenCL objects behind a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_opencl(
    device: *const cltailor_device,
    objects: *mut cltailor_opencl,
) -> cltailor_status {
    give(objects, || {
        let raw = get(device, "device")?.0.raw()?;
        Ok(cltailor_opencl { context: raw.context.cast(), device: raw.device.cast(), queue: raw.queue.cast() })
    })
}

/// Gives a device's description.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_target(
    device: *const cltailor_device,
    target: *mut *mut cltailor_target,
) -> cltailor_status {
    give_handle(target, || {
        let own = get(device, "device")?.0.target();
        Ok(own.ok_or_else(|| CLTAILOR_NOT_FOUND.because("the reference evaluator has no target"))?.clone().into())
    })
}

/// Waits for all that is on a device's queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_finish(device: *const cltailor_device) -> cltailor_status {
    guard(|| Ok(get(device, "device")?.0.finish()?))
}
