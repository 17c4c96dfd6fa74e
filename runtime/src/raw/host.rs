//! Host memory: spans of it, buffers that live in it, and copying it quickly.

use std::alloc::{alloc, dealloc};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use opencl_sys::CL_OUT_OF_HOST_MEMORY;

use super::cl::{self, Command};
use super::system::{HUGE_PAGE, advise_huge_pages};
use crate::memory::{ALIGNMENT, Block, Layout};
use crate::{Error, Result};

/// The most threads that copy side by side.
pub(super) const MAX_THREADS: usize = 8;
/// The least that is worth starting a thread to copy.
const BYTES_PER_THREAD: usize = 4 << 20;
const PAGE: usize = 4096;

/// Large buffers that all began on a huge page would compete for the same cache sets, so each starts at one of this
/// many offsets in turn (cache colouring).
const COLOURS: usize = 8;
const COLOUR_STRIDE: usize = 2 * PAGE + 4 * ALIGNMENT;

/// Host memory for a command or a buffer to use. Whoever makes one answers for the memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostSpan {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: the promises of `new` hold on any thread.
unsafe impl Send for HostSpan {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostSpan {}

impl HostSpan {
    /// # Safety
    /// The memory must outlive every use of the span, queued commands included, and be writable if any writes to it.
    pub(super) unsafe fn new(start: *const u8, bytes: usize) -> Self {
        Self { start: start.cast_mut(), bytes }
    }

    pub(super) fn start(self) -> *mut u8 {
        self.start
    }

    pub fn bytes(self) -> usize {
        self.bytes
    }

    pub(super) fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset);
        Self { start: self.start.wrapping_add(offset), bytes }
    }

    /// Copies it to a span of the same size that does not overlap it. No command may be using either.
    pub(super) fn copy_to(self, to: Self) {
        _ = in_parallel(self.bytes, |part| {
            let from = self.part(part.offset, part.bytes);
            let to = to.part(part.offset, part.bytes);
            // SAFETY: the spans' makers answer for them, and `part` has checked the ranges.
            unsafe { to.start.copy_from_nonoverlapping(from.start, part.bytes) };
            Ok(())
        });
    }

    /// Fills a slice from its start. No command may be writing there.
    pub(super) fn read(self, to: &mut [u8]) {
        let from = self.part(0, to.len());
        // SAFETY: the span's maker answers for it, `part` has checked the range, and `to` is borrowed exclusively.
        unsafe { to.as_mut_ptr().copy_from_nonoverlapping(from.start, to.len()) };
    }
}

struct Allocation {
    start: *mut u8,
    layout: std::alloc::Layout,
}

// SAFETY: it owns its memory.
unsafe impl Send for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `block_in_host_memory` allocated it with this layout.
        unsafe { dealloc(self.start, self.layout) }
    }
}

/// A buffer in host memory of its own.
pub(crate) fn block_in_host_memory(context: &cl::Context, bytes: usize) -> Result<Block> {
    static NEXT_COLOUR: AtomicUsize = AtomicUsize::new(0);
    const EXHAUSTED: Error = Error::Driver { call: "malloc", code: CL_OUT_OF_HOST_MEMORY };
    assert!(bytes > 0, "no buffer is empty");

    let is_large = bytes >= HUGE_PAGE;
    let skipped = if is_large { NEXT_COLOUR.fetch_add(1, Relaxed) % COLOURS * COLOUR_STRIDE } else { 0 };
    let alignment = if is_large { HUGE_PAGE } else { ALIGNMENT };
    let layout = std::alloc::Layout::from_size_align(bytes.saturating_add(skipped), alignment).or(Err(EXHAUSTED))?;
    // SAFETY: the layout is not empty.
    let start = unsafe { alloc(layout) };
    if start.is_null() {
        return Err(EXHAUSTED);
    }
    advise_huge_pages(start, layout.size());

    // SAFETY: the buffer keeps the allocation.
    let span = unsafe { HostSpan::new(start.add(skipped), bytes) };
    let memory = context.buffer_in(span, Some(Box::new(Allocation { start, layout })))?;
    Ok(Block::new(memory, Layout::Buffer(bytes), Some(span)))
}

/// Finds out whether the device works in a buffer's host memory. OpenCL lets it keep a copy, as a remote one does.
pub(crate) fn works_in_place(context: &cl::Context, device: cl::DeviceId) -> Result<bool> {
    let queue = context.queue(device, false)?;
    let probe = block_in_host_memory(context, ALIGNMENT)?;
    let Some(span) = probe.host() else { return Ok(false) };
    // A driver with a copy of its own may fill it at the first command, so only the second round tells.
    for value in [1, 2] {
        // SAFETY: both bytes are in the probe, and no command is running.
        unsafe { span.start.cast::<[u8; 2]>().write([value, 0]) };
        queue.enqueue(&Command::Copy { from: (&probe, 0), to: (&probe, 1), bytes: 1 }, false)?;
        queue.finish()?;
        let mut seen = [0; 2];
        span.read(&mut seen);
        if seen[1] != value {
            return Ok(false);
        }
    }
    Ok(true)
}

/// An empty vector with room for `count` items.
pub(crate) fn reserve<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::<T>::new();
    items.try_reserve_exact(count).map_err(|error| Error::OutOfMemory {
        purpose: None,
        requested: (count as u64).checked_mul(size_of::<T>() as u64),
        device: "host".into(),
        reason: error.to_string(),
    })?;
    advise_huge_pages(items.as_mut_ptr().cast(), count * size_of::<T>());
    Ok(items)
}

/// One thread's share of a copy.
pub(super) struct Part {
    /// Which share it is. It is below [`MAX_THREADS`].
    pub index: usize,
    pub offset: usize,
    pub bytes: usize,
}

/// Cuts `bytes` into parts and works on each on a thread of its own, since one core cannot fill the memory bus.
pub(super) fn in_parallel(bytes: usize, work: impl Fn(Part) -> Result<()> + Sync) -> Result<()> {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    if bytes < 2 * BYTES_PER_THREAD {
        return work(Part { index: 0, offset: 0, bytes });
    }
    let threads = (bytes / BYTES_PER_THREAD).min(*CORES).min(MAX_THREADS);
    let size = bytes.div_ceil(threads).next_multiple_of(PAGE);
    let work_on = |index: usize| work(Part { index, offset: index * size, bytes: size.min(bytes - index * size) });
    std::thread::scope(|scope| {
        let mut others = Vec::new();
        for index in 1..bytes.div_ceil(size) {
            others.push((index, std::thread::Builder::new().spawn_scoped(scope, move || work_on(index))));
        }
        work_on(0)?;
        for (index, thread) in others {
            match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                // The system had no thread to spare.
                Err(_) => work_on(index)?,
            }
        }
        Ok(())
    })
}
