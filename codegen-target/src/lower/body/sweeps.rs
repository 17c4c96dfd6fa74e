//! Loops that [sweep](crate::analysis::Sweep) along private rows.
//!
//! The recurrence runs in registers, a [strip](super::strips) at a time, between one batch of loads and one of stores.
//! For `line[y] += 0.5 * line[y - 1]`:
//!
//! ```c
//! target[0] = source[0];                       // What the loop passes over, unless the row stays where it is.
//! behind = source[0];
//! for (each strip) {
//!   old0 = source[y]; …; old15 = source[y + 15];
//!   new0 = old0 + 0.5 * behind; …; new15 = old15 + 0.5 * new14;
//!   target[y] = new0; …; target[y + 15] = new15;
//!   behind = new15;
//! }
//! ```
//!
//! The source may be the body of the `map` that starts the row, and the target may be the kernel's result.

use super::arrays::{Array, Dying};
use super::strips::{Strip, Walk};
use super::{Context, Emitter};
use crate::analysis::{Sweep, SweptRow};
use crate::ir::{Block, Op, Range, Stmt, Value};
use crate::kernel::Reg;
use crate::lower::values::{Interval, Members, MembersVar, Region, Unrolled, Write, for_both_edges};

/// Where a row's old elements come from.
enum Source<'k> {
    Stored(Region<'k>),
    /// The body of a `map`, and which of its values the element is.
    Computed(&'k Block, Value),
}

struct Row<'k> {
    swept: &'k SweptRow,
    source: Source<'k>,
    target: Array<'k>,
    walk: Walk<'k>,
}

/// A sweep that is being emitted.
struct Loop<'k> {
    sweep: &'k Sweep,
    body: &'k Block,
    /// The first value of the index.
    start: Reg<'k>,
    rows: Vec<Row<'k>>,
    /// The positions of the scalars in the loop's state.
    scalar_members: Vec<usize>,
    scalars: MembersVar<'k>,
}

impl<'k> Emitter<'k> {
    pub(super) fn sweep(&mut self, context: &Context<'k>, stmt: &'k Stmt, sweep: &'k Sweep, mut dying: Dying) {
        let Op::Loop { range: Some(range), init, body } = &stmt.op else { unreachable!("a sweep is a `for` loop") };
        let builder = self.builder;
        let iterations = self.uniform_range(*range, body.params[0]);
        let count = iterations.unsigned_len().to(builder.index_ty());

        dying.keep_for_state(init, body);
        let mut rows = Vec::new();
        for swept in &sweep.rows {
            let (first, result) = (init[swept.member], stmt.results[swept.member]);
            let source = self.source_of(context, first);
            let target = self.target_of(context, first, result, &mut dying);
            let position = self.recompute(context, swept.position, &[(body.params[0], iterations.start.into())]);
            let walk = Walk { first: self.notes.as_index(position.at(0)), step: swept.step, count };
            let row = Row { swept, source, target, walk };
            self.copy_unswept_elements(context, &row);
            rows.push(row);
        }

        let scalar_members = Vec::from_iter((0..init.len()).filter(|&member| !self.is_array(init[member])));
        let variable = |&member: &usize| self.state_variable(context, init[member], body.params[1 + member]);
        let scalars = scalar_members.iter().map(variable).collect();
        let this = Loop { sweep, body, start: iterations.start, rows, scalar_members, scalars };
        builder.when(count.gt(0), || self.run_strips(context, &this));

        for (&member, value) in this.scalar_members.iter().zip(this.scalars.get()) {
            self.bind(stmt.results[member], value);
        }
        for row in this.rows {
            self.arrays.insert(stmt.results[row.swept.member], row.target);
        }
    }

    /// A range that is the same for all the elements in flight.
    pub fn uniform_range(&self, range: Range, index: Value) -> Interval<'k> {
        let [start, end] = self.range_bounds(range, index);
        Interval { start: start.at(0), end: end.at(0) }
    }

    fn source_of(&self, context: &Context<'k>, array: Value) -> Source<'k> {
        let facts = self.source.facts;
        if !facts.sweeps.is_unstored(array) {
            let scalar = self.source.function.type_of(array).scalar;
            return Source::Stored(self.in_memory(context, &self.arrays[&array], scalar.into()));
        }
        let map = facts.definitions[&array];
        let body = map.op.blocks().next().expect("a map has a body");
        let member = map.results.iter().position(|&result| result == array).expect("it defines the array");
        Source::Computed(body, body.results[member])
    }

    fn target_of(&self, context: &Context<'k>, first: Value, result: Value, dying: &mut Dying) -> Array<'k> {
        if let Some(destination) = self.destinations.get(&result) {
            return Array::stored(context.for_leader_alone(destination), self.dims(result));
        }
        self.take_over(context, first, dying).map_or_else(|| self.allocate(context, result), Array::without_literal)
    }

    fn old_elements(&mut self, context: &Context<'k>, row: &Row<'k>, positions: &Unrolled<'k>) -> Unrolled<'k> {
        match &row.source {
            Source::Stored(region) => self.read(context, region, positions),
            Source::Computed(body, element) => {
                self.bind(body.params[0], positions.clone());
                self.block(context, body);
                self.get(*element).to(row.target.memory().buffer.element)
            }
        }
    }

    fn copy_unswept_elements(&mut self, context: &Context<'k>, row: &Row<'k>) {
        let builder = self.builder;
        let target = row.target.memory();
        if matches!(&row.source, Source::Stored(source) if source.shares_buffer_with(target)) {
            return;
        }
        // A loop that never runs may start anywhere.
        let start = row.walk.count.gt(0).select(row.walk.interval().start, 0);
        let swept = Interval { start, end: start + row.walk.count };
        for_both_edges(Interval::up_to(row.target.len()), swept, |unswept, _| {
            builder.for_unrolled(unswept.start, unswept.end, Some(1), |position| {
                let value = self.old_elements(context, row, &position.into());
                self.write(context, vec![Write { region: target.starting_at(&position.into()), value }]);
            })
        });
    }

    /// Runs a sweep that has at least one iteration.
    fn run_strips(&mut self, context: &Context<'k>, this: &Loop<'k>) {
        // For each row, the elements behind the present one, nearest first.
        let mut windows = Vec::new();
        for row in &this.rows {
            let positions = (1..=row.swept.kept_behind() as i64).map(|back| row.walk.first - back * row.walk.step);
            let window: Members<'k> = positions.map(|at| self.old_elements(context, row, &at.into())).collect();
            windows.push(MembersVar::new("behind", &window, context.instances, context.width));
        }
        let len = self.strip_len(context).min(this.sweep.longest_strip);
        this.rows[0].walk.in_strips(context, len, &mut |strip| {
            self.leaving_on_failure(|emitter| emitter.sweep_strip(context, this, &windows, strip))
        });
    }

    fn sweep_strip(&mut self, context: &Context<'k>, this: &Loop<'k>, windows: &[MembersVar<'k>], strip: &Strip<'k>) {
        let independent = self.emit_independent_values(this, strip);
        let mut behind: Vec<Members<'k>> = windows.iter().map(MembersVar::get).collect();
        let mut scalars = this.scalars.get();
        let mut writes = Vec::new();
        for iteration in 0..strip.len {
            for (value, in_strip) in &independent {
                self.bind(*value, in_strip.slice(iteration * context.instances, context.instances));
            }
            for (&member, value) in this.scalar_members.iter().zip(scalars) {
                self.bind(this.body.params[1 + member], value);
            }
            self.emit_dependent_values(context, this, &behind);
            for (row, behind) in this.rows.iter().zip(&mut behind) {
                let target = row.target.memory();
                let position = self.get(row.swept.position).map(|position| self.notes.as_index(position));
                let value = self.get(row.swept.value).to(target.buffer.element);
                writes.push(Write { region: target.starting_at(&position), value: value.clone() });
                behind.insert(0, value);
                behind.pop();
            }
            scalars = this.scalar_members.iter().map(|&member| self.get(this.body.results[member])).collect();
        }
        self.write(context, writes);
        this.scalars.set(&scalars);
        for (window, behind) in windows.iter().zip(&behind) {
            window.set(behind);
        }
    }

    /// Computes the index, and all that waits for no earlier iteration, for a whole strip at once.
    fn emit_independent_values(&mut self, this: &Loop<'k>, strip: &Strip<'k>) -> Vec<(Value, Unrolled<'k>)> {
        let (index, lead) = (this.body.params[0], this.rows[0].walk);
        let iterations = strip.positions.map(|position| (position - lead.first) * lead.step);
        self.bind(index, iterations.map(|iteration| self.nth_index(index, this.start, iteration)));
        for &value in &this.sweep.independent {
            let stmt = self.source.facts.definitions[&value];
            match (&stmt.op, this.rows.iter().find(|row| row.swept.distance_of(value).is_some())) {
                (Op::Load(load), Some(row)) => {
                    let positions = self.get(load.indices[0]).map(|position| self.notes.as_index(position));
                    let elements = self.old_elements(&strip.context, row, &positions);
                    self.bind(value, elements);
                }
                _ => self.emit(&strip.context, stmt),
            }
        }
        [index].iter().chain(&this.sweep.independent).map(|&value| (value, self.get(value))).collect()
    }

    /// Emits the rest of one iteration, but for its updates.
    fn emit_dependent_values(&mut self, context: &Context<'k>, this: &Loop<'k>, behind: &[Members<'k>]) {
        for stmt in &this.body.stmts {
            let kept = |value: Value| {
                let mut rows = this.rows.iter().zip(behind);
                rows.find_map(|(row, behind)| Some(&behind[(-row.swept.distance_of(value)? - 1) as usize]))
            };
            match stmt.op {
                Op::Update(..) => {}
                Op::Load(_) | Op::Prim(..) if this.sweep.independent.contains(&stmt.results[0]) => {}
                Op::Load(_) if let Some(element) = kept(stmt.results[0]) => self.bind(stmt.results[0], element.clone()),
                _ => self.emit(context, stmt),
            }
        }
    }
}
