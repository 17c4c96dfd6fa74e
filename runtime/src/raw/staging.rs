//! Transfers across a bus. Threads copy through pinned chunks while the device moves the chunks before them.

use parking_lot::Mutex;

use super::HostSpan;
use super::cl::{Command, Pinned};
use super::host::{MAX_THREADS, in_parallel};
use crate::Result;
use crate::memory::Block;
use crate::stream::{Mark, Stream};

const CHUNK: usize = 4 << 20;

/// For each copying thread, two chunks of pinned memory, made on first use.
#[derive(Default)]
pub(crate) struct Staging([Mutex<Option<Pinned>>; MAX_THREADS]);

impl Staging {
    /// Below this, the driver's own staging is as fast.
    pub const WORTHWHILE: usize = 8 << 20;

    pub fn release(&self) {
        for chunks in &self.0 {
            *chunks.lock() = None;
        }
    }
}

/// One chunk's share of a transfer.
#[derive(Clone, Copy)]
struct Piece {
    host: HostSpan,
    pinned: HostSpan,
    offset: usize,
}

impl Stream {
    pub(super) fn write_staged(&self, from: HostSpan, block: &Block, offset: usize) -> Result<()> {
        let start = |piece: Piece| {
            piece.host.copy_to(piece.pinned);
            self.submit(Command::Write { from: piece.pinned, to: (block, offset + piece.offset) })
        };
        self.stage(from, start, |_| ())
    }

    pub(super) fn read_staged(&self, block: &Block, offset: usize, to: HostSpan) -> Result<()> {
        let start =
            |piece: Piece| self.submit(Command::Read { from: (block, offset + piece.offset), to: piece.pinned });
        self.stage(to, start, |piece| piece.pinned.copy_to(piece.host))
    }

    /// Moves `host` a chunk at a time. `start` queues a chunk's command, and `end` runs once that has ended.
    fn stage(
        &self,
        host: HostSpan,
        start: impl Fn(Piece) -> Result<()> + Sync,
        end: impl Fn(Piece) + Sync,
    ) -> Result<()> {
        in_parallel(host.bytes(), |part| {
            let mut lane = self.context.staging.0[part.index].lock();
            let chunks = match &mut *lane {
                Some(pinned) => pinned.span(),
                none => none.insert(Pinned::new(&self.context.handle, self.handle(), 2 * CHUNK)?).span(),
            };
            let settle = |moving: Option<(Piece, Mark)>| {
                moving.map_or(Ok(()), |(piece, mark)| self.wait_for_mark(&mark).map(|()| end(piece)))
            };
            let mut moving = None;
            let moved = (0..part.bytes).step_by(CHUNK).try_for_each(|done| {
                let offset = part.offset + done;
                let size = CHUNK.min(part.bytes - done);
                let piece =
                    Piece { host: host.part(offset, size), pinned: chunks.part(done % (2 * CHUNK), size), offset };
                start(piece)?;
                settle(moving.replace((piece, self.mark()?)))
            });
            // No command may outlast this thread's hold on the chunks.
            moved.and(settle(moving))
        })
    }
}
