//! How long a body's code is, and which of its short loops are unrolled in full.

use rustc_hash::FxHashMap;

use super::Facts;
use super::cost::{Cost, Meter};
use crate::ir::{LoopId, Op, Range, Sink, Stmt};

/// A range of constant length is unrolled if it has at most this many iterations,
const MAX_UNROLLED_TRIPS: i64 = 32;
/// and they come to at most this many operations.
const MAX_UNROLLED_SIZE: usize = 1200;
/// A body with no operations still finds a place for its results, and stores them.
const MIN_ITERATION_SIZE: usize = 2;

pub(super) struct CodeSize<'a> {
    pub facts: &'a Facts<'a>,
    /// The reductions that stay loops, however short.
    pub contractions: Vec<LoopId>,
    /// How many of each loop's last ranges are unrolled, where any are.
    pub unrolled: FxHashMap<LoopId, usize>,
}

impl Meter for CodeSize<'_> {
    type Amount = usize;

    fn sum(parts: impl Iterator<Item = usize>) -> usize {
        parts.sum()
    }

    fn statement(&mut self, stmt: &Stmt, own: Cost, mut inside: usize) -> usize {
        let is_contraction = stmt.loop_id().is_some_and(|id| self.contractions.contains(&id));
        let ranges = if is_contraction { &[] } else { unrollable_ranges(&stmt.op) };
        for &range in ranges.iter().rev() {
            let Some(trips @ ..=MAX_UNROLLED_TRIPS) = self.facts.trips(range) else { break };
            let unrolled_size = trips as usize * inside.max(MIN_ITERATION_SIZE);
            if unrolled_size > MAX_UNROLLED_SIZE {
                break;
            }
            inside = unrolled_size;
            *self.unrolled.entry(stmt.loop_id().expect("a range has an index")).or_default() += 1;
        }
        own.size as usize + inside
    }
}

fn unrollable_ranges(op: &Op) -> &[Range] {
    match op {
        Op::Parallel(parallel) if matches!(parallel.sink, Sink::Scan(_)) => &[],
        Op::Loop { body, .. } if body.has_exit() => &[],
        _ => op.ranges(),
    }
}
