//! Finds the names that code takes from around it, before it is checked: those that a loop assigns, and the earlier
//! indices that a range reads.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Checker;
use crate::front::limits::with_stack;
use crate::front::syntax::{
    Block, ElementType, Expr, ExprKind, Name, Operation, Operator, Parallel, Pattern, Range, Size, Span, StmtKind, Type,
};

#[derive(Default)]
struct Search<'s> {
    /// How many declarations inside the code now hide each name.
    hidden: FxHashMap<&'s str, usize>,
    assigned: Vec<&'s str>,
    /// Each name that is read, with the first place where it is.
    read: FxHashMap<&'s str, Span>,
    operations: Vec<&'s Parallel>,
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
    let mut search = Search::default();
    search.block(block);
    search.operations
}

impl Checker<'_, '_> {
    pub fn assigned_in(&self, condition: Option<&Expr>, body: &Block) -> Vec<usize> {
        let mut search = Search::default();
        search.exprs(condition);
        search.block(body);
        let variables: BTreeSet<_> = search.assigned.into_iter().filter_map(|name| self.scope.find(name)).collect();
        variables.into_iter().collect()
    }
}

impl<'s> Search<'s> {
    fn is_free(&self, name: &str) -> bool {
        self.hidden.get(name).is_none_or(|&count| count == 0)
    }

    fn note_read(&mut self, name: &'s str, span: Span) {
        if self.is_free(name) {
            self.read.entry(name).or_insert(span);
        }
    }

    fn sizes(&mut self, of: &'s Type) {
        if let ElementType::Tuple(members) = &of.element {
            members.iter().for_each(|member| with_stack(|| self.sizes(member)));
        }
        for name in of.sizes.iter().flat_map(Size::names) {
            self.note_read(&name.text, name.span);
        }
    }

    /// An index hides nothing from later ranges, since one that names both it and something else is ambiguous.
    fn counted(&mut self, ranges: &'s [Range], body: &'s Block) {
        self.exprs(ranges.iter().flat_map(Range::exprs));
        ranges.iter().for_each(|range| *self.hidden.entry(&range.index.text).or_default() += 1);
        with_stack(|| self.block(body));
        ranges.iter().for_each(|range| *self.hidden.entry(&range.index.text).or_default() -= 1);
    }

    fn block(&mut self, block: &'s Block) {
        let mut declared = Vec::new();
        for stmt in &block.stmts {
            match &stmt.kind {
                StmtKind::Let { pattern, of, value, .. } => {
                    self.exprs([value]);
                    of.iter().for_each(|of| self.sizes(of));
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
                    let mut root = place;
                    while let ExprKind::Member(whole, _) | ExprKind::Index(whole, _) = &root.kind {
                        root = whole;
                    }
                    if let ExprKind::Name(name) = &root.kind
                        && self.is_free(name)
                    {
                        self.assigned.push(name);
                    }
                }
                StmtKind::For(range, body) => self.counted(std::slice::from_ref(range), body),
                StmtKind::While(condition, body) => self.guarded([condition], body),
                StmtKind::Assert(value, _) | StmtKind::Expr { value, .. } => self.exprs([value]),
                StmtKind::Break => {}
            }
        }
        declared.into_iter().for_each(|name| *self.hidden.entry(name).or_default() -= 1);
    }

    fn guarded(&mut self, head: impl IntoIterator<Item = &'s Expr>, body: &'s Block) {
        self.exprs(head);
        with_stack(|| self.block(body));
    }

    fn exprs(&mut self, exprs: impl IntoIterator<Item = &'s Expr>) {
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
            ExprKind::Block(block) => self.block(block),
            ExprKind::Parallel(parallel) => {
                self.operations.push(parallel);
                self.counted(&parallel.ranges, &parallel.body);
                if let Operation::Hist(operand, _) | Operation::Scatter(operand) = &parallel.operation {
                    self.exprs([operand]);
                }
                if let Some(Operator::Helper { neutral, .. }) = parallel.operation.operator() {
                    self.exprs([neutral]);
                }
            }
        }
    }
}
