//! Shuffles of any type, from the hardware's shuffle of 32 bits.

use crate::ScalarType::{Bool, U32, U64};
use crate::kernel::{Intrinsic, Reg};

/// The scalar that another lane of the hardware holds.
pub(crate) fn shuffle<'k>(value: Reg<'k>, lane: Reg<'k>) -> Reg<'k> {
    let shuffle_word =
        |bits: Reg<'k>| value.builder.collective(Intrinsic::Shuffle, &[bits.to(U32), lane.to(U32)], U32.into());
    let ty = value.ty();
    if ty.scalar == Bool {
        return shuffle_word(value).to(ty);
    }
    let bits = value.bits_as(ty.scalar.unsigned());
    let moved = match bits.scalar() {
        U64 => (shuffle_word(bits >> 32).to(U64) << 32) | shuffle_word(bits).to(U64),
        narrow => shuffle_word(bits).to(narrow),
    };
    moved.bits_as(ty.scalar).to(ty)
}
