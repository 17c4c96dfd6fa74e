//! Schedules in which work-items keep a whole row between its stages: in local memory, or as the totals of its columns.

use super::Gpu;
use crate::host_ir::Expr;
use crate::machine::{Machine, floor_power_of_two};
use crate::schedule::candidate::Candidate;
use crate::schedule::{LaneOrder, SimtFactors, SimtInner, SimtTiles};

/// A shorter row leaves most of a warp idle.
pub(crate) const LEAST_LOCAL_ROW: u32 = 16;
/// The elements of a row in local memory that a work-item has while the row is short, and at the most.
const USUAL_LOCAL_ELEMENTS: u32 = 4;
const MOST_LOCAL_ELEMENTS: u32 = 16;
/// One part in this many of local memory is left for the totals that work-items exchange.
const RESERVED_SHARE: u32 = 16;
/// The columns whose totals a work-item has while the row is short, and at the most. Timed with a layer normalization.
const USUAL_COLUMNS: u32 = 8;
const MOST_COLUMNS: u32 = 16;

/// The longest row that a group keeps in local memory, if it has this many bytes for each element.
pub(crate) fn longest_local_row(machine: &Machine<'_>, bytes: u32) -> u32 {
    let room = machine.local_bytes() - machine.local_bytes() / RESERVED_SHARE;
    floor_power_of_two(room / bytes).min(MOST_LOCAL_ELEMENTS * machine.largest_group())
}

/// Powers of two from `least` to `most`.
fn doublings(least: u32, most: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(least), |span| Some(2 * span)).take_while(move |&span| span <= most)
}

impl Gpu<'_> {
    /// For a body that keeps arrays. Each length of rows has a variant, since local memory has a constant size.
    pub(super) fn rows_in_local_memory(&self) -> Vec<Candidate> {
        let problem = self.problem;
        if !problem.structure.has_private || problem.operations_along_row().is_none() {
            return Vec::new();
        }
        let counts = problem.structure.inner.iter().filter_map(|inner| inner.count.clone());
        let length = counts.reduce(|longest, count| if longest == count { longest } else { longest.max(count) });
        let length: Expr = length.expect("there is an operation");
        let bytes = problem.structure.narrowest.map_or(1, |scalar| scalar.bytes() as u32);
        let reason =
            format!("a group keeps each row in local_mem_bytes = {}", problem.machine.target.local_mem_bytes());

        let mut candidates = Vec::new();
        for span in doublings(self.warp, longest_local_row(problem.machine, bytes)) {
            let lanes = (span / USUAL_LOCAL_ELEMENTS).clamp(self.warp, self.group).max(span / MOST_LOCAL_ELEMENTS);
            let inner = SimtInner::InLocalMemory { factors: SimtFactors { vector: 1, lanes, unroll: span / lanes } };
            let tiles = SimtTiles { inner, ..SimtTiles::plain(problem.rank(), lanes) };
            let candidate = self.candidate("rows in local memory", tiles, &reason);
            candidates.push(candidate.named(format!("local rows up to {span}")).when(length.ge(LEAST_LOCAL_ROW)));
        }
        candidates
    }

    /// For a map that totals columns.
    pub(super) fn rows_with_totals(&self) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for span in doublings(self.warp * self.vector.min(USUAL_COLUMNS), MOST_COLUMNS * self.group) {
            let lanes = (span / USUAL_COLUMNS).clamp(self.warp, self.group);
            let tiles = |vector: u32| {
                let factors = SimtFactors { vector, lanes, unroll: span / lanes / vector };
                // A group of one row has the fewest work-items to wait for at each of its reductions.
                let group = if lanes > self.warp { lanes } else { self.group };
                SimtTiles {
                    inner: SimtInner::InRegisters { factors, order: LaneOrder::InnerFirst },
                    ..SimtTiles::plain(1, group)
                }
            };
            let reason = "the lanes hold a row, and the totals of its columns, in registers";
            let candidate = self.candidate("totals in registers", tiles(self.vector.min(span / lanes)), reason);
            let candidate = candidate.named(format!("totals up to {span}")).also_for_huge_arrays();
            candidates.extend(self.both_alignments(candidate, tiles(1)));
        }
        let inner = SimtInner::shared(SimtFactors { lanes: self.group, ..SimtFactors::ONE }, LaneOrder::InnerFirst);
        let reason = "a group keeps the totals of a long row's columns in its cache";
        candidates.push(self.candidate("totals in memory", SimtTiles { inner, ..self.plain() }, reason));
        candidates
    }
}
