//! Lowers `hist`. No algorithm takes a lock, so none can deadlock where work-items run in lockstep.
//!
//! | Algorithm | Where the bins are | File |
//! |---|---|---|
//! | Private | Each work-item has tables in global memory, which a second kernel merges. | `private` |
//! | Registers | The same, with a CPU's vector of totals for each of a few bins in front of the table. | `registers` |
//! | Local | Each group has tables in local memory, which a second kernel merges. | `local` |
//! | Cached | One table in global memory, with the frequent bins in each group's local memory. | `cached` |
//! | Sorted | Nowhere until the end: the elements are sorted by bin, and each run is combined. | `sorted` |
//!
//! Private and local tables are the subhistograms of Henriksen, Hellfritzsch, Sadayappan and Oancea, "Compiling Generalized
//! Histograms for GPU" (SC 2020), which also describes how an operator is mapped to atomics, as `atomic` does.
//!
//! A CPU fills a large private table through a `queue`, and `totals` says how its bins lie in memory.
//!
//! A long float sum in one bin is kept as accurate as that of a `reduce`, by blocked summation. A bin with one writer
//! counts its operands (`blocked`), and one with many is emptied at random (`lottery`).

mod atomic;
mod blocked;
mod cached;
mod elements;
mod local;
mod lottery;
mod operator;
mod parts;
mod private;
mod queue;
mod registers;
mod replicas;
mod sorted;
mod totals;

use crate::lower::variant::VariantBuilder;
use crate::schedule::{Hist, HistAlgorithm};

pub(crate) fn lower(variant: &VariantBuilder<'_>, schedule: &Hist) {
    let traversal = schedule.traversal;
    match schedule.algorithm {
        HistAlgorithm::Private { replicas } => private::lower(variant, traversal, replicas, None),
        HistAlgorithm::Registers { slots } => private::lower(variant, traversal, 1, Some(slots)),
        HistAlgorithm::Local { replicas, slots } => local::lower(variant, traversal, replicas, slots),
        HistAlgorithm::Cached { slots } => cached::lower(variant, traversal, slots),
        HistAlgorithm::Sorted(radix) => sorted::lower(variant, traversal, radix),
    }
}
