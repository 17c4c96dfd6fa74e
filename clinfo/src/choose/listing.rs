//! A device's place among the others of one machine.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::{ChoiceError, DeviceKind, Target};

/// A platform's index and a device's index on it, in OpenCL's own order. Written `P:D`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct DeviceIndex {
    /// The platform's index.
    pub platform: usize,
    /// The device's index on that platform.
    pub device: usize,
}

impl fmt::Display for DeviceIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.platform, self.device)
    }
}

impl FromStr for DeviceIndex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once(':')
            .and_then(|(platform, device)| {
                Some(Self { platform: platform.parse().ok()?, device: device.parse().ok()? })
            })
            .ok_or_else(|| format!("{text:?} is not a platform and device index such as 0:1"))
    }
}

/// A device as one of several, live or in a dump: all that choosing looks at.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Listing {
    /// Where it is listed.
    pub index: DeviceIndex,
    /// Its description.
    pub target: Target,
    /// Every kind that it claims to be. Only simulators claim several.
    pub kinds: Vec<DeviceKind>,
    /// What settings know it by, whatever the order of platforms. Identical devices are numbered.
    pub identity: String,
}

impl Listing {
    /// Lists targets as the devices of one machine.
    pub fn all(devices: impl IntoIterator<Item = (DeviceIndex, Target)>) -> Vec<Self> {
        let mut roll = Roll::default();
        devices.into_iter().map(|(index, target)| roll.list(index, vec![target.kind()], target)).collect()
    }

    /// Fails with the reason if the device is one that is [never opened](Target::refusal).
    pub fn require_usable(&self) -> Result<(), ChoiceError> {
        match self.target.refusal() {
            Some(reason) => Err(ChoiceError::Unusable { device: self.to_string(), reason }),
            None => Ok(()),
        }
    }
}

impl AsRef<Listing> for Listing {
    fn as_ref(&self) -> &Listing {
        self
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.index, self.target.name(), self.target.kind())
    }
}

/// Gives out identities, counting the devices that would share one.
#[derive(Default)]
pub(crate) struct Roll(HashMap<String, usize>);

impl Roll {
    pub fn list(&mut self, index: DeviceIndex, kinds: Vec<DeviceKind>, target: Target) -> Listing {
        // Mesa appends the versions of LLVM and the kernel, which an upgrade changes.
        let name = match target.name().rsplit_once(" (") {
            Some((model, versions)) if versions.contains("LLVM") || versions.contains("DRM") => model,
            _ => target.name(),
        };
        let model = format!("{}: {name}", target.device.platform.as_deref().unwrap_or("unknown platform"));
        let count = self.0.entry(model.clone()).and_modify(|count| *count += 1).or_insert(1);
        let identity = if *count == 1 { model } else { format!("{model} #{count}") };
        Listing { index, target, kinds, identity }
    }
}
