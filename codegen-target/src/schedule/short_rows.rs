//! Recognizes a `hist` whose elements are short rows, such as the nodes around each particle.
//!
//! The optimizer leaves a `hist` one range, from whose index the body divides out the others. A small constant divisor
//! is then the length of a row, and what follows from the quotient alone is the same for the whole row.

use super::Problem;
use crate::analysis::Stride;
use crate::ir::{Op, Prim, Sink, Stmt, Value};

/// Vectors run along a longer row, where they need no gathers. A guess.
const LONGEST_SHORT_ROW: u32 = 63;
/// A vector of windows goes into a table between two flushes, so this bounds the rounding of a float sum.
const LARGEST_WINDOW: u32 = 256;

impl Problem<'_> {
    /// The length of the rows, if a CPU's vectors should run across them. A longer row counts too if it is a window,
    /// whose column is divided again.
    pub fn short_row(&self) -> Option<u32> {
        let stage = self.spec.stage();
        if !self.machine.is_cpu || !matches!(stage.sink, Sink::Hist { .. }) || self.structure.has_private {
            return None;
        }
        let divisions = |prim: Prim, dividend: Value| {
            stage.body.iter().filter_map(move |stmt| Some((self.constant_divisor(stmt, prim, dividend)?, stmt)))
        };
        let is_window = |length: u32| {
            let mut columns = divisions(Prim::Rem, self.index(0)).filter(|&(divisor, _)| divisor == length);
            length <= LARGEST_WINDOW && columns.any(|(_, column)| divisions(Prim::Div, column.results[0]).count() > 0)
        };
        // Vectors across long rows would gather what is contiguous along them.
        let is_contiguous = self.loads().any(|access| access.along(self.index(0)) == Stride::Known(1));
        let lengths = divisions(Prim::Div, self.index(0)).map(|(length, _)| length);
        let is_short = |length: u32| match is_contiguous {
            true => Stride::Known(length.into()).is_dense(),
            false => length <= LONGEST_SHORT_ROW || is_window(length),
        };
        lengths.filter(|&length| is_short(length)).max()
    }

    /// The divisor, if a statement is a `Div` or a `Rem` of an index that is not negative by a constant above 1. The
    /// optimizer spells those as a shift and a mask where it can.
    pub fn constant_divisor(&self, stmt: &Stmt, wanted: Prim, dividend: Value) -> Option<u32> {
        let Op::Prim(prim, args) = &stmt.op else { return None };
        let operand = match args[..] {
            [first, second] if first == dividend => u32::try_from(self.facts.constant(second)?).ok()?,
            _ => return None,
        };
        let divisor = match (wanted, *prim) {
            (Prim::Div, Prim::Div) | (Prim::Rem, Prim::Rem) => operand,
            (Prim::Div, Prim::Shr) => 1u32.checked_shl(operand)?,
            (Prim::Rem, Prim::And) => operand.checked_add(1).filter(|divisor| divisor.is_power_of_two())?,
            _ => return None,
        };
        (divisor > 1).then_some(divisor)
    }
}
