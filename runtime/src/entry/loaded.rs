//! A plan on a device: its kernels, built when first needed, and the choice among variants.

use std::sync::{Arc, OnceLock};

use cltailor_clinfo::Defect;
use cltailor_codegen_target::plan::{Code, Kernel, LaunchId, Plan};
use opencl_sys::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY};
use parking_lot::Mutex;

use super::refusal::Refusal;
use super::results::Names;
use super::split::Splitter;
use super::status::Status;
use crate::build::{BuiltKernel, Source};
use crate::context::Context;
use crate::memory::Buffer;
use crate::profile::Site;
use crate::raw::system::default_thread_stack;
use crate::stream::{Pace, Stream};
use crate::{Error, Result};

pub(super) struct KernelSlot {
    pub source: Kernel,
    built: OnceLock<Result<BuiltKernel, Refusal>>,
    building: Mutex<()>,
    /// Whether it belongs to the last variant of its launch.
    is_last_resort: bool,
    pub splitter: Splitter,
    /// Its uploaded tables.
    tables: OnceLock<Arc<Buffer>>,
}

impl KernelSlot {
    fn new(source: &Kernel, is_last_resort: bool, context: &Context) -> Self {
        Self {
            source: source.clone(),
            built: past_limits(source, context).map_or_else(OnceLock::new, |why| Err(Refusal::Limit(why)).into()),
            building: Mutex::default(),
            is_last_resort,
            splitter: Splitter::default(),
            tables: OnceLock::new(),
        }
    }

    /// A refusal is remembered, since a build is slow. After an error the next call tries again.
    pub fn built(&self, context: &Context) -> Result<&Result<BuiltKernel, Refusal>> {
        if let Some(built) = self.built.get() {
            return Ok(built);
        }
        let _one_build = self.building.lock();
        if let Some(built) = self.built.get() {
            return Ok(built);
        }
        let built = match build(&self.source, context).map_err(|error| context.classify(error)) {
            Ok(built) => built,
            Err(error) if self.is_final(&error) => {
                let refusal = Refusal::of(error)?;
                tracing::warn!("{refusal}");
                Err(refusal)
            }
            Err(error) => return Err(error),
        };
        Ok(self.built.get_or_init(|| built))
    }

    /// Its tables on the device. They are uploaded once, and stay as long as the entry does.
    pub fn tables(&self, stream: &Stream) -> Result<Arc<Buffer>> {
        if let Some(tables) = self.tables.get() {
            return Ok(tables.clone());
        }
        let uploaded = stream.upload_bytes(&self.source.tables)?;
        Ok(self.tables.get_or_init(|| uploaded).clone())
    }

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

/// What the runtime keeps for one launch.
pub(super) struct LaunchSlot {
    /// Its label in profiles.
    pub site: Site,
    variants: OnceLock<Vec<VariantSlot>>,
}

/// The kernels of a variant once it has been generated, or why it has none.
type VariantSlot = OnceLock<Result<Vec<KernelSlot>, Refusal>>;

/// A variant whose kernels are all built.
#[derive(Clone, Copy)]
pub(super) struct Ready<'a> {
    pub code: &'a Code,
    pub kernels: &'a [KernelSlot],
}

pub(super) struct Loaded {
    pub plan: Arc<Plan>,
    pub names: Arc<Names>,
    pub launches: Vec<LaunchSlot>,
    pub pace: Pace,
    /// The reason to pass over variants that use images, if there is one.
    no_images: OnceLock<Option<Refusal>>,
    #[allow(clippy::vec_box, reason = "calls pass them around")]
    statuses: Mutex<Vec<Box<Status>>>,
}

impl Loaded {
    pub fn new(plan: Plan) -> Self {
        let plan = Arc::new(plan);
        let names = Arc::new(Names { signature: plan.signature.clone(), plan: Some(plan.clone()) });
        let mut launches = Vec::new();
        for launch in &plan.launches {
            let site = Site { name: launch.name.as_str().into(), origin: launch.origin.0.clone() };
            launches.push(LaunchSlot { site, variants: OnceLock::new() });
        }
        Self { plan, names, launches, pace: Pace::default(), no_images: OnceLock::new(), statuses: Mutex::default() }
    }

    /// Generates a variant if that has not been done, and gives its kernels.
    fn generate(&self, id: LaunchId, index: usize, context: &Context) -> &Result<Vec<KernelSlot>, Refusal> {
        let variants = self.plan.launches[id.0 as usize].variants();
        let slots =
            self.launches[id.0 as usize].variants.get_or_init(|| variants.iter().map(|_| OnceLock::new()).collect());
        slots[index].get_or_init(|| {
            let code = variants[index].code().map_err(|excess| Refusal::Limit(excess.into()))?;
            let is_last_resort = index + 1 == variants.len();
            Ok(code.kernels.iter().map(|kernel| KernelSlot::new(kernel, is_last_resort, context)).collect())
        })
    }

    /// Builds a variant's kernels, or says why it cannot run.
    pub fn prepare(&self, id: LaunchId, index: usize, context: &Context) -> Result<Result<Ready<'_>, &Refusal>> {
        let variant = &self.plan.launches[id.0 as usize].variants()[index];
        if variant.uses_images {
            if self.no_images.get().is_none() {
                let has_them =
                    context.has_image_format(crate::image::SAMPLED, false).map_err(|error| context.classify(error))?;
                _ = self.no_images.set((!has_them).then(|| Refusal::Limit("it has no `float` images".into())));
            }
            if let Some(Some(refusal)) = self.no_images.get() {
                return Ok(Err(refusal));
            }
        }
        let kernels = match self.generate(id, index, context) {
            Ok(kernels) => kernels,
            Err(refusal) => return Ok(Err(refusal)),
        };
        // One kernel that is known not to run saves building the others.
        if let Some(known) = kernels.iter().find_map(|slot| slot.built.get()?.as_ref().err()) {
            return Ok(Err(known));
        }
        for slot in kernels {
            if let Err(refusal) = slot.built(context)? {
                return Ok(Err(refusal));
            }
        }
        Ok(Ok(Ready { code: variant.code().expect("its kernels are built"), kernels }))
    }

    /// The kernels of the variants that have been generated so far.
    fn kernels(&self) -> impl Iterator<Item = &KernelSlot> {
        let variants = self.launches.iter().filter_map(|launch| launch.variants.get()).flatten();
        variants.filter_map(|variant| variant.get()?.as_ref().ok()).flatten()
    }

    /// Takes over what another plan for the same entry has built.
    pub fn share_builds(&self, other: &Self, context: &Context) -> Result<()> {
        for (position, launch) in self.plan.launches.iter().enumerate() {
            for index in 0..launch.variants().len() {
                for slot in self.generate(LaunchId(position as u32), index, context).iter().flatten() {
                    let same = other.kernels().find(|theirs| theirs.source == slot.source);
                    if let Some(Ok(built)) = same.and_then(|theirs| theirs.built.get()) {
                        _ = slot.built.set(Ok(BuiltKernel::new(
                            built.program.clone(),
                            &slot.source.name,
                            context.device,
                        )?));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn save_builds(&self) {
        for kernel in self.kernels().filter_map(|slot| slot.built.get()).flatten() {
            kernel.program.save();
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

fn past_limits(kernel: &Kernel, context: &Context) -> Option<String> {
    let (name, traits) = (&kernel.name, &context.traits);
    if kernel.group as usize > traits.max_group {
        return Some(format!("`{name}` needs groups of {}, and the limit is {}", kernel.group, traits.max_group));
    }
    let on_stack = kernel.private_bytes * u64::from(kernel.group);
    // A CPU's driver runs a group on one thread, and overflowing its stack ends the process. Half of it is left for the
    // driver and for spilled registers.
    if traits.is_cpu && on_stack > default_thread_stack() as u64 / 2 {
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
