//! Prefetches the next row on a CPU, where a body goes through each row several times.
//!
//! Only the first of those passes reads memory, and a core's own prefetcher stops with it. So memory would be idle during
//! the others, unless one of them asks for the same columns of the row that comes next.

use super::{Context, Emitter};
use crate::ir::{Access, Value};
use crate::kernel::Reg;
use crate::lower::values::Unrolled;

impl<'k> Emitter<'k> {
    /// Asks for one element of an array, if that is in memory. The indices may be out of bounds.
    pub fn prefetch_element(&self, array: Value, indices: &[Reg<'k>]) {
        let Some(array) = self.arrays.get(&array) else { return };
        let Some(region) = &array.region else { return };
        let element =
            indices.iter().zip(&array.dims).fold(self.builder.index(0), |outer, (&at, &size)| outer * size + at);
        region.buffer.prefetch(region.address(&element.into()).at(0));
    }

    /// Goes with the load that gives `loaded`.
    pub(super) fn prefetch_next_rows(&self, context: &Context<'k>, access: &Access, loaded: Value) {
        let conventions = &self.variant.conventions;
        let Some(rows) = conventions.prefetched_rows.get(&loaded).filter(|_| !self.source.is_helper) else { return };
        let array = &self.arrays[&access.array];
        if context.width == 1 || context.mask.is_some() {
            return;
        }
        let mut element = Unrolled::from(self.builder.index(0));
        for (&index, &size) in access.indices.iter().zip(&array.dims) {
            element = element.zip(&self.get(index), |outer, at| outer * size + self.notes.as_index(at).lane(0));
        }
        let distance = array.dims[array.dims.len() - 1] * *rows;
        for address in array.memory().address(&element).iter() {
            array.memory().buffer.prefetch(address + distance);
        }
    }
}
