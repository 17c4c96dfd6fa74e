//! Recurrences along private rows, and scans down columns.

use cltailor::codegen::Options;

use crate::harness::{Subject, assert_ran};

#[test]
fn rows_are_swept_both_ways_whatever_their_length() {
    let subject = Subject::new(
        "entry f(a: i32[h, w], first: i64) -> (solved: i32[w, h], last: i32[w]) {
            map x in 0..w {
                var factors = map y in 0..h { 1i32 };
                var line = map y in 0..h { a[y, x] };
                var total = 0i32;
                for y in first + 2..h - 1 {
                    factors[y] = factors[y - 2] ^ a[y, x];
                    line[y] += 3 * line[y - 1] - line[y + 1];
                    total += line[y];
                }
                for t in 1..h { let y = h - 1 - t; line[y] -= factors[y] * line[y + 1]; }
                (line, total)
            }
        }",
    );
    for (h, first) in [(0, 0), (3, 0), (17, 40), (67, 1), (131, 33)] {
        subject.check_sizes(&[("h", h), ("w", 37), ("first", first)]);
    }
    assert_ran(&subject.check_sizes(&[("h", 96), ("w", 64), ("first", 0)]), &["few private rows"]);
}

#[test]
fn a_sweep_past_its_row_fails() {
    let subject = Subject::new(
        "entry f(a: i32[h, w], end: i64) -> (r: i32[h, w]) {
            map y in 0..h {
                var line = map x in 0..w { a[y, x] };
                for x in 1..end { line[x] += line[x - 1]; }
                line
            }
        }",
    );
    let args = crate::harness::arguments(&subject.program, &[("h", 1), ("w", 40), ("end", 41)]);
    assert!(subject.check_fault(&args).contains("index 40 is out of bounds"));
}

#[test]
fn scans_down_columns_are_not_transposed() {
    let subject = Subject::new(
        "entry f(a: i32[h, w]) -> (r: i32[h, w]) {
            let t = map x in 0..w { scan(+) y in 0..h { a[y, x] } };
            map y in 0..h, x in 0..w { t[x, y] }
        }",
    );
    let optimized = subject.program.optimized_ir(None, &Options::default()).unwrap();
    assert!(optimized.contains("along y") && !optimized.contains("map"), "{optimized}");
    for (h, w) in [(0, 5), (5, 0), (70, 131)] {
        subject.check_sizes(&[("h", h), ("w", w)]);
    }
}
