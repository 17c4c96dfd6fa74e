//! Keeping operations on one array apart. This is the account of why safe code cannot race on a device's memory.
//!
//! Generated kernels are safe for any arguments, but only for arguments that stay the same: a sort counts keys in one
//! kernel and stores by those counts in the next. Arrays are shared handles that any thread may write, so the borrow
//! checker cannot give that guarantee. Three rules do.
//!
//! 1. **An operation locks the arrays that it uses while it queues its commands.** An operation is one public method,
//!    such as a call, a transfer, a fill or a copy. It holds each buffer's [`MemoryLock`] from before its first command
//!    until after its last is queued, and while the host itself copies to or from the memory. Readers share the lock,
//!    and a writer has it alone. So two operations that conflict are queued one wholly before the other. Views and
//!    clones have the lock of their buffer, whichever queue they use.
//! 2. **Commands that conflict run in the order they were queued.** Each block remembers its last readers and writer
//!    (`stream::Uses`). A later command on another queue is held behind them, and the host waits for them before it
//!    touches the memory in place. That is why a lock need not be held while the device works.
//! 3. **Host memory outlives the commands that use it.** A blocking transfer waits before it returns, after a failure
//!    too. A [`Transfer`](crate::Transfer) owns its vector and waits when it is dropped, so forgetting one only leaks.
//!    A buffer over a vector owns it until the driver lets go. A slice is used in place only by a blocking call, which
//!    waits even if it unwinds, and memory is lent to `with_slice` only through the sole handle to it.
//!
//! A call's temporaries and results need no lock, since nothing else can reach them until its last command is queued.
//! Nor do images: the host never touches them in place, and no call takes one.
//!
//! There is no deadlock. An operation takes all its locks at once, in the order of their addresses, and each only once.
//! While it holds them it runs no code of the caller's, and waits only for the device and for locks whose holders take
//! none of these. So the methods of `Stream` never lock an array, and those that take [`Locks`] leave it to their caller.

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use smallvec::SmallVec;

/// The lock of one buffer, or of one array of the reference evaluator.
#[derive(Default)]
pub(crate) struct MemoryLock(RwLock<()>);

/// What an operation is going to do with some memory.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    lock: &'a MemoryLock,
    writes: bool,
}

impl MemoryLock {
    pub fn access(&self, writes: bool) -> Access<'_> {
        Access { lock: self, writes }
    }
}

#[allow(dead_code, reason = "a guard is only dropped")]
enum Guard<'a> {
    Shared(RwLockReadGuard<'a, ()>),
    Exclusive(RwLockWriteGuard<'a, ()>),
}

/// All the locks of one operation. A thread holds at most one of these at a time.
#[must_use]
pub(crate) struct Locks<'a> {
    _guards: SmallVec<[Guard<'a>; 8]>,
}

impl<'a> Locks<'a> {
    /// Waits until no other thread's operation conflicts with these accesses. Memory may be listed more than once.
    pub fn acquire(accesses: impl IntoIterator<Item = Access<'a>>) -> Self {
        let mut accesses: SmallVec<[Access; 8]> = accesses.into_iter().collect();
        // Of the accesses to one lock a write comes first, and is the one that is kept.
        accesses.sort_unstable_by_key(|access| (std::ptr::from_ref(access.lock), !access.writes));
        accesses.dedup_by_key(|access| std::ptr::from_ref(access.lock));
        let mut guards = SmallVec::new();
        for Access { lock, writes } in accesses {
            guards.push(if writes { Guard::Exclusive(lock.0.write()) } else { Guard::Shared(lock.0.read()) });
        }
        Self { _guards: guards }
    }
}
