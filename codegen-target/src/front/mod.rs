//! From text or the builder to the checked IR.

pub mod builder;
mod check;
mod diagnostic;
mod lexer;
mod limits;
mod parser;
mod printer;
mod source;
mod syntax;
#[cfg(test)]
mod tests;
mod upgrade;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use diagnostic::Diagnostic;
pub use source::SourceFile;
pub(crate) use upgrade::upgrade_released_text;

use crate::ir::{self, Signature};

/// A checked kernel program: entries, with the helpers and structs that they use.
///
/// Clones share one copy. `Display` writes its text, without comments.
///
/// ```
/// use cltailor_codegen_target::Program;
///
/// let program = Program::parse("entry sum(x: f32[n]) -> (total: f32) { reduce(+) i in 0..n { x[i] } }")?;
/// assert_eq!(program.signature(None)?.results[0].name, "total");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Program(Arc<Checked>);

struct Checked {
    file_name: Box<str>,
    text: Box<str>,
    syntax: syntax::File,
    module: ir::Module,
}

/// Why no entry of a program could be chosen.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EntryError {
    /// The program has only helpers and structs.
    #[error("the program has no entry")]
    Empty,
    /// No entry has the name.
    #[error("the program has no entry `{name}`; it has `{}`", candidates.join("`, `"))]
    Unknown {
        /// The name asked for.
        name: String,
        /// The program's entries.
        candidates: Vec<String>,
    },
    /// No name was given, and there are several entries.
    #[error("the program has several entries; choose one of `{}`", candidates.join("`, `"))]
    Ambiguous {
        /// The program's entries.
        candidates: Vec<String>,
    },
}

cltailor_clinfo::debug_as_display!(EntryError);

impl Program {
    /// Parses and checks a program's text, which messages call `<kir>`.
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        Self::parse_named("<kir>", text)
    }

    /// Parses and checks the text of a file. The name is only for messages and profiles.
    pub fn parse_named(file_name: &str, text: &str) -> Result<Self, Diagnostic> {
        let text = text.trim_start_matches('\u{feff}');
        let checked: diagnostic::Result<_> = limits::with_stack(|| {
            let syntax = parser::parse(text)?;
            let module = check::check(file_name, &syntax)?;
            Ok(Checked { file_name: file_name.into(), text: text.into(), syntax, module })
        });
        checked.map(|checked| Self(Arc::new(checked))).map_err(|problem| Diagnostic::new(*problem, file_name, text))
    }

    /// The signature of each entry, in the order written.
    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.module().entries.iter().map(|entry| &entry.signature)
    }

    /// The signature of the entry with this name, or with `None` of the only entry.
    pub fn signature(&self, entry: Option<&str>) -> Result<&Signature, EntryError> {
        self.entry(entry).map(|entry| &entry.signature)
    }

    /// Whether two programs were made from the same text and file name, so that even their messages are the same.
    pub fn has_same_source(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.0.text == other.0.text && self.0.file_name == other.0.file_name)
    }

    pub(crate) fn module(&self) -> &ir::Module {
        &self.0.module
    }

    /// The module with code for each scalar of a value's arrays, however long, unless that makes it too large.
    pub(crate) fn unrolled_module(&self) -> Option<ir::Module> {
        limits::with_stack(|| check::check_unrolling("", &self.0.syntax, limits::MEMBERS).ok())
    }

    pub(crate) fn entry(&self, name: Option<&str>) -> Result<&ir::Entry, EntryError> {
        let candidates = || self.signatures().map(|signature| signature.name.clone()).collect();
        match (&self.module().entries[..], name) {
            ([], _) => Err(EntryError::Empty),
            ([only], None) => Ok(only),
            (_, None) => Err(EntryError::Ambiguous { candidates: candidates() }),
            (entries, Some(name)) => entries
                .iter()
                .find(|entry| entry.signature.name == name)
                .ok_or_else(|| EntryError::Unknown { name: name.into(), candidates: candidates() }),
        }
    }
}

impl FromStr for Program {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        Self::parse(text)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printer::print(&self.0.syntax))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.to_string()).finish()
    }
}
