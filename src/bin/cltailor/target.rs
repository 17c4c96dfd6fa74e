//! `cltailor target`: snapshots, the catalog and comparisons.

use std::io::Write;

use cltailor::clinfo::{DeviceIndex, Requirements, Resolved, Target, catalog, choose};

const TARGET: &str = "A snapshot, the output of `clinfo`, a catalog name or a device selector";

/// Show, list and compare targets: descriptions of devices, also of ones that are not here
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a snapshot; with no target, the default device's
    Show {
        #[arg(help = TARGET)]
        target: Option<String>,
        /// Pick from a dump of several devices, or from this machine's
        #[arg(long, value_name = "P:D")]
        index: Option<DeviceIndex>,
        /// Describe it in words
        #[arg(long)]
        words: bool,
    },
    /// List the built-in catalog
    List {
        /// Also say where each entry's figures come from
        #[arg(long, short)]
        verbose: bool,
    },
    /// Print what differs between two targets
    Diff {
        #[arg(help = TARGET)]
        a: String,
        #[arg(help = TARGET)]
        b: String,
    },
    /// Print the snapshot of one target that all of them satisfy
    Common {
        #[arg(help = TARGET)]
        first: String,
        #[arg(help = TARGET, required = true)]
        others: Vec<String>,
    },
}

/// The target that a user named. What there is to say about it goes to standard error.
pub fn resolve(name: &str, index: Option<DeviceIndex>) -> anyhow::Result<Target> {
    Ok(with_notes_said(name, Target::resolve(name, index)?))
}

fn with_notes_said(name: &str, resolved: Resolved) -> Target {
    resolved.notes.iter().for_each(|note| crate::say(format_args!("note: {name}: {note}")));
    resolved.target
}

fn default_target() -> anyhow::Result<Target> {
    let choice = choose(None, &Requirements::default())?;
    let absent = || anyhow::anyhow!("the default is the reference evaluator, which has no target: {}", choice.reason);
    let device = choice.device.as_ref().ok_or_else(absent)?;
    Ok(with_notes_said(device.name(), device.into()))
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    match args.action {
        Action::Show { target, index, words } => {
            let target = match (target, index) {
                (Some(name), _) => resolve(&name, index)?,
                (None, Some(index)) => resolve(&index.to_string(), None)?,
                (None, None) => default_target()?,
            };
            write!(out, "{}", if words { format!("{target:#}") } else { target.to_toml() })?;
        }
        Action::List { verbose } => {
            let width = catalog().iter().map(|entry| entry.name().len()).max().unwrap_or(0);
            for entry in catalog() {
                writeln!(out, "{:width$}  {:11}  {}", entry.name(), entry.target().kind(), entry.summary())?;
                if verbose {
                    writeln!(out, "    source: {}", entry.source())?;
                }
            }
        }
        Action::Diff { a, b } => {
            let differences = resolve(&a, None)?.diff(&resolve(&b, None)?);
            differences.iter().try_for_each(|difference| writeln!(out, "{difference}"))?;
            if differences.is_empty() {
                crate::say("the targets are the same");
            }
        }
        Action::Common { first, others } => {
            let mut common = resolve(&first, None)?;
            for name in &others {
                common = common.common(&resolve(name, None)?)?;
            }
            write!(out, "{}", common.to_toml())?;
        }
    }
    Ok(())
}
