//! The commands that a queue takes.

use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::{Event, Queue, call};
use crate::Result;
use crate::build::{BuiltKernel, KernelValue};
use crate::memory::Block;
use crate::raw::HostSpan;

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
            Command::Read { from: (buffer, offset), to } => {
                enqueue!(clEnqueueReadBuffer(raw(buffer), CL_FALSE, *offset, to.bytes(), to.start().cast()))
            }
            Command::Write { from, to: (buffer, offset) } => {
                enqueue!(clEnqueueWriteBuffer(raw(buffer), CL_FALSE, *offset, from.bytes(), from.start().cast()))
            }
            Command::Fill { pattern, to: (buffer, offset), bytes } => {
                enqueue!(clEnqueueFillBuffer(raw(buffer), pattern.as_ptr().cast(), pattern.len(), *offset, *bytes))
            }
            Command::Copy { from: (from, from_offset), to: (to, to_offset), bytes } => {
                enqueue!(clEnqueueCopyBuffer(raw(from), raw(to), *from_offset, *to_offset, *bytes))
            }
            Command::ReadImage { from: (image, at), to, extent } => {
                let to = to.start().cast();
                enqueue!(clEnqueueReadImage(raw(image), CL_FALSE, at.as_ptr(), extent.as_ptr(), 0, 0, to))
            }
            Command::WriteImage { from, to: (image, at), extent } => {
                let from = from.start().cast();
                enqueue!(clEnqueueWriteImage(raw(image), CL_FALSE, at.as_ptr(), extent.as_ptr(), 0, 0, from))
            }
            Command::CopyImage { from: (from, from_at), to: (to, to_at), extent } => {
                enqueue!(clEnqueueCopyImage(raw(from), raw(to), from_at.as_ptr(), to_at.as_ptr(), extent.as_ptr()))
            }
            Command::BufferToImage { from: (buffer, offset), to: (image, at), extent } => {
                enqueue!(clEnqueueCopyBufferToImage(raw(buffer), raw(image), *offset, at.as_ptr(), extent.as_ptr()))
            }
            Command::ImageToBuffer { from: (image, at), to: (buffer, offset), extent } => {
                enqueue!(clEnqueueCopyImageToBuffer(raw(image), raw(buffer), at.as_ptr(), extent.as_ptr(), *offset))
            }
            Command::Kernel { kernel, args, global, local } => kernel.with_arguments(args, |kernel| {
                let local = local.as_ptr();
                enqueue!(clEnqueueNDRangeKernel(kernel.0, global.len() as u32, null(), global.as_ptr(), local))
            }),
        }?;
        Ok(with_event.then(|| Event(made)))
    }
}
