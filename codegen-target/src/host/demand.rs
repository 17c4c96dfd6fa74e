//! Finds the scalars that the host will need: sizes, what it steers by and carries, and what those are computed from.
//!
//! This is a backward slice through arithmetic. With it, loads that the host will wait for go into one run, where they
//! would otherwise be deferred and then fetched with a kernel each. A wrong guess costs time, never a wrong result.

use rustc_hash::FxHashSet;

use crate::ir::{Block, Function, Op, Sink, Stmt, Value};

pub(super) fn of_host(function: &Function) -> FxHashSet<Value> {
    let mut demanded = FxHashSet::default();
    slice(function.body.stmts.iter(), &mut demanded);
    demanded
}

/// What the host needs of a loop's body for anything but the loop's own exits.
pub(super) fn beside_exits(body: &Block) -> FxHashSet<Value> {
    let mut demanded = FxHashSet::default();
    slice(body.stmts.iter().filter(|stmt| !matches!(stmt.op, Op::Exit { .. })), &mut demanded);
    demanded
}

/// Adds what the host needs of some statements, given what it needs of the code after them.
fn slice<'a>(stmts: impl DoubleEndedIterator<Item = &'a Stmt>, demanded: &mut FxHashSet<Value>) {
    let launches = |block: &Block| block.any(&|op| matches!(op, Op::Parallel(_)));
    for stmt in stmts.rev() {
        match &stmt.op {
            Op::Prim(_, args) if demanded.contains(&stmt.results[0]) => demanded.extend(args),
            Op::Reshape { dims, .. } => demanded.extend(dims),
            Op::Parallel(_) => demanded.extend(sizes(stmt)),
            Op::Check { .. } | Op::Exit { .. } | Op::Pays { .. } => {
                stmt.op.for_each_operand(|operand| _ = demanded.insert(operand))
            }
            // The host steers it, and keeps the scalars that it gives or carries.
            Op::If { .. } | Op::Loop { .. } if stmt.op.blocks().any(launches) => {
                stmt.op.for_each_operand(|operand| _ = demanded.insert(operand));
                for inner in stmt.op.blocks() {
                    demanded.extend(&inner.results);
                    slice(inner.stmts.iter(), demanded);
                }
            }
            _ => {}
        }
    }
}

/// The sizes that the host must know to launch a statement: its own ranges, and those of the arrays made inside it.
pub(super) fn sizes(stmt: &Stmt) -> Vec<Value> {
    let mut sizes = Vec::new();
    if let Op::Parallel(parallel) = &stmt.op {
        sizes.extend(parallel.ranges.iter().map(|range| range.end));
        if let Sink::Hist { bins, .. } = parallel.sink {
            sizes.push(bins);
        }
    }
    for block in stmt.op.blocks() {
        block.walk(&mut |inner| match &inner.op {
            Op::Parallel(parallel) if !matches!(parallel.sink, Sink::Reduce(_)) => {
                sizes.extend(parallel.ranges.iter().map(|range| range.end));
            }
            Op::Reshape { dims, .. } => sizes.extend(dims),
            _ => {}
        });
    }
    sizes
}
