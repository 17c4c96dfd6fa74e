//! Blocking transfers, each by the fastest way that the device has.

use std::sync::Arc;

use super::{Block, Buffer, Staging, copy_bytes};
use crate::Result;
use crate::cl::{Command, HostSpan};
use crate::stream::Stream;

/// The most that one command fills. NVIDIA's driver hangs at 2 GiB (`Defect::LargeFillHangs`). Beside a piece of this
/// size, an enqueue costs nothing.
const LARGEST_FILL: usize = 256 << 20;

impl Stream {
    /// A block's memory, if the host should copy to or from it itself. A profile needs commands to time.
    fn direct(&self, block: &Block) -> Option<HostSpan> {
        block.host().filter(|_| !self.context.profiler.is_on())
    }

    fn is_staged(&self, host: HostSpan) -> bool {
        self.context.traits.is_discrete && host.bytes() >= Staging::WORTHWHILE
    }

    /// Queues a command and waits for it.
    pub fn complete(&self, command: Command) -> Result<()> {
        self.submit(command).and_then(|()| self.finish())
    }

    pub fn write(&self, from: HostSpan, block: &Block, offset: usize) -> Result<()> {
        match self.direct(block) {
            _ if from.bytes() == 0 => self.context.check(),
            Some(to) => self.wait_for_block(block, true).map(|()| copy_bytes(from, to.part(offset, from.bytes()))),
            None if self.is_staged(from) => self.write_staged(from, block, offset),
            None => self.complete(Command::Write { from, to: (block, offset) }),
        }
    }

    pub fn read(&self, block: &Block, offset: usize, to: HostSpan) -> Result<()> {
        match self.direct(block) {
            _ if to.bytes() == 0 => self.context.check(),
            Some(from) => self.wait_for_block(block, false).map(|()| copy_bytes(from.part(offset, to.bytes()), to)),
            None if self.is_staged(to) => self.read_staged(block, offset, to),
            None => self.complete(Command::Read { from: (block, offset), to }),
        }
    }

    /// Queues a copy, whose two sides may overlap.
    pub fn copy(&self, from: (&Block, usize), to: (&Block, usize), bytes: usize) -> Result<()> {
        if bytes == 0 {
            return self.context.check();
        }
        if from.0.memory().raw() == to.0.memory().raw() && from.1.abs_diff(to.1) < bytes {
            let spare = self.allocate(bytes)?;
            return self.copy(from, (&spare, 0), bytes).and_then(|()| self.copy((&spare, 0), to, bytes));
        }
        self.submit(Command::Copy { from, to, bytes })
    }

    /// Queues the repetition of a pattern over a whole number of its lengths.
    pub fn fill(&self, pattern: &[u8], (block, offset): (&Block, usize), bytes: usize) -> Result<()> {
        if bytes == 0 {
            return self.context.check();
        }
        let pattern = if pattern.iter().all(|&byte| byte == pattern[0]) { &pattern[..1] } else { pattern };
        // OpenCL takes patterns of 1, 2, 4 up to 128 bytes, at a multiple of their size. Long ones run fastest.
        let common = 1 << (offset | bytes | 128).trailing_zeros();
        if usize::is_multiple_of(common, pattern.len()) {
            let pattern = &pattern.repeat(common.min(16).max(pattern.len()) / pattern.len());
            for done in (0..bytes).step_by(LARGEST_FILL) {
                let piece = LARGEST_FILL.min(bytes - done);
                self.submit(Command::Fill { pattern, to: (block, offset + done), bytes: piece })?;
            }
            return Ok(());
        }
        self.write_bytes(pattern, block, offset)?;
        let mut done = pattern.len();
        while done < bytes {
            let more = done.min(bytes - done);
            self.copy((block, offset), (block, offset + done), more)?;
            done += more;
        }
        Ok(())
    }

    /// A new buffer that starts with these bytes.
    pub fn upload_bytes(&self, bytes: &[u8]) -> Result<Arc<Buffer>> {
        let buffer = self.allocate(bytes.len())?;
        self.write_bytes(bytes, &buffer, 0)?;
        Ok(buffer)
    }

    #[allow(unsafe_code)]
    pub fn write_bytes(&self, bytes: &[u8], block: &Block, offset: usize) -> Result<()> {
        // SAFETY: the write only reads them, and has ended when it returns.
        self.write(unsafe { HostSpan::new(bytes.as_ptr(), bytes.len()) }, block, offset)
    }
}
