//! `cltailor run`.

use std::io::Write;
use std::time::Instant;

use cltailor::runtime::Argument;

use crate::{job, say, summary};

const EXAMPLES: &str = "\
Examples:
  cltailor run saxpy.kir a=2.5 x=@x.npy y=@y.npy --out results
  cltailor run blur.kir image=@photo.png --out results --png --profile
  cltailor run sum.kir 'x=[1, 2, 3]' --device cpu --target nvidia-h100";

/// Run an entry, and print a summary of its results
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    job: job::Args,
}

pub fn execute(Args { job: args }: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    let (job, values) = args.open()?;
    job.device.set_profiling(args.profiling.is_wanted());
    let start = Instant::now();
    let entry = job.load()?;
    let results = entry.call(&Vec::from_iter(values.iter().map(Argument::from)))?;
    let elapsed = start.elapsed();
    job.device.set_profiling(false);
    drop(values);
    job.device.empty_pool();

    job::report_warnings(&results);
    say(format_args!("Took {elapsed:.1?}, with builds and uploads, to run {}", job.describe(&results)));
    args.saving.save(&results)?;
    for (name, value) in results.iter() {
        writeln!(out, "{name}: {}", summary::of(value)?)?;
    }
    args.profiling.report(&job.device, out)?;
    // The process is about to end, and after a build PoCL would take a tenth of a second to free its compiler's memory.
    std::mem::forget(job.device);
    Ok(())
}
