//! Tiny commands that find out what a driver does not tell: whether its device still runs, and how fast its clock is.

use std::time::{Duration, Instant};

use opencl_sys::CL_DEVICE_NOT_AVAILABLE;

use crate::cl::{self, Command};
use crate::context::Context;
use crate::memory::{ALIGNMENT, Block, Layout};
use crate::profile::Tick;
use crate::{Error, Result};

/// The time between the two commands that measure the clock. It is long beside the cost of an enqueue.
const CLOCK_INTERVAL: Duration = Duration::from_millis(10);

/// A word on the device, and a queue of its own so that a probe waits for no other command.
pub(crate) struct Probe {
    block: Block,
    queue: cl::Queue,
    /// The value that was written last.
    word: u32,
}

/// One moment on both clocks. The host knows only an interval around it.
struct ClockReading {
    ticks: u64,
    earliest: Instant,
    latest: Instant,
}

impl Probe {
    fn new(context: &Context) -> Result<Self> {
        let block = Block::new(context.handle.buffer(ALIGNMENT)?, Layout::Buffer(ALIGNMENT), None);
        Ok(Self { block, queue: context.handle.queue(context.device, true)?, word: 0 })
    }

    /// Queues the setting of the word to a value that it has not had.
    fn write_next(&mut self, with_event: bool) -> Result<Option<cl::Event>> {
        self.word = self.word.wrapping_add(1);
        let pattern = &self.word.to_ne_bytes();
        self.queue.enqueue(&Command::Fill { pattern, to: (&self.block, 0), bytes: pattern.len() }, with_event)
    }

    fn check_alive(&mut self, context: &Context) -> Result<()> {
        self.write_next(false)?;
        let mut read_back = (!self.word).to_ne_bytes();
        context.read_on(&self.queue, &self.block, &mut read_back)?;
        if read_back != self.word.to_ne_bytes() {
            return Err(Error::Driver { call: "a test of the device after a wait", code: CL_DEVICE_NOT_AVAILABLE });
        }
        Ok(())
    }

    fn read_clock(&mut self, context: &Context) -> Option<ClockReading> {
        let earliest = Instant::now();
        let event = self.write_next(true).ok()??;
        context.finish(&self.queue).ok()?;
        let latest = Instant::now();
        let [queued, ..] = event.times().ok()?;
        Some(ClockReading { ticks: queued, earliest, latest })
    }
}

impl Context {
    /// Fails if the device no longer runs commands, as after a reset that the driver did not report.
    pub fn check_alive(&self) -> Result<()> {
        match &mut *self.probe.lock() {
            Some(probe) => probe.check_alive(self),
            none => none.insert(Probe::new(self)?).check_alive(self),
        }
    }

    /// The unit of the device's profile times, if exactly one known unit agrees with the host's clock.
    pub fn measure_tick(&self) -> Option<Tick> {
        let mut probe = Probe::new(self).ok()?;
        // A queue's first command may be slow, which would leave the measurement vague.
        probe.read_clock(self)?;
        let first = probe.read_clock(self)?;
        std::thread::sleep(CLOCK_INTERVAL);
        let second = probe.read_clock(self)?;

        let ticks = second.ticks.checked_sub(first.ticks)?;
        // The known units are forty times apart, so the bounds can be generous.
        let plausible = (second.earliest - first.latest) / 2..(second.latest - first.earliest) * 2;
        let mut units = Tick::KNOWN.to_vec();
        units.retain(|tick| plausible.contains(&Duration::from_nanos(tick.to_nanoseconds(ticks))));
        if let [tick] = units[..] { Some(tick) } else { None }
    }
}
