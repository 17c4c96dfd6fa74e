//! Schedules in which work-items share the inner ranges.

use super::Gpu;
use crate::Prim;
use crate::analysis::{Inner, MemoryAccess, Stride};
use crate::host_ir::Expr;
use crate::ir::Value;
use crate::schedule::{Choice, Factors, Table};

impl Gpu<'_> {
    pub(super) fn inner_length(&self) -> Option<Expr> {
        let structure = self.problem.structure;
        let share: f64 = structure.mapped(false).map(|inner| inner.cost).sum();
        let unknown = || structure.mapped(false).next().map(|_| Expr::from(64u32));
        self.problem.inner_length(false).or_else(unknown).filter(|_| 4.0 * share >= structure.cost)
    }

    /// How much memory traffic is wasted if neighbouring work-items differ in `index`.
    fn scattering(&self, index: Value) -> f64 {
        let is_scattered =
            |access: &&MemoryAccess| !access.along(index).is_dense() && access.along(index) != Stride::Known(0);
        self.problem.structure.accesses.iter().filter(is_scattered).map(|access| access.weight).sum()
    }

    /// Whether lanes are better put along the inner ranges than along the axes.
    pub(super) fn reads_rows(&self) -> bool {
        let problem = self.problem;
        let Some(axis) = problem.long_axes().next() else { return true };
        let inner: f64 = problem.structure.mapped(false).map(|inner| self.scattering(inner.index())).sum();
        inner < self.scattering(problem.index(axis))
    }

    /// The vector for the inner ranges: whole if some access is contiguous along them.
    fn inner_vector(&self) -> u32 {
        let structure = self.problem.structure;
        let is_dense =
            |inner: &Inner<'_>| structure.accesses.iter().any(|access| access.along(inner.index()).is_dense());
        let is_plain = structure.mapped(false).all(|inner| inner.count.is_some() && inner.range == 0 && inner.is_leaf);
        if is_plain && structure.mapped(false).any(is_dense) { self.problem.affordable(self.vector, 800) } else { 1 }
    }

    /// Lanes share each element's inner ranges, more of them the longer these are.
    pub(super) fn rows(&self, length: &Expr) -> Vec<Choice> {
        let (problem, machine) = (self.problem, self.problem.machine);
        let (vector, group, elements) = (self.inner_vector(), machine.group, problem.spec.stage().elements());
        let is_ragged = problem.structure.mapped(false).any(|inner| inner.count.is_none());
        let has_scan = problem.structure.mapped(false).any(Inner::is_scan);
        let has_passes = problem.structure.mapped(false).count() > 1;
        let shared = problem
            .long_axes()
            .next()
            .filter(|&axis| problem.is_shared_along(axis) && !is_ragged && !problem.structure.has_private);
        let way = |name: &str, lanes: u32, unroll: u32, why: &str| {
            // A scan takes whole steps, so a long one would be wasted on a short range.
            let unroll = if has_scan && lanes < group { 1 } else { problem.affordable(unroll, 400 / vector as usize) };
            let mut table = Table { inner: Factors::new(vector, lanes.min(group), unroll), ..problem.plain() };
            if let Some(axis) = shared.filter(|_| lanes == self.lanes) {
                table.axes[axis].vector = problem.affordable(4, 200);
                table.inner.unroll = 1;
            }
            self.choice(name, table, why)
        };
        let is_few = elements.lt(machine.full_load() / self.lanes / 2);
        let mut choices =
            if is_ragged || shared.is_some() && !has_passes { Vec::new() } else { self.whole_rows(length, has_passes) };
        let mut split =
            way("split", group, 4, &format!("few long ranges are shared among compute_units = {}", machine.cores));
        split.table.split = true;
        let long = if has_passes {
            length.ge(2 * group * vector)
        } else if has_scan {
            length.ge(8 * group * vector).binary(Prim::And, is_few)
        } else {
            length.ge(group * vector).binary(Prim::And, is_few)
        };
        let ways = [
            split.when(elements.lt(2 * machine.cores)).when(length.ge(32 * group * vector)).scaling(),
            way("a group each", group, if has_passes { 1 } else { 4 }, "a group shares each long range").when(long),
            way("lanes each", self.lanes, 4, "the lanes of a compute unit share each range")
                .when(length.ge(self.lanes * vector.max(2)))
                .scaling(),
            way(
                "a few lanes each",
                if is_ragged { 8 } else { 4 },
                if is_ragged { 1 } else { 2 },
                "a few lanes share each short range",
            )
            .when(length.ge(4 * vector.max(2))),
        ];
        let unaligned = |table: &mut Table| {
            if !problem.structure.mapped(false).any(Inner::is_ordered) {
                table.inner = Factors::new(1, table.inner.lanes, (table.inner.tile() / 2).clamp(2, 8));
            }
        };
        let is_gathered =
            |inner: &Inner<'_>| problem.loads().any(|access| access.along(inner.index()) == Stride::Irregular);
        if is_ragged && !problem.spec.stage().axes.is_empty() && problem.structure.mapped(false).any(is_gathered) {
            let mut runs = way(
                "runs of short ranges",
                4,
                1,
                "neighbouring ranges gather from near one place, which a group's cache keeps",
            );
            runs.table.group = if problem.facts.size <= 40 { machine.largest_group() } else { group };
            runs.table.axes.last_mut().into_iter().for_each(|axis| axis.serial = 8);
            choices.push(
                runs.when(length.ge(4u32)).when(length.lt(2 * self.lanes)).when(elements.ge(4 * machine.full_load())),
            );
        }
        if problem.spec.stage().axes.is_empty() && problem.facts.size <= 40 && !has_scan {
            let mut one = way(
                "one large group",
                group,
                4,
                "one group's loads are all in flight at once, and spare a second kernel",
            );
            (one.table.group, one.table.inner.lanes) = (machine.largest_group(), machine.largest_group());
            let fits = [length.ge(4 * group * vector), length.lt(16 * machine.largest_group() * vector)];
            choices
                .extend(self.both_alignments(fits.into_iter().fold(one, Choice::when), unaligned).into_iter().take(1));
        }
        choices.extend(ways.into_iter().flat_map(|way| self.both_alignments(way, unaligned)));
        choices
    }

    /// Rows that the lanes' registers hold whole, so that they are loaded all at once, and only once for all passes.
    fn whole_rows(&self, length: &Expr, has_passes: bool) -> Vec<Choice> {
        let (problem, vector, group) = (self.problem, self.inner_vector(), self.problem.machine.group);
        let Some(axis) = problem.long_axes().next().filter(|_| vector > 1 && !problem.structure.has_private) else {
            return Vec::new();
        };
        let most = problem.affordable(32, 2400) / vector;
        let ladder = [
            (2, 1, 4),
            (8, 1, 4),
            (8, 4, 1),
            (self.lanes, 2, 1),
            (self.lanes, 8, 1),
            (4 * self.lanes, 8, 1),
            (group, 8, 1),
        ];
        let mut held = 0;
        let mut choices = Vec::new();
        for (lanes, unroll, rows) in ladder.into_iter().take(if has_passes { ladder.len() } else { 3 }) {
            let inner = Factors { serial: 1, ..Factors::new(vector, lanes.min(group), unroll.min(most).max(1)) };
            if inner.span() <= held {
                continue;
            }
            let mut table = Table { inner, ..problem.plain() };
            table.axes[axis] = Factors::new(1, group / inner.lanes, problem.affordable(rows, 400 / vector as usize));
            let choice =
                self.choice(&format!("rows up to {}", inner.span()), table, "the lanes hold a whole row in registers");
            let choice = choice.when(length.lt(inner.span() + 1)).when(length.ge(held.max(3) + 1));
            choices.extend(
                self.both_alignments(choice, |table| {
                    table.inner = Factors { vector: 1, unroll: inner.tile(), ..inner }
                }),
            );
            held = inner.span();
        }
        choices
    }

    /// Lanes lie along the axes, and the inner range is shared out only as far as is needed to fill the device.
    pub(super) fn columns(&self, length: &Expr) -> Vec<Choice> {
        let (problem, machine) = (self.problem, self.problem.machine);
        let (elements, axis) =
            (problem.spec.stage().elements(), problem.long_axes().next().expect("rows are read if there is no axis"));
        let is_few = elements.lt(machine.full_load());
        let moves = |access: &MemoryAccess| access.weight > 1.0 && access.moves_with(problem.index(axis));
        if !problem.loads().any(moves) {
            // Nothing in the loop is loaded along the axis, so either way is coalesced.
            return self.rows(length).into_iter().map(|choice| choice.when(is_few.clone())).collect();
        }
        let is_dense = problem.loads().any(|access| moves(access) && access.along(problem.index(axis)).is_dense());
        if !is_dense && !problem.structure.sampled.is_empty() {
            return Vec::new();
        }
        let vector = if is_dense && !problem.structure.has_private { problem.affordable(self.vector, 400) } else { 1 };
        let way = |name: &str, vector: u32, lanes: u32, split: bool| {
            let inner = Factors::new(1, machine.group / lanes, problem.affordable(4, 400 / vector as usize));
            let mut table = Table { inner, split, axes_first: true, ..problem.plain() };
            table.axes[axis] = Factors::new(vector, lanes, 1);
            self.choice(name, table, "lanes lie along the columns, and the rest of a group along the rows")
                .when(is_few.clone())
        };
        let is_long = length.times(&elements).ge(16 * machine.full_load());
        let wide = way("split columns", vector, self.lanes, true)
            .when(is_long.clone())
            .when(problem.extent(axis).ge(self.lanes * vector / 2));
        let unaligned =
            |table: &mut Table| (table.axes[axis].vector, table.inner.unroll) = (1, problem.affordable(8, 400));
        let mut choices = self.both_alignments(wide.when(length.ge(64u32)).scaling(), unaligned);
        choices.push(way("split narrow columns", 1, self.lanes.min(4), true).when(is_long).when(length.ge(1024u32)));
        choices.push(way("columns", 1, self.lanes.min(16), false).when(length.ge(32u32)));
        choices
    }
}
