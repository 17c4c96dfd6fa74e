//! The times of a device's commands.

use std::ffi::{CString, c_char};
use std::time::Duration;

use cltailor_runtime::Profile;

use crate::cltailor_device;
use crate::cltailor_status::{self, *};
use crate::error::guard;
use crate::pointers::{c_string, get, give, give_handle, give_string, nth};

/// The times of some commands.
pub struct cltailor_profile {
    profile: Profile,
    /// The name and origin of each row.
    labels: Vec<[CString; 2]>,
}

/// The totals of one kernel, or one kind of transfer. Its strings are valid as long as the profile.
#[repr(C)]
pub struct cltailor_profile_row {
    /// The name of the parallel operation, the hand-written kernel or the kind of transfer.
    pub name: *const c_char,
    /// Its place in the source, or an empty string.
    pub origin: *const c_char,
    /// How many commands ran.
    pub count: u64,
    /// How many of them the driver gave times for. With none, the times are NaN.
    pub timed: u64,
    /// The bytes that they moved.
    pub bytes: u64,
    /// The shortest, in seconds.
    pub min_s: f64,
    /// The longest, in seconds.
    pub max_s: f64,
    /// Their sum, in seconds.
    pub total_s: f64,
}

/// Starts or stops timing a device's commands.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_device_set_profiling(device: *const cltailor_device, on: bool) -> cltailor_status {
    guard(|| get(device, "device").map(|device| device.0.set_profiling(on)))
}

/// Waits for the commands timed since the last profile was taken, and reports them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_profile_take(
    device: *const cltailor_device,
    profile: *mut *mut cltailor_profile,
) -> cltailor_status {
    give_handle(profile, || {
        let profile = get(device, "device")?.0.take_profile()?;
        let subjects = profile.stats.iter().map(|row| &row.subject);
        let labels = subjects.map(|of| [&of.name, of.origin.as_deref().unwrap_or_default()].map(c_string)).collect();
        Ok(cltailor_profile { profile, labels })
    })
}

/// Counts a profile's rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_profile_count(
    profile: *const cltailor_profile,
    count: *mut usize,
) -> cltailor_status {
    give(count, || Ok(get(profile, "profile")?.labels.len()))
}

/// Gives one row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_profile_get(
    profile: *const cltailor_profile,
    index: usize,
    row: *mut cltailor_profile_row,
) -> cltailor_status {
    give(row, || {
        let cltailor_profile { profile, labels } = get(profile, "profile")?;
        let (stats, [name, origin]) = (nth(&profile.stats, index, "row")?, &labels[index]);
        let seconds = |time: Option<Duration>| time.map_or(f64::NAN, |time| time.as_secs_f64());
        Ok(cltailor_profile_row {
            name: name.as_ptr(),
            origin: origin.as_ptr(),
            count: stats.count,
            timed: stats.timed,
            bytes: stats.bytes,
            min_s: seconds(stats.min),
            max_s: seconds(stats.max),
            total_s: seconds((stats.timed > 0).then_some(stats.total)),
        })
    })
}

/// Writes a profile as a table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_profile_table(
    profile: *const cltailor_profile,
    table: *mut *mut c_char,
) -> cltailor_status {
    give_string(table, || Ok(get(profile, "profile")?.profile.to_string()))
}

/// Writes a profile as a timeline in JSON, which Perfetto opens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_profile_trace(
    profile: *const cltailor_profile,
    json: *mut *mut c_char,
) -> cltailor_status {
    give_string(json, || {
        let mut bytes = Vec::new();
        get(profile, "profile")?.profile.write_trace(&mut bytes).map_err(|error| CLTAILOR_INTERNAL.because(error))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    })
}
