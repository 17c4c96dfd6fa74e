//! Restates a statement of the host as the work for one row.
//!
//! | Statement | A row's work | What is left for the host |
//! |---|---|---|
//! | `map i, j { v }` | `map j { v }` | |
//! | `reduce i, j { v }` | `reduce j { v }` | `reduce i { those }` |
//! | `map j { f(reduce i { v }) }` | `map j { v }` | `map j { f(reduce i { those }) }` |

use rustc_hash::FxHashSet;

use super::reads::{Reads, Rules};
use super::{Fuser, Goal};
use crate::ir::{
    Access, Block, Function, Op, Parallel, Prim, Range, Renaming, Scalar, Sink, Stmt, Type, Value, backward_slice,
    rename,
};
use crate::opt::edit::{Writer, refresh};

/// Shorter rows are not worth a running total for each column.
const MIN_COLUMNS: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Map,
    Total,
    Columns,
    /// Its state and temporaries take this many bytes for each element of a row.
    Loop {
        bytes: u32,
    },
}

pub(super) struct Stage {
    pub kind: Kind,
    /// It takes the indices of a row, and gives that row of each of `arrays`.
    pub row: Block,
    pub arrays: Vec<Value>,
    /// The statement that makes the source's results of those arrays, unless they are the results.
    pub rest: Option<Stmt>,
    pub reads: Reads,
    /// For a loop: the arrays that it reads in every iteration, and the integers that it computes with.
    pub invariants: Vec<Value>,
}

impl Stage {
    pub fn of(stmt: &Stmt, rows: &[Range], fuser: &mut Fuser<'_>) -> Option<Self> {
        let parallel = match &stmt.op {
            Op::Loop { .. } if fuser.goal == Goal::Loops => return super::loops::stage_of_loop(stmt, rows, fuser),
            op => op.as_parallel().filter(|parallel| parallel.picks().is_none())?,
        };
        let inputs = stmt.inputs().into_iter().collect();
        match &parallel.sink {
            Sink::Map if parallel.ranges.starts_with(rows) => Self::of_map(stmt, rows, &inputs, fuser),
            Sink::Map if fuser.goal == Goal::Reductions => Self::of_columns(stmt, rows, &inputs, fuser),
            Sink::Reduce(_) if parallel.ranges.starts_with(rows) => Self::of_total(stmt, rows, &inputs, fuser),
            _ => None,
        }
    }

    /// Whether other stages can gain from joining it.
    pub fn can_lead(&self) -> bool {
        self.reads.has_ranges || matches!(self.kind, Kind::Loop { .. })
    }

    fn new(kind: Kind, row: Block, arrays: Vec<Value>, inputs: &FxHashSet<Value>, fuser: &Fuser<'_>) -> Option<Self> {
        let most_ranges = if fuser.goal == Goal::Loops { usize::MAX } else { 1 };
        let reads =
            Reads::of(&row.stmts, &Rules { function: fuser.function, indices: &row.params, inputs, most_ranges })?;
        let is_made_here = |value: &Value| row.stmts.iter().any(|stmt| stmt.results.contains(value));
        let is_plain = |value: &Value| !fuser.function.type_of(*value).is_array() || is_made_here(value);
        row.results.iter().all(is_plain).then_some(Self {
            kind,
            row,
            arrays,
            rest: None,
            reads,
            invariants: Vec::new(),
        })
    }

    pub fn of_map(stmt: &Stmt, rows: &[Range], inputs: &FxHashSet<Value>, fuser: &mut Fuser<'_>) -> Option<Self> {
        Self::new(Kind::Map, one_row(stmt, rows.len(), fuser.function), stmt.results.clone(), inputs, fuser)
    }

    fn of_total(stmt: &Stmt, rows: &[Range], inputs: &FxHashSet<Value>, fuser: &mut Fuser<'_>) -> Option<Self> {
        let row = one_row(stmt, rows.len(), fuser.function);
        let arrays = arrays_of(&row.results, rows.len(), fuser.function);
        let stage = Self::new(Kind::Total, row, arrays, inputs, fuser)?;

        let mut rest = copy_inside(stmt, fuser.function);
        let Op::Parallel(reduce) = &mut rest.op else { return None };
        reduce.ranges.truncate(rows.len());
        reduce.body.params.truncate(rows.len());
        load_instead(&mut reduce.body, &stage.arrays, &[], fuser.function, stmt);
        Some(Self { rest: Some(rest), ..stage })
    }

    fn of_columns(stmt: &Stmt, rows: &[Range], inputs: &FxHashSet<Value>, fuser: &mut Fuser<'_>) -> Option<Self> {
        let map = stmt.op.as_parallel()?;
        let position = map.body.stmts.iter().position(|inner| inner.op.repeats())?;
        let (before, [inner, after @ ..]) = map.body.stmts.split_at(position) else { return None };
        let reduce = inner.op.as_parallel().filter(|reduce| inner.op.is_reduce() && reduce.ranges == rows)?;
        let combiner = reduce.sink.combiner()?;
        let is_long = fuser.constants.count(&map.ranges).is_none_or(|columns| columns >= MIN_COLUMNS);
        if map.ranges.len() != 1
            || !is_long
            || !combiner.commutative
            || combiner.primitives().is_none()
            || after.iter().any(|later| later.op.repeats())
        {
            return None;
        }

        let needed = backward_slice(before, reduce.body.free_values());
        let stmts = needed.into_iter().chain(&reduce.body.stmts).cloned().collect();
        let body = Block { params: map.body.params.clone(), stmts, results: reduce.body.results.clone() };
        let operands = arrays_of(&body.results, 1, fuser.function);
        let op = Op::Parallel(Box::new(Parallel::new(map.ranges.clone(), body, Sink::Map)));
        let stmts = vec![Stmt { results: operands.clone(), op, ..stmt.clone() }];
        let arrays = arrays_of(&operands, rows.len(), fuser.function);
        let row = Block { params: reduce.body.params.clone(), stmts, results: operands };
        let stage = Self::new(Kind::Columns, row, arrays, inputs, fuser).filter(|it| !it.reads.rows.is_empty())?;

        let mut rest = copy_inside(stmt, fuser.function);
        let Op::Parallel(map) = &mut rest.op else { return None };
        let Op::Parallel(reduce) = &mut map.body.stmts[position].op else { return None };
        load_instead(&mut reduce.body, &stage.arrays, &map.body.params, fuser.function, stmt);
        Some(Self { rest: Some(rest), ..stage })
    }
}

/// Whether a reduction steps from row to row of what it loads.
pub(super) fn goes_down_columns(reduce: &Stmt) -> bool {
    let indices = reduce.op.indices();
    let is_by_row =
        |op: &Op| matches!(op, Op::Load(it) if it.indices.len() > indices.len() && it.indices.starts_with(indices));
    reduce.op.blocks().take(1).any(|body| body.any(&is_by_row))
}

/// What a map or a `reduce` does for one index of its first `axes` ranges.
fn one_row(stmt: &Stmt, axes: usize, function: &mut Function) -> Block {
    let mut parallel = stmt.op.as_parallel().expect("it has ranges").clone();
    if parallel.ranges.len() == axes {
        return parallel.body;
    }
    parallel.ranges.drain(..axes);
    let params = parallel.body.params.drain(..axes).collect();
    let own_axes = if parallel.sink == Sink::Map { parallel.ranges.len() } else { 0 };
    let results = arrays_of(&parallel.body.results, own_axes, function);
    for (&row, &whole) in results.iter().zip(&stmt.results) {
        function.name_after(row, whole);
    }
    let op = Op::Parallel(Box::new(parallel));
    let inner = Stmt { results: results.clone(), op, origin: stmt.origin.clone(), label: stmt.label.clone() };
    Block { params, stmts: vec![inner], results }
}

/// New values that have `axes` more axes than the `elements`.
fn arrays_of(elements: &[Value], axes: usize, function: &mut Function) -> Vec<Value> {
    let mut arrays = Vec::new();
    for &element in elements {
        let of = function.type_of(element);
        arrays.push(function.new_value(Type { rank: of.rank + axes as u8, ..of }));
    }
    arrays
}

/// A statement with the same results, and new values inside it.
fn copy_inside(stmt: &Stmt, function: &mut Function) -> Stmt {
    Stmt { results: stmt.results.clone(), ..refresh(stmt.clone(), function, &mut Renaming::default()) }
}

/// Has a body give the elements of `arrays` at its own indices, followed by `further` ones.
fn load_instead(body: &mut Block, arrays: &[Value], further: &[Value], function: &mut Function, source: &Stmt) {
    body.stmts.clear();
    let mut writer = Writer::new(function, &mut body.stmts, &source.origin);
    let indices = [&body.params[..], further].concat();
    body.results = arrays.iter().map(|&array| load(&mut writer, array, indices.clone())).collect();
}

/// Loads an element that is known to be in bounds.
pub(super) fn load(writer: &mut Writer, array: Value, indices: Vec<Value>) -> Value {
    let scalar = writer.function.type_of(array).scalar;
    writer.op(scalar, Op::Load(Access { array, indices, checked: 0, name: "rows".into() }))
}

/// Has a block read the `rows` that stand for some arrays, where it loads those at the row's own `axes` indices.
pub(super) fn read_rows(block: &mut Block, rows: &Renaming, axes: usize, function: &mut Function) {
    let mut scalars = rows.clone();
    scalars.retain(|_, row| !function.type_of(*row).is_array());
    let mut renaming = Renaming::default();
    block.forward_loads(&scalars, &mut renaming);
    rename(block, &renaming);
    index_rows(block, rows, axes, function);
}

fn index_rows(block: &mut Block, rows: &Renaming, axes: usize, function: &mut Function) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        for inner in stmt.op.blocks_mut() {
            index_rows(inner, rows, axes, function);
        }
        let Op::Load(access) = &mut stmt.op else {
            block.stmts.push(stmt);
            continue;
        };
        let Some(&row) = rows.get(&access.array) else {
            block.stmts.push(stmt);
            continue;
        };
        // A failure must name the axis of the whole array, which the row's own check would not.
        let origin = stmt.origin.clone();
        let mut writer = Writer::new(function, &mut block.stmts, &origin);
        let mut conditions = Vec::new();
        for axis in (axes..access.indices.len()).filter(|&axis| access.is_checked(axis)) {
            let size = writer.dim(row, axis - axes);
            conditions.push(writer.check_bounds(access, axis, size));
        }
        *access =
            Access { array: row, indices: access.indices[axes..].to_vec(), checked: 0, name: access.name.clone() };
        let is_inside = writer.fold(Prim::And, true, &conditions);
        let zero = writer.constant(Scalar::from_bits(writer.function.type_of(row).scalar, 0));
        writer.guard(is_inside, stmt, vec![zero]);
    }
}
