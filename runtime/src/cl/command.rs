//! The commands that a queue takes.

use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::{Event, Queue, call};
use crate::Result;
use crate::build::{BuiltKernel, KernelValue};
use crate::memory::Block;

/// Host memory for a command or a buffer to use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostSpan {
    pub(super) start: *mut u8,
    pub(super) bytes: usize,
}

// SAFETY: whoever makes one answers for the memory.
unsafe impl Send for HostSpan {}
unsafe impl Sync for HostSpan {}

impl HostSpan {
    /// The memory must outlive every use of the span, queued commands included, and be writable if any writes to it.
    pub unsafe fn new(start: *const u8, bytes: usize) -> Self {
        Self { start: start.cast_mut(), bytes }
    }

    pub fn start(self) -> *mut u8 {
        self.start
    }

    pub fn bytes(self) -> usize {
        self.bytes
    }

    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset);
        Self { start: self.start.wrapping_add(offset), bytes }
    }
}

/// A buffer and a byte offset.
type InBuffer<'a> = (&'a Block, usize);
/// An image and the place of a pixel.
type InImage<'a> = (&'a Block, [usize; 3]);

/// One command. The driver checks its ranges.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Read { from: InBuffer<'a>, to: HostSpan },
    Write { from: HostSpan, to: InBuffer<'a> },
    Fill { pattern: &'a [u8], to: InBuffer<'a>, bytes: usize },
    Copy { from: InBuffer<'a>, to: InBuffer<'a>, bytes: usize },
    ReadImage { from: InImage<'a>, to: HostSpan, extent: [usize; 3] },
    WriteImage { from: HostSpan, to: InImage<'a>, extent: [usize; 3] },
    CopyImage { from: InImage<'a>, to: InImage<'a>, extent: [usize; 3] },
    BufferToImage { from: InBuffer<'a>, to: InImage<'a>, extent: [usize; 3] },
    ImageToBuffer { from: InImage<'a>, to: InBuffer<'a>, extent: [usize; 3] },
    Kernel { kernel: &'a BuiltKernel, args: &'a [KernelValue<'a>], global: &'a [usize], local: &'a [usize] },
}

impl Command<'_> {
    /// Visits the memory that it uses, and says whether it writes there.
    pub fn each_block(&self, mut visit: impl FnMut(&Block, bool) -> Result<()>) -> Result<()> {
        match *self {
            Self::Read { from: (block, _), .. } | Self::ReadImage { from: (block, _), .. } => visit(block, false),
            Self::Write { to: (block, _), .. }
            | Self::Fill { to: (block, _), .. }
            | Self::WriteImage { to: (block, _), .. } => visit(block, true),
            Self::Copy { from: (from, _), to: (to, _), .. }
            | Self::CopyImage { from: (from, _), to: (to, _), .. }
            | Self::BufferToImage { from: (from, _), to: (to, _), .. }
            | Self::ImageToBuffer { from: (from, _), to: (to, _), .. } => {
                visit(from, false).and_then(|()| visit(to, true))
            }
            Self::Kernel { args, .. } => args.iter().try_for_each(|arg| match *arg {
                KernelValue::Memory { block, written } => visit(block, written),
                _ => Ok(()),
            }),
        }
    }
}

impl Queue {
    /// Queues a command without waiting, and makes an event only if asked to.
    pub fn enqueue(&self, command: &Command, with_event: bool) -> Result<Option<Event>> {
        let mut made = null_mut();
        let event = if with_event { &raw mut made } else { null_mut() };
        macro_rules! enqueue {
            ($name:ident($($arg:expr),*)) => { call!($name(self.0, $($arg,)* 0, null(), event)) };
        }
        let raw = |block: &Block| block.memory().0;
        match command {
            Command::Read { from, to } => {
                enqueue!(clEnqueueReadBuffer(raw(from.0), CL_FALSE, from.1, to.bytes, to.start.cast()))
            }
            Command::Write { from, to } => {
                enqueue!(clEnqueueWriteBuffer(raw(to.0), CL_FALSE, to.1, from.bytes, from.start.cast()))
            }
            Command::Fill { pattern, to, bytes } => {
                enqueue!(clEnqueueFillBuffer(raw(to.0), pattern.as_ptr().cast(), pattern.len(), to.1, *bytes))
            }
            Command::Copy { from, to, bytes } => {
                enqueue!(clEnqueueCopyBuffer(raw(from.0), raw(to.0), from.1, to.1, *bytes))
            }
            Command::ReadImage { from: (image, at), to, extent } => {
                enqueue!(clEnqueueReadImage(raw(image), CL_FALSE, at.as_ptr(), extent.as_ptr(), 0, 0, to.start.cast()))
            }
            Command::WriteImage { from, to: (image, at), extent } => {
                let from = from.start.cast();
                enqueue!(clEnqueueWriteImage(raw(image), CL_FALSE, at.as_ptr(), extent.as_ptr(), 0, 0, from))
            }
            Command::CopyImage { from, to, extent } => {
                enqueue!(clEnqueueCopyImage(raw(from.0), raw(to.0), from.1.as_ptr(), to.1.as_ptr(), extent.as_ptr()))
            }
            Command::BufferToImage { from, to, extent } => {
                enqueue!(clEnqueueCopyBufferToImage(raw(from.0), raw(to.0), from.1, to.1.as_ptr(), extent.as_ptr()))
            }
            Command::ImageToBuffer { from, to, extent } => {
                enqueue!(clEnqueueCopyImageToBuffer(raw(from.0), raw(to.0), from.1.as_ptr(), extent.as_ptr(), to.1))
            }
            Command::Kernel { kernel, args, global, local } => kernel.with_arguments(args, |kernel| {
                let local = local.as_ptr();
                enqueue!(clEnqueueNDRangeKernel(kernel.0, global.len() as u32, null(), global.as_ptr(), local))
            }),
        }?;
        Ok(with_event.then(|| Event(made)))
    }
}
