//! `cltailor bench`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cltailor::runtime::{Argument, Entry, Results};

use crate::job;

const EXAMPLES: &str = "\
Examples:
  cltailor bench saxpy.kir a=2.5 x=@x.npy y=@y.npy
  cltailor bench blur.kir image=@photo.png --device gpu --json

A call is timed with its inputs on the device and its kernels built, until its results are complete and checked.";

const WARM_UP: Duration = Duration::from_millis(50);
const LEAST_CALLS: usize = 3;

/// Time an entry
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    job: job::Args,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Keep calling for this long
    #[arg(long, value_name = "SECONDS", default_value = "0.2", value_parser = seconds)]
    time: Duration,
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// Calls for at least this long and this often. Gives each call's time, and the last one's results.
fn repeat(entry: &Entry, arguments: &[Argument], length: Duration, least: usize) -> Result<(Vec<Duration>, Results)> {
    let (mut times, begun) = (Vec::new(), Instant::now());
    loop {
        let start = Instant::now();
        // These go back to the pool before the next call, as they would in a caller's loop.
        let results = entry.call(arguments)?;
        times.push(start.elapsed());
        if times.len() >= least && begun.elapsed() >= length {
            return Ok((times, results));
        }
    }
}

pub fn execute(Args { job: args, json, time }: Args, out: &mut dyn Write) -> Result<()> {
    let (job, values) = args.open()?;
    let mut uploaded = Vec::new();
    for (port, value) in job.signature.params.iter().zip(values) {
        uploaded.push(job.device.upload_value(&value).with_context(|| format!("argument `{}`", port.name))?);
    }
    let arguments: Vec<_> = uploaded.iter().map(Argument::from).collect();
    job.device.finish()?;

    let start = Instant::now();
    let entry = job.load()?;
    let results = entry.call(&arguments)?;
    let first = start.elapsed();
    job::report_warnings(&results);
    drop(results);

    repeat(&entry, &arguments, WARM_UP, 1)?;
    let (mut times, results) = repeat(&entry, &arguments, time, LEAST_CALLS)?;
    times.sort();
    let calls = times.len();
    let (min, median, max) = (times[0], (times[(calls - 1) / 2] + times[calls / 2]) / 2, times[calls - 1]);
    args.saving.save(&results)?;

    if json {
        let report = serde_json::json!({
            "entry": job.signature.name,
            "device": job.device.name(),
            "median_s": median.as_secs_f64(),
            "min_s": min.as_secs_f64(),
            "max_s": max.as_secs_f64(),
            "first_s": first.as_secs_f64(),
            "calls": calls,
            "variants": BTreeMap::from_iter(results.variants()),
        });
        writeln!(out, "{report}")?;
    } else {
        writeln!(out, "{}", job.describe(&results))?;
        writeln!(out, "median {median:.3?} of {calls} calls, from {min:.3?} to {max:.3?}; first call {first:.1?}")?;
    }
    drop(results);

    // Profiling slows a call, so it gets one of its own.
    if args.profiling.is_wanted() {
        job.device.set_profiling(true);
        entry.call(&arguments)?;
        let mut stderr = crate::terminal::Terminal(io::stderr());
        args.profiling.report(&job.device, if json { &mut stderr } else { out })?;
    }
    Ok(())
}
