//! Gives an operation the ranges that go through memory in order, where it was written with others.
//!
//! Ranges that only make up a row-major position, which is then divided, become that position. This is how a reshape is
//! spelt by hand, and `split` then finds the ranges of the array that is read:
//!
//! ```text
//! map i in 0..m, j in 0..n { let k = i * n + j; a[k / w, k % w] }    becomes    map k in 0..m * n { a[k / w, k % w] }, reshaped
//! ```
//!
//! A reduction whose order is free steps along rows last, which is loop interchange:
//!
//! ```text
//! reduce(+) x in 0..w, y in 0..h { a[y, x] }    becomes    reduce(+) y in 0..h, x in 0..w { a[y, x] }
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::collapse::{Product, product, restore_shape};
use super::edit::{Writer, edit_body};
use super::polynomial::{Polynomial, Polynomials};
use crate::ir::{Block, Function, Note, Op, Parallel, Prim, Sink, Stmt, Value};

pub(super) fn order_traversals(function: &mut Function, notes: &mut Vec<Note>) -> bool {
    let notes_before = notes.len();
    let mut spans = FxHashMap::default();
    let polynomials = Polynomials::of(function);
    function.body.walk(&mut |stmt| {
        if let Op::Prim(Prim::Span, args) = &stmt.op {
            spans.insert(stmt.results[0], polynomials.get(args[1]).minus(&polynomials.get(args[0])));
        }
    });
    let mut orderer = Orderer { polynomials, spans, notes };
    edit_body(function, |function, body| orderer.block(function, body));
    notes.len() > notes_before
}

struct Orderer<'a> {
    polynomials: Polynomials,
    /// What each count of a range is, unless the range is empty.
    spans: FxHashMap<Value, Polynomial>,
    notes: &'a mut Vec<Note>,
}

/// A value of a body that is the row-major position in its last ranges, and the only use of their indices.
struct Position {
    value: Value,
    first_axis: usize,
    /// It and the sums and products on the way to it.
    parts: FxHashSet<Value>,
}

impl Orderer<'_> {
    fn block(&mut self, function: &mut Function, block: &mut Block) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            let mut after = Vec::new();
            match &mut stmt.op {
                Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Reduce(_)) => {
                    if let Some(position) = self.divided_position(parallel) {
                        let written = parallel.ranges.clone();
                        join_ranges(&mut Writer::new(function, &mut block.stmts, &stmt.origin), parallel, &position);
                        if parallel.sink == Sink::Map {
                            let mut writer = Writer::new(function, &mut after, &stmt.origin);
                            for result in &mut stmt.results {
                                restore_shape(&mut writer, result, &written, parallel.ranges.len());
                            }
                        }
                        let text = "the last ranges become one, since only the position in them is used".into();
                        self.notes.push(Note { origin: stmt.origin.clone(), text });
                    } else if let Some(axis) = axis_along_rows(parallel) {
                        parallel.ranges[axis..].rotate_left(1);
                        parallel.body.params[axis..].rotate_left(1);
                        let text = format!("range {axis} of the reduce comes last, since its loads go along it");
                        self.notes.push(Note { origin: stmt.origin.clone(), text });
                    }
                }
                Op::Parallel(_) => {}
                op => op.blocks_mut().for_each(|inner| self.block(function, inner)),
            }
            block.stmts.push(stmt);
            block.stmts.append(&mut after);
        }
    }

    fn divided_position(&self, parallel: &Parallel) -> Option<Position> {
        let Parallel { ranges, body, .. } = parallel;
        let mut dividends = Vec::new();
        body.walk(&mut |stmt| {
            if let Op::Prim(Prim::Div | Prim::Rem | Prim::Shr | Prim::And, args) = &stmt.op {
                dividends.push(args[0]);
            }
        });
        let mut position = Polynomial::default();
        let mut stride = Polynomial::constant(1);
        for (axis, range) in ranges.iter().enumerate().rev() {
            if self.polynomials.get(range.start).as_constant() != Some(0) {
                return None;
            }
            position = position.plus(1, &stride.times_polynomial(&Polynomial::variable(body.params[axis])));
            if axis + 1 < ranges.len()
                && let Some(&value) = dividends.iter().find(|&&dividend| self.polynomials.get(dividend) == position)
            {
                return Some(Position { value, first_axis: axis, parts: parts_of(value, body, axis)? });
            }
            let count = self.spans.get(&range.end).cloned().unwrap_or_else(|| self.polynomials.get(range.end));
            // A count that is a long sum would make the strides of many ranges grow without bound.
            if stride.terms.len() * count.terms.len() > ranges.len() {
                return None;
            }
            stride = stride.times_polynomial(&count);
        }
        None
    }
}

/// The statements of a body that make `position` of the indices from `first_axis` on, if nothing else uses those.
fn parts_of(position: Value, body: &Block, first_axis: usize) -> Option<FxHashSet<Value>> {
    let mut hidden: FxHashSet<Value> = body.params[first_axis..].iter().copied().collect();
    let mut is_defined = false;
    for stmt in &body.stmts {
        let mut uses_hidden = false;
        stmt.for_each_use(&mut |value| uses_hidden |= hidden.contains(&value));
        match &stmt.op {
            _ if stmt.results == [position] => is_defined = true,
            _ if !uses_hidden => {}
            Op::Prim(Prim::Add | Prim::Sub | Prim::Mul, _) => hidden.extend(&stmt.results),
            _ => return None,
        }
    }
    if !is_defined || body.results.iter().any(|result| hidden.contains(result)) {
        return None;
    }
    hidden.insert(position);
    Some(hidden)
}

/// Makes a position the index of one range. `writer` writes before the operation.
fn join_ranges(writer: &mut Writer, Parallel { ranges, body, .. }: &mut Parallel, position: &Position) {
    for inner in ranges.split_off(position.first_axis + 1) {
        let outer = &mut ranges[position.first_axis];
        outer.end = product(writer, outer.end, inner.end, Product::MayOverflow);
    }
    body.params.splice(position.first_axis.., [position.value]);
    body.stmts.retain(|stmt: &Stmt| !stmt.results.iter().any(|result| position.parts.contains(result)));
}

/// The range of a commutative `reduce` that all of its loads go along, where they step from row to row with the last.
fn axis_along_rows(parallel: &Parallel) -> Option<usize> {
    let is_free = matches!(&parallel.sink, Sink::Reduce(combiner) if combiner.commutative);
    let (last, others) = parallel.body.params.split_last().filter(|_| is_free)?;
    let mut columns = FxHashSet::default();
    parallel.body.walk(&mut |stmt| {
        if let Op::Load(access) = &stmt.op
            && access.indices.contains(last)
        {
            columns.extend(access.indices.last().copied());
        }
    });
    others.iter().position(|index| columns.len() == 1 && columns.contains(index))
}
