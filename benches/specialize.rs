//! How long it takes to get from a checked program to a plan (`load`), and on to the code of the variants that a call
//! would run (`first-launch`). No driver is involved.

use cltailor::clinfo::Target;
use cltailor::codegen::plan::{KnownArgument, KnownCall, Plan};
use cltailor::codegen::{Options, Program, ScalarType, Signature, specialize};
use criterion::{BenchmarkId, Criterion, Throughput};

/// One body of this many statements.
fn long_body(statements: usize) -> String {
    let steps: String = (1..statements).map(|at| format!("let v{at} = v{} * 0.5 + x[i] * {at}.0;\n", at - 1)).collect();
    format!("entry f(x: f32[n]) -> (y: f32[n]) {{ map i in 0..n {{ let v0 = x[i];\n{steps} v{} }} }}", statements - 1)
}

/// This many maps, each of the one before.
fn long_chain(statements: usize) -> String {
    let maps: String =
        (1..=statements).map(|at| format!("let a{at} = map i in 0..n {{ a{}[i] * 0.5 + 1.0 }};\n", at - 1)).collect();
    format!("entry f(a0: f32[n]) -> (y: f32[n]) {{ {maps} a{statements} }}")
}

/// A large call: 2^24 elements in the arrays of the highest rank, and 1024 for each `i64`.
fn large_call(signature: &Signature) -> KnownCall {
    let rank = signature.params.iter().map(|port| port.shape.len()).fold(1, usize::max);
    let mut call = KnownCall::any(signature);
    call.sizes.fill(Some(1 << (24 / rank)));
    for (argument, port) in call.arguments.iter_mut().zip(&signature.params) {
        if signature.scalar_type_of(&port.name) == Some(ScalarType::I64) {
            *argument = KnownArgument::Scalar(1024i64.into());
        }
    }
    call
}

fn load(program: &Program, target: &Target) -> Plan {
    specialize(program, None, target, &Options::default()).unwrap()
}

/// Loads an entry, and generates what a large call would give to the driver.
fn first_launch(program: &Program, target: &Target) -> Plan {
    let plan = load(program, target);
    let dispatches = plan.forecast_dispatches(&large_call(&plan.signature), |_, _| false).len();
    assert!(dispatches > 0, "the call launches nothing");
    plan
}

fn main() {
    let second = std::time::Duration::from_secs(1);
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(second / 10)
        .measurement_time(second / 4)
        .configure_from_args();
    let mut paths: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/kernels"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    for name in ["pocl-avx512", "nvidia-h100"] {
        let target = Target::from_catalog(name).unwrap();
        let mut group = criterion.benchmark_group(name);
        for path in &paths {
            let program = Program::parse(&std::fs::read_to_string(path).unwrap()).unwrap();
            let stem = path.file_stem().unwrap().to_str().unwrap();
            group.bench_function(BenchmarkId::new("load", stem), |bencher| bencher.iter(|| load(&program, &target)));
            group.bench_function(BenchmarkId::new("first-launch", stem), |bencher| {
                bencher.iter(|| first_launch(&program, &target))
            });
        }
        for (shape, text) in [("body", long_body as fn(usize) -> String), ("chain", long_chain)] {
            for statements in [1000, 10_000, 100_000] {
                group.throughput(Throughput::Elements(statements as u64));
                group.bench_function(BenchmarkId::new(shape, statements), |bencher| {
                    let program = Program::parse(&text(statements)).unwrap();
                    bencher.iter(|| first_launch(&program, &target))
                });
            }
        }
    }
    criterion.final_summary();
}
