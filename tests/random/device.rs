//! Runs the cases on a device, and reports those that differ.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cltailor::clinfo::Target;
use cltailor::codegen::{Options, Scalar};
use cltailor::runtime::{Device, Error};
use fastrand::Rng;

use crate::batches::Event;
use crate::case::Case;
use crate::support::{Variants, call, open};
use crate::{generate, setting, target};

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
    variants: Variants,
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
        let run = || {
            let entry = self.variants.load(self.device, &self.target, &case.program, &options)?;
            let results = call(&entry, &case.args)?;
            variants.extend(results.variants().map(|(launch, variant)| (launch.to_owned(), variant.to_owned())));
            results.to_host()
        };
        let fail = |kind, details| Err(Failure { kind, details });
        let outcome = match catch_unwind(AssertUnwindSafe(run)) {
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
            Event::Alive.send();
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

/// Runs seeds in this process, and tells its parent how each ends.
pub fn run(seeds: Range<u64>) {
    let mut device = open();
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let odd = target::generate(&mut rng, device.target().expect("the test needs an OpenCL device"));
        let generated = generate::generate(rng.fork(), odd.target.has_fp64(), odd.target.has_int64());
        let mut case = Case::new(seed, generated).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let fixes_sizes = rng.u32(..10) == 0;
        let variants = [Variants::Fallbacks, Variants::Portable].get(rng.usize(..8)).copied().unwrap_or(Variants::All);
        let trial = Trial { seed, device: &device, target: odd.target, fixes_sizes, variants };
        let describe = |case: &Case| {
            let (sizes, fixed) = (&case.generated.sizes, if fixes_sizes { ", fixed" } else { "" });
            format!("target: {}\nvariants: {variants:?}\nsizes: {sizes:?}{fixed}\n{}", odd.description, case.program)
        };
        Event::Subject(describe(&case)).send();
        match trial.run(&case) {
            Ok(ran) => Event::Agreed { variants: ran, by_failing: case.expected.is_err() }.send(),
            Err(mut failure) => {
                if setting("SHRINK") != Some(0) {
                    (case, failure) = trial.shrink(case, failure);
                }
                Event::Subject(describe(&case)).send();
                Event::Failed { kind: failure.kind.into(), details: failure.details }.send();
                // The failure may have lost the device.
                device = open();
            }
        }
    }
}
