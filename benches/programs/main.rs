//! Generated code beside plain kernels, on the device that `CLTAILOR_DEVICE` chooses.
//!
//! `cargo bench --bench programs` runs criterion. With `-- --table [--small] [NAME…]` it prints one line of medians
//! for each program instead. Either way, the two results must agree.

mod cases;
mod plain;

use std::time::{Duration, Instant};

use cases::Case;
use cltailor::clinfo::Requirements;
use cltailor::codegen::{Dimension, Element, HostArray, HostValue, Options, Port, Program, Scalar, Signature};
use cltailor::runtime::{Argument, Device, OpenOptions};
use criterion::Criterion;
use plain::Plain;

/// Floats are halves, so that most sums are exact in any order.
fn argument(port: &Port, signature: &Signature, case: &Case, rng: &mut fastrand::Rng) -> HostValue {
    let Element::Scalar(scalar) = port.element else { unreachable!("no program here takes a struct") };
    let size = |name: &str| Some(case.sizes[signature.sizes.iter().position(|size| size == name)?] as i64);
    let length = |dimension: &Dimension| dimension.evaluate(&size).unwrap();
    let shape: Vec<usize> = port.shape.iter().map(length).collect();
    let mut random = |at: usize| match port.name.as_str() {
        "table" => Scalar::from_integer(scalar, 5 * at as i128),
        _ if scalar.is_float() => Scalar::from_float(scalar, f64::from(rng.i8(-8..8)) / 2.0),
        _ => Scalar::from_integer(scalar, rng.i128(0..20_000)),
    };
    // A long array repeats a block, which is quicker to make and too long for a branch predictor.
    let len: usize = shape.iter().product();
    let block =
        HostArray::from_scalars(scalar, &[len.min(1_000_003)], (0..len.min(1_000_003)).map(&mut random)).unwrap();
    let mut bytes = block.bytes().repeat(len.div_ceil(1_000_003));
    bytes.truncate(len * scalar.bytes());
    HostArray::new(port.element.clone(), shape, bytes).unwrap().into()
}

fn assert_close(ours: &HostValue, plain: &HostArray, name: &str) {
    if ours.as_array() == Some(plain) {
        return;
    }
    let ours: Box<dyn Iterator<Item = Scalar>> = match ours.as_array() {
        Some(array) => Box::new(array.scalars().unwrap()),
        None => Box::new(ours.as_scalar().into_iter()),
    };
    for (at, (a, b)) in ours.zip(plain.scalars().unwrap()).enumerate() {
        let is_close =
            a.scalar_type().is_float() && (a.to_float() - b.to_float()).abs() <= 1e-4 * (1.0 + b.to_float().abs());
        assert!(a == b || is_close, "{name}: element {at} is {a}, and the plain kernel gives {b}");
    }
}

/// Calls `time` with the name of the variants that ran, and with ways to run the generated and the plain code.
fn compare(
    device: &Device,
    program: &Program,
    plain: &Plain,
    case: &Case,
    time: impl FnOnce(String, &mut dyn FnMut(), &mut dyn FnMut()),
) {
    let entry = device.load(program, Some(case.name), &Options::default()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let host: Vec<HostValue> =
        entry.signature().params.iter().map(|port| argument(port, entry.signature(), case, &mut rng)).collect();
    let values: Vec<_> = host.iter().map(|value| device.upload_value(value).unwrap()).collect();
    let args: Vec<Argument> = values.iter().map(Argument::from).collect();
    let results = entry.call(&args).unwrap();
    let variants = results.variants().map(|(_, variant)| variant).collect::<Vec<_>>().join(" + ");
    let ours = results.to_host().unwrap().remove(0);
    let mut launch = plain.prepare(case, &host, &ours);
    launch.run();
    assert_close(&ours, &launch.read(), case.name);
    drop(results);
    time(variants, &mut || drop(entry.call(&args).unwrap()), &mut || launch.run());
    device.empty_pool();
}

fn median_ms(run: &mut dyn FnMut()) -> f64 {
    let mut times: Vec<Duration> = Vec::new();
    while times.len() < 3 || (times.len() < 200 && times.iter().sum::<Duration>() < Duration::from_millis(80)) {
        let start = Instant::now();
        run();
        times.push(start.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let has = |word: &str| words.iter().any(|own| own == word);
    let device = OpenOptions { cache: None, tuning: None, strict: true, ..OpenOptions::default() }
        .open(None, &Requirements::default())
        .unwrap();
    let (program, plain) =
        (Program::parse_named("programs.kir", include_str!("programs.kir")).unwrap(), Plain::new(&device));
    let large = if device.target().unwrap().is_cpu() { 1 << 24 } else { 1 << 26 };
    let mut cases = cases::cases(if has("--small") { 1 << 14 } else { large });
    if !has("--table") {
        let mut criterion = Criterion::default()
            .sample_size(10)
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_secs(1))
            .configure_from_args();
        for case in &cases {
            compare(&device, &program, &plain, case, |_, ours, plain| {
                let mut group = criterion.benchmark_group(case.name);
                group.bench_function("generated", |bencher| bencher.iter(&mut *ours));
                group.bench_function("plain", |bencher| bencher.iter(&mut *plain));
            });
        }
        return criterion.final_summary();
    }
    if cases.iter().any(|case| has(case.name)) {
        cases.retain(|case| has(case.name));
    }
    println!("{}; times in ms", device.name());
    let mut logs = 0.0;
    for case in &cases {
        compare(&device, &program, &plain, case, |variants, ours, plain| {
            let (ours, plain) = (median_ms(ours), median_ms(plain));
            println!("{:14} {ours:9.3}  plain {plain:9.3} {:7.2}x  {variants}", case.name, plain / ours);
            logs += (plain / ours).ln();
        });
    }
    println!("geometric mean {:.2}x", (logs / cases.len() as f64).exp());
}
