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

/// The first words of the default format's keys that cltailor does not use, and that can follow one that it does.
const HUMAN_FIRST_WORDS: [&str; 12] = [
    "Device",
    "Driver",
    "Error",
    "External",
    "Generic",
    "Global",
    "Latest",
    "Local",
    "Max",
    "Platform",
    "Preferred",
    "Registers",
];

/// A line of `--raw` without the tag that names its device, such as `[NV/0]`.
fn without_tag(line: &str) -> &str {
    let tagged = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    tagged.map_or(line, |(_, rest)| rest.trim_start())
}

impl Style {
    pub const ALL: [Self; 3] = [Self::Human, Self::Raw, Self::Amd];

    /// The parameter with which each device's lines start.
    pub fn opener(self) -> Param {
        if self == Self::Amd { Type } else { Name }
    }

    /// Whether a line holds only the start of a key, and enough of it to leave no doubt.
    pub fn is_start_of_key(self, line: &str) -> bool {
        const LEAST_BYTES: usize = 20;
        let keys = match self {
            Self::Human => HUMAN,
            Self::Amd => AMD,
            Self::Raw => RAW,
        };
        let line = if self == Self::Raw { without_tag(line) } else { line };
        let params = SPECS.iter().filter(|_| self == Self::Raw).map(|spec| spec.name);
        let mut names = keys.iter().map(|&(name, _)| name).chain(params);
        line.len() >= LEAST_BYTES && names.any(|name| name.len() > line.len() && name.starts_with(line))
    }

    /// Whether a line starts as this format's lines do, with a key that [`Self::split`] does not find.
    ///
    /// It is given as pasted, and with single spaces.
    pub fn starts_unknown_key(self, pasted: &str, line: &str) -> bool {
        if self.is_start_of_key(line) {
            return true;
        }
        let is_capitalized = line.starts_with(|c: char| c.is_ascii_uppercase());
        match self {
            Self::Human => {
                let has_columns = pasted.starts_with("  ") && pasted.trim().contains("  ");
                let (first, rest) = line.split_once(' ').unwrap_or_default();
                let second = rest.split(' ').next().unwrap_or_default();
                // These are parts of values: "Platform for OpenCL(TM)", "Local Branch:" and "Device 73ff".
                let is_value = second == "for" || second.ends_with(':') || !second.starts_with(char::is_alphabetic);
                let has_keys_words = HUMAN_FIRST_WORDS.contains(&first) && !is_value;
                is_capitalized && (has_columns || has_keys_words)
            }
            Self::Raw => {
                let is_tagged = line
                    .strip_prefix('[')
                    .and_then(|rest| rest.split_once(']'))
                    .is_some_and(|(tag, _)| tag.contains('/') && !tag.contains(' '));
                is_tagged || line.starts_with("CL_PLATFORM_")
            }
            Self::Amd => is_capitalized && (line.contains(": ") || line.ends_with(':')),
        }
    }

    /// Splits a line, whose spaces are single, at its longest known key. Columns cannot be trusted in pasted text.
    pub fn split(self, line: &str) -> Option<(Key, &str)> {
        let (table, specs, line) = match self {
            Self::Human => (HUMAN, &[][..], line),
            Self::Amd => (AMD, &[][..], line),
            Self::Raw => (RAW, SPECS, without_tag(line)),
        };
        let mut longest: Option<(Key, &str)> = None;
        let mut consider = |text: &str, key: Key| {
            if let Some(rest) = line.strip_prefix(text)
                && (rest.is_empty() || rest.starts_with(' ') || text.ends_with(':'))
                && longest.is_none_or(|(_, value)| rest.len() < value.len())
            {
                longest = Some((key, rest));
            }
        };
        for &(text, key) in table {
            consider(text, key);
        }
        for spec in specs {
            consider(spec.name, One(spec.param));
        }
        longest.map(|(key, value)| (key, value.trim_start()))
    }
}
