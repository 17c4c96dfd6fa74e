//! What the user has asked to be remembered: switches and scores.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Draft;

const FILE: &str = "settings.toml";
const FORMAT: u32 = 1;

/// The user's config folder for cltailor: `CLTAILOR_CONFIG`, or the platform's usual place. It may not exist yet.
pub fn config_dir() -> Option<PathBuf> {
    let chosen = std::env::var_os("CLTAILOR_CONFIG").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::config_dir()?.join("cltailor")))
}

/// Switches and scores, keyed by each device's [identity](crate::Listing::identity).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    format: u32,
    opencl: Option<bool>,
    #[serde(default)]
    devices: BTreeMap<String, DeviceSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceSettings {
    enabled: Option<bool>,
    score: Option<f64>,
}

/// Why settings cannot be read or saved.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("settings in {}: {message}", path.display())]
pub struct SettingsError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong.
    pub message: String,
}

crate::debug_as_display!(SettingsError);

impl SettingsError {
    fn new(dir: &Path, cause: impl ToString) -> Self {
        Self { path: dir.join(FILE), message: cause.to_string().trim_end().into() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Settings {
    pub(super) const EMPTY: Self = Self { format: FORMAT, opencl: None, devices: BTreeMap::new() };

    /// Reads the user's settings. With no folder or no file, nothing is set.
    pub fn load() -> Result<Self, SettingsError> {
        config_dir().map_or(Ok(Self::EMPTY), |dir| Self::load_from(&dir))
    }

    /// Reads the settings in a folder.
    pub fn load_from(dir: &Path) -> Result<Self, SettingsError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let text = match fs::read_to_string(dir.join(FILE)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => String::new(),
            read => read.map_err(|error| SettingsError::new(dir, error))?,
        };
        match toml::from_str(&text) {
            _ if text.trim().is_empty() => Ok(Self::EMPTY),
            Ok(Header { format }) if format != FORMAT => Err(SettingsError::new(
                dir,
                format!("the file has format {format}; this release reads format {FORMAT}"),
            )),
            _ => toml::from_str(&text).map_err(|error| SettingsError::new(dir, error)),
        }
    }

    /// Changes the user's settings and saves them.
    pub fn update(change: impl FnOnce(&mut Self)) -> Result<(), SettingsError> {
        let homeless = || SettingsError::new(Path::new(""), "there is no config folder; set CLTAILOR_CONFIG");
        Self::update_in(&config_dir().ok_or_else(homeless)?, change)
    }

    /// Changes the settings in a folder. Concurrent changes are all kept, and an unreadable file is left as it is.
    pub fn update_in(dir: &Path, change: impl FnOnce(&mut Self)) -> Result<(), SettingsError> {
        let failed = |error: std::io::Error| SettingsError::new(dir, error);
        fs::create_dir_all(dir).map_err(failed)?;
        // The system drops the lock with its process, so a killed writer blocks nobody.
        let lock = File::create(dir.join("settings.lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut settings = Self::load_from(dir)?;
        change(&mut settings);
        let text = toml::to_string(&settings).map_err(|error| SettingsError::new(dir, error))?;
        let mut draft = Draft::new(&dir.join(FILE)).map_err(failed)?;
        draft.write_all(text.as_bytes()).and_then(|()| draft.file().sync_all()).map_err(failed)?;
        draft.commit().map_err(failed)
    }

    /// Whether OpenCL as a whole was switched on or off.
    pub fn opencl_enabled(&self) -> Option<bool> {
        self.opencl
    }

    /// Switches OpenCL as a whole.
    pub fn set_opencl_enabled(&mut self, enabled: bool) {
        self.opencl = Some(enabled);
    }

    /// Whether a device was switched on or off.
    pub fn enabled(&self, identity: &str) -> Option<bool> {
        self.devices.get(identity)?.enabled
    }

    pub(super) fn enables_any(&self) -> bool {
        self.devices.values().any(|device| device.enabled == Some(true))
    }

    /// Lets a device be the default, or not.
    pub fn set_enabled(&mut self, identity: &str, enabled: bool) {
        self.devices.entry(identity.into()).or_default().enabled = Some(enabled);
    }

    /// A device's benchmark score. Higher is better, and 0 means that the benchmark failed.
    pub fn score(&self, identity: &str) -> Option<f64> {
        self.devices.get(identity)?.score.filter(|score| score.is_finite())
    }

    /// Records a device's benchmark score.
    pub fn set_score(&mut self, identity: &str, score: f64) {
        self.devices.entry(identity.into()).or_default().score = Some(score);
    }
}
