//! The one form of a kernel: axes, a body and a sink, with what the schedule and the lowering need to know of them.
//!
//! A flat `reduce` has no axes, and is the one statement of its body. So a flat sum, row sums and a matrix product
//! differ only in their axes.

mod bound;
mod cell;
mod facts;
mod magnitude;
mod stride;
mod structure;
mod work;

use rustc_hash::FxHashMap;

pub(crate) use cell::{Cell, Update};
pub(crate) use facts::{Facts, StmtKey};
pub(crate) use magnitude::{Indexing, Magnitudes, NARROW_LIMIT};
pub(crate) use stride::{Stride, Touch};
pub(crate) use structure::{Inner, Reused, Structure};

use crate::Origin;
use crate::ir::{Function, Sink, Stmt, Value};
use crate::plan::{ArrayId, Expr};

/// An array of the host program.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resident {
    pub id: ArrayId,
    pub shape: Vec<Expr>,
    /// Whether it is known to start its buffer.
    pub at_start: bool,
}

impl Resident {
    pub fn len(&self) -> Expr {
        Expr::product(&self.shape)
    }
}

/// Where a value that crosses a kernel's boundary lives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Home {
    Host(Expr),
    /// A slot of the status block.
    Slot(u32),
    /// An array, or with no axes a scalar in memory of its own.
    Memory(Resident),
}

pub(crate) struct Form<'a> {
    pub name: String,
    pub origin: Origin,
    pub function: &'a Function,
    /// What the kernel reads of the host program, in a fixed order.
    pub captures: Vec<(Value, Home)>,
    /// Cheap statements of the host program that are repeated here to save a launch or a wait.
    pub prologue: Vec<&'a Stmt>,
    /// Each index, and how many values it takes from zero.
    pub axes: Vec<(Value, Expr)>,
    pub body: &'a [Stmt],
    /// What the body gives to the sink.
    pub results: Vec<Value>,
    pub sink: &'a Sink,
    /// Where the sink's results go. A filter's are followed by their count.
    pub outputs: Vec<Home>,
    /// Whether an earlier kernel of the call may have failed and left garbage.
    pub follows_failure: bool,
}

impl Form<'_> {
    pub fn statements(&self) -> impl Iterator<Item = &Stmt> {
        self.prologue.iter().copied().chain(self.body)
    }

    /// The number of elements that the axes span.
    pub fn elements(&self) -> Expr {
        Expr::product(self.axes.iter().map(|(_, extent)| extent))
    }

    pub fn host_values(&self) -> FxHashMap<Value, Expr> {
        let host = |(value, home): &(Value, Home)| {
            if let Home::Host(expr) = home { Some((*value, expr.clone())) } else { None }
        };
        self.captures.iter().filter_map(host).collect()
    }

    /// The size of the arrays that the kernel reads and writes.
    pub fn bytes(&self) -> Expr {
        let inputs = self.captures.iter().map(|(value, home)| (home, self.function.type_of(*value).scalar.bytes()));
        let values = self.results.iter().skip(usize::from(self.has_key()));
        let is_packed = matches!(self.sink, Sink::Pack { .. });
        let sizes = values.map(|&value| if is_packed { 1 } else { self.function.type_of(value).scalar.bytes() });
        Expr::sum(inputs.chain(self.outputs.iter().zip(sizes)).filter_map(|(home, bytes)| match home {
            Home::Memory(array) => Some(array.len().times(bytes as i64)),
            _ => None,
        }))
    }

    /// The number of bins of a `hist`.
    pub fn bins(&self) -> Expr {
        match &self.outputs[0] {
            Home::Memory(array) => array.len(),
            _ => unreachable!("a `hist` gives arrays"),
        }
    }

    /// The size of what one element gives beside its key.
    pub fn value_bytes(&self) -> i64 {
        self.results[1..].iter().map(|&value| self.function.type_of(value).scalar.bytes() as i64).sum()
    }

    /// Whether the first result steers the sink instead of being kept.
    pub fn has_key(&self) -> bool {
        matches!(self.sink, Sink::Filter | Sink::Hist { .. } | Sink::Scatter { .. } | Sink::Sort)
    }
}
