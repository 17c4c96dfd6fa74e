//! Keeps each group short on a device whose watchdog ends long kernels.
//!
//! The runtime can cut a launch only between groups, so the work of a group must not grow with the sizes. Schedules
//! that split a range take more parts as it grows. The others get a guard, and a split twin that takes over past it.
//! All of this follows from the sizes and the target, never from a time, so a float sum keeps its bits.

use super::{Choice, Factors, Method, Problem, Table};
use crate::Prim;
use crate::analysis::IndexRanges;
use crate::host_ir::Expr;

/// The steps that a work-item is given where its share can be chosen freely.
const SHARE_STEPS: u32 = 1 << 16;
/// A schedule gives way to another once a work-item would take more steps than this.
const LONG_STEPS: u32 = 1 << 18;
/// The most partial results that a split range keeps. A group is then so small a part of the whole that it is short
/// in any call that ends within hours.
pub(crate) const MOST_PARTIALS: u32 = 1 << 22;
/// The lanes that share a range in the schedule of last resort. A shorter range is not worth splitting.
const SPLIT_LANES: u32 = 64;
/// A work-item may take this many elements however long each is.
const FEW_ELEMENTS: u32 = 16;
/// The copies of a staged tile share their loads and index arithmetic, which leaves about one step in this many.
const STAGING_GAIN: u32 = 16;

/// When each of `elements`, whose inner ranges have this length and take these steps, is too long for one work-item,
/// and they are few enough to have a partial result each. With no condition that is never so.
pub(crate) fn is_worth_splitting(elements: &Expr, length: &Expr, steps: &Expr) -> Option<Expr> {
    let conditions = [length.ge(SPLIT_LANES), steps.ge(LONG_STEPS), elements.lt(MOST_PARTIALS)];
    if conditions.iter().any(|condition| condition.as_integer() == Some(0)) {
        return None;
    }
    conditions.into_iter().reduce(|all, condition| all.binary(Prim::And, condition))
}

impl Problem<'_> {
    pub fn has_watchdog(&self) -> bool {
        self.machine.target.has_watchdog()
    }

    /// How many times a work-item may be given `steps`. It is at least once.
    pub fn repetitions(&self, steps: &Expr) -> Expr {
        // A CPU's work-item has a whole core, where a GPU's shares its compute unit with hundreds.
        let share = if self.machine.is_cpu { 64 * SHARE_STEPS } else { SHARE_STEPS };
        Expr::from(share).div(steps.max(1u32)).max(1u32)
    }

    pub fn element_steps(&self) -> Expr {
        self.facts.element_work(self.spec).steps
    }

    /// The steps that one element spends in the ranges that a table can split.
    fn range_steps(&self) -> Expr {
        self.facts.work(self.structure.mapped(false).map(|inner| inner.stmt)).steps
    }

    /// The elements of the axes that one work-item takes.
    fn elements_per_item(&self, table: &Table) -> u32 {
        let turns = table.axes.last().filter(|_| !self.machine.is_cpu).map_or(1, |axis| axis.serial);
        table.tile().saturating_mul(turns.max(1))
    }

    /// What `steps` for each element come to in one work-item.
    fn per_item(&self, table: &Table, steps: Expr) -> Expr {
        steps.times(self.elements_per_item(table)).div(if table.stage > 0 { STAGING_GAIN } else { 1 })
    }

    /// The parts that the inner ranges of a split table need for its groups to be short.
    pub fn short_parts(&self, table: &Table) -> Expr {
        let steps = self.per_item(table, self.range_steps().div(table.inner.lanes));
        let useful = self.structure.longest_range().div_ceil(table.inner.span().max(table.stage));
        let room = Expr::from(MOST_PARTIALS).div(self.spec.stage().elements().max(1u32));
        steps.div_ceil(SHARE_STEPS).min(useful).min(room).max(1u32)
    }

    /// Splits any inner range that can be split at all.
    fn split_table(&self) -> Table {
        let lanes = self.machine.group.min(SPLIT_LANES);
        Table { inner: Factors::new(1, lanes, 1), split: true, ..Table::plain(self.spec.stage().axes.len(), lanes) }
    }

    fn can_split(&self, index_ranges: &IndexRanges) -> bool {
        !self.takes_prefixes() && self.check(&self.split_table(), index_ranges).is_ok()
    }

    /// When a legal table's groups are short, or no other table has shorter ones. With no guard that is always so.
    pub fn watchdog_guard(&self, table: &Table, index_ranges: &IndexRanges) -> Option<Expr> {
        if !self.has_watchdog() {
            return None;
        }
        let elements = self.spec.stage().elements();
        let guard = if self.takes_prefixes() {
            // A CPU's chain is a few threads that go on until all blocks are done.
            if table.split && !(table.chained && self.machine.is_cpu) {
                return None;
            }
            elements.div(table.group).times(self.element_steps()).lt(LONG_STEPS)
        } else if self.is_keyed() {
            // Only these two run the whole range in one group.
            if !matches!(table.binning.method, Method::Compare | Method::Serial) {
                return None;
            }
            elements.times(self.element_steps()).lt(4 * LONG_STEPS)
        } else {
            self.tile_guard(table, index_ranges)?
        };
        (guard.as_integer() != Some(1)).then_some(guard)
    }

    fn tile_guard(&self, table: &Table, index_ranges: &IndexRanges) -> Option<Expr> {
        let has_few = self.elements_per_item(table) <= FEW_ELEMENTS;
        let is_finest = table.split && table.inner.lanes >= self.split_table().inner.lanes;
        if has_few && (is_finest || !self.can_split(index_ranges)) {
            return None;
        }
        let parts = if table.split { self.short_parts(table) } else { 1u32.into() };
        let sharers = parts.times(table.inner.lanes);
        if has_few {
            let is_short = self.per_item(table, self.range_steps().div(sharers)).lt(LONG_STEPS);
            return Some(self.structure.longest_range().lt(SPLIT_LANES).binary(Prim::Or, is_short));
        }
        Some(self.per_item(table, self.element_steps().div(sharers)).lt(LONG_STEPS))
    }

    /// The choices, with those that take over where their groups would be long.
    pub fn with_split_twins(&self, choices: Vec<Choice>, index_ranges: &IndexRanges) -> Vec<Choice> {
        if !self.has_watchdog() || !self.can_split(index_ranges) {
            return choices;
        }
        let why = "a watchdog would end a group that took its ranges whole";
        let mut all = Vec::new();
        for choice in choices {
            let table = Table { split: true, ..choice.table.clone() };
            let needs_twin = choice.scales
                && !choice.table.split
                && self.check(&table, index_ranges).is_ok()
                && self.watchdog_guard(&choice.table, index_ranges).is_some();
            all.push(choice.clone());
            if needs_twin {
                all.push(Choice { name: format!("{}, in parts", choice.name), table, why: why.into(), ..choice });
            }
        }
        all.push(Choice::new("long ranges in parts", self.split_table(), why).scaling());
        all
    }
}
