//! The program that a subcommand works on, and the options for specializing it.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use cltailor::clinfo::Target;
use cltailor::codegen::{Bundle, Options, Signature};
use cltailor::runtime::TuningFile;

use crate::arguments::{self, Assignment};

const MAX_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Source {
    /// A .kir file or a bundle
    pub program: PathBuf,
    /// Choose among several entries
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// Trade float accuracy for speed
    #[arg(long)]
    fast_math: bool,
    /// Make a scalar parameter or a size a constant
    #[arg(long, value_name = "NAME=VALUE")]
    fix: Vec<Assignment>,
    /// Try a schedule first for one launch, as a TOML inline table
    #[arg(long, value_name = "LAUNCH=TABLE")]
    schedule: Vec<Assignment>,
    /// Use a project's own tuning, not that in the config folder
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
    /// Use no stored tuning
    #[arg(long, conflicts_with = "tuning")]
    no_tuning: bool,
}

impl Source {
    /// Reads the program. Text is a bundle with no plans, and messages call it by its path.
    pub fn open(&self) -> Result<Bundle> {
        self.open_as(&self.program.to_string_lossy())
    }

    pub fn open_as(&self, file_name: &str) -> Result<Bundle> {
        let path = || self.program.display().to_string();
        let mut bytes = Vec::new();
        let read = File::open(&self.program).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        let length = read.with_context(|| format!("cannot read {}", path()))?;
        ensure!(
            length as u64 <= MAX_BYTES,
            "{} is too large for a program: the limit is {} MiB",
            path(),
            MAX_BYTES >> 20
        );
        let bundle = match bytes.starts_with(Bundle::MAGIC) {
            true => Bundle::from_bytes(&bytes).with_context(path)?,
            false => Bundle::new(
                file_name,
                str::from_utf8(&bytes).with_context(|| format!("{} is not UTF-8 text", path()))?,
            )?,
        };
        let entries = self.entries(&bundle)?;
        for Assignment { name, .. } in &self.fix {
            if entries.iter().all(|entry| entry.scalar_type_of(name).is_none()) {
                bail!("cannot fix `{name}`, which is neither a scalar parameter nor a size");
            }
        }
        Ok(bundle)
    }

    /// The chosen entry, or the only one.
    pub fn entry<'a>(&self, bundle: &'a Bundle) -> Result<&'a Signature> {
        Ok(bundle.program().signature(self.entry.as_deref())?)
    }

    /// The chosen entry, or all.
    pub fn entries<'a>(&self, bundle: &'a Bundle) -> Result<Vec<&'a Signature>> {
        let all: Vec<_> = bundle.program().signatures().collect();
        if self.entry.is_none() && !all.is_empty() { Ok(all) } else { Ok(vec![self.entry(bundle)?]) }
    }

    pub fn tuning_to_write(&self) -> Option<TuningFile> {
        self.tuning.as_ref().map(TuningFile::at).or_else(TuningFile::user).filter(|_| !self.no_tuning)
    }

    /// The tuning to use. A file that was named must be there.
    pub fn tuning(&self) -> Result<Option<TuningFile>> {
        if let Some(path) = &self.tuning {
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(self.tuning_to_write())
    }

    /// The options with stored tuning, as a device adds it when it loads an entry.
    pub fn tuned_options(
        &self,
        bundle: &Bundle,
        entry: &Signature,
        target: &Target,
        device: Option<&Target>,
    ) -> Result<Options> {
        let mut options = self.options(bundle, entry, Some(target))?;
        if let Some(file) = self.tuning()? {
            file.apply(bundle.program(), Some(&entry.name), target, device, &mut options)?;
        }
        Ok(options)
    }

    /// The bundle's options for an entry on a target, with the command line's on top.
    pub fn options(&self, bundle: &Bundle, entry: &Signature, target: Option<&Target>) -> Result<Options> {
        let mut options = bundle.options(&entry.name, target);
        options.fast_math |= self.fast_math;
        options.tuned.retain(|_| !self.no_tuning);
        for Assignment { name, value } in &self.fix {
            if let Some(of) = entry.scalar_type_of(name) {
                options
                    .fixed
                    .insert(name.clone(), arguments::scalar(value, of).with_context(|| format!("--fix {name}"))?);
            }
        }
        for Assignment { name, value } in &self.schedule {
            let table = value.parse::<toml::Value>().and_then(toml::Value::try_into);
            options.schedules.insert(name.clone(), table.with_context(|| format!("--schedule {name}"))?);
        }
        Ok(options)
    }
}
