//! `scatter(base, op)`, which combines values into a base at the cost of the updates.
//!
//! It is spelt with other operations, so it takes any operator that a `hist` does, and is as accurate. The host chooses
//! between two ways by the sizes:
//!
//! ```text
//! let updates = map … { (index, value) };                                          scatter1-values
//! if the base is at most a few times as long as the updates {
//!     let totals = hist(len(base), op) u { updates[u] };                           scatter1-totals
//!     map i { op(base[i], totals[i]) }                                             scatter1
//! } else {
//!     let sorted = sort u { (updates[u].0, updates[u]) };                          scatter1-sort
//!     let first = scan(max) k { if a run of one index starts at k { k } else { 0 } };    scatter1-runs
//!     let totals = hist(len(sorted), op) k { (first[k], sorted[k].1) };            scatter1-run-totals
//!     scatter(base) k { if first[k] == k { (index, op(base[index], totals[k])) } }       scatter1-store
//! }
//! ```

use super::Checker;
use super::sizes::Extent;
use crate::front::diagnostic::Result;
use crate::front::syntax::Span;
use crate::ir::ScalarType::{I32, I64};
use crate::ir::{Block, Combiner, Failure, Label, Op, Parallel, Places, Prim, Range, Sink, Value, rename};

/// A pass over this many elements of the base for each update costs less than sorting the updates.
const ELEMENTS_PER_UPDATE: i64 = 16;
/// A pass over this many costs less than the launches of a sort.
const ELEMENTS_PER_SORT: i64 = 1 << 16;

/// Two copies of the operator, since a block stands in only one place.
pub struct Operators {
    /// Combines the updates of one element.
    of_updates: Combiner,
    /// Combines their total into the base.
    with_base: Combiner,
}

/// A `scatter(base, op)` whose body is yet to be placed.
pub struct Combination<'a> {
    pub ranges: Vec<Range>,
    /// Gives an `i64` index and one scalar for each base.
    pub body: Block,
    /// 1-D arrays of one length.
    pub bases: Vec<Value>,
    /// One for each of the two ways.
    pub operators: [Operators; 2],
    pub label: &'a Label,
    pub span: Span,
}

/// The body's values in memory.
struct Updates<'a> {
    counts: Vec<Value>,
    /// The `i32` indices, with −1 for those that are dropped, and then the values.
    columns: Vec<Value>,
    bases: &'a [Value],
    length: Value,
    label: &'a Label,
}

impl Checker<'_, '_> {
    pub fn copies_of_operator(&mut self, make: impl Fn(&mut Self) -> Result<Combiner>) -> Result<[Operators; 2]> {
        let mut pair = || -> Result<_> { Ok(Operators { of_updates: make(self)?, with_base: make(self)? }) };
        Ok([pair()?, pair()?])
    }

    /// Gives the bases with the updates combined into them.
    pub fn combine_into(&mut self, combination: Combination<'_>) -> Result<Vec<Value>> {
        let Combination { ranges, body, bases, operators: [for_dense, for_sparse], label, span } = combination;
        let length = self.extent(Extent::Axis(bases[0], 0));
        let counts: Vec<Value> = ranges.iter().map(|range| self.prim(Prim::Span, &[range.start, range.end])).collect();
        let columns = self.store_updates(ranges, body, length);
        self.label_last(label.derived("values"));

        let sizes: Vec<_> = counts.iter().map(|&count| self.count_of(Extent::Scalar(count))).collect();
        let total = self.elements_in(&sizes).value;
        let [per_sort, per_update] = [ELEMENTS_PER_SORT, ELEMENTS_PER_UPDATE].map(|count| self.index_constant(count));
        let excess = self.prim(Prim::Sub, &[length, per_sort]);
        let enough = self.prim(Prim::Div, &[excess, per_update]);
        let is_dense = self.prim(Prim::Le, &[enough, total]);

        let position = self.constant(0i32);
        let latest = self.built_in_combiner("max", &[position], span)?;
        let updates = Updates { counts, columns, bases: &bases, length, label };
        let results = self.choose(
            is_dense,
            |checker| checker.combine_dense(&updates, for_dense),
            |checker| checker.combine_sparse(&updates, for_sparse, latest),
        );
        for (&result, &base) in results.iter().zip(&bases) {
            self.inherit_sizes(result, 0, base, result);
        }
        Ok(results)
    }

    /// An `i32` index is half the work of an `i64`, and every target can store it.
    fn store_updates(&mut self, ranges: Vec<Range>, body: Block, length: Value) -> Vec<Value> {
        let most = self.index_constant(i32::MAX.into());
        let ok = self.prim(Prim::Le, &[length, most]);
        let message = format!("with an operator, the base of a `scatter` has at most {} elements", i32::MAX);
        self.push(Op::Check { ok, failure: Failure::Assertion(message.into()) }, Vec::new());

        let Block { params, stmts, mut results } = body;
        let outer = self.open();
        self.stmts = stmts;
        let choice =
            [self.is_inside(results[0], length), self.prim(Prim::Convert(I32), &results[..1]), self.constant(-1i32)];
        results[0] = self.prim(Prim::Select, &choice);
        let columns = self.arrays_of(&results, ranges.len());
        let body = self.close(outer, params, results);
        self.push(Op::Parallel(Box::new(Parallel::new(ranges, body, Sink::Map))), columns.clone());
        columns
    }

    fn combine_dense(&mut self, updates: &Updates<'_>, operators: Operators) -> Vec<Value> {
        let &Updates { ref counts, ref columns, bases, length, label } = updates;
        let totals = self.over(counts, Sink::Hist { bins: length, combiner: operators.of_updates }, |checker, at| {
            let mut update = checker.load_each(columns, at);
            update[0] = checker.prim(Prim::Convert(I64), &update[..1]);
            update
        });
        self.label_last(label.derived("totals"));
        let results = self.over(&[length], Sink::Map, |checker, at| {
            let (old, total) = (checker.load_each(bases, at), checker.load_each(&totals, at));
            checker.combine_with_base(operators.with_base, &old, &total)
        });
        self.label_last(label.clone());
        results
    }

    fn combine_sparse(&mut self, updates: &Updates<'_>, operators: Operators, latest: Combiner) -> Vec<Value> {
        let &Updates { ref counts, ref columns, bases, label, .. } = updates;
        let sorted = self.over(counts, Sink::Sort, |checker, at| {
            let update = checker.load_each(columns, at);
            [&update[..1], &update].concat()
        });
        self.label_last(label.derived("sort"));
        let (indices, values) = (sorted[0], &sorted[1..]);
        let count = self.extent(Extent::Axis(indices, 0));
        let [dropped, zero, one] = [-1, 0, 1].map(|constant| self.index_constant(constant));

        let firsts = self.over(&[count], Sink::Scan(latest), |checker, at| {
            let previous = checker.prim(Prim::Sub, &[at[0], one]);
            let neighbours = [checker.prim(Prim::Max, &[previous, zero]), at[0]];
            let neighbours = neighbours.map(|position| checker.load_unchecked(indices, vec![position]));
            let choice =
                [checker.prim(Prim::Ne, &neighbours), checker.prim(Prim::Convert(I32), at), checker.constant(0i32)];
            vec![checker.prim(Prim::Select, &choice)]
        })[0];
        self.label_last(label.derived("runs"));

        let totals = self.over(&[count], Sink::Hist { bins: count, combiner: operators.of_updates }, |checker, at| {
            [vec![checker.load_index(firsts, at)], checker.load_each(values, at)].concat()
        });
        self.label_last(label.derived("run-totals"));

        let sink = Sink::Scatter { bases: bases.to_vec(), places: Places::Any };
        let results = self.over(&[count], sink, |checker, at| {
            let (index, first) = (checker.load_index(indices, at), checker.load_index(firsts, at));
            let tests = [checker.prim(Prim::Eq, &[first, at[0]]), checker.is_inside(index, updates.length)];
            let is_stored = checker.prim(Prim::And, &tests);
            let total = checker.load_each(&totals, at);
            let combine = |checker: &mut Self| {
                let old = checker.load_each(bases, &[index]);
                checker.combine_with_base(operators.with_base, &old, &total)
            };
            let new = checker.choose(is_stored, combine, |_| total.clone());
            [vec![checker.prim(Prim::Select, &[is_stored, index, dropped])], new].concat()
        });
        self.label_last(label.derived("store"));
        results
    }

    fn load_each(&mut self, arrays: &[Value], at: &[Value]) -> Vec<Value> {
        arrays.iter().map(|&array| self.scalars_at(array, at, &[])[0]).collect()
    }

    fn load_index(&mut self, array: Value, at: &[Value]) -> Value {
        let narrow = self.scalars_at(array, at, &[]);
        self.prim(Prim::Convert(I64), &narrow)
    }

    /// Emits an operator's block on an element of the base and the total of its updates.
    fn combine_with_base(&mut self, operator: Combiner, old: &[Value], total: &[Value]) -> Vec<Value> {
        let is_built_in = operator.primitives().is_some();
        let Combiner { mut block, neutral, .. } = operator;
        let renaming = block.params.iter().copied().zip(old.iter().chain(total).copied()).collect();
        rename(&mut block, &renaming);
        self.stmts.extend(block.stmts);
        // A float's neutral element would still change a NaN, or the sign of a zero, that has had no update.
        for (member, new) in block.results.iter_mut().enumerate() {
            if is_built_in && self.kind(*new).or_default().is_float() {
                let is_untouched = self.prim(Prim::Eq, &[total[member], neutral[member]]);
                *new = self.prim(Prim::Select, &[is_untouched, old[member], *new]);
            }
        }
        block.results
    }
}
