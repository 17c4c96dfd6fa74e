//! Stored tuning.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use cltailor_clinfo::{Draft, Target};
use cltailor_codegen_target::{Options, Program, SizeClass, Table, Tuned};
use serde::Deserialize;
use toml::Value;

use super::Tuning;
use crate::{Error, Result};

const FORMAT: u32 = 1;

/// What tuning was measured for, apart from sizes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    entry: String,
    program: String,
    device: String,
    driver: String,
}

impl Key {
    /// `device` is what runs the code made for `target`.
    pub fn new(program: &Program, entry: &str, options: &Options, target: &Target, device: &Target) -> Self {
        let fixed = options.fixed.iter().map(|(name, value)| format!("\0{name}={}", value.bits()));
        let text = format!("{program}\0{}{}", options.fast_math, String::from_iter(fixed));
        Self {
            entry: entry.into(),
            program: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes())),
            device: match target.name() == device.name() {
                true => device.name().into(),
                false => format!("{} as {}", device.name(), target.name()),
            },
            driver: device.device.driver_version.clone().unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    entry: String,
    program: String,
    device: String,
    driver: String,
    sizes: SizeClass,
    speedup: Option<f64>,
    schedules: BTreeMap<String, Table>,
}

/// The speedup and the schedules of each key and size class.
type Records = BTreeMap<(Key, SizeClass), (Option<f64>, BTreeMap<String, Table>)>;

fn parse(text: &str) -> Result<Records, String> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Contents {
        format: u32,
        #[serde(default)]
        tuned: Vec<Record>,
    }
    let other_format = |format| format!("the file has format {format}; this release reads format {FORMAT}");
    let records = match toml::from_str(text) {
        Ok(Contents { format: FORMAT, tuned }) => tuned,
        Ok(Contents { format, .. }) => return Err(other_format(format)),
        Err(_) if text.trim_start_matches('\u{feff}').trim().is_empty() => Vec::new(),
        Err(error) => match toml::from_str(text) {
            Ok(Header { format }) if format != FORMAT => return Err(other_format(format)),
            _ => return Err(error.to_string()),
        },
    };
    let split = |Record { entry, program, device, driver, sizes, speedup, schedules }| {
        ((Key { entry, program, device, driver }, sizes), (speedup, schedules))
    };
    Ok(records.into_iter().map(split).collect())
}

fn print(records: &Records) -> String {
    let mut text = format!("# Written by `cltailor tune`.\nformat = {FORMAT}\n");
    for ((Key { entry, program, device, driver }, sizes), (speedup, schedules)) in records {
        text += "\n[[tuned]]\n";
        for (name, value) in [("entry", entry), ("program", program), ("device", device), ("driver", driver)] {
            _ = writeln!(text, "{name} = {}", Value::from(value.as_str()));
        }
        let sizes = sizes.0.iter().map(|(name, range)| (name.clone(), Value::from(range.to_vec())));
        _ = writeln!(text, "sizes = {}", Value::Table(sizes.collect()));
        speedup.inspect(|&speedup| _ = writeln!(text, "speedup = {}", Value::from((speedup * 100.0).round() / 100.0)));
        text += "[tuned.schedules]\n";
        for (launch, table) in schedules {
            _ = writeln!(text, "{} = {}", Value::from(launch.as_str()), table.to_toml());
        }
    }
    text
}

/// A file of tuned schedules, for any number of programs, devices and sizes. Using one loads no driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TuningFile {
    path: PathBuf,
}

impl TuningFile {
    /// `tuning.toml` in the user's [config folder](cltailor_clinfo::config_dir), if there is such a folder.
    pub fn user() -> Option<Self> {
        cltailor_clinfo::config_dir().map(|folder| Self::at(folder.join("tuning.toml")))
    }

    /// A project's own file. Until it exists, it holds nothing.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn error(&self, cause: impl ToString) -> Error {
        Error::Tuning { path: self.path.clone(), message: cause.to_string().trim_end().into() }
    }

    fn read(&self) -> Result<Records> {
        match fs::read_to_string(&self.path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Records::new()),
            read => parse(&read.map_err(|error| self.error(error))?).map_err(|error| self.error(error)),
        }
    }

    /// Adds what it holds for an entry on a target to [`Options::tuned`], in place of any for the same sizes.
    ///
    /// [`Device::load`](crate::Device::load) does this by itself. `device` is what runs the code, if not the target.
    pub fn apply(
        &self,
        program: &Program,
        entry: Option<&str>,
        target: &Target,
        device: Option<&Target>,
        options: &mut Options,
    ) -> Result<()> {
        let (entry, mut records) = (&program.signature(entry)?.name, self.read()?);
        records.retain(|(key, _), _| key.entry == *entry);
        if records.is_empty() {
            return Ok(());
        }
        let wanted = Key::new(program, entry, options, target, device.unwrap_or(target));
        for ((_, sizes), (_, schedules)) in records.into_iter().rev().filter(|((key, _), _)| *key == wanted) {
            options.tuned.retain(|tuned| tuned.sizes != sizes);
            options.tuned.insert(0, Tuned { sizes, schedules });
        }
        Ok(())
    }

    /// The file behind any link, and its folder, which is made if need be.
    fn locate(&self) -> Result<(PathBuf, PathBuf)> {
        let path = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path));
        let path = path.map_err(|error| self.error(error))?;
        let folder = path.parent().unwrap_or(&path).to_owned();
        fs::create_dir_all(&folder).map_err(|error| self.error(error))?;
        Ok((path, folder))
    }

    /// Spares a search whose result could not be saved.
    pub(super) fn check_writable(&self) -> Result<()> {
        Draft::new(&self.locate()?.0).map(drop).map_err(|error| self.error(error))
    }

    /// Merges what the tuner found. Concurrent changes are all kept, and a file that cannot be read is left as it is.
    pub fn save(&self, tuning: &Tuning) -> Result<()> {
        let Tuned { sizes, mut schedules } = tuning.tuned.clone();
        if schedules.is_empty() && !tuning.discards_stored {
            return Ok(());
        }
        let failed = |error| self.error(error);
        let (path, folder) = &self.locate()?;
        schedules.extend(tuning.shadowed.clone());
        // Locking the folder leaves no extra file in a project, but Windows and NFS refuse it.
        let lock = |file: File| file.lock().map(|()| file);
        let _lock = (File::open(folder).and_then(lock))
            .or_else(|_| File::create(path.with_added_extension("lock")).and_then(lock))
            .map_err(failed)?;

        let (mut records, key) = (self.read()?, (tuning.key.clone(), sizes));
        match schedules.is_empty() {
            true => records.remove(&key),
            false => records.insert(key, (Some(tuning.speedup()), schedules)),
        };
        let replace = || {
            let mut draft = Draft::new(path)?;
            draft.write_all(print(&records).as_bytes())?;
            draft.file().sync_all()?;
            draft.commit()
        };
        replace().map_err(failed)
    }
}

#[cfg(test)]
mod tests;
