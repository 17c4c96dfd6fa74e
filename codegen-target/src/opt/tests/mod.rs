//! Each program is evaluated before and after the passes, and its optimized form is held to their guarantees.

mod fusion;
mod generated;
mod jumps;
mod limits;
mod merged_checks;
mod passes;
mod ranges;
mod regions;
mod rewrites;
mod rows;
mod sparse;
mod steps;
mod views;

use crate::eval::evaluate;
use crate::ir::FaultKind;
use crate::ir::{Block, Dimension, Element, Failure, Op, Port, Scalar, ScalarType};
use crate::opt::{Optimized, optimize};
use crate::{EvalError, HostArray, HostValue, Program};

/// A small seeded generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % limit
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize].clone()
    }
}

/// Small whole numbers, so that sums of floats are exact in any order.
fn arguments(params: &[Port], random: &mut Random) -> Vec<HostValue> {
    let mut sizes = std::collections::HashMap::new();
    let usual = random.below(6);
    for size in params.iter().flat_map(|port| &port.shape) {
        if let Dimension::Named(name) = size {
            sizes.entry(name.as_str()).or_insert_with(|| if random.below(2) == 0 { usual } else { random.below(7) });
        }
    }
    let least = -i128::from(random.below(3) == 0);
    let argument = |port: &Port| {
        let mut number = |of| Scalar::from_integer(of, least + i128::from(random.below(5)));
        let size = |size: &Dimension| size.evaluate(&|name| Some(sizes[name] as i64)).unwrap();
        let shape: Vec<_> = port.shape.iter().map(size).collect();
        let count = shape.iter().product::<usize>();
        match &port.element {
            Element::Scalar(of) if port.is_scalar() => {
                sizes.get(&*port.name).map_or(number(*of), |&size| (size as i64).into()).into()
            }
            Element::Scalar(of) => {
                HostArray::from_scalars(*of, &shape, (0..count).map(|_| number(*of))).unwrap().into()
            }
            record => {
                let bytes = (0..count * record.bytes()).map(|_| number(ScalarType::U8).bits() as u8 & 3).collect();
                HostArray::new(record.clone(), shape, bytes).unwrap().into()
            }
        }
    };
    params.iter().map(argument).collect()
}

fn agree(a: &HostValue, b: &HostValue) -> bool {
    let scalars = |value: &HostValue| {
        Some(
            value
                .as_scalar()
                .into_iter()
                .chain(value.as_array().and_then(HostArray::scalars).into_iter().flatten())
                .collect::<Vec<_>>(),
        )
        .filter(|all| !all.is_empty())
    };
    let is_near = |(a, b): (Scalar, Scalar)| {
        let (x, y) = (a.to_float(), b.to_float());
        a == b || (a.scalar_type().is_float() && (x == y || (x.is_nan() && y.is_nan())))
    };
    a == b
        || (a.shape() == b.shape()
            && scalars(a).zip(scalars(b)).is_some_and(|(a, b)| a.into_iter().zip(b).all(is_near)))
}

/// Removes the checks that a device makes, since it goes on after them.
fn ignore_device_checks(block: &mut Block, on_device: bool) {
    block.stmts.retain(|stmt| !on_device || !matches!(stmt.op, Op::Check { .. }));
    for stmt in &mut block.stmts {
        let is_inside = on_device || stmt.op.as_parallel().is_some();
        stmt.op.blocks_mut().for_each(|inner| ignore_device_checks(inner, is_inside));
    }
}

/// Optimizes a program and compares it with the original on several inputs. If `may_drop_failures`, only assertions
/// must fail where the original does: the program has values that are not used.
pub fn compare(text: &str, may_drop_failures: bool) -> Optimized {
    let program = Program::parse(text).unwrap_or_else(|error| panic!("{error}"));
    let entry = program.entry(None).unwrap();
    let optimized = optimize(program.module(), entry, &[]).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_same_meaning(text, &program, &optimized, may_drop_failures);
    optimized
}

fn assert_same_meaning(text: &str, program: &Program, optimized: &Optimized, may_drop_failures: bool) {
    let entry = program.entry(None).unwrap();
    let context = || format!("{text}\n{}", optimized.entry.function);
    let mut reckless = optimized.entry.clone();
    ignore_device_checks(&mut reckless.function.body, false);
    let mut random = Random(text.len() as u64);
    for _ in 0..24 {
        let args = arguments(&entry.signature.params, &mut random);
        let before = evaluate(&program.module().helpers, entry, &args);
        let [after, _] = [&optimized.entry, &reckless].map(|entry| {
            let outcome = evaluate(&optimized.helpers, entry, &args);
            if let Err(EvalError::Fault(fault)) = &outcome {
                let is_unchecked = matches!(&fault.site.kind, FaultKind::Bounds { array, .. } if array.is_empty());
                assert!(!is_unchecked, "an unchecked access: {fault}\n{args:?}\n{}", context());
            }
            outcome
        });
        let is_right = match (&before, &after) {
            (Ok(before), Ok(after)) => before.iter().zip(after).all(|(a, b)| agree(a, b)),
            (Err(EvalError::Fault(fault)), Ok(_)) => {
                may_drop_failures && !matches!(fault.site.kind, FaultKind::Assertion(_))
            }
            (before, after) => before.is_err() && after.is_err(),
        };
        assert!(is_right, "{args:?}\ngives {before:?}\nbut then {after:?}\n{}", context());
    }
}

/// The structure of the optimized entry: its operations with their numbers of ranges, branches, loops, calls, stored
/// literals, sizes from data and checks (`?` for each checked index).
pub fn structure(text: &str) -> String {
    structure_of(&compare(text, false).entry.function.body)
}

fn structure_of(body: &Block) -> String {
    fn describe(block: &Block) -> String {
        let item = |stmt: &crate::ir::Stmt| {
            let name = match &stmt.op {
                Op::Load(access) => "?".repeat(access.checked.count_ones() as usize),
                Op::Update(access, _) => format!("update{}", "?".repeat(access.checked.count_ones() as usize)),
                Op::Check { failure: Failure::Assertion(_), .. } => "assert".into(),
                Op::Check { failure: Failure::Sizes { .. }, .. } => "sizes".into(),
                Op::Check { .. } => "bounds".into(),
                Op::Parallel(parallel) => format!("{}{}", parallel.sink.name(), parallel.ranges.len()),
                Op::Dim { .. } => "dim".into(),
                Op::Literal { .. } => "literal".into(),
                Op::Call { .. } => "call".into(),
                Op::If { .. } => "if".into(),
                Op::Loop { .. } => "loop".into(),
                _ => String::new(),
            };
            let inside = join(stmt.op.blocks().map(describe));
            if inside.is_empty() { name } else { format!("{name}({inside})") }
        };
        join(block.stmts.iter().map(item))
    }
    fn join(items: impl Iterator<Item = String>) -> String {
        items.filter(|item| !item.is_empty()).collect::<Vec<_>>().join(" ")
    }
    describe(body)
}

/// Holds the body of an entry with these parameters and results to a structure.
#[track_caller]
pub fn expect(signature: &str, cases: &[(&str, &str)]) {
    let found = |&(body, expected): &(&str, &str)| {
        let found = structure(&format!("{signature} {{ {body} }}"));
        (found != expected).then(|| format!("{body}\n  expected {expected}\n  found    {found}\n"))
    };
    let wrong: String = cases.iter().filter_map(found).collect();
    assert!(wrong.is_empty(), "{wrong}");
}
