//! Chooses how each kernel spec is laid over a device. This is the only stage that goes by a target's numbers.
//!
//! A launch gets a list of *variants*, each a [`Schedule`] with [`Guard`]s on the sizes of a call. A call takes the
//! first whose guards hold. All of that is settled here, from the spec and its analyses, before any code is written.
//!
//! | Module | Answers |
//! |---|---|
//! | `family` | What can a schedule say? `table` has the flat form that users write. |
//! | `patterns` | Does the body transpose, slide a stencil, or share loads among elements? |
//! | `chained` | Does each element's range start where the one before it ends? |
//! | `short_rows` | Are the elements of a `hist` short rows that share most of their work? |
//! | `cpu`, `gpu` | Which schedules are likely to be fast, and at which sizes? Each is a `candidate`. |
//! | `pipeline` | The same, with their rules and grids, for a kernel of several stages. |
//! | `legal` | Can a schedule be lowered for this spec and device, and which sizes has it room for? |
//! | `grid` | How many groups does it launch, and what does each cover? |
//! | `limits`, `assumptions`, `watchdog` | Which further guards does its code rely on? |
//! | `variants` | In which order are the schedules tried, and what follows when none applies? |
//! | `neighbours` | Which schedules should the tuner try next? |
//!
//! # Where the numbers come from
//!
//! The rules of thumb were adjusted by hand against the programs of `docs/performance.md`, on one GPU, an NVIDIA H100,
//! and on PoCL 3.1 with two x86 cores that have AVX2 or AVX-512. A constant's comment says one of three things:
//!
//! - *Timed with* a program on one of those devices: the published time of that program depends on this value. No
//!   record was kept of other values, so it is known to be good there, and not known to be the best.
//! - *A guess*: nothing that was timed is known to depend on it.
//! - Neither: it follows from the reason given.
//!
//! For another kind of device, the timed constants are the first to doubt. `cltailor tune --verbose` shows which way
//! they should move.

mod assumptions;
mod candidate;
mod chained;
mod cpu;
mod family;
mod gpu;
mod grid;
mod guard;
mod legal;
mod limits;
mod neighbours;
mod patterns;
mod pipeline;
mod short_rows;
mod table;
#[cfg(test)]
mod tests;
mod variants;
mod watchdog;

pub(crate) use assumptions::{Assumptions, Generality, Multiple, STAGED_FETCH_ELEMENTS, WIDE_ACCESS_BYTES};
pub use family::Family;
pub(crate) use family::*;
pub(crate) use gpu::{LEAST_LOCAL_ROW, longest_local_row};
pub(crate) use grid::*;
pub use guard::{Guard, GuardKind};
pub use neighbours::Neighbour;
pub(crate) use pipeline::{CacheGrid, LocalLayout, StageTiles, Stream, TileChoice, fitted_axis, row_bytes};
pub use table::{Binning, Factors, Method, Table};
pub use variants::{PassedOver, VariantKind};
pub(crate) use variants::{ScheduledVariant, TunedTable, Variants};
pub(crate) use watchdog::{MOST_PARTIALS, is_worth_splitting};

use crate::analysis::{Cell, Facts, Inner, MemoryAccess, Structure};
use crate::host_ir::Expr;
use crate::ir::{Combiner, Sink, Value};
use crate::machine::Machine;
use crate::spec::{KernelSpec, Location};

/// A kernel to be scheduled for a machine.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub spec: &'a KernelSpec,
    pub facts: &'a Facts<'a>,
    pub structure: &'a Structure<'a>,
    pub machine: &'a Machine<'a>,
}

impl<'a> Problem<'a> {
    /// Whether the kernel has a `reduce` or `scan` that rounds, so that its results' last bits depend on the schedule.
    pub fn regroups_floats(&self) -> bool {
        // A `hist` or `sort` runs the ranges in its body as plain loops, under any schedule.
        if matches!(self.spec.stage().sink, Sink::Hist { .. } | Sink::Sort) {
            return false;
        }
        let mut found = self.sink_rounds();
        for stmt in self.spec.stages.iter().flat_map(|stage| &stage.body) {
            stmt.walk(&mut |stmt| {
                found |= self.rounds(stmt.op.as_parallel().and_then(|parallel| parallel.sink.combiner()));
            });
        }
        found
    }

    /// Whether the sink's operator rounds, so that it needs blocked summation.
    pub fn sink_rounds(&self) -> bool {
        self.rounds(self.spec.stage().sink.combiner())
    }

    /// Whether its kernels are likely to read the status block: for a scalar in a slot, or to skip a loop whose length
    /// may be garbage after a failure. It only decides where the block is kept.
    pub fn reads_status(&self) -> bool {
        let spec = self.spec;
        let reads_slot = spec.captures.iter().any(|capture| matches!(capture.location, Location::Slot(_)));
        // Its own failure matters to a later kernel of the same variant, or to lanes that go on after sharing a range.
        let is_one_pass = matches!(spec.stage().sink, Sink::Map | Sink::Pack { .. })
            && self.outermost().enumerate().all(|(position, inner)| position == 0 && inner.count.is_none());
        let may_follow_failure = spec.follows_failure || (!spec.fault_sites.is_empty() && !is_one_pass);
        reads_slot || (may_follow_failure && self.structure.has_open_loop)
    }

    /// The words in which atomics can keep a bin of a `hist`, if they can.
    pub fn cells(&self) -> Option<Vec<Cell>> {
        Cell::all_of(self.spec, self.facts, self.machine.has_64_bit_atomics())
    }

    /// The sampled arrays that an image can hold, with their shapes.
    pub fn images(&self) -> impl Iterator<Item = (Value, &[Expr])> {
        let sampled = self.structure.sampled.iter().map(|array| (*array, &self.facts.shapes[array][..]));
        sampled.filter(|(_, shape)| shape.len() > 1)
    }

    fn rounds(&self, combiner: Option<&Combiner>) -> bool {
        combiner.is_some_and(|combiner| combiner.rounds(&self.spec.function))
    }

    /// The number of axes.
    fn rank(&self) -> usize {
        self.spec.stage().axes.len()
    }

    fn index(&self, axis: usize) -> Value {
        self.spec.stage().axes[axis].index
    }

    fn extent(&self, axis: usize) -> &'a Expr {
        &self.spec.stage().axes[axis].extent
    }

    fn elements(&self) -> Expr {
        self.spec.stage().elements()
    }

    fn bytes_of(&self, value: Value) -> u32 {
        self.spec.function.type_of(value).scalar.bytes() as u32
    }

    fn loads(&self) -> impl Iterator<Item = &'a MemoryAccess> + use<'a> {
        self.structure.accesses.iter().filter(|access| access.load.is_some())
    }

    /// The parallel operations in the body that a schedule with this nesting applies to.
    fn inner_operations(&self, nesting: Nesting) -> impl Iterator<Item = &'a Inner<'a>> + use<'a> {
        self.structure.mapped(nesting == Nesting::Innermost)
    }

    /// Those that stand directly in the body.
    fn outermost(&self) -> impl Iterator<Item = &'a Inner<'a>> + use<'a> {
        self.inner_operations(Nesting::Outermost)
    }

    /// The one of those, if there is just one.
    fn only_outermost(&self) -> Option<&'a Inner<'a>> {
        let mut operations = self.outermost();
        let first = operations.next()?;
        operations.next().is_none().then_some(first)
    }
}
