//! Building a plan's sequencer.
//!
//! A plan has one for all its loops, with the kernels that its calls have repeated or were forecast to. It is built
//! again when a call needs more. Kernels are only ever added, so a kernel keeps its case. One that is only played is
//! never built on its own, so a sequencer adds little to a first call.

use std::sync::{Arc, OnceLock};

use cltailor_codegen_target::plan::{ExpectedDispatch, Kernel, Sequencer, Workers};
use parking_lot::Mutex;

use super::choice::{Cost, is_worth_sequencer};
use crate::Result;
use crate::build::{BuiltKernel, KernelValue, Request};
use crate::context::Context;
use crate::entry::kernel_slot::KernelSlot;
use crate::entry::loaded::{Generated, Loaded, Standing};
use crate::entry::prepare::launch_to_no_effect;
use crate::entry::refusal::Refusal;
use crate::entry::split::Load;
use crate::profile::Site;

/// The most kernels in a sequencer. Each that is added has all of them built again.
const MOST_KERNELS: usize = 64;
/// What messages call a sequencer.
const NAME: &str = "loops";

/// A kernel of a variant, which a sequencer might play.
#[derive(Clone, Copy)]
pub(in crate::entry) struct Member<'a> {
    pub kernel: &'a Kernel,
    pub slot: &'a KernelSlot,
}

impl Member<'_> {
    pub(super) fn is_playable(&self, workers: Workers) -> bool {
        *self.slot.is_playable.get_or_init(|| workers.can_play(self.kernel))
    }
}

impl<'a> Generated<'a> {
    pub(in crate::entry) fn members(self) -> impl Iterator<Item = Member<'a>> {
        self.code.kernels.iter().zip(self.slots).map(|(kernel, slot)| Member { kernel, slot })
    }
}

pub(in crate::entry) struct BuiltSequencer {
    pub code: Sequencer,
    /// Its label in profiles, should they be switched on during a call.
    pub site: Site,
    slot: KernelSlot,
}

impl BuiltSequencer {
    /// The positions of its arguments after the tape.
    pub const START: usize = 1;
    pub const END: usize = 2;
    pub const STATUS: usize = 3;
    pub const FIRST_BUFFER: usize = 4;

    pub fn kernel(&self) -> &BuiltKernel {
        self.slot.built().expect("a sequencer is kept only if it was built")
    }

    pub fn case_of(&self, member: Member) -> Option<u32> {
        member.slot.case.get().copied().filter(|&case| self.code.has(case))
    }

    /// Builds one, unless the device refuses it.
    fn new(code: Sequencer, entry: &str, context: &Context) -> Result<Result<Self, Refusal>> {
        let slot = KernelSlot::new(&code.kernel, false, context);
        if slot.is_empty() {
            let program = context.build_kernels(entry, &[Request { kernel: &code.kernel, launch: NAME }]).remove(0);
            if let Err(error) = slot.fill(&code.kernel, program, context) {
                return Refusal::of(error).map(Err);
            }
        }
        if let Some(refusal) = slot.refusal() {
            return Ok(Err(refusal.clone()));
        }
        let built = Self { code, site: Site { name: NAME.into(), origin: "".into() }, slot };
        // Some drivers refuse a kernel only when it is enqueued, and by then it would be too late for a tape.
        match built.play_nothing(context) {
            Ok(()) => Ok(Ok(built)),
            Err(error) => Refusal::of(context.classify(error)).map(Err),
        }
    }

    fn play_nothing(&self, context: &Context) -> Result<()> {
        let workers = self.code.workers;
        launch_to_no_effect(context, |unused, launch| {
            let mut args = vec![unused; Self::FIRST_BUFFER + workers.buffers];
            args[Self::START..=Self::END].fill(KernelValue::Scalar(0u32.into()));
            launch(self.kernel(), &args, 1, workers.group as usize)
        })
    }
}

/// A plan's sequencer as it grows.
#[derive(Default)]
pub(in crate::entry) struct Sequencers {
    workers: OnceLock<Option<Workers>>,
    latest: Mutex<Option<Arc<BuiltSequencer>>>,
    /// It is held during a build.
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    /// The latest sequencer's kernels, in the order of their cases.
    kernels: Vec<Kernel>,
    /// Whether the device has refused a sequencer. No other is tried, since a build is slow.
    is_closed: bool,
}

impl Sequencers {
    pub fn latest(&self) -> Option<Arc<BuiltSequencer>> {
        self.latest.lock().clone()
    }
}

impl Loaded {
    /// What would play a loop's tapes now. A profile times each kernel, so it needs each to be launched.
    pub(super) fn workers(&self, context: &Context) -> Option<Workers> {
        if context.traits.fewest_taped.is_none() || context.profiler.is_on() {
            return None;
        }
        *self.sequencers.workers.get_or_init(|| self.plan.workers?.on_device(context.info.target()))
    }

    /// Adds playable kernels to the sequencer, as far as the device allows.
    #[cold]
    pub(super) fn extend_sequencer(&self, members: &[Member], context: &Context) -> Result<()> {
        let mut roster = self.sequencers.roster.lock();
        let Some(workers) = self.workers(context) else { return Ok(()) };
        let position_in =
            |kernels: &[Kernel], member: &Member| kernels.iter().position(|it| it.name == member.kernel.name);
        if !roster.is_closed && roster.kernels.len() < MOST_KERNELS {
            let mut kernels = roster.kernels.clone();
            for member in members {
                if kernels.len() < MOST_KERNELS && position_in(&kernels, member).is_none() {
                    kernels.push(member.kernel.clone());
                }
            }
            if kernels.len() > roster.kernels.len() {
                match BuiltSequencer::new(Sequencer::new(workers, &kernels), &self.plan.signature.name, context)? {
                    Ok(built) => {
                        *self.sequencers.latest.lock() = Some(Arc::new(built));
                        roster.kernels = kernels;
                    }
                    Err(Refusal::Failed { error, .. }) if context.strict => return Err(error),
                    Err(refusal) => {
                        tracing::warn!("each iteration of a loop is launched on its own: {refusal}");
                        roster.is_closed = true;
                    }
                }
            }
        }
        for member in members {
            if let Some(position) = position_in(&roster.kernels, member) {
                _ = member.slot.case.set(Sequencer::case_at(position));
            }
        }
        Ok(())
    }

    /// Has the sequencer take the dispatches that a call is expected to repeat, if that is worthwhile. Gives the others,
    /// and those that may be too long for it at times: all that need a kernel of their own.
    pub(in crate::entry) fn sequence_loops<'p>(
        &'p self,
        dispatches: Vec<ExpectedDispatch<'p>>,
        context: &Context,
    ) -> Result<Vec<ExpectedDispatch<'p>>> {
        let Some(workers) = self.workers(context) else { return Ok(dispatches) };
        let mut repeated = Vec::new();
        let mut others = Vec::new();
        let mut short = 0;
        let mut long = 0;
        for expected in dispatches {
            match self.as_repeated(&expected, workers, context)? {
                Some(found) => {
                    short += expected.repetitions;
                    repeated.push((expected, found));
                }
                None => {
                    long += expected.repetitions;
                    others.push(expected);
                }
            }
        }
        if is_worth_sequencer(short, long, &context.traits) {
            let all = repeated.iter().flat_map(|(_, found)| found.variant.members());
            self.extend_sequencer(&all.filter(|member| member.is_playable(workers)).collect::<Vec<_>>(), context)?;
        }
        for (expected, Repeated { variant, is_always_short }) in repeated {
            if !is_always_short || variant.members().any(|member| member.slot.case.get().is_none()) {
                others.push(expected);
            }
        }
        Ok(others)
    }

    fn as_repeated(
        &self,
        expected: &ExpectedDispatch,
        workers: Workers,
        context: &Context,
    ) -> Result<Option<Repeated<'_>>> {
        let (Some(steps), Some(work), 1..) = (&expected.steps, &expected.dispatch.work, expected.repetitions) else {
            return Ok(None);
        };
        let (Standing::Built(variant) | Standing::Unbuilt(variant)) =
            self.standing(expected.launch, expected.variant, context)?
        else {
            return Ok(None);
        };
        let Some(member) = variant.members().nth(expected.dispatch.kernel as usize) else { return Ok(None) };
        let is_short = |&groups: &u64, &steps: &u64| {
            let group = member.kernel.group as usize;
            let load =
                Load { groups: groups as usize, group, steps: steps as usize, predictability: work.predictability };
            Cost::of(&load, workers, &context.traits).is_some()
        };
        if !is_short(expected.groups.start(), steps.start()) || !member.is_playable(workers) {
            return Ok(None);
        }
        Ok(Some(Repeated { variant, is_always_short: is_short(expected.groups.end(), steps.end()) }))
    }
}

/// A dispatch in a loop that a sequencer could play, at least at times.
struct Repeated<'a> {
    variant: Generated<'a>,
    is_always_short: bool,
}
