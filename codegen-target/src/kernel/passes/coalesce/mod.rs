//! Merges a work-item's scalar loads, and its scalar stores, into wide aligned accesses.
//!
//! This is memory access coalescing in the compiler's sense (Davidson and Jinturkar, PLDI 1994), and not what a GPU's
//! hardware does across the lanes of a warp. A GPU needs accesses of 16 bytes to reach its bandwidth. Its compiler
//! cannot make them itself, since only the variant's guards say that a buffer and its rows are aligned.
//!
//! ```text
//! a = x[4 * i];                      v = *(float4*)(x + 4 * i);
//! b = x[4 * i + 1];       becomes    *(float2*)(y + 2 * i) = (float2)(v.s0 + v.s1, v.s3);
//! c = x[4 * i + 3];
//! y[2 * i] = a + b;
//! y[2 * i + 1] = c;
//! ```
//!
//! An index is a polynomial, so it splits into a base and a constant. Accesses of one block with the same base are a
//! known distance apart. If the buffer's alignment and the base's known factors allow, memory from the base on is cut
//! into aligned chunks, and the accesses that fall into one chunk are merged.
//!
//! Elements of 8 or 16 bits move as 32-bit words that shifts take apart, since a GPU has no registers for vectors of
//! them. Routines are left alone, as nothing is known of their buffers' alignment.

mod loads;
mod stores;
#[cfg(test)]
mod tests;

use super::Settings;
use crate::kernel::{Alignment, BufferId, Id, KernelIr, Node, Place, Poly, Stmt, Storage, Ty, walk_blocks_mut};
use crate::{Scalar, ScalarType};

/// The widest access of a work-item.
const WIDEST_BYTES: u64 = 16;
const WORD_BITS: u32 = 32;

pub(super) fn coalesce(ir: &mut KernelIr, settings: &Settings) {
    let mut body = std::mem::take(&mut ir.body);
    loads::merge(ir, &mut body, settings);
    walk_blocks_mut(&mut body, &mut |block| stores::merge(ir, block, settings));
    ir.body = body;
}

/// An access to one element that could be part of a wider one.
#[derive(Clone)]
struct Address {
    buffer: BufferId,
    /// The index without its constant.
    base: Poly,
    constant: i64,
    index_ty: Ty,
    /// The most elements that one access can move. It is a power of two above one, and divides the base.
    chunk_len: i64,
}

impl Address {
    fn of(ir: &KernelIr, place: Place, ty: Ty) -> Option<Self> {
        let buffer = &ir[place.buffer];
        let aligned_len = buffer.alignment.min(WIDEST_BYTES) / buffer.element_bytes();
        if aligned_len <= 1 || ty.width > 1 || ty.scalar != buffer.element {
            return None;
        }
        let mut base = ir.poly(place.index);
        let constant = std::mem::take(&mut base.constant);
        let chunk_len = 1 << ir.zero_bits(&base).min(aligned_len.ilog2());
        (chunk_len > 1).then(|| Self { buffer: place.buffer, base, constant, index_ty: ir[place.index].ty, chunk_len })
    }

    /// The place of an aligned access that starts `first` elements after the base.
    fn aligned_place(&self, ir: &mut KernelIr, first: i64) -> Place {
        let node = if self.base.terms.is_empty() {
            Node::Const(Scalar::from_integer(self.index_ty.scalar, first.into()))
        } else {
            Node::Poly(Poly { constant: first, ..self.base.clone() })
        };
        Place { buffer: self.buffer, index: ir.expression(node, self.index_ty), alignment: Alignment::Vector }
    }
}

/// Where narrow elements lie in the words that move them.
#[derive(Clone, Copy)]
struct Words {
    element_bits: u32,
    big_endian: bool,
}

impl Words {
    /// The layout of `len` adjacent elements, if they are narrow and fill whole words.
    fn of(element: ScalarType, len: u32, settings: &Settings) -> Option<Self> {
        let element_bits = 8 * element.bytes() as u32;
        let fills_words = element_bits < WORD_BITS && element_bits * len >= WORD_BITS;
        fills_words.then_some(Self { element_bits, big_endian: settings.big_endian })
    }

    fn elements_per_word(self) -> u32 {
        WORD_BITS / self.element_bits
    }

    /// Shifts the element at a position to or from the low end of its word.
    fn shift(self, ir: &mut KernelIr, direction: crate::Prim, word: Id, position: u32) -> Id {
        let from_start = position % self.elements_per_word() * self.element_bits;
        let count = if self.big_endian { WORD_BITS - self.element_bits - from_start } else { from_start };
        if count == 0 {
            return word;
        }
        let count = ir.integer(ScalarType::U32.into(), count);
        ir.apply(direction, &[word, count])
    }
}

/// Whether no access to writable memory may move across a statement, whichever buffer it is to.
///
/// Atomic and collective operations count, since work-items signal to each other with them.
fn orders_memory(ir: &KernelIr, stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Let(id) => ir.is_collective(*id),
        Stmt::Declare(..) | Stmt::Assign(..) | Stmt::DeclareBuffer(_) | Stmt::Store(..) => false,
        _ => true,
    }
}

/// Lengthens a local array to whole chunks. Global memory needs no such care, as every allocation is padded.
fn pad_to_chunks(ir: &mut KernelIr, buffer: BufferId) {
    let chunk_len = WIDEST_BYTES / ir[buffer].element_bytes();
    if let Storage::Local(len) = &mut ir[buffer].storage {
        *len = len.next_multiple_of(chunk_len);
    }
}
