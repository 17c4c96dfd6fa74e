//! Whole processes that load an entry and call it once, with empty caches and then with full ones.
//!
//! `cargo bench --bench cold -- [NAME…]` prints medians of wall times, on the device that `CLTAILOR_DEVICE` chooses.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use cltailor::codegen::{Dimension, Element, Scalar};
use cltailor::runtime::{Argument, Value};
use cltailor::{Device, Options, Program};

/// Programs of `examples/kernels`, each with the value of all its sizes.
const CASES: [(&str, usize); 12] = [
    ("saxpy", 1 << 16),
    ("dot", 1 << 20),
    ("black_scholes", 1 << 16),
    ("histogram", 1 << 20),
    ("prefix_sum", 1 << 20),
    ("select", 1 << 20),
    ("sort_keys", 1 << 18),
    ("nbody", 1024),
    ("blur", 512),
    ("heat", 512),
    ("softmax", 512),
    ("matmul", 512),
];
const RUNS: usize = 3;
/// The value of each scalar parameter.
const SCALAR: i8 = 4;

/// Set for a child process, to the name of its case.
const CASE_VARIABLE: &str = "CLTAILOR_BENCH_CASE";
/// The variables that name the folders of cltailor and of the drivers.
const FOLDER_VARIABLES: [&str; 5] =
    ["CLTAILOR_CONFIG", "CLTAILOR_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"];

/// What one process took.
struct Times {
    load: Duration,
    first_call: Duration,
    /// From its start to its end, so with the driver's start and with any saving.
    process: Duration,
}

/// A child's work. It prints the nanoseconds that loading and the call took.
fn call_once(name: &str, size: usize) {
    let path = format!("{}/examples/kernels/{name}.kir", env!("CARGO_MANIFEST_DIR"));
    let program = Program::parse(&std::fs::read_to_string(path).unwrap()).unwrap();
    let device = Device::open_default().unwrap();
    let mut values = Vec::new();
    for port in &program.signature(None).unwrap().params {
        let size_of_axis = |axis: &Dimension| axis.evaluate(&|_| Some(size as i64)).unwrap();
        let shape: Vec<usize> = port.shape.iter().map(size_of_axis).collect();
        values.push(match port.element {
            Element::Scalar(of) if shape.is_empty() && of.is_float() => {
                Value::Scalar(Scalar::from_float(of, SCALAR.into()))
            }
            Element::Scalar(of) if shape.is_empty() => Value::Scalar(Scalar::from_integer(of, SCALAR.into())),
            _ => Value::Array(device.zeros_of(port.element.clone(), &shape).unwrap()),
        });
    }
    let args: Vec<Argument> = values.iter().map(Argument::from).collect();

    let start = Instant::now();
    let entry = device.load(&program, None, &Options::default()).unwrap();
    let loaded = Instant::now();
    entry.call(&args).unwrap();
    println!("{} {}", (loaded - start).as_nanos(), loaded.elapsed().as_nanos());
}

fn run_child(name: &str, folder: &Path) -> Times {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.env(CASE_VARIABLE, name);
    for variable in FOLDER_VARIABLES {
        child.env(variable, folder.join(variable));
    }
    let start = Instant::now();
    let output = child.output().unwrap();
    let process = start.elapsed();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));

    let printed = String::from_utf8(output.stdout).unwrap();
    let (load, first_call) = printed.trim().split_once(' ').unwrap();
    let duration = |nanoseconds: &str| Duration::from_nanos(nanoseconds.parse().unwrap());
    Times { load: duration(load), first_call: duration(first_call), process }
}

fn median_milliseconds(runs: &[Times], part: fn(&Times) -> Duration) -> f64 {
    let mut times: Vec<Duration> = runs.iter().map(part).collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

fn main() {
    if let Ok(name) = std::env::var(CASE_VARIABLE) {
        let (_, size) = CASES.iter().find(|(known, _)| *known == name).unwrap();
        return call_once(&name, *size);
    }
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    println!(
        "{:14}{:>8}{:>12}{:>14}{:>12}{:>14}",
        "ms", "load", "cold call", "cold process", "warm call", "warm process"
    );
    for (name, _) in CASES {
        if !wanted.is_empty() && !wanted.iter().any(|it| it == name) {
            continue;
        }
        let mut cold = Vec::new();
        let mut warm = Vec::new();
        for _ in 0..RUNS {
            let folder = tempfile::tempdir().unwrap();
            cold.push(run_child(name, folder.path()));
            warm.push(run_child(name, folder.path()));
        }
        println!(
            "{name:14}{:8.2}{:12.0}{:14.0}{:12.1}{:14.0}",
            median_milliseconds(&warm, |times| times.load),
            median_milliseconds(&cold, |times| times.first_call),
            median_milliseconds(&cold, |times| times.process),
            median_milliseconds(&warm, |times| times.first_call),
            median_milliseconds(&warm, |times| times.process),
        );
    }
}
