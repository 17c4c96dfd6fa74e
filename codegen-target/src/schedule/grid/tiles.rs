//! How many groups a schedule of tiles launches, and what each covers, as expressions that the host computes.

use super::Bind;
use crate::analysis::{MemoryAccess, Stride};
use crate::host_ir::Expr;
use crate::schedule::{
    MOST_PARTIALS, Problem, Schedule, SimdInner, SimdScanAlgorithm, SimdTiles, SimtInner, SimtTiles,
};

/// The scalar operations that are worth waking another thread for. A guess: some tens of microseconds of work.
const OPERATIONS_PER_THREAD: i64 = 1 << 16;
/// The same in a loop. Its threads are awake, but lines then move between their caches. Timed with `lu` and `cholesky`.
const OPERATIONS_PER_WAITING_THREAD: i64 = 1 << 16;
/// There a core gets a second work-item only for this many, since each has edges to peel. Timed with `cavity_flow`.
const OPERATIONS_PER_TICKET: i64 = 1 << 19;
/// The iterations that `Structure::cost` counts for a loop of unknown length.
const ASSUMED_TRIPS: u32 = 64;
/// Several work-items for each core even out a slow core. A guess.
pub(super) const ITEMS_PER_CORE: u32 = 8;
/// More of them even out elements that differ in cost. A guess.
const UNEVEN_ITEMS_PER_CORE: u32 = 32;
/// A part of a split range has at least this many steps, to pay for storing and combining its total. A guess.
const LEAST_STEPS_IN_PART: u32 = 2;
/// A staged part has this many times more, since its first fetch overlaps with nothing. A guess.
const STAGED_PART_FACTOR: u32 = 4;
/// Results are streamed past a CPU's cache from three quarters of its size on, but from no less than this: drivers
/// report caches that are too small, or none.
const LEAST_STREAMED_BYTES: u64 = 4 << 20;
/// Nor from more than this, since so large a cache is shared by many cores.
const MOST_CACHED_BYTES: u64 = 64 << 20;

/// The boxes into which a CPU cuts one axis.
#[derive(Clone, Debug)]
pub(crate) struct Boxes {
    /// A whole number of tiles. The last box may be shorter.
    pub length: Expr,
    pub count: Expr,
}

/// The work-items of a CPU. Each is a group, and has one box of the axes and one part of the inner ranges.
#[derive(Clone, Debug)]
pub(crate) struct SimdGrid {
    pub axes: Vec<Boxes>,
    pub parts: Expr,
    pub groups: Expr,
}

impl SimdGrid {
    /// With no number of `parts`, it chooses one for a split range.
    pub fn new(problem: &Problem<'_>, tiles: &SimdTiles, parts: Option<&Expr>, bind: Bind<'_>) -> Self {
        let worthwhile = bind(problem.worthwhile_threads());
        let least_parts = match (parts, tiles.inner) {
            (Some(parts), _) => parts.clone(),
            (None, SimdInner::Split { factors, most_steps_in_part: Some(steps) }) => {
                let longest_part = i64::from(factors.tile()) * i64::from(steps);
                bind(problem.structure.longest_range().div_ceil(longest_part).max(1u32))
            }
            (None, _) => 1u32.into(),
        };
        // Each axis in turn provides as many of the work-items that are still wanted as it can. Those whose boxes
        // have a limit go first, since they are cut in any case.
        let mut wanted = bind(worthwhile.div_ceil(&least_parts));
        let mut order: Vec<usize> = (0..tiles.axes.len()).collect();
        order.sort_by_key(|&axis| tiles.axes[axis].most_tiles_in_box.is_none());
        let mut axes = vec![Boxes { length: 1u32.into(), count: 1u32.into() }; order.len()];
        for axis in order {
            let extent = problem.extent(axis);
            let tile = tiles.axes[axis].factors.tile();
            let mut tiles_in_box = extent.div_ceil(tile).div_ceil(&wanted).max(1u32);
            if let Some(most) = tiles.axes[axis].most_tiles_in_box {
                tiles_in_box = tiles_in_box.min(most);
            }
            let length = bind(tiles_in_box.times(tile));
            let count = bind(extent.div_ceil(&length));
            wanted = bind(wanted.div_ceil(count.max(1u32)));
            axes[axis] = Boxes { length, count };
        }
        let parts = if parts.is_some() { least_parts } else { bind(least_parts.times(wanted)) };
        let groups = bind(Expr::product(axes.iter().map(|boxes| &boxes.count)).times(&parts));
        Self { axes, parts, groups }
    }
}

/// The blocks of work-items of a GPU. Each has one span of every axis and one part of the inner ranges.
#[derive(Clone, Debug)]
pub(crate) struct SimtGrid {
    /// The blocks along each axis.
    pub counts: Vec<Expr>,
    pub parts: Expr,
    /// All blocks of all parts.
    pub blocks: Expr,
    pub groups: Expr,
}

impl SimtGrid {
    /// With no number of `parts`, it chooses one for a split range.
    pub fn new(problem: &Problem<'_>, tiles: &SimtTiles, parts: Option<&Expr>, bind: Bind<'_>) -> Self {
        let mut counts = Vec::new();
        for (axis, factors) in tiles.axes.iter().enumerate() {
            counts.push(bind(problem.extent(axis).div_ceil(factors.span())));
        }
        let blocks_in_part = Expr::product(&counts);
        let parts = match parts {
            Some(parts) => parts.clone(),
            None => bind(parts_that_fill_device(problem, tiles, &blocks_in_part)),
        };
        let blocks = bind(blocks_in_part.times(&parts));
        let groups = bind(blocks.div_ceil(tiles.group / tiles.block()));
        Self { counts, parts, blocks, groups }
    }
}

fn parts_that_fill_device(problem: &Problem<'_>, tiles: &SimtTiles, blocks_in_part: &Expr) -> Expr {
    let step = match tiles.inner {
        SimtInner::Staged { steps, .. } => STAGED_PART_FACTOR * steps,
        inner => inner.span(),
    };
    let most = problem.structure.longest_range().div(LEAST_STEPS_IN_PART * step);
    let filling = Expr::from(problem.machine.full_load() / tiles.block()).div(blocks_in_part.max(1u32));
    let parts = filling.min(most).max(1u32);
    if problem.has_watchdog() { parts.max(problem.short_parts(tiles.into())) } else { parts }
}

impl Problem<'_> {
    /// How many work-items a CPU should have for the spec's work.
    pub fn worthwhile_threads(&self) -> Expr {
        let elements = self.spec.stage().elements();
        // The cost counts `ASSUMED_TRIPS` for a range whose real length the host knows at the call.
        let lengths = self.structure.mapped(false).filter_map(|inner| inner.count.clone());
        let trips = match lengths.filter(|length| length.as_constant().is_none()).reduce(|a, b| a.max(b)) {
            Some(longest) => longest.max(1u32),
            None => ASSUMED_TRIPS.into(),
        };
        let operations = elements.times(trips).times(self.structure.cost as i64 + 1);
        let per_core = if self.structure.diverges { UNEVEN_ITEMS_PER_CORE } else { ITEMS_PER_CORE };
        let cores = self.machine.cores;
        let shares_of = |share: i64| operations.div(i64::from(ASSUMED_TRIPS) * share).max(1u32);
        let threads = if self.spec.is_repeated {
            // Each core gets as many as any other, and so the same part of an array in every kernel of the loop.
            let of_each = shares_of(i64::from(cores) * OPERATIONS_PER_TICKET).min(per_core);
            shares_of(OPERATIONS_PER_WAITING_THREAD).min(cores).times(of_each)
        } else {
            shares_of(OPERATIONS_PER_THREAD).min(cores * per_core)
        };
        if !self.has_watchdog() {
            return threads;
        }
        let steps = elements.times(self.element_steps());
        threads.max(steps.div(self.repetitions(&1u32.into())).min(MOST_PARTIALS))
    }

    /// On a CPU, the condition under which results are so large that they would leave the cache before they are read,
    /// so that stores should bypass it. With none, that is never so.
    pub fn streams_results(&self, schedule: &Schedule) -> Option<Expr> {
        let writes_whole_arrays = match schedule {
            _ if self.spec.stage().sink.is_region() || self.spec.reads_its_outputs() => false,
            Schedule::SimdScan(scan) => scan.algorithm != SimdScanAlgorithm::TwoPasses,
            _ => !schedule.splits_inner() || self.structure.mapped(false).any(|inner| inner.stores()),
        };
        let limit = (self.machine.target.cache_bytes() / 4 * 3).clamp(LEAST_STREAMED_BYTES, MOST_CACHED_BYTES);
        let is_large = self.spec.bytes().ge(limit as i64);
        (self.machine.is_cpu && writes_whole_arrays && is_large.as_integer() != Some(0)).then_some(is_large)
    }

    /// Whether a CPU takes what whole tiles leave of the lines along an axis in masked vectors of this length. In place
    /// that is a part of each line, since tiles cannot overlap.
    pub fn masks_edges(&self, axis: usize, vector: u32) -> bool {
        let can_be_masked = |access: &MemoryAccess| match access.along(self.index(axis)) {
            Stride::Known(0) => access.load.is_some(),
            Stride::Known(1) => self.machine.masks_accesses(vector, access.bytes),
            _ => false,
        };
        let structure = self.structure;
        let is_plain = !structure.has_private && structure.inner.is_empty() && !structure.accesses.is_empty();
        self.spec.reads_its_outputs() && is_plain && structure.accesses.iter().all(can_be_masked)
    }

    /// The elements of the base that one pass of a `scatter` with windows of this size writes to.
    pub fn window_elements(&self, window_mib: u32) -> u32 {
        (window_mib << 20) / self.spec.value_bytes() as u32
    }

    /// The windows after the first. One kernel takes them all, each as a part of its grid.
    pub fn later_windows(&self, window_mib: u32) -> Expr {
        self.spec.stage().bins().div_ceil(self.window_elements(window_mib)).plus(-1i64).max(0u32)
    }
}
