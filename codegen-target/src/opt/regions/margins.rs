//! Where the box that a scatter updates lies, relative to the ends of its array.

use super::integers::{Form, Integers};
use super::update::wrapped;
use crate::ir::{Parallel, Prim, Renaming, Value};
use crate::opt::edit::Writer;

/// An index that is no further than this from an end of its axis is in the margin.
const WIDEST_MARGIN: i128 = 16;
/// A constant size is at least so many times a margin. Otherwise the margin is much of the axis.
const LEAST_SIZE_IN_MARGINS: i128 = 4;

/// A box that along each axis either lies in one margin, or leaves out nothing but the margins.
pub(super) struct MarginBox {
    sides: Vec<Side>,
    /// Values from outside the scatter. It stores nothing unless all of them hold.
    conditions: Vec<Value>,
}

/// The indices of a box along one axis.
struct Side {
    start: Form,
    length: Form,
    /// The scatter's range that runs along it, unless it is a single index.
    range: Option<usize>,
    is_in_margin: bool,
}

impl MarginBox {
    /// That of a scatter into a region of an array with these sizes, if it is one.
    pub fn of(scatter: &Parallel, sizes: &[Value], integers: &Integers<'_>) -> Option<Self> {
        let (&is_valid, places) = scatter.body.results[..=sizes.len()].split_first()?;
        let mut conditions = vec![is_valid];
        let mut lengths = Vec::new();
        for range in &scatter.ranges {
            if integers.constants().integer(range.start) != Some(0) {
                return None;
            }
            lengths.push(Some(length_of(range.end, integers, &mut conditions)));
        }

        let mut sides = Vec::new();
        for (&place, &size) in places.iter().zip(sizes) {
            let place = integers.form(place);
            let (start, length, range) = match integers.axes_of(&place)[..] {
                [] => (place, Form::constant(1), None),
                [range] => (place.minus(&Form::atom(integers.indices[range])), lengths[range].take()?, Some(range)),
                _ => return None,
            };
            let is_in_margin = lies_in_margin(&start, &length, &integers.form(size))?;
            sides.push(Side { start, length, range, is_in_margin });
        }
        let others_are_single = lengths.iter().flatten().all(|length| length.as_constant() == Some(1));
        (others_are_single && integers.is_invariant(is_valid)).then_some(Self { sides, conditions })
    }

    /// Whether it is an edge, a face or a corner, and not the array's interior.
    pub fn is_boundary(&self) -> bool {
        self.sides.iter().any(|side| side.is_in_margin)
    }

    /// Writes whether it holds the element at some indices.
    pub fn holds(&self, writer: &mut Writer, indices: &[Value]) -> Value {
        let mut tests = self.conditions.clone();
        for (side, &index) in self.sides.iter().zip(indices) {
            let start = wrapped(writer, &side.start, &Renaming::default());
            if side.length.as_constant() == Some(1) {
                tests.push(writer.prim(Prim::Eq, &[index, start]));
            } else {
                let end = wrapped(writer, &side.start.clone().plus(1, &side.length), &Renaming::default());
                tests.push(writer.prim(Prim::Le, &[start, index]));
                tests.push(writer.prim(Prim::Lt, &[index, end]));
            }
        }
        writer.fold(Prim::And, true, &tests)
    }

    /// Writes the indices in the scatter's ranges at which it stores an element that the box holds.
    pub fn position(&self, writer: &mut Writer, scatter: &Parallel, indices: &[Value]) -> Vec<Value> {
        let mut position = vec![writer.constant(0i64); scatter.ranges.len()];
        for (side, &index) in self.sides.iter().zip(indices) {
            if let Some(range) = side.range {
                position[range] = wrapped(writer, &Form::atom(index).minus(&side.start), &Renaming::default());
            }
        }
        position
    }
}

/// A form that equals a count wherever either is positive, given the conditions that this adds.
fn length_of(count: Value, integers: &Integers<'_>, conditions: &mut Vec<Value>) -> Form {
    let is_zero = |value| integers.constants().integer(value) == Some(0);
    match integers.operation(count) {
        Some((Prim::Select, &[condition, count, otherwise])) if is_zero(otherwise) => {
            conditions.push(condition);
            length_of(count, integers, conditions)
        }
        Some((Prim::Span, &[start, end])) if is_zero(start) => length_of(end, integers, conditions),
        Some((Prim::Span, &[start, end])) => integers.form(end).minus(&integers.form(start)),
        _ => integers.form(count),
    }
}

/// Whether some indices lie in a margin of an axis, or else span what is between its margins. `None` for any others.
fn lies_in_margin(start: &Form, length: &Form, size: &Form) -> Option<bool> {
    let widest = size.as_constant().map_or(WIDEST_MARGIN, |size| WIDEST_MARGIN.min(size / LEAST_SIZE_IN_MARGINS));
    let is_narrow = |distance: &Form| distance.as_constant().is_some_and(|distance| (0..=widest).contains(&distance));
    let end = start.clone().plus(1, length);
    let to_size = |index: &Form| size.clone().minus(index);
    if is_narrow(start) && is_narrow(&to_size(&end)) {
        return Some(false);
    }
    let is_at_start = is_narrow(start) && is_narrow(&end);
    let is_at_end = is_narrow(&to_size(start)) && is_narrow(&to_size(&end));
    (is_at_start || is_at_end).then_some(true)
}
