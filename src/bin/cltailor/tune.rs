//! `cltailor tune`.

use std::io::Write;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use cltailor::runtime::{Argument, Change, Progress, Trial, TuneOptions};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{bench, job, say};

const EXAMPLES: &str = "\
Examples:
  cltailor tune blur.kir image=@photo.png
  cltailor tune matmul.kir a=@a.npy b=@b.npy --time 120 --tuning tuning.toml

Later calls on this device use the result, if each size lies between the same powers of two.";

/// Search for faster schedules, and remember the best
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    call: job::Call,
    /// Search for about this long
    #[arg(long, visible_alias = "budget", value_name = "SECONDS", default_value = "30", value_parser = bench::seconds)]
    time: Duration,
    /// Print each candidate's time and table
    #[arg(short, long)]
    verbose: bool,
}

fn describe_form(name: &str, is_taken: bool) -> String {
    format!("{} the form {name}", if is_taken { "with" } else { "without" })
}

fn describe(Trial { launch, change, outcome, ratio, is_best, .. }: &Trial) -> String {
    let what = match *change {
        Change::Table(table) => format!("{launch}={}", table.to_toml()),
        Change::Form { is_taken } => describe_form(launch, is_taken),
    };
    match outcome {
        Ok(time) => {
            format!("{} {time:>10.2?} {ratio:>6.3}  {what}", if *is_best { '*' } else { ' ' })
        }
        Err(error) => format!("{:>19}  {what}: {error}", "dismissed"),
    }
}

pub fn execute(Args { call, time, verbose }: Args, out: &mut dyn Write) -> Result<()> {
    let file = call.source.tuning_to_write();
    let (job, values) = call.open(file.clone())?;
    let arguments = Vec::from_iter(values.iter().map(Argument::from));
    let (name, how) = (&job.signature.name, TuneOptions { budget: time, target: job.target.clone() });

    let bar = ProgressBar::new(time.as_millis().try_into().unwrap_or(u64::MAX))
        .with_style(ProgressStyle::with_template("{spinner} {bar:30} {elapsed} {wide_msg}")?)
        .with_message("running the default schedules")
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    let show = |Progress { elapsed, tried, trial, .. }: &Progress| {
        bar.set_position(elapsed.as_millis() as u64);
        bar.set_message(format!("{}, {tried} tried", trial.launch));
        if verbose {
            bar.suspend(|| say(describe(trial)));
        }
        ControlFlow::Continue(())
    };
    let tuning = job.device.tune(&job.program, Some(name), &job.options, &arguments, &how, show)?;
    drop(bar);

    writeln!(out, "`{name}` on {}, for {}: {} tried", job.device.name(), tuning.tuned.sizes, tuning.tried)?;
    let (before, after) = (tuning.default_time, tuning.tuned_time);
    if tuning.tuned.is_empty() {
        return Ok(writeln!(out, "nothing was clearly faster than the default, at {before:.2?}")?);
    }
    writeln!(out, "{:.2} times as fast, from {before:.2?} to {after:.2?}", tuning.speedup())?;
    for (form, &is_taken) in &tuning.tuned.forms {
        writeln!(out, "  {}", describe_form(form, is_taken))?;
    }
    for (launch, table) in &tuning.tuned.schedules {
        writeln!(out, "  {launch}={}", table.to_toml())?;
    }
    say(file.map_or("Not saved".into(), |file| format!("Saved in {}", file.path().display())));
    Ok(())
}
