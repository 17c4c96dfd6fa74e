//! Scalars as unsigned words: for atomics and local memory, which hold only words, and for the order of keys.

use crate::Prim;
use crate::ScalarType::{self, U32, U64};
use crate::host_ir::Expr;
use crate::kernel::Reg;

/// The type of a key. A column holds keys as their unchanged bits, so that it can also be a result.
#[derive(Clone, Copy)]
pub(crate) struct Key(pub ScalarType);

impl Key {
    pub fn bits(self) -> u32 {
        8 * self.0.bytes() as u32
    }

    /// The type of a column of keys.
    pub fn stored(self) -> ScalarType {
        self.0.unsigned()
    }

    /// The type of [`Self::ordered`].
    pub fn word(self) -> ScalarType {
        word_for(self.0)
    }

    /// An unsigned number that is ordered as the key with these bits.
    ///
    /// The sign bit is flipped, which puts negative keys first. A negative float has all its other bits flipped too,
    /// since they hold its magnitude. That gives the `totalOrder` of IEEE 754.
    pub fn ordered(self, bits: Reg<'_>) -> Reg<'_> {
        let word = bits.to(self.word());
        let top = self.bits() - 1;
        let sign = bits.builder.number(self.word(), 1u64 << top);
        if self.0.is_float() {
            let ones_if_negative = (bits.bits_as(self.0.signed()) >> top).bits_as(self.stored());
            word ^ (ones_if_negative.to(self.word()) | sign)
        } else if self.0.is_signed() {
            word ^ sign
        } else {
            word
        }
    }

    /// The bits of the key that no other follows.
    pub fn greatest(self) -> u64 {
        let has_sign = self.0.is_float() || self.0.is_signed();
        u64::MAX >> (u64::BITS - self.bits() + u32::from(has_sign))
    }
}

fn word_for(scalar: ScalarType) -> ScalarType {
    if scalar.bytes() > U32.bytes() { U64 } else { U32 }
}

/// A scalar's bits, as an unsigned number of at least 32 bits.
pub(crate) fn to_word(value: Reg<'_>) -> Reg<'_> {
    let scalar = value.scalar();
    let bits = if scalar == ScalarType::Bool { value } else { value.bits_as(scalar.unsigned()) };
    bits.to(word_for(scalar))
}

/// The scalar in the low bits of a word.
pub(crate) fn from_word(word: Reg<'_>, scalar: ScalarType) -> Reg<'_> {
    match scalar {
        ScalarType::Bool => (word & 1).to(scalar),
        _ => word.to(scalar.unsigned()).bits_as(scalar),
    }
}

/// The number of bits up to the highest that is set, as an index.
pub(crate) fn bit_length(value: Reg<'_>) -> Reg<'_> {
    let builder = value.builder;
    builder.index(8 * value.scalar().bytes() as u32) - value.unary(Prim::Clz).to(builder.index_ty())
}

/// The same for an `i64` of the host.
pub(crate) fn host_bit_length(value: &Expr) -> Expr {
    Expr::from(i64::BITS).binary(Prim::Sub, Expr::prim(Prim::Clz, vec![value.clone()]))
}
