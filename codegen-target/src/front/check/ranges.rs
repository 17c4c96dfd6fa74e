//! The ranges of loops and parallel operations.
//!
//! A range of the IR counts upward by one, between bounds that are the same for all of its operation's elements. Every
//! other kind is spelt as such a range, from whose *counter* the body computes the indices that the source names:
//!
//! | Range | Counter | Index |
//! |---|---|---|
//! | `i in a..b by s` | `0..⌈(b - a) / s⌉` | `a + counter * s` |
//! | `j in i..i + 3`, which sizes an array in a body | `0..3` | `i + counter` |
//! | `j in 0..k`, where that size differs between elements | Up to the largest `k` | See `room`. |
//! | `i in 0..n, j in 0..i` | One for both | See `flatten`. A `reduce` is nested instead. |

use super::Checker;
use super::flatten::Flattened;
use super::names::dependences;
use super::sizes::{Extent, Linear, Variation};
use super::subscripts::{Count, Direction};
use crate::front::diagnostic::{Problem, Result, fail};
use crate::front::syntax::{self, Operation};
use crate::ir::{Label, Prim, Range, Value};

/// One range of the IR, which stands for one or more of the source's.
pub struct Axis {
    pub range: Range,
    /// The number of its counter's values.
    pub size: Linear,
    pub indices: Indices,
    /// How much of the range is used, if it only makes room.
    pub used: Option<Count>,
}

/// How the source's indices follow from a counter.
pub enum Indices {
    Counter,
    Stepped(Steps),
    Flattened(Box<Flattened>),
}

/// The index `start + counter * step`.
#[derive(Clone, Copy)]
pub struct Steps {
    pub start: Value,
    /// `None` is 1.
    pub step: Option<Value>,
    /// The range's end, if the range analysis should learn that the index lies before it.
    pub end: Option<Value>,
}

impl Steps {
    pub fn from(start: Value) -> Self {
        Self { start, step: None, end: None }
    }
}

impl Checker<'_, '_> {
    /// Refuses a later range that names an earlier index, where that is ambiguous or the result could not be
    /// rectangular.
    pub fn expect_clear_ranges(&self, syntax: &syntax::Parallel) -> Result<()> {
        for dependence in dependences(&syntax.ranges) {
            let (index, span) = (dependence.index, dependence.span);
            if let Some(outer) = self.scope.find(&index.text) {
                let message = format!(
                    "`{index}` is ambiguous here: it names both an earlier index of this `{}` and a value outside it; \
                     give that index another name, and then write the one that you mean",
                    syntax.operation.keyword()
                );
                return Err(Problem::new(span, message).related(self.scope.variables[outer].name.span, "the outer one"));
            }
            if let Operation::Map | Operation::Scan(_) = syntax.operation {
                fail!(
                    span,
                    "a `{}` gives a rectangular array, so its ranges cannot depend on `{index}`; a `filter` can list \
                     such elements",
                    syntax.operation.keyword()
                );
            }
            if matches!(syntax.operation, Operation::Sort(_)) && self.bodies > 0 {
                fail!(span, "inside a parallel body, the ranges of a `sort` cannot depend on `{index}`");
            }
        }
        Ok(())
    }

    /// The position of the range that a `scan` runs along. It is 0 for any other operation.
    pub fn along(&self, syntax: &syntax::Parallel) -> Result<usize> {
        match (&syntax.along, &syntax.ranges[..]) {
            (Some(name), ranges) => match ranges.iter().position(|range| range.index.text == name.text) {
                Some(position) => Ok(position),
                None => fail!(name.span, "`{name}` is not an index of this `scan`"),
            },
            (None, [_, second, ..]) if matches!(syntax.operation, Operation::Scan(_)) => fail!(
                second.index.span,
                "a `scan` over several ranges must say which index it runs along, as in `along i` before its body"
            ),
            (None, _) => Ok(0),
        }
    }

    /// The axes of an operation with these ranges. `label` is the operation's.
    pub fn axes(&mut self, operation: &Operation, ranges: &[syntax::Range], label: &Label) -> Result<Vec<Axis>> {
        let dependences = dependences(ranges);
        let mut axes = Vec::new();
        for (position, written) in ranges.iter().enumerate() {
            if dependences.iter().any(|dependence| dependence.range == position) {
                axes = vec![self.flatten(axes, &ranges[..position], written, operation.keyword(), label)?];
            } else if matches!(operation, Operation::Map | Operation::Scan(_) | Operation::Sort(_)) && self.bodies > 0 {
                axes.push(self.axis_of_nested_array(written)?);
            } else {
                axes.push(self.axis(written)?);
            }
        }
        Ok(axes)
    }

    pub fn axis(&mut self, written: &syntax::Range) -> Result<Axis> {
        let start = self.index(&written.start, "the bound of a range")?;
        let end = self.index(&written.end, "the bound of a range")?;
        let step = written.step.as_ref().map(|step| self.step(step)).transpose()?;
        let Some(step) = step.filter(|&step| self.linear(step).as_constant() != Some(1)) else {
            let size = self.distance(start, end);
            return Ok(Axis { range: Range { start, end }, size, indices: Indices::Counter, used: None });
        };
        let all = match self.direction(step) {
            Direction::Up => self.count_between(start, end),
            Direction::Down => self.count_between(end, start),
            either @ Direction::UpIf(_) => {
                // Each way is counted alone, so that the optimizer can see when one of them is empty.
                let (up, down) = (self.count_between(start, end), self.count_between(end, start));
                let value = self.by_direction(either, up.value, down.value);
                Count { value, form: self.linear(value) }
            }
        };
        let count = self.count_steps(all, step);
        let range = Range { start: self.index_constant(0), end: count.value };
        let indices = Indices::Stepped(Steps { start, step: Some(step), end: Some(end) });
        Ok(Axis { range, size: count.form, indices, used: None })
    }

    fn count_between(&mut self, start: Value, end: Value) -> Count {
        let form = self.distance(start, end);
        if self.move_together(Range { start, end }, &form) {
            let length = self.compute(&form);
            return self.count_of(Extent::Scalar(length));
        }
        Count { value: self.prim(Prim::Span, &[start, end]), form }
    }

    /// Whether a range's size varies less than its bounds do. Later stages see that only if it is computed from its
    /// form.
    fn move_together(&self, Range { start, end }: Range, size: &Linear) -> bool {
        self.form_variation(size) != [self.variation(start), self.variation(end)].into_iter().collect()
    }

    /// A range of a `map`, `scan` or `sort` inside a body, whose memory must have one size for all elements.
    fn axis_of_nested_array(&mut self, written: &syntax::Range) -> Result<Axis> {
        let mut axis = self.axis(written)?;
        let (start, variation) = (axis.range.start, self.form_variation(&axis.size));
        if variation.includes(Variation::ELEMENT) {
            self.make_room(&mut axis, written.start.span.to(written.end.span))?;
        } else {
            self.demand_uniform(variation);
            if !self.move_together(axis.range, &axis.size) {
                return Ok(axis);
            }
            axis.range = Range { start: self.index_constant(0), end: self.compute(&axis.size) };
        }
        if let Indices::Counter = axis.indices {
            axis.indices = Indices::Stepped(Steps::from(start));
        }
        Ok(axis)
    }

    /// Declares the indices of the source's ranges, given the counter of each axis.
    pub fn declare_indices(&mut self, ranges: &[syntax::Range], axes: &[Axis], counters: &[Value]) {
        let mut ranges = ranges.iter();
        for (axis, &counter) in axes.iter().zip(counters) {
            self.note_counter(counter, axis.range);
            for (index, range) in self.indices_at(axis, counter).into_iter().zip(&mut ranges) {
                self.declare(&range.index, index.into(), false);
            }
        }
    }

    pub fn indices_at(&mut self, axis: &Axis, counter: Value) -> Vec<Value> {
        match &axis.indices {
            Indices::Counter => vec![counter],
            Indices::Stepped(steps) => vec![self.stepped_index(*steps, counter)],
            Indices::Flattened(flattened) => self.unflatten(flattened, counter),
        }
    }

    pub fn stepped_index(&mut self, Steps { start, step, end }: Steps, counter: Value) -> Value {
        let Some(step) = step else { return self.prim(Prim::Add, &[start, counter]) };
        let index = self.multiply_add(counter, Extent::Scalar(step), start);
        let (Some(end), either @ Direction::UpIf(_)) = (end, self.direction(step)) else { return index };
        // Clamping changes nothing, but tells the range analysis what it cannot see in a product of two variables.
        let (last_upward, last_downward) = (self.offset(end, -1), self.offset(end, 1));
        let least = self.by_direction(either, start, last_downward);
        let greatest = self.by_direction(either, last_upward, start);
        let raised = self.prim(Prim::Max, &[index, least]);
        self.prim(Prim::Min, &[raised, greatest])
    }
}

/// How many of an operation's ranges it runs itself. A `reduce` leaves those from the first dependent one on to another
/// inside it.
pub fn own_ranges(operation: &Operation, ranges: &[syntax::Range]) -> usize {
    match operation {
        Operation::Reduce(_) => dependences(ranges).first().map_or(ranges.len(), |dependence| dependence.range),
        _ => ranges.len(),
    }
}
