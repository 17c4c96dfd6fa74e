//! Array literals, sampling, and arrays of constant size as lists of scalars.

use std::sync::Arc;

use super::Checker;
use super::emit::{access, limit_values};
use super::sizes::Extent;
use super::types::{Shape, Val, limit_rank};
use crate::front::diagnostic::{Result, fail};
use crate::front::limits;
use crate::front::syntax::{Expr, ExprKind, Span};
use crate::ir::{Op, Parallel, Range, ScalarType, Sink, Value};

/// The constant sizes of each leaf of a value.
pub type Layout = Vec<Vec<usize>>;

/// Every index of an array, in row-major order.
pub fn positions(sizes: &[usize]) -> impl Iterator<Item = Vec<i64>> {
    (0..sizes.iter().product()).map(move |mut flat: usize| {
        let mut position = vec![0; sizes.len()];
        for (index, size) in position.iter_mut().zip(sizes).rev() {
            (*index, flat) = ((flat % size) as i64, flat / size);
        }
        position
    })
}

pub fn limit_scalars(count: usize, span: Span) -> Result<()> {
    if count > limits::MEMBERS {
        fail!(span, "one element here has {count} scalars; the limit is {}", limits::MEMBERS);
    }
    Ok(())
}

impl Checker<'_, '_> {
    /// An axis, as a constant if it is one.
    pub fn known_extent(&self, array: Value, axis: usize) -> Extent {
        let extent = Extent::Axis(array, axis);
        self.form(extent).as_constant().map_or(extent, Extent::Fixed)
    }

    /// Records the sizes that struct fields have by their type.
    pub fn assume_field_sizes(&mut self, value: &Val) {
        value.shape.for_each_part(&mut |_, part, first| {
            let Shape::Struct(of, rank) = part else { return };
            for (leaf, layout) in value.leaves[first..].iter().zip(&of.layout) {
                for (axis, &(size, _)) in layout.axes.iter().enumerate() {
                    self.facts[leaf.index()].forms[rank + axis] = (size as i64).into();
                }
            }
        });
    }

    /// A parallel operation of the checker's own, with one result.
    pub fn generate(
        &mut self,
        extents: &[Extent],
        sink: Sink,
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Result<Value> {
        let start = self.index_constant(0);
        let ranges = extents.iter().map(|&extent| Range { start, end: self.extent(extent) }).collect();
        let (first, outer) = (self.mark(), self.open());
        let indices: Vec<_> = extents.iter().map(|_| self.varying(ScalarType::I64)).collect();
        let values = body(self, &indices);
        let last = values[values.len() - 1];
        let result = match sink {
            Sink::Map => {
                let array = self.fresh(self.class(last), extents.len() + self.rank(last));
                extents
                    .iter()
                    .enumerate()
                    .for_each(|(k, &extent)| self.facts[array.index()].forms[k] = self.form(extent));
                self.inherit_sizes(array, extents.len(), last, first);
                array
            }
            Sink::Pack { .. } => self.fresh(ScalarType::U8, 1),
            _ => self.fresh(self.class(last), 1),
        };
        let body = self.close(outer, indices, values);
        self.emit_compound(first, Op::Parallel(Box::new(Parallel { ranges, body, sink })), vec![result]);
        Ok(result)
    }

    pub fn tabulate(
        &mut self,
        extents: &[Extent],
        element: impl FnOnce(&mut Self, &[Value]) -> Value,
    ) -> Result<Value> {
        self.generate(extents, Sink::Map, |checker, indices| vec![element(checker, indices)])
    }

    /// The sizes of `array` from `axis` on, where it is to be taken apart into scalars.
    pub fn constant_sizes(&self, array: Value, axis: usize, span: Span) -> Result<Vec<usize>> {
        let size = |axis| match self.known_extent(array, axis) {
            Extent::Fixed(size @ 1..) => Ok(usize::try_from(size).unwrap_or(usize::MAX)),
            _ => fail!(span, "an array here must have constant sizes above 0; only a `map` gives arrays of any size"),
        };
        let sizes = (axis..self.rank(array)).map(size).collect::<Result<Vec<_>>>()?;
        if !self.literals.contains_key(&array) {
            limit_scalars(sizes.iter().fold(1, |count, &size| size.saturating_mul(count)), span)?;
        }
        Ok(sizes)
    }

    /// The layout of a value that a sink takes as scalars.
    pub fn layout(&self, value: &Val, span: Span) -> Result<Layout> {
        let layout = value.leaves.iter().map(|&leaf| self.constant_sizes(leaf, 0, span)).collect::<Result<Layout>>()?;
        limit_scalars(layout.iter().map(|sizes| sizes.iter().product::<usize>()).sum(), span)?;
        Ok(layout)
    }

    /// The scalars of `array[outer…, …]`, whose remaining axes have these sizes.
    pub fn scalars_at(&mut self, array: Value, outer: &[Value], sizes: &[usize]) -> Vec<Value> {
        if self.rank(array) == 0 {
            return vec![array];
        }
        let name = self.name_of(array);
        let load = |position: Vec<i64>| {
            let indices = outer.iter().copied().chain(position.into_iter().map(|k| self.index_constant(k))).collect();
            self.load(access(array, indices, &name))
        };
        positions(sizes).map(load).collect()
    }

    pub fn scalars_of(&mut self, leaf: Value, sizes: &[usize]) -> Vec<Value> {
        self.literals.get(&leaf).cloned().unwrap_or_else(|| self.scalars_at(leaf, &[], sizes))
    }

    pub fn expect_sizes(&mut self, array: Value, from: usize, sizes: &[usize], span: Span, what: &str) -> Result<()> {
        sizes.iter().enumerate().try_for_each(|(k, &size)| {
            let places = || [format!("axis {} of {what}", from + k), "that of the other elements".into()];
            self.agree([Extent::Axis(array, from + k), Extent::Fixed(size as i64)], span, places)
        })
    }

    /// All the scalars of a value, which must have this layout.
    pub fn explode(&mut self, value: &Val, layout: &Layout, span: Span, what: &str) -> Result<Vec<Value>> {
        let mut scalars = Vec::new();
        for (&leaf, sizes) in value.leaves.iter().zip(layout) {
            self.expect_sizes(leaf, 0, sizes, span, what)?;
            scalars.extend(self.scalars_of(leaf, sizes));
        }
        Ok(scalars)
    }

    /// Undoes [`Self::explode`]. The pieces are scalars, or else 1-D arrays that each hold one scalar of every element.
    pub fn implode(&mut self, shape: &Shape, layout: &Layout, mut pieces: &[Value]) -> Result<Val> {
        let (mut leaves, rank) = (Vec::new(), self.rank(pieces[0]));
        for sizes in layout {
            let group;
            (group, pieces) = pieces.split_at(sizes.iter().product());
            leaves.push(match rank {
                _ if sizes.is_empty() => group[0],
                0 => self.literal(sizes.clone(), group.into()),
                _ => self.tabulate(&[Extent::Axis(group[0], 0)], |checker, at| {
                    let scalars = group.iter().flat_map(|&column| checker.scalars_at(column, at, &[])).collect();
                    checker.literal(sizes.clone(), scalars)
                })?,
            });
        }
        Ok(Val { shape: shape.with_axes(rank as isize), leaves })
    }

    fn literal(&mut self, shape: Vec<usize>, elements: Vec<Value>) -> Value {
        let forms: Vec<_> = shape.iter().map(|&size| (size as i64).into()).collect();
        let class = self.class(elements[0]);
        let array = self.emit(Op::Literal { shape, elements: elements.clone() }, class, forms.len());
        self.facts[array.index()].forms = forms;
        self.literals.insert(array, elements);
        array
    }

    pub fn array_literal(&mut self, elements: &[Expr], span: Span) -> Result<Val> {
        let elements = self.operands(elements)?;
        let Some((first, first_span)) = elements.first().filter(|first| !first.0.leaves.is_empty()) else {
            fail!(span, "an array literal needs at least one element with a value");
        };
        for (element, span) in &elements[1..] {
            self.expect_like(element, first, *span, &"like the first, this element")?;
        }
        let mut leaves = Vec::new();
        for (k, &model) in first.leaves.iter().enumerate() {
            let sizes = self.constant_sizes(model, 0, *first_span)?;
            limit_rank(sizes.len() + 1, span)?;
            let mut scalars = Vec::new();
            for (element, span) in &elements {
                self.expect_sizes(element.leaves[k], 0, &sizes, *span, "this element")?;
                scalars.extend(self.scalars_of(element.leaves[k], &sizes));
                limit_values(self.items.values + scalars.len(), *span)?;
            }
            self.items.values += scalars.len();
            leaves.push(self.literal([&[elements.len()], &sizes[..]].concat(), scalars));
        }
        Ok(Val { shape: first.shape.with_axes(1), leaves })
    }

    pub fn sample(&mut self, args: &[Expr], span: Span) -> Result<Value> {
        let [source, coordinates @ ..] = args else { fail!(span, "`sample` takes an array and its coordinates") };
        let value = self.expr(source)?;
        let array = match (&value.shape, &value.leaves[..]) {
            (Shape::Leaf, &[leaf]) if (1..=3).contains(&self.rank(leaf)) && self.unify(leaf, ScalarType::F32) => leaf,
            _ => fail!(
                source.span,
                "`sample` takes an `f32` array of 1 to 3 axes, but this has type `{}`",
                self.describe(&value)
            ),
        };
        super::expr::expect_count("sample", 1 + self.rank(array), args.len(), span)?;
        let coordinates =
            coordinates.iter().map(|at| self.scalar(at, ScalarType::F32, "a coordinate")).collect::<Result<_>>()?;
        let name = if let ExprKind::Name(name) = &source.kind { Arc::clone(name) } else { self.name_of(array) };
        Ok(self.located(span, |checker| checker.emit(Op::Sample { array, coordinates, name }, ScalarType::F32, 0)))
    }
}
