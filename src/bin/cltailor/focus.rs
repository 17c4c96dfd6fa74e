//! What `emit` and `explain` share: the plan, and the part of it to show.

use anyhow::{Context, Result, bail};
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{Focus, HostValue, ScalarType, Signature};

use crate::arguments::{self, Assignment};
use crate::placement::Placement;
use crate::source::Source;

#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    source: Source,
    /// Show only what would run with these: a size such as n=1000, or any of the arguments that `run` takes
    #[arg(value_name = "ARG")]
    arguments: Vec<Assignment>,
    /// Show only this launch
    #[arg(long, value_name = "NAME")]
    launch: Option<String>,
    /// Show only the variants of this name
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    #[command(flatten)]
    placement: Placement,
}

impl Subject {
    pub fn open(self) -> Result<(Plan, Focus)> {
        let plan = self.placement.plan(&self.source)?;
        let mut focus = Focus { launch: self.launch, variant: self.variant, ..Focus::default() };
        arguments::ensure_distinct(&self.arguments)?;
        for argument in &self.arguments {
            add_argument(&mut focus, &plan.signature, argument)?;
        }
        Ok((plan, focus))
    }
}

fn add_argument(focus: &mut Focus, signature: &Signature, Assignment { name, value: text }: &Assignment) -> Result<()> {
    if signature.sizes.contains(name) {
        let size = arguments::scalar(text, ScalarType::I64).with_context(|| format!("size `{name}`"))?;
        focus.values.insert(name.clone(), size);
        return Ok(());
    }
    let Some(port) = signature.params.iter().find(|port| port.name == *name) else {
        let names = signature.params.iter().map(|port| &port.name).chain(&signature.sizes);
        let names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
        let has = if names.is_empty() { "none".into() } else { names.join(", ") };
        bail!("`{}` has no parameter or size `{name}`; it has {has}", signature.name);
    };
    let context = || format!("argument `{port}`");
    if !port.is_scalar() {
        focus.shapes.insert(name.clone(), arguments::shape(port, text).with_context(context)?);
        return Ok(());
    }
    match arguments::value(port, text).with_context(context)? {
        HostValue::Scalar(value) => focus.values.insert(name.clone(), value),
        HostValue::Array(_) => bail!("argument `{port}` is a scalar, but its file holds an array"),
    };
    Ok(())
}
