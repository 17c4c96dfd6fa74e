//! Rewrites of the IR that are good for every target.
//!
//! Lowering relies on what holds afterward:
//!
//! - Constants stand at the start of their function. Sizes that are known to be equal are one value, and `Dim` remains
//!   only where a size comes from data.
//! - The ranges of maps, scans and all the host's operations start at 0 and end at a count that is not negative. The
//!   host computes the counts of nested maps and scans. A filter, hist, scatter or sort has one range.
//! - A helper that stays gives only scalars and holds no parallel operation but reduces. If it holds one, it is called
//!   only in parallel bodies.
//! - An operation that stays only for its checks is a map or a reduce with no results.
//! - A map with array values may give scalars too, and one array may stand for several results or states.
//! - No access is proved from a check that a device may make, since a device goes on after a failure.

mod accumulate;
mod checks;
mod collapse;
mod cost;
mod dead;
mod edit;
mod fuse;
mod inline;
mod invariants;
mod merge;
mod muladd;
mod outline;
mod requirements;
mod simplify;
mod sizes;
#[cfg(test)]
mod tests;
mod unroll;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::requirements::Needs;
use self::simplify::{Inputs, Requests, Shape};
use crate::ir::Note;
use crate::ir::{Entry, Function, Module, Op, Origin, Scalar, Value, with_deep_stack};

/// One rewrite may make room for another. This bounds how often they are tried.
const MAX_ROUNDS: usize = 24;

/// An entry that is ready for lowering.
#[derive(Clone, Debug)]
pub(crate) struct Optimized {
    /// It has the signature and the inputs of the original.
    pub entry: Entry,
    /// The helpers that are still called. Each calls only those before it.
    pub helpers: Vec<Function>,
    /// What fused, what did not and why, and which checks remain.
    pub notes: Vec<Note>,
}

/// An entry is past one of the limits of the optimizer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: with its helpers inlined, `{entry}` {refusal}")]
pub struct TooLarge {
    entry: String,
    origin: Origin,
    refusal: Refusal,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Refusal {
    #[error("has more than {} operations", inline::MAX_STATEMENTS)]
    Statements,
    #[error("nests more than {} blocks", inline::MAX_DEPTH)]
    Depth,
    #[error("has an array here whose size the host cannot find; compute that size before the parallel operation")]
    Size,
}

/// Which of the optional rewrites are made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strategy {
    /// Large helpers stay functions, and maps fuse into their readers.
    Usual,
    /// Every helper is inlined, so what is known of its arguments is known inside it.
    Inlined,
    /// No map fuses either, so its arithmetic sees only its own indices, whatever indices it is read at.
    InlinedAndUnfused,
}

/// Optimizes `entry`, given the values of some of its inputs by position.
pub(crate) fn optimize(module: &Module, entry: &Entry, fixed: &[(usize, Scalar)]) -> Result<Optimized, TooLarge> {
    with_deep_stack(|| match optimize_by(Strategy::Usual, module, entry, fixed) {
        // The host can follow a size through a helper only if that is inlined.
        Err(TooLarge { refusal: Refusal::Size, .. }) => optimize_by(Strategy::Inlined, module, entry, fixed),
        outcome => outcome,
    })
}

/// The same by one strategy. It needs a deep stack.
pub(crate) fn optimize_by(
    strategy: Strategy,
    module: &Module,
    entry: &Entry,
    fixed: &[(usize, Scalar)],
) -> Result<Optimized, TooLarge> {
    let (mut function, mut helpers) = inline::inline(module, entry, strategy == Strategy::Usual)?;
    let (mut checks, mut notes) = (Vec::new(), Vec::new());
    for helper in &mut helpers {
        Pipeline::new(helper, strategy, None, &checks, &mut notes).run_helper();
        checks.push(helper.body.any(&|op| dead::is_check(op, &checks)));
    }
    let inputs = Inputs { signature: &entry.signature, inputs: &entry.inputs, fixed };
    let too_large = |origin| TooLarge { entry: entry.signature.name.clone(), origin, refusal: Refusal::Size };
    Pipeline::new(&mut function, strategy, Some(inputs), &checks, &mut notes).run_entry().map_err(too_large)?;
    dead::remove_dead_helpers(&mut function, &mut helpers);
    helpers.iter().chain([&function]).for_each(|function| checks::note_checks(function, &mut notes));
    let mut seen = FxHashSet::default();
    notes.retain(|note| seen.insert((note.origin.clone(), note.text.clone())));
    let entry = Entry { signature: entry.signature.clone(), inputs: entry.inputs.clone(), function };
    Ok(Optimized { entry, helpers, notes })
}

/// The passes over one function.
struct Pipeline<'a> {
    function: &'a mut Function,
    strategy: Strategy,
    /// None for a helper.
    inputs: Option<Inputs<'a>>,
    /// Whether each helper holds a check.
    checks: &'a [bool],
    notes: &'a mut Vec<Note>,
    shapes: FxHashMap<Value, Shape>,
}

impl<'a> Pipeline<'a> {
    fn new(
        function: &'a mut Function,
        strategy: Strategy,
        inputs: Option<Inputs<'a>>,
        checks: &'a [bool],
        notes: &'a mut Vec<Note>,
    ) -> Self {
        Self { function, strategy, inputs, checks, notes, shapes: FxHashMap::default() }
    }

    fn run_helper(mut self) {
        self.simplify(&Requests::default());
        self.improve();
        self.mark_multiply_adds();
    }

    fn run_entry(mut self) -> Result<(), Origin> {
        if sizes::has_nested_arrays(self.function) {
            self.hoist_sizes()?;
        }
        self.simplify(&Requests::default());
        // Marking before fusion settles each sum before it can be copied.
        self.mark_multiply_adds();
        if accumulate::reduce_loops(self.function, self.notes) {
            self.simplify(&Requests::default());
        }
        self.improve();
        if collapse::collapse_ranges(self.function, &self.shapes) {
            self.simplify(&Requests::default());
        }
        self.mark_multiply_adds();
        Ok(())
    }

    fn simplify(&mut self, requests: &Requests) {
        self.shapes = simplify::simplify(self.function, self.inputs, requests);
        dead::remove_dead_code(self.function, self.checks);
    }

    fn mark_multiply_adds(&mut self) {
        if muladd::mark_multiply_adds(self.function, self.inputs.is_none()) {
            self.simplify(&Requests::default());
        }
    }

    /// One size may be taken from an array whose own is not yet known, so this takes rounds.
    fn hoist_sizes(&mut self) -> Result<(), Origin> {
        let mut stuck = None;
        for _ in 0..MAX_ROUNDS {
            self.simplify(&Requests { ignore_context: true, ..Requests::default() });
            let progress = sizes::hoist_sizes(self.function);
            stuck = progress.stuck;
            if !progress.moved {
                break;
            }
        }
        stuck.map_or(Ok(()), Err)
    }

    /// Tries the rewrites that change the program's structure, until none does.
    fn improve(&mut self) {
        let (on_device, mut has_unrolled) = (self.inputs.is_none(), false);
        // Simplifying twice lets each loop be seen in its simplified form.
        let mut is_fresh = self.function.body.any(&|op| matches!(op, Op::Exit { .. }));
        for _ in 0..MAX_ROUNDS {
            let mut requests = Requests::default();
            if !std::mem::take(&mut is_fresh) && !merge::merge_nests(self.function) {
                let fuse::Decisions { requests: fusion, fused, kept } = match self.strategy {
                    Strategy::InlinedAndUnfused => fuse::Decisions::default(),
                    _ => fuse::plan_producers(self.function, self.checks),
                };
                if !fused.is_empty() {
                    self.notes.extend(fused);
                    requests = fusion;
                } else if !invariants::hoist_reduces(self.function, on_device, self.notes)
                    && !fuse::fuse_siblings(self.function, on_device, self.notes)
                {
                    let is_due = !std::mem::replace(&mut has_unrolled, true);
                    match is_due.then(|| unroll::plan_unrolling(self.function, on_device)).flatten() {
                        Some(unrolling) => requests = unrolling,
                        None => return self.notes.extend(kept),
                    }
                }
            }
            self.simplify(&requests);
        }
    }
}
