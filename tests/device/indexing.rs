//! Indices that are divided, wrapped around or mirrored, and axes that are split or unrolled for their sake.

use cltailor::codegen::HostValue;

use crate::harness::{Subject, arguments};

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
