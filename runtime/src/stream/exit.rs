//! Letting a CPU device's work end before the process does. Its threads run the driver's compiler, and would crash
//! once `exit` had destroyed that compiler's globals.

use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Queue;
use crate::raw::system;

/// A kernel that never ends must not keep the process alive.
const PATIENCE: Duration = Duration::from_secs(5);

static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());

pub(super) fn watch(queue: &Arc<Queue>) {
    let mut queues = QUEUES.lock();
    queues.retain(|queue| queue.strong_count() > 0);
    queues.push(Arc::downgrade(queue));
}

/// Call it after a kernel has run: exit handlers run last to first, so this one then precedes the compiler's.
pub(crate) fn drain_at_exit() {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| system::at_exit(drain));
}

extern "C" fn drain() {
    if system::check_process().is_err() {
        return;
    }
    let deadline = Instant::now() + PATIENCE;
    let queues = QUEUES.try_lock_until(deadline).map(|queues| queues.clone()).unwrap_or_default();
    for queue in queues.iter().filter_map(Weak::upgrade) {
        // Holding the state keeps other threads from queuing more meanwhile.
        let Some(state) = queue.state.try_lock_until(deadline) else { continue };
        let Some(last) = state.last.as_ref().filter(|_| state.handle.flush().is_ok()) else { continue };
        while matches!(last.is_done(), Ok(false)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
