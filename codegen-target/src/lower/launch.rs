//! Makes the variants of one launch.

use std::cell::RefCell;

use super::body::Source;
use super::job::{Job, Setting};
use super::registry::Registry;
use super::{keyed, scatter, tile};
use crate::form::{Facts, Form, Indexing, Magnitudes, Structure};
use crate::ir::{Function, Op, Sink};
use crate::plan::{Expr, FaultKind, Launch, Note, Step, Variant};
use crate::schedule::{Choice, Machine, Problem, Table};
use crate::{Prim, SpecializeError};

/// A helper that would be this many operations with its own helpers inlined stays a function in the driver too.
const HUGE_HELPER: usize = 5000;

/// The helpers that stay functions, analysed once for all kernels.
pub(crate) struct Helpers<'a> {
    functions: &'a [Function],
    facts: Vec<Facts<'a>>,
    /// With narrow and with wide indices.
    magnitudes: Vec<[Magnitudes; 2]>,
    sizes: Vec<usize>,
}

fn narrow_indexing(machine: &Machine<'_>) -> Indexing {
    if machine.int64 { Indexing::Narrow } else { Indexing::OnlyNarrow }
}

impl<'a> Helpers<'a> {
    pub fn new(functions: &'a [Function], machine: &Machine<'_>) -> Result<Self, SpecializeError> {
        let mut helpers = Self { functions, facts: Vec::new(), magnitudes: Vec::new(), sizes: Vec::new() };
        for function in functions {
            let facts = Facts::of_helper(function);
            let magnitudes = [narrow_indexing(machine), Indexing::Wide]
                .map(|indexing| Magnitudes::of_helper(function, &facts, indexing));
            require_int64(&magnitudes[0], machine)?;
            let mut size = facts.size;
            function.body.walk(&mut |stmt| {
                if let Op::Call { helper, .. } = stmt.op {
                    size = size.saturating_add(helpers.sizes[helper]);
                }
            });
            helpers.sizes.push(size);
            helpers.magnitudes.push(magnitudes);
            helpers.facts.push(facts);
        }
        Ok(helpers)
    }

    pub(super) fn source(&'a self, helper: usize, indexing: Indexing) -> Source<'a> {
        let magnitudes = &self.magnitudes[helper][usize::from(indexing == Indexing::Wide)];
        Source { function: &self.functions[helper], facts: &self.facts[helper], magnitudes }
    }

    pub(super) fn is_huge(&self, helper: usize) -> bool {
        self.sizes[helper] > HUGE_HELPER
    }
}

fn require_int64(magnitudes: &Magnitudes, machine: &Machine<'_>) -> Result<(), SpecializeError> {
    match magnitudes.first_wide.as_ref().filter(|_| !machine.int64) {
        None => Ok(()),
        Some(origin) => Err(SpecializeError::Unsupported(format!(
            "{origin}: this `i64` may not fit 32 bits, and {} has no 64-bit integers",
            machine.target.name()
        ))),
    }
}

fn is_impossible(guards: &[Expr]) -> bool {
    guards.iter().any(|guard| guard.as_integer() == Some(0))
}

/// The variants of a launch, as they are added.
struct Variants<'a> {
    setting: Setting<'a>,
    list: Vec<Variant>,
}

impl Variants<'_> {
    fn note(&self, text: String) {
        let form = self.setting.problem.form;
        self.setting
            .registry
            .borrow_mut()
            .notes
            .push(Note { origin: form.origin.clone(), text: format!("{}: {text}", form.name) });
    }

    /// Adds a variant, and says whether it takes every call whose indices fit.
    fn add(
        &mut self,
        choice: &Choice,
        magnitudes: &Magnitudes,
        indexing: Indexing,
        is_last: bool,
    ) -> Result<bool, String> {
        let problem = self.setting.problem;
        let mut guards = [choice.guards.clone(), problem.check(&choice.table, magnitudes)?].concat();
        if !is_last {
            guards.extend(problem.watchdog_guard(&choice.table, magnitudes));
        }
        if is_impossible(&guards) || (is_impossible(magnitudes.guard.as_slice()) && !is_last) {
            return Ok(false);
        }
        let is_unguarded = guards.iter().all(|guard| guard.as_integer() == Some(1)) && !choice.table.aligned;
        let choice = Choice { guards, ..choice.clone() };
        let portable = problem.machine.portable();
        let machine = if is_last { &portable } else { problem.machine };
        let setting = Setting { problem: Problem { machine, ..problem }, ..self.setting };
        let Some(variant) = Self::lower(setting, &choice, magnitudes, indexing, is_last)? else { return Ok(false) };
        let needs_alignment = variant.guards.iter().any(Expr::uses_offset);
        self.push(variant, &choice);

        // Were a view that is not aligned to fall to another table, its floats would be grouped differently.
        if choice.table.aligned && needs_alignment && problem.regroups_floats() {
            let name = format!("{}, at any offset", choice.name);
            let twin =
                Choice { name, why: "a float sum's bits must not depend on where a view starts".into(), ..choice };
            let setting = Setting { takes_any_offset: true, ..setting };
            if let Some(variant) = Self::lower(setting, &twin, magnitudes, indexing, is_last)? {
                self.push(variant, &twin);
            }
        }
        Ok(is_unguarded)
    }

    fn push(&mut self, variant: Variant, choice: &Choice) {
        self.list.push(variant);
        self.note(format!("variant `{}`: {}\n    because {}", choice.name, choice.table, choice.why));
    }

    /// The variant for a legal choice, unless no call can meet its guards; or the limit that it is past.
    fn lower(
        setting: Setting<'_>,
        choice: &Choice,
        magnitudes: &Magnitudes,
        indexing: Indexing,
        is_last: bool,
    ) -> Result<Option<Variant>, String> {
        let registry = setting.registry;
        let kernels = registry.borrow().kernels.len();
        let job = Job::new(setting, &choice.table, magnitudes, indexing, !is_last);
        match job.form.sink {
            Sink::Map | Sink::Pack { .. } => tile::lower(&job),
            Sink::Scan(_) | Sink::Filter => super::prefix::lower(&job),
            Sink::Scatter { .. } => scatter::lower(&job),
            Sink::Hist { .. } => keyed::hist::lower(&job),
            Sink::Sort => keyed::sort::lower(&job),
            Sink::Reduce(_) => unreachable!("a reduction stands in the body of a form that stores its result"),
        }
        let variant = job.finish(choice.name.clone(), choice.guards.clone());
        if !variant.as_ref().is_ok_and(|variant| is_last || !is_impossible(&variant.guards)) {
            registry.borrow_mut().kernels.truncate(kernels);
            return variant.map(|_| None);
        }
        variant.map(Some)
    }

    /// Adds each legal choice, up to one that takes every call.
    fn add_all(&mut self, choices: impl Iterator<Item = Choice>, magnitudes: &Magnitudes, indexing: Indexing) {
        let mut is_complete = false;
        for choice in choices {
            if is_complete && !choice.is_spare {
                continue;
            }
            match self.add(&choice, magnitudes, indexing, false) {
                Ok(takes_all) => is_complete |= takes_all,
                Err(rule) if indexing != Indexing::Wide => self.note(format!("no variant `{}`: {rule}", choice.name)),
                Err(_) => {}
            }
        }
    }
}

/// The steps that run a kernel form.
pub(super) fn lower(
    form: &Form<'_>,
    machine: &Machine<'_>,
    pinned: Option<&Table>,
    tuned: Vec<Choice>,
    helpers: &Helpers<'_>,
    registry: &RefCell<Registry>,
) -> Result<Vec<Step>, SpecializeError> {
    let facts = Facts::of_form(form);
    // Under a watchdog even a range that is awkward to share out must not be left to one work-item.
    let structure = Structure::of(form, &facts, machine.target.has_watchdog());
    let problem = Problem { form, facts: &facts, structure: &structure, machine };
    let (indexing, mut notes) = (narrow_indexing(machine), Vec::new());
    let (narrow, wide) =
        (Magnitudes::of_form(form, &facts, indexing), Magnitudes::of_form(form, &facts, Indexing::Wide));
    require_int64(&narrow, machine)?;

    let mut variants =
        Variants { setting: Setting { problem, helpers, registry, takes_any_offset: false }, list: Vec::new() };
    if let Some(table) = pinned {
        let choice = Choice::new("pinned", table.clone(), "it was pinned by hand");
        let illegal =
            |rule| SpecializeError::Option(format!("the schedule pinned for `{}` is not legal: {rule}", form.name));
        variants.add(&choice, &narrow, indexing, false).map_err(illegal)?;
    }
    variants.add_all(tuned.into_iter(), &narrow, indexing);
    let choices = problem.with_split_twins(problem.choices(&mut notes), &narrow);
    notes.into_iter().for_each(|note| variants.note(note));
    variants.add_all(choices.iter().cloned(), &narrow, indexing);
    let (last, last_indexing) = if machine.int64 { (&wide, Indexing::Wide) } else { (&narrow, indexing) };
    if machine.int64 && narrow.guard.as_ref().is_none_or(|guard| guard.as_integer() != Some(1)) {
        let why = "an index may not fit 32 bits";
        let widen = |choice: Choice| Choice { name: format!("{}, wide", choice.name), why: why.into(), ..choice };
        variants.add_all(choices.into_iter().filter(|choice| choice.scales).map(widen), &wide, Indexing::Wide);
    }
    let table = problem.last_resort();
    let table = if problem.check(&table, last).is_ok() { table } else { Table { split: false, ..table } };
    if machine.group > machine.lane_width && machine.lane_width > 1 {
        let table = problem.in_groups_of(machine.lane_width, &table);
        variants.add_all(
            [Choice::new("small groups", table, "the driver may allow this kernel only small groups")].into_iter(),
            last,
            last_indexing,
        );
    }
    let choice = Choice::new("portable", table, "it runs on any device, with any arguments");
    variants
        .add(&choice, last, last_indexing, true)
        .map_err(|excess| SpecializeError::Unsupported(format!("{}: {excess}", form.origin)))?;

    let mut steps = Vec::new();
    let last_guards = std::mem::take(&mut variants.list.last_mut().expect("it has just been added").guards);
    if let Some(ok) = last_guards.into_iter().reduce(|all, guard| all.binary(Prim::And, guard)) {
        let message = format!("these sizes need 64-bit integers, which {} lacks", machine.target.name());
        let site = registry.borrow_mut().site(FaultKind::Assertion(message.into()), &form.origin);
        steps.push(Step::Check { ok, site, details: [0u32.into(), 0u32.into()] });
    }
    steps.push(Step::Launch(Launch {
        name: form.name.clone(),
        origin: form.origin.clone(),
        bytes: form.bytes(),
        variants: variants.list,
    }));
    Ok(steps)
}
