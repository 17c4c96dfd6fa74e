//! Finds the names that code takes from around it, before it is checked: those that a loop assigns, the earlier
//! indices that a range reads, and the constants that a function reads.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Checker;
use crate::front::limits::with_stack;
use crate::front::syntax::{
    Block, Constant, Expr, ExprKind, Name, Operation, Operator, Parallel, Pattern, Range, Span, Stmt, StmtKind, Type,
};

#[derive(Default)]
pub struct Search<'s> {
    /// How many declarations inside the code now hide each name.
    hidden: FxHashMap<&'s str, usize>,
    assigned: Vec<&'s str>,
    /// Each name that is read, with the first place where it is.
    read: FxHashMap<&'s str, Span>,
    operations: Vec<&'s Parallel>,
    /// Whether there is a `return`.
    pub returns: bool,
}

/// A range that names an earlier index of its operation.
pub struct Dependence<'s> {
    /// The position of the range.
    pub range: usize,
    pub index: &'s Name,
    /// Where the range names it.
    pub span: Span,
}

/// In the order of the ranges.
pub fn dependences(ranges: &[Range]) -> Vec<Dependence<'_>> {
    let mut dependences = Vec::new();
    for range in 1..ranges.len() {
        let mut search = Search::default();
        search.exprs(ranges[range].exprs());
        for Range { index, .. } in &ranges[..range] {
            dependences.extend(search.read.get(&*index.text).map(|&span| Dependence { range, index, span }));
        }
    }
    dependences
}

/// The parallel operations of a block, at any depth.
pub fn operations_in(block: &Block) -> Vec<&Parallel> {
    Search::of(&block.stmts).operations
}

impl Checker<'_, '_> {
    /// The variables in scope that some code assigns.
    pub fn assigned_in(&self, code: &Search) -> Vec<usize> {
        let variables: BTreeSet<_> = code.assigned.iter().filter_map(|name| self.scope.find(name)).collect();
        variables.into_iter().collect()
    }
}

impl<'s> Search<'s> {
    pub fn of(stmts: &'s [Stmt]) -> Self {
        let mut search = Self::default();
        search.statements(stmts);
        search
    }

    pub fn of_constant(constant: &'s Constant) -> Self {
        let mut search = Self::default();
        search.initial_value(constant.of.as_ref(), &constant.value);
        search
    }

    /// The names that are read, each with its first place, in the order written.
    pub fn reads(&self) -> Vec<(&'s str, Span)> {
        let mut reads: Vec<_> = self.read.iter().map(|(&name, &span)| (name, span)).collect();
        reads.sort_unstable_by_key(|&(name, span)| (span.start, name));
        reads
    }

    /// Takes a name for one that the code has for itself.
    pub fn forget(&mut self, name: &str) {
        self.read.remove(name);
    }

    fn is_free(&self, name: &str) -> bool {
        self.hidden.get(name).is_none_or(|&count| count == 0)
    }

    fn note_read(&mut self, name: &'s str, span: Span) {
        if self.is_free(name) {
            self.read.entry(name).or_insert(span);
        }
    }

    fn initial_value(&mut self, of: Option<&'s Type>, value: &'s Expr) {
        self.exprs([value]);
        of.into_iter().flat_map(Type::size_names).for_each(|name| self.note_read(&name.text, name.span));
    }

    fn assign(&mut self, place: &'s Expr) {
        let mut places = vec![place];
        while let Some(place) = places.pop() {
            match &place.kind {
                ExprKind::Tuple(members) => places.extend(members),
                ExprKind::Member(whole, _) | ExprKind::Index(whole, _) => places.push(whole),
                ExprKind::Name(name) if self.is_free(name) => self.assigned.push(name),
                _ => {}
            }
        }
    }

    /// An index hides nothing from later ranges, since one that names both it and something else is ambiguous.
    fn counted(&mut self, ranges: &'s [Range], body: &'s Block) {
        self.exprs(ranges.iter().flat_map(Range::exprs));
        ranges.iter().for_each(|range| *self.hidden.entry(&range.index.text).or_default() += 1);
        with_stack(|| self.statements(&body.stmts));
        ranges.iter().for_each(|range| *self.hidden.entry(&range.index.text).or_default() -= 1);
    }

    fn statements(&mut self, stmts: &'s [Stmt]) {
        let mut declared = Vec::new();
        for stmt in stmts {
            match &stmt.kind {
                StmtKind::Let { pattern, of, value, .. } => {
                    self.initial_value(of.as_ref(), value);
                    let mut patterns = vec![pattern];
                    while let Some(pattern) = patterns.pop() {
                        match pattern {
                            Pattern::Tuple(members, _) => patterns.extend(members),
                            Pattern::Name(name) => {
                                *self.hidden.entry(&name.text).or_default() += 1;
                                declared.push(&*name.text);
                            }
                        }
                    }
                }
                StmtKind::Assign { place, value, .. } => {
                    self.exprs([place, value]);
                    self.assign(place);
                }
                StmtKind::Const(Constant { name, of, value, .. }) => {
                    self.initial_value(of.as_ref(), value);
                    *self.hidden.entry(&name.text).or_default() += 1;
                    declared.push(&*name.text);
                }
                StmtKind::Return(value) => {
                    self.returns = true;
                    self.exprs(value);
                }
                StmtKind::For(range, body) => self.counted(std::slice::from_ref(range), body),
                StmtKind::While(condition, body) => self.guarded([condition], body),
                StmtKind::Assert(value, _) | StmtKind::Expr { value, .. } => self.exprs([value]),
                StmtKind::Break | StmtKind::Continue => {}
            }
        }
        declared.into_iter().for_each(|name| *self.hidden.entry(name).or_default() -= 1);
    }

    fn guarded(&mut self, head: impl IntoIterator<Item = &'s Expr>, body: &'s Block) {
        self.exprs(head);
        with_stack(|| self.statements(&body.stmts));
    }

    pub fn exprs(&mut self, exprs: impl IntoIterator<Item = &'s Expr>) {
        exprs.into_iter().for_each(|expr| with_stack(|| self.expr(expr)));
    }

    fn expr(&mut self, expr: &'s Expr) {
        match &expr.kind {
            ExprKind::Bool(_) | ExprKind::Number(_) => {}
            ExprKind::Name(name) => self.note_read(name, expr.span),
            ExprKind::Negate(inner)
            | ExprKind::Not(inner)
            | ExprKind::Convert(_, inner)
            | ExprKind::Member(inner, _) => {
                self.exprs([inner]);
            }
            ExprKind::Binary(_, left, right) => self.exprs([left, right]),
            ExprKind::Call(_, list) | ExprKind::Tuple(list) | ExprKind::Array(list) => self.exprs(list),
            ExprKind::Index(array, indices) => self.exprs(indices.iter().chain([array])),
            ExprKind::Slice(slice) => self.exprs([&slice.start, &slice.end, &slice.step].into_iter().flatten()),
            ExprKind::If(condition, then, otherwise) => self.guarded(otherwise.iter().chain([condition]), then),
            ExprKind::Block(block) => self.statements(&block.stmts),
            ExprKind::Parallel(parallel) => {
                self.operations.push(parallel);
                self.counted(&parallel.ranges, &parallel.body);
                if let Operation::Hist(operand, _) | Operation::Scatter(operand, _) | Operation::Sort(Some(operand)) =
                    &parallel.operation
                {
                    self.exprs([operand]);
                }
                if let Some(Operator::Helper { neutral, .. }) = parallel.operation.operator() {
                    self.exprs([neutral]);
                }
            }
        }
    }
}
