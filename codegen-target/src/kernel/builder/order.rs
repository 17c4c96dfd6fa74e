//! Moves values next to their first use.
//!
//! The unrolled instances of a body are built one operation at a time, which keeps a value of each instance alive at
//! once. A register tile has no registers to spare for that, and compilers mostly keep the order that they are given.
//!
//! ```text
//! a0 = x[0]; a1 = x[1];                   a0 = x[0]; s0 += a0 * b;
//! s0 += a0 * b; s1 += a1 * b;    becomes  a1 = x[1]; s1 += a1 * b;
//! ```

use rustc_hash::FxHashSet;

use super::{Builder, Fragment};
use crate::kernel::{Binding, Id, KernelIr, Node, Stmt, walk};

impl Builder {
    /// Reorders a fragment so that each value that depends only on its operands is computed when first needed.
    pub fn order_by_demand(&self, fragment: &mut Fragment) {
        reorder(&self.state.borrow().ir, &mut fragment.stmts);
    }
}

fn is_movable(ir: &KernelIr, id: Id) -> bool {
    match &ir[id].node {
        Node::Load(place) => !ir[place.buffer].writable,
        node => matches!(node, Node::Prim(..) | Node::Pack(_)),
    }
}

fn reorder(ir: &KernelIr, block: &mut Vec<Stmt>) {
    let mut postponed = FxHashSet::default();
    for mut stmt in std::mem::take(block) {
        if let Stmt::Let(id) = stmt
            && is_movable(ir, id)
        {
            postponed.insert(id);
            continue;
        }
        walk(std::slice::from_ref(&stmt), &mut |user| {
            if let Some(id) = user.computed() {
                ir[id].node.for_each_operand(|operand| demand(ir, operand, &mut postponed, block));
            }
            user.for_each_use(|used| {
                if let Binding::Value(id) = used {
                    demand(ir, id, &mut postponed, block);
                }
            });
        });
        for inner in stmt.blocks_mut() {
            reorder(ir, inner);
        }
        block.push(stmt);
    }
}

/// Appends to the block whatever has been postponed of a value and its operands.
fn demand(ir: &KernelIr, id: Id, postponed: &mut FxHashSet<Id>, block: &mut Vec<Stmt>) {
    let was_postponed = postponed.remove(&id);
    if was_postponed || ir[id].is_inline {
        ir[id].node.for_each_operand(|operand| demand(ir, operand, postponed, block));
    }
    if was_postponed {
        block.push(Stmt::Let(id));
    }
}
