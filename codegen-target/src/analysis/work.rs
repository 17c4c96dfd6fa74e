//! How much work a body is, as an expression that the host evaluates at each call.

use super::Facts;
use super::cost::{Cost, Meter};
use crate::host_ir::{Expr, Predictability, Work};
use crate::ir::{Op, Range, Stmt};
use crate::spec::KernelSpec;

/// What a loop is taken to run whose length the host does not know. It is large, so that a work-item is given only a
/// few elements that have one.
const UNKNOWN_TRIPS: u32 = 1 << 12;
/// A helper is taken to hold such a loop, of this many steps.
const HELPER_LOOP_STEPS: u32 = 4;
/// The host evaluates expressions by recursion, so blocks nested deeper than this count as a loop of unknown length.
const MAX_NESTING: u32 = 12;

impl Facts<'_> {
    /// The work of running these statements once.
    pub fn work<'s>(&self, stmts: impl IntoIterator<Item = &'s Stmt>) -> Work {
        let mut meter = WorkMeter { facts: self, predictability: Predictability::Steady };
        let steps = meter.measure(stmts).steps;
        Work { steps, predictability: meter.predictability }
    }

    /// The work of one element of a spec, with one use of its sink's operator. It is at least one step.
    pub fn element_work(&self, spec: &KernelSpec) -> Work {
        let operator = spec.stage().sink.combiner().into_iter().flat_map(|combiner| &combiner.block.stmts);
        let work = self.work(spec.stage().body.iter().chain(operator));
        Work { steps: work.steps.plus(1u32), ..work }
    }
}

struct WorkMeter<'a> {
    facts: &'a Facts<'a>,
    predictability: Predictability,
}

struct Amount {
    steps: Expr,
    has_loop: bool,
    /// The levels of blocks that `steps` spells out.
    nesting: u32,
}

impl WorkMeter<'_> {
    fn weaken(&mut self, to: Predictability) {
        self.predictability = self.predictability.max(to);
    }

    fn unknown_trips(&mut self) -> Expr {
        self.weaken(Predictability::Unbounded);
        UNKNOWN_TRIPS.into()
    }

    fn trips(&mut self, range: Range) -> Expr {
        self.facts.count(range).unwrap_or_else(|| self.unknown_trips())
    }
}

impl Meter for WorkMeter<'_> {
    type Amount = Amount;

    fn sum(parts: impl Iterator<Item = Amount>) -> Amount {
        let mut steps = Vec::new();
        let mut has_loop = false;
        let mut nesting = 0;
        for part in parts {
            steps.push(part.steps);
            has_loop |= part.has_loop;
            nesting = nesting.max(part.nesting);
        }
        Amount { steps: Expr::sum(steps), has_loop, nesting }
    }

    fn statement(&mut self, stmt: &Stmt, own: Cost, mut inside: Amount) -> Amount {
        if inside.nesting == MAX_NESTING {
            inside = Amount { steps: self.unknown_trips(), nesting: 0, ..inside };
        }
        let once = inside.steps.plus(own.time);
        let steps = match &stmt.op {
            Op::Call { .. } => self.unknown_trips().times(HELPER_LOOP_STEPS),
            Op::If { .. } if inside.has_loop => {
                self.weaken(Predictability::Bounded);
                once
            }
            Op::Loop { range: None, .. } => self.unknown_trips().times(once),
            Op::Loop { range: Some(range), body, .. } => {
                if body.has_exit() {
                    self.weaken(Predictability::Bounded);
                }
                self.trips(*range).times(once)
            }
            Op::Parallel(parallel) => Expr::product(parallel.ranges.iter().map(|&range| self.trips(range))).times(once),
            _ => once,
        };
        // A constant is shallow however deep its blocks were.
        let nesting = if steps.as_constant().is_some() { 0 } else { inside.nesting + 1 };
        Amount { steps, has_loop: inside.has_loop || stmt.op.repeats(), nesting }
    }
}
