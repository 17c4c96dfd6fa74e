//! A plan on a device: its kernels, built when first needed, and the choice among variants.

use std::sync::{Arc, OnceLock};

use cltailor_clinfo::Defect;
use cltailor_codegen_target::plan::{Kernel, Plan, Step, Variant};
use opencl_sys::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::refusal::Refusal;
use super::results::Names;
use super::split::Splitter;
use super::stack;
use super::status::Status;
use crate::build::{BuiltKernel, Source};
use crate::context::Context;
use crate::memory::Buffer;
use crate::profile::Site;
use crate::stream::{Pace, Stream};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct KernelSlot {
    built: OnceLock<Result<BuiltKernel, Refusal>>,
    building: Mutex<()>,
    /// Whether it belongs to the last variant of its launch.
    is_last_resort: bool,
    pub splitter: Splitter,
    /// Its uploaded tables.
    tables: OnceLock<Arc<Buffer>>,
}

impl KernelSlot {
    /// Whether a failure to make the kernel is to be remembered.
    fn is_final(&self, error: &Error) -> bool {
        match error {
            Error::Build { .. } => true,
            // Memory may be freed by the next call.
            Error::Driver { code: CL_OUT_OF_HOST_MEMORY | CL_MEM_OBJECT_ALLOCATION_FAILURE, .. } => false,
            // Giving up on the last resort would make the entry fail for ever.
            Error::Driver { .. } => !self.is_last_resort,
            _ => false,
        }
    }
}

pub(super) struct Loaded {
    pub plan: Plan,
    pub names: Arc<Names>,
    /// By name, each launch's position in `names` and its label in profiles.
    pub launches: FxHashMap<String, (usize, Site)>,
    pub kernels: Vec<KernelSlot>,
    pub pace: Pace,
    /// The reason to pass over variants that use images, if there is one.
    no_images: OnceLock<Option<Refusal>>,
    #[allow(clippy::vec_box, reason = "calls pass them around")]
    statuses: Mutex<Vec<Box<Status>>>,
}

impl Loaded {
    pub fn new(plan: Plan, context: &Context) -> Self {
        let mut names = Names { signature: plan.signature.clone(), launches: Vec::new() };
        let mut launches = FxHashMap::default();
        let mut last_resorts: Vec<u32> = Vec::new();
        let mut steps: Vec<_> = plan.steps.iter().collect();
        while let Some(step) = steps.pop() {
            match step {
                Step::If(_, then, otherwise) => steps.extend(then.iter().chain(otherwise)),
                Step::Loop(body) => steps.extend(body),
                Step::Launch(launch) => {
                    steps.extend(launch.variants.iter().flat_map(|variant| &variant.steps));
                    last_resorts.extend(launch.variants.last().into_iter().flat_map(|variant| &variant.kernels));
                    let site = Site { name: launch.name.as_str().into(), origin: launch.origin.0.clone() };
                    launches.insert(launch.name.clone(), (names.launches.len(), site));
                    let variants = launch.variants.iter().map(|variant| variant.name.clone());
                    names.launches.push((launch.name.clone(), variants.collect()));
                }
                _ => {}
            }
        }
        let slot = |kernel| KernelSlot {
            built: past_limits(kernel, context).map_or_else(OnceLock::new, |why| Err(Refusal::Limit(why)).into()),
            ..KernelSlot::default()
        };
        let mut kernels: Vec<KernelSlot> = plan.kernels.iter().map(slot).collect();
        for index in last_resorts {
            kernels[index as usize].is_last_resort = true;
        }
        let (names, no_images) = (Arc::new(names), OnceLock::new());
        Self { plan, names, launches, kernels, pace: Pace::default(), no_images, statuses: Mutex::default() }
    }

    /// Builds a variant's kernels, or says why it cannot run.
    pub fn prepare(&self, variant: &Variant, context: &Context) -> Result<Option<&Refusal>> {
        if variant.uses_images {
            if self.no_images.get().is_none() {
                let has_them =
                    context.has_image_format(crate::image::SAMPLED, false).map_err(|error| context.classify(error))?;
                _ = self.no_images.set((!has_them).then(|| Refusal::Limit("it has no `float` images".into())));
            }
            if let Some(Some(refusal)) = self.no_images.get() {
                return Ok(Some(refusal));
            }
        }
        // One kernel that is known not to run saves building the others.
        let known = variant.kernels.iter().find_map(|&index| self.kernels[index as usize].built.get()?.as_ref().err());
        if known.is_some() {
            return Ok(known);
        }
        for &index in &variant.kernels {
            if let Err(refusal) = self.kernel(index, context)? {
                return Ok(Some(refusal));
            }
        }
        Ok(None)
    }

    /// A refusal is remembered, since a build is slow. After an error the next call tries again.
    pub fn kernel(&self, index: u32, context: &Context) -> Result<&Result<BuiltKernel, Refusal>> {
        let slot = &self.kernels[index as usize];
        if let Some(built) = slot.built.get() {
            return Ok(built);
        }
        let _one_build = slot.building.lock();
        if let Some(built) = slot.built.get() {
            return Ok(built);
        }
        let built = match build(&self.plan.kernels[index as usize], context).map_err(|error| context.classify(error)) {
            Ok(built) => built,
            Err(error) if slot.is_final(&error) => {
                let refusal = Refusal::of(error)?;
                tracing::warn!("{refusal}");
                Err(refusal)
            }
            Err(error) => return Err(error),
        };
        Ok(slot.built.get_or_init(|| built))
    }

    /// A kernel's tables on the device. They are uploaded once, and stay as long as the entry does.
    pub fn tables(&self, index: u32, stream: &Stream) -> Result<Arc<Buffer>> {
        let slot = &self.kernels[index as usize].tables;
        if let Some(tables) = slot.get() {
            return Ok(tables.clone());
        }
        let uploaded = stream.upload_bytes(&self.plan.kernels[index as usize].tables)?;
        Ok(slot.get_or_init(|| uploaded).clone())
    }

    pub fn share_builds(&self, other: &Self, context: &Context) -> Result<()> {
        for (theirs, slot) in other.plan.kernels.iter().zip(&other.kernels) {
            let own = self.plan.kernels.iter().position(|own| own == theirs);
            if let (Some(own), Some(Ok(built))) = (own, slot.built.get()) {
                _ = self.kernels[own].built.set(Ok(BuiltKernel::new(
                    built.program.clone(),
                    &theirs.name,
                    context.device,
                )?));
            }
        }
        Ok(())
    }

    pub fn save_builds(&self) {
        self.kernels.iter().flat_map(|slot| slot.built.get()).flatten().for_each(|kernel| kernel.program.save());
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

fn past_limits(kernel: &Kernel, context: &Context) -> Option<String> {
    let (name, traits) = (&kernel.name, &context.traits);
    if kernel.group as usize > traits.max_group {
        return Some(format!("`{name}` needs groups of {}, and the limit is {}", kernel.group, traits.max_group));
    }
    let on_stack = kernel.private_bytes * u64::from(kernel.group);
    if traits.is_cpu && on_stack > stack::room_for_arrays() {
        return Some(format!("`{name}` needs {on_stack} bytes of a thread's stack, which is more than half of it"));
    }
    let (needed, limit) = (kernel.local_bytes, traits.local_bytes);
    (needed > limit).then(|| format!("`{name}` needs {needed} bytes of local memory, and the limit is {limit}"))
}

fn build(kernel: &Kernel, context: &Context) -> Result<Result<BuiltKernel, Refusal>> {
    let Kernel { name, group, .. } = kernel;
    let source = Source { name, text: &kernel.source, options: &kernel.options };
    let program = context.build(&source, |_| Ok(Vec::new()))?;
    let built = BuiltKernel::new(program, name, context.device)?;
    let limit = if context.has_defect(Defect::KernelGroupLimitTooLow) { usize::MAX } else { built.group_limit };
    Ok(match *group as usize <= limit {
        true => Ok(built),
        false => Err(Refusal::Group(format!("`{name}` needs groups of {group}, and the driver allows it {limit}"))),
    })
}
