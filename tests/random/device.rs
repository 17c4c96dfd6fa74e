//! Runs the cases on a device, and reports those that differ.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cltailor::clinfo::{Requirements, Target};
use cltailor::codegen::{Options, Scalar};
use cltailor::runtime::{Argument, Device, Error, OpenOptions};
use fastrand::Rng;

use crate::case::Case;
use crate::{generate, seeds, setting, target};

/// What a run must not do, and the details.
struct Failure {
    kind: &'static str,
    details: String,
}

/// How one seed's programs are run.
struct Trial<'a> {
    seed: u64,
    device: &'a Device,
    target: Target,
    /// Whether sizes are fixed when the program is specialized.
    fixes_sizes: bool,
}

impl Trial<'_> {
    /// Gives the names of the variants that ran.
    fn run(&self, case: &Case) -> Result<Vec<String>, Failure> {
        let mut options = Options::default();
        if self.fixes_sizes {
            options
                .fixed
                .extend(case.generated.sizes.iter().map(|(name, size)| (name.clone(), Scalar::from(*size as i64))));
        }
        let mut variants = Vec::new();
        let call = || {
            let entry = self.device.load_as(&self.target, &case.program, None, &options)?;
            let results = entry.call(&case.args.iter().map(Argument::from).collect::<Vec<_>>())?;
            variants.extend(results.variants().map(|(launch, variant)| (launch.to_owned(), variant.to_owned())));
            results.to_host()
        };
        let fail = |kind, details| Err(Failure { kind, details });
        let outcome = match catch_unwind(AssertUnwindSafe(call)) {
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
            None => Ok(variants.into_iter().map(|(_, variant)| variant).collect()),
        }
    }

    /// Drops each statement without which the program fails in the same way.
    fn shrink(&self, mut case: Case, mut failure: Failure) -> (Case, Failure) {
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
        (case, failure)
    }
}

fn open() -> Device {
    OpenOptions { cache: None, strict: true, ..OpenOptions::default() }.open(None, &Requirements::default()).unwrap()
}

#[test]
fn devices_agree_with_the_evaluator() {
    let mut device = open();
    let (mut failed, mut variants, mut faults) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new(), 0);
    let seeds = seeds(16);
    for seed in seeds.clone() {
        if setting("COUNT").is_some() {
            println!("seed {seed}");
        }
        let mut rng = Rng::with_seed(seed);
        let odd = target::generate(&mut rng, device.target().expect("the test needs an OpenCL device"));
        let generated = generate::generate(rng.fork(), odd.target.has_fp64(), odd.target.has_int64());
        let mut case = Case::new(seed, generated).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let trial = Trial { seed, device: &device, target: odd.target, fixes_sizes: rng.u32(..10) == 0 };
        match trial.run(&case) {
            Ok(ran) => {
                ran.into_iter().for_each(|variant| *variants.entry(variant).or_default() += 1);
                faults += usize::from(case.expected.is_err());
            }
            Err(mut failure) => {
                if setting("SHRINK") != Some(0) {
                    (case, failure) = trial.shrink(case, failure);
                }
                let (sizes, fixed) = (&case.generated.sizes, if trial.fixes_sizes { ", fixed" } else { "" });
                println!("FAILED seed {seed}, {}: {}", failure.kind, failure.details);
                println!("target: {}\nsizes: {sizes:?}{fixed}\n{}", odd.description, case.program);
                failed.entry(failure.kind).or_default().push(seed);
                // The failure may have lost the device.
                device = open();
            }
        }
    }
    let (count, failures) = (seeds.count(), failed.values().map(Vec::len).sum::<usize>());
    println!(
        "{}: {} of {count} programs agree, {faults} of them by failing as they should",
        device.name(),
        count - failures
    );
    println!("launches by variant: {variants:?}");
    assert!(failed.is_empty(), "{failures} of {count} programs failed; their seeds: {failed:?}");
}
