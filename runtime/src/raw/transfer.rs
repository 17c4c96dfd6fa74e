//! Transfers between a device and memory that the caller has borrowed or owns.
//!
//! Each function here keeps rule 4 of the [account](super): the memory is not given back while a command may use it.

use std::mem::MaybeUninit;
use std::sync::Arc;

use super::cl::{self, Command};
use super::{HostSpan, Staging, reserve};
use crate::array::count_of;
use crate::context::Context;
use crate::error::require;
use crate::memory::Block;
use crate::stream::{Mark, Stream};
use crate::{Item, Result};

/// Bytes for a read to fill. They need not be initialized, and nothing can make them uninitialized.
pub(crate) struct Destination<'a>(&'a mut [MaybeUninit<u8>]);

impl<'a> Destination<'a> {
    pub fn uninitialized(bytes: &'a mut [MaybeUninit<u8>]) -> Self {
        Self(bytes)
    }

    pub fn initialized(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the two types have one layout, and a destination is only ever given initialized bytes.
        Self(unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) })
    }

    /// Fills it from a slice of its length, and gives its bytes.
    pub fn copy_from(self, bytes: &[u8]) -> &'a mut [u8] {
        self.0.write_copy_of_slice(bytes)
    }
}

/// A vector of `count` items, whose bytes come from `read`. It fills its destination, and gives the bytes back as proof.
pub(crate) fn read_to_vec<T: Item>(
    count: usize,
    read: impl for<'a> FnOnce(Destination<'a>) -> Result<&'a mut [u8]>,
) -> Result<Vec<T>> {
    let mut items = reserve::<T>(count)?;
    let start = items.as_mut_ptr().cast::<MaybeUninit<u8>>();
    let bytes = count * size_of::<T>();
    // SAFETY: this is the vector's spare room.
    let filled = read(Destination(unsafe { std::slice::from_raw_parts_mut(start, bytes) }))?;
    assert!(filled.as_ptr().addr() == start.addr() && filled.len() == bytes);
    // SAFETY: the bytes have just been seen as initialized.
    unsafe { assume_filled(items, count) }
}

/// Gives a vector the first `count` items of its memory, if they are valid.
///
/// # Safety
/// The bytes of those items must be initialized.
unsafe fn assume_filled<T: Item>(mut items: Vec<T>, count: usize) -> Result<Vec<T>> {
    // SAFETY: `Bits` has the layout of `T`, and takes any bytes.
    let bits = unsafe { std::slice::from_raw_parts(items.as_ptr().cast::<T::Bits>(), count) };
    require!(bits.iter().all(T::is_valid_bit_pattern), "the array holds bytes that are no {}", T::element());
    // SAFETY: they were just checked.
    unsafe { items.set_len(count) };
    Ok(items)
}

/// How a blocking transfer reaches a block.
enum Route {
    /// The host copies to or from the block's own memory.
    InPlace(HostSpan),
    /// Through pinned memory.
    Staged,
    /// By one command.
    Driver,
}

impl Stream {
    fn fastest_route(&self, block: &Block, bytes: usize) -> Route {
        // A profile needs commands to time.
        if let Some(span) = block.host()
            && !self.context.profiler.is_on()
        {
            Route::InPlace(span)
        } else if self.context.traits.is_discrete && bytes >= Staging::WORTHWHILE {
            Route::Staged
        } else {
            Route::Driver
        }
    }

    /// Queues a command and waits for it.
    fn complete(&self, command: Command) -> Result<()> {
        self.submit(command)?;
        self.finish()
    }

    /// Copies bytes to a block, and waits until they have arrived.
    pub fn write(&self, bytes: &[u8], block: &Block, offset: usize) -> Result<()> {
        if bytes.is_empty() {
            return self.context.check();
        }
        // SAFETY: each route only reads them, and has ended when it returns.
        let from = unsafe { HostSpan::new(bytes.as_ptr(), bytes.len()) };
        match self.fastest_route(block, bytes.len()) {
            Route::InPlace(to) => {
                self.wait_for_block(block, true)?;
                from.copy_to(to.part(offset, bytes.len()));
                Ok(())
            }
            Route::Staged => self.write_staged(from, block, offset),
            Route::Driver => self.complete(Command::Write { from, to: (block, offset) }),
        }
    }

    /// Waits for the bytes of a block from an offset, copies them to the destination, and gives them.
    pub fn read<'a>(&self, block: &Block, offset: usize, destination: Destination<'a>) -> Result<&'a mut [u8]> {
        let Destination(bytes) = destination;
        // SAFETY: each route has ended when it returns.
        let to = unsafe { HostSpan::new(bytes.as_mut_ptr().cast(), bytes.len()) };
        match self.fastest_route(block, bytes.len()) {
            _ if bytes.is_empty() => self.context.check()?,
            Route::InPlace(from) => {
                self.wait_for_block(block, false)?;
                from.part(offset, bytes.len()).copy_to(to);
            }
            Route::Staged => self.read_staged(block, offset, to)?,
            Route::Driver => self.complete(Command::Read { from: (block, offset), to })?,
        }
        // SAFETY: a read that succeeds has written them all.
        Ok(unsafe { bytes.assume_init_mut() })
    }

    /// Replaces a box of an image's pixels, and waits until they have arrived.
    pub fn write_image(&self, pixels: &[u8], image: &Block, origin: [usize; 3], extent: [usize; 3]) -> Result<()> {
        assert_eq!(pixels.len(), count_of(&extent) * image.pixel_bytes());
        // SAFETY: the command only reads them, and is waited for.
        let from = unsafe { HostSpan::new(pixels.as_ptr(), pixels.len()) };
        self.complete(Command::WriteImage { from, to: (image, origin), extent })
    }

    /// Waits for a box of an image's pixels, and copies them to a slice.
    pub fn read_image(&self, image: &Block, origin: [usize; 3], extent: [usize; 3], pixels: &mut [u8]) -> Result<()> {
        assert_eq!(pixels.len(), count_of(&extent) * image.pixel_bytes());
        // SAFETY: the command is waited for.
        let to = unsafe { HostSpan::new(pixels.as_mut_ptr(), pixels.len()) };
        self.complete(Command::ReadImage { from: (image, origin), to, extent })
    }
}

impl Context {
    /// Reads the start of a block on a queue that belongs to no stream, and waits.
    pub fn read_on(&self, queue: &cl::Queue, block: &Block, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the command is waited for.
        let to = unsafe { HostSpan::new(bytes.as_mut_ptr(), bytes.len()) };
        queue.enqueue(&Command::Read { from: (block, 0), to }, false)?;
        self.finish(queue)
    }
}

/// Waits for a command when it is dropped.
struct Running {
    stream: Arc<Stream>,
    end: Mark,
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.stream.wait_for_mark(&self.end);
    }
}

/// A queued read or write, with the vector that it uses.
pub(crate) struct QueuedTransfer<T> {
    /// It comes first so that it is dropped before the vector.
    command: Running,
    items: Vec<T>,
    /// How many items the vector holds once the command has succeeded.
    count: usize,
}

impl<T: Item> QueuedTransfer<T> {
    /// Queues a read of `count` items into a new vector.
    pub fn read(stream: &Arc<Stream>, block: &Block, offset: usize, count: usize) -> Result<Self> {
        let mut items = reserve::<T>(count)?;
        // SAFETY: the transfer keeps the vector until the command has ended.
        let to = unsafe { HostSpan::new(items.as_mut_ptr().cast(), count * size_of::<T>()) };
        Self::start(stream, Command::Read { from: (block, offset), to }, items, count)
    }

    /// Queues a write of a vector's items.
    pub fn write(stream: &Arc<Stream>, items: Vec<T>, block: &Block, offset: usize) -> Result<Self> {
        let count = items.len();
        // SAFETY: the transfer keeps the vector until the command has ended.
        let from = unsafe { HostSpan::new(items.as_ptr().cast(), count * size_of::<T>()) };
        Self::start(stream, Command::Write { from, to: (block, offset) }, items, count)
    }

    fn start(stream: &Arc<Stream>, command: Command, items: Vec<T>, count: usize) -> Result<Self> {
        stream.submit(command)?;
        // If no mark can be made, this waits before it fails.
        let end = stream.mark()?;
        Ok(Self { command: Running { stream: stream.clone(), end }, items, count })
    }

    /// Whether waiting would return at once.
    pub fn is_done(&self) -> bool {
        self.command.end.is_reached()
    }

    /// Waits, and gives the items that were read or written.
    pub fn wait(self) -> Result<Vec<T>> {
        self.command.stream.wait_for_mark(&self.command.end)?;
        // SAFETY: they were either all read or all there to be written.
        unsafe { assume_filled(self.items, self.count) }
    }
}
