//! The rules for maps over rows that total columns, or that keep their rows in local memory.

use super::require;
use super::tiles::has_known_length;
use crate::analysis::IndexRanges;
use crate::host_ir::Expr;
use crate::ir::{Op, Sink, Stmt, Value};
use crate::schedule::{LaneOrder, Nesting, Problem, Schedule, SimdInner, SimtFactors, SimtInner, SimtTiles};

impl Problem<'_> {
    /// The rows of a block must be taken whole, one after another, by the same lanes.
    pub(super) fn check_column_totals(&self, schedule: &Schedule) -> Result<(), String> {
        let takes_whole_rows = match schedule {
            Schedule::SimdTiles(tiles) => {
                matches!(tiles.inner, SimdInner::Loops | SimdInner::Vectors { nesting: Nesting::Outermost, .. })
            }
            Schedule::SimtTiles(tiles) => {
                matches!(
                    tiles.inner,
                    SimtInner::Loops | SimtInner::Shared { split: false, .. } | SimtInner::InRegisters { .. }
                ) && tiles.inner.order() == LaneOrder::InnerFirst
                    && tiles.group_iterations == 1
                    && !tiles.images
            }
            _ => false,
        };
        let takes_one_row = schedule.axis_factors().iter().all(|&factors| factors == SimtFactors::ONE);
        require(takes_whole_rows && takes_one_row, "columns are totalled one whole row at a time")
    }

    pub(super) fn check_local_rows(&self, tiles: &SimtTiles, index_ranges: &IndexRanges) -> Result<Vec<Expr>, String> {
        let factors = tiles.inner.factors();
        require(
            factors.lanes == tiles.group && tiles.tile() == 1 && tiles.group_iterations == 1 && !tiles.images,
            "rows in local memory have a whole group each",
        )?;
        let mut conditions = Vec::new();
        for stmt in
            self.operations_along_row().ok_or("the body is not maps and reductions in loops that the host steers")?
        {
            let inner = self.structure.inner.iter().find(|inner| inner.is(stmt)).expect("it is spread");
            require(has_known_length(inner, index_ranges), "the inner range's length must be known")?;
            require(
                factors.unroll.is_power_of_two() || !inner.is_ordered(),
                "an ordered reduction unrolls by a power of two",
            )?;
            let count = inner.count.as_ref().expect("it is known");
            for condition in [count.ge(1u32), count.lt(factors.span() + 1)] {
                if !conditions.contains(&condition) {
                    conditions.push(condition);
                }
            }
        }
        Ok(conditions)
    }

    /// The maps and reductions that a group can share, if the body has nothing else but scalar code and loops of those.
    pub(in crate::schedule) fn operations_along_row(&self) -> Option<Vec<&Stmt>> {
        let stage = self.spec.stage();
        let mut operations = Vec::new();
        self.find_operations(&stage.body, &mut operations)?;
        let is_plain_map = stage.sink == Sink::Map && stage.axes_after_value == 0 && self.rank() > 0;
        (is_plain_map && !operations.is_empty() && self.are_made_here(&stage.results)).then_some(operations)
    }

    /// Whether all the arrays among some values come from the body's own maps and loops.
    fn are_made_here(&self, values: &[Value]) -> bool {
        let is_foreign = |value: &Value| {
            self.spec.location_of(*value).is_some()
                || self.facts.definitions.get(value).is_some_and(|it| !it.op.repeats())
        };
        !values.iter().any(|value| self.spec.function.type_of(*value).is_array() && is_foreign(value))
    }

    fn find_operations<'s>(&self, stmts: &'s [Stmt], operations: &mut Vec<&'s Stmt>) -> Option<()> {
        let is_array = |value: &Value| self.spec.function.type_of(*value).is_array();
        for stmt in stmts {
            let is_allowed = match &stmt.op {
                Op::Parallel(parallel) => {
                    operations.push(stmt);
                    let inner = self.structure.inner.iter().find(|inner| inner.is(stmt))?;
                    inner.count.is_some()
                        && inner.range + 1 == parallel.ranges.len()
                        && !inner.holds_array
                        && !inner.is_scan()
                        && !parallel.body.results.iter().any(is_array)
                        && !parallel.body.any(&|op| matches!(op, Op::Call { .. }))
                }
                Op::Loop { init, body, .. } => {
                    let earlier = operations.len();
                    self.find_operations(&body.stmts, operations)?;
                    let mut states = body.exits().map(|(_, state)| state).chain([&init[..], &body.results]);
                    operations.len() > earlier && self.facts.is_steered(stmt) && states.all(|it| self.are_made_here(it))
                }
                Op::If { .. } => !stmt.results.iter().any(is_array) && !stmt.op.blocks().any(|it| it.any(&Op::repeats)),
                Op::Update(..) | Op::Reshape { .. } | Op::Call { .. } => false,
                _ => true,
            };
            if !is_allowed {
                return None;
            }
        }
        Some(())
    }
}
