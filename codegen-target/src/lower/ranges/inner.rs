//! The `map`s, `reduce`s and `scan`s inside a body, under a schedule that spreads their ranges.
//!
//! A *split* range takes several kernels, which all run the body from its start. The first stops at the first `reduce`
//! or `scan`, and stores the total of each part. The next finds that operation *finished*, combines its partial results
//! and goes on to the second, and so on. The last kernel stores the results.

use std::rc::Rc;

use super::nests::Nest;
use super::partials::Tree;
use super::{Part, RangeMapping, StagedReduction, Step, scan};
use crate::analysis::Inner;
use crate::ir::{Combiner, LoopId, Sink, Stmt, Value};
use crate::kernel::Reg;
use crate::lower::body::{Accumulator, Context, Distribution, EmitElement, Emitter, Operation};
use crate::lower::operator::{Carry, Operator};
use crate::lower::values::{Interval, Members, Region, Unrolled, Write};

/// The distribution of one tile's inner operations.
pub(crate) struct InnerRanges<'k> {
    /// The operations that the schedule applies to.
    pub scheduled: Vec<&'k Inner<'k>>,
    /// The `reduce`s around or among them that keep one total for all their ranges.
    pub nests: Vec<LoopId>,
    pub mapping: Rc<dyn RangeMapping<'k> + 'k>,
    pub staging: Option<Rc<dyn StagedReduction<'k> + 'k>>,
    /// The most steps through one range, or through one part of it.
    pub most_steps: Option<u32>,
    pub split: Option<Split<'k>>,
}

/// A group's share in ranges that are split.
pub(crate) struct Split<'k> {
    pub part: Reg<'k>,
    pub parts: Reg<'k>,
    /// The operations whose parts earlier kernels have combined.
    pub finished: Vec<(&'k Inner<'k>, PartialResults<'k>)>,
}

/// The totals of the parts of one operation's range.
pub(crate) struct PartialResults<'k> {
    /// One for each member of the operand.
    pub regions: Vec<Region<'k>>,
    pub tree: Tree<'k>,
}

/// Emits an element whose indices are bound. It may store only where the guard holds, if there is one.
type EmitGuardedElement<'a, 'k> =
    &'a mut dyn FnMut(&mut Emitter<'k>, &Context<'k>, Option<&Unrolled<'k>>) -> Members<'k>;

impl<'k> Distribution<'k> for InnerRanges<'k> {
    fn takes(&self, stmt: &Stmt) -> bool {
        self.is_nest(stmt) || self.scheduled.iter().any(|inner| inner.is(stmt))
    }

    fn emit(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>) {
        if let Some(combiner) = operation.combiner().filter(|_| self.is_nest(operation.stmt)) {
            let total = self.mapping.open_total(emitter, context, combiner).expect("nests are found only for vectors");
            Nest { scheduled: &self.scheduled, total: &*total }.add(emitter, context, operation.stmt);
            let total = total.close(emitter);
            return emitter.bind_all(&operation.stmt.results, total);
        }
        let context = &context.undistributed();
        let finished = self.partial_results_of(operation.stmt);
        let total = match (&operation.parallel.sink, finished) {
            (Sink::Map, _) => return self.map(emitter, context, operation),
            (Sink::Scan(combiner), _) if self.split.is_none() || finished.is_some() => {
                return self.scan(emitter, context, operation, combiner);
            }
            (Sink::Reduce(combiner), Some(partials)) => {
                // The kernel that took the parts has filled its arrays.
                emitter.define_stored(context, operation);
                self.combine_partial_results(emitter, context, combiner, partials, partials.tree.parts)
            }
            // Of a split scan, the first kernel wants only each part's total.
            _ => self.reduce(emitter, context, operation),
        };
        emitter.bind_all(&operation.stmt.results, total);
    }

    fn is_leader(&self) -> Reg<'k> {
        match &self.split {
            Some(split) => self.mapping.is_leader() & split.part.equals(0),
            None => self.mapping.is_leader(),
        }
    }
}

impl<'k> InnerRanges<'k> {
    fn is_nest(&self, stmt: &Stmt) -> bool {
        stmt.loop_id().is_some_and(|id| self.nests.contains(&id))
    }

    fn partial_results_of(&self, stmt: &Stmt) -> Option<&PartialResults<'k>> {
        let (_, partials) = self.split.as_ref()?.finished.iter().find(|(inner, _)| inner.is(stmt))?;
        Some(partials)
    }

    /// Combines the parts before number `end`.
    pub fn combine_partial_results(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        combiner: &'k Combiner,
        partials: &PartialResults<'k>,
        end: Reg<'k>,
    ) -> Members<'k> {
        let slots = Part::all_of(Interval::up_to(partials.tree.count_before(end)));
        self.mapping.for_partial_results().reduce(emitter, context, slots, combiner, &mut |emitter, context, step| {
            let slots = step.indices.map(|number| partials.tree.slot_before(end, number));
            partials.regions.iter().map(|region| emitter.read(context, region, &slots)).collect()
        })
    }

    /// This group's part of an operation's first range. Parts start at multiples of `granule`.
    fn own_part(&self, whole: Interval<'k>, granule: u32) -> Part<'k> {
        let all = Part { most_steps: self.most_steps, ..Part::all_of(whole) };
        match &self.split {
            Some(split) => all.piece(split.part, split.parts, granule),
            None => all,
        }
    }

    fn map(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>) {
        self.map_with(emitter, context, operation, &mut |emitter, context, writes| emitter.write(context, writes));
    }

    /// Emits a `map`, but leaves the writes of each step's values to `store`.
    pub fn map_with(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        store: &mut dyn FnMut(&mut Emitter<'k>, &Context<'k>, Vec<Write<'k>>),
    ) {
        let regions = emitter.define_results(context, operation);
        self.loop_nest(emitter, context, operation, 0, &mut |emitter, context, guard| {
            let writes = emitter.map_element(context, operation, &regions, guard);
            store(emitter, context, writes);
            Vec::new()
        });
    }

    fn reduce(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>) -> Members<'k> {
        if let Some(staging) = &self.staging {
            let part = self.own_part(range_of(emitter, operation, 0), self.mapping.span());
            return staging.reduce(emitter, context, operation, part);
        }
        let regions = emitter.define_stored(context, operation);
        self.loop_nest(emitter, context, operation, 0, &mut |emitter, context, guard| {
            emitter.operand_and_stores(context, operation, &regions, guard)
        })
    }

    fn scan(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>, combiner: &'k Combiner) {
        let regions = emitter.define_results(context, operation);
        let operator = Operator::Of(combiner);
        let carry = Carry::new(emitter, context, operator);
        if let (Some(split), Some(partials)) = (&self.split, self.partial_results_of(operation.stmt)) {
            let earlier_parts = self.combine_partial_results(emitter, context, combiner, partials, split.part);
            carry.add(emitter, &earlier_parts);
        }
        let index_type = emitter.builder.index_ty();
        let whole = Interval::up_to(range_of(emitter, operation, 0).end.to(index_type));
        scan(
            emitter,
            &*self.mapping,
            self.own_part(whole, self.mapping.span()),
            &carry,
            &mut |emitter, context, indices| {
                emitter.bind(operation.parallel.body.params[0], indices.clone());
                emitter.operand(context, operation)
            },
            &mut |emitter, batch, before| batch.write_prefixes(emitter, &regions, operator, before),
        );
    }

    /// Runs an operation's ranges from `level` on, and gives the combination of their elements.
    fn loop_nest(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        level: usize,
        emit_element: EmitGuardedElement<'_, 'k>,
    ) -> Members<'k> {
        let inner = self.scheduled.iter().find(|inner| inner.is(operation.stmt)).expect("it takes the operation");
        if level == inner.range || self.mapping.collapses_ranges() {
            return self.spread(emitter, context, operation, level..inner.range + 1, emit_element);
        }
        let mut emit_inner = |emitter: &mut Emitter<'k>, context: &Context<'k>| {
            self.loop_nest(emitter, context, operation, level + 1, emit_element)
        };
        if level == 0 && self.split.is_some() {
            self.own_part_as_loop(emitter, context, operation, &mut emit_inner)
        } else {
            emitter.range_as_loop(context, operation, level, &mut emit_inner)
        }
    }

    /// Loops over this group's part of the first range, where a later range is the one that is spread.
    fn own_part_as_loop(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        emit_inner: EmitElement<'_, 'k>,
    ) -> Members<'k> {
        let part = self.own_part(range_of(emitter, operation, 0), 1);
        let accumulator = operation.combiner().map(|combiner| Accumulator::new(emitter, context, combiner, None));
        emitter.counted_loop(part.range, accumulator.as_ref(), &mut |emitter, index| {
            emitter.bind(operation.parallel.body.params[0], index.into());
            let operand = emit_inner(emitter, context);
            if let Some(accumulator) = &accumulator {
                accumulator.add(emitter, context, vec![operand], None);
            }
        });
        accumulator.map_or_else(Vec::new, |accumulator| accumulator.total(emitter))
    }

    /// Spreads some of an operation's ranges over the lanes, as one range. The short ranges after them are loops.
    fn spread(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        levels: std::ops::Range<usize>,
        emit_element: EmitGuardedElement<'_, 'k>,
    ) -> Members<'k> {
        let collapsed = Collapsed {
            indices: &operation.parallel.body.params[levels.clone()],
            ranges: levels.clone().map(|level| range_of(emitter, operation, level)).collect(),
        };
        let whole = collapsed.range();
        let part = match (levels.start, &self.split) {
            (0, _) | (_, None) => self.own_part(whole, self.mapping.span()),
            // It is an outer range that was cut into parts, and nothing bounds this one.
            (_, Some(_)) => Part::all_of(whole),
        };
        let mut emit_step = |emitter: &mut Emitter<'k>, context: &Context<'k>, step: &Step<'k>| {
            collapsed.bind_indices(emitter, &step.indices);
            // Lanes that are not masked off repeat an element, and must not store it again.
            let guard = if context.mask == step.in_range { None } else { step.in_range.as_ref() };
            emitter.loop_nest(context, operation, levels.end, &mut |emitter, context| {
                emit_element(emitter, context, guard)
            })
        };
        match operation.combiner() {
            Some(combiner) => self.mapping.reduce(emitter, context, part, combiner, &mut emit_step),
            None => {
                self.mapping.for_each(emitter, context, part, &mut emit_step);
                Vec::new()
            }
        }
    }
}

/// One of an operation's ranges. A schedule spreads only those that are the same for all elements in flight.
pub(super) fn range_of<'k>(emitter: &Emitter<'k>, operation: Operation<'k>, level: usize) -> Interval<'k> {
    emitter.uniform_range(operation.parallel.ranges[level], operation.parallel.body.params[level])
}

/// Nested ranges that are taken as one, in row-major order.
struct Collapsed<'k> {
    indices: &'k [Value],
    ranges: Vec<Interval<'k>>,
}

impl<'k> Collapsed<'k> {
    fn range(&self) -> Interval<'k> {
        let first = self.ranges[0];
        if self.ranges.len() == 1 {
            return first;
        }
        Interval::up_to(self.ranges.iter().fold(first.start.builder.index(1), |all, range| all * len_of(*range)))
    }

    /// Binds the index of each range, given a position in [`Self::range`].
    fn bind_indices(&self, emitter: &mut Emitter<'k>, position: &Unrolled<'k>) {
        if self.ranges.len() == 1 {
            return emitter.bind(self.indices[0], position.clone());
        }
        let mut outer = position.clone();
        for (&index, &range) in self.indices.iter().zip(&self.ranges).skip(1).rev() {
            emitter.bind(index, outer.map(|position| range.start + position.div_rem(len_of(range)).1));
            outer = outer.map(|position| position.div_rem(len_of(range)).0);
        }
        emitter.bind(self.indices[0], outer.map(|position| self.ranges[0].start + position));
    }
}

fn len_of(range: Interval<'_>) -> Reg<'_> {
    (range.end - range.start).max(0)
}
