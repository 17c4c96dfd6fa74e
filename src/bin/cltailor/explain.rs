//! `cltailor explain`.

use std::io::Write;

use crate::focus::Subject;

const EXAMPLES: &str = "\
Examples:
  cltailor explain blur.kir --target nvidia-h100
  cltailor explain blur.kir h=1080 w=1920
  cltailor explain blur.kir image=@photo.png --launch map1";

/// Say what runs, when each variant is chosen and why, and what may be slow
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    let (plan, focus) = args.subject.open()?;
    Ok(write!(out, "{}", plan.explain_with(&focus)?)?)
}
