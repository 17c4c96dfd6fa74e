//! Emits the statements of a body, for all the elements that a work-item has in flight.
//!
//! A body is written for one element. The [`Emitter`] translates it statement by statement, for several unrolled
//! instances at once, each of which may be a SIMD vector under a mask. This is whole-function vectorization (Karrenberg
//! and Hack, CGO 2011), as in ISPC. A value is uniform (a scalar), affine (an index whose form holds the lane number) or
//! varying, and that is found as the code is emitted. Scalar code is one instance of width 1.
//!
//! The emitter only maps the IR's values to registers. Which elements a piece of code is for, and which of them are
//! running, is the [`Context`] that each method is given. How the parallel operations inside a body are spread over
//! vectors or work-items is not known here: a context may carry a [`Distribution`], and without one they are loops.

mod access;
mod accumulator;
mod alternating;
mod arithmetic;
mod arrays;
mod branch;
mod call;
mod context;
mod control;
mod division;
mod failure;
mod lockstep;
mod loops;
mod nested;
mod prefetch;
mod sample;
mod storage;
mod storing;
mod strips;
mod sweeps;
mod windows;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub(crate) use accumulator::{Accumulator, BLOCK_STEPS};
pub(crate) use context::{Context, Distribution};
pub(crate) use nested::{EmitElement, Operation};

use self::arrays::{Array, Dying};
use self::failure::FailureFlag;
use super::values::{IndexNotes, Members, Unrolled};
use super::variant::{Source, VariantBuilder};
use crate::ir::{Block, Op, Stmt, Value};
use crate::kernel::{Buffer, Builder, Reg, Ty};
use crate::schedule::Multiple;
use crate::spec::{Capture, Location, StageAxis};

/// Emits one function of a kernel: the kernel function itself, or a helper that it calls.
pub(crate) struct Emitter<'k> {
    pub builder: &'k Builder,
    pub variant: &'k VariantBuilder<'k>,
    pub notes: Rc<IndexNotes<'k>>,
    source: Source<'k>,
    scalars: FxHashMap<Value, Unrolled<'k>>,
    arrays: FxHashMap<Value, Array<'k>>,
    /// Where arrays that are yet to be computed should go.
    destinations: FxHashMap<Value, super::values::Region<'k>>,
    /// For each array that is only a window, the lengths of its axes in memory.
    pitches: FxHashMap<Value, Vec<Reg<'k>>>,
    /// The images that stand for sampled arrays.
    images: FxHashMap<Value, Buffer<'k>>,
    failure: FailureFlag<'k>,
    /// The routines that the kernel has so far.
    routines: Rc<RefCell<call::Routines>>,
}

impl<'k> Emitter<'k> {
    /// Starts a kernel: binds what it reads of the host program, and emits its prologue.
    pub fn for_kernel(builder: &'k Builder, variant: &'k VariantBuilder<'k>) -> Self {
        let mut emitter = Self::new(builder, variant, variant.source(), Rc::default(), Rc::default());
        if variant.follows_failure() && variant.structure.has_open_loop {
            emitter.return_if_earlier_kernel_failed();
        }
        // Scalars come first, so that sizes are passed under their own names.
        let captures = &variant.spec.captures;
        for Capture { value, location } in captures {
            if let Location::Host(expr) = location {
                let scalar = builder.host(emitter.name(*value), expr, emitter.type_in_kernel(*value));
                emitter.bind(*value, scalar.into());
            }
        }
        for Multiple { value, of } in variant.assumptions.multiples() {
            builder.assume_multiple(builder.size("size", value), *of);
        }
        for Capture { value, location } in captures {
            match location {
                Location::Host(_) => {}
                Location::Memory(array) if variant.spec.is_window(array.id) => {}
                _ => emitter.bind_capture_in_memory(*value, location),
            }
        }
        for stmt in &variant.spec.prologue {
            emitter.emit(&Context::scalar(), stmt);
        }
        emitter
    }

    fn new(
        builder: &'k Builder,
        variant: &'k VariantBuilder<'k>,
        source: Source<'k>,
        notes: Rc<IndexNotes<'k>>,
        routines: Rc<RefCell<call::Routines>>,
    ) -> Self {
        Self {
            builder,
            variant,
            notes,
            source,
            scalars: FxHashMap::default(),
            arrays: FxHashMap::default(),
            destinations: FxHashMap::default(),
            pitches: FxHashMap::default(),
            images: FxHashMap::default(),
            failure: FailureFlag::new(builder),
            routines,
        }
    }

    fn bind_capture_in_memory(&mut self, value: Value, location: &Location) {
        let scalar = self.source.function.type_of(value).scalar;
        let is_output = self.variant.spec.stage().works_in(location);
        let mut region = self.open_location(self.name(value), location, scalar, is_output);
        region.is_private = self.variant.spec.stage().owns(location);
        if self.is_array(value) {
            self.arrays.insert(value, Array::stored(region, self.dims(value)));
        } else {
            self.bind(value, region.origin.map(|address| region.buffer.load(address)));
        }
    }

    /// What the user called a value, if anything.
    pub fn name(&self, value: Value) -> &'k str {
        self.source.function.names.get(&value).map_or("", |name| name)
    }

    /// The type that holds a scalar. For an `i64` that range analysis has bounded, it is the type of an index.
    pub fn type_in_kernel(&self, value: Value) -> Ty {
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

    pub fn get_all(&self, values: &[Value]) -> Members<'k> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Gives a scalar its registers, from here on.
    pub fn bind(&mut self, value: Value, registers: Unrolled<'k>) {
        let ty = self.type_in_kernel(value);
        let registers = if registers.at(0).ty().with_width(1) == ty { registers } else { registers.to(ty) };
        if ty.index && !self.source.index_ranges.is_small(value) {
            for index in registers.iter() {
                self.notes.mark_unbounded(index);
            }
        }
        self.scalars.insert(value, registers);
    }

    pub fn bind_all(&mut self, values: &[Value], registers: impl IntoIterator<Item = Unrolled<'k>>) {
        for (&value, registers) in values.iter().zip(registers) {
            self.bind(value, registers);
        }
    }

    /// The length of one of the kernel's axes.
    pub fn extent(&self, axis: usize) -> Reg<'k> {
        self.builder.size("extent", &self.variant.spec.stage().axes[axis].extent)
    }

    /// Binds the index of each axis, and gives the row-major number of the elements that they name.
    pub fn bind_axes(&mut self, indices: &[Unrolled<'k>]) -> Unrolled<'k> {
        let mut position = Unrolled::from(self.builder.index(0));
        for (axis, (StageAxis { index, .. }, at)) in self.variant.spec.stage().axes.iter().zip(indices).enumerate() {
            self.bind(*index, at.clone());
            position = position.zip(at, |outer, at| outer * self.extent(axis) + at);
        }
        position
    }

    /// Emits the kernel's body, whose axes are bound.
    pub fn body(&mut self, context: &Context<'k>) {
        let stage = self.variant.spec.stage();
        let owned = self.variant.spec.captures.iter().filter(|capture| stage.owns(&capture.location));
        let owned: Vec<Value> = owned.map(|capture| capture.value).collect();
        self.statements_owning(context, &stage.body, &stage.results, &owned);
    }

    /// The same for a body whose results are scalars, which it gives.
    pub fn body_results(&mut self, context: &Context<'k>) -> Members<'k> {
        self.body(context);
        self.get_all(&self.variant.spec.stage().results)
    }

    /// Emits a block whose parameters are bound.
    pub fn block(&mut self, context: &Context<'k>, block: &'k Block) {
        self.statements(context, &block.stmts, &block.results);
    }

    /// Emits statements, of whose values only `results` are used afterwards.
    pub fn statements(&mut self, context: &Context<'k>, stmts: &'k [Stmt], results: &[Value]) {
        self.statements_owning(context, stmts, results, &[]);
    }

    /// The same, where the statements may overwrite the private arrays in `owned`.
    fn statements_owning(&mut self, context: &Context<'k>, stmts: &'k [Stmt], results: &[Value], owned: &[Value]) {
        let mut deaths = self.deaths(stmts, results, owned);
        for (at, stmt) in stmts.iter().enumerate() {
            self.statement(context, stmt, deaths.remove(&at).unwrap_or_default());
        }
    }

    /// Emits one statement, which overwrites no array.
    pub fn emit(&mut self, context: &Context<'k>, stmt: &'k Stmt) {
        self.statement(context, stmt, Dying::default());
    }

    /// Computes a value that follows from indices and captures by a few plain statements, at other indices than the
    /// bound ones.
    pub fn recompute(
        &mut self,
        context: &Context<'k>,
        value: Value,
        indices: &[(Value, Unrolled<'k>)],
    ) -> Unrolled<'k> {
        let bound = self.scalars.clone();
        for (index, registers) in indices {
            self.bind(*index, registers.clone());
        }
        self.emit_with_operands(context, value);
        let result = self.get(value);
        self.scalars = bound;
        result
    }

    fn emit_with_operands(&mut self, context: &Context<'k>, value: Value) {
        if let Some(&stmt) = self.source.facts.definitions.get(&value) {
            stmt.op.for_each_operand(|operand| self.emit_with_operands(context, operand));
            self.emit(context, stmt);
        }
    }

    fn statement(&mut self, context: &Context<'k>, stmt: &'k Stmt, mut dying: Dying) {
        let scalar = match &stmt.op {
            Op::Const(value) => self.builder.constant(*value).into(),
            Op::Prim(prim, args) => self.primitive(context, *prim, args, stmt),
            Op::Dim { array, axis } => self.arrays[array].dims[*axis].into(),
            Op::Load(access) => {
                self.prefetch_next_rows(context, access, stmt.results[0]);
                self.prefetch_later_lookup(context, access, stmt.results[0]);
                self.load(context, access, &stmt.origin)
            }
            Op::Sample { array, coordinates, name } => self.sample(context, *array, coordinates, name, &stmt.origin),
            Op::Check { ok, failure } => return self.check(context, *ok, failure, &stmt.origin),
            Op::Update(access, value) => return self.update(context, access, *value, stmt, &mut dying),
            Op::Literal { elements, .. } => return self.literal(elements, stmt.results[0]),
            Op::Reshape { array, dims } => return self.reshape(context, *array, dims, stmt.results[0], &mut dying),
            Op::Call { .. } | Op::If { .. } | Op::Loop { .. } | Op::Parallel(_) => {
                return self.compound(context, stmt, dying);
            }
            Op::Pays { .. } => unreachable!("only the host chooses between forms"),
            Op::Exit { .. } => unreachable!("a loop emits its own exits"),
        };
        self.bind(stmt.results[0], scalar);
        if let Op::Prim(prim, args) = &stmt.op {
            self.note_lane_strides(*prim, args, stmt.results[0]);
        }
    }
}
