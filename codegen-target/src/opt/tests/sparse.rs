//! A `hist` of few updates that a map combines into an array.

use super::{compare, structure};
use crate::eval::evaluate;
use crate::{HostArray, HostValue, Program, Scalar, ScalarType};

fn program(of: &str, count: &str, operator: &str, element: &str) -> String {
    format!(
        "entry e(d: {of}[n], x: {of}[c]) -> (y: {of}[n]) {{
            let m = hist(n, {operator}) u in 0..{count} {{ (u * u % 7 - 1, {of}(u % 5) - if u < c {{ x[u] }} else {{ {of}(2) }}) }};
            map i in 0..n {{ {element} }}
        }}"
    )
}

#[test]
fn a_map_that_keeps_the_elements_of_empty_bins_is_a_scatter() {
    for (of, operator, element) in [
        ("i32", "min", "min(d[i], m[i])"),
        ("u8", "max", "max(m[i], d[i])"),
        ("i64", "+", "d[i] - i * m[i]"),
        ("i16", "&", "d[i] & m[i]"),
        ("i32", "+", "if m[i] > 0 { d[n - 1 - i] } else { d[i] }"),
        ("f32", "+", "d[i] - 0.5 * m[i]"),
        ("f32", "min", "if m[i] < d[i] { m[i] } else { d[i] }"),
    ] {
        let structure = structure(&program(of, "20", operator, element));
        assert!(structure.contains("scatter1") && !structure.contains("hist"), "{element}: {structure}");
    }
}

#[test]
fn a_map_that_may_change_any_element_stays() {
    for (of, operator, element) in [
        ("i32", "max", "min(d[i], m[i])"),
        ("i32", "+", "m[i] - d[i]"),
        ("i32", "+", "d[i] + m[n - 1 - i]"),
        ("i32", "+", "assert(d[i] < 4, \"small\"); d[i] + m[i]"),
        ("i32", "+", "let own = scan(+) j in 0..n { d[j] ^ i32(i) }; own[i] + m[i]"),
        // These two change a NaN, and spread one.
        ("f32", "min", "min(d[i], m[i])"),
        ("f32", "+", "d[i] + d[0] * m[i]"),
    ] {
        assert!(!structure(&program(of, "20", operator, element)).contains("scatter"), "{element}");
    }
}

#[test]
fn updates_of_any_number_mark_a_large_array() {
    for of in [ScalarType::F32, ScalarType::I64] {
        let text = program(&of.to_string(), "c", "+", "d[i] + m[i]");
        let optimized = compare(&text, false);
        assert!(optimized.entry.function.body.any(&|op| op.is_scatter()));
        let args = [70_000, 50].map(|length| {
            let elements = (0..length as i128).map(|at| Scalar::from_integer(of, at % 11));
            HostValue::from(HostArray::from_scalars(of, &[length], elements).unwrap())
        });
        let expected = Program::parse(&text).unwrap().evaluate(None, &args).unwrap();
        assert!(evaluate(&optimized.helpers, &optimized.entry, &args).unwrap() == expected);
    }
}
