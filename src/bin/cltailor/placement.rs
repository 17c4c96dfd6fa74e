//! The device that a subcommand runs on, and the target that its code is made for.

use anyhow::{Result, bail};
use cltailor::clinfo::{self, Choice, Selector, Target};
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{Options, Program, Signature, specialize};

use crate::say;
use crate::source::Source;

#[derive(clap::Args)]
pub struct Placement {
    /// gpu, cpu, accelerator, P:D, part of a name, or host [default: CLTAILOR_DEVICE, else the best device]
    #[arg(long, value_name = "SELECTOR")]
    device: Option<Selector>,
    /// Make the code for a snapshot, a clinfo dump, a catalog name or a device selector
    #[arg(long)]
    target: Option<String>,
}

/// The target that a name stands for.
pub fn resolve(name: &str) -> Result<Target> {
    let resolved = Target::resolve(name, None)?;
    resolved.notes.iter().for_each(|note| say(format_args!("note: {note}")));
    Ok(resolved.target)
}

impl Placement {
    pub fn target(&self) -> Result<Option<Target>> {
        self.target.as_deref().map(resolve).transpose()
    }

    /// The device for an entry. Its options matter, since fixed values may spare it a need.
    pub fn choose(&self, program: &Program, entry: &Signature, options: &Options) -> Result<Choice<clinfo::Device>> {
        Ok(clinfo::choose(self.device.as_ref(), &program.requirements_with(Some(&entry.name), options)?)?)
    }

    /// The plan for the target; with a device too, the plan that `run` would use. A target alone loads no driver.
    pub fn plan(&self, source: &Source) -> Result<Plan> {
        let bundle = source.open()?;
        let (program, entry) = (bundle.program(), source.entry(&bundle)?);
        let (target, device) = match self.target()? {
            Some(target) if self.device.is_none() => (target, None),
            target => match self.choose(program, entry, &source.options(&bundle, entry, target.as_ref())?)? {
                Choice { device: Some(device), .. } => {
                    let own = device.target();
                    (target.map_or_else(|| own.clone(), |target| target.on_device(own)), Some(own.clone()))
                }
                Choice { reason, .. } => bail!(
                    "the device is the reference evaluator, which has no kernels ({reason}); \
                     name a target with --target, such as one from `cltailor target list`"
                ),
            },
        };
        let options = source.tuned_options(&bundle, entry, &target, device.as_ref())?;
        Ok(specialize(program, Some(&entry.name), &target, &options)?)
    }
}
