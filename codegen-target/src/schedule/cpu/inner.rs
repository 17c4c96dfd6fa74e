//! Schedules with vectors along the inner ranges, as for a dot product or the sums of rows.

use super::Cpu;
use crate::host_ir::Expr;
use crate::schedule::candidate::Candidate;
use crate::schedule::{Nesting, SimdFactors, SimdInner, SimdTiles};

/// With fewer elements than this for each core, their ranges are shared out too. A guess.
const FEW_ELEMENTS_PER_CORE: u32 = 2;
/// A range is worth waking other threads for from this length on. A guess.
const LEAST_SPLIT_LENGTH: u32 = 1 << 16;
/// The same in a loop, whose threads are awake and have their parts of its arrays in their caches.
const LEAST_REPEATED_SPLIT_LENGTH: u32 = 1 << 13;
/// A range of this many vectors pays for an unrolled loop. A guess.
const VECTORS_IN_LONG_RANGE: u32 = 16;
/// Independent accumulators hide the latency of an addition. Timed with `dot` and `long_rows`.
const LONG_RANGE_UNROLL: u32 = 4;
/// The most operations that this may make of a body. A guess.
const LONG_RANGE_BUDGET: usize = 240;
/// A shorter range is not worth a vector. A guess.
const LEAST_SHORT_LENGTH: u32 = 8;
/// A float sum of up to this many vectors is one block of a blocked summation.
const MOST_SHORT_STEPS: u32 = 256;
/// Short ranges are taken this many elements at once, so that the ends of their loops overlap. Timed with `short_rows`.
const SHORT_RANGE_ROWS: u32 = 4;
/// The most operations that this may make of a body. A guess.
const SHORT_RANGE_BUDGET: usize = 64;
/// With a larger body, short ranges in huge arrays gain too little to be worth a variant. A guess.
const MOST_HUGE_SHORT_SIZE: usize = 12;
/// Where chained ranges are shorter than this on average, combining the lanes of each costs more than a loop. A guess.
const LEAST_CHAINED_LENGTH: u32 = 2;
/// Most short ranges then take one step, and so no mispredicted branch. Timed with `spmv`.
const CHAINED_UNROLL: u32 = 2;
/// The elements of the last two axes that share the loads of one loop (unroll-and-jam). Their 8 accumulators take half
/// of the registers of AVX2.
const JAMMED_ELEMENTS: [u32; 2] = [4, 2];
/// The largest body that is jammed. A guess.
const MOST_JAMMED_SIZE: usize = 100;

const REASON: &str = "the inner range is contiguous";

impl Cpu<'_> {
    /// The same tiles for elements that are too few to fill the cores.
    pub(super) fn split_ranges(&self, tiles: SimdTiles) -> Option<Candidate> {
        let problem = self.problem;
        let length = problem.inner_length(Nesting::Outermost)?;
        let cores = problem.machine.cores;
        let reason = format!("few long ranges are shared among compute_units = {cores}");
        let candidate = Candidate::new("split", SimdTiles { inner: tiles.inner.split()?, ..tiles }, reason)
            .when(problem.elements().lt(FEW_ELEMENTS_PER_CORE * cores.max(2)))
            .when(length.ge(if problem.spec.is_repeated { LEAST_REPEATED_SPLIT_LENGTH } else { LEAST_SPLIT_LENGTH }));
        Some(candidate.also_for_huge_arrays())
    }

    /// For ranges that follow each other through a list, and are short on average.
    pub(super) fn chained_ranges(&self) -> Option<Candidate> {
        let problem = self.problem;
        let list = problem.walked_list(problem.only_outermost().filter(|_| problem.has_chained_ranges())?)?;
        let mean_length = list.div(problem.elements().max(1u32));
        let factors = SimdFactors { vector: self.width, unroll: CHAINED_UNROLL };
        let tiles = SimdTiles { inner: SimdInner::Chained { factors }, ..self.plain() };
        let reason = self.because("the ranges follow each other, so whole vectors run across their ends");
        let candidate = Candidate::new("chained ranges", tiles, reason)
            .when(mean_length.ge(LEAST_CHAINED_LENGTH))
            .when(mean_length.lt(VECTORS_IN_LONG_RANGE * self.width));
        (self.width > 1).then_some(candidate)
    }

    pub(super) fn long_ranges(&self, nesting: Nesting) -> Candidate {
        if self.walks_neighbours(nesting) {
            let tiles = SimdTiles { inner: self.one_inner_vector(nesting, false), ..self.plain() };
            return Candidate::new("neighbours", tiles, self.because("each range of neighbours is contiguous"));
        }
        let candidate = Candidate::new("long ranges", self.long_range_tiles(nesting), self.because(REASON));
        match self.repeated_length(nesting) {
            Some(length) => candidate.when(length.ge(VECTORS_IN_LONG_RANGE * self.width)),
            None => candidate,
        }
    }

    pub(super) fn long_range_tiles(&self, nesting: Nesting) -> SimdTiles {
        let mut tiles = self.plain();
        let jammed_axes = self.jam(&mut tiles);
        // The accumulators of jammed elements are independent already.
        let most_unroll = match jammed_axes {
            0 => LONG_RANGE_UNROLL,
            1 => LONG_RANGE_UNROLL / 2,
            _ => 1,
        };
        let factors =
            SimdFactors { vector: self.width, unroll: self.problem.unroll_within(most_unroll, LONG_RANGE_BUDGET) };
        SimdTiles { inner: SimdInner::Vectors { factors, nesting, most_steps: None }, ..tiles }
    }

    /// For a map that totals columns, and so takes one row at a time.
    pub(super) fn rows_with_totals(&self) -> Candidate {
        let tiles = SimdTiles { inner: self.long_range_tiles(Nesting::Outermost).inner, ..self.plain() };
        let reason = self.because("the totals of the columns stay in the cache from row to row");
        Candidate::new("rows with totals", tiles, reason).also_for_huge_arrays()
    }

    pub(super) fn short_ranges(&self, nesting: Nesting) -> Option<Candidate> {
        let problem = self.problem;
        let length = self.repeated_length(nesting)?;
        let mut tiles = self.plain();
        let jammed_axes = self.jam(&mut tiles);
        if let Some(axis) = problem.last_long_axis()
            && jammed_axes == 0
            && self.may_jam()
        {
            tiles.axes[axis].factors.unroll = problem.unroll_within(SHORT_RANGE_ROWS, SHORT_RANGE_BUDGET);
        }
        tiles.inner = self.one_inner_vector(nesting, true);
        let mut candidate =
            Candidate::new("short ranges", tiles, self.because(REASON)).when(length.ge(LEAST_SHORT_LENGTH));
        // A window of 3 by 3 is long enough as a whole, but vectors lie along its rows.
        for inner in problem.inner_operations(nesting).filter(|inner| inner.range > 0) {
            if let Some(row) = problem.vectorized_length(inner) {
                candidate = candidate.when(row.ge(LEAST_SHORT_LENGTH));
            }
        }
        Some(Candidate { suits_huge_arrays: problem.facts.size <= MOST_HUGE_SHORT_SIZE, ..candidate })
    }

    /// One vector at a time. With `is_short`, ranges whose lengths are known take only calls that keep them short.
    pub(super) fn one_inner_vector(&self, nesting: Nesting, is_short: bool) -> SimdInner {
        let is_known = self.problem.inner_operations(nesting).all(|inner| inner.count.is_some());
        let most_steps = (is_short && is_known).then_some(MOST_SHORT_STEPS);
        SimdInner::Vectors { factors: SimdFactors { vector: self.width, unroll: 1 }, nesting, most_steps }
    }

    /// The length of the ranges, if they run often enough that short ones deserve code of their own.
    fn repeated_length(&self, nesting: Nesting) -> Option<Expr> {
        let runs_once = nesting == Nesting::Outermost && self.problem.rank() == 0;
        if runs_once || self.walks_neighbours(nesting) { None } else { self.problem.inner_length(nesting) }
    }

    /// Whether the ranges are stretches of a list that the elements do not share out, as the particles of nearby cells
    /// are. The sizes of a call then say nothing of their lengths.
    fn walks_neighbours(&self, nesting: Nesting) -> bool {
        let problem = self.problem;
        let mut ragged = problem.inner_operations(nesting).filter(|inner| problem.vectorized_length(inner).is_none());
        problem.structure.diverges
            && ragged.any(|inner| {
                let is_outermost = inner.is_top && inner.range == 0;
                problem.walked_list(inner).is_some_and(|len| !is_outermost || *len == problem.elements())
            })
    }

    /// Whether several elements can go through their loops together.
    fn may_jam(&self) -> bool {
        !self.problem.structure.has_private && !self.problem.structure.diverges
    }

    /// Unrolls the axes whose elements share what the loop loads, and gives their number.
    fn jam(&self, tiles: &mut SimdTiles) -> usize {
        let problem = self.problem;
        if !self.may_jam() || problem.facts.size > MOST_JAMMED_SIZE {
            return 0;
        }
        let sharing = problem.long_axes().filter(|&axis| problem.is_shared_along(axis));
        let mut jammed_axes = 0;
        for (axis, elements) in sharing.zip(JAMMED_ELEMENTS) {
            tiles.axes[axis].factors.unroll = (elements / problem.accumulators()).max(1);
            jammed_axes += 1;
        }
        jammed_axes
    }
}
