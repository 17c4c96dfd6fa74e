//! The tuner: measures schedules on a device, and remembers those that beat the defaults.

mod compare;
mod file;
mod race;
mod search;
mod workshop;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use cltailor_clinfo::Target;
use cltailor_codegen_target::{Options, Program, SizeClass, Table, Tuned};

use file::Key;
pub use file::TuningFile;
use search::Search;
use workshop::{Schedules, Subject, Workshop};

use crate::{Argument, Device, Error, Result};

/// How to tune.
#[derive(Clone, Debug)]
pub struct TuneOptions {
    /// About how long to take. A build or a measurement that has begun is finished.
    pub budget: Duration,
    /// Tunes the code made for another target, which [`Device::load_as`] loads.
    pub target: Option<Target>,
}

impl Default for TuneOptions {
    fn default() -> Self {
        Self { budget: Duration::from_secs(30), target: None }
    }
}

/// How a candidate differs from the best before it.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// A launch has this table. Its first is the one that the search starts from.
    Table(&'a Table),
    /// The call takes a [form](cltailor_codegen_target::plan::Plan::forms), or avoids it.
    Form {
        /// Which of the two.
        is_taken: bool,
    },
}

/// One candidate that was tried.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Trial<'a> {
    /// The name of the launch or the form.
    pub launch: &'a str,
    /// What was tried for it.
    pub change: Change<'a>,
    /// The time of a whole call with it, or why it was dismissed.
    pub outcome: Result<Duration, &'a Error>,
    /// That time as a multiple of the best before it, measured in turns. NaN if it was dismissed.
    pub ratio: f64,
    /// Whether it is now the best.
    pub is_best: bool,
}

/// How far the tuner has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The time since it began.
    pub elapsed: Duration,
    /// How many candidates it has tried.
    pub tried: usize,
    /// The latest.
    pub trial: Trial<'a>,
}

/// What the tuner found.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The schedules and forms to use, and their sizes. There are none if nothing clearly beat the defaults.
    pub tuned: Tuned,
    /// The time of a call with the default schedules.
    pub default_time: Duration,
    /// The time with the tuned ones.
    pub tuned_time: Duration,
    /// How many candidates were tried.
    pub tried: usize,
    key: Key,
    /// Whether what was stored for these sizes proved wrong, or slower than the default.
    discards_stored: bool,
    /// What was stored for launches that were pinned. It stays as it is.
    shadowed: Schedules,
}

impl Tuning {
    /// How many times faster a call is.
    pub fn speedup(&self) -> f64 {
        self.default_time.div_duration_f64(self.tuned_time)
    }
}

impl Device {
    /// Searches for faster schedules of an entry with arguments like these, and saves them in the device's
    /// [tuning file](crate::OpenOptions::tuning), if it has one. Entries that are loaded afterwards use them.
    ///
    /// It goes on from what is stored for these sizes, and leaves pinned launches alone. It works in an opening of its
    /// own, with a copy of the arguments. `progress` hears of each candidate, and may end the search early.
    pub fn tune(
        &self,
        program: &Program,
        entry: Option<&str>,
        options: &Options,
        args: &[Argument],
        how: &TuneOptions,
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Tuning> {
        let (start, context) = (Instant::now(), &self.opencl("tuning")?.context);
        let own = context.info.target();
        let target =
            &how.target.as_ref().map_or(Ok(own.clone()), |target| self.adapt(target, program, entry, options))?;
        let options = &self.with_tuning(program, entry, target, options)?;
        let subject = Subject { device: self, program, entry: &program.signature(entry)?.name, target, options, args };
        context.tuning.iter().try_for_each(TuningFile::check_writable)?;
        let workshop = Workshop::open(&subject)?;

        let names = program.size_names(entry)?;
        let integers = workshop.default.integers(&workshop.args())?;
        let sizes = SizeClass::around(integers.into_iter().filter(|(name, _)| names.contains(name)));
        let stored = options.tuned.iter().find(|tuned| tuned.sizes == sizes).cloned().unwrap_or_default();
        let (shadowed, schedules) =
            stored.schedules.into_iter().partition(|(launch, _)| options.schedules.contains_key(launch));
        let stored = Tuned { sizes: SizeClass::default(), schedules, forms: stored.forms };
        let found = Search::run(&subject, (start, how.budget), workshop, &stored, &mut progress)?;
        let tuning = Tuning {
            tuned: Tuned { sizes, ..found.tuned },
            default_time: found.times[0],
            tuned_time: found.times[1],
            tried: found.tried,
            key: Key::new(program, subject.entry, options, target, own),
            shadowed,
            discards_stored: found.discards_stored,
        };
        context.tuning.iter().try_for_each(|file| file.save(&tuning))?;
        Ok(tuning)
    }
}
