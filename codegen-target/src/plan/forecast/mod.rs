//! Predicts what a call will launch, with no driver and without generating code.
//!
//! The runtime uses a forecast to hand all of a call's kernels to the driver at once, and `emit` and `explain` use it
//! to show only what would run. It is a dry run of the host program: an abstract interpretation in which each scalar
//! is either known or a guess (`state.rs`). Sizes, offsets and scalar arguments are known if the caller gives them.
//! What the host would read from the device is a guess, and so is all that follows from it.
//!
//! A forecast is advice. What it calls certain does happen, unless the call fails first or a driver refuses a variant.
//! But it only samples the iterations of a long loop (`dry_run.rs`), so a call may take a variant that it does not list.

mod dry_run;
mod state;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use self::dry_run::{DryRun, Inside, Observer, Reach};
use self::state::State;
use super::{Argument, Dispatch, LaunchId, Plan, Step};
use crate::{ArgumentShape, BindError, Scalar, Signature};

/// What is known of a call before it is made.
#[derive(Clone, Debug, PartialEq)]
pub struct KnownCall {
    /// The value of each of the signature's sizes.
    pub sizes: Vec<Option<i64>>,
    /// An item for each of the signature's parameters.
    pub arguments: Vec<KnownArgument>,
}

/// What is known of one argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KnownArgument {
    /// Nothing.
    Unknown,
    /// The value of a scalar.
    Scalar(Scalar),
    /// The bytes between the start of an array's buffer and its first element.
    Offset(usize),
}

impl KnownCall {
    /// A call of which nothing is known but that its arrays start their buffers, as all do that are not views.
    pub fn any(signature: &Signature) -> Self {
        let mut arguments = Vec::new();
        for port in &signature.params {
            arguments.push(if port.is_scalar() { KnownArgument::Unknown } else { KnownArgument::Offset(0) });
        }
        Self { sizes: vec![None; signature.sizes.len()], arguments }
    }

    /// A call with these scalars, and with arrays of these shapes that start their buffers.
    pub fn of_shapes(signature: &Signature, shapes: &[ArgumentShape<'_>]) -> Result<Self, BindError> {
        let sizes = signature.bind(shapes.iter().copied())?;
        let mut arguments = Vec::new();
        for shape in shapes {
            arguments.push(match shape {
                ArgumentShape::Scalar(value) => KnownArgument::Scalar(*value),
                ArgumentShape::Array(..) => KnownArgument::Offset(0),
            });
        }
        Ok(Self { sizes: sizes.into_iter().map(Some).collect(), arguments })
    }
}

/// What a call is expected to launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forecast {
    /// Each launch that may run, once, in the order in which they are first reached.
    pub launches: Vec<ExpectedLaunch>,
    /// The check that the call is certain to fail, as an index into the plan's faults. Nothing after it is listed.
    pub failing_check: Option<u32>,
}

/// A launch that a call may reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedLaunch {
    /// The launch.
    pub launch: LaunchId,
    /// Whether the call reaches it whatever the data are.
    pub is_certain: bool,
    /// The variants that its guards may select. In a loop, several may be certain.
    pub variants: Vec<ExpectedVariant>,
    /// The later variants whose guards also hold when it is first reached, for a driver that refuses the first.
    pub fallbacks: Vec<usize>,
}

/// A variant that a call may select.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpectedVariant {
    /// Its position among the launch's variants.
    pub index: usize,
    /// How sure that is.
    pub likelihood: Likelihood,
}

/// How sure it is that a variant runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likelihood {
    /// Its guards depend on what is not known, and typical values select another. Or it belongs to a launch that only
    /// some iterations of a long loop reach, and no sample did.
    Possible,
    /// Data decide whether the launch is reached or which variant it takes, and typical values select this one.
    Likely,
    /// It runs whatever the data are.
    Certain,
}

/// A kernel that a call is likely or certain to enqueue.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedDispatch<'a> {
    /// The launch that it belongs to.
    pub launch: LaunchId,
    /// The position of its variant among the launch's.
    pub variant: usize,
    /// The step, in the variant's code.
    pub dispatch: &'a Dispatch,
    /// The fewest and the most groups that it was seen to run.
    pub groups: RangeInclusive<u64>,
    /// The same for the [steps](super::Work::steps) of all its groups, if it says what they are.
    pub steps: Option<RangeInclusive<u64>>,
    /// Roughly how often host loops repeat it, with a long loop counted as some tens of iterations or more. It is zero
    /// outside loops.
    pub repetitions: u64,
    /// The value of each [`Argument::Scalar`] when it is first reached, in order. Some may be guesses.
    pub scalars: Vec<Scalar>,
}

impl Forecast {
    /// What is expected of a launch, if the call may reach it.
    pub fn launch(&self, id: LaunchId) -> Option<&ExpectedLaunch> {
        self.launches.iter().find(|expected| expected.launch == id)
    }
}

impl Plan {
    /// The launches that a call would run, and the variants that their guards would select. It generates no code.
    pub fn forecast(&self, call: &KnownCall) -> Forecast {
        let mut selections = Selections { plan: self, launches: Vec::new(), positions: FxHashMap::default() };
        let failing_check = DryRun::run(self, call, &mut selections);
        Forecast { launches: selections.launches, failing_check }
    }

    /// The kernels that a call is likely or certain to enqueue, each once. It generates the code of their variants.
    ///
    /// `is_refused` says whether the device is known not to take a variant, given its launch and its position there.
    /// The next variant is then tried, as in a call.
    pub fn forecast_dispatches(
        &self,
        call: &KnownCall,
        is_refused: impl FnMut(LaunchId, usize) -> bool,
    ) -> Vec<ExpectedDispatch<'_>> {
        let mut dispatches = Dispatches { plan: self, is_refused, found: Vec::new(), positions: FxHashMap::default() };
        DryRun::run(self, call, &mut dispatches);
        dispatches.found
    }

    /// The steps of the host program that a call may get to.
    pub(crate) fn reached_steps(&self, call: &KnownCall) -> ReachedSteps {
        let mut reached = ReachedSteps(FxHashSet::default());
        DryRun::run(self, call, &mut reached);
        reached
    }
}

/// Some steps of one plan, by their addresses.
pub(crate) struct ReachedSteps(FxHashSet<*const Step>);

impl ReachedSteps {
    pub fn contains(&self, step: &Step) -> bool {
        self.0.contains(&std::ptr::from_ref(step))
    }
}

impl Observer<'_> for ReachedSteps {
    const ENTERS_VARIANTS: bool = false;

    fn step(&mut self, step: &Step) {
        self.0.insert(step);
    }
}

/// Collects the variants that a dry run selects.
struct Selections<'a> {
    plan: &'a Plan,
    launches: Vec<ExpectedLaunch>,
    positions: FxHashMap<LaunchId, usize>,
}

impl Selections<'_> {
    /// The variants after the first that the guesses select, whose guards hold for them too.
    fn fallbacks(&self, id: LaunchId, state: &State) -> Vec<usize> {
        let variants = self.plan.launches[id.0 as usize].variants();
        let eligible = (0..variants.len()).filter(|&index| state.all_hold(&variants[index].guards).holds());
        eligible.skip(1).collect()
    }
}

impl<'a> Observer<'a> for Selections<'a> {
    const ENTERS_VARIANTS: bool = false;

    fn launch(&mut self, id: LaunchId, reach: Reach, selected: &[ExpectedVariant], state: &State) {
        let position = *self.positions.entry(id).or_insert(self.launches.len());
        if position == self.launches.len() {
            let fallbacks = self.fallbacks(id, state);
            self.launches.push(ExpectedLaunch { launch: id, is_certain: false, variants: Vec::new(), fallbacks });
        }
        let expected = &mut self.launches[position];
        expected.is_certain |= reach == Reach::Certain;
        for variant in selected {
            match expected.variants.iter_mut().find(|seen| seen.index == variant.index) {
                Some(seen) => seen.likelihood = seen.likelihood.max(variant.likelihood),
                None => expected.variants.push(*variant),
            }
        }
    }
}

/// Collects the dispatches of the variants that a dry run selects.
struct Dispatches<'a, F> {
    plan: &'a Plan,
    is_refused: F,
    found: Vec<ExpectedDispatch<'a>>,
    /// By the address of the step, which stands in the code of just one variant.
    positions: FxHashMap<*const Dispatch, usize>,
}

impl<'a, F: FnMut(LaunchId, usize) -> bool> Observer<'a> for Dispatches<'a, F> {
    const ENTERS_VARIANTS: bool = true;

    fn refuses(&mut self, launch: LaunchId, variant: usize) -> bool {
        (self.is_refused)(launch, variant) || self.plan.launches[launch.0 as usize].variants()[variant].code().is_err()
    }

    fn dispatch(&mut self, inside: Inside, dispatch: &'a Dispatch, state: &State) {
        let count = |expr| u64::try_from(state.evaluate(expr).value.to_integer()).unwrap_or(0);
        let groups = count(&dispatch.groups);
        if groups == 0 {
            return;
        }
        let steps = dispatch.work.as_ref().map(|work| count(&work.steps));
        let position = *self.positions.entry(dispatch).or_insert(self.found.len());
        if let Some(seen) = self.found.get_mut(position) {
            seen.groups = including(&seen.groups, groups);
            seen.steps = seen.steps.as_ref().zip(steps).map(|(seen, steps)| including(seen, steps));
            seen.repetitions += inside.iterations;
            return;
        }
        let mut scalars = Vec::new();
        for argument in &dispatch.args {
            if let Argument::Scalar(expr) = argument {
                scalars.push(state.evaluate(expr).value);
            }
        }
        self.found.push(ExpectedDispatch {
            launch: inside.launch,
            variant: inside.variant,
            dispatch,
            groups: groups..=groups,
            steps: steps.map(|steps| steps..=steps),
            repetitions: inside.iterations,
            scalars,
        });
    }
}

fn including(range: &RangeInclusive<u64>, value: u64) -> RangeInclusive<u64> {
    value.min(*range.start())..=value.max(*range.end())
}
