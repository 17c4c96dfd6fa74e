//! Maps over rows whose work-items carry something from one step to the next, and so have no use for a grid of tiles.
//!
//! | File | What is carried |
//! |---|---|
//! | `totals` | The running totals of columns, through a block of rows. |
//! | `local` | A row in a group's local memory, through the maps and loops of its body. |

mod local;
mod totals;

use std::rc::Rc;

pub(crate) use local::lower as lower_in_local_memory;
pub(crate) use totals::lower as lower_with_totals;

use super::tiles::Tiling;
use crate::lower::body::Emitter;
use crate::lower::collectives::CooperatingLanes;
use crate::lower::ranges::{InnerRanges, RangeMapping};
use crate::lower::simd::VectorSteps;
use crate::lower::simt::LaneSteps;

/// The work-items that share a row. They lie side by side in their group.
fn lanes_of_row<'k>(emitter: &Emitter<'k>, tiling: Tiling<'_>) -> CooperatingLanes<'k> {
    let builder = emitter.builder;
    let count = tiling.inner_lanes();
    let own = match count {
        1 => builder.index(0),
        _ if count == emitter.variant.conventions.group => builder.local_id(),
        _ => builder.local_id().div_rem(count).1,
    };
    CooperatingLanes { count, stride: 1, own }
}

/// Spreads the operations along a row over its lanes.
fn ranges_of_row<'k>(emitter: &Emitter<'k>, tiling: Tiling<'_>) -> Rc<InnerRanges<'k>> {
    let mapping: Rc<dyn RangeMapping<'k> + 'k> = match tiling {
        Tiling::Simd(tiles) => Rc::new(VectorSteps::new(emitter.builder, tiles.inner.factors())),
        Tiling::Simt(tiles) => Rc::new(LaneSteps::of_inner_ranges(lanes_of_row(emitter, tiling), tiles.inner)),
    };
    let scheduled = emitter.variant.structure.inner.iter().collect();
    Rc::new(InnerRanges {
        scheduled,
        nests: Vec::new(),
        mapping,
        staging: None,
        most_steps: tiling.most_steps(),
        split: None,
    })
}
