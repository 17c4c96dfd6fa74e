//! `cltailor emit`.

use std::io::Write;

use crate::placement::Placement;
use crate::source::Source;

/// Print the specialized OpenCL C
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cltailor emit blur.kir\n  cltailor emit blur.kir --target nvidia-h100 --fix w=1920"
)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    placement: Placement,
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    Ok(writeln!(out, "{}", args.placement.plan(&args.source)?.source().trim_end())?)
}
