//! Covers the axes where work-items run side by side: each has one tile.

use std::cmp::Ordering;

use super::body::{Axis, Emitter, Unrolled};
use super::chunks::offsets;
use super::job::Job;
use super::tile::Tile;
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::schedule::{Factors, Schedule};

/// The steps that a part of a split range has at least.
const STEPS_PER_PART: u32 = 2;

pub(super) struct Grid {
    /// The blocks of work-items along each axis.
    counts: Vec<Expr>,
    pub parts: Expr,
    /// All blocks of all parts.
    blocks: Expr,
    pub groups: Expr,
}

impl Grid {
    pub fn new(job: &Job<'_>, parts: Option<&Expr>) -> Self {
        let table = job.table;
        let counts: Vec<Expr> = job
            .spec
            .stage()
            .axes
            .iter()
            .zip(&table.axes)
            .map(|((_, extent), axis)| job.bind(extent.div_ceil(axis.span())))
            .collect();
        let tiles = Expr::product(&counts);
        let parts = parts.cloned().unwrap_or_else(|| {
            let most = job.structure.longest_range().div(STEPS_PER_PART * table.inner.span().max(4 * table.stage));
            let filling = Expr::from(job.machine.full_load() / table.block()).div(tiles.max(1u32));
            let parts = filling.min(most).max(1u32);
            let problem = job.problem();
            job.bind(match job.schedule {
                Schedule::SimtTiles(tiles) if problem.has_watchdog() => parts.max(problem.short_parts(tiles.into())),
                _ => parts,
            })
        });
        let blocks = job.bind(tiles.times(&parts));
        Self { counts, parts, groups: job.bind(blocks.div_ceil(table.group / table.block())), blocks }
    }

    pub fn emit<'k>(&self, emitter: &mut Emitter<'k>, group: Reg<'k>, tile: Tile<'_, 'k>) {
        let (builder, table) = (emitter.builder, emitter.job.table);
        let split = |number: Reg<'k>, of: u32, size: u32| {
            if of == size { (builder.index(0), number) } else { number.div_rem(size) }
        };
        let (slot, within) = split(builder.local_id(), table.group, table.block());
        let (mut lanes, lane) = match table.axes_first {
            true => {
                let (lane, lanes) = split(within, table.block(), table.axis_lanes());
                (lanes, lane)
            }
            false => split(within, table.block(), table.inner.lanes),
        };
        emitter.team.lane = if table.inner.lanes == 1 { builder.index(0) } else { lane };

        let (mut block, blocks) = (group * (table.group / table.block()) + slot, builder.size("blocks", &self.blocks));
        let exists = if table.group == table.block() { builder.constant(true) } else { block.lt(blocks) };
        let is_lockstep = table.inner.lanes > 1 || table.stage > 0;
        if is_lockstep && table.group > table.block() {
            block = block.min(blocks - 1);
        }
        let has_parts = self.parts.as_integer() != Some(1);
        let number = block * table.block() + within;
        let mut places = Vec::new();
        for (axis, (count, factors)) in self.counts.iter().zip(&table.axes).enumerate().rev() {
            let (own, lane);
            (block, own) = if axis == 0 && !has_parts {
                (builder.index(0), block)
            } else {
                block.div_rem(builder.size("blocks", count))
            };
            (lanes, lane) = lanes.div_rem(factors.lanes);
            places.push(Place {
                origin: own * factors.span(),
                lane,
                factors: *factors,
                extent: builder.size("extent", &emitter.job.spec.stage().axes[axis].1),
            });
        }
        places.reverse();
        emitter.team.part = if has_parts { block } else { builder.index(0) };
        if is_lockstep {
            in_lockstep(emitter, &places, exists, tile)
        } else {
            let peers =
                self.counts.iter().fold(builder.index(table.block()), |all, count| all * builder.size("blocks", count));
            let own = (number - emitter.team.part * peers).opaque();
            builder.when(exists, || on_its_own(emitter, &places, [own, peers], tile))
        }
    }
}

/// Where a work-item is along one axis.
struct Place<'k> {
    /// The first index of its block.
    origin: Reg<'k>,
    lane: Reg<'k>,
    factors: Factors,
    extent: Reg<'k>,
}

impl<'k> Place<'k> {
    /// How far one of its elements is from its first.
    fn distance(&self, at: u32) -> u32 {
        let Factors { vector, lanes, .. } = self.factors;
        at / vector * lanes * vector + at % vector
    }

    /// Whether other work-items' elements lie between its own.
    fn is_interleaved(&self) -> bool {
        self.factors.lanes > 1 && self.factors.unroll > 1
    }

    /// The number of the shortest run of adjacent elements that holds all of the work-item's.
    fn granule(&self) -> Axis<'k> {
        let (builder, factors) = (self.extent.builder, self.factors);
        let (scale, lane) =
            if self.is_interleaved() { (factors.span(), builder.index(0)) } else { (factors.tile(), self.lane) };
        let is_all = self.extent.as_integer() == Some(factors.tile().into()) && factors.lanes == 1;
        let atom = if is_all { builder.index(0) } else { (self.origin / scale + lane).opaque() };
        Axis { atom, scale: scale.into(), start: builder.index(0), end: self.extent, is_tiled: factors.tile() > 1 }
    }

    fn offset(&self, at: u32) -> Reg<'k> {
        self.lane * self.factors.vector + self.distance(at)
    }
}

fn counts(places: &[Place<'_>]) -> Vec<u32> {
    places.iter().map(|place| place.factors.tile()).collect()
}

/// All work-items run the same code, so that they meet at collectives. Those past the end repeat the last element.
fn in_lockstep<'k>(emitter: &mut Emitter<'k>, places: &[Place<'k>], exists: Reg<'k>, tile: Tile<'_, 'k>) {
    let counts = counts(places);
    let vector_start = |place: &Place<'k>, at: u32| place.origin + place.offset(at - at % place.factors.vector);
    let indices = offsets(&counts, |axis, at| match &places[axis] {
        place if place.factors.span() == 1 => place.origin,
        place => emitter.clamped(vector_start(place, at), place.factors.vector, place.extent)
            [(at % place.factors.vector) as usize],
    });
    let is_inside = offsets(&counts, |axis, at| match &places[axis] {
        place if place.factors.span() == 1 => emitter.builder.constant(true),
        place if emitter.is_multiple(&place.extent.poly(), place.factors.vector) => {
            vector_start(place, at).lt(place.extent)
        }
        place => (place.origin + place.offset(at)).lt(place.extent),
    });
    let guard = is_inside.iter().fold(Unrolled::from(exists), |all, own| all.and(Some(own)));
    emitter.team.tile =
        places.iter().map(|place| place.origin).zip(offsets(&counts, |axis, at| places[axis].offset(at))).collect();
    emitter.shaped(counts.iter().product::<u32>() as usize, 1, |emitter| tile(emitter, &indices, Some(&guard)));
}

/// A work-item runs its tile if all of it is in the interior. The other elements are shared out one by one among
/// all `peers` work-items, of which this is number `own`, since a few that took whole tiles would hold up the rest.
fn on_its_own<'k>(emitter: &mut Emitter<'k>, places: &[Place<'k>], [own, peers]: [Reg<'k>; 2], tile: Tile<'_, 'k>) {
    let (builder, counts) = (emitter.builder, counts(places));
    let copies: u32 = counts.iter().product();
    if copies == 1 {
        let indices: Vec<Reg<'k>> = places.iter().map(|place| (place.origin + place.lane).opaque()).collect();
        let partial = indices.iter().zip(places).filter(|(_, place)| place.factors.lanes > 1);
        let fits = partial.fold(builder.constant(true), |all, (index, place)| all & index.lt(place.extent));
        return builder
            .when(fits, || tile(emitter, &indices.into_iter().map(Unrolled::from).collect::<Vec<_>>(), None));
    }
    let axes: Vec<Axis<'k>> = places.iter().map(Place::granule).collect();
    let open = axes.iter().copied().filter(|axis| axis.atom.as_constant().is_none()).collect();
    let (whole, conditions) = emitter.interior(open, |emitter| {
        let first = |(place, axis): (&Place<'k>, &Axis<'k>)| {
            if !place.is_interleaved() {
                return axis.atom * axis.scale;
            }
            let lane = builder.var("lane", place.lane).get();
            builder.set_bounds(lane, builder.index(0), builder.index(place.factors.lanes));
            axis.atom * axis.scale + lane * place.factors.vector
        };
        let firsts: Vec<Reg<'k>> = places.iter().zip(&axes).map(first).collect();
        let indices = offsets(&counts, |axis, at| firsts[axis] + places[axis].distance(at));
        emitter.shaped(copies as usize, 1, |emitter| tile(emitter, &indices, None))
    });
    let holds = conditions.hold_apart_from(builder, &axes.iter().map(|axis| axis.atom).collect::<Vec<_>>());
    let (mut is_inside, mut interior) = (holds, Vec::new());
    for axis in &axes {
        let [start, end] = conditions.narrow(axis.atom, 1, [builder.index(0), axis.end.div_rem(axis.scale).0]);
        let count = holds.select(end - start, 0);
        is_inside = is_inside & (axis.atom - start).is_within(count);
        interior.push([start * axis.scale, count * axis.scale]);
    }
    builder.branch(is_inside, whole, None);

    // Outside a box is one slab for each axis: inside it along the earlier axes, and outside it along that one.
    let sizes = |slab: usize| {
        let size = |(axis, (place, [_, count])): (usize, (&Place<'k>, &[Reg<'k>; 2]))| match axis.cmp(&slab) {
            Ordering::Less => *count,
            Ordering::Equal => (place.extent - *count).opaque(),
            Ordering::Greater => place.extent,
        };
        places.iter().zip(&interior).enumerate().map(size).collect::<Vec<_>>()
    };
    let volume = |slab: usize| sizes(slab).into_iter().fold(builder.index(1), |all, size| all * size).opaque();
    let outside = (0..places.len()).fold(builder.index(0), |all, slab| all + volume(slab));
    builder.when(own.lt(outside), || {
        builder.for_unrolled(builder.index(0), (outside - own - 1).div_rem(peers).0 + 1, Some(1), |turn| {
            let (mut rest, mut slab, mut shape) = ((own + turn * peers).opaque(), builder.index(0), sizes(0));
            for next in 1..places.len() {
                let is_past = slab.equals(next as u32 - 1) & rest.ge(volume(next - 1));
                shape = sizes(next).into_iter().zip(shape).map(|(new, old)| is_past.select(new, old)).collect();
                (rest, slab) =
                    (is_past.select(rest - volume(next - 1), rest), is_past.select(builder.index(next as u32), slab));
            }
            let mut indices = Vec::new();
            for (axis, &[start, count]) in interior.iter().enumerate().rev() {
                let at;
                (rest, at) = if axis == 0 { (rest, rest) } else { rest.div_rem(shape[axis]) };
                let skipped = (slab.equals(axis as u32) & at.ge(start)).select(count, 0);
                indices.insert(0, Unrolled::from((at + slab.gt(axis as u32).select(start, skipped)).opaque()));
            }
            tile(emitter, &indices, None);
        })
    });
}
