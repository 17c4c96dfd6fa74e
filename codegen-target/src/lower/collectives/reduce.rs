//! Reduces across work-items, in order, and leaves the total in all of them.
//!
//! | The lanes | Method |
//! |---|---|
//! | Lie in one warp | A butterfly of shuffles. |
//! | Are whole warps | A butterfly in each warp, and another over the warps' totals, which go through local memory. |
//! | Any others | A tree in local memory, with a barrier after each level. |

use super::{CooperatingLanes, LocalScratch, can_shuffle, shuffle};
use crate::ir::Combiner;
use crate::lower::body::{Context, Emitter};
use crate::lower::values::{Members, Unrolled, map_members, select_members};

impl<'k> CooperatingLanes<'k> {
    /// The combination of all the lanes' operands.
    pub fn reduce(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        combiner: &'k Combiner,
        operand: Members<'k>,
    ) -> Members<'k> {
        if self.count == 1 {
            return operand;
        }
        let variant = emitter.variant;
        let warp = variant.machine.lane_width;
        emitter.note_values_from_peers();
        if can_shuffle(variant) && self.count * self.stride <= warp {
            return butterfly(emitter, context, combiner, operand, self.count, self.stride);
        }
        variant.release_local_memory(emitter.builder);
        if can_shuffle(variant) && self.stride == 1 && self.count <= warp * warp {
            self.reduce_warps(emitter, context, combiner, operand)
        } else {
            self.reduce_by_tree(emitter, context, combiner, operand)
        }
    }

    fn reduce_warps(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        combiner: &'k Combiner,
        operand: Members<'k>,
    ) -> Members<'k> {
        let builder = emitter.builder;
        let width = emitter.variant.machine.lane_width;
        let totals = LocalScratch::new(&operand, context.instances, emitter.variant.conventions.group / width);
        let (warp, lane) = builder.local_id().div_rem(width);
        let warp_total = butterfly(emitter, context, combiner, operand, width, 1);
        builder.when(lane.equals(0), || totals.store(warp, &warp_total));
        builder.barrier();

        // Every warp combines the totals for itself, which spares a second barrier.
        let warps = self.count / width;
        let first_warp = warp - (warp & (warps - 1));
        butterfly(emitter, context, combiner, totals.load(first_warp + (lane & (warps - 1))), warps, 1)
    }

    fn reduce_by_tree(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        combiner: &'k Combiner,
        operand: Members<'k>,
    ) -> Members<'k> {
        let builder = emitter.builder;
        let place = builder.local_id();
        let tree = LocalScratch::new(&operand, context.instances, emitter.variant.conventions.group);
        tree.store(place, &operand);
        builder.barrier();
        builder.times(builder.index(self.count.ilog2()), |level| {
            let distance = builder.index(1) << level;
            builder.when((self.own & (distance * 2 - 1)).equals(0), || {
                let left = tree.load(place);
                let right = tree.load(place + distance * self.stride);
                tree.store(place, &emitter.combine(context, combiner, &left, &right));
            });
            builder.barrier();
        });
        tree.load(place - self.own * self.stride)
    }
}

/// Gives each of `count` lanes of the hardware, `stride` apart, the combination of all their operands.
fn butterfly<'k>(
    emitter: &mut Emitter<'k>,
    context: &Context<'k>,
    combiner: &'k Combiner,
    mut own: Members<'k>,
    count: u32,
    stride: u32,
) -> Members<'k> {
    let lane = emitter.builder.local_id() & (emitter.variant.machine.lane_width - 1);
    for level in 0..count.ilog2() {
        let distance = stride << level;
        let other = map_members(&own, |value| shuffle(value, lane ^ distance));
        own = if combiner.commutative {
            emitter.combine(context, combiner, &own, &other)
        } else {
            let is_left = Unrolled::from((lane & distance).equals(0));
            let left = select_members(&is_left, &own, &other);
            let right = select_members(&is_left, &other, &own);
            emitter.combine(context, combiner, &left, &right)
        };
    }
    own
}
