//! The names that launches have in tuning files and bundles of format 1.
//!
//! Release 0.1.0 numbered the launches of an entry in the order of its host program, whatever their keyword, and
//! counted the kernels of scalar code too: `reduce1`, `step2`, `map3`. To find the source operation behind such a name,
//! the entry goes through the three stages that decided that number, as they were then:
//!
//! | Stage | How it is had |
//! |---|---|
//! | The checker | Today's, with long arrays spelt scalar by scalar. |
//! | The optimizer | Today's, without the passes that came later. |
//! | Host lowering | `numbering`, a model that only counts. So `host` is free to change. |
//!
//! The operations that come out have [labels](crate::ir::Label), which are their names now.
//!
//! A change to the checker or to an older pass may shift what is launched, and with it the old names. `tests` holds
//! what the release printed for programs that cover each rewrite, and then fails. Such a change must be left out of
//! this path.

mod numbering;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use cltailor_clinfo::Target;

use crate::ir::with_deep_stack;
use crate::{Program, Scalar, Table, host, opt};

/// What the launches of an entry were called in files of format 1, and what they are called now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format1Names {
    /// Nested loops could have the same old name, and a schedule then served them all.
    new_names: BTreeMap<String, Vec<String>>,
}

impl Format1Names {
    /// The old names depend on the target, on the fixed inputs, and on whether any schedule is pinned.
    ///
    /// An entry that was too large for the release had no launches.
    pub(crate) fn new(
        program: &Program,
        entry: &str,
        target: &Target,
        fixed: &[(usize, Scalar)],
        has_pins: bool,
    ) -> Self {
        let number = || {
            let module = program.unrolled_module()?;
            let entry = module.entries.iter().find(|other| other.signature.name == entry)?;
            let mut entry = opt::optimize_as_released(&module, entry, fixed).ok()?.entry;
            host::name_operations(&mut entry.function.body);
            Some(numbering::number_launches(&entry, target, has_pins))
        };
        Self { new_names: with_deep_stack(number).unwrap_or_default() }
    }

    /// The present names of the operations that had an old one. A kernel of scalar code has none.
    pub fn new_names(&self, old: &str) -> &[String] {
        self.new_names.get(old).map_or(&[], Vec::as_slice)
    }

    /// Schedules under the present names of their operations.
    ///
    /// One that names no operation is kept under a name that no launch can have, such as `map9 (format 1)`.
    pub fn translate(&self, schedules: &BTreeMap<String, Table>) -> BTreeMap<String, Table> {
        let mut translated = BTreeMap::new();
        for (old, table) in schedules {
            let names = self.new_names(old);
            if names.is_empty() {
                translated.insert(format!("{old} (format 1)"), table.clone());
            }
            for name in names {
                translated.insert(name.clone(), table.clone());
            }
        }
        translated
    }
}
