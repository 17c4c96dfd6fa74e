//! A radix sort whose pass is one kernel: Adinets and Merrill, "Onesweep: A Faster Least Significant Digit Radix Sort
//! for GPUs" (2022).
//!
//! The kernel that makes the records also counts the digits of every pass, which says where each digit's keys start.
//! Within a pass, a tile learns how many of them the earlier tiles have by decoupled look-back:
//!
//! ```c
//! tile = atomic_inc(ticket);
//! // In the work-item of each digit:
//! status[tile][digit] = COUNTED | count;
//! for (behind = tile; behind > 0;) {
//!   seen = status[behind - 1][digit];                // Read again while it is stale.
//!   if (seen is COUNTED) start += seen, behind--;
//!   if (seen is LOCATED) start += seen, behind = 0;
//! }
//! status[tile][digit] = LOCATED | (start + count);
//! ```
//!
//! The codes of the three states advance with each pass, so that one pass's `LOCATED` is the next one's stale. The
//! statuses then need clearing only once.

use super::plan::{RadixPlan, increment};
use super::tile::Mover;
use crate::Prim;
use crate::ScalarType::U32;
use crate::host_ir::{Expr, Step};
use crate::kernel::{Atomic, Buffer, Reg, Var};
use crate::lower::algorithms::keyed::columns::Rotation;
use crate::lower::algorithms::keyed::loops::across_group;
use crate::lower::algorithms::keyed::producer::Producer;
use crate::lower::algorithms::keyed::walk::Walk;
use crate::schedule::KeyedGrid;
use crate::spec::DeviceArray;

/// The bits of a status that hold its number. The two above hold its state.
const NUMBER_BITS: u32 = 30;
/// The tile has published nothing in this pass.
const STALE: u32 = 0;
/// The number is the tile's own count.
const COUNTED: u32 = 1;
/// The number is where the tile's run ends in the whole.
const LOCATED: u32 = 2;
/// The statuses start at a multiple of this many words, so that a warp reads a tile's from one line of 128 bytes.
const STATUS_ALIGNMENT: u32 = 32;

/// The words that groups share: the counts of each pass's digits, a ticket counter for each pass, and the statuses.
pub(super) struct Onesweep<'a> {
    plan: &'a RadixPlan<'a>,
    words: DeviceArray,
    first_ticket: u32,
    first_status: u32,
}

impl<'a> Onesweep<'a> {
    pub fn new(plan: &'a RadixPlan<'a>) -> Self {
        let variant = plan.variant;
        let first_ticket = plan.most_passes * plan.radix();
        let first_status = (first_ticket + plan.most_passes).next_multiple_of(STATUS_ALIGNMENT);
        let len = variant.bind(plan.grid.tiles.times(plan.radix()).plus(first_status));
        let words = variant.temporary(U32, len.clone());
        variant.step(Step::Clear { array: words.id, bytes: len.times(U32.bytes() as u32) });
        Self { plan, words, first_ticket, first_status }
    }

    /// Adds the kernel that makes the records and counts the digits of every pass, in local memory first.
    pub fn make_records_and_count(&self, producer: &impl Producer) {
        let plan = self.plan;
        let RadixPlan { variant, traversal, .. } = *plan;
        let problem = variant.problem();
        let grid = KeyedGrid::new(&problem, traversal, problem.busy_groups(traversal), &|value| variant.bind(value));
        let counters = plan.most_passes * plan.radix();
        Walk { traversal, grid: &grid }.dispatch(variant, |emitter, share| {
            let builder = emitter.builder;
            let to = producer.open(emitter);
            let words = emitter.open("status", &self.words, U32, true).buffer;
            let counts = plan.cleared_counters(builder, counters);
            share.for_each(emitter, &mut |emitter, elements| {
                let keys = producer.produce(emitter, &to, elements);
                for pass in 0..plan.most_passes {
                    builder.when(builder.size("passes", &plan.passes).gt(pass), || {
                        let shift = builder.index(pass * plan.grid.digit_bits);
                        for element in 0..elements.count() {
                            let digit = plan.digit(elements.scalar(&keys, element), shift);
                            increment(counts, digit.to(builder.index_ty()) + pass * plan.radix());
                        }
                    });
                }
            });
            builder.barrier();
            across_group(variant, builder.index(counters), |at| {
                let count = counts.load(at);
                builder.when(count.gt(0), || {
                    words.atomic(Atomic::Combine(Prim::Add), at, &[count]);
                });
            });
            variant.release_local_memory(builder);
        });
    }

    /// Adds the kernel of a pass.
    pub fn sweep(&self, pass: &Expr, rotation: &Rotation) {
        let plan = self.plan;
        plan.variant.dispatch(&plan.grid.tiles, |emitter, _| {
            let builder = emitter.builder;
            let pass = builder.size("pass", pass);
            let words = emitter.open("status", &self.words, U32, true).buffer;
            let statuses = Statuses { words, first: self.first_status, radix: plan.radix(), pass };
            let mover = Mover::new(plan, emitter, pass, rotation);
            let ranker = &mover.ranker;

            // Tiles are dealt in the order in which groups start, so those that one waits for are running.
            let ticket = builder.local("ticket", U32, 1u32);
            builder.when(builder.local_id().equals(0), || {
                ticket.store(builder.index(0), increment(words, pass + self.first_ticket));
            });
            ranker.clear();
            builder.barrier();
            let tile = ticket.load(builder.index(0)).to(builder.index_ty());

            // The first tile's runs start after all keys with lower digits, and the other tiles inherit that.
            let start = builder.var("before", builder.number(U32, 0));
            builder.when(tile.equals(0), || {
                ranker.for_own_digit(|digit| start.set(words.load(pass * plan.radix() + digit)));
                start.set(ranker.exclusive_sum(start.get()));
            });

            let ranked = mover.rank(tile);
            let count = ranked.count;
            ranker
                .for_own_digit(|_| builder.when(tile.gt(0), || statuses.publish(tile, statuses.code(COUNTED) | count)));
            mover.scatter(ranked, || {
                statuses.look_back(tile, start);
                // Only the last tile, which nothing looks back at, has padding that could carry into the state.
                statuses.publish(tile, statuses.code(LOCATED) | (start.get() + count));
                start.get().to(builder.index_ty())
            });
        });
    }
}

/// The status of each tile, for this work-item's digit.
struct Statuses<'k> {
    words: Buffer<'k>,
    first: u32,
    radix: u32,
    pass: Reg<'k>,
}

impl<'k> Statuses<'k> {
    fn place(&self, tile: Reg<'k>) -> Reg<'k> {
        tile * self.radix + tile.builder.local_id() + self.first
    }

    /// The high bits of a status that is in this state.
    fn code(&self, state: u32) -> Reg<'k> {
        (self.pass.to(U32) * LOCATED + state) << NUMBER_BITS
    }

    fn publish(&self, tile: Reg<'k>, status: Reg<'k>) {
        self.words.atomic(Atomic::Store, self.place(tile), &[status]);
    }

    /// Adds to `start` the numbers of the earlier tiles, back to one that is located.
    fn look_back(&self, tile: Reg<'k>, start: Var<'k>) {
        let builder = tile.builder;
        let behind = builder.var("behind", tile);
        builder.repeat(|| {
            builder.break_if(behind.get().equals(0));
            let seen = self.words.atomic(Atomic::Load, self.place(behind.get() - 1), &[]);
            let state = (seen - self.code(STALE)) >> NUMBER_BITS;
            builder.when(state.gt(STALE), || {
                start.set(start.get() + (seen & ((1u32 << NUMBER_BITS) - 1)));
                behind.set(state.equals(COUNTED).select(behind.get() - 1, 0));
            });
        });
    }
}
