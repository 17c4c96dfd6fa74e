//! Recognizes a `hist` whose elements are short rows, such as the nodes around each particle.
//!
//! The optimizer leaves a `hist` one range, from whose index the body divides out the others. A small constant divisor
//! is then the length of a row, and what follows from the quotient alone is the same for the whole row.

use super::Problem;
use crate::analysis::Stride;
use crate::ir::{Op, Prim, Sink, Stmt, Value};

/// Vectors run along a longer row, where they need no gathers. A guess.
const LONGEST_SHORT_ROW: u32 = 63;
/// Vectors across rows up to this length get the rows' own elements by shuffles, and past it by slower gathers.
const LONGEST_SHUFFLED_ROW: u32 = 9;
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
        let columns = |length: u32| {
            let remainders = divisions(Prim::Rem, self.index(0)).filter(move |&(divisor, _)| divisor == length);
            remainders.map(|(_, stmt)| stmt.results[0])
        };
        let is_short = |length: u32| {
            if self.reads_along_rows(&Vec::from_iter(columns(length))) {
                return length <= LONGEST_SHUFFLED_ROW;
            }
            let is_window = columns(length).any(|column| divisions(Prim::Div, column).count() > 0);
            length <= if is_window { LARGEST_WINDOW } else { LONGEST_SHORT_ROW }
        };
        divisions(Prim::Div, self.index(0)).map(|(length, _)| length).filter(|&length| is_short(length)).max()
    }

    /// Whether a load is contiguous along each row: by the index itself, or by one of the values that are its column.
    fn reads_along_rows(&self, columns: &[Value]) -> bool {
        let is_by_column = |loaded: Value| match &self.facts.definitions[&loaded].op {
            Op::Load(access) => matches!(&access.indices[..], [_, .., last] if columns.contains(last)),
            _ => false,
        };
        self.loads().any(|access| {
            access.along(self.index(0)) == Stride::Known(1) || access.load.is_some_and(|(_, it)| is_by_column(it))
        })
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
