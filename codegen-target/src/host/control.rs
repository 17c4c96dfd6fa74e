//! Blocks, branches and loops that steer launches, and the lifetimes of arrays across them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binding, Host, Lowered};
use crate::Origin;
use crate::host_ir::{ArrayId, Branch, BranchCause, Counter, Expr, Loop, Step, Wait, WaitCause};
use crate::ir::{self, Block, Op, Range, Sink, Stmt, Value};
use crate::spec::{DeviceArray, Location};

/// The most turns that a loop queues before it waits to see whether one has failed.
const UNWATCHED_TURNS: u32 = 1024;

/// A loop that is being lowered.
pub(super) struct Frame {
    /// Where the next state goes.
    state: Vec<Location>,
    /// The arrays that its body has defined so far.
    locals: Vec<ArrayId>,
}

impl<'a> Host<'a> {
    /// Whether the host runs a branch or loop, instead of one work-item.
    pub(super) fn steers(&self, stmt: &'a Stmt) -> bool {
        let (mut launches, mut reads, mut builds) = (false, false, false);
        stmt.walk(&mut |stmt| match stmt.op {
            Op::Parallel(_) => launches = true,
            Op::Update(..) | Op::Literal { .. } => builds = true,
            Op::Load(_) | Op::Sample { .. } | Op::Call { .. } | Op::Loop { .. } => reads = true,
            _ => {}
        });
        let is_branch = matches!(stmt.op, Op::If { .. });
        let has_arrays = stmt.results.iter().any(|&result| self.function.type_of(result).is_array());
        let is_on_host = || {
            stmt.inputs().iter().all(|&value| self.function.type_of(value).is_array() || self.known(value).is_some())
        };
        launches
            || (has_arrays && (is_branch || !builds))
            || (!reads && !builds && is_on_host())
            || self.changes_sizes(stmt)
    }

    fn array_of(&self, value: Value) -> Option<ArrayId> {
        match &self.bindings[&value] {
            Binding::At(Location::Memory(array)) if !array.shape.is_empty() => Some(array.id),
            _ => None,
        }
    }

    pub(super) fn release(&mut self, values: &[Value]) {
        let arrays: Vec<ArrayId> = values.iter().filter_map(|&value| self.array_of(value)).collect();
        self.steps.extend(arrays.into_iter().map(Step::Release));
    }

    /// Lowers a block, releasing its own arrays and those in `owned` after their last use, unless it gives them.
    pub(super) fn block(&mut self, block: &'a Block, owned: &[Value]) -> Lowered {
        let defined =
            block.stmts.iter().flat_map(|stmt| &stmt.results).filter(|&&value| self.function.type_of(value).is_array());
        let mut deaths: FxHashMap<usize, Vec<Value>> = FxHashMap::default();
        for (value, at) in ir::last_uses(&block.stmts, &block.results, defined.chain(owned).copied()) {
            deaths.entry(at).or_default().push(value);
        }
        for (at, stmt) in block.stmts.iter().enumerate() {
            let dying = deaths.remove(&at).unwrap_or_default();
            let operands: Vec<Value> = dying.iter().copied().filter(|value| !stmt.results.contains(value)).collect();
            self.statement(stmt, &operands)?;
            self.release(&dying);
            let arrays: Vec<ArrayId> = stmt.results.iter().filter_map(|&result| self.array_of(result)).collect();
            self.loops.last_mut().into_iter().for_each(|frame| frame.locals.extend(&arrays));
        }
        Ok(())
    }

    /// Lowers into a list of its own. What the host reads there is forgotten afterwards.
    pub(super) fn nested(&mut self, lower: impl FnOnce(&mut Self) -> Lowered) -> Lowered<Vec<Step>> {
        let (outer, replaced, may_have_failed) =
            (std::mem::take(&mut self.steps), self.replaced.len(), self.may_have_failed);
        let outcome = lower(self);
        self.bindings.extend(self.replaced.drain(replaced..).rev());
        self.may_have_failed |= may_have_failed;
        let steps = std::mem::replace(&mut self.steps, outer);
        outcome.map(|()| steps)
    }

    /// A place that several paths set. An array's sizes are variables, except those in `fixed`.
    pub(super) fn variable(&mut self, value: Value, in_memory: bool, fixed: &[Option<Expr>]) -> Location {
        let (registry, rank) = (&mut *self.registry.borrow_mut(), usize::from(self.function.type_of(value).rank));
        if rank == 0 && !in_memory {
            return Location::Host(Expr::Scalar(registry.scalar()));
        }
        let id = registry.array();
        let shape =
            (0..rank).map(|axis| fixed.get(axis).cloned().flatten().unwrap_or_else(|| Expr::Scalar(registry.scalar())));
        Location::Memory(DeviceArray { id, shape: shape.collect(), at_start: false })
    }

    fn transfer(&mut self, from: &Location, to: &Location) {
        let pairs: Vec<(&Expr, &Expr)> = match (from, to) {
            (Location::Memory(from), Location::Memory(to)) => {
                self.steps.push(Step::Share(to.id, from.id));
                from.shape.iter().zip(&to.shape).collect()
            }
            (Location::Host(from), Location::Host(to)) => vec![(from, to)],
            _ => unreachable!("a value is brought to its variable's side first"),
        };
        let set = |(from, to): (&Expr, &Expr)| {
            if let Expr::Scalar(id) = to { (from != to).then(|| Step::Let(*id, from.clone())) } else { None }
        };
        self.steps.extend(pairs.into_iter().filter_map(set));
    }

    pub(super) fn assign(&mut self, values: &[Value], variables: &[Location]) -> Lowered {
        self.wait_cause = WaitCause::State;
        for (&value, variable) in values.iter().zip(variables) {
            let home = if let Location::Host(_) = variable {
                Location::Host(self.on_host(value)?)
            } else {
                Location::Memory(self.resident(value)?)
            };
            self.transfer(&home, variable);
        }
        Ok(())
    }

    /// Gives a block's results to `variables`, and drops the block's own references to them.
    fn finish(&mut self, block: &'a Block, owned: &[Value], variables: &[Location]) -> Lowered {
        self.block(block, owned)?;
        self.assign(&block.results, variables)?;
        let is_own = |value: &Value| block.stmts.iter().any(|stmt| stmt.results.contains(value));
        self.release(&block.results.iter().copied().filter(is_own).chain(owned.iter().copied()).collect::<Vec<_>>());
        Ok(())
    }

    /// The sizes of an array that `block` gives, as far as they are known before it runs.
    fn sizes_ahead(&self, value: Value, block: &Block) -> Vec<Option<Expr>> {
        let ahead = |size: Value| match block.stmts.iter().find(|stmt| stmt.results == [size]) {
            Some(Stmt { op: Op::Const(size), .. }) => Some(Expr::Const(*size)),
            _ => self.bindings.contains_key(&size).then(|| self.known(size)).flatten(),
        };
        match block.stmts.iter().find(|stmt| stmt.results.contains(&value)).map(|stmt| &stmt.op) {
            Some(Op::Parallel(map)) if map.sink == Sink::Map => {
                map.ranges.iter().map(|range| ahead(range.end)).collect()
            }
            Some(Op::Reshape { dims, .. }) => dims.iter().map(|&size| ahead(size)).collect(),
            None if self.bindings.contains_key(&value) => self.shape(value).into_iter().map(Some).collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn branch(&mut self, stmt: &Stmt, condition: Value, sides: [&'a Block; 2], dying: &[Value]) -> Lowered {
        let condition = self.on_host(condition)?;
        let variable = |(at, &result): (usize, &Value)| {
            let [a, b] = sides.map(|side| self.sizes_ahead(side.results[at], side));
            self.variable(result, false, &agreed(a, b))
        };
        let variables: Vec<Location> = stmt.results.iter().enumerate().map(variable).collect();
        let [then, otherwise] = sides.map(|side| self.nested(|host| host.finish(side, dying, &variables)));
        let origin = stmt.origin.clone();
        self.steps.push(Step::If(Branch {
            origin,
            cause: BranchCause::Source,
            condition,
            then: then?,
            otherwise: otherwise?,
        }));
        stmt.results.iter().zip(variables).for_each(|(&result, variable)| self.define(result, variable));
        Ok(())
    }

    /// Whether the device computes a scalar of a loop's body, judging by the statements that it follows from.
    fn is_on_device(&self, value: Value, body: &Block) -> bool {
        let mut on_device = FxHashSet::<Value>::default();
        for stmt in &body.stmts {
            let mut is_there = matches!(stmt.op, Op::Parallel(_) | Op::Load(_));
            if let Op::Prim(_, args) = &stmt.op {
                is_there = args.iter().any(|arg| on_device.contains(arg));
            }
            on_device.extend(stmt.results.iter().filter(|_| is_there));
        }
        on_device.contains(&value)
    }

    /// The sizes that one member of a loop's state has in every turn.
    pub(super) fn state_sizes(&self, init: &[Value], body: &Block, at: usize) -> Vec<Option<Expr>> {
        let param = body.params[body.params.len() - init.len() + at];
        let others = body.exits().map(|(_, state)| state[at]).chain([body.results[at]]).filter(|&value| value != param);
        let first = self.shape(init[at]).into_iter().map(Some).collect();
        others.fold(first, |fixed, value| agreed(fixed, self.sizes_ahead(value, body)))
    }

    pub(super) fn repeat(
        &mut self,
        stmt: &Stmt,
        range: Option<Range>,
        init: &[Value],
        body: &'a Block,
        dying: &[Value],
    ) -> Lowered {
        let params = &body.params[usize::from(range.is_some())..];
        let (mut current, mut next) = (Vec::new(), Vec::new());
        for (at, &param) in params.iter().enumerate() {
            // A loop that the host has no reason to wait for keeps its scalars on the device.
            let is_narrowed = !self.machine.int64 && self.function.type_of(param).scalar == crate::ScalarType::I64;
            let in_memory = !body.has_exit() && !is_narrowed && self.is_on_device(body.results[at], body);
            let fixed = self.state_sizes(init, body, at);
            current.push(self.variable(param, in_memory, &fixed));
            next.push(self.variable(param, in_memory, &fixed));
        }
        self.assign(init, &next)?;
        let inside = body.free_values();
        self.release(&dying.iter().copied().filter(|value| !inside.contains(value)).collect::<Vec<_>>());

        self.wait_cause = WaitCause::Bound;
        let counter = range.map(|range| self.counter(range)).transpose()?;
        let earlier = self.registry.borrow().specs.len();
        // A kernel late in one turn comes before the early ones of the next.
        self.may_have_failed = true;
        let mut steps = self.nested(|host| {
            if let Some(counter) = &counter {
                host.define(body.params[0], Location::Host(Expr::Scalar(counter.index)));
            }
            for ((&param, current), next) in params.iter().zip(&current).zip(&next) {
                host.transfer(next, current);
                host.steps.extend(if let Location::Memory(next) = next { Some(Step::Release(next.id)) } else { None });
                host.define(param, current.clone());
            }
            let arrays: Vec<Value> =
                params.iter().copied().filter(|&param| host.function.type_of(param).is_array()).collect();
            host.loops.push(Frame {
                state: next.clone(),
                locals: arrays.iter().filter_map(|&param| host.array_of(param)).collect(),
            });
            host.finish(body, &arrays, &next)?;
            host.loops.pop();
            Ok(())
        })?;
        if self.registry.borrow().specs[earlier..].iter().any(|spec| !spec.fault_sites.is_empty()) {
            steps.extend(self.look_for_failures(&stmt.origin));
        }
        self.steps.push(Step::Loop(Loop { origin: stmt.origin.clone(), counter, body: steps }));
        stmt.results.iter().zip(next).for_each(|(&result, variable)| self.define(result, variable));
        Ok(())
    }

    /// The steps that end a turn, so that a loop that reads nothing back still stops soon after a failure.
    fn look_for_failures(&mut self, origin: &Origin) -> [Step; 2] {
        let turns = self.registry.borrow_mut().scalar();
        self.steps.push(Step::Let(turns, 0u32.into()));
        let is_due = Expr::Scalar(turns).is_multiple_of(UNWATCHED_TURNS);
        let wait = Step::Read(Wait { origin: origin.clone(), cause: WaitCause::Failures, slots: Vec::new() });
        [Step::Let(turns, Expr::Scalar(turns).plus(1u32)), Step::branch(is_due, vec![wait], Vec::new())]
    }

    fn counter(&mut self, range: Range) -> Lowered<Counter> {
        let index = self.registry.borrow_mut().scalar();
        Ok(Counter { index, start: self.on_host(range.start)?, end: self.on_host(range.end)? })
    }

    pub(super) fn exit(&mut self, when: Value, state: &[Value]) -> Lowered {
        let when = self.on_host(when)?;
        let Frame { state: variables, locals } = self.loops.last().expect("an exit stands in a loop");
        let (variables, locals) = (variables.clone(), locals.clone());
        let mut steps = self.nested(|host| host.assign(state, &variables))?;
        steps.extend(locals.into_iter().map(Step::Release).chain([Step::Break]));
        let origin = self.origin.clone();
        self.steps.push(Step::If(Branch {
            origin,
            cause: BranchCause::Source,
            condition: when,
            then: steps,
            otherwise: Vec::new(),
        }));
        Ok(())
    }
}

/// The sizes that two paths have in common.
fn agreed(a: Vec<Option<Expr>>, b: Vec<Option<Expr>>) -> Vec<Option<Expr>> {
    a.into_iter().zip(b).map(|(a, b)| a.filter(|a| Some(a) == b.as_ref())).collect()
}
