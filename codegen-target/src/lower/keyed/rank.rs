//! Finds where each key of a group's tile belongs among the tile's keys, by one digit and stably.

use crate::Prim;
use crate::ScalarType::U32;
use crate::kernel::{Atomic, Buffer, Intrinsic, Reg};
use crate::lower::body::Emitter;
use crate::lower::job::Job;
use crate::machine::ShuffleKind;

/// A group has a work-item for each value of a digit.
pub(super) fn digit_bits(job: &Job<'_>) -> u32 {
    job.table.group.ilog2().min(8)
}

/// The group is cut into teams, whose work-items each have a bit in a word. A team takes adjacent keys in rounds.
pub(super) struct Ranker<'k> {
    bits: u32,
    pub lanes: u32,
    teams: u32,
    pub team: Reg<'k>,
    pub lane: Reg<'k>,
    /// For each team and digit: the keys so far, and in the end the place of the first.
    counts: Buffer<'k>,
    /// Where lanes cannot vote, those that have each digit in this round.
    masks: Option<Buffer<'k>>,
    sums: Buffer<'k>,
}

impl<'k> Ranker<'k> {
    pub fn new(emitter: &Emitter<'k>) -> Self {
        let (builder, job) = (emitter.builder, emitter.job);
        let (bits, lanes) = (digit_bits(job), job.table.group.min(32));
        let (teams, (team, lane)) = (job.table.group / lanes, builder.local_id().div_rem(lanes));
        let votes = job.machine.shuffle == Some(ShuffleKind::Ptx) && lanes == job.machine.lane_width;
        let table = |hint| builder.local(hint, U32, teams << bits);
        let sums = builder.local("sums", U32, job.table.group);
        Self { bits, lanes, teams, team, lane, counts: table("counts"), masks: (!votes).then(|| table("masks")), sums }
    }

    /// Runs `each` in the work-item of each digit.
    pub fn for_digit(&self, each: impl FnOnce(Reg<'k>)) {
        let (builder, id) = (self.lane.builder, self.lane.builder.local_id());
        let is_all = self.lanes * self.teams == 1 << self.bits;
        builder.when(if is_all { builder.constant(true) } else { id.lt(1 << self.bits) }, || each(id));
    }

    /// Starts a tile. A barrier must follow.
    pub fn clear(&self) {
        self.for_digit(|digit| {
            for table in self.masks.iter().chain([&self.counts]) {
                (0..self.teams).for_each(|team| table.store(digit + (team << self.bits), digit.builder.number(U32, 0)));
            }
        });
    }

    fn slot(&self, digit: Reg<'k>) -> Reg<'k> {
        self.team * (1u32 << self.bits) + digit.to(digit.builder.index_ty())
    }

    /// Takes a round of keys, and gives the number of the team's earlier keys with the same digit.
    pub fn rank(&self, emitter: &Emitter<'k>, digit: Reg<'k>) -> Reg<'k> {
        let (builder, slot) = (emitter.builder, self.slot(digit));
        let own = builder.number(U32, 1) << self.lane.to(U32);
        let Some(masks) = self.masks else {
            let agree = |bit: u32| builder.collective(Intrinsic::Ballot, &[digit & (1u32 << bit)], U32.into());
            let peers = (1..self.bits).fold(agree(0), |peers, bit| peers & agree(bit));
            let (last, before) = (peers.unary(Prim::Clz) ^ 31, builder.var("before", builder.number(U32, 0)));
            builder.when(self.lane.to(U32).equals(last), || {
                before.set(self.counts.atomic(Atomic::Combine(Prim::Add), slot, &[peers.unary(Prim::Popcount)]));
            });
            return emitter.shuffle(before.get(), last) + (peers & (own - 1)).unary(Prim::Popcount);
        };
        masks.atomic(Atomic::Combine(Prim::Or), slot, &[own]);
        builder.barrier();
        let (peers, before) = (masks.load(slot), self.counts.load(slot));
        let earlier = (peers & (own - 1)).unary(Prim::Popcount);
        builder.barrier();
        builder.when(earlier.equals(0), || {
            masks.store(slot, builder.number(U32, 0));
            self.counts.store(slot, before + peers.unary(Prim::Popcount));
        });
        builder.barrier();
        before + earlier
    }

    /// After the last round, the tile's number of keys with this work-item's digit.
    pub fn total(&self) -> Reg<'k> {
        let builder = self.lane.builder;
        builder.barrier();
        let total = builder.var("total", builder.number(U32, 0));
        self.for_digit(|digit| {
            total.set(
                (0..self.teams).fold(total.get(), |sum, team| sum + self.counts.load(digit + (team << self.bits))),
            );
        });
        total.get()
    }

    /// Lays the digits out in order, and gives the place of the first key with this work-item's digit.
    pub fn settle(&self, emitter: &Emitter<'k>, total: Reg<'k>) -> Reg<'k> {
        let first = self.sum_before(emitter, total);
        self.for_digit(|digit| {
            let mut place = first;
            for slot in (0..self.teams).map(|team| digit + (team << self.bits)) {
                let count = self.counts.load(slot);
                self.counts.store(slot, place);
                place = place + count;
            }
        });
        emitter.builder.barrier();
        first
    }

    /// Once settled, the place in the tile of a key with this digit and rank.
    pub fn place(&self, digit: Reg<'k>, rank: Reg<'k>) -> Reg<'k> {
        (self.counts.load(self.slot(digit)) + rank).to(digit.builder.index_ty())
    }

    /// The sum of a `u32` over the work-items before this one. A barrier must lie between two calls.
    pub fn sum_before(&self, emitter: &Emitter<'k>, value: Reg<'k>) -> Reg<'k> {
        let builder = emitter.builder;
        if self.masks.is_some() {
            return sum_before(self.sums, self.lanes * self.teams, value);
        }
        let step = |sum: Reg<'k>, distance: u32| {
            sum + self.lane.ge(distance).select(emitter.shuffle(sum, (self.lane - distance) & (self.lanes - 1)), 0)
        };
        let sum = (0..self.lanes.ilog2()).map(|bit| 1 << bit).fold(value, step);
        builder.when(self.lane.equals(self.lanes - 1), || self.sums.store(self.team, sum));
        builder.barrier();
        (0..self.teams - 1)
            .fold(sum - value, |sum, team| sum + self.team.gt(team).select(self.sums.load(builder.index(team)), 0))
    }
}

/// The sum of a value over the work-items before this one, through local memory with a place for each.
pub(super) fn sum_before<'k>(sums: Buffer<'k>, group: u32, value: Reg<'k>) -> Reg<'k> {
    let (builder, id) = (value.builder, value.builder.local_id());
    let side = 1u32 << group.ilog2().div_ceil(2);
    let (row, column) = id.div_rem(side);
    let add = |sum: Reg<'k>, at: Reg<'k>, counts: Reg<'k>| sum + counts.select(sums.load(at), 0);
    sums.store(id, value);
    builder.barrier();
    let within = (0..side - 1).fold(builder.number(value.ty(), 0), |sum, at| add(sum, row * side + at, column.gt(at)));
    builder.barrier();
    builder.when(column.equals(side - 1), || sums.store(row, within + value));
    builder.barrier();
    (0..group / side - 1).fold(within, |sum, at| add(sum, builder.index(at), row.gt(at)))
}
