//! Marks the multiply-adds of device code.
//!
//! Only a sum's own operands decide, never how often the product is used, so every copy of a value has the same bits.

use rustc_hash::FxHashMap;

use super::edit::{Writer, edit_body};
use crate::ir::{Block, Function, Op, Prim, Value};

pub(super) fn mark_multiply_adds(function: &mut Function, on_device: bool) -> bool {
    edit_body(function, |function, body| mark(function, body, on_device, &mut FxHashMap::default()))
}

fn mark(
    function: &mut Function,
    block: &mut Block,
    on_device: bool,
    products: &mut FxHashMap<Value, [Value; 2]>,
) -> bool {
    let mut changed = false;
    for mut stmt in std::mem::take(&mut block.stmts) {
        let is_inside = on_device || stmt.op.as_parallel().is_some();
        stmt.op.blocks_mut().for_each(|inner| changed |= mark(function, inner, is_inside, products));
        match &stmt.op {
            Op::Prim(Prim::Mul, args) if on_device && function.type_of(args[0]).scalar.is_float() => {
                products.insert(stmt.results[0], [args[0], args[1]]);
            }
            Op::Prim(prim @ (Prim::Add | Prim::Sub), args)
                if let Some(side) = args.iter().position(|arg| products.contains_key(arg)) =>
            {
                let [a, b] = products[&args[side]];
                let mut operands = vec![a, b, args[1 - side]];
                if *prim == Prim::Sub {
                    let negated = &mut operands[if side == 0 { 2 } else { 0 }];
                    *negated =
                        Writer { function, stmts: &mut block.stmts, origin: &stmt.origin }.prim(Prim::Neg, &[*negated]);
                }
                (stmt.op, changed) = (Op::Prim(Prim::MulAdd, operands), true);
            }
            _ => {}
        }
        block.stmts.push(stmt);
    }
    changed
}
