//! How a CPU's thread fills a large table: its vectors leave their updates in a queue, which a short loop carries out.
//!
//! Most updates miss the nearest cache. A core overlaps only the misses that are a few hundred instructions apart, so
//! the loop that makes them holds nothing else:
//!
//! ```c
//! for (each vector) {
//!   bins[len..len + 16] = bin;  operands[len..len + 16] = x;  len += 16;
//!   if (len >= 128) {
//!     for (k = 0; k < len; k++) table[bins[k]] += operands[k];
//!     for (each 64 updates) count 64 operands for the bin of one of them;       // blocked.rs
//!     len = 0;
//!   }
//! }
//! ```
//!
//! To count every operand of a float sum would double the misses. The update that counts for all is drawn by lot, so a
//! bin's blocks have the usual length on average, however the elements are spread over the bins.

use super::blocked::Bins;
use super::elements::{clamped_bins, operands};
use super::lottery::Lot;
use super::totals::OpenTotals;
use crate::ScalarType::U32;
use crate::kernel::{Buffer, Reg, Var};
use crate::lower::algorithms::keyed::{Elements, Record};
use crate::lower::body::Emitter;

/// The updates from which the queue is emptied. A block of a float sum may be longer by as many.
const FULL: u32 = 128;
/// One of this many updates is counted. Four draws end a block, so one block in 10,000 is four times too long.
const SAMPLED: u32 = 64;

/// Updates that wait for the table at `start`. The operator is made of primitives.
pub(super) struct Queue<'a, 'k> {
    table: &'a Bins<'k>,
    start: Reg<'k>,
    /// The lanes of each vector that it takes.
    width: u32,
    bins: Buffer<'k>,
    operands: OpenTotals<'k>,
    len: Var<'k>,
    /// The lots that have been drawn.
    draws: Var<'k>,
}

impl<'a, 'k> Queue<'a, 'k> {
    /// An empty queue, for tiles of `tile` elements in vectors of `width`.
    pub fn new(table: &'a Bins<'k>, start: Reg<'k>, width: u32, tile: u32) -> Self {
        let builder = start.builder;
        let capacity = FULL.next_multiple_of(tile);
        Self {
            table,
            start,
            width,
            bins: builder.private("bins", builder.index_ty(), capacity),
            operands: table.totals.private_like(builder, capacity),
            len: builder.var("queued", builder.index(0)),
            draws: builder.var("draws", builder.number(U32, 0)),
        }
    }

    /// Takes a whole tile.
    pub fn push(&self, emitter: &mut Emitter<'k>, elements: &Elements<'k>) {
        let bins = clamped_bins(emitter, elements);
        let operands = operands(emitter, elements);
        let mut len = self.len.get();
        for instance in 0..elements.count() / self.width as usize {
            let operand: Record<'k> = operands.iter().map(|member| member.at(instance).splat(self.width)).collect();
            self.bins.store(len, bins.at(instance).splat(self.width));
            self.operands.store(len, &operand);
            len = len + self.width;
        }
        self.len.set(len);
        emitter.builder.when(len.ge(FULL), || self.drain(emitter));
    }

    /// Carries out the updates that are waiting.
    pub fn drain(&self, emitter: &mut Emitter<'k>) {
        let builder = emitter.builder;
        let vectors = self.len.get().div_rem(self.width).0;
        let place_of = |entry: Reg<'k>| self.start + self.bins.load(entry);
        builder.for_scalars(builder.index(0), vectors, |vector| {
            for entry in (0..self.width).map(|lane| vector * self.width + lane) {
                self.table.totals.combine_from(emitter, place_of(entry), &self.operands, entry);
            }
        });
        if self.table.is_blocked() {
            builder.for_scalars(builder.index(0), self.len.get().div_ceil(SAMPLED), |sample| {
                let drawn = Lot::of(self.draws.get()).one_of(SAMPLED);
                self.draws.set(self.draws.get() + 1);
                let entry = sample * SAMPLED + drawn;
                builder.when(entry.lt(self.len.get()), || self.table.count(emitter, place_of(entry), SAMPLED));
            });
        }
        self.len.set(builder.index(0));
    }
}
