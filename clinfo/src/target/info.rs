//! What a driver reports about a device.

use serde::{Deserialize, Deserializer, Serialize};

use super::{DeviceKind, Endianness, FloatFlag, NumberKind, Version};

/// What the driver reported: the `[device]` table of a snapshot. `None` means unknown.
///
/// These are the raw values. The methods of [`Target`](super::Target) give the ones in effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device's name.
    pub name: String,
    /// Its type. A simulator that claims every type counts as a CPU.
    pub kind: DeviceKind,
    /// The width of a pointer and of `size_t`: 32 or 64.
    pub address_bits: u32,
    /// Its byte order.
    pub endianness: Endianness,
    /// How many compute units it has.
    pub compute_units: u32,
    /// The most work-items in one group.
    pub max_work_group_size: u64,
    /// The local memory of one group.
    pub local_mem_bytes: u64,
    /// Whether it computes with `double`.
    pub fp64: bool,
    /// Whether it computes with `half`.
    pub fp16: Option<bool>,
    /// Whether it has 64-bit integers, which an embedded profile may lack.
    pub int64: Option<bool>,
    /// The product name, where `name` is only a chip's (AMD).
    pub board_name: Option<String>,
    /// The vendor's name.
    pub vendor: Option<String>,
    /// The vendor's number, which is not always a PCI ID.
    pub vendor_id: Option<u32>,
    /// The name of the device's platform.
    pub platform: Option<String>,
    /// The driver's version, in the vendor's own format.
    pub driver_version: Option<String>,
    /// The OpenCL version.
    pub opencl_version: Option<Version>,
    /// The OpenCL C version that the compiler fully supports.
    pub opencl_c_version: Option<Version>,
    /// Whether it has the embedded profile and not the full one.
    pub embedded_profile: Option<bool>,
    /// Whether it accepts work.
    pub available: Option<bool>,
    /// Whether it can build programs from source.
    pub compiler_available: Option<bool>,
    /// The most work-items of a group along each dimension.
    pub max_work_item_sizes: Option<Vec<u64>>,
    /// The driver's hint for group sizes, which need not be the lane width.
    pub preferred_group_multiple: Option<u32>,
    /// The same hint for a small kernel. Only dumps have it, since it takes a build.
    pub kernel_group_multiple: Option<u32>,
    /// NVIDIA's warp size.
    pub warp_size: Option<u32>,
    /// NVIDIA's compute capability.
    pub compute_capability: Option<Version>,
    /// AMD's wavefront width.
    pub wavefront_width: Option<u32>,
    /// The sub-group sizes that a kernel may require (Intel's query).
    pub sub_group_sizes: Option<Vec<u32>>,
    /// The most sub-groups in one group; 0 without sub-groups.
    pub max_sub_groups: Option<u32>,
    /// The size of global memory.
    pub global_mem_bytes: Option<u64>,
    /// The largest single allocation.
    pub max_alloc_bytes: Option<u64>,
    /// Whether it shares its memory with the host.
    pub unified_memory: Option<bool>,
    /// Whether local memory is storage of its own and not a part of global memory.
    pub dedicated_local_mem: Option<bool>,
    /// The largest `constant` buffer.
    pub constant_mem_bytes: Option<u64>,
    /// The most `constant` arguments of one kernel.
    pub max_constant_args: Option<u32>,
    /// The total size of one kernel's arguments.
    pub max_parameter_bytes: Option<u64>,
    /// The alignment of every buffer, and the one required of a sub-buffer's offset.
    pub base_align_bytes: Option<u32>,
    /// The size of the global memory cache.
    pub cache_bytes: Option<u64>,
    /// The size of a line of that cache.
    pub cache_line_bytes: Option<u32>,
    /// The resolution of profiling timestamps.
    pub timer_resolution_ns: Option<u64>,
    /// Whether a watchdog ends long kernels.
    pub kernel_timeout: Option<bool>,
    /// How `half` arithmetic behaves.
    pub half_behavior: Option<Vec<FloatFlag>>,
    /// How `float` arithmetic behaves.
    pub float_behavior: Option<Vec<FloatFlag>>,
    /// How `double` arithmetic behaves.
    pub double_behavior: Option<Vec<FloatFlag>>,
    /// The extensions, sorted.
    pub extensions: Option<Vec<String>>,
    /// The optional features of OpenCL C 3.0, sorted.
    pub features: Option<Vec<String>>,
    /// The vector widths that the driver prefers.
    pub preferred_vector_width: VectorWidths,
    /// The vector widths of the instruction set.
    pub native_vector_width: Option<VectorWidths>,
    /// The image limits; `None` when the device has no images.
    pub images: Option<Images>,
}

/// A vector width for each type; 0 for a type that the device lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VectorWidths {
    /// For 8-bit integers.
    pub char: u32,
    /// For 16-bit integers.
    pub short: u32,
    /// For 32-bit integers.
    pub int: u32,
    /// For 64-bit integers.
    pub long: u32,
    /// For 16-bit floats, if known.
    pub half: Option<u32>,
    /// For 32-bit floats.
    pub float: u32,
    /// For 64-bit floats.
    pub double: u32,
}

impl VectorWidths {
    /// The same width for every type.
    pub fn uniform(width: u32) -> Self {
        Self { char: width, short: width, int: width, long: width, half: Some(width), float: width, double: width }
    }

    /// The width for one type, if known.
    pub fn get(&self, kind: NumberKind) -> Option<u32> {
        match kind {
            NumberKind::Char => Some(self.char),
            NumberKind::Short => Some(self.short),
            NumberKind::Int => Some(self.int),
            NumberKind::Long => Some(self.long),
            NumberKind::Half => self.half,
            NumberKind::Float => Some(self.float),
            NumberKind::Double => Some(self.double),
        }
    }

    /// Asks for each type's width. Only that of `half` may be unknown.
    pub(crate) fn collect(mut width: impl FnMut(NumberKind) -> Option<u32>) -> Option<Self> {
        let [char, short, int, long, half, float, double] = NumberKind::ALL.map(&mut width);
        Some(Self { char: char?, short: short?, int: int?, long: long?, half, float: float?, double: double? })
    }
}

/// What a device can do with images.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Images {
    /// The largest width and height of a 2-D image.
    #[serde(deserialize_with = "exactly")]
    pub max_2d: [u64; 2],
    /// The largest width, height and depth of a 3-D image; zeros if there are none.
    #[serde(deserialize_with = "exactly")]
    pub max_3d: [u64; 3],
    /// The most images that one kernel reads.
    pub max_read_args: Option<u32>,
    /// The most images that one kernel writes.
    pub max_write_args: Option<u32>,
    /// The most samplers of one kernel.
    pub max_samplers: Option<u32>,
    /// The readable 2-D formats, as channel order and type: `"RGBA FLOAT"`.
    pub formats_2d: Option<Vec<String>>,
    /// The readable 3-D formats.
    pub formats_3d: Option<Vec<String>>,
}

/// Reads a list of `N` sizes. Read as an array, a longer list would lose its end in silence.
fn exactly<'de, D: Deserializer<'de>, const N: usize>(deserializer: D) -> Result<[u64; N], D::Error> {
    let wrong = |sizes: Vec<u64>| serde::de::Error::invalid_length(sizes.len(), &format!("{N} sizes").as_str());
    Vec::deserialize(deserializer)?.try_into().map_err(wrong)
}

impl Images {
    /// Images with these limits, and nothing else known.
    pub fn new(max_2d: [u64; 2], max_3d: [u64; 3]) -> Self {
        Self {
            max_2d,
            max_3d,
            max_read_args: None,
            max_write_args: None,
            max_samplers: None,
            formats_2d: None,
            formats_3d: None,
        }
    }
}

impl DeviceInfo {
    pub(crate) fn lists_extension(&self, name: &str) -> bool {
        self.extensions.iter().chain(&self.features).flatten().any(|listed| listed == name)
    }

    pub(crate) fn float_has(&self, flag: FloatFlag) -> Option<bool> {
        self.float_behavior.as_ref().map(|flags| flags.contains(&flag))
    }
}
