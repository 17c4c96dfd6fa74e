//! A device as plain data, and the values in effect for it.

pub(crate) mod derive;
mod info;
mod values;

use serde::{Deserialize, Serialize};

use crate::Defect;

pub use derive::Derived;
pub use info::{DeviceInfo, Images, VectorWidths};
pub use values::{DeviceKind, Driver, Endianness, FloatFlag, NumberKind, Version};

/// The widest vector of OpenCL C.
const WIDEST_VECTOR: u32 = 16;

/// Everything that shapes code for one device. It is plain data, and needs no driver.
///
/// The fields hold values as reported or written. The methods give the values in effect: where two limits
/// disagree the tighter holds, and an unknown value gets a safe default.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    /// What the driver reported.
    pub device: DeviceInfo,
    /// What cltailor concluded.
    pub derived: Derived,
}

/// What generated code may use beyond portable OpenCL C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Capabilities {
    /// Inline PTX with `shfl.sync`, over warps of [`Target::lane_width`] lanes.
    pub ptx: bool,
    /// Intel's sub-group shuffles, at a required size of [`Target::lane_width`].
    pub sub_groups: bool,
    /// `__builtin_amdgcn_ds_bpermute`, over wavefronts of [`Target::lane_width`] lanes.
    pub amd_permute: bool,
    /// A started group keeps running while others spin.
    pub forward_progress: bool,
}

/// The largest images, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageLimits {
    /// Width and height.
    pub max_2d: [u64; 2],
    /// Width, height and depth.
    pub max_3d: [u64; 3],
}

impl Target {
    /// The target for a device, with every conclusion drawn afresh.
    pub fn new(device: DeviceInfo) -> Self {
        Self { derived: Derived::conclude(&device).0, device }
    }

    /// The device's name.
    pub fn name(&self) -> &str {
        &self.device.name
    }

    /// The device's type.
    pub fn kind(&self) -> DeviceKind {
        self.device.kind
    }

    /// Whether it is a CPU.
    pub fn is_cpu(&self) -> bool {
        self.kind() == DeviceKind::Cpu
    }

    /// Whether it is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.kind() == DeviceKind::Gpu
    }

    /// Whether the most significant byte comes first.
    pub fn is_big_endian(&self) -> bool {
        self.device.endianness == Endianness::Big
    }

    /// The OpenCL version. Where unknown, 1.2.
    pub fn opencl_version(&self) -> Version {
        self.device.opencl_version.unwrap_or(Version::new(1, 2))
    }

    /// The width of a pointer and of `size_t`.
    pub fn address_bits(&self) -> u32 {
        self.device.address_bits
    }

    /// The number of compute units.
    pub fn compute_units(&self) -> u32 {
        self.device.compute_units.max(1)
    }

    /// The largest one-dimensional group.
    pub fn group_limit(&self) -> u32 {
        self.group_limit_along(0)
    }

    /// The most work-items of a group along one dimension. Where unknown, only the first may exceed 1.
    pub fn group_limit_along(&self, dimension: usize) -> u32 {
        let listed = self.device.max_work_item_sizes.as_ref().and_then(|sizes| sizes.get(dimension).copied());
        let along = listed.unwrap_or(if dimension == 0 { u64::MAX } else { 1 });
        along.min(self.device.max_work_group_size).clamp(1, u32::MAX.into()) as u32
    }

    /// The lanes that run together: `cu_width`, but no more than a group holds.
    pub fn lane_width(&self) -> u32 {
        self.derived.cu_width.clamp(1, self.group_limit())
    }

    /// The local memory of one group.
    pub fn local_mem_bytes(&self) -> u64 {
        self.device.local_mem_bytes
    }

    /// Whether local memory is faster than global memory. Where unknown, a GPU's is.
    pub fn has_dedicated_local_mem(&self) -> bool {
        let reported = self.device.dedicated_local_mem.unwrap_or(self.is_gpu());
        self.local_mem_bytes() > 0 && (reported || self.has_defect(Defect::LocalMemoryReportedAsGlobal))
    }

    /// The total size of one kernel's arguments. Where unknown, the least that OpenCL allows.
    pub fn max_parameter_bytes(&self) -> u64 {
        self.device.max_parameter_bytes.unwrap_or(if self.device.embedded_profile == Some(true) { 256 } else { 1024 })
    }

    /// The largest single allocation. Where unknown, only the memory's size and the address width limit it.
    pub fn max_alloc_bytes(&self) -> u64 {
        let addressable = if self.address_bits() < 64 { u32::MAX.into() } else { i64::MAX as u64 };
        [self.device.max_alloc_bytes, self.device.global_mem_bytes].into_iter().flatten().fold(addressable, u64::min)
    }

    /// The size of the global memory cache; 0 if there is none. Where unknown, 256 KiB.
    pub fn cache_bytes(&self) -> u64 {
        self.known_cache_bytes().unwrap_or(256 << 10)
    }

    /// The size of that cache, if the driver reports one that can be believed.
    pub fn known_cache_bytes(&self) -> Option<u64> {
        if self.has_defect(Defect::CacheNotReported) { None } else { self.device.cache_bytes }
    }

    /// Whether it is known to have a global memory cache, of whatever size.
    pub fn has_cache(&self) -> bool {
        self.device.cache_bytes.is_some_and(|bytes| bytes > 0) || self.has_defect(Defect::CacheNotReported)
    }

    /// The size of a cache line. Where unknown, 64.
    pub fn cache_line_bytes(&self) -> u32 {
        self.device.cache_line_bytes.filter(|bytes| bytes.is_power_of_two()).unwrap_or(64)
    }

    /// The preferred vector width: 1, 2, 4, 8 or 16.
    pub fn preferred_width(&self, kind: NumberKind) -> u32 {
        vector_width(self.device.preferred_vector_width.get(kind).unwrap_or(1))
    }

    /// The instruction set's vector width, if known: 1, 2, 4, 8 or 16.
    pub fn native_width(&self, kind: NumberKind) -> Option<u32> {
        self.device.native_vector_width?.get(kind).filter(|&width| width > 0).map(vector_width)
    }

    /// Whether it computes with `half`.
    pub fn has_fp16(&self) -> bool {
        self.device.fp16.unwrap_or_else(|| self.device.lists_extension("cl_khr_fp16"))
    }

    /// Whether it computes with `double`.
    pub fn has_fp64(&self) -> bool {
        self.device.fp64
    }

    /// Whether it has 64-bit integers.
    pub fn has_int64(&self) -> bool {
        self.device.int64.unwrap_or(self.device.embedded_profile != Some(true))
    }

    /// Whether a fused multiply-add is one instruction.
    pub fn has_fma(&self) -> bool {
        self.derived.fma && !self.has_defect(Defect::SlowFma)
    }

    /// Whether the option `-cl-fp32-correctly-rounded-divide-sqrt` is allowed.
    pub fn has_exact_divide_sqrt(&self) -> bool {
        self.device.float_has(FloatFlag::ExactDivideSqrt).unwrap_or(self.derived.driver == Driver::Nvidia)
    }

    /// Whether it has an extension or an OpenCL C feature. Those for number types follow `fp16`, `fp64` and `int64`.
    pub fn has_extension(&self, name: &str) -> bool {
        let listed = self.device.lists_extension(name);
        match name {
            "cl_khr_fp16" => self.has_fp16(),
            "cl_khr_fp64" => self.has_fp64(),
            _ if name.contains("fp64") => listed && self.has_fp64(),
            _ if name.contains("int64") => listed && self.has_int64(),
            _ => listed,
        }
    }

    /// The largest images, if it has any.
    pub fn image_limits(&self) -> Option<ImageLimits> {
        self.device.images.as_ref().map(|images| ImageLimits { max_2d: images.max_2d, max_3d: images.max_3d })
    }

    /// Whether a watchdog may end a long kernel. Where unknown, a GPU is taken to have one.
    pub fn has_watchdog(&self) -> bool {
        self.has_defect(Defect::Watchdog)
    }

    /// Whether it shares its memory with the host. Where unknown, a CPU does.
    pub fn has_unified_memory(&self) -> bool {
        self.device.unified_memory.unwrap_or(self.is_cpu())
    }

    /// Whether its groups are threads that can order memory among themselves with clang's atomic built-ins. That is so on
    /// PoCL, which has clang compile straight to the CPU. OpenCL C 1.2 itself has no fence between groups.
    pub fn has_thread_atomics(&self) -> bool {
        self.is_cpu() && self.derived.driver == Driver::Pocl
    }

    /// What generated code may use. Lane operations are off unless the hardware runs [`Self::lane_width`] lanes.
    pub fn capabilities(&self) -> Capabilities {
        self.capabilities_at(self.lane_width())
    }

    pub(crate) fn capabilities_at(&self, lanes: u32) -> Capabilities {
        let native = self.is_gpu() && lanes == derive::lane_width(&self.device).0;
        let may_require = self.device.sub_group_sizes.as_ref().map_or(native, |sizes| sizes.contains(&lanes));
        Capabilities {
            ptx: self.derived.ptx && native && lanes == 32,
            sub_groups: self.derived.sub_groups && may_require,
            amd_permute: self.derived.amd_permute && native && !self.has_defect(Defect::PermuteWithinHalfWave),
            forward_progress: self.derived.forward_progress && self.is_gpu(),
        }
    }

    /// Whether kernels may use clang's vectors of more than 16 elements, which its compiler puts in a CPU's registers.
    pub fn has_long_vectors(&self) -> bool {
        self.is_cpu() && self.derived.driver == Driver::Pocl && !self.derived.standard_vectors
    }

    /// The target for running this one's code on another device.
    ///
    /// Shapes (kind, widths, limits, byte order) stay. Capabilities, extensions, fused multiply-add, exact division
    /// and images remain only where `device` has them too. The code also gets the remedies for `device`'s defects.
    pub fn on_device(&self, device: &Target) -> Target {
        let mut target = self.clone();
        let (ours, theirs) = (self.capabilities(), device.capabilities_at(self.lane_width()));
        target.derived.ptx &= !ours.ptx || theirs.ptx;
        target.derived.sub_groups &= !ours.sub_groups || theirs.sub_groups;
        target.derived.amd_permute &= !ours.amd_permute || theirs.amd_permute;
        target.derived.forward_progress &= !ours.forward_progress || theirs.forward_progress;
        target.derived.standard_vectors |= self.has_long_vectors() && !device.has_long_vectors();
        target.derived.fma &= device.has_fma();
        if self.has_exact_divide_sqrt() && !device.has_exact_divide_sqrt() {
            target.device.float_behavior.get_or_insert_default().retain(|&flag| flag != FloatFlag::ExactDivideSqrt);
        }
        if self.has_fp16() && !device.has_fp16() {
            target.device.fp16 = Some(false);
        }
        if device.has_watchdog() && !self.has_watchdog() {
            target.device.kernel_timeout = Some(true);
        }
        for names in [&mut target.device.extensions, &mut target.device.features].into_iter().flatten() {
            names.retain(|name| device.has_extension(name));
        }
        target.device.images = target.device.images.zip(device.image_limits()).map(|(images, limits)| Images {
            max_2d: std::array::from_fn(|axis| images.max_2d[axis].min(limits.max_2d[axis])),
            max_3d: std::array::from_fn(|axis| images.max_3d[axis].min(limits.max_3d[axis])),
            ..images
        });
        target.inherit_defects(device);
        target
    }
}

fn vector_width(reported: u32) -> u32 {
    1 << reported.clamp(1, WIDEST_VECTOR).ilog2()
}
