//! Shows a plan to people: its code at each [`Stage`], and an explanation of what was decided.
//!
//! Both can be narrowed by a [`Focus`] to one launch, to one variant, or to what a call with certain sizes would run.
//! Everything here only reads the plan. [`Plan::emit`] generates the code of the variants that it shows, and
//! [`Plan::explain_with`] generates none.
//!
//! Names, origins and messages come from users' programs. They are escaped wherever they are written, so that they can
//! neither command a terminal, nor forge a line, nor end a comment.

mod computation;
mod conditions;
mod emit;
mod explain;
mod focus;
mod host_text;
mod labels;
mod notation;
mod outline;
#[cfg(test)]
mod tests;
mod text;
mod warnings;

use std::fmt;
use std::str::FromStr;

use self::focus::Selection;
pub use self::focus::{Focus, FocusError};
pub use self::warnings::{Warning, WarningKind};
use crate::ir::with_deep_stack;
use crate::plan::Plan;

/// A form that an entry takes on its way to the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The IR after optimization, which is the same for every target.
    Ir,
    /// The host program, and the guards and steps of each variant.
    Host,
    /// The kernel IR, which is what the OpenCL C is printed from.
    Kernel,
    /// OpenCL C, as one file that compiles. The other stages are only for reading.
    #[default]
    OpenCl,
}

impl Stage {
    /// Every stage, in order.
    pub const ALL: [Self; 4] = [Self::Ir, Self::Host, Self::Kernel, Self::OpenCl];

    /// The word that it is parsed from.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ir => "ir",
            Self::Host => "host",
            Self::Kernel => "kernel",
            Self::OpenCl => "opencl",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Stage {
    type Err = FocusError;

    fn from_str(name: &str) -> Result<Self, FocusError> {
        let stage = Self::ALL.into_iter().find(|stage| stage.name() == name);
        stage.ok_or_else(|| FocusError::unknown("stage", name, Self::ALL.map(Self::name)))
    }
}

impl Plan {
    /// The OpenCL C of every variant, as one file that compiles.
    pub fn source(&self) -> String {
        emit::emit(&Selection::everything(self), Stage::OpenCl)
    }

    /// The code of one stage, for what is in focus.
    pub fn emit(&self, stage: Stage, focus: &Focus) -> Result<String, FocusError> {
        with_deep_stack(|| Ok(emit::emit(&Selection::new(self, focus)?, stage)))
    }

    /// The host program in outline, warnings, what the optimizer did, and when and why each variant is chosen.
    pub fn explain(&self) -> String {
        with_deep_stack(|| explain::explain(&Selection::everything(self)))
    }

    /// The same for what is in focus.
    pub fn explain_with(&self, focus: &Focus) -> Result<String, FocusError> {
        with_deep_stack(|| Ok(explain::explain(&Selection::new(self, focus)?)))
    }

    /// The waits and whole-array copies inside loops, which [`Plan::explain`] warns of.
    pub fn warnings(&self) -> Vec<Warning> {
        with_deep_stack(|| warnings::find(&Selection::everything(self), &labels::Labels::for_prose(self)))
    }
}
