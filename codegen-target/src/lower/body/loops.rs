//! Loops, whose lanes may run for different numbers of iterations.
//!
//! A vector of lanes stays in a loop until the last has left it. A lane that has left is masked off, and keeps its state:
//!
//! ```c
//! int8 active = mask;
//! for (;;) {
//!   …
//!   state = leaving ? result : state;      // An exit.
//!   active &= !leaving;
//!   if (!any(active)) break;
//!   …
//!   state = active ? next : state;
//! }
//! ```

use super::alternating::Alternating;
use super::arrays::{Array, Dying};
use super::{Accumulator, Context, Emitter};
use crate::ir::{Block, Op, Range, Stmt, Value};
use crate::kernel::Reg;
use crate::lower::values::{Interval, Unrolled, UnrolledVar};

/// Emits an iteration, whose index is bound. It is told the lanes that are still in their range, if some may not be.
pub(crate) type EmitIteration<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Context<'k>, Option<&Unrolled<'k>>);

/// Where one member of a loop's state is kept.
enum State<'k> {
    Scalar(UnrolledVar<'k>),
    Array(Array<'k>),
    Alternating(Alternating<'k>),
}

/// A loop that is being emitted.
struct Loop<'k> {
    body: &'k Block,
    /// The body's parameters for the state.
    params: &'k [Value],
    results: &'k [Value],
    state: Vec<State<'k>>,
    /// The lanes that have not left, if they may leave one by one.
    active: Option<UnrolledVar<'k>>,
}

impl<'k> Emitter<'k> {
    pub(super) fn sequential_loop(
        &mut self,
        context: &Context<'k>,
        stmt: &'k Stmt,
        range: Option<Range>,
        init: &[Value],
        body: &'k Block,
        dying: Dying,
    ) {
        let builder = self.builder;
        if let Some(sweep) = self.source.facts.sweeps.of(stmt) {
            return self.sweep(context, stmt, sweep, dying);
        }
        let params = &body.params[usize::from(range.is_some())..];
        if let Some(range) = range
            && self.source.facts.unrolled(stmt) > 0
            && !init.iter().any(|&value| self.is_array(value))
        {
            return self.unrolled_loop(context, range, init, body, &stmt.results);
        }

        let leave_together = context.width == 1 || self.source.facts.is_steered(stmt);
        let mut init = init;
        if !leave_together
            && range.is_none()
            && let Some(reached) = self.advance_in_lockstep(context, init, body)
        {
            self.bind_all(params, reached);
            init = params;
        }
        let state = self.initial_state(context, init, params, body, dying, leave_together);
        let mut active = None;
        if !leave_together && body.has_exit() {
            let running = context.mask.clone().unwrap_or_else(|| builder.constant(true).into());
            active = Some(UnrolledVar::new("active", &running, context.instances, context.width));
        }
        let this = Loop { body, params, results: &stmt.results, state, active };
        match range {
            Some(range) => {
                self.for_each_index(context, range, body.params[0], None, &mut |emitter, context, in_range| {
                    emitter.iteration(context, &this, in_range)
                })
            }
            None => builder.repeat(|| {
                builder.break_if(self.may_hold_garbage());
                self.iteration(context, &this, None);
            }),
        }
        self.bind_state(&stmt.results, &this.state);
    }

    fn unrolled_loop(
        &mut self,
        context: &Context<'k>,
        range: Range,
        init: &[Value],
        body: &'k Block,
        results: &[Value],
    ) {
        let mut state = self.get_all(init);
        for index in self.constant_range(range) {
            self.bind(body.params[0], self.builder.constant(index).into());
            self.bind_all(&body.params[1..], state);
            self.block(context, body);
            state = self.get_all(&body.results);
        }
        self.bind_all(results, state);
    }

    pub(super) fn constant_range(&self, range: Range) -> std::ops::Range<i64> {
        let bound = |value| self.source.facts.constant(value).expect("an unrolled range is constant");
        bound(range.start)..bound(range.end)
    }

    fn initial_state(
        &self,
        context: &Context<'k>,
        init: &[Value],
        params: &[Value],
        body: &Block,
        mut dying: Dying,
        leave_together: bool,
    ) -> Vec<State<'k>> {
        dying.keep_for_state(init, body);
        let mut state = Vec::new();
        for (member, (&first, &param)) in init.iter().zip(params).enumerate() {
            state.push(if leave_together && self.source.facts.has_room_for_two(param) {
                State::Alternating(Alternating::new(self, context, first, param, body.results[member], &mut dying))
            } else if self.is_array(first) {
                State::Array(self.overwritable(context, first, param, &mut dying).without_literal())
            } else {
                State::Scalar(self.state_variable(context, first, param))
            });
        }
        state
    }

    /// The variable for a scalar of a loop's state. A counter that all elements share stays one scalar.
    pub(super) fn state_variable(&self, context: &Context<'k>, first: Value, param: Value) -> UnrolledVar<'k> {
        let first = self.get(first).to(self.type_in_kernel(param));
        let is_uniform = self.source.facts.is_uniform(param);
        let (instances, width) = if is_uniform { (1, 1) } else { (context.instances, context.width) };
        UnrolledVar::new(self.name(param), &first, instances, width)
    }

    fn bind_state(&mut self, values: &[Value], state: &[State<'k>]) {
        for (&value, member) in values.iter().zip(state) {
            match member {
                State::Scalar(var) => self.bind(value, var.get()),
                State::Array(array) => _ = self.arrays.insert(value, array.clone()),
                State::Alternating(halves) => {
                    let array = halves.enter(self);
                    self.arrays.insert(value, array);
                }
            }
        }
    }

    fn iteration(&mut self, context: &Context<'k>, this: &Loop<'k>, in_range: Option<&Unrolled<'k>>) {
        let Block { stmts, results, .. } = this.body;
        self.bind_state(this.params, &this.state);
        let mut context = if this.body.has_exit() { context.leavable() } else { context.clone() };
        if let Some(active) = &this.active {
            let running = active.get().and(in_range);
            if in_range.is_some() {
                self.builder.break_if(!running.any());
            }
            context = context.masked(running);
        }
        let mut deaths = self.deaths(stmts, results, this.params);
        for (at, stmt) in stmts.iter().enumerate() {
            match &stmt.op {
                Op::Exit { when, state } => context = self.exit(context, this, *when, state),
                _ => self.statement(&context, stmt, deaths.remove(&at).unwrap_or_default()),
            }
        }
        self.set_state(&context, this, results, this.active.is_some() || in_range.is_some());
    }

    /// Emits an exit, and gives the context of what follows it in the iteration.
    fn exit(&mut self, context: Context<'k>, this: &Loop<'k>, when: Value, state: &[Value]) -> Context<'k> {
        let builder = self.builder;
        let when = self.get(when);
        let Some(active) = &this.active else {
            builder.when(when.at(0), || {
                self.set_state(&context, this, state, false);
                builder.break_if(builder.constant(true));
            });
            return context;
        };
        // Lanes that stay are not disturbed: they read the state as it was bound when this iteration began.
        let needed = |at: usize| if self.source.facts.is_used(this.results[at]) { state[at] } else { this.params[at] };
        let state: Vec<Value> = (0..state.len()).map(needed).collect();
        self.set_state(&context.masked(when.and(context.mask.as_ref())), this, &state, true);

        let staying = when.map(|when| !when).and(context.mask.as_ref()).map(|mask| mask.splat(context.width));
        active.set(&staying);
        builder.break_if(!staying.any());
        context.masked(staying)
    }

    /// Sets a loop's state. If some lanes `may_have_left`, they keep what the loop's results need.
    fn set_state(&self, context: &Context<'k>, this: &Loop<'k>, values: &[Value], may_have_left: bool) {
        let mut moves = Vec::new();
        for (at, &value) in values.iter().enumerate() {
            match &this.state[at] {
                _ if value == this.params[at] => {}
                State::Array(array) => moves.push((value, array.clone())),
                State::Alternating(halves) => halves.swap(),
                State::Scalar(var) => {
                    let next = self.get(value).to(self.type_in_kernel(this.params[at]));
                    match &context.mask {
                        Some(mask) if may_have_left && self.source.facts.is_used(this.results[at]) => {
                            var.set(&mask.select(&next, &var.get()))
                        }
                        _ => var.set(&next),
                    }
                }
            }
        }
        self.assign_arrays(context, &moves);
    }

    /// Both bounds of a range, in the type of its index. After a failure, a range that could be of any length is empty.
    pub fn range_bounds(&self, range: Range, index: Value) -> [Unrolled<'k>; 2] {
        let [start, end] = [range.start, range.end].map(|bound| self.get(bound).to(self.type_in_kernel(index)));
        if self.source.index_ranges.is_small(index) {
            return [start, end];
        }
        let end = Unrolled::from(self.may_hold_garbage()).select(&start, &end);
        [start, end]
    }

    /// The value that a range's index has so many iterations after its start.
    pub(super) fn nth_index(&self, index: Value, start: Reg<'k>, iterations: Reg<'k>) -> Reg<'k> {
        if self.source.index_ranges.is_small(index) {
            return start + iterations;
        }
        let unsigned = start.scalar().unsigned();
        (start.to(unsigned) + iterations.to(unsigned)).to(start.ty())
    }

    /// Loops over a range that may differ between lanes. An accumulator that the iterations add to is flushed as it needs.
    pub fn for_each_index(
        &mut self,
        context: &Context<'k>,
        range: Range,
        index: Value,
        accumulator: Option<&Accumulator<'k>>,
        emit_iteration: EmitIteration<'_, 'k>,
    ) {
        let builder = self.builder;
        let [start, end] = self.range_bounds(range, index);
        if let (Some(start), Some(end)) = (start.uniform(), end.uniform()) {
            return self.counted_loop(Interval { start, end }, accumulator, &mut |emitter, at| {
                emitter.bind(index, at.into());
                emit_iteration(emitter, context, None);
            });
        }

        // All lanes count together from zero, up to the longest of their ranges.
        let ty = start.ty().with_width(1);
        let unsigned = ty.scalar.unsigned();
        let mut lengths =
            start.zip(&end, |start, end| start.lt(end).may_choose().select(end.to(unsigned) - start.to(unsigned), 0));
        if let Some(mask) = &context.mask {
            lengths = mask.select(&lengths, &builder.number(unsigned, 0).into());
        }
        let longest_by_lane = lengths.iter().reduce(|a, b| a.max(b)).expect("there is an instance");
        let longest = longest_by_lane.lanes().reduce(|a, b| a.max(b)).expect("there is a lane");
        let is_small = self.source.index_ranges.is_small(index);
        let steps = Interval::up_to(if is_small { longest.to(ty) } else { longest });
        self.counted_loop(steps, accumulator, &mut |emitter, step| {
            emitter.bind(index, start.map(|start| emitter.nth_index(index, start, step)));
            let in_range = lengths.map(|length| step.to(unsigned).lt(length).splat(context.width));
            emit_iteration(emitter, &context.masked(in_range.clone()).conditional(), Some(&in_range));
        });
    }

    /// Counts through an interval. For an accumulator that sums in blocks, the loop is strip-mined, and the accumulator
    /// is flushed between the strips.
    pub fn counted_loop(
        &mut self,
        interval: Interval<'k>,
        accumulator: Option<&Accumulator<'k>>,
        emit_iteration: &mut dyn FnMut(&mut Self, Reg<'k>),
    ) {
        let builder = self.builder;
        let Interval { start, end } = interval;
        let mut emit_strip = |emitter: &mut Self, from: Reg<'k>, to: Reg<'k>| {
            builder.for_range(from, to, |at| {
                builder.set_bounds(at, start, end);
                emitter.leaving_on_failure(|emitter| emit_iteration(emitter, at));
            })
        };
        let Some((accumulator, block)) = accumulator.and_then(|it| Some((it, it.iterations_per_block()?))) else {
            return emit_strip(self, start, end);
        };
        if interval.constant_len().is_some_and(|len| len <= block.into()) {
            return emit_strip(self, start, end);
        }

        let unsigned = start.scalar().unsigned();
        let next = builder.var("block", start);
        let last = end.max(start);
        builder.repeat(|| {
            let from = next.get();
            let length = (last.to(unsigned) - from.to(unsigned)).min(block);
            let to = (from.to(unsigned) + length).to(from.ty());
            self.leaving_on_failure(|emitter| emit_strip(emitter, from, to));
            builder.break_if(to.equals(last));
            accumulator.flush(self);
            next.set(to);
        });
    }
}
