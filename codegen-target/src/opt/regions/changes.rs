//! Finds the indices at which a map's body may give something other than the old element, or may fail.
//!
//! They are described by a [`Union`] of sets of affine constraints, which may hold more indices than those, but never
//! fewer. So a condition that is not understood adds no constraint.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::integers::{Form, Integers};
use crate::ir::{Block, Function, Op, Parallel, Prim, Scalar, ScalarType, Stmt, Value};

/// A union of more sets becomes their hull. The faces of a cube are six.
const MAX_MEMBERS: usize = 8;
/// How many values are looked at for one question, since a condition may share its parts many times over.
const MAX_STEPS: u32 = 400;

/// The indices at which each of some forms is at least zero. No two of them differ only in their constants.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Constraints(pub Vec<Form>);

impl Constraints {
    /// Whether one of them is as strong as `form >= 0`.
    pub fn imply(&self, form: &Form) -> bool {
        self.0.iter().any(|own| own.terms == form.terms && own.constant <= form.constant)
    }

    pub fn add(&mut self, form: Form) {
        if !self.imply(&form) && form.as_constant().is_none_or(|constant| constant < 0) {
            self.0.retain(|own| own.terms != form.terms);
            self.0.push(form);
        }
    }

    fn exclude(&self, form: &Form) -> bool {
        form.as_constant().is_some_and(|constant| constant < 0) || self.imply(&form.times(-1).offset(-1))
    }

    /// The constraints that every index of a map meets.
    pub fn of_ranges(integers: &Integers<'_>) -> Self {
        let mut ranges = Self::default();
        for (&index, &size) in integers.indices.iter().zip(&integers.sizes) {
            ranges.add(Form::atom(index));
            ranges.add(integers.form(size).minus(&Form::atom(index)).offset(-1));
        }
        ranges
    }

    fn are_within(&self, other: &Self) -> bool {
        other.0.iter().all(|form| self.imply(form))
    }
}

/// The indices that meet any of some sets of constraints.
#[derive(Clone)]
pub(super) struct Union(Vec<Constraints>);

impl From<Constraints> for Union {
    fn from(constraints: Constraints) -> Self {
        Self(vec![constraints])
    }
}

impl Union {
    pub fn nowhere() -> Self {
        Self(Vec::new())
    }

    fn everywhere() -> Self {
        Constraints::default().into()
    }

    pub fn is_everywhere(&self) -> bool {
        self.0.iter().any(|member| member.0.is_empty())
    }

    pub fn members(&self) -> &[Constraints] {
        &self.0
    }

    pub fn or(mut self, other: Self) -> Self {
        for member in other.0 {
            if !self.0.iter().any(|own| member.are_within(own)) {
                self.0.retain(|own| !own.are_within(&member));
                self.0.push(member);
            }
        }
        match self.hull() {
            Some(hull) if self.0.len() > MAX_MEMBERS => hull.into(),
            _ => self,
        }
    }

    fn and(&self, other: &Self) -> Self {
        let mut both = Self::nowhere();
        for own in &self.0 {
            for member in other.0.iter().filter(|member| !member.0.iter().any(|form| own.exclude(form))) {
                let mut joined = own.clone();
                for form in &member.0 {
                    joined.add(form.clone());
                }
                both = both.or(joined.into());
            }
        }
        both
    }

    /// The constraints that all its members meet, if it has any members.
    pub fn hull(&self) -> Option<Constraints> {
        let mut hull = Constraints::default();
        for form in self.0.iter().flat_map(|member| &member.0) {
            if self.0.iter().all(|member| member.imply(form)) {
                hull.add(form.clone());
            }
        }
        (!self.0.is_empty()).then_some(hull)
    }
}

/// What a value is expected to be wherever nothing changes.
#[derive(Clone, Copy)]
enum Expected {
    /// The element of this array at the map's own indices.
    Element(Value),
    Constant(Scalar),
}

pub(super) struct Changes<'a> {
    integers: &'a Integers<'a>,
    function: &'a Function,
    ranges: Constraints,
    /// The statement of the body that gives each value.
    definitions: FxHashMap<Value, &'a Stmt>,
    steps_left: Cell<u32>,
}

impl<'a> Changes<'a> {
    pub fn new(integers: &'a Integers<'a>, function: &'a Function, map: &'a Parallel) -> Self {
        let mut definitions = FxHashMap::default();
        map.body.walk(&mut |stmt| definitions.extend(stmt.results.iter().map(|&result| (result, stmt))));
        Self { integers, function, ranges: Constraints::of_ranges(integers), definitions, steps_left: Cell::new(0) }
    }

    /// Where one of the body's results may differ from the element of `base`.
    pub fn of_result(&self, value: Value, base: Value) -> Union {
        self.steps_left.set(MAX_STEPS);
        self.differences(value, Expected::Element(base))
    }

    /// Where a block of the body may fail.
    pub fn failures(&self, block: &Block) -> Union {
        let may_fail = |op: &Op| self.integers.constants().may_fail(op, self.function);
        let mut failures = Union::nowhere();
        for stmt in &block.stmts {
            if let Op::If { condition, then, otherwise } = &stmt.op {
                let sides = [then, otherwise].map(|side| self.failures(side));
                self.steps_left.set(MAX_STEPS);
                failures = failures.or(self.by_cases(*condition, sides));
            } else if may_fail(&stmt.op) || stmt.op.blocks().any(|inner| inner.any(&may_fail)) {
                return Union::everywhere();
            }
        }
        failures
    }

    /// The definition of a value in the body, while there are steps left.
    fn follow(&self, value: Value) -> Option<&'a Stmt> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        self.definitions.get(&value).copied()
    }

    fn by_cases(&self, condition: Value, sides: [Union; 2]) -> Union {
        let mut union = Union::nowhere();
        if sides.iter().all(Union::is_everywhere) {
            return Union::everywhere();
        }
        for (truth, side) in [true, false].into_iter().zip(sides) {
            if !side.members().is_empty() {
                union = union.or(self.differences(condition, Expected::Constant((!truth).into())).and(&side));
            }
        }
        union
    }

    /// Where a value may not be as expected. For a condition, that is where it may have the other truth.
    fn differences(&self, value: Value, expected: Expected) -> Union {
        if matches!(expected, Expected::Constant(constant) if self.integers.constants().get(value) == Some(constant)) {
            return Union::nowhere();
        }
        let Some(stmt) = self.follow(value) else { return Union::everywhere() };
        let by_cases =
            |condition, sides: [Value; 2]| self.by_cases(condition, sides.map(|side| self.differences(side, expected)));
        match (&stmt.op, expected) {
            (Op::Load(access), Expected::Element(base))
                if access.array == base && access.indices == self.integers.indices =>
            {
                Union::nowhere()
            }
            (Op::If { condition, then, otherwise }, _) => {
                let position = stmt.results.iter().position(|&result| result == value).expect("it gives the value");
                by_cases(*condition, [then.results[position], otherwise.results[position]])
            }
            (Op::Prim(Prim::Select, args), _) => by_cases(args[0], [args[1], args[2]]),
            (Op::Prim(prim, args), Expected::Constant(constant)) if constant.scalar_type() == ScalarType::Bool => {
                self.where_condition_is(*prim, args, constant.bits() == 0)
            }
            (Op::Prim(prim, args), _) => self.differences_of_operands(*prim, args, expected),
            _ => Union::everywhere(),
        }
    }

    /// An operation gives its first operand where the second is its identity, as in `a[i] - if i == k { v } else { 0 }`.
    fn differences_of_operands(&self, prim: Prim, args: &[Value], expected: Expected) -> Union {
        let Some(identity) = prim.right_identity(self.function.type_of(args[0]).scalar) else {
            return Union::everywhere();
        };
        let in_order = |kept, other| match self.differences(other, Expected::Constant(identity)) {
            union if union.is_everywhere() => union,
            union => union.or(self.differences(kept, expected)),
        };
        match in_order(args[0], args[1]) {
            union if union.is_everywhere() && prim.commutes() => in_order(args[1], args[0]),
            union => union,
        }
    }

    fn where_condition_is(&self, prim: Prim, args: &[Value], truth: bool) -> Union {
        let part = |value, truth: bool| self.differences(value, Expected::Constant((!truth).into()));
        match (prim, truth) {
            (Prim::Not, _) => part(args[0], !truth),
            (Prim::And, true) | (Prim::Or, false) => part(args[0], truth).and(&part(args[1], truth)),
            (Prim::And | Prim::Or, _) => part(args[0], truth).or(part(args[1], truth)),
            _ if self.function.type_of(args[0]).scalar != ScalarType::I64 => Union::everywhere(),
            (Prim::Lt | Prim::Le | Prim::Eq | Prim::Ne, _) => {
                self.where_comparison_is(prim, self.integers.form(args[1]).minus(&self.integers.form(args[0])), truth)
            }
            _ => Union::everywhere(),
        }
    }

    /// `excess` is the right operand less the left.
    fn where_comparison_is(&self, prim: Prim, excess: Form, truth: bool) -> Union {
        let at_least = |gap: i128| self.where_natural(excess.clone().offset(-gap));
        let at_most = |gap: i128| self.where_natural(excess.times(-1).offset(gap));
        match (prim, truth) {
            (Prim::Lt, true) => at_least(1),
            (Prim::Le, true) => at_least(0),
            (Prim::Lt, false) => at_most(0),
            (Prim::Le, false) => at_most(-1),
            (Prim::Eq, true) | (Prim::Ne, false) => at_least(0).and(&at_most(0)),
            // To leave out a line is worth no second region, so only a line at an edge is left out.
            _ => match at_least(1).or(at_most(-1)) {
                sides if sides.members().len() > 1 => Union::everywhere(),
                side => side,
            },
        }
    }

    /// Where `form >= 0` may hold.
    fn where_natural(&self, form: Form) -> Union {
        let integers = self.integers;
        let is_known = |atom: Value| integers.is_invariant(atom) || integers.indices.contains(&atom);
        let Some(&(atom, coefficient)) = form.terms.iter().find(|(atom, _)| !is_known(*atom)) else {
            if self.ranges.exclude(&form) {
                return Union::nowhere();
            }
            let mut constraints = Constraints::default();
            constraints.add(form);
            return constraints.into();
        };
        let (is_greater, operands) = match self.follow(atom).and(integers.operation(atom)) {
            Some((prim @ (Prim::Min | Prim::Max), &[a, b])) => (prim == Prim::Max, [a, b].map(|it| integers.form(it))),
            Some((Prim::Abs, &[a])) if integers.fits(&integers.form(a).times(-1)) => {
                (true, [1, -1].map(|sign| integers.form(a).times(sign)))
            }
            _ => return Union::everywhere(),
        };
        let [first, second] = operands.map(|operand| self.where_natural(form.clone().substitute(atom, &operand)));
        if is_greater == (coefficient > 0) { first.or(second) } else { first.and(&second) }
    }
}
