//! A small call through the C API, beside the same call from Rust.
#![allow(missing_docs, unsafe_code)]

use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use cltailor_capi::*;
use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Device, args};
use criterion::{Criterion, criterion_group, criterion_main};

const SOURCE: &CStr = c"entry scale(a: f32, x: f32[n]) -> (y: f32[n]) { map i in 0..n { a * x[i] } }";
const LENGTH: usize = 1024;

fn rust_call() -> impl Fn() {
    let device = Device::open_default().unwrap();
    let entry = device.load(&Program::parse(SOURCE.to_str().unwrap()).unwrap(), None, &Options::default()).unwrap();
    let x = device.zeros::<f32>(&[LENGTH]).unwrap();
    move || drop(entry.call(args![2.0f32, &x]).unwrap())
}

fn c_call() -> impl Fn() {
    let ok = |status| assert_eq!(status, cltailor_status::CLTAILOR_OK);
    let (mut device, mut program, mut entry, mut array) = (null_mut(), null_mut(), null_mut(), null_mut());
    unsafe {
        ok(cltailor_device_open(null(), &mut device));
        ok(cltailor_program_parse(null(), SOURCE.as_ptr(), &mut program));
        ok(cltailor_entry_load(device, program, null(), null(), &mut entry));
        ok(cltailor_array_new(device, CLTAILOR_F32, &LENGTH, 1, null(), 0, &mut array));
    }
    let a = cltailor_value { kind: CLTAILOR_F32, data: cltailor_data { f32: 2.0 } };
    let args = [a, cltailor_value { kind: CLTAILOR_ARRAY, data: cltailor_data { array } }];
    move || unsafe {
        let mut result = a;
        ok(cltailor_entry_call(entry, args.as_ptr(), args.len(), &mut result, 1));
        cltailor_release(result.data.array.cast());
    }
}

fn calls(criterion: &mut Criterion) {
    let calls: [&dyn Fn(); 2] = [&rust_call(), &c_call()];
    // A driver's latency drifts by more than the two differ, so they take turns and their totals are compared.
    let mut totals = [Duration::ZERO; 2];
    criterion.bench_function("small call from Rust and from C", |bencher| {
        bencher.iter(|| {
            for (total, call) in totals.iter_mut().zip(calls) {
                let start = Instant::now();
                call();
                *total += start.elapsed();
            }
        });
    });
    println!("C takes {:.3} times as long as Rust", totals[1].div_duration_f64(totals[0]));
}

criterion_group!(benches, calls);
criterion_main!(benches);
