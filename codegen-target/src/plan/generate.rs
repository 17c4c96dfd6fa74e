//! Takes a kernel spec through analysis, scheduling and lowering.

use std::sync::Arc;

use cltailor_clinfo::Target;

use crate::Prim;
use crate::analysis::{Facts, IndexRanges, Structure};
use crate::host_ir::{Code, Step, Variables};
use crate::ir::{Function, with_deep_stack};
use crate::lower::{self, Helpers, Request};
use crate::machine::Machine;
use crate::schedule::{Generality, Neighbour, Problem, ScheduledVariant, Table, TunedTable, Variants};
use crate::spec::KernelSpec;

/// What all launches of a plan are generated from.
pub(super) struct Context {
    pub target: Target,
    pub fast_math: bool,
    pub helpers: Arc<[Function]>,
    /// Those of the host program.
    pub variables: Variables,
}

/// What the variants of one launch are generated from.
pub(super) struct Generator {
    pub context: Arc<Context>,
    pub spec: KernelSpec,
    pub pinned: Option<Table>,
    pub tuned: Vec<TunedTable>,
    /// On a target with no 64-bit integers, the fault of a call whose indices do not fit.
    pub too_large_site: Option<u32>,
}

impl Generator {
    /// Analyses the spec for one question. The analyses borrow from it, so they are not kept for the next.
    fn with_problem<T>(&self, ask: impl FnOnce(Problem<'_>) -> T) -> T {
        with_deep_stack(|| {
            let machine = Machine::new(&self.context.target, self.context.fast_math);
            let facts = Facts::of_spec(&self.spec);
            // Under a watchdog even a range that is awkward to share out must not be left to one work-item.
            let structure = Structure::of(&self.spec, &facts, machine.target.has_watchdog());
            ask(Problem { spec: &self.spec, facts: &facts, structure: &structure, machine: &machine })
        })
    }

    pub fn variants(&self) -> Variants {
        self.with_problem(|problem| problem.variants(self.pinned.as_ref(), &self.tuned))
    }

    pub fn neighbours(&self, table: &Table) -> Vec<Neighbour> {
        self.with_problem(|problem| problem.neighbours(table))
    }

    pub fn reads_status(&self) -> bool {
        self.with_problem(|problem| problem.reads_status())
    }

    /// The code of a variant, or the limit of the target that it is past.
    pub fn code(&self, variant: &ScheduledVariant) -> Result<Code, String> {
        let mut code = self.with_problem(|problem| self.lower(problem, variant))?;
        // No variant follows the last resort, so a call that fails its guards is at fault.
        if let Some(site) = self.too_large_site
            && variant.generality == Generality::LastResort
            && let Some(ok) = variant.guards.iter().map(|it| it.condition.clone()).reduce(|a, b| a.binary(Prim::And, b))
        {
            code.steps.insert(0, Step::Check { ok, site, details: [0u32.into(), 0u32.into()] });
        }
        Ok(code)
    }

    fn lower(&self, problem: Problem<'_>, variant: &ScheduledVariant) -> Result<Code, String> {
        let ScheduledVariant { ref schedule, index_width, generality, .. } = *variant;
        let is_last_resort = generality == Generality::LastResort;
        let portable = problem.machine.portable();
        let machine = if is_last_resort { &portable } else { problem.machine };
        lower::lower(Request {
            problem: Problem { machine, ..problem },
            helpers: &Helpers::new(&self.context.helpers, machine),
            schedule,
            assumptions: &problem.assumptions(schedule, index_width, generality),
            index_ranges: &IndexRanges::of_spec(problem.spec, problem.facts, index_width),
            index_width,
            is_last_resort,
            variables: self.context.variables,
        })
    }
}
