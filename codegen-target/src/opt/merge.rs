//! Merges a perfect nest into one operation: a map whose value is a map or a scan of lines, or a reduce whose value is
//! a like reduce.
//!
//! ```text
//! map i in 0..m { let s = x[i]; map j in 0..n { s * y[j] } }    becomes    map i in 0..m, j in 0..n { x[i] * y[j] }
//! ```
//!
//! The scheduler then has both axes to tile and to spread.

use super::cost::constant_cost;
use super::edit::Constants;
use crate::ir::{Block, Function, Op, Parallel, Sink, Stmt, Value};

/// The most work before the inner operation that is repeated for each of its elements: about a dozen loads.
const MAX_REPEATED_COST: u64 = 40;
/// An access has one bit for each axis, to tell whether it is checked.
const MAX_RANGES: usize = 32;

pub(super) fn merge_nests(function: &mut Function) -> bool {
    let constants = Constants::of(function);
    merge_in(&mut function.body, &constants)
}

fn merge_in(block: &mut Block, constants: &Constants) -> bool {
    let mut changed = false;
    for stmt in &mut block.stmts {
        for inner in stmt.op.blocks_mut() {
            changed |= merge_in(inner, constants);
        }
        if let Op::Parallel(outer) = &mut stmt.op {
            changed |= merge_last(outer, constants, Parallel::scans_lines);
        }
    }
    changed
}

/// Merges the operation that ends a body into the one around it, if it can, and says whether it did. A scan is merged
/// only if it passes `takes_scan`.
pub(super) fn merge_last(outer: &mut Parallel, constants: &Constants, takes_scan: fn(&Parallel) -> bool) -> bool {
    let Some(members) = inner_members(outer, constants, takes_scan) else { return false };
    let Some(Stmt { op: Op::Parallel(inner), label, .. }) = outer.body.stmts.pop() else {
        unreachable!("the body ends with the operation that has those members")
    };
    let Parallel { ranges, body, sink, fused, along, .. } = *inner;
    if let Sink::Scan(_) = sink {
        outer.sink = sink;
        outer.along = outer.ranges.len() + along;
    }
    outer.fused.push(label);
    outer.fused.extend(fused);
    outer.ranges.extend(ranges);
    outer.body.params.extend(body.params);
    outer.body.stmts.extend(body.stmts);
    outer.body.results = members.iter().map(|&member| body.results[member]).collect();
    true
}

/// If the operation that ends the body can be merged: which of its members each of the outer one's is.
fn inner_members(outer: &Parallel, constants: &Constants, takes_scan: fn(&Parallel) -> bool) -> Option<Vec<usize>> {
    let (last, before) = outer.body.stmts.split_last()?;
    let inner = last.op.as_parallel()?;
    let position_in_last = |given: &Value| last.results.iter().position(|result| result == given);
    let members: Vec<usize> = outer.body.results.iter().map(position_in_last).collect::<Option<_>>()?;
    let is_inside =
        |value| outer.body.params.contains(&value) || before.iter().any(|stmt| stmt.results.contains(&value));
    // A scan's operator moves out of the body.
    let can_take_scan = || {
        let operator = inner.sink.combiner().filter(|_| outer.sink == Sink::Map && takes_scan(inner))?;
        let mut inputs = operator.neutral.iter().copied().chain(operator.block.free_values());
        Some(outer.body.results == last.results && !inputs.any(is_inside))
    };
    let can_merge = can_take_scan().unwrap_or_else(|| are_alike(outer, inner, &members, constants))
        && before.iter().all(|stmt| matches!(stmt.op, Op::Prim(..) | Op::Load(_)))
        && constant_cost(before, constants)? <= MAX_REPEATED_COST
        && !inner.ranges.iter().any(|range| is_inside(range.start) || is_inside(range.end))
        && outer.ranges.len() + inner.ranges.len() <= MAX_RANGES;
    can_merge.then_some(members)
}

fn are_alike(outer: &Parallel, inner: &Parallel, members: &[usize], constants: &Constants) -> bool {
    match (&outer.sink, &inner.sink) {
        (Sink::Map, Sink::Map) => true,
        (Sink::Reduce(outer_operator), Sink::Reduce(inner_operator)) => {
            // A short inner range is better unrolled than divided out of one index.
            if constants.count(&inner.ranges).is_some() && constants.count(&outer.ranges).is_none() {
                return false;
            }
            let agrees = |(own, &member): (usize, &usize)| {
                outer_operator.primitive(own).is_some_and(|prim| inner_operator.primitive(member) == Some(prim))
                    && outer_operator.neutral[own] == inner_operator.neutral[member]
            };
            members.iter().enumerate().all(agrees) && !inner_operator.block.any(&|op| !matches!(op, Op::Prim(..)))
        }
        _ => false,
    }
}
