//! Parses `const`, `return` and `continue`, which are not reserved.
//!
//! `const` starts a declaration if a name follows it. The others start a statement wherever the text could not be an
//! expression. Where it could, as `return(x)` and `continue;` can, it is one only if the program has declared that name.

use super::Parser;
use crate::Origin;
use crate::front::diagnostic::{Result, fail};
use crate::front::lexer::{Kind, Lexer, Token};
use crate::front::syntax::{Constant, JUMP_WORDS, Name, StmtKind, Typed, declares};

/// Which of [`JUMP_WORDS`] are names.
#[derive(Default)]
pub struct Declared {
    /// Those of values that the current item has declared so far.
    values: Vec<&'static str>,
    /// Whether `return` is a helper or a struct. That takes a search of the whole text, so it is found when needed.
    is_return_callable: Option<bool>,
}

impl<'a> Parser<'a> {
    pub(super) fn note_params(&mut self, params: &[Typed]) {
        self.declared.values = JUMP_WORDS.into_iter().filter(|word| declares(params, word)).collect();
    }

    pub(super) fn note_variable(&mut self, name: &Name) {
        let values = &mut self.declared.values;
        values.extend(JUMP_WORDS.into_iter().find(|word| *word == &*name.text && !values.contains(word)));
    }

    /// The token after the next.
    fn peek(&self) -> Result<Token<'a>> {
        self.lexer.clone().token()
    }

    /// The statement that starts here with one of the three words, if one does.
    pub(super) fn word_statement(&mut self) -> Result<Option<StmtKind>> {
        let word = self.next.text;
        if !matches!(word, "const" | "return" | "continue") {
            return Ok(None);
        }
        let (after, is_value) = (self.peek()?, self.declared.values.contains(&word));
        let starts_with_word = after.text.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        let is_keyword = match (word, after.text) {
            ("const", _) => starts_with_word || matches!(after.kind, Kind::Name),
            (_, ";" | "}") | ("return", "-" | "[") => !is_value,
            ("return", "(") => !self.is_return_callable(),
            ("return", "{" | "!") => true,
            _ => starts_with_word || matches!(after.kind, Kind::Name),
        };
        if !is_keyword {
            return Ok(None);
        }
        self.advance()?;
        Ok(Some(match word {
            "const" => StmtKind::Const(self.constant(None)?),
            "continue" => StmtKind::Continue,
            _ if self.at(";") || self.at("}") => StmtKind::Return(None),
            _ => StmtKind::Return(Some(self.expr()?)),
        }))
    }

    fn is_return_callable(&mut self) -> bool {
        let text = self.text;
        *self.declared.is_return_callable.get_or_insert_with(|| {
            let (mut lexer, mut before) = (Lexer::new(text), "");
            while let Some(token) = lexer.token().ok().filter(|token| !matches!(token.kind, Kind::End)) {
                if matches!((before, token.text), ("fn" | "struct", "return")) {
                    return true;
                }
                before = token.text;
            }
            false
        })
    }

    /// What follows `const`, up to the `;`.
    pub(super) fn constant(&mut self, annotation: Option<Origin>) -> Result<Constant> {
        let name = self.name()?;
        if JUMP_WORDS.contains(&&*name.text) {
            fail!(name.span, "a constant cannot be called `{name}`");
        }
        let of = self.type_after(":")?;
        self.expect("=")?;
        Ok(Constant { annotation, name, of, value: self.expr()? })
    }
}
