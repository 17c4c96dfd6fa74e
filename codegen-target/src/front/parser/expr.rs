//! Parses expressions.

use super::Parser;
use crate::front::diagnostic::{Result, fail};
use crate::front::lexer::Kind;
use crate::front::syntax::*;

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.binary(0)
    }

    fn finish(&self, start: Span, kind: ExprKind) -> Expr {
        Expr::new(kind, start.to(self.last))
    }

    /// A chain of the operators that bind tighter than `above`.
    fn binary(&mut self, above: u8) -> Result<Expr> {
        let start = self.next.span;
        let (mut left, mut compared) = (self.unary()?, false);
        while let Some(op) = Binary::from_symbol(self.next.text).filter(|op| op.precedence() > above) {
            if compared && op.compares() {
                fail!(self.next.span, "comparisons cannot be chained; join them with `&&`");
            }
            compared = op.compares();
            self.advance()?;
            let right = self.binary(op.precedence())?;
            left = self.finish(start, ExprKind::Binary(op, left, right));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        self.nested(|p| {
            let start = p.next.span;
            let kind = if p.eat("-")? {
                // The sign belongs to a literal, or `-128i8` would not fit.
                match p.number()? {
                    Some(number) => ExprKind::Number(Number { negative: true, ..number }),
                    None => ExprKind::Negate(p.unary()?),
                }
            } else if p.eat("!")? {
                ExprKind::Not(p.unary()?)
            } else {
                return p.postfix();
            };
            Ok(p.finish(start, kind))
        })
    }

    fn postfix(&mut self) -> Result<Expr> {
        let start = self.next.span;
        let mut value = self.primary()?;
        loop {
            let kind = if self.eat("[")? {
                ExprKind::Index(value, self.list("]", Self::subscript)?.0)
            } else if self.eat(".")? {
                let numbered = matches!(self.next.kind, Kind::Number(_));
                ExprKind::Member(value, if numbered { self.take_name()? } else { self.name()? })
            } else {
                return Ok(value);
            };
            value = self.finish(start, kind);
        }
    }

    fn number(&mut self) -> Result<Option<Number>> {
        let number = match (&self.next.kind, self.next.text) {
            (Kind::Number(number), _) => number.clone(),
            (_, word @ ("inf" | "nan")) => Number { negative: false, digits: word.into(), float: true, suffix: None },
            _ => return Ok(None),
        };
        self.advance().map(|_| Some(number))
    }

    pub(super) fn primary(&mut self) -> Result<Expr> {
        let start = self.next.span;
        let kind = match (&self.next.kind, self.next.text) {
            (Kind::Name, _) => {
                let name = self.name()?;
                if self.eat("(")? {
                    ExprKind::Call(name, self.list(")", Self::expr)?.0)
                } else {
                    ExprKind::Name(name.text)
                }
            }
            (&Kind::Scalar(to), _) => {
                self.advance()?;
                ExprKind::Convert(to, self.bracketed(Self::expr)?)
            }
            (_, "true" | "false") => ExprKind::Bool(self.advance()?.text == "true"),
            (_, "{") => ExprKind::Block(self.block()?),
            (_, "map" | "reduce" | "scan" | "filter" | "hist" | "scatter" | "sort") => self.parallel()?,
            (_, "break") => fail!(start, "`break` is a statement, and has no value"),
            _ => {
                if self.eat("(")? {
                    return self.tuple(Self::expr, |members, span| Expr::new(ExprKind::Tuple(members), span));
                } else if self.eat("[")? {
                    ExprKind::Array(self.list("]", Self::expr)?.0)
                } else if self.eat("if")? {
                    ExprKind::If(self.expr()?, self.block()?, self.otherwise()?)
                } else {
                    ExprKind::Number(self.number()?.ok_or_else(|| self.expected("an expression"))?)
                }
            }
        };
        Ok(self.finish(start, kind))
    }

    fn otherwise(&mut self) -> Result<Option<Expr>> {
        if !self.eat("else")? {
            return Ok(None);
        }
        match self.next.text {
            "if" => self.nested(Self::primary).map(Some),
            "{" => self.primary().map(Some),
            _ => Err(self.expected("`{` or `if`")),
        }
    }

    fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = inside(self)?;
        self.eat(",")?;
        self.expect(")").map(|()| parsed)
    }

    fn parallel(&mut self) -> Result<ExprKind> {
        let operation = match self.advance()?.text {
            "map" => Operation::Map,
            "reduce" => Operation::Reduce(self.bracketed(Self::operator)?),
            "scan" => Operation::Scan(self.bracketed(Self::operator)?),
            "filter" => Operation::Filter,
            "hist" => self.bracketed(|p| {
                let bins = p.expr()?;
                p.expect(",")?;
                Ok(Operation::Hist(bins, p.operator()?))
            })?,
            "scatter" => self.bracketed(|p| {
                let base = p.expr()?;
                let has_operator = p.eat(",")? && !p.at(")");
                Ok(Operation::Scatter(base, has_operator.then(|| p.operator()).transpose()?))
            })?,
            _ if self.at("(") => Operation::Sort(Some(self.bracketed(Self::expr)?)),
            _ => Operation::Sort(None),
        };
        let mut ranges = vec![self.range()?];
        while self.eat(",")? && !self.at("{") {
            ranges.push(self.range()?);
        }
        let along = (matches!(operation, Operation::Scan(_)) && self.eat("along")?).then(|| self.name()).transpose()?;
        Ok(ExprKind::Parallel(Box::new(Parallel { operation, ranges, along, body: self.block()? })))
    }

    fn operator(&mut self) -> Result<Operator> {
        let commutative = self.eat("commutative")?;
        let built_in = Operator::BUILT_IN.into_iter().find(|symbol| self.at(symbol) && !commutative);
        let named = matches!(self.next.kind, Kind::Name);
        if built_in.is_none() && !named {
            return Err(
                self.expected("one of `+ * min max minimum maximum & | ^`, or a helper and its neutral element")
            );
        }
        let name = self.take_name()?;
        if named && self.eat(",")? && !self.at(")") {
            return Ok(Operator::Helper { name, neutral: self.expr()?, commutative });
        }
        match built_in {
            Some(symbol) => Ok(Operator::BuiltIn(symbol)),
            None => fail!(name.span, "the operator `{name}` needs its neutral element, as in `{name}, 0`"),
        }
    }
}
