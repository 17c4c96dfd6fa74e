//! What a caller passes to an entry and gets back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Formula, ScalarType};

/// The parameters and results of an entry. A tuple `t` appears as its members `t.0`, `t.1` and so on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// The entry's name.
    pub name: String,
    /// Its parameters.
    pub params: Vec<Port>,
    /// Its results.
    pub results: Vec<Port>,
    /// The size names that are not parameters, and so come from the arguments' shapes.
    pub sizes: Vec<String>,
}

impl Signature {
    /// The type of the scalar parameter or the size that has this name.
    pub fn scalar_type_of(&self, name: &str) -> Option<ScalarType> {
        match self.params.iter().find(|port| port.name == name && port.is_scalar()).map(|port| &port.element) {
            Some(&Element::Scalar(of)) => Some(of),
            _ => self.sizes.iter().any(|size| size == name).then_some(ScalarType::I64),
        }
    }

    /// The first parameter that has an axis of this size, and that axis. It is what gives a size name its value.
    pub fn first_axis_of(&self, size: &Dimension) -> Option<(&Port, usize)> {
        self.params.iter().find_map(|port| Some((port, port.shape.iter().position(|own| own == size)?)))
    }
}

/// One parameter or result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    /// Its name.
    pub name: String,
    /// Its type, or that of its elements.
    pub element: Element,
    /// Its sizes; none for a single value.
    pub shape: Vec<Dimension>,
}

impl Port {
    /// Whether it is passed as a value. Arrays and structs are passed in memory.
    pub fn is_scalar(&self) -> bool {
        self.shape.is_empty() && matches!(self.element, Element::Scalar(_))
    }

    /// Its type as the IR writes it, such as `f32[h, 3]`.
    pub(crate) fn type_name(&self) -> String {
        self.element.with_sizes(self.shape.iter().map(Dimension::to_string).collect())
    }
}

impl std::fmt::Display for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.name, self.type_name())
    }
}

/// The declared size of one axis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    /// A literal.
    Fixed(u64),
    /// An `i64` parameter, or one of [`Signature::sizes`].
    Named(String),
    /// Arithmetic on literals and names. A negative result counts as 0.
    Computed(Box<Formula<Self>>),
    /// Whatever comes out.
    Any,
}

impl Dimension {
    /// The size, given the value of each name. There is none for `_`, for an unknown name, or after a division by zero.
    ///
    /// ```
    /// use cltailor_codegen_target::Program;
    ///
    /// let program = Program::parse("entry pad(x: f32[n]) -> (y: f32[n + 2]) { concat(0, [0.0], x, [0.0]) }")?;
    /// assert_eq!(program.signature(None)?.results[0].shape[0].evaluate(&|_| Some(5)), Some(7));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn evaluate(&self, value_of: &impl Fn(&str) -> Option<i64>) -> Option<usize> {
        usize::try_from(self.signed_value(value_of)?.max(0)).ok()
    }

    fn signed_value(&self, value_of: &impl Fn(&str) -> Option<i64>) -> Option<i64> {
        match self {
            Self::Fixed(size) => Some(*size as i64),
            Self::Named(name) => value_of(name),
            Self::Computed(formula) => {
                formula.operator.apply(formula.left.signed_value(value_of)?, formula.right.signed_value(value_of)?)
            }
            Self::Any => None,
        }
    }

    /// The names in it, from left to right.
    pub(crate) fn names(&self) -> Vec<&str> {
        match self {
            Self::Named(name) => vec![name],
            Self::Computed(formula) => [formula.left.names(), formula.right.names()].concat(),
            Self::Fixed(_) | Self::Any => Vec::new(),
        }
    }
}

/// As the IR writes it.
impl std::fmt::Display for Dimension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Computed(formula) => {
                formula.write(f, |size| if let Self::Computed(inner) = size { Some(inner.operator) } else { None })
            }
            Self::Any => f.write_str("_"),
        }
    }
}

/// The type of an element in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    /// A scalar.
    Scalar(ScalarType),
    /// A struct.
    Record(Arc<Record>),
}

impl Element {
    /// The type of an array of these, as the IR writes it.
    pub(crate) fn with_sizes(&self, sizes: Vec<String>) -> String {
        if sizes.is_empty() { self.to_string() } else { format!("{self}[{}]", sizes.join(", ")) }
    }

    /// Its size, padding included.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Scalar(scalar) => scalar.bytes(),
            Self::Record(record) => record.bytes,
        }
    }
}

impl std::fmt::Display for Element {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Record(record) => f.pad(&record.name),
        }
    }
}

/// A struct with its OpenCL C layout, which for the IR's types is the same on every target.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    /// The struct's name.
    pub name: String,
    /// Its fields, in order.
    pub fields: Vec<Field>,
    /// Its size, padding included.
    pub bytes: usize,
}

/// One field of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// The field's name.
    pub name: String,
    /// Its type, or that of its elements.
    pub element: Element,
    /// Its sizes, if it is an array.
    pub shape: Vec<usize>,
    /// Bytes from the start of the struct.
    pub offset: usize,
}
