//! Updates of a part of an array.

use crate::harness::{Subject, arguments};

#[test]
fn regions_that_read_their_own_array_agree_with_the_evaluator() {
    let subject = Subject::new(
        "entry e(x: i32[h, w], k: i64) -> (y: i32[h, w]) {
            var a = x;
            a[k.., k..] -= map i in k..h, j in k..w { a[i, k - 1] * a[k - 1, j] };
            a[.., 1..] += a[.., ..w - 1];
            a[.. by -2, i64(x[0, 0] & 1)] ^= 5;
            a
        }",
    );
    for (h, w) in [(2, 2), (7, 21), (67, 131), (5, 1003)] {
        subject.check_sizes(&[("h", h), ("w", w), ("k", 2)]);
    }
}

#[test]
fn maps_that_change_a_part_of_a_dying_array_agree_with_the_evaluator() {
    let subject = Subject::new(
        "entry e(x: i32[h, w]) -> (y: i32[h, w]) {
            var a = x;
            for k in 0..min(h, w) / 8 {
                let p = i64(a[k, k]) % h;
                a = map i in 0..h, j in 0..w { if i == k { a[p & 1, j] } else if i == p { a[k, j] } else { a[i, j] } };
                a = map i in 0..h, j in 0..w { if i != k && j >= k { a[i, j] - a[i, k] * a[k, j] } else { a[i, j] } };
                a = map i in 0..h, j in 0..w { if i + j == 9 * k && i > 0 { a[i - 1, j] + 1 } else { a[i, j] } };
            }
            a
        }",
    );
    subject.check_sizes(&[("h", 67), ("w", 131)]);
}

#[test]
fn a_stencil_and_its_boundary_conditions_agree_with_the_evaluator() {
    let subject = Subject::new(
        "entry e(x: i32[h, w], steps: i64) -> (y: i32[h, w]) {
            var a = x;
            for k in 0..steps {
                a[1..h - 1, 1..w - 1] = map i in 1..h - 1, j in 1..w - 1 { a[i - 1, j] - a[i, j + 1] + x[i, j] };
                a[.., w - 1] = a[.., 1];
                a[0] = map j in 0..w { 3 - a[1, j] };
                a = map i in 0..h, j in 0..w { if j == 0 { a[i, w - 2] } else { a[i, j] } };
                a[h - 1, 1..] = 0;
            }
            a
        }",
    );
    for (h, w) in [(2, 2), (67, 131), (5, 1003)] {
        subject.check_sizes(&[("h", h), ("w", w), ("steps", 3)]);
    }
}

#[test]
fn loops_over_columns_agree_with_the_evaluator() {
    let subject = Subject::new(
        "entry e(x: i32[d, h, w], end: i64) -> (p: i32[d, h, w], q: i32[d, h, w]) {
            var (p, q) = (x, x);
            for k in 1..min(end, w) {
                let f = map z in 0..d, i in 0..h { x[z, i, k] ^ p[z, i, k - 1] };
                p[.., .., k] = f;
                q[.., .., k] = map z in 0..d, i in 0..h { q[z, i, k] - 3 * q[z, i, k - 1] + f[z, i] };
            }
            for k in 1..w {
                q[.., 1..h, w - 1 - k] = map z in 0..d, i in 1..h { q[z, i, w - k] + p[z, i - 1, k] };
            }
            (p, q)
        }",
    );
    for (d, h, w, end) in [(1, 1, 1, 1), (3, 23, 70, 70), (2, 40, 131, 5), (2, 40, 131, 77)] {
        subject.check_sizes(&[("d", d), ("h", h), ("w", w), ("end", end)]);
    }
}

#[test]
fn maps_that_write_over_their_inputs_compute_each_element_once() {
    let subject = Subject::new(
        "entry e(x: i32[h, w], steps: i64) -> (u: i32[h, w], v: i32[h, w], same: i32[h, w]) {
            var t = (x, x);
            for k in 0..steps {
                t = map i in 0..h, j in 0..w { (t.1[i, j] + x[k, j], if j > 0 { t.0[i, j] * 3 - x[i, j - 1] } else { 1 }) };
            }
            (map i in 0..h, j in 0..w { t.0[i, j] * 5 + x[i, j] }, t.1, x)
        }",
    );
    for (h, w) in [(211, 23), (7, 1003)] {
        subject.check_sizes(&[("h", h), ("w", w), ("steps", 3)]);
    }
}

#[test]
fn a_recurrence_is_one_kernel_that_leaves_its_argument_alone() {
    let subject = Subject::new(
        "entry e(x: i32[h, w], steps: i64) -> (y: i32[h, w], same: i32[h, w], count: i32) {
            var (a, count) = (x, 0i32);
            for i in 1..steps {
                for j in 1..w {
                    if a[i, j] != 0 { a[i, j] += a[i - 1, j] - a[i, j - 1] + x[i, 0]; count += 1; }
                }
                a[i, 0] = reduce(+) j in 0..3 { a[i - 1, j] };
            }
            (a, x, count)
        }",
    );
    let ran = subject.check_sizes(&[("h", 23), ("w", 37), ("steps", 23)]);
    assert_eq!(ran.len(), subject.entries.len(), "{ran:?}");
    subject.check_fault(&arguments(&subject.program, &[("h", 5), ("w", 9), ("steps", 6)]));
}

#[test]
fn a_region_that_data_put_out_of_bounds_fails_the_run() {
    let subject =
        Subject::new("entry e(x: i32[h, w]) -> (y: i32[h, w]) { var a = x; a[i64(abs(x[0, 0]) + 1) << 40] += 1; a }");
    assert!(subject.check_fault(&arguments(&subject.program, &[("h", 3), ("w", 50)])).contains("out of bounds"));
}

#[test]
fn a_body_assigns_to_regions_of_its_own_arrays() {
    Subject::new(
        "entry e(x: i32[h, w]) -> (y: i32[h, w]) {
            map i in 0..h { var row = x[i]; row[1..] += row[..w - 1]; row[i % w.. by 3] = 0; row }
        }",
    )
    .check_sizes(&[("h", 37), ("w", 11)]);
}

#[test]
fn rows_are_binned_by_a_narrow_key_without_64_bit_integers() {
    Subject::with_and_without_int64(
        "entry e(x: i32[h, w]) -> (y: i32[5, w]) {
            hist(5, max) i in 0..h { (u8(reduce(+) j in 0..w { x[i, j] }) % 7, x[i]) }
        }",
    )
    .check_sizes(&[("h", 67), ("w", 14)]);
}

#[test]
fn bins_of_two_axes_come_from_narrow_data_without_64_bit_integers() {
    Subject::with_and_without_int64(
        "entry e(x: i16[h, w]) -> (y: i16[h, w]) {
            hist((h, w), ^) j in 0..w, i in 0..h { ((x[i, j] % 30, u8(x[i, j]) % 20), x[i, j]) }
        }",
    )
    .check_sizes(&[("h", 27), ("w", 14)]);
}

#[test]
fn a_scatter_combines_into_a_short_base_and_a_long_one() {
    let subject = Subject::new(
        "entry e(base: f32[h, w], x: i32[n]) -> (y: f32[h, w]) {
            scatter(base, +) i in 0..n { ((x[i], i % 7 - 1), f32(i % 5)) }
        }",
    );
    for (h, w) in [(3, 4), (300, 300)] {
        subject.check_sizes(&[("h", h), ("w", w), ("n", 200)]);
    }
}

#[test]
fn a_hist_of_few_updates_is_scattered_into_the_array_that_it_is_added_to() {
    let subject = Subject::new(
        "entry e(base: f32[h, w], x: i32[n]) -> (y: f32[h, w]) {
            let few = hist((h, w), +) i in 0..40 { ((i % 3, i % 7 - 1), f32(i)) };
            let once = map i in 0..h, j in 0..w { base[i, j] - few[i, j] };
            let more = hist((h, w), +) i in 0..n { ((x[i], i % 7 - 1), once[0, 0]) };
            map i in 0..h, j in 0..w { once[i, j] + more[i, j] }
        }",
    );
    for (h, w) in [(3, 4), (300, 300)] {
        subject.check_sizes(&[("h", h), ("w", w), ("n", 200)]);
    }
}

#[test]
fn one_hist_sums_rows_of_any_length() {
    Subject::new(
        "entry e(points: f32[n, d], k: i64) -> (sums: f32[k, d], counts: i32[k]) {
            hist(k, +) p in 0..n { (i32(reduce(+) c in 0..d { points[p, c] }) & 7, (points[p], 1)) }
        }",
    )
    .check_sizes(&[("n", 500), ("d", 13), ("k", 6)]);
}
