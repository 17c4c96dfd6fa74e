//! Where candidates are built, checked and timed: an opening of the device that only the tuner uses.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use cltailor_clinfo::Target;
use cltailor_codegen_target::plan::Plan;
use cltailor_codegen_target::{HostValue, Options, Program, Table, Tuned, specialize};

use super::compare::differences;
use super::race::{Length, Race};
use crate::{Argument, CommandKind, Device, Entry, Error, OpenOptions, Result, Results, Value};

pub(super) type Schedules = BTreeMap<String, Table>;

/// What is tuned.
pub(super) struct Subject<'a> {
    pub device: &'a Device,
    pub program: &'a Program,
    pub entry: &'a str,
    pub target: &'a Target,
    pub options: &'a Options,
    pub args: &'a [Argument<'a>],
}

impl Subject<'_> {
    /// The plan with no other tuning than this.
    pub fn plan(&self, tuned: &Tuned) -> Result<Plan> {
        let tuned = vec![tuned.clone()];
        Ok(specialize(self.program, Some(self.entry), self.target, &Options { tuned, ..self.options.clone() })?)
    }
}

/// The part that one launch has in a call with the default schedules.
pub(super) struct Share {
    pub launch: String,
    /// The variant that ran.
    pub variant: String,
    pub seconds: f64,
}

pub(super) struct Workshop {
    args: Vec<Value>,
    pub default: Entry,
    /// The default's results, each with how many of its scalars differ from run to run.
    expected: Vec<(HostValue, usize)>,
}

impl Workshop {
    pub fn open(subject: &Subject) -> Result<Self> {
        let context = &subject.device.opencl("tuning")?.context;
        // With no cache, the losers leave nothing behind.
        let opening = OpenOptions {
            device_loops_from: context.traits.fewest_taped,
            cache: None,
            tuning: None,
            strict: false,
            memory_limit: Some(context.traits.memory_bytes),
            launch_limit: context.traits.launch_limit,
            share_host_memory: !context.traits.is_discrete,
        };
        let device = opening.open_device(&context.info)?;
        let default = device.entry(subject.plan(&Tuned::default())?)?;
        let args = default.copy_arguments(subject.args)?;
        let mut workshop = Self { args, default, expected: Vec::new() };
        let [first, second] = [(); 2].map(|()| workshop.call(&workshop.default)?.to_host());
        let varying = |(first, second)| {
            let count = differences(&first, &second).unwrap_or(0);
            (first, count)
        };
        workshop.expected = first?.into_iter().zip(second?).map(varying).collect();
        Ok(workshop)
    }

    pub fn device(&self) -> &Device {
        self.default.device()
    }

    pub fn args(&self) -> Vec<Argument<'_>> {
        self.args.iter().map(Argument::from).collect()
    }

    pub fn call(&self, entry: &Entry) -> Result<Results> {
        entry.call(&self.args())
    }

    pub fn time(&self, entry: &Entry) -> Result<Duration> {
        let (args, start) = (self.args(), Instant::now());
        entry.call(&args).map(|_| start.elapsed())
    }

    pub fn race(&self, holder: &Entry, challenger: &Entry, length: Length) -> Result<Race> {
        Race::run(length, |side| self.time([holder, challenger][side]))
    }

    /// The launches that a call runs.
    pub fn launches_run(&self, entry: &Entry) -> Result<BTreeSet<String>> {
        Ok(self.call(entry)?.variants().map(|(launch, _)| launch.into()).collect())
    }

    /// The share of each launch that runs, the largest first.
    pub fn launches(&self, entry: &Entry) -> Result<Vec<Share>> {
        self.device().set_profiling(true);
        let results = self.call(entry);
        self.device().set_profiling(false);
        let (results, profile) = (results?, self.device().take_profile()?);
        let mut launches = Vec::new();
        for (launch, variant) in BTreeMap::from_iter(results.variants()) {
            let own =
                profile.stats.iter().filter(|it| it.subject.kind == CommandKind::Kernel && *it.subject.name == *launch);
            // A driver that gives no times leaves the shares equal.
            let time = own.map(|stats| stats.total).sum::<Duration>().max(Duration::from_nanos(1));
            launches.push(Share { launch: launch.into(), variant: variant.into(), seconds: time.as_secs_f64() });
        }
        launches.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Ok(launches)
    }

    /// Loads a plan, and says what is wrong if it does not run these schedules to the default's results.
    pub fn admit(&self, plan: Plan, schedules: &Schedules) -> Result<Entry> {
        let entry = self.device().entry(plan)?;
        self.spoil_pool()?;
        let results = self.call(&entry)?;
        if !schedules.keys().all(|launch| results.variants().any(|ran| ran == (launch, Tuned::VARIANT))) {
            let why = results.warnings().next().unwrap_or("it does not take these sizes, or the driver refuses it");
            return Err(Error::Unsupported(why.into()));
        }
        for ((name, actual), (expected, varying)) in results.iter().zip(&self.expected) {
            match differences(expected, &actual.to_host()?) {
                Some(count) if count <= 2 * varying => {}
                Some(count) => {
                    return Err(Error::Invalid(format!("{count} values of `{name}` differ from the default's")));
                }
                None => return Err(Error::Invalid(format!("the shape of `{name}` differs from the default's"))),
            }
        }
        Ok(entry)
    }

    /// Keeps a candidate from passing on right results that an earlier call left in the pool's memory.
    fn spoil_pool(&self) -> Result<()> {
        self.device().empty_pool();
        let arrays = self.expected.iter().filter_map(|(value, _)| value.as_array());
        let spoiled = arrays.map(|array| self.device().filled(&[array.bytes().len()], 0x7bu8));
        spoiled.collect::<Result<Vec<_>>>().map(drop)
    }
}
