//! The conditions under which the host takes a variant.

use crate::host_ir::Expr;

/// A condition that a call must meet for a variant to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    /// A `bool` that follows from the host program's scalars and its arrays' offsets.
    pub condition: Expr,
    /// Why the variant has it.
    pub kind: GuardKind,
}

/// Why a variant has a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum GuardKind {
    /// The schedule is the fastest only at these sizes, though it is right at others.
    Size,
    /// The sizes are among those that the schedule was tuned for.
    TunedSizes,
    /// The schedule has no room for other sizes.
    Capacity,
    /// The length of a row is a multiple of the vector.
    RowLength,
    /// A view starts at a multiple of the widest access to it.
    Alignment,
    /// Indices and offsets fit 32 bits.
    Index32,
    /// A sampled array is neither degenerate nor huge.
    SampledShape,
    /// Each group ends well before the device's watchdog would end it.
    Watchdog,
}

impl Guard {
    /// A guard with this reason and condition.
    pub fn new(kind: GuardKind, condition: Expr) -> Self {
        Self { condition, kind }
    }

    pub(crate) fn always_holds(&self) -> bool {
        self.condition.as_integer() == Some(1)
    }

    pub(crate) fn never_holds(&self) -> bool {
        self.condition.as_integer() == Some(0)
    }
}
