//! Imports the output of the `clinfo` tool: its default format, `--raw`, `--json`, and AMD's own tool.

mod json;
mod keys;
mod lines;
mod value;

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
    platform_count: Option<u64>,
    sections: Vec<Section>,
    notes: Vec<String>,
}

/// One platform's part of a run.
struct Section {
    index: usize,
    name: Option<String>,
    device_count: Option<u64>,
    devices: Vec<Facts>,
}

/// The devices in the output of `clinfo`, which may stand among other text, such as a bug report.
#[derive(Clone, Debug, PartialEq)]
pub struct Dump {
    devices: Vec<Listing>,
    incomplete: Vec<(DeviceIndex, Undescribed)>,
    notes: Vec<String>,
}

/// Why a dump gives no target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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

impl Dump {
    /// Reads a dump. It is an error if no device in it is complete; nothing missing is ever made up.
    pub fn parse(text: &str) -> Result<Self, DumpError> {
        if text.len() > MAX_BYTES {
            return Err(DumpError::TooLarge { what: "bytes", limit: MAX_BYTES });
        }
        if text.matches('\n').count().max(text.matches('\r').count()) > MAX_LINES {
            return Err(DumpError::TooLarge { what: "lines", limit: MAX_LINES });
        }
        let runs = json::read(text).into_iter().chain(lines::read(text));
        let (mut dumps, mut failure) = (Vec::new(), DumpError::Unrecognized);
        for run in runs {
            match Self::describe(run) {
                Ok(dump) => dumps.push(dump),
                Err(error) if failure == DumpError::Unrecognized => failure = error,
                Err(_) => {}
            }
        }
        let count = dumps.len();
        let mut first = dumps.into_iter().next().ok_or(failure)?;
        if count > 1 {
            first.notes.push(format!("the text holds {count} dumps; the first was read"));
        }
        Ok(first)
    }

    fn describe(run: Run) -> Result<Self, DumpError> {
        let Run { platform_count, sections, notes } = run;
        if sections.len().max(sections.iter().map(|section| section.devices.len()).sum()) > MAX_DEVICES {
            return Err(DumpError::TooLarge { what: "devices or platforms", limit: MAX_DEVICES });
        }
        let mut dump = Self { devices: Vec::new(), incomplete: Vec::new(), notes };
        if let Some(count) = platform_count.filter(|&count| count > sections.len() as u64) {
            dump.notes
                .push(format!("the dump announces {count} platform(s) but shows the devices of {}", sections.len()));
        }
        let mut roll = Roll::default();
        for section in &sections {
            dump.add(section, &mut roll);
        }
        if !dump.devices.is_empty() {
            return Ok(dump);
        }
        Err(match (dump.incomplete.into_iter().next(), platform_count) {
            (Some((index, cause)), _) => DumpError::Incomplete { index, cause },
            _ if !dump.notes.is_empty() => DumpError::NoDevice(dump.notes.join("; ")),
            (_, Some(0)) => DumpError::NoDevice("the machine had no OpenCL platform".into()),
            (_, Some(_)) => DumpError::NoDevice("the machine's platforms had none".into()),
            (_, None) => DumpError::Unrecognized,
        })
    }

    fn add(&mut self, section: &Section, roll: &mut Roll) {
        let (platform, shown) = (section.index, section.devices.len());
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
    pub fn default_device(&self) -> (Listing, String) {
        let choice = Preferences::default().choose(&self.devices, &Requirements::default()).ok();
        let chosen = choice.and_then(|choice| Some((choice.device?, choice.reason)));
        chosen.unwrap_or_else(|| (self.devices[0].clone(), "it is the first, and all would be refused".into()))
    }
}
