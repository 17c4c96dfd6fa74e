//! Computes a triangle of a matrix product as the whole product.
//!
//! ```text
//! map i, j { if j <= i { reduce(+) k { a[i, k] * b[j, k] } } else { 0.0 } }
//!
//! becomes    map i, j { let sum = reduce(+) k { a[i, k] * b[j, k] }; if j <= i { sum } else { 0.0 } }
//! ```
//!
//! A causal mask and a symmetric update are spelt so. Under the branch, no tile can share the loads. Outside it there is
//! twice the arithmetic, but in tiles that are several times as fast.

use rustc_hash::FxHashMap;

use super::edit::{Constants, edit_body};
use super::simplify::Shape;
use crate::analysis::contractions;
use crate::ir::{Block, Function, Note, Op, Parallel, Prim, Range, Sink, Stmt, Value};

/// Tells whether it changed anything.
pub(super) fn complete_triangles(
    function: &mut Function,
    shapes: &FxHashMap<Value, Shape>,
    notes: &mut Vec<Note>,
) -> bool {
    let (constants, earlier_notes) = (Constants::of(function), notes.len());
    edit_body(function, |function, body| Completer { function, constants, shapes, notes }.block(body));
    notes.len() > earlier_notes
}

struct Completer<'a> {
    function: &'a Function,
    constants: Constants,
    shapes: &'a FxHashMap<Value, Shape>,
    notes: &'a mut Vec<Note>,
}

impl Completer<'_> {
    fn block(&mut self, block: &mut Block) {
        for stmt in &mut block.stmts {
            match &mut stmt.op {
                Op::Parallel(map) if map.sink == Sink::Map => self.map(map),
                Op::Parallel(_) => {}
                op => op.blocks_mut().for_each(|inner| self.block(inner)),
            }
        }
    }

    fn map(&mut self, map: &mut Parallel) {
        let &[.., row, column] = &map.body.params[..] else { return };
        let ranges = map.body.params.iter().copied().zip(map.ranges.iter().copied()).collect();
        let mut diagonals: Vec<Value> = Vec::new();
        for mut stmt in std::mem::take(&mut map.body.stmts) {
            match &mut stmt.op {
                Op::Prim(Prim::Lt | Prim::Le, args) if args[..] == [row, column] || args[..] == [column, row] => {
                    diagonals.extend(&stmt.results);
                }
                Op::If { condition, then, otherwise } if diagonals.contains(condition) => {
                    for side in [then, otherwise] {
                        let trips = |range| self.constants.count(&[range]);
                        if !contractions(&map.body.params, &side.stmts, trips).is_empty()
                            && self.is_safe_anywhere(&side.stmts, &ranges)
                        {
                            map.body.stmts.append(&mut side.stmts);
                            let text = "both triangles of the product are computed, so that tiles share its loads";
                            self.notes.push(Note { origin: stmt.origin.clone(), text: text.into() });
                        }
                    }
                }
                _ => {}
            }
            map.body.stmts.push(stmt);
        }
    }

    /// Whether statements can run for all the indices in `ranges`. A load may have been proved from the branch, so each
    /// of its indices must run over just the axis that it names.
    fn is_safe_anywhere(&self, stmts: &[Stmt], ranges: &FxHashMap<Value, Range>) -> bool {
        let is_in_bounds = |index: &Value, size: &Option<Value>| {
            let covers = |range: &Range| self.constants.integer(range.start) == Some(0) && Some(range.end) == *size;
            ranges.get(index).is_some_and(covers)
        };
        stmts.iter().all(|stmt| match &stmt.op {
            op if self.constants.may_fail(op, self.function) => false,
            Op::Prim(..) => true,
            Op::Load(access) => self.shapes.get(&access.array).is_some_and(|shape| {
                shape.len() == access.indices.len()
                    && access.indices.iter().zip(shape).all(|(index, size)| is_in_bounds(index, size))
            }),
            op if op.is_reduce() => {
                let mut ranges = ranges.clone();
                ranges.extend(op.indices().iter().copied().zip(op.ranges().iter().copied()));
                op.blocks().all(|block| self.is_safe_anywhere(&block.stmts, &ranges))
            }
            _ => false,
        })
    }
}
