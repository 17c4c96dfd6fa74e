//! Constants, as items and as statements.
//!
//! A constant is a variable that reads only other constants. A function starts by declaring the items that it reads. A
//! scalar is folded where it can be, so that it may be a size in a type, and then each use of it is a literal.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::names::Search;
use super::types::Val;
use super::{Checker, Items, formulas};
use crate::front::diagnostic::{Result, fail};
use crate::front::limits::with_stack;
use crate::front::syntax::{Block, Constant, ElementType, ExprKind, Item, ItemKind, Name, Number, Size, Span, Type};
use crate::ir::{Formula, Op, Prim, Scalar, ScalarType, SizeOperator, Stmt, Value};

/// What the checker knows of a constant's value.
#[derive(Clone)]
pub enum Known {
    /// It takes its type at each use.
    Literal(Number),
    Scalar(Scalar),
    /// It is computed when the program runs.
    Computed,
}

impl Known {
    fn size(&self, name: &Name) -> Result<i64> {
        let integer = match self {
            Self::Literal(number) if !number.float => number.integer(),
            Self::Scalar(scalar) if scalar.scalar_type().is_integer() => Some(scalar.to_integer()),
            Self::Computed => fail!(name.span, "as a size, `{name}` must be an integer made of literals and built-ins"),
            _ => fail!(name.span, "a size must be an integer, and the constant `{name}` is not"),
        };
        match integer.and_then(|integer| i64::try_from(integer).ok()) {
            Some(size @ 0..) => Ok(size),
            _ => fail!(name.span, "the constant `{name}` is negative or does not fit in `i64`, so it is no size"),
        }
    }
}

impl<'p> Items<'p> {
    /// Checks a constant item by itself, on behalf of its use at `span`.
    pub fn constant(&mut self, constant: &'p Constant, span: Span) -> Result<Known> {
        let Constant { name, annotation, .. } = constant;
        if let Some(known) = self.known.get(&*name.text) {
            return Ok(known.clone());
        }
        if !self.active_constants.insert(&name.text) {
            fail!(span, "the constant `{name}` depends on itself");
        }
        super::emit::limit_depth(self.active_constants.len(), span)?;
        let checked: Result<Known> = with_stack(|| {
            let mut checker = Checker::named(self, name, annotation.as_ref(), false);
            let known = checker.compute_item(constant)?;
            checker.finish(Vec::new(), Vec::new()).map(|_| known)
        });
        self.active_constants.remove(&*name.text);
        let known = checked?;
        self.known.insert(&name.text, known.clone());
        Ok(known)
    }

    /// A type in an item's head, with numbers for the constants among its sizes. A parameter hides a constant.
    pub fn with_constants(&mut self, item: &Item, of: &Type) -> Result<Type> {
        let params = if let ItemKind::Struct = item.kind { &[][..] } else { &item.params };
        substitute(of, &mut |name| match self.constants.get(&name.text) {
            Some(constant) if params.iter().all(|param| param.name.text != name.text) => {
                self.constant(constant, name.span)?.size(name).map(Some)
            }
            _ => Ok(None),
        })
    }
}

type SizeOf<'a> = dyn FnMut(&Name) -> Result<Option<i64>> + 'a;

fn substitute(of: &Type, size_of: &mut SizeOf) -> Result<Type> {
    let element = match &of.element {
        ElementType::Tuple(members) => ElementType::Tuple(
            members.iter().map(|member| with_stack(|| substitute(member, size_of))).collect::<Result<_>>()?,
        ),
        single => single.clone(),
    };
    let sizes = of.sizes.iter().map(|size| substitute_size(size, of.span, size_of)).collect::<Result<_>>()?;
    Ok(Type { element, sizes, span: of.span })
}

fn substitute_size(size: &Size, span: Span, size_of: &mut SizeOf) -> Result<Size> {
    Ok(match size {
        Size::Named(name) => size_of(name)?.map_or_else(|| size.clone(), Size::Fixed),
        Size::Computed(formula) => {
            let left = substitute_size(&formula.left, span, size_of)?;
            let right = substitute_size(&formula.right, span, size_of)?;
            if formula.operator == SizeOperator::Div && formulas::constant(&right) == Some(0) {
                fail!(span, "the size `{size}` divides by zero");
            }
            Size::Computed(Arc::new(Formula { operator: formula.operator, left, right }))
        }
        Size::Fixed(_) | Size::Any => size.clone(),
    })
}

impl<'p> Checker<'_, 'p> {
    /// Declares the constant items that a function reads. Its parameters come after them.
    pub fn import_constants(&mut self, item: &Item, body: &Block) -> Result<()> {
        if self.items.constants.is_empty() {
            return Ok(());
        }
        let mut search = Search::of(&body.stmts);
        item.params.iter().for_each(|param| search.forget(&param.name.text));
        self.import(&search)
    }

    /// Declares the constant items that some code reads, unless their names are in scope.
    pub fn import(&mut self, code: &Search) -> Result<()> {
        for (name, span) in code.reads() {
            let Some(constant) = self.items.constants.get(name).filter(|_| self.scope.find(name).is_none()) else {
                continue;
            };
            match self.items.constant(constant, span)? {
                Known::Computed => _ = with_stack(|| self.compute_item(constant))?,
                known => self.declare_constant(&constant.name, known, Val::unit()),
            }
        }
        Ok(())
    }

    fn compute_item(&mut self, constant: &'p Constant) -> Result<Known> {
        self.annotated(constant.annotation.as_ref(), |checker| {
            checker.import(&Search::of_constant(constant))?;
            checker.located(constant.name.span, |checker| checker.define(constant))
        })
    }

    /// Checks a constant and declares it here.
    pub fn define(&mut self, constant: &Constant) -> Result<Known> {
        for (name, span) in Search::of_constant(constant).reads() {
            if self.scope.find(name).is_some_and(|variable| self.scope.variables[variable].constant.is_none()) {
                fail!(span, "a constant can read only constants, and `{name}` is not one; write `let` for `const`");
            }
        }
        let (known, value) = match self.untyped_literal(constant) {
            Some(number) => (Known::Literal(number), Val::unit()),
            None => {
                let (first, earlier) = (self.mark(), self.stmts.len());
                let value = self.initial_value(constant.of.as_ref(), &constant.value)?;
                let folded = self.fold(&value, first, earlier, constant.value.span)?;
                (folded.map_or(Known::Computed, Known::Scalar), value)
            }
        };
        self.declare_constant(&constant.name, known.clone(), value);
        Ok(known)
    }

    fn declare_constant(&mut self, name: &Name, known: Known, value: Val) {
        let variable = self.declare(name, value, false);
        self.scope.variables[variable].constant = Some(known);
    }

    fn known(&self, name: &str) -> Option<&Known> {
        self.scope.variables[self.scope.find(name)?].constant.as_ref()
    }

    fn untyped_literal(&self, constant: &Constant) -> Option<Number> {
        match &constant.value.kind {
            _ if constant.of.is_some() => None,
            ExprKind::Number(number) if number.suffix.is_none() => Some(number.clone()),
            ExprKind::Name(name) if let Some(Known::Literal(number)) = self.known(name) => Some(number.clone()),
            _ => None,
        }
    }

    /// The value of a variable or a constant.
    pub fn named_value(&mut self, name: &str, span: Span) -> Result<Val> {
        let variable = &self.scope.variables[self.variable(name, span)?];
        Ok(match variable.constant.clone() {
            Some(Known::Literal(number)) => self.number(&number, span).into(),
            Some(Known::Scalar(scalar)) => {
                let value = self.constant(scalar);
                if scalar.scalar_type().is_integer() {
                    self.facts[value.index()].forms.push((scalar.to_integer() as i64).into());
                }
                value.into()
            }
            Some(Known::Computed) | None => variable.value.clone(),
        })
    }

    /// A type in a statement, with numbers for the constants among its sizes.
    pub fn with_constants(&self, of: &Type) -> Result<Type> {
        substitute(of, &mut |name| self.known(&name.text).map(|known| known.size(name)).transpose())
    }

    /// A scalar's value, if the statements from `earlier` on, which made the values from `first` on, are arithmetic.
    fn fold(&mut self, value: &Val, first: Value, earlier: usize, span: Span) -> Result<Option<Scalar>> {
        let Some(scalar) = self.as_scalar(value) else { return Ok(None) };
        let mut values = self.settle_constants_since(first)?;
        let is_folded = self.fold_statements(&self.stmts[earlier..], &mut values, span)?;
        Ok(values.get(&scalar).copied().filter(|_| is_folded))
    }

    fn fold_statements(&self, stmts: &[Stmt], values: &mut FxHashMap<Value, Scalar>, span: Span) -> Result<bool> {
        let all = |values: &FxHashMap<Value, Scalar>, of: &[Value]| -> Option<Vec<Scalar>> {
            of.iter().map(|value| values.get(value).copied()).collect()
        };
        for Stmt { op, results, .. } in stmts {
            let scalars = match op {
                Op::Const(scalar) => Some(vec![*values.get(&results[0]).unwrap_or(scalar)]),
                Op::Dim { .. } => self.linear(results[0]).as_constant().map(|size| vec![size.into()]),
                Op::Prim(prim, args) if let Some(args) = all(values, args) => {
                    let divides = matches!(prim, Prim::Div | Prim::Rem) && args[1].scalar_type().is_integer();
                    if divides && args[1].bits() == 0 {
                        fail!(span, "this constant divides by zero");
                    }
                    Some(vec![prim.apply(&args)])
                }
                Op::If { condition, then, otherwise } if let Some(&truth) = values.get(condition) => {
                    let arm = if truth == Scalar::from_bits(ScalarType::Bool, 0) { otherwise } else { then };
                    with_stack(|| self.fold_statements(&arm.stmts, values, span))?
                        .then(|| all(values, &arm.results))
                        .flatten()
                }
                _ => None,
            };
            let Some(scalars) = scalars else { return Ok(false) };
            values.extend(results.iter().copied().zip(scalars));
        }
        Ok(true)
    }
}
