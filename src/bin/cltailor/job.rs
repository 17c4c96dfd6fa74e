//! What the subcommands that call an entry share: its arguments, its device and its code.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use cltailor::clinfo::Target;
use cltailor::codegen::{HostValue, Options, Program, Signature};
use cltailor::runtime::{Device, Entry, OpenOptions, Results, TuningFile};

use crate::arguments::{self, Assignment};
use crate::placement::Placement;
use crate::results::{Saving, replace_file};
use crate::say;
use crate::source::Source;

#[derive(clap::Args)]
#[group(skip)]
pub struct Call {
    #[command(flatten)]
    pub source: Source,
    /// name=2.5, name=[1,2,3], name=@data.npy or name=@photo.png
    #[arg(value_name = "ARG")]
    arguments: Vec<Assignment>,
    #[command(flatten)]
    placement: Placement,
}

/// A call whose results are wanted.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    call: Call,
    #[command(flatten)]
    pub saving: Saving,
    #[command(flatten)]
    pub profiling: Profiling,
}

/// An entry and an open device, with no code made yet.
pub struct Job {
    pub program: Program,
    pub signature: Signature,
    pub device: Device,
    /// The target, if it is not the device's own.
    pub target: Option<Target>,
    pub options: Options,
}

impl Args {
    pub fn open(&self) -> Result<(Job, Vec<HostValue>)> {
        let (job, values) = self.call.open(self.call.source.tuning()?)?;
        self.saving.prepare(&job.signature)?;
        Ok((job, values))
    }
}

impl Call {
    /// Checks all that the user gave, and opens the device. Gives the arguments too, in the order of the parameters.
    pub fn open(&self, tuning: Option<TuningFile>) -> Result<(Job, Vec<HostValue>)> {
        let bundle = self.source.open()?;
        let (program, signature) = (bundle.program(), self.source.entry(&bundle)?);
        let target = self.placement.target()?;
        let options = self.source.options(&bundle, signature, target.as_ref())?;
        let values = arguments::read(signature, &self.arguments, &options.fixed)?;

        let choice = self.placement.choose(program, signature, &options)?;
        ensure!(target.is_none() || choice.device.is_some(), "--target needs an OpenCL device: {}", choice.reason);
        if choice.is_fallback {
            say(format_args!("warning: using the reference evaluator, as {}", choice.reason));
        }
        let device = OpenOptions { tuning, ..OpenOptions::default() }.open_choice(&choice)?;
        let options = self.source.options(&bundle, signature, target.as_ref().or(device.target()))?;
        Ok((Job { program: program.clone(), signature: signature.clone(), device, target, options }, values))
    }
}

impl Job {
    /// Generates the code. Kernels are built by the first call.
    pub fn load(&self) -> Result<Entry> {
        let entry = Some(self.signature.name.as_str());
        Ok(match &self.target {
            Some(target) => self.device.load_as(target, &self.program, entry, &self.options)?,
            None => self.device.load(&self.program, entry, &self.options)?,
        })
    }

    /// Names the entry, the device and the variants that ran.
    pub fn describe(&self, results: &Results) -> String {
        let target = self.target.as_ref().map_or(String::new(), |target| format!(", made for {}", target.name()));
        let variants = results.variants().map(|(launch, variant)| format!("\n  {launch}: {variant}"));
        format!("`{}` on {}{target}{}", self.signature.name, self.device.name(), String::from_iter(variants))
    }
}

pub fn report_warnings(results: &Results) {
    results.warnings().for_each(|warning| say(format_args!("warning: {warning}")));
}

#[derive(clap::Args)]
pub struct Profiling {
    /// Print the time of each kernel
    #[arg(long)]
    profile: bool,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl Profiling {
    pub fn is_wanted(&self) -> bool {
        self.profile || self.trace.is_some()
    }

    /// Reports the commands that the device has timed.
    pub fn report(&self, device: &Device, out: &mut dyn Write) -> Result<()> {
        let profile = device.take_profile()?;
        if self.profile {
            writeln!(out, "{}", profile.to_string().trim_end())?;
        }
        self.trace.iter().try_for_each(|path| replace_file(path, |file| Ok(profile.write_trace(file)?)))
    }
}
