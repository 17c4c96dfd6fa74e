//! What a variant's code may take for granted, because its guards have checked it.
//!
//! Assumptions follow from the spec's memory accesses and the schedule alone, so the host can choose among variants
//! before any has code. Lowering only queries them, and must be right where they say nothing. An assumption that
//! lowering has no use for costs only the calls that fail its guard, which take a later variant.

use super::{Guard, GuardKind, Problem, Schedule, SimtFactors, SimtTiles};
use crate::ScalarType;
use crate::analysis::{INDEX32_LIMIT, IndexWidth, MemoryAccess, Stride};
use crate::host_ir::{ArrayId, Expr};
use crate::ir::{Sink, Value};
use crate::spec::{Capture, DeviceArray, Location};

/// The widest access that a GPU's work-item makes with one instruction.
pub(crate) const WIDE_ACCESS_BYTES: u32 = 16;
/// The most adjacent elements that a work-item fetches for a staged panel with one access.
pub(crate) const STAGED_FETCH_ELEMENTS: u32 = 4;
/// Adding 1.5 * 2^23 to an `f32` coordinate below this leaves its nearest integer in the low bits.
const ROUNDED_COORDINATE_LIMIT: u32 = 1 << 22;

/// How much a variant may assume of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Generality {
    /// Whatever helps its schedule.
    Usual,
    /// The same, but nothing about where views start. It is the twin of an aligned variant that sums floats.
    AnyOffset,
    /// No variant follows it, so nothing but that indices fit the target's integers.
    LastResort,
}

/// What is known of the shape of a sampled array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SampledShape {
    pub has_elements: bool,
    /// Whether the last axis has at least two elements, so that every cell has a right-hand neighbour.
    pub has_two_columns: bool,
    /// Whether it has several axes, all so short that the device rounds a coordinate by adding a constant.
    pub rounds_by_adding: bool,
}

/// A host value that is a multiple of a power of two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Multiple {
    pub value: Expr,
    pub of: u32,
}

/// A view whose offset is a multiple of `bytes`, a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct AlignedView {
    array: ArrayId,
    bytes: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Assumptions {
    is_aligned: bool,
    multiples: Vec<Multiple>,
    aligned_views: Vec<AlignedView>,
    /// The offset in elements of each view, if those are assumed to fit 32 bits.
    narrow_offsets: Option<Vec<Expr>>,
    /// The conditions on the shapes of sampled arrays.
    sampled: Vec<Expr>,
    rounds_to_nearest: bool,
}

impl Assumptions {
    /// The lengths of rows that are known to be multiples.
    pub fn multiples(&self) -> &[Multiple] {
        &self.multiples
    }

    /// The power of two, in bytes, to which an array's first element may be taken to be aligned. It is 1 for a
    /// schedule that is not aligned, whose accesses to global memory are never merged.
    pub fn alignment(&self, array: &DeviceArray) -> u32 {
        if self.is_aligned && array.at_start {
            return WIDE_ACCESS_BYTES;
        }
        self.aligned_views.iter().find(|view| view.array == array.id).map_or(1, |view| view.bytes)
    }

    /// Whether every view's offset, in elements, fits 32 bits. If not, the target has 64-bit integers.
    pub fn offsets_fit_32_bits(&self) -> bool {
        self.narrow_offsets.is_some()
    }

    pub fn sampled_shape(&self, shape: &[Expr]) -> SampledShape {
        let holds = |condition: &Expr| condition.as_integer() == Some(1) || self.sampled.contains(condition);
        let conditions = SampledConditions::of(shape);
        let has_elements = holds(&conditions.has_elements);
        SampledShape {
            has_elements,
            has_two_columns: has_elements && holds(&conditions.has_two_columns),
            rounds_by_adding: self.rounds_to_nearest && shape.len() > 1 && conditions.is_short.iter().all(holds),
        }
    }

    /// What the host must check.
    pub fn guards(&self) -> Vec<Guard> {
        let mut guards = Vec::new();
        for Multiple { value, of } in &self.multiples {
            guards.push(Guard::new(GuardKind::RowLength, value.is_multiple_of(*of)));
        }
        for view in &self.aligned_views {
            guards.push(Guard::new(GuardKind::Alignment, Expr::Offset(view.array).is_multiple_of(view.bytes)));
        }
        for offset in self.narrow_offsets.iter().flatten() {
            guards.push(Guard::new(GuardKind::Index32, offset.lt(INDEX32_LIMIT)));
        }
        for condition in &self.sampled {
            guards.push(Guard::new(GuardKind::SampledShape, condition.clone()));
        }
        guards
    }

    fn assume_multiple(&mut self, value: &Expr, of: u32) {
        if of == 1 || value.as_constant().is_some() {
            return;
        }
        match self.multiples.iter_mut().find(|known| known.value == *value) {
            Some(known) => known.of = known.of.max(of),
            None => self.multiples.push(Multiple { value: value.clone(), of }),
        }
    }

    fn assume_aligned(&mut self, array: ArrayId, bytes: u32) {
        match self.aligned_views.iter_mut().find(|view| view.array == array) {
            Some(view) => view.bytes = view.bytes.max(bytes),
            None => self.aligned_views.push(AlignedView { array, bytes }),
        }
    }
}

/// The conditions under which sampling needs fewer instructions.
struct SampledConditions {
    has_elements: Expr,
    has_two_columns: Expr,
    is_short: Vec<Expr>,
}

impl SampledConditions {
    fn of(shape: &[Expr]) -> Self {
        Self {
            has_elements: Expr::product(shape).ge(1u32),
            has_two_columns: shape[shape.len() - 1].ge(2u32),
            is_short: shape.iter().map(|size| size.lt(ROUNDED_COORDINATE_LIMIT)).collect(),
        }
    }
}

/// An array in global memory that the kernel reads or writes.
struct Operand<'a> {
    array: &'a DeviceArray,
    /// The size of what the kernel loads or stores at a time.
    element_bytes: u32,
    /// The value by which the body knows it, unless it is an output.
    captured_as: Option<Value>,
}

impl Operand<'_> {
    /// The length of its rows, if it has several.
    fn row(&self) -> Option<&Expr> {
        match &self.array.shape[..] {
            [_, .., row] => Some(row),
            _ => None,
        }
    }

    /// Stores do not say which output they go to, so each is taken to go to all.
    fn may_be_target_of(&self, access: &MemoryAccess) -> bool {
        access.load.map(|(array, _)| array) == self.captured_as
    }
}

/// An index of which each work-item has `length` adjacent values, from a multiple of `length` on.
struct Run {
    index: Value,
    length: u32,
}

/// The largest power of two that divides a positive number.
fn power_of_two_in(number: u32) -> u32 {
    1 << number.trailing_zeros()
}

fn run_length(factors: SimtFactors) -> u32 {
    if factors.lanes == 1 { power_of_two_in(factors.tile()) } else { factors.vector }
}

impl<'a> Problem<'a> {
    pub fn assumptions(&self, schedule: &Schedule, index_width: IndexWidth, generality: Generality) -> Assumptions {
        let operands = self.operands();
        let mut assumptions = Assumptions {
            is_aligned: schedule.is_aligned(),
            rounds_to_nearest: self.machine.rounds_to_nearest(),
            ..Assumptions::default()
        };
        if schedule.is_aligned() {
            self.assume_alignment(schedule, &operands, &mut assumptions);
        }
        if generality == Generality::AnyOffset {
            assumptions.aligned_views.clear();
        }
        if self.assumes_narrow_offsets(schedule, index_width, generality) {
            let views = operands.iter().filter(|operand| !operand.array.at_start);
            let offsets = views.map(|view| Expr::Offset(view.array.id).div(view.element_bytes));
            assumptions.narrow_offsets = Some(offsets.collect());
        }
        if generality != Generality::LastResort {
            assumptions.sampled = self.sampled_conditions();
        }
        assumptions
    }

    fn operands(&self) -> Vec<Operand<'a>> {
        let spec = self.spec;
        let stage = spec.stage();
        let bytes_of = |value: Value| match spec.function.type_of(value).scalar {
            // Such a target addresses the halves.
            ScalarType::I64 if !self.machine.int64 => 4,
            scalar => scalar.bytes() as u32,
        };
        let mut operands = Vec::new();
        for Capture { value, location } in &spec.captures {
            if let Location::Memory(array) = location {
                operands.push(Operand { array, element_bytes: bytes_of(*value), captured_as: Some(*value) });
            }
        }
        for (position, location) in stage.outputs.iter().enumerate() {
            if let Location::Memory(array) = location {
                let element_bytes = match stage.values().get(position) {
                    Some(&value) if !matches!(stage.sink, Sink::Pack { .. }) => bytes_of(value),
                    _ => 1,
                };
                operands.push(Operand { array, element_bytes, captured_as: None });
            }
        }
        operands
    }

    /// A guard on an offset would send a far view to another schedule, which groups a float sum differently. So a
    /// kernel that sums floats has 64-bit offsets. Those cost `examples/kernels/nbody.kir` 19% on an H100, so an
    /// aligned variant keeps the guard, and leaves far views to its twin.
    fn assumes_narrow_offsets(&self, schedule: &Schedule, index_width: IndexWidth, generality: Generality) -> bool {
        match index_width {
            IndexWidth::Full64 => false,
            IndexWidth::Only32 => true,
            IndexWidth::Guarded32 => {
                let has_twin = schedule.is_aligned() && generality == Generality::Usual;
                has_twin || !self.regroups_floats()
            }
        }
    }

    fn sampled_conditions(&self) -> Vec<Expr> {
        let mut all = Vec::new();
        for array in &self.structure.sampled {
            let shape = &self.facts.shapes[array];
            let conditions = SampledConditions::of(shape);
            all.extend([conditions.has_elements, conditions.has_two_columns]);
            if shape.len() > 1 && self.machine.rounds_to_nearest() {
                all.extend(conditions.is_short);
            }
        }
        all.retain(|condition| condition.as_constant().is_none());
        all
    }

    /// Assumes what lets adjacent accesses of a work-item merge: that their rows, and the views, start at a multiple of
    /// the merged access.
    fn assume_alignment(&self, schedule: &Schedule, operands: &[Operand<'_>], assumptions: &mut Assumptions) {
        let runs = self.runs(schedule);
        for operand in operands {
            let widest = (WIDE_ACCESS_BYTES / operand.element_bytes).max(1);
            let mut merged = 1;
            let mut is_repeated = operand.captured_as.is_some_and(|array| self.facts.uses.get(&array) > Some(&1));
            for access in self.structure.accesses.iter().filter(|access| operand.may_be_target_of(access)) {
                is_repeated |= access.weight > 1.0;
                if self.walks_row(access) {
                    merged = merged.max(schedule.strip().min(widest));
                }
                for run in &runs {
                    if let stride @ Stride::Known(step) = access.along(run.index)
                        && stride.is_dense()
                    {
                        merged = merged.max(power_of_two_in(run.length * step.unsigned_abs() as u32).min(widest));
                    }
                }
            }
            // A scan's axes are one range, whose vectors run across the ends of rows.
            if let Some(row) = operand.row()
                && !matches!(schedule, Schedule::SimtScan(_))
            {
                assumptions.assume_multiple(row, merged);
            }
            // One element's own accesses may be adjacent too, as those to the fields of a record are.
            let elements = if is_repeated { widest } else { merged };
            if elements > 1 && !operand.array.at_start && !operand.array.shape.is_empty() {
                assumptions.assume_aligned(operand.array.id, elements * operand.element_bytes);
            }
        }
        if let Schedule::SimtTiles(tiles) = schedule {
            self.assume_whole_vectors(tiles, operands, assumptions);
        }
    }

    /// Where an index with vectors runs along whole rows, assumes that no vector is cut by the row's end.
    fn assume_whole_vectors(&self, tiles: &SimtTiles, operands: &[Operand<'_>], assumptions: &mut Assumptions) {
        let mut assume = |end: &Expr, vector: u32| {
            if operands.iter().any(|operand| operand.row() == Some(end)) {
                assumptions.assume_multiple(end, vector);
            }
        };
        if tiles.is_lockstep() {
            for (axis, factors) in tiles.axes.iter().enumerate() {
                assume(self.extent(axis), factors.vector);
            }
        }
        for inner in self.structure.mapped(false) {
            let range = inner.parallel.ranges[inner.range];
            if let Some(end) = self.facts.host.get(&range.end)
                && self.facts.constant(range.start) == Some(0)
            {
                assume(end, tiles.inner.factors().vector);
            }
        }
    }

    fn runs(&self, schedule: &Schedule) -> Vec<Run> {
        let last_axis = |factors: SimtFactors| {
            vec![Run { index: self.index(self.spec.stage().axes.len() - 1), length: run_length(factors) }]
        };
        let tiles = match schedule {
            Schedule::SimtTiles(tiles) => tiles,
            Schedule::SimtScan(scan) => return last_axis(scan.factors),
            Schedule::Hist(hist) => return last_axis(hist.traversal.factors()),
            Schedule::Sort(sort) => return last_axis(sort.traversal.factors()),
            Schedule::SimdTiles(_) | Schedule::SimdScan(_) | Schedule::PipelineTiles(_) => return Vec::new(),
        };
        let least = if tiles.inner.is_staged() { STAGED_FETCH_ELEMENTS } else { 1 };
        let mut runs = Vec::new();
        for (axis, &factors) in tiles.axes.iter().enumerate() {
            runs.push(Run { index: self.index(axis), length: run_length(factors).max(least) });
        }
        for inner in self.structure.mapped(false) {
            runs.push(Run { index: inner.index(), length: run_length(tiles.inner.factors()).max(least) });
        }
        runs.retain(|run| run.length > 1);
        runs
    }
}
