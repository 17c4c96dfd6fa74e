//! A `reduce` that also [stores](crate::ir::Parallel::stores) values, as a `map` over the same ranges would.

use super::{Context, Emitter, Operation};
use crate::lower::values::{Members, Region, Unrolled};

impl<'k> Emitter<'k> {
    /// Gives the arrays of a `reduce` their memory. Most have none.
    pub fn define_stored(&mut self, context: &Context<'k>, operation: Operation<'k>) -> Vec<Region<'k>> {
        let arrays = &operation.stmt.results[operation.parallel.operands().len()..];
        arrays.iter().map(|&array| self.define_array(context, array)).collect()
    }

    /// Emits an element of a `reduce`, stores its further values in `regions` where `guard` holds, and gives its operand.
    pub fn operand_and_stores(
        &mut self,
        context: &Context<'k>,
        operation: Operation<'k>,
        regions: &[Region<'k>],
        guard: Option<&Unrolled<'k>>,
    ) -> Members<'k> {
        let operand = self.operand(context, operation);
        let mut writes = Vec::new();
        for (region, &value) in regions.iter().zip(operation.parallel.stored()) {
            let place = region.starting_at(&self.position(operation.parallel)).guarded(guard);
            writes.extend(self.deliver(context, value, &place));
        }
        self.write(context, writes);
        operand
    }
}
