//! Host loops whose dispatches go to a tape, which one enqueue of a [sequencer] plays.
//!
//! A call has a [`Recorder`] while it is in a host loop. The interpreter runs as always, but a short dispatch becomes a
//! record. Any other command must not overtake the records, so it first has the tape enqueued ([`Run::flush`]).
//!
//! | File | Job |
//! |---|---|
//! | `tape.rs` | The records, and the stretches that are enqueued. |
//! | `held.rs` | The buffers that records use, and their reuse. |
//! | `exits.rs` | Going past an exit without waiting for its condition, and going back if it was taken. |
//! | `choice.rs` | Which dispatches gain from a tape. |
//! | `sequencers.rs` | Building a plan's sequencer. |
//!
//! [sequencer]: cltailor_codegen_target::plan::Sequencer

mod choice;
mod exits;
mod held;
mod sequencers;
mod tape;

use std::collections::VecDeque;
use std::sync::Arc;

use cltailor_codegen_target::plan::tape::{CLEAR, CLEARED_WORDS};
use cltailor_codegen_target::plan::{Argument, ArrayId, Cooperation, Dispatch, Loop, Workers};

use self::choice::{Census, Cost};
use self::exits::Exits;
use self::held::Held;
use self::sequencers::BuiltSequencer;
pub(super) use self::sequencers::{Member, Sequencers};
use self::tape::{Arguments, Tape};
use super::loaded::Generated;
use super::run::Run;
use crate::build::KernelValue;
use crate::memory::{Block, Buffer};
use crate::profile::Label;
use crate::raw::QueuedTransfer;
use crate::{Error, Result};

/// A GPU's first tape has this many records, so that it starts early. Each later one has twice as many.
const FIRST_RECORDS: usize = 32;
const MOST_RECORDS: usize = 2048;
/// A CPU's threads would have to share their cores with a host that records, so the two take long turns.
const RECORDS_OF_TURN: usize = 16 << 10;
/// How many tapes the host may be ahead of a GPU.
const MOST_UPLOADS: usize = 3;
/// So much memory is not left idle for the sake of a tape, nor taken for an iteration that may never run.
const LARGE_BYTES: usize = 32 << 20;

/// What a call has recorded in its present loop.
pub(super) struct Recorder<'a> {
    workers: Workers,
    /// The plan's sequencer, as it was when the tape was last empty.
    sequencer: Option<Arc<BuiltSequencer>>,
    tape: Tape,
    /// The records at which the tape is enqueued.
    capacity: usize,
    held: Held,
    exits: Exits<'a>,
    census: Census<'a>,
    uploads: VecDeque<QueuedTransfer<u32>>,
    /// Why a tape could not be enqueued. Its work is lost, so no other variant can make up for that.
    failure: Option<Error>,
}

impl Recorder<'_> {
    fn new(workers: Workers, sequencer: Option<Arc<BuiltSequencer>>) -> Box<Self> {
        Box::new(Self {
            workers,
            sequencer,
            tape: Tape::default(),
            capacity: if workers.cooperation == Cooperation::Claims { RECORDS_OF_TURN } else { FIRST_RECORDS },
            held: Held::default(),
            exits: Exits::default(),
            census: Census::default(),
            uploads: VecDeque::new(),
            failure: None,
        })
    }

    fn case_of(&self, member: Member) -> Option<u32> {
        self.sequencer.as_ref()?.case_of(member)
    }

    /// Whether all of a variant's kernels can be recorded, so that none has to be built on its own yet.
    pub fn covers(&self, variant: Generated) -> bool {
        variant.members().all(|member| self.case_of(member).is_some())
    }

    /// Whether it has a reference to a buffer.
    pub fn holds(&self, buffer: &Arc<Buffer>) -> bool {
        self.held.find(buffer).is_some()
    }

    /// Whether an error is on its way out to a loop, and so says nothing of the variant that it passes through.
    pub fn is_unwinding(&self) -> bool {
        self.failure.is_some() || self.exits.is_taken()
    }
}

impl<'a> Run<'a> {
    fn recorder(&mut self) -> &mut Recorder<'a> {
        self.recorder.as_mut().expect("the call is in a loop that it records")
    }

    /// Runs a loop of the host program, on tapes if the device has a sequencer.
    pub(super) fn host_loop(&mut self, repeated: &'a Loop) -> Result<()> {
        if self.recorder.is_some() {
            return self.iterate_past_exits(repeated);
        }
        let Some(workers) = self.loaded.workers(&self.stream.context) else { return self.iterate(repeated) };
        self.recorder = Some(Recorder::new(workers, self.loaded.sequencers.latest()));
        let outcome = self.iterate_past_exits(repeated).and_then(|()| self.enqueue_tape());
        self.recorder = None;
        outcome
    }

    /// Makes it safe to queue a command: all that was recorded is queued, and no exit before it was taken.
    pub(super) fn flush(&mut self) -> Result<()> {
        match &self.recorder {
            None => Ok(()),
            Some(recorder) if recorder.exits.are_pending() => self.read_status().map(drop),
            Some(_) => self.enqueue_tape(),
        }
    }

    /// Goes on with the plan's latest sequencer.
    pub(super) fn renew_sequencer(&mut self) -> Result<()> {
        self.flush()?;
        if let Some(recorder) = &mut self.recorder {
            recorder.sequencer = self.loaded.sequencers.latest();
        }
        Ok(())
    }

    /// Records a dispatch, unless it is better enqueued on its own. Gives whether it did.
    pub(super) fn record_dispatch(&mut self, dispatch: &Dispatch, member: Member<'a>, groups: usize) -> Result<bool> {
        let Some(workers) = self.recorder.as_ref().map(|recorder| recorder.workers) else { return Ok(false) };
        let load = self.load_of(dispatch, member.kernel, groups);
        let cost = load.and_then(|load| Cost::of(&load, workers, &self.stream.context.traits));
        let Some(cost) = cost else {
            self.recorder().census.count_long();
            return Ok(false);
        };
        let Some(case) = self.choose_case(member)? else { return Ok(false) };
        self.record(case, groups as u32, cost, |run, arguments| run.encode(dispatch, member, arguments))?;
        Ok(true)
    }

    /// The case of a short dispatch, unless it is not to be recorded.
    fn choose_case(&mut self, member: Member<'a>) -> Result<Option<u32>> {
        let traits = &self.stream.context.traits;
        let recorder = self.recorder();
        if let Some(case) = recorder.case_of(member) {
            recorder.census.count_short();
            let is_wanted = recorder.census.favours_tape() || member.slot.built().is_none();
            return Ok(is_wanted.then_some(case));
        }
        if !member.is_playable(recorder.workers) {
            recorder.census.count_long();
            return Ok(None);
        }
        // No forecast foresaw that this kernel would be repeated so often.
        let Some(missed) = recorder.census.count_missed(member, traits) else { return Ok(None) };
        self.flush()?;
        self.loaded.extend_sequencer(&missed, &self.stream.context)?;
        self.renew_sequencer()?;
        Ok(self.recorder().case_of(member))
    }

    fn encode(&mut self, dispatch: &Dispatch, member: Member, arguments: &mut Arguments) -> Result<()> {
        for argument in &dispatch.args {
            match argument {
                Argument::Scalar(expr) => arguments.push_scalar(self.value(expr)),
                Argument::Sequence => arguments.push(self.sequence),
                Argument::FirstGroup => arguments.push(0),
                Argument::Input(id) => arguments.push(self.position_of(*id, false)?),
                Argument::Output(id) => arguments.push(self.position_of(*id, true)?),
                Argument::Status => {
                    self.status()?;
                    arguments.push(self.recorder().held.position_of_status());
                }
                Argument::Tables => {
                    let tables = member.slot.tables(member.kernel, self.stream)?;
                    arguments.push(self.recorder().held.position_of(&tables, false));
                }
                Argument::Spill { .. } | Argument::Packed(_) => unreachable!("no phase has such parameters"),
            }
        }
        Ok(())
    }

    /// The position of an array's buffer among the sequencer's arguments.
    fn position_of(&mut self, array: ArrayId, is_written: bool) -> Result<u32> {
        match (&self.arrays[array.0 as usize], &mut self.recorder) {
            (Some(view), Some(recorder)) => Ok(recorder.held.position_of(&view.buffer, is_written)),
            _ => Err(self.malformed(format!("uses array {} unset", array.0))),
        }
    }

    /// Records the zeroing of an array's first bytes, if that is worthwhile. Gives whether it did.
    pub(super) fn record_clear(&mut self, array: ArrayId, bytes: usize) -> Result<bool> {
        let Some(recorder) = &self.recorder else { return Ok(false) };
        let offset = self.memory(array)?.offset;
        let words = bytes / 4;
        let cost = Cost::of_clear(words, recorder.workers, &self.stream.context.traits);
        let (Some(cost), Ok(end)) = (cost, u32::try_from(offset / 4 + words)) else { return Ok(false) };
        if recorder.tape.is_empty() && !recorder.exits.are_pending() || !offset.is_multiple_of(4) {
            return Ok(false);
        }
        self.record(CLEAR, words.div_ceil(CLEARED_WORDS).max(1) as u32, cost, |run, arguments| {
            arguments.push(run.position_of(array, true)?);
            arguments.push(end - words as u32);
            arguments.push(words as u32);
            Ok(())
        })?;
        Ok(true)
    }

    /// Adds a record, with the arguments that `encode` gives.
    fn record(
        &mut self,
        case: u32,
        groups: u32,
        cost: Cost,
        encode: impl Fn(&mut Self, &mut Arguments) -> Result<()>,
    ) -> Result<()> {
        let recorder = self.recorder();
        if recorder.tape.records() >= recorder.capacity || recorder.tape.must_end_before(cost, recorder.workers) {
            self.enqueue_full_tape()?;
        }
        let mut arguments = Arguments::default();
        let earlier_buffers = self.recorder().held.positions_used();
        encode(self, &mut arguments)?;
        let recorder = self.recorder();
        if recorder.held.positions_used() > recorder.workers.buffers {
            recorder.held.forget_positions_from(earlier_buffers);
            self.enqueue_tape()?;
            arguments = Arguments::default();
            encode(self, &mut arguments)?;
        }
        let Recorder { tape, sequencer, exits, .. } = self.recorder();
        let sequencer = sequencer.as_ref().expect("only a sequencer's cases are recorded");
        tape.push(&sequencer.code, case, groups, cost, &arguments);
        exits.count_step();
        Ok(())
    }

    fn enqueue_full_tape(&mut self) -> Result<()> {
        self.enqueue_tape()?;
        let recorder = self.recorder();
        if recorder.workers.cooperation == Cooperation::Claims {
            return self.stream.finish();
        }
        recorder.capacity = MOST_RECORDS.min(2 * recorder.capacity);
        Ok(())
    }

    /// Queues all that was recorded.
    pub(super) fn enqueue_tape(&mut self) -> Result<()> {
        let Some(recorder) = &mut self.recorder else { return Ok(()) };
        if let Some(failure) = &recorder.failure {
            return Err(failure.clone());
        }
        if recorder.tape.is_empty() {
            return Ok(());
        }
        let tape = std::mem::take(&mut recorder.tape);
        let outcome = self.play(tape);
        let recorder = self.recorder();
        recorder.held.forget_positions();
        recorder.failure = outcome.clone().err();
        outcome
    }

    fn play(&mut self, tape: Tape) -> Result<()> {
        let stream = self.stream;
        let recorder = self.recorder.as_mut().expect("it has recorded the tape");
        let (words, stretches) = tape.finish();
        let memory = recorder.upload(stream, words)?;
        let tests_exits = recorder.exits.are_pending();
        let mut status: &Block = &memory;
        if let Some(taken) = &mut self.status
            && (tests_exits || recorder.held.uses_status())
        {
            taken.memory.hand_over(stream)?;
            status = taken.memory.block();
        }

        // The tape stands in for each buffer that is not needed.
        let written = |block| KernelValue::Memory { block, written: true };
        let mut args = vec![written(&memory); BuiltSequencer::FIRST_BUFFER + recorder.workers.buffers];
        if tests_exits {
            args[BuiltSequencer::STATUS] = written(status);
        }
        recorder.held.fill_arguments(&mut args[BuiltSequencer::FIRST_BUFFER..], status);
        let sequencer = recorder.sequencer.as_ref().expect("only a sequencer's cases are recorded");
        let label = Label { site: &sequencer.site, bytes: 0 };
        let group = sequencer.code.workers.group as usize;
        for stretch in stretches {
            args[BuiltSequencer::START] = KernelValue::Scalar(stretch.start.into());
            args[BuiltSequencer::END] = KernelValue::Scalar(stretch.end.into());
            sequencer.kernel().launch(stream, &args, &[stretch.workers as usize * group], &[group], label)?;
            // A watchdog times a driver's whole batch of commands.
            if stream.context.traits.launch_limit.is_some() {
                stream.handle().flush()?;
            }
        }
        stream.handle().flush()
    }

    /// Memory for an array in a loop. The buffers that a tape has done with stay out of the pool, and serve first.
    pub(super) fn allocate_in_loop(&mut self, bytes: usize) -> Result<Arc<Buffer>> {
        let held = &mut self.recorder().held;
        if let Some(buffer) = held.reuse(bytes) {
            return Ok(buffer);
        }
        if held.is_crowded() || held.idle_bytes() > LARGE_BYTES {
            self.release_held()?;
        } else if bytes > LARGE_BYTES {
            self.flush()?;
        }
        match self.stream.allocate(bytes) {
            Err(Error::OutOfMemory { .. }) => {
                self.release_held()?;
                self.stream.allocate(bytes)
            }
            outcome => outcome,
        }
    }

    fn release_held(&mut self) -> Result<()> {
        self.flush()?;
        self.recorder().held = Held::default();
        Ok(())
    }
}

impl Recorder<'_> {
    /// Puts a tape in the device's memory, without waiting for what is queued.
    fn upload(&mut self, stream: &Arc<crate::stream::Stream>, words: Vec<u32>) -> Result<Arc<Buffer>> {
        let memory = stream.allocate((4 * words.len()).next_power_of_two())?;
        if memory.host().is_some() && memory.uses.lock().is_idle() {
            stream.write(bytemuck::cast_slice(&words), &memory, 0)?;
            return Ok(memory);
        }
        if self.uploads.len() == MOST_UPLOADS {
            self.uploads.pop_front().map(QueuedTransfer::wait).transpose()?;
        }
        self.uploads.push_back(QueuedTransfer::write(stream, words, &memory, 0)?);
        Ok(memory)
    }
}
