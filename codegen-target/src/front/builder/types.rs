//! Types for the builder.

use std::sync::Arc;

use super::name;
use crate::ScalarType;
use crate::front::limits;
use crate::front::syntax::{self, ElementType, Span};

/// The type of a parameter, result or field. A [`ScalarType`] converts into one.
#[derive(Clone)]
pub struct Type {
    pub(super) syntax: syntax::Type,
    pub(super) size_names: Vec<Arc<str>>,
    depth: usize,
}

/// The size of one axis. Integers and names convert into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// A constant.
    Fixed(i64),
    /// An `i64` parameter, or else a size that the arguments give. [`named`](super::named) reads it.
    Named(String),
    /// In a result, whatever comes out.
    Any,
}

impl From<i64> for Size {
    fn from(size: i64) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Size {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl From<String> for Size {
    fn from(name: String) -> Self {
        Self::Named(name)
    }
}

impl From<ScalarType> for Type {
    fn from(scalar: ScalarType) -> Self {
        Self::single(ElementType::Scalar(scalar))
    }
}

impl Type {
    fn single(element: ElementType) -> Self {
        let syntax = syntax::Type { element, sizes: Vec::new(), span: Span::default() };
        Self { syntax, size_names: Vec::new(), depth: 0 }
    }

    /// An array. If `element` is one too, its axes come last.
    pub fn array(element: impl Into<Self>, sizes: impl IntoIterator<Item = impl Into<Size>>) -> Self {
        let mut array = element.into();
        let sizes = sizes.into_iter().map(|size| match size.into() {
            Size::Fixed(size) => syntax::Size::Fixed(size),
            Size::Any => syntax::Size::Any,
            Size::Named(text) => {
                array.size_names.push(text.as_str().into());
                syntax::Size::Named(name(&text))
            }
        });
        array.syntax.sizes.splice(..0, sizes);
        array
    }

    /// A tuple.
    pub fn tuple(members: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let (mut types, mut size_names, mut depth) = (Vec::new(), Vec::new(), 0);
        for member in members {
            let member = member.into();
            // It will be refused as it is, and growing it further would only deepen the recursion that drops it.
            if member.depth > limits::NESTING {
                return member;
            }
            depth = depth.max(member.depth + 1);
            size_names.extend(member.size_names);
            types.push(member.syntax);
        }
        Self { size_names, depth, ..Self::single(ElementType::Tuple(types)) }
    }

    /// The struct of this name, which may be added later.
    pub fn structure(struct_name: &str) -> Self {
        Self::single(ElementType::Struct(name(struct_name)))
    }
}
