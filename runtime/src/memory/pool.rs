//! Reuse of device memory, which is several times faster to write than fresh memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES};
use parking_lot::Mutex;

use super::{ALIGNMENT, Block, Buffer, Layout};
use crate::cl::ImageLayout;
use crate::raw::block_in_host_memory;
use crate::stream::{Queue, Stream};
use crate::{Error, Result};

/// Bounds the search for a block.
const MAX_IDLE_BLOCKS: usize = 1024;

/// The state of a device's memory pool. Sizes are in bytes, after rounding up by at most an eighth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// Memory that arrays, images and running calls hold.
    pub used_bytes: usize,
    /// The most that they have held.
    pub peak_bytes: usize,
    /// Memory kept for reuse.
    pub idle_bytes: usize,
    /// The most that is kept for reuse.
    pub cap_bytes: usize,
    /// Requests met by reuse.
    pub hits: u64,
    /// Requests that went to the driver.
    pub misses: u64,
}

pub(crate) struct Pool(Mutex<State>);

struct State {
    /// The most recently used, and so the most likely to be in a cache, is last.
    idle: VecDeque<Box<Block>>,
    stats: PoolStats,
}

impl State {
    fn trim(&mut self, bytes: usize) {
        while self.stats.idle_bytes > bytes || self.idle.len() > MAX_IDLE_BLOCKS {
            self.stats.idle_bytes -= self.idle.pop_front().map_or(self.stats.idle_bytes, |block| block.bytes());
        }
    }

    fn count_used(&mut self, bytes: usize) {
        self.stats.used_bytes += bytes;
        self.stats.peak_bytes = self.stats.peak_bytes.max(self.stats.used_bytes);
    }
}

impl Pool {
    pub fn new(cap_bytes: usize) -> Self {
        Self(Mutex::new(State { idle: VecDeque::new(), stats: PoolStats { cap_bytes, ..PoolStats::default() } }))
    }

    pub fn stats(&self) -> PoolStats {
        self.0.lock().stats
    }

    pub fn set_cap(&self, bytes: usize) {
        let mut state = self.0.lock();
        state.stats.cap_bytes = bytes;
        state.trim(bytes);
    }

    pub fn empty(&self) {
        self.0.lock().trim(0);
    }

    /// A block may still have commands on `queue`, since the new ones run after them.
    fn reuse(&self, layout: &Layout, queue: &Arc<Queue>) -> Option<Box<Block>> {
        let mut state = self.0.lock();
        let fits = |block: &Block| block.layout == *layout && block.uses.lock().is_free_for(queue);
        let index = state.idle.iter().rposition(|block| fits(block))?;
        state.stats.hits += 1;
        state.stats.idle_bytes -= layout.bytes();
        state.count_used(layout.bytes());
        state.idle.remove(index)
    }

    /// Frees idle memory until `bytes` more fit in `limit`, or says how much is in use.
    fn make_room(&self, bytes: usize, limit: usize) -> Result<(), usize> {
        let mut state = self.0.lock();
        let spare = limit.checked_sub(state.stats.used_bytes.saturating_add(bytes));
        state.trim(spare.unwrap_or(0));
        spare.map(drop).ok_or(state.stats.used_bytes)
    }

    pub(super) fn give_back(&self, block: Box<Block>) {
        let mut state = self.0.lock();
        let (bytes, cap) = (block.bytes(), state.stats.cap_bytes);
        state.stats.used_bytes -= bytes;
        if bytes <= cap && !block.exposed.load(Relaxed) {
            state.stats.idle_bytes += bytes;
            state.idle.push_back(block);
            state.trim(cap);
        }
    }
}

/// Eight sizes for each power of two, so that arrays of similar lengths share blocks.
fn size_class(bytes: usize) -> Option<usize> {
    let bytes = bytes.max(1);
    bytes.checked_next_multiple_of((1 << bytes.ilog2() >> 3).max(ALIGNMENT))
}

impl Stream {
    /// A buffer of at least this size, with any contents.
    pub fn allocate(&self, bytes: usize) -> Result<Arc<Buffer>> {
        let limit = self.context.traits.max_allocation / ALIGNMENT * ALIGNMENT;
        match size_class(bytes).filter(|_| bytes <= limit) {
            Some(class) => self.take(Layout::Buffer(class.min(limit)), bytes),
            None => Err(self.context.out_of_memory(bytes, format!("its largest allocation is {limit} bytes"))),
        }
    }

    /// An image with any contents.
    pub fn allocate_image(&self, image: ImageLayout) -> Result<Arc<Buffer>> {
        let layout = Layout::Image(image);
        self.take(layout, layout.bytes())
    }

    fn take(&self, layout: Layout, requested: usize) -> Result<Arc<Buffer>> {
        self.context.check()?;
        let block = match self.context.pool.reuse(&layout, &self.queue) {
            Some(block) => block,
            None => Box::new(self.take_fresh(layout, requested)?),
        };
        Ok(Arc::new(Buffer::new(block, Some(requested), self.context.clone())))
    }

    fn take_fresh(&self, layout: Layout, requested: usize) -> Result<Block> {
        let (context, limit) = (&self.context, self.context.traits.memory_bytes);
        context
            .pool
            .make_room(layout.bytes(), limit)
            .map_err(|used| context.out_of_memory(requested, format!("{used} of its {limit} bytes are in use")))?;
        let is_exhaustion = |error: &Error| match error {
            Error::Driver { code, .. } => {
                [CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY].contains(code)
            }
            _ => false,
        };
        let mut created = self.create_block(layout);
        if created.as_ref().is_err_and(is_exhaustion) {
            context.pool.empty();
            // Released memory is only free once its commands have run.
            self.finish()?;
            created = self.create_block(layout);
        }
        let block = created.map_err(|error| {
            if is_exhaustion(&error) { context.out_of_memory(requested, error) } else { context.classify(error) }
        })?;
        let mut state = context.pool.0.lock();
        state.stats.misses += 1;
        state.count_used(layout.bytes());
        Ok(block)
    }

    /// A block that the pool knows nothing of.
    pub fn create_block(&self, layout: Layout) -> Result<Block> {
        let handle = &self.context.handle;
        match layout {
            Layout::Buffer(bytes) if self.context.in_place => block_in_host_memory(handle, bytes),
            Layout::Buffer(bytes) => Ok(Block::new(handle.buffer(bytes)?, layout, None)),
            Layout::Image(image) => Ok(Block::new(handle.image(&image)?, layout, None)),
        }
    }
}
