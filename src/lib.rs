//! The OpenCL back end of a DSL compiler.
