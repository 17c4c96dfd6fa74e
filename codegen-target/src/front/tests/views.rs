//! What views and sizes in types mean, and what is refused of them.

use super::{assert_round_trip, run};
use crate::builder::{Builder, Expr, Size, Type, slice};
use crate::{HostArray, HostValue, Program, ScalarType};

/// `v` is 0 to 5, and `m` the same as two rows of three. `k` is 2.
pub fn arguments() -> [HostValue; 3] {
    let elements = [0i64, 1, 2, 3, 4, 5];
    [HostArray::from_slice(&elements).into(), HostArray::with_shape(&[2, 3], &elements).unwrap().into(), 2i64.into()]
}

const HELPERS: &str = "
    struct P { x: i64, y: i64[2] }
    fn sum(a: i64[n]) -> i64 { reduce(+) i in 0..n { a[i] } }
    fn tail(a: i64[n], from: i64) -> i64[_] { a[from..] }
    fn doubled(a: i64[n]) -> i64[n] { map i in 0..n { 2 * a[i] } }
    fn column_sums(a: i64[h, w]) -> i64[w] { map x in 0..w { sum(a[.., x]) } }
    fn padded(a: i64[n]) -> i64[n + 2] { concat(0, [0], a, [0]) }
    fn inner(wide: i64[n + 2], a: i64[n]) -> i64[n] { wide[1..n + 1] }
    fn zeroed(a: i64[n]) -> i64[n] { var b = a; b[0] = 0; b }";

/// Holds each expression, of the type `result`, to its value, or to a part of its fault or of its refusal.
#[track_caller]
pub fn expect(result: &str, cases: &[(&str, &str)]) {
    let mut wrong = String::new();
    for (body, expected) in cases {
        let text = format!("entry e(v: i64[n], m: i64[h, w], k: i64) -> (r: {result}) {{\n{body}\n}}{HELPERS}");
        let found = match Program::parse(&text) {
            Ok(program) => {
                assert_round_trip(&program);
                run(&program, &arguments())
            }
            Err(refusal) => format!("refused at {}: {}", refusal.origin(), refusal.message()),
        };
        let is_value = found.starts_with('[');
        if if is_value { found != *expected } else { !found.contains(expected) } {
            wrong += &format!("{body}\n  gives {found}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn slices_take_bounds_and_steps() {
    expect(
        "i64[_]",
        &[
            ("v[1..4]", "[3]: 1 2 3"),
            ("v[k..]", "[4]: 2 3 4 5"),
            ("v[..k]", "[2]: 0 1"),
            ("v[.. by 4]", "[2]: 0 4"),
            ("v[1.. by k]", "[3]: 1 3 5"),
            ("v[.. by -1]", "[6]: 5 4 3 2 1 0"),
            ("v[4.. by -k]", "[3]: 4 2 0"),
            ("v[..1 by -2]", "[2]: 5 3"),
            ("v[3..-1 by -1]", "[4]: 3 2 1 0"),
            ("v[1..7 by 2]", "[3]: 1 3 5"),
            ("v[5.. by -9223372036854775808]", "[1]: 5"),
            ("v[1..][.. by 2][1..]", "[2]: 3 5"),
            ("m[1]", "[3]: 3 4 5"),
            ("m[.., k]", "[2]: 2 5"),
            ("m[.. by -1, 1..][0]", "[2]: 4 5"),
            ("v[1u8..i32(k) + 2i32 by 2u64]", "[2]: 1 3"),
            ("[m[1][2], v[1..][k], v[3u64], reduce(+) i in 1i8..u16(4) { i }]", "[4]: 5 3 3 6"),
            ("let by = 4; [len(v[..by]), len(v[..by - 1]), len(v[..by by 2]), len(v[.. by (by)])]", "[4]: 4 3 2 2"),
        ],
    );
}

#[test]
fn an_empty_slice_never_fails_and_another_names_what_is_out_of_bounds() {
    expect(
        "i64[_]",
        &[
            ("v[9..9]", "[0]: "),
            ("v[4..-7]", "[0]: "),
            ("v[1..4 by -1]", "[0]: "),
            ("v[6..][.. by -1]", "[0]: "),
            ("v[4..7]", "2:1: index 6 is out of bounds for axis 0 of `v`, which has size 6"),
            ("v[-1..2]", "index -1 is out of bounds"),
            ("v[0..8 by 3]", "index 6 is out of bounds"),
            ("v[2..-3 by -k]", "index -2 is out of bounds"),
            ("m[k]", "index 2 is out of bounds for axis 0 of `m`"),
            ("m[0..0, 3]", "index 3 is out of bounds for axis 1 of `m`"),
            ("[v[1..3][2]]", "index 2 is out of bounds for axis 0 of `v[…]`, which has size 2"),
            ("[v[18446744073709551615u64]]", "index 9223372036854775807 is out of bounds"),
            ("v[.. by k - 2]", "2:9: assertion failed: a step cannot be 0"),
            ("v[.. by 0]", "refused at <kir>:2:9: a step cannot be 0"),
            ("v[0.5..]", "a slice's bound must be an integer"),
            ("v[.., ..]", "so up to 1, but is given 2"),
        ],
    );
}

/// The indices that a slice of six elements names, found one by one, unless one is out of bounds.
fn walk(start: i64, end: i64, step: i64) -> Option<Vec<i64>> {
    let all = std::iter::successors(Some(start), |index| Some(index + step));
    all.take_while(|&index| (end - index) * step > 0).map(|index| (0..6).contains(&index).then_some(index)).collect()
}

#[test]
fn every_small_slice_names_what_a_walk_does() {
    let constant_steps = [1, -1, 2, -3].map(|step: i64| (step.to_string(), vec![step]));
    for (by, steps) in constant_steps.into_iter().chain([("s".into(), vec![1, -1, 4, -2])]) {
        // In the second, the bounds move together.
        for bounds in ["a..b", "a..a + d", "a..", "..b"] {
            let params = "v: i64[n], a: i64, b: i64, d: i64, s: i64";
            let program =
                Program::parse(&format!("entry e({params}) -> (r: i64[_]) {{ v[{bounds} by {by}] }}")).unwrap();
            for (start, end, &step) in (0..121).flat_map(|k| steps.iter().map(move |s| (k / 11 - 2, k % 11 - 2, s))) {
                let mut args = vec![arguments()[0].clone()];
                args.extend([start, end, end - start, step].map(HostValue::from));
                let (first, beyond) = if step > 0 { (0, 6) } else { (5, -1) };
                let start = if bounds.starts_with('a') { start } else { first };
                let end = if bounds.ends_with('.') { beyond } else { end };
                let found = program.evaluate(None, &args).ok().map(|r| r[0].as_array().unwrap().to_vec().unwrap());
                assert_eq!(found, walk(start, end, step), "v[{start}..{end} by {step}] as {bounds} by {by}");
            }
        }
    }
}

#[test]
fn tuples_and_structs_have_views() {
    let points = "let p = map y in 0..2, x in 0..3 { P(m[y, x], [y, x]) };";
    expect(
        "i64[_]",
        &[
            ("(v, doubled(v))[4..].1", "[2]: 8 10"),
            (&format!("{points} p[1, 1..].x"), "[2]: 4 5"),
            (&format!("{points} p[.., 2][1].y"), "[2]: 1 2"),
            (&format!("{points} p[1].y[.., 1]"), "[3]: 0 1 2"),
        ],
    );
}

#[test]
fn a_ragged_view_is_read_and_passed_but_not_stored() {
    expect(
        "i64[_]",
        &[
            ("map i in 0..4 { sum(v[i..2 * i]) }", "[4]: 0 1 5 12"),
            ("map i in 0..3 { sum(tail(tail(v, i), i)) }", "[3]: 15 14 9"),
            ("map i in 0..3 { column_sums(m[..i])[1] }", "[3]: 0 1 5"),
            ("map i in 0..3 { sum(doubled(v[i..i + k])) }", "[3]: 2 6 10"),
            ("map i in 0..2 { sum(zeroed(m[i])) }", "[2]: 3 9"),
            ("map i in 0..3 { sum(doubled(v[..v[i]])) }", "as long as axis 0 of `a`"),
            ("map i in 0..3 { sum(doubled(tail(v, v[i]))) }", "as long as axis 0 of `a`"),
            ("map i in 0..3 { var t = v[v[i]..]; t[0] = 1; t[1] }", "2:25: the size of this view differs"),
        ],
    );
    expect(
        "i64[_, _]",
        &[
            ("map i in 0..2 { v[i..i + 3] }", "[2, 3]: 0 1 2 1 2 3"),
            ("map i in 0..0 { tail(m[i], 1) }", "[0, 2]: "),
            ("map i in 0..2 { v[i..] }", "the size of this view differs"),
        ],
    );
}

#[test]
fn a_view_keeps_its_values_when_its_source_changes() {
    expect("i64[_]", &[("var a = doubled(v); let t = a[1..3]; a[1] = 9; [t[0], a[1]]", "[2]: 2 9")]);
}

#[test]
fn arrays_are_rearranged_as_in_numpy() {
    expect(
        "i64[_, _]",
        &[
            ("reshape(v, 3, k)", "[3, 2]: 0 1 2 3 4 5"),
            ("reshape(transpose(m), -1, w)", "[2, 3]: 0 3 1 4 2 5"),
            ("reshape(m, h, 1, w)[.., 0]", "[2, 3]: 0 1 2 3 4 5"),
            ("reshape(reshape(m, 1, 3, 2), 2, 3)", "[2, 3]: 0 1 2 3 4 5"),
            ("reshape(m[..0], 0, 7)", "[0, 7]: "),
            ("transpose(reshape(v, 1, 2, 3), 2, 0, 1)[.., 0]", "[3, 2]: 0 3 1 4 2 5"),
            ("reverse(m, 1)", "[2, 3]: 2 1 0 5 4 3"),
            ("reverse(m)", "[2, 3]: 5 4 3 2 1 0"),
            ("broadcast(7, 1, k)", "[1, 2]: 7 7"),
            ("broadcast(m[1], k, 3)", "[2, 3]: 3 4 5 3 4 5"),
            ("broadcast(m[.., ..k - 1], h, 2)", "[2, 2]: 0 0 3 3"),
            ("broadcast(v, -k, n)", "[0, 6]: "),
            ("concat(0, m[1..], m[..0], m)", "[3, 3]: 3 4 5 0 1 2 3 4 5"),
            ("concat(1, m[.., 2..], m)", "[2, 4]: 2 0 1 2 5 3 4 5"),
            ("[[len(m, 0), len(m, 1), len(transpose(m))]]", "[1, 3]: 2 3 3"),
            ("let p = map i in 0..n { P(i, [i, -i]) }; transpose(reshape(p, 2, 3))[1].y", "[2, 2]: 1 -1 4 -4"),
            ("broadcast(P(1, [2, 3]), k).y", "[2, 2]: 2 3 2 3"),
            ("reshape(v, k, k)", "2:1: sizes must agree, but the number of elements that `reshape` is given is 6 and"),
            ("reshape(v, -k, -3)", "the product of their new sizes is 0"),
            ("reshape(v, 4, -1)", "the product of their new sizes is 4"),
            ("reshape(v[..0], k << 31, 1 << 32)", "their new sizes is 9223372036854775807"),
            ("reshape([1, 2, 3], 2, 2)", "refused at <kir>:2:1: sizes must agree"),
            ("reshape(v, -1, -1)", "only one size"),
            ("broadcast(v, 2, k)", "axis 0 of what is broadcast (unless it is 1) is 6 and its new size is 2"),
            ("broadcast(m, 3)", "cannot take axes away"),
            ("concat(0, m, transpose(m))", "2:14: sizes must agree, but axis 1 of the first array is 3"),
            ("concat(0, m, v)", "like the first, this array"),
            ("concat(k, m, m)", "an axis must be a constant"),
            ("transpose(m, 0, 0)", "axis 0 twice"),
            ("transpose(m, 1)", "all 2 axes or none"),
            ("reverse(m, 2)", "has no axis 2"),
            ("reverse(k)", "takes an array"),
        ],
    );
}

/// Stored, each of these would take terabytes.
#[test]
fn the_evaluator_reads_through_views() {
    let huge = "let big = broadcast(v, 1 << 40, n);";
    expect(
        "i64[_]",
        &[
            (&format!("{huge} map i in 0..3 {{ tail(reshape(big, -1), i)[7] }}"), "[3]: 1 2 3"),
            (&format!("{huge} let t = if k > 0 {{ big[1..] }} else {{ big }}; t[5, ..2]"), "[2]: 0 1"),
            (&format!("{huge} concat(1, big, reverse(big, 1))[12345, 4..8]"), "[4]: 4 5 5 4"),
        ],
    );
}

#[test]
fn sizes_in_types_take_arithmetic() {
    expect("i64[(n - k) / 2 + 1]", &[("v[..3]", "[3]: 0 1 2"), ("v", "is 6 and `(n - k) / 2 + 1` is 3")]);
    expect("i64[n - (h + 9)]", &[("v[..0]", "[0]: ")]);
    expect("i64[n / (k - 2)]", &[("v", "division by zero")]);
    expect("i64[n / 0]", &[("v", "the size `n / 0` divides by zero")]);
    expect("i64[_ + 1]", &[("v", "expected `,` or `]`")]);
    expect(&format!("i64[n{}]", " + 0".repeat(25)), &[("v", "the limit of 24 operators")]);
    expect(
        "i64[2 * 2]",
        &[
            ("padded([1, 2])", "[4]: 0 1 2 0"),
            ("inner(v, v[..4])", "[4]: 1 2 3 4"),
            ("padded([1])", "refused at <kir>:2:1: sizes must agree"),
            ("inner(v, v)", "the parameter `wide` of `inner` is 6 and `n + 2` is 8"),
        ],
    );
}

#[test]
fn arguments_are_held_to_computed_sizes() {
    let outcome = |params: &str| {
        let program = Program::parse(&format!("entry e({params}) {{}}")).map_err(|error| error.to_string())?;
        program.evaluate(None, &arguments()).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(outcome("v: i64[h * w], m: i64[h, w], k: i64"), Ok(()));
    for (params, complaint) in [
        ("v: i64[w + k], m: i64[h, w], k: i64", "`w + k` is 5 and axis 0 of `v` is 6"),
        ("v: i64[w / (k - h)], m: i64[h, w], k: i64", "the size `w / (k - h)` of argument `v` divides by zero"),
        ("v: i64[n + 1], m: i64[h, w], k: i64", "nothing gives `n`"),
    ] {
        assert!(outcome(params).is_err_and(|error| error.contains(complaint)), "{params}");
    }
}

#[test]
fn the_builder_makes_views() {
    let mut builder = Builder::new();
    let matrix = Type::array(ScalarType::I64, ["h", "w"]);
    let row = Type::array(ScalarType::I64, [(Size::from("w") - 1) * 2 / "h"]);
    builder.entry("e", [("m", matrix)], [("r", row)], |_, [m]| {
        let same = m.reverse(0).transpose(()).transpose((1, 0)).reverse(0).reshape((-1, m.len_of(1)));
        Expr::concat(0, [&same, &m]).broadcast((1, 4, 3)).at((0, .., 1..)).at(1).at(slice(..).by(-1))
    });
    assert_eq!(run(&builder.finish().unwrap(), &arguments()[1..2]), "[2]: 5 4");
}
