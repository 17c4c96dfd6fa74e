//! The groups of a sequencer: how many there are, how they wait for each other, and which kernels they can play.

use cltailor_clinfo::{Defect, Target};

use crate::host_ir::{Kernel, ParameterType, Phase, tape};
use crate::machine::Machine;

/// The most buffers that one tape uses. A driver's work at each enqueue grows with them.
const MOST_BUFFERS: usize = 32;
/// Room for the sequencer's parameters that are not buffers of the tape's kernels.
const OTHER_PARAMETER_BYTES: u64 = 32;
/// The words of a tape that a group keeps in local memory at a time. It is also the limit on a record.
pub(super) const WINDOW_WORDS: usize = 1024;
/// The local memory that a sequencer needs beside its teams'.
const OWN_LOCAL_BYTES: u64 = 4 * WINDOW_WORDS as u64 + 8 * MOST_BUFFERS as u64 + 2 * Phase::LOCAL_ALIGNMENT;
/// PTX has 16 barriers for a group, and the first is that of the whole group.
const MOST_TEAMS_WITH_BARRIERS: u32 = 15;

/// The steps of one work-item past which a dispatch takes so long that a launch adds little. A CPU's thread is then
/// busy for a millisecond or more, and an H100 for some tens of microseconds.
const LONG_STEPS_OF_THREAD: usize = 16 << 20;
const LONG_STEPS_OF_LANE: usize = 1 << 10;

/// The largest group leaves each work-item 64 registers of four bytes. A phase that loads more than this at once would
/// spill. On an H100, `cavity_flow` then takes 1.7 times as long as with half of the group, and `lu`, which does not
/// spill, 0.75 times.
const MOST_LOADED_BYTES_IN_LARGEST_GROUP: u64 = 128;

/// How the workers of a sequencer learn that a round has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cooperation {
    /// Threads claim tickets, their own first, and wait only for those that another has claimed. One that has waited
    /// for long leaves. So it makes no difference to the result how many run at once, or for how long.
    Claims,
    /// The groups that have started by a deadline share all tickets, and the others leave. That needs a guarantee that
    /// a started group keeps running, and fences between groups.
    Residents,
    /// They do not. A round of several tickets is an enqueue of its own, and only the others share one.
    Apart,
}

/// The groups of a device's sequencers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workers {
    /// How they wait for each other.
    pub cooperation: Cooperation,
    /// How many keep the device busy.
    pub count: u32,
    /// The work-items of each.
    pub group: u32,
    /// How many buffers a tape may use.
    pub buffers: usize,
    lane_width: u32,
    /// The local memory that a worker's teams may share.
    local_bytes: u64,
    is_cpu: bool,
}

impl Workers {
    /// Those of a target, unless it cannot have a sequencer.
    pub fn of(target: &Target) -> Option<Self> {
        let machine = Machine::new(target, false);
        // A tape is in the byte order of most hosts.
        if target.is_big_endian() {
            return None;
        }
        let can = target.capabilities();
        let has_scoped_fences = can.ptx && target.device.compute_capability.is_some_and(|version| version.major >= 7);
        let (cooperation, group) = if target.has_thread_atomics() {
            (Cooperation::Claims, 1)
        } else if can.forward_progress && has_scoped_fences {
            (Cooperation::Residents, machine.largest_group())
        } else {
            (Cooperation::Apart, machine.group)
        };
        let pointer_bytes = u64::from(target.address_bits() / 8);
        let buffers = target.max_parameter_bytes().checked_sub(OTHER_PARAMETER_BYTES)? / pointer_bytes;
        let local_bytes = u64::from(machine.local_bytes()).checked_sub(OWN_LOCAL_BYTES)?;
        Some(Self {
            cooperation,
            count: machine.cores,
            group,
            buffers: MOST_BUFFERS.min(buffers as usize),
            lane_width: machine.lane_width,
            local_bytes,
            is_cpu: machine.is_cpu,
        })
    }

    /// The same on the device that runs the target's code, unless that cannot have a sequencer.
    pub fn on_device(self, device: &Target) -> Option<Self> {
        match self.cooperation {
            Cooperation::Claims if !device.has_thread_atomics() => {
                Some(Self { cooperation: Cooperation::Apart, ..self })
            }
            // Their kernel has barriers under conditions.
            Cooperation::Apart if device.has_defect(Defect::SkippedBarriers) => None,
            _ => Some(self),
        }
    }

    /// How long a dispatch of so many [steps](crate::host_ir::Work::steps) is. Past 1 it gains nothing from a tape.
    pub fn length_of(&self, steps: usize) -> f64 {
        let of_work_item = if self.is_cpu { LONG_STEPS_OF_THREAD } else { LONG_STEPS_OF_LANE };
        steps as f64 / (f64::from(self.count * self.group) * of_work_item as f64)
    }

    /// Whether a kernel can be a phase of theirs. It is printed to find that out.
    pub fn can_play(&self, kernel: &Kernel) -> bool {
        kernel.phase().and_then(|phase| self.teams(kernel, &phase)).is_some()
    }

    /// The same with smaller groups, if some phases need more registers and all fit.
    pub(super) fn fitted_to(self, kernels: &[Kernel], phases: &[Phase]) -> Self {
        let halved = Self { group: self.group / 2, ..self };
        let would_spill = phases.iter().any(|phase| phase.loaded_bytes > MOST_LOADED_BYTES_IN_LARGEST_GROUP);
        let all_fit = || kernels.iter().zip(phases).all(|(kernel, phase)| halved.teams(kernel, phase).is_some());
        if self.cooperation == Cooperation::Residents && would_spill && all_fit() { halved } else { self }
    }

    /// How many of a kernel's groups a worker plays side by side, unless it cannot play one.
    pub(super) fn teams(&self, kernel: &Kernel, phase: &Phase) -> Option<u32> {
        let buffers = phase.parameters.iter().filter(|&&parameter| parameter == ParameterType::Buffer).count();
        // One place is kept for the status block.
        if buffers >= self.buffers || record_words(phase) > WINDOW_WORDS {
            return None;
        }
        let is_whole_warps = kernel.group.is_multiple_of(self.lane_width);
        if phase.has_collective && !is_whole_warps {
            return None;
        }
        let mut teams = self.group / kernel.group;
        if phase.has_barrier && kernel.group != self.group {
            // Only PTX has barriers for a part of a group.
            if self.cooperation != Cooperation::Residents || !is_whole_warps {
                return None;
            }
            teams = teams.min(MOST_TEAMS_WITH_BARRIERS);
        }
        if let Some(fitting) = self.local_bytes.checked_div(phase.local_bytes) {
            teams = teams.min(fitting as u32);
        }
        (teams > 0).then_some(teams)
    }

    /// The words of a tape before its first record.
    pub fn counter_words(&self) -> usize {
        let lines = match self.cooperation {
            Cooperation::Claims => self.count as usize,
            Cooperation::Residents | Cooperation::Apart => 1,
        };
        tape::WORKER_LINES + lines * tape::LINE_WORDS
    }
}

/// The words that an argument takes in a record.
pub(super) fn argument_words(parameter: ParameterType) -> usize {
    match parameter {
        ParameterType::Buffer => 1,
        ParameterType::Scalar(scalar) => scalar.bytes().div_ceil(4),
    }
}

pub(super) fn record_words(phase: &Phase) -> usize {
    tape::record::ARGUMENTS + phase.parameters.iter().copied().map(argument_words).sum::<usize>()
}
