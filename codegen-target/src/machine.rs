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

/// The group size that suits most GPUs: enough lanes to hide latency, and few enough to fit any kernel's registers.
const USUAL_GROUP: u32 = 256;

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

fn floor_power_of_two(value: u32) -> u32 {
    1 << value.max(1).ilog2()
}

fn kind(scalar: ScalarType) -> NumberKind {
    match scalar {
        Bool | I8 | U8 => NumberKind::Char,
        I16 | U16 | F16 => NumberKind::Short,
        I32 | U32 => NumberKind::Int,
        I64 | U64 => NumberKind::Long,
        F32 => NumberKind::Float,
        F64 => NumberKind::Double,
    }
}

impl<'a> Machine<'a> {
    pub fn new(target: &'a Target, fast_math: bool) -> Self {
        let (can, is_cpu) = (target.capabilities(), target.is_cpu());
        let ways = [
            (can.ptx, ShuffleKind::Ptx),
            // Narrower shuffles gain nothing, and meet `Defect::ShuffleInTinyGroups`.
            (can.sub_groups && target.lane_width() > 2, ShuffleKind::SubGroups),
            (can.amd_permute, ShuffleKind::AmdPermute),
        ];
        let shuffle = ways.into_iter().find_map(|(has, way)| has.then_some(way));
        Self {
            target,
            is_cpu,
            cores: target.compute_units().clamp(1, 4096),
            lane_width: floor_power_of_two(target.lane_width()),
            group: if is_cpu { 1 } else { floor_power_of_two(target.group_limit().min(USUAL_GROUP)) },
            shuffle: shuffle.filter(|_| !is_cpu && target.lane_width().is_power_of_two()),
            line_bytes: floor_power_of_two(target.cache_line_bytes().clamp(32, 128)),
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

    /// The elements of a vector, and the parameter that says so.
    pub fn vector(&self, scalar: ScalarType) -> (u32, String) {
        let (kind, bytes) = (kind(scalar), scalar.bytes() as u32);
        let (preferred, name) = (self.target.preferred_width(kind), kind.name());
        let (width, source) = match self.target.native_width(kind).filter(|&native| self.is_cpu && native > 1) {
            _ if preferred > 1 => (preferred, format!("preferred_vector_width.{name} = {preferred}")),
            Some(native) => (native, format!("native_vector_width.{name} = {native}")),
            None => (16 / bytes, format!("16 bytes, as preferred_vector_width.{name} = 1 may be overruled")),
        };
        (floor_power_of_two(width.min(16)), source)
    }

    /// How many vectors a CPU's registers hold. AVX-512 and 64-bit Arm have 32; SSE, AVX and 32-bit Arm have 16.
    pub fn vector_registers(&self) -> u32 {
        let is_avx = self.vector(F32).0 == 8;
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
        self.vector(F32).0 >= 8
    }

    /// The largest array that a work-item keeps in private memory.
    pub fn private_bytes(&self) -> i64 {
        if self.is_cpu { 32 << 10 } else { 1 << 10 }
    }

    /// The group for a kernel that needs few registers.
    pub fn largest_group(&self) -> u32 {
        floor_power_of_two(self.target.group_limit().min(4 * USUAL_GROUP))
    }

    /// Whether one instruction adds a float to global memory.
    pub fn has_atomic_sum(&self, scalar: ScalarType) -> bool {
        let has_double = self.target.device.compute_capability.is_some_and(|version| version.major >= 6);
        self.shuffle == Some(ShuffleKind::Ptx) && (scalar == F32 || (scalar == F64 && has_double))
    }

    /// Up to how many elements an iteration of a host loop takes about as long as a launch, where that is known.
    pub fn small_loop_elements(&self) -> Option<u32> {
        (self.is_cpu && self.int64).then_some(4096)
    }

    /// The work-items that keep a GPU busy.
    pub fn full_load(&self) -> u32 {
        self.cores * 32 * self.lane_width.max(8)
    }
}
