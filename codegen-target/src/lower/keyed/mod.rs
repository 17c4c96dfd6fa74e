//! Lowers the sinks that arrange elements by a key.

mod columns;
pub(super) mod hist;
mod radix;
mod rank;
pub(super) mod sort;
mod walk;
