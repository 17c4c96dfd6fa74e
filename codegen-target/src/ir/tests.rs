//! The printer's text, and what the verifier refuses.

use super::*;
use crate::Program;

fn checked(text: &str) -> Function {
    Program::parse(text).unwrap().entry(None).unwrap().function.clone()
}

#[test]
fn the_text_shows_each_kind_of_block() {
    let function = checked(
        "entry e(x: f32[n], k: i64) -> (y: f32) {
            var s = 0.0;
            for t in 0..k { if s > 9.0 { break; } s = exp(s) - x[t]; }
            s + reduce(max) i in 0..n { x[i] }
        }",
    );
    insta::assert_snapshot!(function, @r"
    fn e(n: i64, x: f32[_], k: i64) {
        s: f32 = for t in 0..k with s#2 = 0.0 {  // <kir>:3:13
            %1: bool = 9.0 < s#2
            if %1 break with s#2
            %2: f32 = exp(s#2)
            %3: f32 = x[t?]  // <kir>:3:64
            s#3: f32 = %2 - %3
            yield s#3
        }
        %4: f32 = reduce(max) i in 0..n {  // <kir>:4:17
            %5: f32 = x[i?]  // <kir>:4:41
            yield %5
        } from -inf
        y: f32 = s + %4
        yield y
    }
    ");
}

#[test]
fn names_and_messages_stay_text() {
    let mut function = checked("entry e(k: i64) -> (y: i64) { assert(k > 0, \"m\"); k }");
    function.names.insert(function.body.params[0], "a\n} \u{1b}[2J".into());
    for stmt in &mut function.body.stmts {
        stmt.origin = Origin("f\n\u{202e}".into());
        if let Op::Check { failure, .. } = &mut stmt.op {
            *failure = Failure::Assertion("\") \u{7}\\".into());
        }
    }
    insta::assert_snapshot!(function, @r#"
    fn e("a\u000a} \u001b[2J": i64) {
        %1: bool = 0 < "a\u000a} \u001b[2J"
        assert(%1, "\") \u0007\\")  // f\u000a\u202e
        yield "a\u000a} \u001b[2J"
    }
    "#);
}

const NESTED: &str = "entry e(x: f32[n], k: i64) -> (y: f32[n]) {
    map i in 0..n { var s = x[i]; while s < 9.0 { s = s * 2.0; } s }
}";

/// The rule that the function breaks once its map is damaged.
fn broken_rule(damage: impl FnOnce(&mut Parallel, &mut Vec<Value>)) -> String {
    let mut function = checked(NESTED);
    assert_eq!(verify(&function, &[]), Ok(()));
    let Block { stmts, results, .. } = &mut function.body;
    let map = stmts.iter_mut().find_map(|stmt| if let Op::Parallel(map) = &mut stmt.op { Some(map) } else { None });
    damage(map.unwrap(), results);
    verify(&function, &[]).unwrap_err().rule
}

#[test]
fn the_verifier_refuses_values_out_of_place() {
    assert!(broken_rule(|map, _| map.body.stmts.reverse()).ends_with("is used before it is defined"));
    assert!(broken_rule(|map, _| map.body.stmts.push(map.body.stmts[0].clone())).ends_with("is defined twice"));
    assert!(broken_rule(|map, results| results[1] = map.body.params[0]).ends_with("is used outside its block"));
}

#[test]
fn the_verifier_refuses_wrong_types_and_counts() {
    let index_for_element = broken_rule(|map, _| map.body.results[0] = map.body.params[0]);
    assert_eq!(index_for_element, "the results should be (i64[_]), not (f32[_])");
    let range_without_index = broken_rule(|map, _| map.ranges.push(map.ranges[0]));
    assert_eq!(range_without_index, "the body's parameters should be (i64, i64), not (i64)");
    assert_eq!(broken_rule(|map, _| map.sink = Sink::Filter), "the predicate should be (bool), not (f32)");
}

#[test]
fn the_verifier_refuses_stray_exits_and_calls() {
    let with_statement = |op: fn(Value) -> Op| {
        broken_rule(|map, _| {
            map.body.stmts.push(Stmt {
                results: Vec::new(),
                op: op(map.body.params[0]),
                origin: Origin::default(),
                label: Default::default(),
            })
        })
    };
    let exit = with_statement(|when| Op::Exit { when, state: Vec::new() });
    assert_eq!(exit, "an exit must stand directly in a loop's body");
    let call = with_statement(|arg| Op::Call { helper: 0, args: vec![arg] });
    assert_eq!(call, "only an earlier helper can be called");
}
