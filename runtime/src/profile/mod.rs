//! Collecting the times of commands, in bounded memory.

mod report;
mod tick;
mod trace;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use report::{CommandKind, CommandRecord, CommandStats, Profile, Subject, Times};
pub(crate) use tick::Tick;

use crate::cl::{self, Command};

/// How many separate busy intervals stay open to overlap from commands that are collected later.
const OPEN_INTERVALS: usize = 8192;

/// The name and source position that a kernel is reported under.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub name: Arc<str>,
    pub origin: Arc<str>,
}

#[derive(Clone, Copy)]
pub(crate) struct Label<'a> {
    pub site: &'a Site,
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Profiler {
    on: AtomicBool,
    /// The unit of the driver's times. Without one, no times are reported.
    tick: OnceLock<Tick>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    running: Vec<(Arc<cl::Event>, CommandRecord)>,
    collect_at: usize,
    recent: VecDeque<CommandRecord>,
    stats: Vec<CommandStats>,
    rows: FxHashMap<Subject, usize>,
    busy: Union,
}

/// The length of a union of intervals that arrive nearly in order.
#[derive(Default)]
struct Union {
    /// Disjoint, and sorted.
    open: VecDeque<(u64, u64)>,
    closed: u64,
}

impl Union {
    fn add(&mut self, mut start: u64, mut end: u64) {
        let first = self.open.partition_point(|interval| interval.1 < start);
        let last = self.open.partition_point(|interval| interval.0 <= end);
        for touched in self.open.drain(first..last) {
            (start, end) = (start.min(touched.0), end.max(touched.1));
        }
        self.open.insert(first, (start, end));
        if self.open.len() > OPEN_INTERVALS {
            self.closed += self.open.pop_front().map_or(0, |(start, end)| end - start);
        }
    }

    fn length(&self) -> Duration {
        Duration::from_nanos(self.closed + self.open.iter().map(|(start, end)| end - start).sum::<u64>())
    }
}

impl State {
    fn collect(&mut self, event: &cl::Event, tick: Option<&Tick>, mut record: CommandRecord) {
        if let (Some(tick), Ok(ticks)) = (tick, event.times()) {
            record.times = Times::checked(ticks.map(|ticks| tick.to_nanoseconds(ticks)));
        }
        let row = *self.rows.entry(record.subject.clone()).or_insert_with(|| {
            self.stats.push(CommandStats::new(record.subject.clone()));
            self.stats.len() - 1
        });
        self.stats[row].add(&record);
        if let Some(times) = record.times {
            self.busy.add(times.started, times.ended);
        }
        if self.recent.len() == Profile::MAX_COMMANDS {
            self.recent.pop_front();
        }
        self.recent.push_back(record);
    }
}

impl Profiler {
    pub fn is_on(&self) -> bool {
        self.on.load(Relaxed)
    }

    pub fn switch(&self, on: bool) {
        self.on.store(on, Relaxed);
    }

    /// Finds the unit of the driver's times, unless it is known. If that fails, it is tried again the next time.
    pub fn find_tick(&self, find: impl FnOnce() -> Option<Tick>) {
        if self.tick.get().is_none()
            && let Some(tick) = find()
        {
            _ = self.tick.set(tick);
        }
    }

    pub fn watch(&self, event: Arc<cl::Event>, queue: usize, command: &Command, label: Option<Label>) {
        let mut state = self.state.lock();
        state.running.push((event, describe(queue, command, label)));
        if state.running.len() > state.collect_at {
            for (event, record) in std::mem::take(&mut state.running) {
                match event.is_done() {
                    Ok(false) => state.running.push((event, record)),
                    _ => state.collect(&event, self.tick.get(), record),
                }
            }
            state.collect_at = 2 * state.running.len() + 256;
        }
    }

    /// Waits for the commands so far, reports them and starts afresh.
    pub fn take(&self, device: &str) -> crate::Result<Profile> {
        let mut state = std::mem::take(&mut *self.state.lock());
        for (event, record) in std::mem::take(&mut state.running) {
            event.wait()?;
            state.collect(&event, self.tick.get(), record);
        }
        let busy = state.busy.length();
        let overlap = state.stats.iter().map(|row| row.total).sum::<Duration>().saturating_sub(busy);
        Ok(Profile { device: device.into(), commands: state.recent.into(), stats: state.stats, busy, overlap })
    }
}

fn describe(queue: usize, command: &Command, label: Option<Label>) -> CommandRecord {
    let pixels =
        |image: &crate::memory::Block, extent: [usize; 3]| image.pixel_bytes() * extent.iter().product::<usize>();
    let (kind, bytes) = match *command {
        Command::Read { to, .. } => (CommandKind::Read, to.bytes()),
        Command::Write { from, .. } => (CommandKind::Write, from.bytes()),
        Command::Fill { bytes, .. } => (CommandKind::Fill, bytes),
        Command::Copy { bytes, .. } => (CommandKind::Copy, bytes),
        Command::ReadImage { to, .. } => (CommandKind::ReadImage, to.bytes()),
        Command::WriteImage { from, .. } => (CommandKind::WriteImage, from.bytes()),
        Command::CopyImage { from, extent, .. } => (CommandKind::CopyImage, pixels(from.0, extent)),
        Command::BufferToImage { to, extent, .. } => (CommandKind::ArrayToImage, pixels(to.0, extent)),
        Command::ImageToBuffer { from, extent, .. } => (CommandKind::ImageToArray, pixels(from.0, extent)),
        Command::Kernel { .. } => (CommandKind::Kernel, 0),
    };
    let subject = Subject {
        kind,
        name: label.map_or_else(|| kind.name().into(), |label| label.site.name.clone()),
        origin: label.map(|label| label.site.origin.clone()),
        kernel: if let Command::Kernel { kernel, .. } = command { Some(kernel.name.clone()) } else { None },
    };
    CommandRecord { subject, queue, bytes: label.map_or(bytes as u64, |label| label.bytes), times: None }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn busy_time_counts_each_instant_once(intervals in prop::collection::vec((0..200u64, 0..30u64), 0..20)) {
            let mut union = super::Union::default();
            intervals.iter().for_each(|&(start, length)| union.add(start, start + length));
            let is_busy = |instant: &u64| intervals.iter().any(|&(start, length)| (start..start + length).contains(instant));
            prop_assert_eq!(union.length().as_nanos() as usize, (0..300).filter(is_busy).count());
        }
    }
}
