//! Ranges with steps, dependent ranges, scans along an axis and maps of varying size, through the passes.

use super::{compare, expect};

const VECTOR: &str = "entry e(x: i64[n], k: i64) -> (y: i64[_])";

#[test]
fn an_index_with_a_step_is_still_bounded() {
    expect(
        VECTOR,
        &[
            ("map i in n - 1..-1 by -1 { x[i] }", "map1"),
            ("map i in n - 1..0 by -1 { x[i] - x[i - 1] }", "map1"),
            ("map i in 0..n by 2 { x[i] }", "map1"),
            ("map i in 5..n - 1 by 3 { x[i - 5] + x[i + 1] }", "map1"),
            ("map i in n - 1..-1 by -3 { x[i] }", "map1"),
            ("map i in 0..n by k { x[i] }", "assert map1"),
            ("map i in n - 1..-1 by k - 3 { x[i] }", "assert map1"),
            ("map i in 0..n { var t = 0; for j in i..-1 by -1 { t = 3 * t + x[j]; } t }", "map1(loop)"),
            ("map i in 0..n { reduce(+) j in i..n by 4 { x[j] } }", "map1(reduce1)"),
            ("map i in 0..n by 2 { x[i + 1] }", "map1(?)"),
            ("map i in n..0 by -1 { x[i] }", "map1(?)"),
            ("map i in 0..n by k - 2 { x[i + 1] }", "assert map1(?)"),
        ],
    );
}

#[test]
fn a_dependent_range_is_nested_or_flattened() {
    expect(
        VECTOR,
        &[
            ("[reduce(+) i in 0..n, j in 0..i { x[i] * x[j] }]", "reduce1(reduce1) literal"),
            ("filter i in 0..n, j in 0..x[i] { (j != 1, j) }", "assert scan1(if) assert map1(loop) filter1(loop) dim"),
        ],
    );
}

#[test]
fn a_scan_of_lines_fuses_merges_and_collapses() {
    let scan = "scan(+) y in 0..h, x in 0..w, c in 0..d along";
    expect(
        "entry e(a: i64[h, w, d]) -> (b: i64[h, w, d])",
        &[
            (&format!("{scan} y {{ a[y, x, c] }}"), "scan2"),
            (&format!("{scan} x {{ a[y, x, c] }}"), "scan3"),
            (&format!("{scan} c {{ a[y, x, c] }}"), "scan2"),
            (
                &format!("let t = map y in 0..h, x in 0..w, c in 0..d {{ a[y, x, c] * x }}; {scan} y {{ t[y, x, c] }}"),
                "scan3",
            ),
            ("map y in 0..h { scan(max) x in 0..w, c in 0..d along x { a[y, x, c] } }", "scan3"),
        ],
    );
}

#[test]
fn a_scan_of_lines_may_be_unused_or_short() {
    let unused = "scan(+) i in 0..n, j in 0..n along j { assert(x[j] != 3, \"three\"); i }; x";
    let short = "map i in 0..n {
        var t = scan(+) a in 0..2, b in 0..3 along a { x[i] + b };
        for _ in 0..k { t[1, 0] += t[1, 2]; }
        t[1, 0]
    }";
    for body in [unused, short] {
        compare(&format!("{VECTOR} {{ {body} }}"), false);
    }
}

#[test]
fn room_for_a_map_needs_no_checks() {
    let turn = "let t = map j in 0..l { x[j] * s }; for j in 0..l { s = s % 7 + t[j] * t[l - 1 - j]; }";
    expect(VECTOR, &[(&format!("map i in 0..n {{ var s = i; for l in 0..n {{ {turn} }} s }}"), "map1(loop(loop))")]);
}
