//! Stored tuning: a TOML file with one record for each program, device and size class.
//!
//! Format 1 has other names for launches than format 2, and only the program can tell which operation such a name
//! stands for. A file holds the records of many programs, so each record keeps its own format until its program is
//! tuned again.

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

const FORMAT: u32 = 2;
const FIRST_FORMAT: u32 = 1;

/// What tuning is measured for, apart from sizes.
#[derive(Clone, Debug)]
pub(super) struct Key {
    identity: Identity,
    program: Program,
    options: Options,
    target: Target,
}

/// The same as the file has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    entry: String,
    /// A hash of the program's text and of the options that change its code.
    program: String,
    device: String,
    driver: String,
}

impl Key {
    /// `device` is what runs the code made for `target`.
    pub fn new(program: &Program, entry: &str, options: &Options, target: &Target, device: &Target) -> Self {
        let mut text = format!("{program}\0{}", options.fast_math);
        for (name, value) in &options.fixed {
            _ = write!(text, "\0{name}={}", value.bits());
        }
        let identity = Identity {
            entry: entry.into(),
            program: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes())),
            device: if target.name() == device.name() {
                device.name().into()
            } else {
                format!("{} as {}", device.name(), target.name())
            },
            driver: device.device.driver_version.clone().unwrap_or_default(),
        };
        Self { identity, program: program.clone(), options: options.clone(), target: target.clone() }
    }

    /// Brings the records that have this key to the present format.
    fn migrate(&self, records: &mut Records) -> Result<()> {
        let is_due = |(identity, _): &(Identity, SizeClass), record: &Record| {
            *identity == self.identity && record.format == FIRST_FORMAT
        };
        if !records.iter().any(|(key, record)| is_due(key, record)) {
            return Ok(());
        }
        let names = self.program.format_1_names(Some(&self.identity.entry), &self.target, &self.options)?;
        for (key, record) in records {
            if is_due(key, record) {
                record.schedules = names.translate(&record.schedules);
                record.format = FORMAT;
            }
        }
        Ok(())
    }
}

/// What is stored for one key and size class.
struct Record {
    /// The format that the names of its launches are in.
    format: u32,
    speedup: Option<f64>,
    schedules: BTreeMap<String, Table>,
    forms: BTreeMap<String, bool>,
}

type Records = BTreeMap<(Identity, SizeClass), Record>;

fn parse(text: &str) -> Result<Records, String> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Document {
        format: u32,
        #[serde(default)]
        tuned: Vec<Written>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        format: Option<u32>,
        entry: String,
        program: String,
        device: String,
        driver: String,
        sizes: SizeClass,
        speedup: Option<f64>,
        schedules: BTreeMap<String, Table>,
        #[serde(default)]
        forms: BTreeMap<String, bool>,
    }

    if text.trim_start_matches('\u{feff}').trim().is_empty() {
        return Ok(Records::new());
    }
    let contents: Document = match toml::from_str(text) {
        Ok(contents) => contents,
        Err(error) => {
            // A later format is the better explanation for fields that this one lacks.
            if let Ok(Header { format }) = toml::from_str(text) {
                check_format("the file", format)?;
            }
            return Err(error.to_string());
        }
    };
    check_format("the file", contents.format)?;
    let mut records = Records::new();
    for Written { format, entry, program, device, driver, sizes, speedup, schedules, forms } in contents.tuned {
        let format = format.unwrap_or(contents.format);
        check_format("a record", format)?;
        records
            .insert((Identity { entry, program, device, driver }, sizes), Record { format, speedup, schedules, forms });
    }
    Ok(records)
}

fn check_format(what: &str, format: u32) -> Result<(), String> {
    if (FIRST_FORMAT..=FORMAT).contains(&format) {
        return Ok(());
    }
    Err(format!("{what} has format {format}; this release reads formats up to {FORMAT}"))
}

fn print(records: &Records) -> String {
    let mut text = format!("# Written by `cltailor tune`.\nformat = {FORMAT}\n");
    for ((Identity { entry, program, device, driver }, sizes), record) in records {
        text += "\n[[tuned]]\n";
        if record.format != FORMAT {
            _ = writeln!(text, "format = {}", record.format);
        }
        for (name, value) in [("entry", entry), ("program", program), ("device", device), ("driver", driver)] {
            _ = writeln!(text, "{name} = {}", Value::from(value.as_str()));
        }
        let sizes = sizes.0.iter().map(|(name, range)| (name.clone(), Value::from(range.to_vec())));
        _ = writeln!(text, "sizes = {}", Value::Table(sizes.collect()));
        if let Some(speedup) = record.speedup {
            _ = writeln!(text, "speedup = {}", Value::from((speedup * 100.0).round() / 100.0));
        }
        if !record.forms.is_empty() {
            let forms = record.forms.iter().map(|(name, &is_taken)| (name.clone(), Value::from(is_taken)));
            _ = writeln!(text, "forms = {}", Value::Table(forms.collect()));
        }
        text += "[tuned.schedules]\n";
        for (launch, table) in &record.schedules {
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

    /// What it holds now.
    pub(crate) fn contents(&self) -> Result<Contents<'_>> {
        let text = match fs::read_to_string(&self.path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => String::new(),
            read => read.map_err(|error| self.error(error))?,
        };
        Ok(Contents { file: self, text })
    }

    fn read(&self) -> Result<Records> {
        self.contents()?.records()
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
        self.contents()?.apply(program, entry, target, device, options)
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
        let Tuned { sizes, mut schedules, forms } = tuning.tuned.clone();
        if tuning.tuned.is_empty() && !tuning.discards_stored {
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

        let mut records = self.read()?;
        tuning.key.migrate(&mut records)?;
        let key = (tuning.key.identity.clone(), sizes);
        if schedules.is_empty() && forms.is_empty() {
            records.remove(&key);
        } else {
            records.insert(key, Record { format: FORMAT, speedup: Some(tuning.speedup()), schedules, forms });
        }
        let replace = || {
            let mut draft = Draft::new(path)?;
            draft.write_all(print(&records).as_bytes())?;
            draft.file().sync_all()?;
            draft.commit()
        };
        replace().map_err(failed)
    }
}

/// A tuning file as it was at one moment.
pub(crate) struct Contents<'a> {
    file: &'a TuningFile,
    text: String,
}

impl Contents<'_> {
    /// Tells one state of the file from another, however soon that follows.
    pub fn digest(&self) -> u128 {
        xxhash_rust::xxh3::xxh3_128(self.text.as_bytes())
    }

    fn records(&self) -> Result<Records> {
        parse(&self.text).map_err(|error| self.file.error(error))
    }

    /// See [`TuningFile::apply`].
    pub fn apply(
        &self,
        program: &Program,
        entry: Option<&str>,
        target: &Target,
        device: Option<&Target>,
        options: &mut Options,
    ) -> Result<()> {
        let entry = &program.signature(entry)?.name;
        let mut records = self.records()?;
        records.retain(|(identity, _), _| identity.entry == *entry);
        if records.is_empty() {
            return Ok(());
        }
        let wanted = Key::new(program, entry, options, target, device.unwrap_or(target));
        records.retain(|(identity, _), _| *identity == wanted.identity);
        wanted.migrate(&mut records)?;
        for ((_, sizes), record) in records.into_iter().rev() {
            options.tuned.retain(|tuned| tuned.sizes != sizes);
            options.tuned.insert(0, Tuned { sizes, schedules: record.schedules, forms: record.forms });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
