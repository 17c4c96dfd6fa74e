//! Builds the faulty driver, puts it in front of the real one, and steers it.

use std::ffi::{CString, c_char};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use cltailor_clinfo::Inventory;
use cltailor_runtime::Device;
use opencl_sys::CL_PLATFORM_NAME;

use crate::support;

pub struct Driver {
    library: usize,
    /// Some drivers start their compiler afresh whenever the last context goes.
    _first: Device,
    /// The selector of that device, whatever it claims to be.
    place: String,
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
        let first = support::device();
        let place = first.info().unwrap().listing().index.to_string();
        Mutex::new(Driver { library: library as usize, _first: first, place })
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

    /// Of the commands whose functions start with `prefix`, lets `after` pass, and then accepts `times` without running
    /// them. Their events end with `status`, and `clFinish` succeeds.
    pub fn drop_commands(&self, prefix: &str, after: u64, times: u64, status: i32) {
        self.function::<extern "C" fn(i32)>(c"faulty_dropped_status")(status);
        self.fail(prefix, after, times, 0);
    }

    /// Runs `job`, and interrupts it with `interruption` before the call of `prefix` that has `after` before it.
    pub fn interrupt<T>(&self, prefix: &str, after: u64, interruption: impl FnOnce(), job: impl FnOnce() -> T) -> T {
        type Slot<'a> = Option<Box<dyn FnOnce() + 'a>>;
        extern "C" fn run(slot: usize) {
            unsafe { (*(slot as *mut Slot)).take().unwrap()() }
        }
        let mut slot: Slot = Some(Box::new(interruption));
        let hook: extern "C" fn(*const c_char, u64, extern "C" fn(usize), usize) = self.function(c"faulty_hook");
        hook(CString::new(prefix).unwrap().as_ptr(), after, run, &raw mut slot as usize);
        let outcome = job();
        assert!(slot.is_none(), "the job never reached that call of {prefix}");
        outcome
    }

    /// Makes the devices that are opened from now on belong to another maker's platform.
    pub fn pose_as(&self, platform: &str) {
        self.answer(CL_PLATFORM_NAME, CString::new(platform).unwrap().as_bytes_with_nul());
        Inventory::release();
    }

    /// Opens the tests' device, although it now gives another name or kind.
    pub fn reopen(&self) -> Device {
        support::options().open(Some(&self.place.as_str().into()), &Default::default()).unwrap()
    }

    /// Gives profile times in ticks of `numerator / denominator` nanoseconds.
    pub fn set_tick(&self, numerator: u64, denominator: u64) {
        self.function::<extern "C" fn(u64, u64)>(c"faulty_tick")(numerator, denominator);
    }

    /// The most bytes that one command has filled.
    pub fn largest_fill(&self) -> usize {
        self.function::<extern "C" fn() -> usize>(c"faulty_largest_fill")()
    }

    /// How many buffers were made over host memory that a live buffer already lay over.
    pub fn overlaps(&self) -> u64 {
        self.function::<extern "C" fn() -> u64>(c"faulty_overlaps")()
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
