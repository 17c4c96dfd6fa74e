//! The kernels that each sink needs, and the host's steps between them.

pub(super) mod hist;
mod keyed;
pub(super) mod pipeline;
pub(super) mod rows;
pub(super) mod scan;
pub(super) mod scatter;
pub(super) mod sort;
pub(super) mod tiles;
