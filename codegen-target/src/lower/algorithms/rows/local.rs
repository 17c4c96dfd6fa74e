//! A map whose elements keep arrays, on a GPU: a group takes one element, and has its arrays in local memory.
//!
//! The work-items share each map and `reduce` of the body, also inside loops, and all run its scalar code. A map takes
//! one step, so its values wait in registers until everyone has read what they replace. A loop's next state therefore
//! needs no memory beside the last:
//!
//! ```c
//! for (span = 1; span < n; span *= 2) {
//!   v0 = f(row, lane); v1 = f(row, lane + 256); …
//!   barrier();
//!   row[lane] = v0; row[lane + 256] = v1; …
//!   barrier();
//! }
//! ```
//!
//! When a loop ends follows from the host's scalars, so the whole group reaches each barrier, even after a failure.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{lanes_of_row, ranges_of_row};
use crate::ir::{self, Block, Op, Range, Sink, Stmt, Value};
use crate::kernel::{Buffer, Reg, Var};
use crate::lower::algorithms::tiles::Tiling;
use crate::lower::body::{Context, Distribution, Emitter, Operation};
use crate::lower::ranges::InnerRanges;
use crate::lower::values::{Region, Unrolled, Write};
use crate::lower::variant::VariantBuilder;
use crate::schedule::SimtTiles;

pub(crate) fn lower(variant: &VariantBuilder<'_>, tiles: &SimtTiles) {
    let tiling = Tiling::Simt(tiles);
    variant.dispatch(&variant.bind(variant.spec.stage().elements()), |emitter, group| {
        let stage = emitter.variant.spec.stage();
        let mut indices = Vec::new();
        let mut outer = group;
        for axis in (0..stage.axes.len()).rev() {
            let mut index = outer;
            if axis > 0 {
                (outer, index) = outer.div_rem(emitter.extent(axis));
            }
            indices.insert(0, index.into());
        }
        emitter.bind_axes(&indices);
        let mut places = Vec::new();
        for (&result, output) in stage.results.iter().zip(emitter.open_outputs()) {
            places.push(output.starting_at(&(group * emitter.len_of(result)).into()));
            emitter.set_destination(result, &places[places.len() - 1]);
        }

        let factors = tiles.inner.factors();
        let lane = lanes_of_row(emitter, tiling).own;
        let mut rows = LocalRows {
            ranges: ranges_of_row(emitter, tiling),
            elements: (0..factors.tile()).map(|at| lane + at * factors.lanes).collect(),
            capacity: factors.span(),
            buffers: Vec::new(),
            live: FxHashMap::default(),
            wanted: FxHashMap::default(),
        };
        rows.statements(emitter, &stage.body, &stage.results, &[], None);
        for (&result, place) in stage.results.iter().zip(&places) {
            rows.deliver(emitter, result, place);
        }
    });
}

struct LocalRows<'k> {
    ranges: Rc<InnerRanges<'k>>,
    /// The elements of an array that this work-item copies.
    elements: Unrolled<'k>,
    /// The elements of each buffer.
    capacity: u32,
    buffers: Vec<Buffer<'k>>,
    /// Where the arrays are that are still needed. Any other buffer is free.
    live: FxHashMap<Value, Buffer<'k>>,
    /// Where the next state of a loop should be computed, so that it need not be moved.
    wanted: FxHashMap<Value, Buffer<'k>>,
}

/// Where one member of a loop's state is kept.
#[derive(Clone, Copy)]
enum State<'k> {
    Scalar(Var<'k>),
    Array(Buffer<'k>),
}

impl<'k> LocalRows<'k> {
    /// Emits statements, after which only `results` are used of their own arrays and of those in `owned`. `state` is that
    /// of the loop whose body they are.
    fn statements(
        &mut self,
        emitter: &mut Emitter<'k>,
        stmts: &'k [Stmt],
        results: &[Value],
        owned: &[Value],
        state: Option<&[State<'k>]>,
    ) {
        let own = stmts.iter().flat_map(|stmt| &stmt.results).chain(owned).copied();
        let function = &emitter.variant.spec.function;
        let last_uses = ir::last_uses(stmts, results, own.filter(|&value| function.type_of(value).is_array()));
        for (position, stmt) in stmts.iter().enumerate() {
            let dying: Vec<Value> = last_uses.iter().filter(|(_, last)| *last == position).map(|(it, _)| *it).collect();
            match &stmt.op {
                Op::Parallel(parallel) if parallel.sink == Sink::Map => {
                    self.map(emitter, Operation { stmt, parallel }, &dying)
                }
                Op::Loop { range, init, body } => self.repeat(emitter, stmt, *range, init, body, &dying),
                Op::Exit { when, state: last } => emitter.builder.when(emitter.get(*when).at(0), || {
                    self.assign(emitter, state.expect("an exit stands in a loop"), last);
                    emitter.builder.break_if(emitter.builder.constant(true));
                }),
                _ => emitter.emit(&Context::scalar().distributed(self.ranges.clone()), stmt),
            }
            self.release(&dying);
        }
    }

    fn release(&mut self, arrays: &[Value]) {
        self.live.retain(|array, _| !arrays.contains(array));
    }

    /// Finds a buffer for an array: the wanted one or another if that is free, or else a new one.
    fn allocate(&mut self, emitter: &Emitter<'k>, array: Value) -> Buffer<'k> {
        let scalar = emitter.variant.spec.function.type_of(array).scalar;
        let is_free =
            |it: &&Buffer<'k>| it.element.scalar == scalar && self.live.values().all(|other| other.id != it.id);
        let free = self.wanted.get(&array).into_iter().chain(&self.buffers).find(is_free).copied();
        let buffer = free.unwrap_or_else(|| emitter.builder.local(emitter.name(array), scalar, self.capacity));
        if free.is_none() {
            self.buffers.push(buffer);
        }
        self.live.insert(array, buffer);
        buffer
    }

    fn region(&self, emitter: &Emitter<'k>, buffer: Buffer<'k>) -> Region<'k> {
        Region::whole(buffer, emitter.builder.index(self.capacity))
    }

    fn map(&mut self, emitter: &mut Emitter<'k>, operation: Operation<'k>, dying: &[Value]) {
        self.release(dying);
        let mut is_local = false;
        for &array in operation.stmt.results.iter().filter(|array| !emitter.variant.facts.direct.contains(array)) {
            let buffer = self.allocate(emitter, array);
            emitter.compute_in(array, self.region(emitter, buffer));
            is_local = true;
        }
        self.ranges.map_with(emitter, &Context::scalar(), operation, &mut |emitter, context, writes| {
            if is_local {
                emitter.builder.barrier();
            }
            emitter.write(context, writes);
        });
        if is_local {
            emitter.builder.barrier();
        }
    }

    fn repeat(
        &mut self,
        emitter: &mut Emitter<'k>,
        stmt: &'k Stmt,
        range: Option<Range>,
        init: &[Value],
        body: &'k Block,
        dying: &[Value],
    ) {
        let builder = emitter.builder;
        let params = stmt.op.loop_state();
        let read_inside = body.free_values();
        let before = self.live.clone();
        self.release(&Vec::from_iter(dying.iter().copied().filter(|array| !read_inside.contains(array))));
        let outer = self.live.clone();
        let mut state = Vec::new();
        for ((&param, first), next) in params.iter().zip(init).zip(&body.results) {
            state.push(match before.get(first) {
                Some(&buffer) => {
                    self.wanted.insert(param, buffer);
                    let buffer = self.allocate(emitter, param);
                    self.wanted.insert(*next, buffer);
                    State::Array(buffer)
                }
                None => State::Scalar(builder.unset_var(emitter.name(param), emitter.type_in_kernel(param))),
            });
        }
        self.live = before;
        self.assign(emitter, &state, init);
        self.live = outer.clone();

        let mut iteration = |emitter: &mut Emitter<'k>| {
            self.bind(emitter, params, &state);
            self.statements(emitter, &body.stmts, &body.results, params, Some(&state));
            self.assign(emitter, &state, &body.results);
        };
        match range {
            Some(Range { start, end }) => {
                let [start, end] =
                    [start, end].map(|it| emitter.get(it).at(0).to(emitter.type_in_kernel(body.params[0])));
                builder.for_unrolled(start, end, Some(1), |index| {
                    emitter.bind(body.params[0], index.into());
                    iteration(emitter);
                });
            }
            None => builder.repeat(|| iteration(emitter)),
        }
        self.live = outer;
        self.bind(emitter, &stmt.results, &state);
    }

    fn bind(&mut self, emitter: &mut Emitter<'k>, values: &[Value], state: &[State<'k>]) {
        for (&value, member) in values.iter().zip(state) {
            match *member {
                State::Scalar(var) => emitter.bind(value, var.get().into()),
                State::Array(buffer) => {
                    self.live.insert(value, buffer);
                    emitter.bind_array(value, self.region(emitter, buffer));
                }
            }
        }
    }

    /// Sets a loop's state. All the arrays that must move are read before any is written.
    fn assign(&self, emitter: &Emitter<'k>, state: &[State<'k>], values: &[Value]) {
        let mut moves: Vec<(Buffer<'k>, Vec<(Reg<'k>, Reg<'k>)>)> = Vec::new();
        for (member, value) in state.iter().zip(values) {
            match *member {
                State::Scalar(var) => var.set(emitter.get(*value).at(0).to(var.ty())),
                State::Array(buffer) if buffer.id == self.live[value].id => {}
                State::Array(buffer) => {
                    moves.push((buffer, self.elements.iter().map(|at| (at, self.live[value].load(at))).collect()))
                }
            }
        }
        if !moves.is_empty() {
            emitter.builder.barrier();
            for (buffer, elements) in moves {
                buffer.store_distinct(&elements);
            }
            emitter.builder.barrier();
        }
    }

    /// Stores a result of the body, unless it was computed in its place.
    fn deliver(&self, emitter: &mut Emitter<'k>, result: Value, place: &Region<'k>) {
        let context = Context::scalar();
        let writes = match self.live.get(&result) {
            Some(buffer) => {
                let is_inside = self.elements.map(|at| at.lt(emitter.len_of(result)));
                let region = place.starting_at(&self.elements).guarded(Some(&is_inside));
                vec![Write { region, value: self.elements.map(|at| buffer.load(at)) }]
            }
            None => emitter.deliver(&context, result, &place.guarded(Some(&self.ranges.is_leader().into()))),
        };
        emitter.write(&context, writes);
    }
}
