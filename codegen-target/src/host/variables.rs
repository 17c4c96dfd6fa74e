//! Variables: places that several paths of the host program set, where the IR has a result of a branch or a loop's
//! state.
//!
//! An array's sizes are variables too, unless every path gives the same. Kernels are better where sizes are known to be
//! equal, so that is worth finding out before the paths are lowered.

use super::Host;
use crate::host_ir::{Expr, Step, WaitCause};
use crate::ir::{Block, Op, Sink, Stmt, Value};
use crate::spec::{DeviceArray, Location};

/// For each axis of an array, its size if that is the same on every path that sets a variable.
pub(super) type FixedSizes = Vec<Option<Expr>>;

impl Host<'_> {
    /// A variable that holds a value in memory. Its sizes are variables too, except the `fixed` ones.
    pub(super) fn memory_variable(&mut self, value: Value, fixed: &[Option<Expr>]) -> Location {
        let variables = &mut self.registry.variables;
        let id = variables.new_array();
        let mut shape = Vec::new();
        for axis in 0..usize::from(self.function.type_of(value).rank) {
            shape.push(match fixed.get(axis) {
                Some(Some(size)) => size.clone(),
                _ => Expr::Scalar(variables.new_scalar()),
            });
        }
        Location::Memory(DeviceArray { id, shape, at_start: false })
    }

    /// A place that several paths set: memory for an array, and the host for a scalar.
    pub(super) fn variable(&mut self, value: Value, fixed: &[Option<Expr>]) -> Location {
        if self.is_array(value) {
            self.memory_variable(value, fixed)
        } else {
            Location::Host(Expr::Scalar(self.registry.variables.new_scalar()))
        }
    }

    /// A variable for values that all have the type and the sizes of this one.
    pub(super) fn variable_like(&mut self, value: Value) -> Location {
        self.variable(value, &self.shape(value).into_iter().map(Some).collect::<FixedSizes>())
    }

    fn set_scalar(&mut self, variable: &Expr, value: &Expr) {
        // A fixed size is the same expression on both sides, or no variable at all.
        if let Expr::Scalar(id) = variable
            && variable != value
        {
            self.emit(Step::Let(*id, value.clone()));
        }
    }

    pub(super) fn set_variable(&mut self, variable: &Location, value: &Location) {
        match (variable, value) {
            (Location::Host(variable), Location::Host(value)) => self.set_scalar(variable, value),
            (Location::Memory(variable), Location::Memory(value)) => {
                self.emit(Step::Share(variable.id, value.id));
                for (variable, size) in variable.shape.iter().zip(&value.shape) {
                    self.set_scalar(variable, size);
                }
            }
            _ => unreachable!("a value is brought to its variable's side first"),
        }
    }

    /// Ends the run and sets variables, with at most one kernel and one wait for all of them.
    pub(super) fn assign(&mut self, variables: &[Location], values: &[Value]) {
        let mut for_host = Vec::new();
        let mut for_memory = Vec::new();
        for (variable, &value) in variables.iter().zip(values) {
            match variable {
                Location::Host(_) => for_host.push(value),
                _ => for_memory.push(value),
            }
        }
        let mut arrays = self.finish_run_with(&for_host, &for_memory).into_iter();
        let mut scalars = self.fetch_all(&for_host, WaitCause::State).into_iter();
        for variable in variables {
            let value = match variable {
                Location::Host(_) => scalars.next().map(Location::Host),
                _ => arrays.next().map(Location::Memory),
            };
            self.set_variable(variable, &value.expect("each variable has a value"));
        }
    }

    /// The sizes of an array that `block` gives, as far as they are known before it runs.
    pub(super) fn sizes_ahead(&self, array: Value, block: &Block) -> FixedSizes {
        if !self.is_array(array) {
            return Vec::new();
        }
        let array = block.before_updates(array);
        let definition = |value: Value| block.stmts.iter().find(|stmt| stmt.results.contains(&value));
        let size_ahead = |size: Value| match definition(size) {
            Some(Stmt { op: Op::Const(size), .. }) => Some(Expr::Const(*size)),
            _ => self.known(size),
        };
        match definition(array).map(|stmt| &stmt.op) {
            // A pipeline gives the arrays of its last stage.
            Some(Op::Parallel(map)) if map.ranges.is_empty() && map.sink == Sink::Map => {
                let position = definition(array).and_then(|stmt| stmt.results.iter().position(|&it| it == array));
                position.map_or_else(Vec::new, |position| self.sizes_ahead(map.body.results[position], &map.body))
            }
            Some(Op::Parallel(map)) if map.sink == Sink::Map || map.stores() => {
                map.ranges.iter().map(|range| size_ahead(range.end)).collect()
            }
            Some(Op::Reshape { dims, .. }) => dims.iter().map(|&size| size_ahead(size)).collect(),
            None if self.bindings.contains(array) => self.shape(array).into_iter().map(Some).collect(),
            _ => Vec::new(),
        }
    }
}

/// The sizes that two paths agree on.
pub(super) fn common_sizes(first: FixedSizes, second: FixedSizes) -> FixedSizes {
    first.into_iter().zip(second).map(|(first, second)| if first == second { first } else { None }).collect()
}
