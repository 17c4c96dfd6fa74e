//! Arrays on a device.

use std::ffi::c_void;

use cltailor_codegen_target::Element;
use cltailor_runtime::{AnyArray, Device};

use crate::error::{Result, guard};
use crate::pointers::{get, give, give_handle, nth, room, slice};
use crate::value::{scalar_type, type_of};
use crate::{cltailor_device, cltailor_entry, cltailor_status, cltailor_type};

/// A row-major array on a device, or a view of one.
pub struct cltailor_array(pub(crate) AnyArray);

/// An array's type and shape.
#[repr(C)]
pub struct cltailor_array_info {
    /// The type of its elements.
    pub element: cltailor_type,
    /// The number of its axes.
    pub rank: usize,
    /// The size of each axis, valid as long as the array.
    pub shape: *const usize,
    /// The size of its elements together.
    pub bytes: usize,
    /// The bytes between the start of its buffer and its first element.
    pub byte_offset: usize,
}

unsafe fn make(
    device: &Device,
    element: Element,
    shape: &[usize],
    data: *const c_void,
    bytes: usize,
) -> Result<cltailor_array> {
    Ok(cltailor_array(match data.is_null() && bytes == 0 {
        true => device.zeros_of(element, shape)?,
        false => device.array_from_bytes(element, shape, slice(data.cast(), bytes, "data")?)?,
    }))
}

/// Makes an array of scalars from a copy of `data`, which is `bytes` long. With null and 0, it holds zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_new(
    device: *const cltailor_device,
    element: cltailor_type,
    shape: *const usize,
    rank: usize,
    data: *const c_void,
    bytes: usize,
    array: *mut *mut cltailor_array,
) -> cltailor_status {
    give_handle(array, || {
        make(
            &get(device, "device")?.0,
            Element::Scalar(scalar_type(element)?),
            slice(shape, rank, "shape")?,
            data,
            bytes,
        )
    })
}

/// The same, with the device and the element type of an entry's parameter. This is how structs are passed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_for_parameter(
    entry: *const cltailor_entry,
    parameter: usize,
    shape: *const usize,
    rank: usize,
    data: *const c_void,
    bytes: usize,
    array: *mut *mut cltailor_array,
) -> cltailor_status {
    give_handle(array, || {
        let entry = &get(entry, "entry")?.entry;
        let port = nth(&entry.signature().params, parameter, "parameter")?;
        make(entry.device(), port.element.clone(), slice(shape, rank, "shape")?, data, bytes)
    })
}

/// Makes an array of scalars over the caller's own `cl_mem`, which is retained.
///
/// The caller's commands on the buffer must go to the device's queue, or have ended. Host memory behind it must start
/// at a multiple of 128 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_adopt(
    device: *const cltailor_device,
    buffer: *mut c_void,
    byte_offset: usize,
    element: cltailor_type,
    shape: *const usize,
    rank: usize,
    array: *mut *mut cltailor_array,
) -> cltailor_status {
    give_handle(array, || {
        let (element, shape) = (Element::Scalar(scalar_type(element)?), slice(shape, rank, "shape")?);
        Ok(cltailor_array(get(device, "device")?.0.adopt_any_array(buffer.cast(), byte_offset, element, shape)?))
    })
}

/// Gives an array's `cl_mem`. Retain it to keep it past the array.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_buffer(
    array: *const cltailor_array,
    buffer: *mut *mut c_void,
) -> cltailor_status {
    give(buffer, || Ok(get(array, "array")?.0.raw()?.cast()))
}

/// Gives an array's type and shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_describe(
    array: *const cltailor_array,
    info: *mut cltailor_array_info,
) -> cltailor_status {
    give(info, || {
        let array = &get(array, "array")?.0;
        Ok(cltailor_array_info {
            element: type_of(array.element()),
            rank: array.shape().len(),
            shape: array.shape().as_ptr(),
            bytes: array.bytes(),
            byte_offset: array.byte_offset(),
        })
    })
}

/// Makes a view of the first axis from `start` to just before `end`. Nothing is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_slice(
    array: *const cltailor_array,
    start: usize,
    end: usize,
    view: *mut *mut cltailor_array,
) -> cltailor_status {
    give_handle(view, || Ok(cltailor_array(get(array, "array")?.0.slice(start..end)?)))
}

/// Waits for an array's elements and copies them to `data`. `bytes` must be their size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_read(
    array: *const cltailor_array,
    data: *mut c_void,
    bytes: usize,
) -> cltailor_status {
    guard(|| Ok(get(array, "array")?.0.read_to_bytes(room(data.cast(), bytes, "data")?)?))
}

/// Replaces an array's elements, and waits until they have arrived. `bytes` must be their size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_array_write(
    array: *const cltailor_array,
    data: *const c_void,
    bytes: usize,
) -> cltailor_status {
    guard(|| Ok(get(array, "array")?.0.write_from_bytes(slice(data.cast(), bytes, "data")?)?))
}
