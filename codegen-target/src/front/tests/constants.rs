//! Constants, as items and as statements.

use super::refusals::assert_refused;
use super::{Program, assert_round_trip, run};
use crate::ScalarType::{F64, U8};
use crate::builder::{Builder, Expr, Type, range};
use crate::{Dimension, Scalar};

const ITEMS: &str = "
    const AREA = SIDE * SIDE;
    const SIDE = 3;
    const TENTH = 0.1;
    const ALIAS = TENTH;
    const BYTE: u8 = 200 + 100;
    const CHOSEN = if SIDE > 2 && true { max(1 << SIDE, 2) / 4 } else { 1 / 0 };
    const WEIGHTS = [1, 2, SIDE];
    const TAPS = len(WEIGHTS);
    const SQUARES = map i in 0..TAPS { square(WEIGHTS[i]) };
    struct Cell { SIDE: i64[SIDE] }
    fn square(SIDE: i64) -> i64 { SIDE * SIDE }
    fn last(a: i64[SIDE]) -> i64 { a[SIDE - 1] }
    fn ramp(SIDE: i64) -> i64[SIDE] { map i in 0..SIDE { i + AREA } }";

#[test]
fn constants_compute_what_the_manual_says() {
    let cases = [
        ("(f64, f32, f64)", "(TENTH, TENTH, ALIAS)", "0.1f64; 0.1f32; 0.1f64"),
        ("(u8, i64, u8)", "(SIDE, AREA, BYTE)", "3u8; 9i64; 44u8"),
        ("i64[CHOSEN]", "ramp(2)", "[2]: 9 10"),
        ("i64[TAPS]", "SQUARES", "[3]: 1 4 9"),
        ("i64[AREA - 2 * SIDE]", "map i in 0..SIDE { last(SQUARES) * WEIGHTS[i] }", "[3]: 9 18 27"),
        ("i64", "Cell(WEIGHTS).SIDE[2]", "3i64"),
        ("i64", "let SIDE = 5; SIDE + AREA", "14i64"),
        ("i64[2]", "const SIDE = SIDE - 1; let a: i64[SIDE] = ramp(SIDE); a", "[2]: 9 10"),
        ("u8[2]", "const K = 2; reduce(+) i in 0..4 { map j in 0..K { K } }", "[2]: 8 8"),
    ];
    for (result, body, expected) in cases {
        let program = Program::parse(&format!("entry main() -> (r: {result}) {{ {body} }} {ITEMS}")).unwrap();
        assert_eq!(run(&program, &[]), expected, "{body}");
        assert_round_trip(&program);
    }
}

#[test]
fn a_constant_size_is_fixed_in_the_signature() {
    let program = Program::parse("const N = 4; entry e(a: f32[N, n]) {}").unwrap();
    let signature = program.signature(None).unwrap();
    assert_eq!(signature.params[0].shape, [Dimension::Fixed(4), Dimension::Named("n".into())]);
    assert_eq!(signature.sizes, ["n"]);
}

#[test]
fn bad_constants_are_refused() {
    let cases = [
        ("const A = 1; const »A = 2;", "declared twice"),
        ("const A = B; const B = »A + 1;", "depends on itself"),
        ("const A = f(); fn f() -> i64 { »A }", "depends on itself"),
        ("const A = »1 / (2 - 2);", "divides by zero"),
        ("const Z = 0; entry e(a: f32[n], b: »f32[n / Z]) {}", "the size `n / Z` divides by zero"),
        ("const Z = 2; struct S { a: »f32[4 / (Z - 2)] }", "the size `4 / (Z - 2)` divides by zero"),
        ("const A: u8 = »256;", "does not fit in `u8`"),
        ("const A = 256; fn f() -> u8 { »A }", "does not fit in `u8`"),
        ("const A = 1.0; fn f(a: f32[»A]) {}", "a size must be an integer"),
        ("const A = -1; fn f(a: f32[»A]) {}", "is negative"),
        ("const A = g(); fn g() -> i64 { 1 } fn f(a: f32[»A]) {}", "made of literals and built-ins"),
        ("fn f(n: i64) { const A = »n + 1; }", "`n` is not one"),
        ("const A = 1; fn f() { »A = 2; }", "cannot assign to `A`"),
        ("const »return = 1;", "cannot be called `return`"),
    ];
    cases.iter().for_each(|(text, expected)| assert_refused(text, expected));
}

#[test]
fn a_constant_is_computed_once_however_often_it_is_read() {
    let doubled = |k: usize| format!("const N{0} = N{k} + N{k}; const A{0} = [A{k}[0] + A{k}[0]];", k + 1);
    let chain: String = (0..60).map(doubled).collect();
    let text = format!("const N0 = 1; const A0 = [1]; {chain} entry e() -> (r: i64) {{ N60 + A60[0] }}");
    assert_eq!(run(&Program::parse(&text).unwrap(), &[]), format!("{}i64", 1_i64 << 61));
}

#[test]
fn the_builder_makes_constants() {
    let mut builder = Builder::new();
    let count = builder.const_("i", 2);
    builder.entry("e", [("x", F64.into())], [("a", Type::array(U8, ["i"])), ("y", F64.into())], |b, [x]| {
        let tenth = b.const_("tenth", 0.1);
        let twos = b.map(range(0, &count), |_, _| Expr::from(0).to(U8) + &count);
        (twos, x * tenth)
    });
    assert_eq!(run(&builder.finish().unwrap(), &[Scalar::from(1.0_f64).into()]), "[2]: 2 2; 0.1f64");
}
