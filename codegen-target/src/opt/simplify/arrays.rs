//! Sizes, loads and updates.
//!
//! A load of a fused array becomes the body of the map that makes it, at the load's indices.

use std::sync::Arc;

use super::emit::{Key, Tag};
use super::{Def, Simplifier, Values};
use crate::analysis::{Extent, Interval, ShapeRule};
use crate::ir::{Access, Block, Failure, Op, Prim, Range, Scalar, ScalarType, Stmt, Type, Value, with_deep_stack};
use crate::opt::unroll::MAX_SPLIT_ELEMENTS;

impl<'a> Simplifier<'a> {
    pub fn dim(&mut self, array: Value, axis: usize) -> Value {
        let size = self.info(array).shape[axis].unwrap_or_else(|| {
            let size = self.emit(self.info(array).place.depth, ScalarType::I64, Op::Dim { array, axis });
            self.info[size.index()].bounds = Interval::SIZES;
            self.info[array.index()].shape[axis] = Some(size);
            size
        });
        self.resolve(size)
    }

    pub fn dims(&mut self, array: Value) -> Values {
        (0..self.info(array).shape.len()).map(|axis| self.dim(array, axis)).collect()
    }

    /// The sizes of one result of a new operation, or none if they come from data.
    pub fn sizes_of_result(&mut self, op: &Op, result: usize) -> Values {
        let Some(rule) = ShapeRule::of(op, result) else { return Values::new() };
        let mut sizes: Values = rule.leading.iter().map(|extent| self.extent(extent)).collect();
        if let Some(model) = rule.then_like {
            sizes.extend(self.dims(model));
        }
        sizes
    }

    fn extent(&mut self, extent: &Extent) -> Value {
        match extent {
            Extent::Constant(size) => self.index(*size as i64),
            // The ranges of an operation that gives arrays have been made to start at 0.
            Extent::Value(size) | Extent::Count(Range { end: size, .. }) => *size,
            Extent::Product(factors) => {
                let zero = self.index(0);
                let mut product = self.index(1);
                for factor in factors {
                    let factor = self.extent(factor);
                    product = self.prim(Prim::Mul, &[product, factor]);
                }
                // If the product wraps, the array is never made.
                self.prim(Prim::Span, &[zero, product])
            }
        }
    }

    /// Emits an operation that gives one array.
    fn emit_array(&mut self, depth: usize, of: Type, op: Op) -> Value {
        // Asking for a size afterward would be a use of the operand, which could then not be updated in place.
        let sizes = self.sizes_of_result(&op, 0);
        let array = self.emit(depth, of, op);
        self.set_shape(array, sizes);
        array
    }

    /// Records those of an array's sizes that are in scope.
    pub fn set_shape(&mut self, array: Value, sizes: impl IntoIterator<Item = Value>) {
        for (axis, size) in sizes.into_iter().enumerate() {
            self.info[array.index()].shape[axis] = self.is_visible(size).then_some(size);
        }
    }

    /// The sizes of an array, if they are constant and it is small enough to be kept as scalars.
    pub fn small_shape(&self, array: Value) -> Option<Vec<usize>> {
        let sizes = self.info(array).shape.iter().map(|&size| usize::try_from(self.integer_of(size?)?).ok());
        let shape: Vec<_> = sizes.collect::<Option<_>>()?;
        let elements = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        (!shape.is_empty() && (1..=MAX_SPLIT_ELEMENTS).contains(&elements)).then_some(shape)
    }

    /// Every element of an array of this shape.
    pub fn elements(&mut self, array: Value, shape: &[usize]) -> Values {
        let name: Arc<str> = Arc::default();
        let element = |mut position: usize| {
            let mut indices = Values::new();
            for size in shape.iter().rev() {
                indices.insert(0, self.index((position % size) as i64));
                position /= size;
            }
            self.element(array, &indices, 0, &name)
        };
        (0..shape.iter().product()).map(element).collect()
    }

    pub fn literal(&mut self, scalar: ScalarType, shape: &[usize], elements: &[Value]) -> Value {
        let op = Op::Literal { shape: shape.to_vec(), elements: elements.to_vec() };
        let array = self.emit_array(self.depth(), Type { scalar, rank: shape.len() as u8 }, op);
        self.info[array.index()].def = Def::Literal(elements.into());
        array
    }

    pub fn reshape(&mut self, array: Value, dims: &[Value]) -> Value {
        let array = if let Def::Reshape(first) = self.info(array).def { first } else { array };
        if self.info(array).shape.iter().copied().eq(dims.iter().copied().map(Some)) {
            return array;
        }
        let key = Key(Tag::Reshape, [array].iter().chain(dims).copied().collect());
        self.find(&key).unwrap_or_else(|| {
            let depth = self.depth_of(&key.1);
            let of = Type { rank: dims.len() as u8, ..self.new.type_of(array) };
            let result = self.emit_array(depth, of, Op::Reshape { array, dims: dims.to_vec() });
            self.info[result.index()].def = Def::Reshape(array);
            self.remember(key, result, depth);
            result
        })
    }

    /// The row-major position of constant indices that are inside constant sizes.
    fn position(&self, array: Value, indices: &[Value]) -> Option<usize> {
        indices.iter().zip(&self.info(array).shape).try_fold(0, |position, (&index, &size)| {
            let index = self.integer_of(index)?;
            let size = self.integer_of(size?)?;
            (0..size).contains(&index).then(|| position * size as usize + index as usize)
        })
    }

    /// Those of `axes` whose index is not known, in the scope at `depth`, to be in bounds.
    fn unproved(&mut self, array: Value, indices: &[Value], axes: u32, depth: usize) -> u32 {
        let mut unproved = 0;
        for (axis, index) in among(indices, axes) {
            let size = self.dim(array, axis);
            if self.requests.ignore_context || !self.is_inside(index, size, depth) {
                unproved |= 1 << axis;
            }
        }
        unproved
    }

    pub fn load(&mut self, access: &Access) -> Value {
        let array = self.get(access.array);
        let indices = self.get_all(&access.indices);
        match self.producers.get(&access.array) {
            Some(producer) => self.produce(producer, access, &indices),
            None => self.element(array, &indices, access.checked, &access.name),
        }
    }

    fn element(&mut self, array: Value, indices: &[Value], checked: u32, name: &Arc<str>) -> Value {
        let literal = if let Def::Literal(elements) = &self.info(array).def { Some(elements.clone()) } else { None };
        if let Some(elements) = &literal
            && let Some(position) = self.position(array, indices)
        {
            return self.resolve(elements[position]);
        }
        let key = load_key(array, indices);
        if let Some(found) = self.find(&key) {
            return self.resolve(found);
        }
        let outside = self.outside_loops(self.depth_of(&key.1).max(self.scope().floor));
        // A load leaves a loop only if it is in bounds even where that loop does not run.
        let is_hoisted = outside < self.depth() && self.unproved(array, indices, u32::MAX, outside) == 0;
        let depth = if is_hoisted { outside } else { self.depth() };
        let checked = if is_hoisted { 0 } else { self.unproved(array, indices, checked, depth) };
        let access = Access { array, indices: indices.to_vec(), checked, name: name.clone() };
        let result = self.emit(depth, self.scalar_type(array), Op::Load(access));
        if let Some(elements) = literal
            && checked == 0
            && elements.len() <= MAX_SPLIT_ELEMENTS
        {
            let bounds = elements.iter().map(|&element| self.bounds(element)).reduce(|all, one| all.union(&one));
            self.info[result.index()].bounds = bounds.unwrap_or(self.bounds(result));
        }
        self.remember(key, result, depth);
        result
    }

    /// Computes an element of a fused array by the body of its map.
    fn produce(&mut self, producer: &'a Stmt, access: &Access, indices: &[Value]) -> Value {
        let array = self.get(access.array);
        if let Some(found) = self.find(&load_key(array, indices)) {
            return self.resolve(found);
        }
        let checked = self.unproved(array, indices, access.checked, self.depth());
        let all_inside = self.check_bounds(array, indices, checked, &access.name);
        let body = producer.op.blocks().next().expect("a map has a body");
        let (outer, inner) = indices.split_at(body.params.len());
        if among(outer, checked).next().is_none() {
            self.run_body(producer, body, outer);
        }
        // The map's other scalars leave the branch too, in case they are loaded at the same indices.
        let is_wanted = |&&member: &&Value| member == access.array || (inner.is_empty() && self.is_flat(member, outer));
        let members: Values = producer.results.iter().filter(is_wanted).map(|&member| self.get(member)).collect();
        // The body's own loads were proved only for indices in its range, and a device goes on after a failure.
        let elements = self.branch(all_inside, false, &[], |this, inside| {
            if inside {
                this.run_body(producer, body, outer);
            }
            let element = |&member: &Value| match this.find(&load_key(member, outer)).filter(|_| inside) {
                Some(given) if inner.is_empty() => this.resolve(given),
                Some(given) => this.element(given, inner, 0, &access.name),
                None => this.constant(Scalar::from_bits(this.new.type_of(member).scalar, 0)),
            };
            members.iter().map(element).collect()
        });
        for (&member, &element) in members.iter().zip(&elements) {
            self.remember(load_key(member, indices), element, self.depth());
        }
        self.find(&load_key(array, indices)).expect("the array is among the map's results")
    }

    fn is_flat(&self, old: Value, indices: &[Value]) -> bool {
        usize::from(self.old.type_of(old).rank) == indices.len()
    }

    /// Emits a map's body for these indices, unless that was done. What it gives is then found as loads at them.
    fn run_body(&mut self, producer: &Stmt, body: &'a Block, indices: &[Value]) {
        if producer.results.iter().all(|&member| self.find(&load_key(self.get(member), indices)).is_some()) {
            return;
        }
        self.bind(&body.params, indices.iter().copied());
        self.fused.push(producer.label.clone());
        self.fused.extend(producer.op.as_parallel().into_iter().flat_map(|map| map.fused.iter().cloned()));
        // A chain of maps recurses as deep as it is long.
        let results = with_deep_stack(|| self.block(body));
        for (&member, given) in producer.results.iter().zip(results) {
            self.remember(load_key(self.get(member), indices), given, self.depth());
        }
    }

    /// Checks the indices of some `axes`, and gives whether all are in bounds.
    fn check_bounds(&mut self, array: Value, indices: &[Value], axes: u32, name: &Arc<str>) -> Value {
        let zero = self.index(0);
        let mut all_inside = self.constant(true.into());
        for (axis, index) in among(indices, axes) {
            let size = self.dim(array, axis);
            let sides = [self.prim(Prim::Le, &[zero, index]), self.prim(Prim::Lt, &[index, size])];
            let inside = self.prim(Prim::And, &sides);
            all_inside = self.prim(Prim::And, &[all_inside, inside]);
            self.check(inside, Failure::Bounds { array: name.clone(), axis, index, size });
        }
        all_inside
    }

    pub fn update(&mut self, access: &Access, value: Value) -> Value {
        let array = self.get(access.array);
        let indices = self.get_all(&access.indices);
        let of = self.new.type_of(array);
        if let Def::Literal(elements) = &self.info(array).def
            && let (Some(shape), Some(position)) = (self.small_shape(array), self.position(array, &indices))
        {
            let mut elements = elements.to_vec();
            elements[position] = value;
            return self.literal(of.scalar, &shape, &elements);
        }
        let checked = self.unproved(array, &indices, access.checked, self.depth());
        let access = Access { array, indices: indices.into_vec(), checked, name: access.name.clone() };
        self.emit_array(self.depth(), of, Op::Update(access, value))
    }
}

/// Each axis whose bit is set, with its index.
fn among(indices: &[Value], axes: u32) -> impl Iterator<Item = (usize, Value)> {
    indices.iter().copied().enumerate().filter(move |(axis, _)| axes >> axis & 1 == 1)
}

fn load_key(array: Value, indices: &[Value]) -> Key {
    Key(Tag::Load, [array].iter().chain(indices).copied().collect())
}
