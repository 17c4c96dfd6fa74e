//! Takes a long `reduce` out of the body of another operation, on a device with a watchdog.
//!
//! Only a `map` or `scatter` can split the ranges in its body. Any other operation leaves them to one work-item,
//! as a sum over a few long rows of each row's maximum would. Where the sizes make that long, a `map` computes the
//! body's values first, and the operation loads them:
//!
//! ```text
//! reduce(+) r in a..b { body(r) }     becomes     let values = map j in 0..b - a { body(a + j) };
//!                                                 reduce(+) r in a..b { values[r - a] }
//! ```

use rustc_hash::FxHashMap;

use super::{Host, Lowered};
use crate::ScalarType::I64;
use crate::analysis::Facts;
use crate::host_ir::{Branch, BranchCause, Expr, Step};
use crate::ir::{Access, Block, Function, Op, Parallel, Range, Sink, Stmt, Type, Value};
use crate::schedule::is_worth_splitting;
use crate::spec::{KernelSpec, Location};
use crate::{Origin, Prim};

/// The operations that can be unfused, by their first index.
pub(super) type Unfusings = FxHashMap<Value, Unfused>;

pub(super) struct Unfused {
    /// The operation's own ranges, and the reductions directly in its body.
    ranges: Vec<Range>,
    reductions: Vec<Stmt>,
    /// The `map`. The host defines the bounds of its ranges.
    producer: Stmt,
    /// The operation, with a body that only loads.
    consumer: Stmt,
}

fn is_reduce(stmt: &Stmt) -> bool {
    stmt.op.as_parallel().is_some_and(|parallel| matches!(parallel.sink, Sink::Reduce(_)))
}

fn parallel_of(stmt: &Stmt) -> &Parallel {
    stmt.op.as_parallel().expect("it was made as a parallel operation")
}

/// Finds the operations outside any body that have a `reduce` directly in theirs.
pub(super) fn find_unfusings(function: &mut Function) -> Unfusings {
    let body = std::mem::take(&mut function.body);
    let mut found = Unfusings::default();
    find_in(&body, function, &mut found);
    function.body = body;
    found
}

fn find_in(block: &Block, function: &mut Function, found: &mut Unfusings) {
    for stmt in &block.stmts {
        let Op::Parallel(parallel) = &stmt.op else {
            stmt.op.blocks().for_each(|block| find_in(block, function, found));
            continue;
        };
        let splits_itself = matches!(parallel.sink, Sink::Map | Sink::Pack { .. } | Sink::Scatter { .. });
        if !splits_itself && parallel.body.stmts.iter().any(is_reduce) {
            found.insert(parallel.body.params[0], unfuse(function, stmt, parallel));
        }
    }
}

fn statement(results: Vec<Value>, op: Op, origin: &Origin) -> Stmt {
    Stmt::new(results, op, origin)
}

fn unfuse(function: &mut Function, stmt: &Stmt, parallel: &Parallel) -> Unfused {
    let Parallel { ranges, body, sink, .. } = parallel;
    let origin = &stmt.origin;
    let mut computing = Block { results: body.results.clone(), ..Block::default() };
    let mut loading = Block { params: body.params.clone(), ..Block::default() };
    let mut counted = Vec::new();
    let mut places = Vec::new();
    for (&index, range) in body.params.iter().zip(ranges) {
        let [number, place, start, end] = std::array::from_fn(|_| function.new_value(I64));
        computing.params.push(number);
        computing.stmts.push(statement(vec![index], Op::Prim(Prim::Add, vec![range.start, number]), origin));
        loading.stmts.push(statement(vec![place], Op::Prim(Prim::Sub, vec![index, range.start]), origin));
        counted.push(Range { start, end });
        places.push(place);
    }
    computing.stmts.extend(body.stmts.iter().cloned());
    let mut arrays = Vec::new();
    for &value in &body.results {
        let scalar = function.type_of(value).scalar;
        let array = function.new_value(Type { scalar, rank: ranges.len() as u8 });
        let loaded = function.new_value(scalar);
        let access = Access { array, indices: places.clone(), checked: 0, name: "values".into() };
        loading.stmts.push(statement(vec![loaded], Op::Load(access), origin));
        loading.results.push(loaded);
        arrays.push(array);
    }
    let map = Parallel::new(counted, computing, Sink::Map);
    let consumer = Parallel::new(ranges.clone(), loading, sink.clone());
    Unfused {
        ranges: ranges.clone(),
        reductions: body.stmts.iter().filter(|stmt| is_reduce(stmt)).cloned().collect(),
        producer: statement(arrays, Op::Parallel(Box::new(map)), origin),
        consumer: statement(stmt.results.clone(), Op::Parallel(Box::new(consumer)), origin),
    }
}

impl Unfused {
    /// When it is needed, and the lengths of the operation's ranges, if the host knows enough to tell.
    fn condition(&self, facts: &Facts<'_>) -> Option<(Expr, Vec<Expr>)> {
        let counts_of = |ranges: &[Range]| ranges.iter().map(|&range| facts.count(range)).collect::<Option<Vec<_>>>();
        let counts = counts_of(&self.ranges)?;
        let mut length = Expr::from(0u32);
        for reduction in &self.reductions {
            length = length.max(Expr::product(counts_of(&parallel_of(reduction).ranges)?));
        }
        let steps = facts.work(&self.reductions).steps;
        Some((is_worth_splitting(&Expr::product(&counts), &length, &steps)?, counts))
    }
}

impl<'a> Host<'a> {
    /// Launches an operation's spec, or where its elements would be long, the two halves.
    pub(super) fn launch_or_unfuse(&mut self, spec: KernelSpec) -> Lowered {
        let first_index = match &spec.stage().body[..] {
            [only] if spec.stage().axes.is_empty() && is_reduce(only) => parallel_of(only).body.params.first(),
            _ => spec.stage().axes.first().map(|axis| &axis.0),
        };
        let Some(unfused) = first_index.and_then(|index| self.unfusings.get(index)) else { return self.launch(spec) };
        let Some((is_long, counts)) = unfused.condition(&Facts::of_spec(&spec)) else { return self.launch(spec) };
        let (axes, sink, outputs) =
            (spec.stage().axes.clone(), spec.stage().sink.clone(), spec.stage().outputs.clone());
        let fused = self.nested(|host| host.launch(spec))?;
        let outer = self.sharing_number.replace(0);
        let apart = self.nested(|host| {
            let producer = parallel_of(&unfused.producer);
            for (range, count) in producer.ranges.iter().zip(counts) {
                let count = host.bind(count);
                host.define(range.start, Location::Host(0u32.into()));
                host.define(range.end, Location::Host(count));
            }
            host.parallel(&unfused.producer, producer, &[])?;
            let stmt = &unfused.consumer;
            let consumer = parallel_of(stmt);
            let (body, results) = match is_reduce(stmt) {
                true => (std::slice::from_ref(stmt), &stmt.results),
                false => (&consumer.body.stmts[..], &consumer.body.results),
            };
            let mut spec = host.form(consumer.sink.name(), &stmt.origin, stmt.inputs(), body, results.clone());
            let stage = spec.stage_mut();
            (stage.axes, stage.sink, stage.outputs) = (axes, sink, outputs);
            host.launch(spec)?;
            host.release(&unfused.producer.results);
            Ok(())
        });
        self.sharing_number = outer;
        let origin = unfused.consumer.origin.clone();
        let cause = BranchCause::Watchdog;
        self.steps.push(Step::If(Branch { origin, cause, condition: is_long, then: apart?, otherwise: fused }));
        Ok(())
    }
}
