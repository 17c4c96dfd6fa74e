//! Running the first variant of a launch that the device takes.
//!
//! A driver may refuse a variant at any step, even when some of its kernels have been queued. The next variant then
//! starts from the beginning. Nothing needs to be undone for that, because of what plans promise of each variant:
//!
//! - It does not write its inputs, and never reads what its outputs held before. Even a `scatter`, which works in
//!   place, stores values that do not depend on its base. So doing a part of the work twice changes nothing. The
//!   exception is an update in place by a single kernel, which a driver refuses before any of it has run.
//! - The only arrays that it sets are its own temporaries, which are released here.
//! - A fault that one of its kernels records is the program's, which the next variant would meet too.

use std::borrow::Cow;
use std::ops::ControlFlow;

use cltailor_codegen_target::plan::{Code, Launch, LaunchId, Purpose, Step};
use smallvec::SmallVec;

use super::loaded::{Generated, Standing};
use super::refusal::Refusal;
use super::repeats::Folded;
use super::results::Choice;
use super::run::Run;
use crate::profile::Label;
use crate::{Error, Result};

/// A variant that was passed over.
struct Refused<'a> {
    variant: &'a str,
    refusal: Cow<'a, Refusal>,
}

impl<'a> Run<'a> {
    pub(super) fn launch(&mut self, id: LaunchId) -> Result<ControlFlow<()>> {
        let launch = &self.plan().launches[id.0 as usize];
        let mut refused: SmallVec<[Refused; 2]> = SmallVec::new();
        let mut folded = self.take_folded(id);
        let known = folded.as_ref().map(|folded| folded.variant());
        for (index, variant) in launch.variants().iter().enumerate().skip(known.map_or(0, |(index, _)| index)) {
            let built = match known {
                Some((_, variant)) if folded.is_some() => Ok(Ok(variant)),
                _ if variant.guards.iter().all(|guard| self.holds(&guard.condition)) => self.build_variant(id, index),
                _ => continue,
            };
            let refusal = match built {
                Ok(Ok(variant)) => match self.run_variant(id, index, variant, folded.take(), refused.is_empty()) {
                    Ok(flow) => return Ok(flow),
                    Err(error) if self.is_unwinding() => return Err(error),
                    Err(error) => Cow::Owned(self.give_up(launch, variant.code, error)?),
                },
                Ok(Err(refusal)) => Cow::Borrowed(refusal),
                Err(error) if self.is_unwinding() => return Err(error),
                Err(error) => Cow::Owned(Refusal::of(error)?),
            };
            if let Refusal::Failed { warning, .. } = &*refusal
                && !self.warnings.contains(warning)
            {
                self.warnings.push(warning.clone());
            }
            let is_expected = matches!(*refusal, Refusal::Limit(_));
            refused.push(Refused { variant: &variant.name, refusal });
            if self.stream.context.strict && !is_expected {
                break;
            }
        }
        Err(self.no_variant(launch, &refused))
    }

    /// Builds a variant's kernels if that has not been done, or says why it cannot run.
    fn build_variant(&mut self, id: LaunchId, index: usize) -> Result<Result<Generated<'a>, &'a Refusal>> {
        let context = &self.stream.context;
        // A build that succeeds leaves the variant built or refused, so this goes round twice at most.
        loop {
            match self.loaded.standing(id, index, context)? {
                Standing::Built(variant) => return Ok(Ok(variant)),
                Standing::Refused(refusal) => return Ok(Err(refusal)),
                Standing::Unbuilt(variant) if self.is_sequenced(variant) => return Ok(Ok(variant)),
                Standing::Unbuilt(variant) => self.build_with_others(variant)?,
            }
        }
    }

    fn is_unwinding(&self) -> bool {
        self.recorder.as_ref().is_some_and(|recorder| recorder.is_unwinding())
    }

    fn is_sequenced(&self, variant: Generated) -> bool {
        self.recorder.as_ref().is_some_and(|recorder| recorder.covers(variant))
    }

    /// Builds a variant, and all that the call is expected to need after it. That is forecast once, since another
    /// forecast from the same arguments would tell little more.
    #[cold]
    fn build_with_others(&mut self, variant: Generated<'a>) -> Result<()> {
        // A loop may turn out to have ended before this launch.
        self.flush()?;
        let context = &self.stream.context;
        let mut ahead = Vec::new();
        if let Some(known_call) = self.known_call.take() {
            let launched = self.loaded.sequence_loops(self.loaded.forecast(&known_call(), context), context)?;
            ahead = self.loaded.unbuilt_variants(&launched, context)?;
        }
        self.renew_sequencer()?;
        let needed = if self.is_sequenced(variant) { &[][..] } else { &[variant] };
        self.loaded.build(needed, &ahead, context)
    }

    fn run_variant(
        &mut self,
        id: LaunchId,
        index: usize,
        variant: Generated<'a>,
        folded: Option<Box<Folded<'a>>>,
        is_first_choice: bool,
    ) -> Result<ControlFlow<()>> {
        if let Some(folded) = folded {
            return self.run_folded(id, folded);
        }
        let flow = self.in_variant(id, index, variant, |run| run.steps(&variant.code.steps))?;
        if is_first_choice && self.recorder.is_some() {
            self.note_repeat(id, index, variant);
        }
        Ok(flow)
    }

    /// Has `run_steps` carry out a variant's steps.
    pub(super) fn in_variant(
        &mut self,
        id: LaunchId,
        index: usize,
        variant: Generated<'a>,
        run_steps: impl FnOnce(&mut Self) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let position = id.0 as usize;
        let is_profiled = self.stream.context.profiler.is_on();
        let bytes = if is_profiled { self.size(self.plan().launches[position].bytes()) as u64 } else { 0 };
        let needed = variant.code.variables;
        self.scalars.resize(self.scalars.len().max(needed.scalars as usize), 0i64.into());
        self.arrays.resize(self.arrays.len().max(needed.arrays as usize), None);

        self.label = Some(Label { site: &self.loaded.launches[position].site, bytes });
        self.variant = Some(variant);
        let flow = run_steps(self);
        self.label = None;
        self.variant = None;
        let choice = Choice { launch: position, variant: index };
        if flow.is_ok() && !self.ran.contains(&choice) {
            self.ran.push(choice);
        }
        flow
    }

    /// Leaves a variant that has failed on the way, unless the error ends the call.
    #[cold]
    fn give_up(&mut self, launch: &Launch, code: &Code, error: Error) -> Result<Refusal> {
        self.release_temporaries(&code.steps);
        // A driver that allocates a buffer at its first use does not say which one it had no room for.
        let array = match self.newest_result {
            Some(result) if result.origin == launch.origin => {
                format!("{} and the other arrays of `{}`", result.array, launch.name)
            }
            _ => format!("the arrays of `{}`", launch.name),
        };
        Refusal::of(error.allocating(&Purpose { array: array.into(), origin: launch.origin.clone() }))
    }

    fn release_temporaries(&mut self, steps: &[Step]) {
        Step::walk(steps, &mut |step| {
            if let Step::Release(array) = step {
                self.arrays[array.0 as usize] = None;
            }
        });
    }

    #[cold]
    fn no_variant(&self, launch: &Launch, refused: &[Refused]) -> Error {
        if let Some(Refusal::Failed { error, .. }) = refused.last().map(|last| &*last.refusal) {
            return error.clone();
        }
        let mut reasons: Vec<_> = refused.iter().map(|it| format!("in `{}`, {}", it.variant, it.refusal)).collect();
        if reasons.is_empty() {
            reasons.push("no variant takes arrays of these sizes".into());
        }
        Error::NoVariant { launch: launch.name.clone(), device: self.stream.context.traits.name.clone(), reasons }
    }
}
