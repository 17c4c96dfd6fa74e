//! Targets as TOML: versioned, stable and editable.

mod read;
pub(crate) mod validate;
mod write;

use std::fmt;

pub(crate) use write::{literal, table_of};

/// The version of the snapshot format that this release writes.
const FORMAT: i64 = 1;

/// Why a snapshot cannot be read.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotError {
    /// The line at fault, counted from 1, if one is.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

crate::debug_as_display!(SnapshotError);

impl fmt::Display for SnapshotError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for SnapshotError {}
