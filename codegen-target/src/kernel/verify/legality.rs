//! Checks that the passes have left only what has a spelling in OpenCL C with the IR's meaning.

use super::{Verdict, require};
use crate::Prim;
use crate::ScalarType::I32;
use crate::kernel::{Atomic, Definition, Intrinsic, KernelIr, Node, Stmt, Storage, walk};

pub(in crate::kernel) fn verify_legal(ir: &KernelIr) -> Verdict {
    for id in ir.value_ids() {
        if let Some(what) = illegal_part(&ir[id]) {
            return Err(ir.blame(&Stmt::Let(id), &format!("{what} is left")));
        }
    }
    let mut verdict = Ok(());
    for body in ir.bodies() {
        walk(body, &mut |stmt| {
            let is_left = match *stmt {
                Stmt::DeclareBuffer(id) => matches!(ir[id].storage, Storage::Slot(_)),
                Stmt::Fail(fault) => fault.status.is_none(),
                _ => false,
            };
            if is_left {
                verdict = Err(ir.blame(stmt, "the status block is not explicit"));
            }
        });
    }
    verdict?;
    require(ir.buffers.iter().all(|buffer| !buffer.element.is_only_for_storage()), "a buffer of halves is left")
}

fn illegal_part(definition: &Definition) -> Option<&'static str> {
    use Prim::*;
    let ty = definition.ty;
    let is_promoted = ty.width == 1 && ty.scalar.is_integer() && ty.scalar.bytes() < I32.bytes();
    Some(match definition.node {
        Node::Removed => return None,
        _ if ty.is_mask() => "a mask",
        _ if ty.scalar.is_only_for_storage() => "a half",
        Node::Intrinsic(Intrinsic::Shuffle | Intrinsic::FailedDispatch, _) => "an abstract intrinsic",
        Node::Atomic(Atomic::Load | Atomic::Store, ..) => "an atomic load or store",
        Node::Prim(Abs, _) if !ty.scalar.is_float() => "an integer `abs`",
        Node::Prim(..) if ty.index => return None,
        Node::Prim(Add | Sub | Mul | Shl | Neg, _) if is_promoted => "arithmetic that C would do on `int`",
        // Negating a mask's lane, which is 0 or 1, cannot overflow.
        Node::Prim(Add | Sub | Mul | Shl, _) if ty.scalar.is_signed() => "arithmetic that may overflow",
        Node::Prim(Convert(_) | Reinterpret(_), _) => return None,
        // Only a declaration converts it back from `int`.
        Node::Prim(..) if is_promoted && definition.is_inline => "inline narrow arithmetic",
        _ => return None,
    })
}
