//! Steps, dependent ranges, scans along an axis and maps of varying size.

use cltailor::clinfo::Target;
use cltailor::codegen::{HostArray, HostValue, Options, Program, specialize};

use crate::harness::{Subject, both_kinds};

fn vector(items: impl IntoIterator<Item = i32>) -> HostValue {
    HostArray::from_slice(&Vec::from_iter(items)).into()
}

#[test]
fn rows_of_any_lengths_are_walked_in_order() {
    let subject = Subject::new(
        "entry walk(starts: i32[bounds], values: i32[n]) -> (found: (i32, i32)[_]) {
            filter r in 0..bounds - 1, e in starts[r]..starts[r + 1] { (values[e] % 3 != 0, (i32(r), values[e])) }
        }",
    );
    let walk = |lengths: &[i32], missing: i32| {
        let starts: Vec<i32> = (0..=lengths.len()).map(|row| lengths[..row].iter().sum()).collect();
        [vector(starts.iter().copied()), vector(0..starts[lengths.len()] - missing)]
    };
    let skewed: Vec<i32> = (0..3000).map(|row| if row % 997 == 5 { 9000 } else { row % 3 * (row / 500 % 2) }).collect();
    for lengths in [&[][..], &[0, 0], &[32], &[0, 31, 0, 1, 1, 0], &skewed] {
        subject.check(&walk(lengths, 0));
    }
    assert!(subject.check_fault(&walk(&[2, 40], 1)).contains(":2:"));
    let too_long = [vector([0, i32::MAX, 0, i32::MAX]), vector([])];
    assert!(subject.check_fault(&too_long).contains("fewer than 2147483647 elements"));
}

#[test]
fn the_launches_of_a_dependent_range_are_named_after_its_operation() {
    let text = "entry e(x: i32[n]) -> (y: i32[8]) {
        hist(8, +) i in 0..n, j in reduce(min) k in 0..i { x[k] }..9, k in 0..j { (k, 1) }
    }";
    let program = Program::parse(text).unwrap();
    let plan = specialize(&program, None, &both_kinds()[0], &Options::default()).unwrap();
    let names: Vec<&str> = plan.launches.iter().map(|launch| &*launch.name).collect();
    let own = ["hist1-bounds", "hist1-offsets", "hist1-guide", "hist1-offsets-2", "hist1-guide-2", "hist1"];
    assert_eq!(Vec::from_iter(names.into_iter().filter(|name| name.starts_with("hist"))), own);
}

#[test]
fn dependent_ranges_need_no_64_bit_integers() {
    let target = Target::from_catalog("opencl-1.2-embedded").unwrap();
    for ranges in [
        "j in i + 1..n",
        "j in x[i]..x[i + 1]",
        "j in i..-1 by -2",
        "j in i % 3..n by i % 5 + 1",
        "j in reduce(min) k in 0..i { x[k] }..x[i]",
        "k in 0..n, l in 0..k, j in l..k",
    ] {
        let text = format!("entry e(x: i32[n]) -> (y: i32[_]) {{ filter i in 0..n, {ranges} {{ (x[j] > 0, x[i]) }} }}");
        let plan = specialize(&Program::parse(&text).unwrap(), None, &target, &Options::default());
        assert!(plan.is_ok(), "{ranges}: {}", plan.err().unwrap());
    }
}

#[test]
fn columns_are_scanned_in_place() {
    let subject = Subject::new(
        "entry columns(a: i32[d, h, w]) -> (sums: i32[d, h, w]) {
            scan(+) z in 0..d, y in h - 1..-1 by -1, x in 0..w along y { a[z, y, x] }
        }",
    );
    for [d, h, w] in [[2, 70, 300], [3, 0, 5], [2, 9, 3]] {
        subject.check_sizes(&[("d", d), ("h", h), ("w", w)]);
    }
}

#[test]
fn a_nested_map_grows_with_its_loop() {
    let subject = Subject::new(
        "entry grow(a: i32[n, m]) -> (totals: i32[n]) {
            map i in 0..n {
                var y = map j in 0..m { a[i, j] };
                for k in 1..m {
                    let z = map j in 0..k { y[j] + y[k] * y[k - 1 - j] };
                    for j in k - 1..-1 by -1 { y[j] = z[j]; }
                }
                reduce(+) j in 0..m by 2 { y[j] }
            }
        }",
    );
    for m in [0, 13] {
        subject.check_sizes(&[("n", 37), ("m", m)]);
    }
}
