//! What is known of a body before any schedule: definitions, uses, shapes and code size.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host_ir::Expr;
use crate::ir::{Block, Function, Op, Range, Sink, Stmt, Value};
use crate::spec::{KernelSpec, Location};

/// A loop is unrolled if that makes it no longer than this many operations.
const UNROLLED_SIZE: usize = 1200;
const UNROLLED_TRIPS: i64 = 32;

/// Names a statement by its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StmtKey(usize);

impl From<&Stmt> for StmtKey {
    fn from(stmt: &Stmt) -> Self {
        Self(std::ptr::from_ref(stmt).addr())
    }
}

#[derive(Default)]
pub(crate) struct Facts<'a> {
    pub definitions: FxHashMap<Value, &'a Stmt>,
    /// The scalars that the host knows.
    pub host: FxHashMap<Value, Expr>,
    /// The sizes of arrays, except those that a helper is given.
    pub shapes: FxHashMap<Value, Vec<Expr>>,
    pub uses: FxHashMap<Value, u32>,
    /// Arrays that are only ever a map's value, and so are written straight to where that goes.
    pub direct: FxHashSet<Value>,
    /// The operations that the body has once its short loops are unrolled.
    pub size: usize,
    /// How many of a loop's last ranges are unrolled.
    unrolled: FxHashMap<StmtKey, usize>,
}

impl<'a> Facts<'a> {
    pub fn of_spec(spec: &'a KernelSpec) -> Self {
        let mut facts = Self { host: spec.host_values(), ..Self::default() };
        for (value, home) in &spec.captures {
            if let Location::Memory(array) = home {
                facts.shapes.insert(*value, array.shape.clone());
            }
        }
        facts.gather(
            spec.statements(),
            &spec.stage().results,
            spec.stage().sink.combiner().map(|combiner| &combiner.block),
        );
        if spec.stage().sink == Sink::Map {
            facts.mark_direct(&spec.stage().body, &spec.stage().results);
        }
        facts
    }

    pub fn of_helper(helper: &'a Function) -> Self {
        let mut facts = Self::default();
        facts.gather(helper.body.stmts.iter(), &helper.body.results, None);
        facts
    }

    fn gather(&mut self, stmts: impl Iterator<Item = &'a Stmt>, results: &[Value], extra: Option<&'a Block>) {
        self.size = stmts.map(|stmt| self.statement(stmt)).sum();
        results.iter().for_each(|&value| *self.uses.entry(value).or_default() += 1);
        self.size += extra.map_or(0, |block| self.block(block));
    }

    pub fn constant(&self, value: Value) -> Option<i64> {
        self.host.get(&value)?.as_integer()
    }

    /// The length of a range, if the host knows it.
    pub fn count(&self, range: Range) -> Option<Expr> {
        let (start, end) = (self.host.get(&range.start)?, self.host.get(&range.end)?);
        Some(start.binary(crate::Prim::Span, end))
    }

    pub fn trips(&self, range: Range) -> Option<i64> {
        self.count(range)?.as_integer()
    }

    /// How many of the statement's last ranges are unrolled.
    pub fn unrolled(&self, stmt: &Stmt) -> usize {
        self.unrolled.get(&stmt.into()).copied().unwrap_or(0)
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.uses.contains_key(&value)
    }

    fn block(&mut self, block: &'a Block) -> usize {
        block.results.iter().for_each(|&value| *self.uses.entry(value).or_default() += 1);
        block.stmts.iter().map(|stmt| self.statement(stmt)).sum()
    }

    fn statement(&mut self, stmt: &'a Stmt) -> usize {
        stmt.op.for_each_operand(|value| *self.uses.entry(value).or_default() += 1);
        self.definitions.extend(stmt.results.iter().map(|&value| (value, stmt)));
        if let Op::Loop { range, init, body } = &stmt.op {
            let state = &body.params[usize::from(range.is_some())..];
            state.iter().zip(init).for_each(|(&param, &init)| self.same_shape(param, init));
        }
        let mut size = stmt.op.blocks().map(|block| self.block(block)).sum::<usize>();
        self.note_results(stmt);
        let ranges: &[Range] = match &stmt.op {
            Op::Const(_) => return 0,
            Op::Sample { coordinates, .. } => return 8 << coordinates.len(),
            Op::Call { .. } => return 32,
            Op::Prim(prim, _) if prim.is_approximate() => return 8,
            Op::Parallel(parallel) if !matches!(parallel.sink, Sink::Scan(_)) => &parallel.ranges,
            Op::Loop { range: Some(range), body, .. } if !body.has_exit() => std::slice::from_ref(range),
            _ => &[],
        };
        for &range in ranges.iter().rev() {
            match self.trips(range) {
                // A body with no operations still finds a place for its results, and stores them.
                Some(trips) if trips <= UNROLLED_TRIPS && trips as usize * size.max(2) <= UNROLLED_SIZE => {
                    size = size.max(2) * trips as usize;
                    *self.unrolled.entry(stmt.into()).or_default() += 1;
                }
                _ => break,
            }
        }
        size + 1
    }

    fn same_shape(&mut self, value: Value, model: Value) {
        if let Some(shape) = self.shapes.get(&model).cloned() {
            self.shapes.insert(value, shape);
        }
    }

    fn note_results(&mut self, stmt: &Stmt) {
        let sizes = |facts: &Self, values: &mut dyn Iterator<Item = Value>| -> Option<Vec<Expr>> {
            values.map(|value| facts.host.get(&value).cloned()).collect()
        };
        for (at, &result) in stmt.results.iter().enumerate() {
            let shape = match &stmt.op {
                Op::Const(value) => {
                    self.host.insert(result, Expr::Const(*value));
                    None
                }
                Op::Dim { array, axis } => {
                    let size = self.shapes.get(array).map(|shape| (result, shape[*axis].clone()));
                    self.host.extend(size);
                    None
                }
                Op::Update(access, _) => self.shapes.get(&access.array).cloned(),
                Op::If { then, .. } => self.shapes.get(&then.results[at]).cloned(),
                Op::Loop { init, .. } => self.shapes.get(&init[at]).cloned(),
                Op::Literal { shape, .. } => Some(shape.iter().map(|&size| Expr::from(size as i64)).collect()),
                Op::Reshape { dims, .. } => sizes(self, &mut dims.iter().copied()),
                Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Scan(_)) => {
                    let own = self.shapes.get(&parallel.body.results[at]).cloned().unwrap_or_default();
                    sizes(self, &mut parallel.ranges.iter().map(|range| range.end)).map(|outer| [outer, own].concat())
                }
                _ => None,
            };
            self.shapes.extend(shape.map(|shape| (result, shape)));
        }
    }

    fn mark_direct(&mut self, stmts: &[Stmt], results: &[Value]) {
        let mut wanted: FxHashSet<Value> = results.iter().copied().collect();
        for stmt in stmts.iter().rev() {
            let is_direct = |value: &Value| wanted.contains(value) && self.uses.get(value) == Some(&1);
            let direct: Vec<usize> = (0..stmt.results.len()).filter(|&at| is_direct(&stmt.results[at])).collect();
            match &stmt.op {
                Op::Reshape { array, .. } if !direct.is_empty() => drop(wanted.insert(*array)),
                Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Scan(_)) => {
                    let values: Vec<Value> = direct.iter().map(|&at| parallel.body.results[at]).collect();
                    self.mark_direct(&parallel.body.stmts, &values);
                }
                _ => continue,
            }
            self.direct.extend(direct.iter().map(|&at| stmt.results[at]));
        }
    }

    /// Whether a statement keeps an array of its own for each element.
    pub fn holds_array(&self, stmt: &Stmt, function: &Function) -> bool {
        let is_stored = |value: &Value| function.type_of(*value).is_array() && !self.direct.contains(value);
        let is_literal =
            |value: &Value| matches!(self.definitions.get(value), Some(Stmt { op: Op::Literal { .. }, .. }));
        let mut found = false;
        stmt.walk(&mut |stmt| {
            found |= match &stmt.op {
                Op::Literal { .. } | Op::Reshape { .. } => false,
                Op::Call { args, .. } => args.iter().any(is_literal),
                _ => stmt.results.iter().any(is_stored),
            }
        });
        found
    }
}
