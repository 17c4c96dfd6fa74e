//! Operations whose values hold long arrays, or arrays whose sizes are known only at run time.
//!
//! A sink takes a value as a list of scalars, and makes one array for each. That suits a few scalars, but hundreds
//! would make kernels that take minutes to build. Here such an operation is spelt as others with scalar values, so
//! that each array of the value stays one array. With `v(i)[c]` for one scalar of the value:
//!
//! | Operation | Becomes |
//! |---|---|
//! | `reduce(op) i` | `map c { reduce(op) i { v(i)[c] } }` |
//! | `scan(op) i` | `map c { scan(op) i { v(i)[c] } }`, transposed |
//! | `scan(op) i, j along i` | `scan(op) i, j, c along i { v(i, j)[c] }` |
//! | `hist(bins, op) i` | `hist(bins * width, op) i, c { (bin(i) * width + c, v(i)[c]) }`, reshaped |
//! | `scatter(base, op) i` | the same as a `hist`, into the reshaped base |
//! | `filter i`, `sort i` | the same on the indices alone, and then `map k, c { v(index[k])[c] }` |
//! | `scatter(base) i` | the same on the indices alone, and then `base[index(i), c] = v(i)[c]` for each `i` that won |
//!
//! The first five need an operator that works member by member, as the built-in ones do.

use super::Checker;
use super::arrays::Layout;
use super::combine::{Combination, Operators};
use super::elements::{Elements, Member};
use super::emit::access;
use super::ranges::{Axis, Indices};
use super::sizes::{Extent, Linear};
use super::sort::Sort;
use super::subscripts::Count;
use super::types::{Val, limit_rank};
use crate::front::diagnostic::{Result, fail};
use crate::front::limits;
use crate::front::syntax::{Operation, Operator, Span};
use crate::ir::{Failure, Label, Op, Places, Prim, Range, ScalarType, Sink, Stmt, Value};

/// A value is wide if its arrays have more scalars than this.
const MOST_SCALARS: usize = 60;
/// A `reduce` writes no array for each scalar, and so takes more.
const MOST_REDUCED_SCALARS: usize = 120;
/// No memory holds so many bins, and their number times any width still fits an `i64`.
const TOO_MANY_BINS: i64 = 1 << 50;

/// The sizes of each leaf of a wide value, in terms of what is known before its operation.
pub type Rows = Vec<Vec<Linear>>;

/// An operation whose body gives its value's arrays whole.
pub struct Wide<'a> {
    pub operation: &'a Operation,
    /// A `hist`'s number of bins, a `sort`'s limit, or the leaves of a `scatter`'s base.
    pub operands: &'a [Value],
    pub elements: Elements,
    /// The position of the range that a `scan` runs along.
    pub along: usize,
    pub label: &'a Label,
    /// Where the body's value is written.
    pub span: Span,
}

impl Checker<'_, '_> {
    /// The sizes of a value, if an operation outside any body is spelt as above for it. Its body began at `first`.
    pub fn wide_rows(
        &self,
        operation: &Operation,
        ranges: usize,
        value: &Val,
        first: Value,
        span: Span,
    ) -> Result<Option<Rows>> {
        if matches!(operation.operator(), Some(Operator::Helper { .. })) {
            return Ok(None);
        }
        let sizes_of = |&leaf: &Value| (0..self.rank(leaf)).map(|axis| self.form(Extent::Axis(leaf, axis))).collect();
        let rows: Rows = value.leaves.iter().map(sizes_of).collect();
        if rows.iter().flatten().all(|size| size.as_constant().is_some()) {
            return Ok(self.is_wide(operation, ranges, &self.layout(value, span)?).then_some(rows));
        }
        if !rows.iter().flatten().all(|size| size.predates(first)) {
            fail!(
                span,
                "the sizes of this value must be known before the `{}`; compute them there",
                operation.keyword()
            );
        }
        rows.iter().try_for_each(|sizes| limit_rank(ranges + sizes.len(), span))?;
        Ok(Some(rows))
    }

    fn is_wide(&self, operation: &Operation, ranges: usize, layout: &Layout) -> bool {
        let arrays = layout.iter().filter(|sizes| !sizes.is_empty());
        let scalars: usize = arrays.clone().map(|sizes| sizes.iter().product::<usize>()).sum();
        let most = match operation {
            Operation::Reduce(_) => MOST_REDUCED_SCALARS,
            // An array for each scalar would be a copy of the base.
            Operation::Scatter(..) => 0,
            _ => MOST_SCALARS,
        };
        self.is_long(scalars, most) && arrays.clone().all(|sizes| ranges + sizes.len() <= limits::RANK)
    }

    /// Emits a wide operation, and gives one result for each leaf of its value.
    pub fn wide(
        &mut self,
        Wide { operation, operands, mut elements, along, label, span }: Wide<'_>,
    ) -> Result<Vec<Value>> {
        let sources = match operation {
            Operation::Filter => self.select_indices(&elements, Sink::Filter),
            Operation::Sort(_) => self.sort_indices(&elements, operands.first().copied(), span),
            Operation::Scatter(_, None) => self.scatter_indices(&elements, operands[0]),
            _ => Vec::new(),
        };
        let mut results = Vec::new();
        for member in elements.take_members() {
            let leaves = member.leaves.clone();
            let sink = |checker: &mut Self, symbol: &str| checker.built_in_combiner(symbol, &member.values, span);
            let arrays = match operation {
                Operation::Reduce(Operator::BuiltIn(symbol)) => {
                    let sink = Sink::Reduce(sink(self, symbol)?);
                    self.along_columns(&elements, member, sink)
                }
                Operation::Scan(Operator::BuiltIn(symbol)) => {
                    let sink = Sink::Scan(sink(self, symbol)?);
                    self.wide_scan(&elements, member, sink, along)
                }
                Operation::Hist(_, Operator::BuiltIn(symbol)) => {
                    let combiner = sink(self, symbol)?;
                    self.wide_hist(&elements, member, operands[0], |bins| Sink::Hist { bins, combiner })
                }
                Operation::Scatter(_, Some(Operator::BuiltIn(symbol))) => {
                    let operators = self.copies_of_operator(|checker| sink(checker, symbol))?;
                    self.wide_combination(&elements, member, operands, operators, label, span)?
                }
                Operation::Scatter(..) => self.wide_scatter(&elements, member, &sources, operands, span),
                _ => self.gather(&elements, member, &sources),
            };
            results.extend(leaves.into_iter().zip(arrays));
        }
        results.sort();
        Ok(results.into_iter().map(|(_, array)| array).collect())
    }

    /// `outer`, followed by the sizes of a member.
    fn with_sizes(&mut self, outer: &[Value], member: &Member) -> Vec<Value> {
        let sizes = member.sizes.iter().map(|size| self.count_from(size).value);
        outer.iter().copied().chain(sizes).collect()
    }

    pub fn count_from(&mut self, size: &Linear) -> Count {
        match size.as_constant() {
            Some(constant) => Count { value: self.index_constant(constant), form: size.clone() },
            None => {
                let value = self.compute(size);
                self.count_of(Extent::Scalar(value))
            }
        }
    }

    fn load_at(&mut self, array: Value, indices: &[Value]) -> Value {
        self.load(access(array, indices.to_vec(), &self.name_of(array)))
    }

    /// Runs a `reduce` or a `scan` for each column of a member.
    fn along_columns(&mut self, elements: &Elements, member: Member, sink: Sink) -> Vec<Value> {
        let sizes = self.with_sizes(&[], &member);
        let one_column = |checker: &mut Self, column: &[Value]| {
            checker.over(&elements.counts, sink, |checker, at| checker.element_of(elements, member, at, column))
        };
        if sizes.is_empty() { one_column(self, &[]) } else { self.over(&sizes, Sink::Map, one_column) }
    }

    fn wide_scan(&mut self, elements: &Elements, member: Member, sink: Sink, along: usize) -> Vec<Value> {
        let shape = self.with_sizes(&elements.counts, &member);
        if elements.counts.len() > 1 {
            let prefixes = self.over(&shape, sink, |checker, indices| {
                let (at, column) = indices.split_at(elements.counts.len());
                checker.element_of(elements, member, at, column)
            });
            if let Some(Stmt { op: Op::Parallel(scan), .. }) = self.stmts.last_mut() {
                scan.along = along;
            }
            return prefixes;
        }
        let columns = self.along_columns(elements, member, sink);
        if shape.len() == 1 {
            return columns;
        }
        self.over(&shape, Sink::Map, |checker, indices| {
            let transposed = [&indices[1..], &indices[..1]].concat();
            columns.iter().map(|&array| checker.load_at(array, &transposed)).collect()
        })
    }

    fn wide_hist(
        &mut self,
        elements: &Elements,
        member: Member,
        bins: Value,
        sink: impl FnOnce(Value) -> Sink,
    ) -> Vec<Value> {
        let [zero, too_many] = [0, TOO_MANY_BINS].map(|constant| self.index_constant(constant));
        let bins = self.prim(Prim::Max, &[bins, zero]);
        let bins = self.prim(Prim::Min, &[bins, too_many]);
        let dims = self.with_sizes(&[bins], &member);
        let cells = if member.sizes.iter().all(|size| size.as_constant().is_some()) {
            dims[1..].iter().fold(bins, |cells, &size| self.prim(Prim::Mul, &[cells, size]))
        } else {
            let sizes: Vec<Count> = dims.iter().map(|&size| self.count_of(Extent::Scalar(size))).collect();
            self.elements_in(&sizes).value
        };
        let counts = self.with_sizes(&elements.counts, &member);
        let flat =
            self.over(&counts, sink(cells), |checker, indices| checker.cell_of(elements, member, &dims, indices));
        let reshape = |array| self.emit(Op::Reshape { array, dims: dims.clone() }, self.class(array), dims.len());
        flat.into_iter().map(reshape).collect()
    }

    /// For an element and a column, the number of a cell in an array with these `dims`, and the scalars that go there.
    fn cell_of(&mut self, elements: &Elements, member: Member, dims: &[Value], indices: &[Value]) -> Vec<Value> {
        let (at, column) = indices.split_at(elements.counts.len());
        // A bin that is outside stays outside, and its product with the width cannot wrap around.
        let (bin, dropped) = (self.leads_of(elements, at)[0], self.index_constant(-1));
        let bin = self.prim(Prim::Max, &[bin, dropped]);
        let mut cell = self.prim(Prim::Min, &[bin, dims[0]]);
        for (&index, &size) in column.iter().zip(&dims[1..]) {
            cell = self.multiply_add(cell, Extent::Scalar(size), index);
        }
        [vec![cell], self.element_of(elements, member, at, column)].concat()
    }

    fn wide_combination(
        &mut self,
        elements: &Elements,
        member: Member,
        bases: &[Value],
        operators: [Operators; 2],
        label: &Label,
        span: Span,
    ) -> Result<Vec<Value>> {
        let model = bases[member.leaves[0]];
        let sizes: Vec<Count> = (0..self.rank(model)).map(|axis| self.count_of(Extent::Axis(model, axis))).collect();
        let dims: Vec<Value> = sizes.iter().map(|size| size.value).collect();
        let cells = [self.elements_in(&sizes)];
        let bases = member.leaves.iter().map(|&leaf| self.reshape_leaf(bases[leaf], sizes.len(), &cells)).collect();

        let start = self.index_constant(0);
        let ranges: Vec<Range> =
            self.with_sizes(&elements.counts, &member).into_iter().map(|end| Range { start, end }).collect();
        let outer = self.open();
        let indices: Vec<Value> = ranges.iter().map(|_| self.varying(ScalarType::I64)).collect();
        let update = self.cell_of(elements, member, &dims, &indices);
        let body = self.close(outer, indices, update);
        let flat = self.combine_into(Combination { ranges, body, bases, operators, label, span })?;
        Ok(flat.into_iter().map(|array| self.reshape_leaf(array, 1, &sizes)).collect())
    }

    /// Filters or scatters the elements' indices. Gives one array for each range.
    fn select_indices(&mut self, elements: &Elements, sink: Sink) -> Vec<Value> {
        self.limit_indices(elements, &sink);
        self.over(&elements.counts, sink, |checker, at| checker.leads_and_indices(elements, at))
    }

    /// The same for a sort.
    fn sort_indices(&mut self, elements: &Elements, limit: Option<Value>, span: Span) -> Vec<Value> {
        self.limit_indices(elements, &Sink::Sort);
        let start = self.index_constant(0);
        let axis = |&end: &Value| Axis {
            range: Range { start, end },
            size: self.linear(end),
            indices: Indices::Counter,
            used: None,
        };
        let axes = elements.counts.iter().map(axis).collect();
        let outer = self.open();
        let indices: Vec<Value> = elements.counts.iter().map(|_| self.varying(ScalarType::I64)).collect();
        let results = self.leads_and_indices(elements, &indices);
        let key_members = results.len() - indices.len();
        let body = self.close(outer, indices, results);
        self.sort(Sort { axes, body, key_members, limit, span }).arrays
    }

    fn limit_indices(&mut self, elements: &Elements, sink: &Sink) {
        // An `i32` is half the work of an `i64`, and every target has it.
        let most = self.index_constant(i32::MAX.into());
        for &count in &elements.counts {
            let ok = self.prim(Prim::Le, &[count, most]);
            let message =
                format!("with a value this wide, a `{}` has at most {} indices in a range", sink.name(), i32::MAX);
            self.push(Op::Check { ok, failure: Failure::Assertion(message.into()) }, Vec::new());
        }
    }

    fn leads_and_indices(&mut self, elements: &Elements, at: &[Value]) -> Vec<Value> {
        let leads = self.leads_of(elements, at);
        leads.into_iter().chain(at.iter().map(|&index| self.prim(Prim::Convert(ScalarType::I32), &[index]))).collect()
    }

    /// For each place of a scatter's base, the indices of an element that goes there, or −1. Place 0 always exists.
    fn scatter_indices(&mut self, elements: &Elements, base: Value) -> Vec<Value> {
        let lengths = [self.extent(Extent::Axis(base, 0)), self.index_constant(1)];
        let length = self.prim(Prim::Max, &lengths);
        let none = self.constant(-1i32);
        let bases = self.over(&[length], Sink::Map, |_, _| vec![none; elements.counts.len()]);
        self.select_indices(elements, Sink::Scatter { bases, places: Places::Any })
    }

    fn source_of(&mut self, sources: &[Value], place: Value) -> Vec<Value> {
        let widened = |&indices: &Value| {
            let index = self.load_at(indices, &[place]);
            self.prim(Prim::Convert(ScalarType::I64), &[index])
        };
        sources.iter().map(widened).collect()
    }

    fn gather(&mut self, elements: &Elements, member: Member, sources: &[Value]) -> Vec<Value> {
        let length = self.extent(Extent::Axis(sources[0], 0));
        let shape = self.with_sizes(&[length], &member);
        self.over(&shape, Sink::Map, |checker, indices| {
            let at = checker.source_of(sources, indices[0]);
            checker.element_of(elements, member, &at, &indices[1..])
        })
    }

    fn wide_scatter(
        &mut self,
        elements: &Elements,
        member: Member,
        winners: &[Value],
        bases: &[Value],
        span: Span,
    ) -> Vec<Value> {
        let bases: Vec<Value> = member.leaves.iter().map(|&leaf| bases[leaf]).collect();
        let (length, rank) = (self.extent(Extent::Axis(bases[0], 0)), self.rank(bases[0]));
        let counts = self.with_sizes(&elements.counts, &member);
        self.over(&counts, Sink::Scatter { bases, places: Places::Region { rank } }, |checker, indices| {
            let (at, column) = indices.split_at(elements.counts.len());
            let (place, zero) = (checker.leads_of(elements, at)[0], checker.index_constant(0));
            let mut has_won = checker.is_inside(place, length);
            let place = checker.prim(Prim::Select, &[has_won, place, zero]);
            for (&winner, &own) in checker.source_of(winners, place).iter().zip(at) {
                let is_own = checker.prim(Prim::Eq, &[winner, own]);
                has_won = checker.prim(Prim::And, &[has_won, is_own]);
            }
            let scalars = checker.or_zero(has_won, span, |checker| checker.element_of(elements, member, at, column));
            [&[has_won, place], column, &scalars].concat()
        })
    }
}
