//! Builds the faulty driver, puts it in front of the real one, and steers it.

use std::ffi::{CString, c_char};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use cltailor_clinfo::Inventory;
use cltailor_runtime::Device;

use crate::support;

pub struct Driver {
    library: usize,
    /// Some drivers start their compiler afresh whenever the last context goes.
    _open: Device,
}

/// The driver, with no faults set, for one test at a time.
pub fn driver() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| {
        let folder = tempfile::tempdir_in(support::scratch()).unwrap();
        let path = folder.path().join("libfaulty.so");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faulty/driver.rs");
        let built =
            Command::new("rustc").args(["--edition=2024", "--crate-type=cdylib", source, "-o"]).arg(&path).status();
        assert!(built.unwrap().success());
        // SAFETY: the other tests wait for this, and no driver is loaded yet.
        unsafe { std::env::set_var("OPENCL_DYLIB_PATH", &path) };
        let library = unsafe { libc::dlopen(CString::new(path.to_str().unwrap()).unwrap().as_ptr(), libc::RTLD_NOW) };
        Mutex::new(Driver { library: library as usize, _open: support::device() })
    });
    let driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    driver.reset();
    Inventory::release();
    driver
}

impl Driver {
    fn function<F>(&self, name: &std::ffi::CStr) -> F {
        let function = unsafe { libc::dlsym(self.library as *mut _, name.as_ptr()) };
        assert!(!function.is_null());
        unsafe { std::mem::transmute_copy(&function) }
    }

    /// Forgets the faults, answers and counts of calls.
    pub fn reset(&self) {
        self.function::<extern "C" fn()>(c"faulty_reset")();
    }

    /// Of the calls whose names start with `prefix`, lets `after` pass and then fails `times`.
    pub fn fail(&self, prefix: &str, after: u64, times: u64, code: i32) {
        let fail: extern "C" fn(*const c_char, u64, u64, i32) = self.function(c"faulty_fail");
        fail(CString::new(prefix).unwrap().as_ptr(), after, times, code);
    }

    /// Replaces the answer to a query.
    pub fn answer(&self, parameter: u32, bytes: &[u8]) {
        self.function::<extern "C" fn(u32, *const u8, usize)>(c"faulty_answer")(parameter, bytes.as_ptr(), bytes.len());
    }

    pub fn calls(&self, prefix: &str) -> u64 {
        self.function::<extern "C" fn(*const c_char) -> u64>(c"faulty_calls")(CString::new(prefix).unwrap().as_ptr())
    }

    pub fn handles(&self) -> i64 {
        self.function::<extern "C" fn() -> i64>(c"faulty_handles")()
    }
}
