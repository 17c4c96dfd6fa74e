//! What a device's grid hands to an algorithm: some elements of the axes, and the lanes that share them.

use std::rc::Rc;

use super::body::{Context, Emitter};
use super::ranges::{RangeMapping, StagedReduction};
use super::values::Unrolled;
use crate::kernel::Reg;

/// The elements that a work-item has in flight together.
pub(crate) struct Tile<'k> {
    pub context: Context<'k>,
    /// Along each axis.
    pub indices: Vec<Unrolled<'k>>,
    /// The instances that are elements, if not all. The others repeat an element, and must not store it again.
    pub guard: Option<Unrolled<'k>>,
    /// Which of the grid's parts this is. Each part covers all the axes.
    pub part: Reg<'k>,
    /// How the ranges in the body are spread.
    pub mapping: Rc<dyn RangeMapping<'k> + 'k>,
    /// Set where the reused loads of the body's one reduction are staged.
    pub staging: Option<Rc<dyn StagedReduction<'k> + 'k>>,
}

/// Emits the work of one tile. A grid may call it several times, for the interior and for the edges.
pub(crate) type EmitTile<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, Tile<'k>);
