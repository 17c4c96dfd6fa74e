//! What the tests that run generated code on a device share.
#![allow(dead_code, reason = "each binary uses a part")]

pub mod drivers;
pub mod processes;
pub mod values;

use cltailor::clinfo::{Requirements, Target};
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{HostValue, Options, Program, specialize};
use cltailor::runtime::{Argument, Device, Entry, Error, OpenOptions, Results};

/// The device that `CLTAILOR_DEVICE` names. It keeps no builds, and an unexpected fallback is an error.
pub fn open() -> Device {
    options().open(None, &Requirements::default()).unwrap()
}

/// Even the shortest loop runs on the device with these, so that small arguments test that too.
pub fn options() -> OpenOptions {
    OpenOptions { cache: None, tuning: None, strict: true, device_loops_from: Some(1), ..OpenOptions::default() }
}

/// A target with keys of its snapshot, such as `derived.cu_width`, set or removed.
pub fn with_edits<'a>(base: &Target, edits: impl IntoIterator<Item = (&'a str, Option<toml::Value>)>) -> Target {
    let mut snapshot: toml::Table = base.to_toml().parse().unwrap();
    for (path, value) in edits {
        let (tables, key) = path.rsplit_once('.').unwrap();
        let table = tables.split('.').fold(&mut snapshot, |table, name| table[name].as_table_mut().unwrap());
        match value {
            Some(value) => table.insert(key.into(), value),
            None => table.remove(key),
        };
    }
    Target::from_toml(&snapshot.to_string()).unwrap()
}

/// The variants that a launch may take. Most of the later ones are out of the reach of small arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variants {
    All,
    /// Those for arrays past 32-bit indices, and for drivers that refuse the others.
    Fallbacks,
    Portable,
}

/// Drops the variants whose names are not wanted.
pub fn retain_variants(plan: &mut Plan, is_wanted: &dyn Fn(&str) -> bool) {
    for launch in &mut plan.launches {
        launch.retain_variants(|variant| is_wanted(&variant.name));
    }
}

impl Variants {
    fn includes(self, variant: &str) -> bool {
        match self {
            _ if variant == "portable" => true,
            Self::All => true,
            Self::Fallbacks => variant.ends_with("wide") || variant == "small groups",
            Self::Portable => false,
        }
    }

    /// Loads the code made for a target, with only these variants.
    #[allow(unsafe_code)]
    pub fn load(self, device: &Device, target: &Target, program: &Program, options: &Options) -> Result<Entry, Error> {
        if self == Self::All {
            return device.load_as(target, program, None, options);
        }
        let mut plan = specialize(program, None, &target.on_device(device.target().unwrap()), options)?;
        retain_variants(&mut plan, &|variant| self.includes(variant));
        // SAFETY: each variant is right wherever its own guards hold.
        unsafe { device.load_plan(plan) }
    }
}

pub fn call(entry: &Entry, args: &[HostValue]) -> Result<Results, Error> {
    entry.call(&args.iter().map(Argument::from).collect::<Vec<_>>())
}
