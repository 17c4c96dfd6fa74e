//! The `map`s, `reduce`s and `scan`s inside a body, as loops of one work-item.
//!
//! A [`Distribution`](super::Distribution) that takes such an operation replaces the loops over its long ranges. It
//! still comes here for the rest: the elements themselves, and the short ranges inside.

use super::strips::Walk;
use super::{Accumulator, Context, Emitter};
use crate::Prim;
use crate::analysis::is_plain_map;
use crate::ir::{Combiner, Parallel, Sink, Stmt, Value};
use crate::lower::values::{Members, Region, Unrolled, Write};

/// A parallel operation inside a body.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'k> {
    pub stmt: &'k Stmt,
    pub parallel: &'k Parallel,
}

impl<'k> Operation<'k> {
    pub fn combiner(self) -> Option<&'k Combiner> {
        self.parallel.sink.combiner()
    }
}

/// Emits one element of an operation, whose indices are bound. It gives an operand, or for a `map` nothing.
pub(crate) type EmitElement<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Context<'k>) -> Members<'k>;

impl<'k> Emitter<'k> {
    pub(super) fn operation_as_loops(&mut self, context: &Context<'k>, operation: Operation<'k>) {
        match &operation.parallel.sink {
            Sink::Map => self.map_as_loops(context, operation),
            Sink::Scan(_) => self.scan_as_loops(context, operation),
            Sink::Reduce(_) => {
                let regions = self.define_stored(context, operation);
                let total = self.loop_nest(context, operation, 0, &mut |emitter, context| {
                    emitter.operand_and_stores(context, operation, &regions, None)
                });
                self.bind_all(&operation.stmt.results, total);
            }
            _ => unreachable!("the checker allows no other operation in a body"),
        }
    }

    /// Emits an element of a `reduce` or a `scan`.
    pub fn operand(&mut self, context: &Context<'k>, operation: Operation<'k>) -> Members<'k> {
        self.block(context, &operation.parallel.body);
        let operand = self.get_all(operation.parallel.operands());
        self.as_operand(operation.combiner().expect("a `map` has no operands"), operand)
    }

    /// The same, where some values of the element are given, and the statements that would compute them are left out.
    /// The element must have no private arrays.
    pub fn operand_given(
        &mut self,
        context: &Context<'k>,
        operation: Operation<'k>,
        given: Vec<(Value, Unrolled<'k>)>,
    ) -> Members<'k> {
        let body = &operation.parallel.body;
        for (value, registers) in &given {
            self.bind(*value, registers.clone());
        }
        for stmt in &body.stmts {
            if !given.iter().any(|(value, _)| stmt.results.contains(value)) {
                self.emit(context, stmt);
            }
        }
        self.as_operand(operation.combiner().expect("a `map` has no operands"), self.get_all(&body.results))
    }

    /// Gives the results of a `map` or a `scan` their memory.
    pub fn define_results(&mut self, context: &Context<'k>, operation: Operation<'k>) -> Vec<Region<'k>> {
        operation.stmt.results.iter().map(|&result| self.define_array(context, result)).collect()
    }

    /// The same for an operation that all the work-items of an element run whole. Their leader does the writing.
    fn define_redundant_results(&mut self, context: &Context<'k>, operation: Operation<'k>) -> Vec<Region<'k>> {
        self.define_results(context, operation).iter().map(|region| context.for_leader_alone(region)).collect()
    }

    /// Emits an element of a `map`, and gives the writes of its scalars. It stores only where `guard` holds.
    pub fn map_element(
        &mut self,
        context: &Context<'k>,
        operation: Operation<'k>,
        regions: &[Region<'k>],
        guard: Option<&Unrolled<'k>>,
    ) -> Vec<Write<'k>> {
        let body = &operation.parallel.body;
        let position = self.position(operation.parallel);
        let mut places = Vec::new();
        for (region, &value) in regions.iter().zip(&body.results) {
            let place = region.starting_at(&position.map(|at| at * self.len_of(value))).guarded(guard);
            self.set_destination(value, &place);
            places.push(place);
        }
        self.block(context, body);
        body.results.iter().zip(&places).flat_map(|(&value, place)| self.deliver(context, value, place)).collect()
    }

    /// The row-major number of the element that an operation's indices name.
    pub(super) fn position(&self, parallel: &Parallel) -> Unrolled<'k> {
        let index_type = self.builder.index_ty();
        let mut position = Unrolled::from(self.builder.index(0));
        for (&index, range) in parallel.body.params.iter().zip(&parallel.ranges) {
            let size = self.get(range.end).at(0).to(index_type);
            position = position.zip(&self.get(index), |outer, own| outer * size + own.to(index_type));
        }
        position
    }

    fn map_as_loops(&mut self, context: &Context<'k>, operation: Operation<'k>) {
        let regions = self.define_redundant_results(context, operation);
        // The stores of a map that is unrolled whole are made together, so that they can be merged.
        let is_unrolled = self.source.facts.unrolled(operation.stmt) == operation.parallel.ranges.len();
        if !is_unrolled && self.strip_len(context) > 1 && is_plain_map(operation.parallel, self.source.function) {
            return self.map_in_strips(context, operation, &regions);
        }
        let mut held_back = Vec::new();
        self.loop_nest(context, operation, 0, &mut |emitter, context| {
            let writes = emitter.map_element(context, operation, &regions, None);
            if is_unrolled {
                held_back.extend(writes);
            } else {
                emitter.write(context, writes);
            }
            Vec::new()
        });
        self.write(context, held_back);
    }

    fn map_in_strips(&mut self, context: &Context<'k>, operation: Operation<'k>, regions: &[Region<'k>]) {
        let index = operation.parallel.body.params[0];
        let count = self.uniform_range(operation.parallel.ranges[0], index).end.to(self.builder.index_ty());
        Walk::up_to(count).in_strips(context, self.strip_len(context), &mut |strip| {
            self.leaving_on_failure(|emitter| {
                emitter.bind(index, strip.positions.clone());
                let writes = emitter.map_element(&strip.context, operation, regions, None);
                emitter.write(&strip.context, writes);
            })
        });
    }

    fn scan_as_loops(&mut self, context: &Context<'k>, operation: Operation<'k>) {
        let regions = self.define_redundant_results(context, operation);
        self.scan_lines(context, operation, 0, &regions);
    }

    /// Loops over a scan's other ranges from `level` on, and scans each line.
    fn scan_lines(&mut self, context: &Context<'k>, operation: Operation<'k>, level: usize, regions: &[Region<'k>]) {
        let Parallel { ranges, body, along, .. } = operation.parallel;
        match (level..ranges.len()).find(|level| level != along) {
            Some(level) => {
                self.for_each_index(context, ranges[level], body.params[level], None, &mut |emitter, context, _| {
                    emitter.scan_lines(context, operation, level + 1, regions)
                })
            }
            None => self.scan_line(context, operation, regions),
        }
    }

    fn scan_line(&mut self, context: &Context<'k>, operation: Operation<'k>, regions: &[Region<'k>]) {
        let Parallel { ranges, body, along, .. } = operation.parallel;
        let (range, index) = (ranges[*along], body.params[*along]);
        let combiner = operation.combiner().expect("a scan has an operator");
        let accumulator = Accumulator::new(self, context, combiner, self.source.facts.trips(range));
        self.for_each_index(context, range, index, Some(&accumulator), &mut |emitter, context, _| {
            let operand = emitter.operand(context, operation);
            accumulator.add(emitter, context, vec![operand], None);
            let prefix = accumulator.total(emitter);
            emitter.write(context, Write::each(regions, &emitter.position(operation.parallel), None, &prefix));
        });
    }

    /// Runs an operation's ranges from `level` on, and gives the combination of their elements.
    pub fn loop_nest(
        &mut self,
        context: &Context<'k>,
        operation: Operation<'k>,
        level: usize,
        emit_element: EmitElement<'_, 'k>,
    ) -> Members<'k> {
        let ranges = &operation.parallel.ranges;
        if level == ranges.len() {
            return emit_element(self, context);
        }
        let mut emit_inner =
            |emitter: &mut Self, context: &Context<'k>| emitter.loop_nest(context, operation, level + 1, emit_element);
        if level + self.source.facts.unrolled(operation.stmt) >= ranges.len() {
            self.unrolled_range(context, operation, level, &mut emit_inner)
        } else {
            self.range_as_loop(context, operation, level, &mut emit_inner)
        }
    }

    /// Runs one of an operation's ranges as a loop, and gives the combination of its elements.
    pub fn range_as_loop(
        &mut self,
        context: &Context<'k>,
        operation: Operation<'k>,
        level: usize,
        emit_element: EmitElement<'_, 'k>,
    ) -> Members<'k> {
        let (range, index) = (operation.parallel.ranges[level], operation.parallel.body.params[level]);
        let trips = self.source.facts.trips(range);
        let accumulator = operation.combiner().map(|combiner| Accumulator::new(self, context, combiner, trips));
        self.for_each_index(context, range, index, accumulator.as_ref(), &mut |emitter, context, in_range| {
            let operand = emit_element(emitter, context);
            if let Some(accumulator) = &accumulator {
                accumulator.add(emitter, context, vec![operand], in_range);
            }
        });
        accumulator.map_or_else(Vec::new, |accumulator| accumulator.total(self))
    }

    fn unrolled_range(
        &mut self,
        context: &Context<'k>,
        operation: Operation<'k>,
        level: usize,
        emit_element: EmitElement<'_, 'k>,
    ) -> Members<'k> {
        let mut operands = Vec::new();
        for index in self.constant_range(operation.parallel.ranges[level]) {
            self.bind(operation.parallel.body.params[level], self.builder.constant(index).into());
            operands.push(emit_element(self, context));
        }
        let Some(combiner) = operation.combiner() else { return Vec::new() };
        let neutral = self.neutral(combiner);
        let Some(total) = self.combine_all(context, combiner, operands) else { return neutral };
        // The neutral element can be left out, except that it is the minimum or maximum of NaNs alone.
        let is_float_extremum = |at: usize| {
            matches!(combiner.primitive(at), Some(Prim::Min | Prim::Max)) && total[at].ty().scalar.is_float()
        };
        if (0..total.len()).any(is_float_extremum) { self.combine(context, combiner, &neutral, &total) } else { total }
    }
}
