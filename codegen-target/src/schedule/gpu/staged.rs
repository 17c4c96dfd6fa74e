//! Tiles of a matrix product, or of any reduction whose loads are reused along both of the last two axes.
//!
//! A group is a square of work-items, and each has a square of elements in its registers. For a few steps of the range
//! at a time, the group copies a panel of each operand into local memory, from where all its work-items read it. Larger
//! squares load less for each operation, and smaller ones make more groups, so a call takes the largest that still
//! gives every compute unit a group.

use super::Gpu;
use crate::ScalarType;
use crate::schedule::candidate::Candidate;
use crate::schedule::{SimtFactors, SimtInner, SimtTiles};

/// The side of a work-item's largest square. Timed with `matmul`.
const LARGE_SIDE: u32 = 8;
/// The sides for smaller products. They are guesses.
const MEDIUM_SIDE: u32 = 4;
const SMALL_SIDE: u32 = 2;
/// The adjacent elements that a work-item reads from a panel at once: 16 bytes of floats.
const MOST_VECTOR: u32 = 4;
/// A group of fewer than 4 x 4 work-items shares too little. A guess.
const LEAST_GROUP: u32 = 16;
/// The registers for a work-item's accumulators: those of the largest square of floats.
const MOST_ACCUMULATOR_WORDS: u32 = LARGE_SIDE * LARGE_SIDE;
/// The most operations that a square may make of a body. A guess.
const TILE_BUDGET: usize = 2000;
/// The steps between two barriers. Half as many are staged if local memory is short. Timed with `matmul`.
const STEPS: u32 = 16;
/// What lowering adds to a panel's rows against bank conflicts, in elements.
const PANEL_PADDING: u32 = 4;
/// Each panel is kept twice, so that one is filled while the other is read.
const PANEL_COPIES: u64 = 2;
/// If the smallest squares cannot fill the device, a range is split from this length on. A guess.
const LEAST_SPLIT_LENGTH: u32 = 1024;

impl Gpu<'_> {
    pub(super) fn staged_tiles(&self) -> Vec<Candidate> {
        let problem = self.problem;
        let has_local_memory = problem.machine.target.has_dedicated_local_mem();
        if problem.structure.reused.is_empty() || !has_local_memory || self.group < LEAST_GROUP {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        for side in [LARGE_SIDE, MEDIUM_SIDE] {
            let elements = side * side;
            let words = elements * problem.accumulators() * self.words_in_element();
            if words <= MOST_ACCUMULATOR_WORDS && elements as usize * problem.facts.size <= TILE_BUDGET {
                if side == LARGE_SIDE {
                    candidates.extend(self.narrow_tiles());
                }
                let mut candidate = self.squares(side).when(problem.elements().ge(self.filling_elements(side)));
                candidate.suits_huge_arrays = side == MEDIUM_SIDE;
                candidates.extend(self.both_alignments(candidate, self.square_tiles(side)));
            }
        }
        let small = self.squares(SMALL_SIDE);
        let mut split_tiles = self.square_tiles(SMALL_SIDE);
        split_tiles.inner = split_tiles.inner.split();
        let split =
            Candidate { guards: small.guards.clone(), ..Candidate::new("split tiles", split_tiles, &small.reason) }
                .when(problem.elements().lt(self.filling_elements(SMALL_SIDE)))
                .when(problem.structure.longest_range().ge(LEAST_SPLIT_LENGTH));
        candidates.extend([split, small]);
        candidates
    }

    /// Half of the largest square, for columns that would leave a quarter of those squares empty. With 64 columns it is
    /// 1.8 times as fast on an H200.
    fn narrow_tiles(&self) -> Vec<Candidate> {
        let problem = self.problem;
        let (rows, columns) = (problem.rank() - 2, problem.rank() - 1);
        let (height, width) = (LARGE_SIDE * self.group_side(), MEDIUM_SIDE * self.group_side());
        let mut tiles = self.square_tiles(LARGE_SIDE);
        tiles.axes[columns] = self.square_tiles(MEDIUM_SIDE).axes[columns];

        let covered = |span: u32| problem.extent(columns).div_ceil(span).times(span);
        let reason = format!("tiles of {height} x {width} leave fewer columns empty than squares");
        let candidate = self
            .candidate("staged tiles", tiles.clone(), &reason)
            .named(format!("tiles of {height} by {width}"))
            .when(problem.extent(rows).ge(height))
            .when(problem.extent(columns).ge(height / 2))
            .when(covered(height).times(3u32).ge(covered(width).times(4u32)))
            .when(problem.structure.longest_range().ge(self.steps(LARGE_SIDE)))
            .when(problem.elements().ge(self.filling_elements(LARGE_SIDE)));
        self.both_alignments(candidate, tiles).into_iter().collect()
    }

    fn words_in_element(&self) -> u32 {
        let word_bytes = ScalarType::F32.bytes();
        self.problem.structure.widest.map_or(1, |widest| widest.bytes().div_ceil(word_bytes) as u32)
    }

    /// The work-items along each side of a group.
    fn group_side(&self) -> u32 {
        1 << (self.group.ilog2() / 2)
    }

    /// The elements that give every compute unit a group.
    fn filling_elements(&self, side: u32) -> u32 {
        (side * self.group_side()).pow(2) * self.problem.machine.cores
    }

    fn steps(&self, side: u32) -> u32 {
        let row_words = (side * self.group_side() + PANEL_PADDING) * self.words_in_element();
        let panels = self.problem.structure.reused.len() as u64 * PANEL_COPIES;
        let bytes = panels * u64::from(STEPS * row_words) * ScalarType::F32.bytes() as u64;
        if bytes <= self.problem.machine.target.local_mem_bytes() { STEPS } else { STEPS / 2 }
    }

    fn square_tiles(&self, side: u32) -> SimtTiles {
        let rank = self.problem.rank();
        let lanes = self.group_side();
        let vector = side.min(MOST_VECTOR);
        let mut tiles = SimtTiles::plain(rank, lanes * lanes);
        tiles.axes[rank - 2..].fill(SimtFactors { vector, lanes, unroll: side / vector });
        tiles.inner = SimtInner::Staged { steps: self.steps(side), split: false };
        tiles
    }

    /// For the shapes that fill at least half of each side of a group's square.
    fn squares(&self, side: u32) -> Candidate {
        let problem = self.problem;
        let span = side * self.group_side();
        let local_bytes = problem.machine.target.local_mem_bytes();
        let reason = format!("tiles of {span} x {span} share loads in local_mem_bytes = {local_bytes}");
        let shorter_axis = problem.extent(problem.rank() - 2).min(problem.extent(problem.rank() - 1));
        self.candidate("staged tiles", self.square_tiles(side), &reason)
            .named(format!("tiles of {span}"))
            .when(shorter_axis.ge(span / 2))
            .when(problem.structure.longest_range().ge(self.steps(side)))
    }
}
