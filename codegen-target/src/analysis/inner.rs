//! The parallel operations inside a kernel's body that a schedule can spread over vectors or lanes.

use crate::host_ir::Expr;
use crate::ir::{Parallel, Sink, Stmt, Value};

/// An operation in the body that a schedule's inner factors can apply to.
#[derive(Clone)]
pub(crate) struct Inner<'a> {
    pub stmt: &'a Stmt,
    pub parallel: &'a Parallel,
    /// The position of the range that takes the factors. Those after it are short.
    pub range: usize,
    /// The length of the ranges up to that one, if the host knows it.
    pub count: Option<Expr>,
    /// Whether it stands directly in the body.
    pub is_top: bool,
    /// Whether no other such operation is inside it.
    pub is_leaf: bool,
    /// Whether each of its own elements keeps an array.
    pub holds_array: bool,
    /// Its share of the time that an element of the kernel takes.
    pub cost: f64,
    /// How often an element of the kernel runs it.
    pub runs: f64,
}

impl Inner<'_> {
    /// The index that takes the factors.
    pub fn index(&self) -> Value {
        self.parallel.body.params[self.range]
    }

    /// Whether it is this statement, or a clone of it.
    pub fn is(&self, stmt: &Stmt) -> bool {
        self.stmt.loop_id() == stmt.loop_id()
    }

    pub fn is_reduce(&self) -> bool {
        matches!(self.parallel.sink, Sink::Reduce(_))
    }

    /// Whether it gives arrays.
    pub fn stores(&self) -> bool {
        !self.is_reduce() || self.parallel.stores()
    }

    /// The results that its operator gives, or all those of a map.
    pub fn totals(&self) -> &[Value] {
        &self.stmt.results[..self.parallel.operands().len()]
    }

    pub fn is_scan(&self) -> bool {
        matches!(self.parallel.sink, Sink::Scan(_))
    }

    /// Whether its elements must be combined in order.
    pub fn is_ordered(&self) -> bool {
        self.is_scan() || self.parallel.sink.combiner().is_some_and(|combiner| !combiner.commutative)
    }
}
