//! The result of specialization: OpenCL C kernels and the small host program that launches them.
//!
//! A plan is plain data. Its host program works on numbered scalars and arrays. An array is a shared reference to a
//! buffer and a byte offset; the plan itself keeps track of shapes.

mod arithmetic;
mod describe;
mod fault;
mod purpose;
mod step;
mod work;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use fault::{Fault, FaultKind, FaultSite, status};
pub use purpose::Purpose;
pub(crate) use purpose::Purposes;
pub use step::{Argument, ArrayId, Dispatch, Expr, Launch, Packed, PackedArray, ScalarId, Step, Variant};
pub use work::{Predictability, Work};

use crate::{Origin, Signature};

/// One entry, specialized for one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// What the entry takes and gives.
    pub signature: Signature,
    /// The name of the target.
    pub target: String,
    /// The byte order of the target. Only a device of that order can run the plan.
    pub big_endian: bool,
    /// Where each parameter of the signature goes before the first step.
    pub params: Vec<Place>,
    /// Where each of the signature's sizes goes, as an `i64`.
    pub sizes: Vec<ScalarId>,
    /// Scalar parameters and sizes whose values were fixed. A call with another value is an error.
    pub fixed: Vec<(String, crate::Scalar)>,
    /// The host program.
    pub steps: Vec<Step>,
    /// Where each result is after the last step.
    pub results: Vec<Output>,
    /// How many scalars the steps use.
    pub scalars: u32,
    /// How many arrays the steps use.
    pub arrays: u32,
    /// How many slots the call's [`status`] block has.
    pub slots: u32,
    /// Every kernel of every variant.
    pub kernels: Vec<Kernel>,
    /// Every place that can fail.
    pub faults: Vec<FaultSite>,
    /// The choices made, each with its reason.
    pub notes: Vec<Note>,
}

/// A scalar or an array of the host program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A scalar.
    Scalar(ScalarId),
    /// An array.
    Array(ArrayId),
}

/// Where a result is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// A scalar that the host has.
    Scalar(Expr),
    /// A scalar in this slot of the status block, to be read with the wait.
    Slot(u32),
    /// An array or struct. It may share its buffer with an argument or another result.
    Array {
        /// Its memory.
        array: ArrayId,
        /// Its sizes.
        shape: Vec<Expr>,
    },
}

/// One OpenCL program with one kernel in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    #[serde(default)]
    pub private_bytes: u64,
    /// What [`Argument::Tables`] holds, in the target's byte order.
    #[serde(default)]
    pub tables: Arc<[u8]>,
    /// Whether it can record a fault.
    pub can_fail: bool,
    /// Whether it reads the status block, which then has to be near the device.
    #[serde(default)]
    pub reads_status: bool,
}

/// One line of an explanation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// The source that it is about.
    pub origin: Origin,
    /// What was decided, and why.
    pub text: String,
}
