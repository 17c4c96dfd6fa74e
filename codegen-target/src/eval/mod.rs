//! The reference evaluator, which defines what a program means.

mod bind;
mod host;

pub use bind::{ArgumentShape, BindError};
pub use host::{HostArray, HostArrayError, HostScalar, HostValue};
