//! How long it takes to get from a checked program to a plan.

use cltailor::clinfo::Target;
use cltailor::codegen::{Options, Program, specialize};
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
        let (target, mut group) = (Target::from_catalog(name).unwrap(), criterion.benchmark_group(name));
        let plan = |program: &Program| specialize(program, None, &target, &Options::default()).unwrap();
        for path in &paths {
            let program = Program::parse(&std::fs::read_to_string(path).unwrap()).unwrap();
            group
                .bench_function(path.file_stem().unwrap().to_str().unwrap(), |bencher| bencher.iter(|| plan(&program)));
        }
        for (shape, text) in [("body", long_body as fn(usize) -> String), ("chain", long_chain)] {
            for statements in [1000, 10_000, 100_000] {
                group.throughput(Throughput::Elements(statements as u64));
                group.bench_function(BenchmarkId::new(shape, statements), |bencher| {
                    let program = Program::parse(&text(statements)).unwrap();
                    bencher.iter(|| plan(&program))
                });
            }
        }
    }
    criterion.final_summary();
}
