//! Makes the records that are to be sorted, out of the body's results.

use super::columns::Records;
use super::walk::{Elements, Walk};
use crate::lower::body::Emitter;
use crate::lower::values::Unrolled;
use crate::lower::variant::VariantBuilder;
use crate::schedule::{KeyedGrid, Traversal};

/// Says what a record is: for a `sort` a key and what travels with it, and for a `hist` a bin and an operand.
pub(crate) trait Producer {
    /// Whether some columns are not in memory yet, or the body must run for its checks.
    fn is_needed(&self) -> bool;

    /// Opens the columns that are not in memory yet.
    fn open<'k>(&self, emitter: &Emitter<'k>) -> Records<'k>;

    /// Stores some elements' members in those columns, and gives the bits of their keys.
    fn produce<'k>(&self, emitter: &Emitter<'k>, to: &Records<'k>, elements: &Elements<'k>) -> Unrolled<'k>;
}

/// Adds a kernel that only makes the records, if one is needed.
pub(crate) fn make_records(variant: &VariantBuilder<'_>, traversal: Traversal, producer: &impl Producer) {
    if !producer.is_needed() {
        return;
    }
    let grid = KeyedGrid::for_making_keys(&variant.problem(), traversal, &|value| variant.bind(value));
    Walk { traversal, grid: &grid }.dispatch(variant, |emitter, share| {
        let to = producer.open(emitter);
        share.for_each(emitter, &mut |emitter, elements| {
            producer.produce(emitter, &to, elements);
        });
    });
}
