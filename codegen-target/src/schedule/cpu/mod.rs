//! The rules of thumb for a CPU: groups of one, long contiguous chunks, and explicit vectors along the cheapest index.
//!
//! For a `map`, `reduce` or `scatter`, `cost` first estimates what an element costs with vectors along each axis, along
//! the inner ranges, and with none. Then the cheapest way gets its fastest schedules, from `axis` or `inner`. The ways
//! after it serve shapes that are too thin for it, so they get only their smallest code. So does, in `brief`, a launch
//! whose work is a small constant.
//!
//! A matrix product, for example, is cheapest along its last axis. Its loads are reused along both axes, so `axis`
//! gives it a tile of 2 vectors by as many rows as the registers hold, with the right-hand matrix packed.
//!
//! In this folder, *timed* means on PoCL.

mod axis;
mod brief;
mod cost;
mod inner;
mod keyed;
mod long;
mod scan;

use super::candidate::Candidate;
use super::{Nesting, Problem, SimdFactors, SimdInner, SimdTiles};
use crate::ScalarType;
use crate::ir::Sink;
use crate::machine::floor_power_of_two;
use brief::Effort;
use cost::Ways;

/// How many axes get vectors of their own, if the inner ranges do not come first. A guess.
const MOST_VECTOR_AXES: usize = 2;
/// Elements with even loops run this many at once, to hide the latency of each one's chain of operations. A guess.
const SCALAR_UNROLL: u32 = 4;
/// The most operations that this may make of a body. A guess.
const SCALAR_BUDGET: usize = 200;

/// The default schedules, best first.
pub(super) fn candidates(problem: &Problem<'_>) -> Vec<Candidate> {
    let vector = problem.machine.vector(problem.structure.narrowest.unwrap_or(ScalarType::F32));
    let cpu = Cpu { problem, width: vector.elements, width_source: vector.source, effort: Effort::of(problem) };
    match problem.spec.stage().sink {
        Sink::Scan(_) | Sink::Filter => cpu.scans(),
        Sink::Hist { .. } => cpu.hists(),
        Sink::Sort => cpu.sorts(),
        _ if problem.spec.stage().column_totals.is_some() => vec![cpu.rows_with_totals()],
        _ if cpu.effort == Effort::Tiles => cpu.tiles(),
        _ => cpu.brief_tiles(),
    }
}

struct Cpu<'a> {
    problem: &'a Problem<'a>,
    /// The lanes of a vector of the body's narrowest type.
    width: u32,
    /// The parameter of the target that the width comes from.
    width_source: String,
    effort: Effort,
}

impl Cpu<'_> {
    fn tiles(&self) -> Vec<Candidate> {
        let Ways { axes, inner, is_inner_cheapest } = self.ways();
        let mut candidates = Vec::from_iter(self.chained_ranges());
        if inner == Some(Nesting::Outermost) {
            candidates.extend(self.split_ranges(self.long_range_tiles(Nesting::Outermost)));
        } else if axes.is_empty() {
            candidates.extend(self.split_ranges(self.scalar_tiles()));
        }

        match inner {
            Some(nesting) if is_inner_cheapest => {
                candidates.push(self.long_ranges(nesting).also_for_huge_arrays());
                candidates.extend(self.short_ranges(nesting));
                candidates.extend(axes.first().map(|&axis| self.fitted_to(axis).second_choice_along(axis)));
            }
            _ => {
                if let Some((&cheapest, others)) = axes.split_first() {
                    candidates.extend(self.long_vectors(cheapest));
                    candidates.extend(self.fitted_to(cheapest).first_choices_along(cheapest));
                    let others = others.iter().take(MOST_VECTOR_AXES - 1);
                    candidates.extend(others.map(|&axis| self.fitted_to(axis).second_choice_along(axis)));
                }
                candidates.extend(inner.map(|nesting| self.long_ranges(nesting)));
            }
        }
        if let Some(&cheapest) = axes.first() {
            candidates.extend(self.narrow_columns(cheapest));
        }

        let reason = "vectors would be gathered or half empty";
        if inner.is_none() && axes.is_empty() {
            candidates.push(Candidate::new("scalar", self.scalar_tiles(), reason).also_for_huge_arrays());
        } else {
            candidates.push(Candidate::new("scalar", self.plain(), reason));
        }
        candidates
    }

    /// The same with shorter vectors, if an axis has a constant length that is too short for these.
    fn fitted_to(&self, axis: usize) -> Self {
        match self.problem.extent(axis).as_integer().filter(|length| (1..self.width.into()).contains(length)) {
            Some(length) => {
                let width_source = format!("axis {axis} has only {length} elements");
                Self { width: floor_power_of_two(length as u32), width_source, ..*self }
            }
            None => Self { width_source: self.width_source.clone(), ..*self },
        }
    }

    fn plain(&self) -> SimdTiles {
        SimdTiles::plain(self.problem.rank())
    }

    /// The factors, as far as the launch's work is worth them.
    fn worthwhile(&self, factors: SimdFactors) -> SimdFactors {
        match self.effort {
            Effort::Scalars => SimdFactors::ONE,
            Effort::SingleVectors => SimdFactors { unroll: 1, ..factors },
            Effort::Tiles => factors,
        }
    }

    /// A reason, with the parameter that the vectors follow from.
    fn because(&self, reason: &str) -> String {
        format!("{reason}; {}", self.width_source)
    }

    /// The best that can be done with no vectors.
    fn scalar_tiles(&self) -> SimdTiles {
        let problem = self.problem;
        let structure = problem.structure;
        let mut tiles = self.plain();
        let has_even_loops = structure.has_loop && !structure.diverges && !structure.has_private;
        if let Some(axis) = problem.last_long_axis()
            && has_even_loops
        {
            tiles.axes[axis].factors.unroll = problem.unroll_within(SCALAR_UNROLL, SCALAR_BUDGET);
        } else if problem.rank() > 0 && problem.inner_operations(Nesting::Innermost).next().is_some() {
            // A scheduled range has its edges peeled, which a plain loop has not.
            tiles.inner =
                SimdInner::Vectors { factors: SimdFactors::ONE, nesting: Nesting::Innermost, most_steps: None };
        }
        tiles
    }
}
