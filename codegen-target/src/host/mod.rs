//! Lowers what is outside any parallel body to the plan's host program.
//!
//! A scalar stays where it was computed until it is needed elsewhere, so the host waits only for what it steers by.

mod control;
mod kernels;
mod prepare;
mod registry;
mod resume;
mod unfuse;
mod whole;

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::registry::Registry;
use crate::host_ir::{Expr, Names, Output, Place, Purposes, ScalarId, SlotRead, Step, Variables, Wait, WaitCause};
use crate::ir::FaultKind;
use crate::ir::{Entry, FaultSite, Function, Input, Note, Op, Stmt, Value};
use crate::machine::Machine;
use crate::opt::Optimized;
use crate::spec::{DeviceArray, KernelSpec, Location};
use crate::{Dimension, Element, Origin, Prim, Scalar, ScalarType, Signature};

/// The most statements that are repeated in each kernel that needs their result.
const DEFERRED_STATEMENTS: usize = 24;

type Lowered<T = ()> = Result<T, std::convert::Infallible>;

/// What the host program has of a value.
#[derive(Clone)]
enum Binding<'a> {
    At(Location),
    /// Not computed yet: its statement, and how many statements it takes in all.
    Deferred(&'a Stmt, usize),
}

struct Host<'a> {
    function: &'a Arc<Function>,
    purposes: Purposes<'a>,
    machine: &'a Machine<'a>,
    /// Whether some launch has a pinned schedule.
    has_pins: bool,
    helpers: &'a [Function],
    registry: &'a RefCell<Registry>,
    bindings: FxHashMap<Value, Binding<'a>>,
    /// Bindings that hold only until the present block ends, with what they replaced.
    replaced: Vec<(Value, Binding<'a>)>,
    steps: Vec<Step>,
    /// The names of the launches so far.
    launches: Vec<String>,
    /// How many of them have a number of their own.
    numbered: usize,
    /// While launches share the last of those numbers, how many do so far.
    sharing_number: Option<usize>,
    stretches: &'a resume::Stretches,
    unfusings: &'a unfuse::Unfusings,
    may_have_failed: bool,
    loops: Vec<control::Frame>,
    names: Names,
    /// The place of the statement that is being lowered.
    origin: Origin,
    /// What that statement would wait for.
    wait_cause: WaitCause,
}

/// An entry as steps for the host and a spec for each launch.
pub(crate) struct HostProgram {
    pub signature: Signature,
    pub params: Vec<Place>,
    pub sizes: Vec<ScalarId>,
    pub steps: Vec<Step>,
    pub results: Vec<Output>,
    pub variables: Variables,
    pub names: Names,
    pub function: Arc<Function>,
    pub slots: u32,
    pub faults: Vec<FaultSite>,
    pub specs: Vec<KernelSpec>,
    /// The helpers that the specs call.
    pub helpers: Vec<Function>,
    /// The names that a schedule may be pinned for.
    pub launch_names: Vec<String>,
    pub notes: Vec<Note>,
}

pub(crate) fn lower(
    mut optimized: Optimized,
    machine: &Machine<'_>,
    has_pins: bool,
    fixed: &[(usize, Scalar)],
) -> Lowered<HostProgram> {
    prepare::separate_scatters(&mut optimized.entry.function, machine.int64);
    let mut stretches = resume::Stretches::default();
    let mut unfusings = unfuse::Unfusings::default();
    if machine.target.has_watchdog() {
        stretches = resume::find_stretches(&mut optimized.entry.function, machine.int64);
        // A target with no 64-bit integers could not store a bin or an index between the halves.
        if machine.int64 {
            unfusings = unfuse::find_unfusings(&mut optimized.entry.function);
        }
    }
    let Optimized { entry, helpers, notes } = optimized;
    let registry = RefCell::new(Registry::default());
    let (bindings, replaced, steps, launches, loops) = Default::default();
    let Entry { signature, inputs, function } = entry;
    let function = &Arc::new(function);
    let mut host = Host {
        function,
        purposes: Purposes::new(function),
        machine,
        has_pins,
        helpers: &helpers,
        registry: &registry,
        bindings,
        replaced,
        steps,
        launches,
        numbered: 0,
        sharing_number: None,
        stretches: &stretches,
        unfusings: &unfusings,
        may_have_failed: false,
        loops,
        names: Names::default(),
        origin: Origin::default(),
        wait_cause: WaitCause::Size,
    };

    let place = |port: &crate::Port| {
        if port.is_scalar() {
            Place::Scalar(registry.borrow_mut().scalar())
        } else {
            Place::Array(registry.borrow_mut().array())
        }
    };
    let params: Vec<Place> = signature.params.iter().map(place).collect();
    let sizes: Vec<ScalarId> = signature.sizes.iter().map(|_| registry.borrow_mut().scalar()).collect();
    host.bind_inputs(&signature, &inputs, &params, &sizes, fixed);
    host.block(&function.body, &[])?;
    host.wait_cause = WaitCause::Result;
    let results = host.outputs(&signature)?;
    let (steps, launch_names, names) = (host.steps, host.launches, host.names);
    let Registry { variables, slots, faults, specs } = registry.take();
    Ok(HostProgram {
        signature,
        params,
        sizes,
        steps,
        results,
        variables,
        names,
        function: function.clone(),
        slots,
        faults,
        specs,
        helpers,
        launch_names,
        notes,
    })
}

impl<'a> Host<'a> {
    fn bind_inputs(
        &mut self,
        signature: &Signature,
        inputs: &[Input],
        params: &[Place],
        sizes: &[ScalarId],
        fixed: &[(usize, Scalar)],
    ) {
        let scalar = |input: Input| match (fixed.iter().find(|(at, _)| inputs[*at] == input), input) {
            (Some((_, value)), _) => Some(Expr::Const(*value)),
            (_, Input::Size(at)) => Some(Expr::Scalar(sizes[at])),
            (_, Input::Argument(at) | Input::Raw(at)) => {
                if let Place::Scalar(id) = params[at] {
                    Some(Expr::Scalar(id))
                } else {
                    None
                }
            }
        };
        let size = |dimension: &Dimension| match dimension {
            Dimension::Fixed(size) => Some(Expr::from(*size as i64)),
            Dimension::Named(name) => {
                let param = signature.params.iter().position(|param| param.name == *name).map(Input::Argument);
                scalar(signature.sizes.iter().position(|size| size == name).map(Input::Size).or(param)?)
            }
            Dimension::Any => None,
        };
        for (&value, &input) in self.function.body.params.iter().zip(inputs) {
            let home = match (scalar(input), input) {
                (None, Input::Argument(at) | Input::Raw(at)) => {
                    let (port, Place::Array(id)) = (&signature.params[at], params[at]) else {
                        unreachable!("it is no scalar")
                    };
                    let mut shape: Vec<Expr> = port
                        .shape
                        .iter()
                        .map(|dimension| size(dimension).expect("a parameter's sizes are declared"))
                        .collect();
                    if let Element::Record(record) = &port.element {
                        let per_record = record.bytes / self.function.type_of(value).scalar.bytes();
                        shape = vec![self.bind(Expr::product(shape).times(per_record as i64))];
                    }
                    Location::Memory(DeviceArray { id, shape, at_start: false })
                }
                (expr, _) => Location::Host(expr.expect("a size is a scalar")),
            };
            self.define(value, home);
        }
    }

    fn outputs(&mut self, signature: &crate::Signature) -> Lowered<Vec<Output>> {
        let mut values = self.function.body.results.iter().copied();
        let output = |port: &crate::Port| {
            let value = values.next().expect("each result has a value");
            let shape =
                values.by_ref().take(port.shape.len()).map(|size| self.on_host(size)).collect::<Lowered<_>>()?;
            Ok(match &self.bindings[&value] {
                _ if !port.is_scalar() => Output::Array { array: self.resident(value)?.id, shape },
                Binding::At(Location::Slot(slot)) => Output::Slot(*slot),
                _ => Output::Scalar(self.on_host(value)?),
            })
        };
        signature.results.iter().map(output).collect()
    }

    /// Computes an expression once.
    fn bind(&mut self, expr: Expr) -> Expr {
        // Kernels need to see that a value is a size, give or take a little.
        if expr.as_shifted().is_some() { expr } else { self.registry.borrow_mut().bind(expr, &mut self.steps) }
    }

    fn define(&mut self, value: Value, home: Location) {
        match (&home, self.function.names.get(&value)) {
            (Location::Host(Expr::Scalar(id)), Some(name)) => self.names.name_scalar(*id, name),
            (Location::Memory(array), Some(name)) => self.names.name_array(array.id, name),
            _ => {}
        }
        if let Some(old) = self.bindings.insert(value, Binding::At(home)) {
            self.replaced.push((value, old));
        }
    }

    fn known(&self, value: Value) -> Option<Expr> {
        if let Binding::At(Location::Host(expr)) = &self.bindings[&value] { Some(expr.clone()) } else { None }
    }

    /// The slots that a value follows from by arithmetic alone; other things it needs are put in slots first.
    fn gather_slots(&mut self, value: Value, slots: &mut Vec<(Value, u32)>) -> Lowered {
        match self.bindings[&value].clone() {
            Binding::At(Location::Host(_)) => {}
            Binding::At(Location::Slot(slot)) => {
                slots.extend((!slots.contains(&(value, slot))).then_some((value, slot)))
            }
            Binding::Deferred(Stmt { op: Op::Prim(_, args), .. }, _) => {
                args.iter().try_for_each(|&arg| self.gather_slots(arg, slots))?
            }
            _ => {
                let slot = self.registry.borrow_mut().slot();
                self.copy_to(&[value], vec![Location::Slot(slot)])?;
                self.define(value, Location::Slot(slot));
                slots.push((value, slot));
            }
        }
        Ok(())
    }

    /// A scalar on the host, which waits for it if the device has it.
    fn on_host(&mut self, value: Value) -> Lowered<Expr> {
        let mut slots = Vec::new();
        self.gather_slots(value, &mut slots)?;
        self.read(&slots);
        match self.bindings[&value].clone() {
            Binding::Deferred(Stmt { op: Op::Prim(prim, args), .. }, _) => {
                let args = args.iter().map(|&arg| self.on_host(arg)).collect::<Lowered<_>>()?;
                // A kernel may compute it too, and must get the same bits.
                let prim = if *prim == Prim::MulAdd && self.machine.fma { Prim::Fma } else { *prim };
                let expr = self.bind(Expr::prim(prim, args));
                self.define(value, Location::Host(expr.clone()));
                Ok(expr)
            }
            _ => Ok(self.known(value).expect("it has just been read")),
        }
    }

    fn read(&mut self, slots: &[(Value, u32)]) {
        let read = |&(value, slot): &(Value, u32)| {
            let id = self.registry.borrow_mut().scalar();
            self.define(value, Location::Host(Expr::Scalar(id)));
            SlotRead { scalar: id, slot, of: self.function.type_of(value).scalar }
        };
        let reads: Vec<_> = slots.iter().map(read).collect();
        if !reads.is_empty() {
            self.steps.push(Step::Read(Wait { origin: self.origin.clone(), cause: self.wait_cause, slots: reads }));
            self.may_have_failed = !self.loops.is_empty() && self.may_have_failed;
        }
    }

    fn shape(&self, array: Value) -> Vec<Expr> {
        match &self.bindings[&array] {
            Binding::At(Location::Memory(array)) => array.shape.clone(),
            Binding::Deferred(Stmt { op: Op::Literal { shape, .. }, .. }, _) => {
                shape.iter().map(|&size| Expr::from(size as i64)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Memory for a value that the operation at `origin` makes.
    fn allocate(&mut self, value: Value, shape: Vec<Expr>, origin: &Origin) -> DeviceArray {
        let array = DeviceArray { id: self.registry.borrow_mut().array(), shape, at_start: true };
        let bytes = array.len().times(self.function.type_of(value).scalar.bytes() as i64);
        let purpose = self.purposes.of(value, origin);
        self.steps.push(Step::Allocate { array: array.id, bytes, purpose });
        array
    }

    /// The place of the statement that a value still waits for, if any.
    fn deferred_origin(&self, value: Value) -> Origin {
        match &self.bindings[&value] {
            Binding::Deferred(stmt, _) => stmt.origin.clone(),
            Binding::At(_) => Origin::default(),
        }
    }

    /// A value in memory of its own.
    fn resident(&mut self, value: Value) -> Lowered<DeviceArray> {
        if let Binding::At(Location::Memory(array)) = &self.bindings[&value] {
            return Ok(array.clone());
        }
        let array = self.allocate(value, self.shape(value), &self.deferred_origin(value));
        self.copy_to(&[value], vec![Location::Memory(array.clone())])?;
        Ok(array)
    }

    /// A second reference to an array, under any shape.
    fn share(&mut self, array: &DeviceArray, shape: Vec<Expr>) -> DeviceArray {
        let id = self.registry.borrow_mut().array();
        self.steps.push(Step::Share(id, array.id));
        DeviceArray { id, shape, at_start: array.at_start }
    }

    fn check(&mut self, ok: Expr, kind: FaultKind, origin: &Origin, details: Option<[Expr; 2]>) {
        if ok.as_integer() != Some(1) {
            let site = self.registry.borrow_mut().site(kind, origin);
            self.steps.push(Step::Check { ok, site, details: details.unwrap_or([0u32.into(), 0u32.into()]) });
        }
    }

    /// Leaves a statement to the kernels that use its result, if it is cheap enough to repeat.
    fn defer(&mut self, stmt: &'a Stmt) -> Lowered {
        let mut size = 1;
        stmt.op.for_each_operand(|operand| {
            size += if let Binding::Deferred(_, size) = self.bindings[&operand] { size } else { 0 }
        });
        if size > DEFERRED_STATEMENTS && !matches!(stmt.op, Op::Literal { .. }) {
            return self.sequential(stmt);
        }
        self.bindings.insert(stmt.results[0], Binding::Deferred(stmt, size));
        Ok(())
    }

    fn prim(&mut self, stmt: &'a Stmt, prim: Prim, args: &[Value]) -> Lowered {
        let scalar = self.function.type_of(args[0]).scalar;
        let divides = matches!(prim, Prim::Div | Prim::Rem) && !scalar.is_float();
        let divisor = args.last().and_then(|&divisor| self.known(divisor)).filter(|_| divides);
        if let Some(divisor) = &divisor {
            self.check(
                divisor.binary(Prim::Ne, Expr::Const(Scalar::from_integer(scalar, 0))),
                FaultKind::DivisionByZero,
                &stmt.origin,
                None,
            );
        }
        let is_wide = |value: &Value| self.function.type_of(*value).scalar == ScalarType::I64;
        // The host has the 64-bit integers that a target may lack.
        let needs_host = !self.machine.int64 && args.iter().chain(&stmt.results).any(is_wide);
        if needs_host || args.iter().all(|&arg| self.known(arg).is_some()) {
            if divides && divisor.is_none() {
                self.on_host(args[1])?;
                return self.prim(stmt, prim, args);
            }
            self.bindings.insert(stmt.results[0], Binding::Deferred(stmt, 1));
            self.on_host(stmt.results[0])?;
            self.replaced.pop();
            return Ok(());
        }
        // What the host may compute too must come out the same there.
        if prim.is_approximate() || (divides && divisor.is_none()) { self.sequential(stmt) } else { self.defer(stmt) }
    }

    /// `dying` are the arrays that nothing after the statement uses.
    fn statement(&mut self, stmt: &'a Stmt, dying: &[Value]) -> Lowered {
        self.origin = stmt.origin.clone();
        self.wait_cause = match stmt.op {
            Op::If { .. } => WaitCause::Condition,
            Op::Exit { .. } => WaitCause::Exit,
            Op::Check { .. } => WaitCause::Check,
            Op::Prim(..) => WaitCause::Arithmetic,
            _ => WaitCause::Size,
        };
        match &stmt.op {
            Op::Const(value) => self.define(stmt.results[0], Location::Host(Expr::Const(*value))),
            Op::Prim(prim, args) => self.prim(stmt, *prim, args)?,
            Op::Dim { array, axis } => {
                self.define(stmt.results[0], Location::Host(self.shape(*array).swap_remove(*axis)))
            }
            Op::Literal { .. } => self.defer(stmt)?,
            Op::Load(access) if access.checked == 0 && self.function.body.params.contains(&access.array) => {
                self.defer(stmt)?
            }
            Op::Reshape { array, dims } => {
                let (source, shape) =
                    (self.resident(*array)?, dims.iter().map(|&size| self.on_host(size)).collect::<Lowered<_>>()?);
                let reshaped = self.share(&source, shape);
                self.define(stmt.results[0], Location::Memory(reshaped));
            }
            Op::Check { ok, failure } => {
                let ((kind, details), ok) = (FaultKind::of(failure), self.on_host(*ok)?);
                let details = details.map(|[a, b]| Lowered::Ok([self.on_host(a)?, self.on_host(b)?])).transpose()?;
                self.check(ok, kind, &stmt.origin, details);
            }
            Op::If { condition, then, otherwise } if self.steers(stmt) => {
                self.branch(stmt, *condition, [then, otherwise], dying)?
            }
            Op::Loop { range, init, body } if self.steers(stmt) => self.any_loop(stmt, *range, init, body, dying)?,
            Op::If { .. } | Op::Loop { .. } if self.has_stretches(stmt) => self.in_stretches(stmt, dying)?,
            Op::Exit { when, state } => self.exit(*when, state)?,
            Op::Parallel(parallel) => self.parallel(stmt, parallel, dying)?,
            _ => self.sequential(stmt)?,
        }
        Ok(())
    }
}
