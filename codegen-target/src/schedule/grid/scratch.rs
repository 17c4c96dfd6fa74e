//! Global memory for arrays that belong to one work-item and are too large, or of too unknown a size, for private
//! memory. To bound it, a kernel that has any is launched with few groups, each of which stands in for several.

use crate::host_ir::Expr;
use crate::ir::{Op, Stmt};
use crate::schedule::{Problem, Schedule};

/// The elements of scratch memory that a launch aims to stay within: 256 MiB of floats, which any device has.
pub(crate) const SCRATCH_ELEMENTS: u32 = 1 << 26;
/// The groups with scratch memory that keep a compute unit busy. A guess.
const GROUPS_PER_CORE: u32 = 8;
/// A CPU's core runs one group at a time, so it is given several only while their windows stay within this.
const WINDOW_ELEMENTS_PER_CORE: u32 = 1 << 20;

impl Problem<'_> {
    /// The most groups to launch, if each work-item has this many elements of scratch memory. It is at least 1.
    pub fn most_groups_with_scratch(&self, group: u32, elements_per_item: &Expr) -> Expr {
        let per_group = elements_per_item.times(group).max(1u32);
        let mut per_core = Expr::from(GROUPS_PER_CORE);
        if self.machine.is_cpu && self.spec.pipeline.is_some() {
            per_core = per_core.min(Expr::from(WINDOW_ELEMENTS_PER_CORE).div(&per_group).max(1u32));
        }
        Expr::from(SCRATCH_ELEMENTS).div(per_group).max(1u32).min(per_core.times(self.machine.cores))
    }

    /// The lengths that a work-item's arrays in scratch memory may have. Lowering has no longer one.
    pub(in crate::schedule) fn scratch_lengths(&self, schedule: &Schedule) -> Vec<Expr> {
        let mut lengths = Vec::new();
        if self.structure.has_private {
            for stmt in self.spec.statements() {
                stmt.walk(&mut |stmt| self.add_scratch_lengths(stmt, schedule.simd_width(), &mut lengths));
            }
        }
        if let Schedule::SimdTiles(tiles) = schedule
            && tiles.inner.is_packed()
            && let Some(last) = tiles.axes.last()
        {
            lengths.push(self.structure.longest_range().times(last.factors.tile()));
        }
        lengths
    }

    /// The elements of a vector's lanes lie side by side in one array.
    fn add_scratch_lengths(&self, stmt: &Stmt, simd_width: u32, lengths: &mut Vec<Expr>) {
        if matches!(stmt.op, Op::Literal { .. } | Op::Reshape { .. }) {
            return;
        }
        for result in stmt.results.iter().filter(|result| !self.facts.direct.contains(result)) {
            let Some(shape) = self.facts.shapes.get(result).filter(|shape| !shape.is_empty()) else { continue };
            // A loop may keep its last state beside the next.
            let copies = if matches!(stmt.op, Op::Loop { .. }) || self.facts.has_room_for_two(*result) { 2 } else { 1 };
            let length = Expr::product(shape).max(1u32).times(copies * simd_width);
            let most_private = self.machine.private_bytes() / self.spec.function.type_of(*result).scalar.bytes() as i64;
            let is_private = length.as_integer().is_some_and(|length| length <= most_private);
            if !is_private && !lengths.contains(&length) {
                lengths.push(length);
            }
        }
    }
}
