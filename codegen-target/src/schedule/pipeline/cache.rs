//! A pipeline on a CPU: the tiles of a call, and the schedule of each stage inside one.
//!
//! The windows of a tile should stay in the cache of one core. How much they take depends on sizes that only a call
//! knows, such as the length of a row that is needed whole. So one axis is *fitted*: the host works out how many of its
//! indices there is room for.

use crate::Prim;
use crate::analysis::IndexRanges;
use crate::host_ir::Expr;
use crate::machine::Machine;
use crate::schedule::grid::Bind;
use crate::schedule::{Guard, Problem, SCRATCH_ELEMENTS, Schedule, SimdTiles, cpu};
use crate::spec::{Pipeline, Window};

/// A tile of a contraction has at least this many rows, to pay for packing the other operand. Timed with attention.
const LEAST_CONTRACTED_ROWS: u32 = 96;
/// A tile is at least this many times as long as its halo, even if it then leaves the cache.
const LEAST_HALOS_IN_TILE: u32 = 2;
/// Several tiles for each core even out a slow core. A guess.
const TILES_PER_CORE: u32 = 4;
/// The growth of the windows is measured over this many indices, so that it shows in those that follow at a fraction.
const PROBED_LENGTH: u32 = 8;
/// A window's rows lie an odd multiple of this many elements apart. So they start vectors, and a column does not fall
/// into a few sets of the cache.
const ROW_QUANTUM: u32 = 16;
/// Rows of a constant length are no longer than this, however short those of a call are.
const MOST_CONSTANT_ROW: i64 = 4200;
/// Tiles are whole register tiles of every stage, unless that would make them longer than this.
const MOST_GRANULE: u32 = 128;

/// How one stage runs over its window.
pub(crate) struct StageTiles {
    pub tiles: SimdTiles,
    /// If those pack a panel, the schedule for rows that are narrower than one.
    pub narrow: Option<SimdTiles>,
}

/// The tiles of a call.
pub(crate) struct CacheGrid {
    /// For each axis, how it is cut if it is.
    pub cuts: Vec<Option<Cut>>,
    /// The most indices that a tile has along each axis.
    pub tile: Vec<Expr>,
}

pub(crate) struct Cut {
    pub count: Expr,
    /// The length is a multiple of this, and the last tile is no shorter.
    pub granule: u32,
    /// The length of no call's tiles is greater, if that is known.
    pub most: Option<u32>,
}

/// The axis whose tiles are as long as the cache allows.
pub(crate) fn fitted_axis(pipeline: &Pipeline, limits: &[Option<u32>]) -> Option<usize> {
    pipeline.axes_to_cut().into_iter().find(|&axis| limits[axis].is_none())
}

/// The most elements that [`CacheGrid::padded_lengths`] adds along each axis.
pub(super) fn most_padding(window: &Window) -> Vec<u32> {
    let mut padding = vec![0; window.axes.len()];
    padding[window.row_axis()] = MOST_CONSTANT_ROW as u32 + 2 * ROW_QUANTUM;
    padding
}

fn is_padded(window: &Window, axis: usize) -> bool {
    let gives_scalars = window.arrays.iter().all(|array| array.element_shape.is_empty());
    let has_planes = window.picked_axis.is_some_and(|picked| picked <= axis);
    axis + 1 == window.axes.len() && (gives_scalars || has_planes) && !window.axes[axis].is_short()
}

impl CacheGrid {
    /// `granules` has the length of the stages' register tiles along each axis.
    pub fn new(
        pipeline: &Pipeline,
        machine: &Machine<'_>,
        limits: &[Option<u32>],
        granules: &[u32],
        bind: Bind<'_>,
    ) -> Self {
        let extents = pipeline.tile().axes.iter().map(|axis| axis.size.clone());
        let mut grid = Self { cuts: limits.iter().map(|_| None).collect(), tile: extents.collect() };
        for (axis, limit) in limits.iter().enumerate() {
            if let Some(limit) = limit {
                let most = limit.next_multiple_of(granules[axis]);
                grid.cut(axis, grid.tile[axis].div_ceil(most), granules[axis], Some(most), bind);
            }
        }
        if let Some(axis) = fitted_axis(pipeline, limits) {
            let count = grid.fitted_count(pipeline, machine, axis, bind);
            grid.cut(axis, count, granules[axis], None, bind);
        }
        grid
    }

    /// Cuts an axis into about `count` tiles of one length.
    fn cut(&mut self, axis: usize, count: Expr, granule: u32, most: Option<u32>, bind: Bind<'_>) {
        let extent = self.tile[axis].clone();
        let length = match most {
            Some(1) => 1u32.into(),
            _ => bind(extent.div_ceil(bind(count.max(1u32))).div_ceil(granule).max(1u32).times(granule)),
        };
        self.cuts[axis] = Some(Cut { count: bind(extent.div_ceil(&length)), granule, most });
        self.tile[axis] = length;
    }

    fn fitted_count(&self, pipeline: &Pipeline, machine: &Machine<'_>, axis: usize, bind: Bind<'_>) -> Expr {
        let bytes_at = |length: u32| {
            let mut tile = self.tile.clone();
            tile[axis] = length.into();
            bind(pipeline.window_bytes(&tile))
        };
        let fixed = bytes_at(1);
        let growth = bind(bytes_at(1 + PROBED_LENGTH).plus(fixed.times(-1i64)).div(PROBED_LENGTH).max(1u32));
        let within = |bytes: i64| fixed.times(-1i64).plus(bytes).div(&growth).plus(1u32);

        let has_contraction = pipeline.stages.iter().any(|stage| stage.is_contraction);
        let efficient =
            pipeline.halo(axis).times(LEAST_HALOS_IN_TILE).max(if has_contraction { LEAST_CONTRACTED_ROWS } else { 1 });
        // The windows of all cores together stay within the scratch memory of a launch, as floats.
        let least = bind(efficient.min(within(i64::from(SCRATCH_ELEMENTS / machine.cores) * 4)).max(1u32));
        let most = bind(within(machine.window_bytes().into()).max(&least));

        let extent = &self.tile[axis];
        let to_fill_cores = Expr::from(machine.cores * TILES_PER_CORE).div_ceil(bind(self.groups().max(1u32)));
        extent.div_ceil(most).max(to_fill_cores.min(extent.div(least)))
    }

    pub fn groups(&self) -> Expr {
        Expr::product(self.cuts.iter().flatten().map(|cut| &cut.count))
    }

    /// The lengths of the memory that a stage's window lies in.
    ///
    /// Rows that are cut have room for the longest tile. They are then a constant apart, so that all of a register tile's
    /// accesses share one address register. What a shorter tile leaves untouched takes no room in the cache.
    pub fn padded_lengths(&self, pipeline: &Pipeline, stage: usize) -> Vec<Expr> {
        let window = &pipeline.stages[stage];
        let mut lengths = pipeline.window_lengths(stage, &self.tile);
        let row_axis = window.row_axis();
        if let Some(reach) = window.axes[row_axis].reach.as_ref().filter(|_| row_axis > 0)
            && let Some(Cut { most: Some(most), .. }) = self.cuts[reach.axis]
            && let Some(longest @ ..=MOST_CONSTANT_ROW) = reach.length(&most.into()).as_integer()
        {
            lengths[row_axis] = longest.max(1).into();
        }
        if is_padded(window, row_axis) {
            lengths[row_axis] = lengths[row_axis].div_ceil(ROW_QUANTUM).binary(Prim::Or, 1u32).times(ROW_QUANTUM);
        }
        lengths
    }
}

impl Problem<'_> {
    /// The schedule of each stage: the first that the rules of thumb propose and that is right for a window of any size.
    pub fn stage_tiles(
        &self,
        stages: &[Problem<'_>],
        limits: &[Option<u32>],
        has_wide_panels: bool,
        index_ranges: &IndexRanges,
    ) -> Vec<StageTiles> {
        let pipeline = self.pipeline();
        let fitted = fitted_axis(pipeline, limits);
        let is_cut = |axis: usize| limits[axis].is_some() || fitted == Some(axis);
        let tiles_of = |(stage, window): (&Problem<'_>, &Window)| {
            let has_whole_rows = window.axes.last().is_some_and(|last| pipeline.needs_whole(last, is_cut));
            stage.tiles_in_window(has_whole_rows, has_wide_panels, index_ranges)
        };
        stages.iter().zip(&pipeline.stages).map(tiles_of).collect()
    }

    fn tiles_in_window(&self, has_whole_rows: bool, has_wide_panels: bool, index_ranges: &IndexRanges) -> StageTiles {
        let mut packed = None;
        for candidate in cpu::candidates(self) {
            let Ok(capacities) = self.check(&candidate.schedule, index_ranges) else { continue };
            let Schedule::SimdTiles(tiles) = candidate.schedule else { continue };
            if tiles.inner.is_split() || candidate.guards.iter().any(Guard::never_holds) {
                continue;
            }
            if tiles.inner.is_packed() {
                // A panel may be shifted inward past the start of a window that is only a part of a row.
                if has_whole_rows && has_wide_panels {
                    return StageTiles { tiles, narrow: None };
                }
                packed = has_whole_rows.then_some(tiles);
            } else if capacities.iter().all(Guard::always_holds) {
                return match packed {
                    Some(packed) => StageTiles { tiles: packed, narrow: Some(without_unrolling(tiles)) },
                    None => StageTiles { tiles, narrow: None },
                };
            }
        }
        StageTiles { tiles: SimdTiles::plain(self.rank()), narrow: None }
    }

    /// Along each axis of the tile, a length that is a whole number of the stages' register tiles.
    pub fn granules(&self, stages: &[StageTiles]) -> Vec<u32> {
        let mut granules = vec![1; self.rank()];
        for (window, stage) in self.pipeline().stages.iter().zip(stages).rev() {
            for (axis, own) in window.axes.iter().zip(&stage.tiles.axes) {
                let Some(reach) = axis.reach.as_ref().filter(|reach| reach.scale == reach.divisor) else { continue };
                let granule = granules[reach.axis];
                let mut multiples = (granule..=MOST_GRANULE).step_by(granule as usize);
                granules[reach.axis] = multiples.find(|it| it.is_multiple_of(own.factors.tile())).unwrap_or(granule);
            }
        }
        granules
    }
}

/// The shortest code with the same vectors.
fn without_unrolling(mut tiles: SimdTiles) -> SimdTiles {
    for axis in &mut tiles.axes {
        axis.factors.unroll = 1;
        axis.most_tiles_in_box = None;
    }
    tiles
}
