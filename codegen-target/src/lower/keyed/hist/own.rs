//! One work-item's own tables in global memory, and how it fills them.

use std::ops::Range;

use super::blocked::Bins;
use super::{as_stored, bins_of, combiner, for_kept};
use crate::ScalarType::F32;
use crate::kernel::{Alignment, Reg};
use crate::lower::body::{BLOCK, Emitter, Unrolled};
use crate::lower::keyed::walk::{Share, scalars, visit_range};

/// Tables that lie one after another. The first are replicas, which the elements use in turn.
#[derive(Clone, Copy)]
pub(super) struct Own<'a, 'k> {
    pub tables: &'a Bins<'k>,
    pub first: Reg<'k>,
    /// The distance between two tables: a multiple of the widest vector, and more than the bins.
    pub len: Reg<'k>,
    pub replicas: u32,
}

impl<'k> Own<'_, 'k> {
    pub fn fill(self, emitter: &mut Emitter<'k>, share: &Share<'_, 'k>) {
        share.visit(emitter, &mut |emitter, indices, results| self.take(emitter, self.first, indices, &results));
    }

    /// Combines a tile's elements into the replicas from the one at `first` on.
    fn take(self, emitter: &mut Emitter<'k>, first: Reg<'k>, indices: &Unrolled<'k>, results: &[Unrolled<'k>]) {
        let mut turns = (0..self.replicas).cycle();
        let mut add = |emitter: &mut _, bin, members: &[_]| {
            self.tables.add(emitter, first + self.len * turns.next().unwrap_or(0) + bin, members);
        };
        if combiner(emitter).primitives().is_none() {
            // A large table misses the cache, and the operator's branches would keep the misses from overlapping.
            let bins = scalars(emitter, &[bins_of(emitter, &results[0])]);
            if self.replicas == 1 {
                bins.iter().for_each(|bin| self.tables.totals.prefetch(first + bin[0], 0));
            }
            return for_kept(emitter, indices, results, |emitter, kept| add(emitter, kept.bin, kept.members));
        }
        // An operator that cannot fail may as well take dropped values, in a bin past the last.
        let lists = [vec![bins_of(emitter, &results[0])], as_stored(emitter, &results[1..])].concat();
        for element in scalars(emitter, &lists) {
            add(emitter, element[0], &element[1..]);
        }
    }

    /// Blocked summation with no counts, on a CPU. The two tables after the replicas are the upper levels:
    ///
    /// ```text
    /// for each block of 256 elements for each replica {
    ///     fill the replicas, and empty them into the second level
    ///     after 256 blocks, empty the second level into the third
    /// }
    /// ```
    pub fn fill_and_flush(self, emitter: &mut Emitter<'k>, [start, end]: [Reg<'k>; 2]) {
        let builder = emitter.builder;
        let tile = emitter.job.table.tile();
        let used = self.replicas.min(tile);
        let block = (BLOCK * used).next_multiple_of(tile);
        builder.for_unrolled(builder.index(0), (end - start).div_ceil(block), Some(1), |number| {
            let from = (start + number * block).opaque();
            let to = (from + (end - from).min(block)).opaque();
            visit_range(emitter, [from, to], &mut |emitter, indices, results| {
                // Elements at an edge come one at a time, and would all take the first replica.
                let is_single = emitter.instances == 1 && emitter.width == 1;
                let skipped = if is_single { indices.at(0).div_rem(used).1 } else { builder.index(0) };
                self.take(emitter, self.first + self.len * skipped, indices, &results);
            });
            builder.when(to.lt(end), || self.flush(emitter, 0..used, self.replicas));
            builder.when((number & (BLOCK - 1)).equals(BLOCK - 1), || {
                self.flush(emitter, self.replicas..self.replicas + 1, self.replicas + 1)
            });
        });
    }

    /// Empties some tables into another, a vector of bins at a time.
    fn flush(self, emitter: &mut Emitter<'k>, from: Range<u32>, to: u32) {
        let builder = emitter.builder;
        let combiner = combiner(emitter);
        let columns = &self.tables.totals.0;
        let width = emitter.job.machine.vector(F32).elements;
        builder.for_unrolled(builder.index(0), self.len.div_rem(width).0, Some(1), |vector| {
            let place = |table: u32| self.first + self.len * table + vector * width;
            let store = |table: u32, members: &[Unrolled<'k>]| {
                for (column, member) in columns.iter().zip(members) {
                    column.store(place(table), member.at(0).splat(width));
                }
            };
            let mut totals = Vec::new();
            for table in from.clone().chain([to]) {
                let loaded =
                    columns.iter().map(|column| column.load_vector(place(table), width, Alignment::Element).into());
                totals.push(emitter.as_operand(combiner, loaded.collect()));
            }
            let total = emitter.shaped(1, width, |emitter| emitter.combine_all(combiner, totals));
            store(to, &total.expect("there is a table"));
            for table in from {
                store(table, &emitter.neutral(combiner));
            }
        });
    }
}
