//! Schedules in which each work-item has whole elements. The body's pattern of access decides the shape of its tile.

use super::{Gpu, UNROLL_BUDGET};
use crate::schedule::candidate::Candidate;
use crate::schedule::patterns::{instances_of, is_hot, jumps_along};
use crate::schedule::{SimtFactors, SimtTiles};

/// A body of more operations has enough in flight with one element for each work-item. A guess.
const MOST_TILED_SIZE: usize = 600;
/// The most operations that a tile may make of a body. A guess.
const TILE_BUDGET: usize = 4000;
/// Where its accesses cannot merge, a work-item has a vector's worth in flight, within these bounds. They are guesses.
const LEAST_UNALIGNED_UNROLL: u32 = 2;
const MOST_UNALIGNED_UNROLL: u32 = 8;
/// The side of the largest square that a work-item transposes. A guess.
const MOST_TRANSPOSED_SIDE: u32 = 8;
/// Loads gain more from long runs than stores do, which get this many wide accesses in a row. Timed with `transpose`.
const TRANSPOSED_STORE_RUN: u32 = 4;
/// The lanes along the stores and along the loads of an unaligned transpose, and a work-item's side. They are guesses.
const UNALIGNED_STORE_LANES: u32 = 8;
const UNALIGNED_LOAD_LANES: u32 = 4;
const UNALIGNED_TRANSPOSED_SIDE: u32 = 4;
/// The accumulators in each column of a register tile. A guess.
const TILE_ACCUMULATORS: u32 = 8;
/// A loop that is unrolled by the driver is taken to be this many times its size. A guess.
const DRIVER_UNROLL: usize = 8;
/// The rows of a stencil's tile. One that is a single element wide has twice as many. Timed with `blur` and `heat`.
const STENCIL_ROWS: u32 = 4;
/// The samples above each other that one work-item takes. A guess.
const SAMPLED_ROWS: u32 = 4;
/// A warp that covers a patch is this wide. Timed with `mandelbrot` and `raycast`.
const PATCH_WIDTH: u32 = 8;
/// A narrower warp lies in a row. A guess.
const LEAST_PATCH_WARP: u32 = 32;
/// The patches along each axis that a warp has in flight when it gathers. Timed with `turn`.
const PATCH_UNROLL: u32 = 2;
/// The elements in flight when a loop slides a window. Timed with `fir`.
const SLIDING_UNROLL: u32 = 4;
/// The warps of a group if the elements are few and have loops. A guess.
const FEW_ELEMENTS_WARPS: u32 = 2;
/// A longer vector has elements of less than a word, which take an operation each to unpack.
const MOST_WORD_VECTOR: u32 = 4;
/// The strip of a private row, if the elements are few. Timed with `iir_blur`.
const FEW_ROWS_STRIP: u32 = 32;
/// The same if they fill the device, so that registers are scarce. A guess.
const MANY_ROWS_STRIP: u32 = 8;

/// How much of the device a tiling must fill, since it leaves fewer work-items than one element each. A guess.
#[derive(Clone, Copy)]
enum LeastLoad {
    Any,
    Quarter,
    Half,
}

/// A shape of tile, for both alignments.
struct Tiling {
    rule: &'static str,
    reason: &'static str,
    aligned: SimtTiles,
    unaligned: SimtTiles,
    least_load: LeastLoad,
}

impl Gpu<'_> {
    /// One element for each work-item. The last of these takes every call.
    pub(super) fn single_elements(&self) -> Vec<Candidate> {
        let problem = self.problem;
        let tiles = self.single_element_tiles();
        if problem.last_long_axis().is_none() {
            return vec![self.candidate("single", tiles, "there are few elements")];
        }
        if problem.structure.has_private && problem.structure.accesses.iter().any(is_hot) {
            return self.private_rows(tiles);
        }
        let mut candidates = Vec::new();
        if problem.structure.has_loop {
            let small_groups = SimtTiles { group: self.group.min(FEW_ELEMENTS_WARPS * self.warp), ..tiles.clone() };
            let few = self.candidate("few elements", small_groups, "smaller groups reach more compute units");
            candidates.push(few.when(problem.elements().lt(problem.machine.full_load() / 2)));
        }
        let reason = "the elements are few, or each takes long";
        candidates.push(self.candidate("one element each", tiles, reason).also_for_huge_arrays());
        candidates
    }

    /// Elements that each walk along rows of their own. The fewer they are, the more loads each needs in flight.
    fn private_rows(&self, tiles: SimtTiles) -> Vec<Candidate> {
        let problem = self.problem;
        let few = SimtTiles { group: self.warp, strip: FEW_ROWS_STRIP, ..tiles.clone() };
        let few =
            (self.candidate("few private rows", few, "long strips hide the wait for memory, as few warps cannot"))
                .when(problem.elements().lt(problem.machine.full_load() / 2));
        let many = SimtTiles { strip: MANY_ROWS_STRIP, ..tiles };
        let many = self.candidate("private rows", many, "each element walks along its rows a strip at a time");
        let mut candidates = Vec::new();
        for candidate in [few, many.also_for_huge_arrays()] {
            if problem.structure.accesses.iter().any(|access| problem.walks_row(access)) {
                candidates.push(candidate.aligned());
            }
            candidates.push(candidate);
        }
        candidates
    }

    pub(super) fn single_element_tiles(&self) -> SimtTiles {
        let mut tiles = self.plain();
        let Some(axis) = self.problem.last_long_axis() else { return SimtTiles { group: self.warp, ..tiles } };
        if let Some(before) = self.patch_axis(axis) {
            tiles.axes[axis].lanes = PATCH_WIDTH;
            tiles.axes[before].lanes = self.warp / PATCH_WIDTH;
        }
        tiles
    }

    /// The second axis of a patch, if a warp should cover one rather than a row. The elements of a patch are the most
    /// alike in what they gather and in how long they run.
    fn patch_axis(&self, axis: usize) -> Option<usize> {
        let problem = self.problem;
        if self.warp < LEAST_PATCH_WARP {
            None
        } else if problem.structure.diverges {
            problem.long_axes().nth(1)
        } else {
            problem.gathering_axis(axis)
        }
    }

    /// Several elements for each work-item, if the body is light enough to gain by that.
    pub(super) fn element_tiles(&self) -> Vec<Candidate> {
        let problem = self.problem;
        let structure = problem.structure;
        let Some(axis) = problem.last_long_axis() else { return Vec::new() };
        let index = problem.index(axis);
        let is_heavy = structure.diverges || structure.has_private || problem.facts.size > MOST_TILED_SIZE;
        if is_heavy || problem.loads().any(|access| is_hot(access) && jumps_along(access, index)) {
            return Vec::new();
        }
        let is_region = problem.spec.stage().sink.is_region();
        // No access to a column or a diagonal is wide.
        if is_region && structure.accesses.iter().any(|access| access.load.is_none() && jumps_along(access, index)) {
            return Vec::new();
        }
        let mut tiling = if let Some(other) = problem.crossing_axis(axis) {
            self.transposed_tiling(axis, other)
        } else if let Some(other) = problem.sharing_axis(axis) {
            self.register_tiling(axis, other)
        } else if let Some(rows) = problem.stencil_axis(axis)
            && !structure.has_loop
        {
            self.stencil_tiling(axis, rows)
        } else if !structure.sampled.is_empty() {
            return Vec::from_iter(self.patch_axis(axis).map(|rows| self.columns_of_samples(axis, rows)));
        } else if let Some(rows) = problem.index_sharing_axis(axis) {
            self.index_sharing_tiling(axis, rows)
        } else if let Some(rows) = self.patch_axis(axis) {
            self.patch_tiling(axis, rows)
        } else {
            self.vector_tiling(axis)
        };
        // A small region is a step of a loop, and takes the time of its slowest work-item: a tile, and then a remainder.
        if is_region && matches!(tiling.least_load, LeastLoad::Any) {
            tiling.least_load = LeastLoad::Quarter;
        }
        // A window that a loop slides is aligned only now and then.
        if structure.has_loop && problem.loads().any(|access| is_hot(access) && access.slides_along(index)) {
            tiling.unaligned.axes[axis].unroll = SLIDING_UNROLL;
            tiling.aligned = tiling.unaligned.clone();
        }
        let candidate = self.filling(tiling.rule, tiling.aligned, tiling.reason, tiling.least_load);
        let candidates = self.both_alignments(candidate.also_for_huge_arrays(), tiling.unaligned);
        candidates.into_iter().map(|candidate| self.where_tile_fits(candidate)).collect()
    }

    /// A candidate for the calls that fill enough of the device.
    fn filling(&self, rule: &'static str, tiles: SimtTiles, reason: &str, least_load: LeastLoad) -> Candidate {
        let full = self.problem.machine.full_load() * tiles.tile();
        let least_elements = match least_load {
            LeastLoad::Any => 0,
            LeastLoad::Quarter => full / 4,
            LeastLoad::Half => full / 2,
        };
        self.candidate(rule, tiles, reason).when(self.problem.elements().ge(least_elements))
    }

    fn where_tile_fits(&self, mut candidate: Candidate) -> Candidate {
        for (axis, factors) in candidate.schedule.axis_factors().into_iter().enumerate() {
            // Unrolled vectors lie all lanes apart.
            let reach = if factors.unroll > 1 { factors.span() } else { factors.vector };
            if reach > 1 {
                candidate = candidate.when(self.problem.extent(axis).ge(reach));
            }
        }
        candidate
    }

    /// The most operations that a tile may make of a body whose short axes after `axis` are unrolled already.
    fn tile_budget(&self, axis: usize) -> usize {
        TILE_BUDGET / instances_of(&self.problem.short_axes_after(axis)) as usize
    }

    /// One wide access along `axis`. The other tilings start from this.
    fn vector_tiling(&self, axis: usize) -> Tiling {
        let problem = self.problem;
        let mut aligned = self.plain();
        for short in problem.short_axes_after(axis) {
            aligned.axes[short.axis].unroll = short.length;
        }
        let mut unaligned = aligned.clone();
        let vector = problem.unroll_within(self.vector, self.tile_budget(axis));
        aligned.axes[axis].vector = vector;
        let unroll = vector.clamp(LEAST_UNALIGNED_UNROLL, MOST_UNALIGNED_UNROLL);
        unaligned.axes[axis] = SimtFactors { vector: 1, lanes: self.warp, unroll };
        let least_load = if problem.structure.has_loop { LeastLoad::Half } else { LeastLoad::Any };
        Tiling { rule: "vectors", reason: "each access is as wide as it can be", aligned, unaligned, least_load }
    }

    /// The same under another name, for a tiling that goes on to a second axis.
    fn two_axis_tiling(&self, axis: usize, rule: &'static str, reason: &'static str) -> Tiling {
        Tiling { rule, reason, least_load: LeastLoad::Quarter, ..self.vector_tiling(axis) }
    }

    /// Loads are contiguous along `other`, and stores along `axis`.
    fn transposed_tiling(&self, axis: usize, other: usize) -> Tiling {
        let mut tiling = self.two_axis_tiling(axis, "transposed tiles", "squares are transposed in registers");
        let side = tiling.aligned.axes[axis].vector.min(MOST_TRANSPOSED_SIDE);
        let lanes = (self.vector / side * TRANSPOSED_STORE_RUN).min(self.group);
        tiling.aligned.axes[axis] = SimtFactors { vector: side, lanes, unroll: 1 };
        tiling.aligned.axes[other] = SimtFactors { vector: side, lanes: self.group / lanes, unroll: 1 };

        let scalars = |lanes| SimtFactors { vector: 1, lanes, unroll: UNALIGNED_TRANSPOSED_SIDE };
        let lanes = self.warp.min(UNALIGNED_STORE_LANES);
        tiling.unaligned.axes[axis] = scalars(lanes);
        tiling.unaligned.axes[other] = scalars((self.group / lanes).min(UNALIGNED_LOAD_LANES));
        tiling
    }

    /// The rows of a tile, along `other`, share what a loop loads.
    fn register_tiling(&self, axis: usize, other: usize) -> Tiling {
        let mut tiling = self.two_axis_tiling(axis, "register tiles", "a register tile reuses loads");
        let budget = self.tile_budget(axis) / DRIVER_UNROLL / tiling.aligned.axes[axis].vector as usize;
        let rows = self.problem.unroll_within(TILE_ACCUMULATORS / self.problem.accumulators(), budget);
        tiling.aligned.axes[other].vector = rows;
        tiling.unaligned.axes[other].vector = rows;
        tiling
    }

    fn stencil_tiling(&self, axis: usize, rows: usize) -> Tiling {
        let mut tiling = self.two_axis_tiling(axis, "stencil tiles", "neighbouring elements share loads");
        let budget = self.tile_budget(axis) / tiling.aligned.axes[axis].vector as usize;
        let height = self.problem.unroll_within(STENCIL_ROWS, budget);
        tiling.aligned.axes[rows].vector = height;
        tiling.unaligned.axes[rows].vector = 2 * height;
        tiling.unaligned.axes[axis] = SimtFactors::ONE;
        // Arithmetic bounds a body that is too long for a second row. It is shared down a column, seldom along a row.
        if height == 1 && self.vector > MOST_WORD_VECTOR {
            tiling.unaligned.axes[rows].vector = tiling.aligned.axes[axis].vector.max(2);
            tiling.aligned = tiling.unaligned.clone();
        }
        tiling
    }

    fn index_sharing_tiling(&self, axis: usize, rows: usize) -> Tiling {
        Tiling {
            rule: "rows that share indices",
            reason: "rows share the work on uneven indices along them",
            ..self.stencil_tiling(axis, rows)
        }
    }

    /// Gathers are never wide, so this needs no alignment.
    fn patch_tiling(&self, axis: usize, rows: usize) -> Tiling {
        let mut tiles = self.single_element_tiles();
        tiles.axes[axis].unroll = PATCH_UNROLL;
        tiles.axes[rows].unroll = PATCH_UNROLL;
        let reason = "a square of elements gathers from near one place";
        Tiling { rule: "squares", reason, aligned: tiles.clone(), unaligned: tiles, least_load: LeastLoad::Quarter }
    }

    fn columns_of_samples(&self, axis: usize, rows: usize) -> Candidate {
        let mut tiles = self.vector_tiling(axis).unaligned;
        tiles.axes[axis].unroll = 1;
        tiles.axes[rows].vector = self.problem.unroll_within(SAMPLED_ROWS, UNROLL_BUDGET);
        let reason = "samples above each other share the work on their other coordinates";
        self.filling("columns of samples", tiles, reason, LeastLoad::Quarter)
    }
}
