//! Parses indices and slices.

use super::Parser;
use crate::front::diagnostic::Result;
use crate::front::syntax::{Expr, ExprKind, Slice};

impl Parser<'_> {
    pub(super) fn subscript(&mut self) -> Result<Expr> {
        let first = self.next.span;
        let start = if self.at("..") {
            None
        } else {
            let index = self.expr()?;
            if !self.at("..") {
                return Ok(index);
            }
            Some(index)
        };
        self.advance()?;
        let is_at_step = self.at("by") && starts_a_step(self.lexer.rest());
        let has_end = !(self.at(",") || self.at("]") || is_at_step);
        let end = has_end.then(|| self.expr()).transpose()?;
        let step = self.step()?;
        Ok(Expr::new(ExprKind::Slice(Slice { start, end, step }), first.to(self.last)))
    }

    pub(super) fn step(&mut self) -> Result<Option<Expr>> {
        self.eat("by")?.then(|| self.expr()).transpose()
    }
}

/// Whether the text after `..by` is a step. Otherwise `by` is a name, as in `by + 1`, `by - 1`, `by(x)` and `by by 2`.
fn starts_a_step(after: &str) -> bool {
    let next = after.trim_start();
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let starts_a_value = match (next.strip_prefix('-'), next.strip_prefix("by")) {
        (Some(negated), _) => !negated.starts_with(char::is_whitespace),
        (_, Some(rest_of_word)) => rest_of_word.starts_with(is_in_word),
        _ => next.starts_with(|c| is_in_word(c) || matches!(c, '(' | '{' | '[')),
    };
    starts_a_value && next.len() < after.len()
}
