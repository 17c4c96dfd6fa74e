//! How the shape of an operation's result follows from its operands.
//!
//! The rule is stated once, in terms of the IR's values. Each client resolves it with what it knows of those: the
//! simplifier to values, fusion to constants, and a kernel to expressions of the host. The evaluator finds shapes for
//! itself, so that it stays an independent reference.

use crate::ir::{Op, Range, Sink, Value};

/// The size of one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Constant(usize),
    Value(Value),
    /// The number of indices in a range.
    Count(Range),
    Product(Vec<Extent>),
}

/// A shape: some axes of its own, and then all those of another value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShapeRule {
    pub leading: Vec<Extent>,
    pub then_like: Option<Value>,
}

impl ShapeRule {
    /// The rule for one result of an operation, unless it gives no array or one whose size comes from data.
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
            Op::Parallel(parallel) => {
                let counts = parallel.ranges.iter().copied().map(Extent::Count);
                match &parallel.sink {
                    Sink::Map | Sink::Scan(_) => {
                        Self { leading: counts.collect(), then_like: Some(parallel.body.results[result]) }
                    }
                    Sink::Pack { stride, .. } => {
                        own(vec![Extent::Product(counts.chain([Extent::Constant(*stride)]).collect())])
                    }
                    Sink::Sort => own(vec![Extent::Product(counts.collect())]),
                    Sink::Hist { bins, .. } => own(vec![Extent::Value(*bins)]),
                    Sink::Scatter { bases, .. } => like(bases[result]),
                    Sink::Reduce(_) if result >= parallel.operands().len() => own(counts.collect()),
                    Sink::Reduce(_) | Sink::Filter => return None,
                }
            }
            _ => return None,
        })
    }
}
