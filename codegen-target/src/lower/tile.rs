//! Runs a form's body on one tile of its axes, and stores what it gives.

use rustc_hash::FxHashSet;

use super::body::{Emitter, Parts, Region, Unrolled, Write};
use super::job::Job;
use super::partials::{Partials, Tree};
use super::{chunks, grid};
use crate::ScalarType;
use crate::analysis::Inner;
use crate::host_ir::{Argument, ArrayId, Expr};
use crate::ir::{Sink, Stmt, Value};
use crate::kernel::{Reg, Storage};
use crate::spec::{DeviceArray, Location};

/// Emits the work of one tile, given the indices of its copies along each axis and which of them may store.
pub(super) type Tile<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &[Unrolled<'k>], Option<&Unrolled<'k>>);

/// How a kernel's groups cover the axes, and with them some number of parts of the inner ranges.
pub(super) enum Cover {
    Chunks(chunks::Chunks),
    Grid(grid::Grid),
}

impl Cover {
    /// With no number of `parts`, chooses one.
    pub fn new(job: &Job<'_>, parts: Option<&Expr>) -> Self {
        if job.machine.is_cpu {
            Self::Chunks(chunks::Chunks::new(job, parts))
        } else {
            Self::Grid(grid::Grid::new(job, parts))
        }
    }

    fn parts(&self) -> &Expr {
        match self {
            Self::Chunks(chunks) => &chunks.parts,
            Self::Grid(grid) => &grid.parts,
        }
    }

    pub fn groups(&self) -> &Expr {
        match self {
            Self::Chunks(chunks) => &chunks.groups,
            Self::Grid(grid) => &grid.groups,
        }
    }

    pub fn emit<'k>(&self, emitter: &mut Emitter<'k>, group: Reg<'k>, tile: Tile<'_, 'k>) {
        emitter.team.parts = emitter.builder.size("parts", self.parts());
        match self {
            Self::Chunks(chunks) => chunks.emit(emitter, group, tile),
            Self::Grid(grid) => grid.emit(emitter, group, tile),
        }
    }
}

/// The kernels of one variant, as they are added.
pub(super) struct Passes<'a> {
    job: &'a Job<'a>,
    images: Vec<(Value, usize, ArrayId)>,
    /// For each split reduction so far, the parts of each of its members.
    partials: Vec<Vec<DeviceArray>>,
    layout: Partials,
}

/// Binds the axes' indices, and gives the number of each copy's element.
pub(super) fn enter<'k>(emitter: &mut Emitter<'k>, indices: &[Unrolled<'k>]) -> Unrolled<'k> {
    let (builder, axes) = (emitter.builder, &emitter.job.spec.stage().axes);
    axes.iter().zip(indices).fold(builder.index(0).into(), |outer, ((index, extent), own)| {
        emitter.bind(*index, own.clone());
        outer.zip(own, |outer, own| outer * builder.size("extent", extent) + own)
    })
}

impl<'a> Passes<'a> {
    /// Makes the images, and adds a kernel for the parts of each split reduction.
    pub fn start(job: &'a Job<'a>) -> Self {
        let image = |(value, shape): (Value, &[Expr])| match job.spec.captures.iter().find(|capture| capture.0 == value)
        {
            Some((_, Location::Memory(array))) => (value, shape.len(), job.image(array)),
            _ => unreachable!("a sampled array is the host's"),
        };
        let images = job.problem().images().filter(|_| job.table.images).map(image).collect();
        let cover = job.table.split.then(|| Cover::new(job, None));
        let parts = cover.as_ref().map_or(1u32.into(), |cover| cover.parts().clone());
        let layout = Partials::new(job, parts, job.table.inner.lanes);
        let mut passes = Self { job, images, partials: Vec::new(), layout };
        if let Some(cover) = cover {
            job.split_reductions().for_each(|inner| passes.reduce_parts(inner, &cover));
        }
        passes
    }

    /// Adds a kernel that runs `drain` on each tile. `open` declares the memory that it needs.
    pub fn add(
        &self,
        role: &str,
        cover: &Cover,
        open: impl for<'k> FnOnce(&Emitter<'k>) -> Vec<Region<'k>>,
        drain: impl for<'k> Fn(&mut Emitter<'k>, &Entered<'_, 'k>),
    ) {
        self.job.dispatch(role, self.job.table.group, cover.groups(), |emitter, group| {
            let builder = emitter.builder;
            for &(value, rank, image) in &self.images {
                emitter.use_image(
                    value,
                    builder.buffer("image", ScalarType::F32, Storage::Image(rank), false, Some(Argument::Input(image))),
                );
            }
            let earlier = self.job.split_reductions().zip(&self.partials);
            let earlier: Vec<_> = earlier.map(|(inner, arrays)| part_regions(emitter, inner, arrays, false)).collect();
            let regions = open(emitter);
            cover.emit(emitter, group, &mut |emitter, indices, guard| {
                let position = enter(emitter, indices);
                let tree = self.layout.open(builder);
                let finished =
                    earlier.iter().map(|regions| regions.iter().map(|region| self.locate(region, &position)).collect());
                emitter.team.finished = finished.map(|regions| Parts { regions, tree }).collect();
                let leads = Unrolled::from(emitter.team.lane.equals(0)).and(guard);
                drain(emitter, &Entered { regions: &regions, position, guard, leads });
            });
        });
    }

    /// An element's parts. They lie so that the table's vectors and lanes touch adjacent memory.
    fn locate<'k>(&self, region: &Region<'k>, position: &Unrolled<'k>) -> Region<'k> {
        let (builder, job) = (region.step.builder, self.job);
        if job.table.axes_first
            || job.table.stage > 0
            || job.table.axes.iter().any(|axis| axis.vector > 1 && job.machine.is_cpu)
        {
            let elements = job
                .spec
                .stage()
                .axes
                .iter()
                .fold(builder.index(1), |all, (_, extent)| all * builder.size("extent", extent));
            Region { step: elements, ..region.from(position) }
        } else {
            region.from(&position.map(|position| position * builder.size("parts", &self.layout.slots)))
        }
    }

    fn reduce_parts(&mut self, inner: &Inner<'_>, cover: &Cover) {
        let (job, results) = (self.job, &inner.stmt.results);
        let len = job.bind(job.spec.stage().elements().times(&self.layout.slots));
        let arrays: Vec<DeviceArray> = results
            .iter()
            .map(|&result| job.temporary(job.spec.function.type_of(result).scalar, len.clone()))
            .collect();
        let last = job
            .spec
            .stage()
            .body
            .iter()
            .position(|stmt| std::ptr::eq(stmt, inner.stmt))
            .expect("it stands in the body");
        self.add(
            "parts",
            cover,
            |emitter| [part_regions(emitter, inner, &arrays, true), outputs(emitter)].concat(),
            |emitter, tile| {
                let (own, outputs) = tile.regions.split_at(results.len());
                aim(emitter, outputs, tile);
                emitter.statements(&emitter.job.spec.stage().body[..=last], results, &[]);
                self.store_partial(emitter, own, tile, emitter.team.part, emitter.get_all(results));
            },
        );
        self.make_nodes(inner, &arrays, &job.spec.stage().body[..last]);
        self.partials.push(arrays);
    }

    fn store_partial<'k>(
        &self,
        emitter: &mut Emitter<'k>,
        regions: &[Region<'k>],
        tile: &Entered<'_, 'k>,
        slot: Reg<'k>,
        members: Vec<Unrolled<'k>>,
    ) {
        let mut writes = Vec::new();
        for (region, value) in regions.iter().zip(members) {
            let region = self.locate(region, &tile.position).from(&slot.into()).guarded(Some(&tile.leads));
            writes.push(Write { region, value });
        }
        emitter.write(writes);
    }

    /// Adds the kernel that combines runs of a reduction's parts, if there may be many. `earlier` stand before it.
    fn make_nodes(&self, inner: &Inner<'_>, arrays: &[DeviceArray], earlier: &[Stmt]) {
        let job = self.job;
        let needed = operator_inputs(inner, earlier);
        self.layout.for_each_level(job, |level| {
            self.add(
                "nodes",
                &Cover::new(job, Some(&level.nodes)),
                |emitter| part_regions(emitter, inner, arrays, true),
                |emitter, tile| {
                    let body = &emitter.job.spec.stage().body;
                    for &at in &needed {
                        emitter.statements(&body[at..=at], &body[at].results, &[]);
                    }
                    let parallel = body[earlier.len()].op.as_parallel().expect("it is the reduction");
                    let combiner = parallel.sink.combiner().expect("only what has an operator has parts");
                    let node = level.node(emitter.team.part);
                    let children = |region| self.locate(region, &tile.position).from(&node.first_child.into());
                    let regions = tile.regions.iter().map(children).collect();
                    let parts = Parts { regions, tree: Tree::flat(node.children) };
                    let total = emitter.combine_parts(combiner, &parts, node.children);
                    self.store_partial(emitter, tile.regions, tile, node.slot, total);
                },
            );
        });
    }

    /// The cover of the last kernel, which is split only if an inner map is.
    pub fn last_cover(&self) -> Cover {
        let is_split = self.job.structure.mapped(false).any(|inner| !inner.is_reduce());
        Cover::new(self.job, Some(&if is_split { self.layout.parts.clone() } else { 1u32.into() }))
    }
}

/// The numbers of the statements among `earlier` that an operation's operator and neutral element follow from.
fn operator_inputs(inner: &Inner<'_>, earlier: &[Stmt]) -> Vec<usize> {
    let combiner = inner.parallel.sink.combiner().expect("only what has an operator has parts");
    let mut wanted: FxHashSet<Value> = combiner.neutral.iter().copied().chain(combiner.block.free_values()).collect();
    let mut needed = Vec::new();
    for (at, stmt) in earlier.iter().enumerate().rev() {
        if stmt.results.iter().any(|result| wanted.contains(result)) {
            wanted.extend(stmt.inputs());
            needed.push(at);
        }
    }
    needed.reverse();
    needed
}

/// A tile whose indices are bound.
pub(super) struct Entered<'a, 'k> {
    pub regions: &'a [Region<'k>],
    /// The number of each copy's element.
    pub position: Unrolled<'k>,
    /// The copies that are elements, if not all.
    guard: Option<&'a Unrolled<'k>>,
    /// The same, in the first of the work-items that share them.
    pub leads: Unrolled<'k>,
}

fn part_regions<'k>(
    emitter: &Emitter<'k>,
    inner: &Inner<'_>,
    arrays: &[DeviceArray],
    writable: bool,
) -> Vec<Region<'k>> {
    inner
        .stmt
        .results
        .iter()
        .zip(arrays)
        .map(|(&result, array)| emitter.global("parts", array, emitter.held_as(result), writable))
        .collect()
}

/// The memory of each of the sink's results. For a pack, that of each field.
pub(super) fn outputs<'k>(emitter: &Emitter<'k>) -> Vec<Region<'k>> {
    let (builder, spec) = (emitter.builder, emitter.job.spec);
    let scalars = spec.stage().results[usize::from(spec.stage().has_key())..]
        .iter()
        .map(|&result| spec.function.type_of(result).scalar);
    let Sink::Pack { stride, offsets } = &spec.stage().sink else {
        return scalars
            .zip(&spec.stage().outputs)
            .map(|(scalar, home)| emitter.memory("result", home, scalar, true))
            .collect();
    };
    let mut views: Vec<Region<'k>> = Vec::new();
    let field = |(scalar, &offset): (ScalarType, &usize)| {
        let view = views.iter().find(|view| view.buffer.element.scalar == scalar).cloned();
        let view = view.unwrap_or_else(|| emitter.memory("records", &spec.stage().outputs[0], scalar, true));
        views.push(view.clone());
        Region {
            origin: builder.index((offset / scalar.bytes()) as i64).into(),
            step: builder.index((stride / scalar.bytes()) as i64),
            ..view
        }
    };
    scalars.zip(offsets).map(field).collect()
}

/// Where the tile's results go. Those that can be are computed there.
fn aim<'k>(emitter: &mut Emitter<'k>, outputs: &[Region<'k>], tile: &Entered<'_, 'k>) -> Vec<Region<'k>> {
    let spec = emitter.job.spec;
    let place = |(&result, region): (&Value, &Region<'k>)| {
        let place = region.from(&tile.position.map(|position| position * emitter.len_of(result))).guarded(tile.guard);
        emitter.aim(result, &place);
        place
    };
    spec.stage().results.iter().zip(outputs).filter(|_| !spec.stage().has_key()).map(place).collect()
}

/// Lowers a form whose sink stores each element at its own place.
pub(super) fn lower(job: &Job<'_>) {
    let passes = Passes::start(job);
    passes.add("", &passes.last_cover(), outputs, |emitter, tile| {
        let (spec, places) = (emitter.job.spec, aim(emitter, tile.regions, tile));
        emitter.statements(&spec.stage().body, &spec.stage().results, &[]);
        let leads = Unrolled::from(emitter.team.lane.equals(0) & emitter.team.part.equals(0));
        let writes = spec
            .stage()
            .results
            .iter()
            .zip(places)
            .filter_map(|(&result, place)| emitter.deliver(result, &place.guarded(Some(&leads))));
        let writes = writes.collect();
        emitter.write(writes);
    });
}
