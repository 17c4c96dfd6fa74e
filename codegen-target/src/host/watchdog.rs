//! Launches the forms of long statements that a device's watchdog would not end.
//!
//! The runtime can cut a launch between its groups, which does not help where one work-item has too much to do. The
//! passes `resumable` and `unfuse` prepare other forms of such statements, and this file steers them.

use rustc_hash::FxHashSet;

use super::Host;
use super::control::SourceLoop;
use super::passes::{Resumable, Unfused};
use crate::analysis::Facts;
use crate::host_ir::{Branch, BranchCause, Expr, Loop, Predictability, Step, WaitCause};
use crate::ir::{Range, Stmt, Value};
use crate::schedule::is_worth_splitting;
use crate::spec::{KernelSpec, Location, Stage};
use crate::{Prim, Scalar};

/// The steps of one launch of a resumable loop.
pub(super) const STRETCH_STEPS: u32 = 1 << 18;
/// The fewest iterations of one such launch, if each has a loop of unknown length. Most of those are short.
const MIN_UNBOUNDED_ITERATIONS: u32 = 64;

impl<'a> Host<'a> {
    pub(super) fn has_resumable_loop(&self, stmt: &Stmt) -> bool {
        let resumable = &self.alternatives.resumable;
        let mut found = false;
        if !resumable.is_empty() {
            stmt.walk(&mut |inner| found |= resumable.contains_key(&inner.label));
        }
        found
    }

    /// Runs a sequential loop a stretch of iterations at a time. The host waits only between two stretches.
    ///
    /// ```text
    /// from = start
    /// loop {
    ///     to = from + min(end - from, length)
    ///     launch the stretch from..to
    ///     if to >= end { break }
    ///     wait; if it broke { break }
    ///     carried = its state; from = to
    /// }
    /// ```
    pub(super) fn lower_in_stretches(&mut self, source: SourceLoop<'a>, resumable: &Resumable) {
        let stmt = source.stmt;
        self.fetch_sizes(stmt);
        let bounds = match source.range {
            Some(range) => self.fetch_to_steer(&[range.start, range.end], WaitCause::Bound),
            None => vec![0u32.into(), i64::MAX.into()],
        };
        let (start, end) = (&bounds[0], &bounds[1]);
        let carried = self.start_state(resumable, source.init);
        let length = self.stretch_length(source);

        let [is_first, from, to] = std::array::from_fn(|_| self.registry.variables.new_scalar());
        self.emit(Step::Let(is_first, Expr::Const(true.into())));
        self.emit(Step::Let(from, start.clone()));
        self.define(resumable.is_first, Location::Host(Expr::Scalar(is_first)));
        self.define(resumable.range.start, Location::Host(Expr::Scalar(from)));
        self.define(resumable.range.end, Location::Host(Expr::Scalar(to)));

        let mut outputs = Vec::new();
        let body = self.nested(|host| {
            let count = Expr::Scalar(from).binary(Prim::Span, end).min(length);
            host.emit(Step::Let(to, Expr::Scalar(from).binary(Prim::Add, count)));
            outputs = host.launch_stretch(stmt, resumable);
            host.emit(Step::break_if(Expr::Scalar(to).ge(end)));

            // The last stretch leaves before this wait, so the wait says nothing of the code after the loop.
            let may_have_failed = host.may_have_failed;
            host.wait(WaitCause::Watchdog);
            host.may_have_failed = may_have_failed;
            if let Some(broke) = resumable.broke {
                let broke = host.fetch(broke, WaitCause::Watchdog);
                host.emit(Step::break_if(broke));
            }
            host.assign(&carried, &stmt.results);
            host.emit(Step::Let(is_first, Expr::Const(false.into())));
            // A loop with no index counts each stretch from zero, so that the count always fits.
            if source.range.is_some() {
                host.emit(Step::Let(from, Expr::Scalar(to)));
            }
        });
        self.emit(Step::Loop(Loop { origin: stmt.origin.clone(), counter: None, body }));
        self.define_all(&stmt.results, outputs);
        self.release(&resumable.carried);
    }

    /// The iterations of one launch.
    fn stretch_length(&mut self, source: SourceLoop<'_>) -> Expr {
        let spec = self.single_item_spec(source.stmt);
        let body = spec.stage().body[0].op.blocks().next().expect("a loop has a body");
        let work = Facts::of_spec(&spec).work(&body.stmts);
        let fewest = if work.predictability == Predictability::Unbounded { MIN_UNBOUNDED_ITERATIONS } else { 1 };
        // Each launch copies the arrays of the state, which must not take longer than its iterations do.
        let copied = Expr::sum(source.init.iter().map(|&value| Expr::product(self.shape(value))));
        self.evaluate_once(copied.max(STRETCH_STEPS).div(work.steps.plus(1u32)).max(fewest))
    }

    /// Ends the run, and makes the variables that carry the state from one stretch to the next.
    fn start_state(&mut self, resumable: &Resumable, init: &[Value]) -> Vec<Location> {
        let variables: Vec<Location> = init.iter().map(|&first| self.variable_like(first)).collect();
        let mut array_variables = Vec::new();
        let mut arrays = Vec::new();
        for (variable, &first) in variables.iter().zip(init) {
            if let Location::Host(Expr::Scalar(id)) = variable {
                // The first stretch takes a scalar from where it is, which spares a wait.
                let unused = Scalar::from_bits(self.function.type_of(first).scalar, 0);
                self.emit(Step::Let(*id, Expr::Const(unused)));
            } else {
                array_variables.push(variable.clone());
                arrays.push(first);
            }
        }
        self.assign(&array_variables, &arrays);
        self.define_all(&resumable.carried, variables.clone());
        variables
    }

    /// Gives where the kernel leaves the loop's state.
    fn launch_stretch(&mut self, source: &Stmt, resumable: &Resumable) -> Vec<Location> {
        let stmts = &resumable.stmts;
        let own: FxHashSet<Value> = stmts.iter().flat_map(|stmt| &stmt.results).copied().collect();
        let reads: Vec<Value> = stmts.iter().flat_map(Stmt::inputs).filter(|value| !own.contains(value)).collect();
        let results = &stmts.last().expect("they end with the loop").results;
        let spec = self.spec_of(source, &reads, Stage::single_item(stmts.clone(), results.clone()));
        self.launch_storing(spec, results)
    }

    /// Launches the spec of a parallel operation or, at sizes where its elements would be long, its two halves.
    pub(super) fn launch_or_unfuse(&mut self, stmt: &Stmt, spec: KernelSpec) {
        let unfused = self.alternatives.unfused.get(&stmt.label);
        let Some((unfused, sizes)) = unfused.and_then(|unfused| Some((unfused, Sizes::of(&spec, stmt)?))) else {
            self.launch(spec);
            return;
        };
        let outputs = spec.stage().outputs.clone();
        let whole = self.nested(|host| host.launch(spec));
        let halves = self.nested(|host| host.launch_halves(unfused, sizes.counts, outputs));
        self.emit(Step::If(Branch {
            origin: stmt.origin.clone(),
            cause: BranchCause::Watchdog,
            condition: sizes.is_long,
            then: halves,
            otherwise: whole,
        }));
    }

    fn launch_halves(&mut self, unfused: &Unfused, counts: Vec<Expr>, outputs: Vec<Location>) {
        let Unfused { producer, consumer } = unfused;
        let map = producer.op.as_parallel().expect("the producer is a map");
        for (range, count) in map.ranges.iter().zip(counts) {
            let count = self.evaluate_once(count);
            self.define(range.start, Location::Host(0u32.into()));
            self.define(range.end, Location::Host(count));
        }
        self.launch_storing(self.parallel_spec(producer, map), &producer.results);

        let operation = consumer.op.as_parallel().expect("the consumer is the original operation");
        let mut spec = self.parallel_spec(consumer, operation);
        spec.stage_mut().outputs = outputs;
        self.launch(spec);
        self.release(&producer.results);
    }
}

/// What the host knows of an operation that has reductions in its body.
struct Sizes {
    /// The length of each of its ranges.
    counts: Vec<Expr>,
    /// Whether an element is too long for one work-item.
    is_long: Expr,
}

impl Sizes {
    /// `None` if the host cannot tell, or if no element is ever long.
    fn of(spec: &KernelSpec, stmt: &Stmt) -> Option<Self> {
        let facts = Facts::of_spec(spec);
        let counts_of = |ranges: &[Range]| ranges.iter().map(|&range| facts.count(range)).collect::<Option<Vec<_>>>();
        let operation = stmt.op.as_parallel()?;
        let counts = counts_of(&operation.ranges)?;

        let reductions: Vec<Stmt> = operation.body.stmts.iter().filter(|inner| inner.op.is_reduce()).cloned().collect();
        let mut longest = Expr::from(0u32);
        for reduction in &reductions {
            longest = longest.max(Expr::product(counts_of(&reduction.op.as_parallel()?.ranges)?));
        }
        let steps = facts.work(&reductions).steps;
        let is_long = is_worth_splitting(&Expr::product(&counts), &longest, &steps)?;
        Some(Self { counts, is_long })
    }
}
