//! Assignment to a region of an array, at the cost of the region.
//!
//! Outside any body, `a[k, 1..] -= v` is a scatter whose [places](Places::Region) are known to be distinct:
//!
//! ```text
//! scatter(region of a) j in 0..w - 1 { (is_valid, k, 1 + j, a[k, 1 + j] - v[j]) }
//! ```
//!
//! Inside a body it is a nest of loops that update one element at a time. In both, `v` is a value like any other, so it
//! is computed from the old array whatever it overlaps.

use std::sync::Arc;

use super::Checker;
use super::emit::access;
use super::expr::Operand;
use super::sizes::{Extent, Variation};
use super::subscripts::{Region, Subscript};
use super::types::{Shape, Val};
use crate::front::diagnostic::Result;
use crate::front::syntax::{Binary, Span};
use crate::ir::{Op, Places, Range, ScalarType, Sink, Value};

/// A view is looked for among so many statements, which keeps checking linear in time.
const RECENT_STATEMENTS: usize = 512;

/// A row or slice that is assigned to.
pub struct Target<'a> {
    /// The shape of the region as a value.
    pub shape: &'a Shape,
    /// The whole arrays.
    pub leaves: &'a [Value],
    pub subscripts: &'a [Subscript],
    pub name: &'a Arc<str>,
    pub span: Span,
}

/// One element of a region, as it is about to be stored.
pub struct Element<'a> {
    /// Its indices in the region.
    pub at: &'a [Value],
    /// Its indices in the arrays.
    indices: &'a [Value],
    /// Arrays that still hold its old value.
    arrays: &'a [Value],
}

impl Checker<'_, '_> {
    /// Gives the target's leaves with the region replaced by `value`, or combined with it.
    pub fn assign_region(&mut self, target: &Target<'_>, op: Option<Binary>, value: &Operand) -> Result<Vec<Value>> {
        let repeated_axes = self.expect_region_value(target, value)?;
        let mut results = target.leaves.to_vec();
        for members in self.group_by_sizes(target.leaves) {
            let arrays: Vec<Value> = members.iter().map(|&member| target.leaves[member]).collect();
            let sources: Vec<Value> = members.iter().map(|&member| value.0.leaves[member]).collect();
            let region = self.located(target.span, |checker| checker.region(arrays[0], target.subscripts, target.name));
            for &source in &sources {
                self.expect_region_sizes(&region, repeated_axes, source, target.name, value.1)?;
            }
            let updated = self.store_region(&region, &arrays, target.name, |checker, element| {
                let mut scalars = Vec::new();
                for (&source, &array) in sources.iter().zip(element.arrays) {
                    let mut scalar = checker.scalars_at(source, &element.at[repeated_axes..], &[])[0];
                    if let Some(op) = op {
                        let old = checker.old_value(&region, array, element.indices, target);
                        let operands = [(old.into(), target.span), (scalar.into(), value.1)];
                        scalar = checker.combine(op, &operands)?;
                    }
                    scalars.push(scalar);
                }
                Ok(scalars)
            })?;
            for (member, array) in members.into_iter().zip(updated) {
                self.function.names.entry(array).or_insert_with(|| Arc::clone(target.name));
                results[member] = array;
            }
        }
        Ok(results)
    }

    /// In a body, copies the views among a value's leaves that have just been made.
    ///
    /// Reading through a view of the array that is being updated would force a copy of all that array. Fusion removes
    /// the copy of any other view.
    pub fn snapshot(&mut self, mut value: Val) -> Val {
        for leaf in &mut value.leaves {
            let view = *leaf;
            let is_new_view =
                self.stmts.iter().rev().take(RECENT_STATEMENTS).any(|stmt| stmt.op.is_view() && stmt.results == [view]);
            let is_storable = self.size_variations(view).iter().all(|&variation| variation == Variation::NONE);
            if self.bodies > 0 && is_new_view && is_storable {
                let extents: Vec<Extent> = (0..self.rank(view)).map(|axis| self.known_extent(view, axis)).collect();
                *leaf = self.tabulate(&extents, |checker, at| checker.scalars_at(view, at, &[])[0]);
            }
        }
        value
    }

    /// Checks that a value has the type of a region or of its elements. Gives the number of axes that it lacks.
    fn expect_region_value(&mut self, target: &Target<'_>, (value, span): &Operand) -> Result<usize> {
        let indexed = target.subscripts.iter().filter(|subscript| matches!(subscript, Subscript::Index(_))).count();
        let axes = self.outer_ranks(target.shape, target.leaves, indexed).into_iter().min().unwrap_or(0);
        let is_element =
            value.leaves.first().is_some_and(|&first| self.rank(first) + axes + indexed == self.rank(target.leaves[0]));
        let lacking = if is_element { axes } else { 0 };
        let types: Vec<_> =
            target.leaves.iter().map(|&leaf| (self.class(leaf), self.rank(leaf) - indexed - lacking)).collect();
        let shape = target.shape.with_axes(-(lacking as isize));
        self.expect(value, &shape, &types, *span, &format_args!("a value assigned to this part of `{}`", target.name))?;
        Ok(lacking)
    }

    fn expect_region_sizes(
        &mut self,
        region: &Region,
        repeated_axes: usize,
        source: Value,
        name: &str,
        span: Span,
    ) -> Result<()> {
        for (axis, count) in region.counts().into_iter().enumerate().skip(repeated_axes) {
            let places = || [format!("axis {axis} of the value"), format!("that of this part of `{name}`")];
            self.agree_with_count(Extent::Axis(source, axis - repeated_axes), &count, span, places)?;
        }
        Ok(())
    }

    /// The positions of arrays, in groups that are known to have one shape.
    fn group_by_sizes(&self, arrays: &[Value]) -> Vec<Vec<usize>> {
        let sizes = |array| (0..self.rank(array)).map(move |axis| self.form(Extent::Axis(array, axis)));
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (position, &array) in arrays.iter().enumerate() {
            match groups.last_mut() {
                Some(group) if sizes(arrays[group[0]]).eq(sizes(array)) => group.push(position),
                _ => groups.push(vec![position]),
            }
        }
        groups
    }

    fn old_value(&mut self, region: &Region, array: Value, indices: &[Value], target: &Target<'_>) -> Value {
        if self.bodies > 0 {
            return self.load(access(array, indices.to_vec(), target.name));
        }
        self.or_zero(region.is_valid, target.span, |checker| vec![checker.load_unchecked(array, indices.to_vec())])[0]
    }

    /// Arrays of one shape, with a region's elements replaced by what `scalars` gives, one for each array.
    pub fn store_region(
        &mut self,
        region: &Region,
        arrays: &[Value],
        name: &Arc<str>,
        scalars: impl FnOnce(&mut Self, Element<'_>) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let counts: Vec<Value> = region.counts().iter().map(|count| count.value).collect();
        let results = match self.bodies {
            0 => self.scatter_to_region(region, &counts, arrays, scalars)?,
            _ => self.update_in_loops(&counts, &[], arrays, |checker, at, arrays| {
                let indices = checker.indices_in(region, at);
                let scalars = scalars(checker, Element { at, indices: &indices, arrays })?;
                let update = |(&array, scalar)| {
                    let update = Op::Update(access(array, indices.clone(), name), scalar);
                    checker.emit(update, checker.class(array), checker.rank(array))
                };
                Ok(arrays.iter().zip(scalars).map(update).collect())
            })?,
        };
        for (&result, &array) in results.iter().zip(arrays) {
            self.inherit_sizes(result, 0, array, result);
        }
        Ok(results)
    }

    fn scatter_to_region(
        &mut self,
        region: &Region,
        counts: &[Value],
        arrays: &[Value],
        scalars: impl FnOnce(&mut Self, Element<'_>) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let ends = if counts.is_empty() { vec![self.index_constant(1)] } else { counts.to_vec() };
        let sink = Sink::Scatter { bases: arrays.to_vec(), places: Places::Region { rank: region.axes.len() } };
        let mut outcome = Ok(());
        let results = self.over(&ends, sink, |checker, at| {
            let at = &at[..counts.len()];
            let indices = checker.indices_in(region, at);
            let scalars = scalars(checker, Element { at, indices: &indices, arrays }).unwrap_or_else(|problem| {
                outcome = Err(problem);
                Vec::new()
            });
            [vec![region.is_valid], indices, scalars].concat()
        });
        outcome.map(|()| results)
    }

    /// Emits a loop for each of `counts` that `outer` has no index for. They carry `arrays` through `update`.
    fn update_in_loops(
        &mut self,
        counts: &[Value],
        outer: &[Value],
        arrays: &[Value],
        update: impl FnOnce(&mut Self, &[Value], &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let Some(&end) = counts.get(outer.len()) else { return update(self, outer, arrays) };
        let range = Range { start: self.index_constant(0), end };
        let first = self.mark();
        let around = self.open();
        let index = self.varying(ScalarType::I64);
        let state: Vec<Value> = arrays.iter().map(|&array| self.fresh_like(array)).collect();
        let next = self.update_in_loops(counts, &[outer, &[index]].concat(), &state, update)?;
        let body = self.close(around, [vec![index], state].concat(), next);
        let results: Vec<Value> = arrays.iter().map(|&array| self.fresh_like(array)).collect();
        self.emit_compound(first, Op::Loop { range: Some(range), init: arrays.to_vec(), body }, results.clone());
        Ok(results)
    }
}
