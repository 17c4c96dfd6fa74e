//! Runs some of this binary's tests again, on other drivers.

use std::process::Command;

/// Runs the tests whose names hold one of `filters`, with the loader limited to one driver.
fn rerun(mut command: Command, driver: &str, filters: &[&str]) {
    let vendors = tempfile::tempdir().unwrap();
    std::fs::write(vendors.path().join("only.icd"), driver).unwrap();
    command.args(filters).arg("--test-threads=1").env("OCL_ICD_VENDORS", vendors.path()).env("CLTAILOR_DEVICE", "0:0");
    let output = command.env_remove("OCL_ICD_FILENAMES").env_remove("OPENCL_DYLIB_PATH").output().unwrap();
    let (report, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "on {driver}, which must be installed:\n{report}{errors}");
    assert!(filters.iter().all(|filter| report.contains(filter)), "{report}");
    // Oclgrind goes on after a fault, and says where it was.
    assert!(!errors.contains("Kernel:") && !errors.contains("Oclgrind"), "{errors}");
}

fn this_binary() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

#[test]
fn oclgrind_finds_no_race_and_no_bad_access() {
    let mut command = this_binary();
    command.envs([("OCLGRIND_DATA_RACES", "1"), ("OCLGRIND_CHECK_API", "1"), ("OCLGRIND_MAX_ERRORS", "5")]);
    // Oclgrind misreads some of what its optimizer makes.
    command.env("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable");
    let filters = ["_in_groups_of_", "odd_targets::portable", "odd_targets::cpu_vectors", "a_failed_run_leaves"];
    rerun(command, "/usr/lib/oclgrind/liboclgrind-rt-icd.so", &filters);
}

#[test]
fn rusticl_gives_the_same_results() {
    let mut command = this_binary();
    command.env("RUSTICL_ENABLE", "llvmpipe");
    rerun(command, "libRusticlOpenCL.so.1", &["lanes_of_8_in_groups_of_12", "odd_targets::portable"]);
}
