//! The `cltailor` command: a thin shell over the libraries, with one module for each subcommand.
//!
//! A subcommand writes its results to the `out` that it is given, so that a closed pipe is an error and no panic.

mod arguments;
mod bench;
mod build;
mod cache;
mod check;
mod completions;
mod devices;
mod emit;
mod explain;
mod focus;
#[cfg(unix)]
mod interrupt;
mod job;
mod placement;
mod results;
mod run;
mod source;
mod summary;
mod target;
mod terminal;
mod tune;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use cltailor::clinfo::Printable;

use crate::terminal::{Terminal, say};

const EXAMPLES: &str = "\
Examples:
  cltailor devices
  cltailor run blur.kir image=@photo.png --out results --png
  cltailor bench saxpy.kir a=2.5 x=@x.npy y=@y.npy --device gpu
  cltailor target show > my-device.toml
  cltailor explain blur.kir h=1080 w=1920 --target my-device.toml

Exit status: 0 on success, 1 if the program, its input or its run is at fault, 2 for wrong usage.";

/// Describes OpenCL devices, specializes kernels for them, and runs them
#[derive(Parser)]
#[command(name = "cltailor", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Devices(devices::Args),
    Target(target::Args),
    Check(check::Args),
    Emit(emit::Args),
    Explain(explain::Args),
    Build(build::Args),
    Run(run::Args),
    Bench(bench::Args),
    Tune(tune::Args),
    Cache(cache::Args),
    Completions(completions::Args),
}

fn execute(command: Command, out: &mut dyn Write) -> anyhow::Result<()> {
    match command {
        Command::Devices(args) => devices::execute(args, out),
        Command::Target(args) => target::execute(args, out),
        Command::Check(args) => check::execute(args, out),
        Command::Emit(args) => emit::execute(args, out),
        Command::Explain(args) => explain::execute(args, out),
        Command::Build(args) => build::execute(args),
        Command::Run(args) => run::execute(args, out),
        Command::Bench(args) => bench::execute(args, out),
        Command::Tune(args) => tune::execute(args, out),
        Command::Cache(args) => cache::execute(args, out),
        Command::Completions(args) => completions::execute(args, out),
    }
}

/// Parses the arguments, or exits with the help or an error.
fn parse_arguments() -> Command {
    let error = match Cli::try_parse() {
        Ok(cli) => return cli.command,
        Err(error) => error,
    };
    // An error quotes the argument at fault, which a shell may have taken from a file's name.
    let are_plain = std::env::args_os().all(|argument| Printable(&argument.to_string_lossy()).is_plain());
    if are_plain || !error.use_stderr() {
        error.exit();
    }
    say(error.to_string().trim_end());
    std::process::exit(error.exit_code())
}

fn main() -> ExitCode {
    let command = parse_arguments();
    #[cfg(unix)]
    if let Err(error) = interrupt::discard_drafts_on_signal() {
        say(format_args!("warning: an interruption may leave a half-written file: {error}"));
    }
    let mut out = Terminal(io::stdout());
    match execute(command, &mut out).and_then(|()| Ok(out.flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
