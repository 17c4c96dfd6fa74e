//! Maps that change only a part of an array.

use super::{Random, compare, expect, structure};
use crate::ir::Op;

/// A loop that applies a map to a matrix. `p` is a scalar that only the device has.
fn sweep(element: &str) -> String {
    format!(
        "fn inside(i: i64, size: i64) -> bool {{ i >= 1 && i < size - 1 }}
        entry e(x: i64[h, w], r: i64) -> (y: i64[h, w]) {{
            var a = x;
            let p = reduce(+) i in 0..h, j in 0..w {{ x[i, j] }} % 7;
            for k in 0..min(h, w) {{ a = map i in 0..h, j in 0..w {{ {element} }}; }}
            a
        }}"
    )
}

/// The operations in the loop.
fn operations(element: &str) -> String {
    let structure = structure(&sweep(element));
    let words = structure[structure.find("loop").unwrap()..].split(['(', ')', ' ']);
    words.filter(|word| word.starts_with("map") || word.starts_with("scatter")).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_spelling_of_a_box_becomes_one_update() {
    for element in [
        "if i > k && j > k { a[i, j] - a[i, k] * a[k, j] } else { a[i, j] }",
        "if i <= k || j <= k { a[i, j] } else { 1 }",
        "if !(i < k) { if j != k { a[i, j] } else { 1 } } else { a[i, j] }",
        "let old = a[i, j]; if min(i, j) > k { old * 3 } else { old }",
        "a[i, j] + if abs(i - k) < 2 { j } else { 0 }",
        "if j > k && j <= i { a[i, j] - a[i, k] * a[j, k] } else { a[i, j] }",
        "if i == j { a[i, j] + 1 } else { a[i, j] }",
        "if i + j == k && i > 0 && j > 0 { a[i - 1, j] + a[i, j - 1] } else { a[i, j] }",
        "if i == p { a[i, j] * 2 } else { a[i, j] }",
        "if i >= r && i < r + 2 && x[i, j] > 1 { 0 } else { a[i, j] }",
        "if j == w - 1 { a[i, w - 2] } else { a[i, j] }",
    ] {
        assert_eq!(operations(element), "scatter2", "{element}");
    }
}

#[test]
fn thin_boxes_stay_apart_and_read_the_old_array() {
    let border = "if inside(i, h) && inside(j, w) { a[i, j] } else { k }";
    assert_eq!(operations(border), "scatter2 scatter2 scatter2 scatter2");
    let swap = "if i == k { a[p, j] } else if i == p { a[k, j] } else { a[i, j] }";
    assert_eq!(operations(swap), "map2 scatter2 scatter2");
}

#[test]
fn a_map_stays_if_it_changes_most_elements_or_may_fail_at_any() {
    for element in [
        "if inside(i, h) && inside(j, w) { a[i - 1, j] + a[i, j + 1] } else { a[i, j] }",
        "if i >= r && i < h - r { a[i - r, j] } else { a[i, j] }",
        "if i != k { a[i, j] - a[k, j] } else { a[i, j] }",
        "if i > p { 1 } else { a[i, j] }",
        "assert(a[i, j] != 4, \"four\"); if i == k { 1 } else { a[i, j] }",
        "if i == k { 1 } else { a[h - 1 - i, w - 1 - j] }",
    ] {
        assert_eq!(operations(element), "map2", "{element}");
    }
}

#[test]
fn only_an_array_that_dies_and_cannot_fuse_is_updated() {
    expect(
        "entry e(x: i64[n], k: i64) -> (y: i64[n])",
        &[
            ("map i in 0..n { if i == k { 1 } else { x[i] } }", "map1(if)"),
            ("let a = map i in 0..n { x[i] + 1 }; map i in 0..n { if i == k { 1 } else { a[i] } }", "map1(if)"),
            ("let a = scan(+) i in 0..n { x[i] }; map i in 0..n { if i == k { 1 } else { a[i] } }", "scan1 scatter1"),
            (
                "let a = scan(+) i in 0..n { x[i] };
                let b = map i in 0..n { if i == k { 1 } else { a[i] } };
                scan(+) i in 0..n { a[i] * b[i] }",
                "scan1 scan1",
            ),
        ],
    );
}

#[test]
fn a_choice_between_rows_is_one_between_their_elements() {
    let sweep = |row: &str| format!("var a = x; for k in 0..h {{ a = map i in 0..h {{ {row} }}; }} a");
    let scaled = "let f = i * k; map j in 0..w { a[i, j] - f * a[k, j] }";
    expect(
        "entry e(x: i64[h, w], v: i64[w]) -> (y: i64[h, w])",
        &[
            (&sweep("if i == k { v } else { a[i] }"), "loop(scatter2)"),
            (&sweep(&format!("if i < k {{ a[i] }} else if i == k {{ v }} else {{ {scaled} }}")), "loop(scatter2(if))"),
        ],
    );
}

#[test]
fn the_members_of_a_tuple_are_updated_together() {
    expect(
        "entry e(x: i64[n]) -> (u: i64[n], v: i64[n])",
        &[(
            "var t = (x, x);
            for k in 0..n {
                t = map i in 0..n { if i > k { (t.1[i] + t.0[k], t.0[i]) } else { t[i] } };
            }
            t",
            "loop(scatter1)",
        )],
    );
}

/// A loop over some statements on a matrix.
fn steps(statements: &str) -> String {
    format!(
        "entry e(x: i64[h, w], r: i64) -> (y: i64[h, w], z: i64[h, w]) {{
            var (a, b) = (x, x);
            for k in 0..r {{ {statements} }}
            (a, b)
        }}"
    )
}

/// How many operations such a loop has. A failure is lost with an element that is overwritten.
fn launches(statements: &str) -> usize {
    let mut count = 0;
    let optimized = compare(&steps(statements), true);
    optimized.entry.function.body.walk(&mut |stmt| count += usize::from(stmt.op.as_parallel().is_some()));
    count
}

const RELAX: &str = "a[1..h - 1, 1..w - 1] = map i in 1..h - 1, j in 1..w - 1 { a[i - 1, j] + 2 * a[i, j + 1] + k };";

#[test]
fn boundary_conditions_are_folded_into_the_map_before_them() {
    for boundary in [
        "",
        "a[.., w - 1] = a[.., w - 2]; a[0] = a[1]; a[.., 0] = a[.., 1]; a[h - 1] = 0;",
        "a[0] = a[h - 2]; a[h - 1] = a[1];",
        "a[1..h - 1, 0] = map i in 1..h - 1 { k - a[i, 1] };",
        "a[0..2] = map i in 0..2, j in 0..w { a[3 - i, j] };",
        "a = map i in 0..h, j in 0..w { if j == w - 1 { a[i, w - 2] } else { a[i, j] } };
         a = map i in 0..h, j in 0..w { if i == 0 { x[1, j] } else { a[i, j] } };",
    ] {
        assert_eq!(launches(&format!("{RELAX} {boundary}")), 1, "{boundary}");
    }
    let both = "let t = map i in 0..h, j in 0..w { (a[h - 1 - i, j] + b[i, j], a[i, w - 1 - j] - k) };
        a = t.0; b = t.1; a[0] = a[1]; b[.., 0] = a[.., 1]; b[h - 1] = 7;";
    assert_eq!(launches(both), 1);
}

#[test]
fn other_updates_stay_scatters() {
    for update in [
        "a[k] = a[0];",
        "a[0, 0..r] = 1;",
        "a[0] = map j in 0..w { 2 * a[1, j] - a[2, j] };",
        "a[0] = map j in 0..w { a[x[0, j], j] };",
    ] {
        assert_eq!(launches(&format!("{RELAX} {update}")), 2, "{update}");
    }
    let in_place = steps("a[1..h - 1, 1..w - 1] = map i in 1..h - 1, j in 1..w - 1 { a[i, j] + x[i - 1, j] };");
    assert!(compare(&in_place, false).entry.function.body.any(&|op| op.stores_region()));
}

/// Whether a loop over the columns of two matrices also has a form that runs inside each row.
fn is_swept(statements: &str) -> bool {
    let text = steps(statements).replace("0..r", "1..w");
    compare(&text, false).entry.function.body.any(&|op| matches!(op, Op::Update(..)))
}

#[test]
fn a_loop_over_columns_moves_into_the_rows_if_they_never_meet() {
    for statements in [
        "a[.., k] += a[.., k - 1];",
        "a = map i in 0..h, j in 0..w { if j == w - 1 - k { a[i, j] - 2 * a[i, j + 1] + r } else { a[i, j] } };",
        "let f = map i in 0..h { 4 - x[i, k] * b[i, k - 1] };
         b[.., k] = map i in 0..h { x[i, k] * f[i] };
         a[.., k] = map i in 0..h { (a[i, k] - a[i, k - 1]) * f[i] + b[i, k] };",
        "a[1..h - 1, k] = map i in 1..h - 1 { a[i, k - 1] + x[i - 1, k] - x[i + 1, k] };",
    ] {
        assert!(is_swept(statements), "{statements}");
    }
    for statements in [
        "a[.., k] = map i in 0..h { a[h - 1 - i, k - 1] };",
        "a[1..h - 1, k] = map i in 1..h - 1 { a[i - 1, k - 1] };",
        "a[.., k] = map i in 0..h { a[i, x[i, k] % k] };",
        "let f = map i in 0..h { a[i, k - 1] + k * r }; a[.., k] = map i in 0..h { f[i] * f[0] * f[h - 1 - i] };",
        "a[min(k, h).., k] = 1;",
    ] {
        assert!(!is_swept(statements), "{statements}");
    }
}

fn condition(random: &mut Random, depth: u32) -> String {
    const INDICES: [&str; 11] =
        ["i", "j", "i", "j", "i + j", "j - i", "i - k", "2 * j", "max(i, j)", "abs(j - r)", "i + far"];
    const BOUNDS: [&str; 14] =
        ["0", "1", "k", "k", "k + 1", "j", "h - 1", "w - 2", "r", "r + k", "p", "far", "-far", "far + r"];
    if depth == 0 || random.below(4) == 0 {
        let comparison = random.pick(&["==", "==", "==", "!=", "<", "<=", ">", ">="]);
        return format!("{} {comparison} {}", random.pick(&INDICES), random.pick(&BOUNDS));
    }
    let (first, second) = (condition(random, depth - 1), condition(random, depth - 1));
    match random.below(5) {
        0 => format!("!({first})"),
        1 => format!("({first} || {second})"),
        _ => format!("({first} && {second})"),
    }
}

#[test]
fn random_conditions_keep_their_meaning_even_where_sums_wrap() {
    let mut random = Random(7);
    let mut updates = 0;
    for _ in 0..150 {
        let values = ["a[i, j] * 3 + i", "a[k, j] + a[i, k] + 1", "a[h - 1 - i, j] - j", "a[i, j + 1]"];
        let [first, second] =
            [(); 2].map(|()| format!("if {} {{ {} }}", condition(&mut random, 2), random.pick(&values)));
        let choice = if random.below(3) == 0 { format!("{first} else {second}") } else { first };
        let element = format!("let far = 9223372036854775805 + r; {choice} else {{ a[i, j] }}");
        let optimized = compare(&sweep(&element), false);
        updates += usize::from(optimized.entry.function.body.any(&|op| op.stores_region()));
    }
    assert!(updates >= 50, "only {updates} became updates");
}
