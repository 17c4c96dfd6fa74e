//! Blocked summation for bins that many work-items update with atomics.
//!
//! To count a shared bin's operands would take a second atomic for each. Instead, a hash of its index picks one element
//! in 64 to end the block:
//!
//! ```c
//! atomic_add(&table[bin], x);
//! if (hash(index) >> 26 == 0) atomic_add(&upper[bin], atomic_exchange(&table[bin], 0));
//! ```
//!
//! However the elements are spread over the bins, a bin then takes 64 operands on average before it starts again, and
//! the chance that it takes a thousand is below one in a million.

use crate::ScalarType::U32;
use crate::kernel::Reg;

/// An odd number near 2^32 over the golden ratio, whose multiples spread any stride evenly. This is Fibonacci hashing
/// (Knuth, *The Art of Computer Programming*, volume 3, 6.4).
pub(super) const GOLDEN_MULTIPLIER: u32 = 0x9e37_79b1;
/// The rounds that fold the high bits of the hash into the low ones. With none, it would keep step with bins that
/// repeat at some periods.
const MIXING_ROUNDS: u32 = 2;
/// About half a word.
const MIXING_SHIFT: u32 = 15;
/// The bits of the hash that must be zero for a bin to move up from the first table.
const FIRST_BITS: u32 = 6;
/// The further bits for it to move up from the second. The totals there differ in size, so their rounding errors
/// mostly cancel, and a block may be longer.
const SECOND_BITS: u32 = 10;

/// The hash of a number.
#[derive(Clone, Copy)]
pub(super) struct Lot<'k>(Reg<'k>);

impl<'k> Lot<'k> {
    pub fn of(number: Reg<'k>) -> Self {
        let mut hash = number.to(U32) * GOLDEN_MULTIPLIER;
        for _ in 0..MIXING_ROUNDS {
            hash = (hash ^ (hash >> MIXING_SHIFT)) * GOLDEN_MULTIPLIER;
        }
        Self(hash)
    }

    /// An index below `count`, which is a power of two above 1.
    pub fn one_of(self, count: u32) -> Reg<'k> {
        (self.0 >> (u32::BITS - count.ilog2())).to(self.0.builder.index_ty())
    }

    /// Whether the bin moves up from the first table.
    pub fn empties_first_table(self) -> Reg<'k> {
        (self.0 >> (u32::BITS - FIRST_BITS)).equals(0)
    }

    /// Whether it moves up from the second as well.
    pub fn empties_second_table(self) -> Reg<'k> {
        (self.0 >> (u32::BITS - FIRST_BITS - SECOND_BITS)).equals(0)
    }
}
