//! Carries out cltailor plans on OpenCL devices: memory, builds, launches and profiles.
//!
//! ```
//! use cltailor_codegen_target::{Options, Program};
//! use cltailor_runtime::{Device, args};
//!
//! let program = Program::parse("entry scale(a: f32, x: f32[n]) -> (y: f32[n]) { map i in 0..n { a * x[i] } }")?;
//! let device = Device::open_default()?;
//! let scale = device.load(&program, None, &Options::default())?;
//! let results = scale.call(args![2.0f32, &[1.0f32, 2.0, 3.0]])?;
//! assert_eq!(results.to_vec::<f32>("y")?, [2.0, 4.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Any thread may use any handle. The account of why that is sound is at the top of `raw/mod.rs`.
#![deny(clippy::undocumented_unsafe_blocks)]

#[forbid(unsafe_code)]
mod array;
#[forbid(unsafe_code)]
mod build;
#[forbid(unsafe_code)]
mod bundle;
#[forbid(unsafe_code)]
mod context;
#[forbid(unsafe_code)]
mod device;
#[forbid(unsafe_code)]
mod entry;
#[forbid(unsafe_code)]
mod error;
#[forbid(unsafe_code)]
mod handwritten;
#[forbid(unsafe_code)]
mod image;
#[forbid(unsafe_code)]
mod memory;
#[forbid(unsafe_code)]
mod profile;
#[allow(unsafe_code)]
mod raw;
#[forbid(unsafe_code)]
mod score;
#[forbid(unsafe_code)]
mod stream;
#[forbid(unsafe_code)]
mod tune;

pub use array::{AnyArray, Array, Item, Transfer, Vector3};
pub use build::{BuildCache, BuildStats, CacheEntry};
pub use device::{Device, OpenOptions};
pub use entry::{Argument, Entry, Pending, ResultKey, Results, Value};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use handwritten::{Kernel, KernelArgument, Module};
pub use image::{ChannelType, Channels, Image, ImageFormat};
pub use memory::PoolStats;
pub use profile::{CommandKind, CommandRecord, CommandStats, Profile, Subject, Times};
pub use raw::RawDevice;
use raw::cl;
pub use score::Score;
pub use tune::{Change, Progress, Trial, TuneOptions, Tuning, TuningFile};

/// What the crate's macros expand to.
#[doc(hidden)]
pub mod macros {
    pub use cltailor_codegen_target::{Element, Field};

    pub use crate::array::item::{Member, field_of, plain_field, record};
}
