//! Removes the values, variables, buffers, parameters and routines that no effect of the kernel depends on.
//!
//! Lowering makes many of these: it binds everything that a kernel captures, and builds values only to look at their
//! polynomials. The pass marks from the statements that have an effect, and sweeps the rest. Control flow stays.

use rustc_hash::FxHashMap;

use super::Settings;
use crate::kernel::{Binding, Id, KernelIr, Node, Stmt, walk, walk_blocks_mut};

pub(super) fn remove(ir: &mut KernelIr, _: &Settings) {
    let live = Live::of(ir);
    for id in ir.value_ids() {
        if !live.has(id) {
            ir[id].node = Node::Removed;
        }
    }
    ir.parameters.retain(|parameter| live.has(parameter.binding));
    ir.tables.retain(|&table| live.has(table));

    let mut new_positions = Vec::new();
    for (routine, &is_called) in std::mem::take(&mut ir.routines).into_iter().zip(&live.routines) {
        new_positions.push(ir.routines.len());
        if is_called {
            ir.routines.push(routine);
        }
    }
    let mut sweep = |block: &mut Vec<Stmt>| {
        block.retain_mut(|stmt| match stmt {
            Stmt::Let(id) | Stmt::Declare(id, _) | Stmt::Assign(id, _) => live.has(*id),
            Stmt::DeclareBuffer(id) => live.has(*id),
            Stmt::Call { routine, .. } => {
                *routine = new_positions[*routine];
                true
            }
            _ => true,
        })
    };
    ir.rewrite_bodies(|_, body| walk_blocks_mut(body, &mut sweep));
}

struct Live {
    values: Vec<bool>,
    buffers: Vec<bool>,
    routines: Vec<bool>,
    /// What is live, and has yet to be marked.
    pending: Vec<Binding>,
    /// The values that each variable is given. They are live only if it is.
    assigned: FxHashMap<Id, Vec<Id>>,
}

impl Live {
    fn of(ir: &KernelIr) -> Self {
        let mut live = Self {
            values: vec![false; ir.values.len()],
            buffers: vec![false; ir.buffers.len()],
            routines: vec![false; ir.routines.len()],
            pending: Vec::new(),
            assigned: FxHashMap::default(),
        };
        live.add_effects(&ir.body);
        // Callers come after the routines that they call.
        for (position, routine) in ir.routines.iter().enumerate().rev() {
            if live.routines[position] {
                live.pending.extend(&routine.parameters);
                live.pending.extend(routine.results.iter().map(|&result| Binding::Value(result)));
                live.add_effects(&routine.body);
            }
        }
        while let Some(binding) = live.pending.pop() {
            if !live.has(binding) {
                live.mark(ir, binding);
            }
        }
        live
    }

    fn has(&self, binding: impl Into<Binding>) -> bool {
        match binding.into() {
            Binding::Value(id) => self.values[id.position()],
            Binding::Buffer(id) => self.buffers[id.position()],
        }
    }

    fn add_effects(&mut self, body: &[Stmt]) {
        walk(body, &mut |stmt| {
            match stmt {
                Stmt::Declare(variable, Some(value)) | Stmt::Assign(variable, value) => {
                    return self.assigned.entry(*variable).or_default().push(*value);
                }
                Stmt::Effect(id) | Stmt::For { counter: id, .. } => self.pending.push((*id).into()),
                Stmt::Call { routine, results, .. } => {
                    self.routines[*routine] = true;
                    self.pending.extend(results.iter().map(|&result| Binding::Value(result)));
                }
                _ => {}
            }
            stmt.for_each_use(|used| self.pending.push(used));
        });
    }

    fn mark(&mut self, ir: &KernelIr, binding: Binding) {
        match binding {
            Binding::Value(id) => {
                self.values[id.position()] = true;
                let node = &ir[id].node;
                node.for_each_operand(|operand| self.pending.push(operand.into()));
                self.pending.extend(node.buffer().map(Binding::Buffer));
                if let Node::Symbol(_) = node {
                    self.pending.extend(self.assigned.remove(&id).into_iter().flatten().map(Binding::Value));
                }
            }
            Binding::Buffer(id) => {
                self.buffers[id.position()] = true;
                self.pending.extend(ir[id].storage.operand().map(Binding::Value));
            }
        }
    }
}
