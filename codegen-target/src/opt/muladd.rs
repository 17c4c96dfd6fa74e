//! Contracts the float sums of products in device code into multiply-adds.
//!
//! Only a sum's own operands decide, never how often the product is used, so every copy of a value has the same bits.

use rustc_hash::FxHashMap;

use super::edit::{Writer, edit_body};
use crate::ir::{Block, Function, Op, Prim, Value};

pub(super) fn mark_multiply_adds(function: &mut Function, on_device: bool) -> bool {
    edit_body(function, |function, body| {
        let mut marker = Marker { function, factors: FxHashMap::default(), changed: false };
        marker.block(body, on_device);
        marker.changed
    })
}

struct Marker<'a> {
    function: &'a mut Function,
    /// Those of each float product in device code.
    factors: FxHashMap<Value, [Value; 2]>,
    changed: bool,
}

impl Marker<'_> {
    fn block(&mut self, block: &mut Block, on_device: bool) {
        let stmts = std::mem::take(&mut block.stmts);
        block.stmts.reserve(stmts.len());
        for mut stmt in stmts {
            let inside_on_device = on_device || stmt.op.as_parallel().is_some();
            for inner in stmt.op.blocks_mut() {
                self.block(inner, inside_on_device);
            }
            match &stmt.op {
                Op::Prim(Prim::Mul, args) if on_device && self.function.type_of(args[0]).scalar.is_float() => {
                    self.factors.insert(stmt.results[0], [args[0], args[1]]);
                }
                Op::Prim(prim @ (Prim::Add | Prim::Sub), args)
                    if let Some(side) = args.iter().position(|arg| self.factors.contains_key(arg)) =>
                {
                    let [mut a, b] = self.factors[&args[side]];
                    let mut addend = args[1 - side];
                    if *prim == Prim::Sub {
                        let negated = if side == 0 { &mut addend } else { &mut a };
                        let mut writer = Writer::new(self.function, &mut block.stmts, &stmt.origin);
                        *negated = writer.prim(Prim::Neg, &[*negated]);
                    }
                    stmt.op = Op::Prim(Prim::MulAdd, vec![a, b, addend]);
                    self.changed = true;
                }
                _ => {}
            }
            block.stmts.push(stmt);
        }
    }
}
