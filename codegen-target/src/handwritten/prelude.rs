//! A target's parameters as preprocessor definitions.

use std::fmt::Write;

use cltailor_clinfo::{NumberKind, Target};

/// Lines to put before hand-written OpenCL C.
///
/// They enable `double` and `half` where the target has them, refuse a compiler of the other byte order, and define
/// these macros. Each is always defined, and flags are 0 or 1, so test them with `#if`.
///
/// | Macro | Value |
/// |---|---|
/// | `CLT_DEVICE_NAME` | A string literal. |
/// | `CLT_IS_CPU`, `CLT_IS_GPU`, `CLT_BIG_ENDIAN`, `CLT_UNIFIED_MEMORY`, `CLT_DEDICATED_LOCAL_MEM` | Flags. |
/// | `CLT_HAS_FP16`, `_FP64`, `_INT64`, `_FMA`, `_IMAGES`, `_PTX`, `_SUB_GROUPS`, `_AMD_PERMUTE`, `_FORWARD_PROGRESS` | Flags. |
/// | `CLT_ADDRESS_BITS`, `CLT_COMPUTE_UNITS`, `CLT_CU_WIDTH`, `CLT_MAX_GROUP_SIZE` | Counts. |
/// | `CLT_LOCAL_MEM_BYTES`, `CLT_MAX_PARAMETER_BYTES`, `CLT_CACHE_LINE_BYTES` | Sizes. |
/// | `CLT_IMAGE2D_MAX_WIDTH`, `_HEIGHT`, `CLT_IMAGE3D_MAX_WIDTH`, `_HEIGHT`, `_DEPTH` | Pixels; 0 without images. |
/// | `CLT_FLOAT_WIDTH`, `CLT_FLOAT_VECTOR` | The preferred width, and the type of that width (`float8`). Likewise for `CHAR`, `SHORT`, `INT`, `LONG`, `HALF` and `DOUBLE`. |
/// | `CLT_INDEX` | The unsigned type as wide as an address, which unlike `size_t` may be a kernel's argument. |
pub fn prelude(target: &Target) -> String {
    let mut text = String::new();
    for extension in ["cl_khr_fp16", "cl_khr_fp64"].into_iter().filter(|name| target.has_extension(name)) {
        let _ = writeln!(text, "#pragma OPENCL EXTENSION {extension} : enable");
    }
    let wrong_order = if target.is_big_endian() { "ifdef" } else { "ifndef" };
    let order = target.device.endianness;
    let _ =
        writeln!(text, "#{wrong_order} __ENDIAN_LITTLE__\n#error \"this code was made for a {order} device\"\n#endif");

    let mut define = |name: &str, value: &dyn std::fmt::Display| {
        let _ = writeln!(text, "#define CLT_{name} {value}");
    };
    define("DEVICE_NAME", &string_literal(target.name()));
    let (can, images) = (target.capabilities(), target.image_limits());
    for (name, flag) in [
        ("IS_CPU", target.is_cpu()),
        ("IS_GPU", target.is_gpu()),
        ("BIG_ENDIAN", target.is_big_endian()),
        ("UNIFIED_MEMORY", target.has_unified_memory()),
        ("DEDICATED_LOCAL_MEM", target.has_dedicated_local_mem()),
        ("HAS_FP16", target.has_fp16()),
        ("HAS_FP64", target.has_fp64()),
        ("HAS_INT64", target.has_int64()),
        ("HAS_FMA", target.has_fma()),
        ("HAS_IMAGES", images.is_some()),
        ("HAS_PTX", can.ptx),
        ("HAS_SUB_GROUPS", can.sub_groups),
        ("HAS_AMD_PERMUTE", can.amd_permute),
        ("HAS_FORWARD_PROGRESS", can.forward_progress),
    ] {
        define(name, &u8::from(flag));
    }
    let (flat, solid) = images.map_or(([0; 2], [0; 3]), |limits| (limits.max_2d, limits.max_3d));
    for (name, number) in [
        ("ADDRESS_BITS", target.address_bits().into()),
        ("COMPUTE_UNITS", target.compute_units().into()),
        ("CU_WIDTH", target.lane_width().into()),
        ("MAX_GROUP_SIZE", target.group_limit().into()),
        ("LOCAL_MEM_BYTES", target.local_mem_bytes()),
        ("MAX_PARAMETER_BYTES", target.max_parameter_bytes()),
        ("CACHE_LINE_BYTES", target.cache_line_bytes().into()),
        ("IMAGE2D_MAX_WIDTH", flat[0]),
        ("IMAGE2D_MAX_HEIGHT", flat[1]),
        ("IMAGE3D_MAX_WIDTH", solid[0]),
        ("IMAGE3D_MAX_HEIGHT", solid[1]),
        ("IMAGE3D_MAX_DEPTH", solid[2]),
    ] {
        define(name, &number);
    }
    for kind in NumberKind::ALL {
        let (scalar, upper, width) = (kind.name(), kind.name().to_uppercase(), target.preferred_width(kind));
        define(&format!("{upper}_WIDTH"), &width);
        define(&format!("{upper}_VECTOR"), &if width == 1 { scalar.to_owned() } else { format!("{scalar}{width}") });
    }
    define("INDEX", &if target.address_bits() == 64 && target.has_int64() { "ulong" } else { "uint" });
    text
}

/// A C string literal. Octal escapes keep quotes, backslashes and trigraphs from being read as code.
fn string_literal(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(spell).collect::<String>())
}
