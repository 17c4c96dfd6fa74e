//! The reasons for passing over a variant whose guards hold.

use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

/// Why a variant whose guards hold does not run.
#[derive(Clone)]
pub(super) enum Refusal {
    /// The device's stated limits rule it out.
    Limit(String),
    /// The driver will not run this kernel with so large a group.
    Group(String),
    /// A build, an allocation or any other call to the driver failed.
    Failed { error: Error, warning: Arc<str> },
}

impl Refusal {
    /// The refusal that an error amounts to. An error that no other variant would escape is given back.
    pub fn of(error: Error) -> Result<Self> {
        match error {
            Error::Unsupported(reason) => Ok(Self::Limit(reason)),
            Error::Build { .. } | Error::Driver { .. } | Error::OutOfMemory { .. } => {
                let warning = format!("a slower variant runs because {error}").into();
                Ok(Self::Failed { error, warning })
            }
            _ => Err(error),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limit(reason) | Self::Group(reason) => reason.fmt(f),
            Self::Failed { error, .. } => error.fmt(f),
        }
    }
}
