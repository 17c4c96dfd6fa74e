//! The commands whose success has not been seen yet.
//!
//! A wait that succeeds says only that commands have ended. On most drivers a command's failure shows nowhere but in
//! its own event, so each event is kept here until it has been read.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Result, cl};

/// The unread events of all the queues of one context.
#[derive(Default)]
pub(crate) struct Unchecked(Mutex<Vec<QueueEvents>>);

struct QueueEvents {
    queue: usize,
    /// The oldest is first.
    commands: VecDeque<CommandEvent>,
}

struct CommandEvent {
    number: u64,
    event: Arc<cl::Event>,
}

impl Unchecked {
    pub(super) fn add(&self, queue: usize, number: u64, event: Arc<cl::Event>) {
        let mut queues = self.0.lock();
        let command = CommandEvent { number, event };
        match queues.iter_mut().find(|events| events.queue == queue) {
            Some(events) => events.commands.push_back(command),
            None => queues.push(QueueEvents { queue, commands: [command].into() }),
        }
    }

    /// Fails if any command that has ended did so abnormally. Those of `queue` up to `waited_for` must have ended.
    ///
    /// Every queue is looked at, because this one may have used what another computed. An event that shows a failure
    /// is kept, so that every thread sees it.
    pub(super) fn check(&self, queue: usize, waited_for: u64) -> Result<()> {
        for events in self.0.lock().iter_mut() {
            while let Some(oldest) = events.commands.front() {
                if !oldest.event.is_done()? {
                    if events.queue != queue || oldest.number > waited_for {
                        break;
                    }
                    // The driver's wait returned early. This one fails if the command does.
                    oldest.event.wait()?;
                }
                events.commands.pop_front();
            }
        }
        Ok(())
    }

    /// Forgets a queue that has been waited for, and will take no more commands.
    pub(super) fn remove(&self, queue: usize) {
        self.0.lock().retain(|events| events.queue != queue);
    }
}
