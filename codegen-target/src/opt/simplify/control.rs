//! Branches and loops.

use super::emit::ScopeKind;
use super::{Def, Simplifier, Values};
use crate::ir::{Block, Op, Prim, Range, Stmt, Value};
use crate::opt::cost::prim_cost;
use crate::opt::unroll::MAX_UNROLLED_TURNS;

/// A side with more operations than this is worth a branch.
const MAX_SELECTED_WORK: usize = 6;

/// For each state of a loop or result of a branch: its shape, if it is an array that passes as scalars.
pub(super) type Split = Vec<Option<Vec<usize>>>;

impl<'a> Simplifier<'a> {
    pub fn conditional(&mut self, stmt: &'a Stmt, condition: Value, sides: [&'a Block; 2]) -> Values {
        let steers = self.steers(stmt);
        self.branch(self.get(condition), steers, &stmt.results, |this, truth| this.block(sides[usize::from(truth)]))
    }

    fn steers(&self, stmt: &Stmt) -> bool {
        self.scope().steers && stmt.op.blocks().any(|block| block.any(&|op| matches!(op, Op::Parallel(_))))
    }

    /// Emits a branch whose sides `side` emits. `old` are its results in the old function, if it stood there.
    pub fn branch(
        &mut self,
        condition: Value,
        steers: bool,
        old: &[Value],
        mut side: impl FnMut(&mut Self, bool) -> Values,
    ) -> Values {
        if let Some(truth) = self.truth(condition) {
            return side(self, truth);
        }
        let [(then, then_dims), (otherwise, otherwise_dims)] = [true, false].map(|truth| {
            self.open(ScopeKind::Branch);
            self.scope_mut().steers = steers;
            self.assume(condition, truth);
            let results = side(self, truth);
            let dims: Vec<_> = results.iter().map(|&value| self.dims(value)).collect();
            (self.close(Values::new(), results), dims)
        });
        self.join(condition, old, [then, otherwise], [then_dims, otherwise_dims])
    }

    fn join(&mut self, condition: Value, old: &[Value], mut sides: [Block; 2], dims: [Vec<Values>; 2]) -> Values {
        // Small arrays that both sides give as literals leave the branch as their elements.
        let firsts = sides[0].results.clone();
        let split_shape = |k: usize| {
            let are_literals = sides.iter().all(|side| matches!(self.info(side.results[k]).def, Def::Literal(_)));
            let is_wanted = old.get(k).is_some_and(|result| self.requests.split.contains(result));
            (are_literals && is_wanted && dims[0][k] == dims[1][k]).then(|| self.small_shape(firsts[k]))?
        };
        let split: Split = (0..firsts.len()).map(split_shape).collect();
        sides.iter_mut().for_each(|side| side.results = self.flatten(&side.results, &split).into_vec());
        let flat = if sides.iter().all(|side| self.is_cheap(side)) {
            let [then, otherwise] = sides.map(|side| self.replay(side));
            then.into_iter().zip(otherwise).map(|(a, b)| self.prim(Prim::Select, &[condition, a, b])).collect()
        } else {
            self.keep_branch(condition, sides)
        };
        let results = self.gather(&flat, &firsts, &split);
        for ((&result, then), otherwise) in results.iter().zip(&dims[0]).zip(&dims[1]) {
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
        let work = side.stmts.iter().filter(|stmt| !matches!(stmt.op, Op::Literal { .. }));
        let is_cheap = |stmt: &Stmt| matches!(stmt.op, Op::Prim(prim, _) if prim_cost(prim) == 1);
        work.clone().count() <= MAX_SELECTED_WORK
            && work.clone().all(is_cheap)
            && side.results.iter().all(|&value| !self.new.type_of(value).is_array())
    }

    /// Emits a cheap side again, outside its branch.
    fn replay(&mut self, side: Block) -> Values {
        let mut moved: Vec<(Value, Value)> = Vec::new();
        let find =
            |moved: &[(Value, Value)], value| moved.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1);
        for stmt in side.stmts {
            if let Op::Prim(prim, args) = stmt.op {
                let args: Values = args.iter().map(|&value| find(&moved, value)).collect();
                moved.push((stmt.results[0], self.prim(prim, &args)));
            }
        }
        side.results.iter().map(|&value| find(&moved, value)).collect()
    }

    fn keep_branch(&mut self, condition: Value, [then, otherwise]: [Block; 2]) -> Values {
        let (mut results, mut used) = (Values::new(), Values::new());
        for (&a, &b) in then.results.iter().zip(&otherwise.results) {
            let result = self.fresh(self.new.type_of(a), self.depth());
            self.info[result.index()].bounds = self.bounds(a).union(self.bounds(b));
            self.info[result.index()].def = Def::Choice([condition, a, b]);
            results.push(result);
            used.push(if a == b { a } else { result });
        }
        self.push(self.depth(), &results, Op::If { condition, then, otherwise });
        used
    }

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

    /// Undoes [`Self::flatten`], for values with the types of `like`.
    fn gather(&mut self, mut flat: &[Value], like: &[Value], split: &Split) -> Values {
        let next = |(&like, shape): (&Value, &Option<Vec<usize>>)| {
            let taken;
            (taken, flat) = flat.split_at(shape.iter().flatten().product());
            shape.as_ref().map_or(taken[0], |shape| self.literal(self.new.type_of(like).scalar, shape, taken))
        };
        like.iter().zip(split).map(next).collect()
    }

    pub fn exit(&mut self, when: Value, state: &[Value]) {
        if self.truth(when) == Some(false) {
            return;
        }
        let state = self.flatten(state, &self.scope().split.clone());
        let dims = state.iter().map(|&value| self.dims(value)).collect();
        self.scope_mut().exits.push(dims);
        self.push(self.depth(), &[], Op::Exit { when, state: state.into_vec() });
        self.assume(when, false);
    }

    /// The indices of a constant range that is short enough to unroll.
    pub fn turns(&self, range: Range) -> Option<std::ops::Range<i64>> {
        let (start, end) = (self.integer_of(range.start)?, self.integer_of(range.end)?);
        (end - start <= MAX_UNROLLED_TURNS as i128).then_some(start as i64..end as i64)
    }

    pub fn repeat(&mut self, stmt: &'a Stmt, range: Option<Range>, init: &[Value], body: &'a Block) -> Values {
        let range = range.map(|range| Range { start: self.get(range.start), end: self.get(range.end) });
        let mut state = self.get_all(init);
        let Some(known) = range else { return self.keep_loop(stmt, None, &state, body) };
        if self.is_ordered(known.end, 0, known.start) {
            return state;
        }
        let Some(turns) = self.turns(known).filter(|_| self.requests.unrolled.contains(&body.params[0])) else {
            return self.keep_loop(stmt, range, &state, body);
        };
        for turn in turns {
            state.insert(0, self.index(turn));
            self.set_all(&body.params, &state);
            state = self.block(body);
        }
        state
    }

    fn keep_loop(&mut self, stmt: &'a Stmt, range: Option<Range>, init: &[Value], body: &'a Block) -> Values {
        let (old_index, old_state) = body.params.split_at(usize::from(range.is_some()));
        let is_split =
            |(old, &first): (&Value, &Value)| self.requests.split.contains(old).then(|| self.small_shape(first))?;
        let split: Split = old_state.iter().zip(init).map(is_split).collect();
        let flat_init = self.flatten(init, &split);
        let init_dims: Vec<_> = flat_init.iter().map(|&value| self.dims(value)).collect();
        let owners = old_state
            .iter()
            .zip(&split)
            .flat_map(|(&old, shape)| std::iter::repeat_n(old, shape.iter().flatten().product()));
        let owners: Values = owners.collect();
        let (steers, is_constant) = (self.steers(stmt), constant_states(body, old_state));
        let settle = |state: &mut Values| (0..init.len()).filter(|&k| is_constant[k]).for_each(|k| state[k] = init[k]);
        // Arrays are taken to keep their sizes until the body shows otherwise; then it is built again.
        for attempt in 0.. {
            self.open(ScopeKind::Loop);
            (self.scope_mut().steers, self.scope_mut().split) = (steers, split.clone());
            let mut params = self.params(old_index);
            range.into_iter().for_each(|range| self.enter_range(params[0], range));
            let flat = self.states(&flat_init, &init_dims, &owners);
            let mut state = self.gather(&flat, init, &split);
            settle(&mut state);
            self.set_all(old_state, &state);
            self.bound_counters(body, old_state, init);
            params.extend(flat);
            let next = self.block(body);
            let next = self.flatten(&next, &split);
            let mut ends = std::mem::take(&mut self.scope_mut().exits);
            ends.push(next.iter().map(|&value| self.dims(value)).collect());
            let is_right = self.scope().on_device || self.confirm_sizes(&owners, &init_dims, &ends, attempt > 0);
            let body = self.close(params, next);
            if is_right {
                let flat = self.states(&flat_init, &init_dims, &owners);
                self.push(self.depth(), &flat, Op::Loop { range, init: flat_init.into_vec(), body });
                let mut state = self.gather(&flat, init, &split);
                settle(&mut state);
                return state;
            }
        }
        unreachable!("every failed attempt marks another size as changing")
    }

    /// New values like `init`, with those of its sizes that are not known to change.
    fn states(&mut self, init: &[Value], dims: &[Values], owners: &[Value]) -> Values {
        let state = |k: usize| {
            let value = self.fresh(self.new.type_of(init[k]), self.depth());
            let sizes = dims[k]
                .iter()
                .enumerate()
                .map(|(axis, &size)| (!self.resized.contains(&(owners[k], axis))).then_some(size));
            self.info[value.index()].shape = sizes.collect();
            value
        };
        (0..init.len()).map(state).collect()
    }

    /// Whether the state ends with the sizes that it was taken to keep. If not, marks those that change, or `all`.
    fn confirm_sizes(&mut self, owners: &[Value], init: &[Values], ends: &[Vec<Values>], all: bool) -> bool {
        let axes = || init.iter().enumerate().flat_map(|(k, dims)| (0..dims.len()).map(move |axis| (k, axis)));
        let differs =
            |k: usize, axis: usize, end: &Vec<Values>| self.resolve(end[k][axis]) != self.resolve(init[k][axis]);
        let changes = |&(k, axis): &(usize, usize)| {
            !self.resized.contains(&(owners[k], axis)) && ends.iter().any(|end| differs(k, axis, end))
        };
        let changed: Vec<_> = axes().filter(changes).collect();
        let marked = axes().filter(|axis| !changed.is_empty() && (all || changed.contains(axis)));
        self.resized.extend(marked.map(|(k, axis)| (owners[k], axis)));
        changed.is_empty()
    }
}

/// For each state of a loop, whether the loop leaves it as it is.
fn constant_states(body: &Block, state: &[Value]) -> Vec<bool> {
    let ends: Vec<_> = body.exits().map(|(_, state)| state).chain([&body.results[..]]).collect();
    state.iter().enumerate().map(|(k, &value)| ends.iter().all(|end| end[k] == value)).collect()
}
