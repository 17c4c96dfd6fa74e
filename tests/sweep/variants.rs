//! Runs the variants of each program, one at a time, against the evaluator.
//!
//! A variant runs at sizes that select it, and at others that its guards allow: it would get those if a driver refused
//! the variants before it. That is also how the spare, wide and portable variants are reached.
//!
//! Some variants then run again at the same sizes, as phases of a sequencer.

use std::collections::{BTreeMap, BTreeSet};

use cltailor::codegen::plan::{Launch, Plan, Variant};
use cltailor::codegen::{HostValue, Program, ScalarType};
use cltailor::runtime::{Argument, Entry, Error, Value};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::arguments::{Layout, spoil};
use crate::families::{Class, Coverage, assert_all_ran};
use crate::guards;
use crate::programs::{TEMPLATES, Template};
use crate::support::processes::{check_each, doing};
use crate::support::values::{Tolerance, difference};
use crate::support::wrap_in_loop;
use crate::targets::{DEVICE, Machine, load_variant};

/// How many layouts a variant is run at.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Effort {
    /// Of those that select it, and again of those that it allows.
    samples: usize,
    /// A layout with more work is taken only if the variant has no smaller ones.
    modest_work: usize,
    /// The most work that the evaluator is given.
    most_work: usize,
}

const QUICK: Effort = Effort { samples: 4, modest_work: 20_000, most_work: 2_200_000 };
const WHOLE: Effort = Effort { samples: 6, modest_work: 300_000, most_work: 40_000_000 };
/// The programs whose variants the quick sweep also runs as phases.
const QUICK_PHASES: [&str; 3] = ["region", "pipeline", "time steps"];

/// One program for one target.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Case {
    program: String,
    element: ScalarType,
    has_one_size: bool,
    machine: Machine,
    /// The variants to run, if not all.
    only: Option<Vec<String>>,
    /// Whether they also run as phases.
    has_phases: bool,
    effort: Effort,
}

impl Case {
    fn new(template: &Template, element: ScalarType, has_one_size: bool, machine: Machine, effort: Effort) -> Self {
        Self { program: template.name.into(), element, has_one_size, machine, only: None, has_phases: false, effort }
    }

    fn label(&self, variant: &str) -> String {
        let form = if self.has_one_size { " with one size" } else { "" };
        format!("`{variant}` of {} of {}{form} for {:?}", self.program, self.element, self.machine)
    }
}

/// The layouts at which one variant can run, each list with the least work first.
#[derive(Clone, Default)]
struct Reach {
    selecting: Vec<Layout>,
    /// Those at which its guards hold, but an earlier variant's do too.
    allowed: Vec<Layout>,
}

impl Reach {
    fn choose(&self, effort: Effort, rng: &mut Rng) -> BTreeSet<Layout> {
        let mut chosen = BTreeSet::new();
        for layouts in [&self.selecting, &self.allowed] {
            let modest = &layouts[..layouts.partition_point(|layout| layout.work <= effort.modest_work)];
            if modest.is_empty() && chosen.is_empty() {
                chosen.extend(layouts.iter().take(effort.samples / 3).cloned());
            }
            chosen.extend(modest.first().cloned());
            chosen.extend(modest.iter().rfind(|layout| layout.is_square()).cloned());
            chosen.extend(rng.choose_multiple(modest, effort.samples).into_iter().cloned());
        }
        chosen
    }
}

/// A case, specialized.
struct Subject {
    program: Program,
    plan: Plan,
    /// The position of the launch that is swept.
    launch: usize,
    is_cpu: bool,
    /// For each variant.
    reaches: Vec<Reach>,
}

impl Subject {
    fn of(case: &Case) -> Self {
        let template = Template::named(&case.program);
        let program = template.program(case.element, case.has_one_size);
        let plan = case.machine.plan(&program, &template.options(case.machine));
        let launch = template.launch_in(&plan).expect("the program has the launch that is swept");
        let names = if case.has_one_size { "n".repeat(template.sizes.len()) } else { template.sizes.into() };
        let mut reaches = vec![Reach::default(); plan.launches[launch].variants().len()];
        for layout in Layout::all(&names, case.effort.most_work) {
            let mut is_taken = false;
            for (reach, holds) in reaches.iter_mut().zip(guards::holding(&plan, launch, &layout)) {
                if holds {
                    let list = if is_taken { &mut reach.allowed } else { &mut reach.selecting };
                    list.push(layout.clone());
                    is_taken = true;
                }
            }
        }
        Self { program, plan, launch, is_cpu: case.machine.target().is_cpu(), reaches }
    }

    fn launch(&self) -> &Launch {
        &self.plan.launches[self.launch]
    }

    fn classes(&self, variant: &Variant) -> Vec<Class> {
        Class::all_of(self.is_cpu, self.launch(), variant)
    }
}

/// How a call differs from the evaluator's, if it does.
fn compare(entry: &Entry, args: &[Value], expected: &[HostValue]) -> Result<Option<String>, Error> {
    let results = entry.call(&Vec::from_iter(args.iter().map(Argument::from)))?;
    for ((name, given), wanted) in results.iter().zip(expected) {
        if let Some(how) = difference(wanted, &given.to_host()?, Tolerance::Exact) {
            return Ok(Some(format!("`{name}` {how}")));
        }
        spoil(given)?;
    }
    Ok(None)
}

fn check(case: &Case) -> Result<Vec<Coverage>, String> {
    let subject = Subject::of(case);
    let mut looped = subject.plan.clone();
    wrap_in_loop(&mut looped);
    let mut coverage = Vec::new();
    let mut entries = Vec::new();
    // Variants share the evaluator's work where they have a layout in common.
    let mut runs: BTreeMap<Layout, Vec<usize>> = BTreeMap::new();
    for (variant, reach) in subject.launch().variants().iter().zip(&subject.reaches) {
        if case.only.as_ref().is_some_and(|only| !only.contains(&variant.name)) {
            continue;
        }
        // The runtime passes over code that is past the device's limits, and so does the sweep.
        if variant.code().is_err() {
            continue;
        }
        let layouts = reach.choose(case.effort, &mut Rng::with_seed(case.element as u64));
        let classes = subject.classes(variant);
        coverage.push(Coverage { label: case.label(&variant.name), classes, runs: layouts.len(), was_played: false });
        for layout in layouts {
            runs.entry(layout).or_default().push(entries.len());
        }
        let load = |plan| load_variant(plan, subject.launch, &variant.name);
        entries.push((load(&subject.plan), case.has_phases.then(|| load(&looped))));
    }

    let mut failures: BTreeMap<usize, String> = BTreeMap::new();
    for (layout, variants) in runs {
        let args = layout.arguments(&subject.plan.signature);
        let expected = subject.program.evaluate(None, &args).unwrap();
        let args = args.iter().map(|arg| layout.upload(arg)).collect::<Result<Vec<Value>, _>>();
        let args = args.map_err(|error| format!("{}\n  {error}", String::from_iter(failures.values().cloned())))?;
        for variant in variants {
            if failures.contains_key(&variant) {
                continue;
            }
            let mut run = |entry: &Entry, context: String| {
                doing(format!("the last to run was {context}"));
                if let Some(how) = compare(entry, &args, &expected).unwrap_or_else(|error| Some(error.to_string())) {
                    failures.entry(variant).or_insert(format!("\n  {context}: {how}"));
                }
            };
            let (launched, phase) = &entries[variant];
            let context = format!("{} at {layout}", coverage[variant].label);
            run(launched, context.clone());
            if let Some(phase) = phase {
                // The variant's own kernels are built by now, so a further build is that of a sequencer.
                let builds = DEVICE.build_stats().from_source;
                run(phase, format!("{context}, as a phase"));
                coverage[variant].was_played |= DEVICE.build_stats().from_source > builds;
            }
        }
    }
    if failures.is_empty() { Ok(coverage) } else { Err(failures.into_values().collect()) }
}

/// The program that `CLTAILOR_SWEEP_PROGRAM` names.
fn only_program() -> Option<&'static Template> {
    std::env::var("CLTAILOR_SWEEP_PROGRAM").ok().map(|name| Template::named(&name))
}

fn templates() -> &'static [Template] {
    only_program().map_or(TEMPLATES, std::slice::from_ref)
}

fn on_other_machines(template: &Template, effort: Effort) -> Vec<Case> {
    let case = |&machine| Case::new(template, template.types[0], false, machine, effort);
    template.machines().iter().map(case).collect()
}

fn whole_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for template in templates() {
        for &element in template.types {
            let has_phases = element == template.types[0];
            cases.push(Case { has_phases, ..Case::new(template, element, false, Machine::Own, WHOLE) });
        }
        cases.extend(on_other_machines(template, WHOLE));
        if template.has_square_form() {
            cases.push(Case::new(template, template.types[0], true, Machine::Own, WHOLE));
        }
    }
    cases
}

/// The variant that stands for a class in the quick sweep. The least is the best.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_never_selected: bool,
    /// The least work at which it runs, unless that is modest.
    work: usize,
    /// The length of its source, which is what builds take their time for.
    source_bytes: usize,
    case: usize,
    variant: String,
}

/// The cheapest variant of each class. It adds the classes that it sees to `offered`.
fn quick_cases(offered: &mut BTreeSet<Class>) -> Vec<Case> {
    let mut cases = Vec::new();
    for template in templates() {
        cases.push(Case::new(template, template.types[0], false, Machine::Cpu, QUICK));
        cases.extend(on_other_machines(template, QUICK));
    }
    let mut candidates: BTreeMap<Class, Vec<Candidate>> = BTreeMap::new();
    for (at, case) in cases.iter().enumerate() {
        let subject = Subject::of(case);
        for (variant, reach) in subject.launch().variants().iter().zip(&subject.reaches) {
            let Ok(code) = variant.code() else { continue };
            let classes = subject.classes(variant);
            offered.extend(classes.iter().filter(|class| !matches!(class, Class::Qualified(..))).cloned());
            let Some(least) = reach.selecting.first().or(reach.allowed.first()) else { continue };
            let sources = code.kernels.iter().map(|kernel| &kernel.source);
            let candidate = Candidate {
                is_never_selected: reach.selecting.is_empty(),
                work: least.work.max(QUICK.modest_work),
                source_bytes: sources.map(String::len).sum(),
                case: at,
                variant: variant.name.clone(),
            };
            for class in classes {
                candidates.entry(class).or_default().push(candidate.clone());
            }
        }
    }
    for best in candidates.into_values().filter_map(|candidates| candidates.into_iter().min()) {
        cases[best.case].only.get_or_insert_default().push(best.variant);
    }
    cases.retain(|case| case.only.is_some());
    for case in &mut cases {
        case.has_phases = case.machine == Machine::Cpu && QUICK_PHASES.contains(&case.program.as_str());
    }
    cases
}

/// Says what ran, and fails if a class did not.
fn conclude(mut offered: BTreeSet<Class>, coverage: Vec<Vec<Coverage>>, has_cpu: bool) {
    let (reached, unreached): (Vec<_>, Vec<_>) = coverage.into_iter().flatten().partition(|variant| variant.runs > 0);
    offered.extend(unreached.iter().flat_map(|variant| variant.classes.clone()));
    let ran: BTreeSet<Class> = reached.iter().flat_map(|variant| variant.classes.clone()).collect();
    let runs: usize = reached.iter().map(|variant| variant.runs).sum();
    let played = reached.iter().filter(|variant| variant.was_played).count();
    println!("{} variants of {} classes agree in {runs} calls, and {played} as phases too", reached.len(), ran.len());
    for variant in unreached {
        println!("no size within reach fits {}", variant.label);
    }
    if only_program().is_none() {
        assert_all_ran(offered, &ran, has_cpu);
        assert!(played > 0, "no variant ran as a phase");
    }
}

/// The whole sweep of any device needs that, and takes too long to be where it is found out.
#[test]
fn each_program_has_its_launch_for_every_type() {
    for (template, machine) in
        TEMPLATES.iter().flat_map(|template| [(template, Machine::Cpu), (template, Machine::Gpu)])
    {
        for &element in template.types {
            let plan = machine.plan(&template.program(element, false), &template.options(machine));
            assert!(template.launch_in(&plan).is_some(), "{} of {element} for {machine:?}", template.name);
        }
    }
}

#[test]
fn one_variant_of_each_family_agrees() {
    let mut offered = BTreeSet::new();
    let coverage = check_each(|| quick_cases(&mut offered), check);
    conclude(offered, coverage, true);
}

#[test]
#[ignore = "it builds thousands of kernels; `make sweep` runs it"]
fn every_variant_agrees() {
    let coverage = check_each(whole_cases, check);
    conclude(BTreeSet::new(), coverage, Machine::Own.target().is_cpu());
}
