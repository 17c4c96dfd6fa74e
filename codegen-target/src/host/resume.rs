//! Runs a long sequential loop a stretch at a time, on a device whose watchdog would end it.
//!
//! A loop outside any body that has no parallel operation is one work-item. Here it becomes a host loop around a
//! kernel that takes up the state where the last launch left it:
//!
//! ```text
//! state = is_first ? init : carried
//! for i in from..to { body }          // and whether it broke
//! ```
//!
//! The host waits only between two stretches, or to learn whether the loop broke.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binding, Host, Lowered};
use crate::ScalarType::{Bool, I64};
use crate::analysis::{Facts, StmtKey};
use crate::host_ir::{Expr, Loop, Predictability, SlotRead, Step, Wait, WaitCause};
use crate::ir::{Block, Function, Op, Range, Stmt, Value};
use crate::spec::Location;
use crate::{Origin, Prim, Scalar};

/// The steps of one launch.
const STRETCH_STEPS: u32 = 1 << 18;
/// The iterations of one launch at the least, if each has a loop of unknown length. Most of those are short.
const UNKNOWN_ITERATIONS: u32 = 64;
/// A loop of up to this constant length is left whole.
const SHORT_LOOP: i128 = 64;

/// The loops that can be resumed.
pub(super) type Stretches = FxHashMap<StmtKey, Stretch>;

/// The kernel of a resumable loop, and the values that the host gives it.
pub(super) struct Stretch {
    /// They end with the loop.
    stmts: Vec<Stmt>,
    is_first: Value,
    range: Range,
    /// The state that the last stretch left.
    carried: Vec<Value>,
    /// Whether the loop broke, if it can.
    broke: Option<Value>,
}

/// Finds the sequential loops outside any body.
pub(super) fn find_stretches(function: &mut Function, has_int64: bool) -> Stretches {
    let body = std::mem::take(&mut function.body);
    let mut finder = Finder { function, has_int64, constants: FxHashMap::default(), found: Stretches::default() };
    finder.block(&body);
    let found = finder.found;
    // The statements stay where they are on the heap, so their keys hold.
    function.body = body;
    found
}

struct Finder<'a> {
    function: &'a mut Function,
    has_int64: bool,
    constants: FxHashMap<Value, Scalar>,
    found: Stretches,
}

impl Finder<'_> {
    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match &stmt.op {
                Op::Const(value) => _ = self.constants.insert(stmt.results[0], *value),
                Op::Parallel(_) => {}
                Op::Loop { range, init, body } if !body.any(&|op| matches!(op, Op::Parallel(_))) => {
                    // Such a target holds an `i64` only while it provably fits 32 bits, which a resumed one does not.
                    let is_narrowed = |&value: &Value| !self.has_int64 && self.function.type_of(value).scalar == I64;
                    let has_inner_loop = body.any(&|op| matches!(op, Op::Loop { .. } | Op::Call { .. }));
                    let is_short = !has_inner_loop && range.is_some_and(|range| self.is_short(range));
                    if !is_short && !init.iter().any(is_narrowed) {
                        let stretch = self.stretch(stmt, range.is_some(), init, body);
                        self.found.insert(stmt.into(), stretch);
                    }
                }
                op => op.blocks().for_each(|block| self.block(block)),
            }
        }
    }

    fn is_short(&self, range: Range) -> bool {
        match (self.constants.get(&range.start), self.constants.get(&range.end)) {
            (Some(start), Some(end)) => end.to_integer() - start.to_integer() <= SHORT_LOOP,
            _ => false,
        }
    }

    fn push(&mut self, stmts: &mut Vec<Stmt>, op: Op, like: Value, origin: &Origin) -> Value {
        let result = self.function.new_value(self.function.type_of(like));
        stmts.push(Stmt::new(vec![result], op, origin));
        result
    }

    fn stretch(&mut self, stmt: &Stmt, has_index: bool, init: &[Value], body: &Block) -> Stretch {
        let origin = &stmt.origin;
        let is_first = self.function.new_value(Bool);
        let range = Range { start: self.function.new_value(I64), end: self.function.new_value(I64) };
        let mut stmts = Vec::new();
        let mut carried = Vec::new();
        let mut state = Vec::new();
        for &first in init {
            let ty = self.function.type_of(first);
            let own = self.function.new_value(ty);
            carried.push(own);
            // An array is handed to the first stretch by the host, which a scalar may not have reached.
            let select = Op::Prim(Prim::Select, vec![is_first, first, own]);
            state.push(if ty.is_array() { own } else { self.push(&mut stmts, select, first, origin) });
        }
        let mut body = body.clone();
        if !has_index {
            body.params.insert(0, self.function.new_value(I64));
        }
        let mut results = stmt.results.clone();
        let broke = body.has_exit().then(|| self.function.new_value(Bool));
        if let Some(broke) = broke {
            let no = self.push(&mut stmts, Op::Const(false.into()), broke, origin);
            let yes = self.push(&mut stmts, Op::Const(true.into()), broke, origin);
            for inner in &mut body.stmts {
                if let Op::Exit { state, .. } = &mut inner.op {
                    state.push(yes);
                }
            }
            state.push(no);
            body.params.push(self.function.new_value(Bool));
            body.results.push(no);
            results.push(broke);
        }
        stmts.push(Stmt::new(results, Op::Loop { range: Some(range), init: state, body }, origin));
        Stretch { stmts, is_first, range, carried, broke }
    }
}

impl<'a> Host<'a> {
    /// Whether a statement that one work-item could run is or holds a loop that has to be cut.
    pub(super) fn has_stretches(&self, stmt: &Stmt) -> bool {
        let mut found = false;
        if !self.stretches.is_empty() {
            stmt.walk(&mut |inner| found |= self.stretches.contains_key(&inner.into()));
        }
        found
    }

    /// Lowers such a statement. Its launches share the one number that it has on any other target.
    pub(super) fn in_stretches(&mut self, stmt: &'a Stmt, dying: &[Value]) -> Lowered {
        let is_outermost = self.sharing_number.is_none();
        if is_outermost {
            self.numbered += 1;
            self.sharing_number = Some(0);
        }
        match &stmt.op {
            Op::If { condition, then, otherwise } => self.branch(stmt, *condition, [then, otherwise], dying)?,
            Op::Loop { range, init, body } => self.resume(stmt, &self.stretches[&stmt.into()], *range, init, body)?,
            _ => unreachable!("only these hold loops outside a body"),
        }
        if is_outermost {
            self.sharing_number = None;
            self.launches.push(format!("step{}", self.numbered));
        }
        Ok(())
    }

    /// The iterations of one launch.
    fn stretch_length(&self, stmt: &'a Stmt, init: &[Value], body: &Block) -> Expr {
        let spec = self.form("", &stmt.origin, stmt.inputs(), std::slice::from_ref(stmt), Vec::new());
        let work = Facts::of_spec(&spec).work(&body.stmts);
        let least = if work.predictability == Predictability::Unbounded { UNKNOWN_ITERATIONS } else { 1 };
        // Each launch copies the arrays of the state, which must not take longer than its iterations do.
        let copied = Expr::sum(init.iter().map(|&value| Expr::product(self.shape(value))));
        copied.max(STRETCH_STEPS).div(work.steps.plus(1u32)).max(least)
    }

    fn resume(
        &mut self,
        stmt: &'a Stmt,
        stretch: &'a Stretch,
        range: Option<Range>,
        init: &[Value],
        body: &Block,
    ) -> Lowered {
        self.fetch_sizes(stmt)?;
        let [start, end] = match range {
            Some(range) => [self.on_host(range.start)?, self.on_host(range.end)?],
            None => [0u32.into(), i64::MAX.into()],
        };
        let length = self.stretch_length(stmt, init, body);
        let length = self.bind(length);
        let carried = self.start_state(stretch, init)?;
        let [is_first, from, to] = std::array::from_fn(|_| self.registry.borrow_mut().scalar());
        self.steps.extend([Step::Let(is_first, Expr::Const(true.into())), Step::Let(from, start)]);
        self.define(stretch.is_first, Location::Host(Expr::Scalar(is_first)));
        self.define(stretch.range.start, Location::Host(Expr::Scalar(from)));
        self.define(stretch.range.end, Location::Host(Expr::Scalar(to)));

        let steps = self.nested(|host| {
            let count = Expr::Scalar(from).binary(Prim::Span, &end).min(length);
            host.steps.push(Step::Let(to, Expr::Scalar(from).binary(Prim::Add, count)));
            host.launch_stretch(stretch, &stmt.origin)?;
            host.steps.push(Step::break_if(Expr::Scalar(to).ge(&end)));
            host.carry_on(stmt, stretch, &carried);
            host.steps.push(Step::Let(is_first, Expr::Const(false.into())));
            // A loop with no index counts each stretch from zero, so that the count always fits.
            if range.is_some() {
                host.steps.push(Step::Let(from, Expr::Scalar(to)));
            }
            Ok(())
        })?;
        self.steps.push(Step::Loop(Loop { origin: stmt.origin.clone(), counter: None, body: steps }));
        self.release(&stretch.carried);
        Ok(())
    }

    /// Makes the variables that carry the state from one stretch to the next.
    fn start_state(&mut self, stretch: &Stretch, init: &[Value]) -> Lowered<Vec<Location>> {
        let mut homes = Vec::new();
        for (&carried, &first) in stretch.carried.iter().zip(init) {
            let sizes: Vec<_> = self.shape(first).into_iter().map(Some).collect();
            let home = self.variable(carried, false, &sizes);
            if let Location::Host(Expr::Scalar(id)) = home {
                let unused = Scalar::from_bits(self.function.type_of(carried).scalar, 0);
                self.steps.push(Step::Let(id, Expr::Const(unused)));
            } else {
                self.assign(&[first], std::slice::from_ref(&home))?;
            }
            self.define(carried, home.clone());
            homes.push(home);
        }
        Ok(homes)
    }

    fn launch_stretch(&mut self, stretch: &'a Stretch, origin: &Origin) -> Lowered {
        let mut needed: Vec<Value> = stretch.stmts.iter().flat_map(Stmt::inputs).collect();
        let own: FxHashSet<Value> = stretch.stmts.iter().flat_map(|stmt| stmt.results.iter().copied()).collect();
        needed.retain(|value| !own.contains(value));
        let results = &stretch.stmts[stretch.stmts.len() - 1].results;
        let spec = self.form("step", origin, needed, &stretch.stmts, results.clone());
        self.store_all(spec, results)
    }

    /// Waits for a stretch, leaves the loop if it broke, and hands its state to the next.
    fn carry_on(&mut self, stmt: &Stmt, stretch: &Stretch, carried: &[Location]) {
        let mut reads = Vec::new();
        let broke =
            stretch.broke.map(|broke| (broke, Location::Host(Expr::Scalar(self.registry.borrow_mut().scalar()))));
        let state = stmt.results.iter().copied().zip(carried.iter().cloned());
        for (value, variable) in state.chain(broke.clone()) {
            match (&self.bindings[&value], variable) {
                (Binding::At(Location::Slot(slot)), Location::Host(Expr::Scalar(id))) => {
                    reads.push(SlotRead { scalar: id, slot: *slot, of: self.function.type_of(value).scalar })
                }
                (Binding::At(Location::Memory(from)), Location::Memory(to)) => {
                    self.steps.push(Step::Share(to.id, from.id))
                }
                _ => unreachable!("a kernel leaves scalars in slots and arrays in memory"),
            }
        }
        self.steps.push(Step::Read(Wait { origin: stmt.origin.clone(), cause: WaitCause::Watchdog, slots: reads }));
        if let Some((_, Location::Host(broke))) = broke {
            self.steps.push(Step::break_if(broke));
        }
    }
}
