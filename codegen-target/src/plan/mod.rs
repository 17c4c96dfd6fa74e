//! The result of specialization: a small host program, and the ways to run each of its launches.
//!
//! A plan is lazy. The variants of a launch are chosen when they are first asked for, and the code of a variant is
//! generated when it is. Both follow from the program, the target and the options alone, so it makes no difference when
//! or on which thread that happens.
//!
//! The fields and types here are what the runtime interprets. They may change in any release.

mod assemble;
mod forecast;
mod generate;
mod launch;
mod tuned;

pub(crate) use assemble::assemble;
pub(crate) use forecast::ReachedSteps;
pub use forecast::{ExpectedDispatch, ExpectedLaunch, ExpectedVariant, Forecast, KnownArgument, KnownCall, Likelihood};
pub use launch::{Launch, Variant};

use std::sync::Arc;

use crate::Signature;
pub use crate::analysis::{AxisRange, Footprint};
pub use crate::host_ir::{
    Argument, ArrayId, Branch, BranchCause, Code, Counter, Dispatch, Expr, Kernel, LaunchId, Listing, Loop, Names,
    Output, Packed, PackedArray, ParameterName, ParameterType, Place, Predictability, Purpose, ScalarId, SlotRead,
    Step, Variables, Wait, WaitCause, Work, status, tape,
};
use crate::ir::Function;
pub use crate::ir::{Fault, FaultKind, FaultSite, Note};
pub use crate::schedule::{Guard, GuardKind, Neighbour, PassedOver, VariantKind};
pub use crate::sequencer::{Cooperation, Sequencer, Workers};

/// One entry, specialized for one target.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What the entry takes and gives.
    pub signature: Signature,
    /// The name of the target.
    pub target: String,
    /// The byte order of the target. Only a device of that order can run the plan.
    pub big_endian: bool,
    /// The groups of the sequencer that plays its loops, if the target can have one.
    pub workers: Option<Workers>,
    /// Where each parameter of the signature goes before the first step.
    pub params: Vec<Place>,
    /// Where each of the signature's sizes goes, as an `i64`.
    pub sizes: Vec<ScalarId>,
    /// Scalar parameters and sizes whose values were fixed. A call with another value is an error.
    pub fixed: Vec<(String, crate::Scalar)>,
    /// The host program.
    pub steps: Vec<Step>,
    /// Where each result is after the last step.
    pub results: Vec<Output>,
    /// How many variables the steps use.
    pub variables: Variables,
    /// What the source calls them.
    pub names: Names,
    /// How many slots the call's [`status`] block has.
    pub slots: u32,
    /// The launches, in the order of the host program. [`Step::Launch`] refers to them.
    pub launches: Vec<Launch>,
    /// The rewritten forms that calls take or avoid by their sizes, each named after a launch or a loop of its own.
    pub forms: Vec<String>,
    /// Every place that can fail.
    pub faults: Vec<FaultSite>,
    /// What the optimizer decided, and why.
    pub notes: Vec<Note>,
    /// What the plan was made from.
    pub ir: OptimizedIr,
}

/// An entry as the optimizer left it, which [`Plan::emit`] shows.
#[derive(Clone, Debug, Default)]
pub struct OptimizedIr {
    pub(crate) entry: Arc<Function>,
    /// The helpers that were not inlined.
    pub(crate) helpers: Arc<[Function]>,
}

impl Plan {
    /// The kernels of every variant, which are all generated for this.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        let variants = self.launches.iter().flat_map(Launch::variants);
        variants.filter_map(|variant| variant.code().ok()).flat_map(|code| &code.kernels)
    }

    /// An array that every call makes, and whose constant size is past `limit` bytes, with that size.
    pub fn allocation_past(&self, limit: u64) -> Option<(&Purpose, u64)> {
        self.steps.iter().find_map(|step| {
            let Step::Allocate { bytes, purpose, .. } = step else { return None };
            let bytes = u64::try_from(bytes.as_integer()?).ok()?;
            (bytes > limit).then_some((purpose, bytes))
        })
    }

    /// The launches that some call may be unable to do without: all but those of [shortcuts](Branch::is_shortcut).
    pub fn essential_launches(&self) -> Vec<&Launch> {
        let mut launches: Vec<Option<&Launch>> = self.launches.iter().map(Some).collect();
        Step::walk(&self.steps, &mut |step| {
            if let Step::If(branch) = step
                && branch.is_shortcut()
            {
                for inner in &branch.then {
                    if let Step::Launch(launch) = inner {
                        launches[launch.0 as usize] = None;
                    }
                }
            }
        });
        launches.into_iter().flatten().collect()
    }

    /// Whether kernels are likely to read the status block, which is then best kept near the device.
    pub fn reads_status(&self) -> bool {
        let mut tests_exits = false;
        Step::walk(&self.steps, &mut |step| {
            tests_exits |= matches!(step, Step::Read(Wait { cause: WaitCause::ExitTest, .. }));
        });
        tests_exits || self.launches.iter().any(Launch::reads_status)
    }

    /// The launch with this name.
    pub fn launch(&self, name: &str) -> Option<&Launch> {
        self.launches.iter().find(|launch| launch.name == name)
    }
}
