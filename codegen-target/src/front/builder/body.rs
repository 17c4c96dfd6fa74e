//! Statements and parallel operations for the builder.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_ident::is_xid_continue;

use super::{Expr, OneOrMany, Type, diagnostic, name, named};
use crate::Origin;
use crate::front::check::{BlockKind, Draft};
use crate::front::syntax::{
    self, Block, Constant, ExprKind, JUMP_WORDS, Name, Operation, Pattern, Span, Stmt, StmtKind,
};
use crate::front::{Diagnostic, lexer, limits};

/// The `i64` indices `start..end` of a loop or a parallel operation.
#[derive(Clone, Debug)]
pub struct Range {
    index: Index,
    start: Expr,
    end: Expr,
    step: Option<Expr>,
    is_scanned: bool,
}

#[derive(Clone, Debug)]
enum Index {
    Suggested(String),
    /// A name that expressions already use.
    Reserved(Arc<str>),
}

/// The indices `start..end`.
pub fn range(start: impl Into<Expr>, end: impl Into<Expr>) -> Range {
    Range { index: Index::Suggested("i".into()), start: start.into(), end: end.into(), step: None, is_scanned: false }
}

impl Range {
    /// Suggests a name for the index, unless [`Body::index_of`] has settled it.
    pub fn named(self, index: &str) -> Self {
        match self.index {
            Index::Suggested(_) => Self { index: Index::Suggested(index.into()), ..self },
            Index::Reserved(_) => self,
        }
    }

    /// Takes every `step`th index from the start, downward if `step` is negative.
    pub fn by(self, step: impl Into<Expr>) -> Self {
        Self { step: Some(step.into()), ..self }
    }

    /// Makes this the one of its ranges that a `scan` runs along.
    pub fn along(self) -> Self {
        Self { is_scanned: true, ..self }
    }
}

/// How `reduce`, `scan` and `hist` combine values. The constants apply to tuples and structs member by member.
#[derive(Clone)]
pub struct Operator {
    syntax: syntax::Operator,
    weight: usize,
}

impl Operator {
    /// The sum.
    pub const ADD: Self = Self::built_in("+");
    /// The product.
    pub const MUL: Self = Self::built_in("*");
    /// The least, ignoring NaN.
    pub const MIN: Self = Self::built_in("min");
    /// The greatest, ignoring NaN.
    pub const MAX: Self = Self::built_in("max");
    /// The least, or NaN if there is one.
    pub const MINIMUM: Self = Self::built_in("minimum");
    /// The greatest, or NaN if there is one.
    pub const MAXIMUM: Self = Self::built_in("maximum");
    /// `&`, on integers or `bool`.
    pub const AND: Self = Self::built_in("&");
    /// `|`, on integers or `bool`.
    pub const OR: Self = Self::built_in("|");
    /// `^`, on integers or `bool`.
    pub const XOR: Self = Self::built_in("^");

    const fn built_in(symbol: &'static str) -> Self {
        Self { syntax: syntax::Operator::BuiltIn(symbol), weight: 0 }
    }

    /// An associative helper, whose operands are never swapped.
    pub fn associative(helper: &str, neutral: impl Into<Expr>) -> Self {
        Self::helper(helper, neutral.into(), false)
    }

    /// An associative helper whose operands may be swapped.
    pub fn commutative(helper: &str, neutral: impl Into<Expr>) -> Self {
        Self::helper(helper, neutral.into(), true)
    }

    fn helper(helper: &str, Expr { syntax: neutral, weight }: Expr, commutative: bool) -> Self {
        Self { syntax: syntax::Operator::Helper { name: name(helper), neutral, commutative }, weight }
    }
}

/// What all the blocks of a program share.
#[derive(Default)]
pub(super) struct Shared {
    /// The names in the current function, each with the last number added to it to make another.
    pub names: FxHashMap<Arc<str>, usize>,
    pub error: Option<(String, Option<Origin>)>,
    /// The names of the constant items so far.
    pub constants: FxHashSet<Arc<str>>,
    weight: usize,
}

impl Shared {
    fn count(&mut self, weight: usize, origin: Option<&Origin>) {
        self.weight = self.weight.saturating_add(weight);
        if self.weight > limits::VALUES {
            self.error.get_or_insert_with(|| (too_many_values(), origin.cloned()));
        }
    }

    /// Counts an expression toward the program's limit.
    pub fn take(&mut self, Expr { syntax, weight }: Expr, origin: Option<&Origin>) -> syntax::Expr {
        self.count(weight, origin);
        syntax
    }
}

fn too_many_values() -> String {
    let advice = "an expression counts at each use, so give a shared one to `let_`";
    format!("here the program passes the limit of {} values; {advice}", limits::VALUES)
}

/// A block under construction. Each method adds a statement, which runs at that point.
///
/// Names given here are suggestions: any text will do, and no variable ever hides another.
pub struct Body<'a> {
    shared: &'a mut Shared,
    /// This is its innermost open block.
    draft: &'a mut dyn Draft,
    origin: Option<Origin>,
    /// The origin that its statements have without an annotation.
    inherited: Option<Origin>,
    /// Whether the last statement only holds an operation's value.
    ends_in_temporary: bool,
}

impl Body<'_> {
    /// Fills the block that the draft has just opened, and closes it.
    pub(super) fn build(
        shared: &mut Shared,
        draft: &mut dyn Draft,
        origin: Option<Origin>,
        build: impl FnOnce(&mut Body) -> Expr,
    ) -> Block {
        let mut body = Body { shared, draft, inherited: origin.clone(), origin, ends_in_temporary: false };
        let value = limits::with_stack(|| build(&mut body));
        let last = body.draft.stmts().last_mut().filter(|_| body.ends_in_temporary);
        match (&value.syntax.kind, last) {
            (ExprKind::Tuple(members), _) if members.is_empty() => {}
            // Left in place, the operation gives its literals the types that the block's context needs.
            (ExprKind::Name(used), Some(last)) if let Some(value) = last.kind.bound(used).cloned() => {
                last.kind = StmtKind::Expr { value, open: true };
            }
            _ => {
                let value = body.take(value);
                body.push(StmtKind::Expr { value, open: true });
            }
        }
        Block { stmts: body.draft.close(), end: Span::default() }
    }

    fn block<R: Into<Expr>>(
        &mut self,
        kind: BlockKind,
        indices: Vec<Name>,
        build: impl FnOnce(&mut Body) -> R,
    ) -> Block {
        self.draft.open(kind, indices, self.origin.clone());
        Body::build(self.shared, self.draft, self.origin.clone(), |body| build(body).into())
    }

    fn push(&mut self, kind: StmtKind) {
        let annotation = self.origin.clone().filter(|_| self.origin != self.inherited);
        self.draft.stmts().push(Stmt { annotation, kind, span: Span::default() });
        self.ends_in_temporary = false;
    }

    fn take(&mut self, value: impl Into<Expr>) -> syntax::Expr {
        self.shared.take(value.into(), self.origin.as_ref())
    }

    fn take_operator(&mut self, operator: Operator) -> syntax::Operator {
        self.shared.count(operator.weight, self.origin.as_ref());
        operator.syntax
    }

    fn take_range(&mut self, mut range: Range) -> (syntax::Range, Expr) {
        let index = self.reserve_index(&mut range);
        let (start, end) = (self.take(range.start), self.take(range.end));
        let step = range.step.map(|step| self.take(step));
        (syntax::Range { index: name(&index), start, end, step }, named(&index))
    }

    fn reserve_index(&mut self, range: &mut Range) -> Arc<str> {
        let index = match &range.index {
            Index::Suggested(suggestion) => self.fresh_name(suggestion),
            Index::Reserved(index) => Arc::clone(index),
        };
        range.index = Index::Reserved(Arc::clone(&index));
        index
    }

    /// The index of a range, for the later ranges of the same operation to depend on.
    pub fn index_of(&mut self, range: &mut Range) -> Expr {
        named(&self.reserve_index(range))
    }

    fn fresh_name(&mut self, suggestion: &str) -> Arc<str> {
        let mut stem: String = suggestion.chars().map(|c| if is_xid_continue(c) { c } else { '_' }).collect();
        if !lexer::is_name(&stem) || JUMP_WORDS.contains(&&*stem) {
            stem.insert_str(0, "v_");
        }
        let (Shared { names, constants, .. }, mut fresh) = (&mut *self.shared, Arc::from(stem.as_str()));
        while names.contains_key(&fresh) || constants.contains(&fresh) {
            let number = names.entry(stem.as_str().into()).or_default();
            *number += 1;
            fresh = format!("{stem}_{number}").into();
        }
        names.insert(Arc::clone(&fresh), 0);
        fresh
    }

    fn declare(&mut self, suggestion: &str, mutable: bool, value: syntax::Expr) -> Expr {
        let variable = self.fresh_name(suggestion);
        self.push(StmtKind::Let { mutable, pattern: Pattern::Name(name(&variable)), of: None, value });
        named(&variable)
    }

    fn temporary(&mut self, kind: ExprKind) -> Expr {
        let value = self.declare("t", false, Expr::leaf(kind).syntax);
        self.ends_in_temporary = true;
        value
    }

    /// Names the DSL source, such as `"model.dsl:12:5"`, of the rest of this block. Errors and profiles point there.
    pub fn at(&mut self, origin: impl AsRef<str>) -> &mut Self {
        self.origin = Some(Origin(origin.as_ref().into()));
        self
    }

    /// Makes [`Builder::finish`](super::Builder::finish) give the compiler's own error, at the current origin.
    ///
    /// The result stands in for the value that could not be built.
    pub fn fail(&mut self, message: impl Into<String>) -> Expr {
        self.shared.error.get_or_insert_with(|| (message.into(), self.origin.clone()));
        ().into()
    }

    /// The type that a value has here, or the mistake in it. Asking adds nothing to the program.
    ///
    /// A size is a constant, a name among the function's parameters and their sizes, a sum of multiples of those, or
    /// else [`Size::Any`](super::Size::Any). Literals that nothing gives a type are `i64` or `f32`. Only the items that
    /// have been added so far are known.
    ///
    /// It takes time for the formula, and for the statements since the last question.
    pub fn type_of(&mut self, value: impl Into<Expr>) -> Result<Type, Diagnostic> {
        let Expr { syntax, weight } = value.into();
        if let Some((message, origin)) = self.shared.error.clone() {
            return Err(diagnostic(message, origin));
        }
        if weight > limits::VALUES {
            return Err(diagnostic(too_many_values(), self.origin.clone()));
        }
        match self.draft.type_of(&syntax) {
            Ok(of) => Ok(Type::of(of)),
            Err(problem) => Err(diagnostic(problem.message, problem.annotation.or_else(|| self.origin.clone()))),
        }
    }

    /// Computes a value once, here.
    pub fn let_(&mut self, name: &str, value: impl Into<Expr>) -> Expr {
        let value = self.take(value);
        self.declare(name, false, value)
    }

    /// A constant, which reads only other constants. A Rust number takes its type at each use.
    pub fn const_(&mut self, suggestion: &str, value: impl Into<Expr>) -> Expr {
        let (value, constant) = (self.take(value), self.fresh_name(suggestion));
        self.push(StmtKind::Const(Constant { annotation: None, name: name(&constant), of: None, value }));
        named(&constant)
    }

    /// A variable for [`Self::assign`].
    pub fn var(&mut self, name: &str, value: impl Into<Expr>) -> Expr {
        let value = self.take(value);
        self.declare(name, true, value)
    }

    /// Assigns to a [`Self::var`], to a member or element of one, or to a tuple of such places.
    pub fn assign(&mut self, place: impl Into<Expr>, value: impl Into<Expr>) {
        let (place, value) = (self.take(place), self.take(value));
        self.push(StmtKind::Assign { place, op: None, value });
    }

    /// Fails the run with this message unless the condition holds.
    pub fn assert(&mut self, condition: impl Into<Expr>, message: &str) {
        let condition = self.take(condition);
        self.push(StmtKind::Assert(condition, message.into()));
    }

    /// Computes a value and drops it, as for a call of a helper that only asserts.
    pub fn discard(&mut self, value: impl Into<Expr>) {
        let value = self.take(value);
        self.push(StmtKind::Expr { value, open: false });
    }

    /// The value of the branch that the condition chooses.
    pub fn if_<A: Into<Expr>, B: Into<Expr>>(
        &mut self,
        condition: impl Into<Expr>,
        then: impl FnOnce(&mut Body) -> A,
        otherwise: impl FnOnce(&mut Body) -> B,
    ) -> Expr {
        let branch = self.branch(condition, then, otherwise);
        self.temporary(branch)
    }

    /// An `if` as a statement, which may hold a [`Self::break_`], a [`Self::continue_`] or a [`Self::return_`].
    pub fn when(&mut self, condition: impl Into<Expr>, then: impl FnOnce(&mut Body)) {
        self.when_else(condition, then, |_| ());
    }

    /// An `if` and `else` as a statement.
    pub fn when_else(
        &mut self,
        condition: impl Into<Expr>,
        then: impl FnOnce(&mut Body),
        otherwise: impl FnOnce(&mut Body),
    ) {
        let branch = self.branch(condition, then, otherwise);
        self.discard(Expr::leaf(branch));
    }

    fn branch<A: Into<Expr>, B: Into<Expr>>(
        &mut self,
        condition: impl Into<Expr>,
        then: impl FnOnce(&mut Body) -> A,
        otherwise: impl FnOnce(&mut Body) -> B,
    ) -> ExprKind {
        let condition = self.take(condition);
        let then = self.block(BlockKind::RunsOnce, Vec::new(), then);
        let otherwise = self.block(BlockKind::RunsOnce, Vec::new(), otherwise);
        ExprKind::If(
            condition,
            then,
            (!otherwise.stmts.is_empty()).then(|| Expr::leaf(ExprKind::Block(otherwise)).syntax),
        )
    }

    /// Runs `body` for each index, in order.
    pub fn for_(&mut self, range: Range, body: impl FnOnce(&mut Body, Expr)) {
        let (range, index) = self.take_range(range);
        let body = self.block(BlockKind::Loop, vec![range.index.clone()], |b| body(b, index));
        self.push(StmtKind::For(range, body));
    }

    /// Runs `body` while `condition`, which is computed before each turn, gives `true`.
    pub fn while_<C: Into<Expr>>(&mut self, condition: impl FnOnce(&mut Body) -> C, body: impl FnOnce(&mut Body)) {
        let condition = self.block(BlockKind::Loop, Vec::new(), condition);
        let body = self.block(BlockKind::Loop, Vec::new(), body);
        let condition = match &condition.stmts[..] {
            [Stmt { annotation: None, kind: StmtKind::Expr { value, open: true }, .. }] => value.clone(),
            _ => Expr::leaf(ExprKind::Block(condition)).syntax,
        };
        self.push(StmtKind::While(condition, body));
    }

    /// Leaves the innermost loop.
    pub fn break_(&mut self) {
        self.push(StmtKind::Break);
    }

    /// Goes on to the next turn of the innermost loop. No parameter or size of the function may be called `continue`.
    pub fn continue_(&mut self) {
        if self.shared.names.contains_key("continue") {
            _ = self.fail("this function cannot `continue`, since that is the name of one of its parameters or sizes");
        }
        self.push(StmtKind::Continue);
    }

    /// Ends the helper or entry with this result.
    pub fn return_(&mut self, value: impl Into<Expr>) {
        let value = self.take(value);
        let is_unit = matches!(&value.kind, ExprKind::Tuple(members) if members.is_empty());
        self.push(StmtKind::Return((!is_unit).then_some(value)));
    }

    fn parallel<S: OneOrMany<Item = Range>, R: Into<Expr>>(
        &mut self,
        operation: Operation,
        ranges: S,
        body: impl FnOnce(&mut Body, S::Exprs) -> R,
    ) -> Expr {
        let (mut taken, mut scanned) = (Vec::new(), Vec::new());
        let indices = ranges.map_items(|range| {
            let is_scanned = range.is_scanned;
            let (range, index) = self.take_range(range);
            scanned.extend(is_scanned.then(|| range.index.clone()));
            taken.push(range);
            index
        });
        if taken.is_empty() {
            return self.fail(format!("`{}` needs at least one range", operation.keyword()));
        }
        if scanned.len() > usize::from(matches!(operation, Operation::Scan(_))) {
            return self.fail("only a `scan` runs along a range, and only along one");
        }
        let names = taken.iter().map(|range| range.index.clone()).collect();
        let (along, body) = (scanned.pop(), self.block(BlockKind::Parallel, names, |b| body(b, indices)));
        self.temporary(ExprKind::Parallel(Box::new(syntax::Parallel { operation, ranges: taken, along, body })))
    }
}

impl StmtKind {
    /// The value, if this is a `let` of just that name.
    fn bound(&self, variable: &str) -> Option<&syntax::Expr> {
        match self {
            Self::Let { pattern: Pattern::Name(name), value, .. } if *name.text == *variable => Some(value),
            _ => None,
        }
    }
}

macro_rules! operations {
    ($($(#[$doc:meta])* $method:ident($this:ident $(, $arg:ident: $of:ty)*) = $operation:expr;)*) => {
        /// The parallel operations. `body` takes one index for each range.
        impl Body<'_> {$(
            $(#[$doc])*
            pub fn $method<S: OneOrMany<Item = Range>, R: Into<Expr>>(
                &mut $this,
                $($arg: $of,)*
                ranges: S,
                body: impl FnOnce(&mut Body, S::Exprs) -> R,
            ) -> Expr {
                let operation = $operation;
                $this.parallel(operation, ranges, body)
            }
        )*}
    };
}

operations! {
    /// The body's values, as an array with one axis for each range.
    map(self) = Operation::Map;
    /// The body's values combined.
    reduce(self, operator: Operator) = Operation::Reduce(self.take_operator(operator));
    /// The inclusive prefixes of the body's values. Of several ranges, [`Range::along`] marks one.
    scan(self, operator: Operator) = Operation::Scan(self.take_operator(operator));
    /// The kept values, in order. The body gives `(keep, value)`.
    filter(self) = Operation::Filter;
    /// Each bin's values combined. The body gives `(bin, value)`.
    hist(self, bins: impl Into<Expr>, operator: Operator) = Operation::Hist(self.take(bins), self.take_operator(operator));
    /// `base` with some elements replaced. The body gives `(index, value)`.
    scatter(self, base: impl Into<Expr>) = Operation::Scatter(self.take(base), None);
    /// `base` with values combined into its elements. The body gives `(index, value)`.
    scatter_with(self, base: impl Into<Expr>, operator: Operator) =
        Operation::Scatter(self.take(base), Some(self.take_operator(operator)));
    /// The values in stable, ascending order of their keys. The body gives `(key, value)`.
    sort(self) = Operation::Sort(None);
    /// The first `limit` values of that order, or all if there are fewer.
    sort_first(self, limit: impl Into<Expr>) = Operation::Sort(Some(self.take(limit)));
}
