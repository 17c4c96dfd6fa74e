//! Array literals, sampling, and arrays of constant size as lists of scalars.

use std::sync::Arc;

use super::Checker;
use super::emit::{access, limit_values};
use super::sizes::Extent;
use super::types::{Shape, Val, limit_rank};
use crate::front::diagnostic::{Result, fail};
use crate::front::limits;
use crate::front::syntax::{Expr, ExprKind, Span};
use crate::ir::{Op, Prim, ScalarType, Sink, Value};

/// The constant sizes of each leaf of a value.
pub type Layout = Vec<Vec<usize>>;

/// An array with more scalars than this is copied by a loop or a map. Code for each scalar would take long to build.
pub const MOST_UNROLLED_SCALARS: usize = 64;

/// How many scalars an array with these sizes has, saturating.
pub fn scalar_count(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |count, &size| size.saturating_mul(count))
}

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

    /// [`Self::over`] for an operation with one result.
    pub fn generate(
        &mut self,
        extents: &[Extent],
        sink: Sink,
        body: impl FnOnce(&mut Self, &[Value]) -> Vec<Value>,
    ) -> Value {
        let counts: Vec<Value> = extents.iter().map(|&extent| self.extent(extent)).collect();
        self.over(&counts, sink, body)[0]
    }

    /// An array with these extents, of what `element` gives for each index.
    pub fn tabulate(&mut self, extents: &[Extent], element: impl FnOnce(&mut Self, &[Value]) -> Value) -> Value {
        let first = self.mark();
        let mut given = None;
        let array =
            self.generate(extents, Sink::Map, |checker, indices| vec![*given.insert(element(checker, indices))]);
        for (axis, &extent) in extents.iter().enumerate() {
            self.facts[array.index()].forms[axis] = self.form(extent);
        }
        self.inherit_sizes(array, extents.len(), given.expect("the body has been made"), first);
        array
    }

    /// The sizes of `array` from `axis` on, where they must be constant.
    pub fn constant_sizes(&self, array: Value, axis: usize, span: Span) -> Result<Vec<usize>> {
        let size = |axis| match self.known_extent(array, axis) {
            Extent::Fixed(size @ 1..) => Ok(usize::try_from(size).unwrap_or(usize::MAX)),
            _ => fail!(
                span,
                "an array here must have constant sizes above 0; other sizes need a `map`, or an operation outside any \
                 body whose operator is not a helper"
            ),
        };
        (axis..self.rank(array)).map(size).collect()
    }

    /// The layout of a value that a sink takes as scalars.
    pub fn layout(&self, value: &Val, span: Span) -> Result<Layout> {
        let layout = value.leaves.iter().map(|&leaf| self.constant_sizes(leaf, 0, span)).collect::<Result<Layout>>()?;
        let count = layout.iter().map(|sizes| scalar_count(sizes)).fold(0, usize::saturating_add);
        if count > limits::MEMBERS {
            fail!(span, "one element here has {count} scalars; the limit is {}", limits::MEMBERS);
        }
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

    /// Undoes [`Self::explode`]. The pieces are scalars, or else arrays that each hold one scalar of every element.
    pub fn implode(&mut self, shape: &Shape, layout: &Layout, mut pieces: &[Value]) -> Val {
        let (mut leaves, rank) = (Vec::new(), self.rank(pieces[0]));
        for sizes in layout {
            let group;
            (group, pieces) = pieces.split_at(sizes.iter().product());
            leaves.push(match rank {
                _ if sizes.is_empty() => group[0],
                0 => self.literal(sizes.clone(), group.into()),
                _ => {
                    self.tabulate(&Vec::from_iter((0..rank).map(|axis| Extent::Axis(group[0], axis))), |checker, at| {
                        let scalars = group.iter().flat_map(|&column| checker.scalars_at(column, at, &[])).collect();
                        checker.literal(sizes.clone(), scalars)
                    })
                }
            });
        }
        Val { shape: shape.with_axes(rank as isize), leaves }
    }

    pub fn literal(&mut self, shape: Vec<usize>, elements: Vec<Value>) -> Value {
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
            let mut rows = Vec::new();
            for (element, span) in &elements {
                self.expect_sizes(element.leaves[k], 0, &sizes, *span, "this element")?;
                rows.push(element.leaves[k]);
            }
            let is_table = rows.iter().all(|row| self.literals.contains_key(row));
            if !is_table && self.is_long(scalar_count(&sizes), MOST_UNROLLED_SCALARS) {
                leaves.push(self.stack(&rows));
                continue;
            }
            self.items.values += rows.len() * scalar_count(&sizes);
            limit_values(self.items.values, span)?;
            let scalars = rows.iter().flat_map(|&row| self.scalars_of(row, &sizes)).collect();
            leaves.push(self.literal([&[rows.len()], &sizes[..]].concat(), scalars));
        }
        Ok(Val { shape: first.shape.with_axes(1), leaves })
    }

    /// Arrays of one shape as the rows of another.
    fn stack(&mut self, rows: &[Value]) -> Value {
        let mut extents = vec![Extent::Fixed(rows.len() as i64)];
        extents.extend((0..self.rank(rows[0])).map(|axis| self.known_extent(rows[0], axis)));
        self.tabulate(&extents, |checker, at| checker.search_rows(rows, 0, at))
    }

    /// Loads from row `at[0]` by binary search. `rows` starts at row `first`.
    fn search_rows(&mut self, rows: &[Value], first: usize, at: &[Value]) -> Value {
        if let [row] = *rows {
            return self.scalars_at(row, &at[1..], &[])[0];
        }
        let (low, high) = rows.split_at(rows.len() / 2);
        let middle = self.index_constant((first + low.len()) as i64);
        let is_low = self.prim(Prim::Lt, &[at[0], middle]);
        self.choose(
            is_low,
            |checker| vec![checker.search_rows(low, first, at)],
            |checker| vec![checker.search_rows(high, first + low.len(), at)],
        )[0]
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
