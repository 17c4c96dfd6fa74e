//! Finds the scalars that the host will need: sizes, the conditions that it steers by, and what they are computed from.
//!
//! This is a backward slice through arithmetic. With it, loads that the host will wait for go into one run, where they
//! would otherwise be deferred and then fetched with a kernel each. A wrong guess costs time, never a wrong result.

use rustc_hash::FxHashSet;

use crate::ir::{Block, Function, Op, Sink, Stmt, Value};

pub(super) fn of_host(function: &Function) -> FxHashSet<Value> {
    let mut demanded = FxHashSet::default();
    slice(&function.body, &mut demanded);
    demanded
}

/// Adds what the host needs of a block, and says whether the block launches a parallel operation.
fn slice(block: &Block, demanded: &mut FxHashSet<Value>) -> bool {
    let mut launches = false;
    for stmt in block.stmts.iter().rev() {
        match &stmt.op {
            Op::Prim(_, args) if demanded.contains(&stmt.results[0]) => demanded.extend(args),
            Op::Check { .. } => stmt.op.for_each_operand(|operand| _ = demanded.insert(operand)),
            Op::Exit { when, .. } => _ = demanded.insert(*when),
            Op::Reshape { dims, .. } => demanded.extend(dims),
            Op::Parallel(_) => {
                demanded.extend(sizes(stmt));
                launches = true;
            }
            Op::If { condition, then, otherwise } => {
                let then_launches = slice(then, demanded);
                let otherwise_launches = slice(otherwise, demanded);
                if then_launches || otherwise_launches {
                    demanded.insert(*condition);
                    launches = true;
                }
            }
            Op::Loop { range, body, .. } if slice(body, demanded) => {
                demanded.extend(range.iter().flat_map(|range| [range.start, range.end]));
                launches = true;
            }
            _ => {}
        }
    }
    launches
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
