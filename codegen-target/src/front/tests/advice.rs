//! The mistakes of a newcomer get messages that say what to write.

use super::Program;
use super::refusals::assert_refused;

/// A body, with `»` where the error is, and part of the message.
#[rustfmt::skip]
const MISTAKES: &[(&str, &str)] = &[
    ("»2 * x[0];", "a float literal has a point"),
    ("max(»0, x[0]);", "a float literal has a point"),
    ("»1 / 2.0;", "a float literal has a point"),
    ("»n * x[0];", "convert it with `f32(…)`"),
    ("»n * 0.5;", "convert it with `f32(…)`"),
    ("»x[0] + d[0];", "convert it with `f64(…)`"),
    ("var s = 0.0; for i in 0..n { s += »d[i]; }", "declare it as `f64`, as in `var s: f64 = …`"),
    ("var s = 0.0; for i in 0..n { s = »0.5 * s + d[i]; }", "declare it as `f64`"),
    ("var s = 0.0; s = »d[0];", "declare it as `f64`"),
    ("var s = [0.0, 0.0]; s[0] += »d[0];", "with literals like `0.0f64`"),
    ("let eps = 1e-9; d[0] < »eps;", "as in `let eps: f64 = …`"),
    ("var s = 0; s += »x[0];", "declare it as `f32`, with literals like `0.0f32`"),
    ("var count = 0; x[0] / »count;", "or convert this with `f32(…)`"),
    ("var s = 0.0; s += »n;", "convert it with `f32(…)`"),
    ("var s = 0.0; s += x[0]; s += »d[0];", "convert it with `f32(…)`"),
    ("var k = n; k += »1.0;", "an integer literal has no point"),
    ("sqrt(»2);", "a float literal has a point"),
    ("sqrt(»n);", "convert it, as in `f32(x)`"),
    ("»x[0] ^ 2.0;", "a power is `pow(x, y)`"),
    ("x[0] *»* 2.0;", "a power is `pow(x, y)`"),
    ("»x * 2.0;", "index it in a `map`"),
    ("»sum(x);", "`reduce(+) i in 0..n { … }`"),
    ("»float(n);", "`f32(x)`"),
    ("»x(0);", "indexed as `x[i]`"),
    ("n »as f32;", "like `f32(x)`"),
    ("x.len»();", "write `len(a)`"),
    ("»total = 0;", "declare it with `let` or `var`"),
    ("»x[0] = 1.0;", "`var x = x;`"),
    ("let mut »s = 0;", "declared with `var`"),
    ("var i = 0; i+»+;", "`x += 1`"),
    ("if »n { }", "compare it"),
    ("if n »= 1 { }", "equality is `==`"),
    ("if n > 0 »and n < 9 { }", "`&&`"),
    ("n > 0 »? 1 : 2;", "`if c { a } else { b }`"),
    ("for i in 0..»=n { }", "`a..b + 1`"),
    ("for v in x »{ }", "`i in 0..len(a)`"),
    ("x[0] * ».5;", "like `0.5`"),
    ("»/* note */", "comments start with `//`"),
];

#[test]
fn common_mistakes_get_advice() {
    for (body, expected) in MISTAKES {
        assert_refused(&format!("entry e(x: f32[n], d: f64[n]) {{ {body} }}"), expected);
    }
    assert_refused("fn square(v: f32) { »v * v }", "declare a result with `->`");
}

#[test]
fn errors_print_their_messages_through_debug() {
    let program = Program::parse("entry e() -> (r: i64) { [1][1] }").unwrap();
    let errors: [Box<dyn std::error::Error>; 2] =
        [program.evaluate(None, &[]).unwrap_err().into(), program.signature(Some("f")).unwrap_err().into()];
    errors.iter().for_each(|error| assert_eq!(format!("{error:?}"), error.to_string()));
}
