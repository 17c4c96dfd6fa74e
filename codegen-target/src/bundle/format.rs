//! A bundle's bytes: the magic, the format as a little-endian `u32`, the XXH3-128 of the rest, and JSON.
//!
//! Every later release must open these, so they hold only forms that are themselves stable: the IR's text, snapshots
//! and options.
//!
//! Format 1 differs in the names of launches and in what a range sees, and is translated as it is opened. Some bundles
//! of that format also hold a `plan` beside each set of options, which is never read.

use std::collections::BTreeMap;

use cltailor_clinfo::{SnapshotError, Target};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{Build, Bundle};
use crate::front::upgrade_released_text;
use crate::{Diagnostic, Options, Program, Tuned, specialize};

const FORMAT: u32 = 2;
const GENERATOR: &str = env!("CARGO_PKG_VERSION");

/// Why bytes are not a bundle.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum BundleError {
    /// They do not start as one.
    #[error("this is not a cltailor bundle")]
    NotABundle,
    /// A later release wrote them.
    #[error("the bundle has format {0}, and this release of cltailor reads formats up to {FORMAT}")]
    Format(u32),
    /// They were cut short or changed.
    #[error("the bundle is damaged: its checksum does not match")]
    Checksum,
    /// The checksum is right, and what it covers is not.
    #[error("the bundle's contents are wrong: {0}")]
    Contents(String),
    /// The program in it is wrong.
    #[error(transparent)]
    Program(#[from] Diagnostic),
    /// A target in it is wrong.
    #[error(transparent)]
    Target(#[from] SnapshotError),
}

cltailor_clinfo::debug_as_display!(BundleError);

#[derive(Serialize, Deserialize)]
struct Contents {
    /// The release that wrote it.
    generator: String,
    file_name: String,
    text: String,
    targets: Vec<String>,
    builds: Vec<StoredBuild>,
}

#[derive(Serialize, Deserialize)]
struct StoredBuild {
    entry: String,
    /// An index into the targets.
    target: usize,
    options: Options,
}

impl Bundle {
    /// The bytes that every bundle starts with. No text does.
    pub const MAGIC: &[u8] = b"\x89cltailor bundle";

    /// Its bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut targets = Vec::new();
        let mut builds = Vec::new();
        for build in &self.builds {
            let snapshot = build.target.to_toml();
            let target = targets.iter().position(|known| *known == snapshot).unwrap_or(targets.len());
            if target == targets.len() {
                targets.push(snapshot);
            }
            builds.push(StoredBuild { entry: build.entry.clone(), target, options: build.options.clone() });
        }
        let contents = Contents {
            generator: GENERATOR.into(),
            file_name: self.file_name.clone(),
            text: self.text.clone(),
            targets,
            builds,
        };
        let json = serde_json::to_vec(&contents).expect("every map has strings for keys");
        [Self::MAGIC, &FORMAT.to_le_bytes(), &xxh3_128(&json).to_le_bytes(), &json].concat()
    }

    /// Opens the bytes of this or any earlier release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, BundleError> {
        let rest = bytes.strip_prefix(Self::MAGIC).ok_or(BundleError::NotABundle)?;
        let (format, rest) = rest.split_first_chunk().ok_or(BundleError::Checksum)?;
        let format = u32::from_le_bytes(*format);
        if !(1..=FORMAT).contains(&format) {
            return Err(BundleError::Format(format));
        }
        let whole = rest.split_first_chunk().filter(|(checksum, json)| **checksum == xxh3_128(json).to_le_bytes());
        let (_, json) = whole.ok_or(BundleError::Checksum)?;
        let contents: Contents =
            serde_json::from_slice(json).map_err(|error| BundleError::Contents(error.to_string()))?;

        let targets = contents.targets.iter().map(|text| Target::from_toml(text)).collect::<Result<Vec<_>, _>>()?;
        let text = if format == 1 { upgrade_released_text(&contents.text) } else { contents.text };
        let mut bundle = Self::new(&contents.file_name, &text)?;
        for StoredBuild { entry, target, options } in contents.builds {
            let target =
                targets.get(target).ok_or_else(|| BundleError::Contents(format!("it has no target {target}")))?;
            let mut build = Build { entry, target: target.clone(), options };
            if format == 1 {
                build.migrate_format_1(&bundle.program);
            }
            bundle.builds.push(build);
        }
        Ok(bundle)
    }
}

impl Build {
    /// Gives the schedules the names that their operations have now.
    fn migrate_format_1(&mut self, program: &Program) {
        if self.options.schedules.is_empty() && self.options.tuned.is_empty() {
            return;
        }
        // An entry whose options do not fit it cannot be loaded either, and says why then.
        let Ok(names) = program.format_1_names(Some(&self.entry), &self.target, &self.options) else { return };
        for tuned in &mut self.options.tuned {
            tuned.schedules = names.translate(&tuned.schedules);
        }
        self.options.schedules = names.translate(&self.options.schedules);
        self.demote_refused_pins(program);
    }

    /// The release took some pins that are errors now, such as one for a kernel of scalar code, or a table with a field
    /// that did nothing. Those become tuning for all sizes, of which as much is used as can be.
    fn demote_refused_pins(&mut self, program: &Program) {
        let plan_with = |schedules| {
            let options = Options { schedules, tuned: Vec::new(), ..self.options.clone() };
            specialize(program, Some(&self.entry), &self.target, &options)
        };
        if self.options.schedules.is_empty() || plan_with(self.options.schedules.clone()).is_ok() {
            return;
        }
        let Ok(unpinned) = plan_with(BTreeMap::new()) else { return };
        let (kept, refused) = self.options.schedules.clone().into_iter().partition(|(name, table)| {
            unpinned.launch(name).is_some() && plan_with([(name.clone(), table.clone())].into()).is_ok()
        });
        self.options.schedules = kept;
        self.options.tuned.insert(0, Tuned { schedules: refused, ..Tuned::default() });
    }
}
