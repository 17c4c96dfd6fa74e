//! Large and deep programs.

use super::{expect, structure};
use crate::Program;
use crate::opt::{Optimized, TooLarge, optimize};

fn optimized(text: &str) -> Result<Optimized, TooLarge> {
    let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
    optimize(program.module(), program.entry(None).unwrap(), &[])
}

/// Helpers of which each calls the one before it twice.
fn doubling(levels: usize, first: &str, of: &str) -> String {
    let helper = |k| format!("fn g{}(x: {of}) -> {of} {{ g{k}(g{k}(x)) }}\n", k + 1);
    format!("fn g0(x: {of}) -> {of} {{ {first} }}\n{}", (0..levels).map(helper).collect::<String>())
}

#[test]
fn helpers_that_call_helpers_stay_small() {
    let entry = |top| format!("entry e(x: i32[n]) -> (y: i32[n]) {{ map i in 0..n {{ g{top}(x[i]) }} }}");
    let helpers = doubling(60, "assert(x != 2, \"two\"); x * x + 3", "i32");
    let Optimized { entry: large, helpers: kept, .. } = optimized(&(helpers.clone() + &entry(60))).unwrap();
    let mut statements = 0;
    kept.iter().chain([&large.function]).for_each(|function| function.body.walk(&mut |_| statements += 1));
    assert!(statements < 3000, "{statements}");
    assert_eq!(structure(&(helpers + &entry(7))), "map1(call call)");
}

#[test]
fn a_large_helper_with_a_reduce_stays_only_in_bodies() {
    let steps = "s = s * s + 1;".repeat(120);
    let helper =
        format!("fn big(a: i64[n], v: i64) -> i64 {{ var s = v; {steps} reduce(+) j in 0..n {{ a[j] * s }} }}");
    let entry =
        "entry e(x: i64[n]) -> (y: i64[n]) { let t = big(x, big(x, n)); map i in 0..n { big(x, big(x, i)) + t } }";
    assert_eq!(structure(&(helper + entry)), "reduce1 reduce1 map1(call call)");
}

#[test]
fn a_large_helper_that_gives_a_size_is_inlined() {
    let steps = "s = s * s + 1;".repeat(120);
    let helper = format!("fn big(k: i64, v: i64) -> (i64, i64) {{ var s = v; {steps} (k + 1, s) }}");
    let body = "map i in 0..n { let (size, s) = big(k, big(k, i).1); map j in 0..size { s + j } }";
    expect(&(helper + "entry e(x: i64[n], k: i64) -> (y: i64[n, _])"), &[(body, "map1(map1)")]);
}

#[test]
fn growth_past_the_limit_is_refused() {
    let text = doubling(40, "map i in 0..n { x[i] + 1 }", "i32[n]") + "entry e(x: i32[n]) -> (y: i32[n]) { g40(x) }";
    assert!(optimized(&text).unwrap_err().to_string().ends_with("`e` has more than 1000000 operations"));
}

#[test]
fn a_long_chain_is_one_operation() {
    let maps = "let x = map i in 0..n { x[i] * 3 ^ 5 };".repeat(600);
    expect("entry e(x: i32[n]) -> (y: i32)", &[(&format!("{maps} reduce(+) i in 0..n {{ x[i] }}"), "reduce1")]);
}

#[test]
fn fusion_keeps_kernels_within_their_arguments() {
    let params: String = (0..120).map(|k| format!(", x{k}: i32[n]")).collect();
    let maps: String = (0..120).map(|k| format!("let s = map i in 0..n {{ s[i] + x{k}[i] }};")).collect();
    expect(&format!("entry e(s: i32[n]{params}) -> (y: i32[n])"), &[(&format!("{maps} s"), "map1 map1 map1")]);
}

#[test]
fn deep_nesting_fits_a_small_stack() {
    let levels = ["if x[i] > 0 { s = s * 3 + 1;", "for t in 0..k & 1 { s = s * s;", "while s < 0 { s = 1;"];
    let nest: String = levels.iter().cycle().take(480).copied().collect();
    let text = format!(
        "entry e(x: i64[n], k: i64) -> (y: i64[n]) {{ map i in 0..n {{ var s = i; {nest} {} s }} }}",
        "}".repeat(480)
    );
    let program = Program::parse(&text).unwrap();
    let run = move || {
        let args = [crate::HostArray::from_slice(&[0i64, 1]).into(), 0i64.into()];
        let results = program.evaluate(None, &args).unwrap();
        assert_eq!(results[0].as_array().unwrap().to_vec::<i64>().unwrap(), [0, 4]);
        optimize(program.module(), program.entry(None).unwrap(), &[]).is_ok()
    };
    assert!(std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap());
}
