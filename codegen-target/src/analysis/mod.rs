//! What is known of a kernel before any schedule is chosen.

mod access;
mod affine;
mod bound;
mod cell;
mod facts;
mod index_ranges;
mod structure;
mod work;

pub(crate) use access::{MemoryAccess, Stride};
pub(crate) use affine::Affine;
pub(crate) use cell::{Cell, Update};
pub(crate) use facts::{Facts, StmtKey};
pub(crate) use index_ranges::{INDEX32_LIMIT, IndexRanges, IndexWidth};
pub(crate) use structure::{Inner, Reused, Structure};
