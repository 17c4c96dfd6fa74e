//! A schedule as a rule of thumb proposes it, before it is known to be legal.

use super::{Guard, GuardKind, Schedule};
use crate::host_ir::Expr;

/// A schedule, with when and why to use it.
#[derive(Clone)]
pub(super) struct Candidate {
    /// What proposed it. One rule may propose several schedules.
    pub rule: &'static str,
    /// Unique in the launch.
    pub name: String,
    pub schedule: Schedule,
    pub guards: Vec<Guard>,
    pub reason: String,
    /// Whether it also gets a variant with 64-bit indices. Those that suit huge arrays do.
    pub suits_huge_arrays: bool,
    /// Whether it is kept even after a candidate that takes every call, for the tuner to try.
    pub is_spare: bool,
}

impl Candidate {
    /// One that is named after its rule.
    pub fn new(rule: &'static str, schedule: impl Into<Schedule>, reason: impl Into<String>) -> Self {
        Self {
            rule,
            name: rule.into(),
            schedule: schedule.into(),
            guards: Vec::new(),
            reason: reason.into(),
            suits_huge_arrays: false,
            is_spare: false,
        }
    }

    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    /// The same, only for the sizes at which it is likely to be the fastest.
    pub fn when(mut self, condition: Expr) -> Self {
        self.guards.push(Guard::new(GuardKind::Size, condition));
        self
    }

    pub fn also_for_huge_arrays(self) -> Self {
        Self { suits_huge_arrays: true, ..self }
    }

    /// A copy that assumes aligned rows and views, so that adjacent accesses merge.
    pub fn aligned(&self) -> Self {
        Self {
            name: format!("{}, aligned", self.name),
            schedule: self.schedule.clone().into_aligned(),
            suits_huge_arrays: false,
            ..self.clone()
        }
    }
}
