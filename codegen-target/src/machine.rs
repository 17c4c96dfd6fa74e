//! The numbers of a target that schedules and lowering go by.

use cltailor_clinfo::{Defect, NumberKind, Target};

use crate::ScalarType::{self, *};

/// How the lanes of a compute unit hand each other values without memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShuffleKind {
    Ptx,
    SubGroups,
    AmdPermute,
}

/// The group size that suits most GPUs: enough lanes to hide latency, and few enough to fit any kernel's registers. The
/// times for an H100 in `docs/performance.md` are with it.
const USUAL_GROUP: u32 = 256;

/// No device has more compute units. It keeps products of them and groups within 32 bits.
const MOST_CORES: u32 = 4096;
/// Some drivers report their global memory as local memory, of which no schedule uses more than this.
const MOST_LOCAL_BYTES: u64 = 1 << 20;
/// Drivers report lines of 0 bytes to whole pages. Real ones lie between these.
const LEAST_LINE_BYTES: u32 = 32;
const MOST_LINE_BYTES: u32 = 128;
/// The longest vector of OpenCL C.
pub(crate) const MOST_VECTOR: u32 = 16;
/// The longest vector where the target has [longer ones](Target::has_long_vectors): a register of AVX-512, in bytes.
pub(crate) const MOST_LONG_VECTOR: u32 = 64;
/// The vector where the driver prefers none. On an H100, it made a map of bytes 2.6 times as fast as scalars did.
const DEFAULT_VECTOR_BYTES: u32 = 16;
/// The largest array in private memory: on a CPU's stack, and in a GPU's registers or spills. They are guesses.
const CPU_PRIVATE_BYTES: i64 = 32 << 10;
const GPU_PRIVATE_BYTES: i64 = 1 << 10;
/// The warps that keep a compute unit busy: half of what an H100's can hold. A guess for other devices.
const WARPS_PER_CORE: u32 = 32;
/// Even where warps are narrower, so many work-items side by side fill 32 bytes with 4-byte elements.
const LEAST_WARP: u32 = 8;

/// The cache that a CPU's core is taken to have to itself, if the driver reports less as local memory.
const LEAST_CORE_CACHE_BYTES: u32 = 256 << 10;

/// The length of a vector, and the parameter of the target that says so.
pub(crate) struct VectorWidth {
    pub elements: u32,
    pub source: String,
}

pub(crate) struct Machine<'a> {
    pub target: &'a Target,
    /// Whether a work-item is a thread with SIMD registers, so that groups have one work-item.
    pub is_cpu: bool,
    pub cores: u32,
    /// A power of two.
    pub lane_width: u32,
    /// The usual group size: a power of two.
    pub group: u32,
    pub shuffle: Option<ShuffleKind>,
    pub line_bytes: u32,
    pub fma: bool,
    pub int64: bool,
    pub big_endian: bool,
    pub fast_math: bool,
}

/// The largest power of two that is at most `value`, or 1.
pub(crate) fn floor_power_of_two(value: u32) -> u32 {
    1 << value.max(1).ilog2()
}

fn kind(scalar: ScalarType) -> NumberKind {
    match scalar {
        Bool | I8 | U8 => NumberKind::Char,
        I16 | U16 | F16 | BF16 => NumberKind::Short,
        I32 | U32 => NumberKind::Int,
        I64 | U64 => NumberKind::Long,
        F32 => NumberKind::Float,
        F64 => NumberKind::Double,
    }
}

fn shuffle_of(target: &Target) -> Option<ShuffleKind> {
    let can = target.capabilities();
    if target.is_cpu() || !target.lane_width().is_power_of_two() {
        None
    } else if can.ptx {
        Some(ShuffleKind::Ptx)
    } else if can.sub_groups && target.lane_width() > 2 {
        // Narrower shuffles gain nothing, and meet `Defect::ShuffleInTinyGroups`.
        Some(ShuffleKind::SubGroups)
    } else if can.amd_permute {
        Some(ShuffleKind::AmdPermute)
    } else {
        None
    }
}

impl<'a> Machine<'a> {
    pub fn new(target: &'a Target, fast_math: bool) -> Self {
        let is_cpu = target.is_cpu();
        Self {
            target,
            is_cpu,
            cores: target.compute_units().clamp(1, MOST_CORES),
            lane_width: floor_power_of_two(target.lane_width()),
            group: if is_cpu { 1 } else { floor_power_of_two(target.group_limit().min(USUAL_GROUP)) },
            shuffle: shuffle_of(target),
            line_bytes: floor_power_of_two(target.cache_line_bytes().clamp(LEAST_LINE_BYTES, MOST_LINE_BYTES)),
            fma: target.has_fma(),
            int64: target.has_int64(),
            big_endian: target.is_big_endian(),
            fast_math,
        }
    }

    /// The same, using nothing beyond OpenCL C 1.2.
    pub fn portable(&self) -> Self {
        Self { shuffle: None, ..*self }
    }

    pub fn vector(&self, scalar: ScalarType) -> VectorWidth {
        let kind = kind(scalar);
        let name = kind.name();
        let width =
            |elements: u32, source| VectorWidth { elements: floor_power_of_two(elements.min(MOST_VECTOR)), source };
        if let preferred @ 2.. = self.target.preferred_width(kind) {
            return width(preferred, format!("preferred_vector_width.{name} = {preferred}"));
        }
        // Intel's CPU driver prefers scalars, which it vectorizes across work-items. Groups of one rule that out.
        if let Some(native @ 2..) = self.target.native_width(kind)
            && self.is_cpu
        {
            return width(native, format!("native_vector_width.{name} = {native}"));
        }
        let source = format!("{DEFAULT_VECTOR_BYTES} bytes, the default where preferred_vector_width.{name} = 1");
        width(DEFAULT_VECTOR_BYTES / scalar.bytes() as u32, source)
    }

    /// The size of one of a CPU's vector registers.
    pub fn register_bytes(&self) -> u32 {
        self.vector(F32).elements * F32.bytes() as u32
    }

    /// How many vectors a CPU's registers hold. AVX-512 and 64-bit Arm have 32; SSE, AVX and 32-bit Arm have 16.
    pub fn vector_registers(&self) -> u32 {
        let is_avx = self.vector(F32).elements == 8;
        let is_sse = self.target.has_defect(Defect::SixteenNarrowRegisters);
        if is_avx || is_sse || self.target.address_bits() == 32 { 16 } else { 32 }
    }

    /// Whether adding a large constant rounds a float to the nearest whole number.
    pub fn rounds_to_nearest(&self) -> bool {
        !self.target.has_defect(Defect::RoundsTowardZero)
    }

    /// Whether samples from an image are interpolated by the hardware, whose weights have only 8 bits.
    pub fn filters_images(&self) -> bool {
        self.fast_math && !self.target.has_defect(Defect::NoFloatFiltering)
    }

    /// Whether a CPU's registers hold eight words, so that one instruction can put them in any order.
    pub fn shuffles_eight_lanes(&self) -> bool {
        self.vector(F32).elements >= 8
    }

    /// Whether a CPU can cheaply put so many lanes of this size in an order that is known only at run time.
    pub fn permutes(&self, lanes: u32, lane_bytes: u32) -> bool {
        self.is_cpu && (8..=self.vector(F32).elements).contains(&lanes) && (self.int64 || lane_bytes <= 4)
    }

    /// Whether a CPU loads and stores any of so many adjacent lanes of this size as fast as all, as AVX-512 does.
    pub fn masks_accesses(&self, lanes: u32, lane_bytes: u32) -> bool {
        let has_masks = self.target.has_long_vectors() && self.register_bytes() == MOST_LONG_VECTOR;
        has_masks && matches!(lanes, 8 | 16) && matches!(lane_bytes, 4 | 8)
    }

    /// The largest array that a work-item keeps in private memory.
    pub fn private_bytes(&self) -> i64 {
        if self.is_cpu { CPU_PRIVATE_BYTES } else { GPU_PRIVATE_BYTES }
    }

    /// The group for a kernel that needs few registers.
    pub fn largest_group(&self) -> u32 {
        floor_power_of_two(self.target.group_limit().min(4 * USUAL_GROUP))
    }

    pub fn has_64_bit_atomics(&self) -> bool {
        self.int64 && self.target.has_extension("cl_khr_int64_base_atomics")
    }

    /// Whether one instruction adds a float to global memory.
    pub fn has_atomic_sum(&self, scalar: ScalarType) -> bool {
        let has_double = self.target.device.compute_capability.is_some_and(|version| version.major >= 6);
        self.shuffle == Some(ShuffleKind::Ptx) && (scalar == F32 || (scalar == F64 && has_double))
    }

    /// Up to how many elements an iteration of a host loop takes about as long as a launch, where that is known.
    ///
    /// A GPU's work-item waits for each access to memory, so it is given only a few updates `in_place`.
    pub fn small_loop_elements(&self, in_place: bool) -> Option<u32> {
        (self.int64 && (self.is_cpu || in_place)).then_some(if self.is_cpu { 4096 } else { 32 })
    }

    /// The work-items that keep a GPU busy.
    pub fn full_load(&self) -> u32 {
        self.cores * WARPS_PER_CORE * self.warp()
    }

    /// The work-items of a GPU that are worth putting side by side.
    pub fn warp(&self) -> u32 {
        self.lane_width.max(LEAST_WARP)
    }

    /// The memory that the windows of one tile should stay within.
    ///
    /// On a CPU that is half of a core's own cache, whose size PoCL reports as that of local memory. The rest is for the
    /// inputs and the results. On a GPU it leaves room for another group on the compute unit.
    pub fn window_bytes(&self) -> u32 {
        if !self.is_cpu {
            return self.local_bytes() / 4 * 3;
        }
        let own_cache = self.local_bytes().max(LEAST_CORE_CACHE_BYTES);
        match u32::try_from(self.target.cache_bytes()) {
            Ok(all_caches @ 1..) => own_cache.min(all_caches) / 2,
            _ => own_cache / 2,
        }
    }

    /// The local memory that a group may use.
    pub fn local_bytes(&self) -> u32 {
        self.target.local_mem_bytes().min(MOST_LOCAL_BYTES) as u32
    }
}
