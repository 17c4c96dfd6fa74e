//! The two kinds of tiled schedule, behind one interface.

use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::body::Emitter;
use crate::lower::tile::EmitTile;
use crate::lower::variant::VariantBuilder;
use crate::lower::{simd, simt};
use crate::schedule::{LaneOrder, Nesting, SimdGrid, SimdInner, SimdTiles, SimtGrid, SimtInner, SimtTiles};

#[derive(Clone, Copy)]
pub(crate) enum Tiling<'a> {
    Simd(&'a SimdTiles),
    Simt(&'a SimtTiles),
}

/// The groups of one kernel. They cover the axes once for each part.
pub(crate) enum Grid<'a> {
    Simd(&'a SimdTiles, SimdGrid),
    Simt(&'a SimtTiles, SimtGrid),
}

impl<'a> Tiling<'a> {
    /// With no number of `parts`, the schedule chooses one.
    pub fn grid(self, variant: &VariantBuilder<'_>, parts: Option<&Expr>) -> Grid<'a> {
        let problem = &variant.problem();
        let bind = &|value| variant.bind(value);
        match self {
            Self::Simd(tiles) => Grid::Simd(tiles, SimdGrid::new(problem, tiles, parts, bind)),
            Self::Simt(tiles) => Grid::Simt(tiles, SimtGrid::new(problem, tiles, parts, bind)),
        }
    }

    /// The inner operations that it spreads, unless all are plain loops.
    pub(super) fn nesting(self) -> Option<Nesting> {
        match self {
            Self::Simd(tiles) => tiles.inner.nesting(),
            Self::Simt(tiles) => (tiles.inner != SimtInner::Loops).then_some(Nesting::Outermost),
        }
    }

    /// Whether it takes one element at a time, with vectors along its ranges whose lanes can keep totals.
    pub(super) fn has_open_totals(self) -> bool {
        let Self::Simd(tiles) = self else { return false };
        tiles.tile() == 1 && matches!(tiles.inner, SimdInner::Vectors { factors, .. } if factors.vector > 1)
    }

    pub(super) fn is_split(self) -> bool {
        match self {
            Self::Simd(tiles) => tiles.inner.is_split(),
            Self::Simt(tiles) => tiles.inner.is_split(),
        }
    }

    pub fn most_steps(self) -> Option<u32> {
        match self {
            Self::Simd(tiles) => tiles.inner.most_steps(),
            Self::Simt(tiles) => tiles.inner.most_steps(),
        }
    }

    /// The work-items that share an inner range.
    pub fn inner_lanes(self) -> u32 {
        match self {
            Self::Simd(_) => 1,
            Self::Simt(tiles) => tiles.inner.factors().lanes,
        }
    }

    /// Whether neighbouring lanes have neighbouring elements of the axes, rather than of an inner range.
    pub(super) fn has_lanes_along_axes(self) -> bool {
        match self {
            Self::Simd(tiles) => tiles.vector_axis().is_some(),
            Self::Simt(tiles) => tiles.inner.order() == LaneOrder::AxesFirst || tiles.inner.is_staged(),
        }
    }

    pub(super) fn uses_images(self) -> bool {
        matches!(self, Self::Simt(tiles) if tiles.images)
    }
}

impl Grid<'_> {
    pub fn parts(&self) -> &Expr {
        match self {
            Self::Simd(_, grid) => &grid.parts,
            Self::Simt(_, grid) => &grid.parts,
        }
    }

    pub fn groups(&self) -> &Expr {
        match self {
            Self::Simd(_, grid) => &grid.groups,
            Self::Simt(_, grid) => &grid.groups,
        }
    }

    pub(super) fn for_each_tile<'k>(&self, emitter: &mut Emitter<'k>, group: Reg<'k>, emit_tile: EmitTile<'_, 'k>) {
        match self {
            Self::Simd(tiles, grid) => simd::for_each_tile(emitter, tiles, grid, group, emit_tile),
            Self::Simt(tiles, grid) => simt::for_each_tile(emitter, tiles, grid, group, emit_tile),
        }
    }
}
