//! The runtime beside plain opencl3, on the device that `CLTAILOR_DEVICE` names.
//!
//! `cargo bench -p cltailor-runtime -- million_calls` measures memory instead.
#![allow(unsafe_code, missing_docs)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::ptr::{null, null_mut};
use std::time::Duration;

use cltailor_codegen_target::plan::Plan;
use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Device, args};
use criterion::{Criterion, SamplingMode, Throughput};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};

use support::plans;

const SMALL: usize = 32;
const SAXPY: &str = "entry saxpy(a: f32, x: f32[n], y: f32[n]) -> (z: f32[n]) { map i in 0..n { a * x[i] + y[i] } }";
const DOT: &str = "entry dot(a: f32, x: f32[n], y: f32[n]) -> (z: f32) { a * reduce(+) i in 0..n { x[i] * y[i] } }";
const PUT: &str = "entry put(x: f32[n], at: i64[m]) -> (y: f32[n]) { scatter(x) i in 0..m { (at[i], 1.0) } }";

/// A context and queue of plain opencl3 on the same device.
struct Plain {
    queue: CommandQueue,
    context: Context,
}

impl Plain {
    fn new(device: &Device) -> Self {
        let context = Context::from_device(&device.raw().unwrap().device.into()).unwrap();
        Self { queue: CommandQueue::create_default(&context, 0).unwrap(), context }
    }

    fn buffer<T>(&self, flags: u64, count: usize) -> Buffer<T> {
        unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE | flags, count, null_mut()) }.unwrap()
    }

    fn zeros<T: Default>(&self, count: usize) -> Buffer<T> {
        let mut buffer = self.buffer(0, count);
        unsafe { self.queue.enqueue_fill_buffer(&mut buffer, &[T::default()], 0, count * size_of::<T>(), &[]) }
            .unwrap();
        buffer
    }

    /// The plan's kernel with its arguments set once, and a function that enqueues it with no event.
    fn launcher(&self, plan: &Plan, status: &Buffer<u32>) -> impl Fn() + use<> {
        let source = plan.kernels().next().unwrap();
        let program = opencl3::program::Program::create_and_build_from_source(&self.context, &source.source, "");
        let kernel = Kernel::create(&program.unwrap(), &source.name).unwrap();
        let buffers = [(); 2].map(|()| self.zeros::<f32>(SMALL));
        for (index, memory) in [(0, buffers[0].get()), (2, buffers[1].get()), (4, status.get())] {
            unsafe { kernel.set_arg(index, &memory) }.unwrap();
        }
        unsafe {
            kernel.set_arg(1, &0i64).unwrap();
            kernel.set_arg(3, &(SMALL as i64)).unwrap();
            kernel.set_arg(5, &1u32).unwrap();
            kernel.set_arg(6, &0u32).unwrap();
        }
        let (table, queue) = (cl3::load_library().as_ref().unwrap(), self.queue.get());
        move || {
            let _held = &buffers;
            let code =
                table.clEnqueueNDRangeKernel(queue, kernel.get(), 1, null(), &SMALL, &SMALL, 0, null(), null_mut());
            assert_eq!(code, Some(0));
        }
    }
}

fn small_calls(criterion: &mut Criterion, device: &Device) {
    let (plain, x) = (Plain::new(device), device.zeros::<f32>(&[SMALL]).unwrap());
    let (queue, status) = (&plain.queue, plain.zeros::<u32>(32));

    let mut group = criterion.benchmark_group("call_and_wait");
    let (entry, launch) = (plans::load(device, plans::increment()), plain.launcher(&plans::increment(), &status));
    group.bench_function("cltailor", |bencher| bencher.iter(|| entry.call(args![&x]).unwrap()));
    group.bench_function("opencl3", |bencher| bencher.iter(|| (launch(), queue.finish().unwrap())));
    group.finish();

    let mut group = criterion.benchmark_group("call_and_read");
    let (entry, launch) = (plans::load(device, plans::gather()), plain.launcher(&plans::gather(), &status));
    group.bench_function("cltailor", |bencher| bencher.iter(|| entry.call(args![&x]).unwrap()));
    let (pinned, mut mapped) = (plain.buffer::<u32>(CL_MEM_ALLOC_HOST_PTR, 32), null_mut());
    unsafe { queue.enqueue_map_buffer(&pinned, CL_BLOCKING, CL_MAP_WRITE, 0, 128, &mut mapped, &[]) }.unwrap();
    let (ordinary, mapped) = (&mut [0u32; 10][..], unsafe { std::slice::from_raw_parts_mut(mapped.cast(), 10) });
    let read =
        |blocking, to: &mut [u32]| drop(unsafe { queue.enqueue_read_buffer(&status, blocking, 0, to, &[]) }.unwrap());
    group.bench_function("opencl3", |bencher| bencher.iter(|| (launch(), read(CL_BLOCKING, ordinary))));
    group.bench_function("opencl3_pinned", |bencher| bencher.iter(|| (launch(), read(CL_BLOCKING, mapped))));
    group.bench_function("opencl3_pinned_then_finish", |bencher| {
        bencher.iter(|| (launch(), read(CL_NON_BLOCKING, mapped), queue.finish().unwrap()))
    });
    group.finish();

    let mut group = criterion.benchmark_group("generated_call");
    for (name, text) in [("saxpy", SAXPY), ("dot", DOT)] {
        group.bench_function(name, |bencher| {
            let entry = device.load(&Program::parse(text).unwrap(), None, &Options::default()).unwrap();
            entry.call(args![2f32, &x, &x]).unwrap();
            bencher.iter(|| entry.call(args![2f32, &x, &x]).unwrap())
        });
    }
}

/// What a language that compiles as it runs does between its kernels.
fn chained_calls(criterion: &mut Criterion, device: &Device) {
    let mut group = criterion.benchmark_group("update_one_element");
    let (put, at) = (support::load(device, PUT, "put"), device.zeros::<i64>(&[1]).unwrap());
    for count in [1 << 20, 10 << 20] {
        let x = device.zeros::<f32>(&[count]).unwrap();
        put.call(args![&x, &at]).unwrap();
        group.bench_function(format!("kept/{count}"), |bencher| bencher.iter(|| put.call(args![&x, &at]).unwrap()));
        let mut state = Some(x);
        group.bench_function(format!("given_up/{count}"), |bencher| {
            bencher.iter(|| state = put.call(args![state.take().unwrap(), &at]).unwrap().array::<f32>(0).ok())
        });
    }
    group.finish();

    let mut group = criterion.benchmark_group("result_in_callers_array");
    let (saxpy, dot) = (support::load(device, SAXPY, "saxpy"), support::load(device, DOT, "dot"));
    let [x, z] = [(); 2].map(|()| device.zeros::<f32>(&[1 << 22]).unwrap());
    saxpy.call(args![2f32, &x, &x]).unwrap();
    group.bench_function("copied", |bencher| {
        bencher.iter(|| {
            z.copy_from(saxpy.call(args![2f32, &x, &x]).unwrap().any_array(0).unwrap()).unwrap();
            device.finish().unwrap()
        })
    });
    group.bench_function("supplied", |bencher| {
        bencher.iter(|| saxpy.call_into(args![2f32, &x, &x], &[(0, &z)]).unwrap())
    });
    group.finish();

    let mut group = criterion.benchmark_group("scalar_through_16_calls");
    let (x, start) = (device.zeros::<f32>(&[SMALL]).unwrap(), device.filled(&[], 1f32).unwrap());
    let waiting = || (0..16).fold(1f32, |a, _| dot.call(args![a, &x, &x]).unwrap().scalar(0).unwrap());
    let pending = || {
        let last = (0..16).fold(start.clone(), |a, _| dot.enqueue(args![&a, &x, &x]).unwrap().scalar(0).unwrap());
        last.to_vec().unwrap()[0]
    };
    assert_eq!(waiting(), pending());
    group.bench_function("waiting", |bencher| bencher.iter(waiting));
    group.bench_function("pending", |bencher| bencher.iter(pending));
    group.finish();

    let mut group = criterion.benchmark_group("load");
    let (program, options) = (Program::parse(SAXPY).unwrap(), Options::default());
    let load = || device.load(&program, None, &options).unwrap();
    group.bench_function("again", |bencher| bencher.iter(load));
    group.bench_function("forgotten", |bencher| bencher.iter(|| (device.forget_entries(), load())));
    group.bench_function("parsed_anew", |bencher| bencher.iter(|| support::load(device, SAXPY, "saxpy")));
}

fn transfers(criterion: &mut Criterion, device: &Device) {
    const BYTES: usize = 256 << 20;
    let (plain, mut host) = (Plain::new(device), vec![1u8; BYTES]);
    let (array, mut buffer) = (device.zeros::<u8>(&[BYTES]).unwrap(), plain.zeros::<u8>(BYTES));
    let mut group = criterion.benchmark_group("transfer_256MB");
    group.throughput(Throughput::BytesDecimal(BYTES as u64)).sampling_mode(SamplingMode::Flat).sample_size(10);
    group.bench_function("write/cltailor", |bencher| bencher.iter(|| array.write(&host).unwrap()));
    group.bench_function("write/opencl3", |bencher| {
        bencher.iter(|| {
            unsafe { plain.queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, &host, &[]) }.unwrap().wait()
        })
    });
    group.bench_function("read/cltailor", |bencher| bencher.iter(|| array.read(&mut host).unwrap()));
    group.bench_function("read/opencl3", |bencher| {
        bencher.iter(|| unsafe { plain.queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut host, &[]) }.unwrap())
    });
}

/// Prints the resident memory around a million calls.
#[cfg(target_os = "linux")]
fn million_calls() {
    for profiled in [false, true] {
        let [early, late] = support::resident_bytes_after([100_000, 1_000_000], profiled).map(|bytes| bytes >> 10);
        println!("a million calls, profiled: {profiled}; resident KiB before: {early}, after: {late}");
    }
}

fn main() {
    #[cfg(target_os = "linux")]
    if std::env::args().any(|arg| arg == "million_calls") {
        return million_calls();
    }
    let brief = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    let (mut criterion, device) = (brief.configure_from_args(), support::device());
    println!("on {}", device.name());
    small_calls(&mut criterion, &device);
    chained_calls(&mut criterion, &device);
    transfers(&mut criterion, &device);
    criterion.final_summary();
}
