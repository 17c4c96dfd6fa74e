//! What all the ways of sorting share: where rows come from, how they are kept, and loops.
//!
//! Rows are kept as one array for each of their scalars, a *column*. Every index into one is in bounds by construction,
//! whatever the keys are, and so is not checked.

use super::super::Checker;
use super::super::sizes::Variation;
use super::MOST_ELEMENTS_IN_BODY;
use super::keys::RowFormat;
use crate::ir::{Access, Block, Op, Prim, Range, Renaming, ScalarType, Sink, Value, rename};

/// The elements of a sort, in row-major order. Their body is emitted once.
pub struct Source {
    pub ranges: Vec<Range>,
    /// How many indices each range has.
    pub lengths: Vec<Value>,
    pub count: Value,
    /// The most that `count` can be, which is the same for every element of a body.
    pub room: Value,
    pub body: Block,
    pub format: RowFormat,
}

/// Rows in order, from the first.
pub struct Sorted {
    pub columns: Vec<Value>,
    /// The indices into a column that come before a row's number.
    pub outer: Vec<Value>,
}

impl From<Vec<Value>> for Sorted {
    fn from(columns: Vec<Value>) -> Self {
        Self { columns, outer: Vec::new() }
    }
}

impl Source {
    /// Computes the row at a position.
    fn row(self, checker: &mut Checker, position: Value) -> Vec<Value> {
        let format = self.format.clone();
        let given = self.element(checker, position);
        format.row_of(checker, &given, position)
    }

    /// Computes what the body gives at a position.
    pub fn element(mut self, checker: &mut Checker, position: Value) -> Vec<Value> {
        let one = checker.index_constant(1);
        let mut renaming = Renaming::default();
        let mut rest = position;
        for (axis, range) in self.ranges.iter().enumerate().rev() {
            let mut offset = rest;
            if axis > 0 {
                let length = checker.prim(Prim::Max, &[self.lengths[axis], one]);
                [offset, rest] = [Prim::Rem, Prim::Div].map(|prim| checker.prim(prim, &[rest, length]));
            }
            renaming.insert(self.body.params[axis], checker.prim(Prim::Add, &[range.start, offset]));
        }
        rename(&mut self.body, &renaming);
        checker.stmts.append(&mut self.body.stmts);
        self.body.results
    }

    /// The columns of all the rows.
    pub fn columns(self, checker: &mut Checker) -> Vec<Value> {
        checker.over(&[self.count], Sink::Map, |checker, at| self.row(checker, at[0]))
    }

    /// Loops over the rows. `next` takes a position, its row and the state.
    pub fn fold(
        self,
        checker: &mut Checker,
        init: &[Value],
        next: impl FnOnce(&mut Checker, Value, Vec<Value>, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        count_to(checker, self.count, init, |checker, position, state| {
            let row = self.row(checker, position);
            next(checker, position, row, state)
        })
    }
}

pub fn load_row(checker: &mut Checker, columns: &[Value], at: &[Value]) -> Vec<Value> {
    columns.iter().map(|&column| checker.load_unchecked(column, at.to_vec())).collect()
}

/// The columns with one row replaced.
pub fn store_row(checker: &mut Checker, columns: &[Value], at: &[Value], row: &[Value]) -> Vec<Value> {
    let store = |(&array, &scalar): (&Value, &Value)| {
        let access = Access { array, indices: at.to_vec(), checked: 0, name: checker.name_of(array) };
        checker.emit(Op::Update(access, scalar), checker.class(array), at.len())
    };
    columns.iter().zip(row).map(store).collect()
}

pub fn select_row(checker: &mut Checker, condition: Value, then: &[Value], otherwise: &[Value]) -> Vec<Value> {
    then.iter().zip(otherwise).map(|(&a, &b)| checker.prim(Prim::Select, &[condition, a, b])).collect()
}

/// A count of rows in a body as an `i32`. One that is too large has failed the run, but a device goes on.
pub fn narrow_count(checker: &mut Checker, count: Value) -> Value {
    let most = checker.index_constant(MOST_ELEMENTS_IN_BODY);
    let count = checker.prim(Prim::Min, &[count, most]);
    narrow(checker, count)
}

pub fn narrow(checker: &mut Checker, index: Value) -> Value {
    checker.prim(Prim::Convert(ScalarType::I32), &[index])
}

pub fn widen(checker: &mut Checker, position: Value) -> Value {
    checker.prim(Prim::Convert(ScalarType::I64), &[position])
}

/// A loop over `0..end`, whose body takes the index and the state and gives the next state.
pub fn count_to(
    checker: &mut Checker,
    end: Value,
    init: &[Value],
    body: impl FnOnce(&mut Checker, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let range = Range { start: checker.index_constant(0), end };
    repeat(checker, Some(range), init, |checker, params| body(checker, params[0], &params[1..]))
}

/// A loop, whose body takes the parameters of an [`Op::Loop`].
pub fn repeat(
    checker: &mut Checker,
    range: Option<Range>,
    init: &[Value],
    body: impl FnOnce(&mut Checker, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let (first, outer) = (checker.mark(), checker.open());
    let mut params = Vec::from_iter(range.map(|_| checker.fresh(ScalarType::I64, 0)));
    params.extend(checker.arrays_of(init, 0));
    for param in &params {
        checker.facts[param.index()].variation = Variation::ELEMENT;
    }
    let next = body(checker, &params);
    let body = checker.close(outer, params, next);
    let results = checker.arrays_of(init, 0);
    checker.emit_compound(first, Op::Loop { range, init: init.to_vec(), body }, results.clone());
    results
}
