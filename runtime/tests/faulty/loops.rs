//! What a loop asks of the driver when it runs on the device.

use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{Device, Entry, OpenOptions, Result, args};
use opencl_sys::*;

use crate::control::driver;
use crate::{cached, support};

const LENGTH: usize = 5000;

fn load(device: &Device) -> Result<Entry> {
    let text = "entry f(x: i32[n]) -> (y: i32[n], turns: i64) {
        var y = x;
        var turns = 0;
        while reduce(max) i in 0..n { y[i] } > 0 {
            y = map i in 0..n { y[n - 1 - i] - 1 };
            turns += 1;
        }
        (y, turns)
    }";
    device.load(&Program::parse(text).unwrap(), None, &Options::default())
}

fn count_down(entry: &Entry, from: i32) -> Result<()> {
    let results = entry.call(args![&[from; LENGTH]])?;
    assert_eq!(results.scalar::<i64>("turns")?, i64::from(from));
    assert!(results.to_vec::<i32>("y")? == [0; LENGTH]);
    Ok(())
}

#[test]
fn an_iteration_costs_no_launch_and_no_wait() {
    let driver = driver();
    let device = support::device();
    let entry = load(&device).unwrap();
    entry.prepare(args![&[0i32; LENGTH]]).unwrap();
    driver.reset();
    count_down(&entry, 2000).unwrap();
    assert_eq!(driver.calls("clBuildProgram"), 0);
    assert!(driver.calls("clEnqueue") < 100, "{} commands", driver.calls("clEnqueue"));
    assert!(driver.calls("clFinish") < 100, "{} waits", driver.calls("clFinish"));
}

#[test]
fn a_refused_sequencer_leaves_the_loop_to_launches() {
    let driver = driver();
    for function in ["clCreateKernel", "clEnqueueNDRangeKernel"] {
        let entry = load(&support::open(OpenOptions { strict: false, ..support::options() })).unwrap();
        driver.reset();
        driver.fail(function, 0, 1, CL_OUT_OF_RESOURCES);
        count_down(&entry, 100).unwrap();
        assert!(driver.calls("clEnqueueNDRangeKernel") > 200);
    }
}

#[test]
fn a_loop_whose_command_is_refused_is_right_or_fails() {
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    for share_host_memory in [true, false] {
        driver.reset();
        let device = support::open(OpenOptions { share_host_memory, strict: false, ..cached(&folder) });
        count_down(&load(&device).unwrap(), 12).unwrap();
        for call in 0.. {
            let entry = load(&device).unwrap();
            driver.reset();
            // A failed wait would lose the device.
            driver.fail("clEnqueue", call, 1, CL_OUT_OF_RESOURCES);
            let outcome = count_down(&entry, 12);
            if driver.calls("clEnqueue") <= call {
                outcome.unwrap();
                break;
            }
        }
    }
}
