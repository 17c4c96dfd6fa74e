//! Loops on the device beside the same loops as launches, on idle cores and on cores that are busy with other work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use cltailor::clinfo::Requirements;
use cltailor::runtime::OpenOptions;
use cltailor::{Options, Program, args};
use criterion::Criterion;

/// Each entry takes a thousand iterations.
const PROGRAM: &str = "
    fn mean(u: f32[n], i: i64) -> f32 { 0.5 * (u[max(i - 1, 0)] + u[min(i + 1, n - 1)]) }

    entry counted(n: i64) -> (first: f32) {
        var u = map i in 0..n { f32(i) };
        for _ in 0..1000 { u = map i in 0..n { mean(u, i) }; }
        u[0]
    }

    entry converging(n: i64) -> (first: f32) {
        var u = map i in 0..n { 1000.0 };
        while (reduce(max) i in 0..n { u[i] }) > 0.0 { u = map i in 0..n { mean(u, i) - 1.0 }; }
        u[0]
    }";

const LENGTH: i64 = 100_000;

/// Runs `measure` while some other threads spin.
fn beside_spinning_threads(threads: usize, measure: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        measure();
        is_done.store(true, Ordering::Relaxed);
    });
}

fn main() {
    let criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200));
    let mut criterion = criterion.measurement_time(Duration::from_millis(500)).configure_from_args();
    let program = Program::parse(PROGRAM).unwrap();
    let cores = thread::available_parallelism().unwrap().get();
    let usual = OpenOptions { cache: None, tuning: None, ..OpenOptions::default() };
    let launching = OpenOptions { device_loops_from: None, ..usual.clone() };
    for (way, options) in [("on_device", usual), ("launches", launching)] {
        let device = options.open(None, &Requirements::default()).unwrap();
        for name in ["counted", "converging"] {
            let entry = device.load(&program, Some(name), &Options::default()).unwrap();
            let call = || entry.call(args![LENGTH]).unwrap();
            call();
            for (load, threads) in [("idle", 0), ("half_busy", cores / 2), ("busy", cores), ("crowded", 3 * cores)] {
                beside_spinning_threads(threads, || {
                    criterion.bench_function(&format!("{name}/{load}/{way}"), |bencher| bencher.iter(call));
                });
            }
        }
    }
    criterion.final_summary();
}
