//! Views leave the loads that one would write by hand.

use super::{Random, compare, expect};
use crate::Program;
use crate::ir::{Op, Prim};

const SUM: &str = "fn sum(a: i32[n]) -> i32 { reduce(+) i in 0..n { a[i] } }";

#[test]
fn a_view_leaves_no_operation_and_no_check_for_each_element() {
    expect(
        &format!("{SUM} entry e(v: i32[n], m: i32[h, w], k: i64) -> (r: i32[_])"),
        &[
            ("let (l, c) = (v[..n - 2], v[2..]); map i in 0..n - 2 { l[i] + c[i] }", "map1"),
            ("let t = v[.. by -1]; map i in 0..n { t[i] * sum(t) }", "reduce1 map1"),
            ("map y in 0..h { sum(m[y]) }", "map1(reduce1)"),
            ("map x in 0..w { sum(m[.. by 2, x]) }", "map1(reduce1)"),
            ("map i in 1..n - 1 { sum(v[i - 1..i + 2]) }", "map1(reduce1)"),
            ("let t = v[k..k + h]; map i in 0..h { t[i] + 1 }", "bounds map1"),
            ("let t = v[1.. by k]; map i in 0..len(t) { t[i] + 1 }", "assert bounds map1"),
            ("map i in 0..n - 1 { sum(v[v[i]..v[i + 1]]) }", "map1(bounds reduce1)"),
            ("m[1, 1..]", "bounds map1"),
        ],
    );
}

#[test]
fn rearranged_arrays_are_read_in_place() {
    expect(
        &format!("{SUM} entry e(v: i32[n], m: i32[h, w], wide: i32[n + 2]) -> (r: i32[_])"),
        &[
            ("let t = transpose(m); map x in 0..w { sum(t[x]) }", "map1(reduce1)"),
            (
                "let t = broadcast(v, h, n); map y in 0..h { sum(reverse(t, 1)[y]) + t[y, 0] }",
                "if(reduce1) map1(bounds if)",
            ),
            ("let t = concat(0, v, wide); map i in 0..len(t) { t[i] + 1 }", "map1(if)"),
            ("let t = reshape(v, h, w); map y in 0..h { sum(t[y]) }", "sizes map1(reduce1)"),
            ("let t = wide[2..]; map i in 0..n { t[i] - wide[i] }", "map1"),
            ("reshape(map y in 0..h { scan(+) x in 0..w { m[y, x] } }, h * w)", "map1(scan1) sizes"),
            (
                "var x = v; for _ in 0..h { x = reshape(map i in 0..n / 2, j in 0..2 { x[i] + 1 }, n); } x",
                "loop(map2 sizes)",
            ),
        ],
    );
}

#[test]
fn a_reshaped_array_is_read_without_division() {
    for (params, sizes) in [("a: i32[h, w]", "w, h"), ("a: i32[h, w, d]", "d * w, h"), ("a: i32[h, 8]", "4, 2 * h")] {
        let text = format!(
            "{SUM} entry e({params}) -> (r: i32[_]) {{ let t = reshape(a, {sizes}); map i in 0..len(t) {{ sum(t[i]) }} }}"
        );
        let divides = |op: &Op| matches!(op, Op::Prim(Prim::Div | Prim::Rem | Prim::Shr, _));
        let function = compare(&text, false).entry.function;
        assert!(!function.body.any(&divides), "{function}");
    }
}

#[test]
fn doubling_a_view_many_times_does_not_double_the_code() {
    let doubled = "let t = concat(0, t[..1], t[1..]);".repeat(40);
    let optimized = compare(&format!("entry e(v: i32[n]) -> (r: i32[_]) {{ let t = v; {doubled} t }}"), false);
    assert!(optimized.entry.function.types.len() < 50_000);
}

#[test]
fn a_choice_between_views_is_not_stored() {
    let choice = "let t = if v[y] > 0 { m[y] } else if v[y] < 0 { u } else { reverse(m[y]) };";
    expect(
        &format!("{SUM} entry e(v: i32[h], u: i32[w], m: i32[h, w]) -> (r: i32[_])"),
        &[
            (&format!("map y in 0..h {{ {choice} sum(t) }}"), "map1(reduce1(if(if)))"),
            (
                "let t = if h > w { v[1..] } else { v[.. by 2] }; map i in 0..len(t) { t[i] + 1 }",
                "map1(if(bounds if bounds if))",
            ),
        ],
    );
}

#[test]
fn a_large_helper_is_inlined_for_a_view() {
    let terms: Vec<String> = (1..120).map(|k| format!("(s ^ {k})")).collect();
    expect(
        &format!(
            "{SUM} fn big(a: i32[n]) -> i32 {{ let s = sum(a); {} }} entry e(m: i32[h, w]) -> (r: i32[_])",
            terms.join(" + ")
        ),
        &[("map y in 0..h { big(m[y]) - big(m[y, 1..]) }", "map1(reduce1 reduce1)")],
    );
}

#[test]
fn a_view_that_outlives_its_source_is_stored_instead_of_the_source() {
    expect(
        "entry e(v: i32[n]) -> (r: i32[_])",
        &[(
            "var a = scan(+) i in 0..n { v[i] }; let t = a[..n / 2]; scatter(a) i in 0..len(t) { (i + 1, t[i]) }",
            "scan1 map1 scatter1",
        )],
    );
}

/// A view of the matrix `t`, which is often out of bounds. `i` is an index, and `k` any number.
fn random_view(random: &mut Random) -> String {
    let mut number =
        || random.pick(&["0", "1", "2", "-1", "i", "i + 1", "k", "h", "w - 1", "len(t)", "i64(v[i])", "i + k"]);
    let [a, b, c] = [number(), number(), number()];
    let step = random.pick(&["1", "1", "-1", "2", "-2", "k", "i + 1"]);
    random.pick(&[
        format!("t[{a}..{b} by {step}]"),
        format!("t[.., {a}.. by {step}]"),
        format!("t[..{a}, .. by {step}]"),
        format!("t[{a}..{a} + w]"),
        format!("reshape(t[{a}], 1, -1)"),
        format!("reshape(t, {a}, len(t, 1))"),
        "reshape(t, len(t, 1), len(t))".into(),
        format!("broadcast(t[.., {c}], {a}, len(t))"),
        format!("broadcast(t, {a}, {b})"),
        format!("concat(0, t, m[{a}..])"),
        format!("concat(1, t[.., ..{a}], reverse(t))"),
        "transpose(t)".into(),
        format!("if {a} < 1 {{ reverse(m) }} else if {b} > 1 {{ m }} else {{ broadcast(m[{c}], h, w) }}"),
    ])
}

/// `compare` also ignores the checks that a device makes, and finds that no load then leaves its array.
#[test]
fn random_views_keep_their_meaning_and_stay_in_bounds_after_a_failure() {
    let mut random = Random(7);
    for _ in 0..40 {
        let views: String =
            (0..1 + random.below(3)).map(|_| format!("let t = {};", random_view(&mut random))).collect();
        let total = format!("{{ let t = m; {views} reduce(+) y in 0..len(t) {{ i32(y + 1) * sum(t[y]) }} }}");
        let body = random.pick(&[
            format!("map i in 0..n {{ {total} }}"),
            format!("var s = 0i32; for i in 0..n {{ s = 3 * s + {total}; }} [s]"),
        ]);
        let text = format!("{SUM} entry e(v: i32[n], m: i32[h, w], k: i64) -> (r: i32[_]) {{ {body} }}");
        match Program::parse(&text) {
            Ok(_) => _ = compare(&text, true),
            Err(refusal) => assert!(refusal.message().starts_with("sizes must agree"), "{refusal}"),
        }
    }
}
