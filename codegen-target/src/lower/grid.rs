//! Covers the axes where work-items run side by side: each has one tile.

use super::body::{Axis, Copies, Emitter};
use super::chunks::offsets;
use super::job::Job;
use super::tile::Tile;
use crate::plan::Expr;
use crate::schedule::Factors;
use crate::tree::X;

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
            .form
            .axes
            .iter()
            .zip(&table.axes)
            .map(|((_, extent), axis)| job.bind(extent.over_up(axis.span())))
            .collect();
        let tiles = Expr::product(&counts);
        let parts = parts.cloned().unwrap_or_else(|| {
            let length =
                job.structure.mapped(false).filter_map(|inner| inner.count.clone()).reduce(|a, b| a.at_least(b));
            let most = length.unwrap_or(1u32.into()).over(STEPS_PER_PART * table.inner.span().max(4 * table.stage));
            job.bind(
                Expr::from(job.machine.full_load() / table.block())
                    .over(tiles.at_least(1u32))
                    .at_most(most)
                    .at_least(1u32),
            )
        });
        let blocks = job.bind(tiles.times(&parts));
        Self { counts, parts, groups: job.bind(blocks.over_up(table.group / table.block())), blocks }
    }

    pub fn emit<'k>(&self, emitter: &mut Emitter<'k>, group: X<'k>, tile: Tile<'_, 'k>) {
        let (k, table) = (emitter.k, emitter.job.table);
        let split =
            |number: X<'k>, of: u32, size: u32| if of == size { (k.index(0), number) } else { number.div_rem(size) };
        let (slot, within) = split(k.local_id(), table.group, table.block());
        let (mut lanes, lane) = match table.axes_first {
            true => (|(inner, outer)| (outer, inner))(split(within, table.block(), table.axis_lanes())),
            false => split(within, table.block(), table.inner.lanes),
        };
        emitter.team.lane = if table.inner.lanes == 1 { k.index(0) } else { lane };

        let (mut block, blocks) = (group * (table.group / table.block()) + slot, k.size("blocks", &self.blocks));
        let exists = if table.group == table.block() { k.constant(true) } else { block.lt(blocks) };
        let is_lockstep = table.inner.lanes > 1 || table.stage > 0;
        if is_lockstep && table.group > table.block() {
            block = block.min(blocks - 1);
        }
        let has_parts = self.parts.as_integer() != Some(1);
        let mut places = Vec::new();
        for (axis, (count, factors)) in self.counts.iter().zip(&table.axes).enumerate().rev() {
            let (own, lane);
            (block, own) =
                if axis == 0 && !has_parts { (k.index(0), block) } else { block.div_rem(k.size("blocks", count)) };
            (lanes, lane) = lanes.div_rem(factors.lanes);
            places.push(Place {
                origin: own * factors.span(),
                lane,
                factors: *factors,
                extent: k.size("extent", &emitter.job.form.axes[axis].1),
            });
        }
        places.reverse();
        emitter.team.part = if has_parts { block } else { k.index(0) };
        if is_lockstep {
            in_lockstep(emitter, &places, exists, tile)
        } else {
            k.when(exists, || on_its_own(emitter, &places, tile))
        }
    }
}

/// Where a work-item is along one axis.
struct Place<'k> {
    /// The first index of its block.
    origin: X<'k>,
    lane: X<'k>,
    factors: Factors,
    extent: X<'k>,
}

impl<'k> Place<'k> {
    /// How far one of its elements is from its first.
    fn distance(&self, at: u32) -> u32 {
        let Factors { vector, lanes, .. } = self.factors;
        at / vector * lanes * vector + at % vector
    }

    fn offset(&self, at: u32) -> X<'k> {
        self.lane * self.factors.vector + self.distance(at)
    }
}

fn counts(places: &[Place<'_>]) -> Vec<u32> {
    places.iter().map(|place| place.factors.tile()).collect()
}

/// All work-items run the same code, so that they meet at collectives. Those past the end repeat the last element.
fn in_lockstep<'k>(emitter: &mut Emitter<'k>, places: &[Place<'k>], exists: X<'k>, tile: Tile<'_, 'k>) {
    let counts = counts(places);
    let vector_start = |place: &Place<'k>, at: u32| place.origin + place.offset(at - at % place.factors.vector);
    let indices = offsets(&counts, |axis, at| match &places[axis] {
        place if place.factors.span() == 1 => place.origin,
        place => emitter.clamped(vector_start(place, at), place.factors.vector, place.extent)
            [(at % place.factors.vector) as usize],
    });
    let is_inside = offsets(&counts, |axis, at| match &places[axis] {
        place if place.factors.span() == 1 => emitter.k.constant(true),
        place if emitter.is_multiple(&place.extent.poly(), place.factors.vector) => {
            vector_start(place, at).lt(place.extent)
        }
        place => (place.origin + place.offset(at)).lt(place.extent),
    });
    let guard = is_inside.iter().fold(Copies::from(exists), |all, own| all.and(Some(own)));
    emitter.team.tile =
        places.iter().map(|place| place.origin).zip(offsets(&counts, |axis, at| places[axis].offset(at))).collect();
    emitter.shaped(counts.iter().product::<u32>() as usize, 1, |emitter| tile(emitter, &indices, Some(&guard)));
}

/// A work-item runs its tile at once if all of it is in the interior, and else element by element.
fn on_its_own<'k>(emitter: &mut Emitter<'k>, places: &[Place<'k>], tile: Tile<'_, 'k>) {
    let (k, counts) = (emitter.k, counts(places));
    let copies: u32 = counts.iter().product();
    let is_whole =
        |place: &Place<'k>| place.extent.as_integer() == Some(place.factors.tile().into()) && place.factors.lanes == 1;
    let atom = |place: &Place<'k>| {
        if is_whole(place) { k.index(0) } else { (place.origin / place.factors.vector + place.lane).opaque() }
    };
    let atoms: Vec<X<'k>> = places.iter().map(atom).collect();
    let firsts: Vec<X<'k>> = atoms.iter().zip(places).map(|(&atom, place)| atom * place.factors.vector).collect();
    let all_inside = |indices: &[X<'k>]| {
        let tests = indices
            .iter()
            .zip(places)
            .filter(|(_, place)| place.factors.span() > 1)
            .map(|(index, place)| index.lt(place.extent));
        tests.fold(k.constant(true), |all, test| all & test)
    };
    let indices = offsets(&counts, |axis, at| firsts[axis] + places[axis].distance(at));
    let fits = all_inside(&indices.iter().map(|index| index.at(copies as usize - 1)).collect::<Vec<_>>());
    if copies == 1 {
        return k.when(fits, || tile(emitter, &indices, None));
    }
    let axis = |(&atom, place): (&X<'k>, &Place<'k>)| Axis {
        atom,
        scale: place.factors.vector.into(),
        start: k.index(0),
        end: place.extent,
        is_tiled: place.factors.tile() > 1,
    };
    let axes = atoms.iter().zip(places).filter(|(atom, _)| atom.as_constant().is_none()).map(axis).collect();
    let (whole, conditions) =
        emitter.interior(axes, |emitter| emitter.shaped(copies as usize, 1, |emitter| tile(emitter, &indices, None)));
    let (each, ()) = k.fragment(|| {
        k.for_unrolled(k.index(0), k.index(copies), Some(1), |mut copy| {
            let mut indices = firsts.clone();
            for (index, Place { factors, .. }) in indices.iter_mut().zip(places).rev() {
                let ((rest, within), own);
                (rest, within) = copy.div_rem(factors.vector);
                (copy, own) = rest.div_rem(factors.unroll);
                *index = (*index + own * (factors.lanes * factors.vector) + within).opaque();
            }
            k.when(all_inside(&indices), || {
                tile(emitter, &indices.iter().map(|&index| index.into()).collect::<Vec<_>>(), None)
            });
        })
    });
    k.branch(fits & conditions.hold_apart_from(k, &[]), whole, Some(each));
}
