//! Moves a choice between rows into their elements, if one of the rows is an old array's own.
//!
//! ```text
//! map i { if i == k { map j { v(j) } } else { a[i] } }    becomes    map i { map j { if i == k { v(j) } else { a[i, j] } } }
//! ```
//!
//! That is a perfect nest, which is merged into a map of scalars that can be narrowed.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Function, Op, Parallel, Range, ScalarType, Sink, Stmt, Value};
use crate::opt::edit::{Writer, edit_body};
use crate::opt::simplify::Shape;

/// The most statements of a side that are repeated for each element of its row.
const MAX_REPEATED_STATEMENTS: usize = 16;

pub(in crate::opt) fn choose_by_element(function: &mut Function, shapes: &FxHashMap<Value, Shape>) -> bool {
    edit_body(function, |function, body| in_block(body, function, shapes))
}

fn in_block(block: &mut Block, function: &mut Function, shapes: &FxHashMap<Value, Shape>) -> bool {
    let mut changed = false;
    for stmt in &mut block.stmts {
        match &mut stmt.op {
            Op::Parallel(map) => changed |= map.sink == Sink::Map && in_map(&mut map.body, function, shapes).is_some(),
            op => op.blocks_mut().for_each(|inner| changed |= in_block(inner, function, shapes)),
        }
    }
    changed
}

fn in_map(body: &mut Block, function: &mut Function, shapes: &FxHashMap<Value, Shape>) -> Option<()> {
    let choice = last_of(body).filter(|stmt| matches!(stmt.op, Op::If { .. }))?;
    let ranges = own_row(choice, &body.params)?.ranges.clone();
    let outside = body.free_values();
    let rows = Rows { ranges: &ranges, shapes };
    if choice.results.iter().any(|&row| usize::from(function.type_of(row).rank) != ranges.len()) {
        return None;
    }
    if !ranges.iter().all(|range| outside.contains(&range.end)) || !choice.op.blocks().all(|side| rows.fit(side)) {
        return None;
    }
    let choice = body.stmts.pop()?;
    let indices: Vec<Value> = ranges.iter().map(|_| function.new_value(ScalarType::I64)).collect();
    let writer = &mut Writer::new(function, &mut body.stmts, &choice.origin);
    let elements = Block { params: indices.clone(), ..writer.block(|writer| elements_of(writer, &choice, &indices)) };
    let label = choice.label.clone();
    writer.operation(label, choice.results.clone(), Parallel::new(ranges.clone(), elements, Sink::Map));
    Some(())
}

/// The last statement of a block, if the block gives just its results.
fn last_of(block: &Block) -> Option<&Stmt> {
    block.stmts.last().filter(|stmt| !stmt.results.is_empty() && stmt.results == block.results)
}

/// A map, among those that a statement chooses from, that copies the row of an array at the indices `outer`.
fn own_row<'a>(stmt: &'a Stmt, outer: &[Value]) -> Option<&'a Parallel> {
    let Op::Parallel(map) = &stmt.op else {
        return stmt.op.blocks().find_map(|side| own_row(last_of(side)?, outer));
    };
    let is_own_element =
        |op: &Op| matches!(op, Op::Load(access) if access.indices == [outer, &map.body.params].concat());
    (!map.body.stmts.is_empty() && map.body.stmts.iter().all(|stmt| is_own_element(&stmt.op))).then_some(map)
}

/// The rows that are chosen from.
struct Rows<'a> {
    ranges: &'a [Range],
    shapes: &'a FxHashMap<Value, Shape>,
}

impl Rows<'_> {
    /// Whether a side gives such rows on every path, after a little scalar work.
    fn fit(&self, side: &Block) -> bool {
        let Some(last) = last_of(side) else {
            let sizes: Shape = self.ranges.iter().map(|range| Some(range.end)).collect();
            return side.stmts.is_empty() && side.results.iter().all(|row| self.shapes.get(row) == Some(&sizes));
        };
        let before = &side.stmts[..side.stmts.len() - 1];
        let gives_rows = match &last.op {
            Op::Parallel(map) => map.sink == Sink::Map && map.ranges == self.ranges,
            Op::If { then, otherwise, .. } => self.fit(then) && self.fit(otherwise),
            _ => false,
        };
        gives_rows
            && before.len() <= MAX_REPEATED_STATEMENTS
            && before.iter().all(|stmt| matches!(stmt.op, Op::Prim(..) | Op::Load(_)))
    }
}

/// Emits the elements at `indices` of the rows that a map or a choice gives.
fn elements_of(writer: &mut Writer, stmt: &Stmt, indices: &[Value]) -> Vec<Value> {
    let Op::If { condition, then, otherwise } = &stmt.op else {
        return writer.inline(&stmt.op.as_parallel().expect("a row is made by a map").body, indices);
    };
    let [then, otherwise] = [then, otherwise].map(|side| {
        writer.block(|writer| match side.stmts.split_last() {
            Some((last, before)) => {
                writer.stmts.extend_from_slice(before);
                elements_of(writer, last, indices)
            }
            None => side.results.iter().map(|&row| writer.load(row, indices)).collect(),
        })
    });
    let results = writer.values_like(&then.results);
    writer.define(results.clone(), Op::If { condition: *condition, then, otherwise });
    results
}
