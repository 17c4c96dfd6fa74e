//! The cost model of fusion by tiles: which tile to take, and what it saves over a kernel for each stage.
//!
//! Fusing saves writing each producer's arrays to memory and reading them back. It costs computing the halos again, and
//! shorter rows. Both are estimated for one element of the last stage, in additions, and every tile of a short list is
//! tried, as in Mullapudi et al., "Automatically Scheduling Halide Image Processing Pipelines" (2016). Sizes that only
//! a call knows are taken to be typical ones.

use super::cache::{CacheGrid, fitted_axis};
use super::local::LocalLayout;
use crate::host_ir::Expr;
use crate::machine::Machine;
use crate::schedule::PipelineTiles;
use crate::schedule::grid::UNBOUND;
use crate::spec::{Pipeline, Reach, Window};

/// The additions that a device does while a byte goes to or from memory. Two x86 cores with AVX-512 and an H100 are both
/// near it.
pub(super) const MEMORY_COST: f64 = 10.0;
/// What neighbouring tiles both read of an input mostly comes from a shared cache, at this share of the cost.
const REREAD_SHARE: f64 = 0.5;
/// Storing an element in a window, with its share of the loops.
const WINDOW_ELEMENT_COST: f64 = 2.0;
/// On a CPU, each row of a window costs as much as this many more elements, for its loop and its last vector.
const CACHE_ROW_ELEMENTS: f64 = 24.0;
/// Each row of an input or a result costs as much as this many more bytes: on a CPU to start the prefetcher, and on a
/// GPU for the lines at its ends.
const CACHE_ROW_BYTES: f64 = 384.0;
const LOCAL_ROW_BYTES: f64 = 48.0;

/// The lengths that are tried along rows, and along the other axes that have a halo.
const CACHE_ROW_LENGTHS: &[u32] = &[64, 128, 256, 512, 1024, 2048];
const CACHE_LENGTHS: &[u32] = &[8, 16, 32, 64];
const LOCAL_ROW_LENGTHS: &[u32] = &[32, 64, 128];
const LOCAL_LENGTHS: &[u32] = &[4, 8, 16, 32, 64];
const LOCAL_LINE_LENGTHS: &[u32] = &[512, 1024, 2048, 4096];
/// With more axes that have halos, no tile that fits is worth its halo.
const MOST_SEARCHED_AXES: usize = 3;
/// The rows that a GPU's work-item computes together. Timed with a corner detector.
const LOCAL_UNROLL: u32 = 4;
/// A GPU's tile has between these numbers of elements for each work-item. Guesses.
const ELEMENTS_PER_ITEM: std::ops::RangeInclusive<f64> = 2.0..=16.0;

/// What an axis that is cut is taken to be long, and what any other size or offset is taken to be.
const TYPICAL_CUT_SIZE: i64 = 1 << 20;
const TYPICAL_SIZE: i64 = 64;
const TYPICAL_OFFSET: i64 = 4;

/// A schedule for a pipeline, with the model's estimates for one element.
pub(crate) struct TileChoice {
    pub tiles: PipelineTiles,
    /// The lengths of its tile at typical sizes.
    pub lengths: Vec<i64>,
    pub fused_cost: f64,
    pub unfused_cost: f64,
}

impl TileChoice {
    /// The cheapest, if any tile fits the machine.
    pub fn best(pipeline: &Pipeline, machine: &Machine<'_>) -> Option<Self> {
        let cut = pipeline.axes_to_cut();
        let model = Model { pipeline, typical: with_typical_sizes(pipeline, &cut), machine, cut };
        let choices = model
            .limits()?
            .into_iter()
            .filter_map(|limits| if machine.is_cpu { model.in_cache(limits) } else { model.in_local_memory(limits) });
        choices.min_by(|a, b| a.fused_cost.total_cmp(&b.fused_cost))
    }

    pub fn saving(&self) -> f64 {
        self.unfused_cost - self.fused_cost
    }

    pub fn reason(&self, machine: &Machine<'_>) -> String {
        let place = if machine.is_cpu { "a core's cache" } else { "local memory" };
        let percent = (100.0 * self.fused_cost / self.unfused_cost).round();
        let bytes = machine.window_bytes();
        format!(
            "with its windows in {bytes} bytes of {place}, it should take {percent}% of the time of its stages apart"
        )
    }
}

struct Model<'a> {
    pipeline: &'a Pipeline,
    /// The same with a number for each size.
    typical: Pipeline,
    machine: &'a Machine<'a>,
    cut: Vec<usize>,
}

fn number(expr: &Expr) -> f64 {
    expr.as_integer().expect("typical sizes are numbers") as f64
}

impl Model<'_> {
    /// The tiles to try. An axis that has no halo and lies outside the last two is taken an index at a time.
    fn limits(&self) -> Option<Vec<Vec<Option<u32>>>> {
        let row_axis = self.pipeline.tile().row_axis();
        let has_halo = |axis: &usize| number(&self.typical.halo(*axis)) > 0.0;
        let outer: Vec<usize> = self.cut.iter().copied().filter(|&axis| axis != row_axis).collect();
        let mut searched: Vec<usize> = outer.iter().copied().filter(has_halo).collect();
        if searched.is_empty() {
            searched.extend(outer.last());
        }
        searched.extend(self.cut.iter().find(|&&axis| axis == row_axis));
        if !(1..=MOST_SEARCHED_AXES).contains(&searched.len()) {
            return None;
        }

        let mut all = vec![Vec::new()];
        for axis in 0..self.pipeline.tile().axes.len() {
            let lengths = match (self.machine.is_cpu, axis == row_axis) {
                _ if !self.cut.contains(&axis) => &[][..],
                _ if !searched.contains(&axis) => &[1],
                (true, _) if axis == searched[0] => &[],
                (true, true) => CACHE_ROW_LENGTHS,
                (true, false) => CACHE_LENGTHS,
                (false, _) if searched.len() == 1 => LOCAL_LINE_LENGTHS,
                (false, true) => LOCAL_ROW_LENGTHS,
                (false, false) => LOCAL_LENGTHS,
            };
            let limits = if lengths.is_empty() { vec![None] } else { lengths.iter().copied().map(Some).collect() };
            all =
                all.iter().flat_map(|outer| limits.iter().map(move |&limit| [&outer[..], &[limit]].concat())).collect();
        }
        Some(all)
    }

    fn cuts_rows(&self, window: &Window) -> bool {
        self.cut.iter().any(|&axis| window.axes[window.row_axis()].follows(axis))
    }

    fn in_cache(&self, limits: Vec<Option<u32>>) -> Option<TileChoice> {
        let typical = &self.typical;
        let tile = CacheGrid::new(typical, self.machine, &limits, &vec![1; limits.len()], UNBOUND).tile;
        let overflow = number(&typical.window_bytes(&tile)) / f64::from(self.machine.window_bytes());
        // Where rows are needed whole, their real length decides what fits, and no other tile would do better.
        if overflow > 1.25 && limits.iter().flatten().any(|&limit| limit > 1) && fitted_axis(typical, &limits).is_some()
        {
            return None;
        }
        let computed = |stage: usize| {
            let window = &typical.stages[stage];
            let row = number(&window.axes[window.row_axis()].length(&tile)).max(1.0);
            elements(window, &tile) * if self.cuts_rows(window) { 1.0 + CACHE_ROW_ELEMENTS / row } else { 1.0 }
        };
        Some(self.estimate(PipelineTiles::InCache { limits, has_wide_panels: false }, &tile, computed, CACHE_ROW_BYTES))
    }

    fn in_local_memory(&self, lengths: Vec<Option<u32>>) -> Option<TileChoice> {
        // A contraction has its own use for local memory.
        if self.pipeline.stages.iter().any(|stage| stage.is_contraction || !stage.is_plain) {
            return None;
        }
        let group = self.machine.group;
        let tile_axes = self.typical.tile().axes.iter().zip(&lengths);
        let tile: Vec<Expr> = tile_axes.map(|(axis, length)| length.map_or(axis.size.clone(), Expr::from)).collect();
        if !ELEMENTS_PER_ITEM.contains(&(elements(self.typical.tile(), &tile) / f64::from(group))) {
            return None;
        }
        let mut unrolls = vec![1; lengths.len()];
        let row_axis = self.pipeline.tile().row_axis();
        if let Some(rows) = (0..row_axis).rfind(|&axis| lengths[axis].is_some_and(|length| length > 1)) {
            unrolls[rows] = LOCAL_UNROLL;
        }
        let layout = LocalLayout::new(self.pipeline, &lengths, &unrolls)?;
        if layout.local_bytes(self.pipeline)? > self.machine.window_bytes().into() || !layout.is_brief(self.pipeline) {
            return None;
        }
        // Other groups fill some of the time in which a part of this one waits at a barrier.
        let computed = |stage| layout.occupied_elements(self.pipeline, stage, group.div_ceil(2));
        Some(self.estimate(PipelineTiles::InLocalMemory { group, lengths, unrolls }, &tile, computed, LOCAL_ROW_BYTES))
    }

    /// `computed` gives the elements that a stage takes the time of, for one tile.
    fn estimate(
        &self,
        tiles: PipelineTiles,
        tile: &[Expr],
        computed: impl Fn(usize) -> f64,
        row_bytes: f64,
    ) -> TileChoice {
        let typical = &self.typical;
        let (mut fused, mut unfused) = (0.0, 0.0);
        for (stage, window) in typical.stages.iter().enumerate() {
            let work = f64::from(window.work) + WINDOW_ELEMENT_COST;
            fused += work * computed(stage);
            unfused += work * own_share(window, tile);
        }
        let is_result = |window: &Window| typical.tile().arrays.iter().any(|it| it.value == window.arrays[0].value);
        for window in typical.producers() {
            let passes = if is_result(window) { 1.0 } else { 2.0 };
            unfused += passes * MEMORY_COST * number(&window.element_bytes()) * own_share(window, tile);
        }
        let moves_with_tile = |input: &&Window| self.cut.iter().all(|&axis| input.follows(axis));
        for window in typical.inputs.iter().filter(moves_with_tile).chain([typical.tile()]) {
            let bytes = number(&window.element_bytes());
            let (own, touched) = (own_share(window, tile), elements(window, tile));
            let row: f64 = window.axes[window.row_axis()..].iter().map(|axis| number(&axis.length(tile))).product();
            let rows = if self.cuts_rows(window) { touched / row.max(1.0) } else { 0.0 };
            unfused += MEMORY_COST * bytes * own;
            fused += MEMORY_COST * (bytes * (own + REREAD_SHARE * (touched - own).max(0.0)) + rows * row_bytes);
        }
        let results = elements(typical.tile(), tile).max(1.0);
        let lengths = tile.iter().map(|length| number(length) as i64).collect();
        TileChoice { tiles, lengths, fused_cost: fused / results, unfused_cost: unfused / results }
    }
}

/// The elements of a window.
fn elements(window: &Window, tile: &[Expr]) -> f64 {
    window.axes.iter().map(|axis| number(&axis.length(tile))).product()
}

/// The elements of a whole array that fall to one tile.
fn own_share(window: &Window, tile: &[Expr]) -> f64 {
    let mut elements = 1.0;
    for axis in &window.axes {
        let size = number(&axis.size);
        let share = |reach: &Reach| number(&tile[reach.axis]) * reach.scale as f64 / reach.divisor as f64;
        elements *= axis.reach.as_ref().map_or(size, |reach| share(reach).min(size));
    }
    elements
}

fn with_typical_sizes(pipeline: &Pipeline, cut: &[usize]) -> Pipeline {
    let or = |size: &Expr, typical: i64| Expr::from(size.as_integer().unwrap_or(typical));
    let mut typical = pipeline.clone();
    for window in typical.stages.iter_mut().chain(&mut typical.inputs) {
        for axis in &mut window.axes {
            let is_cut = cut.iter().any(|&tile_axis| axis.follows(tile_axis));
            // A long axis is cut alike whether or not its size is fixed.
            let is_long = axis.size.as_integer().is_none_or(|size| size > TYPICAL_SIZE);
            axis.size = if is_cut && is_long { TYPICAL_CUT_SIZE.into() } else { or(&axis.size, TYPICAL_SIZE) };
            if let Some(reach) = &mut axis.reach {
                reach.least = typical_offset(&reach.least);
                reach.greatest = typical_offset(&reach.greatest);
            }
        }
        for size in window.arrays.iter_mut().flat_map(|array| &mut array.element_shape) {
            *size = or(size, TYPICAL_SIZE);
        }
    }
    typical
}

/// An offset is a sum of multiples of the host's scalars.
fn typical_offset(offset: &Expr) -> Expr {
    match offset {
        Expr::Const(_) => offset.clone(),
        Expr::Sum(terms) => Expr::sum(terms.iter().map(typical_offset)),
        Expr::Product(factors) => Expr::product(factors.iter().map(typical_offset)),
        _ => TYPICAL_OFFSET.into(),
    }
}
