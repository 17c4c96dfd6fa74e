//! Schedules whose lanes lie along the inner ranges. The longer a range is, the more work-items share it: a few lanes,
//! a warp, a group, or the whole device.

use super::{Gpu, UNROLL_BUDGET, VECTOR_BUDGET};
use crate::Prim;
use crate::analysis::{Inner, Stride};
use crate::host_ir::Expr;
use crate::schedule::candidate::Candidate;
use crate::schedule::{LaneOrder, SimtFactors, SimtInner, SimtTiles};

/// The vectors that a lane has in flight along a long range. Timed with `dot` and `long_rows`.
const UNROLL: u32 = 4;
/// Where a lane's accesses cannot merge, it has half of its elements in flight, within these bounds. They are guesses.
const LEAST_UNALIGNED_UNROLL: u32 = 2;
const MOST_UNALIGNED_UNROLL: u32 = 8;
/// The elements of one warp, if they share what their loop loads, and the budget for that. They are guesses.
const JAMMED_ROWS: u32 = 4;
const JAMMED_BUDGET: usize = 200;
/// Ranges are split among groups if there are fewer elements than this for each compute unit. A guess.
const FEW_ELEMENTS_PER_CORE: u32 = 2;
/// From this many of a group's steps on, a range pays for the kernel that combines its parts. A guess.
const LEAST_SPLIT_STEPS: u32 = 32;
/// A group takes a range from this many steps on, if there are several operations or a scan. They are guesses.
const LEAST_GROUP_STEPS_WITH_PASSES: u32 = 2;
const LEAST_GROUP_STEPS_WITH_SCAN: u32 = 8;
/// Each lane should have at least this many elements, or else a vector. A guess.
const LEAST_ELEMENTS_PER_LANE: u32 = 2;
/// The lanes that share a short range, and their vectors in flight. They are guesses.
const FEW_LANES: u32 = 4;
const FEW_LANES_UNROLL: u32 = 2;
/// The lanes that share a short range whose length comes from data. A guess.
const FEW_RAGGED_LANES: u32 = 8;
/// The successive groups' work that one group does, to keep what they gather in its cache. Timed with `spmv`.
const RUN_ITERATIONS: u32 = 8;
/// That leaves fewer groups, so it takes this many elements for each work-item of a full device. A guess.
const LEAST_RUN_LOADS: u32 = 4;
/// A body of up to this many operations is taken to need so few registers that the largest group can run it. A guess.
const MOST_LARGE_GROUP_SIZE: usize = 40;
/// One large group takes a whole `reduce` of up to this many steps. Timed with a small `dot`.
const MOST_LARGE_GROUP_STEPS: u32 = 16;
/// The elements of a row that a lane holds in registers. Timed with `softmax`.
const MOST_HELD_ELEMENTS: u32 = 32;
/// The most operations that this may make of a body. A guess.
const HELD_BUDGET: usize = 2400;
/// A shorter row is left to one work-item. A guess.
const LEAST_HELD_LENGTH: u32 = 4;

/// One way to hold rows in registers.
#[derive(Clone, Copy)]
struct Holding {
    /// The work-items that share a row.
    lanes: u32,
    /// The vectors that each has of a row.
    vectors: u32,
    /// The rows that they have at once.
    rows: u32,
}

/// For short rows, each way holding four times as much as the one before. Timed with `short_rows`.
const SHORT_HOLDINGS: [Holding; 3] = [
    Holding { lanes: 2, vectors: 1, rows: 4 },
    Holding { lanes: 8, vectors: 1, rows: 4 },
    Holding { lanes: 8, vectors: 4, rows: 1 },
];

/// For longer rows. Those are worth holding only if several operations read them. Timed with `softmax`.
fn long_holdings(warp: u32, group: u32) -> [Holding; 4] {
    [
        Holding { lanes: warp, vectors: 2, rows: 1 },
        Holding { lanes: warp, vectors: 8, rows: 1 },
        Holding { lanes: 4 * warp, vectors: 8, rows: 1 },
        Holding { lanes: group, vectors: 8, rows: 1 },
    ]
}

/// What the schedules for rows follow from.
struct Rows<'a> {
    gpu: &'a Gpu<'a>,
    length: &'a Expr,
    /// The vector along the ranges.
    vector: u32,
    /// Whether a range's length comes from data.
    is_ragged: bool,
    has_scan: bool,
    /// Whether several operations go through a row, as in a softmax.
    has_passes: bool,
    /// An axis whose elements share what their loop loads.
    jammed_axis: Option<usize>,
}

impl Gpu<'_> {
    pub(super) fn rows(&self, length: &Expr) -> Vec<Candidate> {
        let problem = self.problem;
        let is_ragged = problem.outermost().any(|inner| inner.count.is_none());
        let may_jam = !is_ragged && !problem.structure.has_private;
        let rows = Rows {
            gpu: self,
            length,
            vector: self.inner_vector(),
            is_ragged,
            has_scan: problem.outermost().any(Inner::is_scan),
            has_passes: problem.outermost().count() > 1,
            jammed_axis: problem.last_long_axis().filter(|&axis| may_jam && problem.is_shared_along(axis)),
        };
        let mut candidates = rows.in_registers();
        candidates.extend(rows.runs_of_short_ranges());
        candidates.extend(rows.one_large_group());
        candidates.extend(rows.split());
        candidates.extend(rows.a_group_each());
        candidates.extend(rows.a_warp_each());
        candidates.extend(rows.a_few_lanes_each());
        candidates
    }

    /// A whole vector if the ranges are plain and some access is contiguous along them.
    fn inner_vector(&self) -> u32 {
        let problem = self.problem;
        let is_plain = problem.outermost().all(|inner| inner.count.is_some() && inner.range == 0 && inner.is_leaf);
        let is_dense =
            |inner: &Inner<'_>| problem.structure.accesses.iter().any(|access| access.along(inner.index()).is_dense());
        if is_plain && problem.outermost().any(is_dense) {
            problem.unroll_within(self.vector, VECTOR_BUDGET)
        } else {
            1
        }
    }
}

impl Rows<'_> {
    /// So many lanes share each range, with up to `unroll` vectors in flight.
    fn shared_by(&self, lanes: u32, unroll: u32) -> SimtTiles {
        let Gpu { problem, warp, group, .. } = *self.gpu;
        let mut tiles = self.gpu.plain();
        let mut unroll = problem.unroll_within(unroll, UNROLL_BUDGET / self.vector as usize);
        // A scan takes whole steps, so a long one would be wasted on a short range.
        if self.has_scan && lanes < group {
            unroll = 1;
        }
        if let Some(axis) = self.jammed_axis
            && lanes == warp
        {
            tiles.axes[axis].vector = problem.unroll_within(JAMMED_ROWS, JAMMED_BUDGET);
            unroll = 1;
        }
        let factors = SimtFactors { vector: self.vector, lanes: lanes.min(group), unroll };
        SimtTiles { inner: SimtInner::shared(factors, LaneOrder::InnerFirst), ..tiles }
    }

    /// The same for calls that are not aligned. The lanes of an ordered operation keep their adjacent elements.
    fn unaligned(&self, tiles: &SimtTiles) -> SimtTiles {
        if self.gpu.problem.outermost().any(Inner::is_ordered) {
            return tiles.clone();
        }
        let wide = tiles.inner.factors();
        let unroll = (wide.tile() / 2).clamp(LEAST_UNALIGNED_UNROLL, MOST_UNALIGNED_UNROLL);
        SimtTiles { inner: tiles.inner.with_factors(SimtFactors { vector: 1, unroll, ..wide }), ..tiles.clone() }
    }

    /// The elements of a range that a group takes in one step, with no unrolling.
    fn group_step(&self) -> u32 {
        self.gpu.group * self.vector
    }

    /// When each of so many lanes has enough to do.
    fn occupies(&self, lanes: u32) -> Expr {
        self.length.ge(lanes * self.vector.max(LEAST_ELEMENTS_PER_LANE))
    }

    fn split(&self) -> Vec<Candidate> {
        let gpu = self.gpu;
        let cores = gpu.problem.machine.cores;
        let mut tiles = self.shared_by(gpu.group, UNROLL);
        tiles.inner = tiles.inner.split();
        let unaligned = self.unaligned(&tiles);
        let candidate = gpu
            .candidate("split", tiles, &format!("few long ranges are shared among compute_units = {cores}"))
            .when(gpu.problem.elements().lt(FEW_ELEMENTS_PER_CORE * cores))
            .when(self.length.ge(LEAST_SPLIT_STEPS * self.group_step()));
        gpu.both_alignments(candidate.also_for_huge_arrays(), unaligned)
    }

    fn a_group_each(&self) -> Vec<Candidate> {
        let gpu = self.gpu;
        let tiles = self.shared_by(gpu.group, if self.has_passes { 1 } else { UNROLL });
        // A group keeps its row in the cache between passes. With one pass it is needed only where a warp for each
        // element would leave half of the device idle.
        let pays = if self.has_passes {
            self.length.ge(LEAST_GROUP_STEPS_WITH_PASSES * self.group_step())
        } else {
            let least_steps = if self.has_scan { LEAST_GROUP_STEPS_WITH_SCAN } else { 1 };
            let is_few = gpu.problem.elements().lt(gpu.problem.machine.full_load() / gpu.warp / 2);
            self.length.ge(least_steps * self.group_step()).binary(Prim::And, is_few)
        };
        let unaligned = self.unaligned(&tiles);
        gpu.both_alignments(
            gpu.candidate("a group each", tiles, "a group shares each long range").when(pays),
            unaligned,
        )
    }

    fn a_warp_each(&self) -> Vec<Candidate> {
        let gpu = self.gpu;
        let tiles = self.shared_by(gpu.warp, UNROLL);
        let unaligned = self.unaligned(&tiles);
        let candidate = gpu.candidate("lanes each", tiles, "the lanes of a compute unit share each range");
        gpu.both_alignments(candidate.when(self.occupies(gpu.warp)).also_for_huge_arrays(), unaligned)
    }

    fn a_few_lanes_each(&self) -> Vec<Candidate> {
        let tiles = if self.is_ragged {
            self.shared_by(FEW_RAGGED_LANES, 1)
        } else {
            self.shared_by(FEW_LANES, FEW_LANES_UNROLL)
        };
        let unaligned = self.unaligned(&tiles);
        let candidate = self.gpu.candidate("a few lanes each", tiles, "a few lanes share each short range");
        self.gpu.both_alignments(candidate.when(self.occupies(FEW_LANES)), unaligned)
    }

    /// For many short ragged ranges that gather, as the rows of a sparse matrix do.
    fn runs_of_short_ranges(&self) -> Option<Candidate> {
        let problem = self.gpu.problem;
        let gathers =
            |inner: &Inner<'_>| problem.loads().any(|access| access.along(inner.index()) == Stride::Irregular);
        if !self.is_ragged || problem.rank() == 0 || !problem.outermost().any(gathers) {
            return None;
        }
        let mut tiles = SimtTiles { group_iterations: RUN_ITERATIONS, ..self.shared_by(FEW_LANES, 1) };
        if problem.facts.size <= MOST_LARGE_GROUP_SIZE {
            tiles.group = problem.machine.largest_group();
        }
        let reason = "neighbouring ranges gather from near one place, which a group's cache keeps";
        let candidate = (self.gpu.candidate("runs of short ranges", tiles, reason))
            .when(self.length.ge(FEW_LANES))
            .when(self.length.lt(LEAST_ELEMENTS_PER_LANE * self.gpu.warp))
            .when(problem.elements().ge(LEAST_RUN_LOADS * problem.machine.full_load()));
        Some(candidate)
    }

    /// For a whole `reduce` that is too long for the usual group, and too short for two kernels.
    fn one_large_group(&self) -> Option<Candidate> {
        let problem = self.gpu.problem;
        if problem.rank() > 0 || problem.facts.size > MOST_LARGE_GROUP_SIZE || self.has_scan {
            return None;
        }
        let group = problem.machine.largest_group();
        let factors = SimtFactors { lanes: group, ..self.shared_by(self.gpu.group, UNROLL).inner.factors() };
        let tiles =
            SimtTiles { inner: SimtInner::shared(factors, LaneOrder::InnerFirst), ..SimtTiles::plain(0, group) };
        let reason = "one group's loads are all in flight at once, and spare a second kernel";
        let candidate = (self.gpu.candidate("one large group", tiles, reason))
            .when(self.length.ge(UNROLL * self.group_step()))
            .when(self.length.lt(MOST_LARGE_GROUP_STEPS * group * self.vector));
        Some(if self.vector > 1 { candidate.aligned() } else { candidate })
    }

    /// Rows that the lanes' registers hold whole, so that they are loaded all at once, and only once for all passes.
    fn in_registers(&self) -> Vec<Candidate> {
        let Gpu { problem, warp, group, .. } = *self.gpu;
        let Some(axis) = problem.last_long_axis() else { return Vec::new() };
        let prefers_jamming = self.jammed_axis.is_some() && !self.has_passes;
        if self.vector == 1 || prefers_jamming || problem.structure.has_private {
            return Vec::new();
        }
        let mut holdings = SHORT_HOLDINGS.to_vec();
        if self.has_passes {
            holdings.extend(long_holdings(warp, group));
        }
        let most_vectors = (problem.unroll_within(MOST_HELD_ELEMENTS, HELD_BUDGET) / self.vector).max(1);
        let mut longest_held = 0;
        let mut candidates = Vec::new();
        for holding in holdings {
            let lanes = holding.lanes.min(group);
            let factors = SimtFactors { vector: self.vector, lanes, unroll: holding.vectors.min(most_vectors) };
            if factors.span() <= longest_held {
                continue;
            }
            let mut tiles = self.gpu.plain();
            let rows = problem.unroll_within(holding.rows, UNROLL_BUDGET / self.vector as usize);
            tiles.axes[axis] = SimtFactors { vector: 1, lanes: group / lanes, unroll: rows };
            tiles.inner = SimtInner::InRegisters { factors, order: LaneOrder::InnerFirst };
            let scalars = SimtFactors { vector: 1, lanes, unroll: factors.tile() };
            let unaligned = SimtTiles { inner: tiles.inner.with_factors(scalars), ..tiles.clone() };
            let candidate = (self.gpu.candidate("rows in registers", tiles, "the lanes hold a whole row in registers"))
                .named(format!("rows up to {}", factors.span()))
                .when(self.length.lt(factors.span() + 1))
                .when(self.length.ge(LEAST_HELD_LENGTH.max(longest_held + 1)));
            candidates.extend(self.gpu.both_alignments(candidate, unaligned));
            longest_held = factors.span();
        }
        candidates
    }
}
