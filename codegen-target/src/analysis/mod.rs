//! What can be known of a program without changing it, and of a kernel before any schedule is chosen.
//!
//! Three tools are shared by the optimizer, the scheduler and lowering, beside the IR's [affine form](crate::ir::Affine):
//!
//! | Module | Has |
//! |---|---|
//! | `interval` | the one range analysis |
//! | `cost` | the one table of costs, and the walk that adds them up |
//! | `shape` | how a result's shape follows from the operands |
//!
//! `windows` finds what each of a chain of maps must compute for one tile of the last.
//!
//! The rest apply them to a kernel spec. Each starts from its [`Facts`]:
//!
//! | Module | Answers |
//! |---|---|
//! | `structure`, with `stride`, `strides`, `inner` and `reuse` | What does a schedule have to work with? |
//! | `index_ranges` | Which `i64`s fit 32 bits, and for which calls? |
//! | `footprint`, with `symbolic` | Which part of each array does a box of the axes read and write? |
//! | `sweeps` | Which loops replace a private row element by element? |
//! | `code_size`, `work` | How long is the code, and how long will it run? |
//! | `contractions` | Which reductions must stay loops, for a tile to share their loads? |
//! | `powers` | Which divisors are powers of two? |
//! | `cell` | Which atomics can update a histogram's bins? |

mod cell;
mod code_size;
mod contractions;
mod cost;
mod facts;
mod footprint;
mod index_ranges;
mod inner;
mod interval;
mod powers;
mod reuse;
mod shape;
mod stride;
mod strides;
mod structure;
mod sweeps;
mod symbolic;
#[cfg(test)]
mod tests;
mod windows;
mod work;

pub(crate) use cell::{Cell, Update};
pub(crate) use contractions::contractions;
pub(crate) use cost::{Cost, Meter};
pub(crate) use facts::Facts;
pub use footprint::{AxisRange, Footprint};
pub(crate) use index_ranges::{INDEX32_LIMIT, IndexRanges, IndexWidth};
pub(crate) use inner::Inner;
pub(crate) use interval::{Interval, Side};
pub(crate) use powers::PowerOfTwo;
pub(crate) use reuse::Reused;
pub(crate) use shape::{Extent, ShapeRule};
pub(crate) use stride::{Moving, SPREAD_STEPS, Stride};
pub(crate) use strides::MemoryAccess;
pub(crate) use structure::Structure;
pub(crate) use sweeps::{Sweep, SweptRow, is_plain_map};
pub(crate) use windows::{HostScalars, HostSizes, WindowFinder};
