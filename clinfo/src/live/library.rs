//! Finds the OpenCL library.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use cl3::OpenClRuntime;

/// Android's libraries have no version in their names, and `cl3` looks only for `libOpenCL.so.1`.
const UNVERSIONED_NAME: &str = "libOpenCL.so";

/// The functions of the OpenCL library, which is loaded on first use. Every call that cltailor makes goes through it.
///
/// It is the first of these that loads: those in `OPENCL_DYLIB_PATH`, the system's usual one, and `libOpenCL.so`.
#[doc(hidden)]
pub fn opencl_library() -> Option<&'static OpenClRuntime> {
    static UNVERSIONED: OnceLock<Option<OpenClRuntime>> = OnceLock::new();
    match cl3::load_library() {
        Ok(library) => Some(library),
        // SAFETY: a library of this name has the functions of OpenCL, with their standard signatures.
        Err(_) => UNVERSIONED.get_or_init(|| unsafe { OpenClRuntime::load(UNVERSIONED_NAME) }.ok()).as_ref(),
    }
}
