//! Drivers' known defects: who has each one, how it is known, and what is done about it.
//!
//! Code that works around a defect asks [`Target::has_defect`], and never looks at a driver's name itself. A device's
//! defects follow from its driver's family and version and from what it reports. They are not stored in a snapshot,
//! so a row that is added later reaches the snapshots and bundles that exist already.

mod suspect;
mod table;

use std::fmt;

pub(crate) use suspect::Suspect;
pub use table::Defect;

use crate::Target;

/// How a defect is dealt with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Handling {
    /// The device cannot be trusted, so it is never opened.
    Refused,
    /// What the driver reports would mislead, so the methods of [`Target`] give a corrected value.
    Corrected,
    /// The generator or the runtime takes another way on the devices that have the defect.
    WhereAffected,
    /// The safe way costs nothing, so it is taken on every device.
    Everywhere,
}

/// One row of the table of defects.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KnownDefect {
    /// The devices that have it, in words.
    pub devices: &'static str,
    /// What goes wrong, as a clause about the device such as "its compiler drops a lane".
    pub symptom: &'static str,
    /// How that is known.
    pub evidence: &'static str,
    /// What cltailor does about it.
    pub remedy: &'static str,
    /// Which kind of remedy that is.
    pub handling: Handling,
    affects: fn(Suspect) -> bool,
}

impl Defect {
    pub(crate) fn affects(self, suspect: Suspect) -> bool {
        (self.row().affects)(suspect)
    }

    /// Whether code for another target must take the remedy too when it runs on a device with this defect.
    fn is_inherited(self) -> bool {
        matches!(self.row().handling, Handling::WhereAffected | Handling::Everywhere)
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Target {
    /// Whether code for this target must take a defect's remedy.
    ///
    /// The defect is the device's own, or was inherited through [`Self::on_device`] or [`Self::common`].
    pub fn has_defect(&self, defect: Defect) -> bool {
        defect.affects(self.as_suspect()) || self.derived.inherited_defects.contains(&defect)
    }

    /// All of its known defects, in the table's order.
    pub fn defects(&self) -> Vec<Defect> {
        Defect::ALL.iter().copied().filter(|&defect| self.has_defect(defect)).collect()
    }

    /// Why the device is never opened, if it cannot build programs or cannot be trusted to run them.
    pub fn refusal(&self) -> Option<&'static str> {
        if self.device.available == Some(false) {
            return Some("its driver reports it as unavailable");
        }
        if self.device.compiler_available == Some(false) {
            return Some("its driver has no compiler");
        }
        if self.kind() == crate::DeviceKind::Custom {
            return Some("it runs only its built-in kernels");
        }
        let mut rows = self.defects().into_iter().map(Defect::row);
        rows.find(|row| row.handling == Handling::Refused).map(|row| row.symptom)
    }

    /// Takes on the defects of a device on which this target's code will run.
    pub(crate) fn inherit_defects(&mut self, device: &Target) {
        for defect in device.defects() {
            if defect.is_inherited() && !self.has_defect(defect) {
                self.derived.inherited_defects.insert(defect);
            }
        }
    }

    pub(crate) fn as_suspect(&self) -> Suspect<'_> {
        Suspect { device: &self.device, driver: self.derived.driver }
    }
}
