//! The targets whose code the sweep runs.

use std::sync::LazyLock;

use cltailor::clinfo::Target;
use cltailor::codegen::plan::Plan;
use cltailor::codegen::{Options, Program, specialize};
use cltailor::runtime::{Device, Entry};
use serde::{Deserialize, Serialize};

use crate::support::{load_edited, open, with_edits};

pub static DEVICE: LazyLock<Device> = LazyLock::new(open);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Machine {
    /// The device itself.
    Own,
    Cpu,
    /// It leaves every elementary function to the driver.
    CpuWithoutFma,
    /// So small that modest sizes select the variants for large ones.
    Gpu,
    /// The same, with groups that may wait for each other.
    WaitingGpu,
    /// With a watchdog, which ends long kernels.
    WatchedGpu,
    WatchedCpu,
}

impl Machine {
    pub fn target(self) -> Target {
        let own = DEVICE.target().expect("the sweep needs an OpenCL device");
        let waits = "derived.forward_progress";
        match self {
            Self::Own => own.clone(),
            Self::Cpu => Target::from_catalog("pocl-avx2").unwrap().on_device(own),
            Self::CpuWithoutFma => with_edits(&Self::Cpu.target(), [("derived.fma", Some(false.into()))]),
            Self::Gpu => with_edits(&small_gpu(own), [(waits, Some(false.into()))]),
            // A CPU's driver runs each group to its end, so a group may wait for those that started before it.
            Self::WaitingGpu if own.is_cpu() => with_edits(&small_gpu(own), [(waits, Some(true.into()))]),
            Self::WaitingGpu => small_gpu(own),
            Self::WatchedGpu => with_watchdog(Self::Gpu.target()),
            Self::WatchedCpu => with_watchdog(Self::Cpu.target()),
        }
    }

    pub fn plan(self, program: &Program, options: &Options) -> Plan {
        specialize(program, None, &self.target(), options).unwrap()
    }
}

fn with_watchdog(mut target: Target) -> Target {
    target.device.kernel_timeout = Some(true);
    target
}

fn small_gpu(device: &Target) -> Target {
    let edits = [
        ("device.compute_units", 2),
        ("device.cache_bytes", 1 << 20),
        ("device.max_work_group_size", device.group_limit().min(1024).into()),
        ("device.local_mem_bytes", device.local_mem_bytes().min(48 << 10) as i64),
    ];
    let edits = edits.map(|(key, value)| (key, Some(value.into())));
    with_edits(&Target::from_catalog("nvidia-h100").unwrap(), edits).on_device(device)
}

/// Loads a plan with only one variant of a launch, so that a call runs that variant or fails.
pub fn load_variant(plan: &Plan, launch: usize, name: &str) -> Entry {
    let mut plan = plan.clone();
    plan.launches[launch].retain_variants(|variant| variant.name == name);
    load_edited(&DEVICE, plan).unwrap()
}
