//! The one emitter of bodies.
//!
//! It emits a body for several copies at once, each a vector of some width, under a mask. A value is uniform (a
//! scalar), affine (an index whose polynomial holds the lane numbers) or varying. Scalar code is one copy of width 1.

mod access;
mod arithmetic;
mod arrays;
mod call;
mod control;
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
mod unrolled;
mod warps;

use std::rc::Rc;

use rustc_hash::FxHashMap;

pub(crate) use arrays::{Array, Region};
pub(crate) use fold::{BLOCK, Members};
pub(crate) use interior::{Axis, Conditions};
pub(crate) use parallel::{Parts, Team};
pub(crate) use prefix::{Batch, Operator, Scanner};
pub(crate) use stage::Panel;
pub(crate) use transfer::Write;
pub(crate) use unrolled::{Unrolled, UnrolledVar};
pub(crate) use warps::Running;

use super::job::Job;
use crate::analysis::{Facts, IndexRanges};
use crate::host_ir::Argument;
use crate::ir::FaultKind;
use crate::ir::{Block, Failure, Function, Op, Stmt, Value};
use crate::kernel::{Builder, Intrinsic, Reg, Ty, Var};
use crate::spec::Location;
use crate::{Origin, ScalarType};

/// A function and what is known of it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'k> {
    pub function: &'k Function,
    pub facts: &'k Facts<'k>,
    pub index_ranges: &'k IndexRanges,
}

pub(crate) struct Emitter<'k> {
    pub builder: &'k Builder,
    pub job: &'k Job<'k>,
    source: Source<'k>,
    scalars: FxHashMap<Value, Unrolled<'k>>,
    arrays: FxHashMap<Value, Array<'k>>,
    /// Where arrays that are yet to be computed should go.
    destinations: FxHashMap<Value, Region<'k>>,
    pub instances: usize,
    pub width: u32,
    /// The lanes that are running. At least one lane of one copy always is.
    pub mask: Option<Unrolled<'k>>,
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
    fn of(builder: &'k Builder, job: &'k Job<'k>, source: Source<'k>, shared: Rc<call::Shared<'k>>) -> Self {
        Self {
            builder,
            job,
            source,
            scalars: FxHashMap::default(),
            arrays: FxHashMap::default(),
            destinations: FxHashMap::default(),
            instances: 1,
            width: 1,
            mask: None,
            failed: builder.var("failed", builder.constant(false)),
            has_doubts: false,
            team: Team::alone(builder),
            panels: Vec::new(),
            interior: None,
            loops: Vec::new(),
            dying: Vec::new(),
            shared,
        }
    }

    /// Starts a kernel: binds what it reads of the host program, and emits its prologue.
    pub fn new(builder: &'k Builder, job: &'k Job<'k>) -> Self {
        let source = Source { function: &job.spec.function, facts: job.facts, index_ranges: job.index_ranges };
        let mut emitter = Self::of(builder, job, source, Rc::default());
        if job.follows_failure() && job.structure.has_open_loop {
            // A failure of this dispatch itself is seen by only some of a group, which must all reach its barriers.
            let failed = builder.collective(Intrinsic::FailedDispatch, &[], ScalarType::U32.into());
            let own = builder.argument("sequence", Argument::Sequence, failed.ty());
            builder.return_if((!failed.equals(0) & !failed.equals(own)).assume_uniform());
        }
        // Scalars come first, so that sizes are passed under their own names.
        let (hosts, others): (Vec<_>, Vec<_>) =
            job.spec.captures.iter().partition(|(_, home)| matches!(home, Location::Host(_)));
        for (value, home) in hosts.into_iter().chain(others) {
            let (name, ty) = (emitter.name(*value), emitter.held_as(*value));
            match home {
                Location::Host(expr) => emitter.bind(*value, builder.host(name, expr, ty).into()),
                Location::Memory(array) if !array.shape.is_empty() => {
                    let region = emitter.global(name, array, source.function.type_of(*value).scalar, false);
                    emitter.arrays.insert(*value, Array::stored(region, emitter.dims(*value)));
                }
                _ => {
                    let region = emitter.memory(name, home, source.function.type_of(*value).scalar, false);
                    emitter.bind(*value, region.origin.map(|at| region.buffer.load(at)));
                }
            }
        }
        job.spec.prologue.iter().for_each(|stmt| emitter.statement(stmt));
        emitter
    }

    pub fn name(&self, value: Value) -> &'k str {
        self.source.function.names.get(&value).map_or("", |name| name)
    }

    /// The type that holds a scalar in the kernel.
    pub fn held_as(&self, value: Value) -> Ty {
        if self.source.index_ranges.fits(value) {
            self.builder.index_ty()
        } else {
            self.source.function.type_of(value).scalar.into()
        }
    }

    fn is_array(&self, value: Value) -> bool {
        self.source.function.type_of(value).is_array()
    }

    pub fn get(&self, value: Value) -> Unrolled<'k> {
        self.scalars[&value].clone()
    }

    pub fn get_all(&self, values: &[Value]) -> Vec<Unrolled<'k>> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    pub fn bind(&mut self, value: Value, copies: Unrolled<'k>) {
        let ty = self.held_as(value);
        let copies = if copies.at(0).ty().with_width(1) == ty { copies } else { copies.to(ty) };
        if ty.index && !self.source.index_ranges.is_small(value) {
            self.shared.unbounded.borrow_mut().extend(copies.iter().map(|value| value.id));
        }
        self.scalars.insert(value, copies);
    }

    pub fn bind_all(&mut self, values: &[Value], copies: impl IntoIterator<Item = Unrolled<'k>>) {
        values.iter().zip(copies).for_each(|(&value, copies)| self.bind(value, copies));
    }

    /// Emits with another shape of copies and lanes.
    pub fn shaped<T>(&mut self, copies: usize, width: u32, emit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.instances, self.width);
        (self.instances, self.width) = (copies, width);
        let result = emit(self);
        (self.instances, self.width) = outer;
        result
    }

    pub fn masked<T>(&mut self, mask: Option<Unrolled<'k>>, emit: impl FnOnce(&mut Self) -> T) -> T {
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
            Op::Const(value) => self.builder.constant(*value).into(),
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
    fn fail_unless(&mut self, ok: &Unrolled<'k>, kind: FaultKind, origin: &Origin, details: Option<[Unrolled<'k>; 2]>) {
        let builder = self.builder;
        let bad = ok.map(|ok| !ok).and(self.mask.as_ref());
        if bad.iter().all(|bad| bad.as_bool() == Some(false)) {
            return;
        }
        let site = self.job.site(kind, origin);
        let [a, b] = details.unwrap_or_else(|| [builder.index(0).into(), builder.index(0).into()]);
        let ty = if a.ty().index && b.ty().index { builder.index_ty() } else { ScalarType::I64.into() };
        builder.when(bad.any(), || {
            // The details of one failing copy are enough.
            let copies = bad.len().max(a.len()).max(b.len());
            let pick = |values: &Unrolled<'k>| {
                (1..copies)
                    .fold(values.at(0).to(ty), |chosen, copy| bad.at(copy).select(values.at(copy).to(ty), chosen))
            };
            let when = (1..copies).fold(bad.at(0), |any, copy| any | bad.at(copy));
            builder.fail(site, when, [pick(&a), pick(&b)]);
            self.failed.set(builder.constant(true));
        });
    }

    /// Whether this work-item's values may be garbage, so that they must not steer a loop.
    fn has_failed(&self) -> Reg<'k> {
        let anyone = || !self.builder.collective(Intrinsic::FailedDispatch, &[], ScalarType::U32.into()).equals(0);
        if self.has_doubts { self.failed.get() | anyone() } else { self.failed.get() }
    }

    /// Emits a loop's body, and leaves the loop if that can fail and has.
    fn leaving_on_failure(&mut self, emit: impl FnOnce(&mut Self)) {
        let before = self.builder.failures();
        emit(self);
        if self.builder.failures() > before {
            self.builder.break_if(self.failed.get());
        }
    }
}
