//! Carrying out a plan's host program.
//!
//! This is an interpreter of the plan's steps. It computes scalars on the host, takes arrays from the pool, and queues
//! commands, and it waits only where a step reads a value from the device. `variants.rs` chooses a launch's variant, and
//! `dispatch.rs` queues each of its kernels.

use std::ops::ControlFlow;
use std::sync::Arc;

use cltailor_codegen_target::plan::{
    ArrayId, Branch, Expr, KnownCall, Loop, Output, Plan, Purpose, Step, Wait, WaitCause,
};
use cltailor_codegen_target::{Element, Scalar, ScalarType};
use smallvec::{SmallVec, smallvec};

use super::loaded::{Generated, Loaded};
use super::repeats::Repeats;
use super::results::Choice;
use super::status::{Status, fault};
use super::supplied::Supplied;
use super::taping::Recorder;
use super::{Results, Upstream, Value};
use crate::array::{Shape, Storage};
use crate::cl::Command;
use crate::memory::{Buffer, Locks, View};
use crate::profile::Label;
use crate::stream::Stream;
use crate::{AnyArray, Error, Result};

/// The state of one call.
pub(super) struct Run<'a> {
    pub loaded: &'a Loaded,
    pub stream: &'a Arc<Stream>,
    /// Describes the call for a forecast, until one has been made.
    pub known_call: Option<&'a dyn Fn() -> KnownCall>,
    pub supplied: &'a Supplied<'a>,
    /// The pending calls that the arguments come from.
    pub upstream: Upstream,
    pub scalars: SmallVec<[Scalar; 32]>,
    pub arrays: SmallVec<[Option<View>; 16]>,
    pub status: Option<Box<Status>>,
    /// Whether a kernel that can fail was queued since the status block was last read.
    pub may_have_failed: bool,
    /// The number of the last dispatch, which a kernel records with its fault.
    pub sequence: u32,
    /// The launch under way, with the bytes that no kernel has been credited with yet.
    pub label: Option<Label<'a>>,
    /// The variant under way.
    pub variant: Option<Generated<'a>>,
    /// The last array that was allocated outside a variant.
    pub newest_result: Option<&'a Purpose>,
    /// What the present host loop has recorded, if its dispatches may go to a tape.
    pub recorder: Option<Box<Recorder<'a>>>,
    pub repeats: Repeats<'a>,
    pub ran: SmallVec<[Choice; 4]>,
    pub warnings: Vec<Arc<str>>,
}

impl<'a> Run<'a> {
    pub fn new(
        loaded: &'a Loaded,
        stream: &'a Arc<Stream>,
        known_call: &'a dyn Fn() -> KnownCall,
        supplied: &'a Supplied<'a>,
    ) -> Self {
        Self {
            loaded,
            stream,
            known_call: Some(known_call),
            supplied,
            upstream: Upstream::default(),
            scalars: smallvec![Scalar::from(0i64); loaded.plan.variables.scalars as usize],
            arrays: smallvec![None; loaded.plan.variables.arrays as usize],
            status: None,
            may_have_failed: false,
            sequence: 0,
            label: None,
            variant: None,
            newest_result: None,
            recorder: None,
            repeats: Repeats::default(),
            ran: SmallVec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn plan(&self) -> &'a Plan {
        &self.loaded.plan
    }

    #[inline]
    pub fn value(&self, expr: &Expr) -> Scalar {
        expr.evaluate(&self.scalars, &|id| self.offset_of(id) as i64)
    }

    pub fn offset_of(&self, array: ArrayId) -> usize {
        self.arrays[array.0 as usize].as_ref().map_or(0, |view| view.offset)
    }

    #[inline]
    fn integer(&self, expr: &Expr) -> i64 {
        let value = self.value(expr);
        if value.scalar_type() == ScalarType::I64 { value.bits() as i64 } else { value.to_integer() as i64 }
    }

    pub fn size(&self, expr: &Expr) -> usize {
        self.integer(expr).max(0).try_into().unwrap_or(usize::MAX)
    }

    pub fn holds(&self, expr: &Expr) -> bool {
        self.value(expr).bits() != 0
    }

    pub fn memory(&self, id: ArrayId) -> Result<&View> {
        self.arrays[id.0 as usize].as_ref().ok_or_else(|| self.malformed(format!("uses array {} unset", id.0)))
    }

    #[cold]
    pub fn malformed(&self, how: String) -> Error {
        Error::Invalid(format!("the plan for `{}` {how}", self.loaded.plan.signature.name))
    }

    /// The call's status block, taken when first needed.
    pub fn status(&mut self) -> Result<&mut Status> {
        Ok(match &mut self.status {
            Some(status) => status,
            none => none.insert(self.loaded.take_status(self.stream)?),
        })
    }

    /// Waits for what is queued, and stops at a fault.
    pub fn read_status(&mut self) -> Result<&Status> {
        let loaded = self.loaded;
        let stream = self.stream;
        self.enqueue_tape()?;
        self.status()?.memory.fetch(stream)?;
        stream.finish_paced(&loaded.pace)?;
        self.may_have_failed = false;
        self.status()?.check(&loaded.plan)?;
        self.settle_exits()?;
        Ok(self.status()?)
    }

    pub fn steps(&mut self, steps: &'a [Step]) -> Result<ControlFlow<()>> {
        for (position, step) in steps.iter().enumerate() {
            let flow = match step {
                Step::If(branch) => self.branch(branch)?,
                Step::Launch(launch) => self.launch(*launch)?,
                Step::Break => ControlFlow::Break(()),
                Step::Loop(repeated) if self.variant.is_some() => ControlFlow::Continue(self.iterate(repeated)?),
                Step::Loop(repeated) => ControlFlow::Continue(self.host_loop(repeated)?),
                Step::Read(wait) => ControlFlow::Continue(self.read(wait, &steps[position + 1..])?),
                Step::Allocate { purpose, .. } if self.variant.is_none() => {
                    self.newest_result = Some(purpose);
                    ControlFlow::Continue(self.simple_step(step)?)
                }
                _ => ControlFlow::Continue(self.simple_step(step)?),
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn branch(&mut self, branch: &'a Branch) -> Result<ControlFlow<()>> {
        if self.holds(&branch.condition) {
            match self.steps(&branch.then) {
                Err(Error::NoVariant { .. }) if branch.is_shortcut() => {}
                outcome => return outcome,
            }
        }
        self.steps(&branch.otherwise)
    }

    pub fn iterate(&mut self, Loop { counter, body, .. }: &'a Loop) -> Result<()> {
        let Some(counter) = counter else {
            while self.iteration(body)?.is_continue() {}
            return Ok(());
        };
        for index in self.integer(&counter.start)..self.integer(&counter.end) {
            self.scalars[counter.index.0 as usize] = index.into();
            if self.iteration(body)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn iteration(&mut self, body: &'a [Step]) -> Result<ControlFlow<()>> {
        self.limit_speculation()?;
        self.steps(body)
    }

    /// Brings scalars from the device. `rest` are the steps that follow in the same list.
    fn read(&mut self, wait: &Wait, rest: &'a [Step]) -> Result<()> {
        if let (WaitCause::ExitTest, &[condition]) = (wait.cause, &wait.slots[..])
            && self.pass_exit(condition, rest)?
        {
            return Ok(());
        }
        self.read_status()?;
        for read in &wait.slots {
            self.scalars[read.scalar.0 as usize] = self.status()?.slot(read.slot, read.of);
        }
        Ok(())
    }

    /// Carries out a step that has no others inside it, and that does not wait.
    pub fn simple_step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Let(id, expr) => self.scalars[id.0 as usize] = self.value(expr),
            Step::Allocate { array, bytes, purpose } => {
                let bytes = self.size(bytes);
                // The old array goes back to the pool first, so that the new one may take its memory.
                self.arrays[array.0 as usize] = None;
                let memory = self.allocate(*array, bytes).map_err(|error| error.allocating(purpose))?;
                self.arrays[array.0 as usize] = Some(memory);
            }
            Step::Share(to, from) => self.arrays[to.0 as usize] = self.arrays[from.0 as usize].clone(),
            Step::Release(array) => self.arrays[array.0 as usize] = None,
            Step::Own { array, bytes, purpose } => {
                if !self.is_only_reference(&self.memory(*array)?.buffer) {
                    let copy = self.duplicate(*array, self.size(bytes));
                    self.arrays[array.0 as usize] = Some(copy.map_err(|error| error.allocating(purpose))?);
                }
            }
            Step::Clear { array, bytes } => self.clear(*array, self.size(bytes))?,
            Step::Image { image, from, extent } => {
                self.flush()?;
                let made = self.copy_to_image(self.memory(*from)?, extent)?;
                self.arrays[image.0 as usize] = Some(made);
            }
            Step::Check { ok, site, details } if !self.holds(ok) => {
                return Err(fault(&self.loaded.plan, *site as usize, details.each_ref().map(|it| self.integer(it))));
            }
            Step::Dispatch(dispatch) => self.dispatch(dispatch)?,
            Step::Check { .. } | Step::If(..) | Step::Loop(_) | Step::Break | Step::Launch(_) | Step::Read(_) => {}
        }
        Ok(())
    }

    /// New memory for an array: what the caller supplied for the result that it may become, or else the pool's.
    fn allocate(&mut self, array: ArrayId, bytes: usize) -> Result<View> {
        if !self.supplied.is_empty()
            && let Some(buffer) = self.supplied.memory_for(self.loaded.feeds(), array, bytes)
            && self.references_to(buffer) == 0
        {
            return Ok(View::whole(buffer.clone()));
        }
        let buffer = if self.recorder.is_some() { self.allocate_in_loop(bytes) } else { self.stream.allocate(bytes) };
        buffer.map(View::whole)
    }

    fn clear(&mut self, array: ArrayId, bytes: usize) -> Result<()> {
        if self.record_clear(array, bytes)? {
            return Ok(());
        }
        self.flush()?;
        self.stream.fill(&[0], self.memory(array)?.start(), bytes)
    }

    fn references_to(&self, buffer: &Arc<Buffer>) -> usize {
        self.arrays.iter().flatten().filter(|view| Arc::ptr_eq(&view.buffer, buffer)).count()
    }

    /// Whether one array of the plan alone has some memory that the call may write.
    fn is_only_reference(&self, buffer: &Arc<Buffer>) -> bool {
        let is_held = self.recorder.as_ref().is_some_and(|recorder| recorder.holds(buffer));
        // There is a handle to each argument throughout the call, unless the only one was given up.
        Arc::strong_count(buffer) == 1 + usize::from(is_held)
            || (self.supplied.has_direct(buffer) && self.references_to(buffer) == 1)
    }

    fn duplicate(&mut self, array: ArrayId, bytes: usize) -> Result<View> {
        self.flush()?;
        let copy = self.allocate(array, bytes)?;
        self.stream.copy(self.memory(array)?.start(), copy.start(), bytes)?;
        Ok(copy)
    }

    fn copy_to_image(&self, array: &View, extent: &[Expr]) -> Result<View> {
        let extent: Shape = extent.iter().map(|size| self.size(size)).collect();
        let layout = self.stream.context.image_layout(crate::image::SAMPLED, &extent)?;
        let image = self.stream.allocate_image(layout)?;
        self.stream.submit(Command::BufferToImage {
            from: array.start(),
            to: (&image, [0; 3]),
            extent: layout.extent,
        })?;
        Ok(View::whole(image))
    }

    /// Gathers the results after the last step. Those in slots are zero until the status block is read.
    pub fn results(&mut self, locks: &Locks) -> Result<Results> {
        let plan = self.plan();
        let mut values: SmallVec<[Value; 2]> = SmallVec::new();
        for (output, port) in plan.results.iter().zip(&plan.signature.results) {
            values.push(match (output, &port.element) {
                (Output::Scalar(expr), _) => Value::Scalar(self.value(expr)),
                (Output::Slot(_), Element::Scalar(of)) => Value::Scalar(Scalar::from_bits(*of, 0)),
                (Output::Slot(_), _) => return Err(self.malformed(format!("puts `{}` in a slot", port.name))),
                (Output::Array { array, shape }, element) => {
                    let shape: Shape = shape.iter().map(|size| self.size(size)).collect();
                    let view = self.memory(*array)?;
                    let storage = Storage::Device(self.stream.clone(), view.buffer.clone());
                    Value::Array(AnyArray::new(element.clone(), &shape, storage, view.offset))
                }
            });
        }
        self.arrays.clear();
        // Writing to a result must change no argument and no other result.
        for (position, (value, port)) in values.iter_mut().zip(&plan.signature.results).enumerate() {
            let Value::Array(array) = value else { continue };
            let (_, buffer) = array.on_opencl()?;
            if self.supplied.is_in_the_way(position, array).unwrap_or(Arc::strong_count(buffer) > 1) {
                *array = array.duplicate_locked(locks).map_err(|error| error.allocating_port("result", port))?;
            }
        }
        Ok(Results {
            names: self.loaded.names.clone(),
            values,
            ran: std::mem::take(&mut self.ran),
            warnings: std::mem::take(&mut self.warnings),
        })
    }
}
