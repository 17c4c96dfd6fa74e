//! Runs some of this binary's tests again, on other drivers.

use std::process::Command;

use cltailor::clinfo::{Inventory, Requirements};
use cltailor::runtime::OpenOptions;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;

#[path = "../support/disguise.rs"]
mod disguise;

/// Runs the tests whose names hold one of `filters`, with the loader limited to one driver.
fn rerun(mut command: Command, driver: &str, filters: &[&str]) {
    let vendors = tempfile::tempdir().unwrap();
    std::fs::write(vendors.path().join("only.icd"), driver).unwrap();
    command.args(filters).arg("--test-threads=1").env("OCL_ICD_VENDORS", vendors.path()).env("CLTAILOR_DEVICE", "0:0");
    let output = command.env_remove("OCL_ICD_FILENAMES").output().unwrap();
    let (report, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "on {driver}, which must be installed:\n{report}{errors}");
    assert!(filters.iter().all(|filter| report.contains(filter)), "{report}");
    // Oclgrind goes on after a fault, and says where it was.
    assert!(!errors.contains("Kernel:") && !errors.contains("Oclgrind"), "{errors}");
}

fn this_binary() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env_remove("OPENCL_DYLIB_PATH");
    command
}

#[test]
fn oclgrind_finds_no_race_and_no_bad_access() {
    let mut command = this_binary();
    command.envs([("OCLGRIND_DATA_RACES", "1"), ("OCLGRIND_CHECK_API", "1"), ("OCLGRIND_MAX_ERRORS", "5")]);
    let filters = ["_in_groups_of_", "odd_targets::portable", "odd_targets::cpu_vectors", "a_failed_run_leaves"];
    rerun(command, "/usr/lib/oclgrind/liboclgrind-rt-icd.so", &filters);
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
