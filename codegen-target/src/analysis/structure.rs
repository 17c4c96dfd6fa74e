//! The structure that a schedule follows from: strides, reuse, divergence and cost.

use rustc_hash::FxHashMap;

use super::access::{MemoryAccess, Stride, Strides};
use super::{Facts, StmtKey};
use crate::host_ir::Expr;
use crate::ir::{Block, Op, Parallel, Range, Sink, Stmt, Value};
use crate::spec::{KernelSpec, Location};
use crate::{Prim, ScalarType};

/// What a loop of unknown length is taken to run.
const UNKNOWN_TRIPS: f64 = 64.0;
/// A range that is known to be shorter is not worth vectors or lanes.
const SHORT_RANGE: i64 = 8;

/// An operation in the body that a table's inner factors can apply to.
#[derive(Clone)]
pub(crate) struct Inner<'a> {
    pub stmt: &'a Stmt,
    pub parallel: &'a Parallel,
    /// The range that takes the factors. Those after it are short.
    pub range: usize,
    /// The length of the ranges up to that one, if the host knows it.
    pub count: Option<Expr>,
    /// Whether it stands directly in the body.
    pub is_top: bool,
    /// Whether no other such operation is inside it.
    pub is_leaf: bool,
    /// Whether each of its own elements keeps an array.
    pub holds_array: bool,
    /// Its share of an element's cost, and how often an element runs it.
    pub cost: f64,
    pub runs: f64,
}

impl Inner<'_> {
    pub fn index(&self) -> Value {
        self.parallel.body.params[self.range]
    }

    pub fn is_reduce(&self) -> bool {
        matches!(self.parallel.sink, Sink::Reduce(_))
    }

    pub fn is_scan(&self) -> bool {
        matches!(self.parallel.sink, Sink::Scan(_))
    }

    /// Whether its elements must be combined in order.
    pub fn is_ordered(&self) -> bool {
        self.is_scan() || self.parallel.sink.combiner().is_some_and(|combiner| !combiner.commutative)
    }
}

/// A load of a reduction that does not move along one of the last two axes, so that a tile can share it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reused {
    pub value: Value,
    /// The one of the two that it does move along.
    pub axis: usize,
    /// Whether it is contiguous along the reduction.
    pub is_along_inner: bool,
}

#[derive(Default)]
pub(crate) struct Structure<'a> {
    pub accesses: Vec<MemoryAccess>,
    pub inner: Vec<Inner<'a>>,
    /// The loads to stage, if the body is one reduction with reuse along both of the last two axes.
    pub reused: Vec<Reused>,
    /// Roughly, the operations that one element takes.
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
        let found = Self::default();
        let mut walk = Walk { spec, facts, splits_all, found, strides: FxHashMap::default(), weight: 1.0, depth: 0 };
        let mut position = Strides::default();
        for (index, extent) in &spec.stage().axes {
            let own = walk.start(*index);
            position = position.map(|stride| stride.times(extent.as_integer())).plus(&own);
        }
        spec.statements().for_each(|stmt| walk.statement(stmt));
        let kept = &spec.stage().results[usize::from(spec.stage().has_key())..];
        let position = match &spec.stage().sink {
            Sink::Scatter { .. } => walk.of(spec.stage().results[0]),
            Sink::Pack { .. } => position.map(|stride| stride.times(Some(kept.len() as i64))),
            _ => position,
        };
        kept.iter().for_each(|&value| walk.store(value, &position));
        let mut found = walk.found;
        found.has_private = spec.statements().any(|stmt| facts.holds_array(stmt, &spec.function));
        found.reused = found.find_reused(spec, facts).unwrap_or_default();
        found
    }

    /// The operations that the inner factors apply to.
    pub fn mapped(&self, deep: bool) -> impl Iterator<Item = &Inner<'a>> {
        self.inner.iter().filter(move |inner| if deep { inner.is_leaf } else { inner.is_top })
    }

    /// The longest range that the host knows among the operations directly in the body, or 1.
    pub fn longest_range(&self) -> Expr {
        let counts = self.mapped(false).filter_map(|inner| inner.count.clone());
        counts.reduce(|a, b| a.max(b)).unwrap_or(1u32.into())
    }

    pub fn find(&self, stmt: &Stmt, deep: bool) -> Option<&Inner<'a>> {
        self.mapped(deep).find(|inner| StmtKey::from(inner.stmt) == stmt.into())
    }

    fn find_reused(&self, spec: &KernelSpec, facts: &Facts<'_>) -> Option<Vec<Reused>> {
        let [inner] = self.mapped(false).collect::<Vec<_>>()[..] else { return None };
        let first = spec.stage().axes.len().checked_sub(2)?;
        let is_plain = inner.is_reduce() && inner.parallel.ranges.len() == 1 && inner.count.is_some();
        let mut reused = Vec::new();
        for access in self.accesses.iter().filter(|access| is_plain && access.moves_with(inner.index())) {
            let (_, value) = access.load?;
            let moves = [first, first + 1].map(|axis| access.moves_with(spec.stage().axes[axis].0));
            let is_unconditional = inner.parallel.body.stmts.iter().any(|stmt| stmt.results == [value]);
            if moves[0] != moves[1] && is_unconditional && is_simple(value, spec, facts, inner.index(), 8) {
                let is_along_inner = access.along(inner.index()).is_dense();
                reused.push(Reused { value, axis: first + usize::from(moves[1]), is_along_inner });
            }
        }
        let has = |axis| reused.iter().any(|load| load.axis == axis);
        (has(first) && has(first + 1) && !self.has_private).then_some(reused)
    }
}

/// Whether a value follows from the indices and the host's values in a few steps that cannot fail.
fn is_simple(value: Value, spec: &KernelSpec, facts: &Facts<'_>, inner: Value, steps: u32) -> bool {
    let all =
        |values: &[Value]| steps > 0 && values.iter().all(|&value| is_simple(value, spec, facts, inner, steps - 1));
    let is_captured = |value: Value| spec.captures.iter().any(|capture| capture.0 == value);
    match facts.definitions.get(&value).map(|stmt| &stmt.op) {
        Some(Op::Const(_)) => true,
        Some(Op::Prim(Prim::Div | Prim::Rem, args)) => {
            facts.constant(args[1]).is_some_and(|divisor| divisor != 0) && all(args)
        }
        Some(Op::Prim(_, args)) => all(args),
        Some(Op::Load(access)) => access.checked == 0 && is_captured(access.array) && all(&access.indices),
        Some(_) => false,
        None => value == inner || is_captured(value) || spec.stage().axes.iter().any(|axis| axis.0 == value),
    }
}

struct Walk<'a> {
    spec: &'a KernelSpec,
    facts: &'a Facts<'a>,
    splits_all: bool,
    found: Structure<'a>,
    strides: FxHashMap<Value, Strides>,
    weight: f64,
    depth: u32,
}

impl<'a> Walk<'a> {
    fn of(&self, value: Value) -> Strides {
        self.strides.get(&value).cloned().unwrap_or_default()
    }

    fn start(&mut self, index: Value) -> Strides {
        self.strides.insert(index, Strides([(index, Stride::Known(1))].into_iter().collect()));
        self.of(index)
    }

    /// The strides of something that depends on all of `values` in no simple way.
    fn mixed(&self, values: impl IntoIterator<Item = Value>) -> Strides {
        values.into_iter().fold(Strides::default(), |all, value| all.plus(&self.of(value))).map(|_| Stride::Irregular)
    }

    fn note_type(&mut self, scalar: ScalarType) {
        let found = &mut self.found;
        found.narrowest = found.narrowest.into_iter().chain([scalar]).min_by_key(|scalar| scalar.bytes());
        found.widest = found.widest.into_iter().chain([scalar]).max_by_key(|scalar| scalar.bytes());
    }

    fn touch(&mut self, scalar: ScalarType, strides: Strides, weight: f64, load: Option<(Value, Value)>) {
        if !strides.0.is_empty() {
            self.note_type(scalar);
            self.found.accesses.push(MemoryAccess { strides, bytes: scalar.bytes() as u32, weight, load });
        }
    }

    fn store(&mut self, value: Value, position: &Strides) {
        let (mut position, mut weight) = (position.clone(), 1.0);
        for size in self.facts.shapes.get(&value).into_iter().flatten() {
            position = position.map(|stride| stride.times(size.as_integer()));
            weight *= size.as_integer().map_or(UNKNOWN_TRIPS, |size| size as f64);
        }
        if let Some(Stmt { op: Op::Parallel(parallel), .. }) = self.facts.definitions.get(&value)
            && let Some(&last) = parallel.body.params.last().filter(|_| self.facts.direct.contains(&value))
        {
            position.0.push((last, Stride::Known(1)));
        }
        self.touch(self.spec.function.type_of(value).scalar, position, weight, None);
    }

    fn address(&self, array: Value, indices: impl Iterator<Item = Strides>) -> Strides {
        let size = |axis: usize| self.facts.shapes.get(&array).and_then(|shape| shape[axis].as_integer());
        indices
            .enumerate()
            .fold(Strides::default(), |outer, (axis, index)| outer.map(|stride| stride.times(size(axis))).plus(&index))
    }

    fn prim(&self, prim: Prim, args: &[Value]) -> Strides {
        let (a, b) = (self.of(args[0]), self.of(args[args.len() - 1]));
        let negated = |strides: &Strides| strides.map(|stride| stride.times(Some(-1)));
        if self.spec.function.type_of(args[0]).scalar != ScalarType::I64 {
            return self.mixed(args.iter().copied());
        }
        match prim {
            Prim::Add => a.plus(&b),
            Prim::Sub => a.plus(&negated(&b)),
            Prim::Neg => negated(&a),
            Prim::Mul if b.0.is_empty() => a.map(|stride| stride.times(self.facts.constant(args[1]))),
            Prim::Mul if a.0.is_empty() => b.map(|stride| stride.times(self.facts.constant(args[0]))),
            // Away from the edges, a clamp or a wrap-around does nothing.
            Prim::Min | Prim::Max if a.0.is_empty() || b.0.is_empty() => a.plus(&b),
            Prim::Rem if b.0.is_empty() && self.facts.constant(args[1]).is_none() => a,
            _ => self.mixed(args.iter().copied()),
        }
    }

    fn block(&mut self, block: &'a Block, trips: f64) {
        let weight = self.weight;
        (self.weight, self.depth) = ((weight * trips).min(1e12), self.depth + 1);
        block.stmts.iter().for_each(|stmt| self.statement(stmt));
        (self.weight, self.depth) = (weight, self.depth - 1);
    }

    /// Starts a loop's index, and gives its likely length.
    fn range(&mut self, index: Value, range: Range) -> f64 {
        let (start, own) = (self.of(range.start), self.start(index));
        self.strides.insert(index, own.plus(&start));
        let bounds = self.mixed([range.start, range.end]);
        self.found.diverges |= self.spec.stage().axes.iter().any(|axis| bounds.0.iter().any(|bound| bound.0 == axis.0));
        self.found.has_open_loop |= self.facts.count(range).is_none();
        self.facts.trips(range).map_or(UNKNOWN_TRIPS, |trips| trips as f64)
    }

    fn parallel(&mut self, stmt: &'a Stmt, parallel: &'a Parallel) {
        let ranges = parallel.body.params.iter().zip(&parallel.ranges);
        let trips = ranges.map(|(&index, &range)| self.range(index, range)).product();
        let (before, cost_before) = (self.found.inner.len(), self.found.cost);
        self.block(&parallel.body, trips);
        parallel.sink.combiner().inspect(|combiner| self.block(&combiner.block, trips));
        let is_long = |range: &Range| self.facts.trips(*range).is_none_or(|trips| trips >= SHORT_RANGE);
        let holds_array = parallel.body.stmts.iter().any(|stmt| self.facts.holds_array(stmt, &self.spec.function));
        if holds_array && !(self.splits_all && self.depth == 0) {
            return;
        }
        if let Some(range) = parallel.ranges.iter().rposition(is_long) {
            let counts: Option<Vec<Expr>> =
                parallel.ranges[..=range].iter().map(|&range| self.facts.count(range)).collect();
            let (is_top, is_leaf) = (self.depth == 0, self.found.inner.len() == before);
            let (count, cost) = (counts.map(Expr::product), self.found.cost - cost_before);
            let runs = self.weight;
            self.found.inner.push(Inner { stmt, parallel, range, count, is_top, is_leaf, holds_array, cost, runs });
        }
    }

    fn statement(&mut self, stmt: &'a Stmt) {
        let mut uses = Vec::new();
        stmt.for_each_use(&mut |value| uses.push(value));
        let mut strides = self.mixed(uses);
        let scalar = stmt.results.first().map(|&result| self.spec.function.type_of(result).scalar);
        let is_host_array = |array: &Value| {
            self.spec.captures.iter().any(|(value, home)| value == array && matches!(home, Location::Memory(_)))
        };
        let mut cost = 1.0;
        match &stmt.op {
            Op::Const(_) => cost = 0.0,
            Op::Prim(prim, args) => {
                strides = self.prim(*prim, args);
                if matches!(prim, Prim::Popcount | Prim::Clz | Prim::MulHi)
                    && scalar.is_some_and(|scalar| scalar.bytes() == 8)
                {
                    self.found.lanewise += self.weight;
                }
                cost = if prim.is_approximate() {
                    16.0
                } else if matches!(prim, Prim::Div | Prim::Rem | Prim::Sqrt) {
                    5.0
                } else {
                    1.0
                };
                if let Some(scalar) = scalar.filter(|scalar| scalar.is_float() && !strides.0.is_empty()) {
                    self.note_type(scalar);
                }
            }
            Op::Load(access) => {
                let address = self.address(access.array, access.indices.iter().map(|&index| self.of(index)));
                if is_host_array(&access.array) {
                    let scalar = self.spec.function.type_of(access.array).scalar;
                    self.touch(scalar, address, self.weight, Some((access.array, stmt.results[0])));
                }
            }
            Op::Sample { array, coordinates, .. } => {
                cost = f64::from(6 << coordinates.len());
                self.touch(ScalarType::F32, strides.clone(), self.weight, Some((*array, stmt.results[0])));
                if is_host_array(array) && !self.found.sampled.contains(array) {
                    self.found.sampled.push(*array);
                }
            }
            Op::Call { .. } => (cost, self.found.has_open_loop) = (200.0, true),
            Op::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|block| self.block(block, 1.0)),
            Op::Loop { range, body, .. } => {
                let trips = range.map_or(UNKNOWN_TRIPS, |range| self.range(body.params[0], range));
                let state = &body.params[usize::from(range.is_some())..];
                self.strides.extend(state.iter().map(|&param| (param, strides.clone())));
                self.found.has_open_loop |= range.is_none();
                self.block(body, trips);
            }
            Op::Exit { .. } => self.found.diverges |= !strides.0.is_empty(),
            Op::Parallel(parallel) => self.parallel(stmt, parallel),
            _ => {}
        }
        self.found.has_loop |= matches!(stmt.op, Op::Loop { .. } | Op::Parallel(_)) && self.facts.unrolled(stmt) == 0;
        self.found.cost += cost * self.weight;
        self.strides.extend(stmt.results.iter().map(|&result| (result, strides.clone())));
    }
}
