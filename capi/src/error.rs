//! Statuses and their messages.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cltailor_runtime::Error;

use crate::pointers::c_string;

/// How a function ended. The numbers never change, and later releases may add more.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum cltailor_status {
    /// It succeeded.
    CLTAILOR_OK = 0,
    /// An argument is null, of the wrong kind, or does not fit the others.
    CLTAILOR_INVALID = 1,
    /// No device or target matches.
    CLTAILOR_NOT_FOUND = 2,
    /// The program's text or bundle is wrong.
    CLTAILOR_BAD_PROGRAM = 3,
    /// The device or target lacks a feature, or the request is past its limits.
    CLTAILOR_UNSUPPORTED = 4,
    /// The driver's compiler refused the code. The message has its log.
    CLTAILOR_BUILD_FAILED = 5,
    /// The run failed: an index out of bounds, a zero divisor or an assertion. The device is still usable.
    CLTAILOR_FAULT = 6,
    /// There is not enough memory.
    CLTAILOR_OUT_OF_MEMORY = 7,
    /// The device stopped working, or the process was forked.
    CLTAILOR_DEVICE_LOST = 8,
    /// Any other failure of the driver or the system.
    CLTAILOR_DRIVER = 9,
    /// A bug in cltailor.
    CLTAILOR_INTERNAL = 10,
}

use cltailor_status::*;

pub(crate) struct Failure(cltailor_status, String);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl cltailor_status {
    /// A failure with this status.
    #[cold]
    pub(crate) fn because(self, message: impl Display) -> Failure {
        Failure(self, message.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Arguments(_) | Error::Entry(_) | Error::Invalid(_) | Error::Tuning { .. } => CLTAILOR_INVALID,
            Error::NoDevice(_) | Error::Choice(_) => CLTAILOR_NOT_FOUND,
            Error::Specialize(_) | Error::Unmet(_) | Error::Unsupported(_) | Error::NoVariant { .. } => {
                CLTAILOR_UNSUPPORTED
            }
            Error::Build { .. } => CLTAILOR_BUILD_FAILED,
            Error::Fault(_) => CLTAILOR_FAULT,
            Error::OutOfMemory { .. } => CLTAILOR_OUT_OF_MEMORY,
            Error::DeviceLost { .. } | Error::Forked => CLTAILOR_DEVICE_LOST,
            _ => CLTAILOR_DRIVER,
        };
        status.because(error)
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Runs the body of a function, so that neither an error nor a panic gets past it.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> cltailor_status {
    let Failure(status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return CLTAILOR_OK,
        Ok(Err(failure)) => failure,
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            CLTAILOR_INTERNAL.because(format_args!("a bug in cltailor: {}", text.unwrap_or("a panic")))
        }
    };
    // While a thread exits, it has no place for a message.
    let _ = MESSAGE.try_with(|kept| kept.replace(c_string(&message)));
    status
}

/// The message of this thread's last failure, or an empty string. It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn cltailor_error_message() -> *const c_char {
    MESSAGE.try_with(|kept| kept.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn cltailor_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[test]
fn a_panic_becomes_a_status() {
    assert_eq!(guard(|| panic!("at {}", std::hint::black_box(7))), CLTAILOR_INTERNAL);
    assert_eq!(unsafe { std::ffi::CStr::from_ptr(cltailor_error_message()) }, c"a bug in cltailor: at 7");
}
