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
mod job;
mod placement;
mod results;
mod run;
mod source;
mod summary;
mod target;
mod tune;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  cltailor devices
  cltailor run blur.kir image=@photo.png --out results --png
  cltailor bench saxpy.kir a=2.5 x=@x.npy y=@y.npy --device gpu
  cltailor target show > my-device.toml
  cltailor explain blur.kir --target my-device.toml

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

/// Standard output, which drops the rest once its reader has left. The command still writes its files and gives its
/// true exit status.
struct Results(io::Stdout);

fn unless_closed<T>(result: io::Result<T>, otherwise: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(otherwise),
        other => other,
    }
}

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if nobody is reading.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn main() -> ExitCode {
    let mut out = Results(io::stdout());
    match execute(Cli::parse().command, &mut out).and_then(|()| Ok(out.flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
