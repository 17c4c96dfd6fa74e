//! How one work-item fills its own tables in global memory.
//!
//! An update of a bin must wait for the one before. So the work-item has several *replicas* of the table, and the
//! elements of a tile use them in turn. Equal bins in a row then do not form one chain through memory.

use std::ops::Range;

use super::blocked::Bins;
use super::elements::{clamped_bins, for_each_kept, operands};
use super::operator::{combine, combiner, neutral};
use super::queue::Queue;
use crate::ScalarType::F32;
use crate::kernel::Reg;
use crate::lower::algorithms::keyed::{Elements, Record, Share, elements_in_tile, walk_range};
use crate::lower::body::{BLOCK_STEPS, Emitter};
use crate::lower::values::Interval;
use crate::schedule::SimdFactors;

/// Tables that lie one after another. The first are the replicas.
#[derive(Clone, Copy)]
pub(super) struct OwnTables<'a, 'k> {
    pub bins: &'a Bins<'k>,
    pub start: Reg<'k>,
    /// The distance between two tables: a multiple of the widest vector, and more than the bins.
    pub len: Reg<'k>,
    pub replicas: u32,
}

impl<'k> OwnTables<'_, 'k> {
    pub fn fill(self, emitter: &mut Emitter<'k>, share: &Share<'_, 'k>) {
        share.for_each(emitter, &mut |emitter, elements| self.add(emitter, self.start, elements));
    }

    /// The same for one table, vectors and an operator that is made of primitives.
    pub fn fill_through_queue(self, emitter: &mut Emitter<'k>, factors: SimdFactors, share: &Share<'_, 'k>) {
        let queue = Queue::new(self.bins, self.start, factors.vector, factors.tile());
        share.for_each(emitter, &mut |emitter, elements| match elements.count() {
            1 => self.add(emitter, self.start, elements),
            _ => queue.push(emitter, elements),
        });
        queue.drain(emitter);
    }

    /// Combines elements into successive replicas, from the one that starts at `first` on.
    fn add(self, emitter: &mut Emitter<'k>, first: Reg<'k>, elements: &Elements<'k>) {
        let mut replica = 0;
        let mut add_to_next_replica = |emitter: &mut Emitter<'k>, bin: Reg<'k>, operand: &[Reg<'k>]| {
            self.bins.add(emitter, first + self.len * replica + bin, operand);
            replica = (replica + 1) % self.replicas;
        };
        let bins = clamped_bins(emitter, elements);
        if combiner(emitter).primitives().is_some() {
            // An operator that cannot fail may as well take dropped elements, in the bin past the last.
            let operands = operands(emitter, elements);
            for element in 0..elements.count() {
                add_to_next_replica(emitter, elements.scalar(&bins, element), &elements.record(&operands, element));
            }
            return;
        }
        // A table with no replicas is large, and the operator's branches would keep its cache misses from overlapping.
        if self.replicas == 1 {
            for element in 0..elements.count() {
                self.bins.totals.prefetch(first + elements.scalar(&bins, element));
            }
        }
        for_each_kept(emitter, elements, |emitter, kept| add_to_next_replica(emitter, kept.bin, &kept.operand));
    }

    /// Blocked summation with no counts, on a CPU. The two tables after the replicas are the upper levels:
    ///
    /// ```c
    /// for (each block, of 256 elements for each replica) {
    ///   fill the replicas;
    ///   if (more is to come) empty them into the middle table;
    ///   if (block % 256 == 255) empty the middle table into the top one;
    /// }
    /// ```
    pub fn fill_and_flush(self, emitter: &mut Emitter<'k>, factors: SimdFactors, range: Interval<'k>) {
        let builder = emitter.builder;
        let middle = self.replicas;
        let top = middle + 1;
        let used_replicas = self.replicas.min(factors.tile());
        let block_len = (BLOCK_STEPS * used_replicas).next_multiple_of(elements_in_tile(emitter, factors));
        builder.for_unrolled(builder.index(0), (range.end - range.start).div_ceil(block_len), Some(1), |block| {
            let start = (range.start + block * block_len).opaque();
            let end = (start + (range.end - start).min(block_len)).opaque();
            walk_range(emitter, factors, Interval { start, end }, &mut |emitter, elements| {
                // Elements at an edge come one at a time, and would all take the first replica.
                let replica = match elements.count() {
                    1 => elements.indices.at(0).div_rem(used_replicas).1,
                    _ => builder.index(0),
                };
                self.add(emitter, self.start + self.len * replica, elements);
            });
            builder.when(end.lt(range.end), || self.flush(emitter, 0..used_replicas, middle));
            builder.when((block & (BLOCK_STEPS - 1)).equals(BLOCK_STEPS - 1), || self.flush(emitter, middle..top, top));
        });
    }

    /// Empties some tables into another, a vector of bins at a time.
    fn flush(self, emitter: &mut Emitter<'k>, from: Range<u32>, to: u32) {
        let builder = emitter.builder;
        let totals = &self.bins.totals;
        let width = emitter.variant.machine.vector(F32).elements;
        builder.for_unrolled(builder.index(0), self.len.div_rem(width).0, Some(1), |vector| {
            let place_in = |table: u32| self.start + self.len * table + vector * width;
            let mut total = totals.load_vector(emitter, place_in(from.start), width);
            for table in (from.start + 1..from.end).chain([to]) {
                total = combine(emitter, &total, &totals.load_vector(emitter, place_in(table), width));
            }
            totals.store(place_in(to), &total);
            let empty: Record<'k> = neutral(emitter).iter().map(|member| member.splat(width)).collect();
            for table in from {
                totals.store(place_in(table), &empty);
            }
        });
    }
}
