//! Ordering commands within and between queues.

mod exit;
mod probe;
mod unchecked;
mod wait;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use opencl_sys::CL_MEM_OBJECT_ALLOCATION_FAILURE;
use parking_lot::Mutex;
use smallvec::SmallVec;

pub(crate) use exit::drain_at_exit;
pub(crate) use probe::Probe;
pub(crate) use unchecked::Unchecked;
pub(crate) use wait::{Mark, Pace};

use crate::cl::{self, Command};
use crate::context::Context;
use crate::entry::EntryCache;
use crate::memory::Block;
use crate::profile::Label;
use crate::{Error, Result};

/// How far the host may run ahead of the device. Drivers keep every queued command in memory.
const MAX_QUEUED: u64 = 4096;

/// An in-order queue, whose commands are numbered from 1.
pub(crate) struct Queue {
    pub number: usize,
    /// The host program's own queue is never replaced.
    adopted: bool,
    /// The commands up to this one have ended, and have been seen to succeed.
    completed: AtomicU64,
    state: Mutex<QueueState>,
}

struct QueueState {
    handle: Arc<cl::Queue>,
    timed: bool,
    submitted: u64,
    /// The last command's event, if it has one and no wait has taken it.
    last: Option<Arc<cl::Event>>,
    /// For other queues, by number, the last command that this one already waits for.
    follows: SmallVec<[(usize, u64); 2]>,
}

/// One command of one queue.
#[derive(Clone)]
struct Ticket(Arc<Queue>, u64);

impl Ticket {
    fn is_done(&self) -> bool {
        self.0.completed.load(Acquire) >= self.1
    }
}

/// The last commands to use a block of memory.
#[derive(Default)]
pub(crate) struct Uses {
    writer: Option<Ticket>,
    readers: SmallVec<[Ticket; 1]>,
}

impl Uses {
    /// The commands that must end before a new read or write.
    fn hazards(&self, write: bool) -> impl Iterator<Item = &Ticket> {
        self.writer.iter().chain(if write { &self.readers[..] } else { &[] }).filter(|ticket| !ticket.is_done())
    }

    /// Whether every command that used the memory has been waited for.
    pub fn is_idle(&self) -> bool {
        self.hazards(true).next().is_none()
    }

    /// Whether `queue` can write to the memory without waiting for another.
    pub fn is_free_for(&self, queue: &Arc<Queue>) -> bool {
        self.hazards(true).all(|ticket| Arc::ptr_eq(&ticket.0, queue))
    }

    fn record(&mut self, queue: &Arc<Queue>, number: u64, write: bool) {
        let ticket = Ticket(queue.clone(), number);
        if write {
            self.readers.clear();
            self.writer = Some(ticket);
        } else {
            self.readers.retain(|reader| !Arc::ptr_eq(&reader.0, queue) && !reader.is_done());
            self.readers.push(ticket);
        }
    }
}

/// A queue with its context: what a [`Device`](crate::Device) is a handle to.
pub(crate) struct Stream {
    pub context: Arc<Context>,
    pub queue: Arc<Queue>,
    queues_made: Arc<AtomicUsize>,
    /// All the queues of a context share it. The context cannot hold it, since entries hold the context.
    pub entries: Arc<EntryCache>,
}

impl Stream {
    pub fn new(context: Arc<Context>, adopted: Option<cl::Queue>) -> Result<Self> {
        Self::numbered(context, adopted, Arc::default(), Arc::default())
    }

    /// Another queue of the same context.
    pub fn sibling(&self) -> Result<Self> {
        Self::numbered(self.context.clone(), None, self.queues_made.clone(), self.entries.clone())
    }

    fn numbered(
        context: Arc<Context>,
        given: Option<cl::Queue>,
        queues_made: Arc<AtomicUsize>,
        entries: Arc<EntryCache>,
    ) -> Result<Self> {
        let (adopted, timed) = (given.is_some(), context.profiler.is_on());
        let handle = Arc::new(given.map_or_else(|| context.handle.queue(context.device, timed), Ok)?);
        let state = Mutex::new(QueueState { handle, timed, submitted: 0, last: None, follows: SmallVec::new() });
        let queue = Queue { number: queues_made.fetch_add(1, Relaxed), adopted, completed: 0.into(), state };
        let queue = Arc::new(queue);
        if context.traits.is_cpu {
            exit::watch(&queue);
        }
        Ok(Self { context, queue, queues_made, entries })
    }

    /// The driver's queue. Switching profiling replaces it, unless it was adopted.
    pub fn handle(&self) -> Arc<cl::Queue> {
        self.queue.state.lock().handle.clone()
    }

    /// Queues a command behind every command, on any queue, that it conflicts with.
    pub fn submit(&self, command: Command) -> Result<()> {
        self.submit_as(command, None)
    }

    /// The same, with a name for the profile.
    pub fn submit_as(&self, command: Command, label: Option<Label>) -> Result<()> {
        const EXHAUSTED: i32 = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        self.context.check()?;
        let queued = match self.try_submit(&command, label) {
            // Some drivers allocate a buffer only at its first use.
            Err(Error::Driver { code: EXHAUSTED, .. }) => {
                self.context.pool.empty();
                self.finish()?;
                self.try_submit(&command, label)
            }
            outcome => outcome,
        };
        let queued = queued.map_err(|error| match error {
            Error::Driver { code: EXHAUSTED, .. } => {
                let mut bytes = 0;
                _ = command.each_block(|block, _| {
                    bytes += block.bytes();
                    Ok(())
                });
                self.context.out_of_memory(bytes, error)
            }
            error => self.context.classify(error),
        })?;
        if queued > MAX_QUEUED { self.finish() } else { Ok(()) }
    }

    /// Queues a mapping or an unmapping, so that the next wait or mark covers it. It follows no other queue.
    pub fn submit_mapping<T>(&self, enqueue: impl FnOnce(&Arc<cl::Queue>) -> Result<T>) -> Result<T> {
        let mut state = self.queue.state.lock();
        let mapping = enqueue(&state.handle).map_err(|error| self.context.classify(error))?;
        state.submitted += 1;
        state.last = None;
        Ok(mapping)
    }

    /// Gives the number of commands that may still be running.
    fn try_submit(&self, command: &Command, label: Option<Label>) -> Result<u64> {
        let context = &*self.context;
        let _order = context.order.lock();
        let state = &mut *self.queue.state.lock();
        let timed = context.profiler.is_on();
        if timed != state.timed && !self.queue.adopted {
            context.finish(&state.handle).map_err(|error| context.lose(error))?;
            state.handle = Arc::new(context.handle.queue(context.device, timed)?);
            state.timed = timed;
        }
        command.each_block(|block, write| self.follow(state, block, write))?;
        let with_event = timed || context.traits.needs_events;
        state.last = state.handle.enqueue(command, with_event)?.map(Arc::new);
        state.submitted += 1;
        command.each_block(|block, write| {
            block.uses.lock().record(&self.queue, state.submitted, write);
            Ok(())
        })?;
        if let Some(event) = &state.last {
            context.unchecked.add(self.queue.number, state.submitted, event.clone());
            if timed {
                context.profiler.watch(event.clone(), self.queue.number, command, label);
            }
        }
        Ok(state.submitted - self.queue.completed.load(Relaxed))
    }

    /// Makes this queue wait for the other queues' conflicting uses of a block.
    fn follow(&self, state: &mut QueueState, block: &Block, write: bool) -> Result<()> {
        for Ticket(other, number) in block.uses.lock().hazards(write) {
            let is_followed = |&(queue, last): &(usize, u64)| queue == other.number && last >= *number;
            if Arc::ptr_eq(other, &self.queue) || state.follows.iter().any(is_followed) {
                continue;
            }
            let theirs = other.state.lock();
            state.handle.hold_until(&theirs.handle.mark()?)?;
            // It only saves barriers, so it may forget.
            state.follows.retain(|(queue, _)| *queue != other.number);
            state.follows.truncate(15);
            state.follows.insert(0, (other.number, theirs.submitted));
        }
        Ok(())
    }
}
