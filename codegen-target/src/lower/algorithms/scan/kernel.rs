//! What every kernel of a scan or a filter needs: its elements, and how a batch of them becomes results.

use std::rc::Rc;

use crate::ScalarType;
use crate::kernel::{Builder, Reg};
use crate::lower::body::{Context, Emitter};
use crate::lower::collectives::CooperatingLanes;
use crate::lower::operator::{Carry, Operator};
use crate::lower::ranges::{Batch, Part, RangeMapping};
use crate::lower::simd::VectorSteps;
use crate::lower::simt::LaneSteps;
use crate::lower::values::{Interval, Members, Region, Unrolled, Write};
use crate::schedule::{SimdFactors, SimtFactors};

/// A few stores in flight hide the latency of the loads from local memory before them.
const COPY_UNROLL: u32 = 4;

/// How a group steps through its elements.
#[derive(Clone, Copy)]
pub(super) enum Stepping {
    Simd(SimdFactors),
    Simt {
        factors: SimtFactors,
        /// Whether a filter packs what it keeps in local memory, so that it stores it contiguously.
        packs_kept: bool,
    },
}

impl Stepping {
    pub fn factors(self) -> SimtFactors {
        match self {
            Self::Simd(factors) => factors.into(),
            Self::Simt { factors, .. } => factors,
        }
    }

    /// With one element at a time for each work-item.
    pub fn without_tiles(self) -> Self {
        match self {
            Self::Simd(_) => Self::Simd(SimdFactors::ONE),
            Self::Simt { factors, packs_kept } => {
                Self::Simt { factors: SimtFactors { lanes: factors.lanes, ..SimtFactors::ONE }, packs_kept }
            }
        }
    }

    pub fn mapping<'k>(self, builder: &'k Builder) -> Rc<dyn RangeMapping<'k> + 'k> {
        match self {
            Self::Simd(factors) => Rc::new(VectorSteps::new(builder, factors)),
            Self::Simt { factors, .. } => Rc::new(LaneSteps::new(self.lanes(builder), factors)),
        }
    }

    fn lanes(self, builder: &Builder) -> CooperatingLanes<'_> {
        let count = self.factors().lanes;
        CooperatingLanes { count, stride: 1, own: if count == 1 { builder.index(0) } else { builder.local_id() } }
    }
}

pub(super) struct ScanKernel<'k> {
    pub stepping: Stepping,
    /// The whole group.
    pub lanes: CooperatingLanes<'k>,
    pub operator: Operator<'k>,
    /// The number of elements.
    pub len: Reg<'k>,
    pub outputs: Vec<Region<'k>>,
}

impl<'k> ScanKernel<'k> {
    pub fn new(emitter: &Emitter<'k>, stepping: Stepping) -> Self {
        let stage = emitter.variant.spec.stage();
        Self {
            stepping,
            lanes: stepping.lanes(emitter.builder),
            operator: stage.sink.combiner().map_or(Operator::Count, Operator::Of),
            len: emitter.builder.size("len", &stage.elements()),
            outputs: emitter.open_outputs(),
        }
    }

    pub fn is_filter(&self) -> bool {
        matches!(self.operator, Operator::Count)
    }

    pub fn is_leader(&self) -> Reg<'k> {
        self.lanes.own.equals(0)
    }

    pub fn part(&self, range: Interval<'k>) -> Part<'k> {
        Part { range, ..Part::all_of(Interval::up_to(self.len)) }
    }

    pub fn new_carry(&self, emitter: &Emitter<'k>) -> Carry<'k> {
        Carry::new(emitter, &Context::scalar(), self.operator)
    }

    /// Emits the body at these row-major positions, and gives its results.
    pub fn results_at(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        positions: &Unrolled<'k>,
    ) -> Members<'k> {
        let mut outer = positions.clone();
        let mut indices = Vec::new();
        for axis in (1..emitter.variant.spec.stage().axes.len()).rev() {
            let extent = emitter.extent(axis);
            let rows = outer.map(|position| divide_into_rows(position, extent));
            // The remainder stays an affine form, so that a row-major address folds back into the position.
            indices.insert(0, outer.zip(&rows, |position, row| position - row * extent));
            outer = rows;
        }
        indices.insert(0, outer);
        emitter.bind_axes(&indices);
        emitter.body_results(context)
    }

    /// The same, as operands. A filter's values follow its count of 0 or 1.
    pub fn operands_at(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        positions: &Unrolled<'k>,
    ) -> Members<'k> {
        let mut results = self.results_at(emitter, context, positions);
        match self.operator {
            Operator::Of(combiner) => results = emitter.as_operand(combiner, results),
            Operator::Count => results[0] = results[0].to(emitter.builder.index_ty()),
        }
        results
    }

    /// Writes a batch's results, given the combination of all that is before it.
    pub fn write_batch(
        &self,
        emitter: &mut Emitter<'k>,
        batch: &Batch<'k>,
        before: &[Unrolled<'k>],
        outputs: &[Region<'k>],
    ) {
        if !self.is_filter() {
            return batch.write_prefixes(emitter, outputs, self.operator, before);
        }
        let outputs = Vec::from_iter(outputs.iter().map(|output| output.starting_at(&before[0])));
        match self.pack_kept(emitter, batch) {
            Some(packed) => {
                emitter.builder.barrier();
                self.copy_packed(batch, &packed, &outputs);
            }
            None => write_kept(emitter, batch, &outputs),
        }
    }

    /// Packs a batch's kept values in local memory, if the schedule says so. A barrier must follow.
    pub fn pack_kept(&self, emitter: &Emitter<'k>, batch: &Batch<'k>) -> Option<Vec<Region<'k>>> {
        let builder = emitter.builder;
        let Stepping::Simt { factors, packs_kept: true } = self.stepping else { return None };
        let room = |value: &Unrolled<'k>| {
            Region::whole(builder.local("kept", value.ty(), factors.span()), builder.index(factors.span()))
        };
        let packed: Vec<Region<'k>> = batch.values[1..].iter().map(room).collect();
        // The last batch must have been copied. If there are several warps, scanning them has had barriers since.
        if self.lanes.warp(emitter.variant) == self.lanes.count {
            builder.barrier();
        }
        write_kept(emitter, batch, &packed);
        Some(packed)
    }

    /// Copies a batch's packed values to the start of `outputs`, with neighbouring lanes at neighbouring places.
    pub fn copy_packed(&self, batch: &Batch<'k>, packed: &[Region<'k>], outputs: &[Region<'k>]) {
        let builder = self.len.builder;
        let CooperatingLanes { count: lanes, own, .. } = self.lanes;
        let iterations = (batch.total[0].at(0) - own).div_ceil(lanes);
        builder.for_unrolled(builder.index(0), iterations, Some(COPY_UNROLL), |iteration| {
            let at = own + iteration * lanes;
            for (from, to) in packed.iter().zip(outputs) {
                to.buffer.store(to.origin.at(0) + at, from.buffer.load(at));
            }
        });
    }

    /// Writes a filter's count from the group where `is_last` holds.
    pub fn write_count(&self, emitter: &Emitter<'k>, is_last: Reg<'k>, total: &[Unrolled<'k>]) {
        if !self.is_filter() {
            return;
        }
        let location = emitter.variant.spec.stage().outputs.last().expect("a filter gives its count");
        let region = emitter.open_location("count", location, ScalarType::I64, true);
        let region = region.guarded(Some(&(is_last & self.is_leader()).into()));
        emitter.write(&Context::scalar(), emitter.scalar_writes(&region, ScalarType::I64, total[0].clone()));
    }
}

/// Divides positions by the length of a row. A CPU has no vector division, but most of its vectors lie in one row.
fn divide_into_rows<'k>(positions: Reg<'k>, row_len: Reg<'k>) -> Reg<'k> {
    let width = positions.width();
    let divide_each = || positions.div_rem(row_len).0;
    if width == 1 || row_len.as_integer().is_some() {
        return divide_each();
    }
    let first_row = positions.lane(0).div_rem(row_len).0;
    let is_one_row = (positions.lane(width - 1) - first_row * row_len).lt(row_len);
    row_len.builder.choose(is_one_row, || first_row, divide_each)
}

/// Writes each kept value of a batch at its rank.
fn write_kept<'k>(emitter: &Emitter<'k>, batch: &Batch<'k>, regions: &[Region<'k>]) {
    // Ranks may be equal where nothing is kept, so the instances' writes cannot be merged.
    for instance in 0..batch.context.instances {
        let is_kept = batch.values[0].at(instance).gt(0);
        let rank = batch.prefixes[0].at(instance) - 1;
        let values = Vec::from_iter(batch.values[1..].iter().map(|value| value.at(instance).into()));
        emitter.write(&batch.context.unmasked(), Write::each(regions, &rank.into(), Some(&is_kept.into()), &values));
    }
}
