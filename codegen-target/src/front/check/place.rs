//! Members and elements, read or assigned. A path such as `a[i].v[j]` becomes one access to each leaf that it names.

use std::sync::Arc;

use super::Checker;
use super::arrays::{MOST_UNROLLED_SCALARS, positions, scalar_count};
use super::emit::access;
use super::expr::Operand;
use super::regions::Target;
use super::sizes::Extent;
use super::subscripts::Subscript;
use super::types::{Shape, Val};
use crate::front::diagnostic::{Problem, Result, fail};
use crate::front::limits::with_stack;
use crate::front::syntax::{Binary, Expr, ExprKind, Name, Span};
use crate::ir::{Access, Failure, Op, Places, Prim, Sink, Value};

pub struct Place {
    /// The variable that the path starts from, and which of its leaves is the first of `leaves`.
    root: Option<(usize, usize)>,
    shape: Shape,
    leaves: Vec<Value>,
    /// Indices of the leaves' first axes.
    indices: Vec<Value>,
    /// If the place is a row or a slice, what follows `indices`. That is nothing for a row, and else starts with a slice.
    region: Option<Vec<Subscript>>,
    span: Span,
    /// Whether the path goes through a struct, whose sizes cannot change.
    in_struct: bool,
    name: Arc<str>,
}

impl Place {
    pub fn is_region(&self) -> bool {
        self.region.is_some()
    }

    /// All its subscripts, if it is a row or a slice.
    fn subscripts(&self) -> Option<Vec<Subscript>> {
        let leading = self.indices.iter().map(|&index| Subscript::Index(index));
        self.region.as_ref().map(|rest| leading.chain(rest.iter().copied()).collect())
    }
}

impl Checker<'_, '_> {
    pub fn place(&mut self, expr: &Expr) -> Result<Place> {
        let (root, name) = match &expr.kind {
            ExprKind::Member(whole, name) => {
                return with_stack(|| self.place(whole)).and_then(|of| self.member(of, name));
            }
            ExprKind::Index(array, indices) => {
                return with_stack(|| self.place(array)).and_then(|of| self.element(of, indices, expr.span));
            }
            ExprKind::Name(name) => (Some((self.variable(name, expr.span)?, 0)), Arc::clone(name)),
            ExprKind::Call(name, _) => (None, format!("{name}(…)").into()),
            ExprKind::Parallel(parallel) => (None, format!("{} …", parallel.operation.keyword()).into()),
            _ => (None, "[…]".into()),
        };
        let Val { shape, leaves } = self.expr(expr)?;
        Ok(Place { root, shape, leaves, indices: Vec::new(), region: None, span: expr.span, in_struct: false, name })
    }

    fn describe_place(&mut self, place: &Place) -> Result<String> {
        self.read(place).map(|value| self.describe(&value))
    }

    fn member(&mut self, place: Place, name: &Name) -> Result<Place> {
        let found = match &place.shape {
            Shape::Leaf => None,
            Shape::Tuple(tuple) => {
                name.text.parse().ok().and_then(|k| tuple.spread().nth(k)).map(|(shape, range)| (shape.clone(), range))
            }
            Shape::Struct(of, rank) => {
                let mut fields = of.record.fields.iter().zip(of.fields.spread());
                let field = fields.find(|(field, _)| field.name == *name.text);
                field.map(|(_, (shape, range))| (shape.with_axes(*rank as isize), range))
            }
        };
        let Some((shape, range)) = found else {
            fail!(name.span, "`{}` has no member `{name}`", self.describe_place(&place)?);
        };
        Ok(Place {
            root: place.root.map(|(variable, first)| (variable, first + range.start)),
            in_struct: place.in_struct || matches!(place.shape, Shape::Struct(..)),
            leaves: place.leaves[range].into(),
            name: format!("{}.{name}", place.name).into(),
            shape,
            ..place
        })
    }

    /// How many indices each member of a tuple takes, after `indexed` axes. Anything else is its own one member.
    pub fn outer_ranks(&self, shape: &Shape, leaves: &[Value], indexed: usize) -> Vec<usize> {
        let mut ranks = Vec::new();
        shape.for_each_part(&mut |_, part, first| {
            ranks.push(if let Shape::Struct(_, rank) = part { *rank } else { self.rank(leaves[first]) - indexed });
        });
        ranks
    }

    fn element(&mut self, mut place: Place, indices: &[Expr], span: Span) -> Result<Place> {
        if place.region.as_ref().is_some_and(|slices| !slices.is_empty()) {
            let Val { shape, leaves } = self.located(place.span, |checker| checker.read(&place))?;
            let name = format!("{}[…]", place.name).into();
            place = Place { root: None, shape, leaves, indices: Vec::new(), region: None, name, ..place };
        }
        let ranks = self.outer_ranks(&place.shape, &place.leaves, place.indices.len());
        if ranks.is_empty() || ranks.contains(&0) {
            fail!(span, "only an array can be indexed, but this has type `{}`", self.describe_place(&place)?);
        }
        if let Some(rank) = ranks.iter().find(|&&rank| rank < indices.len() || indices.is_empty()) {
            let (name, given) = (&place.name, indices.len());
            fail!(span, "`{name}` takes an index or a slice for each axis, so up to {rank}, but is given {given}");
        }
        let mut rest = Vec::new();
        for written in indices {
            match self.subscript(written)? {
                Subscript::Index(index) if rest.is_empty() => place.indices.push(index),
                subscript => rest.push(subscript),
            }
        }
        let slices = rest.iter().filter(|subscript| matches!(subscript, Subscript::Slice(_))).count();
        place.shape = place.shape.with_axes(slices as isize - indices.len() as isize);
        place.region = (slices > 0 || ranks.iter().any(|&rank| rank > indices.len())).then_some(rest);
        Ok(Place { span, ..place })
    }

    pub fn read(&mut self, place: &Place) -> Result<Val> {
        let Place { indices, name, .. } = place;
        let read_leaf = |&leaf: &Value| {
            if let Some(subscripts) = place.subscripts()
                && indices.len() < self.rank(leaf)
            {
                return self.slice(leaf, &subscripts, name, place.span);
            }
            if indices.is_empty() {
                return leaf;
            }
            if indices.len() == self.rank(leaf) {
                return self.load(access(leaf, indices.clone(), name));
            }
            let field_sizes: Vec<_> =
                (indices.len()..self.rank(leaf)).map(|axis| self.known_extent(leaf, axis)).collect();
            self.tabulate(&field_sizes, |checker, inner| checker.load(access(leaf, [indices, inner].concat(), name)))
        };
        Ok(Val { shape: place.shape.clone(), leaves: place.leaves.iter().map(read_leaf).collect() })
    }

    pub fn assign(&mut self, target: &Expr, op: Option<Binary>, value: &Expr) -> Result<()> {
        if let ExprKind::Name(name) = &target.kind
            && self.scope.find(name).is_none()
        {
            fail!(target.span, "unknown name `{name}`; declare it with `let` or `var`");
        }
        if let ExprKind::Tuple(_) = target.kind {
            return self.assign_tuple(target, op, value);
        }
        let new = self.operand(value)?;
        let place = self.place(target)?;
        self.store(target, place, op, new)
    }

    /// Stores in the place that `target` names, in the value that its variable has now.
    pub fn store(
        &mut self,
        target: &Expr,
        mut place: Place,
        op: Option<Binary>,
        (mut new, span): Operand,
    ) -> Result<()> {
        let Some((variable, first)) = place.root else {
            fail!(target.span, "only a `var`, or a member or element of one, can be assigned");
        };
        let declared = &self.scope.variables[variable];
        let name = &declared.name;
        if !declared.mutable || declared.bodies != self.bodies {
            let why = match declared.mutable {
                true => "a parallel body assigns only its own `var`s; use `reduce` or `scatter`".into(),
                false => format!("it is not a `var`; declare it as one, or copy it with `var {name} = {name};`"),
            };
            let message = format!("cannot assign to `{name}`: {why}");
            return Err(Problem::new(target.span, message).related(declared.name.span, "declared here"));
        }
        let mut whole = declared.value.clone();
        let leaves = &mut whole.leaves[first..first + place.leaves.len()];
        place.leaves.copy_from_slice(leaves);
        if let Some(subscripts) = place.subscripts() {
            let Place { shape, leaves: old, name, .. } = &place;
            let region = Target { shape, leaves: old, subscripts: &subscripts, name, span: target.span };
            let new = self.snapshot(new);
            leaves.copy_from_slice(&self.assign_region(&region, op, &(new, span))?);
            self.scope.assign(variable, whole);
            return Ok(());
        }
        if let Some(op) = op {
            let old = self.read(&place)?;
            new = self.combine_members(op, [(old, target.span), (new, span)])?;
        }
        let types: Vec<_> =
            leaves.iter().map(|&leaf| (self.class(leaf), self.rank(leaf) - place.indices.len())).collect();
        self.expect(&new, &place.shape, &types, span, &format_args!("a value assigned to `{}`", place.name))?;
        for (leaf, new) in leaves.iter_mut().zip(new.leaves) {
            *leaf = self.replace(*leaf, &place, new, span)?;
            self.function.names.entry(*leaf).or_insert_with(|| Arc::clone(&place.name));
        }
        self.scope.assign(variable, whole);
        Ok(())
    }

    /// `old op new`, member by member if both are tuples or structs of one type.
    fn combine_members(&mut self, op: Binary, operands: [Operand; 2]) -> Result<Val> {
        let [(old, span), (new, new_span)] = &operands;
        if matches!(old.shape, Shape::Leaf) || !old.shape.matches(&new.shape) {
            return Ok(self.combine(op, &operands)?.into());
        }
        let mut leaves = Vec::new();
        for (&old, &new) in old.leaves.iter().zip(&new.leaves) {
            leaves.push(self.combine(op, &[(old.into(), *span), (new.into(), *new_span)])?);
        }
        Ok(Val { shape: old.shape.clone(), leaves })
    }

    /// The leaf `old`, with `new` at the place's indices.
    fn replace(&mut self, old: Value, place: &Place, new: Value, span: Span) -> Result<Value> {
        let Place { indices, name, .. } = place;
        if self.bodies > 0 || place.in_struct {
            for axis in 0..self.rank(new) {
                let places = || [format!("axis {axis} of `{name}`"), "that of the value assigned to it".into()];
                self.agree([Extent::Axis(old, indices.len() + axis), Extent::Axis(new, axis)], span, places)?;
            }
        }
        if indices.is_empty() {
            return Ok(new);
        }
        let sizes = self.constant_sizes(old, indices.len(), span)?;
        let is_region = match self.bodies {
            0 => !self.spells_as_released(),
            _ => self.is_long(scalar_count(&sizes), MOST_UNROLLED_SCALARS),
        };
        if is_region {
            let subscripts: Vec<Subscript> = indices.iter().map(|&index| Subscript::Index(index)).collect();
            let region = self.region(old, &subscripts, name);
            return Ok(self.store_region(&region, &[old], name, |checker, element| {
                Ok(checker.scalars_at(new, element.at, &[]))
            })?[0]);
        }
        let mut array = old;
        for (position, scalar) in positions(&sizes).zip(self.scalars_of(new, &sizes)) {
            let all = indices.iter().copied().chain(position.into_iter().map(|k| self.index_constant(k))).collect();
            let element = access(array, all, name);
            array = match self.bodies {
                0 => self.update_as_released(&element, scalar),
                _ => self.emit(Op::Update(element, scalar), self.class(old), self.rank(old)),
            };
            self.inherit_sizes(array, 0, old, array);
        }
        Ok(array)
    }

    /// Outside any body, release 0.1.0 replaced an element by a scatter if the array had one axis, and else by a map.
    fn update_as_released(&mut self, Access { array, indices, name, .. }: &Access, new: Value) -> Value {
        let extents: Vec<_> = (0..self.rank(*array)).map(|axis| Extent::Axis(*array, axis)).collect();
        let zero = self.index_constant(0);
        for (axis, &index) in indices.iter().enumerate() {
            let size = self.extent(extents[axis]);
            let bounds = [self.prim(Prim::Le, &[zero, index]), self.prim(Prim::Lt, &[index, size])];
            let ok = self.prim(Prim::And, &bounds);
            self.push(
                Op::Check { ok, failure: Failure::Bounds { array: Arc::clone(name), axis, index, size } },
                Vec::new(),
            );
        }
        if extents.len() == 1 {
            let sink = Sink::Scatter { bases: vec![*array], places: Places::Any };
            return self.generate(&[Extent::Fixed(1)], sink, |_, _| vec![indices[0], new]);
        }
        self.tabulate(&extents, |checker, at| {
            let old = checker.load(access(*array, at.into(), name));
            let mut chosen = new;
            for (&here, &wanted) in at.iter().zip(indices) {
                let is_hit = checker.prim(Prim::Eq, &[here, wanted]);
                chosen = checker.prim(Prim::Select, &[is_hit, chosen, old]);
            }
            chosen
        })
    }
}
