//! The layout of a tape: the dispatches of a host loop, which the runtime records and one kernel plays.
//!
//! Positions count `uint`s. A tape starts with the counters by which the workers of that kernel agree, all zero. Records
//! of one length follow, one for each dispatch.
//!
//! A dispatch's groups are dealt out among its *tickets*: ticket `t` of `n` has groups `t`, `t + n` and so on. A *round*
//! is one dispatch of several tickets, or a run of dispatches of one ticket each. It may start once every ticket of the
//! rounds before it is finished.

/// Counters that different workers write lie this far apart, so that they share no cache line.
pub const LINE_WORDS: usize = 32;

/// How many tickets are finished.
pub const FINISHED: usize = 0;
/// The first of the counters that depend on how workers cooperate. There is a line for each worker.
pub const WORKER_LINES: usize = LINE_WORDS;

/// The fields of a record.
pub mod record {
    /// What to run: [`EXIT_TEST`](super::EXIT_TEST), [`CLEAR`](super::CLEAR) or a kernel.
    pub const CASE: usize = 0;
    /// How many groups it has.
    pub const GROUPS: usize = 1;
    /// How many tickets they are dealt out among.
    pub const TICKETS: usize = 2;
    /// How many tickets the earlier rounds have.
    pub const TURN: usize = 3;
    /// Whether the next record belongs to the same round.
    pub const IS_JOINED: usize = 4;
    /// In the first record of a round, how long a ticket may take: how often a thread can look for its end meanwhile.
    pub const LOOKS: usize = 5;
    /// The arguments. A buffer is its position among the kernel's, and a scalar of 64 bits is its low half and then its
    /// high half.
    pub const ARGUMENTS: usize = 6;
}

/// The case that ends the tape, and all later ones, if a `bool` in the status block holds. Its arguments are the byte
/// offset of that `bool`, and the number to leave in [`STOPPED`](super::status::STOPPED).
pub const EXIT_TEST: u32 = 0;
/// The case that zeroes a buffer. Its arguments are the buffer, its first word and the number of words.
pub const CLEAR: u32 = 1;
/// The words that one group of [`CLEAR`] zeroes.
pub const CLEARED_WORDS: usize = 16 << 10;
/// The case of the first kernel.
pub const FIRST_KERNEL: u32 = 2;
