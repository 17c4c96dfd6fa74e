//! The remedy for `Defect::CompilesEachLauncher`: moves the whole body into a routine that is not inlined.
//!
//! PoCL inlines a kernel into each of its launchers, and optimizes and emits every copy. With the body in a function of
//! its own, it does so once, which makes a large kernel's build up to three times as fast.
//!
//! ```text
//! noinline void body(parameters…, int group) { … }
//! kernel void f(parameters…) { if (first_group != IDLE) body(parameters…, get_group_id(0)); }
//! ```
//!
//! PoCL inlines any function that has a barrier or asks for a work-item's position. So this works only for groups of
//! one work-item, as a CPU has them, and the position is passed as a parameter.
//!
//! The test of `first_group` lets the runtime launch the kernel to no effect, which is the only way to have some
//! versions of PoCL make its machine code ahead of the first call.

use super::Settings;
use crate::host_ir::{Argument, Kernel};
use crate::kernel::{Binding, Id, Intrinsic, KernelIr, Name, Node, Routine, Stmt, walk};
use crate::{Prim, Scalar, ScalarType};

pub(super) fn outline(ir: &mut KernelIr, _: &Settings) {
    if ir.group > 1 || ir.local_bytes() > 0 || ir.synchronizes(&ir.body) {
        return;
    }
    let mut parameters: Vec<Binding> = ir.parameters.iter().map(|parameter| parameter.binding).collect();
    let mut arguments = parameters.clone();
    for (value, query) in position_queries(ir) {
        let ty = ir[value].ty;
        if query == Intrinsic::LocalId {
            ir[value].node = Node::Const(Scalar::from_integer(ty.scalar, 0));
            continue;
        }
        let parameter = ir.symbol("position", ty);
        ir[value].node = Node::prim(Prim::Convert(ty.scalar), &[parameter]);
        parameters.push(parameter.into());
        arguments.push(ir.expression(Node::intrinsic(query, &[]), ty).into());
    }

    let call = Stmt::Call { routine: ir.routines.len(), arguments, results: Vec::new() };
    let body = std::mem::replace(&mut ir.body, vec![call]);
    let vector_bits = widest_vector_bits(ir);
    let name = Name::role("body");
    ir.routines.push(Routine { name, parameters, body, results: Vec::new(), no_inline: true, vector_bits });
    ir.properties.only_calls_body = true;

    if let Some(first_group) = ir.scalar_parameter(&Argument::FirstGroup) {
        let idle = ir.integer(ScalarType::U32.into(), Kernel::IDLE);
        let has_work = ir.apply(Prim::Ne, &[first_group, idle]);
        ir.body = vec![Stmt::If(has_work, std::mem::take(&mut ir.body), Vec::new())];
        ir.properties.can_idle = true;
    }
}

/// The values of the body that ask for the work-item's position.
fn position_queries(ir: &KernelIr) -> Vec<(Id, Intrinsic)> {
    use Intrinsic::{GlobalId, GroupId, LocalId};
    let mut queries = Vec::new();
    walk(&ir.body, &mut |stmt| {
        if let Stmt::Let(id) = *stmt
            && let Node::Intrinsic(query @ (LocalId | GroupId | GlobalId), _) = ir[id].node
        {
            queries.push((id, query));
        }
    });
    queries
}

/// Clang takes a function with no vector parameters to need no wide registers, and may split its vectors in halves.
fn widest_vector_bits(ir: &KernelIr) -> Option<u32> {
    let vectors = ir.values.iter().filter(|value| value.ty.width > 1 && value.node != Node::Removed);
    vectors.map(|vector| 8 * vector.ty.scalar.bytes() as u32 * vector.ty.width).max()
}
