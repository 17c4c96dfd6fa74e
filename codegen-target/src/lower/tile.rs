//! Runs a form's body on one tile of its axes, and stores what it gives.

use super::body::{Copies, Emitter, Parts, Region, Write};
use super::job::Job;
use super::{chunks, grid};
use crate::ScalarType;
use crate::form::{Home, Inner, Resident};
use crate::ir::{Sink, Value};
use crate::plan::{Argument, ArrayId, Expr};
use crate::tree::{Storage, X};

/// Emits the work of one tile, given the indices of its copies along each axis and which of them may store.
pub(super) type Tile<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &[Copies<'k>], Option<&Copies<'k>>);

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

    pub fn emit<'k>(&self, emitter: &mut Emitter<'k>, group: X<'k>, tile: Tile<'_, 'k>) {
        emitter.team.parts = emitter.k.size("parts", self.parts());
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
    partials: Vec<Vec<Resident>>,
    parts: Expr,
}

/// Binds the axes' indices, and gives the number of each copy's element.
pub(super) fn enter<'k>(emitter: &mut Emitter<'k>, indices: &[Copies<'k>]) -> Copies<'k> {
    let (k, axes) = (emitter.k, &emitter.job.form.axes);
    axes.iter().zip(indices).fold(k.index(0).into(), |outer, ((index, extent), own)| {
        emitter.bind(*index, own.clone());
        outer.zip(own, |outer, own| outer * k.size("extent", extent) + own)
    })
}

impl<'a> Passes<'a> {
    /// Makes the images, and adds a kernel for the parts of each split reduction.
    pub fn start(job: &'a Job<'a>) -> Self {
        let image = |(value, shape): (Value, &[Expr])| match job.form.captures.iter().find(|capture| capture.0 == value)
        {
            Some((_, Home::Memory(array))) => (value, shape.len(), job.image(array)),
            _ => unreachable!("a sampled array is the host's"),
        };
        let images = job.problem().images().filter(|_| job.table.images).map(image).collect();
        let mut passes = Self { job, images, partials: Vec::new(), parts: 1u32.into() };
        if job.table.split {
            let cover = Cover::new(job, None);
            passes.parts = cover.parts().clone();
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
            let k = emitter.k;
            for &(value, rank, image) in &self.images {
                emitter.use_image(
                    value,
                    k.buffer("image", ScalarType::F32, Storage::Image(rank), false, Some(Argument::Input(image))),
                );
            }
            let earlier = self.job.split_reductions().zip(&self.partials);
            let earlier: Vec<_> = earlier.map(|(inner, arrays)| part_regions(emitter, inner, arrays, false)).collect();
            let regions = open(emitter);
            cover.emit(emitter, group, &mut |emitter, indices, guard| {
                let position = enter(emitter, indices);
                let parts = k.size("parts", &self.parts);
                let finished =
                    earlier.iter().map(|regions| regions.iter().map(|region| self.locate(region, &position)).collect());
                emitter.team.finished = finished.map(|regions| Parts { regions, count: parts }).collect();
                let leads = Copies::from(emitter.team.lane.equals(0)).and(guard);
                drain(emitter, &Entered { regions: &regions, position, guard, leads });
            });
        });
    }

    /// An element's parts. They lie so that the table's vectors and lanes touch adjacent memory.
    fn locate<'k>(&self, region: &Region<'k>, position: &Copies<'k>) -> Region<'k> {
        let (k, job) = (region.step.k, self.job);
        if job.table.axes_first
            || job.table.stage > 0
            || job.table.axes.iter().any(|axis| axis.vector > 1 && job.machine.is_cpu)
        {
            let elements = job.form.axes.iter().fold(k.index(1), |all, (_, extent)| all * k.size("extent", extent));
            Region { step: elements, ..region.from(position) }
        } else {
            region.from(&position.map(|position| position * k.size("parts", &self.parts)))
        }
    }

    fn reduce_parts(&mut self, inner: &Inner<'_>, cover: &Cover) {
        let (job, results) = (self.job, &inner.stmt.results);
        let len = job.bind(job.form.elements().times(&self.parts));
        let arrays: Vec<Resident> = results
            .iter()
            .map(|&result| job.temporary(job.form.function.type_of(result).scalar, len.clone()))
            .collect();
        let last = job.form.body.iter().position(|stmt| std::ptr::eq(stmt, inner.stmt)).expect("it stands in the body");
        self.add(
            "parts",
            cover,
            |emitter| [part_regions(emitter, inner, &arrays, true), outputs(emitter)].concat(),
            |emitter, tile| {
                let (own, outputs) = tile.regions.split_at(results.len());
                aim(emitter, outputs, tile);
                emitter.statements(&emitter.job.form.body[..=last], results, &[]);
                let part = Copies::from(emitter.team.part);
                let regions =
                    own.iter().map(|region| self.locate(region, &tile.position).from(&part).guarded(Some(&tile.leads)));
                emitter.write(
                    regions
                        .zip(results)
                        .map(|(region, &result)| Write { region, value: emitter.get(result) })
                        .collect(),
                );
            },
        );
        self.partials.push(arrays);
    }

    /// The cover of the last kernel, which is split only if an inner map is.
    pub fn last_cover(&self) -> Cover {
        let is_split = self.job.structure.mapped(false).any(|inner| !inner.is_reduce());
        Cover::new(self.job, Some(&if is_split { self.parts.clone() } else { 1u32.into() }))
    }
}

/// A tile whose indices are bound.
pub(super) struct Entered<'a, 'k> {
    pub regions: &'a [Region<'k>],
    /// The number of each copy's element.
    pub position: Copies<'k>,
    /// The copies that are elements, if not all.
    guard: Option<&'a Copies<'k>>,
    /// The same, in the first of the work-items that share them.
    pub leads: Copies<'k>,
}

fn part_regions<'k>(emitter: &Emitter<'k>, inner: &Inner<'_>, arrays: &[Resident], writable: bool) -> Vec<Region<'k>> {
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
    let (k, form) = (emitter.k, emitter.job.form);
    let scalars =
        form.results[usize::from(form.has_key())..].iter().map(|&result| form.function.type_of(result).scalar);
    let Sink::Pack { stride, offsets } = form.sink else {
        return scalars.zip(&form.outputs).map(|(scalar, home)| emitter.memory("result", home, scalar, true)).collect();
    };
    let mut views: Vec<Region<'k>> = Vec::new();
    let field = |(scalar, &offset): (ScalarType, &usize)| {
        let view = views.iter().find(|view| view.buffer.element.scalar == scalar).cloned();
        let view = view.unwrap_or_else(|| emitter.memory("records", &form.outputs[0], scalar, true));
        views.push(view.clone());
        Region {
            origin: k.index((offset / scalar.bytes()) as i64).into(),
            step: k.index((stride / scalar.bytes()) as i64),
            ..view
        }
    };
    scalars.zip(offsets).map(field).collect()
}

/// Where the tile's results go. Those that can be are computed there.
fn aim<'k>(emitter: &mut Emitter<'k>, outputs: &[Region<'k>], tile: &Entered<'_, 'k>) -> Vec<Region<'k>> {
    let form = emitter.job.form;
    let place = |(&result, region): (&Value, &Region<'k>)| {
        let place = region.from(&tile.position.map(|position| position * emitter.len_of(result))).guarded(tile.guard);
        emitter.aim(result, &place);
        place
    };
    form.results.iter().zip(outputs).filter(|_| !form.has_key()).map(place).collect()
}

/// Lowers a form whose sink stores each element at its own place.
pub(super) fn lower(job: &Job<'_>) {
    let passes = Passes::start(job);
    passes.add("", &passes.last_cover(), outputs, |emitter, tile| {
        let (form, places) = (emitter.job.form, aim(emitter, tile.regions, tile));
        emitter.statements(form.body, &form.results, &[]);
        let leads = Copies::from(emitter.team.lane.equals(0) & emitter.team.part.equals(0));
        let writes = form
            .results
            .iter()
            .zip(places)
            .filter_map(|(&result, place)| emitter.deliver(result, &place.guarded(Some(&leads))));
        let writes = writes.collect();
        emitter.write(writes);
    });
}
