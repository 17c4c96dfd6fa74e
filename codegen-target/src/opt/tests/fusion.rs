//! What fuses, and what must not.

use super::{compare, expect};

const VECTOR: &str = "entry e(x: f32[n], at: i64[n], k: i64) -> (y: f32[_])";
const MATRIX: &str = "entry e(m: f32[h, w], v: f32[w]) -> (y: f32[_, _])";

#[test]
fn a_chain_of_maps_into_a_reduce_is_one_operation() {
    let maps: String = (0..10).map(|_| "let x = map i in 0..len(x) { x[i] * x[i] % 7 + 1 };").collect();
    expect("entry e(x: i32[n]) -> (y: i32)", &[(&format!("{maps} reduce(+) i in 0..n {{ x[i] }}"), "reduce1")]);
}

#[test]
fn maps_fuse_into_every_sink() {
    let cases = [
        ("scan(+) i in 0..n { a[i] }", "scan1"),
        ("filter i in 0..n { (a[i] > 2.0, a[i]) }", "filter1 dim"),
        ("hist(4, +) i in 0..n { (at[i], a[i]) }", "hist1"),
        ("sort i in 0..n { (a[i], x[i]) }", "sort1"),
        ("map i in 0..n { a[n - 1 - i] }", "map1"),
        (
            "let b = map i in 0..n { a[i] * 3.0 }; let c = map i in 0..n { a[i] + 1.0 }; map i in 0..n { b[i] / c[i] }",
            "map1",
        ),
        ("map i in 0..n { a[i + k] }", "map1(bounds if)"),
    ];
    for (reader, structure) in cases {
        expect(
            VECTOR,
            &[(&format!("let a = map i in 0..n {{ floor(exp(x[i]) * sqrt(2.0 + x[i])) }}; {reader}"), structure)],
        );
    }
}

#[test]
fn filters_fuse_into_their_readers() {
    let cases = [
        ("hist(4, +) j in 0..len(f) { (f[j].0, f[j].1) }", "hist1"),
        ("scatter(x) j in 0..len(f) { (f[j].0, f32(f[j].0)) }", "scatter1"),
        ("filter j in 0..len(f) { (f[j].0 > 1, f[j].1) }", "filter1 dim"),
        ("map j in 0..len(f) { x[f[j].0] }", "filter1(if(?)) dim"),
        ("let sum = reduce(+) j in 0..len(f) { f[j].1 }; map i in 0..n { sum + f32(len(f)) }", "reduce1 map1"),
        // These depend on where an element lands.
        ("map j in 0..len(f) { f[j].1 + f32(j) }", "filter1 dim map1(?)"),
        ("scan(+) j in 0..len(f) { f[j].1 }", "filter1 dim scan1(?)"),
    ];
    for (reader, structure) in cases {
        expect(
            VECTOR,
            &[(&format!("let f = filter i in 0..n {{ (x[i] > 1.0, (at[i], x[i])) }}; {reader}"), structure)],
        );
    }
}

#[test]
fn work_is_not_multiplied() {
    let cases = [
        ("map i in 0..n { reduce(+) j in 0..n { a[j] * x[i] } }", "map1 map1(reduce1)"),
        ("map i in 1..n - 1 { a[i - 1] + a[i] + a[i + 1] }", "map1 map1"),
        ("map i in 0..n { a[at[i]] }", "map1 map1(?)"),
        ("var u = x; for t in 0..k { u = map i in 0..n { u[n - 1 - i] + a[i] }; } u", "map1 loop(map1)"),
        ("let x = scatter(x) i in 0..1 { (k, 1.0) }; map i in 0..n { a[i] + x[i] }", "map1 scatter1 map1"),
    ];
    for (reader, structure) in cases {
        expect(VECTOR, &[(&format!("let a = map i in 0..n {{ floor(exp(x[i])) }}; {reader}"), structure)]);
    }
}

#[test]
fn a_loop_does_not_follow_its_reader_to_other_indices() {
    let body = "let sums = map r in 0..2 { var s = 0.0; for j in 0..n { s += x[j] * f32(r); } s };
        let squares = map r in 0..2 { sums[r] * sums[r] };
        map i in 0..n { squares[min(i, 1)] }";
    expect(VECTOR, &[(body, "map1(loop) map1")]);
}

#[test]
fn trivial_maps_always_fuse() {
    expect(
        VECTOR,
        &[
            (
                "let a = map i in 0..n { f32(at[i]) }; map i in 0..n { reduce(+) j in 0..n { a[j] * x[i] } }",
                "map1(reduce1)",
            ),
            ("let a = map i in 0..n { 1.5 }; map i in 0..n { a[at[i]] }", "map1(bounds)"),
            (
                "let a = map i in 0..n { f32(i) }; var u = x; for t in 0..k { u = map i in 0..n { u[n - 1 - i] + a[i] }; } u",
                "loop(map1)",
            ),
        ],
    );
    expect(
        "struct P { id: u8, at: i32[3] } entry e(p: P[h, w]) -> (y: P[h, w])",
        &[(
            "map y in 0..h, x in 0..w { P(p[y, w - 1 - x].id, map c in 0..3 { p[y, x].at[c] + p[0, 0].at[2 - c] }) }",
            "map2",
        )],
    );
}

#[test]
fn maps_of_small_arrays_fuse() {
    let points = "let p = map i in 0..n { [x[i], x[i] * 2.0, 1.0] };";
    expect(
        VECTOR,
        &[
            (
                &format!(
                    "{points} let q = map i in 0..n {{ [p[i, 1], p[i, 0] + p[i, 2]] }}; map i in 0..n {{ q[i, 0] * q[i, 1] }}"
                ),
                "map1",
            ),
            (&format!("{points} map i in 0..n {{ p[i, at[i]] }}"), "map1(bounds literal if)"),
            (&format!("{points} map i in 0..n {{ p[i + k, 1] }}"), "map1(bounds if)"),
        ],
    );
}

#[test]
fn siblings_fuse() {
    expect(
        "entry e(x: i32[n]) -> (a: i32, b: i32)",
        &[
            ("(reduce(+) i in 0..n { x[i] }, reduce(max) i in 0..n { x[i] * i32(n + 1) })", "reduce1"),
            ("let s = reduce(+) i in 0..n { x[i] }; (s, reduce(max) i in 0..n { x[i] - (s + 1) })", "reduce1 reduce1"),
        ],
    );
    expect(
        "entry e(x: i32[n]) -> (a: i32[n], b: i32[n])",
        &[
            ("(map i in 0..n { x[i] + 1 }, map i in 0..n { x[i] * 3 })", "map1"),
            ("let a = map i in 0..n { x[i] * x[i] }; (a, map i in 0..n { a[i] + 1 })", "map1"),
            ("let a = map i in 0..n { x[i] * x[i] }; (a, map i in 0..n { a[n - 1 - i] + a[i] })", "map1 map1"),
        ],
    );
}

#[test]
fn nested_operations_fuse() {
    expect(
        MATRIX,
        &[
            (
                "map r in 0..h {
                let top = reduce(max) c in 0..w { m[r, c] };
                let e = map c in 0..w { floor(exp(m[r, c] - top) * 8.0) };
                let total = reduce(+) c in 0..w { e[c] };
                map c in 0..w { e[c] / total }
            }",
                "map1(reduce1 reduce1 map1)",
            ),
            (
                "map r in 0..h {
                let sum = reduce(+) c in 0..w { m[r, c] };
                let squares = reduce(+) c in 0..w { m[r, c] * m[r, c] };
                map c in 0..w { m[r, c] * sum + squares }
            }",
                "map1(reduce1 map1)",
            ),
            (
                "let p = map i in 0..h, j in 0..h { reduce(+) c in 0..w { m[i, c] * m[j, c] } };
            map i in 0..h, j in 0..h { max(p[i, j], 3.0) }",
                "map2(reduce1)",
            ),
            (
                "let p = map r in 0..h, c in 0..w { m[r, c] * v[c] + 1.0 };
            map r in 0..h, one in 0..1 { reduce(+) c in 0..w { p[r, c] } }",
                "map2(reduce1)",
            ),
        ],
    );
}

#[test]
fn assertions_survive() {
    let checked = "let a = map i in 0..n { assert(x[i] < 3.0, \"small\"); x[i] };";
    expect(
        VECTOR,
        &[
            (&format!("{checked} x"), "map1(assert)"),
            (&format!("{checked} map i in 0..n {{ a[i] + 1.0 }}"), "map1(assert)"),
            (&format!("{checked} map i in 0..n / 2 {{ a[i] }}"), "map1(assert) map1"),
            ("let a = filter i in 0..n { assert(x[i] < 3.0, \"small\"); (true, i) }; x", "map1(assert)"),
        ],
    );
}

#[test]
fn notes_give_reasons() {
    let optimized = compare(
        "entry e(x: f32[n], at: i64[n]) -> (y: f32[n]) {
            let halves = map i in 0..n { x[i] / 2.0 };
            let powers = map i in 0..n { exp(halves[i]) };
            map i in 0..n { powers[at[i]] }
        }",
        false,
    );
    let notes: Vec<_> = optimized.notes.iter().map(|note| format!("{}: {}", note.origin, note.text)).collect();
    insta::assert_snapshot!(notes.join("\n"), @r"
    <kir>:2:26: the map `halves` is fused into the map `powers` at <kir>:3:26
    <kir>:3:26: the map `powers` is not fused: each element may be read many times
    <kir>:4:29: a check remains: the index may be out of bounds for axis 0 of `powers`
    ");
}

#[test]
fn a_triangle_of_a_product_is_completed_only_where_all_its_loads_are_safe() {
    let triangle = |condition: &str, row: &str| {
        format!(
            "map i in 0..h, j in 0..h {{ if {condition} {{ reduce(+) l in 0..w {{ m[{row}, l] * m[j, l] }} }} else {{ 7 }} }}"
        )
    };
    expect(
        "entry e(m: i32[h, w]) -> (y: i32[h, h])",
        &[
            (&triangle("j <= i", "i"), "map2(reduce1)"),
            (&triangle("j < i", "i - 1"), "map2(if(reduce1))"),
            (&triangle("j == i", "i"), "map2(if(reduce1))"),
        ],
    );
}

#[test]
fn padding_is_stored_only_for_very_many_reads() {
    let blur = |taps: u32| {
        format!(
            "let padded = map i in 0..2 * n {{ x[min(i, n - 1)] }};
            map i in 0..n {{ reduce(+) t in 0..{taps} {{ padded[min(i + t, 2 * n - 1)] }} }}"
        )
    };
    expect("entry e(x: i32[n]) -> (y: i32[n])", &[(&blur(40), "map1(reduce1)"), (&blur(200), "map1 map1(reduce1)")]);
}

#[test]
fn like_stages_of_two_branches_join_each_other() {
    let text = "fn blur(a: i32[n]) -> i32[n] {
        let once = map i in 0..n { reduce(+) t in 0..9 { a[min(i + t, n - 1)] } };
        map i in 0..n { reduce(+) t in 0..9 { once[min(i + t, n - 1)] } }
    }
    entry e(x: i32[n], z: i32[n]) -> (a: i32[n], b: i32[n]) { (blur(x), blur(z)) }";
    assert_eq!(super::structure(text), "map1(reduce1) map1(reduce1)");
}
