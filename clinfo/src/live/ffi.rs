//! The OpenCL calls behind discovery.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use opencl3::context::context as cl_context;
use opencl3::platform::platform as cl_platform;
use opencl3::types::{cl_device_id, cl_platform_id};

use super::{Device, DiscoveryError, Inventory, Platform};

/// A failed OpenCL call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} failed with {} ({code})", opencl3::error_codes::error_text(*code))]
pub struct CallError {
    /// The function, with the parameter asked for if it is a query.
    pub call: String,
    /// OpenCL's error code.
    pub code: i32,
}

fn failed(call: &str) -> impl Fn(i32) -> CallError {
    move |code| CallError { call: call.into(), code }
}

/// Several drivers start up inside their first call, and not safely if two threads make it at once.
fn one_at_a_time() -> MutexGuard<'static, ()> {
    static DRIVER: Mutex<()> = Mutex::new(());
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A valid `cl_platform_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PlatformId(cl_platform_id);

/// A valid `cl_device_id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct DeviceId(cl_device_id);

// SAFETY: ids are opaque, never dereferenced here, and OpenCL allows them on any thread.
unsafe impl Send for PlatformId {}
unsafe impl Sync for PlatformId {}
unsafe impl Send for DeviceId {}
unsafe impl Sync for DeviceId {}

impl PlatformId {
    pub fn all() -> Result<Vec<Self>, CallError> {
        let _turn = one_at_a_time();
        Ok(cl_platform::get_platform_ids().map_err(failed("clGetPlatformIDs"))?.into_iter().map(Self).collect())
    }

    pub fn raw(self) -> cl_platform_id {
        self.0
    }

    pub fn info(self, param: u32) -> Result<Vec<u8>, CallError> {
        let _turn = one_at_a_time();
        cl_platform::get_platform_data(self.0, param)
            .map_err(|code| failed(&format!("clGetPlatformInfo({param:#06X})"))(code))
    }

    pub fn devices(self, types: u64) -> Result<Vec<DeviceId>, CallError> {
        let _turn = one_at_a_time();
        let ids = opencl3::device::get_device_ids(self.0, types).map_err(failed("clGetDeviceIDs"))?;
        Ok(ids.into_iter().map(DeviceId).collect())
    }
}

impl DeviceId {
    pub fn raw(self) -> cl_device_id {
        self.0
    }

    pub fn info(self, param: u32) -> Result<Vec<u8>, CallError> {
        let _turn = one_at_a_time();
        opencl3::device::get_device_data(self.0, param)
            .map_err(|code| failed(&format!("clGetDeviceInfo({param:#06X})"))(code))
    }

    /// The channel order and type of each readable format, for 2-D and for 3-D images.
    pub fn image_formats(self) -> Result<[Vec<(u32, u32)>; 2], CallError> {
        use opencl3::memory::{CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D, CL_MEM_READ_ONLY};
        let _turn = one_at_a_time();
        let context = cl_context::create_context(&[self.0], ptr::null(), None, ptr::null_mut())
            .map_err(failed("clCreateContext"))?;
        let [flat, solid] = [CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D].map(|image| {
            let formats = opencl3::memory::get_supported_image_formats(context, CL_MEM_READ_ONLY, image);
            let formats = formats.map_err(failed("clGetSupportedImageFormats"))?;
            Ok(formats.iter().map(|format| (format.image_channel_order, format.image_channel_data_type)).collect())
        });
        // SAFETY: the context was made above and is not used again.
        unsafe { cl_context::release_context(context) }.map_err(failed("clReleaseContext"))?;
        Ok([flat?, solid?])
    }
}

impl Device {
    /// Describes the device with this raw id, such as one of the host program's own context.
    ///
    /// A sub-device has its own limits, and the index and identity of the device that it is part of.
    ///
    /// # Safety
    /// `id` must be a valid device for as long as the result, or a clone of it, is used.
    pub unsafe fn from_raw(id: cl_device_id) -> Result<Self, DiscoveryError> {
        use opencl3::device::CL_DEVICE_PARENT_DEVICE;
        let inventory = Inventory::shared()?;
        let mut root = DeviceId(id);
        loop {
            if let Some(device) = inventory.devices().iter().find(|device| device.id() == root.0) {
                return if root.0 == id { Ok(device.clone()) } else { device.part(DeviceId(id)) };
            }
            let parent = root.info(CL_DEVICE_PARENT_DEVICE)?.try_into().map_or(0, usize::from_ne_bytes);
            if parent == 0 {
                return Err(DiscoveryError::UnknownId(id.addr()));
            }
            root = DeviceId(ptr::with_exposed_provenance_mut(parent));
        }
    }
}

impl Platform {
    /// The platform with this raw id. The id is only compared with those of the loader, so any value is safe.
    pub fn from_raw(id: cl_platform_id) -> Result<Self, DiscoveryError> {
        let inventory = Inventory::shared()?;
        let known = inventory.platforms().iter().find(|platform| platform.id() == id);
        known.cloned().ok_or(DiscoveryError::UnknownId(id.addr()))
    }
}
