//! Building programs, as seldom as possible.
//!
//! | File | Its job |
//! |---|---|
//! | `program.rs` | One program: from source or from the cache, and back into the cache. |
//! | `batch.rs` | Many generated kernels: finds those that are built already, and builds the rest as one program. |
//! | `built_ins.rs` | The declarations that stand in for PoCL's header. |
//! | `trampoline.rs` | One kernel through which PoCL launches the others of a program. |
//! | `cache.rs` | The cache's files. |
//! | `kernel.rs` | A kernel that is ready to launch. |
//!
//! # Where the time goes
//!
//! These are CPU times of PoCL 3.1 on an AMD EPYC. PoCL 5 and 7 link in 4 ms, and PoCL 7's library takes
//! twice as long.
//!
//! | Step | Paid | Time | What is done about it |
//! |---|---|---|---|
//! | Parsing its library of built-ins | For the first program of a context | 500 ms | Nothing can be. |
//! | Preprocessing its header, to look in its own cache | For each program | 80 ms | The header is skipped. |
//! | Parsing that header | For each new program | 170 ms | The same, and kernels share a program. |
//! | Optimizing a kernel and making machine code | Mostly at its first launch | 4 ms for each KB | Equal kernels are built once. |
//! | Running the linker | At a kernel's first launch | 20 ms | A program's kernels are launched through one. |
//! | The last two again, for any size of group | When asked for a binary | As much again | It is not asked. |
//!
//! Threads gain nothing there: PoCL holds a lock of the context while it builds, and one of the process while it makes
//! machine code.

mod batch;
mod built_ins;
mod cache;
mod kernel;
mod program;
mod trampoline;

use std::ffi::CString;
use std::sync::Weak;
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub(crate) use batch::Request;
use cache::Digest;
pub use cache::{BuildCache, CacheEntry};
pub(crate) use kernel::{BuiltKernel, KernelValue};
pub(crate) use program::{BuiltProgram, Source};

use crate::{Error, Result, cl};

/// Variables through which drivers take build options.
const DRIVER_VARIABLES: [&str; 10] = [
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "AMD_OCL_LINK_OPTIONS",
    "AMD_OCL_LINK_OPTIONS_APPEND",
    "CL_CONFIG_CPU_TARGET_ARCH",
    "OCLGRIND_BUILD_OPTIONS",
    "POCL_EXTRA_BUILD_FLAGS",
    "POCL_KERNELLIB_NAME",
    "POCL_LLVM_CPU_NAME",
    "POCL_WORK_GROUP_METHOD",
];

/// What a device has built since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuildStats {
    /// Programs built from source.
    pub from_source: u64,
    /// The generated kernels in those programs.
    pub kernels_from_source: u64,
    /// Programs loaded from the cache.
    pub from_cache: u64,
    /// The time that building and loading took.
    pub time: Duration,
}

/// What the builds of one open device share.
pub(crate) struct Builder {
    /// All that tells this device's compiler from another. It is the start of every key.
    compiler: String,
    cache: Option<BuildCache>,
    /// The generated programs that some entry holds, by their own digests and by those of their kernels.
    in_use: Mutex<FxHashMap<Digest, Weak<BuiltProgram>>>,
    pub stats: Mutex<BuildStats>,
}

impl Builder {
    pub fn new(device: cl::DeviceId, cache: Option<BuildCache>) -> Result<Self> {
        let variables = DRIVER_VARIABLES.map(std::env::var_os);
        let compiler = format!("{}\n{variables:?}", device.compiler()?);
        Ok(Self { compiler, cache, in_use: Mutex::default(), stats: Mutex::default() })
    }
}

pub(crate) fn c_string(text: &str, what: &str) -> Result<CString> {
    CString::new(text).map_err(|error| Error::Invalid(format!("byte {} of {what} is zero", error.nul_position())))
}
