//! The meaning of each operation, against values worked out by hand.

use crate::{EvalError, HostArray, HostScalar, HostValue, Program};

fn vector<T: HostScalar>(elements: &[T]) -> HostValue {
    HostArray::from_slice(elements).into()
}

fn run(text: &str, args: &[HostValue]) -> Result<Vec<HostValue>, EvalError> {
    Program::parse(text).unwrap_or_else(|error| panic!("{error}")).evaluate(None, args)
}

#[test]
fn parallel_operations_give_what_the_manual_says() {
    let cases: [(&str, &[i32]); 9] = [
        ("map i in 1..n { x[i] - x[i - 1] }", &[-4, 3, -2]),
        ("scan(last, 0i32) i in 0..n { x[i] }", &[3, -1, 2, 2]),
        ("filter i in 0..n, j in 0..2 { (x[i] > 0, x[i] + i32(j)) }", &[3, 4, 2, 3]),
        ("hist(3, +) i in 0..n { (i64(x[i]), 5i32) }", &[5, 0, 5]),
        ("hist(-3, +) i in 0..n { (i, 5i32) }", &[]),
        ("scatter(x) i in 0..n { (i64(x[i]), x[n - 1 - i]) }", &[3, -1, -1, 0]),
        ("sort i in 0..n { (u8(x[i] > 0), i32(i)) }", &[1, 3, 0, 2]),
        ("let keys = [0.0, -0.0, -inf, -2.0]; sort i in 0..n { (keys[i], i32(i)) }", &[2, 3, 1, 0]),
        ("map i in 0..2 { var a = map j in 0..n { x[j] }; let old = a; a[i] = 9; a[0] + old[0] }", &[12, 6]),
    ];
    for (body, expected) in cases {
        let text = format!(
            "fn last(a: i32, b: i32) -> i32 {{ if b != 0 {{ b }} else {{ a }} }} entry e(x: i32[n]) -> (y: i32[_]) {{ {body} }}"
        );
        assert_eq!(run(&text, &[vector(&[3, -1, 2, 0])]).unwrap(), [vector(expected)], "{body}");
    }
}

#[test]
fn samples_interpolate_and_clamp() {
    let text =
        "entry e(a: f32[h, w]) -> (y: f32[3]) { [sample(a, 0.5, 0.25), sample(a, nan, 9.0), sample(a, inf, -1.0)] }";
    let image = HostArray::with_shape(&[2, 2], &[0f32, 4.0, 8.0, 12.0]).unwrap();
    assert_eq!(run(text, &[image.into()]).unwrap(), [vector(&[5f32, 4.0, 8.0])]);
}

#[test]
fn long_sums_stay_accurate() {
    let text = "entry e(n: i64) -> (sum: f32, last: f32, bin: f32) {
        let bins = hist(3, +) i in 0..2 * n { (i % 2, 0.1) };
        (reduce(+) i in 0..n { 0.1 }, (scan(+) i in 0..n { 0.1 })[n - 1], bins[1])
    }";
    for total in run(text, &[300_000i64.into()]).unwrap() {
        assert!((total.as_scalar().unwrap().to_float() / 30_000.0 - 1.0).abs() < 1e-6, "{total:?}");
    }
}

#[test]
fn an_empty_map_keeps_its_inner_sizes() {
    let text = "fn row(v: i64, k: i64) -> i64[_] { map j in 0..k + 1 { v } }
        entry e(x: i64[n], k: i64) -> (y: i64[_, _]) { map i in 0..n { row(x[i], 2 * k) } }";
    assert_eq!(run(text, &[vector::<i64>(&[]), 3i64.into()]).unwrap()[0].shape(), [0, 7]);
}

#[test]
fn a_scatter_in_a_loop_works_in_place() {
    // A copy in each turn would move 400 GB.
    let text = "entry e(n: i64) -> (last: i64) {
        var a = map i in 0..n * 20 { 0 };
        for t in 1..n { if t > 0 { a = scatter(a) i in 0..1 { (t, a[t - 1] + 1) }; } }
        a[n - 1]
    }";
    assert_eq!(run(text, &[50_000i64.into()]).unwrap(), [49_999i64.into()]);
}

#[test]
fn errors_name_their_cause() {
    let text = "entry e(x: i32[n], y: i32[n], k: i64) -> (z: i32[_]) { map i in 0..k { x[i] / y[i] } }";
    let error = |args: &[HostValue]| run(text, args).unwrap_err().to_string();
    let (one, two) = (vector(&[1]), vector(&[1, 0]));
    let errors = [
        error(std::slice::from_ref(&one)),
        error(&[one.clone(), vector(&[1f32]), 1i64.into()]),
        error(&[one.clone(), two.clone(), 1i64.into()]),
        error(&[one.clone(), one.clone(), 2i64.into()]),
        error(&[two.clone(), two, 2i64.into()]),
        error(&[one.clone(), one, i64::MAX.into()]),
    ];
    insta::assert_snapshot!(errors.join("\n"), @r"
    `e` takes 3 arguments (x, y, k), but got 1
    argument `y` must be i32[n], but is f32[1]
    sizes must agree, but `n` (axis 0 of `x`) is 1 and axis 0 of `y` is 2
    <kir>:1:72: index 1 is out of bounds for axis 0 of `x`, which has size 1
    <kir>:1:72: integer division by zero
    <kir>:1:56: the host has no memory for `z`, of shape [9223372036854775807]
    ");
}

#[test]
fn sizes_that_disagree_are_traced_to_arguments() {
    let helpers = "
        fn dot(a: i32[k], b: i32[k]) -> i32 { reduce(+) i in 0..k { a[i] * b[i] } }
        fn outer(p: i32[u], q: i32[v]) -> i32 { dot(p, q) }
        fn zeros(count: i64) -> i32[_] { map i in 0..count { 0i32 } }";
    let error = |body: &str| {
        let text = format!("entry e(x: i32[n], y: i32[m], count: i64) -> (z: i32) {{ {body} }} {helpers}");
        match run(&text, &[vector(&[1]), vector(&[1, 2]), 7i64.into()]) {
            Err(super::EvalError::Fault(fault)) => fault.message().replace("the parameter `b` of `dot`", "…"),
            other => panic!("{other:?}"),
        }
    };
    let bodies = ["dot(x, y)", "outer(y, x)", "dot(zeros(m), zeros(count / 2))", "dot([1, 2], zeros(n * m + count))"];
    insta::assert_snapshot!(bodies.map(error).join("\n"), @r"
    sizes must agree, but axis 0 of …, which comes from axis 0 of argument `y`, is 2 and `k` (axis 0 of `a`), which comes from axis 0 of argument `x`, is 1
    sizes must agree, but axis 0 of …, which comes from axis 0 of argument `x`, is 1 and `k` (axis 0 of `a`), which comes from axis 0 of argument `y`, is 2
    sizes must agree, but axis 0 of …, which comes from argument `count`, is 3 and `k` (axis 0 of `a`), which comes from axis 0 of argument `y`, is 2
    sizes must agree, but axis 0 of …, which comes from argument `count` and axis 0 of argument `x` and axis 0 of argument `y`, is 9 and `k` (axis 0 of `a`) is 2
    ");
}
