//! Makes one launch of a map and a `reduce` of what it has just computed.
//!
//! The map is needed in memory, or the optimizer would have fused it away. But its elements need not be read back:
//!
//! ```text
//! let r = map i in 0..n { r[i] - alpha * q[i] };      becomes      let (rr, r) = reduce(+) i in 0..n {
//! let rr = reduce(+) i in 0..n { r[i] * r[i] };                        let new = r[i] - alpha * q[i];
//!                                                                      (new * new, new)      // Summed, and stored.
//!                                                                  };
//! ```
//!
//! That is a `reduce` which [stores](Parallel::stores). It has the name and the schedules of any flat `reduce`, which
//! visit each element once, and group the operands the same way on every run.

use rustc_hash::FxHashSet;

use super::push;
use crate::Prim;
use crate::ScalarType::I64;
use crate::ir::{Block, Function, Op, Parallel, Renaming, Sink, Stmt, Value, backward_slice, rename};

/// How many statements before a `reduce` its map may stand. It keeps the time of the pass linear.
const MAX_DISTANCE: usize = 48;
/// A longer body, as of a wide stencil, gains more from a map's tiles, whose elements share their loads.
const MAX_STATEMENTS: usize = 160;
/// Devices allow 1024 bytes of arguments.
const MAX_INPUTS: usize = 48;

/// Operations with `pinned` names keep launches of their own.
pub(super) fn reduce_while_storing(block: &mut Block, function: &mut Function, pinned: &[&str]) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        if stmt.op.as_parallel().is_none() {
            for inner in stmt.op.blocks_mut() {
                reduce_while_storing(inner, function, pinned);
            }
        }
        match Pair::find(&block.stmts, &stmt, pinned) {
            Some(pair) => pair.join(&mut block.stmts, stmt, function),
            None => block.stmts.push(stmt),
        }
    }
}

/// A map that a `reduce` can join.
struct Pair {
    /// The map's position in the block.
    position: usize,
    /// The arrays that the `reduce` loads, each with the value that the map's body gives for it.
    elements: Renaming,
    /// The results of later statements that the `reduce` needs, and that so move before the map.
    hoisted: FxHashSet<Value>,
}

impl Pair {
    fn find(earlier: &[Stmt], stmt: &Stmt, pinned: &[&str]) -> Option<Self> {
        let reduce = stmt.op.as_parallel().filter(|_| stmt.op.is_reduce())?;
        // The lanes of an ordered reduction are far apart, and so would their stores be.
        if !reduce.sink.combiner()?.commutative || reduce.ranges.is_empty() || !is_plain(reduce) {
            return None;
        }
        let window = earlier.len().saturating_sub(MAX_DISTANCE);
        let needed = backward_slice(&earlier[window..], stmt.inputs());
        let producer = *needed.iter().rfind(|other| !can_move_up(&other.op))?;
        let map = producer.op.as_parallel().filter(|map| map.sink == Sink::Map && is_plain(map))?;
        let position = earlier.iter().rposition(|other| std::ptr::eq(other, producer))?;
        let between = &earlier[position + 1..];
        let is_pinned = |stmt: &Stmt| pinned.contains(&stmt.label.to_string().as_str());
        let inputs: FxHashSet<Value> = producer.inputs().into_iter().chain(stmt.inputs()).collect();
        // The loads of the `reduce` may have been proved from these.
        let guards = |other: &Stmt| matches!(other.op, Op::Exit { .. } | Op::Check { .. });
        if between.iter().any(guards) || is_pinned(producer) || inputs.len() + producer.results.len() > MAX_INPUTS {
            return None;
        }

        let elements = elements_by_array(producer, map, between, reduce);
        let others = stmt.inputs().into_iter().filter(|input| !elements.contains_key(input));
        let others: Vec<Value> = others.collect();
        let moved = backward_slice(between, others.iter().copied());
        let mut still_needed = moved.iter().flat_map(|other| other.inputs()).chain(others);
        let operator_inputs = reduce.sink.combiner()?.block.free_values();
        let can_join = !still_needed.any(|value| producer.results.contains(&value))
            && !operator_inputs.iter().any(|value| elements.contains_key(value))
            && reduce.body.reads_only_own_elements(|array| elements.contains_key(array));
        let hoisted = moved.iter().flat_map(|other| &other.results).copied().collect();
        can_join.then_some(Self { position, elements, hoisted })
    }

    fn join(self, stmts: &mut Vec<Stmt>, mut stmt: Stmt, function: &mut Function) {
        let is_hoisted = |other: &Stmt| other.results.iter().any(|result| self.hoisted.contains(result));
        let (before, after): (Vec<Stmt>, Vec<Stmt>) = stmts.drain(self.position + 1..).partition(is_hoisted);
        let producer = stmts.pop().expect("the map stands there");
        let (Op::Parallel(map), Op::Parallel(reduce)) = (producer.op, &mut stmt.op) else {
            unreachable!("both are parallel operations")
        };
        let Parallel { ranges, mut body, fused, .. } = *map;

        let mut indices = body.params.clone();
        if reduce.ranges != ranges {
            let mut position = indices[0];
            for (&index, range) in indices.iter().zip(&ranges).skip(1) {
                let mut compute = |prim, args| push(&mut body.stmts, function, I64, Op::Prim(prim, args), &stmt.origin);
                let row_start = compute(Prim::Mul, vec![position, range.end]);
                position = compute(Prim::Add, vec![row_start, index]);
            }
            indices = vec![position];
        }
        let mut reading = std::mem::take(&mut reduce.body);
        let mut renaming: Renaming = reading.params.drain(..).zip(indices).collect();
        reading.forward_loads(&self.elements, &mut renaming);
        rename(&mut reading, &renaming);
        body.stmts.extend(reading.stmts);
        body.results.splice(..0, reading.results);

        reduce.ranges = ranges;
        reduce.body = body;
        reduce.fused.push(producer.label);
        reduce.fused.extend(fused);
        stmt.results.extend(producer.results);
        stmts.extend(before.into_iter().chain([stmt]).chain(after));
    }
}

/// The arrays whose elements at the indices of the `reduce` are those that the map's body gives.
///
/// Where the ranges differ, those are the flat forms of the map's results that the `reduce` runs through from end to end.
fn elements_by_array(producer: &Stmt, map: &Parallel, between: &[Stmt], reduce: &Parallel) -> Renaming {
    let own: Renaming = producer.results.iter().copied().zip(map.body.results.iter().copied()).collect();
    if reduce.ranges == map.ranges {
        return own;
    }
    let mut flat = Renaming::default();
    for other in between {
        if let (Op::Reshape { array, dims }, [range]) = (&other.op, &reduce.ranges[..])
            && *dims == [range.end]
            && let Some(&element) = own.get(array)
        {
            flat.insert(other.results[0], element);
        }
    }
    flat
}

/// Whether an operation costs next to nothing and cannot fail.
fn can_move_up(op: &Op) -> bool {
    match op {
        Op::Prim(prim, _) => !matches!(prim, Prim::Div | Prim::Rem),
        _ => matches!(op, Op::Const(_) | Op::Reshape { .. } | Op::Dim { .. }),
    }
}

/// Whether a body is short scalar code that runs along the rows of what it loads, so that no tile would serve it better.
fn is_plain(parallel: &Parallel) -> bool {
    let body = &parallel.body;
    let mut statements = 0;
    let mut is_plain = !body.params.is_empty();
    body.walk(&mut |stmt| {
        statements += 1;
        is_plain &= match &stmt.op {
            Op::Load(access) => {
                let (_, outer) = access.indices.split_last().expect("an array has an axis");
                body.params.len() < 2 || !outer.iter().any(|index| Some(index) == body.params.last())
            }
            op => matches!(op, Op::Prim(..) | Op::If { .. } | Op::Check { .. }),
        };
    });
    is_plain && statements <= MAX_STATEMENTS
}
