//! A stable radix sort for groups of work-items, from the least significant digit up.
//!
//! Each pass moves all the records by one digit, a tile at a time:
//!
//! ```c
//! rank each key of the tile among those with its digit      // rank.rs
//! put the keys into local memory in their new order         // tile.rs
//! find where the tile's run of each digit starts in the whole
//! store the runs, and then move each other column the same way
//! ```
//!
//! The two algorithms differ in the third step. In `onesweep` a tile looks back at those before it. Where groups must
//! not wait for each other, `counted` has further kernels count the digits before each pass.

mod counted;
mod onesweep;
mod plan;
mod rank;
mod tile;

pub(crate) use plan::RadixPlan;

use self::counted::Offsets;
use self::onesweep::Onesweep;
use super::columns::{Columns, Rotation};
use super::producer::{Producer, make_records};

/// Makes the records in `source`, and moves them to each of `places` in turn. Gives the one where they end.
pub(crate) fn radix_sort(
    plan: &RadixPlan<'_>,
    producer: &impl Producer,
    source: &Columns,
    places: [&Columns; 2],
) -> Columns {
    let variant = plan.variant;
    let rotation = Rotation::new(variant, source, places);
    if plan.schedule.looks_back {
        let onesweep = Onesweep::new(plan);
        onesweep.make_records_and_count(producer);
        variant.count_up(&plan.passes, |pass| {
            onesweep.sweep(pass, &rotation);
            rotation.advance(variant);
        });
    } else {
        make_records(variant, plan.traversal, producer);
        let offsets = Offsets::new(plan);
        variant.count_up(&plan.passes, |pass| {
            offsets.count(pass, &rotation.from);
            offsets.scan();
            offsets.move_parts(pass, &rotation);
            rotation.advance(variant);
        });
    }
    rotation.from
}
