//! The one emitter of bodies.
//!
//! It emits a body for several copies at once, each a vector of some width, under a mask. A value is uniform (a
//! scalar), affine (an index whose polynomial holds the lane numbers) or varying. Scalar code is one copy of width 1.

mod access;
mod arithmetic;
mod arrays;
mod call;
mod control;
mod copies;
mod fold;
mod interior;
mod lanes;
mod library;
mod math;
mod parallel;
mod prefix;
mod sample;
mod stage;
mod sweep;
mod transfer;
mod warps;

use std::rc::Rc;

use rustc_hash::FxHashMap;

pub(crate) use arrays::{Array, Region};
pub(crate) use copies::{Copies, Vars};
pub(crate) use fold::{BLOCK, Members};
pub(crate) use interior::{Axis, Conditions};
pub(crate) use parallel::{Parts, Team};
pub(crate) use prefix::{Batch, Operator, Scanner};
pub(crate) use stage::Panel;
pub(crate) use transfer::Write;
pub(crate) use warps::Running;

use super::job::Job;
use crate::form::{Facts, Home, Magnitudes};
use crate::ir::{Block, Failure, Function, Op, Stmt, Value};
use crate::plan::{Argument, FaultKind};
use crate::tree::{Builder, Intrinsic, Ty, Var, X};
use crate::{Origin, ScalarType};

/// A function and what is known of it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'k> {
    pub function: &'k Function,
    pub facts: &'k Facts<'k>,
    pub magnitudes: &'k Magnitudes,
}

pub(crate) struct Emitter<'k> {
    pub k: &'k Builder,
    pub job: &'k Job<'k>,
    source: Source<'k>,
    scalars: FxHashMap<Value, Copies<'k>>,
    arrays: FxHashMap<Value, Array<'k>>,
    /// Where arrays that are yet to be computed should go.
    destinations: FxHashMap<Value, Region<'k>>,
    pub copies: usize,
    pub width: u32,
    /// The lanes that are running. At least one lane of one copy always is.
    pub mask: Option<Copies<'k>>,
    /// Whether this work-item has failed, so that it leaves its loops.
    failed: Var<'k>,
    /// Whether it has taken values from work-items that may have failed.
    has_doubts: bool,
    /// This work-item's place among those that share the inner operations.
    pub team: Team<'k>,
    /// Loads that are read from staged copies instead.
    pub panels: Vec<Panel<'k>>,
    interior: Option<interior::Guesses<'k>>,
    loops: Vec<control::Frame<'k>>,
    /// Private arrays that the statement being emitted may overwrite.
    dying: Vec<Value>,
    shared: Rc<call::Shared<'k>>,
}

impl<'k> Emitter<'k> {
    fn of(k: &'k Builder, job: &'k Job<'k>, source: Source<'k>, shared: Rc<call::Shared<'k>>) -> Self {
        Self {
            k,
            job,
            source,
            scalars: FxHashMap::default(),
            arrays: FxHashMap::default(),
            destinations: FxHashMap::default(),
            copies: 1,
            width: 1,
            mask: None,
            failed: k.var("failed", k.constant(false)),
            has_doubts: false,
            team: Team::alone(k),
            panels: Vec::new(),
            interior: None,
            loops: Vec::new(),
            dying: Vec::new(),
            shared,
        }
    }

    /// Starts a kernel: binds what it reads of the host program, and emits its prologue.
    pub fn new(k: &'k Builder, job: &'k Job<'k>) -> Self {
        let source = Source { function: job.form.function, facts: job.facts, magnitudes: job.magnitudes };
        let mut emitter = Self::of(k, job, source, Rc::default());
        if job.follows_failure() && job.structure.has_open_loop {
            // A failure of this dispatch itself is seen by only some of a group, which must all reach its barriers.
            let failed = k.collective(Intrinsic::FailedDispatch, &[], ScalarType::U32.into());
            k.return_if(!failed.equals(0) & !failed.equals(k.argument("sequence", Argument::Sequence, failed.ty())));
        }
        // Scalars come first, so that sizes are passed under their own names.
        let (hosts, others): (Vec<_>, Vec<_>) =
            job.form.captures.iter().partition(|(_, home)| matches!(home, Home::Host(_)));
        for (value, home) in hosts.into_iter().chain(others) {
            let (name, ty) = (emitter.name(*value), emitter.held_as(*value));
            match home {
                Home::Host(expr) => emitter.bind(*value, k.host(name, expr, ty).into()),
                Home::Memory(array) if !array.shape.is_empty() => {
                    let region = emitter.global(name, array, source.function.type_of(*value).scalar, false);
                    emitter.arrays.insert(*value, Array::stored(region, emitter.dims(*value)));
                }
                _ => {
                    let region = emitter.memory(name, home, source.function.type_of(*value).scalar, false);
                    emitter.bind(*value, region.origin.map(|at| region.buffer.load(at)));
                }
            }
        }
        job.form.prologue.iter().for_each(|stmt| emitter.statement(stmt));
        emitter
    }

    pub fn name(&self, value: Value) -> &'k str {
        self.source.function.names.get(&value).map_or("", |name| name)
    }

    /// The type that holds a scalar in the kernel.
    pub fn held_as(&self, value: Value) -> Ty {
        if self.source.magnitudes.fits(value) {
            self.k.index_ty()
        } else {
            self.source.function.type_of(value).scalar.into()
        }
    }

    fn is_array(&self, value: Value) -> bool {
        self.source.function.type_of(value).is_array()
    }

    pub fn get(&self, value: Value) -> Copies<'k> {
        self.scalars[&value].clone()
    }

    pub fn get_all(&self, values: &[Value]) -> Vec<Copies<'k>> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    pub fn bind(&mut self, value: Value, copies: Copies<'k>) {
        let ty = self.held_as(value);
        let copies = if copies.at(0).ty().with_width(1) == ty { copies } else { copies.to(ty) };
        if ty.index && !self.source.magnitudes.is_small(value) {
            self.shared.unbounded.borrow_mut().extend(copies.iter().map(|value| value.id));
        }
        self.scalars.insert(value, copies);
    }

    pub fn bind_all(&mut self, values: &[Value], copies: impl IntoIterator<Item = Copies<'k>>) {
        values.iter().zip(copies).for_each(|(&value, copies)| self.bind(value, copies));
    }

    /// Emits with another shape of copies and lanes.
    pub fn shaped<T>(&mut self, copies: usize, width: u32, emit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.copies, self.width);
        (self.copies, self.width) = (copies, width);
        let result = emit(self);
        (self.copies, self.width) = outer;
        result
    }

    pub fn masked<T>(&mut self, mask: Option<Copies<'k>>, emit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.mask, mask);
        let result = emit(self);
        self.mask = outer;
        result
    }

    /// Emits a block's statements. It may overwrite the private arrays in `owned`.
    pub fn block(&mut self, block: &'k Block, owned: &[Value]) {
        self.statements(&block.stmts, &block.results, owned);
    }

    pub fn statements(&mut self, stmts: &'k [Stmt], results: &[Value], owned: &[Value]) {
        let mut deaths = self.last_uses(stmts, results, owned);
        for (at, stmt) in stmts.iter().enumerate() {
            self.dying = deaths.remove(&at).unwrap_or_default();
            self.statement(stmt);
        }
    }

    fn statement(&mut self, stmt: &'k Stmt) {
        let result = stmt.results.first().copied();
        let value = match &stmt.op {
            Op::Const(value) => self.k.constant(*value).into(),
            Op::Prim(prim, args) => self.prim(*prim, args, stmt),
            Op::Dim { array, axis } => self.arrays[array].dims[*axis].into(),
            Op::Load(_) if self.panels.iter().any(|panel| Some(panel.value) == result) => return,
            Op::Load(access) => self.load(access, &stmt.origin),
            Op::Sample { array, coordinates, name } => self.sample(*array, coordinates, name, &stmt.origin),
            Op::Check { ok, failure } => return self.check(*ok, failure, &stmt.origin),
            Op::Update(access, value) => return self.update(access, *value, stmt),
            Op::Literal { elements, .. } => return self.literal(elements, stmt.results[0]),
            Op::Reshape { array, dims } => return self.reshape(*array, dims, stmt.results[0]),
            Op::Exit { when, state } => return self.exit(*when, state),
            Op::Call { .. } | Op::If { .. } | Op::Loop { .. } | Op::Parallel(_) => return self.compound(stmt),
        };
        self.bind(stmt.results[0], value);
    }

    fn check(&mut self, ok: Value, failure: &Failure, origin: &Origin) {
        let (kind, details) = FaultKind::of(failure);
        let details = details.map(|values| values.map(|value| self.get(value)));
        self.fail_unless(&self.get(ok), kind, origin, details);
    }

    /// Records a fault in the running lanes where `ok` does not hold.
    fn fail_unless(&mut self, ok: &Copies<'k>, kind: FaultKind, origin: &Origin, details: Option<[Copies<'k>; 2]>) {
        let k = self.k;
        let bad = ok.map(|ok| !ok).and(self.mask.as_ref());
        if bad.iter().all(|bad| bad.as_bool() == Some(false)) {
            return;
        }
        let site = self.job.site(kind, origin);
        let [a, b] = details.unwrap_or_else(|| [k.index(0).into(), k.index(0).into()]);
        let ty = if a.ty().index && b.ty().index { k.index_ty() } else { ScalarType::I64.into() };
        k.when(bad.any(), || {
            // The details of one failing copy are enough.
            let copies = bad.len().max(a.len()).max(b.len());
            let pick = |values: &Copies<'k>| {
                (1..copies)
                    .fold(values.at(0).to(ty), |chosen, copy| bad.at(copy).select(values.at(copy).to(ty), chosen))
            };
            let when = (1..copies).fold(bad.at(0), |any, copy| any | bad.at(copy));
            k.fail(site, when, [pick(&a), pick(&b)]);
            self.failed.set(k.constant(true));
        });
    }

    /// Whether this work-item's values may be garbage, so that they must not steer a loop.
    fn has_failed(&self) -> X<'k> {
        let anyone = || !self.k.collective(Intrinsic::FailedDispatch, &[], ScalarType::U32.into()).equals(0);
        if self.has_doubts { self.failed.get() | anyone() } else { self.failed.get() }
    }

    /// Emits a loop's body, and leaves the loop if that can fail and has.
    fn leaving_on_failure(&mut self, emit: impl FnOnce(&mut Self)) {
        let before = self.k.failures();
        emit(self);
        if self.k.failures() > before {
            self.k.break_if(self.failed.get());
        }
    }
}
