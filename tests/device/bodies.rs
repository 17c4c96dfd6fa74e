//! What a body may hold: arrays of its own, nested operations and helpers, under masks and shared among lanes.

use cltailor::codegen::Options;

use crate::harness::{Subject, both_kinds, edited};
use crate::support::with_edits;

#[test]
fn private_arrays_under_masks_and_in_loops() {
    let subject = Subject::new(
        "entry f(x: i32[n, m]) -> (y: i32[n, m], z: i32[n]) {
            let both = map i in 0..n {
                var a = map j in 0..m { x[i, j] };
                var b = scan(+) j in 0..m { a[j] };
                var turns = 0i32;
                while turns < x[i, 0] {
                    let old = a;
                    if turns % 2 == 0 { a[i64(turns) % m] += b[0]; } else { a = b; b = old; }
                    if a[m - 1] > 9 { b[m - 1] = old[0]; break; }
                    turns += 1;
                }
                (a, reduce(+) j in 0..m { b[j] * i32(j) } + turns)
            };
            (both.0, both.1)
        }",
    );
    for [n, m] in [[0, 3], [70, 1], [67, 21], [3, 700]] {
        subject.check_sizes(&[("n", n), ("m", m)]);
    }
}

#[test]
fn vectors_along_a_private_array_stop_at_its_end() {
    let subject = Subject::new(
        "entry f(x: f32[n, m]) -> (y: f32[n]) {
            map i in 0..n {
                var a = map j in 0..m { x[i, j] * 2.0 };
                a[i % m] = 1.0;
                reduce(+) j in 0..m { a[j] * a[m - 1 - j] }
            }
        }",
    );
    for [n, m] in [[3000, 33], [1, 1025]] {
        subject.check_sizes(&[("n", n), ("m", m)]);
    }
}

#[test]
fn lanes_that_share_a_map_each_write_the_arrays_inside_it() {
    let subject = Subject::new(
        "entry f(x: i32[n, m], k: i64) -> (y: (i32[k], i32[2])[n, m]) {
            map r in 0..n {
                let total = reduce(+) c in 0..m { x[r, c] };
                map c in 0..m {
                    let v = x[r, c] * total;
                    (scan(+) j in 0..k { v + i32(j) }, map j in 0..2 { v - i32(j) })
                }
            }
        }",
    );
    for [n, m, k] in [[40, 300, 2], [1, 70_000, 1], [3, 0, 2], [0, 5, 3]] {
        subject.check_sizes(&[("n", n), ("m", m), ("k", k)]);
    }
}

#[test]
fn constant_sizes_cover_their_whole_axes() {
    let text = "entry f(x: i32[h, w]) -> (y: i32[w, h], s: i32[h]) {
        (map c in 0..w, r in 0..h { x[r, c] + 1 }, map r in 0..h { reduce(+) c in 0..w { x[r, c] } })
    }";
    for (h, w) in [(37, 50), (16, 3)] {
        let fixed = [("h".into(), (h as i64).into()), ("w".into(), (w as i64).into())].into();
        Subject::on(text, &both_kinds(), &Options { fixed, ..Options::default() }).check_sizes(&[("h", h), ("w", w)]);
    }
}

#[test]
fn a_scan_has_a_private_scan() {
    let text = "entry f(x: i32[n], w: i64) -> (y: i32[n]) {
        scan(^) i in 0..n { let own = scan(+) j in 0..w { x[i] + i32(j) }; own[i % w] }
    }";
    Subject::new(text).check_sizes(&[("n", 5000), ("w", 9)]);
}

#[test]
fn constants_fill_whole_vectors() {
    let text = "entry f(n: i64) -> (y: (bool, f16, i64, u8)[n]) { map i in 0..n { (true, f16(1.5), 7, u8(i >= 0)) } }";
    Subject::new(text).check_sizes(&[("n", 333)]);
}

#[test]
fn operations_that_only_check() {
    let subject = Subject::new(
        r#"entry f(x: i32[n, m], most: i32) -> (y: i32[n]) {
            let unused = map r in 0..n, c in 0..m { assert(x[r, c] < 9, "digit"); 0 };
            map r in 0..n {
                let unused = reduce(+) c in 0..m { assert(x[r, c] * x[0, c] <= most * 30, "small"); 0 };
                i32(r)
            }
        }"#,
    );
    subject.check_sizes(&[("n", 30), ("m", 150)]);
    let mut args = crate::harness::arguments(&subject.program, &[("n", 30), ("m", 150)]);
    args[1] = 0i32.into();
    assert!(subject.check_fault(&args).ends_with("small"));
}

#[test]
fn helpers_that_stay_functions() {
    let long: String = (0..80).map(|at| format!("h = h * 3 + {at} ^ h >> 2;")).collect();
    let table: Vec<String> = (0..300).map(|at| format!("{}i32", at * at % 31)).collect();
    let text = format!(
        "fn mix(a: i32[k], at: i64, seed: i32) -> (i32, i64) {{
            var h = seed + a[at % k];
            {long}
            while h % 4 != 0 {{ h += 1; }}
            (h + reduce(+) j in 0..at & 3 {{ a[j % k] }}, at & 15)
        }}
        fn patch(seed: i32) -> i32 {{
            var (h, own) = (seed, [{}]);
            {long}
            for j in 0..3 {{ own[(i64(h) & 255) + j] += h; }}
            own[i64(seed) & 255] + own[i64(h) & 255]
        }}
        entry f(x: i32[n]) -> (y: i32[n]) {{
            map i in 0..n {{
                let (a, b) = if x[i] > 0 {{ mix(x, i, patch(x[i])) }} else {{ mix([3, 1, 4], i, patch(1 - x[i])) }};
                a + mix([a, x[i]], b, 1).0
            }}
        }}",
        table.join(", ")
    );
    let narrow =
        with_edits(&edited("nvidia-h100", &[]), ["device.int64", "device.fp64"].map(|key| (key, Some(false.into()))));
    Subject::on(&text, &[both_kinds(), vec![narrow]].concat(), &Options::default()).check_sizes(&[("n", 75)]);
}
