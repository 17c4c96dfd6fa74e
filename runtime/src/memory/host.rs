//! Host memory: buffers that live in it, and copying it quickly.
#![allow(unsafe_code)]

use std::alloc::{alloc, dealloc};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cltailor_codegen_target::Element;
use opencl_sys::CL_OUT_OF_HOST_MEMORY;

use super::{ALIGNMENT, Block, Layout};
use crate::cl::{self, Command, HostSpan};
use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;

struct Allocation(*mut u8, std::alloc::Layout);

// SAFETY: it owns its memory.
unsafe impl Send for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `block` allocated it with this layout.
        unsafe { dealloc(self.0, self.1) }
    }
}

/// Asks for huge pages, which cut the cost of first touches and of strided and random access.
fn advise_huge_pages(start: *mut u8, bytes: usize) {
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let (_start, _bytes) = (start.wrapping_add(skipped), bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE);
    #[cfg(target_os = "linux")]
    if _bytes > 0 {
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(_start.cast(), _bytes, libc::MADV_HUGEPAGE) };
    }
}

/// A buffer in host memory of its own.
pub(super) fn block(context: &cl::Context, bytes: usize) -> Result<Block> {
    static COLOUR: AtomicUsize = AtomicUsize::new(0);
    const EXHAUSTED: Error = Error::Driver { call: "malloc", code: CL_OUT_OF_HOST_MEMORY };
    // Buffers that all began on a huge page would compete for the same cache sets.
    let (skipped, align) = match bytes {
        ..HUGE_PAGE => (0, ALIGNMENT),
        _ => (COLOUR.fetch_add(1, Relaxed) % 8 * (8192 + 4 * ALIGNMENT), HUGE_PAGE),
    };
    let layout = std::alloc::Layout::from_size_align(bytes.saturating_add(skipped), align).or(Err(EXHAUSTED))?;
    // SAFETY: no buffer is empty.
    let start = unsafe { alloc(layout) };
    if start.is_null() {
        return Err(EXHAUSTED);
    }
    advise_huge_pages(start, layout.size());
    // SAFETY: the buffer keeps the allocation.
    let span = unsafe { HostSpan::new(start.add(skipped), bytes) };
    let memory = context.buffer_in(span, Some(Box::new(Allocation(start, layout))))?;
    Ok(Block::new(memory, Layout::Buffer(bytes), Some(span)))
}

/// Finds out whether the device works in a buffer's host memory. OpenCL lets it keep a copy, as a remote one does.
pub(crate) fn works_in_place(context: &cl::Context, device: cl::DeviceId) -> Result<bool> {
    let (queue, probe) = (context.queue(device, false)?, block(context, ALIGNMENT)?);
    let Some(start) = probe.host.map(HostSpan::start) else { return Ok(false) };
    let copy_reaches_host = |value: u8| {
        // SAFETY: both bytes are in the probe, and no command is running.
        unsafe { start.cast::<[u8; 2]>().write([value, 0]) };
        queue.enqueue(&Command::Copy { from: (&probe, 0), to: (&probe, 1), bytes: 1 }, false)?;
        queue.finish().map(|()| unsafe { start.add(1).read() } == value)
    };
    Ok(copy_reaches_host(1)? && copy_reaches_host(2)?)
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

/// Cuts `bytes` into parts and gives each its number, offset and size, on up to eight threads: one core cannot fill
/// the memory bus.
pub(super) fn in_parallel(bytes: usize, work: impl Fn(usize, usize, usize) -> Result<()> + Sync) -> Result<()> {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let parts = bytes / (4 << 20);
    if parts < 2 {
        return work(0, 0, bytes);
    }
    let size = bytes.div_ceil(parts.min(*CORES).min(MAX_THREADS)).next_multiple_of(4096);
    let part = |index: usize| work(index, index * size, size.min(bytes - index * size));
    std::thread::scope(|scope| {
        let spawn = |index| (index, std::thread::Builder::new().spawn_scoped(scope, move || part(index)));
        let others: Vec<_> = (1..bytes.div_ceil(size)).map(spawn).collect();
        part(0)?;
        others.into_iter().try_for_each(|(index, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => part(index),
        })
    })
}

pub(super) const MAX_THREADS: usize = 8;

/// Copies between spans of one size that do not overlap.
pub(crate) fn copy_bytes(from: HostSpan, to: HostSpan) {
    _ = in_parallel(from.bytes(), |_, offset, bytes| {
        // SAFETY: the spans' makers answer for them, and `part` checks the range.
        unsafe { to.part(offset, bytes).start().copy_from_nonoverlapping(from.part(offset, bytes).start(), bytes) };
        Ok(())
    });
}

/// Reverses the byte order of every scalar in an array.
pub(crate) fn swap_bytes(element: &Element, bytes: &mut [u8]) {
    for one in bytes.chunks_exact_mut(element.bytes().max(1)) {
        let Element::Record(record) = element else {
            one.reverse();
            continue;
        };
        for field in &record.fields {
            let size = field.element.bytes() * field.shape.iter().product::<usize>();
            swap_bytes(&field.element, one.get_mut(field.offset..field.offset + size).unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Item;

    #[test]
    fn swapping_reverses_each_member_and_leaves_padding() {
        let mut bytes: Vec<u8> = (0..16).collect();
        super::swap_bytes(&crate::Vector3::<u16>::element(), &mut bytes);
        assert_eq!(bytes, [1, 0, 3, 2, 5, 4, 6, 7, 9, 8, 11, 10, 13, 12, 14, 15]);
    }
}
