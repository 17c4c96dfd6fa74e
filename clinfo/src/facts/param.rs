//! The device parameters that a target is made from.

use crate::Version;

/// The form of a parameter's value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Text,
    /// An unsigned integer of any width, a truth value or a bit field.
    Number,
    /// An array of `size_t`.
    Sizes,
    /// An array of `cl_name_version`, of which the names are kept.
    Names,
}

/// When a driver may be asked. Some print complaints about queries that they do not know.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "opencl"), allow(dead_code))]
pub(crate) enum Gate {
    Always,
    /// Never: only a built kernel can be asked, as `clinfo` does.
    Kernel,
    Since(Version),
    Extension(&'static str),
}

use Gate::{Always, Extension, Since};

const NV: Gate = Extension("cl_nv_device_attribute_query");
const AMD: Gate = Extension("cl_amd_device_attribute_query");
const V1_1: Gate = Since(Version::new(1, 1));
const V3: Gate = Since(Version::new(3, 0));

pub(crate) struct Spec {
    pub param: Param,
    /// The constant's name in the OpenCL headers.
    pub name: &'static str,
    #[cfg_attr(not(feature = "opencl"), allow(dead_code))]
    pub code: u32,
    pub shape: Shape,
    pub gate: Gate,
}

macro_rules! params {
    ($($param:ident = $code:literal, $name:literal, $shape:ident, $gate:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Param { $($param),* }

        /// In the order of [`Param`]. The version and the extensions come first, since gates depend on them,
        /// and the image limits last.
        pub(crate) const SPECS: &[Spec] =
            &[$(Spec { param: Param::$param, name: $name, code: $code, shape: Shape::$shape, gate: $gate }),*];
    };
}

params! {
    DeviceVersion = 0x102F, "CL_DEVICE_VERSION", Text, Always;
    Extensions = 0x1030, "CL_DEVICE_EXTENSIONS", Text, Always;
    Name = 0x102B, "CL_DEVICE_NAME", Text, Always;
    Vendor = 0x102C, "CL_DEVICE_VENDOR", Text, Always;
    VendorId = 0x1001, "CL_DEVICE_VENDOR_ID", Number, Always;
    DriverVersion = 0x102D, "CL_DRIVER_VERSION", Text, Always;
    CVersion = 0x103D, "CL_DEVICE_OPENCL_C_VERSION", Text, V1_1;
    Features = 0x106F, "CL_DEVICE_OPENCL_C_FEATURES", Names, V3;
    Type = 0x1000, "CL_DEVICE_TYPE", Number, Always;
    Profile = 0x102E, "CL_DEVICE_PROFILE", Text, Always;
    Available = 0x1027, "CL_DEVICE_AVAILABLE", Number, Always;
    CompilerAvailable = 0x1028, "CL_DEVICE_COMPILER_AVAILABLE", Number, Always;
    AddressBits = 0x100D, "CL_DEVICE_ADDRESS_BITS", Number, Always;
    LittleEndian = 0x1026, "CL_DEVICE_ENDIAN_LITTLE", Number, Always;
    ComputeUnits = 0x1002, "CL_DEVICE_MAX_COMPUTE_UNITS", Number, Always;
    WorkItemSizes = 0x1005, "CL_DEVICE_MAX_WORK_ITEM_SIZES", Sizes, Always;
    GroupSize = 0x1004, "CL_DEVICE_MAX_WORK_GROUP_SIZE", Number, Always;
    GroupMultiple = 0x1067, "CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE", Number, V3;
    KernelMultiple = 0x11B3, "CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE", Number, Gate::Kernel;
    MaxSubGroups = 0x105C, "CL_DEVICE_MAX_NUM_SUB_GROUPS", Number, Since(Version::new(2, 1));
    SubGroupSizes = 0x4108, "CL_DEVICE_SUB_GROUP_SIZES_INTEL", Sizes, Extension("cl_intel_required_subgroup_size");
    CapabilityMajor = 0x4000, "CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV", Number, NV;
    CapabilityMinor = 0x4001, "CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV", Number, NV;
    WarpSize = 0x4003, "CL_DEVICE_WARP_SIZE_NV", Number, NV;
    KernelTimeout = 0x4005, "CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV", Number, NV;
    BoardName = 0x4038, "CL_DEVICE_BOARD_NAME_AMD", Text, AMD;
    WavefrontWidth = 0x4043, "CL_DEVICE_WAVEFRONT_WIDTH_AMD", Number, AMD;
    PreferredChar = 0x1006, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR", Number, Always;
    PreferredShort = 0x1007, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT", Number, Always;
    PreferredInt = 0x1008, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT", Number, Always;
    PreferredLong = 0x1009, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG", Number, Always;
    PreferredHalf = 0x1034, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF", Number, V1_1;
    PreferredFloat = 0x100A, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT", Number, Always;
    PreferredDouble = 0x100B, "CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE", Number, Always;
    NativeChar = 0x1036, "CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR", Number, V1_1;
    NativeShort = 0x1037, "CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT", Number, V1_1;
    NativeInt = 0x1038, "CL_DEVICE_NATIVE_VECTOR_WIDTH_INT", Number, V1_1;
    NativeLong = 0x1039, "CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG", Number, V1_1;
    NativeHalf = 0x103C, "CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF", Number, V1_1;
    NativeFloat = 0x103A, "CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT", Number, V1_1;
    NativeDouble = 0x103B, "CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE", Number, V1_1;
    HalfConfig = 0x1033, "CL_DEVICE_HALF_FP_CONFIG", Number, Extension("cl_khr_fp16");
    FloatConfig = 0x101B, "CL_DEVICE_SINGLE_FP_CONFIG", Number, Always;
    DoubleConfig = 0x1032, "CL_DEVICE_DOUBLE_FP_CONFIG", Number, Always;
    GlobalMem = 0x101F, "CL_DEVICE_GLOBAL_MEM_SIZE", Number, Always;
    MaxAlloc = 0x1010, "CL_DEVICE_MAX_MEM_ALLOC_SIZE", Number, Always;
    UnifiedMemory = 0x1035, "CL_DEVICE_HOST_UNIFIED_MEMORY", Number, V1_1;
    BaseAlignBits = 0x1019, "CL_DEVICE_MEM_BASE_ADDR_ALIGN", Number, Always;
    CacheType = 0x101C, "CL_DEVICE_GLOBAL_MEM_CACHE_TYPE", Number, Always;
    CacheSize = 0x101E, "CL_DEVICE_GLOBAL_MEM_CACHE_SIZE", Number, Always;
    CacheLine = 0x101D, "CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE", Number, Always;
    LocalMemType = 0x1022, "CL_DEVICE_LOCAL_MEM_TYPE", Number, Always;
    LocalMem = 0x1023, "CL_DEVICE_LOCAL_MEM_SIZE", Number, Always;
    ConstantMem = 0x1020, "CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE", Number, Always;
    ConstantArgs = 0x1021, "CL_DEVICE_MAX_CONSTANT_ARGS", Number, Always;
    ParameterSize = 0x1017, "CL_DEVICE_MAX_PARAMETER_SIZE", Number, Always;
    TimerResolution = 0x1025, "CL_DEVICE_PROFILING_TIMER_RESOLUTION", Number, Always;
    ImageSupport = 0x1016, "CL_DEVICE_IMAGE_SUPPORT", Number, Always;
    Width2d = 0x1011, "CL_DEVICE_IMAGE2D_MAX_WIDTH", Number, Always;
    Height2d = 0x1012, "CL_DEVICE_IMAGE2D_MAX_HEIGHT", Number, Always;
    Width3d = 0x1013, "CL_DEVICE_IMAGE3D_MAX_WIDTH", Number, Always;
    Height3d = 0x1014, "CL_DEVICE_IMAGE3D_MAX_HEIGHT", Number, Always;
    Depth3d = 0x1015, "CL_DEVICE_IMAGE3D_MAX_DEPTH", Number, Always;
    ReadImageArgs = 0x100E, "CL_DEVICE_MAX_READ_IMAGE_ARGS", Number, Always;
    WriteImageArgs = 0x100F, "CL_DEVICE_MAX_WRITE_IMAGE_ARGS", Number, Always;
    Samplers = 0x1018, "CL_DEVICE_MAX_SAMPLERS", Number, Always;
}

use Param::*;

/// The width parameters, in the order of `NumberKind::ALL`.
pub(crate) const PREFERRED_WIDTHS: [Param; 7] =
    [PreferredChar, PreferredShort, PreferredInt, PreferredLong, PreferredHalf, PreferredFloat, PreferredDouble];
pub(crate) const NATIVE_WIDTHS: [Param; 7] =
    [NativeChar, NativeShort, NativeInt, NativeLong, NativeHalf, NativeFloat, NativeDouble];

impl Param {
    pub fn spec(self) -> &'static Spec {
        &SPECS[self as usize]
    }
}
