//! Runs some of a binary's tests again, on another driver.

use std::process::Command;

pub const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

pub fn this_binary() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env_remove("OPENCL_DYLIB_PATH");
    command
}

/// This binary, with Oclgrind's checks on.
pub fn under_oclgrind() -> Command {
    let mut command = this_binary();
    command.envs([("OCLGRIND_DATA_RACES", "1"), ("OCLGRIND_CHECK_API", "1")]);
    command
}

/// Runs the tests whose names hold one of `filters`, with the loader limited to one driver. Gives what they logged.
pub fn rerun(mut command: Command, driver: &str, filters: &[&str]) -> String {
    let vendors = tempfile::tempdir().unwrap();
    std::fs::write(vendors.path().join("only.icd"), driver).unwrap();
    command.args(filters).arg("--test-threads=1").env("OCL_ICD_VENDORS", vendors.path()).env("CLTAILOR_DEVICE", "0:0");
    let output = command.env_remove("OCL_ICD_FILENAMES").output().unwrap();
    let (report, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "on {driver}, which must be installed:\n{report}{log}");
    assert!(filters.iter().all(|filter| report.contains(filter)), "{report}");
    log.into_owned()
}

/// The first few faults that Oclgrind has logged. It goes on after each.
pub fn oclgrind_faults(log: &str) -> Vec<&str> {
    // A report is a line at the margin, and the indented ones after it.
    let mut starts: Vec<usize> = log.match_indices('\n').map(|(at, _)| at + 1).collect();
    starts.retain(|&at| log[at..].starts_with(|first: char| !first.is_whitespace()));
    let ends = starts.iter().copied().chain([log.len()]);
    let reports = [0].into_iter().chain(starts.iter().copied()).zip(ends).map(|(start, end)| &log[start..end]);
    let is_fault = |report: &&str| report.contains("Kernel:") || report.contains("Oclgrind");
    reports.filter(is_fault).filter(|report| !is_poll_for_failure(report)).take(5).collect()
}

/// Whether a report is of the one race that kernels have by design.
///
/// A work-item asks whether the call has failed by a volatile load of a word that another may be setting atomically.
/// OpenCL 1.2 has no atomic load, and an atomic operation from every work-item would make them all wait for each other.
/// The word is set once, and the old value is as safe to act on as the new.
fn is_poll_for_failure(report: &str) -> bool {
    report.starts_with("Read-write data race")
        && report.contains("load volatile i32")
        && report.contains("atomic_cmpxchg")
}
