//! Shapes, code size and work.

use super::Subject;
use crate::analysis::Facts;
use crate::host_ir::Predictability;

fn map_of(body: &str) -> Subject {
    Subject::new(&format!("entry e(x: f32[n], a: f32[n, m]) -> (y: f32[n]) {{ map i in 0..n {{ {body} }} }}"))
}

#[test]
fn private_arrays_have_the_shapes_that_the_host_knows() {
    let subject = map_of("var row = map j in 0..m { a[i, j] }; for j in 1..m { row[j] = row[j] * row[j - 1]; } row[0]");
    let spec = subject.spec();
    let facts = Facts::of_spec(spec);
    let call = subject.call(&[("n", 3), ("m", 5)]);
    let private = facts.definitions.keys().filter(|&&value| spec.function.type_of(value).is_array());
    let shapes: Vec<Vec<i64>> =
        private.map(|it| facts.shapes[it].iter().map(|it| call.integer(it)).collect()).collect();
    assert_eq!(shapes, [[5]; 3]);
    assert!(facts.direct.is_empty());
}

#[test]
fn an_array_that_is_only_a_map_s_value_is_direct() {
    let subject =
        Subject::new("entry e(a: f32[n, m]) -> (y: f32[n, m]) { map i in 0..n { scan(+) j in 0..m { a[i, j] } } }");
    let spec = subject.spec();
    assert_eq!(Vec::from_iter(Facts::of_spec(spec).direct), spec.stage().results);
}

#[test]
fn only_short_constant_loops_are_unrolled_and_they_count_in_full() {
    let measure = |range: &str| {
        let subject = map_of(&format!("var s = x[i]; for j in {range} {{ s = s * s; }} s"));
        let facts = Facts::of_spec(subject.spec());
        let unrolled: usize = subject.spec().statements().map(|stmt| facts.unrolled(stmt)).sum();
        (unrolled, facts.size)
    };
    assert_eq!(measure("0..m"), (0, 3));
    assert_eq!(measure("0..33"), (0, 3));
    assert_eq!(measure("0..32"), (1, 66));
}

#[test]
fn a_clone_of_a_loop_is_the_same_loop() {
    let subject = map_of("reduce(+) j in 0..4 { a[i, j] }");
    let facts = Facts::of_spec(subject.spec());
    let clone = subject.spec().statements().find(|stmt| stmt.op.repeats()).unwrap().clone();
    assert_eq!(facts.unrolled(&clone), 1);
}

#[test]
fn work_grows_with_the_sizes_and_says_how_far_data_can_change_it() {
    let work = |body: &str, m: i64| {
        let subject = map_of(body);
        let work = Facts::of_spec(subject.spec()).element_work(subject.spec());
        (subject.call(&[("n", 1), ("m", m)]).integer(&work.steps), work.predictability)
    };
    let sum = "reduce(+) j in 0..m { a[i, j] }";
    assert_eq!(work(sum, 10), (31, Predictability::Steady));
    assert_eq!(work(sum, 1000), (3001, Predictability::Steady));
    assert_eq!(work("exp(x[i])", 0), (18, Predictability::Steady));
    assert_eq!(work(&format!("if x[i] > 0.0 {{ {sum} }} else {{ 0.0 }}"), 10).1, Predictability::Bounded);
    assert_eq!(work("var s = x[i]; while s < 9.0 { s = s * s; } s", 0).1, Predictability::Unbounded);
}
