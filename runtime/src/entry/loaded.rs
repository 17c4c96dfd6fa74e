//! A plan on a device. Each variant is generated, and its kernels are built, when a call first needs it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cltailor_codegen_target::plan::{Code, LaunchId, Plan};
use parking_lot::Mutex;

use super::device_scalars::Recipe;
use super::kernel_slot::KernelSlot;
use super::refusal::Refusal;
use super::results::Names;
use super::status::Status;
use super::supplied::Feeds;
use super::taping::Sequencers;
use crate::Result;
use crate::build::Request;
use crate::context::Context;
use crate::profile::Site;
use crate::stream::{Pace, Stream};

pub(super) struct Loaded {
    pub plan: Arc<Plan>,
    pub names: Arc<Names>,
    pub launches: Vec<LaunchSlot>,
    pub pace: Pace,
    pub sequencers: Sequencers,
    /// What the plan was made from, unless it came ready.
    pub recipe: Option<Recipe>,
    feeds: OnceLock<Feeds>,
    has_failed_build: AtomicBool,
    /// Held during a build, so that two threads do not build the same kernels.
    building: Mutex<()>,
    #[allow(clippy::vec_box, reason = "calls pass them around")]
    statuses: Mutex<Vec<Box<Status>>>,
}

/// What the runtime keeps for one launch.
pub(super) struct LaunchSlot {
    /// Its label in profiles.
    pub site: Site,
    variants: OnceLock<Vec<VariantSlot>>,
}

/// A slot for each kernel of a variant once it has been generated, or why it was not.
type VariantSlot = OnceLock<Result<Vec<KernelSlot>, Refusal>>;

/// A variant's code, with a slot for each of its kernels.
#[derive(Clone, Copy)]
pub(super) struct Generated<'a> {
    /// The name of its launch.
    pub launch: &'a str,
    pub code: &'a Code,
    pub slots: &'a [KernelSlot],
}

/// Where a variant stands on the device.
pub(super) enum Standing<'a> {
    Built(Generated<'a>),
    /// Some of its kernels are still to build, and none has been refused.
    Unbuilt(Generated<'a>),
    Refused(&'a Refusal),
}

impl Loaded {
    pub fn new(plan: Plan, recipe: Option<Recipe>) -> Self {
        let plan = Arc::new(plan);
        let names = Arc::new(Names { signature: plan.signature.clone(), plan: Some(plan.clone()) });
        let mut launches = Vec::new();
        for launch in &plan.launches {
            let site = Site { name: launch.name.as_str().into(), origin: launch.origin.0.clone() };
            launches.push(LaunchSlot { site, variants: OnceLock::new() });
        }
        Self {
            plan,
            names,
            launches,
            pace: Pace::default(),
            sequencers: Sequencers::default(),
            recipe,
            feeds: OnceLock::new(),
            has_failed_build: false.into(),
            building: Mutex::default(),
            statuses: Mutex::default(),
        }
    }

    pub fn feeds(&self) -> &Feeds {
        self.feeds.get_or_init(|| Feeds::of(&self.plan))
    }

    /// Whether it remembers that the driver failed to make one of its kernels.
    pub fn has_failed_build(&self) -> bool {
        self.has_failed_build.load(Relaxed) || self.siblings().iter().any(|sibling| sibling.has_failed_build())
    }

    /// The plans that were made from the same recipe for scalars on the device.
    fn siblings(&self) -> Vec<Arc<Self>> {
        self.recipe.as_ref().map(Recipe::plans_made).unwrap_or_default()
    }

    /// Generates a variant if that has not been done, and tells where it stands.
    pub fn standing(&self, launch: LaunchId, index: usize, context: &Context) -> Result<Standing<'_>> {
        let variants = self.plan.launches[launch.0 as usize].variants();
        let new_slots = || variants.iter().map(|_| OnceLock::new()).collect();
        let slot = &self.launches[launch.0 as usize].variants.get_or_init(new_slots)[index];
        let slots = match slot.get() {
            Some(known) => known,
            None => {
                let generated = self.generate(launch, index, context)?;
                slot.get_or_init(|| generated)
            }
        };
        let slots = match slots {
            Ok(slots) => slots,
            Err(refusal) => return Ok(Standing::Refused(refusal)),
        };
        // One kernel that is known not to run saves building the others.
        if let Some(refusal) = slots.iter().find_map(KernelSlot::refusal) {
            return Ok(Standing::Refused(refusal));
        }
        let code = variants[index].code().expect("it has slots for its kernels");
        let generated = Generated { launch: &self.plan.launches[launch.0 as usize].name, code, slots };
        let is_built = slots.iter().all(|slot| slot.built().is_some());
        Ok(if is_built { Standing::Built(generated) } else { Standing::Unbuilt(generated) })
    }

    #[cold]
    fn generate(&self, launch: LaunchId, index: usize, context: &Context) -> Result<Result<Vec<KernelSlot>, Refusal>> {
        let variants = self.plan.launches[launch.0 as usize].variants();
        if variants[index].uses_images {
            let has_them = context.has_image_format(crate::image::SAMPLED, false);
            if !has_them.map_err(|error| context.classify(error))? {
                return Ok(Err(Refusal::Limit("it has no `float` images".into())));
            }
        }
        let code = match variants[index].code() {
            Ok(code) => code,
            Err(limit) => return Ok(Err(Refusal::Limit(limit.into()))),
        };
        let is_last_resort = index + 1 == variants.len();
        Ok(Ok(code.kernels.iter().map(|kernel| KernelSlot::new(kernel, is_last_resort, context)).collect()))
    }

    /// Builds the unbuilt kernels of some variants together. Each kernel of a `needed` variant is then built or refused,
    /// unless that is an error. One of a `likely` variant may be left for the call that needs it.
    #[cold]
    pub fn build(&self, needed: &[Generated], likely: &[Generated], context: &Context) -> Result<()> {
        let _one_build = self.building.lock();
        let mut requests = Vec::new();
        let mut slots = Vec::new();
        for (position, variant) in needed.iter().chain(likely).enumerate() {
            let is_needed = position < needed.len();
            for (kernel, slot) in variant.code.kernels.iter().zip(variant.slots) {
                if slot.is_empty() {
                    requests.push(Request { kernel, launch: variant.launch });
                    slots.push((slot, is_needed));
                }
            }
        }

        let programs = context.build_kernels(&self.plan.signature.name, &requests);
        let mut outcome = Ok(());
        for ((request, program), (slot, is_needed)) in requests.iter().zip(programs).zip(slots) {
            let filled = slot.fill(request.kernel, program, context);
            if let Some(Refusal::Failed { .. }) = slot.refusal() {
                self.has_failed_build.store(true, Relaxed);
            }
            if is_needed && outcome.is_ok() {
                outcome = filled;
            }
        }
        outcome
    }

    pub fn save_binaries(&self) {
        self.siblings().iter().for_each(|sibling| sibling.save_binaries());
        if let Some(sequencer) = self.sequencers.latest() {
            sequencer.kernel().program.save_binary();
        }
        for variant in self.launches.iter().filter_map(|launch| launch.variants.get()).flatten() {
            let Some(Ok(slots)) = variant.get() else { continue };
            for kernel in slots.iter().filter_map(KernelSlot::built) {
                kernel.program.save_binary();
            }
        }
    }

    pub fn take_status(&self, stream: &Stream) -> Result<Box<Status>> {
        let spare = self.statuses.lock().pop();
        spare.map_or_else(|| Status::new(stream, &self.plan), Ok)
    }

    /// Keeps a block that holds no fault, and will not come to, for another call.
    pub fn return_status(&self, status: Box<Status>) {
        self.statuses.lock().push(status);
    }
}
