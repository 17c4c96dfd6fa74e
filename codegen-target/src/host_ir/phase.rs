//! A kernel in the form of a function, so that it can be one phase of another kernel.

use std::fmt::Display;
use std::panic::RefUnwindSafe;

use crate::ir::ScalarType;

/// What a kernel's parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterType {
    /// A pointer to global memory.
    Buffer,
    /// A scalar.
    Scalar(ScalarType),
}

/// The work of one work-item of a kernel, as a function.
///
/// After the kernel's own parameters it takes three `uint`s: the number of the group, that of the work-item in it, and
/// that of the *team*, which is the work-items that play the group. Last comes the team's local memory. Its barriers are
/// `TEAM_BARRIER(team, size)`, which the caller defines.
#[derive(Clone, Debug)]
pub(crate) struct Phase {
    /// The function's name.
    pub name: String,
    /// The pieces of the prelude that it needs.
    pub prelude: Vec<String>,
    /// The kernel's tables and routines, and the function.
    pub text: String,
    pub parameters: Vec<ParameterType>,
    /// The local memory of a team. It is a multiple of the alignment that it needs.
    pub local_bytes: u64,
    /// The most that one block of it loads. It is all in registers at once if the loads are to overlap.
    pub loaded_bytes: u64,
    pub has_barrier: bool,
    /// Whether the lanes of a warp exchange values.
    pub has_collective: bool,
    /// The size that sub-groups must have.
    pub sub_group: Option<u32>,
}

impl Phase {
    /// What the address of a team's local memory must be a multiple of.
    pub const LOCAL_ALIGNMENT: u64 = 128;
}

/// The IR that a kernel was printed from. It displays as a listing.
pub(crate) trait KeptIr: Display + Send + Sync + RefUnwindSafe {
    /// Prints it again as a phase, unless it needs what only a kernel has.
    fn phase(&self, kernel_name: &str) -> Option<Phase>;
}
