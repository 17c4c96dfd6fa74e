//! A small buffer that kernels write and the host reads after each wait, by the cheapest way that the device has.

use std::sync::Arc;

use super::HostSpan;
use super::cl::{Command, Pinned, Queue};
use crate::Result;
use crate::memory::{ALIGNMENT, Block, Layout};
use crate::stream::Stream;

/// Its uses go round in the order [`hand_over`](Self::hand_over), kernels, [`fetch`](Self::fetch), a wait, and
/// [`read`](Self::read).
pub(crate) struct Readback {
    block: Block,
    access: HostAccess,
    /// How much of the block the host reads.
    bytes: usize,
}

/// How the host sees the block.
enum HostAccess {
    InPlace(HostSpan),
    /// Through a copy.
    Mirror(Pinned),
    /// It lies in the host's memory, and is mapped while no kernel has it. That saves the 8 µs of a copy on an H100.
    Mapped(Option<Mapping>),
}

struct Mapping {
    span: HostSpan,
    queue: Arc<Queue>,
}

impl Readback {
    /// A block of zeros. One that kernels read must be near the device, while one that they only write need not be.
    pub fn new(stream: &Stream, bytes: usize, kernels_read_it: bool) -> Result<Self> {
        let context = &stream.context;
        let size = bytes.next_multiple_of(ALIGNMENT);
        if !kernels_read_it && context.info.target().has_extension("cl_nv_create_buffer") {
            let memory = context.handle.buffer_on_host(context.info.platform().id(), size)?;
            let block = Block::new(memory, Layout::Buffer(size), None);
            stream.fill(&[0], (&block, 0), size)?;
            return Ok(Self { block, access: HostAccess::Mapped(None), bytes });
        }
        let block = stream.create_block(Layout::Buffer(size))?;
        let access = if let Some(span) = block.host() {
            stream.write(&vec![0; size], &block, 0)?;
            HostAccess::InPlace(span)
        } else {
            let mirror = Pinned::new(&context.handle, stream.handle(), size)?;
            stream.fill(&[0], (&block, 0), size)?;
            HostAccess::Mirror(mirror)
        };
        Ok(Self { block, access, bytes })
    }

    pub fn block(&self) -> &Block {
        &self.block
    }

    /// Queues whatever it takes for a kernel to have the block.
    pub fn hand_over(&mut self, stream: &Stream) -> Result<()> {
        if let HostAccess::Mapped(Some(mapping)) = &self.access {
            stream.submit_mapping(|queue| self.block.memory().unmap(queue, mapping.span))?;
            self.access = HostAccess::Mapped(None);
        }
        Ok(())
    }

    /// Queues whatever it takes for the host to see the block after the next wait.
    pub fn fetch(&mut self, stream: &Stream) -> Result<()> {
        match &self.access {
            HostAccess::Mirror(mirror) => {
                stream.submit(Command::Read { from: (&self.block, 0), to: mirror.span().part(0, self.bytes) })?;
            }
            HostAccess::Mapped(None) => {
                let mapping = stream.submit_mapping(|queue| {
                    let span = self.block.memory().map(queue, self.bytes)?;
                    Ok(Mapping { span, queue: queue.clone() })
                })?;
                self.access = HostAccess::Mapped(Some(mapping));
            }
            HostAccess::InPlace(_) | HostAccess::Mapped(Some(_)) => {}
        }
        Ok(())
    }

    /// Fills a slice with the bytes from an offset.
    pub fn read(&self, offset: usize, to: &mut [u8]) {
        let span = match &self.access {
            HostAccess::InPlace(span) => *span,
            HostAccess::Mirror(mirror) => mirror.span(),
            HostAccess::Mapped(Some(mapping)) => mapping.span,
            HostAccess::Mapped(None) => unreachable!("it is read only after a fetch"),
        };
        span.part(offset, to.len()).read(to);
    }
}

impl Drop for Readback {
    fn drop(&mut self) {
        if let HostAccess::Mapped(Some(Mapping { span, queue })) = &self.access {
            _ = self.block.memory().unmap(queue, *span).and_then(|()| queue.finish());
        }
    }
}
