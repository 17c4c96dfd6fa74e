//! Makes one flat range of a range that depends on earlier indices and the ranges before it.
//!
//! Each combination of the earlier indices is a *row*, whose elements are the indices of the dependent range. The flat
//! range numbers all elements in order, so the work is shared out evenly however unlike the rows are. An element finds
//! its row by bisection, which a guide table narrows to the rows of its own block, as in Chen and Asau, "On Generating
//! Random Variates from an Empirical Distribution" (1974). For `filter i in 0..n, j in low(i)..high(i)`:
//!
//! ```text
//! let offsets = scan(+) r in 0..n + 1 { if r > 0 { the length of row r - 1 } else { 0 } };     filter1-offsets
//! let guide = map b in 0..offsets[n] / 32 + 2 { the row of element 32 * b, among all };        filter1-guide
//! filter e in 0..offsets[n] {                                                                  filter1
//!     let i = the row of element e, from guide[e / 32] to guide[e / 32 + 1];
//!     let j = low(i) + e - offsets[i];
//!     …
//! }
//! ```
//!
//! So an element of a long row takes no step of bisection, and one among rows of single elements takes five. Bounds
//! that take more than a few plain operations are not computed for each element, but stored by a `map`,
//! `filter1-bounds`.

use super::Checker;
use super::ranges::{Axis, Indices, Steps};
use super::room::Definition;
use crate::front::diagnostic::Result;
use crate::front::syntax;
use crate::ir::ScalarType::{I32, I64, U32};
use crate::ir::{Block, Combiner, Failure, Label, Op, Prim, Range, Renaming, Sink, Value, backward_slice, rename};

/// There are fewer rows and fewer elements than this. An `i32` is half the work of an `i64`, and every target has it.
const TOO_MANY: i32 = i32::MAX;
/// The guide has an entry for each block of `1 << BLOCK_BITS` elements.
const BLOCK_BITS: i32 = 5;

pub struct Flattened {
    rows: Rows,
    /// For each row, the number of its first element, and at last the number of all.
    offsets: Value,
    total: Value,
    /// For each block, the row of its first element, and at last that of the last element.
    guide: Value,
}

struct Rows {
    axes: Vec<Axis>,
    /// The length of each axis.
    counts: Vec<Value>,
    /// Their product.
    count: Value,
    /// Takes a row's indices, and computes as much of `length` and `steps` as is not stored.
    bounds: Block,
    /// An `i32`.
    length: Value,
    /// Its start is an `i32` if all the indices fit one.
    steps: Steps,
    stored: Vec<Stored>,
}

/// A value that each row has, and the array of them all.
struct Stored {
    value: Value,
    array: Value,
}

impl Checker<'_, '_> {
    /// The one axis that stands for `axes`, which the ranges `earlier` have become, and for `dependent`.
    pub fn flatten(
        &mut self,
        axes: Vec<Axis>,
        earlier: &[syntax::Range],
        dependent: &syntax::Range,
        keyword: &str,
        label: &Label,
    ) -> Result<Axis> {
        let counts: Vec<Value> = axes.iter().map(|axis| self.limited_count(axis.range)).collect();
        let mut row_count = counts[0];
        for &count in &counts[1..] {
            let product = self.prim(Prim::Mul, &[row_count, count]);
            row_count = self.limited(product);
        }
        self.expect_few(row_count, keyword, "indices before that range");

        self.labels.enter_body(label);
        let mut rows = self.rows(axes, counts, row_count, earlier, dependent)?;
        self.labels.leave_body(label);
        if !Self::is_worth_repeating(&rows.bounds.stmts) {
            self.store_bounds(&mut rows);
            self.label_last(label.derived("bounds"));
        }

        let offsets = self.offsets(&rows);
        self.label_last(label.derived("offsets"));
        let total = self.load_unchecked(offsets, vec![row_count]);
        let end = self.prim(Prim::Convert(I64), &[total]);
        self.expect_few(end, keyword, "elements");
        let guide = self.guide(offsets, row_count, total);
        self.label_last(label.derived("guide"));

        let indices = Indices::Flattened(Box::new(Flattened { rows, offsets, total: end, guide }));
        Ok(Axis { range: Range { start: self.index_constant(0), end }, size: self.linear(end), indices, used: None })
    }

    /// The indices of the element with this number.
    pub fn unflatten(&mut self, Flattened { rows, offsets, total, guide }: &Flattened, counter: Value) -> Vec<Value> {
        let bits = self.constant(BLOCK_BITS);
        let block = self.prim(Prim::Shr, &[counter, bits]);
        let candidates = [block, self.offset(block, 1)].map(|block| self.load_unchecked(*guide, vec![block]));
        let element = self.prim(Prim::Convert(I32), &[counter]);
        let row = self.row_of(element, *offsets, candidates);
        let row = self.widened(row, rows.count);
        let first = self.load_unchecked(*offsets, vec![row]);
        let position = self.prim(Prim::Sub, &[element, first]);

        let mut indices = self.indices_of_row(rows, row);
        let renaming = self.enter_row(rows, row, &indices);
        let here = |value: Value| *renaming.get(&value).unwrap_or(&value);
        let steps = Steps { start: here(rows.steps.start), step: rows.steps.step.map(here), end: None };
        indices.push(if self.settle(steps.start) == I32 {
            let index = self.stepped_index(steps, position);
            self.prim(Prim::Convert(I64), &[index])
        } else {
            let position = self.widened(position, *total);
            self.stepped_index(steps, position)
        });
        indices
    }

    /// An `i32` that lies in `0..limit`, as an `i64`. Clamping changes nothing, but lets sums with it stay in 32 bits.
    fn widened(&mut self, narrow: Value, limit: Value) -> Value {
        let (zero, wide) = (self.index_constant(0), self.prim(Prim::Convert(I64), &[narrow]));
        let raised = self.prim(Prim::Max, &[wide, zero]);
        self.prim(Prim::Min, &[raised, limit])
    }

    /// A bound as an `i32`, if it was given as one or is a small constant.
    fn narrowed(&mut self, bound: Value) -> Option<Value> {
        if let Some(constant) = self.linear(bound).as_constant() {
            return i32::try_from(constant).ok().map(|constant| self.constant(constant));
        }
        let Definition::Prim(Prim::Convert(_), source) = self.definitions.get(&bound)?.clone() else { return None };
        (self.settle(source[0]) == I32).then_some(source[0])
    }

    /// The length of a row, as an `i32`, and its steps. Where the bounds are `i32`s, no wider type is needed.
    fn length_and_steps(&mut self, axis: &Axis) -> (Value, Steps) {
        let steps = match axis.indices {
            Indices::Stepped(steps) => steps,
            _ if let (Some(start), Some(end)) = (self.narrowed(axis.range.start), self.narrowed(axis.range.end)) => {
                let end = self.prim(Prim::Max, &[end, start]);
                let ends = [end, start].map(|bound| self.prim(Prim::Convert(U32), &[bound]));
                let operands = [self.prim(Prim::Sub, &ends), self.constant(TOO_MANY as u32)];
                let length = self.prim(Prim::Min, &operands);
                return (self.prim(Prim::Convert(I32), &[length]), Steps::from(start));
            }
            _ => Steps::from(axis.range.start),
        };
        let length = self.limited_count(axis.range);
        (self.prim(Prim::Convert(I32), &[length]), steps)
    }

    fn limited(&mut self, count: Value) -> Value {
        let too_many = self.index_constant(TOO_MANY.into());
        self.prim(Prim::Min, &[count, too_many])
    }

    fn limited_count(&mut self, range: Range) -> Value {
        let count = self.prim(Prim::Span, &[range.start, range.end]);
        self.limited(count)
    }

    fn expect_few(&mut self, count: Value, keyword: &str, what: &str) {
        let too_many = self.index_constant(TOO_MANY.into());
        let ok = self.prim(Prim::Lt, &[count, too_many]);
        let message = format!("a `{keyword}` with a range that depends on an index has fewer than {TOO_MANY} {what}");
        self.push(Op::Check { ok, failure: Failure::Assertion(message.into()) }, Vec::new());
    }

    /// Checks the dependent range, as a body that takes the earlier indices.
    fn rows(
        &mut self,
        axes: Vec<Axis>,
        counts: Vec<Value>,
        count: Value,
        earlier: &[syntax::Range],
        dependent: &syntax::Range,
    ) -> Result<Rows> {
        let (first, checkpoint, outer) = (self.mark(), self.scope.checkpoint(), self.open());
        self.bodies += 1;
        let mut indices = Vec::new();
        for range in earlier {
            let index = self.varying(I64);
            self.declare(&range.index, index.into(), false);
            indices.push(index);
        }
        let axis = self.axis(dependent)?;
        let (length, steps) = self.length_and_steps(&axis);
        self.bodies -= 1;
        self.scope.rewind(checkpoint);
        let mut bounds = self.close(outer, indices, Vec::new());
        bounds.stmts = self.hoist_invariants(bounds.stmts, first);
        Ok(Rows { axes, counts, count, bounds, length, steps, stored: Vec::new() })
    }

    /// Moves the statements of the bounds into a `map` over the rows. Steps that are cheap in themselves are not
    /// stored.
    fn store_bounds(&mut self, rows: &mut Rows) {
        let stmts = std::mem::take(&mut rows.bounds.stmts);
        let mut values = Vec::from_iter([rows.steps.start].into_iter().chain(rows.steps.step));
        let of_steps = Vec::from_iter(backward_slice(&stmts, values.iter().copied()).into_iter().cloned());
        if Self::is_worth_repeating(&of_steps) {
            rows.bounds.stmts = of_steps;
            values.clear();
        }
        values.push(rows.length);
        values.retain(|value| stmts.iter().any(|stmt| stmt.results.contains(value)));
        let arrays = self.over(&[rows.count], Sink::Map, |checker, row| {
            let indices = checker.indices_of_row(rows, row[0]);
            let mut block = Block { stmts, ..Block::default() };
            rename(&mut block, &rows.bounds.params.iter().copied().zip(indices).collect());
            checker.stmts.append(&mut block.stmts);
            values.clone()
        });
        rows.stored = values.into_iter().zip(arrays).map(|(value, array)| Stored { value, array }).collect();
    }

    fn indices_of_row(&mut self, rows: &Rows, row: Value) -> Vec<Value> {
        let mut positions = vec![row; rows.axes.len()];
        for axis in (1..positions.len()).rev() {
            // No count is 0 if there is a row, but the division must be seen not to fail.
            let one = self.index_constant(1);
            let operands = [positions[axis], self.prim(Prim::Max, &[rows.counts[axis], one])];
            positions[axis - 1] = self.prim(Prim::Div, &operands);
            positions[axis] = self.prim(Prim::Rem, &operands);
        }
        let mut indices = Vec::new();
        for (axis, position) in rows.axes.iter().zip(positions) {
            let counter = self.prim(Prim::Add, &[axis.range.start, position]);
            indices.extend(self.indices_at(axis, counter));
        }
        indices
    }

    /// Computes or loads the bounds of a row that has these indices, and gives what stands for each of their values.
    fn enter_row(&mut self, rows: &Rows, row: Value, indices: &[Value]) -> Renaming {
        let mut renaming: Renaming = rows.bounds.params.iter().copied().zip(indices.iter().copied()).collect();
        self.repeat_statements(&rows.bounds.stmts, &mut renaming);
        for Stored { value, array } in &rows.stored {
            renaming.insert(*value, self.load_unchecked(*array, vec![row]));
        }
        renaming
    }

    /// The exclusive prefix sums of the rows' lengths. They stop at [`TOO_MANY`].
    fn offsets(&mut self, rows: &Rows) -> Value {
        let [zero, too_many] = [0, TOO_MANY].map(|constant| self.constant(constant));
        let [left, right] = [I32; 2].map(|of| self.varying(of));
        let outer = self.open();
        let room = self.prim(Prim::Sub, &[too_many, left]);
        let fitting = self.prim(Prim::Min, &[right, room]);
        let sum = self.prim(Prim::Add, &[left, fitting]);
        let block = self.close(outer, vec![left, right], vec![sum]);

        let count = self.offset(rows.count, 1);
        let sink = Sink::Scan(Combiner { block, neutral: vec![zero], commutative: true });
        self.over(&[count], sink, |checker, next| {
            let first = checker.index_constant(0);
            let follows_a_row = checker.prim(Prim::Lt, &[first, next[0]]);
            let length_before = |checker: &mut Self| {
                let row = checker.offset(next[0], -1);
                let indices = checker.indices_of_row(rows, row);
                vec![*checker.enter_row(rows, row, &indices).get(&rows.length).unwrap_or(&rows.length)]
            };
            checker.choose(follows_a_row, length_before, |_| vec![zero])
        })[0]
    }

    fn guide(&mut self, offsets: Value, row_count: Value, total: Value) -> Value {
        let [zero, one, bits] = [0, 1, BLOCK_BITS].map(|constant| self.constant(constant));
        let row_count = self.prim(Prim::Convert(I32), &[row_count]);
        let [last_row, last_element] = [row_count, total].map(|count| self.prim(Prim::Sub, &[count, one]));
        let last_block = self.prim(Prim::Shr, &[last_element, bits]);
        let entries = self.prim(Prim::Convert(I64), &[last_block]);
        let entries = self.offset(entries, 2);
        self.over(&[entries], Sink::Map, |checker, block| {
            let block = checker.prim(Prim::Convert(I32), block);
            let choice =
                [checker.prim(Prim::Le, &[block, last_block]), checker.prim(Prim::Shl, &[block, bits]), last_element];
            let element = checker.prim(Prim::Select, &choice);
            vec![checker.row_of(element, offsets, [zero, last_row])]
        })[0]
    }

    /// The last row that starts at or before an element, from the first candidate to the second. All are `i32`s.
    fn row_of(&mut self, element: Value, offsets: Value, candidates: [Value; 2]) -> Value {
        let one = self.constant(1i32);
        let (first, outer) = (self.mark(), self.open());
        let [low, high] = [I32; 2].map(|of| self.varying(of));
        let is_found = self.prim(Prim::Le, &[high, low]);
        self.push(Op::Exit { when: is_found, state: vec![low, high] }, Vec::new());
        let distance = self.prim(Prim::Sub, &[high, low]);
        let half = self.prim(Prim::Shr, &[distance, one]);
        let middle = self.prim(Prim::Sub, &[high, half]);
        let before_middle = self.prim(Prim::Sub, &[middle, one]);
        let index = self.prim(Prim::Convert(I64), &[middle]);
        let start = self.load_unchecked(offsets, vec![index]);
        let has_started = self.prim(Prim::Le, &[start, element]);
        let next = vec![
            self.prim(Prim::Select, &[has_started, middle, low]),
            self.prim(Prim::Select, &[has_started, high, before_middle]),
        ];
        let body = self.close(outer, vec![low, high], next);
        let results = self.arrays_of(&candidates, 0);
        self.emit_compound(first, Op::Loop { range: None, init: candidates.into(), body }, results.clone());
        results[0]
    }
}
