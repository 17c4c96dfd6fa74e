//! Counts the statements, operations and calls of one function, to give each its [`Label`].

use rustc_hash::FxHashMap;

use crate::ir::{Label, LabelKind};

/// The words of labels that are not keywords, and so may also be the names of helpers.
const OWN_WORDS: [&str; 4] = ["step", "loop", "pack", "unpack"];

#[derive(Default)]
pub struct Labels {
    /// The statement being checked. In a parallel body, it is the one that the body is written in.
    pub current: Label,
    /// The outermost parallel operation whose body is being checked.
    body_of: Option<Label>,
    /// How many labels start with each text.
    counts: FxHashMap<String, u32>,
}

impl Labels {
    fn next(&mut self, kind: LabelKind, word: &str) -> Label {
        let stem = match &self.body_of {
            Some(operation) => format!("{operation}.{word}"),
            None => word.to_owned(),
        };
        let count = self.counts.entry(stem.clone()).or_default();
        *count += 1;
        Label::new(kind, &format!("{stem}{count}"))
    }

    /// Begins a statement, and gives the label to go back to after it.
    pub fn enter_statement(&mut self) -> Label {
        let outer = self.current.clone();
        if self.body_of.is_none() {
            self.current = self.next(LabelKind::Statement, "step");
        }
        outer
    }

    /// Begins the body of a parallel operation.
    pub fn enter_body(&mut self, operation: &Label) {
        self.body_of.get_or_insert_with(|| operation.clone());
    }

    pub fn leave_body(&mut self, operation: &Label) {
        if self.body_of.as_ref() == Some(operation) {
            self.body_of = None;
        }
    }

    /// The label of the next parallel operation with this keyword, or of the next `loop`.
    pub fn operation(&mut self, keyword: &str) -> Label {
        self.next(LabelKind::Operation, keyword)
    }

    /// The label of the next call of a helper.
    pub fn call(&mut self, helper: &str) -> Label {
        // Otherwise the first call of `blur1` and the eleventh of `blur` would both be `blur11`.
        let needs_separator = helper.ends_with(|c: char| c.is_ascii_digit() || c == '_') || OWN_WORDS.contains(&helper);
        let separator = if needs_separator { "_" } else { "" };
        self.next(LabelKind::Other, &format!("{helper}{separator}"))
    }

    /// Begins to read the fields of the entry's next struct argument.
    pub fn enter_unpacking(&mut self) {
        self.current = self.next(LabelKind::Other, "unpack");
    }

    /// Begins to lay out the entry's next struct result.
    pub fn enter_packing(&mut self) {
        self.current = self.next(LabelKind::Other, "pack");
    }
}
