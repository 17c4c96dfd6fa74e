//! What the source calls a statement, so that a launch can be named after the operation that it runs.
//!
//! The checker gives the labels, before any optimization, and they only count what is written:
//!
//! ```text
//! entry e(x: f32[n]) -> (y: f32[n]) {
//!     let first = x[0];                                   // step1: the first statement
//!     let a = blur(x);                                    // blur1: the first call of `blur`
//!     map i in 0..n {                                     // map1: the first `map`
//!         a[i] / reduce(+) j in 0..n { x[j] } + first     // map1.reduce1: the first `reduce` in its body
//!     }
//! }
//! ```
//!
//! The inliner puts the label of a call before those of the helper, as in `blur1.map1`, and every other pass hands them
//! on. Pins and stored tuning hold these names, so the way of counting is a part of their formats.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    pub kind: LabelKind,
    /// The name within the function that it is written in.
    local: Arc<str>,
    /// The call by which that function was inlined.
    call: Option<Arc<Label>>,
}

/// What a label is the name of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum LabelKind {
    /// Nothing: a pass made the statement up.
    #[default]
    None,
    /// A statement of the source, which all the IR that it is spelt as shares.
    Statement,
    /// A parallel operation or a loop.
    Operation,
    /// A call, or the copying of a struct argument or result.
    Other,
    /// A map with no ranges, whose body is maps to run [a tile at a time](crate::tiling).
    Pipeline,
}

impl Label {
    pub fn new(kind: LabelKind, local: &str) -> Self {
        Self { kind, local: local.into(), call: None }
    }

    /// The label of a helper's statement, once the helper is inlined at `call`.
    pub fn inlined_at(&self, call: &Arc<Label>) -> Self {
        Self { call: Some(call.clone()), ..self.clone() }
    }

    pub fn of_kind(&self, kind: LabelKind) -> Self {
        Self { kind, ..self.clone() }
    }

    /// The label of something that the generator makes for this statement. No source has a `-` in its names.
    pub fn derived(&self, suffix: impl fmt::Display) -> Self {
        Self { local: format!("{}-{suffix}", self.local).into(), ..self.clone() }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(call) = &self.call {
            write!(f, "{call}.")?;
        }
        f.write_str(&self.local)
    }
}
