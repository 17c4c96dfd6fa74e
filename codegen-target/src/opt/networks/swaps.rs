//! Spells the conditional swaps of integers in a network as `min` and `max`.
//!
//! The simplifier has made selections of `if b < a { (a, b) = (b, a); }`. A few of those are left as they are, since
//! other passes know them by their comparisons.

use rustc_hash::FxHashMap;

use super::LEAST_GATES;
use crate::ir::{Block, Function, Op, Prim, Value};
use crate::opt::edit::edit_body;

pub(in crate::opt) fn expose_exchanges(function: &mut Function) -> bool {
    edit_body(function, |function, body| expose_in(function, body))
}

fn expose_in(function: &Function, block: &mut Block) -> bool {
    let mut has_changed = false;
    // The operands of each comparison, with first the one that is not greater if it holds.
    let mut comparisons: FxHashMap<Value, [Value; 2]> = FxHashMap::default();
    let mut gates = Vec::new();
    for (position, stmt) in block.stmts.iter_mut().enumerate() {
        match &mut stmt.op {
            Op::Prim(Prim::Lt | Prim::Le, args) if function.type_of(args[0]).scalar.is_integer() => {
                comparisons.insert(stmt.results[0], [args[0], args[1]]);
            }
            Op::Prim(Prim::Select, args) if let Some(&[low, high]) = comparisons.get(&args[0]) => {
                if args[1..] == [low, high] {
                    gates.push((position, Op::Prim(Prim::Min, vec![low, high])));
                } else if args[1..] == [high, low] {
                    gates.push((position, Op::Prim(Prim::Max, vec![low, high])));
                }
            }
            op => op.blocks_mut().for_each(|inner| has_changed |= expose_in(function, inner)),
        }
    }
    if gates.len() < LEAST_GATES {
        return has_changed;
    }
    for (position, gate) in gates {
        block.stmts[position].op = gate;
    }
    true
}
