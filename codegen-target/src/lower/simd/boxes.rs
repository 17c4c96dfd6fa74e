//! Covers the axes on a CPU. Each work-item takes a box, runs whole tiles through its interior, and then its edges.
//!
//! ```c
//! for (i = top;; i = min(i + 4, bottom - 4)) {
//!   for (j = left;; j = min(j + 16, right - 16)) {
//!     speculated code for the tile of 4 rows and 16 columns at i, j
//!     if (j >= right - 16) break;
//!   }
//!   if (i >= bottom - 4) break;
//! }
//! general code for the box outside top..bottom by left..right
//! ```
//!
//! The last tile along an axis is shifted inwards, so that it [overlaps](super::overlapping) the one before. That computes a few elements
//! twice, and needs no code for a partial tile. Where an element overwrites what it reads, the interior has only
//! [whole tiles](super::in_place) instead.

use std::rc::Rc;

use super::VectorSteps;
use super::chained::Stretch;
use super::edges::Edges;
use super::in_place;
use super::overlapping::{RowAlignment, for_each_step};
use super::packed::Panels;
use super::slabs::Slabs;
use crate::ScalarType;
use crate::ir::Sink;
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::interior::PeeledAxis;
use crate::lower::peeling::{Interior, InteriorBounds, InteriorCode};
use crate::lower::ranges::StagedReduction;
use crate::lower::tile::{EmitTile, Tile};
use crate::lower::values::{Interval, tile_offsets};
use crate::schedule::{SimdAxis, SimdFactors, SimdGrid, SimdTiles};
use crate::spec::StageAxis;

/// From this many instances on, a tile's values do not all fit in registers at once.
const LARGE_TILE_INSTANCES: u32 = 8;

/// One axis of a work-item's box.
#[derive(Clone, Copy)]
pub(super) struct BoxAxis<'k> {
    pub range: Interval<'k>,
    pub extent: Reg<'k>,
    pub factors: SimdFactors,
}

impl BoxAxis<'_> {
    /// Whether it is so short that one tile is all of it, and needs no loop. A single index may lie anywhere.
    pub fn is_one_tile(&self) -> bool {
        let tile = self.factors.tile();
        let length = self.range.end.poly().minus(&self.range.start.poly()).as_constant();
        length == Some(tile.into()) && (tile == 1 || self.range.start.as_integer() == Some(0))
    }
}

/// What one work-item covers at a time.
struct ItemBox<'k> {
    axes: Vec<BoxAxis<'k>>,
    /// Its part of the inner ranges.
    part: Reg<'k>,
    aligns_stores: bool,
}

/// Makes the tiles of one work-item.
pub(super) struct TileMaker<'a, 'k> {
    part: Reg<'k>,
    inner: VectorSteps<'k>,
    /// What all of the box's tiles reduce through, if their ranges are chained.
    stretch: Option<Rc<dyn StagedReduction<'k> + 'k>>,
    emit_tile: EmitTile<'a, 'k>,
}

impl<'k> TileMaker<'_, 'k> {
    /// Emits the tile with these factors that starts at `firsts`.
    pub fn emit(
        &mut self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        factors: &[SimdFactors],
        firsts: &[Reg<'k>],
        staging: Option<Rc<dyn StagedReduction<'k> + 'k>>,
    ) {
        let builder = emitter.builder;
        let unrolls: Vec<u32> = factors.iter().map(|axis| axis.unroll).collect();
        let offsets = tile_offsets(&unrolls, |axis, at| builder.iota(factors[axis].vector) + at * factors[axis].vector);
        let indices =
            offsets.iter().zip(firsts).map(|(offsets, &first)| offsets.map(|offset| first + offset)).collect();
        let context =
            context.shaped(unrolls.iter().product::<u32>() as usize, factors.iter().map(|axis| axis.vector).product());
        let staging = staging.or_else(|| self.stretch.clone());
        let tile = Tile { context, indices, guard: None, part: self.part, mapping: Rc::new(self.inner), staging };
        (self.emit_tile)(emitter, tile);
    }
}

/// Emits the tiles of the work-item with this number.
pub(crate) fn for_each_tile<'k>(
    emitter: &mut Emitter<'k>,
    schedule: &SimdTiles,
    grid: &SimdGrid,
    work_item: Reg<'k>,
    emit_tile: EmitTile<'_, 'k>,
) {
    let (axes, part) = box_of(emitter, schedule, grid, work_item);
    let aligns_stores = aligns_stores(emitter, &axes);
    cover_box(emitter, schedule, ItemBox { axes, part, aligns_stores }, emit_tile);
}

/// Emits the tiles that cover some ranges of the axes, in boxes as long as the schedule allows.
///
/// The rows of results start wherever their length has them, and those of a window where its range does.
pub(crate) fn for_each_tile_within<'k>(
    emitter: &mut Emitter<'k>,
    schedule: &SimdTiles,
    ranges: &[Interval<'k>],
    stores_results: bool,
    emit_tile: EmitTile<'_, 'k>,
) {
    let axis = |(at, (&range, own)): (usize, (&Interval<'k>, &SimdAxis))| BoxAxis {
        range,
        extent: emitter.extent(at),
        factors: own.factors,
    };
    let axes: Vec<BoxAxis<'k>> = ranges.iter().zip(&schedule.axes).enumerate().map(axis).collect();
    let aligns_stores = stores_results && aligns_stores(emitter, &axes);
    cut_box(emitter, schedule, ItemBox { axes, part: emitter.builder.index(0), aligns_stores }, 0, emit_tile);
}

/// Loops over the pieces of a box along the axes from `first` on.
fn cut_box<'k>(
    emitter: &mut Emitter<'k>,
    schedule: &SimdTiles,
    mut whole: ItemBox<'k>,
    first: usize,
    emit_tile: EmitTile<'_, 'k>,
) {
    let limit = |axis: usize| Some((axis, schedule.axes[axis].most_tiles_in_box? * schedule.axes[axis].factors.tile()));
    let Some((axis, length)) = (first..whole.axes.len()).find_map(limit) else {
        return cover_box(emitter, schedule, whole, emit_tile);
    };
    let builder = emitter.builder;
    let Interval { start, end } = whole.axes[axis].range;
    builder.for_unrolled(builder.index(0), (end - start).div_ceil(length), Some(1), |piece| {
        let start = (start + piece * length).opaque();
        whole.axes[axis].range =
            Interval { start, end: if length == 1 { start + 1 } else { (start + length).min(end) } };
        cut_box(emitter, schedule, whole, axis + 1, emit_tile);
    });
}

fn cover_box<'k>(emitter: &mut Emitter<'k>, schedule: &SimdTiles, whole: ItemBox<'k>, emit_tile: EmitTile<'_, 'k>) {
    let builder = emitter.builder;
    let ItemBox { mut axes, part, aligns_stores } = whole;
    let inner = VectorSteps::new(builder, schedule.inner.factors());
    let mut tiles = TileMaker { part, inner, stretch: None, emit_tile };
    if schedule.inner.is_chained() {
        tiles.stretch = Some(Rc::new(Stretch::new(emitter, inner.factors, axes[0].range)));
    }
    if axes.iter().all(|axis| axis.is_one_tile() || axis.factors.tile() == 1) {
        return Edges::whole_box(&axes).emit(emitter, &mut tiles);
    }
    let mut staging: Option<Rc<dyn StagedReduction<'k> + 'k>> = None;
    if schedule.inner.is_packed() {
        staging = Some(Rc::new(Panels::pack(emitter, &mut axes, inner)));
    }

    let mut firsts = Vec::new();
    let mut peeled = Vec::new();
    for (axis, StageAxis { index, .. }) in axes.iter().zip(&emitter.variant.spec.stage().axes) {
        if axis.is_one_tile() {
            firsts.push(axis.range.start);
            continue;
        }
        let first = builder.symbol(emitter.name(*index), builder.index_ty());
        firsts.push(first);
        // With vectors along the inner range, it is that range that is peeled.
        if schedule.inner.factors().vector == 1 {
            let is_tiled = axis.factors.tile() > 1;
            peeled.push(PeeledAxis { counter: first, scale: 1, range: Interval::up_to(axis.extent), is_tiled });
        }
    }
    let factors: Vec<SimdFactors> = axes.iter().map(|axis| axis.factors).collect();
    let is_in_place = emitter.variant.spec.reads_its_outputs();
    let may_overlap = aligns_stores && !is_in_place && !axes[axes.len() - 1].is_one_tile();
    let is_apart = (may_overlap && emitter.variant.conventions.streaming.is_some())
        .then(|| builder.symbol("apart", ScalarType::Bool.into()));
    let context = Context::scalar().streaming_if(is_apart);
    let Interior { bounds, mut code } = Interior::emit_for_box(emitter, &context, peeled, |emitter, context| {
        tiles.emit(emitter, context, &factors, &firsts, staging)
    });
    if factors.iter().map(|axis| axis.unroll).product::<u32>() >= LARGE_TILE_INSTANCES {
        code.schedule_for_register_pressure();
    }

    let mut interior = InteriorBox::new(&axes, &firsts, &bounds);
    if is_in_place && in_place::can_align(emitter, &axes) {
        interior.has_aligned_lines = true;
        interior.exists = interior.exists & in_place::is_worth_tiles(emitter, &axes, &bounds);
    } else if is_in_place {
        interior.keep_whole_tiles(&axes);
    }
    builder.when(interior.exists, || {
        TileLoops { axes: &axes, interior: &interior, firsts: &firsts, aligns_stores, is_apart }.emit(
            emitter,
            code,
            Vec::new(),
        )
    });

    // Where nothing was speculated and nothing is unrolled, the edges are narrower than a vector.
    let is_unrolled = axes.iter().any(|axis| !axis.is_one_tile() && axis.factors.unroll > 1);
    let edges = Edges::around(&axes, &interior, is_unrolled || !bounds.is_everywhere());
    builder.when(!interior.is_whole_box(&axes), || match Slabs::of(&axes, aligns_stores) {
        Some(slabs) if !bounds.is_everywhere() && !interior.has_aligned_lines => {
            slabs.emit(emitter, &mut tiles, &interior)
        }
        _ => edges.emit(emitter, &mut tiles),
    });
}

/// A work-item's box, and its part of the inner ranges. The last axis changes fastest, and the part slowest.
fn box_of<'k>(
    emitter: &Emitter<'k>,
    schedule: &SimdTiles,
    grid: &SimdGrid,
    work_item: Reg<'k>,
) -> (Vec<BoxAxis<'k>>, Reg<'k>) {
    let builder = emitter.builder;
    let mut outer = work_item;
    let mut axes = Vec::new();
    for (axis, boxes) in grid.axes.iter().enumerate().rev() {
        let extent = emitter.extent(axis);
        let factors = schedule.axes[axis].factors;
        let mut range = Interval::up_to(extent);
        if extent.as_integer() != Some(factors.tile().into()) || factors.vector > 1 {
            let length = builder.size("box", &boxes.length);
            let number;
            (outer, number) = outer.div_rem(builder.size("boxes", &boxes.count));
            let start = (number * length).opaque();
            range = Interval { start, end: start + length.min(extent - start) };
        }
        axes.insert(0, BoxAxis { range, extent, factors });
    }
    let part = if grid.parts.as_integer() == Some(1) { builder.index(0) } else { outer };
    (axes, part)
}

/// Whether tiles should step so that their stores start cache lines, at the cost of one more tile in each row.
fn aligns_stores(emitter: &Emitter<'_>, axes: &[BoxAxis<'_>]) -> bool {
    let variant = emitter.variant;
    let [_, .., last] = axes else { return false };
    let is_cheap_map = variant.spec.stage().sink == Sink::Map && !variant.structure.has_loop;
    is_cheap_map && last.factors.vector > 1 && last.factors.tile().is_power_of_two()
}

/// The part of a box in which the speculated code is right.
pub(super) struct InteriorBox<'k> {
    pub ranges: Vec<Interval<'k>>,
    /// Whether a tile fits it.
    pub exists: Reg<'k>,
    /// Whether each line along the last axis leaves some of its range to the edges, so that its tiles are aligned.
    has_aligned_lines: bool,
}

impl<'k> InteriorBox<'k> {
    fn new(axes: &[BoxAxis<'k>], firsts: &[Reg<'k>], bounds: &InteriorBounds<'k>) -> Self {
        let mut ranges = Vec::new();
        let mut exists = bounds.may_exist();
        let mut ends = Vec::new();
        for (axis, &first) in axes.iter().zip(firsts) {
            let mut range = axis.range;
            if !axis.is_one_tile() {
                range = bounds.clip(first, axis.factors.tile(), range);
                exists = exists & (range.end - range.start).ge(axis.factors.tile());
                ends.push((first, [range.start, (range.end - axis.factors.tile()).max(range.start)]));
            }
            ranges.push(range);
        }
        Self { ranges, exists: exists & bounds.holds_at_corners(&ends), has_aligned_lines: false }
    }

    /// What tiles cover along the axis that follows those with the indices `outer`.
    pub fn range_at(&self, emitter: &mut Emitter<'k>, axes: &[BoxAxis<'k>], outer: &[Reg<'k>]) -> Interval<'k> {
        let range = self.ranges[outer.len()];
        match &axes[outer.len()..] {
            [last] if self.has_aligned_lines => in_place::aligned_tiles(emitter, last, outer, range),
            _ => range,
        }
    }

    fn keep_whole_tiles(&mut self, axes: &[BoxAxis<'k>]) {
        for (range, axis) in self.ranges.iter_mut().zip(axes) {
            let tile = axis.factors.tile();
            if tile > 1 && !axis.is_one_tile() {
                *range = in_place::whole_tiles(*range, tile);
            }
        }
    }

    fn is_whole_box(&self, axes: &[BoxAxis<'k>]) -> Reg<'k> {
        let mut is_whole = self.exists & self.exists.builder.constant(!self.has_aligned_lines);
        for (range, axis) in self.ranges.iter().zip(axes) {
            if !axis.is_one_tile() {
                is_whole = is_whole & range.start.equals(axis.range.start) & range.end.equals(axis.range.end);
            }
        }
        is_whole
    }
}

/// The loops over the tiles of an interior.
struct TileLoops<'a, 'k> {
    axes: &'a [BoxAxis<'k>],
    interior: &'a InteriorBox<'k>,
    /// The symbols by which the code knows where its tile starts.
    firsts: &'a [Reg<'k>],
    aligns_stores: bool,
    /// The symbol by which it knows that it overlaps no other tile of its line, if it needs to.
    is_apart: Option<Reg<'k>>,
}

impl<'k> TileLoops<'_, 'k> {
    /// Emits the loops along the remaining axes, inside those that have reached `outer`.
    fn emit(&self, emitter: &mut Emitter<'k>, code: InteriorCode<'k>, mut outer: Vec<Reg<'k>>) {
        let level = outer.len();
        let Some(axis) = self.axes.get(level) else { return code.run_at(&self.symbols_at(outer)) };
        let range = self.interior.range_at(emitter, self.axes, &outer);
        let Interval { start, end } = range;
        if axis.is_one_tile() {
            outer.push(start);
            return self.emit(emitter, code, outer);
        }
        let builder = start.builder;
        let tile = axis.factors.tile();
        if emitter.variant.spec.reads_its_outputs() {
            return builder.times((end - start).div_rem(tile).0, |at| {
                outer.push(start + at * tile);
                self.emit(emitter, code, outer);
            });
        }
        if self.aligns_stores && level + 1 == self.axes.len() {
            let alignment = RowAlignment::of(emitter, self.axes, &outer, axis.factors.vector);
            return for_each_step(range, tile, Some(alignment), |first, is_apart| {
                outer.push(first);
                let mut symbols = self.symbols_at(outer);
                symbols.extend(self.is_apart.zip(is_apart));
                code.run_at(&symbols);
            });
        }
        for_each_step(range, tile, None, |first, _| {
            outer.push(first);
            self.emit(emitter, code, outer);
        });
    }

    /// The values of the code's symbols for the tile that starts at `firsts`.
    fn symbols_at(&self, firsts: Vec<Reg<'k>>) -> Vec<(Reg<'k>, Reg<'k>)> {
        self.firsts.iter().copied().zip(firsts).filter(|(symbol, first)| symbol != first).collect()
    }
}
