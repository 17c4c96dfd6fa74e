//! What fuses by rows, and what must not.

use super::expect;

const MATRIX: &str = "entry e(m: i32[h, w], v: i32[w], k: i64) -> (y: i32[_, _])";
const TOP: &str = "let top = map i in 0..h { reduce(max) j in 0..w { m[i, j] } };";

#[test]
fn stages_that_share_a_row_are_one_map() {
    let cases = [
        ("map i in 0..h, j in 0..w { m[i, j] - top[i] }", "map1(reduce1 map1)"),
        (
            "let e = map i in 0..h, j in 0..w { m[i, j] * top[i] % 7 * v[j] % 5 };
            let sum = map i in 0..h { reduce(+) j in 0..w { e[i, j] } };
            map i in 0..h, j in 0..w { e[i, w - 1 - j] + sum[i] }",
            "map1(reduce1 reduce1 map1)",
        ),
        // Another row's total, no row in common, a transposition and a contraction.
        ("map i in 0..h, j in 0..w { m[i, j] - top[h - 1 - i] }", "map1(reduce1) map2"),
        ("map i in 0..h, j in 0..w { v[j] - top[i] }", "map1(reduce1) map2"),
        ("map j in 0..w, i in 0..h { m[i, j] - top[i] }", "map1(reduce1) map2"),
        (
            "map i in 0..h, l in 0..h { top[i] + reduce(+) j in 0..w { m[i, j] * m[l, j] } }",
            "map1(reduce1) map2(reduce1)",
        ),
    ];
    for (reader, structure) in cases {
        expect(MATRIX, &[(&format!("{TOP} {reader}"), structure)]);
    }
}

#[test]
fn the_totals_of_columns_keep_both_forms() {
    let body = format!("{TOP} map j in 0..w {{ reduce(+) i in 0..h {{ m[i, j] * top[i] }} }}");
    let structure = "if(map1(reduce1 map1) map1(reduce1) map1(reduce1) map1(reduce1))";
    expect("entry e(m: i32[h, w]) -> (y: i32[w])", &[(&body, structure)]);
}

#[test]
fn a_loop_moves_inside_only_if_its_rows_never_meet() {
    let cases = [
        (
            "for t in 0..k { a = map i in 0..h, j in 0..w { a[i, w - 1 - j] + i32(t) }; }",
            "if(map1(map1 loop(map1)) loop(map2))",
        ),
        ("for t in 0..k { a = map i in 0..h, j in 0..w { a[i, j] * 3 + v[j] }; }", "if(map2(loop) loop(map2))"),
        ("for t in 0..k { a = map i in 0..h, j in 0..w { a[h - 1 - i, j] + 1 }; }", "loop(map2)"),
        // When it ends depends on the rows.
        (
            "for t in 0..k { a = map i in 0..h, j in 0..w { a[i, w - 1 - j] + 1 }; if a[0, 0] > 3 { break; } }",
            "loop(map2 ??)",
        ),
    ];
    for (steps, structure) in cases {
        expect(MATRIX, &[(&format!("var a = m; {steps} a"), structure)]);
    }
}
