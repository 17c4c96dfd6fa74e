//! Hand-written kernels, and objects shared with the host program.

use std::ptr::null_mut;

use cltailor_runtime::{Error, KernelArgument, args};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};

use crate::support::{self, assert_fails, plans, ramp};

const SCALE: &str = "kernel void k(global float *x, float2 by, uint n, local float *spare) {
    if (get_global_id(0) < n) x[get_global_id(0)] = x[get_global_id(0)] * by.x + by.y;
}";

#[test]
fn a_kernel_takes_views_vectors_and_local_memory() {
    let device = support::device();
    let whole = device.array(&ramp(1003)).unwrap();
    let view = whole.slice(1..1002).unwrap();
    let args = [(&view).into(), KernelArgument::value(&[2f32, 0.5]), 1001u32.into(), KernelArgument::local(64)];
    let kernel = support::kernel(&device, SCALE);
    unsafe { kernel.launch(&[0], &args).and(kernel.launch(&[1001], &args)) }.unwrap();
    let items = whole.to_vec().unwrap();
    assert_eq!([items[0], items[1], items[1001], items[1002]], [0.0, 2.5, 2002.5, 1002.0]);
}

#[test]
fn source_follows_the_prelude_and_keeps_its_line_numbers() {
    let device = support::device();
    let source = "\u{feff}__attribute__((reqd_work_group_size(2, 1, 1)))\r\nkernel void k(global char *x, ulong at) {\r
        ((global uint4 *)(x + at))[0] = (uint4)(sizeof(CLT_INDEX) * 8, __LINE__, get_local_size(0), EXTRA); }";
    let kernel = device.build("odd \"name\"\n.cl", source, "-DEXTRA=9").unwrap().kernel("k").unwrap();
    let whole = device.zeros::<i8>(&[32]).unwrap();
    let view = whole.slice(16..).unwrap();
    unsafe { kernel.launch(&[1], &[KernelArgument::buffer_of(&view), (view.byte_offset() as u64).into()]) }.unwrap();
    assert_eq!(
        view.reinterpret::<u32>().unwrap().to_vec().unwrap(),
        [device.target().unwrap().address_bits(), 3, 2, 9]
    );
}

#[test]
fn wrong_arguments_and_groups_are_refused() {
    let device = support::device();
    let kernel = support::kernel(&device, SCALE);
    let (floats, ints) = (device.zeros::<f32>(&[4]).unwrap(), device.zeros::<i32>(&[4]).unwrap());
    let foreign = support::device().zeros::<f32>(&[4]).unwrap();
    let good = [(&floats).into(), KernelArgument::value(&[2f32, 0.5]), 4u32.into(), KernelArgument::local(4)];
    for (index, wrong, message) in [
        (0, (&ints).into(), "argument 0 of `k`, `x`, must be `float*`, but is an array of `int`"),
        (0, 1u64.into(), "must be `float*`, but is `ulong`"),
        (0, (&foreign).into(), "belongs to another opening"),
        (1, 1f64.into(), "must be `float2`, but is `double`"),
        (2, 4i32.into(), "but is `int`"),
        (3, (&floats).into(), "must be `local float*`"),
        (3, KernelArgument::local(1 << 40), "bytes of local memory"),
    ] {
        let mut args = good.clone();
        args[index] = wrong;
        assert_fails(unsafe { kernel.launch(&[4], &args) }, message);
    }
    assert_fails(unsafe { kernel.launch(&[4], &good[..3]) }, "takes 4 arguments, but got 3");
    assert_fails(unsafe { kernel.launch(&[], &good) }, "one to three sizes");
    assert_fails(unsafe { kernel.launch_grouped(&[4], &[0], &good) }, "cannot cover");
    assert_fails(unsafe { kernel.launch_grouped(&[4], &[1 << 20], &good) }, "cannot run in groups of [1048576]");
}

#[test]
fn a_failed_build_has_its_log() {
    let device = support::device();
    let failed = device.build("bad.cl", "\nkernel void k() { undeclared_name; }", "");
    assert!(matches!(assert_fails(failed, "undeclared_name"), Error::Build { log, .. } if log.contains("error")));
    assert_fails(device.build("nul.cl", "kernel\0", ""), "byte 6 of nul.cl is zero");
    assert_fails(device.build("empty.cl", "", "").and_then(|module| module.kernel("k")), "empty.cl");
    assert_fails(device.build("scale.cl", SCALE, "").unwrap().kernel("j"), "no kernel `j`; it has k");
}

#[test]
fn the_host_programs_context_queue_and_buffers_are_shared() {
    let id = support::device().raw().unwrap().device;
    let context = Context::from_device(&id.into()).unwrap();
    let queue = CommandQueue::create_default(&context, 0).unwrap();
    let mut buffer = unsafe { Buffer::<f32>::create(&context, CL_MEM_READ_WRITE, 10, null_mut()) }.unwrap();
    unsafe { queue.enqueue_write_buffer(&mut buffer, 1, 0, &ramp(10), &[]) }.unwrap();

    let device = unsafe { support::options().adopt(queue.get()) }.unwrap();
    device.set_profiling(true);
    assert_fails(unsafe { device.adopt_array::<f32>(buffer.get(), 8, &[9]) }, "past a buffer of 40 bytes");
    assert_fails(unsafe { device.adopt_array::<f32>(buffer.get(), 2, &[1]) }, "multiple of 4 bytes");
    assert_fails(unsafe { support::device().adopt_array::<f32>(buffer.get(), 0, &[1]) }, "no buffer in the context");
    let x = unsafe { device.adopt_array::<f32>(buffer.get(), 8, &[3]) }.unwrap();
    drop(buffer);
    let y = plans::load(&device, plans::increment()).enqueue(args![&x]).unwrap().array::<f32>(0).unwrap();
    assert_eq!((device.raw().unwrap().context, device.raw().unwrap().queue), (context.get(), queue.get()));

    let mut raw = std::mem::ManuallyDrop::new(Buffer::<f32>::new(y.raw().unwrap()));
    let mut seen = [0.0; 3];
    unsafe { queue.enqueue_read_buffer(&raw, 1, y.byte_offset(), &mut seen, &[]) }.unwrap();
    assert_eq!(seen, [3.0, 4.0, 5.0]);
    unsafe { queue.enqueue_fill_buffer(&mut raw, &[8.0], 0, 12, &[]) }.unwrap();
    drop((queue, context));
    assert_eq!(y.to_vec().unwrap(), [8.0; 3]);
    drop(y);
    assert_eq!(device.pool_stats().idle_bytes, 0);
}
