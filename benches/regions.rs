//! Assignment to a region, which should take time in proportion to the region and not to its array.

use std::time::{Duration, Instant};

use cltailor::clinfo::Requirements;
use cltailor::runtime::OpenOptions;
use cltailor::{Device, Options, Program, args};
use criterion::Criterion;

const PROGRAM: &str = "
    entry update(h: i64, rows: i64, turns: i64) -> (corner: f32) {
        var a = map i in 0..h, j in 0..1024 { 0.0 };
        for turn in 0..turns { a[1..rows + 1, 1..1001] += f32(turn); }
        a[1, 1]
    }";

/// Enough updates that a call is not mostly the making of its array.
const TURNS: u32 = 20;

struct Case {
    name: &'static str,
    array_rows: i64,
    region_rows: i64,
}

const CASES: [Case; 3] = [
    Case { name: "array_1x_region_1x", array_rows: 1024, region_rows: 100 },
    Case { name: "array_10x_region_1x", array_rows: 10_240, region_rows: 100 },
    Case { name: "array_1x_region_10x", array_rows: 1024, region_rows: 1000 },
];

fn main() {
    let criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200));
    let mut criterion = criterion.measurement_time(Duration::from_secs(1)).configure_from_args();
    let options = OpenOptions { cache: None, tuning: None, ..OpenOptions::default() };
    let device = options.open(None, &Requirements::default()).unwrap();
    let program = Program::parse(PROGRAM).unwrap();
    for (name, on, turns) in [("device", &device, 50 * TURNS), ("evaluator", &Device::host(), TURNS)] {
        let entry = on.load(&program, None, &Options::default()).unwrap();
        let mut group = criterion.benchmark_group(format!("region_update_{name}"));
        for case in CASES {
            let time_of = |turns: u32| {
                let start = Instant::now();
                entry.call(args![case.array_rows, case.region_rows, i64::from(turns)]).unwrap().to_host().unwrap();
                start.elapsed()
            };
            time_of(1);
            // A call with no turns measures the making of the array, which is left out.
            let one_update = || (time_of(turns).saturating_sub(time_of(0)) / turns).max(Duration::from_nanos(1));
            group.bench_function(case.name, |bencher| {
                bencher.iter_custom(|updates| one_update().mul_f64(updates as f64))
            });
        }
    }
    criterion.final_summary();
}
