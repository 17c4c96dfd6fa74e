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

    /// The same, but takes the bundle's [plan](Bundle::stored_plan) for this device if it has one, and the
    /// device has no other tuning for it.
    ///
    /// # Safety
    /// A plan holds OpenCL C, which can do anything. The bundle must be as cltailor made it.
    #[allow(unsafe_code)]
    pub unsafe fn load_trusted_bundle(&self, bundle: &Bundle, entry: Option<&str>) -> Result<Entry> {
        let name = &bundle.program().signature(entry)?.name;
        let Some(target) = self.target() else { return self.load_bundle(bundle, entry) };
        let options = bundle.options(name, Some(target));
        let is_current = self.with_tuning(bundle.program(), entry, target, &options)? == options;
        match is_current.then(|| bundle.stored_plan(name, target)).flatten() {
            // SAFETY: as the caller promises.
            Some(plan) => unsafe { self.load_plan(plan) },
            None => self.load_bundle(bundle, entry),
        }
    }
}
