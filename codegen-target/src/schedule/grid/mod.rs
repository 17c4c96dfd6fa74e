//! How many groups a schedule launches and what each covers, as expressions that the host computes.
//!
//! Guards and lowering both read these, so a guard speaks of just the sizes that the code will have.

mod hist;
mod keyed;
mod scan;
mod scratch;
mod sort;
mod tiles;

pub(crate) use hist::{AMPLE_REPLICAS, LocalTables, PrivateTables, UPPER_TABLES, cached_hist_grid};
pub(crate) use keyed::KeyedGrid;
pub(crate) use scan::{BATCH_NUMBER_BITS, LOOK_BACK_LEVELS, LookBackTree, MailboxLayout, RelayBlocks, ScanParts};
pub(crate) use scratch::SCRATCH_ELEMENTS;
pub(crate) use sort::{BucketGrid, MOST_BUCKETS, RadixGrid};
pub(crate) use tiles::{SimdGrid, SimtGrid};

use crate::host_ir::Expr;

/// Names a value that is used several times, so that the host computes it once. A guard, which has no variables of its
/// own, passes [`UNBOUND`].
pub(crate) type Bind<'a> = &'a dyn Fn(Expr) -> Expr;

/// Repeats each value where it is used.
pub(super) const UNBOUND: Bind<'static> = &|value| value;

/// What a sink other than a store is taken to spend on an element, in steps. A guess.
pub(crate) const SINK_STEPS: u32 = 16;
