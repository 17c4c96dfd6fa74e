//! Checks an expression by its kind.

use super::Checker;
use super::types::Val;
use crate::front::diagnostic::{Result, fail};
use crate::front::limits::with_stack;
use crate::front::syntax::{Binary, Expr, ExprKind, ItemKind, Name, Span};
use crate::ir::{Prim, ScalarType, Value};

/// A checked expression, with its place for messages.
pub type Operand = (Val, Span);

impl Checker<'_, '_> {
    pub fn expr(&mut self, expr: &Expr) -> Result<Val> {
        self.check_limits(expr.span)?;
        let targets = std::mem::take(&mut self.targets);
        let value = with_stack(|| self.value_of(expr));
        self.targets = targets;
        value
    }

    pub fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        Ok((self.expr(expr)?, expr.span))
    }

    pub fn operands(&mut self, exprs: &[Expr]) -> Result<Vec<Operand>> {
        let (mut operands, mut leaves) = (Vec::new(), 0);
        for expr in exprs {
            let operand = self.operand(expr)?;
            leaves += operand.0.leaves.len();
            super::emit::limit_values(leaves, expr.span)?;
            operands.push(operand);
        }
        Ok(operands)
    }

    pub fn scalar(&mut self, expr: &Expr, of: ScalarType, what: &str) -> Result<Value> {
        let value = self.expr(expr)?;
        self.expect_scalar(&value, of, expr.span, what)
    }

    fn value_of(&mut self, expr: &Expr) -> Result<Val> {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Bool(value) => Ok(self.constant(*value).into()),
            ExprKind::Number(number) => Ok(self.number(number, span).into()),
            ExprKind::Name(name) => self.named_value(name, span),
            ExprKind::Negate(operand) => self.unary(Prim::Neg, "-", operand),
            ExprKind::Not(operand) => self.unary(Prim::Not, "!", operand),
            ExprKind::Binary(op @ (Binary::And | Binary::Or), left, right) => self.short_circuit(*op, left, right),
            ExprKind::Binary(op, left, right) => {
                let operands = [self.operand(left)?, self.operand(right)?];
                self.binary(*op, &operands, span).map(Val::from)
            }
            ExprKind::Convert(to, operand) => {
                let operand = self.operand(operand)?;
                self.convert(*to, &operand).map(Val::from)
            }
            ExprKind::Call(name, args) => self.call(name, args, span),
            ExprKind::Tuple(members) => {
                Val::tuple(self.operands(members)?.into_iter().map(|member| member.0).collect(), span)
            }
            ExprKind::Array(elements) => self.array_literal(elements, span),
            ExprKind::Member(..) | ExprKind::Index(..) => {
                let place = self.place(expr)?;
                self.located(span, |checker| checker.read(&place))
            }
            ExprKind::Slice(_) => unreachable!("the parser puts a slice only among subscripts"),
            ExprKind::If(condition, then, otherwise) => self.if_value(condition, then, otherwise.as_ref()),
            ExprKind::Block(block) => self.block_value(block),
            ExprKind::Parallel(parallel) => self.located(span, |checker| checker.parallel(parallel, span)),
        }
    }

    fn unary(&mut self, prim: Prim, symbol: &str, operand: &Expr) -> Result<Val> {
        let operands = [self.operand(operand)?];
        self.apply(prim, symbol, &operands).map(Val::from)
    }

    fn call(&mut self, name: &Name, args: &[Expr], span: Span) -> Result<Val> {
        let item = self.items.by_name.get(&name.text);
        if item.is_none() && &*name.text == "sample" {
            return self.sample(args, span).map(Val::from);
        }
        if let Some(helper) = item.filter(|item| !matches!(item.kind, ItemKind::Struct)) {
            // Calls are counted as they are written, so this one comes before those in its arguments.
            let label = self.labels.call(&name.text);
            let args = self.operands(args)?;
            return self.located(span, |checker| checker.call_helper(helper, &args, span, label));
        }
        let args = self.operands(args)?;
        match item {
            None if let Some(value) = self.array_built_in(&name.text, &args, span) => value,
            None if &*name.text == "philox" => self.philox(&args, span),
            None => self.built_in(name, &args, span).map(Val::from),
            Some(_) => self.construct(name, &args, span),
        }
    }
}

pub fn expect_count(name: &str, wanted: usize, given: usize, span: Span) -> Result<()> {
    if wanted != given {
        fail!(span, "`{name}` takes {wanted} argument{}, but is given {given}", if wanted == 1 { "" } else { "s" });
    }
    Ok(())
}
