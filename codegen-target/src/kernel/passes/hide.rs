//! Hides the integer operations that NVIDIA's assembler, ptxas, gets wrong next to a negation.
//!
//! - `Defect::NestedMinMax`: it fuses `max(max(a, b), c)` into one instruction with three inputs, and likewise `min`.
//!   If `b` is a negation, that instruction takes the value before it. Unsigned operations are safe, since only a
//!   negation of the operation's own type is dropped, and LLVM writes each as a signed one.
//! - `Defect::NegatedShort`: it extends the sign of a 16-bit negation before negating, so `-(-32768)` is positive.
//!
//! Avoiding these patterns in the source is no help, since LLVM runs first. It rewrites `min(a, b)` as `~max(~a, ~b)`
//! to reason about a loop, makes a `max` of a comparison that chooses between its operands, and finds negations in
//! sums and products. So values pass through [`Intrinsic::Opaque`], an identity that neither compiler sees through in
//! time, and that ptxas nearly always removes afterwards:
//!
//! ```text
//! max(a, b)        becomes    opaque(max(opaque(a), opaque(b)))
//! a - b  (i16)     becomes    i16(opaque(u32(a) - u32(b)))
//! ```
//!
//! The generator's own guards are not hidden, nor its clamps that end in an address. Those are never the inner
//! operation of a nest, and a hot loop is slower if the driver cannot reason about them.

use super::Settings;
use crate::Prim;
use crate::ScalarType::{I16, I32, I64, U32};
use crate::kernel::{Binding, Id, Ids, Intrinsic, KernelIr, Node, Stmt, walk};

pub(super) fn applies(settings: &Settings) -> bool {
    settings.misfuses_min_max || settings.misextends_negated_short
}

pub(super) fn hide(ir: &mut KernelIr, settings: &Settings) {
    let escapes = find_escaping(ir);
    for id in ir.value_ids() {
        let Node::Prim(prim, ref operands) = ir[id].node else { continue };
        let scalar = ir[operands[0]].ty.scalar;
        let may_nest = (is_ordering(prim) && ir[id].selects_operand) || (is_extreme(prim) && escapes[id.position()]);
        if settings.misfuses_min_max && scalar.is_signed() && may_nest {
            rewrite_lanes(ir, id, hidden_ordering);
        } else if settings.misextends_negated_short
            && ir[id].ty.scalar == I16
            && scalar.is_integer()
            && may_negate(prim)
        {
            rewrite_lanes(ir, id, hidden_short);
        }
    }
}

/// Whether it is, or becomes, a `min` or a `max`.
fn is_extreme(prim: Prim) -> bool {
    matches!(prim, Prim::Min | Prim::Max | Prim::Abs)
}

fn is_ordering(prim: Prim) -> bool {
    is_extreme(prim) || matches!(prim, Prim::Lt | Prim::Le)
}

/// Whether LLVM may find a negation in it.
fn may_negate(prim: Prim) -> bool {
    matches!(prim, Prim::Neg | Prim::Add | Prim::Sub | Prim::Mul | Prim::Convert(_) | Prim::Reinterpret(_))
}

/// For each value, whether a compiler can follow it into a `min` or a `max`.
///
/// It may do so through memory, a variable or a call, and it makes a `max` of a loop's bounds by itself. It cannot
/// follow an address, or the condition of a branch.
fn find_escaping(ir: &KernelIr) -> Vec<bool> {
    let mut pending: Vec<Id> = ir.routines.iter().flat_map(|routine| routine.results.clone()).collect();
    for body in ir.bodies() {
        walk(body, &mut |stmt| match stmt {
            Stmt::Store(_, value) | Stmt::Effect(value) => pending.push(*value),
            Stmt::If(..) | Stmt::Prefetch(_) | Stmt::Fail(_) => {}
            _ => stmt.for_each_use(|used| {
                if let Binding::Value(id) = used {
                    pending.push(id);
                }
            }),
        });
    }
    for id in ir.value_ids() {
        if let Node::Prim(prim, operands) = &ir[id].node
            && (is_extreme(*prim) || (is_ordering(*prim) && ir[id].selects_operand))
        {
            pending.extend_from_slice(operands);
        }
    }
    let mut escapes = vec![false; ir.values.len()];
    while let Some(id) = pending.pop() {
        if std::mem::replace(&mut escapes[id.position()], true) {
            continue;
        }
        match &ir[id].node {
            Node::Load(_) | Node::Prim(Prim::Lt | Prim::Le, _) => {}
            node => node.for_each_operand(|operand| pending.push(operand)),
        }
    }
    escapes
}

/// Rewrites a primitive by a rule for scalars. A vector is taken apart, as the driver would do anyway.
fn rewrite_lanes(ir: &mut KernelIr, id: Id, rule: fn(&mut KernelIr, Prim, &[Id]) -> Id) {
    let Node::Prim(prim, operands) = ir[id].node.clone() else { unreachable!("only primitives are hidden") };
    let mut lanes = Ids::new();
    for lane in 0..ir[id].ty.width {
        let scalars: Ids = operands.iter().map(|&operand| ir.lane(operand, lane)).collect();
        lanes.push(rule(ir, prim, &scalars));
    }
    let rewritten = ir.pack(lanes);
    ir.redefine(id, rewritten);
}

fn opaque(ir: &mut KernelIr, value: Id) -> Id {
    let ty = ir[value].ty.scalar.into();
    ir.expression(Node::intrinsic(Intrinsic::Opaque, &[value]), ty)
}

/// An operation that gives an `i16`. It is done in 32 bits, and LLVM cannot narrow it.
fn hidden_short(ir: &mut KernelIr, prim: Prim, operands: &[Id]) -> Id {
    let words: Ids = operands.iter().map(|&operand| ir.convert(operand, U32)).collect();
    let result =
        if matches!(prim, Prim::Convert(_) | Prim::Reinterpret(_)) { words[0] } else { ir.apply(prim, &words) };
    let signed = ir.reinterpret(result, I32);
    let hidden = opaque(ir, signed);
    ir.convert(hidden, I16)
}

/// An ordering that can be neither the inner nor the outer operation of a fusion.
fn hidden_ordering(ir: &mut KernelIr, prim: Prim, operands: &[Id]) -> Id {
    let scalar = ir[operands[0]].ty.scalar;
    // The 16-bit instructions are fused too, so narrow integers are compared as `i32`.
    let word = if scalar == I64 { I64 } else { I32 };
    let mut words = Ids::new();
    for &operand in operands {
        let widened = ir.convert(operand, word);
        let is_constant = matches!(ir[operand].node, Node::Const(_));
        words.push(if is_constant { widened } else { opaque(ir, widened) });
    }
    let result = ir.apply(prim, &words);
    if !is_extreme(prim) {
        return result;
    }
    let hidden = opaque(ir, result);
    ir.convert(hidden, scalar)
}
