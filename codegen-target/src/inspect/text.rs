//! Lines of text, and small pieces of English.

use std::fmt::{Display, Write};

use cltailor_clinfo::Printable;

/// Deeper lines are indented no further, so that a text grows no faster than its program.
const MAX_INDENTATION: usize = 80;

/// Indented lines. Whatever goes into a line stays on that line.
#[derive(Default)]
pub(super) struct Lines {
    text: String,
    indentation: usize,
}

impl Lines {
    pub fn line(&mut self, line: impl Display) {
        let indentation = self.indentation.min(MAX_INDENTATION);
        writeln!(self.text, "{:indentation$}{}", "", Printable(&line.to_string())).expect("a string takes any text");
    }

    /// A `//` comment that is safe in OpenCL C, where a backslash or a trigraph could continue it on the next line.
    pub fn comment(&mut self, comment: impl Display) {
        self.line(format_args!("// {}", comment.to_string().replace(['\\', '?'], " ")));
    }

    /// Text from one of the generator's own printers.
    pub fn verbatim(&mut self, text: &str) {
        self.text += text;
    }

    /// Ends a paragraph, unless that has been done.
    pub fn blank(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn indent(&mut self, columns: usize) {
        self.indentation += columns;
    }

    pub fn outdent(&mut self, columns: usize) {
        self.indentation -= columns;
    }

    /// The text, which ends with one line end.
    pub fn finish(mut self) -> String {
        self.text.truncate(self.text.trim_end().len());
        self.text + "\n"
    }
}

/// "a", "a and b", or "a, b and c".
pub(super) fn enumerate(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

/// Each name in backticks.
pub(super) fn ticked<T: Display>(names: impl IntoIterator<Item = T>) -> Vec<String> {
    names.into_iter().map(|name| format!("`{name}`")).collect()
}

/// The items without repeats, in the order in which they first come.
pub(super) fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = rustc_hash::FxHashSet::default();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}
