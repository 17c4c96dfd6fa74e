//! The small types that describe a device.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The type of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// A processor like the host's.
    Cpu,
    /// A graphics processor.
    Gpu,
    /// Another accelerator, such as an FPGA.
    Accelerator,
    /// A device that runs only its built-in kernels.
    Custom,
}

impl DeviceKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Gpu, Self::Accelerator, Self::Custom];

    /// The name used in snapshots and selectors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Accelerator => "accelerator",
            Self::Custom => "custom",
        }
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Endianness {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl fmt::Display for Endianness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Little => "little-endian",
            Self::Big => "big-endian",
        })
    }
}

/// The types for which OpenCL reports a vector width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberKind {
    /// 8-bit integers.
    Char,
    /// 16-bit integers.
    Short,
    /// 32-bit integers.
    Int,
    /// 64-bit integers.
    Long,
    /// 16-bit floats.
    Half,
    /// 32-bit floats.
    Float,
    /// 64-bit floats.
    Double,
}

impl NumberKind {
    /// Every kind.
    pub const ALL: [Self; 7] = [Self::Char, Self::Short, Self::Int, Self::Long, Self::Half, Self::Float, Self::Double];

    /// The type's name in OpenCL C and in snapshots.
    pub fn name(self) -> &'static str {
        ["char", "short", "int", "long", "half", "float", "double"][self as usize]
    }
}

/// One property of a device's floating-point arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FloatFlag {
    /// Subnormal numbers are kept.
    Denormals,
    /// Infinities and quiet NaNs exist.
    InfNan,
    /// It can round to the nearest even number.
    RoundToNearest,
    /// It can round towards zero.
    RoundToZero,
    /// It can round towards either infinity.
    RoundToInf,
    /// It has a fused multiply-add.
    Fma,
    /// Basic operations are done in software.
    SoftFloat,
    /// Division and square root can be correctly rounded.
    ExactDivideSqrt,
}

/// The families of drivers that cltailor tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Driver {
    /// NVIDIA's own.
    Nvidia,
    /// AMD's own.
    Amd,
    /// Intel's own, for GPUs, CPUs and FPGAs.
    Intel,
    /// Apple's.
    Apple,
    /// Arm's, for Mali.
    Arm,
    /// Qualcomm's, for Adreno.
    Qualcomm,
    /// The Portable Computing Language.
    Pocl,
    /// Mesa's rusticl or Clover.
    Mesa,
    /// The Oclgrind simulator.
    Oclgrind,
    /// Any other, or an unknown one.
    Other,
}

/// A version that compares as numbers, written `"3.0"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    /// The number before the dot.
    pub major: u32,
    /// The number after it.
    pub minor: u32,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The first version in a driver's text, such as `OpenCL C 1.2 PoCL`.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut parts = word.split('.').map(str::parse);
            Some(Self::new(parts.next()?.ok()?, parts.next()?.ok()?))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once('.')
            .and_then(|(major, minor)| Some(Self::new(major.parse().ok()?, minor.parse().ok()?)))
            .ok_or_else(|| format!("{text:?} is not a version such as \"1.2\""))
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}
