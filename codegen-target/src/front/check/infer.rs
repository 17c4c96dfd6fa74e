//! The types of literals. Values that must have one type share a class, which context narrows to a scalar type.

use rustc_hash::FxHashMap;

use super::Checker;
use super::advice::Defaulted;
use super::types::{Declared, Shape, Val};
use crate::front::diagnostic::{Problem, Result};
use crate::front::syntax::{Number, Span};
use crate::ir::{Block, Op, Origin, Prim, Scalar, ScalarType, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class(u32);

/// The first classes are the scalar types themselves.
impl From<ScalarType> for Class {
    fn from(scalar: ScalarType) -> Self {
        Self(scalar as u32)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Known(ScalarType),
    Integer,
    Float,
}

impl Kind {
    /// The type that it has if no more context comes.
    pub fn or_default(self) -> ScalarType {
        match self {
            Self::Known(scalar) => scalar,
            Self::Integer => ScalarType::I64,
            Self::Float => ScalarType::F32,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Known(scalar) => scalar.name(),
            Self::Integer => "{integer}",
            Self::Float => "{float}",
        }
    }
}

/// What waits for a value's type.
pub enum Pending {
    Literal(Number),
    Neutral(Prim),
    /// A constant of the checker's own.
    Constant(f64),
    /// The value is computed with, so it cannot be `f16` or `bf16`.
    Arithmetic,
}

pub struct Inference {
    /// A union-find forest. A root is its own parent, and its kind counts.
    classes: Vec<(Class, Kind)>,
    pending: Vec<(Value, Pending, Span, Option<Origin>)>,
    /// For messages, by the class that a value was made with, which need not be a root.
    defaulted: FxHashMap<Class, Defaulted>,
}

impl Default for Inference {
    fn default() -> Self {
        Self {
            classes: ScalarType::ALL.map(|of| (of.into(), Kind::Known(of))).into(),
            pending: Vec::new(),
            defaulted: FxHashMap::default(),
        }
    }
}

impl Inference {
    fn root(&mut self, mut class: Class) -> (Class, Kind) {
        loop {
            let (parent, kind) = self.classes[class.0 as usize];
            if parent == class {
                return (class, kind);
            }
            let grandparent = self.classes[parent.0 as usize].0;
            self.classes[class.0 as usize].0 = grandparent;
            class = grandparent;
        }
    }

    pub fn kind(&mut self, class: Class) -> Kind {
        self.root(class).1
    }

    pub fn defaulted(&self, class: Class) -> Option<&Defaulted> {
        self.defaulted.get(&class)
    }

    /// A literal joins in the default of a variable that it meets. Any other value shows that the type was meant.
    fn share_default(&mut self, own: Class, other: Class, other_kind: Kind) {
        let Some(variable) = self.defaulted.get(&own).filter(|_| !self.defaulted.contains_key(&other)) else { return };
        match other_kind {
            Kind::Known(_) => self.defaulted.remove(&own),
            Kind::Integer | Kind::Float => self.defaulted.insert(other, variable.clone()),
        };
    }

    fn unify(&mut self, first: Class, second: Class) -> bool {
        let (a, b) = (self.root(first), self.root(second));
        // Known types have the lowest numbers, so they stay roots.
        let (root, child) = if a.0.0 < b.0.0 { (a, b) } else { (b, a) };
        let agree = match child.1 {
            Kind::Known(_) => root.0 == child.0,
            Kind::Integer => root.1.or_default().is_integer(),
            Kind::Float => root.1.or_default().is_float(),
        };
        if agree {
            self.classes[child.0.0 as usize].0 = root.0;
            self.share_default(first, second, b.1);
            self.share_default(second, first, a.1);
        }
        agree
    }
}

pub fn only_for_storage(of: ScalarType) -> String {
    format!("`{of}` is only for storage; convert it with `f32(x)` to compute")
}

impl Checker<'_, '_> {
    pub fn class(&self, value: Value) -> Class {
        self.facts[value.index()].class
    }

    pub fn kind(&mut self, value: Value) -> Kind {
        self.inference.kind(self.class(value))
    }

    pub fn unify(&mut self, value: Value, class: impl Into<Class>) -> bool {
        self.inference.unify(self.class(value), class.into())
    }

    /// Gives a value its default type, unless it has one.
    pub fn settle(&mut self, value: Value) -> ScalarType {
        let kind = self.kind(value);
        if !matches!(kind, Kind::Known(_)) {
            self.unify(value, kind.or_default());
        }
        kind.or_default()
    }

    /// The same for a leaf of a new variable, which is remembered if it gets the default.
    pub fn settle_variable(&mut self, leaf: Value, variable: impl FnOnce() -> Defaulted) {
        if !matches!(self.kind(leaf), Kind::Known(_)) {
            self.settle(leaf);
            self.inference.defaulted.insert(self.class(leaf), variable());
        }
    }

    pub fn defer(&mut self, value: Value, pending: Pending, span: Span) {
        self.inference.pending.push((value, pending, span, self.annotation.clone()));
    }

    /// A constant whose bits are filled in when the function is settled.
    pub fn deferred_constant(&mut self, class: Class, pending: Pending, span: Span) -> Value {
        let value = self.emit(Op::Const(false.into()), class, 0);
        self.defer(value, pending, span);
        value
    }

    pub fn number(&mut self, number: &Number, span: Span) -> Value {
        let class = number.suffix.map(Class::from).unwrap_or_else(|| {
            let class = Class(self.inference.classes.len() as u32);
            self.inference.classes.push((class, if number.float { Kind::Float } else { Kind::Integer }));
            class
        });
        let value = self.deferred_constant(class, Pending::Literal(number.clone()), span);
        if !number.float {
            self.facts[value.index()].forms.extend(number.integer().map(|integer| (integer as i64).into()));
        }
        value
    }

    pub fn describe(&mut self, value: &Val) -> String {
        let leaves = self.leaf_types(value);
        self.describe_as(&value.shape, &leaves)
    }

    fn describe_as(&mut self, shape: &Shape, leaves: &[(Class, usize)]) -> String {
        let named: Vec<_> = leaves.iter().map(|&(class, rank)| (self.inference.root(class).1.name(), rank)).collect();
        shape.describe(&named)
    }

    fn leaf_types(&self, value: &Val) -> Vec<(Class, usize)> {
        value.leaves.iter().map(|&leaf| (self.class(leaf), self.rank(leaf))).collect()
    }

    pub fn expect_like(&mut self, found: &Val, model: &Val, span: Span, what: &dyn std::fmt::Display) -> Result<()> {
        self.expect(found, &model.shape, &self.leaf_types(model), span, what)
    }

    pub fn expect_declared(
        &mut self,
        found: &Val,
        of: &Declared,
        span: Span,
        what: &dyn std::fmt::Display,
    ) -> Result<()> {
        let leaves: Vec<_> = of.leaves.iter().map(|leaf| (leaf.scalar.into(), leaf.sizes.len())).collect();
        self.expect(found, &of.shape, &leaves, span, what)
    }

    pub fn expect_scalar(&mut self, found: &Val, of: ScalarType, span: Span, what: &str) -> Result<Value> {
        self.expect(found, &Shape::Leaf, &[(of.into(), 0)], span, &what).map(|()| found.leaves[0])
    }

    pub fn expect(
        &mut self,
        found: &Val,
        shape: &Shape,
        leaves: &[(Class, usize)],
        span: Span,
        what: &dyn std::fmt::Display,
    ) -> Result<()> {
        let mut pairs = found.leaves.iter().zip(leaves);
        if shape.matches(&found.shape) && pairs.all(|(&leaf, of)| self.rank(leaf) == of.1 && self.unify(leaf, of.0)) {
            return Ok(());
        }
        let (wanted_type, found_type) = (self.describe_as(shape, leaves), self.describe(found));
        let mut problem =
            Problem::new(span, format!("{what} must have type `{wanted_type}`, but has type `{found_type}`"));
        if let (Shape::Leaf, &[(wanted, 0)], Some(scalar)) = (shape, leaves, self.as_scalar(found)) {
            return Err(self.advise_on_scalars(problem, wanted, self.class(scalar)));
        }
        if found.leaves.is_empty() {
            problem.message += "; a block's value is its last expression, with no `;` after it";
        }
        Err(problem)
    }

    /// Writes the final types and constants into the function.
    pub fn settle_function(&mut self) -> Result<()> {
        for index in 0..self.facts.len() {
            self.function.types[index].scalar = self.settle(Value(index as u32));
        }
        let constants = self.settle_constants_since(Value(0))?;
        fill_constants(&mut self.function.body, &constants);
        Ok(())
    }

    /// Settles the types of the latest literals, those made since `first`, and gives their values.
    pub fn settle_constants_since(&mut self, first: Value) -> Result<FxHashMap<Value, Scalar>> {
        let earlier = self.inference.pending.iter().rposition(|waiting| waiting.0 < first).map_or(0, |last| last + 1);
        let mut constants = FxHashMap::default();
        for position in earlier..self.inference.pending.len() {
            let of = self.settle(self.inference.pending[position].0);
            let (value, pending, span, annotation) = &self.inference.pending[position];
            let refuse = |message| Problem::new(*span, message).within(annotation.as_ref());
            let constant = match pending {
                Pending::Literal(number) => literal(number, of).map_err(refuse)?,
                Pending::Neutral(prim) => neutral(*prim, of),
                Pending::Constant(value) => Scalar::from_float(of, *value),
                Pending::Arithmetic if of.is_only_for_storage() => return Err(refuse(only_for_storage(of))),
                Pending::Arithmetic => continue,
            };
            constants.insert(*value, constant);
        }
        Ok(constants)
    }
}

fn fill_constants(block: &mut Block, constants: &FxHashMap<Value, Scalar>) {
    for stmt in &mut block.stmts {
        match &mut stmt.op {
            Op::Const(scalar) => *scalar = constants.get(&stmt.results[0]).copied().unwrap_or(*scalar),
            op => op.blocks_mut().for_each(|inner| fill_constants(inner, constants)),
        }
    }
}

fn literal(number: &Number, of: ScalarType) -> Result<Scalar, String> {
    if of.is_integer() {
        let (least, greatest) = of.limits();
        let fitting = number.integer().filter(|value| (least..=greatest).contains(value));
        let refusal = || format!("`{number}` does not fit in `{of}`, which holds {least} to {greatest}");
        return fitting.map(|value| Scalar::from_integer(of, value)).ok_or_else(refusal);
    }
    let digits = number.digits.replace('_', "");
    // An `f32` is parsed as one, so that it is rounded once.
    let magnitude = match of {
        ScalarType::F32 => digits.parse::<f32>().map(Scalar::from),
        _ => digits.parse().map(|value| Scalar::from_float(of, value)),
    };
    match magnitude {
        Ok(value) if !value.to_float().is_infinite() || digits == "inf" => {
            Ok(Scalar::from_bits(of, value.bits() | u64::from(number.negative) << (8 * of.bytes() - 1)))
        }
        _ => Err(format!("`{number}` does not fit in `{of}`; write `inf` for infinity")),
    }
}

fn neutral(prim: Prim, of: ScalarType) -> Scalar {
    match prim {
        Prim::Mul => Scalar::from_integer(of, 1),
        Prim::And => Scalar::from_integer(of, -1),
        // For an integer type these saturate to its limits.
        Prim::Min => Scalar::from_float(of, f64::INFINITY),
        Prim::Max => Scalar::from_float(of, f64::NEG_INFINITY),
        _ => Scalar::from_integer(of, 0),
    }
}
