//! Turns what a user calls a target (a file, a catalog name or a selector) into one.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{ChoiceError, DeviceIndex, Dump, DumpError, SnapshotError, Target, dump};

/// A target, and what the user should be told about how it was found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resolved {
    /// The target.
    pub target: Target,
    /// Which of a dump's devices was taken, and what the dump lacks.
    pub notes: Vec<String>,
}

impl From<Target> for Resolved {
    fn from(target: Target) -> Self {
        Self { target, notes: Vec::new() }
    }
}

/// Why a text, a file or a name gives no target.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// A file is at fault.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<TargetError>,
    },
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The snapshot is wrong.
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    /// The dump is wrong.
    #[error(transparent)]
    Dump(#[from] DumpError),
    /// The text is neither.
    #[error("it is neither a snapshot nor the output of `clinfo`, `clinfo --raw` or `clinfo --json`")]
    Unrecognized,
    /// An index was given for something that is one device.
    #[error("index {0} picks from a dump of several devices, and this target is a single device")]
    NeedlessIndex(DeviceIndex),
    /// The name is no file, catalog name or device.
    #[error("`{name}` is not a file or a name in the catalog (`cltailor target list`){}", devices.as_ref().map_or(String::new(), |error| format!(", and {error}")))]
    Unknown {
        /// What was asked for.
        name: String,
        /// Why it is no device either, if devices were looked at.
        devices: Option<Box<ChoiceError>>,
    },
    /// The name stands for the reference evaluator.
    #[error("`host` is the reference evaluator, which has no target; name a device, a file or a catalog entry")]
    Host,
}

crate::debug_as_display!(TargetError);

impl Target {
    /// Reads a snapshot or the output of `clinfo`. From a dump, `index` picks; without it the default rule does.
    pub fn import(text: &str, index: Option<DeviceIndex>) -> Result<Resolved, TargetError> {
        let is_snapshot = text.lines().any(|line| line.trim_start().starts_with("[device]"));
        match (!is_snapshot).then(|| Dump::parse(text)) {
            Some(Ok(dump)) => from_dump(&dump, index),
            Some(Err(DumpError::Unrecognized)) if !has_format_key(text) => Err(TargetError::Unrecognized),
            Some(Err(DumpError::Unrecognized)) | None => single(Self::from_toml(&unfenced(text))?.into(), index),
            Some(Err(error)) => Err(error.into()),
        }
    }

    /// Reads a file as [`Self::import`] reads a text. No driver is loaded.
    pub fn load(path: impl AsRef<Path>, index: Option<DeviceIndex>) -> Result<Resolved, TargetError> {
        let read = |path| {
            let mut bytes = Vec::new();
            File::open(path)?.take(dump::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() > dump::MAX_BYTES {
                return Err(DumpError::TooLarge { what: "bytes", limit: dump::MAX_BYTES }.into());
            }
            Self::import(&encoding_rs::UTF_8.decode(&bytes).0, index)
        };
        read(path.as_ref()).map_err(|cause| TargetError::File { path: path.as_ref().into(), cause: Box::new(cause) })
    }

    /// The target that `name` stands for: a file, else a catalog name, else (with the feature `opencl`) a device
    /// selector. Only a selector loads a driver.
    pub fn resolve(name: &str, index: Option<DeviceIndex>) -> Result<Resolved, TargetError> {
        let path = Path::new(name);
        let is_file = path.exists() && !path.is_dir();
        // Device names may hold dots and slashes ("Navi 14 [Radeon RX 5500/5500M]"), but only among spaces.
        let is_path = name.contains(['/', '\\']) && !name.contains(' ')
            || path
                .extension()
                .is_some_and(|ending| ["toml", "txt", "json", "log", "md"].iter().any(|known| ending == *known));
        if is_file || is_path {
            return Self::load(path, index);
        }
        single(Self::from_catalog(name).map_or_else(|| selected(name), |target| Ok(target.into()))?, index)
    }
}

#[cfg(feature = "opencl")]
fn selected(name: &str) -> Result<Resolved, TargetError> {
    let unknown = |error| TargetError::Unknown { name: name.into(), devices: Some(Box::new(error)) };
    let selector = crate::Selector::from(name);
    let device = match crate::choose(Some(&selector), &crate::Requirements::default()) {
        Ok(choice) => choice.device.ok_or(TargetError::Host)?,
        // A device that is never opened can still be described, as for a bug report.
        Err(refusal @ ChoiceError::Unusable { .. }) => {
            let inventory = crate::Inventory::shared().map_err(|_| unknown(refusal))?;
            selector.require(inventory.devices()).map_err(unknown)?[0].clone()
        }
        Err(error) => return Err(unknown(error)),
    };
    Ok(Resolved::from(&device))
}

/// The device's whole description; if the driver will not list its image formats, a note says so.
#[cfg(feature = "opencl")]
impl From<&crate::Device> for Resolved {
    fn from(device: &crate::Device) -> Self {
        device.full_target().map(Self::from).unwrap_or_else(|error| Self {
            target: device.target().clone(),
            notes: vec![format!("the image formats of {} are unknown: {error}", device.index())],
        })
    }
}

#[cfg(not(feature = "opencl"))]
fn selected(name: &str) -> Result<Resolved, TargetError> {
    Err(TargetError::Unknown { name: name.into(), devices: None })
}

fn single(resolved: Resolved, index: Option<DeviceIndex>) -> Result<Resolved, TargetError> {
    index.map_or(Ok(resolved), |index| Err(TargetError::NeedlessIndex(index)))
}

fn from_dump(dump: &Dump, index: Option<DeviceIndex>) -> Result<Resolved, TargetError> {
    let mut notes = dump.notes().to_vec();
    if let Some(index) = index {
        return Ok(Resolved { target: dump.target(index)?.clone(), notes });
    }
    let (listing, reason) = dump.default_device();
    if dump.devices().len() > 1 {
        notes.push(format!("of the dump's {} devices, {listing} is the default: {reason}", dump.devices().len()));
    }
    Ok(Resolved { target: listing.target, notes })
}

fn has_format_key(text: &str) -> bool {
    text.lines().any(|line| line.split_once('=').is_some_and(|(key, _)| key.trim() == "format"))
}

/// The Markdown code block that holds the snapshot, if there is one, with its line numbers kept.
fn unfenced(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let is_fence = |line: &&str| line.trim_start().starts_with("```");
    let table = lines.iter().position(|line| line.trim_start().starts_with("[device]")).unwrap_or(0);
    let Some(start) = lines[..table].iter().rposition(is_fence) else { return text.into() };
    let block: Vec<&str> = lines[start + 1..].iter().copied().take_while(|line| !is_fence(line)).collect();
    "\n".repeat(start + 1) + &block.join("\n")
}
