//! Prefetches on a CPU what a core's own prefetcher cannot foresee.
//!
//! Where a body goes through each row several times, only the first of those passes reads memory. So memory would be
//! idle during the others, unless one of them asks for the same columns of the row that comes next.
//!
//! Where a body looks something up, as in `cell[order[i]]`, and then runs loops, the core does not reach the next
//! element's lookup while it waits for this one. So each element asks for that of a later one.

use super::{Context, Emitter};
use crate::ir::{Access, Value};
use crate::kernel::Reg;
use crate::lower::values::Unrolled;

/// A lookup is prefetched this many elements ahead. A guess: enough for short loops to cover a miss.
const LOOKUP_DISTANCE: u32 = 4;

impl<'k> Emitter<'k> {
    /// Asks for one element of an array, if that is in memory. The indices may be out of bounds.
    pub fn prefetch_element(&self, array: Value, indices: &[Reg<'k>]) {
        let Some(array) = self.arrays.get(&array) else { return };
        let Some(region) = &array.region else { return };
        let element =
            indices.iter().zip(&array.dims).fold(self.builder.index(0), |outer, (&at, &size)| outer * size + at);
        region.buffer.prefetch(region.address(&element.into()).at(0));
    }

    /// What an index is for the element `distance` after the one that is bound, or 0 if that is not below `size`.
    pub fn later_index(&mut self, value: Value, size: Reg<'k>, distance: u32) -> Reg<'k> {
        let index = self.variant.spec.stage().axes[0].index;
        let later = (self.get(index).at(0) + distance).min(self.extent(0) - 1);
        let at = self.recompute(&Context::scalar(), value, &[(index, later.into())]).at(0);
        at.is_within(size.to(at.ty())).select(at, 0).to(size.ty())
    }

    /// Goes with the load that gives `loaded`, whose indices can be computed for any element.
    pub(super) fn prefetch_later_lookup(&mut self, context: &Context<'k>, access: &Access, loaded: Value) {
        let is_wanted = self.variant.conventions.prefetched_lookups.contains(&loaded) && !self.source.is_helper;
        if !is_wanted || context.elements_in_flight() > 1 {
            return;
        }
        let mut indices = Vec::new();
        for (&value, size) in access.indices.iter().zip(self.arrays[&access.array].dims.clone()) {
            indices.push(self.later_index(value, size, LOOKUP_DISTANCE));
        }
        self.prefetch_element(access.array, &indices);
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
