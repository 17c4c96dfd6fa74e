//! Instruction selection: picks the target's own way to do an operation that has several.

use super::Settings;
use crate::kernel::{Atomic, FloatMode, Id, Ids, Intrinsic, KernelIr, Node, Place, Rounding};
use crate::machine::ShuffleKind;
use crate::{Prim, Scalar, ScalarType};

pub(super) fn select(ir: &mut KernelIr, settings: &Settings) {
    ir.properties.float_mode = settings.float_mode;
    for id in ir.value_ids() {
        let selected = match ir[id].node {
            Node::Prim(prim, ref operands) => {
                let operands = operands.clone();
                select_prim(ir, id, prim, operands, settings)
            }
            Node::Atomic(atomic @ (Atomic::Load | Atomic::Store), place, ref operands) => {
                let operands = operands.clone();
                Some(select_atomic_access(ir, id, atomic, place, operands, settings))
            }
            Node::Intrinsic(Intrinsic::Shuffle, ref operands) => {
                let operands = operands.clone();
                Some(Node::Intrinsic(select_shuffle(ir, settings), operands))
            }
            _ => None,
        };
        if let Some(node) = selected {
            ir[id].node = node;
        }
    }
}

fn select_prim(ir: &mut KernelIr, id: Id, prim: Prim, operands: Ids, settings: &Settings) -> Option<Node> {
    use Prim::*;
    let ty = ir[id].ty;
    let x = operands[0];
    let may_approximate = settings.float_mode == FloatMode::Fast && ty.scalar == ScalarType::F32;
    Some(match prim {
        Div | Sqrt | Rsqrt | Exp | Exp2 | Log | Log2 | Sin | Cos | Tan if may_approximate => {
            Node::Intrinsic(Intrinsic::Native(prim), operands)
        }
        // The remedy for `Defect::AbsOfLeastInteger`. OpenCL's `abs` would also change the type.
        Abs if ty.scalar.is_signed() => {
            let negated = ir.expression(Node::prim(Neg, &[x]), ty);
            Node::prim(Max, &[x, negated])
        }
        Abs if !ty.scalar.is_float() => Node::prim(Convert(ty.scalar), &[x]),
        // A CPU has an instruction for these, where a driver's library may call a function.
        Floor if settings.is_cpu => Node::Intrinsic(Intrinsic::RoundToward(Rounding::Down), operands),
        Ceil if settings.is_cpu => Node::Intrinsic(Intrinsic::RoundToward(Rounding::Up), operands),
        Trunc if settings.is_cpu => Node::Intrinsic(Intrinsic::RoundToward(Rounding::Zero), operands),
        // PoCL's library makes this of four products of 16 bits, where a CPU multiplies to 64 bits at once.
        MulHi if settings.is_cpu && settings.int64 && ty.scalar == ScalarType::U32 => {
            let factors = [0, 1].map(|at| ir.convert(operands[at], ScalarType::U64));
            let product = ir.apply(Mul, &factors);
            let half = ir.integer(ir[product].ty, u32::BITS);
            Node::prim(Convert(ScalarType::U32), &[ir.apply(Shr, &[product, half])])
        }
        Round if settings.is_cpu => round_by_truncating(ir, x),
        _ => return None,
    })
}

/// Rounds to the nearest whole number, and ties away from zero: `trunc(x + copysign(almost a half, x))`.
fn round_by_truncating(ir: &mut KernelIr, x: Id) -> Node {
    let ty = ir[x].ty;
    // Adding a half itself would round the float just below a half up.
    let almost_half: Scalar =
        if ty.scalar == ScalarType::F32 { 0.5f32.next_down().into() } else { 0.5f64.next_down().into() };
    let magnitude = ir.expression(Node::Const(almost_half), ty);
    let step = ir.apply(Prim::CopySign, &[magnitude, x]);
    let sum = ir.apply(Prim::Add, &[x, step]);
    Node::intrinsic(Intrinsic::RoundToward(Rounding::Zero), &[sum])
}

/// OpenCL 1.2 has no atomic load or store, so they become read-modify-write operations.
///
/// But PTX makes a volatile access a relaxed atomic one, which is much cheaper.
fn select_atomic_access(
    ir: &mut KernelIr,
    id: Id,
    atomic: Atomic,
    place: Place,
    operands: Ids,
    settings: &Settings,
) -> Node {
    let has_ptx = settings.shuffle == Some(ShuffleKind::Ptx);
    match atomic {
        Atomic::Load if has_ptx => Node::Atomic(Atomic::VolatileLoad, place, operands),
        Atomic::Load => {
            let zero = ir.integer(ir[id].ty, 0);
            Node::Atomic(Atomic::Combine(Prim::Add), place, Ids::from_slice(&[zero]))
        }
        _ if has_ptx => Node::Atomic(Atomic::VolatileStore, place, operands),
        _ => Node::Atomic(Atomic::Exchange, place, operands),
    }
}

fn select_shuffle(ir: &mut KernelIr, settings: &Settings) -> Intrinsic {
    match settings.shuffle.expect("lowering shuffles only on a target that can") {
        ShuffleKind::Ptx => Intrinsic::PtxShuffle,
        ShuffleKind::AmdPermute => Intrinsic::AmdShuffle,
        ShuffleKind::SubGroups => {
            // The driver would otherwise choose a size of its own.
            ir.properties.sub_group = Some(settings.lane_width);
            Intrinsic::SubGroupShuffle
        }
    }
}
