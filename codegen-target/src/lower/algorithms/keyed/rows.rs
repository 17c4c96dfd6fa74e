//! Walks a row at a time, where the body divides its index into a row and a column.
//!
//! A `hist` or `sort` has one axis, so one over a crop finds its pixel by `k / w` and `k % w`. A CPU's thread has adjacent
//! elements, and so need divide only to find where it starts:
//!
//! ```c
//! for (row = start / w; row * w < end; row++)
//!   for (column = max(start - row * w, 0); column < min(end - row * w, w); column++) the body, given row and column
//! ```

use crate::Prim;
use crate::ir::{Op, Stmt, Value};
use crate::kernel::Reg;
use crate::lower::body::{Context, Emitter};
use crate::lower::values::{Interval, Unrolled};

/// With shorter rows, starting each costs more than dividing by a constant does.
const LEAST_CONSTANT_LENGTH: i64 = 64;

/// One row of the elements.
#[derive(Clone, Copy)]
pub(super) struct Row<'k> {
    /// What the body divides by.
    divisor: Value,
    number: Reg<'k>,
    pub length: Reg<'k>,
}

/// The divisor, if a statement divides the kernel's index by one of the host's scalars, and the primitive.
fn division_of_index(emitter: &Emitter<'_>, stmt: &Stmt) -> Option<(Prim, Value)> {
    let variant = emitter.variant;
    let Op::Prim(prim @ (Prim::Div | Prim::Rem), args) = &stmt.op else { return None };
    let is_of_index = args[0] == variant.spec.stage().axes[0].index;
    let is_long = variant.facts.constant(args[1]).is_none_or(|length| length >= LEAST_CONSTANT_LENGTH);
    let is_invariant = variant.facts.host.contains_key(&args[1]) && variant.index_ranges.is_small(args[1]);
    (is_of_index && is_long && is_invariant).then_some((*prim, args[1]))
}

/// What the body divides its index by, if it can be walked in rows of that length.
pub(super) fn row_divisor(emitter: &Emitter<'_>) -> Option<Value> {
    let variant = emitter.variant;
    let (_, divisor) = variant.spec.stage().body.iter().find_map(|stmt| division_of_index(emitter, stmt))?;
    (!variant.structure.has_private).then_some(divisor)
}

/// Gives `emit_row` each row that a range reaches, and the columns that it has of that row.
pub(super) fn for_each_row<'k>(
    emitter: &mut Emitter<'k>,
    divisor: Value,
    range: Interval<'k>,
    emit_row: impl FnOnce(&mut Emitter<'k>, Row<'k>, Interval<'k>),
) {
    let builder = emitter.builder;
    // A divisor of zero is reported by the body, and counts as 1.
    let length = emitter.get(divisor).at(0).unary(Prim::Abs).max(1);
    let rows_end = range.start.lt(range.end).select((range.end - 1).max(0).div_rem(length).0 + 1, 0);
    builder.for_unrolled(range.start.div_rem(length).0, rows_end, Some(1), |number| {
        let first = (number * length).opaque();
        let columns = Interval { start: (range.start - first).max(0), end: (range.end - first).min(length) };
        emit_row(emitter, Row { divisor, number, length }, columns);
    });
}

impl<'k> Row<'k> {
    /// The indices of the elements in these columns.
    pub fn indices(self, columns: &Unrolled<'k>) -> Unrolled<'k> {
        columns.map(|column| (self.number * self.length).opaque() + column)
    }

    /// Emits the body for the elements in these columns, whose indices are bound.
    pub fn emit_body(self, emitter: &mut Emitter<'k>, context: &Context<'k>, columns: &Unrolled<'k>) {
        for stmt in &emitter.variant.spec.stage().body {
            let Some((prim, _)) = division_of_index(emitter, stmt).filter(|&(_, divisor)| divisor == self.divisor)
            else {
                emitter.emit(context, stmt);
                continue;
            };
            // Only its check of the divisor is used.
            emitter.emit(&Context::scalar(), stmt);
            let is_negative = emitter.get(self.divisor).at(0).lt(0);
            let quotient = is_negative.select(-self.number, self.number);
            emitter.bind(stmt.results[0], if prim == Prim::Div { quotient.into() } else { columns.clone() });
        }
    }
}
