//! How long a kernel may run, for a runtime that must keep launches short.

use super::Expr;

/// An estimate of some work.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    /// Roughly, the scalar operations.
    pub steps: Expr,
    /// How far that can be trusted.
    pub predictability: Predictability,
}

/// How much the data in arrays can change the time of some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Predictability {
    /// Every element takes about the steps that were counted.
    Steady,
    /// Data decide how many of those steps are taken.
    Bounded,
    /// There is a loop whose length the host does not know, so the count is a guess.
    Unbounded,
}
