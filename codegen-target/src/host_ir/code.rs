//! The generated code of one variant of a launch.

use std::sync::Arc;

use super::{Step, Variables};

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

/// One OpenCL program with one kernel in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    /// The kernel function's name.
    pub name: String,
    /// Complete OpenCL C.
    pub source: String,
    /// Build options.
    pub options: String,
    /// Work-items in a group.
    pub group: u32,
    /// Local memory that a group uses.
    pub local_bytes: u64,
    /// The size of the arrays that a work-item keeps in private memory.
    pub private_bytes: u64,
    /// What [`Argument::Tables`] holds, in the target's byte order.
    pub tables: Arc<[u8]>,
    /// Whether it can record a fault.
    pub can_fail: bool,
    /// Whether it reads the status block, which then has to be near the device.
    pub reads_status: bool,
}
