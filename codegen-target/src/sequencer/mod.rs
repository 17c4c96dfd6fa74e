//! Sequencers: kernels that run the dispatches of a host loop one after another, with no launch or wait between them.
//!
//! The runtime goes through a loop's host program as always, but writes each short dispatch to a [tape](tape) instead of
//! enqueuing it. One enqueue of a sequencer then plays hundreds of them. The loop's kernels are its *phases*: the same
//! code with the same groups, so a result has the same bits either way. Since the host still chooses variants and
//! places arrays, nothing about a loop has to be known in advance.
//!
//! | File | Job |
//! |---|---|
//! | `workers.rs` | The shape of a sequencer on a device, and the kernels that it can play. |
//! | `threads.cl` | The kernel for a CPU whose threads can wait for each other. |
//! | `groups.cl` | The kernel for a GPU, and for any other device. |
//!
//! This file writes what those two need: constants, and the function that plays a worker's share of a record.
//!
//! ```c
//! void play(record, buffers, uint ticket, uint item, local uchar* shared) {
//!   switch (record[CASE]) {
//!     case 2:                                            // Four teams of 256 work-items.
//!       for (group = ticket + item / 256 * tickets; group < groups; group += 4 * tickets)
//!         kernel_1f_phase(buffers[record[6]], (int)record[7], group, item % 256, item / 256, shared + …);
//!   }
//! }
//! ```

mod workers;

use std::fmt::Write;

use rustc_hash::FxHashSet;

pub use workers::{Cooperation, Workers};
use workers::{WINDOW_WORDS, argument_words, record_words};

use crate::ScalarType;
use crate::host_ir::{Kernel, ParameterType, Phase, status, tape};

/// The arguments of the cases that every sequencer has.
const MOST_BUILT_IN_ARGUMENTS: usize = 3;
/// A thread's share of a long dispatch is cut into at most this many tickets. More would even out little.
const MOST_TICKETS_OF_THREAD: u32 = 32;
/// Where each round is an enqueue, the most groups for each compute unit. It is more than any can hold.
const MOST_TICKETS_OF_UNIT: u32 = 64;

/// A kernel that plays tapes of some other kernels.
///
/// Its arguments are the tape, the positions in it at which to start and to end, the status block, and then
/// [`Workers::buffers`] buffers. It does nothing once the status block says that a tape has [stopped](status::STOPPED).
/// Where no exit is tested the tape itself will do for that block, since it has a zero in the same place.
#[derive(Clone, Debug)]
pub struct Sequencer {
    /// The kernel itself.
    pub kernel: Kernel,
    /// Its groups.
    pub workers: Workers,
    /// The length of each record.
    pub record_words: usize,
    /// For each case, how many of its groups a worker plays side by side.
    teams: Vec<u32>,
}

/// A kernel that a sequencer plays.
struct Member {
    phase: Phase,
    group: u32,
    teams: u32,
}

impl Sequencer {
    /// The name of its kernel function.
    const NAME: &str = "sequencer";

    /// The sequencer whose cases from [`tape::FIRST_KERNEL`] on are these kernels.
    ///
    /// They must be distinct and have the same options, and the workers must [be able to play](Workers::can_play) each.
    pub fn new(workers: Workers, kernels: &[Kernel]) -> Self {
        let phases: Vec<Phase> = kernels.iter().map(|kernel| kernel.phase().expect("it is playable")).collect();
        let workers = workers.fitted_to(kernels, &phases);
        let mut members = Vec::new();
        for (kernel, phase) in kernels.iter().zip(phases) {
            let teams = workers.teams(kernel, &phase).expect("it is playable");
            members.push(Member { phase, group: kernel.group, teams });
        }
        let shortest_record = tape::record::ARGUMENTS + MOST_BUILT_IN_ARGUMENTS;
        let record_words = members.iter().map(|member| record_words(&member.phase)).fold(shortest_record, usize::max);
        let local_bytes = members.iter().map(|member| member.phase.local_bytes * u64::from(member.teams)).max();

        let mut source = String::new();
        let mut seen = FxHashSet::default();
        for piece in members.iter().flat_map(|member| &member.phase.prelude) {
            if seen.insert(piece) {
                source += piece;
            }
        }
        write_constants(&mut source, workers, record_words, local_bytes.unwrap_or(0));
        write_sub_group_size(&mut source, &members);
        let template = match workers.cooperation {
            Cooperation::Claims => include_str!("threads.cl"),
            Cooperation::Residents | Cooperation::Apart => include_str!("groups.cl"),
        };
        let (before, after) = template.split_once("PHASES\n").expect("a template has a place for the phases");
        source += before;
        for member in &members {
            source += &member.phase.text;
            source.push('\n');
        }
        write_play(&mut source, workers, &members);
        source += after;

        let kernel = Kernel {
            name: Self::NAME.into(),
            source,
            options: kernels.first().map(|kernel| kernel.options.clone()).unwrap_or_default(),
            group: workers.group,
            ..Kernel::default()
        };
        let mut teams = vec![1; tape::FIRST_KERNEL as usize];
        teams.extend(members.iter().map(|member| member.teams));
        Self { kernel, workers, record_words, teams }
    }

    /// The case of the kernel at a position of the list that a sequencer was made from.
    pub fn case_at(position: usize) -> u32 {
        tape::FIRST_KERNEL + position as u32
    }

    /// Whether it has a case.
    pub fn has(&self, case: u32) -> bool {
        (case as usize) < self.teams.len()
    }

    /// How many tickets a dispatch of a case gets. What one worker plays at once needs no others, and so no wait.
    pub fn tickets(&self, case: u32, groups: u32) -> u32 {
        if groups <= self.teams[case as usize] {
            return 1;
        }
        let Workers { cooperation, count, .. } = self.workers;
        match cooperation {
            Cooperation::Claims => groups.min(MOST_TICKETS_OF_THREAD * count),
            Cooperation::Residents => groups.min(count),
            Cooperation::Apart => groups.div_ceil(self.teams[case as usize]).min(MOST_TICKETS_OF_UNIT * count),
        }
    }
}

fn write_constants(out: &mut String, workers: Workers, record_words: usize, local_bytes: u64) {
    use tape::record;
    let constants = [
        ("FINISHED", tape::FINISHED),
        ("WORKER_LINES", tape::WORKER_LINES),
        ("LINE_WORDS", tape::LINE_WORDS),
        ("CASE", record::CASE),
        ("GROUPS", record::GROUPS),
        ("TICKETS", record::TICKETS),
        ("TURN", record::TURN),
        ("IS_JOINED", record::IS_JOINED),
        ("LOOKS", record::LOOKS),
        ("ARGUMENTS", record::ARGUMENTS),
        ("EXIT_TEST", tape::EXIT_TEST as usize),
        ("STOPPED", status::STOPPED),
        ("RECORD_WORDS", record_words),
        ("WINDOW_WORDS", WINDOW_WORDS / record_words * record_words),
        ("WORKERS", workers.count as usize),
        ("WORK_ITEMS", workers.group as usize),
        ("BUFFERS", workers.buffers),
        ("SHARED_BYTES", local_bytes.max(Phase::LOCAL_ALIGNMENT) as usize),
        ("SHARED_ALIGNMENT", Phase::LOCAL_ALIGNMENT as usize),
        ("ARE_RESIDENT", usize::from(workers.cooperation == Cooperation::Residents)),
    ];
    for (name, value) in constants {
        _ = writeln!(out, "#define {name} {value}u");
    }
    let list = |item: fn(usize) -> String| (0..workers.buffers).map(item).collect::<String>();
    _ = writeln!(out, "#define BUFFER_PARAMETERS {}", list(|at| format!(", global void* buffer{at}")));
    _ = writeln!(out, "#define LIST_BUFFERS(list) {}", list(|at| format!("list[{at}] = buffer{at}; ")));
}

fn write_sub_group_size(out: &mut String, members: &[Member]) {
    *out += "#define SUB_GROUP_SIZE";
    if let Some(lanes) = members.iter().find_map(|member| member.phase.sub_group) {
        _ = write!(out, " __attribute__((intel_reqd_sub_group_size({lanes})))");
    }
    *out += "\n\n";
}

fn write_play(out: &mut String, workers: Workers, members: &[Member]) {
    let (clear, words, work_items) = (tape::CLEAR, tape::CLEARED_WORDS, workers.group);
    _ = write!(
        out,
        "void play(Record record, Buffers buffers, uint ticket, uint item, local uchar* shared) {{
  uint groups = record[GROUPS];
  uint tickets = record[TICKETS];
  switch (record[CASE]) {{
    case {clear}:
      for (uint group = ticket; group < groups; group += tickets) {{
        global uint* words = (global uint*)buffers[record[ARGUMENTS]] + record[ARGUMENTS + 1] + group * {words};
        size_t count = min(record[ARGUMENTS + 2] - group * {words}, {words}u);
        for (size_t at = item; at < count; at += {work_items}) words[at] = 0;
      }}
      break;
"
    );
    for (case, member) in (tape::FIRST_KERNEL..).zip(members) {
        write_case(out, case, member);
    }
    *out += "  }\n}\n";
}

fn write_case(out: &mut String, case: u32, member: &Member) {
    let Member { phase, group: size, teams } = member;
    let Phase { name, local_bytes, .. } = phase;
    let arguments = arguments(&phase.parameters);
    // The team's next group uses the same local memory.
    let barrier = if phase.has_barrier { format!("\n        TEAM_BARRIER(team, {size});") } else { String::new() };
    _ = write!(
        out,
        "    case {case}: {{
      uint team = item / {size};
      if (team >= {teams}) break;
      for (uint group = ticket + team * tickets; group < groups; group += {teams} * tickets) {{
        {name}({arguments}group, item % {size}, team, shared + team * {local_bytes});{barrier}
      }}
      break;
    }}
"
    );
}

/// The text that reads a kernel's arguments from its record, with a comma after each.
fn arguments(parameters: &[ParameterType]) -> String {
    let mut text = String::new();
    let mut at = tape::record::ARGUMENTS;
    for &parameter in parameters {
        _ = match parameter {
            ParameterType::Buffer => write!(text, "buffers[record[{at}]], "),
            ParameterType::Scalar(ScalarType::F32) => write!(text, "as_float(record[{at}]), "),
            ParameterType::Scalar(scalar) if scalar.bytes() == 8 => {
                write!(text, "as_{}((uint2)(record[{at}], record[{}])), ", scalar.opencl_name(), at + 1)
            }
            ParameterType::Scalar(scalar) => write!(text, "({})record[{at}], ", scalar.opencl_name()),
        };
        at += argument_words(parameter);
    }
    text
}
