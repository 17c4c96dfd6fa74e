//! What the runtime keeps for one kernel of a plan.

use std::sync::{Arc, OnceLock};

use cltailor_clinfo::Defect;
use cltailor_codegen_target::plan::Kernel;
use opencl_sys::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY};

use super::refusal::Refusal;
use super::split::Splitter;
use crate::build::{BuiltKernel, BuiltProgram};
use crate::context::Context;
use crate::memory::Buffer;
use crate::raw::system::default_thread_stack;
use crate::stream::Stream;
use crate::{Error, Result};

pub(super) struct KernelSlot {
    /// A refusal is remembered, since a build is slow. After any other error it stays empty, for the next call to try.
    outcome: OnceLock<Result<BuiltKernel, Refusal>>,
    /// Whether it belongs to the last variant of its launch.
    is_last_resort: bool,
    pub splitter: Splitter,
    /// Whether a sequencer could play it, and its case once the plan's does.
    pub is_playable: OnceLock<bool>,
    pub case: OnceLock<u32>,
    tables: OnceLock<Arc<Buffer>>,
}

impl KernelSlot {
    /// A kernel that is past the device's stated limits is refused at once.
    pub fn new(kernel: &Kernel, is_last_resort: bool, context: &Context) -> Self {
        let outcome = match limit_passed(kernel, context) {
            Some(reason) => OnceLock::from(Err(Refusal::Limit(reason))),
            None => OnceLock::new(),
        };
        Self {
            outcome,
            is_last_resort,
            splitter: Splitter::default(),
            is_playable: OnceLock::new(),
            case: OnceLock::new(),
            tables: OnceLock::new(),
        }
    }

    /// Whether it is neither built nor refused.
    pub fn is_empty(&self) -> bool {
        self.outcome.get().is_none()
    }

    pub fn built(&self) -> Option<&BuiltKernel> {
        self.outcome.get()?.as_ref().ok()
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        self.outcome.get()?.as_ref().err()
    }

    /// Takes the kernel from the program that was built for it. An error that is not remembered is given back.
    pub fn fill(&self, kernel: &Kernel, program: Result<Arc<BuiltProgram>>, context: &Context) -> Result<()> {
        let made = program.and_then(|program| BuiltKernel::generated(program, &kernel.name, context.device));
        let outcome = match made.map_err(|error| context.classify(error)) {
            Ok(built) => check_group(kernel, built, context),
            Err(error) if self.is_final(&error) => {
                let refusal = Refusal::of(error)?;
                tracing::warn!("{refusal}");
                Err(refusal)
            }
            Err(error) => return Err(error),
        };
        _ = self.outcome.set(outcome);
        Ok(())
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

    /// The kernel's tables on the device. They are uploaded once, and stay as long as the entry does.
    pub fn tables(&self, kernel: &Kernel, stream: &Stream) -> Result<Arc<Buffer>> {
        if let Some(tables) = self.tables.get() {
            return Ok(tables.clone());
        }
        let uploaded = stream.upload_bytes(&kernel.tables)?;
        Ok(self.tables.get_or_init(|| uploaded).clone())
    }
}

/// The limit of the device that a kernel is past, if there is one.
fn limit_passed(kernel: &Kernel, context: &Context) -> Option<String> {
    let Kernel { name, group, local_bytes, .. } = kernel;
    let traits = &context.traits;
    if *group as usize > traits.max_group {
        return Some(format!("`{name}` needs groups of {group}, and the limit is {}", traits.max_group));
    }
    // A CPU's driver runs a group on one thread, and overflowing its stack ends the process. Half of it is left for the
    // driver and for spilled registers.
    let on_stack = kernel.private_bytes * u64::from(*group);
    if traits.is_cpu && on_stack > default_thread_stack() as u64 / 2 {
        return Some(format!("`{name}` needs {on_stack} bytes of a thread's stack, which is more than half of it"));
    }
    if *local_bytes > traits.local_bytes {
        let limit = traits.local_bytes;
        return Some(format!("`{name}` needs {local_bytes} bytes of local memory, and the limit is {limit}"));
    }
    None
}

/// Refuses a kernel that the driver, having compiled it, allows only smaller groups.
fn check_group(kernel: &Kernel, built: BuiltKernel, context: &Context) -> Result<BuiltKernel, Refusal> {
    let Kernel { name, group, .. } = kernel;
    let limit = built.group_limit;
    if *group as usize > limit && !context.has_defect(Defect::KernelGroupLimitTooLow) {
        return Err(Refusal::Group(format!("`{name}` needs groups of {group}, and the driver allows it {limit}")));
    }
    Ok(built)
}
