//! Which elements a piece of code is emitted for.

use std::rc::Rc;

use super::{Emitter, Operation};
use crate::ir::Stmt;
use crate::kernel::Reg;
use crate::lower::interior::Speculation;
use crate::lower::values::{Region, Unrolled};

/// All that the code for a statement depends on, besides its operands. Code for a nested block derives its own.
#[derive(Clone)]
pub(crate) struct Context<'k> {
    /// The unrolled instances of the body.
    pub instances: usize,
    /// The SIMD lanes of each instance.
    pub width: u32,
    /// The lanes that are running, if not all. At least one lane of one instance always is.
    pub mask: Option<Unrolled<'k>>,
    /// How the schedule spreads the parallel operations in the body, unless they are plain loops.
    pub distribution: Option<Rc<dyn Distribution<'k> + 'k>>,
    /// Set in the interior of a peeled range.
    speculation: Option<Rc<Speculation<'k>>>,
    /// Whether some elements of that interior may skip the code.
    is_conditional: bool,
    /// Whether the code is in a loop that has an exit.
    may_be_left: bool,
    /// Whether stores may bypass the cache, unless they always may.
    pub(super) may_stream: Option<Reg<'k>>,
}

/// Spreads some of the parallel operations in a body over vector lanes, work-items or groups.
pub(crate) trait Distribution<'k> {
    /// Whether it takes this statement.
    fn takes(&self, stmt: &Stmt) -> bool;

    /// Emits an operation that it takes, and binds its results.
    fn emit(&self, emitter: &mut Emitter<'k>, context: &Context<'k>, operation: Operation<'k>);

    /// Whether this is the first of the work-items that share an element. Outside the operations that it takes they all
    /// compute the same, and only that one stores it.
    fn is_leader(&self) -> Reg<'k>;
}

impl<'k> Context<'k> {
    /// One element, which is running.
    pub fn scalar() -> Self {
        Self {
            instances: 1,
            width: 1,
            mask: None,
            distribution: None,
            speculation: None,
            is_conditional: false,
            may_be_left: false,
            may_stream: None,
        }
    }

    pub fn shaped(&self, instances: usize, width: u32) -> Self {
        Self { instances, width, ..self.clone() }
    }

    /// With exactly these lanes running.
    pub fn masked(&self, mask: Unrolled<'k>) -> Self {
        Self { mask: Some(mask), ..self.clone() }
    }

    /// For code that is safe in every lane, running or not.
    pub fn unmasked(&self) -> Self {
        Self { mask: None, ..self.clone() }
    }

    pub fn distributed(&self, distribution: Rc<dyn Distribution<'k> + 'k>) -> Self {
        Self { distribution: Some(distribution), ..self.clone() }
    }

    /// For an element of a distributed operation, which the work-item has to itself.
    pub fn undistributed(&self) -> Self {
        Self { distribution: None, ..self.clone() }
    }

    /// For code whose stores bypass the cache only on a condition, if one is given. A line that is stored both ways makes a round trip to
    /// memory, so tiles that overlap must not.
    pub fn streaming_if(&self, condition: Option<Reg<'k>>) -> Self {
        Self { may_stream: condition, ..self.clone() }
    }

    /// For the interior of a peeled range.
    pub fn speculating(&self, speculation: Rc<Speculation<'k>>) -> Self {
        Self { speculation: Some(speculation), is_conditional: false, ..self.clone() }
    }

    /// For code that only some elements run.
    pub fn conditional(&self) -> Self {
        Self { is_conditional: true, ..self.clone() }
    }

    /// For the body of a loop that has an exit.
    pub(super) fn leavable(&self) -> Self {
        Self { may_be_left: true, ..self.clone() }
    }

    /// The memory for what all the work-items of an element compute alike. If they share it, only their leader writes.
    pub(super) fn for_leader_alone(&self, region: &Region<'k>) -> Region<'k> {
        match &self.distribution {
            Some(distribution) if !region.is_private => region.guarded(Some(&distribution.is_leader().into())),
            _ => region.clone(),
        }
    }

    pub fn speculation(&self) -> Option<&Speculation<'k>> {
        self.speculation.as_deref()
    }

    /// Whether an index is in bounds throughout the interior, which may shrink to make it so.
    ///
    /// In code that may be skipped, a program may well form indices that are out of bounds, and the interior would
    /// shrink to nothing.
    pub(super) fn speculates_in_bounds(&self, index: Reg<'k>, size: Reg<'k>) -> bool {
        match &self.speculation {
            Some(speculation) if !self.is_conditional && !self.may_be_left => speculation.is_in_bounds(index, size),
            _ => false,
        }
    }

    pub fn elements_in_flight(&self) -> i64 {
        self.instances as i64 * i64::from(self.width)
    }
}
