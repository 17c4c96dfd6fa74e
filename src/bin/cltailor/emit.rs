//! `cltailor emit`.

use std::io::Write;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cltailor::codegen::Stage;

use crate::focus::Subject;

const EXAMPLES: &str = "\
Examples:
  cltailor emit blur.kir --target nvidia-h100
  cltailor emit blur.kir h=1080 w=1920
  cltailor emit blur.kir image=@photo.png --stage host
  cltailor emit blur.kir --launch map1 --variant portable --stage kernel";

/// Print the specialized OpenCL C, or an earlier stage of the code
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The optimized IR, the host program, the kernel IR or OpenCL C
    #[arg(long, default_value_t, value_parser = stages())]
    stage: Stage,
    #[command(flatten)]
    subject: Subject,
}

fn stages() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(Stage::ALL.map(Stage::name)).try_map(|name| name.parse())
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    let (plan, focus) = args.subject.open()?;
    Ok(write!(out, "{}", plan.emit(args.stage, &focus)?)?)
}
