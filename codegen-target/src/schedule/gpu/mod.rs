//! The rules of thumb for a device whose work-items run side by side.
//!
//! They aim at three things: neighbouring work-items touch neighbouring memory, each access is 16 bytes wide, and there
//! are enough work-items to fill the device. For a `map`, `reduce` or `scatter`, the candidates come in this order:
//!
//! 1. `staged`: a matrix product's tiles, which share their loads in local memory.
//! 2. `rows` or `columns`: work-items share the inner ranges. Their lanes lie along whichever index is contiguous.
//! 3. `tiles`: each work-item has a few whole elements, or at last a single one.
//!
//! `whole_rows` comes before the last two for a body that keeps arrays, and alone serves one that totals columns.
//! `memory` adds the ways that change where the data lies: images, and a scatter's windows.
//!
//! In this folder, *timed* means on an H100.

mod columns;
mod keyed;
mod memory;
mod rows;
mod scan;
mod staged;
mod tiles;
mod whole_rows;

pub(crate) use whole_rows::{LEAST_LOCAL_ROW, longest_local_row};

use super::candidate::Candidate;
use super::{Nesting, PassedOver, Problem, SimtTiles};
use crate::ScalarType;
use crate::analysis::{MemoryAccess, Stride};
use crate::host_ir::Expr;
use crate::ir::{Sink, Value};

/// An access sets the length of the vectors only if it runs at least this share as often as the most frequent. A guess.
const LEAST_ACCESS_SHARE: f64 = 1.0 / 8.0;
/// Inner ranges are shared only if they take at least this share of an element's time. A guess.
const LEAST_INNER_SHARE: f64 = 0.25;
/// What a loop of unknown length is taken to run. A guess.
const ASSUMED_LENGTH: u32 = 64;
/// The most operations that unrolling a loop, or a vector's few elements, may make of a body. A guess.
const UNROLL_BUDGET: usize = 400;
/// The same for the elements of one wide access, which gain more. A guess.
const VECTOR_BUDGET: usize = 800;

/// The default schedules, best first. Those that are ruled out here are added to `passed_over`.
pub(super) fn candidates(problem: &Problem<'_>, passed_over: &mut Vec<PassedOver>) -> Vec<Candidate> {
    match problem.spec.stage().sink {
        Sink::Scan(_) | Sink::Filter => scan::candidates(problem),
        Sink::Hist { .. } => keyed::hists(problem),
        Sink::Sort => keyed::sorts(problem),
        _ if problem.spec.stage().column_totals.is_some() => Gpu::new(problem).rows_with_totals(),
        _ => Gpu::new(problem).candidates(passed_over),
    }
}

struct Gpu<'a> {
    problem: &'a Problem<'a>,
    /// The elements of one wide access.
    vector: u32,
    /// The work-items of a group that are worth putting side by side along one index.
    warp: u32,
    /// The usual size of a group.
    group: u32,
    /// The parameters of the target that all of these come from.
    source: String,
}

impl<'a> Gpu<'a> {
    fn new(problem: &'a Problem<'a>) -> Self {
        let machine = problem.machine;
        let vector = machine.vector(type_that_sets_vectors(problem));
        let source = format!(
            "vectors of {} from {}; cu_width = {}; max_work_group_size = {}",
            vector.elements,
            vector.source,
            machine.target.lane_width(),
            machine.target.group_limit()
        );
        let warp = machine.warp().min(machine.group);
        Self { problem, vector: vector.elements, warp, group: machine.group, source }
    }

    fn candidates(&self, passed_over: &mut Vec<PassedOver>) -> Vec<Candidate> {
        let mut candidates = self.staged_tiles();
        let is_staged = !candidates.is_empty();
        candidates.extend(self.rows_in_local_memory());
        if let Some(length) = self.shared_length() {
            match self.column_axis() {
                Some(axis) => candidates.extend(self.columns(axis, &length)),
                None => candidates.extend(self.rows(&length)),
            }
        }
        if !is_staged {
            let tiles = self.element_tiles();
            candidates.extend(tiles.iter().filter_map(|candidate| self.with_windows(candidate)));
            candidates.extend(tiles);
        }
        candidates.extend(self.single_elements());
        self.add_images(&mut candidates, passed_over);
        candidates
    }

    /// The length of the inner ranges, if they are worth sharing among work-items.
    fn shared_length(&self) -> Option<Expr> {
        let problem = self.problem;
        let inner_cost = problem.outermost().map(|inner| inner.cost).reduce(|all, cost| all + cost)?;
        if inner_cost < LEAST_INNER_SHARE * problem.structure.cost {
            return None;
        }
        Some(problem.inner_length(Nesting::Outermost).unwrap_or(ASSUMED_LENGTH.into()))
    }

    /// The axis along which lanes should lie, unless they are better put along the inner ranges.
    fn column_axis(&self) -> Option<usize> {
        let problem = self.problem;
        let axis = problem.last_long_axis()?;
        let along_inner: f64 = problem.outermost().map(|inner| self.uncoalesced_accesses(inner.index())).sum();
        (along_inner >= self.uncoalesced_accesses(problem.index(axis))).then_some(axis)
    }

    /// How many of an element's accesses waste memory traffic, if neighbouring work-items differ in `index`.
    fn uncoalesced_accesses(&self, index: Value) -> f64 {
        let is_coalesced = |stride: Stride| stride == Stride::Known(0) || stride.is_dense() || stride.is_near();
        let accesses = self.problem.structure.accesses.iter();
        accesses.filter(|access| !is_coalesced(access.along(index))).map(|access| access.weight).sum()
    }

    fn plain(&self) -> SimtTiles {
        SimtTiles::plain(self.problem.rank(), self.group)
    }

    fn candidate(&self, rule: &'static str, tiles: SimtTiles, reason: &str) -> Candidate {
        Candidate::new(rule, tiles, format!("{reason}; {}", self.source))
    }

    /// A candidate with vectors, for aligned calls, and then `unaligned` in its place for the others. That one should
    /// make up for its narrow accesses by having more in flight. A candidate with no vectors needs no alignment.
    fn both_alignments(&self, candidate: Candidate, unaligned: SimtTiles) -> Vec<Candidate> {
        if !candidate.schedule.has_vectors() {
            return vec![candidate];
        }
        let mut aligned = candidate.aligned();
        let mut unaligned = Candidate { schedule: unaligned.into(), ..candidate };
        // One of the two is enough for huge arrays. Flat ones are all but always aligned.
        if self.problem.rank() + self.problem.outermost().count() <= 1 {
            aligned.suits_huge_arrays = std::mem::take(&mut unaligned.suits_huge_arrays);
        }
        vec![aligned, unaligned]
    }
}

/// A type as wide as the widest that the body accesses often.
fn type_that_sets_vectors(problem: &Problem<'_>) -> ScalarType {
    let accesses = &problem.structure.accesses;
    let most_runs = accesses.iter().map(|access| access.weight).fold(0.0, f64::max);
    let is_frequent = |access: &&MemoryAccess| access.weight >= LEAST_ACCESS_SHARE * most_runs;
    let bytes = accesses.iter().filter(is_frequent).map(|access| access.bytes as usize).max();
    let bytes = bytes.unwrap_or(ScalarType::F32.bytes());
    let is_float = problem.structure.widest.is_none_or(ScalarType::is_float);
    let of_that_size = ScalarType::ALL.into_iter().filter(|scalar| scalar.bytes() == bytes);
    of_that_size.max_by_key(|scalar| scalar.is_float() == is_float).expect("a type has that size")
}
