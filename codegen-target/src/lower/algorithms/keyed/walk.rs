//! Runs the body once on each element, in any order, with a bounded number of groups.
//!
//! The groups are few, since each has tables or counters to clear and hand in. So each takes many elements:
//!
//! ```c
//! // On a CPU, adjacent ones.
//! for (each whole tile in the interior of the thread's range) speculated code for the tile
//! for (each element before or after those) general code for one element
//!
//! // On a GPU, the tiles in turn.
//! for (tile = group; tile < tiles; tile += groups) what that group of a `map` would do
//! ```
//!
//! Where a group must not take too many, the host launches the kernel in several *rounds*.
//!
//! These loops go on after a check has failed. Later kernels take addresses from what a walk stores and counts, so it
//! must leave no element out.

use super::columns::{Record, Records};
use super::loops::even_part;
use super::rows::{Row, for_each_row, row_divisor};
use super::short_rows::ShortRows;
use crate::Prim;
use crate::host_ir::Expr;
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::interior::PeeledAxis;
use crate::lower::peeling::Interior;
use crate::lower::simt;
use crate::lower::values::{Interval, Members, Region, Unrolled, Write};
use crate::lower::variant::VariantBuilder;
use crate::schedule::{KeyedGrid, SimdFactors, SimtGrid, SimtTiles, Traversal};

/// The elements that a work-item has in flight together, after the body has run on them.
pub(crate) struct Elements<'k> {
    context: Context<'k>,
    pub indices: Unrolled<'k>,
    /// The key or the bin, and then the values.
    pub results: Members<'k>,
}

pub(crate) type VisitElements<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, &Elements<'k>);

impl<'k> Elements<'k> {
    fn compute(emitter: &mut Emitter<'k>, context: Context<'k>, indices: Unrolled<'k>) -> Self {
        emitter.bind_axes(std::slice::from_ref(&indices));
        let results = emitter.body_results(&context);
        Self { context, indices, results }
    }

    /// The elements that the body has just run on.
    fn computed(emitter: &Emitter<'k>, context: Context<'k>, indices: Unrolled<'k>) -> Self {
        Self { context, indices, results: emitter.get_all(&emitter.variant.spec.stage().results) }
    }

    fn compute_in_row(emitter: &mut Emitter<'k>, context: Context<'k>, row: Row<'k>, columns: Unrolled<'k>) -> Self {
        let indices = row.indices(&columns);
        emitter.bind_axes(std::slice::from_ref(&indices));
        row.emit_body(emitter, &context, &columns);
        Self::computed(emitter, context, indices)
    }

    /// Runs the body on one element.
    pub fn compute_one(emitter: &mut Emitter<'k>, index: Reg<'k>) -> Self {
        Self::compute(emitter, Context::scalar(), index.into())
    }

    pub fn count(&self) -> usize {
        self.context.instances * self.context.width as usize
    }

    /// What one of the elements has of a value.
    pub fn scalar(&self, value: &Unrolled<'k>, element: usize) -> Reg<'k> {
        let width = self.context.width as usize;
        value.at(element / width).lane((element % width) as u32)
    }

    /// What one of the elements has of several values.
    pub fn record(&self, members: &[Unrolled<'k>], element: usize) -> Record<'k> {
        members.iter().map(|member| self.scalar(member, element)).collect()
    }

    /// Stores a record for each element, at the element's index.
    pub fn store(&self, emitter: &Emitter<'k>, records: &Records<'k>, members: &[Unrolled<'k>]) {
        let len = emitter.extent(0);
        let regions: Vec<Region<'k>> = records.0.iter().map(|&column| Region::whole(column, len)).collect();
        emitter.write(&self.context, Write::each(&regions, &self.indices, None, members));
    }
}

/// The groups of a kernel that visits the elements, and how they do.
#[derive(Clone, Copy)]
pub(crate) struct Walk<'a> {
    pub traversal: Traversal,
    pub grid: &'a KeyedGrid,
}

/// What one group does in one round of a walk.
pub(crate) struct Share<'a, 'k> {
    walk: Walk<'a>,
    pub group: Reg<'k>,
    pub round: Reg<'k>,
    /// What all the groups share out in this round: tiles on a GPU, and elements on a CPU.
    first_unit: Expr,
    units: Expr,
}

impl Walk<'_> {
    /// Adds a kernel that is launched once for each round.
    pub fn dispatch(
        self,
        variant: &VariantBuilder<'_>,
        emit_share: impl for<'k> FnOnce(&mut Emitter<'k>, &Share<'_, 'k>),
    ) {
        let grid = self.grid;
        variant.in_rounds(&variant.bind(grid.rounds()), |round| {
            let mut first_unit = Expr::from(0u32);
            let mut units = grid.units.clone();
            if let Some(units_per_group) = &grid.units_in_round {
                let most_units = units_per_group.times(&grid.groups);
                first_unit = variant.bind(most_units.times(round));
                units = variant.bind(units.binary(Prim::Sub, &first_unit).min(most_units));
            }
            variant.dispatch(&grid.groups, |emitter, group| {
                let round = emitter.builder.size("round", round);
                emit_share(emitter, &Share { walk: self, group, round, first_unit, units });
            });
        });
    }
}

impl<'k> Share<'_, 'k> {
    /// Runs the body on each of the group's elements.
    pub fn for_each(&self, emitter: &mut Emitter<'k>, visit: VisitElements<'_, 'k>) {
        let Walk { traversal, grid } = self.walk;
        match (traversal, traversal.simt_tiles(), &grid.tiles) {
            (Traversal::Simd(factors), ..) => walk_range(emitter, factors, self.range(emitter), visit),
            (_, Some(schedule), Some(tiles)) => self.walk_tiles(emitter, &schedule, tiles, visit),
            _ => unreachable!("a GPU's traversal and grid have tiles"),
        }
    }

    /// The elements of a CPU's thread. Short rows are shared out whole.
    pub fn range(&self, emitter: &Emitter<'k>) -> Interval<'k> {
        let builder = self.group.builder;
        let groups = builder.size("groups", &self.walk.grid.groups);
        let first = builder.size("first", &self.first_unit);
        let elements = builder.size("extent", &self.units);
        let Interval { start, end } = match emitter.variant.problem().short_row() {
            Some(length) => {
                let rows = even_part(elements.div_ceil(length), self.group, groups);
                Interval { start: (rows.start * length).min(elements), end: (rows.end * length).min(elements) }
            }
            None => even_part(elements, self.group, groups),
        };
        Interval { start: first + start, end: first + end }
    }

    fn walk_tiles(
        &self,
        emitter: &mut Emitter<'k>,
        schedule: &SimtTiles,
        grid: &SimtGrid,
        visit: VisitElements<'_, 'k>,
    ) {
        let builder = emitter.builder;
        let groups = builder.size("groups", &self.walk.grid.groups);
        let first = builder.size("first", &self.first_unit);
        let iterations = (builder.size("tiles", &self.units) - self.group).div_ceil(groups);
        builder.for_unrolled(builder.index(0), iterations, Some(1), |iteration| {
            let number = (first + self.group + iteration * groups).opaque();
            simt::for_each_tile(emitter, schedule, grid, number, &mut |emitter, tile| {
                let elements = Elements::compute(emitter, tile.context, tile.indices[0].clone());
                visit(emitter, &elements);
            });
        });
    }
}

/// The adjacent elements that a CPU's thread takes together. A range of whole multiples of them has no edges.
pub(crate) fn elements_in_tile(emitter: &Emitter<'_>, factors: SimdFactors) -> u32 {
    factors.tile() * emitter.variant.problem().short_row().unwrap_or(1)
}

/// Runs the body on a range of elements, with the vectors of a CPU's thread.
pub(crate) fn walk_range<'k>(
    emitter: &mut Emitter<'k>,
    factors: SimdFactors,
    range: Interval<'k>,
    visit: VisitElements<'_, 'k>,
) {
    if let Some(length) = emitter.variant.problem().short_row() {
        let short = ShortRows { length, elements: range };
        let line =
            Line { range: short.reached(), for_tiles: short.whole(), extent: emitter.extent(0).div_ceil(length) };
        return walk_line(emitter, factors, line, &mut |emitter, context, rows| {
            short.emit_body(emitter, &context, &rows, &mut |emitter, indices| {
                visit(emitter, &Elements::computed(emitter, context.clone(), indices));
            });
        });
    }
    let Some(divisor) = row_divisor(emitter) else {
        return walk_line(emitter, factors, Line::new(range, emitter.extent(0)), &mut |emitter, context, indices| {
            let elements = Elements::compute(emitter, context, indices);
            visit(emitter, &elements);
        });
    };
    for_each_row(emitter, divisor, range, |emitter, row, columns| {
        walk_line(emitter, factors, Line::new(columns, row.length), &mut |emitter, context, columns| {
            let elements = Elements::compute_in_row(emitter, context, row, columns);
            visit(emitter, &elements);
        });
    });
}

/// A part of `0..extent`.
#[derive(Clone, Copy)]
struct Line<'k> {
    range: Interval<'k>,
    /// The part of the range that tiles may cover.
    for_tiles: Interval<'k>,
    extent: Reg<'k>,
}

impl<'k> Line<'k> {
    fn new(range: Interval<'k>, extent: Reg<'k>) -> Self {
        Self { range, for_tiles: range, extent }
    }
}

/// Gives `run` the indices of a line, a tile at a time where it can.
fn walk_line<'k>(
    emitter: &mut Emitter<'k>,
    factors: SimdFactors,
    Line { range, for_tiles, extent }: Line<'k>,
    run: &mut dyn FnMut(&mut Emitter<'k>, Context<'k>, Unrolled<'k>),
) {
    let builder = emitter.builder;
    let tile = factors.tile();
    if tile == 1 {
        return builder.for_range(range.start, range.end, |at| run(emitter, Context::scalar(), at.into()));
    }

    let SimdFactors { vector, unroll } = factors;
    let first = builder.symbol("first", builder.index_ty());
    let axis = PeeledAxis { counter: first, scale: 1, range: Interval::up_to(extent), is_tiled: true };
    let Interior { bounds, code } = Interior::emit(emitter, &Context::scalar(), vec![axis], |emitter, context| {
        let indices = (0..unroll).map(|instance| first + builder.iota(vector) + instance * vector).collect();
        run(emitter, context.shaped(unroll as usize, vector), indices);
    });
    let inside = bounds.clip(first, tile, for_tiles);
    let tiles = bounds.may_exist().select((inside.end - inside.start).div_rem(tile).0, 0);
    builder.for_unrolled(builder.index(0), tiles, Some(1), |at| code.run_at(&[(first, inside.start + at * tile)]));

    // The order does not matter, so one loop takes both edges and jumps over the tiles.
    let tiled_len = tiles * tile;
    builder.for_unrolled(range.start, range.end - tiled_len, Some(1), |at| {
        run(emitter, Context::scalar(), at.lt(inside.start).select(at, at + tiled_len).into());
    });
}
