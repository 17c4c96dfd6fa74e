//! What each construct computes, by the reference evaluator.

use super::{Program, assert_round_trip, run};
use crate::{Element, HostArray};

const ITEMS: &str = "
    struct P { tag: u8, at: f32[2] }
    struct Q { p: P[2], ok: bool }
    fn then(a: (i64, i64), b: (i64, i64)) -> (i64, i64) { (a.0 * b.0, a.1 * b.0 + b.1) }
    fn join(a: P, b: P) -> P { P(a.tag + b.tag, [a.at[0] + b.at[0], max(a.at[1], b.at[1])]) }
    fn ramp(k: i64) -> i64[k] { map i in 0..k { i } }
    fn dot(a: i64[k], b: i64[k]) -> i64 { reduce(+) i in 0..k { a[i] * b[i] } }
    fn positive(v: i64) { assert(v > 0, \"not positive\") }
    fn sqrt(v: i64) -> i64 { v + 100 }";

/// The result's type, the body of an entry of `x = [3, 1, 4, 1, 5]`, and what it gives.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str)] = &[
    // Literals and operators.
    ("i64", "2 + 3 * 4 << 1 & 0xff | 0b1 ^ 0o2", "31i64"),
    ("i8", "-128", "-128i8"),
    ("u8", "(200 + 100) / if n > 0 { 2 } else { 3 }", "22u8"),
    ("u64", "1 << 63u8", "9223372036854775808u64"),
    ("(u8, f64)", "if n > 0 { (1, 0.1) } else { (2u8, 1.) }", "1u8; 0.1f64"),
    ("f64", "f64(0.1)", "0.10000000149011612f64"),
    ("u32", "to_bits(1.00000017881393432617187499)", "1065353217u32"),
    ("(f32, f32, f32, f16)", "(-0.0, -inf, 1e-45, 0.1)", "-0.0f32; -inff32; 1e-45f32; 0.099975586f16"),
    ("f32", "from_bits(0x3f80_0000)", "1.0f32"),
    ("i64", "-(1) - -1 - --2", "-2i64"),
    ("(bool, bool, bool)", "(false < true, true <= false, true > true)", "truebool; falsebool; falsebool"),
    ("bool", "n > 9 && x[9] > 0 || n >= 5 || x[9] > 0", "truebool"),
    ("i32", "clamp(7, 9, 2)", "2i32"),
    ("i64", "let (kir, (größe, _)) = (1, (2, 3)); let min = sqrt(kir); min(min, 500) + größe", "103i64"),
    ("i64", "let t = (1, (2, 3),); t.1.1", "3i64"),
    ("f32", "reduce(+) i in 0..n { f32(x[i]) } / f32(n)", "2.8f32"),
    ("f32", "sample([[0.0, 1.0], [2.0, 3.0]], 0.5, 0.25)", "1.25f32"),
    // Variables and loops.
    ("i64", "var a = 1; { var a = 5; a += 1; } if n > 0 { a <<= 3 } else { a = 0 } a", "8i64"),
    ("i64", "var a = 1; let b = a + { a = 10; a }; a + b", "21i64"),
    ("i64", "var a = 0; let b = n > 9 && { a = 1; true }; a", "0i64"),
    ("(i64, i64)", "var t = (0, 1); for _ in 0..10 { t = (t.1, t.0 + t.1); } t", "55i64; 89i64"),
    ("i64", "var s = 0; for i in 0..n { s += 10; if x[i] == 4 { break } s += 1; } s", "32i64"),
    ("i64", "var s = 0; for i in 0..n { if i > 0 { if x[i] == 4 { s += 100; break; } let d = 1; s += d; } else { s -= 5 } s += 10; } s", "116i64"),
    ("i64", "var s = 0; while true { for j in 0..9 { if j == 2 { break; } s += 1; } if s > 5 { { break; } s = 0; } } s", "6i64"),
    ("i64", "var k = 0; while { k += 1; k < 3 } {} k", "3i64"),
    ("i64[_]", "var a = x; while len(a) > 2 { a = filter i in 0..len(a) { (i > 0, a[i]) }; } a", "[2]: 1 5"),
    ("i64[n]", "var a = x; a[1] += 8; a", "[5]: 3 9 4 1 5"),
    ("i64[2, 2]", "var a = [[1, 2], [3, 4]]; a[1, 0] = 9; a", "[2, 2]: 1 2 9 4"),
    // Parallel operations.
    ("(u8, i8, f32, u8, bool)", "(reduce(min) i in 0..0 { 1 }, reduce(max) i in 3..1 { 1 }, reduce(min) i in 0..0 { 1.0 }, reduce(&) i in 0..0 { 1 }, reduce(&) i in 0..0 { false })", "255u8; -128i8; inff32; 255u8; truebool"),
    ("i64", "reduce(then, (1, 0)) i in 0..n { (10, x[i]) }.1", "31415i64"),
    ("i64[n]", "scan(max) i in 0..n { x[i] }", "[5]: 3 3 4 4 5"),
    ("i64[n, 2]", "scan(+) i in 0..n { [x[i], 1] }", "[5, 2]: 3 1 4 2 8 3 9 4 14 5"),
    ("i32[4]", "hist(4, +) i in 0..n { (x[i], 1) }", "[4]: 0 2 0 1"),
    ("i64[n]", "sort i in 0..n { (f16(x[i]), i) }", "[5]: 1 3 0 2 4"),
    ("i64[_]", "filter i in 0..2, j in 0..n { (x[j] > 3, 10 * i + j) }", "[4]: 2 4 12 14"),
    ("i64[2, 2]", "scatter([[1, 2], [3, 4]]) i in 1..3 { (i, [7, 8]) }", "[2, 2]: 1 2 7 8"),
    ("i64[0, n]", "map i in 0..0 { map j in 0..n { j } }", "[0, 5]: "),
    ("i64[2, 3]", "map i in 0..2 { scan(+) j in 2 * i..3 + i + i { x[j] } }", "[2, 3]: 3 4 8 4 5 10"),
    ("i64[2]", "map i in 0..2 { var a = ramp(n - 2); for k in 0..i + 1 { a[k] += 5; } dot(a, [1, 10, 100]) }", "[2]: 215 265"),
    ("i64[2, 2]", "map i in 0..2 { if i == 0 { [7, 8] } else { ramp(n - 3) } }", "[2, 2]: 7 8 0 1"),
    ("i64[2, _]", "map i in 0..2 { ramp(reduce(min) j in 0..n { x[j] }) }", "[2, 1]: 0 0"),
    ("i64", "let a = map i in 0..n { (i, x[i]) }; a[2].1 + a.0[3] + len(a)", "12i64"),
    // Structs.
    ("f32[2]", "reduce(join, P(0, [0.0, -inf])) i in 0..n { P(1, [f32(x[i]), f32(x[i])]) }.at", "[2]: 14.0 5.0"),
    ("f32[n]", "map i in 0..n { let p = P(1, [2.0, 3.0]); var q = Q([p, p], true); q.p[1].at[i % 2] = 9.0; q.p[0] = q.p[1]; q.p[0].at[0] }", "[5]: 9.0 2.0 9.0 2.0 9.0"),
    ("u8[n]", "let ps = sort i in 0..n { (x[i], P(u8(i), [0.0, 1.0])) }; ps.tag", "[5]: 1 3 0 2 4"),
    // Failures.
    ("i64", "x[n]", "<kir>:2:1: index 5 is out of bounds for axis 0 of `x`, which has size 5"),
    ("i64", "1 + 7 / (n - 5)", "<kir>:2:5: integer division by zero"),
    ("i64", "@\"m.dsl:3:1\" let a = { let b = 1; x[-b] }; a", "m.dsl:3:1: index -1 is out of bounds for axis 0 of `x`, which has size 5"),
    ("i64", "positive(-n); 0", "<kir>:10:27: assertion failed: not positive"),
    ("i64[n]", "ramp(n + 1)", "<kir>:2:1: sizes must agree, but axis 0 of the result `r` is 6 and `n` is 5"),
    ("i64", "dot(x, [1, 2])", "<kir>:2:8: sizes must agree, but axis 0 of the parameter `b` of `dot` is 2 and `k` (axis 0 of `a`) is 5"),
    ("i64[n]", "map i in 0..n { var a = x; a = [1]; a[0] }", "<kir>:2:32: sizes must agree, but axis 0 of `a` is 5 and that of the value assigned to it is 1"),
    ("i64[n]", "var a = x; a[n] = 1; a", "<kir>:2:12: index 5 is out of bounds for axis 0 of `a`, which has size 5"),
];

fn text(result: &str, body: &str) -> String {
    format!("entry main(x: i64[n]) -> (r: {result}) {{\n{body}\n}}{ITEMS}")
}

/// Programs that use the whole language.
pub fn programs() -> impl Iterator<Item = String> {
    CASES.iter().map(|(result, body, _)| text(result, body))
}

#[test]
fn constructs_compute_what_the_manual_says() {
    for (result, body, expected) in CASES {
        let program = Program::parse(&text(result, body)).unwrap();
        assert_eq!(run(&program, &[HostArray::from_slice(&[3_i64, 1, 4, 1, 5]).into()]), *expected, "{body}");
        assert_round_trip(&program);
    }
}

#[test]
fn structs_have_the_layout_of_c_and_zero_padding() {
    let program = Program::parse(
        "struct In { c: i8, d: u16[2] }
         struct Out { a: u8, inner: In[2], wide: i32, last: bool }
         entry main(s: Out[h, w], one: In) -> (t: Out[w, h], first: In) {
             (map x in 0..w, y in 0..h { var v = s[y, x]; v.inner[0] = one; v }, s[0, 1].inner[1])
         }",
    )
    .unwrap();
    let [outer, inner] = [0, 1].map(|k| program.signature(None).unwrap().params[k].element.clone());
    let Element::Record(record) = &outer else { panic!("{outer} is not a struct") };
    assert_eq!(record.fields.iter().map(|field| field.offset).collect::<Vec<_>>(), [0, 2, 16, 20]);
    assert_eq!((outer.bytes(), inner.bytes()), (24, 6));

    let bytes = |k: u8, [c, d]: [u8; 2], pad: u8| {
        [k, pad, c, pad, d, d, d, d, k + 1, pad, 5, 6, 7, 8, pad, pad, k, 2, 3, 4, 1, pad, pad, pad]
    };
    let s = HostArray::new(outer, vec![2, 2], [10, 20, 30, 40].map(|k| bytes(k, [1, 2], 255)).concat()).unwrap();
    let one = HostArray::new(inner, vec![], vec![77, 255, 88, 88, 88, 88]).unwrap();
    let transposed = [10, 30, 20, 40].map(|k| bytes(k, [77, 88], 0)).concat();
    assert_eq!(run(&program, &[s.into(), one.into()]), format!("[2, 2]: {transposed:?}; []: [21, 0, 5, 6, 7, 8]"));
}

#[test]
fn entries_are_chosen_by_name() {
    let program = Program::parse("entry a(t: (f32[n], i8)[m], m: i64) {} entry b() {} fn a() {}").unwrap();
    let signature = program.signature(Some("a")).unwrap();
    let ports: Vec<_> = signature.params.iter().map(|port| (port.name.as_str(), port.shape.len())).collect();
    assert_eq!((&ports[..], &signature.sizes[..]), (&[("t.0", 2), ("t.1", 1), ("m", 0)][..], &["n".to_owned()][..]));
    let refusal = |name| program.signature(name).unwrap_err().to_string();
    assert_eq!(refusal(None), "the program has several entries; choose one of `a`, `b`");
    assert_eq!(refusal(Some("c")), "the program has no entry `c`; it has `a`, `b`");
    assert_eq!(Program::parse("").unwrap().signature(None).unwrap_err().to_string(), "the program has no entry");
}
