//! Device memory: its blocks, their pool and their locks.

mod byte_order;
mod copy;
mod lock;
mod pool;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub(crate) use byte_order::swap_bytes;
pub(crate) use lock::{Access, Locks, MemoryLock};
pub(crate) use pool::Pool;
pub use pool::PoolStats;

use crate::cl::{self, ImageLayout};
use crate::context::Context;
use crate::entry::PendingWrites;
use crate::raw::HostSpan;
use crate::raw::system::check_process;
use crate::stream::Uses;

/// Every buffer starts and ends at a multiple of this.
pub(crate) const ALIGNMENT: usize = 128;

/// What a block can stand in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Buffer(usize),
    Image(ImageLayout),
}

impl Layout {
    fn bytes(&self) -> usize {
        match self {
            Self::Buffer(bytes) => *bytes,
            Self::Image(image) => image.extent.iter().fold(image.pixel_bytes, |all, &size| all.saturating_mul(size)),
        }
    }
}

/// One OpenCL buffer or image.
pub(crate) struct Block {
    memory: cl::Memory,
    layout: Layout,
    /// Unlike a handle, it is never used again, so a kernel can tell that an argument is unchanged.
    pub id: u64,
    host: Option<HostSpan>,
    /// Whether the host program has the handle, and so may use the memory unseen.
    exposed: AtomicBool,
    pub uses: Mutex<Uses>,
}

impl Block {
    pub fn new(memory: cl::Memory, layout: Layout, host: Option<HostSpan>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { memory, layout, id: NEXT.fetch_add(1, Relaxed), host, exposed: false.into(), uses: Mutex::default() }
    }

    pub fn memory(&self) -> &cl::Memory {
        &self.memory
    }

    pub fn bytes(&self) -> usize {
        self.layout.bytes()
    }

    /// For an image, the size of a pixel.
    pub fn pixel_bytes(&self) -> usize {
        if let Layout::Image(image) = self.layout { image.pixel_bytes } else { 1 }
    }

    /// Its memory, if the host can use it in place.
    pub fn host(&self) -> Option<HostSpan> {
        if self.exposed.load(Relaxed) { None } else { self.host }
    }

    /// Gives the handle away. The block will not be pooled.
    pub fn expose(&self) -> opencl_sys::cl_mem {
        self.exposed.store(true, Relaxed);
        self.memory.raw()
    }
}

/// A block in use. If it came from the pool, it goes back there.
pub(crate) struct Buffer {
    block: Option<Box<Block>>,
    /// The bytes that the pool was asked for, if it came from there. No array reaches past them.
    requested: Option<usize>,
    pub lock: MemoryLock,
    pub pending_writes: PendingWrites,
    pub context: Arc<Context>,
}

impl Buffer {
    /// Memory that is not the pool's.
    pub fn foreign(block: Block, context: Arc<Context>) -> Self {
        Self::new(Box::new(block), None, context)
    }

    fn new(block: Box<Block>, requested: Option<usize>, context: Arc<Context>) -> Self {
        let (lock, pending_writes) = Default::default();
        Self { block: Some(block), requested, lock, pending_writes, context }
    }

    /// Whether it is aligned and padded as a plan's own arrays are, and only this value leads to its memory.
    pub fn is_private(&self) -> bool {
        self.requested.is_some() && !self.exposed.load(Relaxed)
    }

    /// Makes it the memory of a new array that it has room for, as if it had gone through the pool. Gives whether it could.
    pub fn reassign(&mut self, bytes: usize) -> bool {
        if !self.is_private() || !matches!(self.layout, Layout::Buffer(_)) {
            return false;
        }
        // The old array comes back if a loop turns out to have ended, so the size must suit both.
        if self.requested != Some(bytes) {
            self.requested = Some(self.bytes());
        }
        true
    }

    /// Whether no array has the bytes between this offset and the next multiple of [`ALIGNMENT`].
    pub fn is_padded_at(&self, end: usize) -> bool {
        self.requested == Some(end) || end.is_multiple_of(ALIGNMENT)
    }
}

impl std::ops::Deref for Buffer {
    type Target = Block;

    fn deref(&self) -> &Block {
        self.block.as_ref().expect("a buffer has its block until it is dropped")
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(block) = self.block.take()
            && self.requested.is_some()
            && check_process().is_ok()
        {
            self.context.pool.give_back(block);
        }
    }
}

/// The memory of an array: a buffer, and the bytes in it before the array's first element.
#[derive(Clone)]
pub(crate) struct View {
    pub buffer: Arc<Buffer>,
    pub offset: usize,
}

impl View {
    pub fn whole(buffer: Arc<Buffer>) -> Self {
        Self { buffer, offset: 0 }
    }

    /// Its start, as a command takes it.
    pub fn start(&self) -> (&Block, usize) {
        (&self.buffer, self.offset)
    }
}
