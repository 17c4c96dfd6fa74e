//! Schedules whose lanes lie along an axis, as for the sums of columns. The inner range is shared out only where the
//! elements are too few to fill the device.

use super::{Gpu, UNROLL_BUDGET};
use crate::analysis::MemoryAccess;
use crate::host_ir::Expr;
use crate::schedule::candidate::Candidate;
use crate::schedule::{LaneOrder, SimtFactors, SimtInner, SimtTiles};

/// The rows that a work-item has in flight. Timed with `col_sums`.
const UNROLL: u32 = 4;
/// The same where its accesses cannot merge. A guess.
const UNALIGNED_UNROLL: u32 = 8;
/// A split pays for its second kernel from this many loads for each work-item of a full device. A guess.
const LEAST_SPLIT_LOADS: u32 = 16;
/// The fewest rows for each schedule. They are guesses.
const LEAST_SPLIT_ROWS: u32 = 64;
const LEAST_NARROW_ROWS: u32 = 1024;
const LEAST_ROWS: u32 = 32;
/// The columns of a group, if they are very few. A guess.
const NARROW_LANES: u32 = 4;
/// The columns of a group that takes them whole. Timed with a small `col_sums`.
const WHOLE_COLUMN_LANES: u32 = 16;

const REASON: &str = "lanes lie along the columns, and the rest of a group along the rows";

impl Gpu<'_> {
    pub(super) fn columns(&self, axis: usize, length: &Expr) -> Vec<Candidate> {
        let problem = self.problem;
        let index = problem.index(axis);
        let is_in_loop_along_axis = |access: &&MemoryAccess| access.weight > 1.0 && access.moves_with(index);
        let loads: Vec<&MemoryAccess> = problem.loads().filter(is_in_loop_along_axis).collect();
        let is_dense = loads.iter().any(|access| access.along(index).is_dense());
        let candidates = if loads.is_empty() {
            // Either way is coalesced.
            self.rows(length)
        } else if is_dense && !problem.structure.has_private {
            self.shared_columns(axis, length, problem.unroll_within(self.vector, UNROLL_BUDGET))
        } else if is_dense || problem.structure.sampled.is_empty() {
            self.shared_columns(axis, length, 1)
        } else {
            // Rays through an array gain more from lying side by side than from being shared.
            Vec::new()
        };
        let is_few = problem.elements().lt(problem.machine.full_load());
        candidates.into_iter().map(|candidate| candidate.when(is_few.clone())).collect()
    }

    fn shared_columns(&self, axis: usize, length: &Expr, vector: u32) -> Vec<Candidate> {
        let problem = self.problem;
        let split = |tiles: SimtTiles| {
            let factors = tiles.inner.factors();
            let inner = SimtInner::Shared { factors, order: LaneOrder::AxesFirst, split: true, most_steps: None };
            SimtTiles { inner, ..tiles }
        };
        let is_long = length.times(problem.elements()).ge(LEAST_SPLIT_LOADS * problem.machine.full_load());

        let wide = (self.candidate("split columns", split(self.column_tiles(axis, vector, self.warp, UNROLL)), REASON))
            .when(is_long.clone())
            .when(problem.extent(axis).ge(self.warp * vector / 2))
            .when(length.ge(LEAST_SPLIT_ROWS));
        let unaligned = split(self.column_tiles(axis, 1, self.warp, UNALIGNED_UNROLL));
        let mut candidates = self.both_alignments(wide.also_for_huge_arrays(), unaligned);

        let narrow = split(self.column_tiles(axis, 1, self.warp.min(NARROW_LANES), UNROLL));
        let narrow = self.candidate("split narrow columns", narrow, REASON);
        candidates.push(narrow.when(is_long).when(length.ge(LEAST_NARROW_ROWS)));

        let whole = self.column_tiles(axis, 1, self.warp.min(WHOLE_COLUMN_LANES), UNROLL);
        candidates.push(self.candidate("columns", whole, REASON).when(length.ge(LEAST_ROWS)));
        candidates
    }

    /// So many lanes have a vector of columns each, and up to `unroll` rows in flight.
    fn column_tiles(&self, axis: usize, vector: u32, lanes: u32, unroll: u32) -> SimtTiles {
        let unroll = self.problem.unroll_within(unroll, UNROLL_BUDGET / vector as usize);
        let rows = SimtFactors { vector: 1, lanes: self.group / lanes, unroll };
        let mut tiles = SimtTiles { inner: SimtInner::shared(rows, LaneOrder::AxesFirst), ..self.plain() };
        tiles.axes[axis] = SimtFactors { vector, lanes, unroll: 1 };
        tiles
    }
}
