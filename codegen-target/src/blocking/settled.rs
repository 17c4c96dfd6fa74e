//! Computes ahead of a block the parts of its reductions that read only *settled* elements: those that the loop's stores
//! have passed, and will not come back to.
//!
//! ```text
//! for i in first..end {                          let ahead = map i in first..end { reduce j in 0..first { l[i, j] * x[j] } };
//!     x[i] = f(reduce j in 0..i {                for i in first..end {
//!         l[i, j] * x[j]                             x[i] = f(ahead[i - first] + reduce j in first..i { l[i, j] * x[j] });
//!     });                                        }
//! }
//! ```
//!
//! That only regroups the operands. The `reduce` may also stand in a map or a region, whose axes `ahead` then has too. In
//! a Cholesky factorization that makes it a matrix product.
//!
//! If such an axis shrinks, `ahead` keeps the length of the block's first iteration, and so has elements that the loop
//! never asks for. Their loads are safe as long as none depends on both that axis and the iteration.

use super::iteration::{Form, Iteration, Steps, Trend, Updated, copy, is_scalar_work, renamed};
use crate::ir::{Access, Block, Function, Op, Parallel, Prim, Range, Renaming, ScalarType, Sink, Stmt, Type, Value};
use crate::opt::Writer;

/// The end at which a range gains or loses an element in each iteration. Its other elements stay the same ones, though
/// at the start each then has another index.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Start,
    Last,
}

/// An axis of the operation around a `reduce`.
struct Axis {
    index: Value,
    range: Range,
    shrinks_at: Option<End>,
}

/// A `reduce` that has one more operand in each iteration.
pub(super) struct SettledReduce {
    /// The position in the loop's body of the `reduce`, or of the operation around it.
    position: usize,
    /// Its position in that operation's body.
    inner_position: Option<usize>,
    stmt: Stmt,
    grows_at: End,
    /// Those that are not of length 1, and the indices of the others.
    axes: Vec<Axis>,
    unit_indices: Vec<Value>,
    /// The scalar work before it that it needs.
    prelude: Vec<Stmt>,
    /// Each version of the state's arrays that it reads, and the member that it is a version of.
    versions: Vec<(Value, usize)>,
    /// Whether the iteration is the last axis of what is computed ahead, since no other is contiguous in memory.
    has_steps_last: bool,
}

impl SettledReduce {
    /// Those of a loop, in the order in which they stand.
    pub fn find_all(iteration: &Iteration<'_>, function: &Function) -> Vec<Self> {
        // Later loads may have been proved from what the host checks.
        let is_check = |stmt: &Stmt| match &stmt.op {
            Op::Load(access) => access.checked != 0,
            Op::Prim(..) => !is_scalar_work(stmt, function),
            Op::Parallel(_) => false,
            op => matches!(op, Op::Check { .. }) || op.blocks().next().is_some(),
        };
        let mut found = Vec::new();
        if iteration.body.stmts.iter().any(is_check) {
            return found;
        }
        let search = Search { iteration, function, updated: iteration.updated_arrays() };
        for (position, stmt) in iteration.body.stmts.iter().enumerate() {
            match stmt.op.as_parallel() {
                Some(outer) if outer.sink == Sink::Map || outer.sink.is_region() => {
                    found.extend((0..outer.body.stmts.len()).filter_map(|inner| search.at(position, Some(inner))));
                }
                _ => found.extend(search.at(position, None)),
            }
        }
        found
    }

    fn reduce(&self) -> &Parallel {
        self.stmt.op.as_parallel().expect("it is a reduce")
    }

    /// Whether an iteration computes it once, and not for each element of some axes.
    pub fn stands_alone(&self) -> bool {
        self.axes.is_empty()
    }

    /// The bytes that its launch goes through in the iteration `at`.
    ///
    /// A `reduce` alone has no reuse to gain, but threads: all the `iterations` of a block count, which are then shared out.
    pub fn write_bytes(&self, writer: &mut Writer, iteration: &Iteration<'_>, at: Value, iterations: i64) -> Value {
        let ranges = self.axes.iter().map(|axis| axis.range).chain([self.reduce().ranges[0]]);
        let lengths: Vec<Value> = ranges.map(|range| iteration.write_length(writer, range, at)).collect();
        let element_bytes = writer.function.type_of(self.versions[0].0).scalar.bytes() as i64;
        writer.fold(Prim::Mul, element_bytes * if self.stands_alone() { iterations } else { 1 }, &lengths)
    }

    /// Adds the map that computes the settled parts from the block's first `state`, and leaves the rest in `body`.
    pub fn hoist(
        &self,
        writer: &mut Writer,
        iteration: &Iteration<'_>,
        steps: Steps,
        state: &[Value],
        body: &mut Block,
    ) {
        let settled = iteration.write_length(writer, self.reduce().ranges[0], steps.first);
        let ahead = self.write_ahead(writer, iteration, steps, state, settled);

        let mut stmts = Vec::new();
        let mut rest = Writer::new(writer.function, &mut stmts, &self.stmt.origin);
        let step = rest.prim(Prim::Sub, &[iteration.index(), steps.first]);
        self.write_rest(&mut rest, step, settled, &ahead);
        let (block, position) = match (self.inner_position, &mut body.stmts[self.position].op) {
            (Some(inner), Op::Parallel(outer)) => (&mut outer.body, inner),
            _ => (body, self.position),
        };
        block.stmts.splice(position..=position, stmts);
    }

    /// Puts what belongs to the iteration among what belongs to the axes.
    fn with_step<T>(&self, step: T, mut of_axes: Vec<T>) -> Vec<T> {
        of_axes.insert(if self.has_steps_last { of_axes.len() } else { 0 }, step);
        of_axes
    }

    fn write_ahead(
        &self,
        writer: &mut Writer,
        iteration: &Iteration<'_>,
        steps: Steps,
        state: &[Value],
        settled: Value,
    ) -> Vec<Value> {
        let zero = writer.constant(0i64);
        let mut count = steps.count;
        let mut lengths = Vec::new();
        for axis in &self.axes {
            let length = iteration.write_length(writer, axis.range, steps.first);
            // An iteration with no elements loads nothing.
            if axis.shrinks_at.is_some() {
                count = writer.prim(Prim::Min, &[count, length]);
            }
            lengths.push(length);
        }
        let step = writer.function.new_value(ScalarType::I64);
        let indices = writer.values_like(&lengths);
        let mut body = writer.block(|writer| {
            let mut renaming: Renaming = self.versions.iter().map(|&(array, member)| (array, state[member])).collect();
            renaming.insert(iteration.index(), writer.prim(Prim::Add, &[steps.first, step]));
            renaming.extend(self.unit_indices.iter().map(|&index| (index, zero)));
            for (axis, &index) in self.axes.iter().zip(&indices) {
                let moves = axis.shrinks_at == Some(End::Start);
                renaming.insert(axis.index, if moves { writer.prim(Prim::Sub, &[index, step]) } else { index });
            }
            copy(writer, &self.prelude, &mut renaming);
            self.write_settled_part(writer, step, settled, renaming)
        });
        body.params = self.with_step(step, indices);

        let ranges: Vec<Range> =
            self.with_step(count, lengths).into_iter().map(|end| Range { start: zero, end }).collect();
        let mut arrays = Vec::new();
        for &total in &self.stmt.results {
            let scalar = writer.function.type_of(total).scalar;
            arrays.push(writer.function.new_value(Type { scalar, rank: ranges.len() as u8 }));
        }
        let label = iteration.body.stmts[self.position].label.derived("ahead");
        writer.operation(label, arrays.clone(), Parallel::new(ranges, body, Sink::Map));
        arrays
    }

    /// The `reduce` over the operands that the block's first iteration has too, in the iteration `step` after that.
    fn write_settled_part(
        &self,
        writer: &mut Writer,
        step: Value,
        settled: Value,
        mut renaming: Renaming,
    ) -> Vec<Value> {
        let reduce = self.reduce();
        let mut start = renamed(&renaming, reduce.ranges[0].start);
        if self.grows_at == End::Start {
            start = writer.prim(Prim::Add, &[start, step]);
        }
        let position = writer.function.new_value(ScalarType::I64);
        let mut body = writer.block(|writer| {
            renaming.insert(reduce.body.params[0], writer.prim(Prim::Add, &[start, position]));
            copy(writer, &reduce.body.stmts, &mut renaming);
            reduce.body.results.iter().map(|&result| renamed(&renaming, result)).collect()
        });
        body.params = vec![position];
        let range = Range { start: writer.constant(0i64), end: settled };
        let part = Stmt {
            op: Op::Parallel(Box::new(Parallel::new(vec![range], body, reduce.sink.clone()))),
            ..self.stmt.clone()
        };
        // The copy has an operator and results of its own.
        copy(writer, [&part], &mut Renaming::default());
        writer.stmts[writer.stmts.len() - 1].results.clone()
    }

    /// Defines the results of the `reduce` from its other operands, and from what was computed ahead.
    fn write_rest(&self, writer: &mut Writer, step: Value, settled: Value, ahead: &[Value]) {
        let mut reduce = self.reduce().clone();
        let range = &mut reduce.ranges[0];
        let length = writer.prim(Prim::Span, &[range.start, range.end]);
        match self.grows_at {
            End::Last => {
                let skipped = writer.prim(Prim::Min, &[settled, length]);
                range.start = writer.prim(Prim::Add, &[range.start, skipped]);
            }
            End::Start => {
                let kept = writer.prim(Prim::Sub, &[length, settled]);
                range.end = writer.prim(Prim::Add, &[range.start, kept]);
            }
        }
        let operator = reduce.sink.combiner().expect("a reduce has an operator").block.clone();
        let rest = writer.values_like(&self.stmt.results);
        writer.operation(self.stmt.label.clone(), rest.clone(), reduce);

        let mut indices = Vec::new();
        for axis in &self.axes {
            let moves = axis.shrinks_at == Some(End::Start);
            indices.push(if moves { writer.prim(Prim::Add, &[axis.index, step]) } else { axis.index });
        }
        let indices = self.with_step(step, indices);
        let part: Vec<Value> = ahead.iter().map(|&array| writer.load(array, &indices)).collect();
        let operands = if self.grows_at == End::Last { [part, rest] } else { [rest, part] };
        let totals = writer.inline(&operator, &operands.concat());
        for (&result, total) in self.stmt.results.iter().zip(totals) {
            let scalar = writer.function.type_of(total).scalar;
            writer.define(vec![result], Op::Prim(Prim::Convert(scalar), vec![total]));
        }
    }
}

struct Search<'a> {
    iteration: &'a Iteration<'a>,
    function: &'a Function,
    updated: Vec<Updated<'a>>,
}

impl Search<'_> {
    /// The statement at a position, if it is such a `reduce`.
    fn at(&self, position: usize, inner_position: Option<usize>) -> Option<SettledReduce> {
        let Self { iteration, function, .. } = *self;
        let outermost = &iteration.body.stmts[position];
        let outer = inner_position.and(outermost.op.as_parallel());
        let stmt = outer.zip(inner_position).map_or(outermost, |(outer, inner)| &outer.body.stmts[inner]);
        let reduce = stmt.op.as_parallel().filter(|_| stmt.op.is_reduce() && !stmt.results.is_empty())?;
        let combiner = reduce.sink.combiner()?;
        let [range] = reduce.ranges[..] else { return None };
        let mut operator_inputs = combiner.block.free_values().into_iter().chain(combiner.neutral.iter().copied());
        let is_plain = iteration.trend(range) == Some(Trend::Grows)
            && iteration.slope(&iteration.form(range.start)).is_some()
            && operator_inputs.all(|value| iteration.is_invariant(value))
            && !combiner.block.any(&|op| matches!(op, Op::Check { .. } | Op::Call { .. } | Op::Load(_)));
        if !is_plain {
            return None;
        }

        let in_outer =
            outer.map_or_else(Vec::new, |it| iteration.scalar_slice(&it.body.stmts, stmt.inputs(), function));
        let outer_indices = outer.map_or(&[][..], |outer| &outer.body.params);
        let is_outer =
            |value: &Value| outer_indices.contains(value) || in_outer.iter().any(|it| it.results == [*value]);
        let inputs = in_outer.iter().chain([&stmt]).flat_map(|it| it.inputs()).filter(|value| !is_outer(value));
        let arrays: Vec<Value> = self.updated.iter().flat_map(|array| array.versions.clone()).collect();
        let mut prelude = iteration.slice(inputs.collect(), function, &arrays)?;
        prelude.extend(in_outer);
        let work = || prelude.iter().copied().chain(&reduce.body.stmts);
        if !work().all(|stmt| is_scalar_work(stmt, function)) {
            return None;
        }
        let loads: Vec<&Access> =
            work().filter_map(|stmt| if let Op::Load(access) = &stmt.op { Some(access) } else { None }).collect();

        let mut versions = Vec::new();
        let mut of_state = Vec::new();
        for &load in &loads {
            if let Some(array) = self.updated.iter().find(|array| array.versions.contains(&load.array)) {
                versions.push((load.array, array.member));
                of_state.push((load, array));
            }
        }
        let are_settled = |&end: &End| of_state.iter().all(|(load, array)| self.is_settled(load, array, reduce, end));
        let grows_at = [End::Last, End::Start].into_iter().find(are_settled).filter(|_| !of_state.is_empty())?;

        let mut axes = Vec::new();
        let mut unit_indices = Vec::new();
        for (&index, &range) in outer_indices.iter().zip(outer.map_or(&[][..], |outer| &outer.ranges)) {
            match iteration.trend(range)? {
                Trend::Stays if iteration.length(range).as_constant() == Some(1) => unit_indices.push(index),
                Trend::Stays => axes.push(Axis { index, range, shrinks_at: None }),
                // With two, an index could move with the iteration through one and stand still through the other.
                Trend::Shrinks if axes.iter().all(|axis: &Axis| axis.shrinks_at.is_none()) => {
                    let is_safe = |&end: &End| {
                        loads.iter().all(|load| self.is_separable(load, outer_indices, (index, end), reduce, grows_at))
                    };
                    axes.push(Axis {
                        index,
                        range,
                        shrinks_at: Some([End::Start, End::Last].into_iter().find(is_safe)?),
                    });
                }
                Trend::Shrinks | Trend::Grows => return None,
            }
        }
        let is_contiguous = |axis: &Axis| {
            loads
                .iter()
                .filter_map(|load| load.indices.last())
                .any(|&last| iteration.form(last).coefficient(axis.index) != 0)
        };
        Some(SettledReduce {
            position,
            inner_position,
            stmt: stmt.clone(),
            grows_at,
            has_steps_last: !axes.last().is_some_and(is_contiguous),
            axes,
            unit_indices,
            prelude: prelude.iter().map(|&stmt| stmt.clone()).collect(),
            versions,
        })
    }

    /// An index, where that of the `reduce` stands for the distance from the start of its range.
    fn relative_form(&self, index: Value, reduce: &Parallel) -> Form {
        let position = reduce.body.params[0];
        let absolute = Form::atom(position).plus(1, &self.iteration.form(reduce.ranges[0].start));
        self.iteration.form(index).substitute(position, &absolute)
    }

    /// How far a relative form moves from one iteration to the next, for the same operand.
    fn drift(&self, form: &Form, reduce: &Parallel, grows_at: End) -> i64 {
        let along_range = if grows_at == End::Start { form.coefficient(reduce.body.params[0]) } else { 0 };
        form.coefficient(self.iteration.index()).wrapping_add(along_range)
    }

    /// Whether, along some axis, a load stands still and is behind each store of its array, which moves away from it.
    fn is_settled(&self, load: &Access, array: &Updated<'_>, reduce: &Parallel, grows_at: End) -> bool {
        let iteration = self.iteration;
        let position = reduce.body.params[0];
        let is_behind = |index: Value, mut front: Form, store: &Parallel| {
            let direction = front.coefficient(iteration.index());
            // The store's own indices may only lead further away.
            front.terms.retain(|(atom, coefficient)| !store.body.params.contains(atom) || *coefficient != direction);
            let loaded = self.relative_form(index, reduce);
            let lead = loaded.clone().minus(&front).times(direction);
            let nearest = match lead.coefficient(position) {
                1 => iteration.length(reduce.ranges[0]).offset(-1),
                -1 => Form::default(),
                _ => return false,
            };
            matches!(iteration.slope(&front), Some(-1 | 1))
                && self.drift(&loaded, reduce, grows_at) == 0
                && lead
                    .substitute(position, &nearest)
                    .as_constant()
                    .is_some_and(|lead| (i32::MIN.into()..0).contains(&lead))
        };
        array.stores.iter().all(|&(_, store)| {
            load.indices.iter().zip(iteration.places(store)).any(|(&index, front)| is_behind(index, front, store))
        })
    }

    /// Whether a load depends on at most one of the iteration and an axis that shrinks at one end.
    fn is_separable(
        &self,
        load: &Access,
        outer_indices: &[Value],
        (axis, shrinks_at): (Value, End),
        reduce: &Parallel,
        grows_at: End,
    ) -> bool {
        let forms: Vec<Form> = load.indices.iter().map(|&index| self.relative_form(index, reduce)).collect();
        let is_known = |atom: &Value| {
            let is_index =
                [self.iteration.index(), reduce.body.params[0]].contains(atom) || outer_indices.contains(atom);
            is_index || self.iteration.is_invariant(*atom)
        };
        let stands_still = |form: &Form| {
            self.drift(form, reduce, grows_at) == if shrinks_at == End::Start { form.coefficient(axis) } else { 0 }
        };
        forms.iter().all(|form| form.atoms().all(is_known))
            && (forms.iter().all(|form| form.coefficient(axis) == 0) || forms.iter().all(stands_still))
    }
}
