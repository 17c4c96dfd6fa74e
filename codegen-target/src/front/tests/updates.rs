//! What updates mean, and what is refused of them.

use super::views::expect;

/// Holds statements that change `a`, which starts as `m`, to its value, outside any body and inside one.
#[track_caller]
fn expect_matrix(cases: &[(&str, &str)]) {
    for (statements, expected) in cases {
        let block = format!("{{ var a = m; {statements}; a }}");
        expect("i64[_, _]", &[(&block, expected), (&format!("(map _ in 0..1 {block})[0]"), expected)]);
    }
}

#[test]
fn a_region_takes_an_array_or_a_scalar() {
    expect_matrix(&[
        ("a[1, k] = 9", "[2, 3]: 0 1 2 3 4 9"),
        ("a[0] = v[3..]", "[2, 3]: 3 4 5 3 4 5"),
        ("a[.., 1] = [7, 8]", "[2, 3]: 0 7 2 3 8 5"),
        ("a[1.., ..k] = -1", "[2, 3]: 0 1 2 -1 -1 5"),
        ("a[1][.. by -2] = v[..2]", "[2, 3]: 0 1 2 1 4 0"),
        ("a[0] += v[..3]; a[.., 2] *= 10; a[1, 0] <<= 1u8", "[2, 3]: 0 2 40 6 4 50"),
        ("a[9..9] = 1; a[.., k..0] += 1", "[2, 3]: 0 1 2 3 4 5"),
    ]);
}

#[test]
fn the_value_is_computed_from_the_old_array() {
    expect_matrix(&[
        ("a[.., 1..] = a[.., ..w - 1]", "[2, 3]: 0 0 1 3 3 4"),
        ("a[.., 1..] += a[.., ..w - 1]", "[2, 3]: 0 1 3 3 7 9"),
        ("a[..] = a[.. by -1, .. by -1]", "[2, 3]: 5 4 3 2 1 0"),
        ("a[1] -= a[1, 0]", "[2, 3]: 0 1 2 0 1 2"),
        ("let row = a[0]; a[0] = a[1]; a[1] = row", "[2, 3]: 3 4 5 0 1 2"),
    ]);
}

#[test]
fn tuples_and_structs_are_assigned_member_by_member() {
    let pairs = "var t = map i in 0..4 { (i, 10 * i) };";
    let points = "var p = map i in 0..3 { P(i, [i, -i]) };";
    expect(
        "i64[_]",
        &[
            (&format!("{pairs} t[1..3] = (t.1[..2], t.0[2..]); map i in 0..4 {{ t[i].0 + t[i].1 }}"), "[4]: 0 2 13 33"),
            (&format!("{pairs} t[2..] += (1, 2); t[0] -= (5, 1); t.1"), "[4]: -1 10 22 32"),
            (&format!("{pairs} t[.. by 2].1 = 7; t.1"), "[4]: 7 10 7 30"),
            (&format!("{points} p[1..] = P(0, [7, 8]); p.y[.., 1]"), "[3]: 0 8 8"),
            (&format!("{points} p[..2] += p[1..]; p.y[.., 1]"), "[3]: -1 -3 -2"),
            (&format!("{points} p[k].y[1..] = 5; p[0] = p[2]; p[0].y"), "[2]: 2 5"),
        ],
    );
}

#[test]
fn a_bad_region_fails_the_run_or_is_refused() {
    expect_matrix(&[
        ("a[k] = 0", "index 2 is out of bounds"),
        ("a[0, 1..w + 1] = 0", "index 3 is out of bounds"),
        ("a[0, .. by k - 2] = 0", "a step cannot be 0"),
        ("a[0] = v", "that of this part of `a`"),
        ("a[0, 0..2] = [1, 2, 3]", "refused"),
        ("a[..] = v", "must have type `i64[_, _]`, but has type `i64[_]`"),
        ("a[0] = 0.5", "must have type `i64`"),
        ("a[0] += true", "refused"),
        ("m[0] = 1", "it is not a `var`"),
    ]);
}

#[test]
fn a_hist_or_scatter_takes_an_index_for_each_axis() {
    expect(
        "i64[_, _]",
        &[
            ("hist((2, k), +) i in 0..n { ((i % 2, i / 2), v[i]) }", "[2, 2]: 0 2 1 3"),
            ("hist((2u8, 2), +) i in 0..n { ((i32(i) - 1, 1u64), 1) }", "[2, 2]: 0 1 0 1"),
            ("hist((-1, -2), +) i in 0..n { ((0, 0), 1) }", "[0, 0]: "),
            ("scatter(m) i in 0..n { ((1, i - 1), m[0, 2] + 10 * i) }", "[2, 3]: 0 1 2 12 22 32"),
            ("scatter(m) i in 0..1 { (1, v[..w]) }", "[2, 3]: 0 1 2 0 1 2"),
            ("scatter(m, +) i in 0..n { ((i % 2, 2), 10) }", "[2, 3]: 0 1 32 3 4 35"),
            ("scatter(m, max) i in 0..3 { (i - 1, v[i..i + w]) }", "[2, 3]: 1 2 3 3 4 5"),
            ("scatter(m, +) i in 0..2 { (0, [1, 2, 3]) }", "[2, 3]: 2 5 8 3 4 5"),
            ("scatter(m) i in 0..1 { (1, v) }", "axis 1 of the base"),
            ("hist((2, 2), +) i in 0..n { (i, 1) }", "an index for each axis, so 2, but is given 1"),
            ("scatter(m) i in 0..n { ((i, i, i), 1) }", "cannot take 3 indices"),
            ("scatter(m) i in 0..n { ((i, 0.5), 1) }", "must be an integer"),
            ("scatter(m, sum, 0) i in 0..n { ((i, i), 1) }", "`scatter` needs a commutative operator"),
        ],
    );
}

#[test]
fn few_updates_of_a_long_base_are_combined_as_many_are() {
    for length in [6, 70_000] {
        let base = format!("map i in 0..{length} {{ (i, 1) }}");
        let combined = format!("let r = scatter({base}, +) i in -2..n {{ (i % 3 * 2, (10, i)) }};");
        expect(
            "i64[_]",
            &[
                (&format!("{combined} r.0[..6]"), "[6]: 20 1 22 3 24 5"),
                (&format!("{combined} r.1[..6]"), "[6]: 4 1 6 1 8 1"),
                (&format!("scatter({base}, *) i in 0..0 {{ (i, (0, 0)) }}.0[..3]"), "[3]: 0 1 2"),
            ],
        );
    }
    expect("f32[_]", &[("scatter([nan, nan, -0.0], min) i in 0..1 { (i, 1.0) }", "[3]: 1.0 NaN -0.0")]);
}

#[test]
fn values_hold_arrays_of_any_length() {
    expect("i64[_]", &[("reduce(+) i in 0..h { m[i] }", "[3]: 3 5 7"), ("reduce(*) i in 0..0 { m[i] }", "[3]: 1 1 1")]);
    expect(
        "i64[_, _]",
        &[
            ("hist(2, +) j in 0..w { (j % 2, (m[.., j], 1)) }.0", "[2, 2]: 2 8 1 4"),
            ("hist(2, +) j in 0..w { (j % 2, doubled(m[.., j])) }", "[2, 2]: 4 16 2 8"),
            ("scan(+) i in 0..h { m[i] }", "[2, 3]: 0 1 2 3 5 7"),
            ("filter j in 0..w { (j != 1, m[.., j]) }", "[2, 2]: 0 3 2 5"),
            ("sort i in 0..h { (-i, map j in 1..w { m[i, j] }) }", "[2, 2]: 4 5 1 2"),
            ("scan(+) i in 0..h { m[i, ..w / 2] }", "must be known before the `scan`"),
            ("scan(+) i in 0..h { m[i, ..i] }", "refused"),
        ],
    );
}
