//! Many checks become a few, which fail exactly when one of the many would.

use super::{Random, compare, structure};
use crate::eval::evaluate;
use crate::ir::{Entry, FaultKind};
use crate::opt::{Optimized, optimize};
use crate::{EvalError, HostArray, HostValue, Program};

const SIGNATURE: &str = "entry e(x: i32[m], to: i32[n], p: i64, q: i64) -> (r: i32[n])";

/// A map whose body has a line for each of 40 loads. `index` and `around` have `K` and `LOADS` in them.
fn program(around: &str, index: &str) -> String {
    let line = |k: usize| format!("s = s * 3 + x[{}];\n", index.replace('K', &k.to_string()));
    let loads: String = (0..40).map(line).collect();
    format!("{SIGNATURE} {{ map i in 0..n {{ var s = 0i32; {} s }} }}", around.replace("LOADS", &format!("\n{loads}")))
}

struct Subject {
    program: Program,
    optimized: Optimized,
    /// The optimized entry as a device runs it, going on after a failure.
    unstopped: Entry,
}

impl Subject {
    fn new(text: &str) -> Self {
        let program = Program::parse(text).unwrap();
        let optimized = optimize(program.module(), program.entry(None).unwrap(), &[]).unwrap();
        let mut unstopped = optimized.entry.clone();
        super::ignore_device_checks(&mut unstopped.function.body, false);
        Self { program, optimized, unstopped }
    }

    /// What the optimized entry gives. It must agree with the original, and never load out of bounds.
    fn run(&self, inputs @ [m, n, p, q]: [i64; 4]) -> Result<Vec<HostValue>, EvalError> {
        let numbers = |count: i64| HostArray::from_slice(&(0..count as i32).collect::<Vec<_>>()).into();
        let args = [numbers(m), numbers(n), p.into(), q.into()];
        let before = self.program.evaluate(None, &args);
        let after = evaluate(&self.optimized.helpers, &self.optimized.entry, &args);
        assert_eq!(before.as_ref().ok(), after.as_ref().ok(), "{inputs:?}\n{}", self.program);
        if let Err(EvalError::Fault(fault)) = evaluate(&self.optimized.helpers, &self.unstopped, &args) {
            let is_unchecked = matches!(&fault.site.kind, FaultKind::Bounds { array, .. } if array.is_empty());
            assert!(!is_unchecked, "{inputs:?}\n{}", self.program);
        }
        after
    }
}

/// The code around the loads, their index, and the structure that results.
const CASES: [(&str, &str, &str); 13] = [
    // The host checks what it knows, also over loops in the body.
    ("LOADS", "K", "bounds bounds map1"),
    ("LOADS", "p + K", "bounds bounds map1"),
    ("LOADS", "i + K", "bounds bounds bounds bounds map1"),
    ("LOADS", "p - 2 * i - K", "bounds bounds bounds bounds map1"),
    ("LOADS", "i + K * p", "bounds bounds bounds bounds bounds bounds map1"),
    ("LOADS", "(q + K / 2) * p + K % 2 + 1", "bounds bounds bounds bounds bounds bounds map1"),
    ("for t in p..min(q, p + 3) { LOADS }", "i + t + K", "bounds bounds bounds bounds map1(loop)"),
    // The device checks the rest.
    ("LOADS", "i64(to[i]) + K", "map1(bounds bounds if)"),
    ("LOADS", "i * p + K", "map1(bounds bounds if)"),
    ("if i > p { LOADS }", "i + K", "map1(if(bounds bounds if))"),
    ("for t in 0..i { LOADS }", "t + K", "map1(loop(bounds bounds bounds bounds if))"),
    ("for t in 0..3 { if t > q { break; } LOADS }", "t + K", "map1(loop(bounds bounds if))"),
    // What is proved from a guarded value holds after a failure too.
    ("LOADS if m > 5 { s = x[i64(clamp(s, 1, 5)) - 1]; }", "i64(to[i]) + K", "map1(bounds bounds if(if if))"),
];

#[test]
fn few_checks_remain() {
    let found: Vec<_> = CASES.iter().map(|(around, index, _)| structure(&program(around, index))).collect();
    assert_eq!(found, CASES.map(|case| case.2));
}

#[test]
fn merged_checks_fail_exactly_when_the_originals_do() {
    let mut random = Random(7);
    let scalars = [0, 1, 2, 3, 5, 45, -1, -2, i64::MIN, i64::MAX, 1 << 62, i64::MAX / 11 * 2];
    for (around, index, _) in CASES {
        let text = program(around, index);
        let subject = Subject::new(&text);
        let mut failures = 0;
        for _ in 0..100 {
            let m = random.pick(&[0, 39, 40, 41, 42, 43, 90, 200]);
            let n = random.below(4) as i64;
            failures += usize::from(subject.run([m, n, random.pick(&scalars), random.pick(&scalars)]).is_err());
        }
        assert!((1..100).contains(&failures), "{failures} failures of\n{text}");
    }
}

#[test]
fn a_stride_that_wraps_back_into_the_array_is_caught() {
    // 39 times this stride is 1, so the first and the last index are in bounds.
    let stride = 0x6f96_f96f_96f9_6f97;
    assert!(Subject::new(&program("LOADS", "K * p")).run([9, 1, stride, 0]).is_err());
}

#[test]
fn a_fault_has_the_line_and_the_index_of_an_access_that_fails() {
    for (index, sizes, line, failing) in [
        ("K", [39, 2, 0, 0], 41, "index 39 "),
        ("p + K", [50, 2, -1, 0], 2, "index -1 "),
        ("i + K", [42, 4, 0, 0], 41, "index 42 "),
        ("i64(to[i]) + K", [42, 4, 0, 0], 41, "index 42 "),
    ] {
        let message = Subject::new(&program("LOADS", index)).run(sizes).unwrap_err().to_string();
        assert!(message.contains(&format!(":{line}:")) && message.contains(failing), "{index}: {message}");
    }
}

#[test]
fn an_assertion_that_guards_the_loads_is_what_fails() {
    let text = program("assert(i + 39 < m, \"too short\"); LOADS", "i + K");
    let message = Subject::new(&text).run([42, 9, 0, 0]).unwrap_err().to_string();
    assert!(message.contains("too short"), "{message}");
}

#[test]
fn updates_and_the_host_s_own_loads_are_merged() {
    let each = |line: &str| (0..40).map(|k| line.replace('K', &k.to_string())).collect::<String>();
    let sum = each("x[p + K] + ") + "0";
    for text in [
        format!(
            "{SIGNATURE} {{ map i in 0..n {{ var a = map j in 0..m {{ to[i] }}; {} a[i] }} }}",
            each("a[K] = x[0];")
        ),
        format!("entry e(x: i32[m], p: i64) -> (r: i32) {{ {sum} }}"),
    ] {
        let optimized = compare(&text, false);
        let checks = optimized.notes.iter().filter(|note| note.text.contains("a check remains")).count();
        assert!(checks <= 4, "{checks} checks in\n{}", optimized.entry.function);
    }
}
