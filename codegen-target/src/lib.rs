//! Specializes a kernel IR for an OpenCL target, with no driver.

mod ir;
pub mod plan;

pub use ir::{Dimension, Element, Field, Origin, Port, Prim, Record, Scalar, ScalarType, Signature};
