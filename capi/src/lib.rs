//! cltailor for generated C and C++ programs. `include/cltailor.h` is generated from this crate.
//!
//! # Safety
//! For every function: a pointer is null or valid for its type and count, a string ends with a zero byte, and a handle
//! has not been released.
#![allow(unsafe_code, reason = "every function is called from C")]
#![allow(non_camel_case_types, reason = "these are the names in C")]
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc, reason = "all share the one contract above")]

mod arguments;
mod array;
mod device;
mod entry;
mod error;
mod kernel;
mod pointers;
mod profile;
mod program;
mod target;
mod value;

pub use array::*;
pub use device::*;
pub use entry::*;
pub use error::*;
pub use kernel::*;
pub use pointers::*;
pub use profile::*;
pub use program::*;
pub use target::*;
pub use value::*;
