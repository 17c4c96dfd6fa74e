//! The digits, passes and tiles of one radix sort.

use crate::Prim;
use crate::ScalarType::U32;
use crate::host_ir::Expr;
use crate::kernel::{Atomic, Buffer, Builder, Reg};
use crate::lower::algorithms::keyed::bits::Key;
use crate::lower::algorithms::keyed::loops::across_group;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{RadixGrid, RadixSort, Traversal};

pub(crate) struct RadixPlan<'a> {
    pub(super) variant: &'a VariantBuilder<'a>,
    pub(super) traversal: Traversal,
    pub(super) schedule: RadixSort,
    pub(super) grid: RadixGrid,
    pub(super) key: Key,
    /// The number of records.
    pub(super) len: Expr,
    /// One for each digit that is sorted by.
    pub(super) passes: Expr,
    pub(super) most_passes: u32,
}

impl<'a> RadixPlan<'a> {
    /// A sort by the lowest `sorted_bits` bits of the keys.
    pub fn new(
        variant: &'a VariantBuilder<'a>,
        traversal: Traversal,
        schedule: RadixSort,
        key: Key,
        sorted_bits: &Expr,
    ) -> Self {
        let grid = RadixGrid::new(&variant.problem(), traversal, schedule, &|value| variant.bind(value));
        let passes = variant.bind(sorted_bits.div_ceil(grid.digit_bits).max(1u32));
        let most_passes = passes.as_integer().map_or(key.bits().div_ceil(grid.digit_bits), |passes| passes as u32);
        Self { variant, traversal, schedule, grid, key, len: variant.spec.stage().elements(), passes, most_passes }
    }

    /// Whether the sorted records end in the first of the two places. The number of passes must be a constant.
    pub fn ends_in_first_place(&self) -> bool {
        self.most_passes % 2 == 1
    }

    /// The number of values that a digit can have.
    pub(super) fn radix(&self) -> u32 {
        1 << self.grid.digit_bits
    }

    /// The digit of a key that starts at bit `shift`, as a `u32`.
    pub(super) fn digit<'k>(&self, key: Reg<'k>, shift: Reg<'k>) -> Reg<'k> {
        (self.key.ordered(key) >> shift.to(self.key.word())).to(U32) & (self.radix() - 1)
    }

    /// `len` counters in local memory, which the whole group has seen to be zero.
    pub(super) fn cleared_counters<'k>(&self, builder: &'k Builder, len: u32) -> Buffer<'k> {
        let counters = builder.local("counts", U32, len);
        across_group(self.variant, builder.index(len), |at| counters.store(at, builder.number(U32, 0)));
        builder.barrier();
        counters
    }
}

/// Adds 1 to a shared counter, and gives what it held.
pub(super) fn increment<'k>(counters: Buffer<'k>, at: Reg<'k>) -> Reg<'k> {
    counters.atomic(Atomic::Combine(Prim::Add), at, &[at.builder.number(U32, 1)])
}
