//! What a caller asks of specialization, and how it is refused.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{EntryError, Scalar, Table, TooLarge, Tuned};

/// What a caller may choose about specialization.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Trades the IR's float accuracy for speed: approximate division and built-ins, and hardware image filtering.
    pub fast_math: bool,
    /// Values for scalar parameters and sizes, by name. They become constants, and a call must pass the same.
    pub fixed: BTreeMap<String, Scalar>,
    /// Schedules to try before the default ones, by the name of the launch.
    pub schedules: BTreeMap<String, Table>,
    /// Schedules that the tuner found. They come after the pinned ones, and one that does not fit is skipped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tuned: Vec<Tuned>,
}

/// Why a program has no plan for a target.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpecializeError {
    /// The program has no such entry.
    #[error(transparent)]
    Entry(#[from] EntryError),
    /// The entry is past a limit of size.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// The target lacks a feature or is past a limit.
    #[error("{0}")]
    Unsupported(String),
    /// An option does not fit the program or the target.
    #[error("{0}")]
    Option(String),
}

cltailor_clinfo::debug_as_display!(SpecializeError);
