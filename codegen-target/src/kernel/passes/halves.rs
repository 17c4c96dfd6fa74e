//! Turns each `f16` and `bf16` into the `u16` with its bits.
//!
//! Without an extension that few drivers have, OpenCL C has no values of type `half`. It can convert to and from them
//! in memory, though, and the IR does no arithmetic on them. Lowering has spelled out the conversions of a `bf16`.

use super::Settings;
use crate::ScalarType::{BF16, F16, F32, U16};
use crate::kernel::{Id, Intrinsic, KernelIr, Node, Storage};
use crate::{Prim, Scalar};

pub(super) fn legalize(ir: &mut KernelIr, _: &Settings) {
    // The types change last, so that each rewrite can still tell which operands are halves.
    for id in ir.value_ids() {
        if let Some(node) = rewrite(ir, id) {
            ir[id].node = node;
        }
    }
    for definition in &mut ir.values {
        if definition.ty.scalar.is_only_for_storage() {
            definition.ty.scalar = U16;
        }
    }
    for buffer in &mut ir.buffers {
        if !buffer.element.is_only_for_storage() {
            continue;
        }
        buffer.element = U16;
        if let Storage::Constant(values) = &mut buffer.storage {
            *values = values.iter().copied().map(bits_of).collect();
        }
    }
}

fn bits_of(half: Scalar) -> Scalar {
    Scalar::from_bits(U16, half.bits())
}

fn rewrite(ir: &mut KernelIr, id: Id) -> Option<Node> {
    let ty = ir[id].ty;
    let (prim, operand) = match ir[id].node {
        Node::Const(value) if ty.scalar.is_only_for_storage() => return Some(Node::Const(bits_of(value))),
        Node::Prim(prim, ref operands) => (prim, operands[0]),
        _ => return None,
    };
    let from_half = Node::intrinsic(Intrinsic::FromHalf, &[operand]);
    Some(match (prim, ir[operand].ty.scalar) {
        (Prim::Reinterpret(F16 | BF16), _) | (Prim::Convert(F16), F16) | (Prim::Convert(BF16), BF16) => {
            Node::prim(Prim::Reinterpret(U16), &[operand])
        }
        (Prim::Convert(F16), _) => Node::intrinsic(Intrinsic::ToHalf, &[operand]),
        (Prim::Convert(F32), F16) => from_half,
        (Prim::Convert(_), F16) => Node::prim(prim, &[ir.expression(from_half, ty.with_scalar(F32))]),
        _ => return None,
    })
}
