//! Views: arrays that name the elements of others.
//!
//! A view is a `map` of loads that is marked as one. The evaluator reads through it, and the optimizer dissolves it
//! into its readers. So it needs no memory, and inside a body it may be *ragged*: its sizes may differ from element to
//! element. A use that needs a ragged view in memory is refused.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Checker;
use super::infer::Pending;
use super::sizes::{Linear, Variation};
use super::subscripts::{Count, Subscript};
use crate::front::diagnostic::{Result, fail};
use crate::front::syntax::Span;
use crate::ir::{Op, Prim, Sink, Value, View};

/// An array in a body whose sizes may differ between elements: a view, or an argument or result of a helper.
pub struct Ragged {
    /// By axis.
    pub variations: Vec<Variation>,
    pub span: Span,
    /// What a message calls it.
    pub noun: &'static str,
}

pub type RaggedArrays = FxHashMap<Value, Ragged>;

impl Checker<'_, '_> {
    /// What may make one size of an array differ between elements.
    pub fn size_variation(&self, array: Value, axis: usize) -> Variation {
        self.ragged.get(&array).map_or(Variation::NONE, |ragged| ragged.variations[axis])
    }

    pub fn size_variations(&self, array: Value) -> Vec<Variation> {
        (0..self.rank(array)).map(|axis| self.size_variation(array, axis)).collect()
    }

    pub fn set_size_variations(&mut self, array: Value, variations: Vec<Variation>, span: Span) {
        if variations.iter().any(|&variation| variation != Variation::NONE) {
            self.ragged.insert(array, Ragged { variations, span, noun: "view" });
        }
    }

    /// A view of this shape. `element` may load without checks what is in bounds if `is_valid`.
    pub fn view(
        &mut self,
        kind: View,
        mut counts: Vec<Count>,
        mut is_valid: Option<Value>,
        span: Span,
        element: impl FnOnce(&mut Self, &[Value]) -> Value,
    ) -> Value {
        // A count that differs between elements anyway can be zero after a failure, which spares the loads a branch.
        if let Some(count) = counts.iter_mut().find(|count| self.variation(count.value).includes(Variation::ELEMENT))
            && let Some(is_valid) = is_valid.take()
        {
            let zero = self.index_constant(0);
            count.value = self.prim(Prim::Select, &[is_valid, count.value, zero]);
            count.form = Linear::atom((count.value, 0));
        }
        let ends: Vec<Value> = counts.iter().map(|count| count.value).collect();
        let view = self.over(&ends, Sink::Map, |checker, at| match is_valid {
            Some(is_valid) => checker.or_zero(is_valid, span, |checker| vec![element(checker, at)]),
            None => vec![element(checker, at)],
        })[0];
        let Some(Op::Parallel(map)) = self.stmts.last_mut().map(|stmt| &mut stmt.op) else {
            unreachable!("a map was just added")
        };
        map.view = Some(kind);
        self.set_size_variations(view, ends.iter().map(|&end| self.variation(end)).collect(), span);
        self.facts[view.index()].forms = counts.into_iter().map(|count| count.form).collect();
        view
    }

    pub fn or_zero(
        &mut self,
        condition: Value,
        span: Span,
        scalars: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let given: OnceCell<Vec<Value>> = OnceCell::new();
        let zeros = |checker: &mut Self| {
            let zero =
                |&model: &Value| checker.deferred_constant(checker.class(model), Pending::Neutral(Prim::Add), span);
            given.get().expect("the first side is made first").iter().map(zero).collect()
        };
        self.choose(condition, |checker| given.get_or_init(|| scalars(checker)).clone(), zeros)
    }

    /// The view of an array that subscripts select, which leave it at least one axis.
    pub fn slice(&mut self, array: Value, subscripts: &[Subscript], name: &Arc<str>, span: Span) -> Value {
        let region = self.region(array, subscripts, name);
        self.view(View::Elements, region.counts(), Some(region.is_valid), span, |checker, at| {
            let indices = checker.indices_in(&region, at);
            checker.load_unchecked(array, indices)
        })
    }

    /// Refuses the ragged arrays that a function's statements need in memory.
    pub fn expect_storable(&mut self) -> Result<()> {
        let mut stored = Vec::new();
        if !self.ragged.is_empty() {
            for stmt in &self.stmts {
                stmt.walk(&mut |stmt| stmt.op.for_each_stored(|value| stored.push(value)));
            }
        }
        for array in stored {
            let Some(Ragged { variations, span, noun }) = self.ragged.get(&array) else { continue };
            let (variation, span, noun) = (variations.iter().copied().collect(), *span, *noun);
            if !self.demand_uniform(variation) {
                fail!(
                    span,
                    "the size of this {noun} differs from element to element, so it can be read but not stored: as a \
                     part of a body's value or an `if`'s, in a `var` that changes, or to be sampled"
                );
            }
        }
        Ok(())
    }
}
