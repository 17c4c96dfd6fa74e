//! A kernel that stores each element at its own place: a `map`, or a flat `reduce`, which is a body with no axes.
//!
//! The device's grid cuts the axes into tiles, and the body is emitted for each kind of tile that it has:
//!
//! ```text
//! for each tile of this work-item:       simd/boxes.rs or simt/blocks.rs
//!     bind the axes' indices             kernels.rs
//!     emit the body                      body/, and ranges/ for the operations in it
//!     store its results
//! ```
//!
//! That is one kernel, unless the schedule splits the inner ranges among groups. Then `split.rs` first adds a kernel for
//! the parts of each reduction.

mod grid;
mod kernels;
mod split;

pub(crate) use grid::{Grid, Tiling};
pub(crate) use kernels::{Elements, TiledKernels, place_in};
pub(crate) use split::combine_parts;

use crate::lower::variant::VariantBuilder;

pub(crate) fn lower(variant: &VariantBuilder<'_>, tiling: Tiling<'_>) {
    let kernels = combine_parts(variant, tiling);
    kernels.add(&kernels.last_grid(), |emitter, tiles| {
        let outputs = emitter.open_outputs();
        tiles.for_each(emitter, &mut |emitter, elements| elements.compute_and_store(emitter, &outputs));
    });
}
