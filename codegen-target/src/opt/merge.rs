//! Makes one operation of a map whose value is a map, and of a reduce whose value is a like reduce.

use super::cost::op_cost;
use super::edit::Constants;
use crate::ir::{Block, Function, Op, Parallel, Sink, Stmt};

/// The most work before the inner operation that is repeated for each of its elements.
const MAX_REPEATED_COST: u64 = 40;
const MAX_RANGES: usize = 32;

pub(super) fn merge_nests(function: &mut Function) -> bool {
    let constants = Constants::of(function);
    merge_in(&mut function.body, &constants)
}

fn merge_in(block: &mut Block, constants: &Constants) -> bool {
    let mut changed = false;
    for stmt in &mut block.stmts {
        stmt.op.blocks_mut().for_each(|inner| changed |= merge_in(inner, constants));
        if let Op::Parallel(outer) = &mut stmt.op
            && let Some(members) = inner_members(outer, constants)
            && let Some(Stmt { op: Op::Parallel(inner), label, .. }) = outer.body.stmts.pop()
        {
            let Parallel { ranges, body, fused, .. } = *inner;
            outer.fused.push(label);
            outer.fused.extend(fused);
            outer.ranges.extend(ranges);
            outer.body.params.extend(body.params);
            outer.body.stmts.extend(body.stmts);
            outer.body.results = members.iter().map(|&member| body.results[member]).collect();
            changed = true;
        }
    }
    changed
}

/// If the operation that ends the body can be merged: which of its members each of the outer one's is.
fn inner_members(outer: &Parallel, constants: &Constants) -> Option<Vec<usize>> {
    let (last, before) = outer.body.stmts.split_last()?;
    let inner = last.op.as_parallel()?;
    let members = outer.body.results.iter().map(|given| last.results.iter().position(|result| result == given));
    let members: Vec<_> = members.collect::<Option<_>>()?;
    let is_alike = match (&outer.sink, &inner.sink) {
        (Sink::Map, Sink::Map) => true,
        // A short inner range is better unrolled than divided out of one index.
        (Sink::Reduce(_), _)
            if constants.count(&inner.ranges).is_some() && constants.count(&outer.ranges).is_none() =>
        {
            false
        }
        (Sink::Reduce(a), Sink::Reduce(b)) => {
            members.iter().enumerate().all(|(k, &member)| {
                a.primitive(k).is_some() && a.primitive(k) == b.primitive(member) && a.neutral[k] == b.neutral[member]
            }) && !b.block.any(&|op| !matches!(op, Op::Prim(..)))
        }
        _ => false,
    };
    let scalar_cost =
        |stmt: &Stmt| matches!(stmt.op, Op::Prim(..) | Op::Load(_)).then(|| op_cost(&stmt.op, constants))?;
    let is_cheap = before.iter().map(scalar_cost).sum::<Option<u64>>()? <= MAX_REPEATED_COST;
    let is_inside =
        |value| outer.body.params.contains(&value) || before.iter().any(|stmt| stmt.results.contains(&value));
    let is_rectangular = !inner.ranges.iter().any(|range| is_inside(range.start) || is_inside(range.end));
    (is_alike && is_cheap && is_rectangular && outer.ranges.len() + inner.ranges.len() <= MAX_RANGES).then_some(members)
}
