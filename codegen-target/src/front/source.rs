//! Places in a DSL's own source.

use super::Diagnostic;
use super::diagnostic::Problem;
use super::syntax::Span;
use crate::Origin;

/// A file of DSL source. It names places for [`Body::at`](crate::builder::Body::at), and shows errors at them.
///
/// ```
/// # use cltailor_codegen_target::SourceFile;
/// let source = SourceFile::new("model.dsl", "a = 1\nb = a / 0\n");
/// let origin = source.origin(12);
/// assert_eq!(origin.to_string(), "model.dsl:2:7");
/// assert!(source.diagnostic(&origin, "division by zero").to_string().contains("2 | b = a / 0"));
/// ```
#[derive(Clone, Debug)]
pub struct SourceFile {
    name: String,
    text: String,
    line_starts: Vec<usize>,
}

impl SourceFile {
    /// A file with this name and content. A BOM is dropped.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name: name.into(), text, line_starts }
    }

    /// Its content.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// `name:line:column` for a byte offset in [`Self::text`]. An offset past the end stands for the end.
    pub fn origin(&self, offset: usize) -> Origin {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        let column = self.text[self.line_starts[line - 1]..offset].chars().count() + 1;
        Origin(format!("{}:{line}:{column}", self.name).into())
    }

    /// An error that shows the line which the origin names, if that is in this file.
    pub fn diagnostic(&self, origin: &Origin, message: impl Into<String>) -> Diagnostic {
        match self.span(origin) {
            Some(span) => Diagnostic::new(*Problem::new(span, message.into()), &self.name, &self.text),
            None => Diagnostic::without_text(message.into(), origin.clone()),
        }
    }

    fn span(&self, origin: &Origin) -> Option<Span> {
        let (line, column) = origin.0.strip_prefix(&self.name)?.strip_prefix(':')?.split_once(':')?;
        let (line, column): (u32, u32) = (line.parse().ok()?, column.parse().ok()?);
        let line_start = *self.line_starts.get(line.checked_sub(1)? as usize)?;
        let text = self.text[line_start..].split('\n').next()?;
        let mut offsets = text.char_indices().map(|(at, _)| at).chain([text.len()]);
        let start = u32::try_from(line_start + offsets.nth(column.checked_sub(1)? as usize)?).ok()?;
        Some(Span { start, end: start, line, column })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_offset_is_shown_at_its_own_place() {
        let source = SourceFile::new(r"C:\größe.dsl", "\u{feff}∇F(p)\r\n\nlast\n");
        assert_eq!(source.origin(3).to_string(), r"C:\größe.dsl:1:2");
        for offset in 0..source.text().len() + 3 {
            let origin = source.origin(offset);
            let diagnostic = source.diagnostic(&origin, "wrong");
            assert_eq!(diagnostic.origin(), &origin);
            assert!(diagnostic.position().is_some(), "{origin}");
        }
    }

    #[test]
    fn a_place_elsewhere_is_named_without_a_line() {
        let source = SourceFile::new("a.dsl", "one\ntwo");
        for place in ["b.dsl:1:1", "a.dsl:3:1", "a.dsl:0:1", "a.dsl:1:0", "a.dsl:1:5", "a.dsl"] {
            assert_eq!(source.diagnostic(&Origin(place.into()), "wrong").to_string(), format!("{place}: wrong"));
        }
    }
}
