//! Moves values next to their first use.
//!
//! Unrolled of a body are built one operation at a time, which keeps a value of each alive at once. A register tile has
//! no registers for that, and compilers mostly keep the order that they are given.

use rustc_hash::FxHashSet;

use super::build::State;
use super::{Builder, Fragment, Id, Node, Stmt};

impl Builder {
    /// Reorders a fragment so that each value that depends only on its operands is computed when first needed.
    pub fn order_by_demand(&self, fragment: &mut Fragment) {
        reorder(&self.state.borrow(), &mut fragment.stmts);
    }
}

fn is_movable(state: &State, id: Id) -> bool {
    match &state.definition(id).node {
        Node::Load(place) => !state.buffers[place.buffer.0 as usize].writable,
        node => matches!(node, Node::Prim(..) | Node::Pack(_)),
    }
}

fn reorder(state: &State, stmts: &mut Vec<Stmt>) {
    let mut waiting = FxHashSet::default();
    for mut stmt in std::mem::take(stmts) {
        if let Stmt::Let(id) = stmt
            && is_movable(state, id)
        {
            waiting.insert(id);
            continue;
        }
        for_each_use(state, &mut stmt, &mut |id| demand(state, id, &mut waiting, stmts));
        stmt.blocks_mut().for_each(|block| reorder(state, block));
        stmts.push(stmt);
    }
}

fn for_each_use(state: &State, stmt: &mut Stmt, visit: &mut dyn FnMut(Id)) {
    match stmt {
        Stmt::Let(id) | Stmt::Effect(id) => state.definition(*id).node.for_each_operand(&mut *visit),
        _ => stmt.for_each_operand(&mut *visit),
    }
    stmt.blocks_mut().flatten().for_each(|inner| for_each_use(state, inner, visit));
}

fn demand(state: &State, id: Id, waiting: &mut FxHashSet<Id>, stmts: &mut Vec<Stmt>) {
    let node = &state.definition(id).node;
    let is_waiting = waiting.remove(&id);
    if is_waiting || node.is_inline() {
        node.for_each_operand(|operand| demand(state, operand, waiting, stmts));
    }
    stmts.extend(is_waiting.then_some(Stmt::Let(id)));
}
