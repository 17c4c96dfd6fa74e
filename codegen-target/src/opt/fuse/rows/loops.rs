//! Restates a loop of the host as the work for one row, if its rows never meet: loop interchange.
//!
//! ```text
//! var x = a;                                                   map r in 0..rows {
//! while span < n {                                                 var x = map i in 0..n { a[r, i] };
//!     x = map r in 0..rows, i in 0..n { x[r, i ^ span] };          while span < n { x = map i in 0..n { x[i ^ span] }; span *= 2; }
//!     span *= 2;                                                   x
//! }                                                            }
//! ```
//!
//! Each row runs the loop's scalar code for itself. When the loop ends must follow from integers that the host has, so
//! that the work-items which share a row go through it together, even after one of them has failed.

use rustc_hash::FxHashSet;

use super::Fuser;
use super::reads::Reads;
use super::stage::{Kind, Stage, load, read_rows};
use crate::ir::{Block, Op, Parallel, Range, Renaming, ScalarType, Sink, Stmt, Type, Value, rename};
use crate::opt::edit::Writer;

/// A longer loop would make a kernel that takes longer to build than it saves.
const MAX_STATEMENTS: usize = 600;

pub(super) fn stage_of_loop(stmt: &Stmt, rows: &[Range], fuser: &mut Fuser<'_>) -> Option<Stage> {
    let Op::Loop { init, .. } = &stmt.op else { return None };
    let is_array = |value: &Value| fuser.function.type_of(*value).is_array();
    // With no row, there would be nobody to give a scalar.
    if stmt.size() > MAX_STATEMENTS || stmt.results.iter().any(|it| !is_array(it) && fuser.used.contains(it)) {
        return None;
    }
    let arrays: Vec<Value> = stmt.results.iter().copied().filter(is_array).collect();
    let firsts: Vec<Value> = init.iter().copied().filter(is_array).collect();
    let inputs: FxHashSet<Value> = stmt.inputs().into_iter().collect();
    let is_integer = |value: &Value| !is_array(value) && !fuser.function.type_of(*value).scalar.is_float();
    let steering = inputs.iter().copied().filter(is_integer).collect();

    let indices = rows.iter().map(|_| fuser.function.new_value(ScalarType::I64)).collect();
    let mut interchange = Interchange {
        fuser,
        ranges: rows,
        indices,
        inputs,
        steering,
        rows: Renaming::default(),
        reads: Reads::default(),
        invariants: Vec::new(),
        bytes: 0,
    };
    let mut stmts = Vec::new();
    let mut first_rows = Renaming::default();
    for &first in &firsts {
        first_rows.insert(first, interchange.copy_row(first, stmt, &mut stmts)?);
    }
    stmts.push(interchange.repeat(stmt, Some(&first_rows))?);

    let Interchange { indices, rows, mut reads, mut invariants, bytes, inputs, .. } = interchange;
    if arrays.is_empty() || rows.keys().any(|array| reads.others.contains(array)) {
        return None;
    }
    reads.rows.retain(|array| !rows.contains_key(array));
    invariants.extend(&reads.rows);
    invariants.retain(|value| inputs.contains(value));
    reads.rows.extend(firsts.iter().filter(|&first| fuser.function.type_of(first_rows[first]).is_array()));
    let row = Block { params: indices, stmts, results: arrays.iter().map(|array| rows[array]).collect() };
    Some(Stage { kind: Kind::Loop { bytes }, row, arrays, rest: None, reads, invariants })
}

struct Interchange<'a, 'b> {
    fuser: &'a mut Fuser<'b>,
    ranges: &'a [Range],
    /// The indices of the row.
    indices: Vec<Value>,
    /// The values from outside the loop.
    inputs: FxHashSet<Value>,
    /// The integers that follow from those alone.
    steering: FxHashSet<Value>,
    /// The row of each array that the loop has made so far.
    rows: Renaming,
    reads: Reads,
    /// The integers that the loop's own scalar code reads.
    invariants: Vec<Value>,
    bytes: u32,
}

impl Interchange<'_, '_> {
    /// The sizes of an array's rows, if it has one for each index, of a shape that is settled before the loop.
    fn row_shape(&self, array: Value) -> Option<Vec<Value>> {
        let shape: Vec<Value> = self.fuser.shapes.get(&array)?.iter().copied().collect::<Option<_>>()?;
        let (leading, rest) = shape.split_at_checked(self.ranges.len())?;
        leading.iter().eq(self.ranges.iter().map(|range| &range.end)).then(|| rest.to_vec())
    }

    /// A new value for the row of an array.
    fn new_row(&mut self, array: Value) -> Option<Value> {
        let rank = self.row_shape(array)?.len() as u8;
        let function = &mut *self.fuser.function;
        let row = function.new_namesake(array, Type { rank, ..function.type_of(array) });
        self.rows.insert(array, row);
        Some(row)
    }

    /// Appends a copy of the row of an array from outside the loop.
    fn copy_row(&mut self, array: Value, source: &Stmt, stmts: &mut Vec<Stmt>) -> Option<Value> {
        let shape = self.row_shape(array)?;
        let function = &mut *self.fuser.function;
        if shape.is_empty() {
            return Some(load(&mut Writer::new(function, stmts, &source.origin), array, self.indices.clone()));
        }
        let mut body =
            Block { params: shape.iter().map(|_| function.new_value(ScalarType::I64)).collect(), ..Block::default() };
        let indices = [&self.indices[..], &body.params].concat();
        body.results = vec![load(&mut Writer::new(function, &mut body.stmts, &source.origin), array, indices)];

        let of = Type { rank: shape.len() as u8, ..function.type_of(array) };
        let mut writer = Writer::new(function, stmts, &source.origin);
        // The host's ranges all start at zero.
        let start = self.ranges[0].start;
        let ranges = shape.into_iter().map(|end| Range { start, end }).collect();
        self.bytes += of.scalar.bytes() as u32;
        Some(writer.op(of, Op::Parallel(Box::new(Parallel::new(ranges, body, Sink::Map)))))
    }

    /// Each value, or its row if it is an array.
    fn rows_of(&self, values: &[Value], rows: &Renaming) -> Option<Vec<Value>> {
        let is_array = |value: Value| self.fuser.function.type_of(value).is_array();
        values.iter().map(|&value| if is_array(value) { rows.get(&value).copied() } else { Some(value) }).collect()
    }

    /// New rows for those of some values that are arrays, beside the other values.
    fn define(&mut self, values: &[Value]) -> Option<Vec<Value>> {
        let row = |&value: &Value| {
            if self.fuser.function.type_of(value).is_array() { self.new_row(value) } else { Some(value) }
        };
        values.iter().map(row).collect()
    }

    /// The outermost loop starts from `first_rows`, and one inside it from rows of the loop's own.
    fn repeat(&mut self, stmt: &Stmt, first_rows: Option<&Renaming>) -> Option<Stmt> {
        let Op::Loop { range, init, body } = &stmt.op else { return None };
        let Fuser { function, constants, .. } = &*self.fuser;
        let is_exact = |inner: &Stmt| {
            !function.type_of(inner.results[0]).scalar.is_float() && !constants.may_divide_by_zero(&inner.op, function)
        };
        let steered = stmt.steered_values(|value| self.steering.contains(&value), is_exact)?;
        self.steering.extend(steered);
        self.note_integers(stmt);

        let init = self.rows_of(init, first_rows.unwrap_or(&self.rows))?;
        let mut row = Block { params: self.define(&body.params)?, ..Block::default() };
        for inner in &body.stmts {
            self.statement(inner, body, &mut row.stmts)?;
        }
        row.results = self.rows_of(&body.results, &self.rows)?;
        let op = Op::Loop { range: *range, init, body: row };
        Some(Stmt { results: self.define(&stmt.results)?, op, origin: stmt.origin.clone(), label: stmt.label.clone() })
    }

    fn note_integers(&mut self, stmt: &Stmt) {
        stmt.op.for_each_operand(|value| {
            if self.steering.contains(&value) {
                self.invariants.push(value);
            }
        });
    }

    fn statement(&mut self, stmt: &Stmt, body: &Block, stmts: &mut Vec<Stmt>) -> Option<()> {
        match &stmt.op {
            Op::Prim(..) if self.fuser.constants.may_divide_by_zero(&stmt.op, self.fuser.function) => return None,
            Op::Prim(..) => {
                self.note_integers(stmt);
                stmts.push(stmt.clone());
            }
            Op::Load(access) if access.checked == 0 => {
                self.reads.others.insert(access.array);
                stmts.push(stmt.clone());
            }
            Op::Exit { when, state } => {
                self.note_integers(stmt);
                stmts.push(Stmt {
                    op: Op::Exit { when: *when, state: self.rows_of(state, &self.rows)? },
                    ..stmt.clone()
                });
            }
            Op::Loop { .. } => stmts.push(self.repeat(stmt, None)?),
            Op::Parallel(map) if map.sink == Sink::Map && map.ranges.starts_with(self.ranges) => {
                self.map(stmt, body, stmts)?
            }
            _ => return None,
        }
        Some(())
    }

    fn map(&mut self, stmt: &Stmt, body: &Block, stmts: &mut Vec<Stmt>) -> Option<()> {
        let inputs = self.inputs.iter().chain(self.rows.keys()).copied().collect();
        let Stage { mut row, arrays, reads, .. } = Stage::of_map(stmt, self.ranges, &inputs, self.fuser)?;
        let renaming = row.params.drain(..).zip(self.indices.iter().copied()).collect();
        rename(&mut row, &renaming);
        if self.rows.keys().any(|array| reads.others.contains(array)) {
            return None;
        }
        read_rows(&mut row, &self.rows, self.ranges.len(), self.fuser.function);
        for (&array, &given) in arrays.iter().zip(&row.results) {
            let of = self.fuser.function.type_of(given);
            // The next state takes the memory of the last.
            if of.is_array() && !body.results.contains(&array) {
                self.bytes += of.scalar.bytes() as u32;
            }
            self.rows.insert(array, given);
        }
        self.reads.extend(reads);
        stmts.extend(row.stmts);
        Some(())
    }
}
