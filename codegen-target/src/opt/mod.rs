//! Rewrites of the IR that are good for every target.
//!
//! Calls are inlined first. Then each helper that stays, and at last the entry, goes through the passes that `pipeline`
//! lists. Lowering relies on what holds afterward, and `guarantees` verifies all of it that shows in the code:
//!
//! - Constants stand at the start of their function. Sizes that are known to be equal are one value, and `Dim` remains
//!   only where a size comes from data.
//! - The ranges of maps, scans and all the host's operations start at 0 and end at a count that is not negative. The
//!   host computes the counts of nested maps and scans. A scan, hist, scatter or sort has one range.
//! - A helper that stays gives only scalars and holds no parallel operation but reduces. If it holds one, it is called
//!   only in parallel bodies.
//! - An operation that stays only for its checks is a map or a reduce with no results.
//! - A map with array values may give scalars too, and one array may stand for several results or states.
//! - No access is proved from a check that a device may make, since a device goes on after a failure.

mod accumulate;
mod checks;
mod choices;
mod collapse;
mod columns;
mod cost;
mod dead;
mod edit;
mod flatten;
mod fuse;
mod guarantees;
mod inline;
mod invariants;
mod merge;
mod merge_checks;
mod muladd;
mod networks;
mod outline;
mod pipeline;
mod polynomial;
mod regions;
mod requirements;
mod short_axes;
mod simplify;
mod sizes;
mod sparse;
mod split;
#[cfg(test)]
mod tests;
mod traversal;
mod triangles;
mod unroll;
mod views;

use std::fmt;

use rustc_hash::FxHashSet;

pub(crate) use self::dead::may_assert;
pub(crate) use self::edit::{Writer, edit_body, refresh};
use self::pipeline::{Callees, Context, Passes};
pub(crate) use self::pipeline::{Simplified, TargetRewrite};
pub(crate) use self::requirements::Needs;
use self::simplify::Inputs;
pub(crate) use self::simplify::Shape;
use crate::ir::{Entry, Function, Module, Note, Origin, Scalar, with_deep_stack};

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

/// The helpers, and then the entry.
impl fmt::Display for Optimized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for helper in &self.helpers {
            writeln!(f, "{}", helper.text(&self.helpers))?;
        }
        f.write_str(&self.entry.function.text(&self.helpers))
    }
}

/// An entry is past one of the limits of the optimizer.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: with its helpers inlined, `{entry}` {refusal}")]
pub struct TooLarge {
    entry: String,
    origin: Origin,
    refusal: Refusal,
}

cltailor_clinfo::debug_as_display!(TooLarge);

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
    /// As usual, but filters, hists and the stages of a row keep launches of their own, for which schedules can be pinned.
    SeparateLaunches,
}

/// Optimizes `entry`, given the values of some of its inputs by position.
pub(crate) fn optimize(module: &Module, entry: &Entry, fixed: &[(usize, Scalar)]) -> Result<Optimized, TooLarge> {
    optimize_by(Strategy::Usual, &[], module, entry, fixed)
}

/// The same by a chosen strategy, with a turn for each rewrite that knows the target.
pub(crate) fn optimize_by(
    strategy: Strategy,
    for_target: &[TargetRewrite<'_>],
    module: &Module,
    entry: &Entry,
    fixed: &[(usize, Scalar)],
) -> Result<Optimized, TooLarge> {
    run(Passes::All, strategy, for_target, module, entry, fixed)
}

/// The same with only the passes of release 0.1.0, whose result the names in files of format 1 follow from.
pub(crate) fn optimize_as_released(
    module: &Module,
    entry: &Entry,
    fixed: &[(usize, Scalar)],
) -> Result<Optimized, TooLarge> {
    run(Passes::Released, Strategy::Usual, &[], module, entry, fixed)
}

fn run(
    passes: Passes,
    strategy: Strategy,
    for_target: &[TargetRewrite<'_>],
    module: &Module,
    entry: &Entry,
    fixed: &[(usize, Scalar)],
) -> Result<Optimized, TooLarge> {
    with_deep_stack(|| {
        let (mut function, mut helpers) =
            inline::inline(module, entry, matches!(strategy, Strategy::Usual | Strategy::SeparateLaunches))?;
        let too_large = |origin| TooLarge { entry: entry.signature.name.clone(), origin, refusal: Refusal::Size };
        let mut notes = Vec::new();
        let mut checks = Vec::new();
        for position in 0..helpers.len() {
            let (earlier, later) = helpers.split_at_mut(position);
            let callees = Callees { functions: earlier, checks: &checks };
            Context::new(&mut later[0], passes, strategy, None, callees, &mut notes).optimize().map_err(too_large)?;
            checks.push(helpers[position].body.any(&|op| dead::is_check(op, &checks)));
        }

        let inputs = Inputs { signature: &entry.signature, inputs: &entry.inputs, fixed };
        let callees = Callees { functions: &helpers, checks: &checks };
        match Context::new(&mut function, passes, strategy, Some(inputs), callees, &mut notes)
            .for_target(for_target)
            .optimize()
        {
            Ok(()) => {}
            // The host can follow a size through a helper only if that is inlined.
            Err(_) if !helpers.is_empty() => return run(passes, Strategy::Inlined, for_target, module, entry, fixed),
            Err(origin) => return Err(too_large(origin)),
        }
        dead::remove_dead_helpers(&mut function, &mut helpers);

        for function in helpers.iter().chain([&function]) {
            checks::note_checks(function, &mut notes);
        }
        let mut seen = FxHashSet::default();
        notes.retain(|note| seen.insert((note.origin.clone(), note.text.clone())));

        let entry = Entry { signature: entry.signature.clone(), inputs: entry.inputs.clone(), function };
        let optimized = Optimized { entry, helpers, notes };
        if cfg!(debug_assertions)
            && let Err(broken) = guarantees::verify_guarantees(&optimized)
        {
            panic!("after the last pass, {broken}\n{optimized}");
        }
        Ok(optimized)
    })
}
