//! Block and register tiling, as in Volkov and Demmel, "Benchmarking GPUs to Tune Dense Linear Algebra" (2008).
//!
//! In `reduce k { a[i, k] * b[k, j] }`, the work-items of a group load the same few rows of `a` and columns of `b` over
//! and over. So the group copies each into a *panel* in local memory, for a few steps of the range at a time. The copy
//! goes through registers, a round ahead, which hides its latency. Each panel is double-buffered, so a round needs only
//! one barrier:
//!
//! ```c
//! fetched = this work-item's share of the first round's loads;
//! for (round = 0; round < rounds; round++) {
//!   panel[round % 2][its share] = fetched;
//!   barrier();
//!   fetched = its share of the next round's loads;
//!   for (k = 0; k < 16; k++) total[0..8][0..8] += panel_a[round % 2][k][its rows] * panel_b[round % 2][k][its columns];
//! }
//! ```
//!
//! Any load is staged that depends on only one of the axes. Nothing here knows what the reduction computes.

use crate::analysis::Reused;
use crate::ir::Value;
use crate::kernel::Reg;
use crate::lower::body::{Accumulator, Context, Emitter, Operation};
use crate::lower::ranges::{Part, StagedReduction};
use crate::lower::values::{Interval, Members, Region, Unrolled, UnrolledVar, Write, clamped_run};
use crate::schedule::{STAGED_FETCH_ELEMENTS, WIDE_ACCESS_BYTES};

/// A work-item's tile, within its group's.
pub(super) struct StagedTile<'k> {
    pub axes: Vec<StagedAxis<'k>>,
    /// The steps of the range in one round.
    pub steps: u32,
    /// Whether adjacent loads can be merged.
    pub is_aligned: bool,
}

pub(super) struct StagedAxis<'k> {
    /// The group's first index.
    pub origin: Reg<'k>,
    /// The number of the group's indices.
    pub span: u32,
    /// How far each of the work-item's instances is from the origin.
    pub offsets: Unrolled<'k>,
}

/// The staged values of one load: for each step of a round, a row with the group's indices along one axis.
struct Panel<'k> {
    reused: Reused,
    /// Both of its buffers.
    memory: Region<'k>,
    pitch: u32,
    steps: u32,
    /// Where each vector starts that this work-item copies. A vector lies along the index that is contiguous in memory.
    share: Vec<Cell<'k>>,
    vector: u32,
    fetched: UnrolledVar<'k>,
}

#[derive(Clone, Copy)]
struct Cell<'k> {
    step: Reg<'k>,
    column: Reg<'k>,
}

impl<'k> Panel<'k> {
    fn new(emitter: &Emitter<'k>, tile: &StagedTile<'k>, reused: Reused) -> Self {
        let builder = emitter.builder;
        let group = emitter.variant.conventions.group;
        let element = emitter.type_in_kernel(reused.value);
        let (columns, steps) = (tile.axes[reused.axis].span, tile.steps);
        let widest = (WIDE_ACCESS_BYTES / element.scalar.bytes() as u32).min(STAGED_FETCH_ELEMENTS);
        let own_elements = columns * steps / group;
        let vector = if tile.is_aligned { widest.min(own_elements) } else { 1 };

        // A load that is contiguous along the range is transposed on its way. The padding spreads that over the banks.
        let pitch = if reused.is_along_inner { columns + widest } else { columns };
        let len = 2 * pitch * steps;
        let memory = Region::whole(builder.local("panel", element, len), builder.index(len));

        let mut share = Vec::new();
        for at in 0..own_elements / vector {
            let number = builder.local_id() + at * group;
            share.push(if reused.is_along_inner {
                let (column, step) = number.div_rem(steps / vector);
                Cell { step: step * vector, column }
            } else {
                let (step, column) = number.div_rem(columns / vector);
                Cell { step, column: column * vector }
            });
        }
        let fetched = UnrolledVar::unset(builder, "fetched", element, own_elements as usize);
        Self { reused, memory, pitch, steps, share, vector, fetched }
    }

    fn buffer_of(&self, round: Reg<'k>) -> Region<'k> {
        self.memory.starting_at(&((round & 1) * (self.pitch * self.steps)).into())
    }

    /// Loads this work-item's share of the steps from `first` on into registers. Indices past an end are moved inside.
    fn fetch(
        &self,
        emitter: &mut Emitter<'k>,
        tile: &StagedTile<'k>,
        range_index: Value,
        first: Reg<'k>,
        end: Reg<'k>,
    ) {
        let Reused { value, axis, is_along_inner } = self.reused;
        let extent = emitter.extent(axis);
        let (step_run, column_run) = if is_along_inner { (self.vector, 1) } else { (1, self.vector) };
        let mut steps = Vec::new();
        let mut columns = Vec::new();
        for cell in &self.share {
            let for_each_lane = |run: Vec<Reg<'k>>| run.into_iter().cycle().take(self.vector as usize);
            steps.extend(for_each_lane(clamped_run(first + cell.step, step_run, end)));
            columns.extend(for_each_lane(clamped_run(tile.axes[axis].origin + cell.column, column_run, extent)));
        }
        let context = Context::scalar().shaped(steps.len(), 1);
        let axes = &emitter.variant.spec.stage().axes;
        // The load does not move along the tile's other axis, but its arithmetic may add and subtract that index.
        let other = if axis + 1 == axes.len() { axis - 1 } else { axis + 1 };
        let indices = [
            (range_index, steps.into_iter().collect()),
            (axes[axis].index, columns.into_iter().collect()),
            (axes[other].index, tile.axes[other].origin.into()),
        ];
        self.fetched.set(&emitter.recompute(&context, value, &indices));
    }

    /// Stores what was fetched.
    fn fill(&self, emitter: &Emitter<'k>, round: Reg<'k>) {
        let distance = if self.reused.is_along_inner { self.pitch } else { 1 };
        let mut elements = Vec::new();
        for cell in &self.share {
            elements.extend((0..self.vector).map(|lane| cell.step * self.pitch + cell.column + lane * distance));
        }
        let region = self.buffer_of(round).starting_at(&elements.into_iter().collect());
        emitter.write(&Context::scalar(), vec![Write { region, value: self.fetched.get() }]);
    }

    /// The load's value in each instance of the tile, at one step of a round.
    fn read(
        &self,
        emitter: &Emitter<'k>,
        context: &Context<'k>,
        tile: &StagedTile<'k>,
        round: Reg<'k>,
        step: Reg<'k>,
    ) -> Unrolled<'k> {
        let elements = tile.axes[self.reused.axis].offsets.map(|column| step * self.pitch + column);
        emitter.read(context, &self.buffer_of(round), &elements)
    }
}

impl<'k> StagedReduction<'k> for StagedTile<'k> {
    fn reduce(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        part: Part<'k>,
    ) -> Members<'k> {
        let builder = emitter.builder;
        let variant = emitter.variant;
        let combiner = operation.combiner().expect("what is staged is a reduction");
        let range_index = operation.parallel.body.params[0];
        let Interval { start, end } = part.range;
        let panels = Vec::from_iter(variant.structure.reused.iter().map(|&reused| Panel::new(emitter, self, reused)));
        let accumulator =
            Accumulator::new(emitter, context, combiner, part.bound_on_steps(1)).with_steps_per_iteration(self.steps);

        let fetch_round = |emitter: &mut Emitter<'k>, first: Reg<'k>| {
            builder.when(first.lt(end), || {
                for panel in &panels {
                    panel.fetch(emitter, self, range_index, first, part.whole.end);
                }
            })
        };
        fetch_round(emitter, start);
        variant.release_local_memory(builder);
        let rounds = Interval::up_to((end - start).max(0).div_ceil(self.steps));
        emitter.counted_loop(rounds, Some(&accumulator), &mut |emitter, round| {
            let first = start + round * self.steps;
            for panel in &panels {
                panel.fill(emitter, round);
            }
            builder.barrier();
            fetch_round(emitter, first + self.steps);

            let mut run_steps = |count: Reg<'k>, unroll: u32| {
                builder.for_unrolled(builder.index(0), count, Some(unroll), |step| {
                    let mut given = vec![(range_index, (first + step).into())];
                    for panel in &panels {
                        given.push((panel.reused.value, panel.read(emitter, context, self, round, step)));
                    }
                    let operand = emitter.operand_given(context, operation, given);
                    accumulator.add(emitter, context, vec![operand], None);
                })
            };
            let remaining = end - first;
            let (whole_round, ()) = builder.fragment(|| run_steps(builder.index(self.steps), self.steps));
            let (last_round, ()) = builder.fragment(|| run_steps(remaining, 1));
            builder.branch(remaining.ge(self.steps), whole_round, Some(last_round));
        });
        accumulator.total(emitter)
    }
}
