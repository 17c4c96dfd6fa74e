//! `return`, `continue` and assignment to a tuple of places.

use super::refusals::assert_refused;
use super::{Program, assert_round_trip, run};
use crate::HostArray;
use crate::ScalarType::I64;
use crate::builder::{Builder, Type, call, named, range};

const HELPERS: &str = "
    struct P { tag: u8, at: i64[2] }
    fn find(a: i64[k], v: i64) -> i64 { for i in 0..k { if a[i] == v { return i; } } -1 }
    fn sign(v: i64) -> i8 { if v < 0 { return -1; } else if v == 0 { return 0 } 1 }
    fn pair(a: i64[k], sum: i64) -> (i64, i64) {
        for i in 0..k { for j in 0..i { if j == 2 { continue; } if a[i] + a[j] == sum { return (j, i); } } }
        return (-1, -1);
    }
    fn steps(from: i64) -> i64 { var (v, count) = (from, 0); while true { if v <= 1 { return count; } v /= 2; count += 1; } }
    fn window(a: i64[k], v: i64) -> i64[2] { for i in 1..k { if a[i] == v { return [a[i - 1], v]; } } [9, 9] }
    fn scaled(a: i64[k], v: i64) -> i64[k] { if v > 0 { if v == 1 { return a; } } map i in 0..k { a[i] * v } }
    fn either(v: i64) -> i64[_] { if v > 1 { return [v, 1]; } [0, 0] }
    fn point(v: i64) -> P { for i in 0..v { if i == 2 { return P(1, [i, v]); } } P(0, [0, 0]) }
    fn small(v: i64) { if v < 5 { return; } assert(v != 5, \"five\") }";

/// The result's type, the body of an entry of `x = [3, 1, 4, 1, 5]`, and what it gives.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str)] = &[
    ("(i64, i64)", "(find(x, 1), find(x, 2))", "1i64; -1i64"),
    ("i8[n]", "map i in 0..n { sign(x[i] - 3) }", "[5]: 0 -1 1 -1 1"),
    ("(i64, i64)[3]", "map s in 7..10 { pair(x, s) }", "[3]: 0 0 -1; [3]: 2 4 -1"),
    ("i64[n]", "map i in 0..n { steps(x[i]) }", "[5]: 1 0 2 0 2"),
    ("i64[2, 2]", "map v in 1..3 { window(x, v) }", "[2, 2]: 3 1 9 9"),
    ("i64[3, n]", "map v in 0..3 { scaled(x, v) }", "[3, 5]: 0 0 0 0 0 3 1 4 1 5 6 2 8 2 10"),
    ("i64[2, 2]", "map v in 1..3 { either(v) }", "[2, 2]: 0 0 2 1"),
    ("i64[n]", "map i in 0..n { point(x[i]).at[1] }", "[5]: 3 0 4 0 5"),
    ("i64", "small(4); small(6); 1", "1i64"),
    ("i64[_]", "for i in 0..n { if x[i] == 4 { return x[..i]; } } x", "[2]: 3 1"),
    ("i64", "if n > 0 { return 1; } x[9]", "1i64"),
    ("i64", "if n > 0 { if n > 9 { return 1; } 2 } else { return 3; }", "2i64"),
    ("i64", "{ return 1; } x[9]; return 2;", "1i64"),
    ("i64", "var s = 0; while true { s += 1; if s == 3 { break; } if s == 9 { return 0; } } s", "3i64"),
    ("i64", "var s = 0; for i in 0..n { if x[i] == 1 { continue; } s += x[i]; } s", "12i64"),
    ("i64", "var s = 0; for i in 0..n { if x[i] == 1 { s += 100; } else { continue } s += i; } s", "204i64"),
    ("i64", "var s = 0; for i in 0..n { if i > 0 { if x[i] == 1 { continue; } if x[i] == 5 { break; } } s += x[i]; } s", "7i64"),
    ("i64", "var (i, s) = (0, 0); while i < n { i += 1; if i == 2 { continue; } if i == 4 { return s; } s += i; } 0", "4i64"),
    ("i64", "var s = 0; for i in 0..n { let v = 1; if i == 0 { continue; } else { let v = 9; } s += v; continue; s = 0; } s", "4i64"),
    ("(i64, i64)", "var (a, b) = (0, 1); for _ in 0..10 { (a, b) = (b, a + b); } (a, b)", "55i64; 89i64"),
    ("i64[n]", "var a = x; (a[0], a[4]) = (a[4], a[0]); a", "[5]: 5 1 4 1 3"),
    ("i64[n]", "var (a, i) = (x, 0); (i, a[i]) = (2, 7); a", "[5]: 7 1 4 1 5"),
    ("(u8, i64)", "var (p, v) = (point(0), 0); ((p.tag, v), p.at[1]) = ((7, 2), 3); (p.tag, v * p.at[1])", "7u8; 6i64"),
    ("i64[2, 2]", "var a = [[1, 2], [3, 4]]; (a[0], a[1]) = (a[1], a[0]); a", "[2, 2]: 3 4 1 2"),
    ("i64[1, n]", "map _ in 0..1 { var a = x; (a[..2], a[3..]) = (a[3..], a[..2]); a }", "[1, 5]: 1 5 4 3 1"),
    ("i64", "var a = 0; (a, a) = (1, 2); a", "2i64"),
];

fn run_on_digits(program: &Program) -> String {
    assert_round_trip(program);
    run(program, &[HostArray::from_slice(&[3_i64, 1, 4, 1, 5]).into()])
}

#[test]
fn jumps_and_tuples_compute_what_the_manual_says() {
    for (result, body, expected) in CASES {
        let program =
            Program::parse(&format!("entry main(x: i64[n]) -> (r: {result}) {{ {body} }} {HELPERS}")).unwrap();
        assert_eq!(run_on_digits(&program), *expected, "{body}");
    }
    let several = "entry main(x: i64[n]) -> (a: i64, b: i64[n]) { if n > 2 { return (n, x); } (0, x) }";
    assert_eq!(run_on_digits(&Program::parse(several).unwrap()), "5i64; [5]: 3 1 4 1 5");
}

#[test]
fn the_words_are_still_names() {
    let cases = [
        ("entry e(x: i64[n]) -> (r: i64) { return(n); return (n) + 1 } fn return(v: i64) -> i64 { 2 * v }", 11),
        ("entry e(x: i64[n]) -> (r: i64) { return(n).v } struct return { v: i64 }", 5),
        ("entry e(x: i64[return]) -> (r: i64) { return - 1 }", 4),
        ("entry e(return: i64[n]) -> (r: i64) { return; return[0] }", 3),
        ("entry e(x: i64[n]) -> (r: i64) { var return = x; return[0] = 7; return [0] }", 7),
        ("entry e(x: i64[n]) -> (r: i64) { var return = 1; return += 1; return = return * 2; return }", 4),
        ("entry e(x: i64[n]) -> (r: i64) { var s = 0; for continue in 0..n { continue; s += 1; } s }", 5),
        ("entry e(x: i64[n]) -> (r: i64) { continue(1) } fn continue(v: i64) -> i64 { v }", 1),
        ("entry e(const: i64[n]) -> (r: i64) { const; var const = const[0]; const = 2; const - 1 }", 1),
        // Only a declaration in the same function hides the statement, and only where the text is ambiguous.
        ("fn f(return: i64) {} entry return(x: i64[n]) -> (return: i64) { return -1; }", -1),
        ("entry e(x: i64[n]) -> (r: i64) { let return = 2; if n > 0 { return return; } 0 }", 2),
    ];
    for (text, expected) in cases {
        assert_eq!(run_on_digits(&Program::parse(text).unwrap()), format!("{expected}i64"), "{text}");
    }
}

#[test]
fn misplaced_jumps_are_refused() {
    let cases = [
        ("fn f() { »continue; }", "`continue` must be a statement of a loop"),
        ("fn f() { for i in 0..2 { map j in 0..2 { »continue; 1 }; } }", "`continue` must be a statement of a loop"),
        ("fn f() -> i64 { reduce(+) i in 0..2 { »return 1; } }", "not inside a value or a parallel body"),
        ("fn f() -> i64 { let a = { for i in 0..2 { »return 1; } 2 }; a }", "not inside a value"),
        ("fn f() -> i64 { return »1.0; }", "the result of `f` must have type `i64`"),
        ("fn f() -> i64 { »return; }", "the result of `f` must have type `i64`"),
        ("fn f() -> i64[2] { return »[1]; }", "sizes must agree"),
        ("fn f(c: bool) -> i64 { if c { return 1; } »}", "can come here without a result"),
        ("fn f(c: bool) -> i64 { while c { return 1; } »}", "can come here without a result"),
        ("fn f() -> i64 { return 1; »y }", "unknown name `y`"),
        ("fn f() -> i64[_] { for i in 0..2 { return [i]; »} [1] } fn g() { map i in 0..2 { f() }; }", "has no `_`"),
        ("fn f() { var a = 1; »(a, a) = 2; }", "this takes a tuple of 2"),
        ("fn f() { var a = 1; (a, »1) = (2, 3); }", "only a `var`"),
        ("fn f() { var a = 1; (a, a) = (2, »3.0); }", "a value assigned to `a` must have type `i64`"),
        ("fn f() { var a = 1; »(a, a) += (2, 3); }", "takes only `=`"),
    ];
    cases.iter().for_each(|(text, expected)| assert_refused(text, expected));
}

#[test]
fn statements_after_a_guard_keep_their_own_origins() {
    let text = "entry e(x: i64[n]) -> (r: i64) { @\"first\" if n == 0 { return 0; } x[n] }";
    assert!(run_on_digits(&Program::parse(text).unwrap()).contains("<kir>:1:"));
}

#[test]
fn code_grows_with_the_number_of_jumps() {
    let size = |count: usize| {
        let jumps = "if s > 1 { if s > 2 { continue; } if s > 3 { return s; } } s += 1;".repeat(count);
        let text = format!("entry e(n: i64) -> (r: i64) {{ var s = 0; for _ in 0..n {{ {jumps} }} s }}");
        Program::parse(&text).unwrap().module().entries[0].function.types.len()
    };
    assert_eq!(size(30) - size(20), size(20) - size(10));
}

#[test]
fn built_jumps_are_never_taken_for_names() {
    let mut builder = Builder::new();
    builder.entry("e", [("return", Type::array(I64, ["n"]))], [("r", I64.into())], |b, [x]| {
        let (sum, last) = (b.var("continue", 0), b.var("return", 0));
        b.for_(range(0, named("n")), |b, i| {
            b.when(x.at(&i).eq(1), |b| b.continue_());
            b.when(x.at(&i).eq(5), |b| b.return_(-call("return", (&sum, &last)).member(0)));
            b.assign((&sum, &last), (&sum + x.at(&i), &sum));
        });
        b.return_((&sum + 1) * 2);
    });
    let pair = Type::tuple([I64, I64]);
    builder.helper("return", [("a", I64.into()), ("b", I64.into())], pair, |b, [x, y]| b.return_((x * y, 0)));
    assert_eq!(run_on_digits(&builder.finish().unwrap()), "-21i64");

    let mut builder = Builder::new();
    builder.entry("e", [("continue", I64.into())], [], |b, [n]| b.for_(range(0, n), |b, _| b.continue_()));
    assert!(builder.finish().unwrap_err().message().contains("cannot `continue`"));
}
