//! A radix sort in which no group waits for another, so that a pass takes three kernels. This is the reduce-then-scan
//! design of Merrill and Grimshaw, "High Performance and Scalable Radix Sorting" (2011).
//!
//! Each group has one *part*, which is some adjacent tiles:
//!
//! ```c
//! count:  offsets[part][digit] = the part's keys with that digit;
//! scan:   offsets[part][digit] = those of the earlier parts;  offsets[parts][digit] = all keys with lower digits;
//! move:   next = offsets[part][digit] + offsets[parts][digit];
//!         for (each tile of the part) { move its run of the digit to next; next += the run's length; }
//! ```

use super::plan::{RadixPlan, increment};
use super::rank::exclusive_sum_in_memory;
use super::tile::Mover;
use crate::host_ir::Expr;
use crate::kernel::{Buffer, Reg};
use crate::lower::algorithms::keyed::columns::{Columns, Rotation};
use crate::lower::algorithms::keyed::loops::{across_group, even_part};
use crate::lower::body::Emitter;
use crate::lower::values::Interval;
use crate::spec::DeviceArray;

/// The scan over the parts is unrolled this many times, so that its loads overlap.
const PARTS_IN_FLIGHT: u32 = 8;

/// A row for each part and one more, with a column for each digit.
pub(super) struct Offsets<'a> {
    plan: &'a RadixPlan<'a>,
    array: DeviceArray,
}

impl<'a> Offsets<'a> {
    pub fn new(plan: &'a RadixPlan<'a>) -> Self {
        let len = plan.grid.parts.plus(1u32).times(plan.radix());
        Self { plan, array: plan.variant.temporary(plan.variant.index_scalar(), len) }
    }

    fn open<'k>(&self, emitter: &Emitter<'k>, writable: bool) -> Buffer<'k> {
        emitter.open("offsets", &self.array, emitter.builder.index_ty(), writable).buffer
    }

    fn tiles_of<'k>(&self, part: Reg<'k>) -> Interval<'k> {
        let grid = &self.plan.grid;
        even_part(part.builder.size("tiles", &grid.tiles), part, part.builder.size("parts", &grid.parts))
    }

    pub fn count(&self, pass: &Expr, from: &Columns) {
        let plan = self.plan;
        plan.variant.dispatch(&plan.grid.parts, |emitter, part| {
            let builder = emitter.builder;
            let keys = from.open(emitter, "from", false).keys();
            let offsets = self.open(emitter, true);
            let counts = plan.cleared_counters(builder, plan.radix());
            let tiles = self.tiles_of(part);
            let start = tiles.start * plan.grid.keys_in_tile;
            let end = (tiles.end * plan.grid.keys_in_tile).min(builder.size("len", &plan.len));
            across_group(plan.variant, end - start, |at| {
                let digit = plan.digit(keys.load(start + at), builder.size("pass", pass) * plan.grid.digit_bits);
                increment(counts, digit.to(builder.index_ty()));
            });
            builder.barrier();
            across_group(plan.variant, builder.index(plan.radix()), |digit| {
                offsets.store(part * plan.radix() + digit, counts.load(digit));
            });
        });
    }

    /// One group does it, with a work-item for each digit.
    pub fn scan(&self) {
        let plan = self.plan;
        let radix = plan.radix();
        plan.variant.dispatch_groups_of(radix, &plan.grid.parts.min(1u32), |emitter, _| {
            let builder = emitter.builder;
            let digit = builder.local_id();
            let parts = builder.size("parts", &plan.grid.parts);
            let offsets = self.open(emitter, true);
            let sum = builder.var("sum", builder.index(0));
            builder.for_unrolled(builder.index(0), parts, Some(PARTS_IN_FLIGHT), |part| {
                let earlier = sum.get();
                let count = offsets.load(part * radix + digit);
                offsets.store(part * radix + digit, earlier);
                sum.set(earlier + count);
            });
            let sums = builder.local("sums", builder.index_ty(), radix);
            offsets.store(parts * radix + digit, exclusive_sum_in_memory(sums, radix, sum.get()));
        });
    }

    pub fn move_parts(&self, pass: &Expr, rotation: &Rotation) {
        let plan = self.plan;
        let radix = plan.radix();
        plan.variant.dispatch(&plan.grid.parts, |emitter, part| {
            let builder = emitter.builder;
            let parts = builder.size("parts", &plan.grid.parts);
            let offsets = self.open(emitter, false);
            let mover = Mover::new(plan, emitter, builder.size("pass", pass), rotation);
            let next = builder.var("next", builder.index(0));
            mover.ranker.for_own_digit(|digit| {
                next.set(offsets.load(part * radix + digit) + offsets.load(parts * radix + digit));
            });
            let tiles = self.tiles_of(part);
            builder.for_unrolled(tiles.start, tiles.end, Some(1), |tile| {
                mover.ranker.clear();
                builder.barrier();
                let ranked = mover.rank(tile);
                let count = ranked.count;
                mover.scatter(ranked, || {
                    let start = next.get();
                    next.set(start + count.to(start.ty()));
                    start
                });
            });
        });
    }
}
