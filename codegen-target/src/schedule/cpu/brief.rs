//! Plainer schedules for a launch whose work is a small constant.
//!
//! A CPU's driver takes several milliseconds to build each kilobyte of a kernel, and a launch takes some microseconds
//! whatever its kernel does. Where all of the work takes no longer than that, a tile would multiply the time of the
//! first call and save nothing that a later one could notice.

use super::Cpu;
use super::cost::Ways;
use crate::host_ir::Predictability;
use crate::schedule::candidate::Candidate;
use crate::schedule::{Problem, SimdTiles};

/// Scalars do this many steps in about two microseconds. A guess, from a few steps in a nanosecond.
const MOST_SCALAR_STEPS: i64 = 1 << 12;
/// Single vectors of 8 lanes do this many in about the 16 microseconds that a small call takes on PoCL. A guess.
const MOST_SINGLE_VECTOR_STEPS: i64 = 1 << 17;

const REASON: &str = "all of the work takes less time than a launch, and short code is built sooner";

/// The most elaborate code that can pay for its length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    Scalars,
    SingleVectors,
    Tiles,
}

impl Effort {
    pub fn of(problem: &Problem<'_>) -> Self {
        let work = problem.facts.element_work(problem.spec);
        if work.predictability == Predictability::Unbounded {
            return Self::Tiles;
        }
        match problem.elements().times(work.steps).as_integer() {
            Some(..=MOST_SCALAR_STEPS) => Self::Scalars,
            // A matrix product is several times slower with no tile.
            Some(..=MOST_SINGLE_VECTOR_STEPS) if problem.structure.reused.is_empty() => Self::SingleVectors,
            _ => Self::Tiles,
        }
    }
}

impl Cpu<'_> {
    /// The schedules of a `map`, `reduce` or `scatter` that is not worth tiles.
    pub(super) fn brief_tiles(&self) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        if self.effort == Effort::SingleVectors {
            let Ways { axes, inner, is_inner_cheapest } = self.ways();
            let fitting_axis = axes.into_iter().find(|&axis| self.fills_vector(axis).as_integer() == Some(1));
            if let Some(nesting) = inner.filter(|_| is_inner_cheapest || fitting_axis.is_none()) {
                let along_inner =
                    |is_short| SimdTiles { inner: self.one_inner_vector(nesting, is_short), ..self.plain() };
                candidates.push(Candidate::new("short ranges", along_inner(true), self.because(REASON)));
                candidates.push(Candidate::new("long ranges", along_inner(false), self.because(REASON)));
            } else if let Some(axis) = fitting_axis {
                candidates.push(Candidate::new("vectors", self.one_vector(axis), self.because(REASON)));
            }
        }
        candidates.push(Candidate::new("scalar", self.plain(), REASON));
        candidates
    }
}
