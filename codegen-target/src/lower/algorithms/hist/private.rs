//! A `hist` in which each work-item has tables of its own in global memory. It needs no atomics, so it takes any
//! operator. It is a CPU's usual algorithm.
//!
//! ```c
//! clear the work-item's tables;
//! for (each of its elements) tables[next replica][bin] += x;        // replicas.rs
//! for (each bin) tables[0][bin] = the sum over its tables;
//! // A second kernel merges those first tables.                     // parts.rs
//! ```

use super::elements::bin_count;
use super::operator::{combine, neutral};
use super::parts::{Parts, is_plural};
use super::registers::SmallTable;
use super::replicas::OwnTables;
use crate::lower::algorithms::keyed::{Walk, dispatch_for_each, work_item_number};
use crate::lower::body::BLOCK_STEPS;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{PrivateTables, Traversal};

/// With `slots`, the tables are filled through that many registers.
pub(super) fn lower(variant: &VariantBuilder<'_>, traversal: Traversal, replicas: u32, slots: Option<u32>) {
    let problem = variant.problem();
    let tables = PrivateTables::new(&problem, traversal, replicas, &|value| variant.bind(value));
    // Tables that are flushed at fixed intervals need no count for each bin.
    let most_counted = if tables.flushes { 0u32.into() } else { variant.spec.stage().elements() };
    let parts = Parts::new(variant, traversal, tables.parts.clone(), tables.part_len(), &most_counted, tables.pitch);
    let private = Private { variant, walk: Walk { traversal, grid: &tables.grid }, tables: &tables, parts, replicas };
    if problem.has_watchdog() {
        private.fill_in_rounds();
        private.parts.merge(1u32.into());
    } else {
        private.fill_at_once(slots);
        let is_needed = is_plural(&tables.parts);
        if tables.may_be_large && slots.is_none() && problem.busy_groups(traversal) <= BLOCK_STEPS {
            private.parts.merge_in_vectors(is_needed);
        } else {
            private.parts.merge(is_needed);
        }
    }
}

struct Private<'a> {
    variant: &'a VariantBuilder<'a>,
    walk: Walk<'a>,
    tables: &'a PrivateTables,
    parts: Parts<'a>,
    replicas: u32,
}

impl Private<'_> {
    /// One kernel, in which a work-item clears its tables, fills them, and sums them into the first.
    fn fill_at_once(&self, slots: Option<u32>) {
        let Self { variant, walk, tables, replicas, .. } = *self;
        walk.dispatch(variant, |emitter, share| {
            let builder = emitter.builder;
            let parts = self.parts.open(emitter);
            let part = work_item_number(variant, share.group);
            let len = builder.size("len", &tables.table_len);
            let empty = neutral(emitter);
            let start = self.parts.start_of(part).opaque();
            builder.times(len * tables.tables_in_part, |at| parts.bins.set(start + at, &empty));

            let own = OwnTables { bins: &parts.bins, start, len, replicas };
            match walk.traversal {
                Traversal::Simd(factors) if let Some(slots) = slots => {
                    SmallTable { bins: &parts.bins, start, slots, factors }.fill(emitter, share.range(emitter))
                }
                Traversal::Simd(factors) if tables.flushes => {
                    own.fill_and_flush(emitter, factors, share.range(emitter))
                }
                Traversal::Simd(factors) if tables.is_queued && factors.vector > 1 => {
                    own.fill_through_queue(emitter, factors, share)
                }
                _ => own.fill(emitter, share),
            }

            // One table among several parts is in the right place already.
            let bins = bin_count(emitter);
            let delivers = builder.constant(replicas > 1) | self.parts.is_single(builder);
            builder.when(delivers, || {
                builder.times(bins, |bin| {
                    let mut total = parts.bins.total(emitter, start + bin);
                    for table in 1..tables.tables_in_part {
                        let other = parts.bins.total(emitter, start + len * table + bin);
                        total = combine(emitter, &total, &other);
                    }
                    parts.deliver(part, bin, &total);
                });
            });
            if self.parts.tables.is_blocked() {
                builder.when(!delivers, || builder.times(bins, |bin| parts.bins.settle(emitter, start + bin)));
            }
        });
    }

    /// Under a watchdog no work-item may walk through a whole table. So kernels of their own clear and settle the
    /// tables, which last from round to round, and each replica is merged as a part.
    fn fill_in_rounds(&self) {
        let Self { variant, walk, replicas, .. } = *self;
        let tables = &self.parts.tables;
        let table_len = &self.tables.table_len;
        let all_bins = self.parts.count.times(table_len);
        dispatch_for_each(variant, walk.traversal, &all_bins, |emitter, at| {
            tables.open(emitter).set(at, &neutral(emitter))
        });
        walk.dispatch(variant, |emitter, share| {
            let len = emitter.builder.size("len", table_len);
            let start = (work_item_number(variant, share.group) * len * replicas).opaque();
            OwnTables { bins: &tables.open(emitter), start, len, replicas }.fill(emitter, share);
        });
        if tables.is_blocked() {
            dispatch_for_each(variant, walk.traversal, &all_bins, |emitter, at| {
                tables.open(emitter).settle(emitter, at)
            });
        }
    }
}
