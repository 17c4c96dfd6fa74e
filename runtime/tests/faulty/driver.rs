//! An OpenCL library that stands in front of the real one, counts calls and handles, and fails on request.
//!
//! The tests build it with `rustc` alone. Every argument of these functions fits a register, so all are taken as words.
#![allow(non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::sync::Mutex;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

struct State {
    calls: BTreeMap<String, i64>,
    /// The start of the functions' names, how many calls to let pass, how many to fail then, and the code.
    failure: (String, u64, u64, i32),
    /// Answers to queries, by parameter.
    answers: BTreeMap<u32, Vec<u8>>,
    handles: i64,
    /// What the events of dropped commands say.
    dropped_status: i32,
    /// The status of each event of a command that failed.
    failed_events: BTreeMap<usize, i32>,
    hook: Option<Hook>,
    /// The numerator and the denominator of the nanoseconds in a tick of the profiling clock.
    tick: [u64; 2],
    largest_fill: usize,
    /// The memory that each live `CL_MEM_USE_HOST_PTR` buffer lies over.
    host_ranges: BTreeMap<usize, Range<usize>>,
    overlaps: u64,
}

/// A function to run once, before a call.
struct Hook {
    prefix: String,
    after: u64,
    function: extern "C" fn(usize),
    data: usize,
}

static STATE: Mutex<State> = Mutex::new(State {
    calls: BTreeMap::new(),
    failure: (String::new(), 0, 0, 0),
    answers: BTreeMap::new(),
    handles: 0,
    dropped_status: 0,
    failed_events: BTreeMap::new(),
    hook: None,
    tick: [1, 1],
    largest_fill: 0,
    host_ranges: BTreeMap::new(),
    overlaps: 0,
});

const CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: i32 = -14;
const CL_EVENT_COMMAND_EXECUTION_STATUS: u32 = 0x11d3;
const CL_MEM_USE_HOST_PTR: usize = 1 << 3;

fn state() -> std::sync::MutexGuard<'static, State> {
    STATE.lock().unwrap()
}

unsafe fn text(text: *const c_char) -> String {
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn faulty_fail(prefix: *const c_char, after: u64, times: u64, code: i32) {
    state().failure = (unsafe { text(prefix) }, after, times, code);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn faulty_answer(parameter: u32, bytes: *const u8, length: usize) {
    state().answers.insert(parameter, unsafe { std::slice::from_raw_parts(bytes, length) }.into());
}

#[unsafe(no_mangle)]
extern "C" fn faulty_reset() {
    let mut state = state();
    (state.calls, state.answers, state.failure.2) = (BTreeMap::new(), BTreeMap::new(), 0);
    (state.dropped_status, state.tick, state.largest_fill, state.overlaps) = (0, [1, 1], 0, 0);
    state.hook = None;
}

#[unsafe(no_mangle)]
extern "C" fn faulty_dropped_status(status: i32) {
    state().dropped_status = status;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn faulty_hook(prefix: *const c_char, after: u64, function: extern "C" fn(usize), data: usize) {
    state().hook = Some(Hook { prefix: unsafe { text(prefix) }, after, function, data });
}

#[unsafe(no_mangle)]
extern "C" fn faulty_tick(numerator: u64, denominator: u64) {
    state().tick = [numerator, denominator];
}

#[unsafe(no_mangle)]
extern "C" fn faulty_largest_fill() -> usize {
    state().largest_fill
}

#[unsafe(no_mangle)]
extern "C" fn faulty_overlaps() -> u64 {
    state().overlaps
}

#[unsafe(no_mangle)]
unsafe extern "C" fn faulty_calls(prefix: *const c_char) -> i64 {
    let prefix = unsafe { text(prefix) };
    state().calls.iter().filter(|(name, _)| name.starts_with(&prefix)).map(|(_, count)| count).sum()
}

/// References taken and buffers mapped, less those given back.
#[unsafe(no_mangle)]
extern "C" fn faulty_handles() -> i64 {
    state().handles
}

fn failure(name: &str) -> Option<i32> {
    let mut state = state();
    *state.calls.entry(name.into()).or_default() += 1;
    let (prefix, after, times, code) = &mut state.failure;
    if !name.starts_with(&**prefix) || *times == 0 {
        return None;
    }
    let fails = *after == 0;
    *if fails { times } else { after } -= 1;
    fails.then_some(*code)
}

unsafe fn answer(args: &[usize]) -> Option<()> {
    let &[parameter, room, value, size] = args.last_chunk()?;
    let bytes = state().answers.get(&(parameter as u32))?.clone();
    unsafe {
        if value != 0 {
            (value as *mut u8).copy_from(bytes.as_ptr(), bytes.len().min(room));
        }
        (size as *mut usize).as_mut().map(|size| *size = bytes.len());
    }
    Some(())
}

fn run_hook(name: &str) {
    let mut state = state();
    let Some(hook) = state.hook.as_mut().filter(|hook| name.starts_with(&hook.prefix)) else { return };
    if hook.after > 0 {
        hook.after -= 1;
        return;
    }
    let Hook { function, data, .. } = state.hook.take().unwrap();
    drop(state);
    function(data);
}

/// Accepts a command and runs nothing, as ROCm does with one that fails. Only its event may tell.
unsafe fn drop_command(args: &[usize]) -> usize {
    let &[count, wait_list, event] = args.last_chunk().unwrap();
    let code = unsafe { clEnqueueMarkerWithWaitList(args[0], count, wait_list, event) };
    let mut state = state();
    if event != 0 && state.dropped_status < 0 {
        let status = state.dropped_status;
        state.failed_events.insert(unsafe { *(event as *const usize) }, status);
    }
    code
}

/// Keeps records of a call that has succeeded, and changes what it gives.
unsafe fn follow_up(name: &str, args: &[usize], result: usize) -> usize {
    let mut state = state();
    match name {
        "clEnqueueFillBuffer" => state.largest_fill = state.largest_fill.max(args[5]),
        "clCreateBuffer" if args[1] & CL_MEM_USE_HOST_PTR != 0 => {
            let new = args[3]..args[3] + args[2];
            let overlaps = state.host_ranges.values().any(|old| old.start < new.end && new.start < old.end);
            state.overlaps += u64::from(overlaps);
            state.host_ranges.insert(result, new);
        }
        "clGetEventInfo" if args[1] as u32 == CL_EVENT_COMMAND_EXECUTION_STATUS => {
            let status = unsafe { &mut *(args[3] as *mut i32) };
            if let (0, Some(&failure)) = (*status, state.failed_events.get(&args[0])) {
                *status = failure;
            }
        }
        "clWaitForEvents" if state.failed_events.contains_key(unsafe { &*(args[1] as *const usize) }) => {
            return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST as usize;
        }
        "clGetEventProfilingInfo" => {
            let time = unsafe { &mut *(args[3] as *mut u64) };
            *time = (u128::from(*time) * u128::from(state.tick[1]) / u128::from(state.tick[0])) as u64;
        }
        _ => {}
    }
    result
}

fn real_function(name: &str) -> *mut c_void {
    unsafe { dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), 2), CString::new(name).unwrap().as_ptr()) }
}

/// It gives an address and no status, so it never fails.
#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddressForPlatform(platform: usize, name: usize) -> usize {
    let real = real_function("clGetExtensionFunctionAddressForPlatform");
    unsafe { std::mem::transmute::<_, extern "C" fn(usize, usize) -> usize>(real)(platform, name) }
}

unsafe fn forward(name: &str, args: &[usize], real: impl FnOnce(*mut c_void) -> usize) -> usize {
    let is_map = name == "clEnqueueMapBuffer";
    let (creates, releases) = (is_map || name.starts_with("clCreate"), name.starts_with("clRelease"));
    let status = if creates { unsafe { (args[args.len() - 1] as *mut i32).as_mut() } } else { None };
    run_hook(name);
    let mut failure = failure(name);
    // A command that "fails" with success is dropped.
    if failure.take_if(|code| *code == 0).is_some()
        && !["Marker", "Barrier", "Map", "Unmap"].iter().any(|word| name.contains(word))
    {
        return unsafe { drop_command(args) };
    }
    // A release that fails still releases: no caller could do anything about a handle that stayed.
    if let Some(code) = failure.filter(|_| !releases) {
        status.map(|status| *status = code);
        return if creates { 0 } else { code as usize };
    }
    if name.ends_with("Info") && unsafe { answer(args) }.is_some() {
        return 0;
    }
    if name == "clReleaseMemObject" {
        state().host_ranges.remove(&args[0]);
    }
    let mut result = real(real_function(name));
    if if creates { result != 0 } else { result as i32 == 0 } {
        let event = if name.starts_with("clEnqueue") { args[args.len() - 1 - usize::from(is_map)] } else { 0 };
        let has_event = event != 0;
        if has_event {
            // The address of an event that failed may be used again.
            state().failed_events.remove(unsafe { &*(event as *const usize) });
        }
        let taken = i64::from(creates || name.starts_with("clRetain")) + i64::from(has_event);
        state().handles += taken - i64::from(releases || name == "clEnqueueUnmapMemObject");
        result = unsafe { follow_up(name, args, result) };
    }
    failure.map_or(result, |code| code as usize)
}

macro_rules! functions {
    ($($args:tt: $($name:ident)*;)*) => { $($(functions!($name $args);)*)* };
    ($name:ident ($($arg:ident)*)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: usize),*) -> usize {
            unsafe {
                forward(stringify!($name), &[$($arg),*], |real| {
                    std::mem::transmute::<_, extern "C" fn($($arg: usize),*) -> usize>(real)($($arg),*)
                })
            }
        }
    };
}

functions! {
    (a): clFinish clFlush clRetainCommandQueue clRetainContext clRetainEvent clRetainMemObject
        clReleaseCommandQueue clReleaseContext clReleaseEvent clReleaseKernel clReleaseMemObject clReleaseProgram;
    (a b): clWaitForEvents;
    (a b c): clGetPlatformIDs clCreateKernel clSetMemObjectDestructorCallback;
    (a b c d): clCreateCommandQueue clSetKernelArg clEnqueueMarkerWithWaitList clEnqueueBarrierWithWaitList;
    (a b c d e): clGetDeviceIDs clCreateBuffer clCreateProgramWithSource clGetPlatformInfo clGetDeviceInfo
        clGetCommandQueueInfo clGetMemObjectInfo clGetProgramInfo clGetKernelInfo clGetEventInfo clGetEventProfilingInfo;
    (a b c d e f): clCreateContext clCreateImage clGetSupportedImageFormats clBuildProgram clGetProgramBuildInfo
        clGetKernelArgInfo clGetKernelWorkGroupInfo clEnqueueUnmapMemObject;
    (a b c d e f g): clCreateProgramWithBinary;
    (a b c d e f g h i): clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueFillBuffer clEnqueueCopyBuffer
        clEnqueueCopyImage clEnqueueCopyBufferToImage clEnqueueCopyImageToBuffer clEnqueueNDRangeKernel;
    (a b c d e f g h i j): clEnqueueMapBuffer;
    (a b c d e f g h i j k): clEnqueueReadImage clEnqueueWriteImage;
}
