//! Loading entries from bundles.

use cltailor_codegen_target::Bundle;

use crate::{Device, Entry, Result};

impl Device {
    /// Loads an entry of a bundle from anywhere. Its code is made again from the IR, with the bundle's
    /// [options](Bundle::options) for this device. `entry` may be `None` if there is only one.
    pub fn load_bundle(&self, bundle: &Bundle, entry: Option<&str>) -> Result<Entry> {
        let name = &bundle.program().signature(entry)?.name;
        self.load(bundle.program(), entry, &bundle.options(name, self.target()))
    }

    /// The same, but takes the bundle's [plan](Bundle::stored_plan) for this device if it has one.
    ///
    /// # Safety
    /// A plan holds OpenCL C, which can do anything. The bundle must be as cltailor made it.
    #[allow(unsafe_code)]
    pub unsafe fn load_trusted_bundle(&self, bundle: &Bundle, entry: Option<&str>) -> Result<Entry> {
        let name = &bundle.program().signature(entry)?.name;
        match self.target().and_then(|target| bundle.stored_plan(name, target)) {
            // SAFETY: as the caller promises.
            Some(plan) => unsafe { self.load_plan(plan) },
            None => self.load_bundle(bundle, entry),
        }
    }
}
