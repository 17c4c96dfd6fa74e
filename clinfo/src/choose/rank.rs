//! Which of several usable devices is best, and why.

use std::cmp::Reverse;

use super::{Listing, Settings};
use crate::target::derive::{Maker, gfx_generation, maker, mentions};
use crate::{DeviceKind, Driver, Target};

/// From worst to best. Accelerators are mostly FPGAs, whose builds take hours.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Emulator,
    Accelerator,
    Cpu,
    IntegratedGpu,
    DiscreteGpu,
}

impl Class {
    fn of(target: &Target) -> Self {
        let emulated = mentions(target.name(), &["llvmpipe", "swiftshader", "emulation", "simulator", "render"]);
        match target.kind() {
            _ if emulated || target.derived.driver == Driver::Oclgrind => Self::Emulator,
            DeviceKind::Gpu if target.derived.discrete => Self::DiscreteGpu,
            DeviceKind::Gpu => Self::IntegratedGpu,
            DeviceKind::Cpu => Self::Cpu,
            DeviceKind::Accelerator | DeviceKind::Custom => Self::Accelerator,
        }
    }

    fn name(self) -> &'static str {
        ["an emulator", "an accelerator", "a CPU", "an integrated GPU", "a discrete GPU"][self as usize]
    }
}

/// Roughly how many floats it adds at once. Makers mean very different things by a compute unit.
fn arithmetic_units(target: &Target) -> u64 {
    let per_unit = match maker(&target.device) {
        Some(Maker::Nvidia) => 128,
        // On RDNA, AMD's driver counts pairs of compute units.
        Some(Maker::Amd) if target.derived.driver == Driver::Amd && gfx_generation(&target.device) >= Some(10) => 128,
        Some(Maker::Amd) => 64,
        Some(Maker::Intel) => 8,
        _ => target.derived.cu_width,
    };
    u64::from(target.compute_units()) * u64::from(per_unit)
}

/// Greater is better. The index comes last, so it decides only between identical devices.
fn merit(listing: &Listing) -> impl Ord + '_ {
    let target = &listing.target;
    let vendors_driver = !matches!(target.derived.driver, Driver::Mesa | Driver::Other);
    let tie = Reverse((&listing.identity, listing.index));
    (Class::of(target), arithmetic_units(target), vendors_driver, target.device.global_mem_bytes, tie)
}

/// The best device and the reason, or `None` of none.
pub(super) fn best<'a, D: AsRef<Listing>>(devices: &[&'a D], settings: &Settings) -> Option<(&'a D, String)> {
    let mut ranked = devices.to_vec();
    ranked.sort_by(|a, b| merit(b.as_ref()).cmp(&merit(a.as_ref())));
    let first = *ranked.first()?;
    let Some(second) = ranked.get(1) else { return Some((first, "it is the only candidate".into())) };
    let class = |device: &D| Class::of(&device.as_ref().target);

    let scored: Vec<(&D, f64)> =
        ranked.iter().filter_map(|&device| Some((device, settings.score(&device.as_ref().identity)?))).collect();
    // A GPU added since the scores were taken should not lose to a CPU for lack of one.
    let outclassed = scored.first().is_some_and(|&(device, _)| class(first) > class(device));
    let winner = scored.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, score)| *score > 0.0);
    if let Some(&(device, score)) = winner.filter(|_| !outclassed) {
        return Some((device, format!("it has the best benchmark score ({score:.1})")));
    }

    let (ours, theirs) = (class(first), class(second));
    let reason = if ours > theirs {
        format!("{} beats {}", ours.name(), theirs.name())
    } else if arithmetic_units(&first.as_ref().target) > arithmetic_units(&second.as_ref().target) {
        format!("it is {} with more arithmetic units than {}", ours.name(), second.as_ref().target.name())
    } else {
        format!("it is {} and ranks no lower than {}", ours.name(), second.as_ref().target.name())
    };
    Some((first, reason))
}
