//! Walks several short rows at once, where the body of a `hist` divides its index by a small constant.
//!
//! A particle that adds to 3 by 3 by 3 nodes is a row of 27 elements, and most of its work is the same for them all. So
//! a CPU's vectors run across the rows, and a loop runs along them:
//!
//! ```c
//! for (each vector of rows) {
//!   the statements that depend only on the row;
//!   for (column = 0; column < 27; column++) the other statements, given row and column
//! }
//! ```

use rustc_hash::FxHashSet;

use crate::Prim;
use crate::ir::{Stmt, Value};
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::values::{Interval, Unrolled};

/// The rows that a range of elements reaches.
#[derive(Clone, Copy)]
pub(super) struct ShortRows<'k> {
    pub length: u32,
    pub elements: Interval<'k>,
}

/// Takes the elements of one column, after the body has run on them.
pub(super) type VisitColumn<'a, 'k> = &'a mut dyn FnMut(&mut Emitter<'k>, Unrolled<'k>);

impl<'k> ShortRows<'k> {
    pub fn reached(self) -> Interval<'k> {
        Interval { start: self.elements.start.div_rem(self.length).0, end: self.elements.end.div_ceil(self.length) }
    }

    /// Those of which the range has every element.
    pub fn whole(self) -> Interval<'k> {
        let start = self.elements.start.div_ceil(self.length);
        Interval { start, end: self.elements.end.div_rem(self.length).0.max(start) }
    }

    /// Emits the body for the elements in these rows. Several rows at once must be whole.
    pub fn emit_body(
        self,
        emitter: &mut Emitter<'k>,
        context: &Context<'k>,
        rows: &Unrolled<'k>,
        visit: VisitColumn<'_, 'k>,
    ) {
        let builder = emitter.builder;
        let stage = emitter.variant.spec.stage();
        let mut moving: FxHashSet<Value> = FxHashSet::from_iter([stage.axes[0].index]);
        let mut for_each_column = Vec::new();
        for stmt in &stage.body {
            if Self::divisor(emitter, stmt, Prim::Div) == Some(self.length) {
                emitter.bind(stmt.results[0], rows.clone());
            } else if stmt.inputs().iter().any(|input| moving.contains(input)) {
                moving.extend(&stmt.results);
                for_each_column.push(stmt);
            } else {
                emitter.emit(context, stmt);
            }
        }

        let Interval { start, end } = self.columns(rows);
        builder.for_unrolled(start, end, Some(1), |column| {
            let indices = rows.map(|row| row * self.length + column);
            emitter.bind_axes(std::slice::from_ref(&indices));
            for stmt in for_each_column {
                match Self::divisor(emitter, stmt, Prim::Rem).filter(|&divisor| self.length.is_multiple_of(divisor)) {
                    Some(divisor) if divisor == self.length => emitter.bind(stmt.results[0], column.into()),
                    Some(divisor) => emitter.bind(stmt.results[0], column.div_rem(divisor).1.into()),
                    None => emitter.emit(context, stmt),
                }
            }
            visit(emitter, indices);
        });
    }

    fn columns(self, rows: &Unrolled<'k>) -> Interval<'k> {
        let Some(row) = rows.uniform() else { return Interval::up_to(rows.builder().index(self.length)) };
        let first: Reg<'k> = row * self.length;
        Interval { start: (self.elements.start - first).max(0), end: (self.elements.end - first).min(self.length) }
    }

    /// The divisor, if a statement divides the kernel's index by a constant with this primitive.
    fn divisor(emitter: &Emitter<'_>, stmt: &Stmt, prim: Prim) -> Option<u32> {
        let variant = emitter.variant;
        variant.problem().constant_divisor(stmt, prim, variant.spec.stage().axes[0].index)
    }
}
