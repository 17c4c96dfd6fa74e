//! Finds the loops of a body that sweep along private rows, as a recursive filter or a tridiagonal solver does.
//!
//! ```text
//! var line = map y in 0..h { a[y, x] };
//! for y in 1..h { line[y] += 0.5 * line[y - 1]; }
//! line
//! ```
//!
//! A *sweep* is a loop each of whose iterations replaces the next element of each of its arrays, and reads them only at
//! constant distances from there. So all of its dependences through memory are known. What it reads behind itself it
//! has just computed, and what it reads ahead is still as it was before the loop. Lowering can therefore keep the first
//! in registers and load the second early, and can take the old elements from one place and put the new in another:
//! above, from `a` to the kernel's result, with no memory for `line` at all.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Facts;
use crate::host_ir::Expr;
use crate::ir::{Access, Affine, Block, Function, LoopId, Op, Parallel, Prim, Sink, Stmt, Value};

/// The most earlier elements of a row that are kept in registers: enough for a recursive filter of high order.
const MOST_KEPT_BEHIND: i64 = 8;
/// A position is followed through this many additions.
const MOST_POSITION_DEPTH: u32 = 6;
/// A `map` of more statements is not *plain*. It has enough to do for one element at a time.
const MOST_PLAIN_STATEMENTS: usize = 16;
/// The most statements that a strip may make of a loop's body. The driver's time grows with them.
const STRIP_BUDGET: usize = 512;

#[derive(Default)]
pub(crate) struct Sweeps {
    loops: FxHashMap<LoopId, Sweep>,
    /// The results of the plain maps that only start sweeps. Those compute each element where they read it.
    unstored: FxHashSet<Value>,
    /// The indices of the sweeps and of the plain maps, which are the loops that can run in strips.
    pub indices: Vec<Value>,
}

pub(crate) struct Sweep {
    /// One for each array of the loop's state.
    pub rows: Vec<SweptRow>,
    /// The values of the body that do not depend on earlier iterations, in their order.
    pub independent: Vec<Value>,
    /// The most iterations that are worth unrolling: a power of two.
    pub longest_strip: u32,
}

pub(crate) struct SweptRow {
    /// Its position in the loop's state.
    pub member: usize,
    /// The index of the element that an iteration replaces.
    pub position: Value,
    /// What each iteration adds to that: 1 or -1.
    pub step: i64,
    /// The new element.
    pub value: Value,
    /// The result of each load of the row, with how many iterations later its element is replaced.
    pub loads: Vec<(Value, i64)>,
}

impl SweptRow {
    pub fn distance_of(&self, loaded: Value) -> Option<i64> {
        self.loads.iter().find(|(value, _)| *value == loaded).map(|&(_, distance)| distance)
    }

    /// How many of the elements that it has passed an iteration may read.
    pub fn kept_behind(&self) -> usize {
        self.loads.iter().map(|&(_, distance)| -distance).fold(0, i64::max) as usize
    }
}

/// Whether an operation is a `map` over one range whose elements are a few scalar statements with no control flow.
pub(crate) fn is_plain_map(parallel: &Parallel, function: &Function) -> bool {
    let Parallel { ranges, body, sink, .. } = parallel;
    *sink == Sink::Map
        && ranges.len() == 1
        && body.stmts.len() <= MOST_PLAIN_STATEMENTS
        && body.stmts.iter().all(|stmt| matches!(stmt.op, Op::Prim(..) | Op::Load(_)))
        && body.results.iter().all(|&result| !function.type_of(result).is_array())
}

impl Sweeps {
    pub(super) fn find(function: &Function, facts: &Facts<'_>, body: &[Stmt]) -> Self {
        let mut sweeps = Self::default();
        sweeps.find_in(function, facts, body);
        sweeps
    }

    pub fn of(&self, stmt: &Stmt) -> Option<&Sweep> {
        self.loops.get(&stmt.loop_id()?)
    }

    pub fn is_unstored(&self, array: Value) -> bool {
        self.unstored.contains(&array)
    }

    /// Whether a statement is a `map` that needs no code of its own.
    pub fn absorbs(&self, stmt: &Stmt) -> bool {
        stmt.results.first().is_some_and(|&array| self.is_unstored(array))
    }

    fn find_in(&mut self, function: &Function, facts: &Facts<'_>, stmts: &[Stmt]) {
        let mut sweeps_started: FxHashMap<Value, u32> = FxHashMap::default();
        for stmt in stmts {
            for block in stmt.op.blocks() {
                self.find_in(function, facts, &block.stmts);
            }
            if let Op::Loop { range: Some(range), init, body } = &stmt.op
                && facts.count(*range).is_some()
                && let Some(sweep) = Sweep::of_loop(function, facts, body)
            {
                for row in &sweep.rows {
                    *sweeps_started.entry(init[row.member]).or_default() += 1;
                }
                self.indices.push(body.params[0]);
                self.loops.insert(stmt.loop_id().expect("a range has an index"), sweep);
            }
        }
        for stmt in stmts {
            let Some(map) = stmt.op.as_parallel().filter(|map| is_plain_map(map, function)) else { continue };
            self.indices.push(map.body.params[0]);
            // A private array might be overwritten before the sweep comes to read it.
            let loads_private = |op: &Op| matches!(op, Op::Load(it) if !facts.captured.contains(&it.array));
            let only_starts_sweeps = |array: &Value| sweeps_started.get(array) == facts.uses.get(array);
            if stmt.results.iter().all(only_starts_sweeps) && !map.body.any(&loads_private) {
                self.unstored.extend(&stmt.results);
            }
        }
    }
}

impl Sweep {
    /// What a loop with this body sweeps, if it has arrays in its state and sweeps them all.
    fn of_loop(function: &Function, facts: &Facts<'_>, body: &Block) -> Option<Self> {
        let is_array = |value: Value| function.type_of(value).is_array();
        let state = &body.params[1..];
        if body.has_exit() || !state.iter().any(|&param| is_array(param)) {
            return None;
        }
        let mut rows = Vec::new();
        for member in (0..state.len()).filter(|&member| is_array(state[member])) {
            rows.push(SweptRow::of_member(facts, body, member)?);
        }

        let (mut statements, mut arrays_made, mut has_long_statement) = (0, 0, false);
        body.walk(&mut |stmt| {
            statements += 1;
            let is_literal = matches!(stmt.op, Op::Literal { .. });
            arrays_made += usize::from(!is_literal && stmt.results.iter().any(|&result| is_array(result)));
            has_long_statement |= stmt.op.repeats() || matches!(stmt.op, Op::Call { .. });
        });
        if arrays_made > rows.len() {
            return None;
        }
        let longest_strip = if has_long_statement { 1 } else { 1 << (STRIP_BUDGET / statements).max(1).ilog2() };
        Some(Self { independent: independent_values(body, &rows), rows, longest_strip })
    }
}

impl SweptRow {
    fn of_member(facts: &Facts<'_>, body: &Block, member: usize) -> Option<Self> {
        let (index, old, new) = (body.params[0], body.params[1 + member], body.results[member]);
        let Op::Update(update, value) = &facts.definitions.get(&new)?.op else { return None };
        let mut positions = Positions { facts, index, host_scalars: Vec::new() };
        let own = positions.of_access(update)?;
        let step = own.coefficient(Atom::Index);
        if update.array != old || step.unsigned_abs() != 1 {
            return None;
        }

        let mut loads = Vec::new();
        for stmt in &body.stmts {
            let Op::Load(load) = &stmt.op else { continue };
            if load.array != old && load.array != new {
                continue;
            }
            let distance = positions.of_access(load)?.minus(&own).as_constant()?.checked_mul(step)?;
            if distance < -MOST_KEPT_BEHIND || (distance == 0 && load.array == new) {
                return None;
            }
            loads.push((stmt.results[0], distance));
        }
        // Besides those loads, the update uses the old row and the loop the new one. Any other use might see anything.
        let has_other_uses = (facts.uses[&old] + facts.uses[&new]) as usize > loads.len() + 2;
        (!has_other_uses).then_some(Self { member, position: update.indices[0], step, value: *value, loads })
    }
}

/// The loads and primitives of a sweep's body that follow from its index and from what it has not yet replaced.
fn independent_values(body: &Block, rows: &[SweptRow]) -> Vec<Value> {
    let mut dependent: FxHashSet<Value> = body.params[1..].iter().copied().collect();
    let mut independent = Vec::new();
    for stmt in &body.stmts {
        let distance = || rows.iter().find_map(|row| row.distance_of(stmt.results[0]));
        let is_independent = match stmt.op {
            Op::Load(_) if let Some(distance) = distance() => distance >= 0,
            Op::Load(_) | Op::Prim(..) => !stmt.inputs().iter().any(|input| dependent.contains(input)),
            _ => false,
        };
        if is_independent {
            independent.extend(&stmt.results);
        } else {
            dependent.extend(&stmt.results);
        }
    }
    independent
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Atom {
    Index,
    /// By its position in [`Positions::host_scalars`].
    Host(usize),
}

/// Reads positions in a row as affine forms in a loop's index and the host's scalars.
struct Positions<'a> {
    facts: &'a Facts<'a>,
    index: Value,
    host_scalars: Vec<&'a Expr>,
}

impl<'a> Positions<'a> {
    /// The position of an element of a row, if it is known to be in bounds.
    fn of_access(&mut self, access: &Access) -> Option<Affine<Atom>> {
        let &[position] = &access.indices[..] else { return None };
        if access.checked == 0 { self.of_value(position, MOST_POSITION_DEPTH) } else { None }
    }

    fn of_value(&mut self, value: Value, depth: u32) -> Option<Affine<Atom>> {
        if value == self.index {
            return Some(Affine::atom(Atom::Index));
        }
        if let Some(expr) = self.facts.host.get(&value) {
            return Some(self.of_host_scalar(expr));
        }
        let Op::Prim(prim, args) = &self.facts.definitions.get(&value)?.op else { return None };
        let mut operand = |at: usize| self.of_value(args[at], depth.checked_sub(1)?);
        match prim {
            Prim::Add => Some(operand(0)?.plus(1, &operand(1)?)),
            Prim::Sub => Some(operand(0)?.minus(&operand(1)?)),
            Prim::Neg => Some(operand(0)?.times(-1)),
            _ => None,
        }
    }

    fn of_host_scalar(&mut self, expr: &'a Expr) -> Affine<Atom> {
        if let Some(constant) = expr.as_integer() {
            return Affine::constant(constant);
        }
        let (base, offset) = expr.as_shifted().unwrap_or((expr, 0));
        let number = self.host_scalars.iter().position(|known| *known == base).unwrap_or(self.host_scalars.len());
        if number == self.host_scalars.len() {
            self.host_scalars.push(base);
        }
        Affine::atom(Atom::Host(number)).offset(offset)
    }
}
