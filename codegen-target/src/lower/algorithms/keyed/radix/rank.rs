//! Finds where each key of a tile belongs among the tile's keys, by one digit and stably.
//!
//! This is the warp-level multisplit of Ashkiani, Davidson, Meyer and Owens ("GPU Multisplit", PPoPP 2016). Each warp
//! has a stretch of the tile, and takes one key for each lane at a time:
//!
//! ```c
//! peers = the lanes whose key has the same digit as this one's, as a mask;
//! rank = counts[warp][digit] + popcount(peers below this lane);
//! counts[warp][digit] += popcount(peers);                        // In one of the peers.
//! ```
//!
//! Then the counts are scanned, digit by digit and warp by warp, and a key's place is its scanned count plus its rank.
//!
//! A *warp* here is as many work-items as have a bit each in a word. If that is the hardware's warp and it has ballots,
//! they find the peers. Otherwise the masks are built in local memory, between barriers.

use crate::Prim;
use crate::ScalarType::U32;
use crate::kernel::{Atomic, Buffer, Builder, Intrinsic, Reg};
use crate::lower::body::Emitter;
use crate::lower::collectives::shuffle;
use crate::machine::ShuffleKind;

/// Besides ranking keys, each of the group's first work-items looks after one value of the digit: its *own digit*.
pub(super) struct Ranker<'k> {
    builder: &'k Builder,
    digit_bits: u32,
    /// The work-items of a warp, and the warps of the group.
    lanes: u32,
    warps: u32,
    warp: Reg<'k>,
    lane: Reg<'k>,
    /// For each warp and digit: the keys so far, and in the end the place of the first.
    counts: Buffer<'k>,
    /// Where there are no ballots: for each warp and digit, the lanes that have it at present.
    masks: Option<Buffer<'k>>,
    /// Scratch for [`Self::exclusive_sum`].
    sums: Buffer<'k>,
}

impl<'k> Ranker<'k> {
    pub fn new(emitter: &Emitter<'k>, digit_bits: u32) -> Self {
        let builder = emitter.builder;
        let machine = emitter.variant.machine;
        let work_items = emitter.variant.conventions.group;
        let lanes = work_items.min(u32::BITS);
        let warps = work_items / lanes;
        let (warp, lane) = builder.local_id().div_rem(lanes);
        let has_ballots = machine.shuffle == Some(ShuffleKind::Ptx) && lanes == machine.lane_width;
        let sums = builder.local("sums", U32, work_items);
        let counts = builder.local("counts", U32, warps << digit_bits);
        let masks = (!has_ballots).then(|| builder.local("masks", U32, warps << digit_bits));
        Self { builder, digit_bits, lanes, warps, warp, lane, counts, masks, sums }
    }

    /// The places in the tile of this work-item's keys, in the order in which it must rank them.
    pub fn places_taken(&self, keys: u32) -> Vec<Reg<'k>> {
        let first = self.warp * (self.lanes * keys) + self.lane;
        (0..keys).map(|at| first + at * self.lanes).collect()
    }

    /// Emits code for the work-items that have a digit of their own.
    pub fn for_own_digit(&self, emit_digit: impl FnOnce(Reg<'k>)) {
        let digit = self.builder.local_id();
        let radix = 1u32 << self.digit_bits;
        if self.lanes * self.warps == radix {
            emit_digit(digit);
        } else {
            self.builder.when(digit.lt(radix), || emit_digit(digit));
        }
    }

    /// Where the warps count a digit, in order.
    fn slots_of(&self, digit: Reg<'k>) -> impl Iterator<Item = Reg<'k>> {
        (0..self.warps).map(move |warp| digit + (warp << self.digit_bits))
    }

    /// Where this work-item's warp counts the digit of a key.
    fn slot(&self, digit: Reg<'k>) -> Reg<'k> {
        self.warp * (1u32 << self.digit_bits) + digit.to(self.builder.index_ty())
    }

    /// Starts a tile. A barrier must follow.
    pub fn clear(&self) {
        self.for_own_digit(|digit| {
            for table in self.masks.iter().chain([&self.counts]) {
                for slot in self.slots_of(digit) {
                    table.store(slot, self.builder.number(U32, 0));
                }
            }
        });
    }

    /// Takes one key of each lane, and gives the number of the warp's earlier keys with the same digit.
    pub fn rank(&self, digit: Reg<'k>) -> Reg<'k> {
        let slot = self.slot(digit);
        let own_bit = self.builder.number(U32, 1) << self.lane.to(U32);
        match self.masks {
            None => self.rank_by_ballots(digit, slot, own_bit),
            Some(masks) => self.rank_by_masks(masks, slot, own_bit),
        }
    }

    fn rank_by_ballots(&self, digit: Reg<'k>, slot: Reg<'k>, own_bit: Reg<'k>) -> Reg<'k> {
        let builder = self.builder;
        let lanes_that_agree = |bit: u32| builder.collective(Intrinsic::Ballot, &[digit & (1u32 << bit)], U32.into());
        let mut peers = lanes_that_agree(0);
        for bit in 1..self.digit_bits {
            peers = peers & lanes_that_agree(bit);
        }
        let last_peer = peers.unary(Prim::Clz) ^ (u32::BITS - 1);
        let earlier_keys = builder.var("before", builder.number(U32, 0));
        builder.when(self.lane.to(U32).equals(last_peer), || {
            earlier_keys.set(self.counts.atomic(Atomic::Combine(Prim::Add), slot, &[peers.unary(Prim::Popcount)]));
        });
        shuffle(earlier_keys.get(), last_peer) + (peers & (own_bit - 1)).unary(Prim::Popcount)
    }

    fn rank_by_masks(&self, masks: Buffer<'k>, slot: Reg<'k>, own_bit: Reg<'k>) -> Reg<'k> {
        let builder = self.builder;
        masks.atomic(Atomic::Combine(Prim::Or), slot, &[own_bit]);
        builder.barrier();
        let peers = masks.load(slot);
        let earlier_keys = self.counts.load(slot);
        let earlier_peers = (peers & (own_bit - 1)).unary(Prim::Popcount);
        builder.barrier();
        builder.when(earlier_peers.equals(0), || {
            masks.store(slot, builder.number(U32, 0));
            self.counts.store(slot, earlier_keys + peers.unary(Prim::Popcount));
        });
        builder.barrier();
        earlier_keys + earlier_peers
    }

    /// After the last key: the tile's number of keys with this work-item's own digit, or 0 if it has none.
    pub fn count_own_digit(&self) -> Reg<'k> {
        let builder = self.builder;
        builder.barrier();
        let total = builder.var("total", builder.number(U32, 0));
        self.for_own_digit(|digit| {
            total.set(self.slots_of(digit).fold(total.get(), |sum, slot| sum + self.counts.load(slot)));
        });
        total.get()
    }

    /// Scans the counts, given [`Self::count_own_digit`]. Gives where the run of the own digit starts in the tile.
    pub fn lay_out_runs(&self, count: Reg<'k>) -> Reg<'k> {
        let run_start = self.exclusive_sum(count);
        self.for_own_digit(|digit| {
            let mut place = run_start;
            for slot in self.slots_of(digit) {
                let count = self.counts.load(slot);
                self.counts.store(slot, place);
                place = place + count;
            }
        });
        self.builder.barrier();
        run_start
    }

    /// Once the runs are laid out, the place in the tile of a key with this digit and rank.
    pub fn place(&self, digit: Reg<'k>, rank: Reg<'k>) -> Reg<'k> {
        (self.counts.load(self.slot(digit)) + rank).to(self.builder.index_ty())
    }

    /// The sum of a `u32` over the work-items before this one. A barrier must lie between two calls.
    ///
    /// The general scan in `collectives` has loops and one more barrier, which every tile of every pass would pay for.
    pub fn exclusive_sum(&self, value: Reg<'k>) -> Reg<'k> {
        let builder = self.builder;
        if self.masks.is_some() {
            return exclusive_sum_in_memory(self.sums, self.lanes * self.warps, value);
        }
        let mut inclusive = value;
        for level in 0..self.lanes.ilog2() {
            let distance = 1u32 << level;
            let has_neighbour = self.lane.ge(distance);
            inclusive =
                inclusive + has_neighbour.select(shuffle(inclusive, (self.lane - distance) & (self.lanes - 1)), 0);
        }
        builder.when(self.lane.equals(self.lanes - 1), || self.sums.store(self.warp, inclusive));
        builder.barrier();
        add_earlier(inclusive - value, self.sums, builder.index(0), self.warps, self.warp)
    }
}

/// The sum of a value over the work-items before this one, with no shuffles. `sums` has a place for each work-item.
///
/// They form a square. Each adds up the earlier values of its row, and then the totals of the earlier rows.
pub(super) fn exclusive_sum_in_memory<'k>(sums: Buffer<'k>, work_items: u32, value: Reg<'k>) -> Reg<'k> {
    let builder = value.builder;
    let side = 1u32 << work_items.ilog2().div_ceil(2);
    let (row, column) = builder.local_id().div_rem(side);
    sums.store(builder.local_id(), value);
    builder.barrier();
    let in_row = add_earlier(builder.number(value.ty(), 0), sums, row * side, side, column);
    builder.barrier();
    builder.when(column.equals(side - 1), || sums.store(row, in_row + value));
    builder.barrier();
    add_earlier(in_row, sums, builder.index(0), work_items / side, row)
}

/// Adds to `sum` the first `own` of the `count` values from `first` on, with no branch. `own` is below `count`.
fn add_earlier<'k>(mut sum: Reg<'k>, values: Buffer<'k>, first: Reg<'k>, count: u32, own: Reg<'k>) -> Reg<'k> {
    for at in 0..count - 1 {
        sum = sum + own.gt(at).select(values.load(first + at), 0);
    }
    sum
}
