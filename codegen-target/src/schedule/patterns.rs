//! Recognizes the patterns of memory access that the rules of thumb go by, on either kind of device.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Nesting, Problem, Schedule, SimdInner, SimdTiles};
use crate::analysis::{Cost, Inner, MemoryAccess, Stride};
use crate::host_ir::Expr;
use crate::ir::{Op, Value};
use crate::machine::floor_power_of_two;

/// An axis of at most this constant length, such as a pixel's channels, is unrolled whole.
const SHORT_AXIS: i64 = 4;
/// The most instances that short axes may make of a body: a 4 x 4 matrix.
const MOST_SHORT_INSTANCES: u32 = 16;
/// The most operations that they may make of it. A guess.
const SHORT_AXES_BUDGET: usize = 4000;
/// An access that runs more often than this for one element is in a loop that is worth tiling for. A guess.
const HOT_ACCESS_RUNS: f64 = 8.0;
/// The fewest loads of one array that make a stencil: an element and its two neighbours.
const LEAST_STENCIL_TAPS: f64 = 3.0;
/// A batch of a scan applies the operator about this often for each element. A guess.
const OPERATOR_USES_IN_SCAN: usize = 4;
/// The most statements in a row that lead to the index of a prefetched lookup. A guess.
const MOST_LOOKUP_DEPTH: u32 = 4;

/// An axis that is unrolled whole.
#[derive(Clone, Copy)]
pub(super) struct ShortAxis {
    pub axis: usize,
    pub length: u32,
}

/// How many instances short axes make of a body.
pub(super) fn instances_of(short_axes: &[ShortAxis]) -> u32 {
    short_axes.iter().fold(1, |instances, short| instances.saturating_mul(short.length))
}

/// The largest power of two up to `most` of which so many instances of `size` operations fit the budget, or 1.
pub(super) fn instances_within(most: u32, budget: usize, size: usize) -> u32 {
    floor_power_of_two((budget / size.max(1)).min(most as usize) as u32)
}

/// Whether an access is in a loop that runs it often.
pub(super) fn is_hot(access: &MemoryAccess) -> bool {
    access.weight > HOT_ACCESS_RUNS
}

/// Whether neighbouring values of an index lead to different rows of an array.
pub(super) fn jumps_along(access: &MemoryAccess, index: Value) -> bool {
    match access.along(index) {
        Stride::Symbolic => true,
        stride @ Stride::Known(1.. | ..=-1) => !stride.is_dense(),
        _ => false,
    }
}

impl Problem<'_> {
    /// The largest power of two up to `most` by which the body may be unrolled within `budget` operations.
    pub(super) fn unroll_within(&self, most: u32, budget: usize) -> u32 {
        instances_within(most, budget, self.facts.size)
    }

    /// The same for a `scan` or `filter`, which does not unroll a body that has loops or arrays.
    pub(super) fn scan_unroll_within(&self, most: u32, budget: usize) -> u32 {
        if self.structure.has_private || self.structure.has_loop {
            return 1;
        }
        instances_within(most, budget, self.scan_element_size())
    }

    /// The operations that a `scan` or `filter` has for one element.
    pub(super) fn scan_element_size(&self) -> usize {
        let stage = self.spec.stage();
        let mut operator_size = 0;
        if let Some(combiner) = stage.sink.combiner() {
            combiner.block.walk(&mut |_| operator_size += 1);
        }
        self.facts.size + OPERATOR_USES_IN_SCAN * operator_size + stage.results.len()
    }

    fn short_length(&self, axis: usize) -> Option<u32> {
        let length = self.extent(axis).as_integer()?;
        (1..=SHORT_AXIS).contains(&length).then_some(length as u32)
    }

    /// The axes that are worth a vector, last first.
    pub(super) fn long_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.rank()).rev().filter(|&axis| self.short_length(axis).is_none())
    }

    /// The last of those.
    pub(super) fn last_long_axis(&self) -> Option<usize> {
        self.long_axes().next()
    }

    /// The short axes after `axis`, if unrolling them all is cheap.
    pub(super) fn short_axes_after(&self, axis: usize) -> Vec<ShortAxis> {
        let mut short_axes = Vec::new();
        for axis in axis + 1..self.rank() {
            short_axes.extend(self.short_length(axis).map(|length| ShortAxis { axis, length }));
        }
        let instances = instances_of(&short_axes);
        let is_cheap = instances <= MOST_SHORT_INSTANCES && instances as usize * self.facts.size <= SHORT_AXES_BUDGET;
        if is_cheap && !self.structure.has_private { short_axes } else { Vec::new() }
    }

    /// Another axis along which a load is contiguous that jumps along `axis`, as in a transpose.
    pub(super) fn crossing_axis(&self, axis: usize) -> Option<usize> {
        if self.structure.has_loop {
            return None;
        }
        self.long_axes().find(|&other| {
            let is_contiguous =
                |access: &MemoryAccess| matches!(access.along(self.index(other)), Stride::Known(1 | -1));
            self.loads().any(|access| jumps_along(access, self.index(axis)) && is_contiguous(access))
        })
    }

    fn long_axis_before(&self, axis: usize) -> Option<usize> {
        self.long_axes().find(|&other| other < axis)
    }

    /// The axis before `axis`, if its neighbouring elements load much the same.
    pub(super) fn stencil_axis(&self, axis: usize) -> Option<usize> {
        let before = self.long_axis_before(axis)?;
        let row = self.index(before);
        let column = self.index(axis);
        let mut taps_by_array = FxHashMap::<(Value, Option<i64>), f64>::default();
        for access in &self.structure.accesses {
            let Some((array, loaded)) = access.load else { continue };
            let follows_rows = access.moves_with(row) && access.along(row) != Stride::Irregular;
            if follows_rows && access.along(column) == Stride::Known(1) {
                *taps_by_array.entry((array, self.plane_of(loaded))).or_default() +=
                    if access.slides_along(column) { access.weight } else { 1.0 };
            }
        }
        taps_by_array.values().any(|&taps| taps >= LEAST_STENCIL_TAPS).then_some(before)
    }

    /// The first index of a load, if that is a constant. Loads from different planes share nothing.
    fn plane_of(&self, loaded: Value) -> Option<i64> {
        let Op::Load(access) = &self.facts.definitions.get(&loaded)?.op else { return None };
        self.facts.constant(*access.indices.first()?)
    }

    /// Another axis whose elements all share what a loop loads along `axis`, as the rows of a matrix product do.
    pub(super) fn sharing_axis(&self, axis: usize) -> Option<usize> {
        if self.structure.diverges {
            return None;
        }
        self.long_axes().find(|&other| {
            let mut along_axis = self.loads().filter(|access| is_hot(access) && access.moves_with(self.index(axis)));
            other != axis && along_axis.any(|access| !access.moves_with(self.index(other)))
        })
    }

    /// The axis before `axis`, if the two together steer a gather, as in turning an image. A square of elements then
    /// reads from near one place.
    pub(super) fn gathering_axis(&self, axis: usize) -> Option<usize> {
        let before = self.long_axis_before(axis)?;
        let mut gathers = self.loads().filter(|access| access.along(self.index(axis)) == Stride::Irregular);
        gathers.any(|access| access.moves_with(self.index(before))).then_some(before)
    }

    /// The axis before `axis`, if indices along `axis` are divided, wrapped or mirrored. That work is likely to be the
    /// same in every row.
    pub(super) fn index_sharing_axis(&self, axis: usize) -> Option<usize> {
        let is_uneven = self.loads().any(|access| access.along(self.index(axis)).is_near());
        self.long_axis_before(axis).filter(|_| is_uneven && !self.structure.has_loop)
    }

    /// Whether an access goes along a row in a loop that can run in strips, or copies a private array to a result.
    pub(super) fn walks_row(&self, access: &MemoryAccess) -> bool {
        let is_contiguous = |&index: &Value| matches!(access.along(index), Stride::Known(1 | -1));
        let stores_array = access.load.is_none() && access.weight > 1.0;
        self.structure.has_private && (stores_array || self.facts.sweeps.indices.iter().any(is_contiguous))
    }

    /// Whether an inner loop loads what all of `axis` shares.
    pub(super) fn is_shared_along(&self, axis: usize) -> bool {
        self.loads().any(|access| is_hot(access) && !access.moves_with(self.index(axis)))
    }

    /// On a CPU whose body takes several passes along each row: the loads that prefetch, with the rows in flight.
    ///
    /// Of the passes that read an array, the middle one is the least likely to wait for memory itself, or to store.
    pub fn prefetched_rows(&self, schedule: &Schedule) -> FxHashMap<Value, u32> {
        let Schedule::SimdTiles(SimdTiles { axes, inner: SimdInner::Vectors { factors, .. }, .. }) = schedule else {
            return FxHashMap::default();
        };
        let Some(rows) = axes.last().filter(|_| factors.vector > 1 && self.outermost().count() > 1) else {
            return FxHashMap::default();
        };
        let mut by_array: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        for access in self.loads().filter(|access| jumps_along(access, self.index(self.rank() - 1))) {
            if let Some((array, loaded)) = access.load
                && self.outermost().any(|inner| access.along(inner.index()) == Stride::Known(1))
            {
                by_array.entry(array).or_default().push(loaded);
            }
        }
        by_array.values().map(|loads| (loads[loads.len() / 2], rows.factors.unroll)).collect()
    }

    /// On a CPU that takes one element at a time through its loops: the first load from each array that is looked up
    /// directly in the body, by indices that any element may compute for another.
    pub fn prefetched_lookups(&self, schedule: &Schedule) -> Vec<Value> {
        let is_scalar = matches!(schedule, Schedule::SimdTiles(tiles) if tiles.vector_axis().is_none());
        if !is_scalar || self.rank() != 1 || !self.structure.has_loop || self.spec.reads_its_outputs() {
            return Vec::new();
        }
        let mut lookups = Vec::new();
        let mut arrays = FxHashSet::default();
        for stmt in &self.spec.stage().body {
            let Op::Load(access) = &stmt.op else { continue };
            let loaded = stmt.results[0];
            let is_irregular = |it: &MemoryAccess| it.along(self.index(0)) == Stride::Irregular;
            if self.loads().any(|it| it.load == Some((access.array, loaded)) && is_irregular(it))
                && access.indices.iter().all(|&index| self.is_safely_recomputed(index, MOST_LOOKUP_DEPTH))
                && arrays.insert(access.array)
            {
                lookups.push(loaded);
            }
        }
        lookups
    }

    /// Whether any element of a `scatter` may compute where another goes.
    pub fn foresees_targets(&self) -> bool {
        let target = self.spec.stage().results[0];
        self.rank() == 1 && !self.spec.reads_its_outputs() && self.is_safely_recomputed(target, MOST_LOOKUP_DEPTH)
    }

    /// Whether a value follows from the axes and the captures by a few cheap statements that cannot fail.
    fn is_safely_recomputed(&self, value: Value, depth: u32) -> bool {
        let Some(stmt) = self.facts.definitions.get(&value) else { return true };
        let is_safe = match &stmt.op {
            Op::Const(_) => return true,
            Op::Load(access) => access.checked == 0,
            Op::Prim(prim, _) => Cost::of_prim(*prim).is_basic(),
            _ => false,
        };
        is_safe && depth > 0 && stmt.inputs().iter().all(|&input| self.is_safely_recomputed(input, depth - 1))
    }

    /// The members of the widest accumulator.
    pub(super) fn accumulators(&self) -> u32 {
        let reductions = self.structure.inner.iter().filter(|inner| inner.is_reduce());
        reductions.map(|inner| inner.totals().len() as u32).fold(1, u32::max)
    }

    /// The length of the costliest inner range, or an estimate if it comes from data.
    pub(super) fn inner_length(&self, nesting: Nesting) -> Option<Expr> {
        let inner = self.inner_operations(nesting).max_by(|a, b| a.cost.total_cmp(&b.cost))?;
        let known = match nesting {
            Nesting::Innermost => self.vectorized_length(inner),
            Nesting::Outermost => inner.count.clone(),
        };
        known.or_else(|| self.estimated_length(inner))
    }

    /// The length of the one range along which a CPU's vectors lie.
    pub(super) fn vectorized_length(&self, inner: &Inner<'_>) -> Option<Expr> {
        self.facts.count(inner.parallel.ranges[inner.range])
    }

    /// The length of the array that a range runs along, if that is a list of scalars or of short records.
    pub(super) fn walked_list(&self, inner: &Inner<'_>) -> Option<&Expr> {
        let access = self.loads().find(|access| access.along(inner.index()).is_dense())?;
        let (len, record) = self.facts.shapes[&access.load?.0].split_first()?;
        (Stride::Known(Expr::product(record).as_integer()?) == access.along(inner.index())).then_some(len)
    }

    /// A range that runs along an array is taken to cover a row. If the elements share out a flat array, as the rows
    /// of a sparse matrix do, it is taken to have the mean length.
    fn estimated_length(&self, inner: &Inner<'_>) -> Option<Expr> {
        let (array, _) = self.loads().find(|access| access.along(inner.index()).is_dense())?.load?;
        match &self.facts.shapes[&array][..] {
            [len] if self.structure.diverges => Some(len.div(self.elements().max(1u32))),
            shape => shape.last().cloned(),
        }
    }
}
