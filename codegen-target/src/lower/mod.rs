//! Turns an optimized entry into a plan: a host program, and for each launch the kernels of its variants.

mod body;
mod chunks;
mod grid;
mod host;
mod job;
mod keyed;
mod launch;
mod partials;
mod prefix;
mod registry;
mod scatter;
mod tile;

pub(crate) use host::lower;
