//! Hands routines what the passes have made them need.

use crate::kernel::{Binding, KernelIr, Stmt, walk, walk_blocks_mut};

/// Visits what a body uses by name: the buffers that it accesses or declares views of, and the operands of its
/// statements. It does not look for values inside other values.
pub(super) fn for_each_binding(ir: &KernelIr, body: &[Stmt], mut visit: impl FnMut(Binding)) {
    walk(body, &mut |stmt| {
        stmt.for_each_use(&mut visit);
        if let Some(buffer) = stmt.computed().and_then(|id| ir[id].node.buffer()) {
            visit(buffer.into());
        }
        if let Stmt::DeclareBuffer(buffer) = *stmt {
            for &base in ir[buffer].storage.bases() {
                visit(base.into());
            }
        }
    });
}

/// Passes some things of the kernel to each routine that uses the first of them, and to the routines that call those.
pub(super) fn hand_down(ir: &mut KernelIr, bindings: &[Binding]) {
    if ir.routines.is_empty() {
        return;
    }
    let mut takes_them = Vec::new();
    ir.rewrite_bodies(|ir, body| {
        walk_blocks_mut(body, &mut |block| {
            for stmt in block {
                if let Stmt::Call { routine, arguments, .. } = stmt
                    && takes_them[*routine]
                {
                    arguments.extend(bindings);
                }
            }
        });
        let mut is_used = false;
        for_each_binding(ir, body, |binding| is_used |= binding == bindings[0]);
        takes_them.push(is_used);
    });
    for (routine, takes_them) in ir.routines.iter_mut().zip(takes_them) {
        if takes_them {
            routine.parameters.extend(bindings);
        }
    }
}
