//! The same job by each way into the library, on the device that `CLTAILOR_DEVICE` chooses.

use std::time::Duration;

use cltailor::clinfo::Requirements;
use cltailor::runtime::OpenOptions;
use cltailor::{Device, Options, Program, args};
use criterion::Criterion;

fn main() {
    let criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200));
    let mut criterion = criterion.measurement_time(Duration::from_secs(1)).configure_from_args();
    let options = OpenOptions { cache: None, tuning: None, ..OpenOptions::default() };
    let device = options.open(None, &Requirements::default()).unwrap();
    let program = Program::parse(include_str!("../examples/kernels/saxpy.kir")).unwrap();
    let [saxpy, reference] = [&device, &Device::host()].map(|on| on.load(&program, None, &Options::default()).unwrap());
    for len in [10_000, 20_000_000] {
        let (x, y) = (vec![1f32; len], vec![2f32; len]);
        let [on_x, on_y] = [&x, &y].map(|values| device.array(values).unwrap());
        let mut group = criterion.benchmark_group(format!("saxpy_{len}"));
        group
            .bench_function("device_arrays", |bencher| bencher.iter(|| saxpy.call(args![3f32, &on_x, &on_y]).unwrap()));
        for (name, entry) in [("host_slices", &saxpy), ("evaluator", &reference)] {
            group.bench_function(name, |bencher| {
                bencher.iter(|| entry.call(args![3f32, &x, &y]).unwrap().to_vec::<f32>(0).unwrap())
            });
        }
        group.bench_function("rust_loop", |bencher| {
            bencher.iter(|| x.iter().zip(&y).map(|(x, y)| 3.0 * x + y).collect::<Vec<f32>>())
        });
    }
    criterion.final_summary();
}
