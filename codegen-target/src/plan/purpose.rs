//! What memory is wanted for, so that running out of it can be traced to the source.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Origin;
use crate::ir::{Function, Value};

/// The array that an allocation is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purpose {
    /// The array in words, such as "`y`" or "a temporary array of `sort1`".
    pub array: Arc<str>,
    /// The operation that makes it.
    pub origin: Origin,
}

impl Purpose {
    /// A value of the program, under the name of its result or variable if it has one.
    pub(crate) fn value(function: &Function, value: Value, origin: &Origin) -> Self {
        let array = match function.names.get(&value) {
            Some(name) => format!("`{name}`").into(),
            None => "the array that this expression makes".into(),
        };
        Self { array, origin: origin.clone() }
    }

    /// Working memory of the launch with this name.
    pub(crate) fn temporary(launch: &str, origin: &Origin) -> Self {
        Self { array: format!("a temporary array of `{launch}`").into(), origin: origin.clone() }
    }
}
