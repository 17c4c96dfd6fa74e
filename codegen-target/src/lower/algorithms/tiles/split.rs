//! The kernels that combine the parts of split ranges, ahead of the one that stores the results.
//!
//! A long reduction with few elements around it would leave most of a device idle. So its range is cut into parts, the
//! grid covers the axes once for each, and each part's total is stored. For a dot product:
//!
//! ```text
//! kernel 1, a group for each part:    parts[part] = sum of x[i] * y[i] for i in that part
//! kernel 2, one group:                result = sum of parts
//! ```
//!
//! No atomics are used, so the operands are grouped the same way on every run.

use super::kernels::{open_partial_results, split_operations};
use super::{Elements, Grid, TiledKernels, Tiling};
use crate::analysis::Inner;
use crate::ir::{Combiner, Stmt, backward_slice};
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::ranges::PartialResults;
use crate::lower::ranges::partials::Tree;
use crate::lower::values::{Region, Unrolled, Write};
use crate::lower::variant::VariantBuilder;
use crate::spec::DeviceArray;

/// Starts a tiled variant, with the kernels that its split ranges need, if any.
pub(crate) fn combine_parts<'a>(variant: &'a VariantBuilder<'a>, tiling: Tiling<'a>) -> TiledKernels<'a> {
    if !tiling.is_split() {
        return TiledKernels::new(variant, tiling, 1u32.into());
    }
    let grid = tiling.grid(variant, None);
    let mut kernels = TiledKernels::new(variant, tiling, grid.parts().clone());
    for inner in split_operations(variant) {
        let len = variant.bind(variant.spec.stage().elements().times(&kernels.layout.slots));
        let scalars = inner.totals().iter().map(|&result| variant.spec.function.type_of(result).scalar);
        let arrays: Vec<DeviceArray> = scalars.map(|scalar| variant.temporary(scalar, len.clone())).collect();
        let position = variant.spec.stage().body.iter().position(|stmt| inner.is(stmt)).expect("it stands in the body");
        let operation = SplitOperation { kernels: &kernels, inner, position, arrays: &arrays };
        operation.add_parts_kernel(&grid);
        operation.add_nodes_kernel();
        kernels.finished.push(arrays);
    }
    kernels
}

struct SplitOperation<'a> {
    kernels: &'a TiledKernels<'a>,
    inner: &'a Inner<'a>,
    /// Among the body's statements.
    position: usize,
    /// The partial results of each member.
    arrays: &'a [DeviceArray],
}

impl SplitOperation<'_> {
    /// Adds the kernel that runs the body up to the operation, and stores the total of each part.
    fn add_parts_kernel(&self, grid: &Grid<'_>) {
        self.kernels.add(grid, |emitter, tiles| {
            let stage = emitter.variant.spec.stage();
            let members = open_partial_results(emitter, self.inner, self.arrays, true);
            // An array that is computed on the way must have the memory that it has in the last kernel.
            let outputs = if stage.keys().is_empty() { emitter.open_outputs() } else { Vec::new() };
            tiles.for_each(emitter, &mut |emitter, elements| {
                elements.set_destinations(emitter, &outputs);
                emitter.statements(&elements.context, &stage.body[..=self.position], &self.inner.stmt.results);
                self.store(emitter, elements, &members, elements.part, &emitter.get_all(self.inner.totals()));
            });
        });
    }

    /// Adds the kernel that combines runs of parts, if there may be many. It runs once for each level of their tree.
    fn add_nodes_kernel(&self) {
        self.kernels.layout.for_each_level(self.kernels.variant, |level| {
            self.kernels.add(&self.kernels.grid_with_parts(&level.nodes), |emitter, tiles| {
                let (earlier, operation) = emitter.variant.spec.stage().body.split_at(self.position);
                let combiner = operation[0].op.as_parallel().and_then(|parallel| parallel.sink.combiner());
                let combiner = combiner.expect("only what has an operator has parts");
                let members = open_partial_results(emitter, self.inner, self.arrays, true);
                tiles.for_each(emitter, &mut |emitter, elements| {
                    for stmt in operator_inputs(combiner, earlier) {
                        emitter.emit(&elements.context, stmt);
                    }
                    let node = level.node(elements.part);
                    let slots = self.kernels.slots_of(emitter, &members, &elements.position);
                    let regions = slots.iter().map(|slots| slots.starting_at(&node.first_child.into())).collect();
                    let children = PartialResults { regions, tree: Tree::flat(node.children) };
                    let context = elements.context.undistributed();
                    let total =
                        elements.ranges.combine_partial_results(emitter, &context, combiner, &children, node.children);
                    self.store(emitter, elements, &members, node.slot, &total);
                });
            });
        });
    }

    fn store<'k>(
        &self,
        emitter: &Emitter<'k>,
        elements: &Elements<'k>,
        members: &[Region<'k>],
        slot: Reg<'k>,
        total: &[Unrolled<'k>],
    ) {
        let guard = Unrolled::from(elements.ranges.mapping.is_leader()).and(elements.guard.as_ref());
        let slots = self.kernels.slots_of(emitter, members, &elements.position);
        emitter.write(&elements.context, Write::each(&slots, &slot.into(), Some(&guard), total));
    }
}

/// The statements among `earlier` that an operator and its neutral element follow from.
fn operator_inputs<'a>(combiner: &Combiner, earlier: &'a [Stmt]) -> Vec<&'a Stmt> {
    backward_slice(earlier, combiner.neutral.iter().copied().chain(combiner.block.free_values()))
}
