//! Types for the builder.

use std::sync::Arc;
use std::{fmt, ops};

use super::name;
use crate::front::syntax::{self, ElementType, Span};
use crate::front::{limits, printer};
use crate::{Formula, ScalarType, SizeOperator};

/// The type of a parameter, result, field or expression. A [`ScalarType`] converts into one, and it prints as in text.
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
    /// In a result, whatever comes out. In the type of an expression, a size that has no name.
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

    fn of(size: &syntax::Size) -> Self {
        match size {
            syntax::Size::Fixed(size) => Self::Fixed(*size),
            syntax::Size::Named(name) => Self::Named(name.to_string()),
            syntax::Size::Computed(formula) => Self::Computed(Box::new(formula.map(Self::of))),
            syntax::Size::Any => Self::Any,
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

    pub(super) fn of(syntax: syntax::Type) -> Self {
        let size_names = syntax.size_names().into_iter().map(|name| Arc::clone(&name.text)).collect();
        Self { depth: depth(&syntax), syntax, size_names }
    }

    /// The type of a scalar, or of the elements of an array of scalars.
    pub fn scalar(&self) -> Option<ScalarType> {
        if let ElementType::Scalar(scalar) = self.syntax.element { Some(scalar) } else { None }
    }

    /// The name of a struct, or of the elements of an array of structs.
    pub fn struct_name(&self) -> Option<&str> {
        if let ElementType::Struct(name) = &self.syntax.element { Some(&name.text) } else { None }
    }

    /// The members of a tuple. [`Body::type_of`](super::Body::type_of) gives an array of tuples as a tuple of arrays.
    pub fn members(&self) -> Option<Vec<Self>> {
        let ElementType::Tuple(members) = &self.syntax.element else { return None };
        Some(members.iter().cloned().map(Self::of).collect())
    }

    /// The size of each axis. Only an array has any.
    pub fn sizes(&self) -> Vec<Size> {
        self.syntax.sizes.iter().map(Size::of).collect()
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

/// How many tuples are nested in a type.
fn depth(of: &syntax::Type) -> usize {
    let ElementType::Tuple(members) = &of.element else { return 0 };
    members.iter().map(|member| depth(member) + 1).max().unwrap_or(0)
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printer::print_type(&self.syntax))
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
