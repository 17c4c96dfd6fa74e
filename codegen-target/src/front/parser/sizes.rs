//! Parses the sizes in a type.

use std::sync::Arc;

use super::Parser;
use crate::front::diagnostic::{Result, fail};
use crate::front::lexer::Kind;
use crate::front::limits;
use crate::front::syntax::Size;
use crate::ir::{Formula, SizeOperator};

impl Parser<'_> {
    pub(super) fn size(&mut self) -> Result<Size> {
        if self.eat("_")? { Ok(Size::Any) } else { self.size_chain(0, &mut 0) }
    }

    /// A chain of the operators whose precedence is at least `least`. `operators` counts those of the whole size.
    fn size_chain(&mut self, least: u8, operators: &mut usize) -> Result<Size> {
        let mut left = self.size_operand(operators)?;
        while let Some(operator) = SizeOperator::ALL.into_iter().find(|operator| self.at(operator.symbol()))
            && operator.precedence() >= least
        {
            *operators += 1;
            if *operators > limits::SIZE_OPERATORS {
                fail!(self.next.span, "this size has more than the limit of {} operators", limits::SIZE_OPERATORS);
            }
            self.advance()?;
            let right = self.size_chain(operator.precedence() + 1, operators)?;
            left = Size::Computed(Arc::new(Formula { operator, left, right }));
        }
        Ok(left)
    }

    fn size_operand(&mut self, operators: &mut usize) -> Result<Size> {
        if self.eat("(")? {
            let size = self.nested(|p| p.size_chain(0, operators))?;
            return self.expect(")").map(|()| size);
        }
        if let Kind::Name = self.next.kind
            && !self.at("_")
        {
            return self.name().map(Size::Named);
        }
        match self.integer("a size: a whole number, a name, arithmetic on those, or `_` alone")?.try_into() {
            Ok(size) => Ok(Size::Fixed(size)),
            Err(_) => fail!(self.last, "this size does not fit in `i64`"),
        }
    }
}
