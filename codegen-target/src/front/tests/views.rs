//! What views and sizes in types mean, and what is refused of them.

use super::{assert_round_trip, run};
use crate::builder::{Builder, Type, slice};
use crate::{HostArray, HostValue, Program, ScalarType};

/// `v` is 0 to 5, and `m` the same as two rows of three. `k` is 2.
fn arguments() -> [HostValue; 3] {
    let elements = [0i64, 1, 2, 3, 4, 5];
    [HostArray::from_slice(&elements).into(), HostArray::with_shape(&[2, 3], &elements).unwrap().into(), 2i64.into()]
}

const HELPERS: &str = "
    struct P { x: i64, y: i64[2] }
    fn sum(a: i64[n]) -> i64 { reduce(+) i in 0..n { a[i] } }
    fn tail(a: i64[n], from: i64) -> i64[_] { a[from..] }
    fn doubled(a: i64[n]) -> i64[n] { map i in 0..n { 2 * a[i] } }
    fn column_sums(a: i64[h, w]) -> i64[w] { map x in 0..w { sum(a[.., x]) } }
    fn zeroed(a: i64[n]) -> i64[n] { var b = a; b[0] = 0; b }";

/// Holds each expression, of the type `result`, to its value, or to a part of its fault or of its refusal.
#[track_caller]
fn expect(result: &str, cases: &[(&str, &str)]) {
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
        assert!(if is_value { found == *expected } else { found.contains(expected) }, "{body}\ngives {found}");
    }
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
fn the_builder_makes_slices() {
    let mut builder = Builder::new();
    let matrix = Type::array(ScalarType::I64, ["h", "w"]);
    let row = Type::array(ScalarType::I64, [crate::builder::Size::Any]);
    builder.entry("e", [("m", matrix)], [("r", row)], |_, [m]| m.at((.., 1..)).at(1).at(slice(..).by(-1)));
    assert_eq!(run(&builder.finish().unwrap(), &arguments()[1..2]), "[2]: 5 4");
}
