//! Code grows no faster than the program that it comes from.

use cltailor::codegen::Program;

use crate::{named, plan};

/// The size of all the code for a map over `x` whose body is made from a number of statements.
fn assert_linear(count: usize, body: impl Fn(usize) -> String) {
    for target in ["pocl-avx2", "opencl-1.2-full"].map(named) {
        let size = |count| {
            let text = format!("entry f(x: u8[n], s: f32) -> (y: f32[n]) {{ map i in 0..n {{ {} }} }}", body(count));
            plan(&Program::parse(&text).unwrap(), &target).source().len()
        };
        let (small, large) = (size(count), size(4 * count));
        assert!(large < 6 * small, "{small} bytes, then {large}, for {}:\n{}", target.name(), body(2));
    }
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn chains_of_index_arithmetic() {
    let sum = |at| format!("t += i64(x[i] / {}); u += f32(t);", at + 1);
    assert_linear(60, |count| format!("var t = 0; var u = 0.0; {} u", lines(count, sum)));
    assert_linear(10, |count| format!("var t = i & 1; {} f32(x[t])", "t = t * t;".repeat(count)));
}

#[test]
fn nests_of_short_ranges() {
    let ranges = |count| (0..count).map(|at| format!("j{at} in 0..32")).collect::<Vec<_>>().join(", ");
    assert_linear(1, |count| {
        let (at, other) = (vec!["i & 31"; count].join(", "), vec!["i64(x[i])"; count].join(", "));
        format!("var own = map {} {{ s }}; own[{at}] = 1.0; own[{other}]", ranges(count))
    });
    let open = |at| format!("reduce(+) j{at} in 0..i64(x[i]) {{ if x[j{at}] > 3 {{ 0.0 }} else {{");
    assert_linear(12, |count| format!("{} s {}", lines(count, open), "} }".repeat(count)));
}

#[test]
fn values_that_all_elements_share_do_not_overflow_the_parameters() {
    let step = |at| format!("u = u * f32(x[i]) + s * {at}.5;");
    assert_linear(100, |count| format!("var u = 0.0; {} u", lines(count, step)));
}

#[test]
fn fusion_does_not_deepen_a_long_chain_without_end() {
    let step = |at| format!("let s{} = map i in 0..n {{ if i == {at} {{ 1 }} else {{ s{at}[i + d] }} }};", at + 1);
    let text = format!("entry f(s0: i32[n], d: i64) -> (y: i32[n]) {{ {} s300 }}", lines(300, step));
    let launches = plan(&Program::parse(&text).unwrap(), &named("opencl-1.2-embedded")).launches.len();
    assert!((2..10).contains(&launches), "{launches}");
}
