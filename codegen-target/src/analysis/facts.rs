//! The tables that every other analysis of a kernel or helper starts from: definitions, uses, what the host knows,
//! shapes and code size.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code_size::CodeSize;
use super::contractions;
use super::cost::Meter;
use super::powers::{PowerOfTwo, Powers};
use super::shape::{Extent, ShapeRule};
use super::sweeps::Sweeps;
use crate::host_ir::Expr;
use crate::ir::{Block, Function, LoopId, Op, Prim, Range, Sink, Stmt, Value};
use crate::spec::{Capture, KernelSpec, Location, Stage};

/// What is known of the values of one kernel or helper.
#[derive(Default)]
pub(crate) struct Facts<'a> {
    /// The statement that gives each result.
    pub definitions: FxHashMap<Value, &'a Stmt>,
    /// The scalars that the host knows.
    pub host: FxHashMap<Value, Expr>,
    /// The sizes of arrays, except those that a helper is given.
    pub shapes: FxHashMap<Value, Vec<Expr>>,
    /// The values that a kernel reads from the host program's memory.
    pub captured: FxHashSet<Value>,
    /// How often each value is used, if at all.
    pub uses: FxHashMap<Value, u32>,
    /// Arrays that are only ever a map's value, and so are built where that goes, with no copy.
    pub direct: FxHashSet<Value>,
    pub sweeps: Sweeps,
    /// The operations that the body has once its short loops are unrolled.
    pub size: usize,
    unrolled: FxHashMap<LoopId, usize>,
    /// The other scalars that follow from the host's by arithmetic that cannot fail, as the counter of a loop may.
    uniform: FxHashSet<Value>,
    steered_loops: FxHashSet<LoopId>,
    /// The states of loops that a map replaces in every iteration, and the results of the maps that they start from.
    alternating: FxHashSet<Value>,
    /// A kernel that works in an array of the host must leave it where it is, and a helper has only short literals.
    may_alternate: bool,
    powers: Powers,
    /// The indices of the axes, and of the ranges that start at zero.
    natural_indices: FxHashSet<Value>,
}

impl<'a> Facts<'a> {
    pub fn of_spec(spec: &'a KernelSpec) -> Self {
        let stage = spec.stage();
        let mut facts = Self { host: spec.host_values(), may_alternate: !spec.reads_its_outputs(), ..Self::default() };
        for Capture { value, location } in &spec.captures {
            if let Location::Memory(array) = location {
                facts.shapes.insert(*value, array.shape.clone());
                facts.captured.insert(*value);
            }
        }
        facts.natural_indices.extend(stage.axes.iter().map(|axis| axis.index));
        let mut stmts: Vec<&Stmt> = spec.statements().collect();
        if let Some(combiner) = stage.sink.combiner() {
            stmts.extend(&combiner.block.stmts);
            facts.note_uses(&combiner.block.results);
        }
        facts.gather(&spec.function, &stmts, &stage.results, Some(stage));
        facts.sweeps = Sweeps::find(&spec.function, &facts, &stage.body);
        if stage.sink == Sink::Map {
            facts.mark_direct(&stage.body, &stage.results);
        }
        facts
    }

    pub fn of_helper(helper: &'a Function) -> Self {
        let mut facts = Self::default();
        facts.gather(helper, &Vec::from_iter(&helper.body.stmts), &helper.body.results, None);
        facts
    }

    pub fn constant(&self, value: Value) -> Option<i64> {
        self.host.get(&value)?.as_integer()
    }

    /// The length of a range, if the host knows it.
    pub fn count(&self, range: Range) -> Option<Expr> {
        let start = self.host.get(&range.start)?;
        let end = self.host.get(&range.end)?;
        Some(start.binary(Prim::Span, end))
    }

    /// The length of a range, if it is constant.
    pub fn trips(&self, range: Range) -> Option<i64> {
        self.count(range)?.as_integer()
    }

    /// How many of the statement's last ranges are unrolled in full.
    pub fn unrolled(&self, stmt: &Stmt) -> usize {
        stmt.loop_id().and_then(|id| self.unrolled.get(&id)).copied().unwrap_or(0)
    }

    /// Whether a scalar is the same for every element at the same point of the body, even after a failure.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.host.contains_key(&value) || self.uniform.contains(&value)
    }

    /// Whether the range and the exits of a loop are uniform.
    pub fn is_steered(&self, stmt: &Stmt) -> bool {
        stmt.loop_id().is_some_and(|id| self.steered_loops.contains(&id))
    }

    fn cannot_fail(&self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Prim(Prim::Div | Prim::Rem, args) => self.constant(args[1]).is_some_and(|divisor| divisor != 0),
            _ => true,
        }
    }

    /// Whether a private array is given room for two, so that a loop can fill one half while it reads the other.
    pub fn has_room_for_two(&self, array: Value) -> bool {
        self.alternating.contains(&array)
    }

    fn note_alternating(&mut self, function: &Function, params: &[Value], init: &[Value], body: &Block) {
        let is_array = |value: Value| function.type_of(value).is_array();
        for (member, first) in init.iter().enumerate() {
            if is_array(*first) && can_alternate(body, params, member, is_array) {
                self.alternating.insert(params[member]);
                let start = self.definitions.get(first).and_then(|stmt| stmt.op.as_parallel());
                if start.is_some_and(|map| map.sink == Sink::Map) {
                    self.alternating.insert(*first);
                }
            }
        }
    }

    pub fn power_of_two(&self, value: Value) -> Option<PowerOfTwo> {
        self.powers.get(value)
    }

    /// Whether a value is an index that is never negative.
    pub fn is_natural_index(&self, value: Value) -> bool {
        self.natural_indices.contains(&value)
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.uses.contains_key(&value)
    }

    fn gather(&mut self, function: &Function, stmts: &[&'a Stmt], results: &[Value], stage: Option<&Stage>) {
        for stmt in stmts {
            self.statement(function, stmt);
        }
        self.note_uses(results);
        let contractions = stage.map_or_else(Vec::new, |stage| {
            let indices = Vec::from_iter(stage.axes.iter().map(|axis| axis.index));
            contractions(&indices, &stage.body, |range| u64::try_from(self.trips(range)?).ok())
        });
        let mut meter = CodeSize { facts: self, contractions, unrolled: FxHashMap::default() };
        let size = meter.measure(stmts.iter().copied());
        self.unrolled = meter.unrolled;
        self.size = size;
    }

    fn note_uses(&mut self, values: &[Value]) {
        for &value in values {
            *self.uses.entry(value).or_default() += 1;
        }
    }

    fn statement(&mut self, function: &Function, stmt: &'a Stmt) {
        stmt.op.for_each_operand(|value| self.note_uses(&[value]));
        self.powers.note(stmt, |value| self.host.get(&value)?.as_integer());
        for (&index, range) in stmt.op.indices().iter().zip(stmt.op.ranges()) {
            if self.constant(range.start) == Some(0) {
                self.natural_indices.insert(index);
            }
        }
        match &stmt.op {
            Op::Const(constant) => {
                self.host.insert(stmt.results[0], Expr::Const(*constant));
            }
            Op::Dim { array, axis } if let Some(shape) = self.shapes.get(array) => {
                self.host.insert(stmt.results[0], shape[*axis].clone());
            }
            Op::Prim(_, args) if args.iter().all(|&arg| self.is_uniform(arg)) && self.cannot_fail(stmt) => {
                self.uniform.insert(stmt.results[0]);
            }
            Op::Loop { init, body, .. } => {
                if self.may_alternate {
                    self.note_alternating(function, stmt.op.loop_state(), init, body);
                }
                if let Some(values) = stmt.steered_values(|value| self.is_uniform(value), |it| self.cannot_fail(it)) {
                    self.uniform.extend(values);
                    self.steered_loops.extend(stmt.loop_id());
                }
                for (&param, first) in stmt.op.loop_state().iter().zip(init) {
                    if let Some(shape) = self.shapes.get(first) {
                        self.shapes.insert(param, shape.clone());
                    }
                }
            }
            _ => {}
        }
        for block in stmt.op.blocks() {
            for inner in &block.stmts {
                self.statement(function, inner);
            }
            self.note_uses(&block.results);
        }
        for (position, &result) in stmt.results.iter().enumerate() {
            self.definitions.insert(result, stmt);
            if function.type_of(result).is_array()
                && let Some(shape) = self.shape_of_result(function, &stmt.op, position)
            {
                self.shapes.insert(result, shape);
            }
        }
    }

    fn shape_of_result(&self, function: &Function, op: &Op, position: usize) -> Option<Vec<Expr>> {
        let rule = ShapeRule::of(op, position)?;
        let mut shape = self.sizes(&rule.leading)?;
        if let Some(model) = rule.then_like
            && function.type_of(model).is_array()
        {
            shape.extend_from_slice(self.shapes.get(&model)?);
        }
        Some(shape)
    }

    fn sizes(&self, extents: &[Extent]) -> Option<Vec<Expr>> {
        let size = |extent: &Extent| match extent {
            Extent::Constant(size) => Some(Expr::from(*size as i64)),
            // The optimizer has made the ranges of maps and scans start at 0.
            Extent::Value(size) | Extent::Count(Range { end: size, .. }) => self.host.get(size).cloned(),
            Extent::Product(factors) => self.sizes(factors).map(Expr::product),
        };
        extents.iter().map(size).collect()
    }

    /// Finds the direct arrays among the results of a map's body, and among what those are made of in turn.
    fn mark_direct(&mut self, stmts: &[Stmt], results: &[Value]) {
        let mut stored: FxHashSet<Value> = results.iter().copied().collect();
        for stmt in stmts.iter().rev() {
            let is_only_stored = |value: &Value| stored.contains(value) && self.uses.get(value) == Some(&1);
            let mut positions: Vec<usize> =
                (0..stmt.results.len()).filter(|&k| is_only_stored(&stmt.results[k])).collect();
            match &stmt.op {
                _ if positions.is_empty() => continue,
                Op::Reshape { array, .. } => {
                    stored.insert(*array);
                }
                Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Scan(_)) => {
                    let elements: Vec<Value> = positions.iter().map(|&k| parallel.body.results[k]).collect();
                    self.mark_direct(&parallel.body.stmts, &elements);
                }
                Op::Parallel(parallel) if parallel.stores() => positions.retain(|&k| k >= parallel.operands().len()),
                Op::Loop { .. } if let Some(sweep) = self.sweeps.of(stmt) => {
                    positions.retain(|&position| sweep.rows.iter().any(|row| row.member == position));
                }
                _ => continue,
            }
            self.direct.extend(positions.iter().map(|&k| stmt.results[k]));
        }
    }
}

/// Whether a member of a loop's state is always either left as it is, or replaced by one map that stands in its body.
fn can_alternate(body: &Block, params: &[Value], member: usize, is_array: impl Fn(Value) -> bool) -> bool {
    let next = body.results[member];
    let mut makers = body.stmts.iter().filter(|stmt| stmt.results.iter().any(|&result| is_array(result)));
    // Any other statement that gives an array might take over a half, which a copy could not tell from the other.
    makers.clone().all(|stmt| stmt.op.as_parallel().is_some_and(|map| map.sink == Sink::Map))
        && makers.any(|stmt| stmt.results.contains(&next))
        && body.results.iter().filter(|&&result| result == next).count() == 1
        && body.exits().all(|(_, last)| [next, params[member]].contains(&last[member]))
}
