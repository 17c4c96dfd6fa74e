//! The OpenCL back end of a DSL compiler.

pub use cltailor_clinfo as clinfo;
pub use cltailor_codegen_target as codegen;
pub use cltailor_runtime as runtime;

#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "png")]
pub mod png;
