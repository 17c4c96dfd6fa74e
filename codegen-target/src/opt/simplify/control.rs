//! Branches and loops.
//!
//! A branch with little work on either side is if-converted: both sides are computed, and a select picks the results.
//! A small array that passes through a branch or a loop is split into its elements, if that was requested.

use super::emit::{ScopeKind, Split};
use super::{Def, Simplifier, Values};
use crate::analysis::Cost;
use crate::ir::{Block, Op, Prim, Range, Renaming, Stmt, Value};
use crate::opt::unroll::MAX_UNROLLED_TRIPS;

/// A side with more operations than this is worth a branch.
const MAX_IF_CONVERTED_OPERATIONS: usize = 6;

/// One side of a branch, once it is emitted.
struct Arm {
    block: Block,
    /// The sizes of each result.
    sizes: Vec<Values>,
}

/// The state of a loop, with each split array replaced by its elements.
struct FlatState {
    init: Values,
    /// The sizes of each initial value.
    sizes: Vec<Values>,
    /// The old state that each is, or is an element of.
    owners: Values,
}

impl<'a> Simplifier<'a> {
    pub fn conditional(&mut self, stmt: &'a Stmt, condition: Value, then: &'a Block, otherwise: &'a Block) -> Values {
        let side = |this: &mut Self, truth| this.block(if truth { then } else { otherwise });
        self.branch(self.get(condition), self.is_run_by_host(stmt), &stmt.results, side)
    }

    /// The host runs a branch or a loop itself only if it has launches inside.
    fn is_run_by_host(&self, stmt: &Stmt) -> bool {
        self.scope().is_run_by_host && stmt.op.blocks().any(|block| block.any(&|op| matches!(op, Op::Parallel(_))))
    }

    /// Emits a branch whose sides `side` emits. `old` are its results in the old function, if it stood there.
    pub fn branch(
        &mut self,
        condition: Value,
        is_run_by_host: bool,
        old: &[Value],
        mut side: impl FnMut(&mut Self, bool) -> Values,
    ) -> Values {
        if let Some(truth) = self.truth(condition) {
            return side(self, truth);
        }
        let [then, otherwise] = [true, false].map(|truth| {
            self.open(ScopeKind::Branch);
            self.scope_mut().is_run_by_host = is_run_by_host;
            self.assume(condition, truth);
            let results = side(self, truth);
            let sizes = self.sizes_of_each(&results);
            Arm { block: self.close(Values::new(), results), sizes }
        });
        self.join(condition, old, then, otherwise)
    }

    fn sizes_of_each(&mut self, values: &[Value]) -> Vec<Values> {
        values.iter().map(|&value| self.dims(value)).collect()
    }

    fn join(&mut self, condition: Value, old: &[Value], then: Arm, otherwise: Arm) -> Values {
        // Small arrays that both sides give as literals leave the branch as their elements.
        let models = then.block.results.clone();
        let mut split = Split::new();
        for (position, &model) in models.iter().enumerate() {
            let is_literal = |arm: &Arm| matches!(self.info(arm.block.results[position]).def, Def::Literal(_));
            let is_split = old.get(position).is_some_and(|result| self.requests.split.contains(result))
                && is_literal(&then)
                && is_literal(&otherwise)
                && then.sizes[position] == otherwise.sizes[position];
            split.push(if is_split { self.small_shape(model) } else { None });
        }
        let mut sides = [then.block, otherwise.block];
        for side in &mut sides {
            side.results = self.flatten(&side.results, &split).into_vec();
        }
        let flat = if sides.iter().all(|side| self.is_cheap(side)) {
            let [then, otherwise] = sides.map(|side| self.speculate(side));
            then.into_iter().zip(otherwise).map(|(a, b)| self.prim(Prim::Select, &[condition, a, b])).collect()
        } else {
            self.keep_branch(condition, sides)
        };

        let results = self.unflatten(&flat, &models, &split);
        for ((&result, then), otherwise) in results.iter().zip(&then.sizes).zip(&otherwise.sizes) {
            for (axis, (&a, &b)) in then.iter().zip(otherwise).enumerate() {
                // A private array keeps its sizes.
                if (a == b || self.scope().on_device) && self.is_visible(a) {
                    self.info[result.index()].shape[axis].get_or_insert(a);
                }
            }
        }
        results
    }

    fn is_cheap(&self, side: &Block) -> bool {
        // With only arithmetic beside them and only scalars given, literals are unused.
        let work = || side.stmts.iter().filter(|stmt| !matches!(stmt.op, Op::Literal { .. }));
        work().count() <= MAX_IF_CONVERTED_OPERATIONS
            && work().all(|stmt| matches!(stmt.op, Op::Prim(prim, _) if Cost::of_prim(prim).is_basic()))
            && side.results.iter().all(|&value| !self.new.type_of(value).is_array())
    }

    /// Emits a cheap side again, outside its branch.
    fn speculate(&mut self, side: Block) -> Values {
        let mut moved = Renaming::default();
        let renamed = |moved: &Renaming, values: &[Value]| -> Values {
            values.iter().map(|value| *moved.get(value).unwrap_or(value)).collect()
        };
        for stmt in side.stmts {
            if let Op::Prim(prim, args) = stmt.op {
                let result = self.prim(prim, &renamed(&moved, &args));
                moved.insert(stmt.results[0], result);
            }
        }
        renamed(&moved, &side.results)
    }

    fn keep_branch(&mut self, condition: Value, [then, otherwise]: [Block; 2]) -> Values {
        let mut results = Values::new();
        let mut used = Values::new();
        for (&a, &b) in then.results.iter().zip(&otherwise.results) {
            let result = self.fresh(self.new.type_of(a), self.depth());
            self.info[result.index()].bounds = self.bounds(a).union(&self.bounds(b));
            self.info[result.index()].def = Def::Choice([condition, a, b]);
            results.push(result);
            used.push(if a == b { a } else { result });
        }
        self.push(self.depth(), &results, Op::If { condition, then, otherwise });
        used
    }

    /// Replaces each split array by its elements.
    fn flatten(&mut self, values: &[Value], split: &Split) -> Values {
        let mut flat = Values::new();
        for (&value, shape) in values.iter().zip(split) {
            match shape {
                Some(shape) => flat.extend(self.elements(value, shape)),
                None => flat.push(value),
            }
        }
        flat
    }

    /// Undoes [`Self::flatten`], for values with the types of `models`.
    fn unflatten(&mut self, mut flat: &[Value], models: &[Value], split: &Split) -> Values {
        let mut values = Values::new();
        for (&model, shape) in models.iter().zip(split) {
            let (own, rest) = flat.split_at(flat_len(shape.as_deref()));
            flat = rest;
            values.push(match shape {
                Some(shape) => self.literal(self.scalar_type(model), shape, own),
                None => own[0],
            });
        }
        values
    }

    pub fn exit(&mut self, when: Value, state: &[Value]) {
        if self.truth(when) == Some(false) {
            return;
        }
        let state = self.flatten(state, &self.scope().split.clone());
        let sizes = self.sizes_of_each(&state);
        self.scope_mut().exits.push(sizes);
        self.push(self.depth(), &[], Op::Exit { when, state: state.into_vec() });
        self.assume(when, false);
    }

    /// The indices of a constant range that is short enough to unroll.
    pub fn short_range(&self, range: Range) -> Option<std::ops::Range<i64>> {
        let start = self.integer_of(range.start)?;
        let end = self.integer_of(range.end)?;
        (end - start <= MAX_UNROLLED_TRIPS.into()).then_some(start as i64..end as i64)
    }

    pub fn repeat(&mut self, stmt: &'a Stmt, range: Option<Range>, init: &[Value], body: &'a Block) -> Values {
        let range = range.map(|range| Range { start: self.get(range.start), end: self.get(range.end) });
        let mut state = self.get_all(init);
        if let Some(range) = range {
            if self.is_ordered(range.end, 0, range.start) {
                return state;
            }
            if self.requests.unrolls(stmt)
                && let Some(indices) = self.short_range(range)
            {
                for index in indices {
                    state.insert(0, self.index(index));
                    self.set_all(&body.params, &state);
                    state = self.block(body);
                }
                return state;
            }
        }
        self.keep_loop(stmt, range, &state, body)
    }

    /// Arrays are taken to keep their sizes until the body shows otherwise. Then the body is built again, and each time
    /// that marks more sizes as changing.
    fn keep_loop(&mut self, stmt: &'a Stmt, range: Option<Range>, init: &[Value], body: &'a Block) -> Values {
        let old_state = stmt.op.loop_state();
        let mut split = Split::new();
        let mut owners = Values::new();
        for (old, &first) in old_state.iter().zip(init) {
            let shape = if self.requests.split.contains(old) { self.small_shape(first) } else { None };
            owners.extend(std::iter::repeat_n(*old, flat_len(shape.as_deref())));
            split.push(shape);
        }
        let flat_init = self.flatten(init, &split);
        let flat = FlatState { sizes: self.sizes_of_each(&flat_init), init: flat_init, owners };
        let is_run_by_host = self.is_run_by_host(stmt);
        let invariant = invariant_states(body, old_state);
        let state_from = |this: &mut Self, flat_values: &[Value]| {
            let mut state = this.unflatten(flat_values, init, &split);
            for &position in &invariant {
                state[position] = init[position];
            }
            state
        };

        let mut is_retry = false;
        let body = loop {
            self.open(ScopeKind::Loop);
            self.scope_mut().is_run_by_host = is_run_by_host;
            self.scope_mut().split = split.clone();
            let mut params = self.params(stmt.op.indices());
            if let Some(range) = range {
                self.enter_range(params[0], range);
            }
            let state_params = self.fresh_state(&flat);
            let state = state_from(self, &state_params);
            self.set_all(old_state, &state);
            self.bound_counters(body, old_state, init);
            params.extend(state_params);
            let next = self.block(body);
            let next = self.flatten(&next, &split);
            let mut ends = std::mem::take(&mut self.scope_mut().exits);
            ends.push(self.sizes_of_each(&next));
            let keeps_sizes = self.scope().on_device || self.confirm_sizes(&flat, &ends, is_retry);
            let body = self.close(params, next);
            if keeps_sizes {
                break body;
            }
            is_retry = true;
        };
        let results = self.fresh_state(&flat);
        self.push(self.depth(), &results, Op::Loop { range, init: flat.init.into_vec(), body });
        state_from(self, &results)
    }

    /// New values like the initial ones, with those of their sizes that are not known to change.
    fn fresh_state(&mut self, state: &FlatState) -> Values {
        let mut values = Values::new();
        for ((&first, sizes), &owner) in state.init.iter().zip(&state.sizes).zip(&state.owners) {
            let value = self.fresh(self.new.type_of(first), self.depth());
            for (axis, &size) in sizes.iter().enumerate() {
                if !self.resized.contains(&(owner, axis)) {
                    self.info[value.index()].shape[axis] = Some(size);
                }
            }
            values.push(value);
        }
        values
    }

    /// Whether the state has, at each end of the body, the sizes that it was taken to keep.
    ///
    /// If not, marks those that change. A retry marks them all, so that a body is built at most three times.
    fn confirm_sizes(&mut self, state: &FlatState, ends: &[Vec<Values>], is_retry: bool) -> bool {
        let mut every = Vec::new();
        let mut changed = Vec::new();
        for (position, (sizes, &owner)) in state.sizes.iter().zip(&state.owners).enumerate() {
            for (axis, &size) in sizes.iter().enumerate() {
                every.push((owner, axis));
                let differs = ends.iter().any(|end| self.resolve(end[position][axis]) != self.resolve(size));
                if differs && !self.resized.contains(&(owner, axis)) {
                    changed.push((owner, axis));
                }
            }
        }
        if changed.is_empty() {
            return true;
        }
        self.resized.extend(if is_retry { every } else { changed });
        false
    }
}

/// How many values stand for one that is split by this shape, or is not split.
fn flat_len(shape: Option<&[usize]>) -> usize {
    shape.map_or(1, |shape| shape.iter().product())
}

/// The positions of the states that a loop leaves as they are.
fn invariant_states(body: &Block, state: &[Value]) -> Vec<usize> {
    let ends: Vec<_> = body.exits().map(|(_, state)| state).chain([&body.results[..]]).collect();
    (0..state.len()).filter(|&position| ends.iter().all(|end| end[position] == state[position])).collect()
}
