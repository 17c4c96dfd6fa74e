//! Splits text into tokens.

use std::sync::Arc;

use unicode_ident::{is_xid_continue, is_xid_start};

use super::diagnostic::{Result, fail};
use super::syntax::{Number, Span, split_radix};
use crate::ScalarType;

const KEYWORDS: [&str; 24] = [
    "entry",
    "fn",
    "struct",
    "let",
    "var",
    "if",
    "else",
    "for",
    "in",
    "while",
    "break",
    "assert",
    "commutative",
    "true",
    "false",
    "inf",
    "nan",
    "map",
    "reduce",
    "scan",
    "filter",
    "hist",
    "scatter",
    "sort",
];

/// Longer ones first.
const SYMBOLS: [&str; 44] = [
    "<<=", ">>=", "..", "->", "<<", ">>", "==", "!=", "<=", ">=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=",
    "^=", "(", ")", "[", "]", "{", "}", ",", ";", ":", ".", "@", "=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "^",
    "!", "_",
];

#[derive(Clone)]
pub enum Kind {
    /// A keyword or a symbol.
    Fixed,
    Name,
    Scalar(ScalarType),
    Number(Number),
    String(Arc<str>),
    End,
}

#[derive(Clone)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

fn scalar_type(name: &str) -> Option<ScalarType> {
    ScalarType::ALL.into_iter().find(|scalar| scalar.name() == name)
}

fn word_kind(word: &str) -> Kind {
    match scalar_type(word) {
        // `bf16` is not reserved: the checker takes it as the type unless an item has that name.
        Some(ScalarType::BF16) => Kind::Name,
        Some(scalar) => Kind::Scalar(scalar),
        None if word == "_" || KEYWORDS.contains(&word) => Kind::Fixed,
        None => Kind::Name,
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(starts_word) && text.chars().all(is_xid_continue) && matches!(word_kind(text), Kind::Name)
}

fn starts_word(c: char) -> bool {
    c == '_' || is_xid_start(c)
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    /// The token being read; its end is the next byte.
    span: Span,
    line: u32,
    column: u32,
    /// Whether a number here is a tuple's member, so that `t.0.1` holds no float.
    after_dot: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, span: Span::default(), line: 1, column: 1, after_dot: false }
    }

    /// The text after the last token.
    pub fn rest(&self) -> &'a str {
        &self.text[self.span.end as usize..]
    }

    fn taken(&self) -> &'a str {
        &self.text[self.span.start as usize..self.span.end as usize]
    }

    fn take(&mut self) -> Option<char> {
        let c = self.rest().chars().next()?;
        self.span.end += c.len_utf8() as u32;
        (self.line, self.column) = if c == '\n' { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        Some(c)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let start = self.span.end as usize;
        while self.rest().starts_with(&wanted) {
            self.take();
        }
        &self.text[start..self.span.end as usize]
    }

    fn take_ascii(&mut self, length: usize) {
        self.span.end += length as u32;
        self.column += length as u32;
    }

    pub fn token(&mut self) -> Result<Token<'a>> {
        loop {
            self.take_while(|c| c.is_whitespace() || c == '\u{feff}');
            if !self.rest().starts_with("//") {
                break;
            }
            self.take_while(|c| c != '\n' && c != '\r');
        }
        self.span = Span { start: self.span.end, end: self.span.end, line: self.line, column: self.column };
        let kind = match self.rest().chars().next() {
            None => Kind::End,
            Some('"') => self.string()?,
            Some('0'..='9') => self.number()?,
            Some(c) if starts_word(c) => word_kind(self.take_while(is_xid_continue)),
            Some(c) => {
                let Some(symbol) = SYMBOLS.iter().find(|symbol| self.rest().starts_with(**symbol)) else {
                    self.take();
                    let advice = match c {
                        '#' => "; comments start with `//`",
                        '?' => "; a choice is written like `if c { a } else { b }`",
                        '\0' | '\u{fffd}' => "; a program is UTF-8 text",
                        _ => "",
                    };
                    fail!(self.span, "unexpected character `{}` (U+{:04X}){advice}", c.escape_debug(), c as u32);
                };
                self.take_ascii(symbol.len());
                Kind::Fixed
            }
        };
        self.after_dot = self.taken() == ".";
        Ok(Token { kind, text: self.taken(), span: self.span })
    }

    fn number(&mut self) -> Result<Kind> {
        let (radix, unprefixed) =
            if self.rest().starts_with("0bf16") { (10, self.rest()) } else { split_radix(self.rest()) };
        self.take_ascii(self.rest().len() - unprefixed.len());
        let digit = |c: char| c.is_digit(radix) || c == '_';
        let has_digits = self.take_while(digit).contains(|c| c != '_');
        let whole = self.span.end;
        if radix == 10 && !self.after_dot {
            if self.rest().strip_prefix('.').is_some_and(|next| !next.starts_with(|c| c == '.' || starts_word(c))) {
                self.take();
                self.take_while(digit);
            }
            let exponent = self.rest().strip_prefix(['e', 'E']).map(|e| e.strip_prefix(['+', '-']).unwrap_or(e));
            if let Some(exponent) = exponent.filter(|digits| digits.starts_with(|c: char| c.is_ascii_digit())) {
                self.take_ascii(self.rest().len() - exponent.len());
                self.take_while(digit);
            }
        }
        let (digits, fractional) = (self.taken(), self.span.end != whole);
        let ending = self.take_while(is_xid_continue);
        let suffix =
            scalar_type(ending).filter(|of| if of.is_float() { radix == 10 } else { of.is_integer() && !fractional });
        if !has_digits || (suffix.is_none() && !ending.is_empty()) {
            fail!(self.span, "`{}` is not a number; write it like `12`, `0xffu8`, `0.5` or `1e-3f64`", self.taken());
        }
        let float = fractional || suffix.is_some_and(ScalarType::is_float);
        Ok(Kind::Number(Number { negative: false, digits: digits.into(), float, suffix }))
    }

    fn string(&mut self) -> Result<Kind> {
        self.take();
        let mut value = String::new();
        loop {
            value.push(match self.take() {
                None | Some('\n') => fail!(self.span, "this string has no closing `\"` on its line"),
                Some('"') => return Ok(Kind::String(value.into())),
                Some('\\') => match self.escape() {
                    Some(c) => c,
                    None => fail!(self.span, r#"unknown escape; use `\\`, `\"`, `\n`, `\r`, `\t`, `\0` or `\u{{…}}`"#),
                },
                Some(c) => c,
            });
        }
    }

    fn escape(&mut self) -> Option<char> {
        match self.take()? {
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            '0' => Some('\0'),
            c @ ('\\' | '"' | '\'') => Some(c),
            'u' if self.take()? == '{' => {
                let code = u32::from_str_radix(self.take_while(|c| c.is_ascii_hexdigit()), 16).ok()?;
                char::from_u32(code).filter(|_| self.take() == Some('}'))
            }
            _ => None,
        }
    }
}
