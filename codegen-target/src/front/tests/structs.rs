//! Structs with long arrays, which are copied by loops and maps and not a scalar at a time.

use super::{Program, run};
use crate::{Element, HostArray, HostValue, Record};

/// Fields of a struct `S`, with arrays that are aligned, that share words with their neighbours, and that nest.
const LAYOUTS: [&str; 7] = [
    "v: f32[300], k: i32",
    "v: u8[267]",
    "a: u8, v: u8[266], b: bool, w: f16[3], d: f64, e: i16",
    "a: i8, v: i16[15, 7, 3], c: bool[3], d: i64[2]",
    "a: u8, inner: Odd[90], d: f64",
    "first: Mixed, all: Mixed[7, 4], again: Mixed[2], last: u8",
    "a: u16, nest: Nest[9], b: u32",
];
const INNER_STRUCTS: &str = "struct Odd { a: u8, b: i16, c: bool }
    struct Mixed { a: u8[3], b: f32, odd: Odd[2], c: i8 }
    struct Nest { a: u8, many: Mixed[2], b: i64, c: u8[11] }";

/// Writes the next numbers to every byte of a struct that is not padding. A `bool` gets 0 or 1.
fn fill(record: &Record, bytes: &mut [u8], counter: &mut u8) {
    for field in &record.fields {
        let count: usize = field.shape.iter().product();
        for element in bytes[field.offset..].chunks_mut(field.element.bytes()).take(count) {
            match &field.element {
                Element::Record(inner) => fill(inner, element, counter),
                Element::Scalar(scalar) => element.fill_with(|| {
                    *counter = *counter % 113 + 1;
                    if *scalar == crate::ScalarType::Bool { *counter % 2 } else { *counter }
                }),
            }
        }
    }
}

fn statement_count(program: &Program) -> usize {
    let mut count = 0;
    program.entry(None).unwrap().function.body.walk(&mut |_| count += 1);
    count
}

#[test]
fn a_struct_keeps_its_bytes_and_its_padding_is_zero() {
    for fields in LAYOUTS {
        for (sizes, shape) in [("", vec![]), ("[m, n]", vec![2, 3])] {
            let text = format!("{INNER_STRUCTS} struct S {{ {fields} }} entry e(s: S{sizes}) -> (t: S{sizes}) {{ s }}");
            let program = Program::parse(&text).unwrap();
            let element = program.signature(None).unwrap().params[0].element.clone();
            let Element::Record(record) = &element else { panic!("`s` is a struct") };
            let with_padding = |padding: u8| {
                let mut bytes = vec![padding; shape.iter().product::<usize>() * record.bytes];
                let mut counter = 0;
                for one in bytes.chunks_mut(record.bytes) {
                    fill(record, one, &mut counter);
                }
                HostValue::from(HostArray::new(element.clone(), shape.clone(), bytes).unwrap())
            };
            assert_eq!(program.evaluate(None, &[with_padding(0xff)]).unwrap(), [with_padding(0)], "{fields}");
        }
    }
}

/// Bodies that move whole structs, and what they give for `n` = 2.
const MOVES: [(&str, &str); 4] = [
    ("let all = [make(5), make(n), make(9)]; all[1].v[1, 70] + all[n].v[0, 3]", "285i64"),
    ("let all = [[make(1), make(2)], [make(3), make(4)]]; all[n - 1, 0].v[1, 1]", "205i64"),
    ("var all = map i in 0..4 { make(i) }; all[n] = make(50); all[2].v[1, 70] + all[3].v[0, 0]", "324i64"),
    (
        "reduce(+) r in 0..n { var all = map i in 0..4 { make(i) }; all[r] = make(50); all[1].v[1, 70] + all[2].k }",
        "597i64",
    ),
];

fn moving(body: &str, length: usize) -> Program {
    let text = format!(
        "struct S {{ v: i64[2, {length}], k: i64 }}
        fn make(k: i64) -> S {{ S(map a in 0..2, b in 0..{length} {{ k + 201 * a + b }}, k) }}
        entry e(n: i64) -> (r: i64) {{ {body} }}"
    );
    Program::parse(&text).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn large_structs_are_assigned_and_listed() {
    for (body, expected) in MOVES {
        assert_eq!(run(&moving(body, 80), &[2_i64.into()]), expected, "{body}");
    }
    let fault = run(&moving(MOVES[2].0, 80), &[4_i64.into()]);
    assert!(fault.contains("index 4") && fault.contains("`all`"), "{fault}");
}

#[test]
fn the_code_does_not_grow_with_the_arrays() {
    for (body, _) in MOVES {
        assert_eq!(statement_count(&moving(body, 80)), statement_count(&moving(body, 80_000)), "{body}");
    }
    let copying = |length: usize| {
        let text = format!("struct S {{ a: u8, v: f32[{length}] }} entry e(s: S[n]) -> (t: S[n]) {{ s }}");
        Program::parse(&text).unwrap()
    };
    assert_eq!(statement_count(&copying(300)), statement_count(&copying(80_000)));
}
