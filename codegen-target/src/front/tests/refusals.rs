//! Each mistake gets a message that names it, at its place.

use super::Program;

/// A body, with `»` where the error is, and part of the message.
#[rustfmt::skip]
const BODIES: &[(&str, &str)] = &[
    ("let a = 1 »a", "expected `;` or `}`, found `a`"),
    ("let »map = 1;", "`map` is a reserved word"),
    ("let a = »1.5i32;", "is not a number"),
    ("let a = »0x;", "is not a number"),
    ("»# note", "comments start with `//`"),
    ("assert(true, »\"open);", "no closing"),
    ("1 < 2 »< 3;", "cannot be chained"),
    ("»y;", "unknown name `y`"),
    ("»sqr(1.0);", "unknown function `sqr`"),
    ("x[0] * »2;", "a float literal has a point"),
    ("x[0] + »n;", "must have type `f32`, but has type `i64`; convert it with `f32(…)`"),
    ("let a = 1; 1i32 + »a;", "has type `i64`"),
    ("»256u8;", "does not fit in `u8`, which holds 0 to 255"),
    ("let a: u32 = »-1;", "does not fit in `u32`"),
    ("u64(»0xffffffffffffffff);", "does not fit in `i64`"),
    ("»1e39;", "does not fit in `f32`"),
    ("»f16(1.0) + 1.0;", "only for storage"),
    ("let a: f16 = »1.0 + 2.0;", "only for storage"),
    ("sqrt(»n);", "`sqrt` takes floats"),
    ("»x + x;", "`+` takes numbers, but this has type `f32[_]`"),
    ("»min(1);", "takes 2 arguments, but is given 1"),
    ("x[»1.0];", "an index must be an integer"),
    ("»x[0, 0];", "so up to 1, but is given 2"),
    ("»n[0];", "only an array can be indexed"),
    ("(1, 2).»2;", "has no member `2`"),
    ("let »(a, b) = (1, 2, 3);", "unpacks a tuple of 2"),
    ("if »n { }", "a condition must have type `bool`"),
    ("let a = if n > 0 { »1 };", "needs an `else`"),
    ("let a = if n > 0 { 1 } else { »1.0 };", "this branch must have type"),
    ("if n > 0 { »1 } else { 2 } - 1;", "goes nowhere"),
    ("let a = 1; »a = 2;", "it is not a `var`"),
    ("»x[0] = 1.0;", "it is not a `var`"),
    ("var a = 1; map i in 0..n { »a += 1; a };", "assigns only its own"),
    ("»break;", "statement of a loop"),
    ("for i in 0..n { map j in 0..n { »break; 1 }; }", "statement of a loop"),
    ("map i in 0..n, j in 0..»i { 1 };", "gives a rectangular array"),
    ("map i in 0..n { x[i]; »};", "must give a value"),
    ("map i in 0..n { »map j in 0..i { 1 } };", "differs from element to element"),
    ("map i in 0..n { var k = 0; for _ in 0..i { k += 1; } scan(+) j in »0..k { 1 } };", "do not bound it"),
    ("map i in 0..n { ramp(»i) };", "must be the same for every element"),
    ("map i in 0..n { ramp(»twice(i)) };", "must be the same for every element"),
    ("map i in 0..n { »filter j in 0..n { (true, j) } };", "`filter` cannot be inside a parallel body"),
    ("scan(+) i in 0..n, »j in 0..n { 1 };", "which index it runs along"),
    ("map j in 0..n { reduce(+) i in 0..n { »x } };", "constant sizes"),
    ("reduce(+) i in 0..n { »true };", "`+` takes numbers"),
    ("reduce(»add) i in 0..n { 1 };", "needs its neutral element"),
    ("reduce(add, »0.0) i in 0..n { 1 };", "the neutral element must have type `i64`"),
    ("hist(4, »add, 0) i in 0..n { (i, 1) };", "needs a commutative operator"),
    ("filter i in 0..n { »x[i] };", "must give `(keep, value)`"),
    ("scatter(»x) i in 0..n { (i, i) };", "the base must have type `i64[_]`"),
    ("[[1, 2], »[3]];", "sizes must agree"),
    ("»[];", "at least one element"),
    ("»sample(x, 1.0, 2.0);", "takes 2 arguments"),
];

#[rustfmt::skip]
const FILES: &[(&str, &str)] = &[
    ("kir »2; entry", "is `kir 2`, but this release reads only `kir 1`"),
    ("»Here is the kernel: entry e() {}", "expected `entry`, `fn`, `struct` or `const`"),
    ("entry e() »{", "expected `}`, found the end"),
    ("entry e() -> »f32 { 1.0 }", "named results"),
    ("entry e(a: i8, »a: i8) {}", "declared twice"),
    ("fn f() {} struct »f { a: i8 }", "declared twice"),
    ("entry e(a: »float) {}", "unknown type `float`"),
    ("entry e(a: »f32[_]) {}", "`_` is for results"),
    ("entry e(n: i32, a: f32[»n]) {}", "the size `n` must have type `i64`"),
    ("entry e() -> (r: f32[»m]) { [1.0] }", "unknown size `m`"),
    ("entry e() -> (r: f32[2]) { »[1.0] }", "axis 0 of the result `r` is 1 and its declared size is 2"),
    ("entry e() -> (a: i8, b: i8) { »1 }", "must be a tuple of 2"),
    ("entry e() -> (r: f32) { 1.0; »}", "with no `;` after it"),
    ("fn f() { g() } fn g() { »f() }", "recursion is not allowed"),
    ("struct S { t: T } struct T { s: »S[2] }", "contains itself"),
    ("struct S { a: »f32[n] }", "literals above 0"),
    ("fn unused() -> i8 { »1.0 }", "must have type `i8`"),
    ("fn f() -> i8[_] { »filter i in 0..1 { (true, 1) } } entry e() { f(); map i in 0..1 { f() }; }", "cannot be inside"),
];

pub fn assert_refused(marked: &str, expected: &str) {
    let column = marked.chars().position(|c| c == '»').unwrap() as u32 + 1;
    let error = Program::parse(&marked.replace('»', "")).expect_err(marked);
    assert!(error.message().contains(expected) && error.position() == Some((1, column)), "{marked}\n{error}");
}

#[test]
fn mistakes_are_named_where_they_are() {
    let helpers = "fn ramp(k: i64) -> i64[_] { inner(k) } fn inner(k: i64) -> i64[_] { map i in 0..k { i } }
        fn twice(k: i64) -> i64 { 2 * k } fn add(a: i64, b: i64) -> i64 { a + b }";
    for (body, expected) in BODIES {
        assert_refused(&format!("entry e(x: f32[n]) {{ {body} }} {helpers}"), expected);
    }
    FILES.iter().for_each(|(file, expected)| assert_refused(file, expected));
}

#[test]
fn a_message_shows_the_line_and_the_origin() {
    let text = "entry e(größe: f32) {\n    @\"model.dsl:12:5\"\n    let y = größe * 2;\n}";
    let error = Program::parse_named("e.kir", text).unwrap_err();
    assert_eq!(&*error.origin().0, "model.dsl:12:5");
    let expected =
        "model.dsl:12:5: like the first, this operand of `*` must have type `f32`, but has type `{integer}`; \
        a float literal has a point, like `2.0`
 --> e.kir:3:21
  |
3 |     let y = größe * 2;
  |                     ^";
    assert_eq!(error.to_string(), expected);
    assert_eq!(&*Program::parse_named("e.kir", "\n fn").unwrap_err().origin().0, "e.kir:2:2");
}
