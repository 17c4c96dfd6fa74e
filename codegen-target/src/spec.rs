//! Kernel specs: what each launch computes, apart from how.
//!
//! A spec owns its statements, so that code can be generated from it long after the entry was optimized. It is a list of
//! stages. A stage runs a body for each point of its axes, and gives the body's values to a sink that stores, scatters,
//! scans, bins or sorts them. A flat `reduce` has no axes, and is the one statement of its body. So a flat sum, row sums
//! and a matrix product differ only in their axes.
//!
//! A spec of several stages is a [`Pipeline`]. The arrays between them are among its captures, but have no memory.

mod pipeline;
mod print;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::pipeline::{Pipeline, Reach, SharedLoop, Window, WindowArray, WindowAxis};
use crate::Origin;
use crate::host_ir::{ArrayId, Expr};
use crate::ir::{FaultSite, Function, LabelKind, Parallel, Picks, Prim, Sink, Stmt, Value};

/// An array of the host program.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceArray {
    pub id: ArrayId,
    pub shape: Vec<Expr>,
    /// Whether it is known to start its buffer.
    pub at_start: bool,
}

impl DeviceArray {
    pub fn len(&self) -> Expr {
        Expr::product(&self.shape)
    }
}

/// Where a value that crosses a kernel's boundary lives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    Host(Expr),
    /// A slot of the status block.
    Slot(u32),
    /// An array, or with no axes a scalar in memory of its own.
    Memory(DeviceArray),
}

/// A value of the host program that a kernel reads.
#[derive(Clone, Debug)]
pub(crate) struct Capture {
    pub value: Value,
    pub location: Location,
}

/// One of the ranges that a stage's body runs over.
#[derive(Clone, Debug)]
pub(crate) struct StageAxis {
    pub index: Value,
    /// How many values the index takes, from zero.
    pub extent: Expr,
}

/// What one launch computes.
#[derive(Clone, Debug)]
pub(crate) struct KernelSpec {
    /// Unique in its plan, and made from the [label](crate::ir::Label) of its operation.
    pub name: String,
    pub origin: Origin,
    /// The names of the source's other operations whose work it does.
    pub fused: Vec<String>,
    /// The entry that its statements come from, which has the types and names of their values.
    pub function: Arc<Function>,
    /// What the kernel reads of the host program, in a fixed order.
    pub captures: Vec<Capture>,
    /// Cheap statements of the host program that are repeated here to save a launch or a wait.
    pub prologue: Vec<Stmt>,
    /// Producers before their consumers. The grid covers the axes of the last.
    pub stages: Vec<Stage>,
    /// What each stage computes for a tile of the last, if there are several.
    pub pipeline: Option<Pipeline>,
    /// Whether an earlier kernel of the call may have failed and left garbage.
    pub follows_failure: bool,
    /// Whether a host loop repeats it, so that it is likely to be a phase of a [sequencer](crate::sequencer).
    pub is_repeated: bool,
    /// Each place where it can fail, with its number among the plan's. The numbers are consecutive.
    pub fault_sites: FxHashMap<FaultSite, u32>,
}

/// One parallel operation of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub axes: Vec<StageAxis>,
    pub body: Vec<Stmt>,
    /// What the body gives to the sink.
    pub results: Vec<Value>,
    pub sink: Sink,
    /// How many of the last axes come after a value's own in the outputs, as for a `scan` down columns.
    pub axes_after_value: usize,
    /// Where the sink's results go. A filter's are followed by their count.
    pub outputs: Vec<Location>,
    pub column_totals: Option<ColumnTotals>,
}

/// Says of a map over rows that its last results, each a row, are combined element by element in blocks of rows. Their
/// outputs have one row for each block.
#[derive(Clone, Debug)]
pub(crate) struct ColumnTotals {
    pub operators: Vec<Prim>,
    pub rows_in_block: Expr,
    pub blocks: Expr,
}

impl KernelSpec {
    /// The stage whose axes the grid covers.
    pub fn stage(&self) -> &Stage {
        self.stages.last().expect("a kernel has a stage")
    }

    pub fn stage_mut(&mut self) -> &mut Stage {
        self.stages.last_mut().expect("a kernel has a stage")
    }

    /// Whether an array lies between two stages.
    pub fn is_window(&self, array: ArrayId) -> bool {
        let mut outputs = self.stages[..self.stages.len() - 1].iter().flat_map(|stage| &stage.outputs);
        outputs.any(|output| matches!(output, Location::Memory(memory) if memory.id == array))
    }

    /// The spec that one of the stages would have as a launch of its own.
    pub fn stage_alone(&self, stage: usize) -> Self {
        let stage = self.stages[stage].clone();
        let mut used: FxHashSet<Value> = stage.results.iter().copied().collect();
        for stmt in self.prologue.iter().chain(&stage.body) {
            stmt.for_each_use(&mut |value| _ = used.insert(value));
        }
        Self {
            name: self.name.clone(),
            origin: self.origin.clone(),
            fused: Vec::new(),
            function: self.function.clone(),
            captures: self.captures.iter().filter(|capture| used.contains(&capture.value)).cloned().collect(),
            prologue: self.prologue.clone(),
            stages: vec![stage],
            pipeline: None,
            follows_failure: self.follows_failure,
            is_repeated: self.is_repeated,
            fault_sites: self.fault_sites.clone(),
        }
    }

    pub fn statements(&self) -> impl Iterator<Item = &Stmt> {
        self.prologue.iter().chain(self.stages.iter().flat_map(|stage| &stage.body))
    }

    /// Whether it does the work of the source's loop or parallel operation with this name, which is not its own.
    pub fn holds_operation(&self, name: &str) -> bool {
        let mut holds = self.fused.iter().any(|fused| fused == name);
        for stmt in self.statements() {
            stmt.walk(&mut |inner| {
                holds |= inner.label.kind == LabelKind::Operation && inner.label.to_string() == name
            });
        }
        holds
    }

    /// The captured scalars that the host knows.
    pub fn host_values(&self) -> FxHashMap<Value, Expr> {
        let mut values = FxHashMap::default();
        for Capture { value, location } in &self.captures {
            if let Location::Host(expr) = location {
                values.insert(*value, expr.clone());
            }
        }
        values
    }

    /// The whole size of the arrays that the kernel reads and writes. Its footprints may be smaller.
    pub fn bytes(&self) -> Expr {
        let scalar_bytes = |value: Value| self.function.type_of(value).scalar.bytes() as i64;
        let mut sizes = Vec::new();
        for capture in &self.captures {
            if let Location::Memory(array) = &capture.location
                && !self.is_window(array.id)
            {
                sizes.push(array.len().times(scalar_bytes(capture.value)));
            }
        }
        let stage = self.stage();
        let stores_bytes = matches!(stage.sink, Sink::Pack { .. });
        for (output, &value) in stage.outputs.iter().zip(stage.values()) {
            if let Location::Memory(array) = output {
                sizes.push(array.len().times(if stores_bytes { 1 } else { scalar_bytes(value) }));
            }
        }
        Expr::sum(sizes)
    }

    /// Where a value of the host program is, if the kernel reads it.
    pub fn location_of(&self, value: Value) -> Option<&Location> {
        self.captures.iter().find(|capture| capture.value == value).map(|capture| &capture.location)
    }

    /// Has the kernel find a value of the host program in another place, if it reads it.
    pub fn relocate(&mut self, value: Value, location: &Location) {
        for capture in self.captures.iter_mut().filter(|capture| capture.value == value) {
            capture.location = location.clone();
        }
    }

    /// Whether computing an element a second time might give another value, as it has overwritten what it read.
    pub fn reads_its_outputs(&self) -> bool {
        self.captures.iter().any(|capture| self.stage().works_in(&capture.location))
    }

    /// The size of what one element gives beside its key.
    pub fn value_bytes(&self) -> i64 {
        self.stage().values().iter().map(|&value| self.function.type_of(value).scalar.bytes() as i64).sum()
    }
}

impl Stage {
    /// A stage with no axes, which runs its body once and stores the results. It has no outputs yet.
    pub fn single_item(body: Vec<Stmt>, results: Vec<Value>) -> Self {
        Self {
            axes: Vec::new(),
            body,
            results,
            sink: Sink::Map,
            axes_after_value: 0,
            outputs: Vec::new(),
            column_totals: None,
        }
    }

    /// The stage of a map that computes all the elements along a short axis together. `axes` are its others.
    pub fn picking(axes: Vec<StageAxis>, picks: Picks<'_>) -> Self {
        let axes_after_value = axes.len() - picks.axis;
        Self { axes, axes_after_value, ..Self::single_item(picks.shared.to_vec(), picks.literals) }
    }

    pub fn axes_before_value(&self) -> usize {
        self.axes.len() - self.axes_after_value
    }

    /// The number of elements that the axes span.
    pub fn elements(&self) -> Expr {
        Expr::product(self.axes.iter().map(|axis| &axis.extent))
    }

    /// The number of bins of a `hist`.
    pub fn bins(&self) -> Expr {
        Expr::product(self.base_shape())
    }

    /// The shape of the arrays that a `hist` or `scatter` writes to.
    pub fn base_shape(&self) -> &[Expr] {
        match &self.outputs[0] {
            Location::Memory(array) => &array.shape,
            _ => unreachable!("a `hist` or `scatter` gives arrays"),
        }
    }

    /// The first results, which steer the sink instead of being kept.
    pub fn keys(&self) -> &[Value] {
        &self.results[..self.sink.key_count()]
    }

    /// Whether the body reads an array in the memory that the stage writes. The host sees to it that no element then
    /// reads what another writes.
    pub fn works_in(&self, location: &Location) -> bool {
        self.outputs.contains(location)
    }

    /// Whether it is one work-item's, which may then treat such an array as it does a private one.
    pub fn owns(&self, location: &Location) -> bool {
        let is_shared_out = |stmt: &Stmt| stmt.op.as_parallel().is_some_and(Parallel::stores);
        self.axes.is_empty() && self.works_in(location) && !self.body.iter().any(is_shared_out)
    }

    /// The results that the sink keeps: all but the keys.
    pub fn values(&self) -> &[Value] {
        &self.results[self.sink.key_count()..]
    }
}
