//! Calls that some driver gets wrong, or that OpenCL leaves undefined.

use std::time::{Duration, Instant};

use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::args;
use opencl_sys::*;

use crate::control::driver;
use crate::support::{self, plans, ramp};

#[test]
fn a_large_fill_goes_in_pieces() {
    const PIECE: usize = 256 << 20;
    let driver = driver();
    let count = PIECE / 4 + 1000;
    let array = support::device().zeros::<u32>(&[count]).unwrap();
    array.slice(1..count - 1).unwrap().fill(0x0102_0304).unwrap();
    assert_eq!((driver.calls("clEnqueueFillBuffer"), driver.largest_fill()), (4, PIECE));
    let pair = |start: usize| array.slice(start..start + 2).unwrap().to_vec().unwrap();
    assert_eq!([0, PIECE / 4, count - 2].map(pair), [[0, 0x0102_0304], [0x0102_0304; 2], [0x0102_0304, 0]]);
}

#[test]
fn apples_profile_times_are_nanoseconds_or_unavailable() {
    let driver = driver();
    driver.answer(CL_DEVICE_NAME, b"Apple M1\0");
    driver.pose_as("Apple");
    for (numerator, denominator, is_known) in [(125, 3, true), (1, 1, true), (100_000, 1, false)] {
        driver.set_tick(numerator, denominator);
        let device = driver.reopen();
        // On a busy machine the measurement can be too vague, and is then repeated.
        let is_timed = (0..5).any(|_| {
            device.set_profiling(true);
            let (start, pause) = (Instant::now(), Duration::from_millis(20));
            device.array(&[1u8]).unwrap();
            std::thread::sleep(pause);
            device.array(&[2u8]).unwrap();
            let elapsed = start.elapsed();
            let commands = device.take_profile().unwrap().commands;
            let [Some(first), Some(second)] = [commands[0].times, commands[1].times] else { return false };
            let between = Duration::from_nanos(second.queued - first.queued);
            assert!(pause / 2 < between && between < elapsed * 2, "{between:?} of {elapsed:?}");
            true
        });
        assert_eq!(is_timed, is_known, "ticks of {numerator}/{denominator} ns");
    }
}

#[test]
fn slices_of_one_call_that_overlap_or_touch_share_a_buffer() {
    const N: usize = 100_000;
    let driver = driver();
    let device = support::device();
    let text = "entry add(x: f32[n], y: f32[n]) -> (z: f32[n]) { map i in 0..n { x[i] + 2.0 * y[i] } }";
    let add = device.load(&Program::parse(text).unwrap(), None, &Options::default()).unwrap();
    let items = ramp(2 * N + 100);
    for (x, y) in [(0, 0), (0, 1), (77, 3), (1, N + 1), (N + 3, 2), (0, N + 100)] {
        let results = add.call(args![&items[x..x + N], &items[y..y + N]]).unwrap();
        assert!(results.to_vec::<f32>(0).unwrap() == Vec::from_iter((0..N).map(|i| (3 * i + x + 2 * y) as f32)));
    }
    assert_eq!(driver.overlaps(), 0);
    // Only the result has needed memory, unless the device cannot use the host's.
    assert_eq!(device.pool_stats().misses, if device.shares_host_memory() { 1 } else { 3 });
}

#[test]
fn memory_that_another_buffer_lies_over_is_copied() {
    let driver = driver();
    let (device, items) = (support::device(), ramp(100_000));
    let [entry, other] = [&device, &support::device()].map(|device| plans::load(device, plans::increment()));
    let check = |entry: &cltailor_runtime::Entry, slice: &[f32]| {
        let expected = Vec::from_iter(slice.iter().map(|item| item + 1.0));
        assert!(entry.call(args![slice]).unwrap().to_vec::<f32>(0).unwrap() == expected);
    };
    // While one call has the slice, a call on another opening takes a part of it.
    driver.interrupt("clCreateKernel", 0, || check(&other, &items[7..]), || check(&entry, &items));
    device.array(&items).unwrap().with_slice(|lent| check(&entry, lent)).unwrap();
    device.array_from_vec(items).unwrap().with_slice(|lent| check(&entry, lent)).unwrap();
    assert_eq!(driver.overlaps(), 0);
}
