//! Moves values next to their first use.
//!
//! The unrolled instances of a body are built one operation at a time, which keeps a value of each instance alive at
//! once. A register tile has no registers to spare for that, and compilers mostly keep the order that they are given.
//!
//! ```text
//! a0 = x[0]; a1 = x[1];                   a0 = x[0]; s0 += a0 * b;
//! s0 += a0 * b; s1 += a1 * b;    becomes  a1 = x[1]; s1 += a1 * b;
//! ```

use super::{Builder, Fragment, State};
use crate::kernel::{Binding, Id, KernelIr, Node, Stmt};

impl Builder {
    /// Reorders a fragment so that each value that depends only on its operands is computed when first needed.
    pub fn order_by_demand(&self, fragment: &mut Fragment) {
        let state = &*self.state.borrow();
        let ir = &state.ir;
        let mut order = Order { state, ir, postponed_in: vec![None; ir.values.len()], blocks: Vec::new() };
        order.reorder(&mut fragment.stmts);
    }
}

fn is_movable(state: &State, id: Id) -> bool {
    let definition = &state.ir[id];
    match &definition.node {
        // A load is numbered only if its memory does not change in its scope.
        load @ Node::Load(_) => state.numbered.contains_key(&(load.clone(), definition.ty)),
        node => matches!(node, Node::Prim(..) | Node::Pack(_)),
    }
}

struct Order<'a> {
    state: &'a State,
    ir: &'a KernelIr,
    /// For each value that waits for its first use, the depth of the block that it belongs to.
    postponed_in: Vec<Option<usize>>,
    /// The new statements of each open block, outermost first.
    blocks: Vec<Vec<Stmt>>,
}

impl Order<'_> {
    fn reorder(&mut self, block: &mut Vec<Stmt>) {
        let ir = self.ir;
        let depth = self.blocks.len();
        self.blocks.push(Vec::with_capacity(block.len()));
        for mut stmt in std::mem::take(block) {
            if let Stmt::Let(id) = stmt
                && is_movable(self.state, id)
            {
                self.postponed_in[id.position()] = Some(depth);
                continue;
            }
            if let Some(id) = stmt.computed() {
                ir[id].node.for_each_operand(|operand| self.demand(operand));
            }
            stmt.for_each_use(|used| {
                if let Binding::Value(id) = used {
                    self.demand(id);
                }
            });
            // What the inner blocks demand of this one comes before the whole statement.
            for inner in stmt.blocks_mut() {
                self.reorder(inner);
            }
            self.blocks[depth].push(stmt);
        }
        *block = self.blocks.pop().expect("this block is the innermost");
    }

    /// Appends whatever has been postponed of a value and its operands, each to its own block.
    fn demand(&mut self, id: Id) {
        let definition = &self.ir[id];
        let depth = self.postponed_in[id.position()].take();
        if depth.is_some() || definition.is_inline {
            definition.node.for_each_operand(|operand| self.demand(operand));
        }
        if let Some(depth) = depth {
            self.blocks[depth].push(Stmt::Let(id));
        }
    }
}
