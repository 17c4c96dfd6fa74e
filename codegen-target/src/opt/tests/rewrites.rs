//! Folding, hoisting, collapsing and the other rewrites.

use super::{compare, expect};
use crate::ir::Input;
use crate::opt::optimize;
use crate::{Program, Scalar};

const VECTOR: &str = "entry e(x: i64[n], k: i64) -> (y: i64[_])";

#[test]
fn scalar_work_is_folded_shared_and_hoisted() {
    let optimized = compare(
        "fn half(v: f32) -> f32 { v / 2.0 }
        entry e(x: f32[n], a: f32, k: i64) -> (y: f32[n]) {
            map i in 0..n {
                let unused = x[i + 5];
                reduce(+) j in 0..n {
                    let scaled = half(x[i + 0]) - a * x[j];
                    if j > k * (2 + 1) && x[j] > 0.0 { scaled } else { x[j] * 1.0 }
                }
            }
        }",
        true,
    );
    insta::assert_snapshot!(optimized.entry.function, @r"
    fn e(n: i64, x: f32[_], a: f32, k: i64) {
        %1: i64 = k * 3
        y: f32[_] = map i in 0..n {  // <kir>:3:13
            %2: f32 = x[i]
            %3: f32 = reduce(+) j in 0..n {  // <kir>:5:17
                %4: f32 = x[j]
                %5: f32 = a * %4
                %6: f32 = -%5
                scaled: f32 = muladd(%2, 0.5, %6)
                %7: bool = %1 < j
                %8: bool = 0.0 < %4
                %9: bool = %7 & %8
                scaled#2: f32 = select(%9, scaled, %4)
                yield scaled#2
            } from 0.0
            yield %3
        }
        yield y, n
    }
    ");
}

#[test]
fn fixed_inputs_become_constants() {
    let program = Program::parse("entry e(x: i32[n], k: i64) -> (y: i32[_]) { map i in 0..k { x[i + 1] } }").unwrap();
    let entry = program.entry(None).unwrap();
    let fix = |input, value: i64| (entry.inputs.iter().position(|other| *other == input).unwrap(), Scalar::from(value));
    let optimized = optimize(program.module(), entry, &[fix(Input::Size(0), 8), fix(Input::Argument(1), 7)]).unwrap();
    insta::assert_snapshot!(optimized.entry.function, @r"
    fn e(n: i64, x: i32[_], k: i64) {
        y: i32[_] = map i in 0..7 {  // <kir>:1:45
            %1: i64 = i + 1
            %2: i32 = x[%1]
            yield %2
        }
        yield y, 7
    }
    ");
}

#[test]
fn elementwise_work_has_one_axis() {
    expect(
        "entry e(a: i32[h, w, 3], b: i32[h, w, 3], gain: i32[3]) -> (y: i32[_, _, _])",
        &[
            ("map y in 0..h, x in 0..w, c in 0..3 { a[y, x, c] + b[y, x, c] }", "map1"),
            ("map y in 0..h { map x in 0..w { map c in 0..3 { a[y, x, c] + 1 } } }", "map1"),
            ("map y in 0..h - 1, x in 0..w, c in 0..3 { a[y, x, c] }", "map1"),
            ("map y in 0..h, x in 0..w, c in 0..3 { a[y, x, c] * gain[c] }", "map2"),
            ("map y in 0..h, x in 0..w - 1, c in 0..2 { a[y, x, c] }", "map3"),
            ("map y in 0..h, x in 0..w { [a[y, x, 2], a[y, x, 0]] }", "map1(literal)"),
            ("map y in 0..h, i in 0..1, j in 0..1 { reduce(+) x in 0..w, c in 0..3 { a[y, x, c] } }", "map2(reduce1)"),
        ],
    );
    expect(
        "entry e(a: i32[h, w]) -> (y: i32[_])",
        &[
            ("hist(4, +) y in 0..h, x in 0..w { (i64(a[y, x]), 1i32) }", "hist1"),
            ("filter x in 0..w, y in 0..h { (a[y, x] > 1, a[y, x]) }", "filter2 dim"),
            ("sort x in 1..w, y in 0..h { (a[y, x], i32(x * 10 + y)) }", "sort1"),
        ],
    );
}

#[test]
fn accumulating_loops_become_reduces() {
    expect(
        "entry e(x: i32[n], m: i32[h, w], f: f32[n], first: f32) -> (y: f32)",
        &[
            ("var s = 5i32; for i in 0..n { if x[i] > 1 { s -= x[n - 1 - i]; } } f32(s)", "reduce1(if)"),
            ("var s = 0i32; for y in 0..h { for x in 0..w { s += m[y, x]; } } f32(s)", "reduce1"),
            ("var s = 0.0 / first; for i in 0..n { s = min(s, f[i] / f[i]); } s", "reduce1"),
            ("var s = 0.0; for i in 0..n { s += f[i]; } s", "loop"),
            ("var s = 0i32; for i in 0..n { s = x[i] - s; } f32(s)", "loop"),
            ("var s = 0i32; for i in 0..n { if s < 4 { s += x[i]; } } f32(s)", "loop(if)"),
        ],
    );
}

#[test]
fn invariant_reduces_run_once() {
    expect(
        VECTOR,
        &[
            ("map i in 0..n { x[i] - reduce(+) j in 0..n { x[j] } }", "reduce1 map1"),
            ("map i in 0..k { i - reduce(+) j in 0..3 * n { x[j] } }", "if(reduce1(?)) map1"),
            ("map i in 0..n { let s = f32(k) * 2.0; i + i64(reduce(+) j in 0..n { f32(x[j]) * s }) }", "reduce1 map1"),
            ("map i in 0..n { if x[i] > 3 { reduce(+) j in 0..n { x[j + 1] } } else { 0 } }", "map1(if(reduce1(?)))"),
        ],
    );
}

#[test]
fn small_private_arrays_become_scalars() {
    expect(
        VECTOR,
        &[
            ("map i in 0..n { let w = [1, 2, k]; reduce(+) j in 0..3 { w[j] * x[i] } }", "map1"),
            (
                "map i in 0..n {
                var a = map j in 0..4 { x[i] + j };
                for t in 0..n { for j in 0..3 { if a[j] > x[t] { a[j] = a[j + 1] * 2; } } }
                a[0] + a[3]
            }",
                "map1(loop)",
            ),
            ("map i in 0..n { var a = [0, 0]; a[x[i] & 1] = k; a[0] }", "map1(literal update)"),
            ("map i in 0..n { reduce(+) j in 0..3 { x[i] * j } }", "map1(reduce1)"),
        ],
    );
}

#[test]
fn the_host_finds_nested_sizes() {
    expect(
        "entry e(x: i64[n], k: i64) -> (y: i64[_, _])",
        &[
            ("map i in 0..n { map j in i..i + k { j } }", "map2"),
            ("map i in 0..n { map j in 0..max(n, 1) { i + j } }", "map2"),
            ("map i in 0..k { map j in 0..x[0] { i + j } }", "if map1(? sizes map1)"),
            ("map i in 0..n { scan(+) j in 0..6 / k { x[i] } }", "if map1(sizes scan1)"),
            (
                "map i in 0..n { let (a, b) = if k > 1 { (3, x[i]) } else { (2, 0) }; map j in 0..a { b + j } }",
                "map1(if map1)",
            ),
            (
                "map i in 0..k { scan(+) j in 0..(reduce(max) t in 0..n { x[t] }) { i } }",
                "reduce1 if(reduce1) map1(sizes scan1)",
            ),
        ],
    );
}

#[test]
fn requirements_follow_live_code() {
    let needs = |body: &str| {
        let program = Program::parse(&format!("entry e(x: f32[n], d: f64, at: i64[n]) -> (y: f32[n]) {{ {body} }}"));
        let needs = program.unwrap().requirements(None).unwrap();
        (needs.fp64, needs.int64)
    };
    assert_eq!(
        needs("let unused = d * d; let to = map i in 0..n { n - 1 - i }; map i in 0..n { x[to[i]] }"),
        (false, false)
    );
    assert_eq!(needs("map i in 0..n { f32(f64(x[i]) * d) }"), (true, false));
    assert_eq!(needs("map i in 0..n { x[at[i]] }"), (false, true));
    assert_eq!(needs("map i in 0..n { f32(u64(x[i]) >> 40) }"), (false, true));
}
