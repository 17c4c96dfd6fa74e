//! Branches and loops of the host program.
//!
//! The IR is in SSA form and the host program is not. So each result of a branch becomes a variable that both sides
//! set, and each state of a loop becomes two: `next`, which the code before the loop and the end of an iteration set,
//! and `current`, which an iteration reads. With two, states can trade places without overwriting each other.
//!
//! ```text
//! next = init
//! loop {
//!     current = next; release next        // So `current` is the only reference, and a scatter may work in place.
//!     …
//!     next = results
//! }
//! ```

use super::Host;
use super::bindings::Binding;
use super::carried::Carried;
use super::variables::{FixedSizes, common_sizes};
use crate::host_ir::{ArrayId, Branch, BranchCause, Counter, Expr, Loop, SlotRead, Step, Wait, WaitCause};
use crate::ir::{Block, Range, Stmt, Value};
use crate::spec::Location;
use crate::{Origin, ScalarType};

/// The most iterations that a loop queues before it waits to see whether one has failed.
const MAX_UNWATCHED_ITERATIONS: u32 = 1024;

/// A loop whose body is being lowered.
pub(super) struct OpenLoop {
    /// The variables for the next state.
    next: Vec<Location>,
    /// The arrays that its body has defined so far, which an exit releases.
    pub locals: Vec<ArrayId>,
    pub carried: Carried,
}

/// The parts of an [`Op::Loop`].
#[derive(Clone, Copy)]
pub(super) struct SourceLoop<'a> {
    pub stmt: &'a Stmt,
    pub range: Option<Range>,
    pub init: &'a [Value],
    pub body: &'a Block,
}

impl<'a> SourceLoop<'a> {
    /// The parameters of its body after the index.
    pub fn state(&self) -> &'a [Value] {
        &self.body.params[usize::from(self.range.is_some())..]
    }
}

impl<'a> Host<'a> {
    /// Ends the run, and brings to the host the scalars that decide where it goes next.
    pub(super) fn fetch_to_steer(&mut self, values: &[Value], cause: WaitCause) -> Vec<Expr> {
        self.finish_run_with(values, &[]);
        self.fetch_all(values, cause)
    }

    pub(super) fn lower_branch(
        &mut self,
        stmt: &Stmt,
        condition: Value,
        then: &'a Block,
        otherwise: &'a Block,
        dying: &[Value],
    ) {
        let condition = self.fetch_to_steer(&[condition], WaitCause::Condition).remove(0);
        let mut variables = Vec::new();
        for (member, &result) in stmt.results.iter().enumerate() {
            let then_sizes = self.sizes_ahead(then.results[member], then);
            let otherwise_sizes = self.sizes_ahead(otherwise.results[member], otherwise);
            variables.push(self.variable(result, &common_sizes(then_sizes, otherwise_sizes)));
        }
        let then = self.nested(|host| host.lower_block_into(&variables, then, dying));
        let otherwise = self.nested(|host| host.lower_block_into(&variables, otherwise, dying));
        let origin = stmt.origin.clone();
        self.emit(Step::If(Branch { origin, cause: BranchCause::Source, condition, then, otherwise }));
        self.define_all(&stmt.results, variables);
    }

    /// The sizes that one member of a loop's state has in every iteration.
    pub(super) fn state_sizes(&self, source: SourceLoop<'_>, member: usize) -> FixedSizes {
        let SourceLoop { init, body, .. } = source;
        let mut sizes: FixedSizes = self.shape(init[member]).into_iter().map(Some).collect();
        for state in body.exits().map(|(_, state)| state).chain([&body.results[..]]) {
            if body.before_updates(state[member]) != source.state()[member] {
                sizes = common_sizes(sizes, self.sizes_ahead(state[member], body));
            }
        }
        sizes
    }

    /// Lowers a loop to one of the host program, which queues its launches in each iteration.
    pub(super) fn lower_host_loop(&mut self, source: SourceLoop<'a>, dying: &[Value]) {
        let SourceLoop { stmt, range, init, body } = source;
        let carried = self.carried_by(source);
        let mut current = Vec::new();
        let mut next = Vec::new();
        for (member, &param) in source.state().iter().enumerate() {
            let sizes = self.state_sizes(source, member);
            for variables in [&mut current, &mut next] {
                variables.push(if carried.on_device.contains(&param) {
                    self.memory_variable(param, &sizes)
                } else {
                    self.variable(param, &sizes)
                });
            }
        }
        self.assign(&next, init);
        let read_inside = body.free_values();
        self.release(&dying.iter().copied().filter(|value| !read_inside.contains(value)).collect::<Vec<_>>());
        let counter = range.map(|range| self.counter(range));

        let earlier_specs = self.registry.specs.len();
        // A kernel late in one iteration comes before the early ones of the next.
        self.may_have_failed = true;
        let mut steps = self.nested(|host| {
            if let Some(counter) = &counter {
                host.define(body.params[0], Location::Host(Expr::Scalar(counter.index)));
            }
            host.lower_iteration(source, current, &next, carried);
        });
        if self.registry.specs[earlier_specs..].iter().any(|spec| !spec.fault_sites.is_empty()) {
            steps.extend(self.watch_for_failures(&stmt.origin));
        }
        self.emit(Step::Loop(Loop { origin: stmt.origin.clone(), counter, body: steps }));
        self.define_all(&stmt.results, next);
    }

    fn counter(&mut self, range: Range) -> Counter {
        let mut bounds = self.fetch_all(&[range.start, range.end], WaitCause::Bound);
        let start = bounds.remove(0);
        let end = bounds.remove(0);
        Counter { index: self.registry.variables.new_scalar(), start, end }
    }

    fn lower_iteration(&mut self, source: SourceLoop<'a>, current: Vec<Location>, next: &[Location], carried: Carried) {
        for (current, next) in current.iter().zip(next) {
            self.set_variable(current, next);
            if let Location::Memory(next) = next {
                self.emit(Step::Release(next.id));
            }
        }
        self.define_all(source.state(), current);
        let arrays: Vec<Value> = source.state().iter().copied().filter(|&param| self.is_array(param)).collect();
        self.loops.push(OpenLoop { next: next.to_vec(), locals: self.references(&arrays), carried });
        self.lower_block_into(next, source.body, &arrays);
        self.loops.pop();
    }

    /// The steps that end an iteration, so that a loop that reads nothing back still stops soon after a failure.
    fn watch_for_failures(&mut self, origin: &Origin) -> [Step; 2] {
        let iterations = self.registry.variables.new_scalar();
        self.emit(Step::Let(iterations, 0u32.into()));
        let count = Step::Let(iterations, Expr::Scalar(iterations).plus(1u32));
        let is_due = Expr::Scalar(iterations).is_multiple_of(MAX_UNWATCHED_ITERATIONS);
        let wait = Step::Read(Wait { origin: origin.clone(), cause: WaitCause::Failures, slots: Vec::new() });
        [count, Step::branch(is_due, vec![wait], Vec::new())]
    }

    /// Has the device store an exit's condition, and reads nothing else.
    fn test_on_device(&mut self, when: Value) -> Expr {
        let is_stored = matches!(self.bindings.get(when), Binding::At(Location::Slot(_)));
        self.finish_run_storing(if is_stored { &[] } else { std::slice::from_ref(&when) }, &[]);
        // A run that holds a check ends with a wait, which reads all that it has stored.
        let Binding::At(Location::Slot(slot)) = *self.bindings.get(when) else {
            return self.fetch(when, WaitCause::Exit);
        };
        let scalar = self.registry.variables.new_scalar();
        let slots = vec![SlotRead { scalar, slot, of: ScalarType::Bool }];
        self.emit(Step::Read(Wait { origin: self.origin(), cause: WaitCause::ExitTest, slots }));
        Expr::Scalar(scalar)
    }

    pub(super) fn lower_exit(&mut self, when: Value, state: &[Value]) {
        let tests_exits = self.loops.last().is_some_and(|innermost| innermost.carried.tests_exits);
        let condition = if tests_exits && !self.missing(&[when]).is_empty() {
            self.test_on_device(when)
        } else {
            self.fetch_to_steer(&[when], WaitCause::Exit).remove(0)
        };
        let innermost = self.loops.last().expect("an exit stands in a loop");
        let next = innermost.next.clone();
        let releases: Vec<Step> = innermost.locals.iter().copied().map(Step::Release).collect();
        let mut then = self.nested(|host| host.assign(&next, state));
        then.extend(releases);
        then.push(Step::Break);
        let origin = self.origin();
        self.emit(Step::If(Branch { origin, cause: BranchCause::Source, condition, then, otherwise: Vec::new() }));
    }
}
