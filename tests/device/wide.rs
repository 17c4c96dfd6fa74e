//! Operations whose values hold long arrays, which the checker spells as operations on scalars.

use cltailor::clinfo::{Target, catalog};
use cltailor::codegen::{EvalError, HostValue, Options, Program, specialize};

use crate::harness::{Subject, arguments};

/// An operation, with `BODY` before its value and `VALUE` for it.
struct Operation {
    text: &'static str,
    /// Whether its result has an axis before those of the value.
    has_axis: bool,
}

const OPERATIONS: [Operation; 6] = [
    Operation { text: "reduce(+) i in 1..n, j in 2..4 { BODY VALUE }", has_axis: false },
    Operation { text: "scan(max) i in 1..n { let j = 2; BODY VALUE }", has_axis: true },
    Operation { text: "hist(m, ^) i in 1..n, j in 2..4 { BODY (i64(x[i]) + j, VALUE) }", has_axis: true },
    Operation { text: "filter i in 1..n, j in 2..4 { BODY (x[i] > i32(j), VALUE) }", has_axis: true },
    Operation { text: "sort i in 1..n, j in 2..4 { BODY (x[i] * i32(j), VALUE) }", has_axis: true },
    Operation {
        text: "scatter(map p in 0..m { BASE }) i in 1..n, j in 2..4 { BODY (2 * i + j - 6, VALUE) }",
        has_axis: true,
    },
];

/// A preamble that is repeated, and one that is stored.
const PREAMBLES: [&str; 2] =
    ["let w = x[i - 1] * 3 + i32(j);", "var w = x[i]; for t in 0..j { w = w * 3 + 1; } assert(w != 12345, \"never\");"];

/// A row, an array that is stored, a row with two axes that start above zero, an array from outside, and a scalar.
const WIDE: &str = "(map c in 0..125 { w * i32(c) + x[i] }, { var own = map c in 0..3 { w }; own[j - 1] = 7; own },
    map a in 1..3, b in i..i + 4 { u8(w + i32(a * b)) }, outside, i16(w))";
const WIDE_BASE: &str =
    "(map c in 0..125 { i32(p + c) }, [1i32, 2, 3], map a in 0..2, b in 0..4 { u8(a) }, [0i32, 0], 9i16)";
/// One scalar of each of those: at 77, at 2, at (1, 3), at 1, and the scalar.
const NARROW: &str = "(w * 77 + x[i], if j == 3 { 7 } else { w }, u8(w + i32(2 * (i + 3))), outside[1], i16(w))";
const NARROW_BASE: &str = "(i32(p + 77), 3i32, 1u8, 0i32, 9i16)";

/// An entry that gives the chosen scalars of the operation's result, with a wide value or else with those alone.
fn entry(operation: &Operation, preamble: &str, is_wide: bool) -> String {
    let (value, base) = if is_wide { (WIDE, WIDE_BASE) } else { (NARROW, NARROW_BASE) };
    let text = operation.text.replace("BODY", preamble).replace("VALUE", value).replace("BASE", base);
    let member = |(member, column): (usize, &str)| {
        let indices: Vec<&str> = [operation.has_axis.then_some("k"), Some(column).filter(|_| is_wide)]
            .into_iter()
            .flatten()
            .filter(|index| !index.is_empty())
            .collect();
        if indices.is_empty() { format!("y.{member}") } else { format!("y.{member}[{}]", indices.join(", ")) }
    };
    let members: Vec<String> = ["77", "2", "1, 3", "1", ""].into_iter().enumerate().map(member).collect();
    let len = if operation.has_axis { "len(y.4)" } else { "1" };
    format!(
        "entry f(x: i32[n], m: i64, s: i32) -> (r: (i32, i32, u8, i32, i16)[_]) {{
            let outside = [s, s * s];
            let y = {text};
            map k in 0..{len} {{ ({}) }}
        }}",
        members.join(", ")
    )
}

fn evaluate(text: &str, sizes: &[(&str, usize)]) -> Result<Vec<HostValue>, EvalError> {
    let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
    program.evaluate(None, &arguments(&program, sizes))
}

#[test]
fn each_scalar_of_a_wide_value_is_what_it_would_be_alone() {
    for operation in &OPERATIONS {
        for preamble in PREAMBLES {
            for sizes in [[("n", 23), ("m", 9)], [("n", 0), ("m", 3)], [("n", 4), ("m", 0)]] {
                let [wide, narrow] =
                    [true, false].map(|is_wide| evaluate(&entry(operation, preamble, is_wide), &sizes));
                assert_eq!(wide.unwrap(), narrow.unwrap(), "{} after {preamble} at {sizes:?}", operation.text);
            }
        }
    }
}

#[test]
fn an_assertion_in_a_dropped_value_still_counts() {
    let row = "map c in 0..100 { assert(i + c != 101, \"reached\"); c }";
    for operation in [
        format!("filter i in 0..n {{ (false, {row}) }}"),
        format!("scatter(map p in 0..2, c in 0..100 {{ 0 }}) i in 0..n {{ (-1, {row}) }}"),
        format!("hist(2, +) i in 0..n {{ (-1, {row}) }}"),
    ] {
        let text = format!("entry f(n: i64) -> (y: i64[_, 100]) {{ {operation} }}");
        assert!(evaluate(&text, &[("n", 2)]).is_ok());
        assert!(evaluate(&text, &[("n", 3)]).unwrap_err().to_string().contains("reached"), "{operation}");
    }
}

/// Each operation on rows of the greatest width that the IR allows.
fn widest() -> [String; 6] {
    let row = "map c in 0..4096 { x[i, c] }";
    [
        format!("let y = reduce(+) i in 0..n {{ {row} }}; map k in 0..1 {{ y }}"),
        format!("scan(+) i in 0..n {{ {row} }}"),
        format!("hist(4, +) i in 0..n {{ (i64(x[i, 0]), {row}) }}"),
        format!("filter i in 0..n {{ (x[i, 1] > 0, {row}) }}"),
        format!("sort i in 0..n {{ (x[i, 2], {row}) }}"),
        format!("scatter(x) i in 0..n / 2 {{ (n - 1 - i, {row}) }}"),
    ]
    .map(|body| format!("entry f(x: i32[n, 4096]) -> (y: i32[_, 4096]) {{ {body} }}"))
}

#[test]
fn the_widest_values_run() {
    for text in widest() {
        let own = crate::harness::DEVICE.target().unwrap().clone();
        Subject::on(&text, &[own], &Options::default()).check_sizes(&[("n", 9)]);
    }
}

#[test]
fn the_widest_values_have_small_kernels_on_the_least_targets() {
    let least =
        catalog().iter().map(|entry| entry.target()).filter(|target: &Target| target.max_parameter_bytes() <= 256);
    let least: Vec<Target> = least.collect();
    assert!(!least.is_empty());
    for text in widest() {
        let program = Program::parse(&text).unwrap();
        for target in &least {
            let plan = specialize(&program, None, target, &Options::default()).unwrap();
            assert!(plan.kernels().all(|kernel| kernel.source.len() < 100_000), "{text}");
        }
    }
}

#[test]
fn structs_with_long_arrays_are_read_assigned_and_stored() {
    let text = "struct Tag { flag: bool, code: i16[3] }
        struct Row { id: u8, values: f32[4000], tags: Tag[9], last: i16 }
        fn row(seed: f32) -> Row {
            let tags = map t in 0..9 { Tag(f32(t) > seed, [i16(t), -2, i16(seed)]) };
            Row(u8(seed), map j in 0..4000 { seed + f32(j) }, tags, -1)
        }
        entry f(x: f32[n]) -> (rows: Row[n]) {
            var rows = map i in 0..n { row(x[i]) };
            rows[1].values = [rows[0], rows[2]][n % 2].values;
            rows
        }";
    Subject::new(text).check_sizes(&[("n", 5)]);
}
