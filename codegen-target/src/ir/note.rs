//! What a stage tells the user about its decisions.

use super::Origin;

/// One line of an explanation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// The source that it is about.
    pub origin: Origin,
    /// What was decided, and why.
    pub text: String,
}
