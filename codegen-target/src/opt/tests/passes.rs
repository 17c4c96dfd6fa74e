//! Each pass alone: it changes what it should, keeps the function well formed and its meaning, and then rests.

use rustc_hash::FxHashMap;

use super::{assert_same_meaning, structure_of};
use crate::Program;
use crate::ir::{Entry, Function, Op, Prim, Value, verify};
use crate::opt::simplify::{Inputs, Requests, Shape, simplify};
use crate::opt::{Optimized, accumulate, collapse, dead, fuse, inline, invariants, merge, muladd, sizes, unroll};

struct Subject {
    text: String,
    program: Program,
    function: Function,
    shapes: FxHashMap<Value, Shape>,
}

impl Subject {
    /// An entry with this body, with its calls inlined and nothing else done.
    fn inlined(body: &str) -> Self {
        let text = format!(
            "fn twice(v: i64) -> i64 {{ v + v }}
            entry e(x: i64[n], a: i64[n, m], f: f32[n], k: i64) -> (y: i64[_, _]) {{ {body} }}"
        );
        let program = Program::parse(&text).unwrap_or_else(|error| panic!("{error}"));
        let (function, helpers) = inline::inline(program.module(), program.entry(None).unwrap(), true).unwrap();
        assert!(helpers.is_empty());
        Self { text, program, function, shapes: FxHashMap::default() }
    }

    /// The same in the simplified form that the other passes take.
    fn new(body: &str) -> Self {
        let mut subject = Self::inlined(body);
        subject.simplify(&Requests::default());
        subject
    }

    fn simplify(&mut self, requests: &Requests) {
        let entry = self.program.entry(None).unwrap();
        let inputs = Inputs { signature: &entry.signature, inputs: &entry.inputs, fixed: &[] };
        self.shapes = simplify(&mut self.function, Some(inputs), requests);
        dead::remove_dead_code(&mut self.function, &[]);
    }

    /// The structure of the function, once it is verified and compared with the source.
    fn checked_structure(&self) -> String {
        verify(&self.function, &[]).unwrap();
        let entry = Entry { function: self.function.clone(), ..self.program.entry(None).unwrap().clone() };
        let optimized = Optimized { entry, helpers: Vec::new(), notes: Vec::new() };
        assert_same_meaning(&self.text, &self.program, &optimized, false);
        structure_of(&self.function.body)
    }

    fn count(&self, prim: Prim) -> usize {
        let mut count = 0;
        self.function.body.walk(&mut |stmt| count += usize::from(matches!(stmt.op, Op::Prim(own, _) if own == prim)));
        count
    }
}

/// Holds a pass, which tells whether it changed anything, to the structures before and after it.
#[track_caller]
fn rewrites(body: &str, before: &str, after: &str, pass: impl Fn(&mut Subject) -> bool) -> Subject {
    let mut subject = Subject::new(body);
    assert_eq!(subject.checked_structure(), before);
    assert!(pass(&mut subject));
    subject.checked_structure();
    subject.simplify(&Requests::default());
    assert_eq!(subject.checked_structure(), after);
    assert!(!pass(&mut subject), "it changed the function again");
    subject
}

#[test]
fn inlining_gives_each_call_a_body_of_its_own() {
    let subject = Subject::inlined("[[twice(k), twice(twice(n))]]");
    assert!(!subject.checked_structure().contains("call"));
    assert_eq!(subject.count(Prim::Add), 3);
}

#[test]
fn simplifying_shares_work_and_proves_indices() {
    let mut subject = Subject::inlined("map i in 0..n, j in 0..1 { twice(x[i]) * twice(x[i + 0]) }");
    assert!(subject.checked_structure().contains("map2(? ?)"));
    subject.simplify(&Requests::default());
    assert_eq!(subject.checked_structure(), "map2");
    assert_eq!(subject.count(Prim::Add), 1);
}

#[test]
fn dead_code_takes_state_that_only_feeds_itself_and_leaves_assertions() {
    let mut subject = Subject::inlined(
        "var unused = 1; var s = 0; for i in 0..n { unused *= 3; s ^= i; assert(i < 4, \"short\"); } [[s]]",
    );
    assert_eq!(subject.count(Prim::Mul), 1);
    dead::remove_dead_code(&mut subject.function, &[]);
    assert!(subject.checked_structure().starts_with("loop(assert)"));
    assert_eq!((subject.count(Prim::Mul), subject.count(Prim::Xor)), (0, 1));
}

#[test]
fn nests_merge() {
    let body = "map i in 0..n { let s = x[i]; map j in 0..m { s * a[i, j] } }";
    rewrites(body, "map1(map1)", "map2", |it| merge::merge_nests(&mut it.function));
    assert!(!merge::merge_nests(&mut Subject::new("map i in 0..n { scan(+) j in 0..m { a[i, j] } }").function));
}

#[test]
fn ranges_collapse() {
    let pass = |it: &mut Subject| collapse::collapse_ranges(&mut it.function, it.shapes.clone());
    rewrites("map i in 0..n, j in 0..m { a[i, j] + k }", "map2", "map1", pass);
    assert!(!pass(&mut Subject::new("map j in 0..m, i in 0..n { a[i, j] }")));
}

#[test]
fn loops_become_reduces() {
    let body = "var s = k; for i in 0..n { s = max(s, x[i]); } [[s]]";
    rewrites(body, "loop literal", "reduce1 literal", |it| accumulate::reduce_loops(&mut it.function, &mut Vec::new()));
}

#[test]
fn invariant_reduces_are_hoisted() {
    let body = "map i in 0..n, c in 0..1 { x[i] - reduce(+) j in 0..n { x[j] } }";
    let pass = |it: &mut Subject| invariants::hoist_reduces(&mut it.function, false, &mut Vec::new());
    rewrites(body, "map2(reduce1)", "reduce1 map2", pass);
}

#[test]
fn siblings_join_and_take_their_scalars_along() {
    let body = "let s = reduce(+) i in 0..n { x[i] }; let c = k * k; [[s, reduce(max) i in 0..n { x[i] + c }]]";
    let pass = |it: &mut Subject| fuse::fuse_siblings(&mut it.function, false, true, &mut Vec::new());
    rewrites(body, "reduce1 reduce1 literal", "reduce1 literal", pass);
    assert!(!pass(&mut Subject::new(&body.replace("k * k", "s * s"))));
}

#[test]
fn producers_fuse() {
    let body = "let t = map i in 0..n { x[i] * k + 1 }; [[reduce(+) i in 0..n { t[i] }]]";
    rewrites(body, "map1 reduce1 literal", "reduce1 literal", |it| {
        let decisions = fuse::plan_producers(&it.function, &[], true);
        it.simplify(&decisions.requests);
        !decisions.fused.is_empty()
    });
}

#[test]
fn small_arrays_are_split() {
    let body = "map i in 0..n, c in 0..1 { var v = [1, k, 3]; for j in 0..2 { v[j + 1] = v[j] * x[i]; } v[2] }";
    rewrites(body, "map2(literal loop(update))", "map2", |it| {
        let Some(requests) = unroll::plan_unrolling(&it.function, false) else { return false };
        it.simplify(&requests);
        true
    });
}

#[test]
fn a_size_that_may_fail_is_copied_to_the_host() {
    let body = "map i in 0..n { map j in 0..6 / k { x[i] } }";
    rewrites(body, "map1(map1) dim", "if map1(sizes map1)", |it| sizes::hoist_sizes(&mut it.function).moved);
}

#[test]
fn multiply_adds_are_marked_only_on_the_device() {
    let body = "let s = f32(k) * 3.0 + 1.0; map i in 0..n, j in 0..1 { i64(s - f[i] * f[i]) }";
    let subject = rewrites(body, "map2", "map2", |it| muladd::mark_multiply_adds(&mut it.function, false));
    assert_eq!((subject.count(Prim::MulAdd), subject.count(Prim::Mul)), (1, 1));
}
