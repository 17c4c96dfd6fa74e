//! Sorts inside bodies, with limits, and by tuples.

use crate::harness::Subject;

/// Each way of sorting inside a body: a network, merging, a heap, and insertion into scalars.
const ROWS: &str = "
    fn middle(v: f32[n]) -> f32 { (sort i in 0..n { (v[i], v[i]) })[n / 2] }
    entry rows(a: f32[h, w], b: i8[h, w], k: i64)
        -> (short: (i8, i32)[h, 7], whole: i32[h, w], middles: f32[h], heap: (f32, i32)[h, _], few: i32[h, _]) {
        map y in 0..h {
            let short = sort i in 0..7 { let v = b[y, i % w]; (v / 4, (v, i32(i))) };
            let whole = sort i in 0..w { ((b[y, i] > 0, a[y, i]), i32(i)) };
            let part = sort i in 0..min(y + 1, w) { (b[y, i], a[y, i]) };
            let heap = sort(k) i in 0..w { (a[y, i], (a[y, i], i32(i))) };
            (short, whole, middle(a[y]) + part[len(part) - 1], heap, sort(3) i in 0..w { ((b[y, i], b[y, w - 1 - i]), i32(i)) })
        }
    }";

const FLAT: &str = "
    entry flat(a: f32[n], b: i8[n], k: i64) -> (first: i32[_], whole: i32[n]) {
        (sort(k) i in 0..n { ((b[i], a[i]), i32(i)) }, sort i in 0..n { ((b[i] < 2, b[i] / 3, a[i]), i32(i)) })
    }";

#[test]
fn rows_are_sorted_inside_a_body() {
    let subject = Subject::with_and_without_int64(ROWS);
    for (h, w, k) in [(37, 50, 6), (37, 2, 9), (40, 129, 0), (0, 5, 2), (1, 3000, 700)] {
        subject.check_sizes(&[("h", h), ("w", w), ("k", k)]);
    }
}

#[test]
fn limits_and_tuples_outside_a_body() {
    let subject = Subject::with_and_without_int64(FLAT);
    for (n, k) in [(0, 3), (100, 200), (5003, 40), (5003, 0)] {
        subject.check_sizes(&[("n", n), ("k", k)]);
    }
}
