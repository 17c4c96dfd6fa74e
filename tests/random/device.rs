//! Runs the cases on a device, and reports those that differ.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use cltailor::clinfo::Target;
use cltailor::codegen::plan::{Plan, VariantKind};
use cltailor::codegen::{Options, Scalar, specialize};
use cltailor::runtime::{Device, Error};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::generate::Scale;
use crate::support::processes::{check_each, doing};
use crate::support::{Variants, call, close_shortcuts, load_edited, open, wrap_in_loop};
use crate::{generate, schedules, seeds, setting, target};

/// One seed in this many has large arrays.
const LARGE_EVERY: u64 = 10;

static DEVICE: LazyLock<Device> = LazyLock::new(open);

/// How a case agreed with the evaluator.
#[derive(Serialize, Deserialize)]
pub struct Agreement {
    /// The rule of each launch that ran, and the suffixes of its name.
    variants: Vec<String>,
    by_failing: bool,
}

/// What a run must not do, and the details.
struct Failure {
    kind: &'static str,
    details: String,
    /// The program, and how it was run.
    subject: String,
}

/// How one seed's programs are run.
struct Trial {
    seed: u64,
    target: Target,
    target_description: String,
    /// Whether sizes are fixed when the program is specialized.
    fixes_sizes: bool,
    has_random_schedules: bool,
    variants: Variants,
    /// Whether the plan is changed so that a sequencer plays all the launches that it can.
    is_taped: bool,
}

/// The random schedules that are legal, in the form that `--schedule` takes.
fn describe_schedules(plan: &Plan) -> String {
    let mut text = String::new();
    for launch in &plan.launches {
        for variant in launch.variants().iter().filter(|variant| variant.kind <= VariantKind::Tuned) {
            text += &format!("{}: {}={}\n", variant.name, launch.name, variant.table.to_toml());
        }
    }
    text
}

impl Trial {
    fn describe(&self, case: &Case, schedules: &str) -> String {
        let Self { target_description, variants, .. } = self;
        let sizes = &case.generated.sizes;
        let fixed = if self.fixes_sizes { ", fixed" } else { "" };
        let taped = if self.is_taped { ", taped" } else { "" };
        format!(
            "target: {target_description}\nvariants: {variants:?}{taped}\nsizes: {sizes:?}{fixed}\n{schedules}{}",
            case.program
        )
    }

    fn options(&self, case: &Case) -> Result<Options, Error> {
        let mut options = Options::default();
        if self.fixes_sizes {
            for (name, size) in &case.generated.sizes {
                options.fixed.insert(name.clone(), Scalar::from(*size as i64));
            }
        }
        if self.has_random_schedules {
            let own = DEVICE.target().unwrap();
            let plan = specialize(&case.program, None, &self.target.on_device(own), &options)?;
            options.tuned = schedules::offers(self.seed, &plan, own.is_cpu());
            // The sizes here are too small for a pipeline or a loop's blocks to be taken, unless they are pinned.
            let pins = [schedules::pipeline_tiles(self.seed, &plan), schedules::of_blocked_loops(&plan)];
            for (launch, tables) in pins.concat() {
                let pinned = |table| {
                    let mut pinned = options.clone();
                    pinned.schedules.insert(launch.clone(), table);
                    specialize(&case.program, None, &self.target.on_device(own), &pinned).is_ok().then_some(pinned)
                };
                options = tables.into_iter().find_map(pinned).unwrap_or(options);
            }
        }
        Ok(options)
    }

    /// Gives the rules of thumb whose variants ran, and the suffixes by which rewrites have named their launches. A random
    /// schedule counts as `tuned`.
    fn run(&self, case: &Case) -> Result<Vec<String>, Failure> {
        let mut variants = Vec::new();
        let mut rules = Vec::new();
        let mut subject = self.describe(case, "");
        doing(subject.clone());
        let run = || {
            let mut plan = self.variants.plan(&DEVICE, &self.target, &case.program, &self.options(case)?)?;
            if self.is_taped {
                close_shortcuts(&mut plan.steps);
                wrap_in_loop(&mut plan);
            }
            let entry = load_edited(&DEVICE, plan)?;
            subject = self.describe(case, &describe_schedules(entry.plan().unwrap()));
            doing(subject.clone());
            let results = call(&entry, &case.args)?;
            for (launch, variant) in results.variants() {
                rules.push(entry.plan().unwrap().launch(launch).unwrap().variant(variant).unwrap().rule.to_owned());
                rules.extend(
                    launch
                        .split('-')
                        .skip(1)
                        .filter(|word| word.chars().all(char::is_alphabetic))
                        .map(|word| format!("-{word}")),
                );
                variants.push((launch.to_owned(), variant.to_owned()));
            }
            results.to_host()
        };
        let outcome = catch_unwind(AssertUnwindSafe(run));
        let fail = |kind, details| Err(Failure { kind, details, subject });
        let outcome = match outcome {
            Ok(Ok(results)) => Ok(results),
            Ok(Err(Error::Fault(fault))) => Err(fault),
            Ok(Err(error @ (Error::Specialize(_) | Error::Unmet(_)))) => return fail("refused", error.to_string()),
            Ok(Err(error @ Error::Build { .. })) => return fail("did not build", error.to_string()),
            Ok(Err(error)) => return fail("did not run", error.to_string()),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                return fail("panicked", message.unwrap_or_default().into());
            }
        };
        match case.difference(&outcome) {
            Some(difference) => fail("wrong", format!("{difference}\nvariants: {variants:?}")),
            None => Ok(rules),
        }
    }

    /// Drops each statement without which the program fails in the same way.
    fn shrink(&self, mut case: Case, mut failure: Failure) -> Failure {
        for step in (0..case.generated.steps.len()).rev() {
            let mut smaller = case.generated.clone();
            smaller.steps.remove(step);
            if let Ok(smaller) = Case::new(self.seed, smaller)
                && let Err(again) = self.run(&smaller)
                && again.kind == failure.kind
            {
                (case, failure) = (smaller, again);
            }
        }
        failure
    }
}

pub fn check(seed: u64, scale: Scale) -> Result<Agreement, String> {
    let mut rng = Rng::with_seed(seed);
    let odd = target::generate(&mut rng, DEVICE.target().expect("the test needs an OpenCL device"));
    let generated = generate::generate(rng.fork(), odd.target.has_fp64(), odd.target.has_int64(), scale);
    let case = Case::new(seed, generated)?;
    let fixes_sizes = rng.u32(..10) == 0;
    let variants = [Variants::Fallbacks, Variants::Portable].get(rng.usize(..8)).copied().unwrap_or(Variants::All);
    let has_random_schedules = variants == Variants::All && rng.u32(..4) > 0;
    let target_description = odd.description;
    let is_taped = rng.u32(..3) == 0;
    let trial =
        Trial { seed, target: odd.target, target_description, fixes_sizes, has_random_schedules, variants, is_taped };
    match trial.run(&case) {
        Ok(variants) => Ok(Agreement { variants, by_failing: case.expected.is_err() }),
        Err(mut failure) => {
            if setting("SHRINK") != Some(0) {
                failure = trial.shrink(case, failure);
            }
            doing(failure.subject);
            Err(format!("{}: {}", failure.kind, failure.details))
        }
    }
}

#[test]
fn devices_agree_with_the_evaluator() {
    let scale = |seed: u64| if seed % LARGE_EVERY == LARGE_EVERY - 1 { Scale::Large } else { Scale::Small };
    let agreements = check_each(|| seeds(16).collect(), |&seed| check(seed, scale(seed)));
    let mut launches: BTreeMap<&str, usize> = BTreeMap::new();
    for variant in agreements.iter().flat_map(|agreement| &agreement.variants) {
        *launches.entry(variant).or_default() += 1;
    }
    let by_failing = agreements.iter().filter(|agreement| agreement.by_failing).count();
    println!("{by_failing} of them agree by failing as they should\nlaunches by variant: {launches:?}");
}
