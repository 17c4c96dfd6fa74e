//! Deep and long programs, on a test thread's small stack.

use super::{Program, assert_round_trip, run};
use crate::front::limits::NESTING;

fn entry(body: &str) -> String {
    format!("entry e(n: i64) -> (r: i64) {{ {body} }}")
}

fn nests(depth: usize) -> Vec<String> {
    let wrap = |open: &str, middle: &str, close: &str| [&open.repeat(depth), middle, &close.repeat(depth)].concat();
    let chain = |item: &dyn Fn(usize) -> String| (0..depth).map(item).collect::<String>();
    vec![
        entry(&wrap("(", "n", ")")),
        entry(&wrap("-", "n", "")),
        entry(&wrap("{", "n", "}")),
        entry(&wrap("abs(", "n", ")")),
        entry(&wrap("if n > 0 { ", "n", " } else { 0 }")),
        entry(&wrap("if n > 0 { 1 } else ", "{ 0 }", "")),
        entry(&wrap("reduce(+) i in 0..n { ", "n", " }")),
        entry(&format!("var s = 0; {} s", wrap("for i in 0..n { ", "s += 1;", " }"))),
        entry(&format!("for i in 0..n {{ if n > 0 {{ {} }} }} n", wrap("if i > 0 { break; } ", "", ""))),
        entry(&format!("let {}: {} = {}; a", wrap("(", "a", ",)"), wrap("(", "i64", ",)"), wrap("(", "n", ",)"))),
        entry(&format!("let a = n; {} n", wrap("let a = (a,);", "", ""))),
        entry("g0(n)")
            + &chain(&|k| format!("fn g{k}(v: i64) -> i64 {{ g{}(v) }}", k + 1))
            + &format!("fn g{depth}(v: i64) -> i64 {{ v }}"),
        chain(&|k| format!("struct S{k} {{ s: S{} }}", k + 1))
            + &format!("struct S{depth} {{ v: i8 }} entry e(s: S0) -> (t: S0) {{ s }}"),
    ]
}

#[test]
fn nesting_works_up_to_the_limit() {
    for text in nests(NESTING - 4) {
        assert_round_trip(&Program::parse(&text).unwrap());
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    for text in [NESTING + 2, 20_000].into_iter().flat_map(nests) {
        let error = Program::parse(&text).expect_err(&text[..80]);
        assert!(error.message().contains("more than 512 levels"), "{}", error.message());
        assert!(error.to_string().len() < 1000);
    }
}

#[test]
fn operator_chains_have_any_length() {
    for (term, expected) in [(" + n", "20001i64"), (" * 1", "1i64")] {
        let program = Program::parse(&entry(&format!("n{}", term.repeat(20_000)))).unwrap();
        assert_eq!(run(&program, &[1_i64.into()]), expected);
        assert_round_trip(&program);
    }
    Program::parse(&entry(&format!("i64(n > 0{})", " && n > 0".repeat(5000)))).unwrap();
    let error = Program::parse(&entry(&format!("n{}", ".0[0]".repeat(20_000)))).unwrap_err();
    assert!(error.message().contains("no member"));
}

#[test]
fn what_grows_by_doubling_is_refused() {
    let structs: String = (0..60).map(|k| format!("struct S{} {{ a: S{k}, b: S{k} }}", k + 1)).collect();
    for (text, expected) in [
        (entry(&format!("let a = n; {} n", "let a = (a, a);".repeat(60))), "4096 members"),
        (format!("struct S0 {{ v: i8 }} {structs}"), "4096 members"),
        (entry(&format!("let a = n; {} n", "let a = [a, a];".repeat(60))), "4194304"),
        (entry(&format!("let a = n; {} n", "let a = [a];".repeat(60))), "33 axes; the limit is 32"),
        (entry("reduce(+) i in 0..n { map j in 0..9223372036854775807 { j } }[0]"), "the limit is 4096"),
        ("struct S { a: f64[4294967296, 4294967296] }".into(), "limit of 1073741824 bytes"),
    ] {
        let error = Program::parse(&text).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}
