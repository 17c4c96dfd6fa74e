//! Shares out the elements that are outside the interior, one by one, among all the work-items.
//!
//! If the few work-items at the edges took their whole tiles in general code, they would hold up the rest. So those
//! elements are numbered instead. What is outside a box is one *slab* for each axis: inside the box along the earlier
//! axes, outside it along that axis, and whole along the later ones.
//!
//! ```text
//! 0 0 0 0 0 0
//! 1 . . . 1 1
//! 1 . . . 1 1
//! 0 0 0 0 0 0
//! ```

use std::cmp::Ordering;

use crate::kernel::Reg;

#[derive(Default)]
pub(super) struct Remainder<'k> {
    axes: Vec<Axis<'k>>,
}

struct Axis<'k> {
    extent: Reg<'k>,
    interior_start: Reg<'k>,
    interior_len: Reg<'k>,
}

impl<'k> Remainder<'k> {
    pub fn add_axis(&mut self, extent: Reg<'k>, interior_start: Reg<'k>, interior_len: Reg<'k>) {
        self.axes.push(Axis { extent, interior_start, interior_len });
    }

    fn shape_of(&self, slab: usize) -> Vec<Reg<'k>> {
        let size = |(number, axis): (usize, &Axis<'k>)| match number.cmp(&slab) {
            Ordering::Less => axis.interior_len,
            Ordering::Equal => (axis.extent - axis.interior_len).opaque(),
            Ordering::Greater => axis.extent,
        };
        self.axes.iter().enumerate().map(size).collect()
    }

    fn volume_of(&self, slab: usize) -> Reg<'k> {
        self.shape_of(slab).into_iter().reduce(|volume, size| volume * size).expect("a slab has an axis").opaque()
    }

    /// Emits a loop over the elements that fall to work-item number `own` of `peers`. `emit_element` gets their indices.
    pub fn share_out(&self, own: Reg<'k>, peers: Reg<'k>, emit_element: impl FnOnce(Vec<Reg<'k>>)) {
        let builder = own.builder;
        let elements = (0..self.axes.len()).fold(builder.index(0), |elements, slab| elements + self.volume_of(slab));
        builder.when(own.lt(elements), || {
            let iterations = (elements - own - 1).div_rem(peers).0 + 1;
            builder.for_unrolled(builder.index(0), iterations, Some(1), |iteration| {
                emit_element(self.indices_of((own + iteration * peers).opaque()))
            });
        });
    }

    fn indices_of(&self, element: Reg<'k>) -> Vec<Reg<'k>> {
        let builder = element.builder;
        // First its slab is found, and its number within that.
        let mut slab = builder.index(0);
        let mut shape = self.shape_of(0);
        let mut number = element;
        for next in 1..self.axes.len() {
            let volume = self.volume_of(next - 1);
            let is_past = slab.equals(next as u32 - 1) & number.ge(volume);
            for (size, next_size) in shape.iter_mut().zip(self.shape_of(next)) {
                *size = is_past.select(next_size, *size);
            }
            number = is_past.select(number - volume, number);
            slab = is_past.select(builder.index(next as u32), slab);
        }

        let mut indices = Vec::new();
        for (at, axis) in self.axes.iter().enumerate().rev() {
            let mut in_slab = number;
            if at > 0 {
                (number, in_slab) = number.div_rem(shape[at]);
            }
            // Along its own axis a slab jumps over the interior. Along an earlier one it starts where that does.
            let jump = (slab.equals(at as u32) & in_slab.ge(axis.interior_start)).select(axis.interior_len, 0);
            indices.insert(0, (in_slab + slab.gt(at as u32).select(axis.interior_start, jump)).opaque());
        }
        indices
    }
}
