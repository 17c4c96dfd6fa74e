//! `cltailor completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::{Generator, Shell};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cltailor completions bash > ~/.local/share/bash-completion/completions/cltailor")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn execute(args: Args, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut command = crate::Cli::command().bin_name("cltailor");
    command.build();
    Ok(args.shell.try_generate(&command, out)?)
}
