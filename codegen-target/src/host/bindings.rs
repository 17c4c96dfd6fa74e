//! Where each value of the entry is at this point of the host program, and the memory of arrays.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Host;
use crate::Origin;
use crate::host_ir::{ArrayId, Expr, Step};
use crate::ir::{Op, Stmt, Value};
use crate::spec::{DeviceArray, Location};

/// What the host program has of a value.
#[derive(Clone)]
pub(super) enum Binding {
    At(Location),
    /// It is computed wherever it is needed.
    Deferred {
        stmt: Rc<Stmt>,
        /// How many statements that takes, with those of its deferred operands.
        cost: usize,
    },
    /// It is a result of this statement of the run, which has not been launched yet.
    InRun(Rc<Stmt>),
}

/// A scoped map. What the host learns inside a branch or loop, it does not know after it.
#[derive(Default)]
pub(super) struct Bindings {
    current: FxHashMap<Value, Binding>,
    undo_log: Vec<Change>,
}

struct Change {
    value: Value,
    earlier: Option<Binding>,
}

/// A state of the bindings that they can be rolled back to.
pub(super) struct Checkpoint(usize);

impl Bindings {
    pub fn get(&self, value: Value) -> &Binding {
        self.current.get(&value).expect("a value is defined before its uses")
    }

    /// Whether a value is defined outside the statement that is being lowered.
    pub fn contains(&self, value: Value) -> bool {
        self.current.contains_key(&value)
    }

    pub fn set(&mut self, value: Value, binding: Binding) {
        let earlier = self.current.insert(value, binding);
        self.undo_log.push(Change { value, earlier });
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.undo_log.len())
    }

    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        for Change { value, earlier } in self.undo_log.drain(checkpoint.0..).rev() {
            match earlier {
                Some(binding) => self.current.insert(value, binding),
                None => self.current.remove(&value),
            };
        }
    }
}

impl Host<'_> {
    pub(super) fn define(&mut self, value: Value, location: Location) {
        let name = self.function.names.get(&value);
        match (&location, name) {
            (Location::Slot(_), _) => self.block.unread.push(value),
            (Location::Host(Expr::Scalar(id)), Some(name)) => self.registry.names.name_scalar(*id, name),
            (Location::Memory(array), Some(name)) => self.registry.names.name_array(array.id, name),
            _ => {}
        }
        self.bindings.set(value, Binding::At(location));
    }

    pub(super) fn define_all(&mut self, values: &[Value], locations: Vec<Location>) {
        for (&value, location) in values.iter().zip(locations) {
            self.define(value, location);
        }
    }

    /// A scalar, if the host has it without waiting. It has none that is defined inside the present statement.
    pub(super) fn known(&self, value: Value) -> Option<Expr> {
        match self.bindings.current.get(&value) {
            Some(Binding::At(Location::Host(expr))) => Some(expr.clone()),
            _ => None,
        }
    }

    /// The memory that a value has already, if any.
    pub(super) fn memory_of(&self, value: Value) -> Option<&DeviceArray> {
        match self.bindings.get(value) {
            Binding::At(Location::Memory(array)) => Some(array),
            _ => None,
        }
    }

    /// The sizes of an array. A scalar has none.
    pub(super) fn shape(&self, value: Value) -> Vec<Expr> {
        match self.bindings.get(value) {
            Binding::At(Location::Memory(array)) => array.shape.clone(),
            Binding::Deferred { stmt, .. } if let Op::Literal { shape, .. } = &stmt.op => {
                shape.iter().map(|&size| Expr::from(size as i64)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Computes an expression once, into a variable.
    pub(super) fn evaluate_once(&mut self, expr: Expr) -> Expr {
        // Kernels need to see that a value is a size, give or take a little.
        if expr.as_shifted().is_some() {
            return expr;
        }
        self.registry.variables.bind(expr, &mut self.block.steps)
    }

    /// The size in bytes of memory that holds a value.
    pub(super) fn bytes(&self, value: Value, array: &DeviceArray) -> Expr {
        array.len().times(self.function.type_of(value).scalar.bytes() as i64)
    }

    /// Memory for a value that the operation at `origin` makes.
    pub(super) fn allocate(&mut self, value: Value, shape: Vec<Expr>, origin: &Origin) -> DeviceArray {
        let array = DeviceArray { id: self.registry.variables.new_array(), shape, at_start: true };
        let bytes = self.bytes(value, &array);
        let purpose = self.purposes.of(value, origin);
        self.emit(Step::Allocate { array: array.id, bytes, purpose });
        array
    }

    /// A second reference to an array, under any shape.
    pub(super) fn share(&mut self, array: &DeviceArray, shape: Vec<Expr>) -> DeviceArray {
        let id = self.registry.variables.new_array();
        self.emit(Step::Share(id, array.id));
        DeviceArray { id, shape, at_start: array.at_start }
    }

    /// The references that some values hold, which are dropped when they die.
    ///
    /// A scalar in memory is left out, as a deferred statement may read it after its own last use.
    pub(super) fn references(&self, values: &[Value]) -> Vec<ArrayId> {
        let arrays = values.iter().filter(|&&value| self.is_array(value));
        arrays.filter_map(|&value| self.memory_of(value)).map(|array| array.id).collect()
    }

    /// Drops the references of arrays that have died, as soon as the run no longer needs them.
    pub(super) fn release(&mut self, values: &[Value]) {
        let references = self.references(values);
        self.block.run.dead_arrays.extend(references);
        if self.block.run.is_empty() {
            self.release_dead_arrays();
        }
    }

    pub(super) fn release_dead_arrays(&mut self) {
        let steps = self.block.run.dead_arrays.drain(..).map(Step::Release);
        self.block.steps.extend(steps);
    }
}
