//! What memory is wanted for, so that running out of it can be traced to the source.

use std::sync::Arc;

use crate::Origin;
use crate::ir::{Block, Function, Value};
use rustc_hash::FxHashMap;

/// The array that an allocation is for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Purpose {
    /// The array in words, such as "`y`" or "a temporary array of `sort1`".
    pub array: Arc<str>,
    /// The operation that makes it.
    pub origin: Origin,
}

impl Purpose {
    /// Working memory of the launch with this name.
    pub(crate) fn temporary(launch: &str, origin: &Origin) -> Self {
        Self { array: format!("a temporary array of `{launch}`").into(), origin: origin.clone() }
    }
}

/// What to call each array of one function.
///
/// Many have no name: an operand, a branch's value, the inner map of a nest, or the fields of a struct before they are
/// packed. Such an array goes by the next result or variable that is computed from it.
pub(crate) struct Purposes<'a> {
    function: &'a Function,
    destinations: FxHashMap<Value, &'a Arc<str>>,
}

impl<'a> Purposes<'a> {
    pub fn new(function: &'a Function) -> Self {
        let destinations = function.body.results.iter().map(|&result| (result, &function.name)).collect();
        let mut purposes = Self { function, destinations };
        purposes.trace_back(&function.body);
        purposes
    }

    fn trace_back(&mut self, block: &Block) {
        for stmt in block.stmts.iter().rev() {
            let destination = stmt
                .results
                .iter()
                .find_map(|result| self.function.names.get(result).or_else(|| self.destinations.get(result).copied()));
            if let Some(name) = destination {
                stmt.op.for_each_operand(|operand| _ = self.destinations.insert(operand, name));
                for &given in stmt.op.blocks().flat_map(|inner| &inner.results) {
                    self.destinations.insert(given, name);
                }
            }
            for inner in stmt.op.blocks() {
                self.trace_back(inner);
            }
        }
    }

    /// The purpose of a value that the operation at `origin` makes.
    pub fn of(&self, value: Value, origin: &Origin) -> Purpose {
        let array = match (self.function.names.get(&value), self.destinations.get(&value)) {
            (Some(name), _) => format!("`{name}`"),
            (None, Some(name)) => format!("an array that `{name}` is computed from"),
            (None, None) => "the array that this expression makes".into(),
        };
        Purpose { array: array.into(), origin: origin.clone() }
    }
}
