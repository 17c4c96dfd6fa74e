//! Going past a loop's exit without waiting for its condition.
//!
//! At an [`ExitTest`](cltailor_codegen_target::plan::WaitCause::ExitTest) the host notes its variables, records the
//! test, and goes on as if the loop did. If the condition holds, the device stops at that record, so nothing that was
//! recorded later ever runs. The host learns that at its next wait. It then unwinds to the loop as from an error, puts
//! the variables back, and takes the exit.
//!
//! What the host does in between may never have been meant to happen. So an error counts only once the exits before it
//! are known not to be taken, and the host waits before any command or build, and before it has gone far.

use cltailor_codegen_target::Scalar;
use cltailor_codegen_target::plan::tape::EXIT_TEST;
use cltailor_codegen_target::plan::{Loop, SlotRead, Step, status};

use super::choice::Cost;
use crate::entry::run::Run;
use crate::memory::View;
use crate::{Error, Result};

/// How many exits the host goes past before its first wait. It goes twice as far after each, and so never does more
/// than twice the work that was needed.
const FIRST_REACH: usize = 8;
const MOST_REACH: usize = 128;
/// The most records and iterations after an exit that may have been taken, since inner loops can be of any length.
const MOST_UNSURE_STEPS: usize = 8192;

/// The host's state at an exit that it went past.
struct PassedExit<'a> {
    /// How many loops were open.
    depth: usize,
    /// The steps of the iteration that follow the test.
    rest: &'a [Step],
    /// The scalars, with the condition holding.
    scalars: Vec<Scalar>,
    arrays: Vec<SavedArray>,
    /// How many variants had run.
    variants_run: usize,
}

/// An array by its place among the held buffers. A reference would keep the loop from working in place.
struct SavedArray {
    id: usize,
    held: usize,
    offset: usize,
}

pub(super) struct Exits<'a> {
    /// Those that may have been taken, in order. The device knows them by their numbers, from 1.
    pending: Vec<PassedExit<'a>>,
    /// The one that was taken, while the host unwinds to its loop.
    taken: Option<PassedExit<'a>>,
    depth: usize,
    /// How many may be pending.
    reach: usize,
    /// Those that were not taken, since the last one that was.
    passed: usize,
    unsure_steps: usize,
}

impl Default for Exits<'_> {
    fn default() -> Self {
        Self { pending: Vec::new(), taken: None, depth: 0, reach: FIRST_REACH, passed: 0, unsure_steps: 0 }
    }
}

impl Exits<'_> {
    pub fn are_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn is_taken(&self) -> bool {
        self.taken.is_some()
    }

    pub fn count_step(&mut self) {
        self.unsure_steps += usize::from(self.are_pending());
    }

    /// Settles all that are pending, given the number of the one that was taken or zero.
    fn settle(&mut self, stopped: usize) {
        if stopped == 0 {
            self.passed += self.pending.len();
            self.reach = MOST_REACH.min(self.reach.max(2 * self.pending.len()));
        } else {
            self.taken = Some(self.pending.swap_remove(stopped - 1));
            // An inner loop is likely to be about as long the next time.
            self.reach = (std::mem::take(&mut self.passed) + stopped + 1).clamp(FIRST_REACH, MOST_REACH);
        }
        self.pending.clear();
        self.unsure_steps = 0;
    }
}

impl<'a> Run<'a> {
    /// Runs a loop to the exit that the device takes, or to its end.
    pub(super) fn iterate_past_exits(&mut self, repeated: &'a Loop) -> Result<()> {
        self.recorder().exits.depth += 1;
        let mut outcome = self.iterate(repeated);
        let exits = &mut self.recorder().exits;
        let depth = exits.depth;
        exits.depth -= 1;
        if exits.pending.iter().any(|exit| exit.depth == depth) {
            outcome = self.flush().and(outcome);
        }
        match self.recorder().exits.taken.take_if(|exit| exit.depth == depth) {
            Some(exit) => self.take_exit(exit),
            None => outcome,
        }
    }

    /// Waits at the start of an iteration if the host has gone far past an exit.
    pub(in crate::entry) fn limit_speculation(&mut self) -> Result<()> {
        let Some(recorder) = &mut self.recorder else { return Ok(()) };
        recorder.exits.count_step();
        if recorder.exits.unsure_steps > MOST_UNSURE_STEPS { self.flush() } else { Ok(()) }
    }

    /// Records an exit test and goes on as if its condition did not hold, unless it is better to wait. Gives whether it
    /// did. `rest` are the steps of the iteration that follow.
    pub(in crate::entry) fn pass_exit(&mut self, condition: SlotRead, rest: &'a [Step]) -> Result<bool> {
        let Some(recorder) = &mut self.recorder else { return Ok(false) };
        if recorder.sequencer.is_none() || !recorder.census.favours_tape() {
            return Ok(false);
        }
        if recorder.exits.pending.len() >= recorder.exits.reach {
            return Ok(false);
        }
        let number = recorder.exits.pending.len() as u32 + 1;
        self.status()?;
        self.record(EXIT_TEST, 1, Cost::LEAST, |_, arguments| {
            arguments.push(status::slot_offset(condition.slot) as u32);
            arguments.push(number);
            Ok(())
        })?;

        let mut scalars = self.scalars[..self.plan().variables.scalars as usize].to_vec();
        scalars[condition.scalar.0 as usize] = true.into();
        self.scalars[condition.scalar.0 as usize] = false.into();
        let recorder = self.recorder.as_mut().expect("it has just recorded the test");
        let mut arrays = Vec::new();
        for (id, view) in self.arrays.iter().enumerate() {
            if let Some(view) = view {
                arrays.push(SavedArray { id, held: recorder.held.hold(&view.buffer), offset: view.offset });
            }
        }
        let exits = &mut recorder.exits;
        exits.pending.push(PassedExit { depth: exits.depth, rest, scalars, arrays, variants_run: self.ran.len() });
        Ok(true)
    }

    /// After the status block was read, starts to unwind if the device has taken an exit.
    pub(in crate::entry) fn settle_exits(&mut self) -> Result<()> {
        let (Some(recorder), Some(status)) = (&mut self.recorder, &mut self.status) else { return Ok(()) };
        if !recorder.exits.are_pending() {
            return Ok(());
        }
        let stopped = status.take_stop(self.stream).inspect_err(|error| recorder.failure = Some(error.clone()))?;
        recorder.exits.settle(stopped);
        if stopped == 0 { Ok(()) } else { Err(Error::Invalid("a loop has gone past its end".into())) }
    }

    fn take_exit(&mut self, exit: PassedExit<'a>) -> Result<()> {
        self.scalars[..exit.scalars.len()].copy_from_slice(&exit.scalars);
        self.arrays.fill(None);
        for SavedArray { id, held, offset } in exit.arrays {
            self.arrays[id] = Some(View { buffer: self.recorder().held.get(held).clone(), offset });
        }
        self.ran.truncate(exit.variants_run);
        self.steps(exit.rest).map(drop)
    }
}
