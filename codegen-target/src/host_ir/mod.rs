//! The language of host programs.
//!
//! A host program works on numbered scalars and arrays. An array is a shared reference to a buffer and a byte offset,
//! and the program itself keeps track of shapes. `host` writes the steps of an entry in this language, `lower` writes
//! those of each variant, and the runtime interprets both.

mod arithmetic;
mod code;
mod control;
mod fold;
mod kernel;
mod names;
mod phase;
mod purpose;
pub mod status;
mod step;
pub mod tape;
mod variables;
mod work;

pub use code::Code;
pub use control::{Branch, BranchCause, Counter, Loop, SlotRead, Wait, WaitCause};
pub use kernel::{Kernel, Listing, ParameterName};
pub use names::Names;
pub use phase::ParameterType;
pub(crate) use phase::{KeptIr, Phase};
pub use purpose::Purpose;
pub(crate) use purpose::Purposes;
pub use step::{Argument, Dispatch, Expr, LaunchId, Packed, PackedArray, Step};
pub use variables::{ArrayId, Output, Place, ScalarId, Variables};
pub use work::{Predictability, Work};
