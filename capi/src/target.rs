//! Descriptions of devices.

use std::ffi::{CString, c_char};

use cltailor_clinfo::Target;

use crate::cltailor_status::{self, *};
use crate::pointers::{c_string, get, give, give_handle, give_string, text};

/// The description of a device, which need not be present.
pub struct cltailor_target {
    pub(crate) target: Target,
    name: CString,
}

impl From<Target> for cltailor_target {
    fn from(target: Target) -> Self {
        Self { name: c_string(target.name()), target }
    }
}

/// A target's main parameters. Its snapshot has them all.
#[repr(C)]
pub struct cltailor_target_info {
    /// The device's name, valid as long as the target.
    pub name: *const c_char,
    /// The local memory of one group.
    pub local_mem_bytes: u64,
    /// The largest single allocation.
    pub max_alloc_bytes: u64,
    /// The number of compute units.
    pub compute_units: u32,
    /// The lanes that run together.
    pub lane_width: u32,
    /// The most work-items in a group.
    pub group_limit: u32,
    /// The width of a pointer.
    pub address_bits: u32,
    /// Whether it is a GPU.
    pub is_gpu: bool,
    /// Whether it is a CPU.
    pub is_cpu: bool,
    /// Whether the most significant byte comes first.
    pub is_big_endian: bool,
    /// Whether it computes with `double`.
    pub has_fp64: bool,
}

/// The target that a name stands for: a file, a catalog name or a device selector. Only a selector loads a driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_target_resolve(
    name: *const c_char,
    target: *mut *mut cltailor_target,
) -> cltailor_status {
    give_handle(target, || {
        let resolved = Target::resolve(text(name, "name")?, None);
        Ok(resolved.map_err(|error| CLTAILOR_NOT_FOUND.because(error))?.target.into())
    })
}

/// Reads a snapshot, or the output of the `clinfo` tool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_target_parse(
    snapshot: *const c_char,
    target: *mut *mut cltailor_target,
) -> cltailor_status {
    give_handle(target, || {
        let imported = Target::import(text(snapshot, "snapshot")?, None);
        Ok(imported.map_err(|error| CLTAILOR_INVALID.because(error))?.target.into())
    })
}

/// Writes a target's snapshot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_target_snapshot(
    target: *const cltailor_target,
    snapshot: *mut *mut c_char,
) -> cltailor_status {
    give_string(snapshot, || Ok(get(target, "target")?.target.to_toml()))
}

/// Gives a target's main parameters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_target_describe(
    target: *const cltailor_target,
    info: *mut cltailor_target_info,
) -> cltailor_status {
    give(info, || {
        let cltailor_target { target, name } = get(target, "target")?;
        Ok(cltailor_target_info {
            name: name.as_ptr(),
            local_mem_bytes: target.local_mem_bytes(),
            max_alloc_bytes: target.max_alloc_bytes(),
            compute_units: target.compute_units(),
            lane_width: target.lane_width(),
            group_limit: target.group_limit(),
            address_bits: target.address_bits(),
            is_gpu: target.is_gpu(),
            is_cpu: target.is_cpu(),
            is_big_endian: target.is_big_endian(),
            has_fp64: target.has_fp64(),
        })
    })
}
