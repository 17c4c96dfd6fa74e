//! Indices that are divided, wrapped around or mirrored, and axes that are split or unrolled for their sake.

use cltailor::Options;
use cltailor::codegen::{HostArray, HostValue};

use crate::harness::{DEVICE, Subject, arguments, edited};

/// The launches of a call, for each target.
fn launches(subject: &Subject, sizes: &[(&str, usize)]) -> Vec<String> {
    let args = arguments(&subject.program, sizes);
    subject.check(&args);
    let of_entry = |entry| {
        let results = crate::harness::call(entry, &args).unwrap();
        results.variants().map(|(launch, _)| launch.to_owned()).collect::<Vec<_>>().join(" ")
    };
    subject.entries.iter().map(of_entry).collect()
}

#[test]
fn divides_by_the_host_s_scalars_exactly() {
    // The quotient and remainder are indices, so they have 32 bits. The last dividend has 64.
    let subject = Subject::new(
        "entry divide(x: i32[n], first: i64, d: i64) -> (y: (i64, i64, i64)[n]) {
            map i in 0..n {
                let (quotient, remainder) = ((first + i) / d, (first + i) % d);
                let far = (i64(x[i]) * first + i) % d;
                let probe = x[clamp(quotient, 0, n - 1)] + x[clamp(remainder, 0, n - 1)];
                (quotient, remainder, far + i64(probe))
            }
        }",
    );
    let x = arguments(&subject.program, &[("n", 70), ("first", 0), ("d", 0)]).remove(0);
    let args = |first: i64, d: i64| -> Vec<HostValue> { vec![x.clone(), first.into(), d.into()] };
    for d in [1, -1, 2, 3, -7, 64, 641, 65_537, (1 << 27) + 1] {
        for first in [-35, 3 * d - 20, 400_000_000 / d * d - 35, -400_000_000] {
            subject.check(&args(first, d));
        }
    }
    assert!(subject.check_fault(&args(0, 0)).contains("zero"));
}

#[test]
fn an_offset_from_data_may_take_some_lanes_out_of_the_array() {
    let subject = Subject::new(
        "entry shifted(x: i32[n], by: i64[2]) -> (y: i32[n]) {
            map i in 0..n {
                let (ahead, behind) = (i + by[0], by[0] - 2 * i + 1);
                let first = if ahead >= 0 && ahead < n { x[ahead] } else { -1 };
                let second = if behind >= 0 && behind < n { x[behind] } else { -2 };
                3 * first + second + if i < n - 3 { x[i + by[1]] } else { 0 }
            }
        }",
    );
    let x = arguments(&subject.program, &[("n", 1003)]).remove(0);
    let args = |by: [i64; 2]| -> Vec<HostValue> { vec![x.clone(), HostArray::from_slice(&by).into()] };
    for offset in [0, 5, -5, 1001, 1500, -1002, 1 << 32, (1 << 32) - 5, i64::MAX - 7, i64::MIN + 7] {
        subject.check(&args([offset, 3]));
    }
    for offset in [4, -1] {
        assert!(subject.check_fault(&args([0, offset])).contains("out of bounds"));
    }
}

#[test]
fn a_range_is_split_where_its_divisor_divides_it() {
    let subject = Subject::new(
        "entry flat(a: f32[h, w], n: i64) -> (y: f32[n]) {
            map k in 0..n { a[k / (3 * w) % h, max(k / 3 % w - 1, 0)] * [1.0, 2.0, 4.0][k % 3] + f32(k % (3 * w)) }
        }",
    );
    assert_eq!(launches(&subject, &[("h", 3), ("w", 70), ("n", 840)]), ["map1-split"; 2]);
    assert_eq!(launches(&subject, &[("h", 3), ("w", 70), ("n", 843)]), ["map1"; 2]);
    assert_eq!(launches(&subject, &[("h", 3), ("w", 5), ("n", 840)]), ["map1"; 2]);
}

#[test]
fn a_hist_walks_the_rows_of_a_crop() {
    let subject = Subject::new(
        "entry counts(a: u8[h, w]) -> (y: i32[20]) {
            hist(20, +) y in 1..h, x in 0..w - 1 { (i64(a[y, x] + a[y - 1, max(x - 1, 0)]), i32(x - y)) }
        }",
    );
    for (h, w) in [(300, 301), (9000, 3), (1, 40), (5, 1)] {
        subject.check_sizes(&[("h", h), ("w", w)]);
    }
}

#[test]
fn a_short_axis_shares_one_body() {
    let subject = Subject::new(
        "entry lattice(f: f32[5, h, w], solid: bool[h, w]) -> (next: f32[5, h, w]) {
            let (cx, cy, opposite) = ([0, 1, 0, -1, 0], [0, 0, 1, 0, -1], [0, 3, 4, 1, 2]);
            let g = map q in 0..5, y in 0..h, x in 0..w { f[q, (y - cy[q] + h) % h, (x - cx[q] + w) % w] };
            let flow = map y in 0..h, x in 0..w { reduce(+) q in 0..5 { f32(cx[q]) * g[q, y, x] } };
            map q in 0..5, y in 0..h, x in 0..w { if solid[y, x] { g[opposite[q], y, x] } else { g[q, y, x] - flow[y, x] } }
        }",
    );
    assert_eq!(launches(&subject, &[("h", 7), ("w", 100)]), ["map3"; 2]);
}

#[test]
fn a_roll_wraps_around_anywhere_in_a_row() {
    let subject = Subject::new(
        "entry rolled(a: f32[h, w], b: u8[h, w], s: i64) -> (y: f32[h, w]) {
            map y in 0..h, x in 0..w { a[(y + s) % h, (x - s + 50) % w] + 16.0 * f32(b[y, (x + y) % w]) }
        }",
    );
    for (h, w, s) in [(9, 100, 3), (9, 100, 50), (5, 16, 0), (40, 37, 19), (3, 5, 7)] {
        subject.check_sizes(&[("h", h), ("w", w), ("s", s)]);
    }
    // Only the first element has a negative remainder.
    assert!(subject.check_fault(&arguments(&subject.program, &[("h", 1), ("w", 100), ("s", 51)])).contains("-1"));
}

#[test]
fn ranges_that_make_up_a_position_become_those_of_the_array() {
    let subject = Subject::new(
        "entry reshaped(a: f32[h, w], l: i64, m: i64, n: i64) -> (y: f32[_, _, _]) {
            map i in 0..l, j in 0..m, k in 0..n { let at = i * m * n + j * n + k; a[at / w, at % w] + f32(at) }
        }",
    );
    assert_eq!(launches(&subject, &[("h", 6), ("w", 70), ("l", 4), ("m", 21), ("n", 5)]), ["map1-split"; 2]);
    assert_eq!(launches(&subject, &[("h", 6), ("w", 70), ("l", 4), ("m", 20), ("n", 5)]), ["map1"; 2]);
    subject.check_sizes(&[("h", 6), ("w", 70), ("l", 4), ("m", 0), ("n", 5)]);
    let one_too_many = arguments(&subject.program, &[("h", 1), ("w", 71), ("l", 2), ("m", 4), ("n", 9)]);
    assert!(subject.check_fault(&one_too_many).contains("axis 0"));
}

#[test]
fn only_a_commutative_reduce_changes_the_order_of_its_ranges() {
    let subject = Subject::new(
        "fn later(l: i32, r: i32) -> i32 { if r != 0 { r } else { l } }
        entry totals(a: i32[h, w]) -> (sum: i32, last: i32) {
            (reduce(+) x in 0..w, y in 1..h { a[y, x] * i32(x - 2 * y) },
             reduce(later, 0i32) x in 0..w, y in 0..h { if a[y, x] == 8 { i32(y * w + x) } else { 0 } })
        }",
    );
    subject.check_sizes(&[("h", 37), ("w", 70)]);
}

#[test]
fn the_edges_of_a_stencil_may_be_wide_or_all_of_it() {
    let subject = Subject::new(
        "entry padded(a: f32[d, h, w], s: i64) -> (y: f32[d, h, w]) {
            map z in 0..d, y in 0..h, x in 0..w {
                if y >= 1 && x >= s && x < w - 1 { a[z, y - 1, x] + a[z, y, x - s] - a[(z + 1) % d, y, x + 1] } else { a[z, y, x] }
            }
        }",
    );
    for (d, h, w, s) in [(3, 37, 70, 1), (2, 9, 90, 35), (2, 20, 40, 32), (2, 4, 17, 2), (1, 6, 33, 40)] {
        subject.check_sizes(&[("d", d), ("h", h), ("w", w), ("s", s)]);
    }
}

#[test]
fn turns_and_blocks_are_moved_in_whole_vectors() {
    let subject = Subject::new(
        "entry moved(a: f32[h, w]) -> (turned: f32[w, h], blocks: f32[_, _, _], sevenths: f32[_, _]) {
            (map x in 0..w, y in 0..h { a[h - 1 - y, w - 1 - x] },
             map j in 0..w / 6, y in 0..h, x in 0..6 { a[y, 6 * j + x] },
             map y in 0..h, x in 0..w / 7 { a[y, 7 * x + 6] })
        }",
    );
    subject.check_sizes(&[("h", 37), ("w", 131)]);
}

#[test]
fn a_flat_stencil_is_checked_at_the_corners_of_its_interior() {
    let subject = Subject::new(
        "entry flat(a: f32[n], h: i64, w: i64, reach: i64) -> (y: f32[_]) {
            map k in 0..h * w {
                let (y, x) = (k / w, k % w);
                if y > 0 && y < h - 1 && x > 0 && x < w - 1 { a[k - 1] - a[k - w - reach] + a[k + w + 3] } else { 0.0 }
            }
        }",
    );
    let sizes = |n, reach| [("n", n), ("h", 9), ("w", 70), ("reach", reach)];
    assert_eq!(launches(&subject, &sizes(632, 1)), ["map1-split"; 2]);
    // The last element of the interior reads one too far, and then the first does.
    assert!(subject.check_fault(&arguments(&subject.program, &sizes(631, 1))).contains("631"));
    assert!(subject.check_fault(&arguments(&subject.program, &sizes(632, 2))).contains("-1"));
}

#[test]
fn edges_that_are_spelt_as_choices_are_peeled() {
    let subject = Subject::new(
        "entry torus(a: u8[h, w]) -> (y: u8[h, w]) {
            map y in 0..h, x in 0..w {
                let (left, right) = (if x == 0 { w - 1 } else { x - 1 }, if x + 2 >= w { 2 * w - 4 - x } else { x + 2 });
                a[y, left] + a[y, right] + a[if y + 1 < h { y + 1 } else { 0 }, x]
            }
        }",
    );
    for (h, w) in [(9, 200), (5, 20), (2, 3)] {
        subject.check_sizes(&[("h", h), ("w", w)]);
    }
}

#[test]
fn a_row_is_sampled_in_vectors_too_long_to_permute() {
    let text = "entry stretched(a: f32[m], b: u8[n]) -> (y: u8[n]) {
        map i in 0..n { b[i] + u8(abs(sample(a, f32(i) * 0.5))) }
    }";
    // A GPU's driver has only the standard lengths.
    let vector = if DEVICE.target().unwrap().has_long_vectors() { 32 } else { 16 };
    let mut options = Options::default();
    options.schedules.insert("map1".into(), toml::from_str(&format!("axes = [{{ vector = {vector} }}]")).unwrap());
    let subject = Subject::on(text, &[edited("pocl-avx2", &[])], &options);
    assert_eq!(subject.check_sizes(&[("m", 90), ("n", 150)]), ["pinned"]);
}

#[test]
fn a_costly_stencil_takes_its_edges_as_vectors() {
    let subject = Subject::new(
        "fn mixed(v: u32) -> u32 { let a = (v ^ v >> 7) * 40503; let b = (a ^ a >> 9) * 69069; (b ^ b >> 11) + a }
        entry hashed(a: u32[h, w]) -> (y: u32[h, w]) {
            map y in 0..h, x in 0..w {
                mixed(mixed(mixed(a[y, max(x - 3, 0)]) + a[max(y - 1, 0), x]) + mixed(mixed(a[y, min(x + 2, w - 1)])))
            }
        }",
    );
    for (h, w) in [(20, 90), (5, 21), (6, 16), (4, 9)] {
        subject.check_sizes(&[("h", h), ("w", w)]);
    }
}
