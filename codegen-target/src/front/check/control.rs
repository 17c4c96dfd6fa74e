//! Statements, branches and loops. Variables assigned in them become results and state.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Checker;
use super::jumps::{Ending, Rest};
use super::names::Search;
use super::sizes::{Extent, Variation};
use super::types::Val;
use crate::front::diagnostic::{Result, fail};
use crate::front::limits::with_stack;
use crate::front::syntax::{Binary, Block, Expr, ExprKind, Range, Span, Stmt, StmtKind, Type};
use crate::ir::{Failure, Op, Origin, Prim, ScalarType, Value};

impl Checker<'_, '_> {
    pub fn block_value(&mut self, block: &Block) -> Result<Val> {
        let checkpoint = self.scope.checkpoint();
        let value = match block.stmts.split_last().and_then(|(last, rest)| Some((last, last.open_expr()?, rest))) {
            Some((last, value, rest)) => {
                self.statements(Rest { stmts: rest, ending: Ending::Unused })?;
                self.at_statement(last, |checker| checker.expr(value))?
            }
            None => self.block_effect(block, Ending::Unused)?,
        };
        self.scope.leave(checkpoint);
        Ok(value)
    }

    pub fn at_statement<T>(&mut self, stmt: &Stmt, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_label = self.labels.enter_statement();
        let checked = self.annotated(stmt.annotation.as_ref(), |checker| {
            checker.check_limits(stmt.span).and_then(|()| checker.located(stmt.span, check))
        });
        self.labels.current = outer_label;
        checked
    }

    /// Checks what an `@"…"` stands before, if one does.
    pub fn annotated<T>(
        &mut self,
        annotation: Option<&Origin>,
        check: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.annotation.clone();
        self.annotation = annotation.or(outer.as_ref()).cloned();
        let checked = with_stack(|| check(self));
        self.annotation = outer;
        checked.map_err(|problem| problem.within(annotation))
    }

    /// The value of a declaration, held to its type if it has one.
    pub fn initial_value(&mut self, of: Option<&Type>, expr: &Expr) -> Result<Val> {
        let mut value = self.expr(expr)?;
        if let Some(of) = of {
            let declared = self.items.declared(&self.with_constants(of)?)?;
            let names = self.size_names(&declared)?;
            self.conform(&value, &declared, &names, expr.span, "the variable's value")?;
            for (leaf, of) in value.leaves.iter_mut().zip(&declared.leaves) {
                *leaf = self.with_fixed_sizes(*leaf, &of.sizes);
            }
        }
        Ok(value)
    }

    pub fn statement(&mut self, stmt: &Stmt, ending: Ending) -> Result<()> {
        match &stmt.kind {
            StmtKind::Let { mutable, pattern, of, value } => {
                let value = self.initial_value(of.as_ref(), value)?;
                self.declare_pattern(pattern, value, *mutable)
            }
            StmtKind::Const(constant) => self.define(constant).map(drop),
            StmtKind::Assign { place, op, value } => self.assign(place, *op, value),
            StmtKind::For(range, body) => self.repeat(Some(range), None, body),
            StmtKind::While(condition, body) => self.repeat(None, Some(condition), body),
            StmtKind::Break => self.break_(None, stmt.span),
            StmtKind::Continue => self.continue_(stmt.span),
            StmtKind::Return(value) => self.return_(value.as_ref(), stmt.span),
            StmtKind::Assert(condition, message) => {
                let ok = self.scalar(condition, ScalarType::Bool, "an assertion")?;
                self.push(Op::Check { ok, failure: Failure::Assertion(Arc::clone(message)) }, Vec::new());
                Ok(())
            }
            StmtKind::Expr { value, .. } => self.effect(value, ending),
        }
    }

    pub fn block_effect(&mut self, block: &Block, ending: Ending) -> Result<Val> {
        let checkpoint = self.scope.checkpoint();
        let ending = if let Ending::Returned(_) = ending { Ending::Returned(block.end) } else { ending };
        self.statements(Rest { stmts: &block.stmts, ending })?;
        self.scope.leave(checkpoint);
        Ok(Val::unit())
    }

    /// Checks an expression that stands as a statement, and so may hold a jump.
    pub fn effect(&mut self, expr: &Expr, ending: Ending) -> Result<()> {
        match &expr.kind {
            ExprKind::Block(block) => self.block_effect(block, ending).map(drop),
            ExprKind::If(condition, then, otherwise) => {
                let condition = self.condition(condition)?;
                if let ([Stmt { kind: StmtKind::Break, span, .. }], None) = (&then.stmts[..], otherwise) {
                    return self.break_(Some(condition), *span);
                }
                let otherwise = |checker: &mut Self| {
                    match otherwise {
                        Some(expr) => with_stack(|| checker.effect(expr, ending))?,
                        None => checker.end_without_value(ending)?,
                    }
                    Ok(Val::unit())
                };
                self.branch(condition, |checker| checker.block_effect(then, ending), otherwise, expr.span).map(drop)
            }
            _ if let Ending::Returned(_) = ending => self.return_(Some(expr), expr.span),
            _ => {
                let value = self.expr(expr)?;
                if matches!(ending, Ending::Unused) && !value.leaves.is_empty() {
                    let found = self.describe(&value);
                    fail!(
                        expr.span,
                        "this `{found}` goes nowhere; drop it with `;`, or bracket an `if` or block that starts an expression"
                    );
                }
                Ok(())
            }
        }
    }

    pub fn condition(&mut self, condition: &Expr) -> Result<Value> {
        self.scalar(condition, ScalarType::Bool, "a condition")
    }

    pub fn if_value(&mut self, condition: &Expr, then: &Block, otherwise: Option<&Expr>) -> Result<Val> {
        let condition = self.condition(condition)?;
        let Some(otherwise) = otherwise else {
            let then = |checker: &mut Self| match checker.block_value(then)? {
                value if value.leaves.is_empty() => Ok(Val::unit()),
                _ => fail!(then.value_span(), "an `if` that gives a value needs an `else`"),
            };
            return self.branch(condition, then, |_| Ok(Val::unit()), Span::default());
        };
        let span = if let ExprKind::Block(block) = &otherwise.kind { block.value_span() } else { otherwise.span };
        self.branch(condition, |checker| checker.block_value(then), |checker| checker.expr(otherwise), span)
    }

    pub fn short_circuit(&mut self, op: Binary, left: &Expr, right: &Expr) -> Result<Val> {
        let (left, span) = (self.condition(left)?, right.span);
        let right = |checker: &mut Self| checker.condition(right).map(Val::from);
        let decided = |checker: &mut Self| Ok(checker.constant(op == Binary::Or).into());
        if op == Binary::And {
            self.branch(left, right, decided, span)
        } else {
            self.branch(left, decided, right, span)
        }
    }

    /// An `if` whose results are the value of its arms and what they assign. `span` is the second arm's value.
    pub fn branch(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<Val>,
        otherwise: impl FnOnce(&mut Self) -> Result<Val>,
        span: Span,
    ) -> Result<Val> {
        let (first, checkpoint, outer) = (self.mark(), self.scope.checkpoint(), self.open());
        let (mut value, then_assigned) = (then(self)?, self.scope.rewind(checkpoint));
        let then = self.close(outer, Vec::new(), Vec::new());
        let outer = self.open();
        let (other, else_assigned) = (otherwise(self)?, self.scope.rewind(checkpoint));
        let mut blocks = [then, self.close(outer, Vec::new(), Vec::new())];
        self.expect_like(&other, &value, span, &"like the first, this branch")?;
        self.agree_across_arms([&value, &other], first, span)?;
        self.prepare_result([&then_assigned, &else_assigned], first, span)?;

        let mut results = Vec::new();
        let mut merge = |checker: &mut Self, arms: [Value; 2], sized_like: Value| {
            if arms[0] == arms[1] {
                return arms[0];
            }
            let result = checker.fresh_like(arms[0]);
            let sizes = |arm| {
                (0..checker.rank(arm)).map(move |axis| Extent::Axis(arm, axis)).map(|extent| checker.form(extent))
            };
            if checker.bodies > 0 || sizes(arms[0]).eq(sizes(arms[1])) {
                checker.inherit_sizes(result, 0, sized_like, first);
            }
            for source in [condition, arms[0], arms[1]] {
                let variation = checker.variation(source);
                checker.facts[result.index()].variation |= variation;
            }
            blocks.iter_mut().zip(arms).for_each(|(block, arm)| block.results.push(arm));
            results.push(result);
            result
        };
        value.leaves.iter_mut().zip(other.leaves).for_each(|(leaf, other)| *leaf = merge(self, [*leaf, other], *leaf));
        self.assume_field_sizes(&value);
        for &variable in then_assigned.keys().chain(else_assigned.keys()).collect::<BTreeSet<_>>() {
            let mut merged = self.scope.variables[variable].value.clone();
            for (k, leaf) in merged.leaves.iter_mut().enumerate() {
                let arms =
                    [&then_assigned, &else_assigned].map(|new| new.get(&variable).map_or(*leaf, |new| new.leaves[k]));
                *leaf = merge(self, arms, if self.bodies > 0 { *leaf } else { arms[0] });
            }
            self.assume_field_sizes(&merged);
            self.scope.assign(variable, merged);
        }
        let [then, otherwise] = blocks;
        self.push(Op::If { condition, then, otherwise }, results);
        Ok(value)
    }

    /// In a parallel body, makes the arrays of two arms agree in size before either runs.
    pub fn agree_across_arms(&mut self, [then, otherwise]: [&Val; 2], first: Value, span: Span) -> Result<()> {
        if self.bodies == 0 {
            return Ok(());
        }
        then.leaves.iter().zip(&otherwise.leaves).try_for_each(|(&a, &b)| self.agree_across([a, b], first, span))
    }

    fn agree_across(&mut self, arms: [Value; 2], first: Value, span: Span) -> Result<()> {
        for axis in 0..self.rank(arms[0]) {
            let forms = arms.map(|arm| self.form(Extent::Axis(arm, axis)));
            if forms[0] == forms[1] {
                continue;
            }
            if !forms.iter().all(|form| form.predates(first)) {
                fail!(
                    span,
                    "in a parallel body both branches must give arrays of one size; compute that size before the `if`"
                );
            }
            let sizes = forms.map(|form| match form.as_constant() {
                Some(size) => Extent::Fixed(size),
                None => {
                    let ends = [self.index_constant(0), self.compute(&form)];
                    Extent::Scalar(self.prim(Prim::Span, &ends))
                }
            });
            self.agree(sizes, span, || [format!("axis {axis} of the first branch"), "that of the second".into()])?;
        }
        Ok(())
    }

    pub fn state(&self, variables: &[usize]) -> Vec<Value> {
        variables.iter().flat_map(|&variable| &self.scope.variables[variable].value.leaves).copied().collect()
    }

    /// Gives the variables new values, for one turn of a loop or for after it.
    pub fn renew(&mut self, variables: &[usize]) -> Vec<Value> {
        for &variable in variables {
            let mut value = self.scope.variables[variable].value.clone();
            for leaf in &mut value.leaves {
                let old = std::mem::replace(leaf, self.fresh_like(*leaf));
                // After `var u = start`, the old value is called `start`.
                self.function.names.insert(*leaf, Arc::clone(&self.scope.variables[variable].name.text));
                if self.bodies > 0 {
                    self.facts[leaf.index()].variation = Variation::ELEMENT;
                    self.inherit_sizes(*leaf, 0, old, *leaf);
                }
            }
            self.assume_field_sizes(&value);
            self.scope.assign(variable, value);
        }
        self.state(variables)
    }

    fn repeat(&mut self, counted: Option<&Range>, condition: Option<&Expr>, body: &Block) -> Result<()> {
        let label = self.labels.operation("loop");
        let axis = counted.map(|range| self.axis(range)).transpose()?;
        let mut code = Search::of(&body.stmts);
        code.exprs(condition);
        let mut state = self.assigned_in(&code);
        if code.returns {
            state.extend(self.state_for_return(body.end)?);
        }
        let init = self.state(&state);
        let (first, checkpoint, outer) = (self.mark(), self.scope.checkpoint(), self.open());
        let mut params = self.renew(&state);
        if let Some(range) = counted {
            let counter = if self.bodies > 0 { self.varying(ScalarType::I64) } else { self.fresh(ScalarType::I64, 0) };
            self.declare_indices(std::slice::from_ref(range), axis.as_slice(), &[counter]);
            params.insert(0, counter);
        }
        let has_break = self.turn(&state, condition, body)?;
        let body = self.close(outer, params, self.state(&state));
        self.scope.rewind(checkpoint);
        let results = self.renew(&state);
        self.emit_compound(first, Op::Loop { range: axis.map(|axis| axis.range), init, body }, results);
        self.label_last(label);
        if code.returns {
            let is_endless = condition.is_some_and(|condition| matches!(condition.kind, ExprKind::Bool(true)));
            self.return_after_loop(is_endless && !has_break);
        }
        Ok(())
    }
}
