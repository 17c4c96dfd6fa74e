//! Lets stored tuning overrule the cost model's choice between two forms of the same statements.
//!
//! A rewrite that may not pay keeps both forms under a condition on the sizes. Tuning changes only that condition, and
//! only within the size class that was measured. It does so before anything is proved from the condition.

use std::cell::RefCell;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::Tuned;
use crate::ir::{Function, Label, Note, Origin, Prim, Value};
use crate::opt::Writer;

/// The choices of one entry.
#[derive(Default)]
pub(crate) struct FormChoices<'a> {
    tuned: &'a [Tuned],
    /// The position among the entry's inputs of each `i64` that a size class can name.
    sizes: FxHashMap<&'a str, usize>,
    /// The names of the forms that the rewrites have made so far.
    offered: RefCell<BTreeSet<String>>,
}

impl<'a> FormChoices<'a> {
    pub fn new(tuned: &'a [Tuned], sizes: FxHashMap<&'a str, usize>) -> Self {
        Self { tuned, sizes, offered: RefCell::default() }
    }

    /// For one pass over the entry's function.
    pub fn chooser(&self, function: &Function) -> Chooser<'_> {
        Chooser { choices: self, inputs: function.body.params.clone() }
    }

    fn knows_sizes_of(&self, tuned: &Tuned) -> bool {
        tuned.sizes.0.keys().all(|name| self.sizes.contains_key(name.as_str()))
    }

    pub fn names(&self) -> Vec<String> {
        self.offered.borrow().iter().cloned().collect()
    }

    /// Says what became of each tuned choice.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for tuned in self.tuned {
            for (name, &is_taken) in &tuned.forms {
                let fate = match is_taken {
                    _ if !self.knows_sizes_of(tuned) => "is skipped: the entry has other sizes",
                    _ if !self.offered.borrow().contains(name) => "is skipped: there is no such form, or a pin decides",
                    true => "takes this form",
                    false => "avoids this form",
                };
                let text = format!("{name}: the choice tuned for {} {fate}", tuned.sizes);
                notes.push(Note { origin: Origin("stored tuning".into()), text });
            }
        }
        notes
    }
}

pub(crate) struct Chooser<'a> {
    choices: &'a FormChoices<'a>,
    inputs: Vec<Value>,
}

impl Chooser<'_> {
    /// Whether a call takes the form with this name, given whether the cost model expects it to pay.
    pub fn choose(&self, writer: &mut Writer<'_>, form: &Label, should_pay: Value) -> Value {
        let name = form.to_string();
        let mut is_taken = should_pay;
        // Where classes overlap, the first decides.
        for tuned in self.choices.tuned.iter().rev().filter(|tuned| self.choices.knows_sizes_of(tuned)) {
            let Some(&measured) = tuned.forms.get(&name) else { continue };
            let mut bounds = Vec::new();
            for (size, range) in &tuned.sizes.0 {
                let size = self.inputs[self.choices.sizes[size.as_str()]];
                let [least, most] = range.map(|end| writer.constant(end));
                bounds.extend([writer.prim(Prim::Le, &[least, size]), writer.prim(Prim::Le, &[size, most])]);
            }
            let (is_in_class, measured) = (writer.fold(Prim::And, true, &bounds), writer.constant(measured));
            is_taken = writer.prim(Prim::Select, &[is_in_class, measured, is_taken]);
        }
        self.choices.offered.borrow_mut().insert(name);
        is_taken
    }
}
