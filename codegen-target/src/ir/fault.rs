//! How a run fails.

use std::sync::Arc;

use super::{Failure, Origin, Value};

/// What can go wrong at one place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

impl FaultKind {
    /// The fault of a check, and the values that are its details.
    pub(crate) fn of(failure: &Failure) -> (Self, Option<[Value; 2]>) {
        match failure {
            Failure::Assertion(message) => (Self::Assertion(message.clone()), None),
            Failure::Sizes { places, sizes } => (Self::Sizes(places.clone()), Some(*sizes)),
            Failure::Bounds { array, axis, index, size } => {
                (Self::Bounds { array: array.clone(), axis: *axis }, Some([*index, *size]))
            }
        }
    }
}

/// A place that can fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FaultSite {
    /// What goes wrong.
    pub kind: FaultKind,
    /// Where.
    pub origin: Origin,
}

/// The failure of a run, on a device or in the reference evaluator.
#[derive(Clone, PartialEq, Eq)]
pub struct Fault {
    /// What went wrong, and where.
    pub site: FaultSite,
    /// The values that the kind describes.
    pub details: [i64; 2],
}

cltailor_clinfo::debug_as_display!(Fault);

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
