//! One program: building it from source, loading it from the cache, and saving it there.
//!
//! A cache entry usually holds the driver's binary. PoCL, when asked for one, compiles every kernel a second time
//! ([`Defect::BinaryCompilesAgain`]), but it also keeps what it has compiled in a cache of its own, under a hash of the
//! source. So an entry holds only the source there, and loading it is a build that PoCL looks up.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use cltailor_clinfo::Defect;
use opencl_sys::{CL_BUILD_PROGRAM_FAILURE, CL_COMPILER_NOT_AVAILABLE, CL_INVALID_BUILD_OPTIONS};
use parking_lot::Mutex;

use super::cache::{Digest, Key, StoredProgram};
use super::{BuildCache, c_string};
use crate::context::Context;
use crate::{Error, Result, cl};

/// What to build.
pub(crate) struct Source<'a> {
    /// What messages and the cache's listing call it.
    pub name: &'a str,
    pub text: &'a str,
    pub options: &'a str,
}

impl Source<'_> {
    /// Whether the binary may depend on files, whose changes no key would see.
    pub(super) fn may_read_files(&self) -> bool {
        let is_directive = |line: &str| line.contains("include") && (line.contains('#') || line.contains("%:"));
        self.options.contains("-I") || self.options.contains("-include") || self.text.lines().any(is_directive)
    }
}

/// PoCL takes a variable that is set to be true only if it starts with `1`.
fn pocl_keeps_its_builds() -> bool {
    std::env::var_os("POCL_KERNEL_CACHE").is_none_or(|value| value.as_encoded_bytes().starts_with(b"1"))
}

pub(crate) struct BuiltProgram {
    pub handle: cl::Program,
    /// What is known only when it is built from source: its trampoline, or the parameters of hand-written kernels.
    pub notes: Vec<u8>,
    /// Its entry, while the cache lacks its binary.
    unsaved: Mutex<Option<Unsaved>>,
    saves_when_dropped: bool,
}

struct Unsaved {
    cache: BuildCache,
    entry: StoredProgram,
}

impl BuiltProgram {
    fn new(handle: cl::Program, entry: StoredProgram, cache: Option<&BuildCache>) -> Self {
        let notes = entry.notes.clone();
        let unsaved = match cache {
            Some(cache) if entry.binary.is_empty() => Some(Unsaved { cache: cache.clone(), entry }),
            _ => None,
        };
        Self { handle, notes, unsaved: Mutex::new(unsaved), saves_when_dropped: false }
    }

    /// Writes its binary to the cache, if that is still to do.
    pub fn save_binary(&self) {
        if let Some(Unsaved { cache, entry }) = self.unsaved.lock().take() {
            cache.store_program(entry, || self.handle.binary());
        }
    }

    /// Writes its source alone to the cache.
    fn save_source(&self) {
        if let Some(Unsaved { cache, entry }) = &*self.unsaved.lock() {
            cache.store_program(entry.clone(), || Ok(Vec::new()));
        }
    }
}

impl Drop for BuiltProgram {
    fn drop(&mut self) {
        if self.saves_when_dropped {
            self.save_binary();
        }
    }
}

impl Context {
    /// Loads or builds hand-written source. `note` asks a fresh build for whatever must be cached beside the binary.
    pub fn build_module(
        &self,
        source: &Source,
        note: impl FnOnce(&cl::Program) -> Result<Vec<u8>>,
    ) -> Result<Arc<BuiltProgram>> {
        self.check()?;
        if let Some(program) = self.load_program(self.key(source).digest()) {
            return Ok(Arc::new(program));
        }
        self.build_program(source, note).map(Arc::new)
    }

    /// Writes a new program to the cache, or sees to it that that is done later.
    fn save(&self, program: &mut BuiltProgram) {
        if !self.has_defect(Defect::BinaryCompilesAgain) {
            program.save_binary();
        } else if pocl_keeps_its_builds() {
            program.save_source();
        } else {
            // Only a binary can spare the next process its build. Asking for it at the end delays no launch.
            program.saves_when_dropped = true;
        }
    }

    /// All that a build of some source depends on.
    pub(super) fn key(&self, source: &Source) -> Key {
        let mut options = source.options.to_owned();
        if self.has_defect(Defect::MisreadsOptimizedCode) {
            options.push_str(" -cl-opt-disable");
        }
        Key { compiler: self.builder.compiler.clone(), options, text: source.text.to_owned() }
    }

    /// Loads a program from the cache, unless it is not there or the driver refuses it.
    pub(super) fn load_program(&self, digest: Digest) -> Option<BuiltProgram> {
        let start = Instant::now();
        let cache = self.builder.cache.as_ref()?;
        let entry = cache.load_program(digest)?;
        let handle = if entry.binary.is_empty() {
            self.handle.program_from_source(&c_string(&entry.key.text, "the source").ok()?)
        } else {
            self.handle.program_from_binary(self.device, &entry.binary)
        };
        let handle = handle.ok()?;
        handle.build(self.device, &c_string(&entry.key.options, "the build options").ok()?).ok()?;

        let mut stats = self.builder.stats.lock();
        stats.from_cache += 1;
        stats.time += start.elapsed();
        Some(BuiltProgram::new(handle, entry, Some(cache)))
    }

    /// Builds a program from source, and saves it.
    pub(super) fn build_program(
        &self,
        source: &Source,
        note: impl FnOnce(&cl::Program) -> Result<Vec<u8>>,
    ) -> Result<BuiltProgram> {
        let start = Instant::now();
        let mut key = self.key(source);
        let mut cache = self.builder.cache.as_ref();
        if source.may_read_files() {
            cache = None;
            // A driver's own cache may not see a header change either (`Defect::CacheIgnoresHeaders`).
            key.text += &format!("\n// {:?}\n", SystemTime::now());
        }
        let handle = self.compile(source.name, &key)?;
        let title = format!("{} for {}", source.name, self.traits.name);
        let entry = StoredProgram { title, key, notes: note(&handle)?, binary: Vec::new() };

        let elapsed = start.elapsed();
        let mut program = BuiltProgram::new(handle, entry, cache);
        self.save(&mut program);

        let mut stats = self.builder.stats.lock();
        stats.from_source += 1;
        stats.time += elapsed;
        Ok(program)
    }

    fn compile(&self, name: &str, key: &Key) -> Result<cl::Program> {
        const REFUSALS: [i32; 3] = [CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS, CL_COMPILER_NOT_AVAILABLE];
        let options = c_string(&key.options, "the build options")?;
        let program = self.handle.program_from_source(&c_string(&key.text, "the source")?)?;
        match program.build(self.device, &options) {
            Ok(()) => Ok(program),
            Err(error @ Error::Driver { code, .. }) if REFUSALS.contains(&code) => {
                let log = match program.log(self.device) {
                    Ok(log) if !log.is_empty() => log,
                    _ => error.to_string(),
                };
                Err(Error::Build { name: name.into(), device: self.traits.name.clone(), log })
            }
            Err(error) => Err(self.classify(error)),
        }
    }
}
