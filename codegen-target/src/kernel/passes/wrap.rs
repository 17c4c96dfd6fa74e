//! Makes integer arithmetic wrap around, as the IR demands, by doing it on unsigned integers.
//!
//! In OpenCL C a signed overflow is undefined. So is an overflow of narrow scalars, even unsigned ones, since they are
//! promoted to `int` first. Vectors are not promoted.
//!
//! ```text
//! a + b  (i32)    becomes    as_int(as_uint(a) + as_uint(b))
//! a * b  (u16)    becomes    (ushort)((uint)a * (uint)b)
//! ```
//!
//! Indices stay signed. They never overflow, and the driver's compiler needs to know that to optimize addresses.

use super::Settings;
use crate::kernel::{Ids, KernelIr, Node};
use crate::{Prim, ScalarType};

pub(super) fn wrap(ir: &mut KernelIr, _: &Settings) {
    for id in ir.value_ids() {
        let Node::Prim(prim @ (Prim::Add | Prim::Sub | Prim::Mul | Prim::Shl | Prim::Neg), ref operands) = ir[id].node
        else {
            continue;
        };
        let ty = ir[id].ty;
        if !ty.scalar.is_integer() || ty.index {
            continue;
        }
        let is_promoted = ty.width == 1 && ty.scalar.bytes() < ScalarType::I32.bytes();
        let (to_unsigned, back) = if is_promoted {
            (Prim::Convert(ScalarType::U32), Prim::Convert(ty.scalar))
        } else if ty.scalar.is_signed() {
            (Prim::Reinterpret(ty.scalar.unsigned()), Prim::Reinterpret(ty.scalar))
        } else {
            continue;
        };
        let operands: Ids = operands.clone().into_iter().map(|operand| ir.apply(to_unsigned, &[operand])).collect();
        let result = ir.apply(prim, &operands);
        ir[id].node = Node::prim(back, &[result]);
    }
}
