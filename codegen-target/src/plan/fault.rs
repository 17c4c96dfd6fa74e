//! How a run fails.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Origin;

/// The layout of the block in which a call's kernels leave a fault and their scalar results.
///
/// Positions count `uint`s. The first is zero when a call starts.
pub mod status {
    /// The sequence number of the dispatch that failed, or zero.
    pub const FAILED: usize = 0;
    /// An index into the plan's faults.
    pub const SITE: usize = 1;
    /// Two `i64` details, each as its low half and then its high half.
    pub const DETAILS: usize = 2;

    /// The bytes before a slot, which holds one scalar at its start.
    pub const fn slot_offset(slot: u32) -> usize {
        32 + 8 * slot as usize
    }
}

/// What can go wrong at one place.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// An index is out of bounds. The details are the index and the size.
    Bounds {
        /// The array's name.
        array: Arc<str>,
        /// The axis, from 0.
        axis: usize,
    },
    /// An integer is divided by zero.
    DivisionByZero,
    /// An `assert` with this message failed.
    Assertion(Arc<str>),
    /// These two places should have one size. The details are their sizes.
    Sizes([Arc<str>; 2]),
    /// The array of this name is sampled, and has no elements.
    EmptySample(Arc<str>),
}

/// A place that can fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FaultSite {
    /// What goes wrong.
    pub kind: FaultKind,
    /// Where.
    pub origin: Origin,
}

/// The failure of a run, on a device or in the reference evaluator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What went wrong, and where.
    pub site: FaultSite,
    /// The values that the kind describes.
    pub details: [i64; 2],
}

impl Fault {
    /// What went wrong, in one line and without its place.
    pub fn message(&self) -> String {
        let [a, b] = self.details;
        match &self.site.kind {
            FaultKind::Bounds { array, axis } => {
                format!("index {a} is out of bounds for axis {axis} of `{array}`, which has size {b}")
            }
            FaultKind::DivisionByZero => "integer division by zero".into(),
            FaultKind::Assertion(message) => format!("assertion failed: {message}"),
            FaultKind::Sizes([first, second]) => format!("sizes must agree, but {first} is {a} and {second} is {b}"),
            FaultKind::EmptySample(array) => format!("cannot sample `{array}`, which is empty"),
        }
    }
}

impl std::error::Error for Fault {}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.site.origin, self.message())
    }
}
