//! Recognizes a `reduce` whose ranges are *chained*: each element's starts where that of the element before it ends.
//!
//! ```text
//! map r in 0..n { reduce(+) k in starts[r]..starts[r + 1] { values[k] * x[columns[k]] } }
//! ```

use super::Problem;
use crate::ir::{Op, Prim, Value};

impl Problem<'_> {
    /// Whether the body has one such `reduce`, whose operands follow from its own index alone and may be swapped.
    pub(super) fn has_chained_ranges(&self) -> bool {
        let Some(inner) = self.only_outermost().filter(|_| self.rank() == 1) else { return false };
        let [range] = inner.parallel.ranges[..] else { return false };
        let is_invariant = |&value: &Value| {
            value != self.index(0) && (self.facts.is_uniform(value) || !self.facts.definitions.contains_key(&value))
        };
        let bounds = self.loaded_bound(self.after_first_element(range.start)).zip(self.loaded_bound(range.end));
        inner.is_reduce()
            && !inner.is_ordered()
            && !inner.stores()
            && !self.structure.has_private
            && !self.spec.reads_its_outputs()
            && inner.parallel.body.free_values().iter().all(is_invariant)
            && inner.parallel.sink.combiner().is_some_and(|combiner| combiner.primitives().is_some())
            && bounds.is_some_and(|((array, offset), end)| end == (array, offset.saturating_add(1)))
    }

    fn definition(&self, value: Value) -> Option<&Op> {
        self.facts.definitions.get(&value).map(|stmt| &stmt.op)
    }

    /// What a value is for every element but the first, as in `if r == 0 { 0 } else { ends[r - 1] }`.
    fn after_first_element(&self, value: Value) -> Value {
        let Some(Op::If { condition, then, otherwise }) = self.definition(value) else { return value };
        let Some(Op::Prim(prim, args)) = self.definition(*condition) else { return value };
        let is_index_and_zero =
            |index: usize| args[index] == self.index(0) && self.facts.constant(args[1 - index]) == Some(0);
        match (prim, &then.results[..], &otherwise.results[..]) {
            (Prim::Eq, _, &[later]) | (Prim::Ne, &[later], _) if is_index_and_zero(0) => later,
            (Prim::Lt, &[later], _) if is_index_and_zero(1) => later,
            _ => value,
        }
    }

    /// The array and the constant, if a bound is `array[index + constant]` of one of the host's, perhaps widened.
    fn loaded_bound(&self, bound: Value) -> Option<(Value, i64)> {
        let loaded = match self.definition(bound)? {
            Op::Prim(Prim::Convert(_), args) => args[0],
            _ => bound,
        };
        let Op::Load(access) = self.definition(loaded)? else { return None };
        let offset = match access.indices[..] {
            [index] if index == self.index(0) => 0,
            [sum] => match self.definition(sum)? {
                Op::Prim(Prim::Add, args) if args[0] == self.index(0) => self.facts.constant(args[1])?,
                _ => return None,
            },
            _ => return None,
        };
        self.facts.captured.contains(&access.array).then_some((access.array, offset))
    }
}
