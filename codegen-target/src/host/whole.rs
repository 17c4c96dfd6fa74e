//! Runs a whole host loop in one work-item of a CPU when a turn is less work than a launch.

use super::{Host, Lowered};
use crate::Prim;
use crate::host_ir::{Branch, BranchCause, Expr, Step};
use crate::ir::{Block, Op, Range, Sink, Stmt, Value};
use crate::spec::Location;

/// A turn of up to this many elements takes about as long as a launch does.
const SMALL_TURN: u32 = 4096;
const MOST_STATEMENTS: usize = 400;
/// The name of such a launch. It is left out of the numbering, which is the same for every target.
pub(super) const WHOLE_LOOP: &str = "loop";

impl<'a> Host<'a> {
    /// The elements that one run of a block visits, if a work-item can run it and the host knows them.
    fn visits(&self, block: &Block) -> Option<Expr> {
        let known = |value: Value| self.bindings.contains_key(&value).then(|| self.known(value)).flatten();
        let count = |range: &Range| Some(known(range.start)?.binary(Prim::Span, known(range.end)?));
        let visits = |stmt: &Stmt| {
            let inner = Expr::sum(stmt.op.blocks().map(|block| self.visits(block)).collect::<Option<Vec<_>>>()?);
            let has_arrays = stmt.results.iter().any(|&result| self.function.type_of(result).is_array());
            let ranges: &[Range] = match &stmt.op {
                Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Reduce(_)) => &parallel.ranges,
                Op::Loop { range: Some(range), .. } if !has_arrays => std::slice::from_ref(range),
                Op::If { .. } if !has_arrays => return Some(inner),
                Op::Reshape { dims, .. } => return dims.iter().all(|&size| known(size).is_some()).then_some(inner),
                // Later code may count on the host stopping at a check, as a work-item does not.
                Op::Parallel(_) | Op::Loop { .. } | Op::If { .. } | Op::Check { .. } => return None,
                _ => return Some(inner),
            };
            Some(Expr::product(ranges.iter().map(count).collect::<Option<Vec<_>>>()?).times(inner.max(1u32)))
        };
        Some(Expr::sum(block.stmts.iter().map(visits).collect::<Option<Vec<_>>>()?))
    }

    /// When a loop is small enough to run whole. Its arrays must keep their sizes.
    fn is_small(&self, stmt: &Stmt, init: &[Value], body: &Block) -> Option<Expr> {
        let mut statements = 0;
        stmt.walk(&mut |_| statements += 1);
        let keeps_sizes = |at: usize| {
            self.state_sizes(init, body, at).iter().filter(|size| size.is_some()).count() == self.shape(init[at]).len()
        };
        let is_plain = self.machine.is_cpu
            && self.machine.int64
            && statements <= MOST_STATEMENTS
            && (0..init.len()).all(keeps_sizes);
        let is_small = self.visits(body).filter(|_| is_plain && !self.has_pins)?.lt(SMALL_TURN + 1);
        (is_small.as_integer() != Some(0)).then_some(is_small)
    }

    pub(super) fn any_loop(
        &mut self,
        stmt: &'a Stmt,
        range: Option<Range>,
        init: &[Value],
        body: &'a Block,
        dying: &[Value],
    ) -> Lowered {
        let Some(is_small) = self.is_small(stmt, init, body) else {
            return self.repeat(stmt, range, init, body, dying);
        };
        let variable = |(&result, &first): (&Value, &Value)| {
            let sizes: Vec<_> = self.shape(first).into_iter().map(Some).collect();
            self.variable(result, false, &sizes)
        };
        let variables: Vec<Location> = stmt.results.iter().zip(init).map(variable).collect();
        let finish = |host: &mut Self| {
            host.assign(&stmt.results, &variables)?;
            host.release(&stmt.results);
            Ok(())
        };
        let whole = self.nested(|host| {
            host.sequential_as(WHOLE_LOOP, stmt)?;
            finish(host)
        })?;
        let stepwise = self.nested(|host| {
            host.repeat(stmt, range, init, body, dying)?;
            finish(host)
        })?;
        self.steps.push(Step::If(Branch {
            origin: stmt.origin.clone(),
            cause: BranchCause::SmallLoop,
            condition: is_small,
            then: whole,
            otherwise: stepwise,
        }));
        stmt.results.iter().zip(variables).for_each(|(&result, variable)| self.define(result, variable));
        Ok(())
    }
}
