//! Recursive descent from tokens to the syntax tree: items, types and statements.

mod advice;
mod expr;
mod sizes;
mod subscripts;
mod words;

use std::sync::Arc;

use super::diagnostic::{Problem, Result, fail};
use super::lexer::{Kind, Lexer, Token};
use super::limits::{self, with_stack};
use super::syntax::*;
use crate::Origin;

/// The version of the text form.
pub const VERSION: i128 = 1;

pub fn parse(text: &str) -> Result<File> {
    let start = Span { line: 1, column: 1, ..Span::default() };
    if text.len() > limits::TEXT {
        fail!(start, "the program has {} bytes; the limit is {}", text.len(), limits::TEXT);
    }
    let mut lexer = Lexer::new(text);
    let mut parser =
        Parser { next: lexer.token()?, text, lexer, last: start, depth: 0, declared: words::Declared::default() };
    parser.version()?;
    let mut file = File::default();
    while !matches!(parser.next.kind, Kind::End) {
        parser.annotated(|p, annotation| {
            p.note_params(&[]);
            if p.eat("const")? {
                file.constants.push(p.constant(annotation)?);
                return p.expect(";");
            }
            p.item(annotation).map(|item| file.items.push(item))
        })?;
    }
    Ok(file)
}

struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    next: Token<'a>,
    /// The token before `next`.
    last: Span,
    depth: usize,
    declared: words::Declared,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Token<'a>> {
        self.last = self.next.span;
        Ok(std::mem::replace(&mut self.next, self.lexer.token()?))
    }

    fn at(&self, text: &str) -> bool {
        self.next.text == text
    }

    fn eat(&mut self, text: &str) -> Result<bool> {
        Ok(self.at(text) && self.advance().map(|_| true)?)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, wanted: &str) -> Box<Problem> {
        let (span, found) = match self.next.kind {
            Kind::End => (self.last, "the end of the text".into()),
            _ => (self.next.span, format!("`{}`", self.next.text)),
        };
        let advice = self.advice(wanted).map_or(String::new(), |advice| format!("; {advice}"));
        let problem = Problem::new(span, format!("expected {wanted}, found {found}{advice}"));
        if self.last.line < span.line { problem.related(self.last, "after this") } else { problem }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            fail!(self.next.span, "this nests more than {} levels deep, which is the limit", limits::NESTING);
        }
        self.depth += 1;
        let parsed = with_stack(|| parse(self));
        self.depth -= 1;
        parsed
    }

    /// Items up to and including `close`, and whether a comma follows the last.
    fn list<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<(Vec<T>, bool)> {
        let (mut items, mut comma) = (Vec::new(), true);
        while !self.eat(close)? {
            if !comma {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
            comma = self.eat(",")?;
        }
        Ok((items, comma))
    }

    /// What follows a `(`: one item in brackets, or a tuple.
    fn tuple<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>, make: impl Fn(Vec<T>, Span) -> T) -> Result<T> {
        let start = self.last;
        let (mut items, comma) = self.list(")", item)?;
        Ok(if items.len() == 1 && !comma { items.remove(0) } else { make(items, start.to(self.last)) })
    }

    fn take_name(&mut self) -> Result<Name> {
        self.advance().map(|token| Name { text: token.text.into(), span: token.span })
    }

    fn name(&mut self) -> Result<Name> {
        match self.next.kind {
            Kind::Name => self.take_name(),
            _ if self.next.text.starts_with(char::is_alphabetic) => {
                fail!(self.next.span, "expected a name, but `{}` is a reserved word", self.next.text)
            }
            Kind::String(_) => Err(self.expected("a name: letters, digits and `_`, and not a reserved word")),
            _ => Err(self.expected("a name")),
        }
    }

    fn binder(&mut self) -> Result<Name> {
        let name = if self.at("_") { self.take_name() } else { self.name() }?;
        self.note_variable(&name);
        Ok(name)
    }

    fn string(&mut self, what: &str) -> Result<Arc<str>> {
        let Kind::String(text) = self.next.kind.clone() else { return Err(self.expected(what)) };
        self.advance().map(|_| text)
    }

    fn integer(&mut self, what: &str) -> Result<i128> {
        match &self.next.kind {
            Kind::Number(number) if !number.float => {
                let value = number.integer().unwrap_or(i128::MAX);
                self.advance().map(|_| value)
            }
            _ => Err(self.expected(what)),
        }
    }

    fn annotated<T>(&mut self, parse: impl FnOnce(&mut Self, Option<Origin>) -> Result<T>) -> Result<T> {
        let mut annotation = None;
        while self.eat("@")? {
            annotation = Some(Origin(self.string("a place in quotes, like `\"model.dsl:12:5\"`")?));
        }
        parse(self, annotation.clone()).map_err(|problem| problem.within(annotation.as_ref()))
    }

    fn version(&mut self) -> Result<()> {
        if self.eat("kir")? {
            let written = self.next.text;
            if self.integer("a version number")? != VERSION {
                fail!(self.last, "the program is `kir {written}`, but this release reads only `kir {VERSION}`");
            }
            self.expect(";")?;
        }
        Ok(())
    }

    fn item(&mut self, annotation: Option<Origin>) -> Result<Item> {
        let keyword = self.next.text;
        let [open, close] = match keyword {
            "struct" => ["{", "}"],
            "fn" | "entry" => ["(", ")"],
            _ => return Err(self.expected("`entry`, `fn`, `struct` or `const`")),
        };
        self.advance()?;
        let name = self.name()?;
        self.expect(open)?;
        let params = self.list(close, Self::typed)?.0;
        self.note_params(&params);
        let kind = match keyword {
            "struct" => ItemKind::Struct,
            "fn" => ItemKind::Helper { result: self.type_after("->")?, body: self.block()? },
            _ => ItemKind::Entry { results: self.results()?, body: self.block()? },
        };
        Ok(Item { annotation, name, params, kind })
    }

    fn results(&mut self) -> Result<Vec<Typed>> {
        if !self.eat("->")? {
            return Ok(Vec::new());
        }
        if !self.eat("(")? || matches!(self.next.kind, Kind::Scalar(_)) {
            return Err(self.expected("named results, like `(total: f32)`"));
        }
        Ok(self.list(")", Self::typed)?.0)
    }

    fn typed(&mut self) -> Result<Typed> {
        let name = self.name()?;
        self.expect(":")?;
        Ok(Typed { name, of: self.type_()? })
    }

    fn type_after(&mut self, symbol: &str) -> Result<Option<Type>> {
        self.eat(symbol)?.then(|| self.type_()).transpose()
    }

    fn type_(&mut self) -> Result<Type> {
        let start = self.next.span;
        let single = |element, span| Type { element, sizes: Vec::new(), span };
        let mut of = match self.next.kind.clone() {
            Kind::Scalar(scalar) => single(ElementType::Scalar(scalar), self.advance()?.span),
            Kind::Name => single(ElementType::Struct(self.name()?), start),
            _ if self.eat("(")? => {
                self.nested(|p| p.tuple(Self::type_, |members, span| single(ElementType::Tuple(members), span)))?
            }
            _ => return Err(self.expected("a type")),
        };
        if self.eat("[")? {
            let sizes = self.list("]", Self::size)?.0;
            if sizes.is_empty() || self.at("[") {
                fail!(start.to(self.last), "an array type has all its sizes in one pair of brackets, like `f32[h, w]`");
            }
            of.sizes.splice(..0, sizes);
        }
        of.span = start.to(self.last);
        Ok(of)
    }

    fn block(&mut self) -> Result<Block> {
        self.expect("{")?;
        let (start, mut stmts) = (self.last, Vec::new());
        while !self.eat("}")? {
            if let Kind::End = self.next.kind {
                return Err(self.expected("`}`").related(start, "to close this"));
            }
            if !self.eat(";")? {
                stmts.push(self.annotated(Self::statement)?);
            }
        }
        Ok(Block { stmts, end: self.last })
    }

    fn statement(&mut self, annotation: Option<Origin>) -> Result<Stmt> {
        let start = self.next.span;
        let first = self.next.text;
        let braced = matches!(first, "for" | "while" | "if" | "{");
        let mut kind = match first {
            "let" | "var" => {
                let mutable = self.advance()?.text == "var";
                let (pattern, of) = (self.pattern()?, self.type_after(":")?);
                self.expect("=")?;
                StmtKind::Let { mutable, pattern, of, value: self.expr()? }
            }
            _ if let Some(kind) = self.word_statement()? => kind,
            _ if self.eat("for")? => self.nested(|p| Ok(StmtKind::For(p.range()?, p.block()?)))?,
            _ if self.eat("while")? => self.nested(|p| Ok(StmtKind::While(p.expr()?, p.block()?)))?,
            _ if self.eat("break")? => StmtKind::Break,
            _ if self.eat("assert")? => {
                self.expect("(")?;
                let condition = self.expr()?;
                self.expect(",")?;
                let message = self.string("a message in quotes")?;
                self.eat(",")?;
                self.expect(")")?;
                StmtKind::Assert(condition, message)
            }
            _ if braced => StmtKind::Expr { value: self.nested(Self::primary)?, open: true },
            _ => self.assignment_or_expr()?,
        };
        let span = start.to(self.last);
        if self.eat(";")? {
            if let StmtKind::Expr { open, .. } = &mut kind {
                *open = false;
            }
        } else if !braced && !self.at("}") {
            return Err(self.expected("`;` or `}`"));
        }
        Ok(Stmt { annotation, kind, span })
    }

    fn assignment_or_expr(&mut self) -> Result<StmtKind> {
        let first = self.expr()?;
        let Some(symbol) = self.next.text.strip_suffix('=') else {
            return Ok(StmtKind::Expr { value: first, open: true });
        };
        self.advance()?;
        Ok(StmtKind::Assign { place: first, op: Binary::from_symbol(symbol), value: self.expr()? })
    }

    fn pattern(&mut self) -> Result<Pattern> {
        if self.eat("(")? {
            self.nested(|p| p.tuple(Self::pattern, Pattern::Tuple))
        } else {
            self.binder().map(Pattern::Name)
        }
    }

    fn range(&mut self) -> Result<Range> {
        let index = self.binder()?;
        self.expect("in")?;
        let start = self.expr()?;
        self.expect("..")?;
        Ok(Range { index, start, end: self.expr()?, step: self.step()? })
    }
}
