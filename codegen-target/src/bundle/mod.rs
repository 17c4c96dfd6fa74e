//! Programs compiled ahead of time.

mod bindings;
mod format;

use cltailor_clinfo::Target;

pub use format::BundleError;

use crate::{Diagnostic, Options, Program, SpecializeError, specialize};

/// A program with its options and schedules for some targets, as bytes to ship. It runs on any device.
///
/// It holds no OpenCL C. The code is made from the checked IR whenever an entry is loaded, so a bundle needs no trust,
/// and gains from every later release of the generator.
///
/// Making one needs no driver, and the same inputs give the same bytes.
///
/// ```
/// use cltailor_clinfo::Target;
/// use cltailor_codegen_target::{Bundle, Options};
///
/// let mut bundle = Bundle::new("sum.kir", "entry sum(x: f32[n]) -> (s: f32) { reduce(+) i in 0..n { x[i] } }")?;
/// let h100 = Target::resolve("nvidia-h100", None)?.target;
/// bundle.add("sum", &h100, &Options::default())?;
///
/// let shipped = Bundle::from_bytes(&bundle.to_bytes())?;
/// assert!(shipped.targets("sum").eq([&h100]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bundle {
    file_name: String,
    text: String,
    program: Program,
    builds: Vec<Build>,
}

/// One entry, for one target.
#[derive(Clone, Debug)]
struct Build {
    entry: String,
    target: Target,
    options: Options,
}

impl Bundle {
    /// A bundle with no targets yet. Messages and profiles call the text by `file_name`.
    ///
    /// For a program from the builder, the text is its `to_string()`.
    pub fn new(file_name: &str, text: &str) -> Result<Self, Diagnostic> {
        let program = Program::parse_named(file_name, text)?;
        Ok(Self { file_name: file_name.into(), text: text.into(), program, builds: Vec::new() })
    }

    /// Keeps an entry's options for a target, in place of any earlier ones. It fails if the target cannot run the entry
    /// with them.
    ///
    /// Tuned schedules go in `options`. They serve only this target.
    pub fn add(&mut self, entry: &str, target: &Target, options: &Options) -> Result<(), SpecializeError> {
        specialize(&self.program, Some(entry), target, options)?;
        self.builds.retain(|build| build.entry != entry || build.target != *target);
        self.builds.push(Build { entry: entry.into(), target: target.clone(), options: options.clone() });
        Ok(())
    }

    /// Adds every entry, with the same options.
    pub fn add_all(&mut self, target: &Target, options: &Options) -> Result<(), SpecializeError> {
        self.program.clone().signatures().try_for_each(|entry| self.add(&entry.name, target, options))
    }

    /// Its program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The targets that an entry was added for.
    pub fn targets(&self, entry: &str) -> impl Iterator<Item = &Target> {
        self.builds_of(entry).map(|build| &build.target)
    }

    /// The options for an entry on a device.
    ///
    /// They are those of the target that describes it: one with the same name and driver. An unforeseen device gets
    /// those of the first target, without its schedules.
    pub fn options(&self, entry: &str, device: Option<&Target>) -> Options {
        if let Some(build) = device.and_then(|device| self.build_for(entry, device)) {
            return build.options.clone();
        }
        match self.builds_of(entry).next() {
            Some(first) => Options { schedules: [].into(), tuned: Vec::new(), ..first.options.clone() },
            None => Options::default(),
        }
    }

    fn builds_of(&self, entry: &str) -> impl Iterator<Item = &Build> {
        self.builds.iter().filter(move |build| build.entry == entry)
    }

    /// A driver's version and the size of memory may differ, but nothing that could make a schedule illegal.
    fn build_for(&self, entry: &str, device: &Target) -> Option<&Build> {
        let numbers = |t: &Target| (t.is_big_endian(), t.address_bits(), t.group_limit(), t.local_mem_bytes());
        let features = |t: &Target| (t.kind(), t.derived.driver, t.has_fp64(), t.has_int64());
        let describes =
            |t: &Target| t.name() == device.name() && numbers(t) == numbers(device) && features(t) == features(device);
        self.builds_of(entry).filter(|build| describes(&build.target)).min_by_key(|build| build.target != *device)
    }
}
