//! Imports the output of the `clinfo` tool: its default format, `--raw`, `--json`, and AMD's own tool.

mod json;
mod keys;
mod lines;
mod paste;
mod value;
mod wrap;

use crate::choose::Roll;
use crate::facts::{Facts, Param};
use crate::{DeviceIndex, Listing, Preferences, Requirements, Target, Undescribed};

/// The longest text that is read. A dump of eight GPUs is under 200 KiB.
pub(crate) const MAX_BYTES: usize = 16 << 20;
const MAX_LINES: usize = 250_000;
/// The most devices, and the most platforms, in one dump.
const MAX_DEVICES: usize = 1024;

/// One run of the tool.
#[derive(Default)]
struct Run {
    /// Where it starts in the text, counted from 0.
    first_line: usize,
    platform_count: Option<u64>,
    sections: Vec<Section>,
    notes: Vec<String>,
    /// Why it cannot be read at all.
    refusal: Option<DumpError>,
}

impl Run {
    /// How many platforms the machine had, whether they are shown or not.
    fn platforms(&self) -> usize {
        let announced = self.platform_count.unwrap_or(0).min(MAX_DEVICES as u64) as usize;
        announced.max(self.sections.last().map_or(0, |section| section.index + 1))
    }

    fn is_recognized(&self) -> bool {
        self.platform_count.is_some() || !self.notes.is_empty()
    }
}

/// One platform's part of a run.
struct Section {
    index: usize,
    name: Option<String>,
    device_count: Option<u64>,
    devices: Vec<Facts>,
}

/// The devices in the output of `clinfo`, which may stand among other text, such as a bug report.
///
/// If the text holds several dumps, the platforms of each are numbered on from those of the one before.
#[derive(Clone, Debug, PartialEq)]
pub struct Dump {
    devices: Vec<Listing>,
    /// How many of the devices are those of the first dump that has any.
    first_machine: usize,
    incomplete: Vec<(DeviceIndex, Undescribed)>,
    notes: Vec<String>,
}

/// Why a dump gives no target.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DumpError {
    /// The text is past a limit.
    #[error("the dump has more than {limit} {what}, which is the limit")]
    TooLarge {
        /// What there is too much of.
        what: &'static str,
        /// The limit.
        limit: usize,
    },
    /// The text is something else.
    #[error("it is not the output of `clinfo`, `clinfo --raw` or `clinfo --json` (`clinfo -l` says too little)")]
    Unrecognized,
    /// Its lines are broken in a way that cannot be undone with certainty.
    #[error(
        "line {line} of the dump is wrapped at too narrow a margin to be joined again; save the output of `clinfo` to a file"
    )]
    Wrapped {
        /// One such line, counted from 1.
        line: usize,
    },
    /// There is no device in it. Holds what is known of the cause.
    #[error("the dump describes no device: {0}")]
    NoDevice(String),
    /// A device's part is cut short or damaged.
    #[error("device {index} of the dump is incomplete or damaged: {cause}")]
    Incomplete {
        /// The device.
        index: DeviceIndex,
        /// What is missing or wrong.
        cause: Undescribed,
    },
    /// No device has the index asked for.
    #[error("the dump has no device {index}; it has: {}", candidates.join(", "))]
    NoSuchIndex {
        /// What was asked for.
        index: DeviceIndex,
        /// What there is, and what is missing.
        candidates: Vec<String>,
    },
}

crate::debug_as_display!(DumpError);

impl Dump {
    /// Reads a dump. It is an error if no device in it is complete; nothing missing is ever made up.
    pub fn parse(text: &str) -> Result<Self, DumpError> {
        if text.len() > MAX_BYTES {
            return Err(DumpError::TooLarge { what: "bytes", limit: MAX_BYTES });
        }
        if text.matches('\n').count().max(text.matches('\r').count()) > MAX_LINES {
            return Err(DumpError::TooLarge { what: "lines", limit: MAX_LINES });
        }
        let lines = paste::lines(text);
        let unterminated = !text.trim_end_matches([' ', '\t']).ends_with(['\n', '\r']);
        let mut runs = json::read(&lines);
        runs.extend(lines::read(&lines, unterminated));
        runs.sort_by_key(|run| run.first_line);
        Self::describe(runs)
    }

    fn describe(runs: Vec<Run>) -> Result<Self, DumpError> {
        if let Some(refusal) = runs.iter().find_map(|run| run.refusal.clone()) {
            return Err(refusal);
        }
        // A remark that quotes a heading, or a run that found no platform, takes up no index.
        let (runs, empty_runs): (Vec<Run>, Vec<Run>) = runs.into_iter().partition(|run| !run.sections.is_empty());
        let sections = || runs.iter().flat_map(|run| &run.sections);
        if sections().count().max(sections().map(|section| section.devices.len()).sum()) > MAX_DEVICES {
            return Err(DumpError::TooLarge { what: "devices or platforms", limit: MAX_DEVICES });
        }
        let mut dump = Self { devices: Vec::new(), first_machine: 0, incomplete: Vec::new(), notes: Vec::new() };
        let mut roll = Roll::default();
        let mut first_platform = 0;
        for run in &runs {
            if first_platform > 0 {
                let line = run.first_line + 1;
                dump.notes
                    .push(format!("another dump starts at line {line}; its platforms count from {first_platform}"));
            }
            dump.add_run(run, first_platform, &mut roll);
            first_platform += run.platforms();
        }
        if !dump.devices.is_empty() {
            return Ok(dump);
        }
        let Some(run) = runs.first().or(empty_runs.iter().find(|run| run.is_recognized())) else {
            return Err(DumpError::Unrecognized);
        };
        if runs.is_empty() {
            dump.add_run(run, 0, &mut roll);
        }
        Err(match (dump.incomplete.into_iter().next(), run.platform_count) {
            (Some((index, cause)), _) if run.notes.is_empty() => DumpError::Incomplete { index, cause },
            _ if !dump.notes.is_empty() => DumpError::NoDevice(dump.notes.join("; ")),
            (_, Some(0)) => DumpError::NoDevice("the machine had no OpenCL platform".into()),
            (_, Some(_)) => DumpError::NoDevice("the machine's platforms had none".into()),
            (_, None) => DumpError::Unrecognized,
        })
    }

    fn add_run(&mut self, run: &Run, first_platform: usize, roll: &mut Roll) {
        self.notes.extend_from_slice(&run.notes);
        let shown = run.sections.len();
        if let Some(count) = run.platform_count.filter(|&count| count > shown as u64) {
            self.notes.push(format!("the dump announces {count} platform(s) but shows the devices of {shown}"));
        }
        for section in &run.sections {
            self.add(section, first_platform + section.index, roll);
        }
        if self.first_machine == 0 {
            self.first_machine = self.devices.len();
        }
    }

    fn add(&mut self, section: &Section, platform: usize, roll: &mut Roll) {
        let shown = section.devices.len();
        if let Some(count) = section.device_count.filter(|&count| count > shown as u64) {
            self.notes.push(format!("platform {platform} announces {count} device(s) but shows {shown}"));
        }
        for (device, facts) in section.devices.iter().enumerate() {
            let index = DeviceIndex { platform, device };
            match facts.describe(section.name.as_deref()) {
                Ok(target) => {
                    // Every format prints the extensions last.
                    if !facts.has(Param::Extensions) {
                        self.notes
                            .push(format!("device {index} is cut short; unknown: {}", facts.unanswered().join(", ")));
                    }
                    self.devices.push(roll.list(index, facts.kinds(), target));
                }
                Err(cause) => {
                    self.notes.push(DumpError::Incomplete { index, cause: cause.clone() }.to_string());
                    self.incomplete.push((index, cause));
                }
            }
        }
    }

    /// The complete devices, in OpenCL's own order. There is at least one.
    pub fn devices(&self) -> &[Listing] {
        &self.devices
    }

    /// What is missing from the dump, for the user to see.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The device at an index.
    pub fn target(&self, index: DeviceIndex) -> Result<&Target, DumpError> {
        if let Some((_, cause)) = self.incomplete.iter().find(|(at, _)| *at == index) {
            return Err(DumpError::Incomplete { index, cause: cause.clone() });
        }
        let listing = self.devices.iter().find(|listing| listing.index == index).ok_or_else(|| {
            let notes = self.notes.iter().map(|note| format!("and {note}"));
            DumpError::NoSuchIndex {
                index,
                candidates: self.devices.iter().map(Listing::to_string).chain(notes).collect(),
            }
        })?;
        Ok(&listing.target)
    }

    /// The device that would be that machine's default, and why. This machine's settings play no part.
    ///
    /// Of several dumps, the first that has a device counts.
    pub fn default_device(&self) -> (Listing, String) {
        let choice = Preferences::default().choose(&self.devices[..self.first_machine], &Requirements::default()).ok();
        let chosen = choice.and_then(|choice| Some((choice.device?, choice.reason)));
        chosen.unwrap_or_else(|| (self.devices[0].clone(), "it is the first, and all would be refused".into()))
    }
}
