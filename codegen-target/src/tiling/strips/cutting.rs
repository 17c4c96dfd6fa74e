//! Restricts a range to one strip, and has the readers of its arrays count from the strip's start.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Function, Op, Origin, Prim, Stmt, Value};
use crate::opt::Writer;

/// The number of strips with at most `most` indices that cover `0..size`.
pub(super) fn count(writer: &mut Writer<'_>, size: Value, most: Value) -> Value {
    let padded = writer.fold(Prim::Add, -1i64, &[size, most]);
    writer.prim(Prim::Div, &[padded, most])
}

/// Where one strip lies along an axis.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub start: Value,
    pub length: Value,
}

impl Extent {
    /// One of the strips that [`count`] counts.
    pub fn numbered(writer: &mut Writer<'_>, number: Value, size: Value, most: Value) -> Self {
        let start = writer.prim(Prim::Mul, &[number, most]);
        let rest = writer.prim(Prim::Sub, &[size, start]);
        Self { start, length: writer.prim(Prim::Min, &[rest, most]) }
    }

    /// Has one range of a map or a loop cover only this strip. The range must start at 0.
    pub fn restrict(self, function: &mut Function, stmt: &mut Stmt, axis: usize) {
        let (range, body) = match &mut stmt.op {
            Op::Parallel(map) => (&mut map.ranges[axis], &mut map.body),
            Op::Loop { range: Some(range), body, .. } => (range, body),
            _ => unreachable!("only maps and counted loops are cut"),
        };
        range.end = self.length;
        let index = body.params[axis];
        body.params[axis] = function.new_value_like(index);
        let sum = Op::Prim(Prim::Add, vec![self.start, body.params[axis]]);
        body.stmts.insert(0, Stmt::new(vec![index], sum, &stmt.origin));
    }
}

/// For each array that is only a strip, the axes that are cut and where it starts along them.
#[derive(Default)]
pub(super) struct Starts(FxHashMap<Value, Vec<(usize, Value)>>);

impl Starts {
    pub fn add(&mut self, arrays: &[Value], axis: usize, extent: Extent) {
        for &array in arrays {
            self.0.entry(array).or_default().push((axis, extent.start));
        }
    }

    /// An index along an axis that is cut must be the reader's own, which is always in the strip.
    pub fn shift_loads(&self, function: &mut Function, reader: &mut Stmt) {
        for block in reader.op.blocks_mut() {
            self.shift_loads_in(function, block, &reader.origin);
        }
    }

    fn shift_loads_in(&self, function: &mut Function, block: &mut Block, origin: &Origin) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            self.shift_loads(function, &mut stmt);
            if let Op::Load(access) = &mut stmt.op {
                for &(axis, start) in self.0.get(&access.array).into_iter().flatten() {
                    let mut writer = Writer::new(function, &mut block.stmts, origin);
                    access.indices[axis] = writer.prim(Prim::Sub, &[access.indices[axis], start]);
                    access.checked &= !(1 << axis);
                }
            }
            block.stmts.push(stmt);
        }
    }
}
