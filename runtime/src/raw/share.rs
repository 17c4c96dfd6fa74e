//! Buffers over the caller's own memory, for a device that works in the host's.
//!
//! OpenCL leaves commands undefined if the host memory of two `CL_MEM_USE_HOST_PTR` buffers overlaps. Slices do overlap:
//! one may be passed twice, or by two threads. Neighbours can too, since a buffer starts at the aligned address before
//! its slice. So the process keeps one record of the memory that buffers lie over, and what is taken is copied instead.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::HostSpan;
use crate::Result;
use crate::memory::{ALIGNMENT, Block, Buffer, Layout, View};
use crate::stream::Stream;

/// Below this, a copy costs less than a new buffer.
const WORTH_SHARING: usize = 1 << 18;

/// The end of each reserved range of addresses, by its start.
static RESERVED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// A range of addresses over which no other buffer is made while this lasts.
struct Reservation {
    start: usize,
}

impl Reservation {
    /// Gives `None` if any of the memory is reserved already.
    fn new(span: HostSpan) -> Option<Self> {
        let Range { start, end } = buffer_range(span);
        let mut reserved = RESERVED.lock();
        let last_before_end = reserved.range(..end).next_back();
        if start == end || last_before_end.is_some_and(|(_, &its_end)| its_end > start) {
            return None;
        }
        reserved.insert(start, end);
        Some(Self { start })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.lock().remove(&self.start);
    }
}

/// The addresses that a buffer over some memory covers. Kernels count on an aligned start.
fn buffer_range(span: HostSpan) -> Range<usize> {
    let start = span.start().addr();
    start - start % ALIGNMENT..start + span.bytes()
}

impl Stream {
    fn should_share(&self, span: HostSpan, alignment: usize) -> bool {
        let sizes = WORTH_SHARING..self.context.traits.max_allocation.saturating_sub(ALIGNMENT);
        self.context.in_place && sizes.contains(&span.bytes()) && span.start().addr().is_multiple_of(alignment)
    }

    /// The memory must be reserved. `owner` is dropped when the driver has done with it.
    fn buffer_over(&self, span: HostSpan, owner: Option<Box<dyn Any + Send>>) -> Result<Arc<Buffer>> {
        let range = buffer_range(span);
        // SAFETY: the bytes that this adds before the start are in the same page. No command writes them, or uses them.
        let whole = unsafe { HostSpan::new(span.start().with_addr(range.start), range.len()) };
        let block = Block::new(self.context.handle.buffer_in(whole, owner)?, Layout::Buffer(range.len()), Some(whole));
        Ok(Arc::new(Buffer::foreign(block, self.context.clone())))
    }

    /// The offset that a slice will have in its buffer if it is lent alone, or 0 if it will be copied.
    pub fn offset_when_lent(&self, slice: &Slice) -> usize {
        if self.should_share(slice.span(), slice.alignment) { slice.bytes.as_ptr().addr() % ALIGNMENT } else { 0 }
    }

    /// Takes a vector as a buffer, unless it is better or must be copied. Its scalars need `alignment`.
    pub fn share_vec<T: Copy + Send + 'static>(&self, items: &mut Vec<T>, alignment: usize) -> Result<Option<View>> {
        // SAFETY: the span is used only by a buffer that owns the vector, and never looks at it as items again.
        let span = unsafe { HostSpan::new(items.as_mut_ptr().cast(), size_of_val(&items[..])) };
        if !self.should_share(span, alignment) {
            return Ok(None);
        }
        let Some(reservation) = Reservation::new(span) else { return Ok(None) };
        // The reservation is dropped first, as the allocator may hand the vector's memory out again at once.
        let owner = Box::new((reservation, std::mem::take(items)));
        Ok(Some(View { buffer: self.buffer_over(span, Some(owner))?, offset: span.start().addr() % ALIGNMENT }))
    }

    /// Waits for a range of a buffer's bytes, and lends them to the host if they lie in its memory and are aligned.
    pub fn lend_to_host<'a, T: Pod>(&self, buffer: &'a mut Buffer, range: Range<usize>) -> Result<Option<Lent<'a, T>>> {
        let Some(whole) = buffer.host() else { return Ok(None) };
        self.wait_for_block(buffer, true)?;
        let span = whole.part(range.start, range.len());
        // SAFETY: no command uses the memory, and nothing can queue one while the buffer is borrowed.
        let bytes = unsafe { std::slice::from_raw_parts_mut(span.start(), span.bytes()) };
        let Ok(items) = bytemuck::try_cast_slice_mut(bytes) else { return Ok(None) };
        Ok(Some(Lent { items, _reservation: Reservation::new(span) }))
    }
}

/// A buffer's own memory, as a slice.
pub(crate) struct Lent<'a, T> {
    pub items: &'a mut [T],
    /// The host may pass the slice to a call, which must not make a second buffer over it.
    _reservation: Option<Reservation>,
}

/// A slice that a call would like to read in place, with the alignment that its scalars need.
pub(crate) struct Slice<'a> {
    pub bytes: &'a [u8],
    pub alignment: usize,
}

impl Slice<'_> {
    fn span(&self) -> HostSpan {
        // SAFETY: only a `Loan` makes a buffer over it, and that does not outlive the slice.
        unsafe { HostSpan::new(self.bytes.as_ptr(), self.bytes.len()) }
    }
}

struct LentRange {
    addresses: Range<usize>,
    buffer: Arc<Buffer>,
    _reservation: Reservation,
}

/// The slices that one call reads in place. Dropping it waits for the commands that use them.
pub(crate) struct Loan<'a> {
    stream: &'a Stream,
    ranges: Vec<LentRange>,
    slices: PhantomData<&'a [u8]>,
}

impl<'a> Loan<'a> {
    pub fn empty(stream: &'a Stream) -> Self {
        Self { stream, ranges: Vec::new(), slices: PhantomData }
    }

    /// Runs `call` with buffers over the slices that are worth it and are free. Those that overlap get one buffer
    /// between them. The buffers are only for a plan's arguments, which no kernel writes and no result shares.
    pub fn during<R>(
        stream: &'a Stream,
        slices: impl Iterator<Item = Slice<'a>>,
        call: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        let mut spans = Vec::new();
        for slice in slices {
            if stream.should_share(slice.span(), slice.alignment) {
                spans.push(slice.span());
            }
        }
        spans.sort_unstable_by_key(|span| span.start());
        let mut joined: Vec<HostSpan> = Vec::new();
        for span in spans {
            match joined.last_mut() {
                Some(last) if buffer_range(span).start < buffer_range(*last).end => {
                    let bytes = buffer_range(span).end - last.start().addr();
                    // SAFETY: between the two slices lie at most bytes that `buffer_over` would add to the second anyway.
                    *last = unsafe { HostSpan::new(last.start(), bytes.max(last.bytes())) };
                }
                _ => joined.push(span),
            }
        }

        let mut loan = Self::empty(stream);
        for span in joined {
            // Together they may be too large for one buffer.
            if stream.should_share(span, 1)
                && let Some(reservation) = Reservation::new(span)
            {
                let buffer = stream.buffer_over(span, None)?;
                loan.ranges.push(LentRange { addresses: buffer_range(span), buffer, _reservation: reservation });
            }
        }
        call(&loan)
    }

    /// Where a slice is on the device, if it was lent.
    pub fn find(&self, slice: &Slice) -> Option<View> {
        if !self.stream.should_share(slice.span(), slice.alignment) {
            return None;
        }
        let wanted = buffer_range(slice.span());
        let covers = |range: &&LentRange| range.addresses.start <= wanted.start && wanted.end <= range.addresses.end;
        let range = self.ranges.iter().find(covers)?;
        Some(View { buffer: range.buffer.clone(), offset: slice.bytes.as_ptr().addr() - range.addresses.start })
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        // A call that returns has waited already. One that unwinds has not.
        if self.ranges.iter().any(|range| !range.buffer.uses.lock().is_idle()) {
            _ = self.stream.finish();
        }
    }
}
