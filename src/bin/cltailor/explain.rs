//! `cltailor explain`.

use std::io::Write;

use crate::placement::Placement;
use crate::source::Source;

/// Print each choice made, and the target parameter behind it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cltailor explain blur.kir\n  cltailor explain blur.kir --target nvidia-h100 --fix w=1920"
)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    placement: Placement,
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    Ok(writeln!(out, "{}", args.placement.plan(&args.source)?.explain().trim_end())?)
}
