//! An OpenCL library that stands in front of the real one, counts calls and handles, and fails on request.
//!
//! The tests build it with `rustc` alone. Every argument of these functions fits a register, so all are taken as words.
#![allow(non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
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
}

static STATE: Mutex<State> =
    Mutex::new(State { calls: BTreeMap::new(), failure: (String::new(), 0, 0, 0), answers: BTreeMap::new(), handles: 0 });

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

unsafe fn forward(name: &str, args: &[usize], real: impl FnOnce(*mut c_void) -> usize) -> usize {
    let is_map = name == "clEnqueueMapBuffer";
    let (creates, releases) = (is_map || name.starts_with("clCreate"), name.starts_with("clRelease"));
    let status = if creates { unsafe { (args[args.len() - 1] as *mut i32).as_mut() } } else { None };
    let failure = failure(name);
    // A launch that "fails" with success runs nothing.
    if name == "clEnqueueNDRangeKernel" && failure == Some(0) {
        return unsafe { clEnqueueMarkerWithWaitList(args[0], args[6], args[7], args[8]) };
    }
    // A release that fails still releases: no caller could do anything about a handle that stayed.
    if let Some(code) = failure.filter(|_| !releases) {
        status.map(|status| *status = code);
        return if creates { 0 } else { code as usize };
    }
    if name.ends_with("Info") && unsafe { answer(args) }.is_some() {
        return 0;
    }
    let result = real(unsafe { dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), 2), CString::new(name).unwrap().as_ptr()) });
    if if creates { result != 0 } else { result as i32 == 0 } {
        let has_event = name.starts_with("clEnqueue") && args[args.len() - 1 - usize::from(is_map)] != 0;
        let taken = i64::from(creates || name.starts_with("clRetain")) + i64::from(has_event);
        state().handles += taken - i64::from(releases || name == "clEnqueueUnmapMemObject");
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
