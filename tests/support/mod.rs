//! What the tests that run generated code on a device share.
#![allow(dead_code, reason = "each binary uses a part")]

pub mod drivers;
pub mod processes;
pub mod values;

use cltailor::clinfo::{Requirements, Target};
use cltailor::codegen::plan::{Expr, Plan, Step};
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

/// Puts a plan into a loop of one iteration, so that a sequencer plays its short dispatches as phases.
pub fn wrap_in_loop(plan: &mut Plan) {
    plan.steps.push(Step::Break);
    plan.steps = vec![Step::repeat(std::mem::take(&mut plan.steps))];
}

/// Has the host run even those loops that are small enough for one work-item.
pub fn close_shortcuts(steps: &mut [Step]) {
    for step in steps {
        match step {
            Step::If(branch) => {
                if branch.is_shortcut() {
                    branch.condition = Expr::Const(false.into());
                }
                close_shortcuts(&mut branch.then);
                close_shortcuts(&mut branch.otherwise);
            }
            Step::Loop(repeated) => close_shortcuts(&mut repeated.body),
            _ => {}
        }
    }
}

/// Loads a plan that has lost some variants, or that the two functions above have changed.
#[allow(unsafe_code)]
pub fn load_edited(device: &Device, plan: Plan) -> Result<Entry, Error> {
    // SAFETY: each variant is right wherever its own guards hold, and both sides of a shortcut do the same.
    unsafe { device.load_plan(plan) }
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

    /// The plan for a target, with only these variants.
    pub fn plan(self, device: &Device, target: &Target, program: &Program, options: &Options) -> Result<Plan, Error> {
        let mut plan = specialize(program, None, &target.on_device(device.target().unwrap()), options)?;
        for launch in &mut plan.launches {
            launch.retain_variants(|variant| self.includes(&variant.name));
        }
        Ok(plan)
    }

    pub fn load(self, device: &Device, target: &Target, program: &Program, options: &Options) -> Result<Entry, Error> {
        load_edited(device, self.plan(device, target, program, options)?)
    }
}

pub fn call(entry: &Entry, args: &[HostValue]) -> Result<Results, Error> {
    entry.call(&args.iter().map(Argument::from).collect::<Vec<_>>())
}
