//! The traits of a kernel that its schedule follows from: accesses, inner operations, reuse, divergence and cost.
//!
//! The heuristics see a kernel only through these, and so recognize no particular program. They are found in one walk,
//! which knows how often each statement runs for one element of the kernel.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cost::{Cost, Meter};
use super::reuse::find_reused;
use super::strides::{StrideTable, Strides};
use super::{Facts, Inner, MemoryAccess, Reused, Stride};
use crate::host_ir::Expr;
use crate::ir::{Affine, Block, Coefficient, LoopId, Op, Parallel, Prim, Range, ScalarType, Sink, Stmt, Value};
use crate::spec::{KernelSpec, Location, StageAxis};

/// What a loop of unknown length is taken to run.
const TYPICAL_TRIPS: f64 = 64.0;
/// Estimates stop growing here, so that a deep nest does not make them infinite.
const MAX_ESTIMATE: f64 = 1e12;
/// A range that is known to be shorter is not worth vectors or lanes.
const MIN_SPREAD_TRIPS: i64 = 8;

#[derive(Default)]
pub(crate) struct Structure<'a> {
    /// The loads and stores of the host's arrays whose addresses move with some index.
    pub accesses: Vec<MemoryAccess>,
    /// Inner ones come before those around them.
    pub inner: Vec<Inner<'a>>,
    /// The loads to stage, if the body is one reduction with reuse along both of the last two axes.
    pub reused: Vec<Reused>,
    /// The likely time of one element, in additions.
    pub cost: f64,
    /// The part of that in operations that few instruction sets have for vectors.
    pub lanewise: f64,
    /// Whether elements run loops of different lengths.
    pub diverges: bool,
    /// Whether a loop remains after unrolling.
    pub has_loop: bool,
    /// Whether a loop's length comes from data, which may be garbage after a failure.
    pub has_open_loop: bool,
    /// Whether each element keeps an array of its own.
    pub has_private: bool,
    /// The host's arrays that are sampled.
    pub sampled: Vec<Value>,
    /// The narrowest and widest type that is loaded, stored or computed in floating point.
    pub narrowest: Option<ScalarType>,
    pub widest: Option<ScalarType>,
}

impl<'a> Structure<'a> {
    /// With `splits_all`, a range directly in the body counts as inner even if each of its elements keeps an array.
    pub fn of(spec: &'a KernelSpec, facts: &'a Facts<'a>, splits_all: bool) -> Self {
        let mut time = LikelyTime { facts, of_loops: FxHashMap::default() };
        let cost = time.measure(spec.statements());
        let host_arrays = spec.captures.iter().filter(|capture| matches!(capture.location, Location::Memory(_)));
        let mut walk = Walk {
            spec,
            facts,
            splits_all,
            strides: StrideTable::new(spec, facts),
            loop_times: time.of_loops,
            host_arrays: host_arrays.map(|capture| capture.value).collect(),
            private_arrays: 0,
            found: Self { cost, ..Self::default() },
        };
        for stmt in spec.statements() {
            walk.statement(stmt, Context { runs: 1.0, is_top: true });
        }
        walk.note_stores();

        let mut found = walk.found;
        found.has_private = walk.private_arrays > 0;
        if let [only] = found.mapped(false).collect::<Vec<_>>()[..]
            && !found.has_private
        {
            found.reused = find_reused(spec, facts, only, &found.accesses).unwrap_or_default();
        }
        found
    }

    /// The operations that the inner factors apply to: the innermost ones if `deep`, and else those directly in the body.
    pub fn mapped(&self, deep: bool) -> impl Iterator<Item = &Inner<'a>> {
        self.inner.iter().filter(move |inner| if deep { inner.is_leaf } else { inner.is_top })
    }

    /// The longest range that the host knows among the operations directly in the body, or 1.
    pub fn longest_range(&self) -> Expr {
        let counts = self.mapped(false).filter_map(|inner| inner.count.clone());
        counts.reduce(|longest, count| longest.max(count)).unwrap_or(1u32.into())
    }
}

/// How often an operation is taken to run its blocks.
fn likely_trips(op: &Op, facts: &Facts<'_>) -> f64 {
    if let Op::Loop { range: None, .. } = op {
        return TYPICAL_TRIPS;
    }
    let trips = op.ranges().iter().map(|&range| facts.trips(range).map_or(TYPICAL_TRIPS, |trips| trips as f64));
    trips.fold(1.0, |product, trips| (product * trips).min(MAX_ESTIMATE))
}

struct LikelyTime<'a> {
    facts: &'a Facts<'a>,
    /// The time of all of each loop's iterations.
    of_loops: FxHashMap<LoopId, f64>,
}

impl Meter for LikelyTime<'_> {
    type Amount = f64;

    fn sum(parts: impl Iterator<Item = f64>) -> f64 {
        parts.fold(0.0, |sum, part| sum + part)
    }

    fn statement(&mut self, stmt: &Stmt, own: Cost, inside: f64) -> f64 {
        let iterations = (inside * likely_trips(&stmt.op, self.facts)).min(MAX_ESTIMATE);
        if let Some(id) = stmt.loop_id() {
            self.of_loops.insert(id, iterations);
        }
        f64::from(own.time) + iterations
    }
}

/// Where a statement stands.
#[derive(Clone, Copy)]
struct Context {
    /// How often it runs for one element of the kernel.
    runs: f64,
    /// Whether it is directly in the body.
    is_top: bool,
}

struct Walk<'a> {
    spec: &'a KernelSpec,
    facts: &'a Facts<'a>,
    splits_all: bool,
    strides: StrideTable<'a>,
    loop_times: FxHashMap<LoopId, f64>,
    host_arrays: FxHashSet<Value>,
    /// How many statements so far keep an array for each element.
    private_arrays: usize,
    found: Structure<'a>,
}

impl<'a> Walk<'a> {
    fn scalar_type(&self, value: Value) -> ScalarType {
        self.spec.function.type_of(value).scalar
    }

    fn block(&mut self, block: &'a Block, context: Context) {
        for stmt in &block.stmts {
            self.statement(stmt, context);
        }
    }

    fn statement(&mut self, stmt: &'a Stmt, context: Context) {
        self.private_arrays += usize::from(self.keeps_array(stmt));
        self.found.has_loop |= stmt.op.repeats() && self.facts.unrolled(stmt) == 0;
        for &range in stmt.op.ranges() {
            self.note_range(range);
        }
        let runs = (context.runs * likely_trips(&stmt.op, self.facts)).min(MAX_ESTIMATE);
        let inside = Context { runs, is_top: false };
        match &stmt.op {
            Op::Prim(prim, _) => self.note_primitive(*prim, stmt.results[0], context),
            Op::Load(access) if self.host_arrays.contains(&access.array) => {
                let load = Some((access.array, stmt.results[0]));
                self.note_access(self.scalar_type(access.array), self.strides.address(access), context.runs, load);
            }
            Op::Sample { array, .. } => {
                let strides = self.strides.of(stmt.results[0]);
                self.note_access(ScalarType::F32, strides, context.runs, Some((*array, stmt.results[0])));
                if self.host_arrays.contains(array) && !self.found.sampled.contains(array) {
                    self.found.sampled.push(*array);
                }
            }
            Op::Call { .. } => self.found.has_open_loop = true,
            Op::If { then, otherwise, .. } => {
                self.block(then, inside);
                self.block(otherwise, inside);
            }
            Op::Loop { range, body, .. } => {
                self.found.has_open_loop |= range.is_none();
                self.block(body, inside);
            }
            Op::Exit { when, .. } if self.facts.is_uniform(*when) => {}
            Op::Exit { .. } => stmt.op.for_each_operand(|value| self.found.diverges |= self.strides.moves(value)),
            Op::Parallel(parallel) => self.parallel(stmt, parallel, context, inside),
            _ => {}
        }
    }

    /// Whether the statement itself needs memory for each element. A literal does only if a helper is to index it.
    fn keeps_array(&self, stmt: &Stmt) -> bool {
        let is_literal =
            |value| self.facts.definitions.get(value).is_some_and(|it| matches!(it.op, Op::Literal { .. }));
        let is_private =
            |value: &Value| self.spec.function.type_of(*value).is_array() && !self.facts.direct.contains(value);
        match &stmt.op {
            Op::Literal { .. } | Op::Reshape { .. } => false,
            Op::Call { args, .. } => args.iter().any(is_literal),
            _ => stmt.results.iter().any(is_private),
        }
    }

    fn note_range(&mut self, range: Range) {
        let ends = self.strides.irregular([range.start, range.end]);
        self.found.diverges |= self.spec.stage().axes.iter().any(|axis| ends.coefficient(axis.index) != Stride::ZERO);
        self.found.has_open_loop |= self.facts.count(range).is_none();
    }

    fn note_primitive(&mut self, prim: Prim, result: Value, context: Context) {
        let scalar = self.scalar_type(result);
        if matches!(prim, Prim::Popcount | Prim::Clz | Prim::MulHi) && scalar.bytes() == 8 {
            self.found.lanewise += context.runs;
        }
        if scalar.is_float() && self.strides.moves(result) {
            self.note_type(scalar);
        }
    }

    fn note_type(&mut self, scalar: ScalarType) {
        if self.found.narrowest.is_none_or(|narrowest| scalar.bytes() < narrowest.bytes()) {
            self.found.narrowest = Some(scalar);
        }
        if self.found.widest.is_none_or(|widest| scalar.bytes() >= widest.bytes()) {
            self.found.widest = Some(scalar);
        }
    }

    fn note_access(&mut self, scalar: ScalarType, strides: Strides, weight: f64, load: Option<(Value, Value)>) {
        if !strides.terms.is_empty() {
            self.note_type(scalar);
            self.found.accesses.push(MemoryAccess { strides, bytes: scalar.bytes() as u32, weight, load });
        }
    }

    fn parallel(&mut self, stmt: &'a Stmt, parallel: &'a Parallel, context: Context, inside: Context) {
        let inner_before = self.found.inner.len();
        let private_before = self.private_arrays;
        self.block(&parallel.body, inside);
        let holds_array = self.private_arrays > private_before;
        if let Some(combiner) = parallel.sink.combiner() {
            self.block(&combiner.block, inside);
        }
        if parallel.scans_lines() || self.facts.sweeps.absorbs(stmt) {
            return;
        }
        if holds_array && !(self.splits_all && context.is_top) {
            return;
        }
        let is_long = |range: &Range| self.facts.trips(*range).is_none_or(|trips| trips >= MIN_SPREAD_TRIPS);
        let Some(range) = parallel.ranges.iter().rposition(is_long) else { return };
        let counts: Option<Vec<Expr>> = parallel.ranges[..=range].iter().map(|&it| self.facts.count(it)).collect();
        self.found.inner.push(Inner {
            stmt,
            parallel,
            range,
            count: counts.map(Expr::product),
            is_top: context.is_top,
            is_leaf: self.found.inner.len() == inner_before,
            holds_array,
            cost: context.runs * self.loop_times[&stmt.loop_id().expect("a range has an index")],
            runs: context.runs,
        });
    }

    /// Notes the stores of the sink, as if all that do not scatter stored each element at its own position.
    fn note_stores(&mut self) {
        let stage = self.spec.stage();
        let (before, after) = stage.axes.split_at(stage.axes_before_value());
        let mut position = through_axes(Strides::default(), before);
        match stage.sink {
            Sink::Scatter { .. } if stage.sink.is_region() => {
                position = self.strides.address_in(Some(stage.base_shape()), &stage.keys()[1..]);
            }
            Sink::Scatter { .. } => position = self.strides.of(stage.results[0]),
            Sink::Pack { .. } => position = position.times(Stride::Known(stage.values().len() as i64)),
            _ => {}
        }
        for &value in stage.values() {
            self.note_store(value, position.clone(), after);
        }
    }

    /// Notes the store of a scalar, or those of an array's elements. `after` are the axes that follow its own.
    fn note_store(&mut self, value: Value, mut address: Strides, after: &[StageAxis]) {
        let mut elements = 1.0;
        for size in self.facts.shapes.get(&value).into_iter().flatten() {
            address = address.times(Stride::of_invariant(size.as_integer()));
            elements *= size.as_integer().map_or(TYPICAL_TRIPS, |size| size as f64);
        }
        if self.facts.direct.contains(&value)
            && let Some(&last_index) = self.facts.definitions[&value].op.indices().last()
        {
            address.add_term(last_index, Stride::ONE);
        }
        self.note_access(self.scalar_type(value), through_axes(address, after), elements, None);
    }
}

/// The strides of a row-major address that has these further axes.
fn through_axes(mut address: Strides, axes: &[StageAxis]) -> Strides {
    for StageAxis { index, extent } in axes {
        address = Affine::atom(*index).plus(Stride::of_invariant(extent.as_integer()), &address);
    }
    address
}
