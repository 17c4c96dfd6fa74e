//! Moves a loop that updates one column after another into a map over the rows: loop interchange.
//!
//! That is how an array language spells a recursive filter or a tridiagonal solver for many lines at once. As it stands,
//! each iteration is a launch that touches one element of every cache line. Inside the map it is a
//! [sweep](crate::analysis::Sweep), which keeps the recurrence in registers:
//!
//! ```text
//! for k in 1..w { c[.., k] += c[.., k - 1]; }    becomes    map y in 0..h { var r = c[y]; for k in 1..w { r[k] += r[k - 1]; } r }
//! ```
//!
//! The map goes through whole rows, so the host takes it only if the loop covers a good part of them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::integers::{Form, Integers, Surroundings};
use super::update::wrapped;
use crate::ir::{
    Access, Block, Function, Note, Op, Parallel, Places, Prim, Range, Renaming, Scalar, ScalarType, Sink, Stmt, Type,
    Value, rename,
};
use crate::opt::edit::{Writer, edit_body, refresh};
use crate::opt::simplify::Shape;

/// A row has at most so many elements for each iteration of the loop.
const MOST_ELEMENTS_PER_ITERATION: i64 = 8;
/// One work-item runs a whole row, and a watchdog's limit cannot cut that.
const LONGEST_ROW: i64 = 1 << 16;
/// A longer loop would make a kernel that takes longer to build than it saves.
const MOST_STATEMENTS: usize = 300;

pub(in crate::opt) fn sweep_rows(
    function: &mut Function,
    shapes: &FxHashMap<Value, Shape>,
    notes: &mut Vec<Note>,
) -> bool {
    if !function.body.any(&Op::stores_region) {
        return false;
    }
    let surroundings = Surroundings::of(function, shapes);
    let notes_before = notes.len();
    edit_body(function, |function, body| interchange_in(body, function, shapes, &surroundings, notes));
    notes.len() > notes_before
}

fn interchange_in(
    block: &mut Block,
    function: &mut Function,
    shapes: &FxHashMap<Value, Shape>,
    surroundings: &Surroundings,
    notes: &mut Vec<Note>,
) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        if let Some(columns) = ColumnLoop::of(&stmt, function, shapes, surroundings) {
            let text = "the loop over columns runs inside each row, where it covers much of the row".into();
            notes.push(Note { origin: stmt.origin.clone(), text });
            columns.emit_choice(&mut Writer::new(function, &mut block.stmts, &stmt.origin));
            continue;
        }
        if stmt.op.as_parallel().is_none() {
            for inner in stmt.op.blocks_mut() {
                interchange_in(inner, function, shapes, surroundings, notes);
            }
        }
        block.stmts.push(stmt);
    }
}

/// A counted loop whose operations all run over the same rows, each of which reads and writes only itself.
struct ColumnLoop<'a> {
    stmt: &'a Stmt,
    range: Range,
    init: &'a [Value],
    body: &'a Block,
    /// The sizes of each array of its state.
    sizes: Vec<Vec<Value>>,
    rows: Rows<'a>,
}

/// The rows that an operation runs over.
#[derive(PartialEq)]
struct Rows<'a> {
    ranges: &'a [Range],
    /// For each range, the row of the arrays that its first index stands for.
    starts: Vec<Form>,
}

impl<'a> ColumnLoop<'a> {
    fn of(
        stmt: &'a Stmt,
        function: &Function,
        shapes: &FxHashMap<Value, Shape>,
        surroundings: &Surroundings,
    ) -> Option<Self> {
        let Op::Loop { range: Some(range), init, body } = &stmt.op else { return None };
        let scatter = body.stmts.iter().find(|inner| inner.op.stores_region())?.op.as_parallel()?;
        if stmt.size() > MOST_STATEMENTS || init.iter().any(|&value| !function.type_of(value).is_array()) {
            return None;
        }
        let state = &body.params[1..];
        let sizes_of = |array| shapes.get(array)?.iter().copied().collect::<Option<Vec<Value>>>();
        let sizes: Vec<Vec<Value>> = init.iter().map(sizes_of).collect::<Option<_>>()?;
        let rows = Rows::of(scatter, surroundings)?;
        let defined: FxHashSet<Value> =
            body.stmts.iter().flat_map(|it| &it.results).chain(&body.params).copied().collect();
        let moves = |value: &Value| defined.contains(value);
        if rows.ranges.iter().any(|range| moves(&range.end)) || rows.starts.iter().flat_map(Form::atoms).any(moves) {
            return None;
        }

        let mut walk = Walk {
            function,
            surroundings,
            rows: &rows,
            counter: body.params[0],
            members: state.iter().copied().zip(0..).collect(),
            temporaries: FxHashSet::default(),
        };
        let is_by_rows = body.stmts.iter().all(|inner| walk.accepts(inner))
            && body.results.iter().zip(0..).all(|(result, member)| walk.members.get(result) == Some(&member))
            && sizes.iter().all(|sizes| sizes.len() == rows.ranges.len() + 1);
        is_by_rows.then_some(Self { stmt, range: *range, init, body, sizes, rows })
    }

    /// Writes `if the loop covers enough { the map } else { the loop }`.
    fn emit_choice(&self, writer: &mut Writer) {
        let iterations = writer.prim(Prim::Span, &[self.range.start, self.range.end]);
        let [zero, longest, most] = [0, LONGEST_ROW, MOST_ELEMENTS_PER_ITERATION].map(|value| writer.constant(value));
        let mut tests = vec![writer.prim(Prim::Lt, &[zero, iterations])];
        for sizes in &self.sizes {
            let length = sizes[sizes.len() - 1];
            let fewest = writer.prim(Prim::Div, &[length, most]);
            tests.extend([[length, longest], [fewest, iterations]].map(|sides| writer.prim(Prim::Le, &sides)));
        }
        let condition = writer.fold(Prim::And, true, &tests);
        let then = writer.block(|writer| {
            let swept = self.emit_map(writer);
            swept.into_iter().zip(0..).map(|(rows, member)| self.put_back(writer, rows, member)).collect()
        });
        let results = writer.values_like(&self.stmt.results);
        let otherwise =
            Block { results: results.clone(), stmts: vec![Stmt { results, ..self.stmt.clone() }], params: Vec::new() };
        writer.define(self.stmt.results.clone(), Op::If { condition, then, otherwise });
    }

    /// Writes the map over the rows, and gives its results.
    fn emit_map(&self, writer: &mut Writer) -> Vec<Value> {
        let params: Vec<Value> = self.rows.ranges.iter().map(|_| writer.function.new_value(ScalarType::I64)).collect();
        let body = writer.block(|writer| {
            let init: Vec<Value> = (0..self.init.len()).map(|member| self.copy_row(writer, &params, member)).collect();
            let state = writer.values_like(&init);
            let iteration = writer.block(|writer| self.emit_iteration(writer, &params, &state));
            let body = Block { params: [&self.body.params[..1], &state].concat(), ..iteration };
            let op = Op::Loop { range: Some(self.range), init, body };
            let sweep = Stmt {
                results: writer.values_like(&state),
                op,
                origin: self.stmt.origin.clone(),
                label: self.stmt.label.derived("row"),
            };
            // It shares its counter and its scalars with the loop as it was.
            let sweep = refresh(sweep, writer.function, &mut Renaming::default());
            let results = sweep.results.clone();
            writer.stmts.push(sweep);
            results
        });
        let results = writer.values_like(&self.stmt.results);
        for (&result, &original) in results.iter().zip(&self.stmt.results) {
            writer.function.name_after(result, original);
        }
        let map = Parallel::new(self.rows.ranges.to_vec(), Block { params, ..body }, Sink::Map);
        writer.operation(self.stmt.label.derived("sweep"), results.clone(), map);
        results
    }

    fn copy_row(&self, writer: &mut Writer, row: &[Value], member: usize) -> Value {
        let array = self.init[member];
        let column = writer.function.new_value(ScalarType::I64);
        let body = writer.block(|writer| {
            let place = [&self.rows.place(writer, row)[..], &[column]].concat();
            vec![writer.load(array, &place)]
        });
        let map = Parallel::new(vec![self.columns(writer, member)], Block { params: vec![column], ..body }, Sink::Map);
        writer.op(Type { rank: 1, ..writer.function.type_of(array) }, Op::Parallel(Box::new(map)))
    }

    fn columns(&self, writer: &mut Writer, member: usize) -> Range {
        Range { start: writer.constant(0i64), end: self.sizes[member][self.rows.ranges.len()] }
    }

    /// Writes the loop's body for one row, and gives the next state.
    fn emit_iteration(&self, writer: &mut Writer, row: &[Value], state: &[Value]) -> Vec<Value> {
        let mut rows: Renaming = self.body.params[1..].iter().copied().zip(state.iter().copied()).collect();
        let mut elements = Renaming::default();
        for stmt in &self.body.stmts {
            let Some(operation) = stmt.op.as_parallel() else {
                writer.stmts.push(stmt.clone());
                continue;
            };
            let mut body = operation.body.clone();
            for inner in &mut body.stmts {
                if let Op::Load(access) = &mut inner.op
                    && let Some(&own_row) = rows.get(&access.array)
                {
                    access.array = own_row;
                    access.indices.drain(..row.len());
                }
            }
            let mut forwarded = Renaming::default();
            body.forward_loads(&elements, &mut forwarded);
            rename(&mut body, &forwarded);
            let mut indices = row.to_vec();
            indices.resize(operation.ranges.len(), writer.constant(0i64));
            let given = writer.inline(&body, &indices);

            let Sink::Scatter { bases, .. } = &operation.sink else {
                elements.extend(stmt.results.iter().copied().zip(given));
                continue;
            };
            let (keys, values) = given.split_at(operation.sink.key_count());
            for ((base, &value), &result) in bases.iter().zip(values).zip(&stmt.results) {
                let array = rows[base];
                let access = Access { array, indices: keys[keys.len() - 1..].to_vec(), checked: 0, name: "row".into() };
                rows.insert(result, writer.op(writer.function.type_of(array), Op::Update(access, value)));
            }
        }
        self.body.results.iter().map(|result| rows[result]).collect()
    }

    /// Gives an array of the state with its new rows in their places.
    fn put_back(&self, writer: &mut Writer, rows: Value, member: usize) -> Value {
        let is_whole = self.rows.ranges.iter().zip(&self.sizes[member]).all(|(range, &size)| range.end == size);
        if is_whole {
            return rows;
        }
        let ranges = [self.rows.ranges, &[self.columns(writer, member)]].concat();
        let params: Vec<Value> = ranges.iter().map(|_| writer.function.new_value(ScalarType::I64)).collect();
        let (row, column) = params.split_at(self.rows.ranges.len());
        let body = writer.block(|writer| {
            [&[writer.constant(true)], &self.rows.place(writer, row)[..], column, &[writer.load(rows, &params)]]
                .concat()
        });
        let sink = Sink::Scatter { bases: vec![self.init[member]], places: Places::Region { rank: ranges.len() } };
        let results = writer.values_like(&[rows]);
        let label = self.stmt.label.derived(format!("swept{}", member + 1));
        writer.operation(label, results.clone(), Parallel::new(ranges, Block { params, ..body }, sink));
        results[0]
    }
}

impl<'a> Rows<'a> {
    /// Those of a scatter into a region, if it stores one element of each.
    fn of(scatter: &'a Parallel, surroundings: &Surroundings) -> Option<Self> {
        let integers = Integers::of_region(surroundings, scatter, &[]);
        let (&is_valid, place) = scatter.body.results[..scatter.sink.key_count()].split_first()?;
        let (_, row) = place.split_last().filter(|(_, row)| !row.is_empty())?;
        let (ranges, others) = scatter.ranges.split_at_checked(row.len())?;
        let starts = starts_of(row, &integers)?;
        let constants = &surroundings.constants;
        let stores_one = constants.count(others) == Some(1) && constants.get(is_valid) == Some(Scalar::from(true));
        stores_one.then_some(Self { ranges, starts })
    }

    /// Writes the leading indices in the arrays of the row at some indices of the ranges.
    fn place(&self, writer: &mut Writer, row: &[Value]) -> Vec<Value> {
        let index = |(start, &own): (&Form, _)| wrapped(writer, &Form::atom(own).plus(1, start), &Renaming::default());
        self.starts.iter().zip(row).map(index).collect()
    }
}

/// What each of some indices adds to the operation's own index at its position, if that is the same for all elements.
fn starts_of(row: &[Value], integers: &Integers<'_>) -> Option<Vec<Form>> {
    let start = |(&index, &own): (&Value, &Value)| {
        let start = integers.form(index).minus(&Form::atom(own));
        let is_invariant = start.atoms().all(|&atom| integers.is_invariant(atom));
        is_invariant.then_some(start)
    };
    row.iter().zip(&integers.indices).map(start).collect()
}

/// Goes through a loop's statements, and tests that each keeps to its row.
struct Walk<'a> {
    function: &'a Function,
    surroundings: &'a Surroundings,
    rows: &'a Rows<'a>,
    counter: Value,
    /// For each array so far that is the state with some columns replaced, which member it is.
    members: FxHashMap<Value, usize>,
    /// The arrays so far that have one scalar for each row.
    temporaries: FxHashSet<Value>,
}

impl Walk<'_> {
    fn accepts(&mut self, stmt: &Stmt) -> bool {
        let Some(operation) = stmt.op.as_parallel() else {
            return matches!(stmt.op, Op::Prim(..) | Op::Load(_))
                && !self.surroundings.constants.may_fail(&stmt.op, self.function)
                && !self.uses_own_arrays(stmt);
        };
        let integers = Integers::of_region(self.surroundings, operation, &[]);
        if !operation.body.stmts.iter().all(|inner| self.keeps_to_row(inner, &integers))
            || operation.body.results.iter().any(|&value| self.function.type_of(value).is_array())
        {
            return false;
        }
        match &operation.sink {
            Sink::Map if operation.ranges == self.rows.ranges => {
                self.temporaries.extend(&stmt.results);
                true
            }
            Sink::Scatter { bases, places: Places::Region { rank } } => {
                let column = integers.form(operation.body.results[*rank]);
                let members: Option<Vec<usize>> = bases.iter().map(|base| self.members.get(base).copied()).collect();
                self.members.extend(stmt.results.iter().copied().zip(members.iter().flatten().copied()));
                members.is_some()
                    && Rows::of(operation, self.surroundings).as_ref() == Some(self.rows)
                    && self.steps_along(&column, &integers)
            }
            _ => false,
        }
    }

    /// Whether a column moves by one in each iteration, and is the same for all rows.
    fn steps_along(&self, column: &Form, integers: &Integers<'_>) -> bool {
        column.coefficient(self.counter).abs() == 1 && column.atoms().all(|&atom| integers.is_invariant(atom))
    }

    fn keeps_to_row(&self, stmt: &Stmt, integers: &Integers<'_>) -> bool {
        let row_rank = self.rows.ranges.len();
        match &stmt.op {
            Op::Load(access) if self.temporaries.contains(&access.array) => {
                access.checked == 0 && integers.indices.get(..row_rank) == Some(&access.indices[..])
            }
            Op::Load(access) if self.members.contains_key(&access.array) => {
                let [row @ .., column] = &access.indices[..] else { return false };
                access.checked == 0
                    && starts_of(row, integers).as_ref() == Some(&self.rows.starts)
                    && self.steps_along(&integers.form(*column), integers)
            }
            Op::Prim(..) | Op::Load(_) | Op::Check { .. } => true,
            Op::If { .. } => !self.uses_own_arrays(stmt) && !stmt.op.blocks().any(|block| block.any(&Op::repeats)),
            _ => false,
        }
    }

    fn uses_own_arrays(&self, stmt: &Stmt) -> bool {
        stmt.inputs().iter().any(|input| self.members.contains_key(input) || self.temporaries.contains(input))
    }
}
