//! Commands that fail while `clFinish` succeeds.

use cltailor_runtime::{Device, Error, OpenOptions, Result, args};
use opencl_sys::*;

use crate::control::driver;
use crate::support::{self, plans};

const ROCM: &str = "AMD Accelerated Parallel Processing";

#[track_caller]
fn assert_lost<T>(outcome: Result<T>) {
    let error = outcome.err();
    assert!(matches!(error, Some(Error::DeviceLost { .. })), "{error:?}");
}

/// Uses every kind of command, on two queues, and asserts what it reads.
fn chain(device: &Device) -> Result<()> {
    let other = device.new_queue()?;
    let x = device.filled(&[4], 1f32)?;
    x.slice(..1)?.write_async(vec![5.0])?.wait()?;
    let entry = plans::load(device, plans::increment());
    let y = entry.enqueue(args![&x])?.array::<f32>(0)?;
    let z = entry.on(&other)?.enqueue(args![&y.duplicate()?])?.array::<f32>(0)?;
    let image = device.image_from(crate::FLOAT, &[2, 2], &[0f32; 4])?;
    image.copy_from_array(&z)?;
    image.copy_to_array(&x)?;
    assert_eq!(x.on(&other)?.read_async()?.wait()?, [7.0, 3.0, 3.0, 3.0]);
    assert_eq!(image.to_vec::<f32>()?, [7.0, 3.0, 3.0, 3.0]);
    Ok(())
}

#[test]
fn any_command_that_fails_is_an_error_for_what_follows_from_it() {
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    let commands = ["NDRangeKernel", "Fill", "Write", "Read", "CopyBuffer", "CopyImage"];
    driver.pose_as("A platform that nobody has heard of");
    for share_host_memory in [true, false] {
        let open = || support::open(OpenOptions { share_host_memory, ..crate::cached(&folder) });
        for command in commands.map(|command| format!("clEnqueue{command}")) {
            for passed in 0.. {
                let (device, before) = (open(), driver.calls(&command));
                driver.drop_commands(&command, passed, 1, CL_OUT_OF_HOST_MEMORY);
                let outcome = chain(&device);
                driver.drop_commands(&command, 0, 0, 0);
                if driver.calls(&command) - before <= passed {
                    assert!(outcome.is_ok() && passed > 0, "{command}: {outcome:?}");
                    break;
                }
                assert_lost(outcome);
                assert_lost(device.finish());
            }
        }
    }
}

#[test]
fn a_failed_kernel_is_seen_by_every_way_of_waiting() {
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    driver.pose_as(ROCM);
    for way in 0..5 {
        let device = support::open(crate::cached(&folder));
        let entry = plans::load(&device, plans::increment());
        let kernel = support::kernel(&device, "kernel void k(global float *x) { *x = 3; }");
        let x = device.array(&[1f32]).unwrap();
        let launch = || unsafe { kernel.launch_grouped(&[1], &[1], &[(&x).into()]) };
        // A kernel's first launch on a CPU is waited for at once.
        entry.call(args![&x]).and_then(|_| launch()).unwrap();
        driver.drop_commands("clEnqueueNDRangeKernel", 0, 1, CL_INVALID_OPERATION);
        match way {
            0 => assert_lost(entry.call(args![&x])),
            1 => assert_lost(entry.enqueue(args![&x]).unwrap().wait()),
            2 => assert_lost(launch().map(|()| x.to_vec()).unwrap()),
            3 => assert_lost(launch().map(|()| x.clone().with_slice(|_| ())).unwrap()),
            _ => {
                // The failed kernel is neither the last of its queue, nor on the queue that is waited for.
                launch().and_then(|()| launch()).unwrap();
                assert_lost(entry.on(&device.new_queue().unwrap()).unwrap().call(args![&x]));
            }
        }
    }
}

#[test]
fn a_reset_that_no_event_shows_is_an_error() {
    let driver = driver();
    driver.answer(CL_DEVICE_TYPE, &CL_DEVICE_TYPE_GPU.to_ne_bytes());
    driver.answer(CL_DRIVER_VERSION, b"3380.4 (PAL,HSAIL)\0");
    driver.pose_as(ROCM);
    let device = driver.reopen();
    let (entry, x) = (plans::load(&device, plans::increment()), device.array(&[1f32]).unwrap());
    assert_eq!(entry.call(args![&x]).unwrap().to_vec::<f32>(0).unwrap(), [2.0]);
    driver.drop_commands("clEnqueue", 0, u64::MAX, CL_COMPLETE);
    assert_lost(entry.call(args![&x]));
}

#[test]
fn only_nvidias_driver_is_spared_the_events() {
    let driver = driver();
    for (platform, needs_events) in [("NVIDIA CUDA", false), (ROCM, true), ("Another", true)] {
        driver.pose_as(platform);
        let device = support::device();
        let x = device.zeros::<u8>(&[1]).unwrap();
        device.finish().unwrap();
        let handles = driver.handles();
        x.fill(1).unwrap();
        assert_eq!(driver.handles() - handles, i64::from(needs_events), "{platform}");
        device.finish().unwrap();
        assert_eq!(driver.handles(), handles);
    }
}
