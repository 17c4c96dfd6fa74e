//! Nested `reduce`s with one operator, which all add to the totals that the lanes of the innermost keep.
//!
//! A sum over the particles of nearby cells has a short range for each cell. To combine the lanes at the end of each
//! would cost about as much as the range itself:
//!
//! ```c
//! float16 total = 0;
//! for (each cell) for (each vector of its particles) total += x;
//! result = the sum of its lanes;
//! ```

use super::inner::range_of;
use super::{OpenTotal, Part};
use crate::analysis::{Facts, Inner};
use crate::ir::{Block, Combiner, LoopId, Op, Sink, Stmt};
use crate::lower::body::{Context, Emitter, Operation};

/// The `reduce`s among some statements, at any depth, whose totals come from a scheduled range inside them.
pub(crate) fn find_nests(stmts: &[Stmt], scheduled: &[&Inner<'_>], facts: &Facts<'_>) -> Vec<LoopId> {
    let mut nests = Vec::new();
    for outermost in stmts {
        outermost.walk(&mut |stmt| {
            let combiner = stmt.op.as_parallel().and_then(|parallel| parallel.sink.combiner());
            let is_one_range = scheduled.iter().any(|inner| inner.is(stmt) && inner.range == 0);
            if let Some(combiner) = combiner.filter(|it| it.commutative && it.primitives().is_some())
                && !is_one_range
                && (Finder { combiner, scheduled, facts }).adds_to_total(stmt)
            {
                nests.extend(stmt.loop_id());
            }
        });
    }
    nests
}

struct Finder<'a> {
    combiner: &'a Combiner,
    scheduled: &'a [&'a Inner<'a>],
    facts: &'a Facts<'a>,
}

impl Finder<'_> {
    /// Whether a statement gives the combination of the operands of scheduled ranges, or else the neutral element.
    fn adds_to_total(&self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Parallel(parallel) if let Sink::Reduce(own) = &parallel.sink => {
                let is_alike = own.primitives() == self.combiner.primitives() && own.neutral == self.combiner.neutral;
                let is_scheduled = self.scheduled.iter().any(|inner| inner.is(stmt));
                is_alike && !parallel.stores() && (is_scheduled || self.ends_with_total(&parallel.body))
            }
            Op::If { then, otherwise, .. } => {
                self.ends_with_total(then) && otherwise.stmts.is_empty() && otherwise.results == self.combiner.neutral
            }
            _ => false,
        }
    }

    fn ends_with_total(&self, block: &Block) -> bool {
        let are_only_given = block.results.iter().all(|result| self.facts.uses.get(result) == Some(&1));
        are_only_given
            && block.stmts.last().is_some_and(|last| last.results == block.results && self.adds_to_total(last))
    }
}

/// One nest, while it is emitted for a single element.
pub(super) struct Nest<'a, 'k> {
    pub scheduled: &'a [&'k Inner<'k>],
    pub total: &'a dyn OpenTotal<'k>,
}

impl<'k> Nest<'_, 'k> {
    /// Adds what a statement of the nest gives to the total.
    pub fn add(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, stmt: &'k Stmt) {
        match &stmt.op {
            Op::Parallel(parallel) => self.add_ranges(emitter, context, Operation { stmt, parallel }, 0),
            Op::If { condition, then, .. } => {
                let holds = emitter.get(*condition).at(0);
                emitter.builder.when(holds, || self.add_block(emitter, &context.conditional(), then));
            }
            _ => unreachable!("a nest has only reductions and branches"),
        }
    }

    /// The same for the ranges of a `reduce` from `level` on.
    fn add_ranges(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>, level: usize) {
        let Block { params, .. } = &operation.parallel.body;
        if self.scheduled.iter().any(|inner| inner.is(operation.stmt) && inner.range == level) {
            let (part, index) = (Part::all_of(range_of(emitter, operation, level)), params[level]);
            return self.total.add(emitter, &context.undistributed(), part, &mut |emitter, context, step| {
                emitter.bind(index, step.indices.clone());
                emitter.loop_nest(context, operation, level + 1, &mut |emitter, context| {
                    emitter.operand(context, operation)
                })
            });
        }
        let Some(&range) = operation.parallel.ranges.get(level) else {
            return self.add_block(emitter, context, &operation.parallel.body);
        };
        emitter.for_each_index(context, range, params[level], None, &mut |emitter, context, _| {
            self.add_ranges(emitter, context, operation, level + 1)
        });
    }

    fn add_block(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, block: &'k Block) {
        let (last, others) = block.stmts.split_last().expect("a block of a nest ends with a total");
        for stmt in others {
            emitter.emit(context, stmt);
        }
        self.add(emitter, context, last);
    }
}
