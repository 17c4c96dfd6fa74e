//! Takes a kernel spec through analysis, scheduling and lowering.

use std::sync::Arc;

use cltailor_clinfo::Target;

use super::launch::{Choices, PassedOver, Variant};
use crate::Prim;
use crate::analysis::{Facts, IndexRanges, IndexWidth, Structure};
use crate::host_ir::{Expr, Step, Variables};
use crate::ir::{Function, with_deep_stack};
use crate::lower::{self, Helpers, Lowered, Request};
use crate::machine::Machine;
use crate::schedule::{Choice, Generality, Problem, Table};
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
    pub tuned: Vec<Choice>,
    /// On a target with no 64-bit integers, the fault of a call whose indices do not fit.
    pub too_large_site: Option<u32>,
}

impl Generator {
    pub fn choices(&self) -> Choices {
        with_deep_stack(|| {
            let machine = &Machine::new(&self.context.target, self.context.fast_math);
            let facts = Facts::of_spec(&self.spec);
            // Under a watchdog even a range that is awkward to share out must not be left to one work-item.
            let structure = Structure::of(&self.spec, &facts, machine.target.has_watchdog());
            let problem = Problem { spec: &self.spec, facts: &facts, structure: &structure, machine };
            let helpers = Helpers::new(&self.context.helpers, machine);
            let mut variants = Variants { generator: self, problem, helpers: &helpers, found: Choices::default() };
            variants.add_every();
            let mut found = variants.found;
            let codes = found.variants.iter().filter_map(|variant| variant.code().ok());
            found.reads_status = codes.flat_map(|code| &code.kernels).any(|kernel| kernel.reads_status);
            found
        })
    }
}

fn is_impossible(guards: &[Expr]) -> bool {
    guards.iter().any(|guard| guard.as_integer() == Some(0))
}

/// The variants of a launch, as they are added.
struct Variants<'a> {
    generator: &'a Generator,
    problem: Problem<'a>,
    helpers: &'a Helpers<'a>,
    found: Choices,
}

impl Variants<'_> {
    fn add_every(&mut self) {
        let problem = self.problem;
        let machine = problem.machine;
        let index_width = IndexWidth::narrow(machine.int64);
        let narrow = IndexRanges::of_spec(problem.spec, problem.facts, index_width);
        let wide = IndexRanges::of_spec(problem.spec, problem.facts, IndexWidth::Full64);
        let pinned =
            self.generator.pinned.iter().map(|table| Choice::new("pinned", table.clone(), "it was pinned by hand"));
        self.add_all(pinned, &narrow, index_width);
        self.add_all(self.generator.tuned.iter().cloned(), &narrow, index_width);
        let mut notes = Vec::new();
        let choices = problem.with_split_twins(problem.choices(&mut notes), &narrow);
        self.found.passed_over.extend(notes.into_iter().map(|reason| PassedOver { name: "images".into(), reason }));
        self.add_all(choices.iter().cloned(), &narrow, index_width);
        let (last, last_width) = if machine.int64 { (&wide, IndexWidth::Full64) } else { (&narrow, index_width) };
        if machine.int64 && narrow.guard.as_ref().is_none_or(|guard| guard.as_integer() != Some(1)) {
            let why = "an index may not fit 32 bits";
            let widen = |choice: Choice| Choice { name: format!("{}, wide", choice.name), why: why.into(), ..choice };
            self.add_all(choices.into_iter().filter(|choice| choice.scales).map(widen), &wide, IndexWidth::Full64);
        }
        let table = problem.last_resort();
        let table = if problem.check(&table, last).is_ok() { table } else { Table { split: false, ..table } };
        if machine.group > machine.lane_width && machine.lane_width > 1 {
            let table = problem.in_groups_of(machine.lane_width, &table);
            let choice = Choice::new("small groups", table, "the driver may allow this kernel only small groups");
            self.add_all([choice].into_iter(), last, last_width);
        }
        let choice = Choice::new("portable", table, "it runs on any device, with any arguments");
        if let Err(excess) = self.add(&choice, last, last_width, true) {
            self.push(&choice, Vec::new(), Err(excess));
        }
    }

    /// Adds a variant, and says whether it takes every call whose indices fit.
    fn add(
        &mut self,
        choice: &Choice,
        index_ranges: &IndexRanges,
        index_width: IndexWidth,
        is_last_resort: bool,
    ) -> Result<bool, String> {
        let problem = self.problem;
        let mut guards = [choice.guards.clone(), problem.check(&choice.table, index_ranges)?].concat();
        if !is_last_resort {
            guards.extend(problem.watchdog_guard(&choice.table, index_ranges));
        }
        if is_impossible(&guards) || (is_impossible(index_ranges.guard.as_slice()) && !is_last_resort) {
            return Ok(false);
        }
        let is_unguarded = guards.iter().all(|guard| guard.as_integer() == Some(1)) && !choice.table.aligned;
        let portable = problem.machine.portable();
        let machine = if is_last_resort { &portable } else { problem.machine };
        let schedule = problem.schedule_of_stored(&choice.table)?;
        let generality = if is_last_resort { Generality::LastResort } else { Generality::Usual };
        let assumptions = problem.assumptions(&schedule, index_width, generality);
        let request = Request {
            schedule: &schedule,
            assumptions: &assumptions,
            problem: Problem { machine, ..problem },
            helpers: self.helpers,
            table: &choice.table,
            index_ranges,
            index_width,
            takes_any_offset: false,
            is_last_resort,
            variables: self.generator.context.variables,
        };
        let Lowered { mut code, guards: mut assumed } = lower::lower(request)?;
        assumed.extend(problem.limits(&schedule, index_width).into_iter().map(|guard| guard.condition));
        assumed.extend(assumptions.guards().into_iter().map(|guard| guard.condition));
        if is_last_resort {
            let ok = guards.into_iter().chain(assumed).reduce(|all, guard| all.binary(Prim::And, guard));
            if let (Some(ok), Some(site)) = (ok, self.generator.too_large_site) {
                code.steps.insert(0, Step::Check { ok, site, details: [0u32.into(), 0u32.into()] });
            }
            self.push(choice, Vec::new(), Ok(code));
            return Ok(true);
        }
        if is_impossible(&assumed) {
            return Ok(false);
        }
        let needs_alignment = assumed.iter().any(Expr::uses_offset);
        self.push(choice, [guards.clone(), assumed].concat(), Ok(code));

        // Were a view that is not aligned to fall to another table, its floats would be grouped differently.
        if choice.table.aligned && needs_alignment && problem.regroups_floats() {
            let name = format!("{}, at any offset", choice.name);
            let why = "a float sum's bits must not depend on where a view starts".into();
            let assumptions = &problem.assumptions(&schedule, index_width, Generality::AnyOffset);
            let twin = lower::lower(Request { takes_any_offset: true, assumptions, ..request })?;
            guards.extend(assumptions.guards().into_iter().map(|guard| guard.condition));
            self.push(&Choice { name, why, ..choice.clone() }, [guards, twin.guards].concat(), Ok(twin.code));
        }
        Ok(is_unguarded)
    }

    fn push(&mut self, choice: &Choice, mut guards: Vec<Expr>, code: Result<crate::host_ir::Code, String>) {
        guards.retain(|guard| guard.as_integer() != Some(1));
        self.found.variants.push(Variant {
            name: choice.name.clone(),
            table: choice.table.clone(),
            reason: choice.why.clone(),
            guards,
            uses_images: choice.table.images,
            code: code.into(),
        });
    }

    /// Adds each legal choice, up to one that takes every call.
    fn add_all(&mut self, choices: impl Iterator<Item = Choice>, index_ranges: &IndexRanges, index_width: IndexWidth) {
        let mut is_complete = false;
        for choice in choices {
            if is_complete && !choice.is_spare {
                continue;
            }
            match self.add(&choice, index_ranges, index_width, false) {
                Ok(takes_all) => is_complete |= takes_all,
                Err(reason) if index_width != IndexWidth::Full64 => {
                    self.found.passed_over.push(PassedOver { name: choice.name, reason })
                }
                Err(_) => {}
            }
        }
    }
}
