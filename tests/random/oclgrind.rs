//! Runs tiny cases under Oclgrind, which also reports data races, accesses out of bounds and misuse of the API.

use crate::device::check;
use crate::generate::Scale;
use crate::seeds;
use crate::support::drivers::{OCLGRIND, oclgrind_faults, rerun, under_oclgrind};
use crate::support::processes::check_each;

#[test]
fn oclgrind_agrees_and_finds_no_race_and_no_bad_access() {
    let mut command = under_oclgrind();
    command.args(["--ignored", "--nocapture"]);
    let log = rerun(command, OCLGRIND, &["oclgrind::tiny_cases_agree"]);
    assert_eq!(oclgrind_faults(&log), [""; 0]);
}

#[test]
#[ignore = "the test above runs it, under Oclgrind"]
fn tiny_cases_agree() {
    check_each(|| seeds(8).collect(), |&seed| check(seed, Scale::Tiny));
}
