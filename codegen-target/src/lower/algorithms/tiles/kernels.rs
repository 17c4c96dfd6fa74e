//! What all the kernels of a tiled variant do to get from a group's number to a body that can be emitted.

use std::rc::Rc;

use super::{Grid, Tiling};
use crate::analysis::Inner;
use crate::host_ir::{ArrayId, Expr};
use crate::ir::Value;
use crate::kernel::Reg;
use crate::lower::body::{Context, Distribution, Emitter};
use crate::lower::ranges::partials::Layout;
use crate::lower::ranges::{InnerRanges, PartialResults, Split, find_nests};
use crate::lower::tile::Tile;
use crate::lower::values::{Region, Unrolled};
use crate::lower::variant::VariantBuilder;
use crate::schedule::Nesting;
use crate::spec::{DeviceArray, Location, StageAxis};

/// The kernels of one variant, as they are added.
pub(crate) struct TiledKernels<'a> {
    pub(super) variant: &'a VariantBuilder<'a>,
    pub(super) tiling: Tiling<'a>,
    images: Vec<Image>,
    pub(super) layout: Layout,
    /// For each split operation so far, the partial results of each of its members.
    pub(super) finished: Vec<Vec<DeviceArray>>,
}

/// The copy of a sampled array.
struct Image {
    array: Value,
    rank: usize,
    id: ArrayId,
}

/// The tiles of one group.
pub(crate) struct Tiles<'a, 'k> {
    kernels: &'a TiledKernels<'a>,
    grid: &'a Grid<'a>,
    group: Reg<'k>,
    finished: Vec<(&'k Inner<'k>, Vec<Region<'k>>)>,
}

/// The elements of a tile, whose indices are bound.
pub(crate) struct Elements<'k> {
    pub context: Context<'k>,
    /// The row-major number of each.
    pub position: Unrolled<'k>,
    /// The lengths of the outputs' memory along each axis.
    pub pitches: Vec<Reg<'k>>,
    /// The instances that are elements, if not all.
    pub guard: Option<Unrolled<'k>>,
    /// Which of the grid's parts the tile belongs to.
    pub part: Reg<'k>,
    pub(super) ranges: Rc<InnerRanges<'k>>,
}

/// The operations whose parts a kernel of their own combines, if the schedule splits ranges.
pub(super) fn split_operations<'a>(variant: &VariantBuilder<'a>) -> impl Iterator<Item = &'a Inner<'a>> + use<'a> {
    variant.structure.mapped(false).filter(|inner| inner.is_reduce() || inner.is_scan())
}

pub(super) fn open_partial_results<'k>(
    emitter: &Emitter<'k>,
    inner: &Inner<'_>,
    arrays: &[DeviceArray],
    writable: bool,
) -> Vec<Region<'k>> {
    let members = inner.stmt.results.iter().zip(arrays);
    members.map(|(&result, array)| emitter.open("parts", array, emitter.type_in_kernel(result), writable)).collect()
}

impl<'a> TiledKernels<'a> {
    /// Makes the images. Split ranges are cut into this many parts.
    pub(super) fn new(variant: &'a VariantBuilder<'a>, tiling: Tiling<'a>, parts: Expr) -> Self {
        let mut images = Vec::new();
        if tiling.uses_images() {
            for (array, shape) in variant.problem().images() {
                let Some(Location::Memory(memory)) = variant.spec.location_of(array) else {
                    unreachable!("a sampled array is the host's");
                };
                images.push(Image { array, rank: shape.len(), id: variant.image(memory) });
            }
        }
        Self {
            variant,
            tiling,
            images,
            layout: Layout::new(variant, parts, tiling.inner_lanes()),
            finished: Vec::new(),
        }
    }

    /// The grid of the kernel that stores the results. It has parts only if it is to store an inner operation's array.
    pub fn last_grid(&self) -> Grid<'a> {
        let stores_arrays = self.variant.structure.mapped(false).any(|inner| !inner.is_reduce());
        self.grid_with_parts(&if stores_arrays { self.layout.parts.clone() } else { 1u32.into() })
    }

    pub fn grid_with_parts(&self, parts: &Expr) -> Grid<'a> {
        self.tiling.grid(self.variant, Some(parts))
    }

    /// Adds a kernel. `emit_group` opens the memory that it needs, and then goes through its tiles.
    pub fn add(&self, grid: &Grid<'_>, emit_group: impl for<'k> FnOnce(&mut Emitter<'k>, Tiles<'_, 'k>)) {
        self.variant.dispatch(grid.groups(), |emitter, group| {
            for image in &self.images {
                emitter.sample_from_image(image.array, image.rank, image.id);
            }
            let mut finished = Vec::new();
            for (inner, arrays) in split_operations(emitter.variant).zip(&self.finished) {
                finished.push((inner, open_partial_results(emitter, inner, arrays, false)));
            }
            emit_group(emitter, Tiles { kernels: self, grid, group, finished });
        });
    }

    /// The partial results of some elements. They are laid out so that neighbouring lanes touch adjacent memory.
    pub(super) fn slots_of<'k>(
        &self,
        emitter: &Emitter<'k>,
        members: &[Region<'k>],
        position: &Unrolled<'k>,
    ) -> Vec<Region<'k>> {
        let builder = emitter.builder;
        if self.tiling.has_lanes_along_axes() {
            let axes = 0..self.variant.spec.stage().axes.len();
            let stride = axes.fold(builder.index(1), |elements, axis| elements * emitter.extent(axis));
            members.iter().map(|member| Region { stride, ..member.starting_at(position) }).collect()
        } else {
            let first = position.map(|position| position * builder.size("parts", &self.layout.slots));
            members.iter().map(|member| member.starting_at(&first)).collect()
        }
    }
}

impl<'k> Tiles<'_, 'k> {
    pub fn for_each(&self, emitter: &mut Emitter<'k>, emit_elements: &mut dyn FnMut(&mut Emitter<'k>, &Elements<'k>)) {
        self.grid.for_each_tile(emitter, self.group, &mut |emitter, tile| {
            let elements = self.enter(emitter, tile);
            emit_elements(emitter, &elements);
        });
    }

    fn enter(&self, emitter: &mut Emitter<'k>, tile: Tile<'k>) -> Elements<'k> {
        let builder = emitter.builder;
        let tiling = self.kernels.tiling;
        let mut split = None;
        if tiling.is_split() {
            let position = emitter.bind_axes(&tile.indices);
            let mut finished = Vec::new();
            for (inner, members) in &self.finished {
                let regions = self.kernels.slots_of(emitter, members, &position);
                finished.push((*inner, PartialResults { regions, tree: self.kernels.layout.open(builder) }));
            }
            split = Some(Split { part: tile.part, parts: builder.size("parts", self.grid.parts()), finished });
        }
        Elements::of_tile(emitter, tiling, tile, split)
    }
}

impl<'k> Elements<'k> {
    /// Binds the indices of a tile.
    pub fn of_tile(emitter: &mut Emitter<'k>, tiling: Tiling<'_>, tile: Tile<'k>, split: Option<Split<'k>>) -> Self {
        let Tile { context, indices, guard, part, mapping, staging } = tile;
        let position = emitter.bind_axes(&indices);
        let scheduled: Vec<&Inner<'_>> = match tiling.nesting() {
            Some(nesting) => emitter.variant.structure.mapped(nesting == Nesting::Innermost).collect(),
            None => Vec::new(),
        };
        let variant = emitter.variant;
        let mut nests = Vec::new();
        if tiling.has_open_totals() && variant.structure.diverges && !variant.structure.has_private {
            nests = find_nests(&variant.spec.stage().body, &scheduled, variant.facts);
        }
        let ranges =
            Rc::new(InnerRanges { scheduled, nests, mapping, staging, most_steps: tiling.most_steps(), split });
        let pitches = (0..indices.len()).map(|axis| emitter.extent(axis)).collect();
        Self { context: context.distributed(ranges.clone()), position, pitches, guard, part, ranges }
    }

    /// Emits the body, and stores its results at these elements' places in the outputs.
    pub fn compute_and_store(&self, emitter: &mut Emitter<'k>, outputs: &[Region<'k>]) {
        let places = self.set_destinations(emitter, outputs);
        emitter.body(&self.context);
        let is_leader = Unrolled::from(self.is_leader());
        let mut writes = Vec::new();
        for (&result, place) in emitter.variant.spec.stage().results.iter().zip(places) {
            writes.extend(emitter.deliver(&self.context, result, &place.guarded(Some(&is_leader))));
        }
        emitter.write(&self.context, writes);
    }

    /// Whether this is the first of all the work-items that have these elements.
    pub fn is_leader(&self) -> Reg<'k> {
        self.ranges.is_leader()
    }

    /// Gives the place of each of the body's results, and has those computed there that can be.
    pub(super) fn set_destinations(&self, emitter: &mut Emitter<'k>, outputs: &[Region<'k>]) -> Vec<Region<'k>> {
        let mut places = Vec::new();
        for (&result, output) in emitter.variant.spec.stage().results.iter().zip(outputs) {
            let place = place_in(emitter, output, emitter.len_of(result), &self.position, &self.pitches);
            let place = place.guarded(self.guard.as_ref());
            emitter.set_destination(result, &place);
            places.push(place);
        }
        places
    }
}

/// Where the values of the elements whose indices are bound go, if each has `len` scalars. `pitches` are the lengths of
/// the output's memory along the axes, and `position` numbers the elements by those.
pub(crate) fn place_in<'k>(
    emitter: &Emitter<'k>,
    output: &Region<'k>,
    len: Reg<'k>,
    position: &Unrolled<'k>,
    pitches: &[Reg<'k>],
) -> Region<'k> {
    let (builder, stage) = (emitter.builder, emitter.variant.spec.stage());
    if stage.axes_after_value == 0 {
        return output.starting_at(&position.map(|position| position * len));
    }
    let mut first = Unrolled::from(builder.index(0));
    let mut stride = output.stride;
    for (axis, (StageAxis { index, .. }, &pitch)) in stage.axes.iter().zip(pitches).enumerate() {
        if axis == stage.axes_before_value() {
            first = first.map(|outer| outer * len);
        }
        if axis >= stage.axes_before_value() {
            stride = stride * pitch;
        }
        first = first.zip(&emitter.get(*index), |outer, at| outer * pitch + at.to(builder.index_ty()));
    }
    Region { stride, ..output.starting_at(&first) }
}
