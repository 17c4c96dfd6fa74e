//! Tuples and structs as flat lists of leaves, and the types that programs declare.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::formulas::folded;
use super::{Items, distinct};
use crate::front::diagnostic::{Result, fail};
use crate::front::limits::{self, with_stack};
use crate::front::syntax::{ElementType, Item, ItemKind, Name, Size, Span, Type};
use crate::ir::{Element, Field, Record, ScalarType, Value};

/// How a value's leaves, each a scalar or an array of scalars, are grouped.
#[derive(Clone)]
pub enum Shape {
    Leaf,
    Tuple(Rc<Tuple>),
    /// An array of structs with this many axes, which come before those of its fields.
    Struct(Rc<Struct>, usize),
}

pub struct Tuple {
    pub members: Vec<Shape>,
    leaves: usize,
    /// Members at any depth.
    weight: usize,
    depth: usize,
}

pub struct Struct {
    pub record: Arc<Record>,
    pub fields: Rc<Tuple>,
    pub field_types: Vec<Declared>,
    pub layout: Vec<LeafLayout>,
}

/// Where the scalars of one leaf lie in a struct.
#[derive(Clone)]
pub struct LeafLayout {
    pub scalar: ScalarType,
    pub offset: usize,
    /// The size of each axis, and the bytes between its elements.
    pub axes: Vec<(usize, usize)>,
}

impl Tuple {
    fn new(members: Vec<Shape>, span: Span) -> Result<Rc<Self>> {
        let mut tuple = Self { members: Vec::new(), leaves: 0, weight: members.len(), depth: 1 };
        for member in &members {
            tuple.leaves += member.leaves();
            if let Some(inner) = member.parts() {
                tuple.weight += inner.weight;
                tuple.depth = tuple.depth.max(inner.depth + 1);
            }
        }
        limit_members(tuple.weight, span)?;
        super::emit::limit_depth(tuple.depth, span)?;
        Ok(Rc::new(Self { members, ..tuple }))
    }

    /// Each member, with the leaves that it covers.
    pub fn spread(&self) -> impl Iterator<Item = (&Shape, Range<usize>)> {
        self.members.iter().scan(0, |next, member| {
            let start = std::mem::replace(next, *next + member.leaves());
            Some((member, start..*next))
        })
    }
}

impl Shape {
    pub fn tuple(members: Vec<Self>, span: Span) -> Result<Self> {
        Tuple::new(members, span).map(Self::Tuple)
    }

    fn parts(&self) -> Option<&Tuple> {
        match self {
            Self::Leaf => None,
            Self::Tuple(tuple) => Some(tuple),
            Self::Struct(of, _) => Some(&of.fields),
        }
    }

    pub fn leaves(&self) -> usize {
        self.parts().map_or(1, |parts| parts.leaves)
    }

    /// The shape after this many axes are added to every leaf, or taken away.
    pub fn with_axes(&self, added: isize) -> Self {
        match self {
            Self::Leaf => Self::Leaf,
            Self::Struct(of, rank) => Self::Struct(Rc::clone(of), rank.saturating_add_signed(added)),
            Self::Tuple(tuple) => {
                let members = with_stack(|| tuple.members.iter().map(|member| member.with_axes(added)).collect());
                Self::Tuple(Rc::new(Tuple { members, ..**tuple }))
            }
        }
    }

    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Leaf, Self::Leaf) => true,
            (Self::Struct(a, a_rank), Self::Struct(b, b_rank)) => Rc::ptr_eq(a, b) && a_rank == b_rank,
            (Self::Tuple(a), Self::Tuple(b)) => {
                a.members.len() == b.members.len() && a.members.iter().zip(&b.members).all(|(a, b)| a.matches(b))
            }
            _ => false,
        }
    }

    /// Visits what tuples are made of (leaves and structs) with its path, such as `.0.1`, and its first leaf.
    pub fn for_each_part(&self, visit: &mut dyn FnMut(&str, &Self, usize)) {
        self.visit_parts(&mut String::new(), 0, visit);
    }

    fn visit_parts(&self, path: &mut String, first: usize, visit: &mut dyn FnMut(&str, &Self, usize)) {
        let Self::Tuple(tuple) = self else { return visit(path, self, first) };
        let length = path.len();
        for (k, (member, leaves)) in tuple.spread().enumerate() {
            path.push_str(&format!(".{k}"));
            with_stack(|| member.visit_parts(path, first + leaves.start, visit));
            path.truncate(length);
        }
    }

    /// The type as messages write it, given each leaf's scalar type and rank.
    pub fn describe(&self, leaves: &[(&str, usize)]) -> String {
        let array = |name: &str, rank| match rank {
            0 => name.to_owned(),
            _ => format!("{name}[{}]", vec!["_"; rank].join(", ")),
        };
        match self {
            Self::Leaf => array(leaves[0].0, leaves[0].1),
            Self::Struct(of, rank) => array(&of.record.name, *rank),
            Self::Tuple(tuple) => {
                let describe = |(member, range): (&Self, Range<usize>)| with_stack(|| member.describe(&leaves[range]));
                let members: Vec<_> = tuple.spread().map(describe).collect();
                format!("({}{})", members.join(", "), if members.len() == 1 { "," } else { "" })
            }
        }
    }
}

/// The value of an expression.
#[derive(Clone)]
pub struct Val {
    pub shape: Shape,
    pub leaves: Vec<Value>,
}

impl From<Value> for Val {
    fn from(leaf: Value) -> Self {
        Self { shape: Shape::Leaf, leaves: vec![leaf] }
    }
}

impl Val {
    pub fn unit() -> Self {
        let empty = Tuple { members: Vec::new(), leaves: 0, weight: 0, depth: 1 };
        Self { shape: Shape::Tuple(Rc::new(empty)), leaves: Vec::new() }
    }

    pub fn tuple(members: Vec<Self>, span: Span) -> Result<Self> {
        let shape = Shape::tuple(members.iter().map(|member| member.shape.clone()).collect(), span)?;
        Ok(Self { shape, leaves: members.into_iter().flat_map(|member| member.leaves).collect() })
    }

    /// The members, if it is a tuple of `count`.
    pub fn members(&self, count: usize) -> Option<Vec<Self>> {
        let Shape::Tuple(tuple) = &self.shape else { return None };
        let member =
            |(shape, range): (&Shape, Range<usize>)| Self { shape: shape.clone(), leaves: self.leaves[range].into() };
        (tuple.members.len() == count).then(|| tuple.spread().map(member).collect())
    }
}

/// A type as written.
#[derive(Clone)]
pub struct Declared {
    pub shape: Shape,
    pub leaves: Vec<DeclaredLeaf>,
}

#[derive(Clone)]
pub struct DeclaredLeaf {
    pub scalar: ScalarType,
    pub sizes: Vec<Size>,
}

impl Declared {
    fn scalar(scalar: ScalarType) -> Self {
        Self { shape: Shape::Leaf, leaves: vec![DeclaredLeaf { scalar, sizes: Vec::new() }] }
    }

    pub fn tuple(members: &[Self], span: Span) -> Result<Self> {
        let shape = Shape::tuple(members.iter().map(|member| member.shape.clone()).collect(), span)?;
        Ok(Self { shape, leaves: members.iter().flat_map(|member| member.leaves.clone()).collect() })
    }

    pub fn size_names(&self) -> impl Iterator<Item = &Name> {
        self.leaves.iter().flat_map(|leaf| &leaf.sizes).flat_map(Size::names)
    }

    /// The names that are the whole size of an axis.
    pub fn lone_size_names(&self) -> impl Iterator<Item = &Name> {
        self.leaves.iter().flat_map(|leaf| &leaf.sizes).filter_map(|size| match size {
            Size::Named(name) => Some(name),
            _ => None,
        })
    }
}

fn limit_members(count: usize, span: Span) -> Result<()> {
    if count > limits::MEMBERS {
        fail!(span, "this has more than the limit of {} members, nested ones included", limits::MEMBERS);
    }
    Ok(())
}

pub fn limit_rank(rank: usize, span: Span) -> Result<()> {
    if rank > limits::RANK {
        fail!(span, "this has {rank} axes; the limit is {}", limits::RANK);
    }
    Ok(())
}

impl<'p> Items<'p> {
    pub fn declared(&mut self, of: &Type) -> Result<Declared> {
        let Declared { shape, mut leaves } = match &of.element {
            &ElementType::Scalar(scalar) => {
                self.expect_visible(scalar, of.span)?;
                Declared::scalar(scalar)
            }
            ElementType::Struct(name) if self.is_bf16(name) => Declared::scalar(ScalarType::BF16),
            ElementType::Struct(name) => {
                let of = self.struct_named(name)?;
                let leaves = of.field_types.iter().flat_map(|field| field.leaves.clone()).collect();
                Declared { shape: Shape::Struct(of, 0), leaves }
            }
            ElementType::Tuple(members) => {
                let (mut declared, mut leaves) = (Vec::new(), 0);
                for member in members {
                    let member = with_stack(|| self.declared(member))?;
                    leaves += member.leaves.len();
                    limit_members(leaves, of.span)?;
                    declared.push(member);
                }
                Declared::tuple(&declared, of.span)?
            }
        };
        if of.sizes.is_empty() {
            return Ok(Declared { shape, leaves });
        }
        for leaf in &mut leaves {
            leaf.sizes.splice(..0, of.sizes.iter().map(folded));
            limit_rank(leaf.sizes.len(), of.span)?;
        }
        Ok(Declared { shape: shape.with_axes(of.sizes.len() as isize), leaves })
    }

    /// Whether a name stands for the one scalar type whose name is not reserved.
    fn is_bf16(&self, name: &Name) -> bool {
        &*name.text == ScalarType::BF16.name() && self.by_name.get(&name.text).is_none()
    }

    /// Refuses a type from the builder that the program's text could not name.
    pub fn expect_visible(&self, scalar: ScalarType, span: Span) -> Result<()> {
        if self.by_name.get(scalar.name()).is_some() {
            fail!(span, "the type `{scalar}` is hidden by the helper or struct of that name; rename that");
        }
        Ok(())
    }

    /// A type in an item's head.
    pub fn declared_by(&mut self, item: &Item, of: &Type) -> Result<Declared> {
        self.with_constants(item, of).and_then(|of| self.declared(&of))
    }

    pub fn struct_named(&mut self, name: &Name) -> Result<Rc<Struct>> {
        if let Some(known) = self.structs.get(&*name.text) {
            return Ok(Rc::clone(known));
        }
        let Some(item @ Item { kind: ItemKind::Struct, .. }) = self.by_name.get(&name.text) else {
            fail!(
                name.span,
                "unknown type `{name}`; the scalar types are `bool`, `i8` to `i64`, `u8` to `u64`, \
                 `f16`, `bf16`, `f32` and `f64`"
            );
        };
        let laid_out = Rc::new(self.enter(item, name.span, |items| items.lay_out(item))?);
        self.structs.insert(&item.name.text, Rc::clone(&laid_out));
        Ok(laid_out)
    }

    /// C's layout: each field at the next multiple of its widest scalar.
    fn lay_out(&mut self, item: &'p Item) -> Result<Struct> {
        distinct(item.params.iter().map(|field| &field.name))?;
        if item.params.is_empty() {
            fail!(item.name.span, "the struct `{}` needs at least one field", item.name);
        }
        let (mut fields, mut field_types, mut layout) = (Vec::new(), Vec::new(), Vec::new());
        let mut end = 0_usize;
        for field in &item.params {
            let of = self.with_constants(item, &field.of)?;
            let (declared, span) = (self.declared(&of)?, of.span);
            let (element, inner) = match &declared.shape {
                Shape::Leaf => {
                    let scalar = declared.leaves[0].scalar;
                    (Element::Scalar(scalar), vec![LeafLayout { scalar, offset: 0, axes: Vec::new() }])
                }
                Shape::Struct(of, _) => (Element::Record(Arc::clone(&of.record)), of.layout.clone()),
                Shape::Tuple(_) => fail!(span, "a field cannot be a tuple; declare a struct for it"),
            };
            let (mut axes, mut bytes) = (Vec::new(), element.bytes());
            for size in of.sizes.iter().rev() {
                let Size::Fixed(size @ 1..) = folded(size) else {
                    fail!(span, "a field's sizes must be constants or literals above 0")
                };
                let size = usize::try_from(size).unwrap_or(usize::MAX);
                axes.insert(0, (size, bytes));
                bytes = bytes.saturating_mul(size);
            }
            let offset = end.next_multiple_of(alignment(&inner));
            end = offset.saturating_add(bytes);
            if end > limits::STRUCT_BYTES {
                fail!(span, "this field takes `{}` past the limit of {} bytes", item.name, limits::STRUCT_BYTES);
            }
            let placed = |leaf: LeafLayout| LeafLayout {
                offset: offset + leaf.offset,
                axes: [&axes[..], &leaf.axes].concat(),
                ..leaf
            };
            layout.extend(inner.into_iter().map(placed));
            limit_members(layout.len(), item.name.span)?;
            let shape = axes.iter().map(|axis| axis.0).collect();
            fields.push(Field { name: field.name.to_string(), element, shape, offset });
            field_types.push(declared);
        }
        let record = Record { name: item.name.to_string(), fields, bytes: end.next_multiple_of(alignment(&layout)) };
        let fields = Tuple::new(field_types.iter().map(|field| field.shape.clone()).collect(), item.name.span)?;
        Ok(Struct { record: Arc::new(record), fields, field_types, layout })
    }
}

/// The width of the widest scalar.
pub fn alignment(layout: &[LeafLayout]) -> usize {
    layout.iter().map(|leaf| leaf.scalar.bytes()).max().unwrap_or(1)
}
