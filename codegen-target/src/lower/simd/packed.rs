//! Packing, as in Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication" (2008).
//!
//! In `reduce k { a[i, k] * b[k, j] }`, a tile reads a few columns of every row of `b`. Those lie a row apart, which
//! thrashes the cache and the TLB. So a work-item's box is one tile wide, and the work-item first copies those columns
//! into a contiguous *panel*. Every tile of the box then streams through the panel:
//!
//! ```c
//! for (k = 0; k < n; k++) panel[k][0..16] = b[k][j..j + 16];
//! for (i = top; i < bottom; i += 4)
//!   for (k = 0; k < n; k++) total[0..4][0..16] += a[i..i + 4][k] * panel[k][0..16];
//! ```
//!
//! Any load is packed that does not depend on the other axes. Nothing here knows what the reduction computes.

use super::VectorSteps;
use super::boxes::BoxAxis;
use crate::analysis::Reused;
use crate::ir::Value;
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter, Operation};
use crate::lower::ranges::{Part, RangeMapping, StagedReduction};
use crate::lower::values::{Interval, Members, Region, Unrolled, Write};

/// The packed loads of a box.
pub(super) struct Panels<'k> {
    /// Each load, and its values for each step of the range.
    panels: Vec<(Value, Region<'k>)>,
    /// The width of the box.
    pitch: u32,
    /// Where in a panel's row each of a tile's vectors is. The last axis changes fastest, so this repeats.
    columns: Unrolled<'k>,
    steps: VectorSteps<'k>,
}

impl<'k> Panels<'k> {
    /// Shifts the box inwards along the last axis, so that it is a whole tile wide, and packs its loads.
    pub fn pack(emitter: &mut Emitter<'k>, axes: &mut [BoxAxis<'k>], steps: VectorSteps<'k>) -> Self {
        let builder = emitter.builder;
        let variant = emitter.variant;
        let last = axes.len() - 1;
        let factors = axes[last].factors;
        let pitch = factors.tile();
        let left = axes[last].range.start.min(axes[last].extent - pitch);
        axes[last].range = Interval { start: left, end: left + pitch };
        emitter.bind_axes(&Vec::from_iter(axes.iter().map(|axis| axis.range.start.into())));

        let inner = variant.structure.mapped(false).next().expect("what is packed has a reduction");
        let len = inner.count.as_ref().expect("the host knows a packed range");
        let mut panels = Vec::new();
        for reused in variant.structure.reused.iter().filter(|reused| reused.axis == last) {
            panels.push((reused.value, emitter.scratch(emitter.type_in_kernel(reused.value), &len.times(pitch))));
        }

        let range = inner.parallel.ranges[0];
        let [start, end] = [range.start, range.end].map(|bound| builder.size("bound", &variant.facts.host[&bound]));
        let columns: Unrolled<'k> =
            (0..factors.unroll).map(|at| builder.iota(factors.vector) + at * factors.vector).collect();
        let packer = Packer { panels: &panels, step_index: inner.index(), first_step: start, left, pitch };

        // A load that runs along the range is taken a square at a time, which is transposed in registers.
        let mut rest = start;
        let is_along_inner = |reused: &Reused| reused.axis == last && reused.is_along_inner;
        if factors.vector > 1 && variant.structure.reused.iter().any(is_along_inner) {
            let side = factors.vector;
            let squares = (end - start).max(0).div_rem(side).0;
            builder.for_unrolled(builder.index(0), builder.index(factors.unroll), Some(1), |vector| {
                builder.for_unrolled(builder.index(0), squares, Some(1), |square| {
                    let steps = (0..side).map(|step| start + square * side + step).collect();
                    packer.copy(emitter, &steps, &(builder.iota(side) + vector * side).into());
                });
            });
            rest = start + squares * side;
        }
        builder.for_range(rest, end, |step| packer.copy(emitter, &step.into(), &columns));
        Self { panels, pitch, columns, steps }
    }
}

/// Fills the panels of a box.
struct Packer<'a, 'k> {
    panels: &'a [(Value, Region<'k>)],
    step_index: Value,
    first_step: Reg<'k>,
    /// The box's first column.
    left: Reg<'k>,
    pitch: u32,
}

impl<'k> Packer<'_, 'k> {
    /// Copies what is loaded in some steps of the range, for some of the box's columns.
    fn copy(&self, emitter: &mut Emitter<'k>, steps: &Unrolled<'k>, columns: &Unrolled<'k>) {
        let context = Context::scalar().shaped(steps.len().max(columns.len()), columns.width());
        let column_index = emitter.variant.spec.stage().axes.last().expect("what is packed has axes").index;
        let indices = [(column_index, columns.map(|column| self.left + column)), (self.step_index, steps.clone())];
        let places = steps.zip(columns, |step, column| (step - self.first_step) * self.pitch + column);
        for (load, panel) in self.panels {
            let value = emitter.recompute(&context, *load, &indices);
            emitter.write(&context, vec![Write { region: panel.starting_at(&places), value }]);
        }
    }
}

impl<'k> StagedReduction<'k> for Panels<'k> {
    fn reduce(
        &self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        operation: Operation<'k>,
        part: Part<'k>,
    ) -> Members<'k> {
        let combiner = operation.combiner().expect("what is packed is a reduction");
        self.steps.reduce(emitter, context, part, combiner, &mut |emitter, context, step| {
            let elements = step.indices.zip(&self.columns, |at, column| (at - part.whole.start) * self.pitch + column);
            let mut given = vec![(operation.parallel.body.params[0], step.indices.clone())];
            for (load, panel) in &self.panels {
                given.push((*load, emitter.read(context, panel, &elements)));
            }
            emitter.operand_given(context, operation, given)
        })
    }
}
