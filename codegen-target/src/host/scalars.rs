//! Decides where each scalar statement runs, and brings scalars to the host.

use std::rc::Rc;

use super::Host;
use super::bindings::Binding;
use crate::host_ir::{Expr, SlotRead, Step, Wait, WaitCause};
use crate::ir::{Access, Failure, FaultKind, Op, Stmt, Value};
use crate::spec::Location;
use crate::{Prim, Scalar, ScalarType};

/// The most statements that are repeated in each kernel that needs their result.
pub(super) const MAX_DEFERRED_COST: usize = 24;

/// What the host lacks to compute some scalars by arithmetic alone.
#[derive(Default)]
pub(super) struct Missing {
    /// Values that a wait would bring.
    in_slots: Vec<Value>,
    /// Values that the run will leave in slots.
    in_run: Vec<Value>,
    /// Values that a kernel would have to copy to slots.
    pub elsewhere: Vec<Value>,
}

impl Missing {
    pub fn is_empty(&self) -> bool {
        self.in_slots.is_empty() && !self.needs_kernel()
    }

    fn needs_kernel(&self) -> bool {
        !self.in_run.is_empty() || !self.elsewhere.is_empty()
    }
}

impl Host<'_> {
    pub(super) fn lower_prim(&mut self, stmt: &Stmt, prim: Prim, args: &[Value]) {
        let result = stmt.results[0];
        // The host has the 64-bit integers that a target may lack.
        let is_i64 = |&value: &Value| self.function.type_of(value).scalar == ScalarType::I64;
        if !self.machine.int64 && args.iter().chain([&result]).any(is_i64) {
            self.fetch_all(args, WaitCause::Arithmetic);
        }

        let mut may_fail = false;
        let operand_type = self.function.type_of(args[0]).scalar;
        if matches!(prim, Prim::Div | Prim::Rem) && !operand_type.is_float() {
            match self.known(args[1]) {
                Some(divisor) => {
                    let zero = Expr::Const(Scalar::from_integer(operand_type, 0));
                    self.check_on_host(divisor.binary(Prim::Ne, zero), FaultKind::DivisionByZero, None);
                }
                None => may_fail = true,
            }
        }

        if let Some(args) = args.iter().map(|&arg| self.known(arg)).collect() {
            self.compute(result, prim, args);
        } else if may_fail || prim.is_approximate() {
            // A deferred statement may also be computed by the host, and must give the same bits there.
            self.add_to_run(stmt.clone());
        } else {
            self.defer(stmt.clone());
        }
    }

    /// The host checks the indices that it knows, which leaves the kernel a load that cannot fail.
    pub(super) fn lower_load(&mut self, stmt: &Stmt, access: &Access) {
        // The host's check would have to wait for the run's.
        if self.block.run.holds_check && access.checked != 0 {
            self.add_to_run(stmt.clone());
            return;
        }
        let mut checked = access.checked;
        for (axis, size) in self.shape(access.array).into_iter().enumerate() {
            let bit = 1 << axis;
            if checked & bit != 0
                && let Some(index) = self.known(access.indices[axis])
            {
                let is_inside = index.ge(0u32).binary(Prim::And, index.lt(&size));
                let kind = FaultKind::Bounds { array: access.name.clone(), axis };
                self.check_on_host(is_inside, kind, Some([index, size]));
                checked &= !bit;
            }
        }
        let load = Stmt { op: Op::Load(Access { checked, ..access.clone() }), ..stmt.clone() };

        // Only an argument that is never updated is sure to be alive and unchanged wherever the value is used.
        let reads_argument =
            self.function.body.params.contains(&access.array) && !self.updated_arguments.contains(&access.array);
        if checked == 0 && reads_argument && !self.demanded.contains(&stmt.results[0]) {
            self.defer(load);
        } else {
            self.add_to_run(load);
        }
    }

    pub(super) fn lower_check(&mut self, stmt: &Stmt, ok: Value, failure: &Failure) {
        // A work-item goes on after a failure, and the optimizer counts on nothing running after sizes have disagreed.
        let must_stop_at_once = matches!(failure, Failure::Sizes { .. });
        if !must_stop_at_once && self.missing(&[ok]).needs_kernel() {
            self.add_to_run(stmt.clone());
            return;
        }
        let (kind, details) = FaultKind::of(failure);
        let mut operands = vec![ok];
        operands.extend(details.into_iter().flatten());
        let mut operands = self.fetch_all(&operands, WaitCause::Check);
        let ok = operands.remove(0);
        self.check_on_host(ok, kind, operands.try_into().ok());
    }

    fn check_on_host(&mut self, ok: Expr, kind: FaultKind, details: Option<[Expr; 2]>) {
        if ok.as_integer() == Some(1) {
            return;
        }
        if self.block.run.holds_check {
            self.finish_run();
        }
        let site = self.registry.new_fault_site(kind, self.origin());
        self.emit(Step::Check { ok, site, details: details.unwrap_or([0u32.into(), 0u32.into()]) });
    }

    /// Leaves a statement to the kernels that use its result, if it is cheap enough to repeat.
    pub(super) fn defer(&mut self, stmt: Stmt) {
        let mut cost = 1;
        stmt.op.for_each_operand(|operand| {
            if let Binding::Deferred { cost: operand_cost, .. } = self.bindings.get(operand) {
                cost += operand_cost;
            }
        });
        // A literal is never stored for its cost, since a kernel that sees its elements can keep them in registers.
        if cost > MAX_DEFERRED_COST && !matches!(stmt.op, Op::Literal { .. }) {
            self.add_to_run(stmt);
            return;
        }
        let stmt = Rc::new(stmt);
        self.block.run.note_deferred(&stmt);
        self.bindings.set(stmt.results[0], Binding::Deferred { stmt, cost });
    }

    /// Defines a value by arithmetic on the host.
    fn compute(&mut self, result: Value, prim: Prim, args: Vec<Expr>) -> Expr {
        // A kernel may compute it too, and must get the same bits.
        let prim = if prim == Prim::MulAdd && self.machine.fma { Prim::Fma } else { prim };
        let expr = self.evaluate_once(Expr::prim(prim, args));
        self.define(result, Location::Host(expr.clone()));
        expr
    }

    pub(super) fn missing(&self, values: &[Value]) -> Missing {
        let mut missing = Missing::default();
        let mut pending = values.to_vec();
        while let Some(value) = pending.pop() {
            match self.bindings.get(value) {
                Binding::At(Location::Host(_)) => {}
                Binding::At(Location::Slot(_)) => missing.in_slots.push(value),
                Binding::InRun(_) => missing.in_run.push(value),
                Binding::Deferred { stmt, .. } if let Op::Prim(_, args) = &stmt.op => pending.extend(args),
                Binding::Deferred { .. } | Binding::At(Location::Memory(_)) => missing.elsewhere.push(value),
            }
        }
        missing.elsewhere.sort_unstable();
        missing.elsewhere.dedup();
        missing
    }

    /// Brings a scalar to the host.
    pub(super) fn fetch(&mut self, value: Value, cause: WaitCause) -> Expr {
        self.fetch_all(&[value], cause).remove(0)
    }

    /// Brings scalars to the host, with at most one kernel and one wait.
    pub(super) fn fetch_all(&mut self, values: &[Value], cause: WaitCause) -> Vec<Expr> {
        let mut missing = self.missing(values);
        if missing.needs_kernel() {
            self.finish_run_with(values, &[]);
            missing = self.missing(values);
        }
        if !missing.in_slots.is_empty() {
            // Some may have been left by a block around this one.
            self.block.unread.extend(missing.in_slots);
            self.wait(cause);
        }
        values.iter().map(|&value| self.compute_deferred(value)).collect()
    }

    /// Computes a scalar that follows by arithmetic from what the host has.
    fn compute_deferred(&mut self, value: Value) -> Expr {
        let binding = self.bindings.get(value).clone();
        match &binding {
            Binding::At(Location::Host(expr)) => expr.clone(),
            Binding::Deferred { stmt, .. } if let Op::Prim(prim, args) = &stmt.op => {
                let args = args.iter().map(|&arg| self.compute_deferred(arg)).collect();
                self.compute(value, *prim, args)
            }
            _ => unreachable!("all else was fetched"),
        }
    }

    /// Waits for the device, which stops the call if a kernel has failed.
    pub(super) fn wait(&mut self, cause: WaitCause) {
        self.wait_and_read(Vec::new(), cause);
    }

    /// The same, and reads some slots that stand for no value of the IR.
    ///
    /// The whole status block comes back anyway. So every wait reads all that the present block has left in slots, and
    /// no later statement waits for that again.
    pub(super) fn wait_and_read(&mut self, mut slots: Vec<SlotRead>, cause: WaitCause) {
        for value in std::mem::take(&mut self.block.unread) {
            if let Binding::At(Location::Slot(slot)) = *self.bindings.get(value) {
                let scalar = self.registry.variables.new_scalar();
                slots.push(SlotRead { scalar, slot, of: self.function.type_of(value).scalar });
                self.define(value, Location::Host(Expr::Scalar(scalar)));
            }
        }
        self.emit(Step::Read(Wait { origin: self.origin(), cause, slots }));
        // In a loop, a kernel late in one iteration comes before the early ones of the next.
        if self.loops.is_empty() {
            self.may_have_failed = false;
        }
    }
}
