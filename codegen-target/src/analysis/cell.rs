//! How the members of a bin lie in words that atomics can update.

use super::Facts;
use crate::Prim;
use crate::ScalarType::{self, *};
use crate::spec::KernelSpec;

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
        let values = &spec.stage().results[1..];
        let scalars = values.iter().map(|&value| spec.function.type_of(value).scalar).enumerate();
        let swapped =
            |bits: u32| [(32, U32), (if has_wide { 64 } else { 0 }, U64)].into_iter().find(|word| bits <= word.0);
        let Some(prims) = spec.stage().sink.combiner()?.primitives() else {
            let mut bits = 0;
            let place = |(member, scalar): (usize, ScalarType)| {
                let lowest = bits;
                bits += 8 * scalar.bytes() as u32;
                (member, scalar, lowest)
            };
            let members = scalars.map(place).collect();
            return Some(vec![Self { members, word: swapped(bits)?.1, update: Update::Swap(None) }]);
        };
        let cell = |((member, scalar), prim): ((usize, ScalarType), Prim)| {
            let (update, word) = match (scalar.bytes(), prim) {
                (bytes, _) if scalar.is_float() || prim == Prim::Mul => {
                    (Update::Swap(Some(prim)), swapped(8 * bytes as u32)?.1)
                }
                (8, Prim::Min | Prim::Max) => (Update::Swap(Some(prim)), swapped(64)?.1),
                (8, Prim::Add) if facts.constant(values[member]) == Some(1) => (Update::Count, U32),
                (8, _) => (Update::Halves(prim), U32),
                _ => (Update::Native(prim), if scalar.is_signed() { I32 } else { U32 }),
            };
            Some(Self { members: vec![(member, scalar, 0)], word, update })
        };
        scalars.zip(prims).map(cell).collect()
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
