//! What a program needs of a device, as data.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Endianness, Target, Version};

/// What a program needs of a device. The default needs nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    /// Arithmetic on `half`.
    pub fp16: bool,
    /// Arithmetic on `double`.
    pub fp64: bool,
    /// 64-bit integers.
    pub int64: bool,
    /// Images.
    pub images: bool,
    /// Extensions and OpenCL C features, by name.
    pub extensions: Vec<String>,
    /// The least OpenCL version.
    pub opencl_version: Option<Version>,
    /// The byte order that the code was made for.
    pub endianness: Option<Endianness>,
    /// The least size of a one-dimensional group.
    pub group_size: u32,
    /// The least local memory.
    pub local_mem_bytes: u64,
    /// The least room for a kernel's arguments.
    pub parameter_bytes: u64,
    /// The largest single allocation.
    pub alloc_bytes: u64,
}

/// One thing that a target lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Shortfall {
    /// What is needed, such as `fp64 (64-bit floats)`.
    pub needed: String,
    /// What the target has in its place, if anything.
    pub available: Option<String>,
}

/// Why a target cannot run a program.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Unmet {
    /// The target's name.
    pub target: String,
    /// Everything that it lacks.
    pub shortfalls: Vec<Shortfall>,
}

crate::debug_as_display!(Unmet);

impl Requirements {
    /// Compares the needs with a target, and names every one that it does not meet.
    pub fn check(&self, target: &Target) -> Result<(), Unmet> {
        let mut shortfalls = Vec::new();
        let mut lacks = |needed: String, available| shortfalls.push(Shortfall { needed, available });
        for (needed, present, name) in [
            (self.fp16, target.has_fp16(), "fp16 (f16 arithmetic)"),
            (self.fp64, target.has_fp64(), "fp64 (f64 arithmetic)"),
            (self.int64, target.has_int64(), "int64 (64-bit integers)"),
            (self.images, target.image_limits().is_some(), "images"),
        ] {
            if needed && !present {
                lacks(name.into(), None);
            }
        }
        for name in self.extensions.iter().filter(|name| !target.has_extension(name)) {
            lacks(format!("the extension {name}"), None);
        }
        let version = target.opencl_version();
        if let Some(least) = self.opencl_version.filter(|&least| version < least) {
            lacks(format!("OpenCL {least}"), Some(version.to_string()));
        }
        if let Some(order) = self.endianness.filter(|&order| order != target.device.endianness) {
            lacks(format!("{order} byte order"), Some(format!("{} byte order", target.device.endianness)));
        }
        for (needed, limit, unit) in [
            (self.group_size.into(), target.group_limit().into(), "work-items in a group"),
            (self.local_mem_bytes, target.local_mem_bytes(), "bytes of local memory"),
            (self.parameter_bytes, target.max_parameter_bytes(), "bytes of kernel arguments"),
            (self.alloc_bytes, target.max_alloc_bytes(), "bytes in one allocation"),
        ] {
            if needed > limit {
                lacks(format!("{needed} {unit}"), Some(limit.to_string()));
            }
        }
        if shortfalls.is_empty() { Ok(()) } else { Err(Unmet { target: target.name().into(), shortfalls }) }
    }
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Shortfall { needed, available }) in self.shortfalls.iter().enumerate() {
            f.write_str(if index == 0 { "the program needs " } else { "; it needs " })?;
            match available {
                Some(available) => write!(f, "{needed}, but {} has {available}", self.target)?,
                None => write!(f, "{needed}, which {} lacks", self.target)?,
            }
        }
        Ok(())
    }
}

impl std::error::Error for Unmet {}
