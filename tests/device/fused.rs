//! Launches that do the work of several operations: a filter with its readers, and a map with its totals.

use cltailor::codegen::Options;

use crate::harness::{Subject, arguments, assert_ran, both_kinds};

/// The number of launches in the plan for each target.
pub fn launches(subject: &Subject) -> Vec<usize> {
    subject.entries.iter().map(|entry| entry.plan().unwrap().launches.len()).collect()
}

#[test]
fn maps_are_stored_by_the_launches_that_reduce_them() {
    let subject = Subject::new(
        "entry e(p: i32[h, w]) -> (q: i32[h, w], r: i32[h, w], dot: i32, most: i32) {
            let q = map i in 0..h, j in 0..w { 4 * p[i, j] - p[max(i - 1, 0), j] - if j + 1 < w { p[i, j + 1] } else { 0 } };
            let dot = reduce(+) i in 0..h, j in 0..w { p[i, j] * q[i, j] };
            let r = map i in 0..h, j in 0..w { p[i, j] - dot * q[i, j] };
            (q, r, dot, reduce(max) i in 0..h, j in 0..w { r[i, j] })
        }",
    );
    assert_eq!(launches(&subject), [2, 2]);
    for (h, w) in [(0, 3), (5, 37)] {
        subject.check_sizes(&[("h", h), ("w", w)]);
    }
    assert_ran(&subject.check_sizes(&[("h", 259), ("w", 261)]), &["split"]);
}

#[test]
fn a_filter_is_summed_counted_and_binned_without_being_stored() {
    let subject = Subject::new(
        "entry e(x: f32[n], key: u8[n]) -> (sum: f32, count: i64, bins: f32[5]) {
            let k = filter i in 0..n { (x[i] > -3.0, (key[i], x[i])) };
            let sum = reduce(+) j in 0..len(k) { k[j].1 * k[j].1 };
            (sum, len(k), hist(5, +) j in 0..len(k) { (i64(k[j].0) - 1, k[j].1) })
        }",
    );
    assert_eq!(launches(&subject), [2, 2]);
    subject.check_sizes(&[("n", 0)]);
    assert_ran(&subject.check_sizes(&[("n", 9001)]), &["5 bins in registers"]);
}

#[test]
fn hists_with_the_same_keys_are_one_launch() {
    let subject = Subject::new(
        "entry e(x: i32[n], key: u8[n]) -> (sums: i32[40], most: i32[40], others: i32[40]) {
            let sums = hist(40, +) i in 0..n { (key[i] * 5 - 1, x[i]) };
            let most = hist(40, max) i in 0..n { (key[i] * 5 - 1, x[i] * x[i]) };
            (sums, most, hist(40, +) i in 0..n { (key[i] * 5 - 2, x[i]) })
        }",
    );
    assert_eq!(launches(&subject), [2, 2]);
    subject.check_sizes(&[("n", 3000)]);
}

#[test]
fn a_reader_of_a_filter_fails_only_for_what_is_kept() {
    let subject = Subject::new(
        "entry e(x: i32[n], table: i32[m]) -> (y: i32[_]) {
            let k = filter i in 0..n { (x[i] > 0, x[i]) };
            map j in 0..len(k) { table[k[j]] / k[j] }
        }",
    );
    assert_eq!(launches(&subject), [1, 1]);
    subject.check_sizes(&[("n", 1000), ("m", 9)]);
    assert!(subject.check_fault(&arguments(&subject.program, &[("n", 1000), ("m", 8)])).contains("table"));
}

#[test]
fn a_pinned_operation_keeps_its_launch() {
    let text = "entry e(x: i32[n]) -> (y: i32[n], sum: i32) {
        let y = map i in 0..n { x[i] * x[i] + 1 };
        let k = filter i in 0..n { (y[i] > 9, y[i]) };
        (y, reduce(+) j in 0..len(k) { k[j] })
    }";
    for (name, expected) in [("map1", 2), ("filter1", 3)] {
        let mut options = Options::default();
        options.schedules.insert(name.into(), toml::from_str("axes = [{}]").unwrap());
        let subject = Subject::on(text, &both_kinds()[..1], &options);
        assert_eq!(launches(&subject), [expected]);
        subject.check_sizes(&[("n", 100)]);
    }
}
