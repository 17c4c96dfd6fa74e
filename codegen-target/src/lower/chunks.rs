//! Covers the axes on a CPU: each work-item takes a box, runs whole tiles through its interior, and then its edges.

use super::body::{Axis, Conditions, Emitter, Unrolled};
use super::job::Job;
use super::tile::Tile;
use crate::host_ir::Expr;
use crate::ir::Sink;
use crate::kernel::{Fragment, Reg};
use crate::schedule::{Factors, MOST_PARTIALS};

/// The scalar operations that are worth waking another thread for.
const GRAIN: i64 = 1 << 16;

pub(super) struct Chunks {
    /// For each axis, the length of a box and their number.
    axes: Vec<(Expr, Expr)>,
    pub parts: Expr,
    pub groups: Expr,
}

/// How many work-items are worth having for the form's work.
pub(super) fn worthwhile_items(job: &Job<'_>) -> Expr {
    let longest = job
        .structure
        .mapped(false)
        .filter_map(|inner| inner.count.as_ref())
        .filter(|count| count.as_constant().is_none());
    let scale = longest.cloned().reduce(|a, b| a.max(b)).map_or(64u32.into(), |length| length.max(1u32));
    let work = job.spec.stage().elements().times(scale).times(job.structure.cost as i64 + 1).div(64 * GRAIN);
    // Several for each core even out a slow core, and more are needed if elements differ in cost.
    let items = work.max(1u32).min(job.machine.cores * if job.structure.diverges { 32 } else { 8 });
    let problem = job.problem();
    if !problem.has_watchdog() {
        return items;
    }
    let steps = job.spec.stage().elements().times(problem.element_steps());
    items.max(steps.div(problem.repetitions(&1u32.into())).min(MOST_PARTIALS))
}

impl Chunks {
    pub fn new(job: &Job<'_>, parts: Option<&Expr>) -> Self {
        let mut wanted = job.bind(worthwhile_items(job));
        let inner = job.table.inner;

        let least_parts = || {
            job.bind(if inner.serial > 0 {
                job.structure.longest_range().div_ceil(inner.span() * inner.serial).max(1u32)
            } else {
                1u32.into()
            })
        };
        let given = parts.cloned().unwrap_or_else(least_parts);
        wanted = job.bind(wanted.div_ceil(&given));

        let mut order: Vec<usize> = (0..job.spec.stage().axes.len()).collect();
        order.sort_by_key(|&axis| job.table.axes[axis].serial == 0);
        let mut axes = vec![(Expr::from(1u32), Expr::from(1u32)); order.len()];
        for axis in order {
            let (extent, factors) = (&job.spec.stage().axes[axis].1, job.table.axes[axis]);
            let tiles = extent.div_ceil(factors.tile()).div_ceil(&wanted).max(1u32);
            let length =
                job.bind(if factors.serial > 0 { tiles.min(factors.serial) } else { tiles }.times(factors.tile()));
            let count = job.bind(extent.div_ceil(&length));
            wanted = job.bind(wanted.div_ceil(count.max(1u32)));
            axes[axis] = (length, count);
        }
        let parts = if parts.is_some() { given } else { job.bind(given.times(wanted)) };
        let groups = job.bind(Expr::product(axes.iter().map(|axis| &axis.1)).times(&parts));
        Self { axes, parts, groups }
    }

    pub fn emit<'k>(&self, emitter: &mut Emitter<'k>, group: Reg<'k>, tile: Tile<'_, 'k>) {
        let (builder, job) = (emitter.builder, emitter.job);
        let (mut rest, mut bounds) = (group, Vec::new());
        for (((length, count), (_, extent)), factors) in
            self.axes.iter().zip(&job.spec.stage().axes).zip(&job.table.axes).rev()
        {
            let (extent, length) = (builder.size("extent", extent), builder.size("chunk", length));
            if extent.as_integer() == Some(factors.tile().into()) && factors.vector == 1 {
                bounds.push([builder.index(0), extent]);
                continue;
            }
            let (outer, own) = rest.div_rem(builder.size("chunks", count));
            let start = (own * length).opaque();
            rest = outer;
            bounds.push([start, start + length.min(extent - start)]);
        }
        bounds.reverse();
        emitter.team.part = if self.parts.as_integer() == Some(1) { builder.index(0) } else { rest };
        Walk { factors: &job.table.axes, bounds, tile }.run(emitter);
    }
}

struct Walk<'a, 'k> {
    factors: &'a [Factors],
    /// The start and end of the box along each axis.
    bounds: Vec<[Reg<'k>; 2]>,
    tile: Tile<'a, 'k>,
}

/// The offsets of a tile's copies along each axis, the last axis changing fastest.
pub(super) fn offsets<'k>(counts: &[u32], offset: impl Fn(usize, u32) -> Reg<'k>) -> Vec<Unrolled<'k>> {
    let copies: u32 = counts.iter().product();
    let along = |axis: usize| {
        let inner: u32 = counts[axis + 1..].iter().product();
        let own: Vec<Reg<'k>> = (0..counts[axis]).map(|at| offset(axis, at)).collect();
        (0..copies).map(|copy| own[(copy / inner % counts[axis]) as usize]).collect()
    };
    (0..counts.len()).map(along).collect()
}

impl<'k> Walk<'_, 'k> {
    /// Whether one tile is all of a short axis.
    fn is_whole(&self, axis: usize) -> bool {
        self.bounds[axis].map(|bound| bound.as_integer()) == [Some(0), Some(self.factors[axis].tile().into())]
    }

    /// Emits the tile of these factors at `firsts`.
    fn emit_tile(&mut self, emitter: &mut Emitter<'k>, factors: &[Factors], firsts: &[Reg<'k>]) {
        let (builder, counts) = (emitter.builder, factors.iter().map(|axis| axis.unroll).collect::<Vec<_>>());
        let offsets = offsets(&counts, |axis, at| builder.iota(factors[axis].vector) + at * factors[axis].vector);
        let indices: Vec<Unrolled<'k>> =
            offsets.iter().zip(firsts).map(|(offsets, &first)| offsets.map(|offset| first + offset)).collect();
        emitter.team.tile = firsts.iter().copied().zip(offsets).collect();
        let width = factors.iter().map(|axis| axis.vector).product();
        emitter.shaped(counts.iter().product::<u32>() as usize, width, |emitter| (self.tile)(emitter, &indices, None));
    }

    fn run(mut self, emitter: &mut Emitter<'k>) {
        let (builder, job, axes) = (emitter.builder, emitter.job, 0..self.bounds.len());
        let open: Vec<usize> = axes.clone().filter(|&axis| !self.is_whole(axis)).collect();
        if open.iter().all(|&axis| self.factors[axis].tile() == 1) {
            return self.edges(emitter, None, false);
        }
        if job.table.stage > 0 {
            self.pack(emitter);
        }
        let first = |axis: usize| {
            if self.is_whole(axis) {
                builder.index(0)
            } else {
                builder.symbol(emitter.name(job.spec.stage().axes[axis].0), builder.index_ty())
            }
        };
        let firsts: Vec<Reg<'k>> = axes.map(first).collect();
        let axis = |&axis: &usize| {
            let (end, is_tiled) =
                (builder.size("extent", &job.spec.stage().axes[axis].1), self.factors[axis].tile() > 1);
            Axis { atom: firsts[axis], scale: 1, start: builder.index(0), end, is_tiled }
        };
        // With vectors along the inner range, it is that range that has an interior.
        let guessed = open.iter().filter(|_| job.table.inner.vector == 1).map(axis).collect();
        let (mut body, conditions) =
            emitter.interior(guessed, |emitter| self.emit_tile(emitter, self.factors, &firsts));
        emitter.panels.clear();
        if self.factors.iter().map(|axis| axis.unroll).product::<u32>() >= 8 {
            builder.order_by_demand(&mut body);
        }
        let (interior, exists) = self.interior(&conditions, &firsts, &open);
        builder.when(exists, || self.tiles(emitter, &interior, &firsts, &mut Vec::new(), body));

        let is_all = open.iter().fold(exists, |all, &axis| {
            (0..2).fold(all, |all, end| all & interior[axis][end].equals(self.bounds[axis][end]))
        });
        let has_vectors = !conditions.is_empty() || open.iter().any(|&axis| self.factors[axis].unroll > 1);
        builder.when(!is_all, || self.edges(emitter, Some((&interior, exists)), has_vectors));
    }

    /// Moves the box, which is one tile wide, inside the last axis, and packs its loads.
    fn pack(&mut self, emitter: &mut Emitter<'k>) {
        let (builder, axes, last) = (emitter.builder, &emitter.job.spec.stage().axes, self.bounds.len() - 1);
        let Factors { vector, unroll, .. } = self.factors[last];
        let start = self.bounds[last][0].min(builder.size("extent", &axes[last].1) - vector * unroll);
        self.bounds[last] = [start, start + vector * unroll];
        axes.iter().zip(&self.bounds).for_each(|((index, _), bounds)| emitter.bind(*index, bounds[0].into()));
        emitter.panels = emitter.pack(&(0..unroll).map(|at| start + builder.iota(vector) + at * vector).collect());
    }

    /// The part of the box in which the conditions hold, and whether a tile fits it.
    fn interior(&self, conditions: &Conditions, firsts: &[Reg<'k>], open: &[usize]) -> (Vec<[Reg<'k>; 2]>, Reg<'k>) {
        let mut interior = self.bounds.clone();
        let mut exists = conditions.hold_apart_from(firsts[0].builder, firsts);
        for &axis in open {
            let [start, end] = conditions.narrow(firsts[axis], self.factors[axis].tile(), self.bounds[axis]);
            interior[axis] = [start, end];
            exists = exists & (end - start).ge(self.factors[axis].tile());
        }
        (interior, exists)
    }

    /// Runs `body` over the interior. The last tile along an axis overlaps the one before it.
    fn tiles(
        &self,
        emitter: &Emitter<'k>,
        interior: &[[Reg<'k>; 2]],
        firsts: &[Reg<'k>],
        at: &mut Vec<Reg<'k>>,
        body: Fragment,
    ) {
        let (builder, job, axis) = (emitter.builder, emitter.job, at.len());
        let Some(&[start, end]) = interior.get(axis) else {
            let defined =
                firsts.iter().copied().zip(at.iter().copied()).filter(|(first, _)| first.as_constant().is_none());
            return builder.place(&defined.collect::<Vec<_>>(), body);
        };
        if self.is_whole(axis) {
            at.push(start);
            return self.tiles(emitter, interior, firsts, at, body);
        }
        let (next, tile) = (builder.var("next", start), self.factors[axis].tile());
        builder.repeat(|| {
            let first = next.get();
            at.push(first);
            let position = at
                .iter()
                .zip(&job.spec.stage().axes)
                .fold(builder.index(0), |outer, (&at, (_, extent))| outer * builder.size("extent", extent) + at);
            self.tiles(emitter, interior, firsts, at, body);
            builder.break_if(first.ge(end - tile));
            // Cheap tiles step so that their stores start cache lines.
            let aligns =
                axis + 1 == interior.len() && axis > 0 && tile.is_power_of_two() && self.factors[axis].vector > 1;
            let excess = if aligns && !job.structure.has_loop && job.spec.stage().sink == Sink::Map {
                position & (tile - 1)
            } else {
                builder.index(0)
            };
            next.set((first + tile - excess).min(end - tile));
        });
    }

    /// Runs what is outside the interior, line by line.
    fn edges(&mut self, emitter: &mut Emitter<'k>, interior: Option<(&[[Reg<'k>; 2]], Reg<'k>)>, has_vectors: bool) {
        let open: Vec<usize> = (0..self.bounds.len()).filter(|&axis| !self.is_whole(axis)).collect();
        let line = open.iter().copied().find(|&axis| self.factors[axis].vector > 1).or(open.last().copied());
        let order: Vec<usize> = open.into_iter().filter(|&axis| Some(axis) != line).chain(line).collect();
        let mut firsts: Vec<Reg<'k>> = self.bounds.iter().map(|bounds| bounds[0]).collect();
        self.lines(emitter, &order, &mut firsts, interior, has_vectors);
    }

    fn lines(
        &mut self,
        emitter: &mut Emitter<'k>,
        order: &[usize],
        firsts: &mut [Reg<'k>],
        interior: Option<(&[[Reg<'k>; 2]], Reg<'k>)>,
        has_vectors: bool,
    ) {
        let builder = emitter.builder;
        let mut single: Vec<Factors> =
            (0..firsts.len()).map(|axis| if self.is_whole(axis) { self.factors[axis] } else { Factors::ONE }).collect();
        let Some((&axis, inner)) = order.split_first() else { return self.emit_tile(emitter, &single, firsts) };
        let [start, end] = self.bounds[axis];
        let Some((boxes, is_inside)) = interior.filter(|_| inner.is_empty()) else {
            return builder.for_range(start, end, |at| {
                firsts[axis] = at;
                let interior = interior
                    .map(|(boxes, is_inside)| (boxes, is_inside & at.ge(boxes[axis][0]) & at.lt(boxes[axis][1])));
                self.lines(emitter, inner, firsts, interior, has_vectors)
            });
        };
        let [left_end, right_start] = boxes[axis].map(|bound| is_inside.select(bound, end));
        builder.for_unrolled(builder.index(0), builder.index(2), Some(1), |side| {
            let (mut from, to) = (side.equals(0).select(start, right_start), side.equals(0).select(left_end, end));
            let vector = self.factors[axis].vector;
            if has_vectors && vector > 1 {
                let vectors = (to - from).div_rem(vector).0;
                single[axis].vector = vector;
                builder.times(vectors, |at| {
                    firsts[axis] = from + at * vector;
                    self.emit_tile(emitter, &single, firsts)
                });
                (from, single[axis].vector) = (from + vectors * vector, 1);
            }
            builder.for_unrolled(from, to, Some(1), |at| {
                firsts[axis] = at;
                self.emit_tile(emitter, &single, firsts)
            });
        });
    }
}
