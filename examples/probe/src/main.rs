//! Probe, a small image-analysis language in the manner of Diderot, with cltailor as its back end.

mod compile;
mod field;
mod report;
mod syntax;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{BufReader, Write, stdout};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use cltailor::codegen::{HostValue, ScalarType, SourceFile};
use cltailor::runtime::{Argument, Error, OpenOptions, Results};
use cltailor::{Device, Entry, Options, Program, clinfo, png};

use syntax::{Given, Parameter};

/// The reference evaluator is slow, so there a script that has these inputs starts from these values.
const HOST_INPUTS: [&str; 2] = ["size=240", "voxels=72"];
const MAX_SCRIPT_BYTES: usize = 64 << 10;
/// Parsing and compiling recurse, and a script may nest as deeply as it is long.
const STACK_BYTES: usize = 1 << 30;

struct Compiled {
    source: SourceFile,
    inputs: Vec<Parameter>,
    program: Program,
}

impl Compiled {
    fn new(name: &str, text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_SCRIPT_BYTES, "{name} has {} bytes; the limit is {MAX_SCRIPT_BYTES}", text.len());
        let source = SourceFile::new(name, text);
        let script = syntax::parse::script(source.text()).map_err(|error| {
            source.diagnostic(&source.origin(error.location.offset), format!("expected {}", error.expected))
        })?;
        Ok(Self { program: compile::compile(&source, &script)?, inputs: script.inputs, source })
    }

    /// Changes an input, given `name=value`.
    fn set(&mut self, assignment: &str) -> Result<()> {
        let (name, value) = assignment.split_once('=').with_context(|| format!("`{assignment}` is not name=value"))?;
        let input = self.inputs.iter_mut().find(|input| input.name == name);
        match &mut input.with_context(|| format!("the script has no input `{name}`"))?.default {
            Given::Number(number) => *number = value.parse().with_context(|| format!("`{name}` takes a number"))?,
            Given::Png(path) => *path = std::path::absolute(value)?.to_string_lossy().into(),
        }
        Ok(())
    }

    /// The inputs' values. Paths in a script start from its folder.
    fn arguments(&self, folder: &Path) -> Result<Vec<HostValue>> {
        let read = |path: &Path| anyhow::Ok(png::read(BufReader::new(File::open(path)?), ScalarType::F32)?);
        let value = |input: &Parameter| match &input.default {
            Given::Number(number) => Ok((*number).into()),
            Given::Png(path) => read(&folder.join(path))
                .map(HostValue::from)
                .map_err(|error| self.source.diagnostic(&self.source.origin(input.at), format!("{path}: {error}"))),
        };
        Ok(self.inputs.iter().map(value).collect::<Result<_, _>>()?)
    }

    fn call(&self, entry: &Entry, arguments: &[HostValue]) -> Result<Results> {
        entry.call(&Vec::from_iter(arguments.iter().map(Argument::from))).map_err(|error| match error {
            Error::Fault(fault) => self.source.diagnostic(&fault.site.origin, fault.message()).into(),
            other => other.into(),
        })
    }
}

fn run() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    if words == ["--device"] {
        writeln!(stdout(), "{}", Device::open_default()?.name())?;
        return Ok(());
    }
    let [path, output, assignments @ ..] = &words[..] else {
        bail!("usage: probe SCRIPT OUTPUT.png [INPUT=VALUE]...\n       probe --device")
    };
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let (path, output) = (Path::new(path), Path::new(output));
    ensure!(output.extension().is_some_and(|ending| ending == "png"), "{} must end in .png", output.display());
    let mut compiled = Compiled::new(&path.file_name().unwrap_or_default().to_string_lossy(), &text)?;

    let choice = clinfo::choose(None, &compiled.program.requirements(None)?)?;
    let device = OpenOptions::default().open_choice(&choice)?;
    writeln!(stdout(), "{} on {}: {}", path.display(), device.name(), choice.reason)?;
    if device.is_host() {
        let lowered = Vec::from_iter(HOST_INPUTS.into_iter().filter(|assignment| compiled.set(assignment).is_ok()));
        writeln!(stdout(), "The reference evaluator is slow, so the defaults are smaller: {}", lowered.join(" "))?;
    }
    assignments.iter().try_for_each(|assignment| compiled.set(assignment))?;
    let arguments = compiled.arguments(path.parent().unwrap_or(path))?;

    let start = Instant::now();
    let entry = device.load(&compiled.program, None, &Options::default())?;
    let results = compiled.call(&entry, &arguments)?;
    let first = start.elapsed();
    if let Some(plan) = entry.plan() {
        report::choices(plan, &results)?;
        let start = Instant::now();
        compiled.call(&entry, &arguments)?;
        writeln!(
            stdout(),
            "Took {:.1?}; the first call, which builds the kernels, took {first:.1?}.",
            start.elapsed()
        )?;
    } else {
        writeln!(stdout(), "Took {first:.1?}.")?;
    }

    let picture = results.get("picture")?.to_host()?;
    let picture = picture.as_array().context("a picture is an array")?;
    let mut bytes = Vec::new();
    png::write(&mut bytes, picture)?;
    fs::write(output, bytes).with_context(|| format!("cannot write {}", output.display()))?;
    report::picture(&results.to_vec("picture")?, picture.shape()[0], picture.shape()[1])?;
    writeln!(stdout(), "Wrote {}, {}×{}.\n", output.display(), picture.shape()[1], picture.shape()[0])?;
    Ok(())
}

fn main() -> ExitCode {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).expect("a thread can be started");
    match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
