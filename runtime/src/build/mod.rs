//! Building programs, through the cache.

mod cache;
mod kernel;

use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use cltailor_clinfo::Defect;
use opencl_sys::{CL_BUILD_PROGRAM_FAILURE, CL_COMPILER_NOT_AVAILABLE, CL_INVALID_BUILD_OPTIONS};
use parking_lot::Mutex;

use cache::Contents;
pub use cache::{BuildCache, CacheEntry};
pub(crate) use kernel::{BuiltKernel, KernelValue};

use crate::context::Context;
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
    /// Programs loaded from the cache.
    pub from_cache: u64,
    /// The time that both took.
    pub time: Duration,
}

pub(crate) struct Builder {
    /// The start of every key.
    compiler: String,
    pub cache: Option<BuildCache>,
    pub stats: Mutex<BuildStats>,
}

impl Builder {
    pub fn new(device: cl::DeviceId, cache: Option<BuildCache>) -> Result<Self> {
        let variables = DRIVER_VARIABLES.map(std::env::var_os);
        Ok(Self { compiler: format!("{}\n{variables:?}", device.compiler()?), cache, stats: Mutex::default() })
    }
}

/// What to build.
pub(crate) struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub options: &'a str,
}

impl Source<'_> {
    /// Whether the binary may depend on files, whose changes no key would see.
    fn may_read_files(&self) -> bool {
        let is_directive = |line: &str| line.contains("include") && (line.contains('#') || line.contains("%:"));
        self.options.contains("-I") || self.options.contains("-include") || self.text.lines().any(is_directive)
    }
}

pub(crate) struct BuiltProgram {
    pub handle: cl::Program,
    /// What was noted when it was built from source.
    pub notes: Vec<u8>,
    /// The cache, key and title of an entry that is still to be written.
    unsaved: Mutex<Option<(BuildCache, String, String)>>,
}

impl BuiltProgram {
    /// Writes the cache's entry, if that is still to do.
    pub fn save(&self) {
        let Some((cache, key, title)) = self.unsaved.lock().take() else { return };
        let store = || -> Result<(), Box<dyn std::error::Error>> {
            let file = cache.begin(&key)?;
            let contents = Contents { title, notes: self.notes.clone(), binary: self.handle.binary()? };
            Ok(if contents.binary.is_empty() { Ok(()) } else { cache.store(file, &key, &contents) }?)
        };
        if let Err(error) = store() {
            tracing::debug!("a build was not cached in {}: {error}", cache.folder().display());
        }
    }
}

impl Drop for BuiltProgram {
    fn drop(&mut self) {
        self.save();
    }
}

pub(crate) fn c_string(text: &str, what: &str) -> Result<CString> {
    CString::new(text).map_err(|error| Error::Invalid(format!("byte {} of {what} is zero", error.nul_position())))
}

impl Context {
    /// Loads or builds a program. `note` asks a fresh build for whatever must be cached beside the binary.
    pub fn build(&self, source: &Source, note: impl Fn(&cl::Program) -> Result<Vec<u8>>) -> Result<Arc<BuiltProgram>> {
        self.check()?;
        let start = Instant::now();
        let mut options = source.options.to_owned();
        if self.has_defect(Defect::MisreadsOptimizedCode) {
            options.push_str(" -cl-opt-disable");
        }
        let key = format!("{}\0{options}\0{}", self.builder.compiler, source.text);
        let options = c_string(&options, "the build options")?;
        let cache = self.builder.cache.as_ref().filter(|_| !source.may_read_files());
        let cached = cache.and_then(|cache| cache.load(&key)).and_then(|contents| {
            let handle = self.handle.program_from_binary(self.device, &contents.binary).ok()?;
            handle.build(self.device, &options).ok()?;
            Some(BuiltProgram { handle, notes: contents.notes, unsaved: None.into() })
        });
        let was_cached = cached.is_some();
        let program = match cached {
            Some(program) => program,
            None => {
                let handle = self.compile(source, &options)?;
                let title = format!("{} for {}", source.name, self.traits.name);
                let unsaved = cache.map(|cache| (cache.clone(), key, title)).into();
                BuiltProgram { notes: note(&handle)?, handle, unsaved }
            }
        };
        // Asking for the binary at the end keeps a second compilation out of the first call, and gets the launch's
        // code into the entry.
        if !self.has_defect(Defect::BinaryCompilesAgain) {
            program.save();
        }
        let stats = &mut *self.builder.stats.lock();
        *if was_cached { &mut stats.from_cache } else { &mut stats.from_source } += 1;
        stats.time += start.elapsed();
        Ok(Arc::new(program))
    }

    fn compile(&self, source: &Source, options: &std::ffi::CStr) -> Result<cl::Program> {
        const REFUSALS: [i32; 3] = [CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS, CL_COMPILER_NOT_AVAILABLE];
        // A driver's own cache may not see a header change either (`Defect::CacheIgnoresHeaders`).
        let stamp = if source.may_read_files() { format!("\n// {:?}\n", SystemTime::now()) } else { String::new() };
        let program = self.handle.program_from_source(&c_string(&[source.text, &stamp].concat(), "the source")?)?;
        match program.build(self.device, options) {
            Ok(()) => Ok(program),
            Err(error @ Error::Driver { code, .. }) if REFUSALS.contains(&code) => {
                let log = program.log(self.device).ok().filter(|log| !log.is_empty());
                let log = log.unwrap_or_else(|| error.to_string());
                Err(Error::Build { name: source.name.into(), device: self.traits.name.clone(), log })
            }
            Err(error) => Err(self.classify(error)),
        }
    }
}
