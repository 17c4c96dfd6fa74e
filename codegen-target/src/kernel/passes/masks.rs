//! Turns masks into vectors of integers, since OpenCL C has no vectors of `bool`.
//!
//! There, a comparison of vectors gives signed integers as wide as its operands, with -1 where it holds, and a
//! selection wants a condition as wide as its result. Here every mask becomes a vector of `i32`, so that any two can
//! be combined. Conversions go in where the other operands have another size:
//!
//! ```text
//! m = a < b  (f64x4)    becomes    m = i32x4(a < b)
//! m ? a : b             becomes    i64x4(m) ? a : b
//! ```
//!
//! A conversion to `bool` becomes a comparison with zero, also for a scalar.

use super::Settings;
use crate::Prim;
use crate::ScalarType::{self, Bool, I32};
use crate::kernel::{Id, Ids, KernelIr, Node, Ty};

/// The type of each lane of a mask.
const MASK_LANE: ScalarType = I32;

pub(super) fn legalize(ir: &mut KernelIr, _: &Settings) {
    // The types change last, so that each rewrite can still tell which operands are masks.
    for id in ir.value_ids() {
        if let Some(node) = rewrite(ir, id) {
            ir[id].node = node;
        }
    }
    for definition in &mut ir.values {
        definition.ty = legal(definition.ty);
    }
}

fn legal(ty: Ty) -> Ty {
    if ty.is_mask() { ty.with_scalar(MASK_LANE) } else { ty }
}

fn rewrite(ir: &mut KernelIr, id: Id) -> Option<Node> {
    let ty = ir[id].ty;
    match ir[id].node {
        Node::Const(holds) if ty.is_mask() => Some(Node::Const(if holds.bits() != 0 { -1i32 } else { 0i32 }.into())),
        Node::Splat(condition) if ty.is_mask() => {
            let one_or_zero = ir.convert(condition, MASK_LANE);
            Some(Node::Splat(ir.apply(Prim::Neg, &[one_or_zero])))
        }
        Node::Pack(ref conditions) if ty.is_mask() => {
            let lanes = conditions.clone().into_iter().map(|condition| ir.convert(condition, MASK_LANE)).collect();
            Some(Node::prim(Prim::Neg, &[ir.pack(lanes)]))
        }
        Node::Lane(mask, lane) if ty.scalar == Bool => {
            let lane = ir.expression(Node::Lane(mask, lane), MASK_LANE.into());
            let zero = ir.integer(MASK_LANE.into(), 0);
            Some(Node::prim(Prim::Lt, &[lane, zero]))
        }
        Node::Prim(prim, ref operands) if ty.width > 1 || prim == Prim::Convert(Bool) => {
            let operands = operands.clone();
            rewrite_prim(ir, prim, operands, ty)
        }
        _ => None,
    }
}

fn rewrite_prim(ir: &mut KernelIr, prim: Prim, mut operands: Ids, result: Ty) -> Option<Node> {
    use Prim::*;
    let first = ir[operands[0]].ty;
    Some(match prim {
        // A set lane is -1, so masks are ordered the other way.
        Lt | Le if first.is_mask() => Node::prim(prim, &[operands[1], operands[0]]),
        Eq | Ne | Lt | Le | IsNan => comparison(ir, prim, &operands),
        Convert(Bool) if first.scalar == Bool => Node::Prim(Convert(legal(first).scalar), operands),
        Convert(Bool) => {
            let zero = ir.integer(first, 0);
            comparison(ir, Ne, &[operands[0], zero])
        }
        Convert(_) if first.is_mask() => {
            let one_or_zero = ir.expression(Node::Prim(Neg, operands), legal(first));
            Node::prim(prim, &[one_or_zero])
        }
        Select if first.is_mask() && legal(result).scalar.signed() != MASK_LANE => {
            operands[0] = ir.convert(operands[0], result.scalar.signed());
            Node::Prim(Select, operands)
        }
        _ => return None,
    })
}

fn comparison(ir: &mut KernelIr, prim: Prim, operands: &[Id]) -> Node {
    let compared = legal(ir[operands[0]].ty);
    let lane = compared.scalar.signed();
    if compared.width == 1 || lane == MASK_LANE {
        return Node::prim(prim, operands);
    }
    let natural = ir.expression(Node::prim(prim, operands), compared.with_scalar(lane));
    Node::prim(Prim::Convert(MASK_LANE), &[natural])
}
