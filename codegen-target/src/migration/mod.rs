//! The names that launches have in tuning files and bundles of format 1.
//!
//! Release 0.1.0 numbered the launches of an entry in the order of its host program, whatever their keyword, and counted
//! the kernels of scalar code too: `reduce1`, `step2`, `map3`. Finding the source operation behind such a name takes two
//! things. One is which operations that release's optimizer left, and the other is how many kernels of scalar code its
//! host lowering put between them.
//!
//! `numbering` is a model of the second, so today's host lowering is free to change. For the first, the optimizer itself
//! is run, by [`RELEASED_STRATEGY`]. A rewrite that changes which operations are launched must therefore be left out of
//! that strategy. `tests` holds what the release printed for programs that cover each rewrite, and fails if one is not.

mod numbering;

use std::collections::BTreeMap;

use cltailor_clinfo::Target;

use crate::ir::{Entry, Module, with_deep_stack};
use crate::opt::Strategy;
use crate::{Scalar, Table, TooLarge, host, opt};

/// The optimizer's strategy that fuses and hoists as release 0.1.0 did.
const RELEASED_STRATEGY: Strategy = Strategy::Usual;

/// What the launches of an entry were called in files of format 1, and what they are called now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format1Names {
    /// Nested loops could have the same old name, and a schedule then served them all.
    new_names: BTreeMap<String, Vec<String>>,
}

impl Format1Names {
    /// The old names depend on the target, on the fixed inputs, and on whether any schedule is pinned.
    pub(crate) fn new(
        module: &Module,
        entry: &Entry,
        target: &Target,
        fixed: &[(usize, Scalar)],
        has_pins: bool,
    ) -> Result<Self, TooLarge> {
        with_deep_stack(|| {
            let mut entry = opt::optimize_by(RELEASED_STRATEGY, module, entry, fixed)?.entry;
            host::name_operations(&mut entry.function.body);
            Ok(Self { new_names: numbering::number_launches(&entry, target, has_pins) })
        })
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
