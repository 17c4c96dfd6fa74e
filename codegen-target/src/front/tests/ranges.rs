//! What steps, dependent ranges, scans along an axis and maps of varying size mean, and what is refused of them.

use super::run;
use super::views::{arguments, expect};
use crate::builder::{Body, Builder, Expr, Operator, Size, Type, named, range};
use crate::front::upgrade_released_text;
use crate::{Program, ScalarType};

#[test]
fn a_step_counts_as_in_python() {
    for (start, end, step) in
        (-3..4).flat_map(|a| [-4, 0, 5].into_iter().flat_map(move |b| [-3, -1, 1, 2].map(|s| (a, b, s))))
    {
        let all = std::iter::successors(Some(start), |index| Some(index + step));
        let indices: Vec<String> = all.take_while(|index| (end - index) * step > 0).map(|it| it.to_string()).collect();
        let expected = format!("[{}]: {}", indices.len(), indices.join(" "));
        // `k` is 2, and makes the step one that only the run knows.
        for step in [format!("{step}"), format!("{step} + k - len(m)")] {
            expect("i64[_]", &[(&format!("map i in {start}..{end} by {step} {{ i }}"), &expected)]);
        }
    }
}

#[test]
fn every_loop_and_operation_takes_a_step() {
    expect(
        "i64[_]",
        &[
            ("var t = 0; for i in n - 1..-1 by -2 { t = 10 * t + v[i]; } [t]", "[1]: 531"),
            ("[reduce(+) i in 0..n by k, j in 3..0 by -1i8 { v[i] * j }]", "[1]: 36"),
            ("scan(+) i in n - 1..0 by -1 { v[i] }", "[5]: 5 9 12 14 15"),
            ("filter i in n - 1..-1 by -1 { (v[i] % 2 == 0, i) }", "[3]: 4 2 0"),
            ("hist(2, +) i in 1..n by 3 { (i % 2, i) }", "[2]: 4 1"),
            ("scatter(v) i in 0..n by 5 { (i, 9) }", "[6]: 9 1 2 3 4 9"),
            ("sort i in 4..-1 by -2 { (0, i) }", "[3]: 4 2 0"),
            ("map i in 0..2 { sum(map j in i..i + 5 by 2 { v[j] }) }", "[2]: 6 9"),
            ("map i in 0..2 { sum(map j in i..i + 5 by k { v[j] }) }", "[2]: 6 9"),
            ("let by = 2; map along in 0..by by by { along }", "[1]: 0"),
            ("map i in 0..n by 0 { i }", "2:18: a step cannot be 0"),
            ("for i in 0..n by k - len(m) {} v", "2:18: assertion failed: a step cannot be 0"),
        ],
    );
}

#[test]
fn a_later_range_sees_earlier_indices() {
    expect(
        "i64[_]",
        &[
            ("[reduce(+) i in 0..n, j in 0..i { 1 }]", "[1]: 15"),
            ("[reduce(+) i in 0..4, j in 0..i, l in 0..2, p in j..i { 1 }]", "[1]: 20"),
            ("reduce(+) i in 0..3, j in 0..i { [i, j] }", "[2]: 5 1"),
            ("filter i in 0..4, j in 0..i { (true, 10 * i + j) }", "[6]: 10 20 21 30 31 32"),
            ("filter i in 3..0 by -1, j in i..0 by -2 { (true, 10 * i + j) }", "[4]: 33 31 22 11"),
            ("filter i in 1..4, j in 0..4 by i { (j > 1, 10 * i + j) }", "[4]: 12 13 22 33"),
            ("filter y in 0..h, x in 0..w, j in 4..m[y, x] + 1, l in 0..2 { (l > 0, 10 * x + j) }", "[3]: 14 24 25"),
            ("filter i in 0..4, j in 0..i, l in 0..j { (true, 100 * i + 10 * j + l) }", "[4]: 210 310 320 321"),
            ("filter i in 0..4, j in sum(v[..i])..i { (true, 10 * i + j) }", "[2]: 10 21"),
            ("filter i in 0..3, j in i32(i) - 2..i32(v[i]) * 2 - 2 { (true, j) }", "[3]: -1 0 1"),
            ("filter i in 0..2, j in i32(i) - 2147483647..i32(i + 9) { (true, j) }", "2147483647 elements"),
            ("filter i in 0..0, j in 0..v[i + 9] { (true, j) }", "[0]: "),
            ("filter i in 0..n, j in i..i { (true, j) }", "[0]: "),
            ("hist(4, +) i in 0..100, j in 0..i % 7 * (i % 3) { (j, 1) }", "[4]: 56 51 42 37"),
            ("scatter(v) i in 0..3, j in 2 * i..3 * i { (j, -i) }", "[6]: 0 1 -1 3 -2 -2"),
            ("sort i in 0..3, j in 0..i { (j, i) }", "[3]: 1 2 2"),
            ("(filter i in 0..3, j in 0..i { (true, map c in 0..99 { c * i + j }) })[.., 2]", "[3]: 2 4 5"),
            ("filter i in 0..n + 1,\nj in 0..v[i] { (true, j) }", "3:9: index 6 is out of bounds"),
            ("filter i in 0..n, j in 0..i << 30 { (true, j) }", "has fewer than 2147483647 elements"),
            (
                "hist(1, +) a in 0..k << 20, b in 0..k << 20, j in 0..a { (0, 1) }",
                "2147483647 indices before that range",
            ),
            ("map i in 0..n, j in 0..i { j }", "2:24: a `map` gives a rectangular array"),
            ("filter i in 0..j, j in 0..n { (true, j) }", "unknown name `j`"),
        ],
    );
}

#[test]
fn a_range_that_could_mean_two_things_is_refused() {
    expect(
        "i64[_]",
        &[
            ("[reduce(+) k in 0..n, j in 0..k { 1 }]", "2:31: `k` is ambiguous here"),
            ("[reduce(+) k in 0..n, j in 0..{ let t: i64[k] = [1, 2]; 1 } { 1 }]", "`k` is ambiguous here"),
            ("map i in 0..n { len(map i in 0..2, j in i..i + 2 { j }) }", "`i` is ambiguous here"),
            // No range names the index in these.
            ("[reduce(+) k in 0..k, j in 0..2 { k }]", "[1]: 2"),
            ("(map k in 0..1, j in 0..{ let k = 2; k } { j })[0]", "[2]: 0 1"),
            ("(map k in 0..1, j in 0..reduce(+) k in 0..3 { k } { j })[0]", "[3]: 0 1 2"),
        ],
    );
}

#[test]
fn released_text_is_upgraded_to_keep_its_meaning() {
    let text = "\u{feff}entry e(v: i64[n], m: i64[h, w], k: i64) -> (r: i64[_, _]) {
        let k_1 = 100;
        map k in 0..3, j in (k - 2)..(reduce(+) n in 0..1, k in 0..n / 3, l in 0..k - 1 { 1 }), // {
        { @\"body\" k_1 + 10 * k + j }
    }";
    let upgraded = upgrade_released_text(text);
    assert_eq!(upgraded.lines().count(), text.lines().count());
    assert_eq!(run(&Program::parse(&upgraded).unwrap(), &arguments()), "[3, 2]: 100 101 110 111 120 121");
    for (_, text) in super::examples().into_iter().filter(|(name, _)| !name.ends_with("bfs.kir")) {
        assert_eq!(upgrade_released_text(&text), text);
    }
}

#[test]
fn a_scan_runs_along_any_index() {
    expect(
        "i64[_, _]",
        &[
            ("scan(+) y in 0..h, x in 0..w along y { m[y, x] }", "[2, 3]: 0 1 2 3 5 7"),
            ("scan(+) y in 0..h, x in 0..w along x { m[y, x] }", "[2, 3]: 0 1 3 3 7 12"),
            ("scan(+) y in h - 1..-1 by -1, x in 1..w along y { m[y, x] }", "[2, 2]: 4 5 5 7"),
            ("(scan(+) z in 0..2, y in 0..h, x in 0..w along y { m[y, x] + z })[1]", "[2, 3]: 1 2 3 5 7 9"),
            ("(scan(+) y in 0..h, x in 0..w along y { [1, m[y, x]] })[1]", "[3, 2]: 2 3 2 5 2 7"),
            ("(scan(+) y in 0..h, x in 0..w along y { map c in 0..99 { c * x } })[.., .., 2]", "[2, 3]: 0 2 4 0 4 8"),
            ("(map z in 0..2 { scan(+) y in 0..h, x in 0..w along y { z * x } })[1]", "[2, 3]: 0 1 2 0 2 4"),
            ("scan(+) y in 0..0, x in 0..k << 40 along y { 1 }", "[0, 2199023255552]: "),
            ("scan(+) y in 0..h, x in 0..w along z { 1 }", "`z` is not an index of this `scan`"),
            ("map y in 0..h, x in 0..w along y { 1 }", "expected `{`, found `along`"),
        ],
    );
}

#[test]
fn a_nested_map_may_have_any_size_that_ranges_bound() {
    let in_loop =
        |head: &str, value: &str| format!("map i in 0..2 {{ var t = 0; for l in {head} {{ t += {value}; }} t }}");
    expect(
        "i64[_]",
        &[
            (&in_loop("0..n", "sum(map j in 0..l { v[j] + i })"), "[2]: 20 35"),
            (&in_loop("0..n", "sum(map j in l..n { v[j] })"), "[2]: 70 70"),
            (&in_loop("n..0 by -2", "len(map j in 0..l by 2 { j })"), "[2]: 6 6"),
            (&in_loop("0..n by k", "len(map j in 0..l / 2 { j })"), "[2]: 3 3"),
            (&in_loop("-4..1", "sum(map j in 0..l / -2 { 1 })"), "[2]: 4 4"),
            (&in_loop("0..i + 3", "sum(scan(+) j in 0..l { v[j] + 1 })"), "[2]: 5 15"),
            (&in_loop("1..4", "(map j in 0..l { [j, i] })[l - 1, 0]"), "[2]: 3 3"),
            (&in_loop("1..4", "(scan(+) a in 0..l, b in 0..l along a { b })[l - 1, l - 1]"), "[2]: 8 8"),
            (&in_loop("0..4", "{ let a = map j in 0..l { j }; sum(map j in 0..len(a) { a[j] }) }"), "[2]: 4 4"),
            (&in_loop("0..4", "{ let a = v[..l]; sum(map j in 0..len(a) { a[j] }) }"), "[2]: 4 4"),
            (&in_loop("0..0", "sum(map j in 0..l { v[j + 9] })"), "[2]: 0 0"),
            (
                &in_loop("2..4", "(map j in 0..l { j })[2]"),
                "index 2 is out of bounds for axis 0 of `map …`, which has size 2",
            ),
            ("map i in 0..n { sum(map j in 0..min(i32(v[i]), 3) { 1 }) }", "[6]: 0 1 2 3 3 3"),
            (&in_loop("0..v[i]", "len(map j in 0..l { j })"), "do not bound it"),
            (&in_loop("0..n", "len(map j in 0..t { j })"), "do not bound it"),
            (&in_loop("0..n", "{ var a = map j in 0..l { j }; a[0] = 1; a[0] }"), "the size of this array differs"),
            (&in_loop("1..k << 61", "len(map j in 0..3 * l { j })"), "the largest size of this range fits an `i64`"),
        ],
    );
}

#[test]
fn the_builder_makes_every_kind_of_range() {
    let build = |body: fn(&mut Body, Expr) -> Expr| {
        let mut builder = Builder::new();
        let results = [("r", Type::array(ScalarType::I64, [Size::Any]))];
        builder.entry("e", [("i", ScalarType::I64.into())], results, |block, [i]| body(block, i));
        builder.finish().map_or_else(|error| error.message().into(), |program| run(&program, &[2i64.into()]))
    };
    let triangle = build(|body, i| {
        let mut rows = range(i + 1, 0).by(-1);
        let row = body.index_of(&mut rows);
        body.filter([rows, range(0, row)], |_, [row, column]| (true, row * 10 + column))
    });
    assert_eq!(triangle, "[6]: 30 31 32 20 21 10");
    let rectangle = build(|body, _| body.filter([range(0, 2).named("i"), range(0, named("i"))], |_, [_, j]| (true, j)));
    assert_eq!(rectangle, "[4]: 0 1 0 1");
    let columns = build(|body, _| body.scan(Operator::ADD, [range(0, 3).along(), range(0, 2)], |_, [_, x]| x).at(2));
    assert_eq!(columns, "[2]: 0 3");
    assert!(build(|body, _| body.map(range(0, 3).along(), |_, i| i)).contains("only a `scan` runs along"));
}
