//! Footprints: for a box of a stage's axes, the box of each array that those elements read or write.
//!
//! They are bounded regular sections without strides (Havlak and Kennedy, "An Implementation of Interprocedural Bounded
//! Regular Section Analysis", 1991), with bounds that the host evaluates. For the box `y0..y1` of
//!
//! ```text
//! map y in 0..h { reduce(+) x in 0..w { a[max(y - 1, 0), x] * weights[x / 4] + table[i64(key[y])] } }
//! ```
//!
//! the footprint of `a` is `[max(y0 - 1, 0)..max(y1 - 2, 0) + 1, 0..w]` and that of `weights` is `[0..(w - 1) / 4 + 1]`.
//! Both are exact. An index that comes from data may be anywhere that its type allows, so the footprint of `table` is
//! not, though it is known to be touched at no more than `y1 - y0` elements.
//!
//! A footprint holds for calls in which no range around the access is empty, and in which the `i64` arithmetic of
//! indices does not wrap. Where a range is empty, it may hold elements that are not touched.
//!
//! `indices` bounds each value, and `region` turns the bounds of an access's indices into a box.

mod indices;
mod region;

use rustc_hash::FxHashMap;

use self::indices::IndexBounds;
use self::region::{Region, Regions};
use super::Facts;
use crate::host_ir::{ArrayId, Expr};
use crate::ir::{Block, Op, Prim, Sink, Stmt, Value, with_deep_stack};
use crate::spec::{DeviceArray, KernelSpec, Location, Stage};

/// The indices `start..end` of one axis.
#[derive(Clone, Debug, PartialEq)]
pub struct AxisRange {
    /// The first index.
    pub start: Expr,
    /// The first index past the range.
    pub end: Expr,
}

impl AxisRange {
    fn whole(size: &Expr) -> Self {
        Self { start: 0u32.into(), end: size.clone() }
    }

    fn len(&self) -> Expr {
        self.start.binary(Prim::Span, &self.end)
    }
}

/// The part of one array that a kernel reads, or that it writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    /// The array.
    pub array: ArrayId,
    /// Whether the part is written. Otherwise it is read.
    pub is_written: bool,
    /// A box that holds every element that is touched.
    pub axes: Vec<AxisRange>,
    /// Whether every element of the box is known to be touched.
    pub is_exact: bool,
    /// The most bytes that are touched, each counted once. For a diagonal or a gather it is less than the box holds.
    pub bytes: Expr,
}

impl Footprint {
    /// Those of all of a kernel's elements.
    pub(crate) fn of_kernel(spec: &KernelSpec) -> Vec<Self> {
        with_deep_stack(|| {
            let facts = Facts::of_spec(spec);
            let all = spec.stages.iter().flat_map(|stage| Self::of_box(spec, &facts, stage, &whole_box(stage)));
            all.filter(|footprint| !spec.is_window(footprint.array)).collect()
        })
    }

    /// Those of the elements of a stage in a box, which has a range for each axis. Reads come before writes.
    pub(crate) fn of_box(spec: &KernelSpec, facts: &Facts<'_>, stage: &Stage, axes: &[AxisRange]) -> Vec<Self> {
        let mut walk = Walk { bounds: IndexBounds::new(spec, facts, stage, axes), reads: FxHashMap::default() };
        let inputs = || spec.captures.iter().filter_map(|capture| Some((capture.value, in_memory(&capture.location)?)));
        walk.reads.extend(inputs().map(|(value, array)| (value, Regions::new(array))));
        for stmt in spec.prologue.iter().chain(&stage.body) {
            walk.statement(stmt, true);
        }
        walk.read_whole(&stage.results);
        if let Some(combiner) = stage.sink.combiner() {
            walk.bounds.enter_params(&combiner.block.params);
            walk.block(&combiner.block, false);
        }

        let element_bytes = |value| spec.function.type_of(value).scalar.bytes();
        let mut footprints = Vec::new();
        for (value, _) in inputs() {
            footprints.extend(walk.reads[&value].footprint(false, element_bytes(value), &walk.bounds));
        }
        for (output, &value) in stage.outputs.iter().zip(stage.values()) {
            let Some(array) = in_memory(output) else { continue };
            let mut writes = Regions::new(array);
            writes.add(walk.written_region(stage, array, axes == whole_box(stage)));
            let bytes = if matches!(stage.sink, Sink::Pack { .. }) { 1 } else { element_bytes(value) };
            footprints.extend(writes.footprint(true, bytes, &walk.bounds));
        }
        footprints
    }
}

fn whole_box(stage: &Stage) -> Vec<AxisRange> {
    stage.axes.iter().map(|axis| AxisRange::whole(&axis.extent)).collect()
}

fn in_memory(location: &Location) -> Option<&DeviceArray> {
    if let Location::Memory(array) = location { Some(array) } else { None }
}

struct Walk<'a> {
    bounds: IndexBounds<'a>,
    /// What is read of each array of the host.
    reads: FxHashMap<Value, Regions<'a>>,
}

impl Walk<'_> {
    fn block(&mut self, block: &Block, is_certain: bool) {
        for stmt in &block.stmts {
            self.statement(stmt, is_certain);
        }
        self.read_whole(&block.results);
    }

    /// `is_certain` is whether the statement runs for all values of the indices around it.
    fn statement(&mut self, stmt: &Stmt, is_certain: bool) {
        match &stmt.op {
            Op::Load(access) if let Some(regions) = self.reads.get_mut(&access.array) => {
                let mut region = Region::at(&access.indices, &self.bounds);
                region.is_exact &= is_certain;
                region.is_inside &= is_certain && access.checked == 0;
                regions.add(region);
            }
            Op::Dim { .. } => {}
            op => op.for_each_operand(|operand| self.read_whole(&[operand])),
        }
        let scope = self.bounds.enter(stmt);
        for (position, block) in stmt.op.blocks().enumerate() {
            // The second block is the other side of a branch, or an operator.
            self.block(block, is_certain && scope.is_rectangular && position == 0);
        }
        self.bounds.leave(stmt, scope);
    }

    /// An array that is used other than by a load is sampled, copied or handed on, and any of it may then be read.
    fn read_whole(&mut self, values: &[Value]) {
        for value in values {
            if let Some(regions) = self.reads.get_mut(value) {
                regions.add_whole();
            }
        }
    }

    fn written_region(&self, stage: &Stage, array: &DeviceArray, is_whole_box: bool) -> Region {
        let rank = array.shape.len();
        match stage.sink {
            Sink::Map if stage.column_totals.is_some() => Region { is_exact: is_whole_box, ..Region::whole(rank) },
            Sink::Map | Sink::Scan(_) => {
                let indices: Vec<Value> = stage.axes.iter().map(|axis| axis.index).collect();
                Region::at(&indices, &self.bounds).with_whole_axes(stage.axes_before_value(), rank)
            }
            // After a failed check, the indices may be outside the array and nothing is stored.
            Sink::Scatter { .. } if stage.sink.is_region() => {
                Region { is_inside: false, ..Region::at(&stage.keys()[1..], &self.bounds) }
            }
            // An index outside the array is dropped.
            Sink::Scatter { .. } => Region { is_inside: false, ..Region::at(&stage.results[..1], &self.bounds) },
            Sink::Filter => Region::whole(rank),
            _ => Region { is_exact: is_whole_box, ..Region::whole(rank) },
        }
    }
}
