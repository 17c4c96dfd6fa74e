//! Runs a whole loop of launches in one work-item, when an iteration is less work than a launch.
//!
//! The sizes are known only at the call, so the host program has both forms:
//!
//! ```text
//! if the elements of one iteration are few { launch loop1 } else { loop { launch map1; launch reduce1; … } }
//! ```
//!
//! The one kernel takes all that the loop's launches take, and so may be past a limit of the device that none of them
//! is. That is found only when its code is made, and the call then [takes the other form](Branch::is_shortcut).

use super::Host;
use super::control::SourceLoop;
use crate::Prim;
use crate::host_ir::{Branch, BranchCause, Expr, Step};
use crate::ir::{Block, Op, Range, Sink, Stmt, Value};
use crate::spec::Location;

/// A longer loop would make a kernel that takes longer to build than its launches take.
const MAX_STATEMENTS: usize = 400;

impl<'a> Host<'a> {
    /// Lowers a loop that the host would run.
    pub(super) fn lower_loop(&mut self, source: SourceLoop<'a>, dying: &[Value]) {
        let Some(is_small) = self.is_small(source) else {
            self.lower_host_loop(source, dying);
            return;
        };
        let stmt = source.stmt;
        self.finish_run();
        let variables: Vec<Location> = source.init.iter().map(|&first| self.variable_like(first)).collect();
        let give_results = |host: &mut Self| {
            host.assign(&variables, &stmt.results);
            host.release(&stmt.results);
        };

        let earlier_specs = self.registry.specs.len();
        let stepwise = self.nested(|host| {
            host.lower_host_loop(source, dying);
            give_results(host);
        });
        // A schedule that is pinned for a launch inside the loop must take effect at every size.
        let has_pin_inside = self.registry.specs[earlier_specs..].iter().any(|spec| self.is_pinned(&spec.name));
        if has_pin_inside && !self.is_pinned(&stmt.label.to_string()) {
            self.block.steps.extend(stepwise);
        } else {
            let whole = self.nested(|host| {
                host.launch_storing(host.single_item_spec(stmt), &stmt.results);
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

    fn is_pinned(&self, launch: &str) -> bool {
        self.pinned.contains(&launch)
    }

    /// The condition under which a loop is best run whole, unless it never is.
    fn is_small(&self, source: SourceLoop<'_>) -> Option<Expr> {
        let most_elements = self.machine.small_loop_elements()?;
        let mut statements = 0;
        source.stmt.walk(&mut |_| statements += 1);
        if statements > MAX_STATEMENTS {
            return None;
        }
        // The arrays of a kernel keep their sizes.
        for (member, &first) in source.init.iter().enumerate() {
            if self.state_sizes(source, member).iter().flatten().count() < self.shape(first).len() {
                return None;
            }
        }
        let is_small = self.elements_of_block(source.body)?.lt(most_elements + 1);
        if is_small.as_integer() == Some(0) { None } else { Some(is_small) }
    }

    /// The elements that a block visits, if one work-item can run it and the host knows their number beforehand.
    fn elements_of_block(&self, block: &Block) -> Option<Expr> {
        let mut terms = Vec::new();
        for stmt in &block.stmts {
            terms.push(self.elements_of_statement(stmt)?);
        }
        Some(Expr::sum(terms))
    }

    fn elements_of_statement(&self, stmt: &Stmt) -> Option<Expr> {
        let mut blocks = Vec::new();
        for block in stmt.op.blocks() {
            blocks.push(self.elements_of_block(block)?);
        }
        let inside = Expr::sum(blocks);

        let gives_arrays = stmt.results.iter().any(|&result| self.is_array(result));
        let ranges: &[Range] = match &stmt.op {
            Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Reduce(_)) => &parallel.ranges,
            Op::Loop { range: Some(range), .. } if !gives_arrays => std::slice::from_ref(range),
            Op::If { .. } if !gives_arrays => return Some(inside),
            Op::Parallel(_) | Op::Loop { .. } | Op::If { .. } => return None,
            Op::Reshape { dims, .. } if dims.iter().any(|&size| self.known(size).is_none()) => return None,
            // Later code may count on the host stopping at a check, as a work-item does not.
            Op::Check { .. } => return None,
            _ => return Some(inside),
        };
        let mut counts = Vec::new();
        for range in ranges {
            counts.push(self.known(range.start)?.binary(Prim::Span, self.known(range.end)?));
        }
        Some(Expr::product(counts).times(inside.max(1u32)))
    }
}
