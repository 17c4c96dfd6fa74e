//! Conclusions drawn from what a driver reports, each with its grounds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{DeviceInfo, DeviceKind, Driver, FloatFlag, Version};
use crate::defects::{Defect, Suspect};

/// What cltailor concluded: the `[derived]` table of a snapshot.
///
/// [`Target::capabilities`](super::Target::capabilities) says which of these are in effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Derived {
    /// The lanes that a compute unit runs together.
    pub cu_width: u32,
    /// The driver's family.
    pub driver: Driver,
    /// Whether it is a GPU with memory of its own.
    pub discrete: bool,
    /// Whether a fused multiply-add is one instruction.
    pub fma: bool,
    /// Whether the compiler takes inline PTX with `shfl.sync`.
    pub ptx: bool,
    /// Whether it has Intel's sub-group shuffles at a required size.
    pub sub_groups: bool,
    /// Whether the compiler has `__builtin_amdgcn_ds_bpermute`.
    pub amd_permute: bool,
    /// Whether a started group keeps running while others spin.
    pub forward_progress: bool,
    /// Whether its code must also run on a device that has only the vectors of OpenCL C.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub standard_vectors: bool,
    /// The defects of other devices on which its code must run. Its own follow from its driver, and are not listed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub inherited_defects: BTreeSet<Defect>,
}

/// A value and where it came from.
pub(crate) type Grounded<T> = (T, &'static str);

/// The grounds of each key of `[derived]`.
pub(crate) type Grounds = [(&'static str, &'static str); 8];

impl Derived {
    pub(crate) fn conclude(device: &DeviceInfo) -> (Self, Grounds) {
        let (driver, driver_grounds) = driver(device);
        let mut grounds = Vec::with_capacity(8);
        let (cu_width, width_grounds) = lane_width(device);
        grounds.extend([("cu_width", width_grounds), ("driver", driver_grounds)]);
        let mut flag = |key, (value, why): Grounded<bool>| {
            grounds.push((key, why));
            value
        };
        let derived = Self {
            cu_width,
            driver,
            discrete: flag("discrete", discrete(device)),
            fma: flag("fma", fma(device, driver)),
            ptx: flag("ptx", ptx(device, driver)),
            sub_groups: flag("sub_groups", sub_groups(device)),
            amd_permute: flag("amd_permute", amd_permute(device, driver)),
            forward_progress: flag("forward_progress", forward_progress(device, driver)),
            standard_vectors: false,
            inherited_defects: BTreeSet::new(),
        };
        (derived, std::array::from_fn(|index| grounds[index]))
    }
}

/// Whether one of `words` is a whole word of `text`: "Corporation" must not count as "ATI".
pub(crate) fn mentions(text: &str, words: &[&str]) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| words.iter().any(|w| w.eq_ignore_ascii_case(word)))
}

fn driver(device: &DeviceInfo) -> Grounded<Driver> {
    const PLATFORMS: [(&[&str], Driver); 10] = [
        (&["portable", "pocl"], Driver::Pocl),
        (&["rusticl", "clover"], Driver::Mesa),
        (&["oclgrind"], Driver::Oclgrind),
        // Beignet calls itself "Intel Gen OCL Driver", and is not Intel's current driver.
        (&["gen"], Driver::Other),
        (&["nvidia"], Driver::Nvidia),
        (&["amd"], Driver::Amd),
        (&["intel"], Driver::Intel),
        (&["apple"], Driver::Apple),
        (&["arm"], Driver::Arm),
        (&["qualcomm"], Driver::Qualcomm),
    ];
    if let Some(platform) = &device.platform {
        let known = PLATFORMS.iter().find(|(words, _)| mentions(platform, words));
        return (known.map_or(Driver::Other, |&(_, driver)| driver), "the platform's name");
    }
    driver_without_platform(device)
}

/// One device's part of a dump names no platform, but each driver leaves its marks on the device.
fn driver_without_platform(device: &DeviceInfo) -> Grounded<Driver> {
    /// The starts of extensions' names that only one driver has. Apple's comes first: it serves other makers' GPUs.
    const EXTENSIONS: [(&str, Driver); 5] = [
        ("cl_APPLE_", Driver::Apple),
        ("cl_pocl_", Driver::Pocl),
        ("cl_nv_compiler_options", Driver::Nvidia),
        ("cl_amd_device_attribute_query", Driver::Amd),
        ("cl_qcom_", Driver::Qualcomm),
    ];
    let has_extension = |start: &str| device.extensions.iter().flatten().any(|name| name.starts_with(start));
    let vendor = device.vendor.as_deref().unwrap_or("");
    let is_mesas = |text| mentions(text, &["mesa", "llvmpipe", "radeonsi", "zink", "freedreno", "panfrost", "DRM"]);
    // Mesa calls an Adreno 643 "FD643".
    let is_freedreno = device.name.strip_prefix("FD").is_some_and(|model| model.parse::<u32>().is_ok());

    if is_freedreno || is_mesas(&device.name) || is_mesas(vendor) {
        return (Driver::Mesa, "the names of the device and its vendor");
    }
    if mentions(&device.name, &["oclgrind"]) {
        return (Driver::Oclgrind, "the device's name");
    }
    if ["pthread-", "cpu-", "basic-"].iter().any(|start| device.name.starts_with(start)) {
        return (Driver::Pocl, "the device's name");
    }
    if let Some(&(_, driver)) = EXTENSIONS.iter().find(|(start, _)| has_extension(start)) {
        return (driver, "an extension that only this driver has");
    }
    if has_extension("cl_arm_") && maker(device) == Some(Maker::Arm) {
        return (Driver::Arm, "the vendor and its extensions");
    }
    // Beignet's vendor is just "Intel".
    if has_extension("cl_intel_") && vendor.starts_with("Intel(R)") {
        return (Driver::Intel, "the vendor and its extensions");
    }
    if device.extensions.is_none() && maker(device) == Some(Maker::Nvidia) {
        return (Driver::Nvidia, "assumed from the device's name");
    }
    (Driver::Other, "the platform is unknown")
}

/// Who designed a GPU, whoever wrote its driver.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Maker {
    Nvidia,
    Amd,
    Intel,
    Apple,
    Arm,
    Qualcomm,
    Broadcom,
}

pub(crate) fn maker(device: &DeviceInfo) -> Option<Maker> {
    const MAKERS: [(Maker, u32, &[&str]); 7] = [
        (Maker::Nvidia, 0x10de, &["nvidia", "geforce", "quadro", "tesla"]),
        (Maker::Amd, 0x1002, &["amd", "radeon", "ati", "advanced"]),
        (Maker::Intel, 0x8086, &["intel"]),
        (Maker::Apple, 0x106b, &["apple"]),
        (Maker::Arm, 0x13b5, &["mali", "immortalis", "arm"]),
        (Maker::Qualcomm, 0x5143, &["adreno", "qualcomm", "freedreno"]),
        (Maker::Broadcom, 0x14e4, &["videocore", "v3d", "broadcom"]),
    ];
    if device.kind != DeviceKind::Gpu {
        return None;
    }
    if gfx_generation(device).is_some() {
        return Some(Maker::Amd);
    }
    let named_in = |text: &str| MAKERS.iter().find(|(_, _, words)| mentions(text, words));
    named_in(&device.name)
        .or_else(|| named_in(device.vendor.as_deref()?))
        .or_else(|| MAKERS.iter().find(|(_, id, _)| device.vendor_id == Some(*id)))
        .map(|&(maker, ..)| maker)
}

/// The generation in an AMD chip's name: 9 for `gfx90c`, 11 for `gfx1100`.
pub(crate) fn gfx_generation(device: &DeviceInfo) -> Option<u32> {
    let chip = device.name.split(|c: char| !c.is_ascii_alphanumeric()).find_map(|word| word.strip_prefix("gfx"))?;
    chip.get(..chip.len().checked_sub(2)?)?.parse().ok()
}

/// The hardware's lane width: the vendor's own query, then the architecture, then a safe default.
pub(crate) fn lane_width(device: &DeviceInfo) -> Grounded<u32> {
    let reported = |width: Option<u32>| width.filter(|&width| is_lane_width(width));
    if device.kind == DeviceKind::Cpu {
        return match reported(device.native_vector_width.map(|widths| widths.float)) {
            Some(width) => (width, "the CPU's native float vector width"),
            None => (device.preferred_vector_width.float.max(1), "the CPU's preferred float vector width"),
        };
    }
    if let Some(width) = reported(device.warp_size) {
        return (width, "NVIDIA's warp size query");
    }
    if let Some(width) = reported(device.wavefront_width) {
        return (width, "AMD's wavefront width query");
    }
    // Every Intel GPU runs 16 lanes well; 32 halves the registers of each.
    let sizes = device.sub_group_sizes.iter().flatten().copied().filter(|&size| is_lane_width(size));
    if let Some(width) = sizes.min_by_key(|size| size.abs_diff(16)) {
        return (width, "the reported sub-group size nearest to 16");
    }
    let hint = reported(device.preferred_group_multiple.or(device.kernel_group_multiple));
    match (maker(device), gfx_generation(device), hint) {
        (Some(Maker::Nvidia), ..) => (32, "the architecture: NVIDIA's warps have 32 lanes"),
        (Some(Maker::Amd), Some(..10), _) => (64, "the architecture: GCN and CDNA wavefronts have 64 lanes"),
        (Some(Maker::Amd), _, Some(width @ (16 | 32 | 64))) => {
            (width, "the preferred group multiple, which on AMD GPUs is the driver's wavefront width")
        }
        (Some(Maker::Amd), Some(_), _) => (32, "the architecture: RDNA wavefronts have 32 lanes"),
        (Some(Maker::Amd), ..) => (64, "the architecture: every AMD GPU can run 64 lanes"),
        (Some(Maker::Intel), ..) => (16, "the architecture: Intel's GPUs run 16 lanes"),
        (Some(Maker::Apple), ..) => (32, "the architecture: Apple's SIMD groups have 32 lanes"),
        (Some(Maker::Arm), _, Some(width @ ..=16)) => {
            (width, "the preferred group multiple, which on Mali is the warp width")
        }
        (Some(Maker::Qualcomm), ..) => (64, "the architecture: Adreno's waves have 64 lanes or a multiple"),
        (_, _, Some(width @ 2..=64)) if device.kind == DeviceKind::Gpu => {
            (width, "a guess from the preferred group multiple")
        }
        _ => (1, "a safe default: nothing reports a width"),
    }
}

pub(crate) const MAX_LANE_WIDTH: u32 = 1024;

pub(crate) fn is_lane_width(width: u32) -> bool {
    width.is_power_of_two() && width <= MAX_LANE_WIDTH
}

fn discrete(device: &DeviceInfo) -> Grounded<bool> {
    match (device.kind, device.unified_memory) {
        (DeviceKind::Gpu, Some(true)) => (false, "it shares the host's memory"),
        (DeviceKind::Gpu, _) if is_amd_apu(device) => (false, "the chip is part of an AMD processor"),
        (DeviceKind::Gpu, Some(false)) => (true, "it does not share the host's memory"),
        (DeviceKind::Gpu, None) => {
            (matches!(maker(device), Some(Maker::Nvidia | Maker::Amd)), "assumed from the GPU's maker")
        }
        _ => (false, "not a GPU"),
    }
}

/// AMD's and Mesa's drivers often deny unified memory on integrated GPUs, so those go by name.
fn is_amd_apu(device: &DeviceInfo) -> bool {
    const CHIPS: [&str; 19] = [
        "gfx902",
        "gfx909",
        "gfx90c",
        "gfx1013",
        "gfx1033",
        "gfx1035",
        "gfx1036",
        "gfx1037",
        "gfx1103",
        "gfx1150",
        "gfx1151",
        "gfx1152",
        "raven",
        "raven2",
        "renoir",
        "rembrandt",
        "raphael",
        "vangogh",
        "phoenix",
    ];
    mentions(&device.name, &CHIPS)
}

fn fma(device: &DeviceInfo, driver: Driver) -> Grounded<bool> {
    let has_avx2 = device.kind == DeviceKind::Cpu && device.native_vector_width.is_some_and(|widths| widths.int >= 8);
    match device.float_has(FloatFlag::Fma) {
        _ if Defect::SlowFma.affects(Suspect { device, driver }) => (false, "the defect slow-fma"),
        Some(true) => (true, "the reported float behavior"),
        _ if driver == Driver::Intel && has_avx2 => (true, "the architecture: CPUs with AVX2 have it"),
        Some(false) => (false, "the reported float behavior"),
        None if driver == Driver::Nvidia => (true, "the architecture: NVIDIA's GPUs have it"),
        None => (false, "a safe default: the float behavior is unknown"),
    }
}

fn ptx(device: &DeviceInfo, driver: Driver) -> Grounded<bool> {
    // shfl.sync came with CUDA 9 (driver 384), and drivers after 391 serve only compute capability 3 and up.
    let release = device.driver_version.as_deref().and_then(Version::find).map(|version| version.major);
    match (driver, device.compute_capability, release) {
        (Driver::Nvidia, _, Some(..384)) => (false, "NVIDIA's drivers before 384 lack shfl.sync"),
        (Driver::Nvidia, Some(capability), _) => (capability.major >= 3, "NVIDIA's driver and the compute capability"),
        (Driver::Nvidia, None, Some(..=391)) => (false, "a safe default: the compute capability is unknown"),
        (Driver::Nvidia, None, _) => (true, "NVIDIA's driver"),
        _ => (false, "not NVIDIA's driver"),
    }
}

fn sub_groups(device: &DeviceInfo) -> Grounded<bool> {
    let listed = ["cl_intel_subgroups", "cl_intel_required_subgroup_size"].map(|name| device.lists_extension(name));
    match listed {
        [true, true] => (true, "cl_intel_subgroups and cl_intel_required_subgroup_size"),
        _ => (false, "needs cl_intel_subgroups and cl_intel_required_subgroup_size"),
    }
}

fn amd_permute(device: &DeviceInfo, driver: Driver) -> Grounded<bool> {
    // The driver's version ends in "(HSA1.1,LC)" or "(PAL,LC)" when its compiler is the LLVM-based one.
    let llvm = device.driver_version.as_deref().is_some_and(|version| mentions(version, &["LC"]));
    if Defect::PermuteWithinHalfWave.affects(Suspect { device, driver }) {
        (false, "the defect permute-within-half-wave")
    } else if driver == Driver::Amd && llvm && gfx_generation(device).is_some_and(|generation| generation >= 8) {
        (true, "AMD's LLVM-based driver on gfx8 or later")
    } else {
        (false, "needs AMD's LLVM-based driver on gfx8 or later")
    }
}

fn forward_progress(device: &DeviceInfo, driver: Driver) -> Grounded<bool> {
    match (driver, device.kind) {
        (Driver::Nvidia, DeviceKind::Gpu) => (true, "NVIDIA's driver keeps started groups running"),
        _ => (false, "no guarantee is known for this driver"),
    }
}
