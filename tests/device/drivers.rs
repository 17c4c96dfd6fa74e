//! Runs some of this binary's tests again, on other drivers.

use cltailor::clinfo::{Inventory, Requirements};
use cltailor::runtime::OpenOptions;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;

use crate::support::drivers::{OCLGRIND, oclgrind_faults, rerun, this_binary, under_oclgrind};

#[path = "../support/disguise.rs"]
mod disguise;

#[test]
fn oclgrind_finds_no_race_and_no_bad_access() {
    let filters = [
        "_in_groups_of_",
        "odd_targets::portable",
        "odd_targets::cpu_vectors",
        "a_failed_run_leaves",
        "loops::each_kind_of_phase",
    ];
    assert_eq!(oclgrind_faults(&rerun(under_oclgrind(), OCLGRIND, &filters)), [""; 0]);
}

/// An older llvmpipe is refused because it cuts long loops short. These tests have only short ones, so a disguise as a
/// mended release lets them check generated code against one more compiler.
#[test]
fn rusticl_gives_the_same_results() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = this_binary();
    command.env("RUSTICL_ENABLE", "llvmpipe");
    command.env("OPENCL_DYLIB_PATH", disguise::build(folder.path())).env("CLAIMED_DRIVER_VERSION", "25.0.0");
    rerun(command, "libRusticlOpenCL.so.1", &["lanes_of_8_in_groups_of_12", "odd_targets::portable"]);
}

/// Runs `opening_is_refused` on PoCL, disguised as one of OpenCL 1.1.
#[test]
fn an_untrusted_device_is_refused_however_it_is_opened() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = this_binary();
    command.arg("--ignored").env("OPENCL_DYLIB_PATH", disguise::build(folder.path()));
    command.env("CLAIMED_DEVICE_VERSION", "OpenCL 1.1").env("CLTAILOR_CONFIG", folder.path());
    rerun(command, "libpocl.so.2", &["drivers::opening_is_refused"]);
}

#[test]
#[ignore = "the test above runs it, on a disguised device"]
#[allow(unsafe_code)]
fn opening_is_refused() {
    let options = OpenOptions { cache: None, tuning: None, ..OpenOptions::default() };
    let device = Inventory::shared().unwrap().devices()[0].clone();
    let context = Context::from_device(&opencl3::device::Device::new(device.id())).unwrap();
    let queue = CommandQueue::create_default(&context, 0).unwrap();
    // SAFETY: the queue is valid.
    let adopted = unsafe { options.adopt(queue.get()) };
    let selected = options.open(Some(&"cpu".into()), &Requirements::default());
    let from_environment = options.open(None, &Requirements::default());
    for opened in [adopted, selected, from_environment, options.open_device(&device)] {
        let error = opened.unwrap_err().to_string();
        assert!(error.contains("cannot be used: it stops short of OpenCL 1.2"), "{error}");
    }
}
