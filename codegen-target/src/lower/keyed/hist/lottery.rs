//! Blocked summation for bins that many work-items update with atomics.
//!
//! To count a shared bin's values would take a second atomic for each. Instead a hash of its index picks one element
//! in 64, which after its own update exchanges the bin for the neutral element and adds what it got to a table above.
//! However the elements are spread over the bins, a bin then takes 64 values on average before it starts again, and
//! the chance that it takes a thousand is below one in a million.

use crate::ScalarType::U32;
use crate::kernel::Reg;

/// An odd number near 2^32 over the golden ratio, whose multiples spread any stride evenly.
pub(super) const SPREAD: u32 = 0x9e37_79b1;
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
        // One product alone would keep step with bins that repeat at some periods.
        let mut hash = number.to(U32) * SPREAD;
        for _ in 0..2 {
            hash = (hash ^ (hash >> 15)) * SPREAD;
        }
        Self(hash)
    }

    pub fn moves_first(self) -> Reg<'k> {
        (self.0 >> (u32::BITS - FIRST_BITS)).equals(0)
    }

    pub fn moves_second(self) -> Reg<'k> {
        (self.0 >> (u32::BITS - FIRST_BITS - SECOND_BITS)).equals(0)
    }
}
