//! Pipelines: several maps that one kernel runs a tile at a time.
//!
//! The axes of the last stage are cut into *tiles*. For each tile, every earlier stage computes just the *window* of its
//! arrays that the later ones read, so none of those arrays exists whole. The windows of neighbouring tiles overlap by
//! a *halo*, which both compute. This is overlapped tiling, as with `compute_at` in Halide (Ragan-Kelley et al., PLDI
//! 2013). For the tile `y0..y1` of
//!
//! ```text
//! let a = map y in 0..h { … };
//! let b = map y in 0..h - 2 { a[y] + a[y + 2] };
//! map y in 0..2 * (h - 2) { b[y / 2] }
//! ```
//!
//! the window of `b` is `y0 / 2..=(y1 - 1) / 2`, and that of `a` is two longer.

use std::ops::Range;

use crate::ScalarType;
use crate::host_ir::{Expr, ScalarId};
use crate::ir::Value;

/// An axis of at most this constant length, such as a pixel's channels, is never cut if it comes last.
const SHORT_AXIS: i64 = 4;

#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    /// One for each stage, producers first. That of the last stage is the tile itself.
    pub stages: Vec<Window>,
    /// What a tile reads of each other array. These only guide choices, and their sizes may be guesses.
    pub inputs: Vec<Window>,
    /// In the order of their stages, which no two share.
    pub loops: Vec<SharedLoop>,
    /// The windows hold only while each of these is in `0..LARGEST_OFFSET`.
    pub naturals: Vec<Expr>,
}

/// The part of a stage's arrays that one tile needs.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub axes: Vec<WindowAxis>,
    pub arrays: Vec<WindowArray>,
    /// Where the short axis stands that its body [picks](crate::ir::Parallel::picks) along, if it does. That is not one
    /// of `axes`, but the shape of each element.
    pub picked_axis: Option<usize>,
    /// The last stage that reads it.
    pub last_reader: usize,
    /// The likely time of one element, in additions.
    pub work: u32,
    /// Whether its body has only loops of constant lengths, and no arrays of its own.
    pub is_plain: bool,
    /// Whether its body is like a matrix product's, which is fast only on many whole rows at once.
    pub is_contraction: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct WindowAxis {
    pub size: Expr,
    /// With none, every tile needs all of the axis.
    pub reach: Option<Reach>,
    /// For an input of which every tile reads the same constant indices, the first. `size` is then their number.
    pub first: Option<i64>,
}

#[derive(Clone, Debug)]
pub(crate) struct WindowArray {
    pub value: Value,
    pub scalar: ScalarType,
    /// The sizes of what one element of the stage gives. A scalar has none.
    pub element_shape: Vec<Expr>,
}

/// How the indices `i` that are needed along an axis follow the index `t` of one of the tile's axes:
///
/// ```text
/// scale * t + least <= divisor * i <= scale * t + greatest
/// ```
#[derive(Clone, Debug)]
pub(crate) struct Reach {
    pub axis: usize,
    pub scale: i64,
    pub divisor: i64,
    pub least: Expr,
    pub greatest: Expr,
}

/// Successive stages that take the indices of some axes one at a time, together. The window of each but the last then
/// has a single index of those axes.
#[derive(Clone, Debug)]
pub(crate) struct SharedLoop {
    pub stages: Range<usize>,
    pub axes: Vec<usize>,
}

/// Memory that holds one window at a time.
#[derive(Clone, Debug)]
pub(crate) struct WindowBuffer {
    pub scalar: ScalarType,
    /// The stage of each array that it holds in turn, and the array's position among that stage's.
    pub tenants: Vec<(usize, usize)>,
}

impl Reach {
    /// The most indices that a tile of this length needs.
    pub fn length(&self, tile: &Expr) -> Expr {
        tile.times(self.scale).plus(self.spread()).plus(self.divisor - self.scale).div(self.divisor)
    }

    /// About how many indices of the tile's axis the windows of neighbouring tiles have in common.
    pub fn halo(&self) -> Expr {
        self.spread().plus(1 - self.scale).max(0u32).div(self.scale)
    }

    /// Whether it is known to skip no index.
    pub fn is_dense(&self) -> bool {
        self.scale == 1 || self.spread().as_integer().is_some_and(|spread| spread + 1 >= self.scale)
    }

    fn spread(&self) -> Expr {
        self.greatest.plus(self.least.times(-1i64))
    }

    /// Whether it holds the tile's own indices, whatever they are.
    fn holds_tile(&self) -> bool {
        let (least, greatest) = (self.least.as_integer(), self.greatest.as_integer());
        (self.scale, self.divisor) == (1, 1) && least.is_some_and(|it| it <= 0) && greatest.is_some_and(|it| it >= 0)
    }
}

impl WindowAxis {
    pub fn follows(&self, tile_axis: usize) -> bool {
        self.reach.as_ref().is_some_and(|reach| reach.axis == tile_axis)
    }

    /// The most indices that a tile with these lengths needs.
    pub fn length(&self, tile: &[Expr]) -> Expr {
        match &self.reach {
            Some(reach) => reach.length(&tile[reach.axis]).min(&self.size),
            None => self.size.clone(),
        }
    }

    pub fn is_short(&self) -> bool {
        self.size.as_integer().is_some_and(|size| size <= SHORT_AXIS)
    }
}

impl Window {
    pub fn follows(&self, tile_axis: usize) -> bool {
        self.axes.iter().any(|axis| axis.follows(tile_axis))
    }

    /// The axis along which rows lie: the last one that is not short.
    pub fn row_axis(&self) -> usize {
        self.axes.iter().rposition(|axis| !axis.is_short()).unwrap_or(0)
    }

    /// One list for the axes of one of its arrays, from one for its own axes and one for those of an element.
    pub fn in_array_order<T>(&self, mut of_axes: Vec<T>, of_element: Vec<T>) -> Vec<T> {
        let position = self.picked_axis.unwrap_or(self.axes.len());
        of_axes.splice(position..position, of_element);
        of_axes
    }

    /// The size of what one element gives.
    pub fn element_bytes(&self) -> Expr {
        let bytes = |array: &WindowArray| Expr::product(&array.element_shape).times(array.scalar.bytes() as i64);
        Expr::sum(self.arrays.iter().map(bytes))
    }

    /// The size of its arrays, were they whole.
    pub fn whole_bytes(&self) -> Expr {
        Expr::product(self.axes.iter().map(|axis| &axis.size)).times(self.element_bytes())
    }
}

impl Pipeline {
    /// No sum of a few indices below this wraps.
    pub const LARGEST_OFFSET: i64 = 1 << 40;

    /// The window of the last stage.
    pub fn tile(&self) -> &Window {
        self.stages.last().expect("a pipeline has a stage")
    }

    /// The stages whose arrays are only ever windows.
    pub fn producers(&self) -> &[Window] {
        &self.stages[..self.stages.len() - 1]
    }

    /// The size of the producers' arrays, were they whole.
    pub fn temporary_bytes(&self) -> Expr {
        Expr::sum(self.producers().iter().map(Window::whole_bytes))
    }

    /// Those of its naturals that are not the sizes of stages, and so may be anything.
    pub fn offsets(&self) -> impl Iterator<Item = &Expr> {
        let is_size = |scalar: &Expr| self.stages.iter().flat_map(|stage| &stage.axes).any(|axis| axis.size == *scalar);
        self.naturals.iter().filter(move |scalar| !is_size(scalar))
    }

    /// The variables that the windows' sizes and offsets follow from.
    pub fn scalars(&self) -> Vec<ScalarId> {
        let mut pending: Vec<&Expr> = self.naturals.iter().collect();
        for axis in self.stages.iter().chain(&self.inputs).flat_map(|window| &window.axes) {
            pending.extend(axis.reach.iter().flat_map(|reach| [&reach.least, &reach.greatest]).chain([&axis.size]));
        }
        pending.extend(self.stages.iter().flat_map(|stage| &stage.arrays).flat_map(|array| &array.element_shape));
        let mut scalars = Vec::new();
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::Scalar(id) => scalars.push(*id),
                Expr::Sum(parts) | Expr::Product(parts) | Expr::Prim(_, parts) => pending.extend(parts),
                Expr::Const(_) | Expr::Offset(_) => {}
            }
        }
        scalars
    }

    /// The axes of the tile that are worth cutting. Along any other, some stage would do all of its work for each tile.
    pub fn axes_to_cut(&self) -> Vec<usize> {
        let keeps_pace = |stage: &Window, axis: usize| {
            let has_short_rows = stage.is_contraction && stage.axes.last().is_some_and(|last| last.follows(axis));
            stage.follows(axis) && !has_short_rows
        };
        (0..=self.tile().row_axis()).filter(|&axis| self.stages.iter().all(|stage| keeps_pace(stage, axis))).collect()
    }

    /// The widest halo of any stage along an axis of the tile.
    pub fn halo(&self, tile_axis: usize) -> Expr {
        let axes = self.stages.iter().flat_map(|stage| &stage.axes).filter(|axis| axis.follows(tile_axis));
        let halos = axes.flat_map(|axis| &axis.reach).map(Reach::halo).filter(|halo| halo.as_integer() != Some(0));
        halos.reduce(|widest, halo| if widest == halo { widest } else { widest.max(halo) }).unwrap_or(0u32.into())
    }

    /// Whether every tile needs all of an axis of some stage, given which of the tile's axes are cut.
    pub fn needs_whole(&self, axis: &WindowAxis, is_cut: impl Fn(usize) -> bool) -> bool {
        axis.reach.as_ref().is_none_or(|reach| {
            !is_cut(reach.axis) && reach.holds_tile() && self.tile().axes[reach.axis].size == axis.size
        })
    }

    /// Whether an axis of some stage is just one of the tile's.
    pub fn is_tile(&self, axis: &WindowAxis) -> bool {
        let has_no_halo = |reach: &Reach| reach.least == reach.greatest;
        axis.reach.as_ref().is_some_and(has_no_halo) && self.needs_whole(axis, |_| false)
    }

    /// The loop that a stage stands in, if any.
    pub fn loop_of(&self, stage: usize) -> Option<&SharedLoop> {
        self.loops.iter().find(|shared| shared.stages.contains(&stage))
    }

    /// Whether a stage's window has only the present index of an axis that is looped over.
    pub fn holds_one_index(&self, stage: usize, axis: usize) -> bool {
        self.loop_of(stage).is_some_and(|shared| stage + 1 < shared.stages.end && shared.axes.contains(&axis))
    }

    /// The most indices that a stage's window holds along each axis, for a tile with these lengths.
    pub fn window_lengths(&self, stage: usize, tile: &[Expr]) -> Vec<Expr> {
        let length = |(at, axis): (usize, &WindowAxis)| {
            if self.holds_one_index(stage, at) { 1u32.into() } else { axis.length(tile) }
        };
        self.stages[stage].axes.iter().enumerate().map(length).collect()
    }

    /// Gives each producer's arrays memory. One that no later stage reads makes way for another of its type.
    pub fn buffers(&self) -> Vec<WindowBuffer> {
        let mut buffers: Vec<WindowBuffer> = Vec::new();
        for (stage, window) in self.producers().iter().enumerate() {
            for (position, array) in window.arrays.iter().enumerate() {
                let is_free = |buffer: &&mut WindowBuffer| {
                    buffer.scalar == array.scalar
                        && buffer
                            .tenants
                            .iter()
                            .all(|&(tenant, _)| self.lifetime(tenant).end <= self.lifetime(stage).start)
                };
                match buffers.iter_mut().find(is_free) {
                    Some(buffer) => buffer.tenants.push((stage, position)),
                    None => buffers.push(WindowBuffer { scalar: array.scalar, tenants: vec![(stage, position)] }),
                }
            }
        }
        buffers
    }

    /// The stages during which a window must be kept. One that enters or leaves a loop is kept throughout it.
    fn lifetime(&self, stage: usize) -> Range<usize> {
        let last_reader = self.stages[stage].last_reader;
        let mut lifetime = stage..last_reader + 1;
        for shared in &self.loops {
            match (shared.stages.contains(&stage), shared.stages.contains(&last_reader)) {
                (true, false) => lifetime.start = shared.stages.start,
                (false, true) => lifetime.end = shared.stages.end,
                _ => {}
            }
        }
        lifetime
    }

    /// The scalars that a buffer must hold, given the lengths of each producer's window.
    pub fn buffer_len(&self, buffer: &WindowBuffer, lengths: &[Vec<Expr>]) -> Expr {
        let len = |&(stage, position): &(usize, usize)| {
            Expr::product(lengths[stage].iter().chain(&self.stages[stage].arrays[position].element_shape))
        };
        buffer.tenants.iter().map(len).reduce(|longest, len| longest.max(len)).expect("a buffer has a tenant")
    }

    /// The memory that the windows of a tile with these lengths take.
    pub fn window_bytes(&self, tile: &[Expr]) -> Expr {
        let lengths: Vec<_> = (0..self.producers().len()).map(|stage| self.window_lengths(stage, tile)).collect();
        let bytes = |buffer: &WindowBuffer| self.buffer_len(buffer, &lengths).times(buffer.scalar.bytes() as i64);
        Expr::sum(self.buffers().iter().map(bytes))
    }
}
