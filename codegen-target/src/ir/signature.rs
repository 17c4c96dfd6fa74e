//! What a caller passes to an entry and gets back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ScalarType;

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
        let sizes = self.shape.iter().map(|size| match size {
            Dimension::Fixed(size) => size.to_string(),
            Dimension::Named(name) => name.clone(),
            Dimension::Any => "_".into(),
        });
        self.element.with_sizes(sizes.collect())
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
    /// Whatever comes out.
    Any,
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
