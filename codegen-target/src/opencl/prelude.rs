//! The definitions that printed kernels use. Each kernel gets only those it needs.

use super::{Dialect, Printer, type_name};
use crate::ScalarType;
use crate::host_ir::status;
use crate::kernel::Ty;
use crate::machine::ShuffleKind;

/// Only a clang that compiles straight to a CPU is sure to know its own vector built-ins.
const NATIVE: &str = "#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))";

/// Code made for NVIDIA may be run elsewhere, where PTX does not assemble.
const THROUGH_PTX: &str = "#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)";

/// A definition. Each uses only those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Snippet {
    Convert,
    Any,
    MaskBits,
    Unlikely,
    Stream,
    StoreFence,
    Prefetch,
    /// `floor`, `ceil` or `trunc`.
    Rounding(&'static str),
    /// Of this many lanes.
    Permute(u32),
    Load(ScalarType, u32),
    Store(ScalarType, u32),
    FromHalf(u32),
    ToHalf(ScalarType, u32),
    /// The identity on an `int` or a `long`, hidden from NVIDIA's optimizers.
    Opaque(ScalarType),
    Exchange,
    Agree,
    WideAtomics,
    /// Whether it has 64 bits.
    AddFloat(bool),
    /// Whether it filters.
    Sampler(bool),
    Fail(ScalarType, u32),
}

fn vector(scalar: ScalarType, width: u32) -> String {
    type_name(Ty::from(scalar).with_width(width))
}

impl Snippet {
    fn name(self) -> String {
        match self {
            Self::Convert => "CONVERT".into(),
            Self::Any => "ANY".into(),
            Self::MaskBits => "MASK_BITS".into(),
            Self::Unlikely => "UNLIKELY".into(),
            Self::Stream => "STREAM".into(),
            Self::Prefetch => "PREFETCH".into(),
            Self::Rounding(name) => name.to_uppercase(),
            Self::Permute(width) => format!("PERMUTE{width}"),
            Self::StoreFence => "STORE_FENCE".into(),
            Self::Load(scalar, width) => format!("LOAD_{scalar}x{width}"),
            Self::Store(scalar, width) => format!("STORE_{scalar}x{width}"),
            Self::FromHalf(width) => format!("from_f16x{width}"),
            Self::ToHalf(scalar, width) => format!("to_f16_{scalar}x{width}"),
            Self::Opaque(scalar) => format!("opaque_{scalar}"),
            Self::Exchange => "lane_exchange".into(),
            Self::Agree => "lanes_that_agree".into(),
            Self::WideAtomics => "atom".into(),
            Self::AddFloat(is_wide) => if is_wide { "atomic_add_f64" } else { "atomic_add_f32" }.into(),
            Self::Sampler(filters) => if filters { "linear_sampler" } else { "nearest_sampler" }.into(),
            Self::Fail(scalar, width) => format!("fail_{scalar}x{width}"),
        }
    }

    fn definition(self, Dialect { shuffle: exchange, status_is_far, .. }: Dialect) -> String {
        let name = self.name();
        let either = |condition: &str, params: &str, native: &str, standard: &str| {
            format!(
                "{condition}\n#define {name}({params}) {native}\n#else\n#define {name}({params}) {standard}\n#endif\n"
            )
        };
        let unaligned = |scalar: ScalarType, width| {
            let (ty, bytes) = (vector(scalar, width), scalar.bytes());
            format!("{NATIVE}\ntypedef {ty} __attribute__((aligned({bytes}))) {name}_type;")
        };
        let recent = format!("{NATIVE} && __clang_major__ >= 14");
        let suffix = |width: u32| if width == 1 { String::new() } else { width.to_string() };
        match self {
            Self::Convert => either(NATIVE, "x, type", "__builtin_convertvector(x, type)", "convert_##type(x)"),
            Self::Any => either(&recent, "mask", "(__builtin_reduce_or(mask) < 0)", "any(mask)"),
            Self::Prefetch => either(NATIVE, "at", "__builtin_prefetch((const void*)(size_t)(at), 1)", ""),
            Self::Permute(width) => {
                let (feature, builtin) = match width {
                    8 => ("__AVX2__", "__builtin_ia32_permvarsf256(x, as_int8(order))"),
                    16 => ("__AVX512F__", "__builtin_ia32_permvarsf512(x, as_int16(order))"),
                    _ => ("__aarch64__", "__builtin_shufflevector(x, order)"),
                };
                either(&format!("{NATIVE} && defined({feature})"), "x, order", builtin, "shuffle(x, order)")
            }
            Self::MaskBits => {
                let bits: Vec<String> = (0..8).map(|lane| format!("((mask).s{lane} & {})", 1 << lane)).collect();
                let standard = format!("(uint)({})", bits.join(" | "));
                either(
                    &format!("{NATIVE} && defined(__AVX2__)"),
                    "mask",
                    "(uint)__builtin_ia32_movmskps256(as_float8(mask))",
                    &standard,
                )
            }
            Self::Rounding(name) => {
                either(&recent, "x", &format!("__builtin_elementwise_{name}(x)"), &format!("{name}(x)"))
            }
            Self::Unlikely => either(NATIVE, "x", "__builtin_expect(x, 0)", "(x)"),
            Self::Stream => either(NATIVE, "x, to", "__builtin_nontemporal_store(x, to)", "*(to) = (x)"),
            Self::StoreFence => {
                either("#if defined(__clang__) && defined(__x86_64__)", "", "__builtin_ia32_sfence()", "")
            }
            Self::Load(scalar, width) => either(
                &unaligned(scalar, width),
                "space, from",
                &format!("*(space const {name}_type*)(from)"),
                &format!("vload{width}(0, from)"),
            ),
            Self::Store(scalar, width) => either(
                &unaligned(scalar, width),
                "space, to, x",
                &format!("*(space {name}_type*)(to) = (x)"),
                &format!("vstore{width}(x, 0, to)"),
            ),
            Self::FromHalf(width) => format!(
                "{} {name}({} bits) {{ return vload_half{}(0, (private const half*)&bits); }}\n",
                vector(ScalarType::F32, width),
                vector(ScalarType::F16, width),
                suffix(width)
            ),
            Self::ToHalf(scalar, width) => format!(
                "{bits} {name}({} x) {{ {bits} bits; vstore_half{}_rte(x, 0, (private half*)&bits); return bits; }}\n",
                vector(scalar, width),
                suffix(width),
                bits = vector(ScalarType::F16, width)
            ),
            Self::Opaque(scalar) => opaque(&name, scalar),
            Self::Exchange => {
                let body = match exchange.expect("only a target that can exchange is asked to") {
                    ShuffleKind::Ptx => {
                        r#"__asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(x) : "r"(lane)); return x;"#
                    }
                    ShuffleKind::SubGroups => "return intel_sub_group_shuffle(x, lane);",
                    ShuffleKind::AmdPermute => "return __builtin_amdgcn_ds_bpermute(lane * 4, x);",
                };
                format!("uint {name}(uint x, uint lane) {{ {body} }}\n")
            }
            Self::Agree => format!(
                r#"uint {name}(uint x) {{
  __asm__ volatile("{{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }}" : "+r"(x));
  return x;
}}
"#
            ),
            Self::WideAtomics => "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n".into(),
            Self::AddFloat(is_wide) => {
                let (word, float, bits, register) =
                    if is_wide { ("ulong", "double", 64, 'd') } else { ("uint", "float", 32, 'f') };
                format!(
                    r#"uint {name}(global {word}* to, {float} x) {{
  __asm__ volatile("red.global.add.f{bits} [%0], %1;" :: "l"((ulong)to), "{register}"(x) : "memory");
  return 0;
}}
"#
                )
            }
            Self::Sampler(filters) => format!(
                "constant sampler_t {name} = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_{};\n",
                if filters { "LINEAR" } else { "NEAREST" }
            ),
            Self::Fail(scalar, width) => fail(&name, scalar, width, status_is_far),
        }
    }
}

/// Any inline assembly hides a value from LLVM. ptxas sees through a plain move, but it joins the halves of a word
/// again only after it has fused instructions. It fuses no 64-bit `min` or `max`.
///
/// The value is also hidden where this code runs on a CPU, since PoCL 3.1 miscounts a loop whose `short` counter it sees
/// widened in this way. Inline assembly will not do there: PoCL 5 aborts on it.
fn opaque(name: &str, scalar: ScalarType) -> String {
    let assembly = match scalar {
        ScalarType::I64 => r#""" : "+l"(x)"#,
        _ => r#""{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, high}; }" : "+r"(x)"#,
    };
    let ty = scalar.opencl_name();
    let on_cpu = NATIVE.replacen("#if", "#elif", 1);
    format!(
        "{ty} {name}({ty} x) {{\n{THROUGH_PTX}\n  __asm__({assembly});\n\
         {on_cpu}\n  volatile {ty} kept = x;\n  x = kept;\n#endif\n  return x;\n}}\n"
    )
}

fn fail(name: &str, scalar: ScalarType, width: u32, looks_first: bool) -> String {
    let (ty, element) = (vector(scalar, width), scalar.opencl_name());
    let head = format!("__attribute__((noinline)) void {name}(global uint* status, uint sequence, uint site, ");
    if width > 1 {
        let first = Snippet::Fail(scalar, 1).name();
        return format!(
            "{head}int{width} when, {ty} a, {ty} b) {{\n  \
             for (int lane = 0; lane < {width}; lane++)\n    \
             if (((private int*)&when)[lane])\n      \
             {first}(status, sequence, site, ((private {element}*)&a)[lane], ((private {element}*)&b)[lane]);\n}}\n"
        );
    }
    let (failed, site, details) = (status::FAILED, status::SITE, status::DETAILS);
    // Across the bus, an atomic from every work-item would take minutes.
    let look = if looks_first { format!("((volatile global uint*)status)[{failed}] != 0 || ") } else { String::new() };
    let high = if scalar.bytes() == 8 { 32 } else { 31 };
    format!(
        "{head}{ty} a, {ty} b) {{\n  \
         if ({look}atomic_cmpxchg(status + {failed}, 0, sequence) != 0) return;\n  \
         status[{site}] = site;\n  \
         vstore4((uint4)((uint)a, (uint)(a >> {high}), (uint)b, (uint)(b >> {high})), 0, status + {details});\n}}\n"
    )
}

impl Printer<'_> {
    /// The name of a definition, which the kernel now gets.
    pub(super) fn snippet(&mut self, snippet: Snippet) -> String {
        self.snippets.insert(snippet);
        snippet.name()
    }

    pub(super) fn prelude(&self) -> Vec<String> {
        let mut text = vec![String::from("#pragma OPENCL FP_CONTRACT OFF\n\n")];
        if self.live.doubles {
            text.push("#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n\n".into());
        }
        text.extend(self.snippets.iter().map(|snippet| snippet.definition(self.dialect) + "\n"));
        text
    }
}
