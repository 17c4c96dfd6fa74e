//! How the shape of an operation's result follows from its operands.
//!
//! The rule is stated once, in terms of the IR's values. Each client resolves it with what it knows of those: the
//! optimizer to constants, and a kernel to expressions of the host.

use crate::ir::{Op, Range, Sink, Value};

/// The size of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Constant(usize),
    Value(Value),
    /// The number of indices in a range.
    Count(Range),
}

/// A shape: some axes of its own, and then all those of another value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShapeRule {
    pub leading: Vec<Extent>,
    pub then_like: Option<Value>,
}

impl ShapeRule {
    /// The rule for one result of an operation that a kernel can hold, unless it gives no array.
    ///
    /// The arrays of a branch or a loop are taken to keep their sizes, as they must in a kernel.
    pub fn of(op: &Op, result: usize) -> Option<Self> {
        let like = |value| Self { leading: Vec::new(), then_like: Some(value) };
        let own = |leading| Self { leading, then_like: None };
        Some(match op {
            Op::Update(access, _) => like(access.array),
            Op::If { then, .. } => like(then.results[result]),
            Op::Loop { init, .. } => like(init[result]),
            Op::Literal { shape, .. } => own(shape.iter().copied().map(Extent::Constant).collect()),
            Op::Reshape { dims, .. } => own(dims.iter().copied().map(Extent::Value).collect()),
            Op::Parallel(parallel) if matches!(parallel.sink, Sink::Map | Sink::Scan(_)) => Self {
                leading: parallel.ranges.iter().copied().map(Extent::Count).collect(),
                then_like: Some(parallel.body.results[result]),
            },
            _ => return None,
        })
    }
}
