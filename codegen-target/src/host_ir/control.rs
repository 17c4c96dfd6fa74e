//! The steps that steer a host program, each with the place in the source that it comes from.

use super::{Expr, ScalarId, Step};
use crate::{Origin, ScalarType};

/// Runs one of two lists of steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// The statement that it belongs to. It is empty for [`BranchCause::Internal`].
    pub origin: Origin,
    /// Why there is a choice.
    pub cause: BranchCause,
    /// A `bool`.
    pub condition: Expr,
    /// What runs if the condition holds.
    pub then: Vec<Step>,
    /// What runs if it does not.
    pub otherwise: Vec<Step>,
}

impl Branch {
    /// Whether `then` is only a faster way to do what `otherwise` does, by one launch that changes none of its inputs.
    /// If no variant of that launch fits the device, a call takes `otherwise`.
    pub fn is_shortcut(&self) -> bool {
        self.cause == BranchCause::SmallLoop
    }
}

/// Why a host program has a [`Branch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchCause {
    /// The source has an `if`, or an exit from a loop.
    Source,
    /// A loop whose iterations are less work than a launch runs whole in one kernel.
    SmallLoop,
    /// Work that might outlast the device's watchdog is divided.
    Watchdog,
    /// It is bookkeeping, or part of an algorithm.
    Internal,
}

/// Repeats steps until its counter runs out, or until a [`Step::Break`].
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// The statement that it belongs to. It is empty inside a variant.
    pub origin: Origin,
    /// Its index, if it has one.
    pub counter: Option<Counter>,
    /// The steps of one iteration.
    pub body: Vec<Step>,
}

/// The index of a [`Loop`]. Both bounds are `i64`s that are evaluated once, before the first iteration.
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    /// The variable that is set at the start of each iteration.
    pub index: ScalarId,
    /// Its first value.
    pub start: Expr,
    /// The value that it stops short of.
    pub end: Expr,
}

/// Waits for the device, reads the status block, stops at a fault, and sets scalars from their slots.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    /// The statement that cannot go on without it.
    pub origin: Origin,
    /// What the host needs to know.
    pub cause: WaitCause,
    /// The scalars that it sets.
    pub slots: Vec<SlotRead>,
}

/// A scalar that a [`Wait`] brings to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotRead {
    /// The variable to set.
    pub scalar: ScalarId,
    /// The slot of the status block that has the value.
    pub slot: u32,
    /// Its type.
    pub of: ScalarType,
}

/// What the host needs to know when it has to [`Wait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitCause {
    /// Which way a branch goes.
    Condition,
    /// Whether a loop ends.
    Exit,
    /// The same, as one `bool` that holds if it does. The wait stands directly in the loop's body, and the loop needs
    /// nothing else of the device. So the host may go on as if the `bool` did not hold, and leave the test to a
    /// [tape](super::tape).
    ExitTest,
    /// A bound of a loop.
    Bound,
    /// The size of an array or of a range, such as how many elements a `filter` kept.
    Size,
    /// Whether a check holds.
    Check,
    /// A scalar that a loop carries, or that a branch gives.
    State,
    /// A scalar result of the entry.
    Result,
    /// An operand of arithmetic that only the host can do.
    Arithmetic,
    /// Whether a kernel has failed, so that a long loop stops soon afterwards.
    Failures,
    /// How far a kernel got that had to stop short of the device's watchdog.
    Watchdog,
}

impl Step {
    /// A branch that stands for nothing in the source.
    pub fn branch(condition: Expr, then: Vec<Step>, otherwise: Vec<Step>) -> Self {
        Self::If(Branch { origin: Origin::default(), cause: BranchCause::Internal, condition, then, otherwise })
    }

    /// Leaves the innermost loop if a condition holds.
    pub fn break_if(condition: Expr) -> Self {
        Self::branch(condition, vec![Self::Break], Vec::new())
    }

    /// A loop with no counter that stands for nothing in the source.
    pub fn repeat(body: Vec<Step>) -> Self {
        Self::Loop(Loop { origin: Origin::default(), counter: None, body })
    }

    /// Visits each of some steps, and after each the steps inside it.
    pub fn walk<'a>(steps: &'a [Step], visit: &mut impl FnMut(&'a Step)) {
        for step in steps {
            visit(step);
            match step {
                Self::If(branch) => {
                    Self::walk(&branch.then, visit);
                    Self::walk(&branch.otherwise, visit);
                }
                Self::Loop(repeated) => Self::walk(&repeated.body, visit),
                _ => {}
            }
        }
    }
}
