//! Chooses schedules. This is the only stage that reads a target's numbers.

#![allow(dead_code, unused_imports)]

mod assumptions;
mod cpu;
mod family;
mod gpu;
mod grid;
mod guard;
mod keyed;
mod legal;
mod limits;
mod neighbours;
mod prefix;
mod table;
mod watchdog;

pub(crate) use assumptions::{
    Assumptions, Generality, Multiple, STAGED_FETCH_ELEMENTS, SampledShape, WIDE_ACCESS_BYTES,
};
pub use family::Family;
pub(crate) use family::*;
pub(crate) use grid::*;
pub use guard::{Guard, GuardKind};
pub(crate) use keyed::AMPLE_REPLICAS;
pub use table::{Binning, Factors, Method, Table};
pub(crate) use watchdog::{MOST_PARTIALS, is_worth_splitting};

use crate::analysis::{Facts, Inner, MemoryAccess, Stride, Structure};
use crate::host_ir::Expr;
use crate::ir::{Combiner, Value};
use crate::machine::Machine;
use crate::spec::KernelSpec;

/// A table, with when and why to use it.
#[derive(Clone)]
pub(crate) struct Choice {
    pub name: String,
    pub table: Table,
    pub guards: Vec<Expr>,
    pub why: String,
    /// Whether it also serves arrays too large for 32-bit indices.
    pub scales: bool,
    /// Whether it is kept even after a choice that takes every call, for the tuner to try.
    pub is_spare: bool,
}

impl Choice {
    pub fn new(name: &str, table: Table, why: impl Into<String>) -> Self {
        Self { name: name.into(), table, guards: Vec::new(), why: why.into(), scales: false, is_spare: false }
    }

    pub fn when(mut self, guard: Expr) -> Self {
        self.guards.push(guard);
        self
    }

    pub fn scaling(self) -> Self {
        Self { scales: true, ..self }
    }
}

/// A kernel to be scheduled for a machine.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub spec: &'a KernelSpec,
    pub facts: &'a Facts<'a>,
    pub structure: &'a Structure<'a>,
    pub machine: &'a Machine<'a>,
}

/// An axis of at most this constant length is unrolled whole.
const SHORT_AXIS: i64 = 4;

impl<'a> Problem<'a> {
    /// The default schedules, best first, with notes on those that were ruled out.
    pub fn choices(&self, notes: &mut Vec<String>) -> Vec<Choice> {
        if self.takes_prefixes() {
            return self.prefix_choices();
        }
        if self.is_keyed() {
            return self.keyed_choices();
        }
        if self.machine.is_cpu { cpu::choices(self) } else { gpu::choices(self, notes) }
    }

    /// One element at a time, in groups of one: right on any device.
    pub fn last_resort(&self) -> Table {
        let plain = Table::plain(self.spec.stage().axes.len(), 1);
        if self.takes_prefixes() {
            return Table { split: true, ..plain };
        }
        let is_flat_reduce = self.spec.stage().axes.is_empty() && self.structure.mapped(false).all(Inner::is_reduce);
        Table { split: is_flat_reduce || self.has_watchdog(), ..plain }
    }

    /// Whether the form has a `reduce` or `scan` that rounds, so that its results' last bits depend on the schedule.
    pub fn regroups_floats(&self) -> bool {
        let rounds =
            |combiner: Option<&Combiner>| combiner.is_some_and(|combiner| combiner.rounds(&self.spec.function));
        let mut found = self.sink_rounds();
        for stmt in &self.spec.stage().body {
            stmt.walk(&mut |stmt| found |= rounds(stmt.op.as_parallel().and_then(|parallel| parallel.sink.combiner())));
        }
        // A `hist` or `sort` runs the ranges in its body as plain loops, under any table.
        found && !self.is_keyed()
    }

    /// Whether the sink's operator rounds, so that it needs blocked summation.
    pub fn sink_rounds(&self) -> bool {
        self.spec.stage().sink.combiner().is_some_and(|combiner| combiner.rounds(&self.spec.function))
    }

    /// The last resort, in larger groups.
    pub fn in_groups_of(&self, group: u32, table: &Table) -> Table {
        let mut table = Table { group, ..table.clone() };
        table.axes.last_mut().into_iter().filter(|_| self.takes_prefixes()).for_each(|axis| axis.lanes = group);
        table
    }

    fn plain(&self) -> Table {
        Table::plain(self.spec.stage().axes.len(), self.machine.group)
    }

    fn index(&self, axis: usize) -> Value {
        self.spec.stage().axes[axis].0
    }

    fn extent(&self, axis: usize) -> &'a Expr {
        &self.spec.stage().axes[axis].1
    }

    fn short_length(&self, axis: usize) -> Option<u32> {
        self.extent(axis).as_integer().filter(|length| (1..=SHORT_AXIS).contains(length)).map(|length| length as u32)
    }

    /// The axes that are worth a vector, last first.
    fn long_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.spec.stage().axes.len()).rev().filter(|&axis| self.short_length(axis).is_none())
    }

    /// The short axes after `axis`, with their lengths, if unrolling them all is cheap.
    fn short_axes_after(&self, axis: usize) -> Vec<(usize, u32)> {
        let short: Vec<_> = (axis + 1..self.spec.stage().axes.len())
            .filter_map(|axis| Some((axis, self.short_length(axis)?)))
            .collect();
        let copies: u32 = short.iter().map(|axis| axis.1).product();
        if copies <= 16 && copies as usize * self.facts.size <= 4000 && !self.structure.has_private {
            short
        } else {
            Vec::new()
        }
    }

    fn loads(&self) -> impl Iterator<Item = &'a MemoryAccess> {
        self.structure.accesses.iter().filter(|access| access.load.is_some())
    }

    /// Another axis along which a load is contiguous that jumps along `axis`.
    fn crossing_axis(&self, axis: usize) -> Option<usize> {
        let jumps =
            |access: &MemoryAccess| matches!(access.along(self.index(axis)), Stride::Symbolic | Stride::Known(5..));
        let crosses = |other: &usize| {
            self.loads().any(|access| jumps(access) && access.along(self.index(*other)) == Stride::Known(1))
        };
        self.long_axes().find(crosses).filter(|_| !self.structure.has_loop)
    }

    /// The axis before `axis`, if its neighbouring elements load much the same.
    fn stencil_axis(&self, axis: usize) -> Option<usize> {
        let before = self.long_axes().find(|&other| other < axis)?;
        let (row, column) = (self.index(before), self.index(axis));
        let is_tap = |access: &&MemoryAccess| {
            access.along(column) == Stride::Known(1) && access.moves_with(row) && access.along(row) != Stride::Irregular
        };
        let taps = |array: Value| {
            let own = self.loads().filter(is_tap).filter(|access| access.load.is_some_and(|load| load.0 == array));
            own.map(|access| if access.slides_along(column) { access.weight } else { 1.0 }).sum::<f64>()
        };
        self.loads().filter_map(|access| access.load).any(|(array, _)| taps(array) >= 3.0).then_some(before)
    }

    /// Another axis whose elements all share what a loop loads along `axis`.
    fn sharing_axis(&self, axis: usize) -> Option<usize> {
        let is_shared = |access: &MemoryAccess, other| {
            access.weight > 8.0 && access.moves_with(self.index(axis)) && !access.moves_with(self.index(other))
        };
        self.long_axes()
            .find(|&other| other != axis && self.loads().any(|access| is_shared(access, other)))
            .filter(|_| !self.structure.diverges)
    }

    /// The axis before `axis`, if the two together steer a gather, so that a square of elements reads near one place.
    fn warping_axis(&self, axis: usize) -> Option<usize> {
        let before = self.long_axes().find(|&other| other < axis)?;
        self.loads()
            .any(|access| access.along(self.index(axis)) == Stride::Irregular && access.moves_with(self.index(before)))
            .then_some(before)
    }

    /// Whether an inner loop loads what all of `axis` shares.
    fn is_shared_along(&self, axis: usize) -> bool {
        self.loads().any(|access| access.weight > 8.0 && !access.moves_with(self.index(axis)))
    }

    /// The members of the widest accumulator.
    fn accumulators(&self) -> u32 {
        self.structure
            .inner
            .iter()
            .filter(|inner| inner.is_reduce())
            .map(|inner| inner.stmt.results.len() as u32)
            .fold(1, u32::max)
    }

    /// The length of the inner ranges. For one that comes from data, its mean if the elements share out an array.
    fn inner_length(&self, deep: bool) -> Option<Expr> {
        let inner = self.structure.mapped(deep).max_by(|a, b| a.cost.total_cmp(&b.cost))?;
        // A CPU's vectors lie along the last range alone.
        let own = self.facts.count(inner.parallel.ranges[inner.range]).filter(|_| deep);
        own.or(inner.count.clone()).or_else(|| {
            let (array, _) = self.loads().find(|access| access.along(inner.index()).is_dense())?.load?;
            let shape = &self.facts.shapes[&array];
            let is_ragged = shape.len() == 1 && self.structure.diverges;
            Some(if is_ragged {
                shape[0].div(self.spec.stage().elements().max(1u32))
            } else {
                shape[shape.len() - 1].clone()
            })
        })
    }

    /// The largest power of two up to `most` by which a body may be unrolled within `budget` operations.
    fn affordable(&self, most: u32, budget: usize) -> u32 {
        1 << (budget / self.facts.size.max(1)).clamp(1, most.max(1) as usize).ilog2()
    }
}
