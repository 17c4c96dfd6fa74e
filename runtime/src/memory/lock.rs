//! Keeping operations on one array apart, which is rule 2 of the [account of soundness](crate::raw).
//!
//! Readers share a buffer's lock, and a writer has it alone. Views and clones have the lock of their buffer, whichever
//! queue they use.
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
