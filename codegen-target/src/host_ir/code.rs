//! The generated code of one variant of a launch.

use super::{Kernel, Step, Variables};

/// Kernels, and the steps that dispatch them.
///
/// A driver may refuse a kernel after others have run, and the launch's next variant then starts from the beginning.
/// So the steps must not write the launch's inputs, or read what its outputs held before. They set only arrays of their
/// own, and have a [`Step::Release`] for each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code {
    /// The kernels that the steps dispatch.
    pub kernels: Vec<Kernel>,
    /// The steps.
    pub steps: Vec<Step>,
    /// The variables of the host program and of these steps together. Variants never run inside each other, so each
    /// numbers its own from where the host program's end.
    pub variables: Variables,
}
