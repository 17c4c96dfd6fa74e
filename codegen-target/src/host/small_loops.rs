//! Runs a whole loop of launches in one work-item, when an iteration is less work than a launch.
//!
//! The sizes are known only at the call, so the host program has both forms:
//!
//! ```text
//! if the elements of one iteration are few { launch loop1 } else { loop { launch map1; launch reduce1; … } }
//! ```
//!
//! A recurrence over the elements of an array is such a loop, however large the array. Its kernel has the
//! [sequential form](super::passes) of the loop, and works in the memory of the loop's arrays.
//!
//! The one kernel takes all that the loop's launches take, and so may be past a limit of the device that none of them
//! is. That is found only when its code is made, and the call then [takes the other form](Branch::is_shortcut).

use rustc_hash::FxHashMap;

use super::Host;
use super::control::SourceLoop;
use super::passes::MAX_LOOP_STATEMENTS;
use super::watchdog::STRETCH_STEPS;
use crate::Prim;
use crate::analysis::Facts;
use crate::host_ir::{Branch, BranchCause, Expr, Predictability, Step, WaitCause};
use crate::ir::{Block, Failure, LabelKind, Op, Parallel, Range, Sink, Stmt, Value};
use crate::spec::Location;

/// An element of a scatter counts as this many of a map, since the kernel's loop for it has no vectors. A guess.
const SCATTERED_ELEMENT_COST: u32 = 4;
/// On a CPU, so many elements of a `reduce` count as one. A launch would run it on one core too, with the same vectors.
const REDUCED_ELEMENTS_PER_COST: u32 = 8;
/// What a `reduce` is taken to run whose length comes from data. The host would wait for that in every iteration.
const ASSUMED_REDUCE_LENGTH: u32 = 1024;
/// The bounds of a range are followed through this many operations.
const MAX_BOUND_DEPTH: u32 = 6;

impl<'a> Host<'a> {
    /// Lowers a loop that the host would run.
    pub(super) fn lower_loop(&mut self, source: SourceLoop<'a>, dying: &[Value]) {
        let sequential = self.alternatives.sequential.get(&source.stmt.label);
        let Some(mut is_small) = self.is_small(source, sequential.is_some()) else {
            self.lower_host_loop(source, dying);
            return;
        };
        let stmt = source.stmt;
        self.finish_run();
        let mut dying = dying.to_vec();
        let mut source = source;
        if let Some(sequential @ Stmt { op: Op::Loop { init, .. }, .. }) = sequential {
            self.hand_over_arrays(source, init, &dying);
            source.init = init;
            dying.extend(init.iter().filter(|&&first| self.is_array(first)));
            is_small = is_small.binary(Prim::And, self.ends_before_watchdog(sequential));
        }
        let variables: Vec<Location> = source.init.iter().map(|&first| self.variable_like(first)).collect();
        let give_results = |host: &mut Self| {
            host.assign(&variables, &stmt.results);
            host.release(&stmt.results);
        };

        let earlier_specs = self.registry.specs.len();
        let stepwise = self.nested(|host| {
            host.lower_host_loop(source, &dying);
            give_results(host);
        });
        // A schedule that is pinned for a launch inside the loop must take effect at every size.
        let has_pin_inside = self.registry.specs[earlier_specs..].iter().any(|spec| self.is_pinned(&spec.name));
        if has_pin_inside && !self.is_pinned(&stmt.label.to_string()) {
            self.block.steps.extend(stepwise);
        } else {
            let whole = self.nested(|host| {
                match sequential {
                    Some(sequential) => host.launch_in_place(sequential, source),
                    None => _ = host.launch_storing(host.single_item_spec(stmt), &stmt.results),
                }
                give_results(host);
            });
            self.emit(Step::If(Branch {
                origin: stmt.origin.clone(),
                cause: BranchCause::SmallLoop,
                condition: is_small,
                then: whole,
                otherwise: stepwise,
            }));
        }
        self.define_all(&stmt.results, variables);
    }

    /// Gives each array that a loop starts with a reference of its own, and drops those of the `dying` ones.
    fn hand_over_arrays(&mut self, source: SourceLoop<'_>, receivers: &[Value], dying: &[Value]) {
        for (&first, &receiver) in source.init.iter().zip(receivers) {
            if self.is_array(first) {
                let array = self.array_in_memory(first);
                let reference = self.share(&array, array.shape.clone());
                self.define(receiver, Location::Memory(reference));
            }
        }
        let read_inside = source.body.free_values();
        self.release(&dying.iter().copied().filter(|value| !read_inside.contains(value)).collect::<Vec<_>>());
    }

    /// Launches the sequential form of a loop, whose arrays end where they start.
    fn launch_in_place(&mut self, sequential: &Stmt, source: SourceLoop<'_>) {
        let mut outputs = Vec::new();
        for (&first, &result) in source.init.iter().zip(&sequential.results) {
            outputs.push(if self.is_array(first) {
                let array = self.array_in_memory(first);
                let owned = self.own(array, result, &sequential.origin);
                self.define(first, owned.clone());
                owned
            } else {
                Location::Slot(self.registry.new_slot())
            });
        }
        let mut spec = self.single_item_spec(sequential);
        spec.stage_mut().outputs = outputs.clone();
        self.launch(spec);
        self.define_all(&sequential.results, outputs);
        // An assertion may have been written to guard what follows.
        if source.body.any(&|op| matches!(op, Op::Check { failure: Failure::Assertion(_), .. })) {
            self.wait(WaitCause::Check);
        }
    }

    fn is_pinned(&self, launch: &str) -> bool {
        self.pinned.contains(&launch)
    }

    /// The condition under which no watchdog would end the kernel of a loop.
    fn ends_before_watchdog(&self, stmt: &Stmt) -> Expr {
        if !self.machine.target.has_watchdog() {
            return Expr::Const(true.into());
        }
        let spec = self.single_item_spec(stmt);
        let work = Facts::of_spec(&spec).element_work(&spec);
        if work.predictability == Predictability::Unbounded {
            Expr::Const(false.into())
        } else {
            work.steps.lt(STRETCH_STEPS)
        }
    }

    /// The condition under which a loop is best run whole, unless it never is.
    fn is_small(&self, source: SourceLoop<'a>, is_in_place: bool) -> Option<Expr> {
        let most_elements = self.machine.small_loop_elements(is_in_place)?;
        if source.stmt.size() > MAX_LOOP_STATEMENTS {
            return None;
        }
        // The arrays of a kernel keep their sizes.
        for (member, &first) in source.init.iter().enumerate() {
            if self.state_sizes(source, member).iter().flatten().count() < self.shape(first).len() {
                return None;
            }
        }
        let is_small = Iteration::new(self, source.stmt, is_in_place).elements(source.body)?.lt(most_elements + 1);
        if is_small.as_integer() == Some(0) { None } else { Some(is_small) }
    }
}

/// Counts the elements of a typical iteration, if one work-item can run it and the host can tell beforehand.
struct Iteration<'h, 'a> {
    host: &'h Host<'a>,
    is_in_place: bool,
    /// The statement of the loop that gives each value or index.
    definitions: FxHashMap<Value, &'a Stmt>,
}

impl<'h, 'a> Iteration<'h, 'a> {
    fn new(host: &'h Host<'a>, stmt: &'a Stmt, is_in_place: bool) -> Self {
        let mut definitions = FxHashMap::default();
        if is_in_place {
            stmt.walk(&mut |inner| {
                definitions.extend(inner.results.iter().chain(inner.op.indices()).map(|&value| (value, inner)));
            });
        }
        Self { host, is_in_place, definitions }
    }

    fn elements(&self, block: &Block) -> Option<Expr> {
        let mut terms = Vec::new();
        for stmt in &block.stmts {
            terms.push(self.elements_of_statement(stmt)?);
        }
        Some(Expr::sum(terms))
    }

    fn elements_of_statement(&self, stmt: &Stmt) -> Option<Expr> {
        let mut blocks = Vec::new();
        for block in stmt.op.blocks() {
            blocks.push(self.elements(block)?);
        }
        let inside = Expr::sum(blocks);
        let over = |count: Expr| Some(count.times(inside.max(1u32)));
        let is_known = |value: &Value| self.host.known(*value).is_some();
        let gives_arrays = stmt.results.iter().any(|&result| self.host.is_array(result));
        // The arrays that a kernel makes have one size in all iterations.
        let has_known_size = |parallel: &Parallel| parallel.ranges.iter().all(|range| is_known(&range.end));

        match &stmt.op {
            Op::Parallel(_) if stmt.label.kind == LabelKind::Pipeline => None,
            Op::Parallel(parallel) => match parallel.sink {
                Sink::Map | Sink::Reduce(_) if gives_arrays || parallel.sink == Sink::Map => {
                    if parallel.ranges.iter().all(|range| is_known(&range.end)) {
                        over(self.count(stmt)?)
                    } else {
                        None
                    }
                }
                Sink::Reduce(_) if self.is_in_place && !parallel.stores() => {
                    let at_once = if self.host.machine.is_cpu { REDUCED_ELEMENTS_PER_COST } else { 1 };
                    over(self.count(stmt).unwrap_or(ASSUMED_REDUCE_LENGTH.into()).div_ceil(at_once))
                }
                Sink::Reduce(_) if has_known_size(parallel) => over(self.count(stmt)?),
                Sink::Scatter { .. } if self.is_in_place => over(self.count(stmt)?.times(SCATTERED_ELEMENT_COST)),
                _ => None,
            },
            // Each iteration of such a loop would have launches of its own.
            Op::Loop { body, .. } if self.is_in_place && body.any(&Op::is_scatter) => Some(inside),
            Op::Loop { range: Some(_), .. } if !gives_arrays => over(self.count(stmt)?),
            Op::Loop { body, .. } if self.is_in_place && !gives_arrays && !body.any(&Op::repeats) => Some(inside),
            Op::If { .. } if self.is_in_place || !gives_arrays => Some(inside),
            Op::Loop { .. } | Op::If { .. } | Op::Pays { .. } => None,
            Op::Reshape { dims, .. } if !dims.iter().all(is_known) => None,
            // Later code counts on the host stopping where sizes differ, as a work-item does not.
            Op::Check { failure, .. } if !self.is_in_place || matches!(failure, Failure::Sizes { .. }) => None,
            _ => Some(inside),
        }
    }

    /// How often a loop or a parallel operation runs its body.
    fn count(&self, stmt: &Stmt) -> Option<Expr> {
        let length = |range: &Range| {
            Some(
                self.typical(range.start, MAX_BOUND_DEPTH)?
                    .binary(Prim::Span, self.typical(range.end, MAX_BOUND_DEPTH)?),
            )
        };
        stmt.op.ranges().iter().map(length).collect::<Option<Vec<_>>>().map(Expr::product)
    }

    /// A bound of a range, with each index around it in the middle of its own.
    fn typical(&self, value: Value, depth: u32) -> Option<Expr> {
        use Prim::{Add, Max, Min, Mul, Neg, Select, Shr, Span, Sub};
        if let Some(known) = self.host.known(value) {
            return Some(known);
        }
        let stmt = self.definitions.get(&value).filter(|_| depth > 0)?;
        let typical = |value| self.typical(value, depth - 1);
        match &stmt.op {
            Op::Prim(Select, args) => Some(typical(args[1])?.max(typical(args[2])?)),
            Op::Prim(prim @ (Add | Sub | Neg | Mul | Shr | Min | Max | Span), args) => {
                Some(Expr::prim(*prim, args.iter().map(|&arg| typical(arg)).collect::<Option<_>>()?))
            }
            op => {
                let range = op.ranges()[op.indices().iter().position(|&index| index == value)?];
                Some(typical(range.start)?.plus(typical(range.end)?).div(2u32))
            }
        }
    }
}
