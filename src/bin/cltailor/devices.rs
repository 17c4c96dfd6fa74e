//! `cltailor devices`: the report, scores and switches.

use std::io::Write;

use cltailor::clinfo::{Device, Inventory, Preferences, Report, Requirements, Selector, Settings};
use cltailor::runtime::OpenOptions;

/// List platforms and devices, and say which is the default and why
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    /// Print everything as one JSON object
    #[arg(long)]
    json: bool,
    /// Also list extensions, features and image formats, and where each derived value came from
    #[arg(long, short)]
    verbose: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Benchmark each enabled device and remember the scores, which then rank the default
    Score {
        /// Only these devices, enabled or not: gpu, cpu, accelerator, P:D or part of a name
        selector: Option<Selector>,
    },
    /// Let devices be the default again
    Enable(Switched),
    /// Keep devices from being the default; --device can still name them
    Disable(Switched),
}

#[derive(clap::Args)]
struct Switched {
    /// gpu, cpu, accelerator, P:D, part of a name, `all`, or `opencl` for OpenCL as a whole
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: String,
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    match args.action {
        None => return report(&args, out),
        Some(Action::Score { selector }) => score(selector, out)?,
        Some(Action::Enable(Switched { selector })) => switch(&selector, true, out)?,
        Some(Action::Disable(Switched { selector })) => switch(&selector, false, out)?,
    }
    // The change is saved even if the environment asks for a device that is not there.
    match cltailor::clinfo::choose(None, &Requirements::default()) {
        Ok(choice) => {
            let device = choice.device.map_or("host (the reference evaluator)".into(), |device| device.to_string());
            writeln!(out, "Default: {device}, because {}", choice.reason)?;
        }
        Err(error) => crate::say(format_args!("warning: {error}")),
    }
    Ok(())
}

fn report(args: &Args, out: &mut dyn Write) -> anyhow::Result<()> {
    let report = Report::new(&Preferences::current()?);
    match args {
        Args { json: true, .. } => writeln!(out, "{}", report.to_json())?,
        Args { verbose: true, .. } => write!(out, "{report:#}")?,
        _ => write!(out, "{report}")?,
    }
    Ok(())
}

fn score(selector: Option<Selector>, out: &mut dyn Write) -> anyhow::Result<()> {
    let (preferences, inventory) = (Preferences::current()?, Inventory::shared()?.require_devices()?);
    let all = inventory.devices();
    // A device may have been disabled because its driver hangs.
    let is_candidate =
        |device: &&Device| preferences.is_enabled(device.listing(), all) && device.target().refusal().is_none();
    let enabled = || Ok(all.iter().filter(is_candidate).collect());
    let devices: Vec<_> = selector.map_or_else(enabled, |selector| selector.require(all))?;
    anyhow::ensure!(!devices.is_empty(), "every device is disabled or refused; name one to score it");
    let mut any_scored = false;
    for device in devices {
        let outcome = OpenOptions::default().open_device(device).and_then(|opened| opened.score());
        let value = outcome.as_ref().map_or(0.0, |score| score.value());
        Settings::update(|settings| settings.set_score(device.identity(), value))?;
        any_scored |= outcome.is_ok();
        match outcome {
            Ok(score) => {
                let (memory, arithmetic) = (score.gigabytes_per_second, score.gigaflops);
                writeln!(out, "{device}: score {value:.1} ({memory:.1} GB/s, {arithmetic:.1} GFLOP/s)")?;
            }
            Err(error) => crate::say(format_args!("warning: {device} failed, and scores 0: {error}")),
        }
    }
    anyhow::ensure!(any_scored, "no device could run the benchmark");
    Ok(())
}

fn switch(name: &str, enabled: bool, out: &mut dyn Write) -> anyhow::Result<()> {
    let done = if enabled { "Enabled" } else { "Disabled" };
    if name.eq_ignore_ascii_case("opencl") {
        Settings::update(|settings| settings.set_opencl_enabled(enabled))?;
        return Ok(writeln!(out, "{done} OpenCL")?);
    }
    let selector = Selector::from(name);
    anyhow::ensure!(
        selector != Selector::Host,
        "host is always there; `cltailor devices disable opencl` makes it the default"
    );
    let inventory = Inventory::shared()?.require_devices()?;
    let all = inventory.devices();
    let devices = if name.eq_ignore_ascii_case("all") { all.iter().collect() } else { selector.require(all)? };
    Settings::update(|settings| devices.iter().for_each(|device| settings.set_enabled(device.identity(), enabled)))?;
    Ok(devices.iter().try_for_each(|device| writeln!(out, "{done} {device}"))?)
}
