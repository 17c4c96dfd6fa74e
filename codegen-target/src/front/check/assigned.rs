//! Finds the variables that a loop assigns, before its body is checked.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Checker;
use crate::front::limits::with_stack;
use crate::front::syntax::{Block, Expr, ExprKind, Operation, Operator, Pattern, Range, StmtKind};

#[derive(Default)]
struct Search<'s> {
    /// How many declarations inside the loop now hide each name.
    hidden: FxHashMap<&'s str, usize>,
    assigned: Vec<&'s str>,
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
    fn block(&mut self, block: &'s Block) {
        let mut declared = Vec::new();
        for stmt in &block.stmts {
            match &stmt.kind {
                StmtKind::Let { pattern, value, .. } => {
                    self.exprs([value]);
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
                        && self.hidden.get(&**name).is_none_or(|&count| count == 0)
                    {
                        self.assigned.push(name);
                    }
                }
                StmtKind::For(Range { start, end, .. }, body) => self.guarded([start, end], body),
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
            ExprKind::Bool(_) | ExprKind::Number(_) | ExprKind::Name(_) => {}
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
            // A body cannot assign what is outside it.
            ExprKind::Parallel(parallel) => {
                self.exprs(parallel.ranges.iter().flat_map(|range| [&range.start, &range.end]));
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
