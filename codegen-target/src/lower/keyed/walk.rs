//! Runs a body once on each element, in any order, with a bounded number of groups.

use crate::Prim;
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::body::{Axis, Emitter, Unrolled};
use crate::lower::chunks::worthwhile_items;
use crate::lower::grid::Grid;
use crate::lower::job::{Job, SINK_STEPS};
use crate::lower::tile;

/// Takes the elements' indices and the body's results.
pub(super) type Visit<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Unrolled<'k>, Vec<Unrolled<'k>>);

pub(super) struct Walk {
    grid: Option<Grid>,
    pub groups: Expr,
    /// What the groups share out: the tiles of the grid, or on a CPU the elements.
    units: Expr,
    /// The most of those that one group takes in one launch, if there is a limit.
    per_group: Option<Expr>,
}

/// What one group does in one round of a walk.
pub(super) struct Share<'a, 'k> {
    walk: &'a Walk,
    pub group: Reg<'k>,
    pub round: Reg<'k>,
    /// The first of the round's units, and their number.
    first: Expr,
    count: Expr,
}

impl Walk {
    /// A walk by at least one group, and at most `most`. Under a watchdog it takes as many rounds as keep each short.
    pub fn new(job: &Job<'_>, most: impl Into<Expr>) -> Self {
        let walk = Self::in_one_round(job, most);
        let problem = job.problem();
        if !problem.has_watchdog() {
            return walk;
        }
        let per_item = problem.repetitions(&problem.element_steps().plus(SINK_STEPS));
        walk.limited(job, per_item.times(job.table.group))
    }

    pub fn in_one_round(job: &Job<'_>, most: impl Into<Expr>) -> Self {
        let grid = (!job.machine.is_cpu).then(|| Grid::new(job, Some(&1u32.into())));
        let useful = grid.as_ref().map_or_else(|| worthwhile_items(job), |grid| grid.groups.clone());
        let units = grid.as_ref().map_or_else(|| job.spec.stage().elements(), |grid| grid.groups.clone());
        Self { grid, groups: job.bind(useful.min(most).max(1u32)), units, per_group: None }
    }

    /// The same walk, in which a group takes at most so many elements in a round, or else one tile.
    pub fn limited(self, job: &Job<'_>, elements: Expr) -> Self {
        let unit = if self.grid.is_some() { job.table.group * job.table.tile() } else { 1 };
        let mut units = elements.div(unit).max(1u32);
        if let Some(earlier) = &self.per_group {
            units = units.min(earlier);
        }
        Self { per_group: Some(job.bind(units)), ..self }
    }

    /// The launches that it takes. Each has all the groups.
    pub fn rounds(&self) -> Expr {
        let Some(per_group) = &self.per_group else { return 1u32.into() };
        self.units.div_ceil(per_group.times(&self.groups)).max(1u32)
    }

    /// Adds a kernel that is launched once for each round.
    pub fn dispatch(&self, job: &Job<'_>, role: &str, emit: impl for<'k> FnOnce(&mut Emitter<'k>, &Share<'_, 'k>)) {
        let rounds = job.bind(self.rounds());
        job.in_rounds(&rounds, |round| {
            let mut first = Expr::from(0u32);
            let mut count = self.units.clone();
            if let Some(per_group) = &self.per_group {
                let per_round = per_group.times(&self.groups);
                first = job.bind(per_round.times(round));
                count = job.bind(count.binary(Prim::Sub, &first).min(per_round));
            }
            job.dispatch(role, job.table.group, &self.groups, |emitter, group| {
                let round = emitter.builder.size("round", round);
                emit(emitter, &Share { walk: self, group, round, first, count })
            });
        });
    }
}

impl<'k> Share<'_, 'k> {
    /// Runs the body on each of the group's elements.
    pub fn visit(&self, emitter: &mut Emitter<'k>, visit: Visit<'_, 'k>) {
        let builder = emitter.builder;
        let Some(grid) = &self.walk.grid else { return visit_range(emitter, self.range(), visit) };
        let groups = builder.size("groups", &self.walk.groups);
        let first = builder.size("first", &self.first);
        builder.for_unrolled(
            builder.index(0),
            (builder.size("tiles", &self.count) - self.group).div_ceil(groups),
            Some(1),
            |turn| {
                let tile = (first + self.group + turn * groups).opaque();
                grid.emit(emitter, tile, &mut |emitter, indices, _| {
                    let results = body_at(emitter, &indices[0]);
                    visit(emitter, &indices[0], results);
                });
            },
        );
    }

    /// The start and end of the group's elements on a CPU, where they are adjacent.
    pub fn range(&self) -> [Reg<'k>; 2] {
        let builder = self.group.builder;
        let groups = builder.size("groups", &self.walk.groups);
        let first = builder.size("first", &self.first);
        share(builder.size("extent", &self.count), self.group, groups).map(|bound| first + bound)
    }
}

/// Runs the body on adjacent elements, with a CPU's tiles.
pub(super) fn visit_range<'k>(emitter: &mut Emitter<'k>, range: [Reg<'k>; 2], visit: Visit<'_, 'k>) {
    contiguous(emitter, range, &mut |emitter, index| {
        let results = body_at(emitter, index);
        visit(emitter, index, results);
    });
}

/// The groups that keep a device busy.
pub(super) fn busy_groups(job: &Job<'_>) -> u32 {
    if job.machine.is_cpu { 8 * job.machine.cores } else { job.machine.full_load().div_ceil(job.table.group) }
}

/// Runs the body, and gives its results.
pub(super) fn body_at<'k>(emitter: &mut Emitter<'k>, index: &Unrolled<'k>) -> Vec<Unrolled<'k>> {
    let spec = emitter.job.spec;
    tile::enter(emitter, std::slice::from_ref(index));
    emitter.statements(&spec.stage().body, &spec.stage().results, &[]);
    emitter.get_all(&spec.stage().results)
}

/// The start and end of one of `parts` nearly equal ranges that make up `0..len`.
pub(super) fn share<'k>(len: Reg<'k>, part: Reg<'k>, parts: Reg<'k>) -> [Reg<'k>; 2] {
    let (least, longer) = len.div_rem(parts);
    [part, part + 1].map(|part| (part * least + part.min(longer)).opaque())
}

/// The number of this work-item among all.
pub(super) fn item<'k>(job: &Job<'_>, group: Reg<'k>) -> Reg<'k> {
    if job.table.group == 1 { group } else { (group * job.table.group + group.builder.local_id()).opaque() }
}

/// Shares `0..len` among a group's work-items.
pub(super) fn across_group<'k>(job: &Job<'_>, len: Reg<'k>, each: impl FnOnce(Reg<'k>)) {
    let (builder, group) = (len.builder, job.table.group);
    builder.times((len - builder.local_id()).div_ceil(group), |turn| each(builder.local_id() + turn * group));
}

/// Adds a kernel that visits each index below `len`.
pub(super) fn for_each(job: &Job<'_>, role: &str, len: &Expr, each: impl for<'k> FnOnce(&mut Emitter<'k>, Reg<'k>)) {
    let span = if job.machine.is_cpu { 1 << 12 } else { job.table.group };
    job.dispatch(role, job.table.group, &len.div_ceil(span), |emitter, group| {
        let (builder, len) = (emitter.builder, emitter.builder.size("len", len));
        if job.machine.is_cpu {
            builder.for_range(group * span, (group * span + span).min(len), |at| each(emitter, at));
        } else {
            builder.when(item(job, group).lt(len), || each(emitter, item(job, group)));
        }
    });
}

/// Each element of a tile, as one scalar from each list.
pub(super) fn scalars<'k>(emitter: &Emitter<'k>, lists: &[Unrolled<'k>]) -> Vec<Vec<Reg<'k>>> {
    let places = (0..emitter.instances).flat_map(|copy| (0..emitter.width).map(move |lane| (copy, lane)));
    places.map(|(copy, lane)| lists.iter().map(|list| list.at(copy).lane(lane)).collect()).collect()
}

/// Runs whole tiles through the interior of a range, and then single elements at its two edges.
fn contiguous<'k>(
    emitter: &mut Emitter<'k>,
    [start, end]: [Reg<'k>; 2],
    run: &mut dyn FnMut(&mut Emitter<'k>, &Unrolled<'k>),
) {
    let (builder, factors) = (emitter.builder, emitter.job.table.axes[0]);
    let tile = factors.tile();
    if tile == 1 {
        return builder.for_range(start, end, |at| run(emitter, &at.into()));
    }
    let (first, extent) =
        (builder.symbol("first", builder.index_ty()), builder.size("extent", &emitter.job.spec.stage().elements()));
    let axis = Axis { atom: first, scale: 1, start: builder.index(0), end: extent, is_tiled: true };
    let (whole, conditions) = emitter.interior(vec![axis], |emitter| {
        let index =
            (0..factors.unroll).map(|copy| first + builder.iota(factors.vector) + copy * factors.vector).collect();
        emitter.shaped(factors.unroll as usize, factors.vector, |emitter| run(emitter, &index));
    });
    let [from, to] = conditions.narrow(first, tile, [start, end]);
    let tiles = conditions.hold_apart_from(builder, &[first]).select((to - from).div_rem(tile).0, 0);
    builder.for_unrolled(builder.index(0), tiles, Some(1), |at| builder.place(&[(first, from + at * tile)], whole));
    builder.for_unrolled(start, end - tiles * tile, Some(1), |at| {
        run(emitter, &at.lt(from).select(at, at + tiles * tile).into());
    });
}
