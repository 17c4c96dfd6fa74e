//! Walks along a private row a *strip* of adjacent elements at a time (strip mining).
//!
//! The elements of a strip are instances of one body, so their loads are all issued before the first is needed, and
//! their accesses can be merged. A GPU then has many loads in flight from each of its few work-items. A CPU whose lanes
//! each have a row loads and stores a square at a time, and transposes it in registers.
//!
//! ```c
//! for (each element before the first multiple of 16) one element
//! for (each whole strip) 16 elements
//! for (each element that is left) one element
//! ```

use super::{Context, Emitter};
use crate::kernel::Reg;
use crate::lower::values::{Interval, Unrolled, for_both_edges};

/// Some adjacent positions of a row, in the order in which they are visited.
#[derive(Clone, Copy)]
pub(super) struct Walk<'k> {
    pub first: Reg<'k>,
    /// 1 or -1.
    pub step: i64,
    pub count: Reg<'k>,
}

/// The elements of a row that are in flight together.
pub(super) struct Strip<'k> {
    /// For each of its elements, it has all the instances of the code around the walk.
    pub context: Context<'k>,
    pub positions: Unrolled<'k>,
    pub len: usize,
}

impl<'k> Walk<'k> {
    pub fn up_to(count: Reg<'k>) -> Self {
        Self { first: count.builder.index(0), step: 1, count }
    }

    /// The positions that it visits, if there are any.
    pub fn interval(self) -> Interval<'k> {
        let start = if self.step > 0 { self.first } else { self.first - self.count + 1 };
        Interval { start, end: start + self.count }
    }

    /// Visits the positions in order. Whole strips have `len` of them, a power of two, and start at multiples of it.
    pub fn in_strips(self, outer: &Context<'k>, len: u32, visit: &mut dyn FnMut(&Strip<'k>)) {
        let builder = self.first.builder;
        let strip = |positions: &[Reg<'k>]| Strip {
            context: outer.shaped(outer.instances * positions.len(), outer.width),
            positions: Unrolled::each_repeated(positions, outer.instances),
            len: positions.len(),
        };
        let one_element = |number: Reg<'k>| strip(&[self.first + number * self.step]);
        if len == 1 || self.count.as_integer().is_some_and(|count| count < len.into()) {
            return builder.times(self.count, |number| visit(&one_element(number)));
        }

        // The end of the row's part at which the walk starts.
        let edge = if self.step > 0 { self.first } else { self.first + 1 };
        let to_boundary = (edge * -self.step) & (len - 1);
        let before = if to_boundary.as_integer() == Some(0) { to_boundary } else { to_boundary.min(self.count) };
        let strips = (self.count - before).div_rem(len).0;
        let first_boundary = (edge + before * self.step).div_rem(len).0;
        let whole_strips = |visit: &mut dyn FnMut(&Strip<'k>)| {
            builder.for_unrolled(builder.index(0), strips, Some(1), |number| {
                let boundary = (first_boundary + number * self.step) * len;
                let position = |at: u32| if self.step > 0 { boundary + at } else { boundary - (at + 1) };
                visit(&strip(&Vec::from_iter((0..len).map(position))));
            })
        };
        let single_elements = |numbers: Interval<'k>, visit: &mut dyn FnMut(&Strip<'k>)| {
            builder.for_unrolled(numbers.start, numbers.end, Some(1), |number| visit(&one_element(number)))
        };
        let in_strips = Interval { start: before, end: before + strips * len };
        if before.as_integer() == Some(0) {
            whole_strips(visit);
            return single_elements(Interval { start: in_strips.end, end: self.count }, visit);
        }
        for_both_edges(Interval::up_to(self.count), in_strips, |numbers, is_first| {
            single_elements(numbers, visit);
            builder.when(is_first, || whole_strips(visit));
        });
    }
}

impl<'k> Emitter<'k> {
    /// The length of a whole strip, in code for this context.
    pub(super) fn strip_len(&self, context: &Context<'k>) -> u32 {
        let conventions = &self.variant.conventions;
        if context.width > 1 || conventions.has_strips_of_scalars { conventions.strip } else { 1 }
    }
}
