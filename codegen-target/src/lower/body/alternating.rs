//! Double buffering for a private array that a loop replaces by a map in every iteration.
//!
//! The array has memory for two, and the map fills the half that is not being read. So no iteration copies it:
//!
//! ```c
//! for (…) { for (i = 0; i < n; i++) own[len - current + i] = f(own + current, i);  current = len - current; }
//! ```

use super::arrays::{Array, Dying};
use super::{Context, Emitter};
use crate::host_ir::Expr;
use crate::ir::Value;
use crate::kernel::{Reg, Var};
use crate::lower::values::Region;

pub(super) struct Alternating<'k> {
    first_half: Array<'k>,
    /// The distance between the halves.
    distance: Reg<'k>,
    /// How far the present state is from the first half: 0 or that distance.
    offset: Var<'k>,
    /// The result of the map.
    next: Value,
}

impl<'k> Alternating<'k> {
    /// Starts with the elements of `first`, as the state `param`.
    pub fn new(
        emitter: &Emitter<'k>,
        context: &Context<'k>,
        first: Value,
        param: Value,
        next: Value,
        dying: &mut Dying,
    ) -> Self {
        let builder = emitter.builder;
        let len = Expr::product(&emitter.source.facts.shapes[&param]).max(1u32);
        let taken =
            if emitter.source.facts.has_room_for_two(first) { emitter.take_over(context, first, dying) } else { None };
        let first_half = taken.unwrap_or_else(|| {
            let copy = emitter.allocate(context, param);
            emitter.assign_arrays(context, &[(first, copy.clone())]);
            copy
        });
        let distance = builder.size("len", &len) * first_half.memory().stride;
        Self { first_half, distance, offset: builder.var("half", builder.index(0)), next }
    }

    fn half(&self, offset: Reg<'k>) -> Region<'k> {
        let memory = self.first_half.memory();
        Region { origin: memory.origin.map(|origin| origin + offset), ..memory.clone() }
    }

    /// The state, as it is at this point. The map is told to fill the other half.
    pub fn enter(&self, emitter: &mut Emitter<'k>) -> Array<'k> {
        let offset = self.offset.get();
        emitter.compute_in(self.next, self.half(self.distance - offset));
        Array::stored(self.half(offset), self.first_half.dims.clone())
    }

    /// Makes what the map has computed the state.
    pub fn swap(&self) {
        self.offset.set(self.distance - self.offset.get());
    }
}
