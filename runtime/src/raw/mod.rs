//! All of the runtime's `unsafe` code, and the account of why safe code cannot misuse it.
//!
//! `lib.rs` forbids `unsafe` in every other module. The files here form three layers.
//!
//! | Layer | Files | Gives |
//! |---|---|---|
//! | Foreign calls | `cl/`, `system.rs` | OpenCL and the C library as functions that return results, and handles that release themselves. |
//! | Host memory | `host.rs`, `transfer.rs`, `share.rs`, `staging.rs`, `readback.rs` | Safe ways for a device to use the host's memory. A [`HostSpan`] is opaque outside this module. |
//! | The caller's promises | `interop.rs` | The public `unsafe` functions, which take handles and kernels that nothing can check. |
//!
//! # Why it is sound
//!
//! A driver reads and writes memory on its own threads, after the call that asked for it has returned, so the borrow
//! checker sees none of it. Five rules stand in for it.
//!
//! 1. **Generated kernels stay within their arguments.** They check each index that is not proved. They write only
//!    what their call has allocated, and two kinds of memory from the pool that stand in for that: an argument whose
//!    only handle was given up (`entry/given_up.rs`), and an array for a result that shares no buffer with an argument
//!    (`entry/supplied.rs`). Any other kernel comes in through `interop.rs`, where its caller answers for the same.
//! 2. **An operation locks the arrays that it uses while it queues its commands** (`memory/lock.rs`). Rule 1 holds only
//!    for arguments that stay the same: a sort counts keys in one kernel and stores by those counts in the next. Arrays
//!    are shared handles that any thread may write, so each public method, such as a call, a transfer, a fill or a
//!    copy, holds each buffer's lock from before its first command until after its last is queued, and while the host
//!    itself copies to or from the memory. Two operations that conflict are therefore queued one wholly before the
//!    other. A call locks the arrays that were supplied for its results as a writer. Its temporaries, its other results
//!    and the arguments whose only handles it took need no lock, since nothing else can reach them until its last
//!    command is queued. Nor do images: the host never touches them in place, and no call takes one.
//! 3. **Commands that conflict run in the order they were queued** (`stream/mod.rs`). Each block remembers its last
//!    readers and writer. A later command on another queue is held behind them, and the host waits for them before it
//!    touches the memory in place. That is why a lock need not be held while the device works.
//! 4. **Host memory outlives the commands that use it.** A blocking transfer waits before it returns, after a failure
//!    too. A [`QueuedTransfer`] owns its vector and waits when it is dropped, so forgetting one only leaks. A buffer
//!    over a vector or an allocation owns it until the driver lets go. A slice is used in place only during a [`Loan`],
//!    which waits even if the call unwinds, and no result shares its buffer. Memory is lent to the host only through the
//!    sole handle to it.
//! 5. **Each handle holds one reference to its OpenCL object.** OpenCL's functions are thread-safe, except for setting a
//!    kernel's arguments, which takes `&mut`. A forked child has a driver's locks but not its threads, so every call
//!    fails there before it reaches the driver.

pub(crate) mod cl;
mod host;
mod interop;
mod readback;
mod share;
mod staging;
pub(crate) mod system;
mod transfer;

pub(crate) use host::{HostSpan, block_in_host_memory, reserve, works_in_place};
pub use interop::RawDevice;
pub(crate) use readback::Readback;
pub(crate) use share::{Loan, Slice};
pub(crate) use staging::Staging;
pub(crate) use transfer::{Destination, QueuedTransfer, read_to_vec};
