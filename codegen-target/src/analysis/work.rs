//! How much work a body is, as an expression that the host evaluates at each call.

use super::Facts;
use crate::host_ir::{Expr, Predictability, Work};
use crate::ir::{Block, Op, Range, Stmt};
use crate::spec::KernelSpec;

/// What a loop is taken to run whose length the host does not know. It is large, so that a work-item is given only a
/// few elements that have one.
const UNKNOWN_TRIPS: u32 = 1 << 12;
/// The operations of a built-in such as `exp`.
const APPROXIMATE_STEPS: u32 = 16;
/// Blocks nested deeper than this count as a loop of unknown length, which keeps the expression shallow.
const DEEPEST: u32 = 12;

impl Facts<'_> {
    /// The work of running these statements once.
    pub fn work<'s>(&self, stmts: impl IntoIterator<Item = &'s Stmt>) -> Work {
        let mut count = Count { facts: self, predictability: Predictability::Steady, depth: 0 };
        let steps = Expr::sum(stmts.into_iter().map(|stmt| count.statement(stmt)));
        Work { steps, predictability: count.predictability }
    }

    /// The work of one element of a spec, with one use of its sink's operator. It is at least one step.
    pub fn element_work(&self, spec: &KernelSpec) -> Work {
        let operator = spec.stage().sink.combiner().into_iter().flat_map(|combiner| &combiner.block.stmts);
        let work = self.work(spec.stage().body.iter().chain(operator));
        Work { steps: work.steps.plus(1u32), ..work }
    }
}

struct Count<'a> {
    facts: &'a Facts<'a>,
    predictability: Predictability,
    depth: u32,
}

impl Count<'_> {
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

    fn block(&mut self, block: &Block) -> Expr {
        if self.depth == DEEPEST {
            return self.unknown_trips();
        }
        self.depth += 1;
        let steps = Expr::sum(block.stmts.iter().map(|stmt| self.statement(stmt)));
        self.depth -= 1;
        steps
    }

    fn statement(&mut self, stmt: &Stmt) -> Expr {
        let inside = Expr::sum(stmt.op.blocks().map(|block| self.block(block))).plus(1u32);
        match &stmt.op {
            Op::Const(_) => 0u32.into(),
            Op::Prim(prim, _) if prim.is_approximate() => APPROXIMATE_STEPS.into(),
            Op::Sample { coordinates, .. } => (4u32 << coordinates.len()).into(),
            Op::Call { .. } => self.unknown_trips().times(4u32),
            Op::If { .. } => {
                let is_loop = |op: &Op| matches!(op, Op::Loop { .. } | Op::Parallel(_));
                if stmt.op.blocks().any(|side| side.any(&is_loop)) {
                    self.weaken(Predictability::Bounded);
                }
                inside
            }
            Op::Loop { range: None, .. } => self.unknown_trips().times(inside),
            Op::Loop { range: Some(range), body, .. } => {
                if body.has_exit() {
                    self.weaken(Predictability::Bounded);
                }
                self.trips(*range).times(inside)
            }
            Op::Parallel(parallel) => {
                Expr::product(parallel.ranges.iter().map(|&range| self.trips(range))).times(inside)
            }
            _ => inside,
        }
    }
}
