//! The sizes at which a chain is better run by tiles. The model of its cost knows only typical ones.

use crate::Prim;
use crate::host_ir::Expr;
use crate::machine::Machine;
use crate::schedule::{PipelineTiles, TileChoice, fitted_axis};
use crate::spec::{Pipeline, Window};

/// Temporaries of this size are worth avoiding even at some cost in time.
const HUGE_BYTES: i64 = 1 << 29;
/// A larger cache is shared by so many cores that it is no faster than memory. A guess.
const MOST_SHARED_CACHE_BYTES: u64 = 32 << 20;
/// A CPU's stages run as they do on long rows, and shorter ones than this are better collapsed. It is two vectors.
const LEAST_ROW: u32 = 32;
/// A halo that only a call knows may be this wide. A guess.
const WIDEST_HALO: u32 = 32;
/// What all tiles along an axis read alike must be no larger than the windows of so many of its indices.
const ROWS_THAT_PAY_FOR_REREADING: u32 = 128;
/// The tiles that each core must have.
const LEAST_TILES_PER_CORE: u32 = 2;
/// A CPU's tile is taken to need this many indices of its fitted axis, and more for a contraction.
const LEAST_FITTED_LENGTH: i64 = 8;
const LEAST_CONTRACTED_LENGTH: i64 = 24;

pub(super) fn all_of(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    let mut open: Vec<Expr> = Vec::new();
    for condition in conditions {
        match condition.as_integer() {
            Some(0) => return condition,
            None if !open.contains(&condition) => open.push(condition),
            _ => {}
        }
    }
    open.into_iter().reduce(|all, condition| all.binary(Prim::And, condition)).unwrap_or(Expr::Const(true.into()))
}

/// The condition for a chain that is `steps` iterations of a loop, or 1.
pub(super) fn is_worthwhile(pipeline: &Pipeline, choice: &TileChoice, machine: &Machine<'_>, steps: usize) -> Expr {
    let mut conditions = Vec::new();
    for reach in pipeline.stages.iter().flat_map(|stage| &stage.axes).flat_map(|axis| &axis.reach) {
        if reach.halo().as_integer().is_none() {
            conditions.push(reach.halo().lt(WIDEST_HALO + 1));
        }
    }
    conditions.extend(pipeline.offsets().map(|scalar| scalar.ge(0u32)));

    let mut least_tile = choice.lengths.clone();
    match &choice.tiles {
        PipelineTiles::InCache { limits, .. } => {
            let fitted = fitted_axis(pipeline, limits);
            if let Some(axis) = fitted {
                let has_contraction = pipeline.stages.iter().any(|stage| stage.is_contraction);
                least_tile[axis] = if has_contraction { LEAST_CONTRACTED_LENGTH } else { LEAST_FITTED_LENGTH };
            }
            conditions.push(pays_in_cache(pipeline, machine, fitted, steps));
        }
        _ => {
            let cut = pipeline.axes_to_cut();
            conditions.extend(cut.iter().map(|&axis| pipeline.tile().axes[axis].size.ge(least_tile[axis])));
        }
    }
    let tiles =
        pipeline.axes_to_cut().into_iter().map(|axis| pipeline.tile().axes[axis].size.div_ceil(least_tile[axis]));
    conditions.push(Expr::product(tiles).ge(machine.cores * LEAST_TILES_PER_CORE));
    all_of(conditions)
}

fn pays_in_cache(pipeline: &Pipeline, machine: &Machine<'_>, fitted: Option<usize>, steps: usize) -> Expr {
    let bytes = pipeline.temporary_bytes();
    // With less, the temporaries stay in the cores' own caches anyway.
    let mut least_bytes = 2 * i64::from(machine.window_bytes()) * i64::from(machine.cores);
    // A box has so much more halo than a rectangle that it beats only memory, and not the cache that the cores share.
    let halos = pipeline.axes_to_cut().into_iter().filter(|&axis| pipeline.halo(axis).as_integer() != Some(0)).count();
    if halos > 2 {
        least_bytes = least_bytes.max((machine.target.cache_bytes() / 2).min(MOST_SHARED_CACHE_BYTES) as i64);
    }
    let mut conditions = vec![bytes.ge(least_bytes * (steps as i64 - 1).max(1))];
    conditions.extend(pipeline.stages.iter().map(|stage| stage.axes[stage.row_axis()].size.ge(LEAST_ROW)));
    if let Some(axis) = fitted {
        let mut tile: Vec<Expr> = pipeline.tile().axes.iter().map(|axis| axis.size.clone()).collect();
        for cut in pipeline.axes_to_cut().into_iter().filter(|&cut| cut <= axis) {
            tile[cut] = if cut == axis { ROWS_THAT_PAY_FOR_REREADING.into() } else { 1u32.into() };
        }
        let bytes_of = |window: &Window| {
            Expr::product(window.axes.iter().map(|axis| axis.length(&tile))).times(window.element_bytes())
        };
        if pipeline.stages.iter().any(|stage| stage.is_contraction) {
            let reread = Expr::sum(pipeline.inputs.iter().filter(|input| !input.follows(axis)).map(bytes_of));
            conditions.push(Expr::sum(pipeline.producers().iter().map(bytes_of)).ge(reread));
        }
    }
    match (all_of(conditions), bytes.ge(HUGE_BYTES)) {
        (pays, _) if steps > 1 => pays,
        (pays, is_huge) => pays.binary(Prim::Or, is_huge),
    }
}
