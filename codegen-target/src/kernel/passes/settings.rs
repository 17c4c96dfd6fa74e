//! What the passes know of a target.

use cltailor_clinfo::Defect;

use crate::kernel::FloatMode;
use crate::machine::{Machine, ShuffleKind};

/// Tables past this size are uploaded even where constant memory could hold them, since drivers parse them slowly.
const LARGEST_TABLES_IN_TEXT: u64 = 16 << 10;

/// Half of a thread's stack on macOS.
const CPU_PRIVATE_BYTES: u64 = 256 << 10;
/// Less than half of a thread's stack with musl, which has the smallest.
const CPU_PRIVATE_BYTES_EVERYWHERE: u64 = 48 << 10;
/// A GPU sets this aside for every work-item that can be resident: 2 GiB in all on an H100.
const GPU_PRIVATE_BYTES: u64 = 8 << 10;
const GPU_PRIVATE_BYTES_EVERYWHERE: u64 = 2 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub is_cpu: bool,
    pub lane_width: u32,
    pub shuffle: Option<ShuffleKind>,
    pub float_mode: FloatMode,
    pub int64: bool,
    pub big_endian: bool,
    pub pointer_bytes: u64,
    /// Whether the status block may lie in the host's memory.
    pub status_is_far: bool,

    /// The room for a kernel's parameters.
    pub parameter_bytes: u64,
    /// The room for tables in the text.
    pub constant_bytes: u64,
    /// How many tables there may be in the text. A driver may count each as one `constant` argument.
    pub constant_variables: usize,
    /// The room for the arrays of one work-item.
    pub private_bytes: u64,

    /// [`Defect::NestedMinMax`].
    pub misfuses_min_max: bool,
    /// [`Defect::NegatedShort`].
    pub misextends_negated_short: bool,
    /// [`Defect::SkippedBarriers`].
    pub skips_barriers: bool,
    /// [`Defect::RepeatedLoads`].
    pub repeats_loads: bool,
    /// [`Defect::CompilesEachLauncher`].
    pub compiles_each_launcher: bool,
}

impl Settings {
    /// The settings for a variant.
    ///
    /// No query tells how much private memory there is. So an ordinary variant may ask for much and be refused, while
    /// the last resort asks only for what every device of its kind has.
    pub fn new(machine: &Machine<'_>, is_last_resort: bool) -> Self {
        let target = machine.target;
        let private_bytes = match (machine.is_cpu, is_last_resort) {
            (true, false) => CPU_PRIVATE_BYTES,
            (true, true) => CPU_PRIVATE_BYTES_EVERYWHERE,
            (false, false) => GPU_PRIVATE_BYTES,
            (false, true) => GPU_PRIVATE_BYTES_EVERYWHERE,
        };
        // Where a target does not say, these are the least that OpenCL allows.
        let is_embedded = target.device.embedded_profile == Some(true);
        let constant_bytes = target.device.constant_mem_bytes.unwrap_or(if is_embedded { 1 << 10 } else { 64 << 10 });
        let constant_variables = target.device.max_constant_args.unwrap_or(if is_embedded { 4 } else { 8 });
        let float_mode = if machine.fast_math {
            FloatMode::Fast
        } else if target.has_exact_divide_sqrt() {
            FloatMode::ExactDivide
        } else {
            FloatMode::Standard
        };
        Self {
            is_cpu: machine.is_cpu,
            lane_width: machine.lane_width,
            shuffle: machine.shuffle,
            float_mode,
            int64: machine.int64,
            big_endian: machine.big_endian,
            pointer_bytes: (target.address_bits() / 8).into(),
            status_is_far: target.capabilities().ptx,
            parameter_bytes: target.max_parameter_bytes(),
            constant_bytes: constant_bytes.min(LARGEST_TABLES_IN_TEXT),
            constant_variables: constant_variables as usize,
            private_bytes,
            misfuses_min_max: target.has_defect(Defect::NestedMinMax),
            misextends_negated_short: target.has_defect(Defect::NegatedShort),
            skips_barriers: target.has_defect(Defect::SkippedBarriers),
            repeats_loads: target.has_defect(Defect::RepeatedLoads),
            compiles_each_launcher: target.has_defect(Defect::CompilesEachLauncher),
        }
    }
}
