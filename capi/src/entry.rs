//! Loading and calling entries.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr::null;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cltailor_codegen_target::Port;
use cltailor_runtime::{AnyArray, Argument, Entry, Pending, Results};

use crate::arguments::Passed;
use crate::cltailor_status::{self, *};
use crate::error::{Failure, Result, guard};
use crate::pointers::{c_string, get, give, give_handle, room, slice};
use crate::value::type_of;
use crate::{
    CLTAILOR_SHAPE, cltailor_array, cltailor_device, cltailor_options, cltailor_program, cltailor_type, cltailor_value,
};

/// One entry of a program, ready to call on a device.
pub struct cltailor_entry {
    pub(crate) entry: Entry,
    /// Parameters, then results.
    ports: Vec<cltailor_port>,
    _names: Vec<CString>,
}

// SAFETY: the ports only point to the names, and neither changes.
unsafe impl Send for cltailor_entry {}
unsafe impl Sync for cltailor_entry {}

/// A call that has been queued.
pub struct cltailor_pending {
    call: Mutex<Option<Pending>>,
    entry: Entry,
}

/// A parameter or a result.
#[repr(C)]
pub struct cltailor_port {
    /// Its name. A tuple `t` appears as `t.0`, `t.1` and so on.
    pub name: *const c_char,
    /// Its type, or that of its elements.
    pub element: cltailor_type,
    /// The size of one element.
    pub element_bytes: usize,
    /// The number of its axes.
    pub rank: usize,
}

/// What an entry takes and gives. Its pointers are valid as long as the entry.
#[repr(C)]
pub struct cltailor_signature {
    /// The parameters.
    pub parameters: *const cltailor_port,
    /// How many there are.
    pub parameter_count: usize,
    /// The results.
    pub results: *const cltailor_port,
    /// How many there are.
    pub result_count: usize,
}

impl From<Entry> for cltailor_entry {
    fn from(entry: Entry) -> Self {
        let all = || entry.signature().params.iter().chain(&entry.signature().results);
        let names: Vec<_> = all().map(|port| c_string(&port.name)).collect();
        let describe = |(Port { element, shape, .. }, name): (&Port, &CString)| cltailor_port {
            name: name.as_ptr(),
            element: type_of(element),
            element_bytes: element.bytes(),
            rank: shape.len(),
        };
        Self { ports: all().zip(&names).map(describe).collect(), _names: names, entry }
    }
}

/// Specializes an entry for a device. `name` may be null if there is one entry, and `options` may be null. Loading the
/// same source again with the same options and tuning gives the entry as it stands.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_load(
    device: *const cltailor_device,
    program: *const cltailor_program,
    name: *const c_char,
    options: *const cltailor_options,
    entry: *mut *mut cltailor_entry,
) -> cltailor_status {
    give_handle(entry, || {
        let (device, program) = (&get(device, "device")?.0, get(program, "program")?);
        let (bundle, name) = (&program.0, program.entry_name(name)?);
        let Some(given) = options.as_ref() else { return Ok(device.load_bundle(bundle, Some(name))?.into()) };
        let target = given.target()?;
        let options = given.over(bundle.options(name, target.or(device.target())))?;
        Ok(match target {
            Some(target) => device.load_as(target, bundle.program(), Some(name), &options)?,
            None => device.load(bundle.program(), Some(name), &options)?,
        }
        .into())
    })
}

/// Gives an entry's parameters and results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_describe(
    entry: *const cltailor_entry,
    signature: *mut cltailor_signature,
) -> cltailor_status {
    give(signature, || {
        let entry = get(entry, "entry")?;
        let (parameters, results) = entry.ports.split_at(entry.entry.signature().params.len());
        Ok(cltailor_signature {
            parameters: parameters.as_ptr(),
            parameter_count: parameters.len(),
            results: results.as_ptr(),
            result_count: results.len(),
        })
    })
}

/// Builds the kernels that a call with such arguments is expected to run, so that the call builds nothing. An array may
/// be given by its shape alone. Another thread may call the entry meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_prepare(
    entry: *const cltailor_entry,
    args: *const cltailor_value,
    arg_count: usize,
) -> cltailor_status {
    guard(|| {
        let entry = &get(entry, "entry")?.entry;
        let mut arguments = Vec::new();
        for (index, value) in slice(args, arg_count, "args")?.iter().enumerate() {
            arguments.push(if value.kind == CLTAILOR_SHAPE {
                let rank = entry.signature().params.get(index).map_or(0, |parameter| parameter.shape.len());
                Argument::placeholder(slice(value.data.shape, rank, "an argument's shape")?)
            } else {
                value.argument()?
            });
        }
        Ok(entry.prepare(&arguments)?)
    })
}

/// Makes the build cache hold the machine code of an entry's kernels on PoCL too, which compiles each of them again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_save_builds(entry: *const cltailor_entry) -> cltailor_status {
    guard(|| {
        get(entry, "entry")?.entry.save_builds();
        Ok(())
    })
}

/// Checks the room for an entry's results before the call, and then fills it.
unsafe fn deliver(
    entry: &Entry,
    results: *mut cltailor_value,
    count: usize,
    call: impl FnOnce() -> Result<Results>,
) -> Result<()> {
    let (name, expected) = (&entry.signature().name, entry.signature().results.len());
    if count != expected {
        return Err(CLTAILOR_INVALID.because(format_args!("`result_count` is {count}, but `{name}` gives {expected}")));
    }
    // The places are borrowed only after the call, as they may be the arguments' too.
    room(results, count, "results")?;
    for (value, place) in call()?.into_values().zip(room(results, count, "results")?) {
        *place = MaybeUninit::new(cltailor_value::from_result(value));
    }
    Ok(())
}

/// Runs an entry, and waits until its results are complete and checked. The caller releases each array among them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_call(
    entry: *const cltailor_entry,
    args: *const cltailor_value,
    arg_count: usize,
    results: *mut cltailor_value,
    result_count: usize,
) -> cltailor_status {
    cltailor_entry_call_into(entry, args, arg_count, null(), 0, results, result_count)
}

/// The same, with arrays of the caller's for some results. `arrays` has a handle or null for each of the first
/// `array_count` results. The result in `results` is another handle to that memory, which the caller releases too.
///
/// Such an array may overlap an argument, but not another of them. After a failure its contents are unspecified, unless
/// it overlaps an argument: that one is written only once the program has succeeded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_call_into(
    entry: *const cltailor_entry,
    args: *const cltailor_value,
    arg_count: usize,
    arrays: *const *mut cltailor_array,
    array_count: usize,
    results: *mut cltailor_value,
    result_count: usize,
) -> cltailor_status {
    guard(|| {
        let mut passed = Passed::new(args, arg_count)?;
        let (entry, call) = (&get(entry, "entry")?.entry, passed.call(arrays, array_count)?);
        deliver(entry, results, result_count, || Ok(entry.call_into(&call.args, &call.arrays)?))
    })
}

/// Queues a call without waiting for its end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_enqueue(
    entry: *const cltailor_entry,
    args: *const cltailor_value,
    arg_count: usize,
    pending: *mut *mut cltailor_pending,
) -> cltailor_status {
    cltailor_entry_enqueue_into(entry, args, arg_count, null(), 0, pending)
}

/// The same, with arrays for some results, as in `cltailor_entry_call_into`. If the call fails later, reading such an
/// array reports that, until it is overwritten.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_entry_enqueue_into(
    entry: *const cltailor_entry,
    args: *const cltailor_value,
    arg_count: usize,
    arrays: *const *mut cltailor_array,
    array_count: usize,
    pending: *mut *mut cltailor_pending,
) -> cltailor_status {
    // What is given up is released even if there is no place for the output.
    let passed = Passed::new(args, arg_count);
    give_handle(pending, || {
        let mut passed = passed?;
        let (entry, call) = (get(entry, "entry")?.entry.clone(), passed.call(arrays, array_count)?);
        Ok(cltailor_pending { call: Mutex::new(Some(entry.enqueue_into(&call.args, &call.arrays)?)), entry })
    })
}

impl cltailor_pending {
    fn call(&self) -> MutexGuard<'_, Option<Pending>> {
        self.call.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An array that is taken from the call, unless that has been waited for.
    fn array(&self, take: impl FnOnce(&Pending) -> cltailor_runtime::Result<AnyArray>) -> Result<cltailor_array> {
        Ok(cltailor_array(take(self.call().as_ref().ok_or_else(already_waited)?)?))
    }
}

fn already_waited() -> Failure {
    CLTAILOR_INVALID.because("the call has been waited for")
}

/// Gives an array result of a queued call, for later calls to use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_pending_array(
    pending: *const cltailor_pending,
    result: usize,
    array: *mut *mut cltailor_array,
) -> cltailor_status {
    give_handle(array, || get(pending, "pending")?.array(|call| call.any_array(result)))
}

/// Gives a scalar result of a queued call as an array with no axes, which a later call takes for a scalar parameter. It
/// does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_pending_scalar(
    pending: *const cltailor_pending,
    result: usize,
    array: *mut *mut cltailor_array,
) -> cltailor_status {
    give_handle(array, || get(pending, "pending")?.array(|call| call.any_scalar(result)))
}

/// Waits for a queued call, once, and reports its failure or that of a call that it depends on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cltailor_pending_wait(
    pending: *const cltailor_pending,
    results: *mut cltailor_value,
    result_count: usize,
) -> cltailor_status {
    guard(|| {
        let pending = get(pending, "pending")?;
        deliver(&pending.entry, results, result_count, || {
            Ok(pending.call().take().ok_or_else(already_waited)?.wait()?)
        })
    })
}
