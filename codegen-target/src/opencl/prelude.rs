//! The definitions that printed kernels use. Each kernel gets only those it needs.
//!
//! Code that was made for one target may run on another. So a definition that uses a compiler's own built-in has the
//! preprocessor choose between that and standard OpenCL C.

use std::fmt::{self, Display};

use crate::ScalarType::{self, F32, F64, I32, I64, U16};
use crate::host_ir::status;
use crate::kernel::Rounding;
use crate::machine::{MOST_LONG_VECTOR, MOST_VECTOR};

/// Only a clang that compiles straight to a CPU is sure to know its own vector built-ins.
const NATIVE: &str = "defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))";

/// Whether the CPU has masked accesses to vectors of every size.
const AVX_512: &str = "defined(__AVX512DQ__) && defined(__AVX512VL__)";

/// Whether PTX assembles.
const THROUGH_PTX: &str = "defined(__NV_CL_C_VERSION) || defined(__NVPTX__)";

/// A definition, which displays as its name. Each uses only those before it. A `u32` is a number of lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Snippet {
    /// Multiplications and additions are fused only where the IR says so.
    NoContraction,
    Doubles,
    WideAtomics,
    /// The type of a [long](super::long) vector.
    LongVector(ScalarType, u32),
    /// The `min` or `max` of two long vectors of integers.
    LongExtremum {
        is_least: bool,
    },
    Convert,
    Any,
    MaskBits8,
    MaskBits16,
    Unlikely,
    Stream,
    StoreFence,
    Prefetch,
    Round(Rounding),
    Permute(u32),
    /// A load of a vector that is aligned only for its elements.
    Load(ScalarType, u32),
    Store(ScalarType, u32),
    /// An access to those of 8 or 16 adjacent elements of 4 or 8 bytes that a mask names.
    MaskedLoad(ScalarType, u32),
    MaskedStore(ScalarType, u32),
    FromHalf(u32),
    ToHalf(ScalarType, u32),
    /// The identity on an `int` or a `long`, hidden from NVIDIA's optimizers.
    Opaque(ScalarType),
    PtxShuffle,
    SubGroupShuffle,
    AmdShuffle,
    Ballot,
    AddFloat(ScalarType),
    Sampler {
        filters: bool,
    },
    /// Records a fault with two details of this type.
    Fail {
        detail: ScalarType,
        looks_first: bool,
    },
    /// The same for the first lane in which a mask is set.
    FailInLanes {
        detail: ScalarType,
        width: u32,
    },
}

impl Display for Snippet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::NoContraction | Self::Doubles | Self::WideAtomics => "a pragma",
            Self::LongVector(scalar, width) => return f.write_str(&vector(scalar, width)),
            Self::LongExtremum { is_least: true } => "LONG_MINIMUM",
            Self::LongExtremum { is_least: false } => "LONG_MAXIMUM",
            Self::Convert => "CONVERT",
            Self::Any => "ANY",
            Self::MaskBits8 => "MASK_BITS8",
            Self::MaskBits16 => "MASK_BITS16",
            Self::Unlikely => "UNLIKELY",
            Self::Stream => "STREAM",
            Self::StoreFence => "STORE_FENCE",
            Self::Prefetch => "PREFETCH",
            Self::Round(Rounding::Down) => "FLOOR",
            Self::Round(Rounding::Up) => "CEIL",
            Self::Round(Rounding::Zero) => "TRUNC",
            Self::PtxShuffle => "shuffle_by_ptx",
            Self::SubGroupShuffle => "shuffle_in_sub_group",
            Self::AmdShuffle => "shuffle_by_bpermute",
            Self::Ballot => "ballot_of_equals",
            Self::Sampler { filters: true } => "linear_sampler",
            Self::Sampler { filters: false } => "nearest_sampler",
            Self::Permute(width) => return write!(f, "PERMUTE{width}"),
            Self::Load(scalar, width) => return write!(f, "LOAD_{scalar}x{width}"),
            Self::Store(scalar, width) => return write!(f, "STORE_{scalar}x{width}"),
            Self::MaskedLoad(scalar, width) => return write!(f, "MASKED_LOAD_{scalar}x{width}"),
            Self::MaskedStore(scalar, width) => return write!(f, "MASKED_STORE_{scalar}x{width}"),
            Self::FromHalf(width) => return write!(f, "from_f16x{width}"),
            Self::ToHalf(scalar, width) => return write!(f, "to_f16_{scalar}x{width}"),
            Self::Opaque(scalar) => return write!(f, "opaque_{scalar}"),
            Self::AddFloat(scalar) => return write!(f, "atomic_add_{scalar}"),
            Self::Fail { detail, .. } => return write!(f, "fail_{detail}"),
            Self::FailInLanes { detail, width } => return write!(f, "fail_{detail}x{width}"),
        })
    }
}

fn vector(scalar: ScalarType, width: u32) -> String {
    format!("{}{}", scalar.opencl_name(), suffix(width))
}

/// What the name of a vector type, or of a built-in on one, ends with.
fn suffix(width: u32) -> String {
    if width == 1 { String::new() } else { width.to_string() }
}

/// One AVX-512 register of a masked access.
struct MaskedRegister {
    /// What the names of its built-ins have for the type and the size.
    kind: String,
    /// The type of the built-ins' lanes, which have no unsigned form.
    carrier: ScalarType,
    lanes: u32,
    /// Its first lane in the whole vector, and the selector of its lanes.
    first: u32,
    part: &'static str,
    /// Its lanes of `mask`, as bits.
    bits: String,
}

impl MaskedRegister {
    fn all(scalar: ScalarType, width: u32) -> impl Iterator<Item = Self> {
        let bytes = scalar.bytes() as u32;
        let (carrier, letters) = match scalar {
            F32 => (F32, "ups"),
            F64 => (F64, "upd"),
            _ if bytes == 8 => (I64, "dqudi"),
            _ => (I32, "dqusi"),
        };
        let lanes = width.min(MOST_LONG_VECTOR / bytes);
        let parts: &[&str] = if lanes == width { &[""] } else { &[".lo", ".hi"] };
        (0..).zip(parts).map(move |(number, &part)| Self {
            kind: format!("{letters}{}", 8 * bytes * lanes),
            carrier,
            lanes,
            first: number * lanes,
            part,
            bits: format!("__builtin_ia32_cvtd2mask{}((mask){part})", 32 * lanes),
        })
    }
}

impl Snippet {
    /// The types of long vectors that its definition names.
    pub(super) fn long_types(self) -> impl Iterator<Item = Self> {
        let (scalars, width) = match self {
            Self::Load(scalar, width) | Self::Store(scalar, width) => (vec![scalar], width),
            Self::FailInLanes { detail, width } => (vec![I32, detail], width),
            _ => (Vec::new(), 1),
        };
        scalars.into_iter().filter(move |_| width > MOST_VECTOR).map(move |scalar| Self::LongVector(scalar, width))
    }

    pub(super) fn definition(self) -> String {
        let recent = || format!("{NATIVE} && __clang_major__ >= 14");
        match self {
            Self::NoContraction => "#pragma OPENCL FP_CONTRACT OFF\n".into(),
            Self::Doubles => "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n".into(),
            Self::WideAtomics => "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n".into(),
            Self::LongVector(scalar, width) => {
                let alignment = (scalar.bytes() as u32 * width).min(MOST_LONG_VECTOR);
                let attributes = format!("ext_vector_type({width}), aligned({alignment})");
                format!("typedef {} {self} __attribute__(({attributes}));\n", scalar.opencl_name())
            }
            Self::LongExtremum { is_least } => {
                let (name, order) = if is_least { ("min", '<') } else { ("max", '>') };
                let native = format!("__builtin_elementwise_{name}(a, b)");
                self.either(&recent(), "a, b", &native, &format!("((a) {order} (b) ? (a) : (b))"))
            }
            Self::Convert => self.either(NATIVE, "x, type", "__builtin_convertvector(x, type)", "convert_##type(x)"),
            // The comparison lets clang test all lanes in one instruction, where it would fold them half by half.
            Self::Any => self.either(&recent(), "mask", "(__builtin_reduce_or((mask) != 0) != 0)", "any(mask)"),
            Self::MaskBits8 => {
                let bits: Vec<String> = (0..8).map(|lane| format!("((mask).s{lane} & {})", 1 << lane)).collect();
                let standard = format!("(uint)({})", bits.join(" | "));
                let native = "(uint)__builtin_ia32_movmskps256(as_float8(mask))";
                self.either(&format!("{NATIVE} && defined(__AVX2__)"), "mask", native, &standard)
            }
            Self::MaskBits16 => {
                let half = Self::MaskBits8;
                format!("#define {self}(mask) ({half}((mask).lo) | {half}((mask).hi) << 8)\n")
            }
            Self::Unlikely => self.either(NATIVE, "x", "__builtin_expect(x, 0)", "(x)"),
            Self::Stream => self.either(NATIVE, "x, to", "__builtin_nontemporal_store(x, to)", "*(to) = (x)"),
            Self::StoreFence => {
                self.either("defined(__clang__) && defined(__x86_64__)", "", "__builtin_ia32_sfence()", "")
            }
            Self::Prefetch => self.either(NATIVE, "at", "__builtin_prefetch((const void*)(size_t)(at), 1)", ""),
            Self::Round(_) => {
                let built_in = self.to_string().to_lowercase();
                self.either(&recent(), "x", &format!("__builtin_elementwise_{built_in}(x)"), &format!("{built_in}(x)"))
            }
            Self::Permute(width) => {
                let (feature, native) = match width {
                    8 => ("__AVX2__", "__builtin_ia32_permvarsf256(x, as_int8(order))"),
                    16 => ("__AVX512F__", "__builtin_ia32_permvarsf512(x, as_int16(order))"),
                    _ => ("__aarch64__", "__builtin_shufflevector(x, order)"),
                };
                self.either(&format!("{NATIVE} && defined({feature})"), "x, order", native, "shuffle(x, order)")
            }
            Self::Load(scalar, width) => {
                let native = format!("*(space const {self}_type*)(from)");
                self.unaligned(scalar, width, "space, from", &native, &format!("vload{width}(0, from)"))
            }
            Self::Store(scalar, width) => {
                let native = format!("*(space {self}_type*)(to) = (x)");
                self.unaligned(scalar, width, "space, to, x", &native, &format!("vstore{width}(x, 0, to)"))
            }
            Self::MaskedLoad(scalar, width) => self.masked_load(scalar, width),
            Self::MaskedStore(scalar, width) => self.masked_store(scalar, width),
            Self::FromHalf(width) => {
                let load = format!("vload_half{}(0, (private const half*)&bits)", suffix(width));
                format!("{} {self}({} bits) {{ return {load}; }}\n", vector(F32, width), vector(U16, width))
            }
            Self::ToHalf(scalar, width) => {
                let bits = vector(U16, width);
                let store = format!("vstore_half{}_rte(x, 0, (private half*)&bits)", suffix(width));
                format!("{bits} {self}({} x) {{ {bits} bits; {store}; return bits; }}\n", vector(scalar, width))
            }
            Self::Opaque(scalar) => self.opaque(scalar),
            Self::PtxShuffle => self.shuffle(
                r#"__asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(x) : "r"(lane)); return x;"#,
            ),
            Self::SubGroupShuffle => self.shuffle("return intel_sub_group_shuffle(x, lane);"),
            Self::AmdShuffle => self.shuffle("return __builtin_amdgcn_ds_bpermute(lane * 4, x);"),
            Self::Ballot => {
                let ptx = "{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; \
                           @!p not.b32 %0, %0; }";
                format!("uint {self}(uint x) {{\n  __asm__ volatile(\"{ptx}\" : \"+r\"(x));\n  return x;\n}}\n")
            }
            Self::AddFloat(float) => self.add_float(float),
            Self::Sampler { filters } => {
                let filter = if filters { "CLK_FILTER_LINEAR" } else { "CLK_FILTER_NEAREST" };
                format!(
                    "constant sampler_t {self} = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | {filter};\n"
                )
            }
            Self::Fail { detail, looks_first } => self.fail(detail, looks_first),
            Self::FailInLanes { detail, width } => self.fail_in_lanes(detail, width),
        }
    }

    /// A macro that is `native` where the preprocessor finds that `condition` holds.
    fn either(self, condition: &str, parameters: &str, native: &str, standard: &str) -> String {
        let head = format!("#define {self}({parameters})");
        format!("#if {condition}\n{head} {native}\n#else\n{head} {standard}\n#endif\n")
    }

    /// The same with a type of vector that needs no more alignment than its elements.
    fn unaligned(self, scalar: ScalarType, width: u32, parameters: &str, native: &str, standard: &str) -> String {
        let ty = vector(scalar, width);
        let typedef = format!("typedef {ty} __attribute__((aligned({}))) {self}_type;", scalar.bytes());
        if width > MOST_VECTOR {
            return format!("{typedef}\n#define {self}({parameters}) {native}\n");
        }
        self.either(&format!("{NATIVE}\n{typedef}"), parameters, native, standard)
    }

    fn masked_load(self, scalar: ScalarType, width: u32) -> String {
        let ty = vector(scalar, width);
        let load = |register: MaskedRegister| {
            let MaskedRegister { kind, carrier, lanes, first, bits, .. } = register;
            let address = format!("(const {}*)(size_t)((from) + {first})", carrier.opencl_name());
            let loaded = format!("__builtin_ia32_load{kind}_mask({address}, ({})0, {bits})", vector(carrier, lanes));
            format!("as_{}({loaded})", vector(scalar, lanes))
        };
        let native = Vec::from_iter(MaskedRegister::all(scalar, width).map(load));
        let lanes = Vec::from_iter((0..width).map(|lane| format!("(mask).s{lane:x} < 0 ? (from)[{lane}] : 0")));
        let [native, standard] = [native, lanes].map(|parts| format!("(({ty})({}))", parts.join(", ")));
        self.either(&format!("{NATIVE} && {AVX_512}"), "from, mask", &native, &standard)
    }

    fn masked_store(self, scalar: ScalarType, width: u32) -> String {
        let store = |register: MaskedRegister| {
            let MaskedRegister { kind, carrier, lanes, first, part, bits } = register;
            let address = format!("({}*)(size_t)((to) + {first})", carrier.opencl_name());
            format!("__builtin_ia32_store{kind}_mask({address}, as_{}((x){part}), {bits}); ", vector(carrier, lanes))
        };
        let native: String = MaskedRegister::all(scalar, width).map(store).collect();
        let lanes =
            (0..width).map(|lane| format!("if ((mask).s{lane:x} < 0) (to)[{lane}] = (x).s{lane:x}; ")).collect();
        let [native, standard] = [native, lanes].map(|stores: String| format!("do {{ {stores}}} while (0)"));
        self.either(&format!("{NATIVE} && {AVX_512}"), "to, x, mask", &native, &standard)
    }

    fn shuffle(self, body: &str) -> String {
        format!("uint {self}(uint x, uint lane) {{ {body} }}\n")
    }

    fn add_float(self, float: ScalarType) -> String {
        let word = float.unsigned().opencl_name();
        let register = if float == F64 { 'd' } else { 'f' };
        format!(
            "uint {self}(global {word}* to, {} x) {{\n  \
             __asm__ volatile(\"red.global.add.{float} [%0], %1;\" :: \"l\"((ulong)to), \"{register}\"(x) : \"memory\");\n  \
             return 0;\n}}\n",
            float.opencl_name()
        )
    }

    /// Any inline assembly hides a value from LLVM. ptxas sees through a plain move, but it joins the halves of a word
    /// again only after it has fused instructions. It fuses no 64-bit `min` or `max`.
    ///
    /// The value is also hidden where this code runs on a CPU, since PoCL 3.1 miscounts a loop whose `short` counter it
    /// sees widened in this way. Inline assembly will not do there: PoCL 5 aborts on it.
    fn opaque(self, scalar: ScalarType) -> String {
        let assembly = match scalar {
            I64 => r#""" : "+l"(x)"#,
            _ => r#""{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, high}; }" : "+r"(x)"#,
        };
        let ty = scalar.opencl_name();
        format!(
            "{ty} {self}({ty} x) {{\n#if {THROUGH_PTX}\n  __asm__({assembly});\n\
             #elif {NATIVE}\n  volatile {ty} kept = x;\n  x = kept;\n#endif\n  return x;\n}}\n"
        )
    }

    /// The start of a function that records a fault. It is kept out of the hot code that calls it.
    fn fail_head(self) -> String {
        format!("__attribute__((noinline)) void {self}(global uint* status, uint sequence, uint site")
    }

    fn fail(self, detail: ScalarType, looks_first: bool) -> String {
        use status::{DETAILS, FAILED, SITE};
        let head = self.fail_head();
        let ty = detail.opencl_name();
        let look =
            if looks_first { format!("((volatile global uint*)status)[{FAILED}] != 0 || ") } else { String::new() };
        // The high half of a 32-bit detail is its sign.
        let high = if detail.bytes() == 8 { 32 } else { 31 };
        format!(
            "{head}, {ty} a, {ty} b) {{\n  \
             if ({look}atomic_cmpxchg(status + {FAILED}, 0, sequence) != 0) return;\n  \
             status[{SITE}] = site;\n  \
             vstore4((uint4)((uint)a, (uint)(a >> {high}), (uint)b, (uint)(b >> {high})), 0, status + {DETAILS});\n}}\n"
        )
    }

    fn fail_in_lanes(self, detail: ScalarType, width: u32) -> String {
        let head = self.fail_head();
        let ty = vector(detail, width);
        let element = detail.opencl_name();
        let in_one = Self::Fail { detail, looks_first: false };
        format!(
            "{head}, int{width} when, {ty} a, {ty} b) {{\n  \
             for (int lane = 0; lane < {width}; lane++)\n    \
             if (((private int*)&when)[lane])\n      \
             {in_one}(status, sequence, site, ((private {element}*)&a)[lane], ((private {element}*)&b)[lane]);\n}}\n"
        )
    }
}
