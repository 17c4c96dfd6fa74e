//! What loops and parallel operations have in common: an id, ranges and indices.

use super::{Op, Range, Stmt, Value};

/// A loop or a parallel operation of one function, by the first parameter of its body.
///
/// Unlike an address, it stays the same when the statement is moved, or cloned into a kernel spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LoopId(Value);

impl Stmt {
    /// The id of a loop or a parallel operation. Only one with neither an index nor a state has none.
    pub fn loop_id(&self) -> Option<LoopId> {
        self.op.blocks().next()?.params.first().copied().map(LoopId)
    }
}

impl Op {
    /// Whether it is a loop or a parallel operation.
    pub fn repeats(&self) -> bool {
        matches!(self, Self::Loop { .. } | Self::Parallel(_))
    }

    /// The ranges of a `for` loop or a parallel operation.
    pub fn ranges(&self) -> &[Range] {
        match self {
            Self::Loop { range, .. } => range.as_slice(),
            Self::Parallel(parallel) => &parallel.ranges,
            _ => &[],
        }
    }

    /// The index of each of [`Self::ranges`].
    pub fn indices(&self) -> &[Value] {
        self.blocks().next().map_or(&[], |body| &body.params[..self.ranges().len()])
    }

    /// The parameters of a loop's body that carry its state.
    pub fn loop_state(&self) -> &[Value] {
        if let Self::Loop { body, .. } = self { &body.params[self.ranges().len()..] } else { &[] }
    }
}
