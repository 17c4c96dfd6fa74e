//! How the members of a histogram's bin lie in words that atomics can update.

use super::Facts;
use crate::ir::ScalarType::{self, I32, U32, U64};
use crate::ir::{Prim, Value};
use crate::spec::KernelSpec;

/// The atomics that combine a value into a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Update {
    /// One 32-bit atomic.
    Native(Prim),
    /// One for each half of 64 bits. A sum carries.
    Halves(Prim),
    /// A sum of ones, whose high half a single group never reaches.
    Count,
    /// Compare-and-swap, with the primitive if it is not the whole operator.
    Swap(Option<Prim>),
}

/// Members that are updated together.
#[derive(Clone, Debug)]
pub(crate) struct Cell {
    /// Each one's number, type and lowest bit.
    pub members: Vec<(usize, ScalarType, u32)>,
    pub word: ScalarType,
    pub update: Update,
}

impl Cell {
    /// The cells of a `hist`, if its operator fits any. `has_wide` is whether 64-bit words can be swapped.
    pub fn all_of(spec: &KernelSpec, facts: &Facts<'_>, has_wide: bool) -> Option<Vec<Self>> {
        let stage = spec.stage();
        let scalar_of = |value: &Value| spec.function.type_of(*value).scalar;
        let Some(prims) = stage.sink.combiner()?.primitives() else {
            return Some(vec![Self::packed(stage.values().iter().map(scalar_of), has_wide)?]);
        };
        let mut cells = Vec::new();
        for (member, (value, prim)) in stage.values().iter().zip(prims).enumerate() {
            let scalar = scalar_of(value);
            let bits = 8 * scalar.bytes() as u32;
            let update = match (bits, prim) {
                _ if scalar.is_float() => Update::Swap(Some(prim)),
                (_, Prim::Mul) | (64, Prim::Min | Prim::Max) => Update::Swap(Some(prim)),
                (64, Prim::Add) if facts.constant(*value) == Some(1) => Update::Count,
                (64, _) => Update::Halves(prim),
                _ => Update::Native(prim),
            };
            let word = match update {
                Update::Swap(_) => swappable_word(bits, has_wide)?,
                Update::Native(_) if scalar.is_signed() => I32,
                _ => U32,
            };
            cells.push(Self { members: vec![(member, scalar, 0)], word, update });
        }
        Some(cells)
    }

    /// One word with all the members side by side, for an operator that mixes them.
    fn packed(scalars: impl Iterator<Item = ScalarType>, has_wide: bool) -> Option<Self> {
        let mut members = Vec::new();
        let mut bits = 0;
        for (member, scalar) in scalars.enumerate() {
            members.push((member, scalar, bits));
            bits += 8 * scalar.bytes() as u32;
        }
        Some(Self { members, word: swappable_word(bits, has_wide)?, update: Update::Swap(None) })
    }

    /// The words that it takes in local memory, and in global memory.
    pub fn words(&self) -> [u32; 2] {
        match self.update {
            Update::Halves(_) => [2, 2],
            Update::Count => [1, 2],
            _ => [1, 1],
        }
    }

    pub fn local_bytes(&self) -> i64 {
        i64::from(self.words()[0]) * self.word.bytes() as i64
    }

    /// Whether work-items that meet in a bin must try again.
    pub fn retries(&self) -> bool {
        matches!(self.update, Update::Swap(_))
    }
}

/// The smallest word that holds so many bits and that compare-and-swap takes.
fn swappable_word(bits: u32, has_wide: bool) -> Option<ScalarType> {
    match bits {
        ..=32 => Some(U32),
        33..=64 if has_wide => Some(U64),
        _ => None,
    }
}
