//! Copies and fills on the device.

use std::sync::Arc;

use super::{Block, Buffer};
use crate::Result;
use crate::cl::Command;
use crate::stream::Stream;

/// The most that one command fills. NVIDIA's driver hangs at 2 GiB (`Defect::LargeFillHangs`). Beside a piece of this
/// size, an enqueue costs nothing.
const LARGEST_FILL: usize = 256 << 20;

impl Stream {
    /// Queues a copy, whose two sides may overlap.
    pub fn copy(&self, from: (&Block, usize), to: (&Block, usize), bytes: usize) -> Result<()> {
        if bytes == 0 {
            return self.context.check();
        }
        let (from_block, from_offset) = from;
        let (to_block, to_offset) = to;
        if from_block.memory().raw() == to_block.memory().raw() && from_offset.abs_diff(to_offset) < bytes {
            let spare = self.allocate(bytes)?;
            self.copy(from, (&spare, 0), bytes)?;
            return self.copy((&spare, 0), to, bytes);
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
        self.write(pattern, block, offset)?;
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
        self.write(bytes, &buffer, 0)?;
        Ok(buffer)
    }
}
