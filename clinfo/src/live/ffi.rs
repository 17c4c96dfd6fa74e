//! The OpenCL calls behind discovery.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use opencl3::error_codes::{
    CL_DEVICE_NOT_FOUND, CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED,
};
use opencl3::memory::{CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D, CL_MEM_READ_ONLY};
use opencl3::types::{cl_context, cl_device_id, cl_image_format, cl_platform_id};

use super::{Device, DiscoveryError, Inventory, Platform, opencl_library};

/// A failed OpenCL call.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{call} failed with {} ({code})", opencl3::error_codes::error_text(*code))]
pub struct CallError {
    /// The function, with the parameter asked for if it is a query.
    pub call: String,
    /// OpenCL's error code.
    pub code: i32,
}

crate::debug_as_display!(CallError);

fn failed(call: &str) -> impl Fn(i32) -> CallError {
    move |code| CallError { call: call.into(), code }
}

/// Calls a function of the OpenCL library, and gives what it returns, or the code for its absence.
macro_rules! invoke {
    ($function:ident($($argument:expr),*)) => {
        match opencl_library() {
            Some(library) => library.$function($($argument),*).ok_or(DLOPEN_FUNCTION_NOT_AVAILABLE),
            None => Err(DLOPEN_RUNTIME_LOAD_FAILED),
        }
    };
}

fn check(status: i32) -> Result<(), i32> {
    if status == CL_SUCCESS { Ok(()) } else { Err(status) }
}

/// Asks for a list in OpenCL's way: first for its length, and then for its items.
///
/// `ask` gets the room for items, where to put them, and where to put the length.
fn list<Item: Clone, Length>(
    blank: Item,
    ask: impl Fn(Length, *mut Item, *mut Length) -> Result<i32, i32>,
) -> Result<Vec<Item>, i32>
where
    Length: Copy + Default + TryInto<usize>,
{
    let mut length = Length::default();
    check(ask(Length::default(), ptr::null_mut(), &raw mut length)?)?;
    let mut items = vec![blank; length.try_into().unwrap_or(0)];
    if !items.is_empty() {
        check(ask(length, items.as_mut_ptr(), ptr::null_mut())?)?;
    }
    Ok(items)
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
        let ids = list(ptr::null_mut(), |room, ids, count| invoke!(clGetPlatformIDs(room, ids, count)));
        Ok(ids.map_err(failed("clGetPlatformIDs"))?.into_iter().map(Self).collect())
    }

    pub fn raw(self) -> cl_platform_id {
        self.0
    }

    pub fn info(self, param: u32) -> Result<Vec<u8>, CallError> {
        let _turn = one_at_a_time();
        list(0_u8, |room, bytes, size| invoke!(clGetPlatformInfo(self.0, param, room, bytes.cast(), size)))
            .map_err(|code| failed(&format!("clGetPlatformInfo({param:#06X})"))(code))
    }

    pub fn devices(self, types: u64) -> Result<Vec<DeviceId>, CallError> {
        let _turn = one_at_a_time();
        match list(ptr::null_mut(), |room, ids, count| invoke!(clGetDeviceIDs(self.0, types, room, ids, count))) {
            Ok(ids) => Ok(ids.into_iter().map(DeviceId).collect()),
            Err(CL_DEVICE_NOT_FOUND) => Ok(Vec::new()),
            Err(code) => Err(failed("clGetDeviceIDs")(code)),
        }
    }
}

impl DeviceId {
    pub fn raw(self) -> cl_device_id {
        self.0
    }

    pub fn info(self, param: u32) -> Result<Vec<u8>, CallError> {
        let _turn = one_at_a_time();
        list(0_u8, |room, bytes, size| invoke!(clGetDeviceInfo(self.0, param, room, bytes.cast(), size)))
            .map_err(|code| failed(&format!("clGetDeviceInfo({param:#06X})"))(code))
    }

    /// The channel order and type of each readable format, for 2-D and for 3-D images.
    pub fn image_formats(self) -> Result<[Vec<(u32, u32)>; 2], CallError> {
        let _turn = one_at_a_time();
        let context = self.create_context().map_err(failed("clCreateContext"))?;
        let [flat, solid] = [CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D].map(|image| {
            let blank = cl_image_format { image_channel_order: 0, image_channel_data_type: 0 };
            let formats = list(blank, |room, formats, count| {
                invoke!(clGetSupportedImageFormats(context, CL_MEM_READ_ONLY, image, room, formats, count))
            });
            let formats = formats.map_err(failed("clGetSupportedImageFormats"))?;
            Ok(formats.iter().map(|format| (format.image_channel_order, format.image_channel_data_type)).collect())
        });
        invoke!(clReleaseContext(context)).and_then(check).map_err(failed("clReleaseContext"))?;
        Ok([flat?, solid?])
    }

    fn create_context(self) -> Result<cl_context, i32> {
        let mut status = CL_SUCCESS;
        let context = invoke!(clCreateContext(ptr::null(), 1, &self.0, None, ptr::null_mut(), &raw mut status))?;
        check(status)?;
        Ok(context)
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
