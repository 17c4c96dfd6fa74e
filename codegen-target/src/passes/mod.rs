//! Rewrites of the IR that are good for every target.

mod requirements;

use crate::Scalar;
use crate::ir::{Entry, Function, Module, Origin};
use crate::plan::Note;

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

/// An entry grows past a limit when its helpers are inlined.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: with its helpers inlined, `{entry}` {excess}")]
pub struct TooLarge {
    entry: String,
    origin: Origin,
    excess: String,
}

/// Optimizes `entry`, given the values of some of its inputs by position.
pub(crate) fn optimize(module: &Module, entry: &Entry, _fixed: &[(usize, Scalar)]) -> Result<Optimized, TooLarge> {
    Ok(Optimized { entry: entry.clone(), helpers: module.helpers.clone(), notes: Vec::new() })
}
