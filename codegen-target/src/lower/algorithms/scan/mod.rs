//! `scan` and `filter`. A filter is a scan of how many elements are kept.
//!
//! The axes are taken as one range. The algorithms differ in how a group learns the total of all that is before its own
//! elements:
//!
//! | Algorithm | It learns it from | Reads the input |
//! |---|---|---|
//! | One group | Nothing is before it. | Once |
//! | `two_passes` | An earlier kernel. | Twice |
//! | `look_back`, on a GPU | The groups of the same kernel that started earlier, for which it waits. | Once |
//! | `relay`, on a CPU | The same, but it computes what is late for itself. | Once |

mod compact;
mod kernel;
mod look_back;
mod mailbox;
mod relay;
mod two_passes;

use self::kernel::{ScanKernel, Stepping};
use crate::lower::values::Interval;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{SimdScan, SimdScanAlgorithm, SimtScan, SimtScanAlgorithm};

pub(crate) fn lower_simd(variant: &VariantBuilder<'_>, schedule: &SimdScan) {
    let stepping = Stepping::Simd(schedule.factors);
    match schedule.algorithm {
        SimdScanAlgorithm::OneThread => in_one_group(variant, stepping),
        SimdScanAlgorithm::TwoPasses => two_passes::lower(variant, stepping),
        SimdScanAlgorithm::Relay { steps_in_block } => relay::lower(variant, schedule.factors, steps_in_block),
    }
}

pub(crate) fn lower_simt(variant: &VariantBuilder<'_>, schedule: &SimtScan) {
    let stepping = Stepping::Simt { factors: schedule.factors, packs_kept: schedule.packs_kept };
    match schedule.algorithm {
        SimtScanAlgorithm::OneGroup => in_one_group(variant, stepping),
        SimtScanAlgorithm::TwoPasses => two_passes::lower(variant, stepping),
        SimtScanAlgorithm::LookBack => look_back::lower(variant, schedule),
    }
}

fn in_one_group(variant: &VariantBuilder<'_>, stepping: Stepping) {
    variant.dispatch(&1u32.into(), |emitter, _| {
        let kernel = ScanKernel::new(emitter, stepping);
        let total = compact::scan_alone(&kernel, emitter, Interval::up_to(kernel.len), &kernel.outputs, &mut |_| ());
        kernel.write_count(emitter, emitter.builder.constant(true), &total);
    });
}
