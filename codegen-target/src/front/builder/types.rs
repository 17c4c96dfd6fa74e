//! Types for the builder.

use std::ops;
use std::sync::Arc;

use super::name;
use crate::front::limits;
use crate::front::syntax::{self, ElementType, Span};
use crate::{Formula, ScalarType, SizeOperator};

/// The type of a parameter, result or field. A [`ScalarType`] converts into one.
#[derive(Clone)]
pub struct Type {
    pub(super) syntax: syntax::Type,
    pub(super) size_names: Vec<Arc<str>>,
    depth: usize,
}

/// The size of one axis. Integers and names convert into one, and `+ - * /` combine them: `Size::from("n") + 2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// A constant.
    Fixed(i64),
    /// An `i64` parameter, or else a size that the arguments give. [`named`](super::named) reads it.
    Named(String),
    /// Arithmetic on other sizes.
    Computed(Box<Formula<Self>>),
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

impl Size {
    fn operators(&self) -> usize {
        if let Self::Computed(formula) = self { 1 + formula.left.operators() + formula.right.operators() } else { 0 }
    }

    fn syntax(&self) -> syntax::Size {
        match self {
            Self::Fixed(size) => syntax::Size::Fixed(*size),
            Self::Named(text) => syntax::Size::Named(name(text)),
            Self::Computed(formula) => syntax::Size::Computed(Arc::new(formula.map(Self::syntax))),
            Self::Any => syntax::Size::Any,
        }
    }

    fn combine(self, operator: SizeOperator, right: Self) -> Self {
        // One that is past the limit will be refused as it is, and must not grow deeper.
        match [&self, &right].map(|size| size.operators() > limits::SIZE_OPERATORS) {
            [true, _] => self,
            [_, true] => right,
            _ => Self::Computed(Box::new(Formula { operator, left: self, right })),
        }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident)*) => {$(
        impl<R: Into<Size>> ops::$operator<R> for Size {
            type Output = Self;

            fn $method(self, right: R) -> Self {
                self.combine(SizeOperator::$operator, right.into())
            }
        }
    )*};
}

operators! { Add add Sub sub Mul mul Div div }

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
        let sizes: Vec<_> = sizes.into_iter().map(|size| size.into().syntax()).collect();
        array.size_names.extend(sizes.iter().flat_map(syntax::Size::names).map(|name| Arc::clone(&name.text)));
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
