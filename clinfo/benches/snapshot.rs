//! The time to read a target.

use std::hint::black_box;

use cltailor_clinfo::{Dump, Target};
use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/h100-format-1.toml");
    criterion.bench_function("load a snapshot file", |b| b.iter(|| Target::load(black_box(path), None).unwrap()));
    criterion.bench_function("load from the catalog", |b| {
        b.iter(|| Target::from_catalog(black_box("intel-arc-a580")).unwrap())
    });
    let dump = include_str!("../tests/data/pocl-h100.txt");
    criterion.bench_function("import a dump", |b| b.iter(|| Dump::parse(black_box(dump)).unwrap()));
    criterion.final_summary();
}
