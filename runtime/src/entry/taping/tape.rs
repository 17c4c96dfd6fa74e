//! A tape while it is being recorded. Its layout is in [`tape`].

use cltailor_codegen_target::Scalar;
use cltailor_codegen_target::plan::tape::record;
use cltailor_codegen_target::plan::{Cooperation, Sequencer, Workers};
use smallvec::SmallVec;

#[cfg(doc)]
use cltailor_codegen_target::plan::tape;

use super::choice::Cost;

/// A waiting thread looks once in the time of so many steps. That allows a nanosecond or two for each.
const STEPS_PER_LOOK: usize = 16;

/// The arguments of one record.
#[derive(Default)]
pub(super) struct Arguments(SmallVec<[u32; 64]>);

impl Arguments {
    pub fn push(&mut self, word: u32) {
        self.0.push(word);
    }

    pub fn push_scalar(&mut self, scalar: Scalar) {
        self.push(scalar.bits() as u32);
        if scalar.scalar_type().bytes() == 8 {
            self.push((scalar.bits() >> 32) as u32);
        }
    }
}

/// The records that one enqueue plays. Threads that have left one stretch come back for the next.
pub(super) struct Stretch {
    /// The position of its first record, and that after its last.
    pub start: u32,
    pub end: u32,
    /// How many workers it has use for.
    pub workers: u32,
    /// How much of what a stretch may take it has taken.
    fullness: f64,
}

#[derive(Default)]
pub(super) struct Tape {
    words: Vec<u32>,
    records: usize,
    stretches: Vec<Stretch>,
    /// The tickets of all rounds so far.
    tickets: u32,
    /// The position of the last round, if it has one ticket and so may take more records.
    open_round: Option<usize>,
}

impl Tape {
    pub fn records(&self) -> usize {
        self.records
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    fn is_stretch_full(&self, cost: Cost) -> bool {
        self.stretches.last().is_some_and(|stretch| stretch.fullness + cost.share > 1.0)
    }

    /// Whether a record needs a new tape. One has counters for a single roll call, and so for a single stretch.
    pub fn must_end_before(&self, cost: Cost, workers: Workers) -> bool {
        workers.cooperation == Cooperation::Residents && self.is_stretch_full(cost)
    }

    pub fn push(&mut self, sequencer: &Sequencer, case: u32, groups: u32, cost: Cost, arguments: &Arguments) {
        let workers = sequencer.workers;
        if self.is_empty() {
            self.words.resize(workers.counter_words(), 0);
        }
        let tickets = sequencer.tickets(case, groups);
        let position = self.words.len();
        let is_serial = tickets == 1 && self.open_round.is_some();
        if self.is_empty() || self.is_stretch_full(cost) || (workers.cooperation == Cooperation::Apart && !is_serial) {
            self.stretches.push(Stretch { start: position as u32, end: 0, workers: 1, fullness: 0.0 });
            self.open_round = None;
        }

        self.words.resize(position + sequencer.record_words, 0);
        let new = &mut self.words[position..];
        new[record::CASE] = case;
        new[record::GROUPS] = groups;
        new[record::TICKETS] = tickets;
        new[record::TURN] = self.tickets;
        new[record::ARGUMENTS..][..arguments.0.len()].copy_from_slice(&arguments.0);
        let round = match self.open_round {
            Some(round) if tickets == 1 => {
                self.words[position - sequencer.record_words + record::IS_JOINED] = 1;
                round
            }
            _ => {
                self.tickets += tickets;
                position
            }
        };
        self.open_round = (tickets == 1).then_some(round);
        self.words[round + record::LOOKS] += (cost.steps / tickets as usize / STEPS_PER_LOOK + 1) as u32;
        self.records += 1;

        let stretch = self.stretches.last_mut().expect("the record is in one");
        stretch.end = self.words.len() as u32;
        stretch.fullness += cost.share;
        stretch.workers = stretch.workers.max(match workers.cooperation {
            // Each thread has its own lane of every round.
            Cooperation::Claims if tickets > 1 => workers.count,
            _ => tickets,
        });
    }

    pub fn finish(self) -> (Vec<u32>, Vec<Stretch>) {
        (self.words, self.stretches)
    }
}
