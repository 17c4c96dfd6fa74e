//! Which dispatches gain from a tape, and which loops from a sequencer.
//!
//! A long dispatch gains nothing, and on a GPU runs better in a launch that is shaped for it alone. It also ends the
//! tape before it, and a tape of a few records costs more than their launches. So a loop is worth a sequencer if it
//! repeats often, and its short dispatches far outnumber its long ones.

use cltailor_codegen_target::plan::tape::CLEARED_WORDS;
use cltailor_codegen_target::plan::{Cooperation, Predictability, Workers};

use super::Member;
use crate::context::Traits;
use crate::entry::split::Load;

/// A call needs so many times the evidence that a forecast does, since after `prepare` it should build nothing.
const CAUTION: u64 = 2;
/// The fewest short dispatches that pay for a tape.
const SHORTEST_TAPE: u64 = 4;

/// A stretch holds at most this many records,
const RECORDS_OF_STRETCH: f64 = 2048.0;
/// and the work of this many of the longest dispatches: on a CPU for some milliseconds, since a thread that leaves it
/// is missed until its end, and on a GPU for some tens, after which other programs get their turn.
const WORK_OF_CPU_STRETCH: f64 = 2.0;
const WORK_OF_GPU_STRETCH: f64 = 512.0;
/// Under a watchdog, a dispatch that may take more of the limit than this is left to the splitter.
const MOST_OF_LIMIT: f64 = 0.125;
/// It keeps the numbers of groups and tickets far from overflowing.
const MOST_GROUPS: usize = 1 << 24;

/// What a record adds to a stretch.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub steps: usize,
    /// Its part of what a stretch may take.
    pub share: f64,
}

impl Cost {
    pub const LEAST: Self = Self { steps: 0, share: 1.0 / RECORDS_OF_STRETCH };

    /// That of a dispatch, unless it is long.
    pub fn of(load: &Load, workers: Workers, traits: &Traits) -> Option<Self> {
        let length = workers.length_of(load.steps);
        let of_limit = traits.launch_limit.map_or(0.0, |limit| load.share_of(limit, traits.compute_units));
        if length > 1.0 || of_limit > MOST_OF_LIMIT || load.groups > MOST_GROUPS {
            return None;
        }
        let is_cpu = workers.cooperation == Cooperation::Claims;
        let of_stretch = length / if is_cpu { WORK_OF_CPU_STRETCH } else { WORK_OF_GPU_STRETCH };
        Some(Self { steps: load.steps, share: Self::LEAST.share + of_stretch.max(of_limit) })
    }

    pub fn of_clear(words: usize, workers: Workers, traits: &Traits) -> Option<Self> {
        let groups = words.div_ceil(CLEARED_WORDS).max(1);
        let load = Load { groups, group: workers.group as usize, steps: words, predictability: Predictability::Steady };
        Self::of(&load, workers, traits)
    }
}

/// Whether a call that is expected to repeat so many short and long dispatches gains from a sequencer.
pub(super) fn is_worth_sequencer(short: u64, long: u64, traits: &Traits) -> bool {
    traits.fewest_taped.is_some_and(|fewest| short >= fewest) && short >= SHORTEST_TAPE * long
}

/// The dispatches that a loop has met.
#[derive(Default)]
pub(super) struct Census<'a> {
    short: u64,
    long: u64,
    /// The short ones since the last long one, and those just before that.
    streak: u64,
    previous_streak: u64,
    /// The kernels that the sequencer lacks, and how often they came.
    missed: Vec<Member<'a>>,
    misses: u64,
}

impl<'a> Census<'a> {
    pub fn count_short(&mut self) {
        self.short += 1;
        self.streak += 1;
    }

    pub fn count_long(&mut self) {
        self.long += 1;
        if self.streak > 0 {
            self.previous_streak = std::mem::take(&mut self.streak);
        }
    }

    /// Counts a short dispatch whose kernel the sequencer lacks. Gives all such kernels once it is time to add them.
    pub fn count_missed(&mut self, member: Member<'a>, traits: &Traits) -> Option<Vec<Member<'a>>> {
        self.count_short();
        self.misses += 1;
        if !self.missed.iter().any(|missed| std::ptr::eq(missed.slot, member.slot)) {
            self.missed.push(member);
        }
        if !is_worth_sequencer(self.misses / CAUTION, 0, traits)
            || !is_worth_sequencer(self.short / CAUTION, self.long, traits)
        {
            return None;
        }
        self.misses = 0;
        Some(std::mem::take(&mut self.missed))
    }

    /// Whether a tape is likely to get long enough.
    pub fn favours_tape(&self) -> bool {
        self.long == 0 || self.streak.max(self.previous_streak) >= SHORTEST_TAPE
    }
}
