//! Waiting for queued commands.

use std::sync::atomic::{AtomicU32, Ordering::*};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{Queue, Stream, Ticket};
use crate::memory::Block;
use crate::raw::system::check_process;
use crate::{Result, cl};

/// On a CPU device, waking a sleeping host costs more than a small kernel, but polling takes a core from a larger one.
const POLL_LIMIT: Duration = Duration::from_micros(50);

/// For some recurring work, how many more short waits it takes before polling is tried.
pub(crate) struct Pace(AtomicU32);

impl Default for Pace {
    fn default() -> Self {
        Self(1.into())
    }
}

impl Pace {
    fn should_poll(&self) -> bool {
        self.0.load(Relaxed) == 0
    }

    /// On a busy machine a poll can lose a whole time slice. One wait is skipped for each microsecond that it took.
    fn record(&self, wait: Duration) {
        let next = match (self.0.load(Relaxed), wait.checked_sub(POLL_LIMIT)) {
            (left, None) => left.saturating_sub(1),
            (0, Some(excess)) => excess.as_micros().clamp(1, 2048) as u32,
            (left, Some(_)) => left,
        };
        self.0.store(next, Relaxed);
    }
}

/// A point in a queue that can be waited for alone.
pub(crate) struct Mark {
    event: cl::Event,
    ticket: Ticket,
}

impl Stream {
    /// Waits for all that is queued.
    pub fn finish(&self) -> Result<()> {
        self.wait_for(&self.queue, false)
    }

    /// The same for work that recurs, polling if that paid last time.
    pub fn finish_paced(&self, pace: &Pace) -> Result<()> {
        if !self.context.traits.is_cpu {
            return self.finish();
        }
        let start = Instant::now();
        self.wait_for(&self.queue, pace.should_poll())?;
        pace.record(start.elapsed());
        Ok(())
    }

    fn wait_for(&self, queue: &Queue, poll: bool) -> Result<()> {
        check_process()?;
        let (handle, submitted, last) = {
            let mut state = queue.state.lock();
            (state.handle.clone(), state.submitted, state.last.take())
        };
        let polled = last.as_ref().filter(|_| poll).map_or(Ok(false), |event| poll_briefly(&handle, event));
        if !matches!(polled, Ok(true))
            && let Err(error) = self.context.finish(&handle).and(polled)
        {
            // The caller will free host memory, which must not be left to a command that is still running.
            _ = last.as_deref().map(cl::Event::wait);
            return Err(self.context.lose(error));
        }
        self.confirm(queue, submitted)
    }

    /// Makes sure that a queue's commands up to `waited_for`, and all that they depend on, succeeded.
    ///
    /// Every wait ends here. Nothing tells which results a failed command has spoiled, so the device is lost with it.
    fn confirm(&self, queue: &Queue, waited_for: u64) -> Result<()> {
        let context = &*self.context;
        context.check()?;
        if queue.completed.load(Acquire) < waited_for {
            context.unchecked.check(queue.number, waited_for).map_err(|error| context.lose(error))?;
            if context.traits.hides_resets {
                context.check_alive().map_err(|error| context.lose(error))?;
            }
            queue.completed.fetch_max(waited_for, Release);
        }
        Ok(())
    }

    /// Waits until the host may read, or write, a block in place.
    pub fn wait_for_block(&self, block: &Block, write: bool) -> Result<()> {
        self.context.check()?;
        let hazards: SmallVec<[Ticket; 2]> = block.uses.lock().hazards(write).cloned().collect();
        hazards.iter().filter(|ticket| !ticket.is_done()).try_for_each(|ticket| self.wait_for(&ticket.0, false))
    }

    /// Marks the end of what is queued, and sets the device going. If that fails, it waits instead.
    pub fn mark(&self) -> Result<Mark> {
        check_process()?;
        let marked = {
            let state = self.queue.state.lock();
            state.handle.mark().map(|event| Mark { event, ticket: Ticket(self.queue.clone(), state.submitted) })
        };
        marked.or_else(|error| self.finish().and(Err(self.context.classify(error))))
    }

    /// Waits for what was queued before a mark.
    pub fn wait_for_mark(&self, mark: &Mark) -> Result<()> {
        if !mark.ticket.is_done()
            && let Err(error) = mark.event.wait()
        {
            let error = self.context.lose(error);
            // The caller will free host memory, which must not be left to a command that is still running.
            return self.wait_for(&mark.ticket.0, false).and(Err(error));
        }
        self.confirm(&mark.ticket.0, mark.ticket.1)
    }
}

impl Mark {
    /// Whether waiting would return at once.
    pub fn is_reached(&self) -> bool {
        self.ticket.is_done() || self.event.is_done().unwrap_or(true)
    }
}

fn poll_briefly(queue: &cl::Queue, event: &cl::Event) -> Result<bool> {
    queue.flush()?;
    let start = Instant::now();
    while !event.is_done()? {
        if start.elapsed() > POLL_LIMIT {
            return Ok(false);
        }
        std::thread::yield_now();
    }
    Ok(true)
}

impl Drop for Stream {
    fn drop(&mut self) {
        // A driver that is torn down at exit must have no work left.
        _ = self.finish();
        self.context.unchecked.remove(self.queue.number);
    }
}
