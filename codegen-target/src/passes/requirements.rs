//! What an entry needs of a device.

use cltailor_clinfo::Requirements;

use super::optimize;
use crate::ir::{Op, ScalarType, Sink, Stmt, Value, with_deep_stack};
use crate::{EntryError, Program};

impl Program {
    /// What a device needs to run an entry. Unused code needs nothing.
    ///
    /// An `i64` scalar alone does not ask for 64-bit integers: whether it fits in 32 bits is settled for each target.
    pub fn requirements(&self, entry: Option<&str>) -> Result<Requirements, EntryError> {
        let (module, entry) = (self.module(), self.entry(entry)?);
        let mut needs = Requirements::default();
        with_deep_stack(|| {
            // An entry that is too large for a device still runs on the host, so it is described as it is written.
            let optimized = optimize(module, entry, &[]);
            let (entry, helpers) =
                optimized.as_ref().map_or((entry, &module.helpers), |new| (&new.entry, &new.helpers));
            for function in helpers.iter().chain([&entry.function]) {
                let mut require = |value: Value, is_stored: bool| {
                    let of = function.type_of(value);
                    needs.fp64 |= of.scalar == ScalarType::F64;
                    needs.int64 |=
                        of.scalar == ScalarType::U64 || (of.scalar == ScalarType::I64 && (is_stored || of.is_array()));
                };
                function.body.results.iter().for_each(|&value| require(value, false));
                function.body.walk(&mut |Stmt { results, op, .. }| {
                    results.iter().for_each(|&value| require(value, false));
                    op.for_each_operand(|value| require(value, false));
                    let is_stored =
                        matches!(op, Op::Parallel(parallel) if matches!(parallel.sink, Sink::Pack { .. } | Sink::Sort));
                    op.blocks().flat_map(|block| &block.results).for_each(|&value| require(value, is_stored));
                });
            }
        });
        Ok(needs)
    }
}
