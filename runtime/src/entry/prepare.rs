//! Building a call's kernels before it reaches them.
//!
//! A dry run of the host program ([`Plan::forecast_dispatches`]) tells which kernels a call with given sizes and scalars
//! will launch. A call asks for it when it first meets a kernel that is not built, so a warm call never does.
//! [`Entry::prepare`] asks for it in place of a call.
//!
//! [`Plan::forecast_dispatches`]: cltailor_codegen_target::plan::Plan::forecast_dispatches

use cltailor_codegen_target::plan::{self, ExpectedDispatch, KnownArgument, KnownCall};
use rustc_hash::FxHashSet;

use super::argument::Given;
use super::loaded::{Generated, Loaded, Standing};
use super::{Argument, Bound, Code, Entry};
use crate::Result;
use crate::build::{BuiltKernel, KernelValue};
use crate::cl::Command;
use crate::context::Context;
use crate::memory::{ALIGNMENT, Block, Layout};
use crate::stream::Stream;

/// PoCL compiles a kernel once for grids of fewer than 65,535 work-items and once for all larger ones, so an idle launch
/// need be no larger than this.
const LARGEST_IDLE_GRID: u64 = 1 << 16;

impl Entry {
    /// Builds the kernels that a call with such arguments is expected to run, so that the call builds nothing.
    ///
    /// It reads no array, and an [`Argument::placeholder`] may stand for one. Scalars should have the values that the
    /// call will give them, since they may decide what runs. Another thread may call the entry meanwhile.
    ///
    /// A kernel that the driver refuses is no error here. The next variant is prepared instead, and the call reports it.
    pub fn prepare(&self, args: &[Argument]) -> Result<()> {
        let bound = self.bind(args)?;
        let (Code::Plan(loaded), Some(stream)) = (&self.code, &self.device.stream) else { return Ok(()) };
        let call = bound.known_call(Some(stream));
        if let Some(other_plan) = &bound.other_plan {
            return other_plan.prepare(&call, &stream.context);
        }
        loaded.prepare(&call, &stream.context)?;
        loaded.for_queuing().map_or(Ok(()), |queued| queued.prepare(&call, &stream.context))
    }
}

impl Bound<'_> {
    /// What a forecast needs of the arguments. `lender` is given if slices on the host may be used in place.
    pub(super) fn known_call(&self, lender: Option<&Stream>) -> KnownCall {
        let mut arguments = Vec::new();
        for (position, given) in self.args.iter().enumerate() {
            arguments.push(match (given, lender, given.slice()) {
                _ if let Some(scalar) = self.scalar(position) => KnownArgument::Scalar(scalar),
                (Given::Owned(array), ..) => KnownArgument::Offset(array.offset),
                (Given::Device(array), ..) => KnownArgument::Offset(super::offset_of(array)),
                (_, Some(stream), Some(slice)) => KnownArgument::Offset(stream.offset_when_lent(&slice)),
                _ => KnownArgument::Offset(0),
            });
        }
        KnownCall { sizes: self.sizes.iter().copied().map(Some).collect(), arguments }
    }
}

impl Loaded {
    fn prepare(&self, call: &KnownCall, context: &Context) -> Result<()> {
        // A refusal changes the forecast. Each round builds or refuses some variants, so the rounds come to an end.
        loop {
            let dispatches = self.sequence_loops(self.forecast(call, context), context)?;
            let unbuilt = self.unbuilt_variants(&dispatches, context)?;
            if unbuilt.is_empty() {
                return self.launch_idle(&dispatches, context).map_err(|error| context.classify(error));
            }
            self.build(&unbuilt, &[], context)?;
        }
    }

    /// The kernels that a call is expected to launch, given what the device is known to refuse.
    pub(super) fn forecast(&self, call: &KnownCall, context: &Context) -> Vec<ExpectedDispatch<'_>> {
        let is_refused = |launch, variant| matches!(self.standing(launch, variant, context), Ok(Standing::Refused(_)));
        self.plan.forecast_dispatches(call, is_refused)
    }

    /// The variants of some dispatches that are still to build, each once.
    pub(super) fn unbuilt_variants(
        &self,
        dispatches: &[ExpectedDispatch],
        context: &Context,
    ) -> Result<Vec<Generated<'_>>> {
        let mut seen = FxHashSet::default();
        let mut unbuilt = Vec::new();
        for expected in dispatches {
            if seen.insert((expected.launch, expected.variant))
                && let Standing::Unbuilt(variant) = self.standing(expected.launch, expected.variant, context)?
            {
                unbuilt.push(variant);
            }
        }
        Ok(unbuilt)
    }

    /// Launches the kernels that can idle with nothing to do, for a driver that makes machine code only at a launch.
    fn launch_idle(&self, dispatches: &[ExpectedDispatch], context: &Context) -> Result<()> {
        let mut launches = Vec::new();
        for expected in dispatches {
            let index = expected.dispatch.kernel as usize;
            // No buffer can stand in for an image.
            let uses_images = self.plan.launches[expected.launch.0 as usize].variants()[expected.variant].uses_images;
            if let Standing::Built(variant) = self.standing(expected.launch, expected.variant, context)?
                && let Some(kernel) = variant.slots.get(index).and_then(|slot| slot.built())
                && variant.code.kernels[index].can_idle
                && !uses_images
            {
                launches.push((expected, kernel, variant.code.kernels[index].group as usize));
            }
        }
        if launches.is_empty() {
            return Ok(());
        }

        launch_to_no_effect(context, |unused, launch| {
            for (expected, kernel, group) in launches {
                let args = idle_arguments(expected, unused);
                for groups in [expected.groups.start(), expected.groups.end()] {
                    launch(kernel, &args, *groups.min(&LARGEST_IDLE_GRID) as usize, group)?;
                }
            }
            Ok(())
        })
    }
}

/// Enqueues a kernel with its arguments, the number of its groups and their size.
type Launcher<'a> = &'a dyn Fn(&BuiltKernel, &[KernelValue], usize, usize) -> Result<()>;

/// Waits for the launches that `launch_all` makes. They must touch no memory, and it is given a buffer for them to take.
pub(super) fn launch_to_no_effect(
    context: &Context,
    launch_all: impl FnOnce(KernelValue, Launcher) -> Result<()>,
) -> Result<()> {
    // On a queue of their own, they wait for no call and show in no profile.
    let queue = context.handle.queue(context.device, false)?;
    let unused = Block::new(context.handle.buffer(ALIGNMENT)?, Layout::Buffer(ALIGNMENT), None);
    let enqueued =
        launch_all(KernelValue::Memory { block: &unused, written: false }, &|kernel, args, groups, group| {
            queue
                .enqueue(&Command::Kernel { kernel, args, global: &[groups * group], local: &[group] }, false)
                .map(drop)
        });
    // The driver must have done with those that were queued, even if a later one was refused.
    context.finish(&queue).and(enqueued)
}

/// Arguments of the right types, with which a kernel that can idle does so.
fn idle_arguments<'a>(expected: &ExpectedDispatch, buffer: KernelValue<'a>) -> Vec<KernelValue<'a>> {
    use plan::Argument::*;
    let mut scalars = expected.scalars.iter();
    let mut args = Vec::new();
    for argument in &expected.dispatch.args {
        match argument {
            Scalar(_) => args.push(KernelValue::Scalar(*scalars.next().expect("a forecast has each scalar"))),
            FirstGroup => args.push(KernelValue::Scalar(plan::Kernel::IDLE.into())),
            Sequence => args.push(KernelValue::Scalar(1u32.into())),
            Input(_) | Output(_) | Status | Tables | Spill { .. } => args.push(buffer),
            Packed(packed) => args.extend(std::iter::repeat_n(buffer, 1 + packed.banks as usize)),
        }
    }
    args
}
