//! Covers the axes on a GPU, where each work-item has one tile.
//!
//! Work-items that meet at collectives must all run the same code. They are in *lockstep*: those past the end of an
//! axis repeat its last element, and store nothing. Any other work-item is on its own. It runs speculated code if its
//! tile is in the interior, and then takes a share of the [remainder](super::remainder):
//!
//! ```c
//! if (the whole tile is in the interior) speculated code for the tile
//! for (at = own number; at < elements outside the interior; at += all work-items) general code for one element
//! ```

use std::rc::Rc;

use super::LaneSteps;
use super::remainder::Remainder;
use super::staged::{StagedAxis, StagedTile};
use crate::kernel::{Builder, Reg};
use crate::lower::body::{Context, Emitter};
use crate::lower::collectives::CooperatingLanes;
use crate::lower::interior::PeeledAxis;
use crate::lower::peeling::Interior;
use crate::lower::tile::{EmitTile, Tile};
use crate::lower::values::{Interval, Unrolled, clamped_run, tile_offsets};
use crate::schedule::{LaneOrder, SimtFactors, SimtGrid, SimtInner, SimtTiles};

/// Emits the tile of each work-item of the group with this number.
pub(crate) fn for_each_tile<'k>(
    emitter: &mut Emitter<'k>,
    schedule: &SimtTiles,
    grid: &SimtGrid,
    group: Reg<'k>,
    emit_tile: EmitTile<'_, 'k>,
) {
    let builder = emitter.builder;
    let work_item = WorkItem::locate(emitter, schedule, grid, group);
    if schedule.is_lockstep() {
        let tile = work_item.tile_in_lockstep(schedule);
        return emit_tile(emitter, tile);
    }
    builder.when(work_item.exists, || {
        if schedule.tile() == 1 {
            work_item.run_one_element(emitter, emit_tile);
        } else {
            work_item.run_tile_and_remainder(emitter, emit_tile);
        }
    });
}

/// Where a work-item is in the grid.
struct WorkItem<'k> {
    builder: &'k Builder,
    axes: Vec<Place<'k>>,
    part: Reg<'k>,
    /// Whether its block is one of the grid's. The last group may have more.
    exists: Reg<'k>,
    /// The work-items of one part, and its number among them.
    peers: Reg<'k>,
    number: Reg<'k>,
    inner: LaneSteps<'k>,
}

/// Where a work-item is along one axis.
struct Place<'k> {
    /// The first index of its block.
    origin: Reg<'k>,
    lane: Reg<'k>,
    factors: SimtFactors,
    extent: Reg<'k>,
}

/// The quotient and remainder of a number that is below `limit`.
fn div_rem_below(number: Reg<'_>, limit: u32, divisor: u32) -> (Reg<'_>, Reg<'_>) {
    if limit == divisor { (number.builder.index(0), number) } else { number.div_rem(divisor) }
}

impl<'k> WorkItem<'k> {
    fn locate(emitter: &Emitter<'k>, schedule: &SimtTiles, grid: &SimtGrid, group: Reg<'k>) -> Self {
        let builder = emitter.builder;
        let block_size = schedule.block();
        let inner_lanes = schedule.inner.factors().lanes;
        let (block_in_group, in_block) = div_rem_below(builder.local_id(), schedule.group, block_size);
        let (mut axis_lanes, mut inner_lane) = match schedule.inner.order() {
            LaneOrder::InnerFirst => div_rem_below(in_block, block_size, inner_lanes),
            LaneOrder::AxesFirst => {
                let (inner_lane, axis_lanes) = div_rem_below(in_block, block_size, schedule.axis_lanes());
                (axis_lanes, inner_lane)
            }
        };
        if inner_lanes == 1 {
            inner_lane = builder.index(0);
        }

        let mut block = group * (schedule.group / block_size) + block_in_group;
        let mut exists = builder.constant(true);
        if schedule.group > block_size {
            let blocks = builder.size("blocks", &grid.blocks);
            exists = block.lt(blocks);
            if schedule.is_lockstep() {
                block = block.min(blocks - 1);
            }
        }

        // The last axis changes fastest, and the part slowest.
        let has_parts = grid.parts.as_integer() != Some(1);
        let mut outer = block;
        let mut peers = builder.index(block_size);
        let mut axes = Vec::new();
        for (axis, (count, &factors)) in grid.counts.iter().zip(&schedule.axes).enumerate().rev() {
            let count = builder.size("blocks", count);
            let mut along_axis = outer;
            if axis > 0 || has_parts {
                (outer, along_axis) = outer.div_rem(count);
            }
            let lane;
            (axis_lanes, lane) = axis_lanes.div_rem(factors.lanes);
            axes.insert(0, Place { origin: along_axis * factors.span(), lane, factors, extent: emitter.extent(axis) });
            peers = peers * count;
        }
        let part = if has_parts { outer } else { builder.index(0) };
        let number = (block * block_size + in_block - part * peers).opaque();
        let lanes = CooperatingLanes { count: inner_lanes, stride: schedule.inner_lane_stride(), own: inner_lane };
        Self { builder, axes, part, exists, peers, number, inner: LaneSteps::of_inner_ranges(lanes, schedule.inner) }
    }

    fn tile(&self, context: Context<'k>, indices: Vec<Unrolled<'k>>) -> Tile<'k> {
        Tile { context, indices, guard: None, part: self.part, mapping: Rc::new(self.inner), staging: None }
    }

    /// A value for each axis, in each instance of the tile.
    fn in_each_instance(&self, value_at: impl Fn(usize, u32) -> Reg<'k>) -> Vec<Unrolled<'k>> {
        tile_offsets(&Vec::from_iter(self.axes.iter().map(|place| place.factors.tile())), value_at)
    }

    fn instances(&self) -> usize {
        self.axes.iter().map(|place| place.factors.tile() as usize).product()
    }

    fn tile_in_lockstep(&self, schedule: &SimtTiles) -> Tile<'k> {
        let indices = self.in_each_instance(|axis, at| self.axes[axis].clamped_index(at));
        let mut guard = Unrolled::from(self.exists);
        for is_inside in self.in_each_instance(|axis, at| self.axes[axis].is_inside(at)) {
            guard = guard.and(Some(&is_inside));
        }
        let mut tile = Tile { guard: Some(guard), ..self.tile(Context::scalar().shaped(self.instances(), 1), indices) };
        if let SimtInner::Staged { steps, .. } = schedule.inner {
            let mut axes = Vec::new();
            for (place, offsets) in self.axes.iter().zip(self.in_each_instance(|axis, at| self.axes[axis].offset(at))) {
                axes.push(StagedAxis { origin: place.origin, span: place.factors.span(), offsets });
            }
            tile.staging = Some(Rc::new(StagedTile { axes, steps, is_aligned: schedule.aligned }));
        }
        tile
    }

    fn run_one_element(&self, emitter: &mut Emitter<'k>, emit_tile: EmitTile<'_, 'k>) {
        let mut indices = Vec::new();
        let mut is_inside = self.builder.constant(true);
        for place in &self.axes {
            let index = (place.origin + place.lane).opaque();
            if place.factors.lanes > 1 {
                is_inside = is_inside & index.lt(place.extent);
            }
            indices.push(index.into());
        }
        self.builder.when(is_inside, || emit_tile(emitter, self.tile(Context::scalar(), indices)));
    }

    fn run_tile_and_remainder(&self, emitter: &mut Emitter<'k>, emit_tile: EmitTile<'_, 'k>) {
        let granules: Vec<PeeledAxis<'k>> = self.axes.iter().map(Place::granule).collect();
        let peeled = granules.iter().copied().filter(|granule| granule.counter.as_constant().is_none()).collect();
        let Interior { bounds, code } = Interior::emit(emitter, &Context::scalar(), peeled, |emitter, context| {
            let firsts =
                Vec::from_iter(self.axes.iter().zip(&granules).map(|(place, granule)| place.first_index_in(granule)));
            let indices = self.in_each_instance(|axis, at| firsts[axis] + self.axes[axis].distance(at));
            emit_tile(emitter, self.tile(context.shaped(self.instances(), 1), indices));
        });

        let may_exist = bounds.may_exist();
        let mut is_inside = may_exist;
        let mut remainder = Remainder::default();
        for granule in &granules {
            let whole_granules = Interval::up_to(granule.range.end.div_rem(granule.scale).0);
            let Interval { start, end } = bounds.clip(granule.counter, 1, whole_granules);
            let count = may_exist.select(end - start, 0);
            is_inside = is_inside & (granule.counter - start).is_within(count);
            remainder.add_axis(granule.range.end, start * granule.scale, count * granule.scale);
        }
        code.run_if(is_inside, None);
        remainder.share_out(self.number, self.peers, |indices| {
            emit_tile(emitter, self.tile(Context::scalar(), indices.into_iter().map(Unrolled::from).collect()))
        });
    }
}

impl<'k> Place<'k> {
    /// How far one of the work-item's elements is from its first.
    fn distance(&self, at: u32) -> u32 {
        let SimtFactors { vector, lanes, .. } = self.factors;
        at / vector * lanes * vector + at % vector
    }

    /// How far one of its elements is from the block's first.
    fn offset(&self, at: u32) -> Reg<'k> {
        self.lane * self.factors.vector + self.distance(at)
    }

    /// The index at which the vector with one of its elements starts.
    fn vector_start(&self, at: u32) -> Reg<'k> {
        self.origin + self.offset(at - at % self.factors.vector)
    }

    /// The index of one of its elements, or of one in its stead if it is past the end.
    fn clamped_index(&self, at: u32) -> Reg<'k> {
        if self.factors.span() == 1 {
            return self.origin;
        }
        clamped_run(self.vector_start(at), self.factors.vector, self.extent)[(at % self.factors.vector) as usize]
    }

    fn is_inside(&self, at: u32) -> Reg<'k> {
        let builder = self.extent.builder;
        if self.factors.span() == 1 {
            builder.constant(true)
        } else if builder.is_multiple(self.extent, self.factors.vector) {
            // With one test for the whole vector, its stores can be merged.
            self.vector_start(at).lt(self.extent)
        } else {
            (self.origin + self.offset(at)).lt(self.extent)
        }
    }

    /// Whether other work-items' elements lie between its own.
    fn is_interleaved(&self) -> bool {
        self.factors.lanes > 1 && self.factors.unroll > 1
    }

    /// The axis, counted in *granules*: the shortest runs of adjacent elements that hold whole tiles.
    fn granule(&self) -> PeeledAxis<'k> {
        let builder = self.extent.builder;
        let factors = self.factors;
        let scale = if self.is_interleaved() { factors.span() } else { factors.tile() };
        let counter = if factors.lanes == 1 && self.extent.as_integer() == Some(scale.into()) {
            builder.index(0)
        } else if self.is_interleaved() {
            (self.origin / scale).opaque()
        } else {
            (self.origin / scale + self.lane).opaque()
        };
        PeeledAxis { counter, scale: scale.into(), range: Interval::up_to(self.extent), is_tiled: factors.tile() > 1 }
    }

    /// Its first index, as a form in which the speculation can see the granule and bound the lane.
    fn first_index_in(&self, granule: &PeeledAxis<'k>) -> Reg<'k> {
        let builder = self.extent.builder;
        let start = granule.counter * granule.scale;
        if !self.is_interleaved() {
            return start;
        }
        let lane = builder.var("lane", self.lane).get();
        builder.set_bounds(lane, builder.index(0), builder.index(self.factors.lanes));
        start + lane * self.factors.vector
    }
}
