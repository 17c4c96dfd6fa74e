//! Loading entries from bundles.

use cltailor_codegen_target::Bundle;

use crate::{Device, Entry, Result};

impl Device {
    /// Loads an entry of a bundle from anywhere. Its code is made from the checked IR, with the bundle's
    /// [options](Bundle::options) for this device. `entry` may be `None` if there is only one.
    pub fn load_bundle(&self, bundle: &Bundle, entry: Option<&str>) -> Result<Entry> {
        let name = &bundle.program().signature(entry)?.name;
        self.load(bundle.program(), entry, &bundle.options(name, self.target()))
    }
}
