//! `break`, `continue` and `return`, in an IR whose only jump is a loop's exit.
//!
//! A jump sets a hidden variable, its flag, which branches and loops carry like any other. The statements after one
//! that may have jumped go into a branch on the flags. Directly in a loop's body, the flag of `break` becomes an exit.
//! A `return` also stores its value in a hidden variable, and breaks every loop around it.
//!
//! A *guard* is an `if` with one arm that ends in a jump. The statements after it go into its other arm, where one would
//! have written them without jumps, so no flag is ever read:
//!
//! ```text
//! if c { a; continue; } b;      becomes      if c { a; } else { b; }
//! ```
//!
//! No statement is ever copied.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Checker;
use super::call::SizeNames;
use super::names::Search;
use super::sizes::Extent;
use super::types::{Declared, Val};
use crate::front::diagnostic::{Result, fail};
use crate::front::limits::with_stack;
use crate::front::syntax::{Block, Expr, ExprKind, Item, Name, Size, Span, Stmt, StmtKind};
use crate::ir::{Op, Prim, Scalar, Value};

/// What a jump here would leave. Inside a value there is nothing, since no jump may leave one half made.
#[derive(Default)]
pub struct Targets {
    innermost_loop: Option<Loop>,
    function: Option<Rc<Function>>,
}

/// A hidden variable, and the values that it has when it is known to be clear or set.
#[derive(Clone, Copy)]
struct Flag {
    variable: usize,
    clear: Value,
    set: Value,
}

struct Loop {
    /// The variables that it carries.
    state: Vec<usize>,
    broken: Flag,
    continued: Flag,
    has_break: bool,
    /// The depth of its body, where alone an exit may stand.
    depth: usize,
}

struct Function {
    name: Name,
    returned: Flag,
    /// The hidden variable for the result. It has no leaves until it is first needed.
    result: usize,
    declared: Declared,
    sizes: SizeNames,
}

/// What becomes of the value of a block's last expression.
#[derive(Clone, Copy)]
pub enum Ending {
    /// Nothing takes it, so there must be none.
    Unused,
    /// A `;` further out drops it.
    Dropped,
    /// It is the function's result. The span is where a missing one belongs.
    Returned(Span),
}

/// The statements from some point to the end of a block.
#[derive(Clone, Copy)]
pub struct Rest<'s> {
    pub stmts: &'s [Stmt],
    pub ending: Ending,
}

impl<'s> Rest<'s> {
    fn is_nothing(self) -> bool {
        self.stmts.is_empty() && !matches!(self.ending, Ending::Returned(_))
    }

    /// Takes the first statement, and says what becomes of its value.
    fn next(&mut self) -> Option<(&'s Stmt, Ending)> {
        let stmt = self.stmts.split_off_first()?;
        let ending = match stmt.open_expr() {
            Some(_) if self.stmts.is_empty() => std::mem::replace(&mut self.ending, Ending::Unused),
            Some(_) => Ending::Unused,
            None => Ending::Dropped,
        };
        Some((stmt, ending))
    }
}

struct Guard<'s> {
    condition: &'s Expr,
    then: &'s Block,
    otherwise: Option<&'s Expr>,
    is_then_a_jump: bool,
}

impl Checker<'_, '_> {
    /// The value of a function's body. Several `results` are the members of a tuple.
    pub fn function_value(&mut self, item: &Item, body: &Block, results: &[Declared]) -> Result<Val> {
        if !Search::of(&body.stmts).returns {
            return self.block_value(body);
        }
        let declared = match results {
            [only] => only.clone(),
            _ => Declared::tuple(results, item.name.span)?,
        };
        let (sizes, returned, result) = (self.size_names(&declared)?, self.flag(), self.hidden_variable(Val::unit()));
        self.targets.function = Some(Rc::new(Function { name: item.name.clone(), returned, result, declared, sizes }));
        self.block_effect(body, Ending::Returned(body.end))?;
        self.targets.function = None;
        Ok(self.scope.variables[result].value.clone())
    }

    /// Checks statements for their effects.
    pub fn statements(&mut self, mut rest: Rest) -> Result<()> {
        while let Some((stmt, ending)) = rest.next() {
            if let StmtKind::Expr { value, .. } = &stmt.kind
                && let Some(guard) = self.as_guard(value).filter(|_| !rest.is_nothing())
            {
                return self.guarded(stmt, &guard, ending, rest);
            }
            self.at_statement(stmt, |checker| checker.statement(stmt, ending))?;
            self.exit_if_broken();
            if !self.raised_flags().is_empty() {
                return self.unless_jumped(rest);
            }
        }
        self.end_without_value(rest.ending)
    }

    pub fn end_without_value(&mut self, ending: Ending) -> Result<()> {
        let (Ending::Returned(span), Some(function)) = (ending, &self.targets.function) else { return Ok(()) };
        if !function.declared.leaves.is_empty() {
            fail!(span, "`{}` can come here without a result; end with a value or a `return`", function.name);
        }
        self.return_(None, span)
    }

    /// Checks statements that run only if those before them did not jump.
    fn unless_jumped(&mut self, rest: Rest) -> Result<()> {
        if rest.is_nothing() {
            return Ok(());
        }
        let raised = self.raised_flags();
        let go_on = |checker: &mut Self, rest| {
            raised.iter().for_each(|flag| checker.scope.assign(flag.variable, flag.clear.into()));
            with_stack(|| checker.statements(rest)).map(|()| Val::unit())
        };
        if raised.iter().any(|&flag| self.flag_value(flag) == flag.set) {
            // They never run, so they are checked and thrown away.
            let (checkpoint, outer) = (self.scope.checkpoint(), self.open());
            go_on(self, Rest { ending: Ending::Dropped, ..rest })?;
            self.scope.rewind(checkpoint);
            self.close(outer, Vec::new(), Vec::new());
            return Ok(());
        }
        let values: Vec<Value> = raised.iter().map(|&flag| self.flag_value(flag)).collect();
        let Some(has_jumped) = values.into_iter().reduce(|a, b| self.prim(Prim::Or, &[a, b])) else {
            return go_on(self, rest).map(drop);
        };
        let skip = |checker: &mut Self| {
            if let [only] = raised[..] {
                checker.scope.assign(only.variable, only.set.into());
            }
            Ok(Val::unit())
        };
        self.branch(has_jumped, skip, |checker| go_on(checker, rest), Span::default())?;
        self.exit_if_broken();
        Ok(())
    }

    /// A jump out of a loop makes no guard, since an exit is better than a branch.
    fn as_guard<'s>(&self, expr: &'s Expr) -> Option<Guard<'s>> {
        let ExprKind::If(condition, then, otherwise) = &expr.kind else { return None };
        let ends_in_jump = |block: &Block| match block.stmts.last().map(|stmt| &stmt.kind) {
            Some(StmtKind::Continue) => true,
            Some(StmtKind::Return(_)) => self.targets.innermost_loop.is_none(),
            _ => false,
        };
        let is_then_a_jump = ends_in_jump(then);
        let is_else_a_jump =
            otherwise.as_ref().is_some_and(|arm| matches!(&arm.kind, ExprKind::Block(block) if ends_in_jump(block)));
        (is_then_a_jump != is_else_a_jump).then_some(Guard {
            condition,
            then,
            otherwise: otherwise.as_ref(),
            is_then_a_jump,
        })
    }

    /// Checks a guard, which is `stmt` or follows an `else` in it, with the `rest` of its block.
    fn guarded(&mut self, stmt: &Stmt, guard: &Guard, ending: Ending, rest: Rest) -> Result<()> {
        let (condition, origin, label) = self.at_statement(stmt, |checker| {
            Ok((checker.condition(guard.condition)?, checker.origin.clone(), checker.labels.current.clone()))
        })?;
        let annotation = stmt.annotation.as_ref();
        let then = |checker: &mut Self| {
            checker.annotated(annotation, |checker| checker.block_effect(guard.then, ending))?;
            if !guard.is_then_a_jump {
                checker.unless_jumped(rest)?;
            }
            Ok(Val::unit())
        };
        let otherwise = |checker: &mut Self| {
            if let Some(next) = guard.otherwise.and_then(|arm| checker.as_guard(arm)) {
                return with_stack(|| checker.guarded(stmt, &next, ending, rest)).map(|()| Val::unit());
            }
            if let Some(arm) = guard.otherwise {
                checker.annotated(annotation, |checker| checker.effect(arm, ending))?;
            }
            if guard.is_then_a_jump {
                checker.unless_jumped(rest)?;
            }
            Ok(Val::unit())
        };
        self.branch(condition, then, otherwise, stmt.span)?;
        let branch = self.stmts.last_mut().expect("a branch was just added");
        (branch.origin, branch.label) = (origin, label);
        self.exit_if_broken();
        Ok(())
    }

    /// A `break`, which is taken only if the condition holds, where there is one.
    pub fn break_(&mut self, condition: Option<Value>, span: Span) -> Result<()> {
        let innermost = self.loop_to_leave("break", span)?;
        innermost.has_break = true;
        let broken = innermost.broken;
        self.scope.assign(broken.variable, condition.unwrap_or(broken.set).into());
        Ok(())
    }

    pub fn continue_(&mut self, span: Span) -> Result<()> {
        let continued = self.loop_to_leave("continue", span)?.continued;
        self.scope.assign(continued.variable, continued.set.into());
        Ok(())
    }

    fn loop_to_leave(&mut self, keyword: &str, span: Span) -> Result<&mut Loop> {
        match &mut self.targets.innermost_loop {
            Some(innermost) => Ok(innermost),
            None => fail!(span, "`{keyword}` must be a statement of a loop, not inside a value or a parallel body"),
        }
    }

    pub fn return_(&mut self, value: Option<&Expr>, span: Span) -> Result<()> {
        let Some(function) = self.targets.function.clone() else {
            fail!(span, "`return` must be a statement of a function, not inside a value or a parallel body");
        };
        let Function { name, returned, result, declared, sizes } = &*function;
        let (value, span) = value.map_or(Ok((Val::unit(), span)), |value| self.operand(value))?;
        self.conform(&value, declared, sizes, span, &format!("the result of `{name}`"))?;
        self.scope.assign(*result, value);
        self.note_return(*returned, returned.set);
        Ok(())
    }

    fn note_return(&mut self, returned: Flag, when: Value) {
        self.scope.assign(returned.variable, when.into());
        if let Some(Loop { broken, .. }) = self.targets.innermost_loop {
            self.scope.assign(broken.variable, if when == returned.set { broken.set } else { when }.into());
        }
    }

    /// The hidden variables that a loop with a `return` in it carries.
    pub fn state_for_return(&mut self, span: Span) -> Result<Vec<usize>> {
        let Some(function) = self.targets.function.clone() else { return Ok(Vec::new()) };
        self.ensure_result(&function, span)?;
        Ok(vec![function.returned.variable, function.result])
    }

    /// Checks one turn of a loop that carries `state`. Says whether it has a `break`.
    pub fn turn(&mut self, state: &[usize], condition: Option<&Expr>, body: &Block) -> Result<bool> {
        let (broken, continued) = (self.flag(), self.flag());
        let this = Loop { state: state.into(), broken, continued, has_break: false, depth: self.depth };
        let outer = self.targets.innermost_loop.replace(this);
        self.clear_returned();
        if let Some(condition) = condition {
            let go_on = self.condition(condition)?;
            let done = self.prim(Prim::Not, &[go_on]);
            self.exit(done);
        }
        self.block_effect(body, Ending::Unused)?;
        Ok(std::mem::replace(&mut self.targets.innermost_loop, outer).is_some_and(|this| this.has_break))
    }

    /// Passes on the `return` of a loop that has just ended, and that may have had no other way to end.
    pub fn return_after_loop(&mut self, is_only_way_out: bool) {
        if let Some(returned) = self.targets.function.as_ref().map(|function| function.returned) {
            self.note_return(returned, if is_only_way_out { returned.set } else { self.flag_value(returned) });
        }
    }

    fn exit_if_broken(&mut self) {
        if let Some(Loop { broken, depth, .. }) = self.targets.innermost_loop
            && depth == self.depth
            && self.flag_value(broken) != broken.clear
        {
            self.exit(self.flag_value(broken));
            self.scope.assign(broken.variable, broken.clear.into());
            self.clear_returned();
        }
    }

    fn exit(&mut self, when: Value) {
        let state = self.targets.innermost_loop.as_ref().map(|this| self.state(&this.state)).unwrap_or_default();
        self.push(Op::Exit { when, state }, Vec::new());
    }

    /// A loop that goes on has not returned.
    fn clear_returned(&mut self) {
        if let Some(function) = &self.targets.function {
            self.scope.assign(function.returned.variable, function.returned.clear.into());
        }
    }

    /// Gives the result a value to merge with, if an arm of the branch made since `first` is the first to store one.
    pub fn prepare_result(&mut self, assigned: [&FxHashMap<usize, Val>; 2], first: Value, span: Span) -> Result<()> {
        let Some(function) = self.targets.function.clone() else { return Ok(()) };
        match assigned.map(|arm| arm.get(&function.result)) {
            [None, None] => Ok(()),
            [Some(then), Some(otherwise)] if self.scope.variables[function.result].value.leaves.is_empty() => {
                self.agree_across_arms([then, otherwise], first, span)?;
                self.scope.assign(function.result, then.clone());
                Ok(())
            }
            _ => self.ensure_result(&function, span),
        }
    }

    /// Until a `return` is reached, the result is zeros. Outside any body, an array of them can start empty.
    fn ensure_result(&mut self, function: &Function, span: Span) -> Result<()> {
        if !self.scope.variables[function.result].value.leaves.is_empty() {
            return Ok(());
        }
        let mut leaves = Vec::new();
        for leaf in &function.declared.leaves {
            let extents = leaf.sizes.iter().map(|size| self.unset_extent(function, size, span));
            let extents = extents.collect::<Result<Vec<_>>>()?;
            let zero = self.constant(Scalar::from_bits(leaf.scalar, 0));
            leaves.push(if extents.is_empty() { zero } else { self.tabulate(&extents, |_, _| zero) });
        }
        self.scope.assign(function.result, Val { shape: function.declared.shape.clone(), leaves });
        Ok(())
    }

    fn unset_extent(&mut self, function: &Function, size: &Size, span: Span) -> Result<Extent> {
        if self.bodies == 0 && !matches!(size, Size::Fixed(_)) {
            return Ok(Extent::Fixed(0));
        }
        match self.declared_count(size, &function.sizes) {
            Some(extent) if self.demand_uniform(self.form_variation(&self.form(extent))) => Ok(extent),
            _ => fail!(
                span,
                "in a parallel body, `{}` can `return` an array from here only if its result's type has no `_`",
                function.name
            ),
        }
    }

    fn hidden_variable(&mut self, value: Val) -> usize {
        self.declare(&Name { text: "_".into(), span: Span::default() }, value, true)
    }

    fn flag(&mut self) -> Flag {
        let (clear, set) = (self.constant(false), self.constant(true));
        Flag { variable: self.hidden_variable(clear.into()), clear, set }
    }

    fn flag_value(&self, flag: Flag) -> Value {
        self.scope.variables[flag.variable].value.leaves[0]
    }

    /// The flags that may be set, of those that skip the statements here.
    fn raised_flags(&self) -> Vec<Flag> {
        let flags = match (&self.targets.innermost_loop, &self.targets.function) {
            (Some(innermost), _) => [Some(innermost.broken), Some(innermost.continued)],
            (None, function) => [function.as_ref().map(|function| function.returned), None],
        };
        flags.into_iter().flatten().filter(|&flag| self.flag_value(flag) != flag.clear).collect()
    }
}
