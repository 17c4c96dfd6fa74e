//! What the lines of `clinfo`'s text formats mean.

use crate::facts::Param::{self, *};
use crate::facts::SPECS;

/// The three formats that have a key and a value on each line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// The common tool's default.
    Human,
    /// The common tool's `--raw`.
    Raw,
    /// AMD's own tool, whose keys end in a colon.
    Amd,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    PlatformCount,
    PlatformName,
    DeviceCount,
    /// What follows is not about this platform's devices.
    Offline,
    /// What follows is not about any device, although it repeats their names.
    End,
    /// A key that only has to be told from a shorter one.
    Other,
    One(Param),
    /// One number for each of these, as in `16 / 16` or `2048x2048`.
    Several(&'static [Param]),
    /// One more entry of a list of numbers.
    Entry(Param),
    /// `64, Little-Endian`.
    BitsAndOrder,
    /// The heading of a list of float flags.
    Floats(Param),
    /// One bit of the current list of float flags.
    FloatBit(u32),
}

use Key::*;

const HUMAN: &[(&str, Key)] = &[
    ("Number of platforms", PlatformCount),
    ("Platform Name", PlatformName),
    ("Number of devices", DeviceCount),
    ("Number of offline devices", Offline),
    ("NULL platform behavior", End),
    ("ICD loader properties", End),
    ("Device Name", One(Name)),
    ("Device Vendor", One(Vendor)),
    ("Device Vendor ID", One(VendorId)),
    ("Device Version", One(DeviceVersion)),
    ("Driver Version", One(DriverVersion)),
    ("Device OpenCL C Version", One(CVersion)),
    ("Device OpenCL C features", One(Features)),
    ("Device Type", One(Type)),
    ("Device Board Name (AMD)", One(BoardName)),
    ("Device Profile", One(Profile)),
    ("Device Available", One(Available)),
    ("Compiler Available", One(CompilerAvailable)),
    ("Max compute units", One(ComputeUnits)),
    ("Compute Capability (NV)", Several(&[CapabilityMajor, CapabilityMinor])),
    ("NVIDIA Compute Capability", Several(&[CapabilityMajor, CapabilityMinor])),
    ("Max work item sizes", One(WorkItemSizes)),
    ("Max work item size[0]", Entry(WorkItemSizes)),
    ("Max work item size[1]", Entry(WorkItemSizes)),
    ("Max work item size[2]", Entry(WorkItemSizes)),
    ("Max work group size", One(GroupSize)),
    ("Preferred work group size multiple", One(KernelMultiple)),
    ("Preferred work group size multiple (device)", One(GroupMultiple)),
    ("Preferred work group size multiple (kernel)", One(KernelMultiple)),
    ("Warp size (NV)", One(WarpSize)),
    ("Wavefront width (AMD)", One(WavefrontWidth)),
    ("Max sub-groups per work group", One(MaxSubGroups)),
    ("Sub-group sizes (Intel)", One(SubGroupSizes)),
    ("char", Several(&[PreferredChar, NativeChar])),
    ("short", Several(&[PreferredShort, NativeShort])),
    ("int", Several(&[PreferredInt, NativeInt])),
    ("long", Several(&[PreferredLong, NativeLong])),
    ("half", Several(&[PreferredHalf, NativeHalf])),
    ("float", Several(&[PreferredFloat, NativeFloat])),
    ("double", Several(&[PreferredDouble, NativeDouble])),
    ("Half-precision Floating-point support", Floats(HalfConfig)),
    ("Single-precision Floating-point support", Floats(FloatConfig)),
    ("Double-precision Floating-point support", Floats(DoubleConfig)),
    ("Denormals", FloatBit(0)),
    ("Infinity and NANs", FloatBit(1)),
    ("Round to nearest", FloatBit(2)),
    ("Round to zero", FloatBit(3)),
    ("Round to infinity", FloatBit(4)),
    ("IEEE754-2008 fused multiply-add", FloatBit(5)),
    ("Support is emulated in software", FloatBit(6)),
    ("Correctly-rounded divide and sqrt operations", FloatBit(7)),
    ("Address bits", BitsAndOrder),
    ("Global memory size", One(GlobalMem)),
    ("Max memory allocation", One(MaxAlloc)),
    ("Unified memory for Host and Device", One(UnifiedMemory)),
    ("Alignment of base address", One(BaseAlignBits)),
    ("Global Memory cache type", One(CacheType)),
    ("Global Memory cache size", One(CacheSize)),
    ("Global Memory cache line", One(CacheLine)),
    ("Global Memory cache line size", One(CacheLine)),
    ("Image support", One(ImageSupport)),
    ("Max number of samplers per kernel", One(Samplers)),
    ("Max 2D image size", Several(&[Width2d, Height2d])),
    ("Max 3D image size", Several(&[Width3d, Height3d, Depth3d])),
    ("Max number of read image args", One(ReadImageArgs)),
    ("Max number of write image args", One(WriteImageArgs)),
    ("Local memory type", One(LocalMemType)),
    ("Local memory size", One(LocalMem)),
    ("Max number of constant args", One(ConstantArgs)),
    ("Max constant buffer size", One(ConstantMem)),
    ("Max size of kernel argument", One(ParameterSize)),
    ("Profiling timer resolution", One(TimerResolution)),
    ("Kernel execution timeout (NV)", One(KernelTimeout)),
    ("Device Extensions", One(Extensions)),
    ("Device Extensions with Version", Other),
];

const AMD: &[(&str, Key)] = &[
    ("Number of platforms:", PlatformCount),
    ("Platform Name:", PlatformName),
    ("Number of devices:", DeviceCount),
    ("Device Type:", One(Type)),
    ("Vendor ID:", One(VendorId)),
    ("Board name:", One(BoardName)),
    ("Max compute units:", One(ComputeUnits)),
    ("Max work items[0]:", Entry(WorkItemSizes)),
    ("Max work items[1]:", Entry(WorkItemSizes)),
    ("Max work items[2]:", Entry(WorkItemSizes)),
    ("Max work group size:", One(GroupSize)),
    ("Preferred vector width char:", One(PreferredChar)),
    ("Preferred vector width short:", One(PreferredShort)),
    ("Preferred vector width int:", One(PreferredInt)),
    ("Preferred vector width long:", One(PreferredLong)),
    ("Preferred vector width float:", One(PreferredFloat)),
    ("Preferred vector width double:", One(PreferredDouble)),
    ("Native vector width char:", One(NativeChar)),
    ("Native vector width short:", One(NativeShort)),
    ("Native vector width int:", One(NativeInt)),
    ("Native vector width long:", One(NativeLong)),
    ("Native vector width float:", One(NativeFloat)),
    ("Native vector width double:", One(NativeDouble)),
    ("Address bits:", One(AddressBits)),
    ("Max memory allocation:", One(MaxAlloc)),
    ("Image support:", One(ImageSupport)),
    ("Max number of images read arguments:", One(ReadImageArgs)),
    ("Max number of images write arguments:", One(WriteImageArgs)),
    ("Max image 2D width:", One(Width2d)),
    ("Max image 2D height:", One(Height2d)),
    ("Max image 3D width:", One(Width3d)),
    ("Max image 3D height:", One(Height3d)),
    ("Max image 3D depth:", One(Depth3d)),
    ("Max samplers within kernel:", One(Samplers)),
    ("Max size of kernel argument:", One(ParameterSize)),
    ("Alignment (bits) of base address:", One(BaseAlignBits)),
    ("Single precision floating point capability", Floats(FloatConfig)),
    ("Denorms:", FloatBit(0)),
    ("Quiet NaNs:", FloatBit(1)),
    ("Round to nearest even:", FloatBit(2)),
    ("Round to zero:", FloatBit(3)),
    ("Round to +ve and infinity:", FloatBit(4)),
    ("IEEE754-2008 fused multiply-add:", FloatBit(5)),
    ("Cache type:", One(CacheType)),
    ("Cache line size:", One(CacheLine)),
    ("Cache size:", One(CacheSize)),
    ("Global memory size:", One(GlobalMem)),
    ("Constant buffer size:", One(ConstantMem)),
    ("Max number of constant args:", One(ConstantArgs)),
    ("Local memory type:", One(LocalMemType)),
    ("Local memory size:", One(LocalMem)),
    ("Kernel Preferred work group size multiple:", One(KernelMultiple)),
    ("Unified memory for Host and Device:", One(UnifiedMemory)),
    ("Profiling timer resolution:", One(TimerResolution)),
    ("Device endianess:", One(LittleEndian)),
    ("Device endianness:", One(LittleEndian)),
    ("Available:", One(Available)),
    ("Compiler available:", One(CompilerAvailable)),
    ("Name:", One(Name)),
    ("Vendor:", One(Vendor)),
    ("Device OpenCL C version:", One(CVersion)),
    ("Driver version:", One(DriverVersion)),
    ("Profile:", One(Profile)),
    ("Version:", One(DeviceVersion)),
    ("Extensions:", One(Extensions)),
];

/// Besides the parameters' own names.
const RAW: &[(&str, Key)] = &[
    ("#PLATFORMS", PlatformCount),
    ("CL_PLATFORM_NAME", PlatformName),
    ("#DEVICES", DeviceCount),
    ("#OFFDEVICES", Offline),
    ("CL_ICDL_NAME", End),
];

impl Style {
    pub const ALL: [Self; 3] = [Self::Human, Self::Raw, Self::Amd];

    /// The parameter with which each device's lines start.
    pub fn opener(self) -> Param {
        if self == Self::Amd { Type } else { Name }
    }

    /// Splits a line, whose spaces are single, at its longest known key. Columns cannot be trusted in pasted text.
    pub fn split(self, line: &str) -> Option<(Key, &str)> {
        let (table, specs, line) = match self {
            Self::Human => (HUMAN, &[][..], line),
            Self::Amd => (AMD, &[][..], line),
            Self::Raw => {
                let tagged = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
                (RAW, SPECS, tagged.map_or(line, |(_, rest)| rest.trim_start()))
            }
        };
        let keys = table.iter().copied().chain(specs.iter().map(|spec| (spec.name, One(spec.param))));
        keys.filter_map(|(text, key)| {
            let rest = line.strip_prefix(text)?;
            (rest.is_empty() || rest.starts_with(' ') || text.ends_with(':')).then(|| (key, rest.trim_start()))
        })
        .min_by_key(|(_, value)| value.len())
    }
}
