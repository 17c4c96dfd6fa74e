//! Combines the values of work-items that share a range.

use super::fold::Members;
use super::{Emitter, Unrolled};
use crate::ScalarType::{self, U32, U64};
use crate::ir::Combiner;
use crate::kernel::{Buffer, Intrinsic, Reg};

/// Local memory with a place for each member and copy of `len` work-items.
pub(crate) struct LocalScratch<'k> {
    buffers: Vec<Buffer<'k>>,
    instances: usize,
    len: u32,
}

impl<'k> LocalScratch<'k> {
    pub fn put(&self, at: Reg<'k>, values: &[Unrolled<'k>]) {
        for (buffer, value) in self.buffers.iter().zip(values) {
            (0..self.instances).for_each(|copy| buffer.store(at + copy as u32 * self.len, value.at(copy)));
        }
    }

    pub fn get(&self, at: Reg<'k>) -> Members<'k> {
        let all =
            |buffer: &Buffer<'k>| (0..self.instances as u32).map(|copy| buffer.load(at + copy * self.len)).collect();
        self.buffers.iter().map(all).collect()
    }
}

impl<'k> Emitter<'k> {
    /// The scalar that another lane of the hardware holds.
    pub fn shuffle(&self, value: Reg<'k>, lane: Reg<'k>) -> Reg<'k> {
        let word =
            |bits: Reg<'k>| self.builder.collective(Intrinsic::Shuffle, &[bits.to(U32), lane.to(U32)], U32.into());
        let (ty, unsigned) = (value.ty(), value.scalar().unsigned());
        if ty.scalar == ScalarType::Bool {
            return word(value).to(ty);
        }
        let bits = value.bits_as(unsigned);
        let moved = if unsigned == U64 {
            (word(bits >> 32).to(U64) << 32) | word(bits).to(U64)
        } else {
            word(bits).to(unsigned)
        };
        moved.bits_as(ty.scalar).to(ty)
    }

    pub(crate) fn board(&self, model: &[Unrolled<'k>], len: u32) -> LocalScratch<'k> {
        let buffers = model.iter().map(|member| self.builder.local("shared", member.ty(), len * self.instances as u32));
        LocalScratch { buffers: buffers.collect(), instances: self.instances, len }
    }

    /// Gives each of `count` hardware lanes, `stride` apart, the combination of all their values.
    fn butterfly(&mut self, combiner: &'k Combiner, mut values: Members<'k>, count: u32, stride: u32) -> Members<'k> {
        let lane = self.builder.local_id() & (self.job.machine.lane_width - 1);
        for distance in (0..count.ilog2()).map(|bit| stride << bit) {
            let other: Members<'k> =
                values.iter().map(|value| value.map(|x| self.shuffle(x, lane ^ distance))).collect();
            values = if combiner.commutative {
                self.combine(combiner, &values, &other)
            } else {
                let is_low = Unrolled::from((lane & distance).equals(0));
                let pick = |a: &Members<'k>, b: &Members<'k>| {
                    a.iter().zip(b).map(|(a, b)| is_low.select(a, b)).collect::<Members<'k>>()
                };
                self.combine(combiner, &pick(&values, &other), &pick(&other, &values))
            };
        }
        values
    }

    /// Gives each work-item of the team the combination of all their values, in order. The whole group must call it.
    pub(super) fn combine_team(&mut self, combiner: &'k Combiner, values: Members<'k>) -> Members<'k> {
        let (builder, table, machine) = (self.builder, self.job.table, self.job.machine);
        let (count, stride) = (table.inner.lanes, if table.axes_first { table.axis_lanes() } else { 1 });
        let (id, width, lane) = (builder.local_id(), machine.lane_width, self.team.lane);
        let exchanges = machine.shuffle.is_some() && table.group.is_multiple_of(width);
        self.has_doubts |= count > 1 && builder.failures() > 0;
        if count == 1 || (exchanges && count * stride <= width) {
            return self.butterfly(combiner, values, count, stride);
        }
        // A group that comes here again must have finished reading.
        if self.job.repeats_groups() {
            builder.barrier();
        }
        if exchanges && stride == 1 && count <= width * width {
            let (board, warps) = (self.board(&values, table.group / width), count / width);
            let (warp, within) = id.div_rem(width);
            let own = self.butterfly(combiner, values, width, 1);
            builder.when(within.equals(0), || board.put(warp, &own));
            builder.barrier();
            return self.butterfly(combiner, board.get(warp - (warp & (warps - 1)) + (within & (warps - 1))), warps, 1);
        }
        let board = self.board(&values, table.group);
        board.put(id, &values);
        builder.barrier();
        builder.times(builder.index(count.ilog2()), |level| {
            let distance = builder.index(1) << level;
            builder.when((lane & (distance * 2 - 1)).equals(0), || {
                board.put(id, &self.combine(combiner, &board.get(id), &board.get(id + distance * stride)));
            });
            builder.barrier();
        });
        board.get(id - lane * stride)
    }
}
