//! Finds the [windows](crate::spec::Pipeline) of a chain of maps: what each must compute for one tile of the last.
//!
//! This is bounds inference as in Halide, from consumers to producers. A stage's indices are bounded by its window, which
//! bounds the indices of its loads, and the hull of all loads of an array is the window of the stage that makes it.
//!
//! A [footprint](super::Footprint) is the exact box for given sizes. A window is coarser, but moves evenly with the tile,
//! so it has a greatest length by which memory can be set aside. An index that does not move so needs its whole axis.
//!
//! `bounds` has the arithmetic, and `stage` looks at one map.

mod bounds;
mod stage;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

pub(crate) use self::bounds::HostScalars;
use self::bounds::{Bounder, Bounds, Definition, Linear, TileAxis, UNIT};
use super::{Extent, Interval, Side};
use crate::host_ir::Expr;
use crate::ir::{Function, Parallel, Stmt, Value};
use crate::spec::{Pipeline, Reach, SharedLoop, Window, WindowArray, WindowAxis};

/// An index that is the sum of two of the tile's follows one, if the other has at most this constant length.
const MOST_FOLDED_EXTENT: i64 = 32;
/// The size that an input's axis is taken to have if it is not known.
const TYPICAL_INPUT_SIZE: u32 = 64;

/// How a client spells the host's scalars, and what it knows of the sizes of the arrays that a pipeline reads.
pub(crate) trait HostSizes {
    fn scalar(&mut self, value: Value) -> Expr;
    fn size(&mut self, array: Value, axis: usize) -> Option<Expr>;
}

/// The windows of a chain of maps, which grows from its last stage backward.
#[derive(Clone)]
pub(crate) struct WindowFinder<'a> {
    function: &'a Function,
    host: &'a HostScalars,
    tile: Vec<TileAxis>,
    /// The last stage comes first.
    stages: Vec<FoundStage<'a>>,
    /// What the stages so far read of each array that none of them makes.
    reads: BTreeMap<Value, Vec<Need>>,
    naturals: BTreeSet<Value>,
}

#[derive(Clone)]
struct FoundStage<'a> {
    stmt: &'a Stmt,
    map: &'a Parallel,
    /// Each axis's bounds, if they follow one of the tile's axes.
    axes: Vec<Option<Following>>,
    element_shapes: Vec<Vec<Extent>>,
    work: u32,
    /// Whether its arrays are results too, which the last stage copies from their windows.
    is_kept: bool,
}

/// The indices that are read along one axis of an array.
#[derive(Clone)]
struct Need {
    bounds: Bounds,
    /// What the bounds take to be neither negative nor huge.
    naturals: BTreeSet<Value>,
}

/// Bounds that rise alike with one axis of the tile, and depend on no other.
#[derive(Clone)]
struct Following {
    axis: usize,
    slope: i128,
    /// The rest of each bound.
    offsets: Interval<Linear>,
}

impl<'a> WindowFinder<'a> {
    /// Starts from the last stage, unless the shapes that it gives cannot be found.
    pub fn new(function: &'a Function, host: &'a HostScalars, last: &'a Stmt) -> Option<Self> {
        let map = last.op.as_parallel()?;
        let picked_axis = stage::picked_axis(map, host);
        let (mut tile, mut axes) = (Vec::new(), Vec::new());
        for (axis, (&index, range)) in map.body.params.iter().zip(&map.ranges).enumerate() {
            if Some(axis) == picked_axis {
                axes.push(None);
            } else {
                axes.push(Some(Following { axis: tile.len(), slope: UNIT, offsets: Interval::default() }));
                tile.push(TileAxis { index, extent: range.end });
            }
        }
        let mut finder =
            Self { function, host, tile, stages: Vec::new(), reads: BTreeMap::new(), naturals: BTreeSet::new() };
        finder.add_stage(last, axes, false)?;
        Some(finder)
    }

    /// The windows of maps that are given in their order.
    pub fn of_chain(function: &'a Function, host: &'a HostScalars, maps: &'a [Stmt]) -> Option<Self> {
        let (last, producers) = maps.split_last()?;
        let finder = Self::new(function, host, last)?;
        producers.iter().rev().try_fold(finder, |finder, producer| finder.with_producer(producer, false))
    }

    /// Puts a map ahead of the stages so far, if they use its arrays only by loading them. One that `is_kept` has the
    /// ranges of the last stage, and its window holds the tile.
    pub fn with_producer(mut self, stmt: &'a Stmt, is_kept: bool) -> Option<Self> {
        if !self.stages.iter().all(|reader| stage::only_loads(reader.stmt, &stmt.results)) {
            return None;
        }
        let mut needs: Vec<Vec<Need>> = stmt.results.iter().filter_map(|array| self.reads.remove(array)).collect();
        if is_kept {
            let own =
                |axis: &TileAxis| Need { bounds: bounds::exactly(bounds::atom(axis.index)), naturals: BTreeSet::new() };
            needs.push(self.tile.iter().map(own).collect());
        }
        let picked_axis = stage::picked_axis(stmt.op.as_parallel()?, self.host);
        let mut axes = Vec::new();
        for axis in 0..stmt.op.ranges().len() {
            let need = needs.iter().map(|need| need[axis].clone()).reduce(|all, need| self.hull(all, need))?;
            let following = self.following(&need.bounds).filter(|_| Some(axis) != picked_axis);
            if following.is_some() {
                self.naturals.extend(need.naturals);
            }
            axes.push(following);
        }
        self.add_stage(stmt, axes, is_kept)?;
        Some(self)
    }

    fn add_stage(&mut self, stmt: &'a Stmt, axes: Vec<Option<Following>>, is_kept: bool) -> Option<()> {
        let map = stmt.op.as_parallel()?;
        let mut inside = stage::definitions(&map.body);
        let shape_of = |&value: &Value| stage::shape_of(value, self.function, &inside);
        let element_shapes = map.body.results.iter().map(shape_of).collect::<Option<_>>()?;

        let nothing_inside = FxHashMap::default();
        let mut outside = Bounder::new(self.function, self.host, &self.tile, &nothing_inside);
        for ((&index, range), axis) in map.body.params.iter().zip(&map.ranges).zip(&axes) {
            let bounds = match axis {
                Some(Following { axis, slope, offsets }) => {
                    let moving = Linear::atom(self.tile[*axis].index).times(*slope);
                    Interval::from_ends(|side| Some(moving.clone().plus(1, offsets.end(side))))
                }
                None => outside.whole(range.end),
            };
            inside.insert(index, Definition::Bounded(Box::new(bounds)));
        }
        self.naturals.extend(outside.naturals);

        for load in stage::loads(&map.body).into_iter().filter(|load| !inside.contains_key(&load.array)) {
            let mut needs = Vec::new();
            for &index in &load.indices {
                let mut bounder = Bounder::new(self.function, self.host, &self.tile, &inside);
                needs.push(Need { bounds: bounder.bounds(index), naturals: bounder.naturals });
            }
            if let Some(earlier) = self.reads.remove(&load.array) {
                needs = earlier.into_iter().zip(needs).map(|(earlier, need)| self.hull(earlier, need)).collect();
            }
            self.reads.insert(load.array, needs);
        }
        let work = stage::work(&map.body, self.function, self.host);
        self.stages.push(FoundStage { stmt, map, axes, element_shapes, work, is_kept });
        Some(())
    }

    fn hull(&self, a: Need, b: Need) -> Need {
        let nothing_inside = FxHashMap::default();
        let mut bounder = Bounder::new(self.function, self.host, &self.tile, &nothing_inside);
        let bounds = bounder.hull(&a.bounds, &b.bounds);
        bounder.naturals.extend(a.naturals.into_iter().chain(b.naturals));
        Need { bounds, naturals: bounder.naturals }
    }

    fn following(&self, bounds: &Bounds) -> Option<Following> {
        let mut offsets = Interval::new(bounds.least.clone()?, bounds.greatest.clone()?);
        let slopes = |offsets: &Interval<Linear>, axis: usize| {
            Interval::from_ends(|side| offsets.end(side).coefficient(self.tile[axis].index))
        };
        let mut moving: Vec<usize> =
            (0..self.tile.len()).filter(|&axis| slopes(&offsets, axis) != Interval::default()).collect();
        let constant_extent = |axis: usize| self.host.constant(self.tile[axis].extent);
        moving.sort_by_key(|&axis| constant_extent(axis).unwrap_or(i64::MAX));

        let axis = moving.pop()?;
        let Interval { least: slope, greatest: upper_slope } = slopes(&offsets, axis);
        offsets =
            Interval::from_ends(|side| offsets.end(side).clone().substitute(self.tile[axis].index, &Linear::default()));
        for other in moving {
            let last = constant_extent(other).filter(|extent| (1..=MOST_FOLDED_EXTENT).contains(extent))? - 1;
            offsets = Interval::from_ends(|side| {
                let rises = *slopes(&offsets, other).end(side) > 0;
                let worst = if rises == (side == Side::Upper) { last } else { 0 };
                offsets.end(side).clone().substitute(self.tile[other].index, &Linear::constant(worst.into()))
            });
        }
        (slope > 0 && slope == upper_slope).then_some(Following { axis, slope, offsets })
    }

    /// The windows, with their sizes as the client spells them.
    pub fn pipeline(&self, host: &mut dyn HostSizes) -> Pipeline {
        let stages: Vec<&FoundStage<'_>> = self.stages.iter().rev().collect();
        let mut windows: Vec<Window> = (0..stages.len()).map(|stage| self.window(&stages, stage, host)).collect();
        let kept = stages.iter().zip(&windows).filter(|(stage, _)| stage.is_kept);
        let kept: Vec<WindowArray> = kept.flat_map(|(_, window)| window.arrays.clone()).collect();
        windows.last_mut().expect("there is a last stage").arrays.extend(kept);

        let mut inputs = Vec::new();
        for (&value, needs) in &self.reads {
            let mut axes = Vec::new();
            for (axis, need) in needs.iter().enumerate() {
                let (first, size) = match constant_indices(&need.bounds) {
                    Some((first, count)) => (Some(first), count.into()),
                    None => (None, host.size(value, axis).unwrap_or(TYPICAL_INPUT_SIZE.into())),
                };
                axes.push(WindowAxis { size, reach: self.following(&need.bounds).map(|it| it.reach(host)), first });
            }
            let array = WindowArray { value, scalar: self.function.type_of(value).scalar, element_shape: Vec::new() };
            inputs.push(Window {
                axes,
                arrays: vec![array],
                picked_axis: None,
                last_reader: 0,
                work: 0,
                is_plain: true,
                is_contraction: false,
            });
        }
        let loops = shared_loops(&stages, &windows);
        Pipeline { stages: windows, inputs, loops, naturals: self.naturals.iter().map(|&it| host.scalar(it)).collect() }
    }

    fn window(&self, stages: &[&FoundStage<'_>], position: usize, host: &mut dyn HostSizes) -> Window {
        let FoundStage { stmt, map, axes, element_shapes, work, is_kept } = stages[position];
        let mut window_axes = Vec::new();
        for (range, axis) in map.ranges.iter().zip(axes) {
            let size = host.scalar(range.end);
            window_axes.push(WindowAxis { size, reach: axis.as_ref().map(|it| it.reach(host)), first: None });
        }
        let picked_axis = stage::picked_axis(map, self.host);
        let picked_size = picked_axis.map(|axis| window_axes.remove(axis).size);
        let mut arrays = Vec::new();
        for (&value, shape) in stmt.results.iter().zip(element_shapes) {
            let element_shape = picked_size.iter().cloned().chain(shape.iter().map(|it| size_of(it, host))).collect();
            arrays.push(WindowArray { value, scalar: self.function.type_of(value).scalar, element_shape });
        }
        let is_reader = |reader: &&FoundStage<'_>| !reader.loads_of(stmt).is_empty();
        let last_reader = stages.iter().rposition(is_reader).filter(|_| !is_kept).unwrap_or(stages.len() - 1);
        Window {
            axes: window_axes,
            arrays,
            picked_axis,
            last_reader,
            work: *work,
            is_plain: stage::is_plain(&map.body, self.function, self.host),
            is_contraction: picked_axis.is_none() && stage::is_contraction(map, self.host),
        }
    }
}

impl FoundStage<'_> {
    /// The indices at which it loads the arrays of a statement.
    fn loads_of(&self, producer: &Stmt) -> Vec<&[Value]> {
        let loads = stage::loads(&self.map.body).into_iter();
        loads.filter(|load| producer.results.contains(&load.array)).map(|load| &load.indices[..]).collect()
    }
}

impl Following {
    fn reach(&self, host: &mut dyn HostSizes) -> Reach {
        let Interval { least, greatest } = &self.offsets;
        let coefficients = least.terms.iter().chain(&greatest.terms).map(|&(_, coefficient)| coefficient);
        let common = coefficients.fold(gcd(UNIT, self.slope), gcd);
        // All else is a multiple of the common factor, so the constants may be rounded inward.
        let mut spell = |form: &Linear, constant: i128| {
            let terms =
                form.terms.iter().map(|&(value, coefficient)| host.scalar(value).times((coefficient / common) as i64));
            Expr::sum(terms.chain([Expr::from(constant as i64)]))
        };
        Reach {
            axis: self.axis,
            scale: (self.slope / common) as i64,
            divisor: (UNIT / common) as i64,
            least: spell(least, -(-least.constant).div_euclid(common)),
            greatest: spell(greatest, greatest.constant.div_euclid(common)),
        }
    }
}

/// The first index within some bounds and the number of all, if those are small constants.
fn constant_indices(bounds: &Bounds) -> Option<(i64, i64)> {
    let constant = |end: &Option<Linear>| {
        let form = end.as_ref().filter(|form| form.terms.is_empty())?;
        i32::try_from(form.constant.div_euclid(UNIT)).ok().map(i64::from)
    };
    let (first, last) = (constant(&bounds.least)?, constant(&bounds.greatest)?);
    (0..=last).contains(&first).then_some((first, last - first + 1))
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

fn size_of(extent: &Extent, host: &mut dyn HostSizes) -> Expr {
    match extent {
        Extent::Constant(size) => Expr::from(*size as i64),
        // The optimizer has made the ranges of maps and scans start at 0.
        Extent::Value(size) | Extent::Count(crate::ir::Range { end: size, .. }) => host.scalar(*size),
        Extent::Product(factors) => Expr::product(factors.iter().map(|factor| size_of(factor, host))),
    }
}

/// Finds runs of stages that need all of some outer axes, but each other's elements only at their own index of those.
fn shared_loops(stages: &[&FoundStage<'_>], windows: &[Window]) -> Vec<SharedLoop> {
    let mut loops = Vec::new();
    let mut end = stages.len() - 1;
    while end > 1 {
        let last = &windows[end - 1];
        let outer_axes = 0..last.axes.iter().rposition(|axis| axis.reach.is_some()).unwrap_or(0);
        let mut shared = SharedLoop {
            stages: end - 1..end,
            axes: outer_axes.filter(|&axis| last.axes[axis].reach.is_none()).collect(),
        };
        while let Some(producer) = shared.stages.start.checked_sub(1)
            && !shared.axes.is_empty()
            && can_join(producer, &shared, stages, windows)
        {
            shared.stages.start = producer;
        }
        end = shared.stages.start;
        if shared.stages.len() > 1 {
            loops.insert(0, shared);
        }
    }
    loops
}

fn can_join(producer: usize, shared: &SharedLoop, stages: &[&FoundStage<'_>], windows: &[Window]) -> bool {
    let is_in_step = |axis: usize| {
        let is_whole = windows[producer].axes.get(axis).is_some_and(|own| own.reach.is_none());
        is_whole
            && stages[shared.stages.clone()].iter().all(|reader| {
                let own_index = reader.map.body.params[axis];
                reader.map.ranges[axis] == stages[producer].map.ranges[axis]
                    && reader.loads_of(stages[producer].stmt).iter().all(|indices| indices[axis] == own_index)
            })
    };
    let keeps_apart = |window: &Window| window.is_contraction || window.picked_axis.is_some();
    windows[producer].last_reader < shared.stages.end
        && !windows[producer..shared.stages.end].iter().any(keeps_apart)
        && shared.axes.iter().all(|&axis| is_in_step(axis))
}
