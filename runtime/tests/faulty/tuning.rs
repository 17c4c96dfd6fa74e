//! The tuner, with candidates that go wrong.

use std::ops::ControlFlow;
use std::time::Duration;

use cltailor_codegen_target::{Options, Program};
use cltailor_runtime::{TuneOptions, args};
use opencl_sys::*;

use crate::control::driver;
use crate::support::{self, ramp};

#[test]
fn the_tuner_dismisses_a_candidate_that_goes_wrong_and_goes_on() {
    let program = Program::parse("entry e(x: f32[n]) -> (y: f32[n]) { map i in 0..n { x[i] + 1.0 } }").unwrap();
    let (driver, folder) = (driver(), tempfile::tempdir().unwrap());
    let device = support::open(crate::cached(&folder));
    let faults = [
        ("clBuildProgram", CL_OUT_OF_RESOURCES, "clBuildProgram failed"),
        ("clEnqueueNDRangeKernel", CL_INVALID_WORK_GROUP_SIZE, "CL_INVALID_WORK_GROUP_SIZE"),
        // The launch is dropped, so its result is whatever the memory held.
        ("clEnqueueNDRangeKernel", CL_SUCCESS, "4096 values of `y` differ"),
        ("clEnqueueNDRangeKernel", CL_DEVICE_NOT_AVAILABLE, "the device was lost"),
    ];
    let (how, mut armed) = (TuneOptions { budget: Duration::MAX, ..TuneOptions::default() }, None);
    let mut left = faults.into_iter();
    let tuning = device.tune(&program, None, &Options::default(), args![&ramp(4096)], &how, |progress| {
        match (armed.take(), progress.trial.outcome) {
            (Some(part), outcome) => assert!(outcome.unwrap_err().to_string().contains(part), "{outcome:?}"),
            (None, Err(_)) => return ControlFlow::Continue(()),
            (None, Ok(_)) if left.len() == 0 => return ControlFlow::Break(()),
            (None, Ok(_)) => {}
        }
        if let Some((call, code, part)) = left.next() {
            driver.fail(call, 0, 1, code);
            armed = Some(part);
        }
        ControlFlow::Continue(())
    });
    assert!(tuning.unwrap().tried > faults.len());
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0, "candidates reached the build cache");
}
