//! Names, and the numbers that keep them apart.
//!
//! A kernel's text must follow from what it computes alone, so that equal kernels are built once. Ids will not do as
//! numbers, since they also count the values that lowering made and did not use. Nor may the program's own names get
//! into the text, though a listing shows them.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::{Binding, KernelIr, Node, Stmt, walk};

/// What a variable, a buffer or a routine is called.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    /// What it is to the generated code: a word in lower case that can start an identifier.
    pub role: &'static str,
    /// What the program calls it, which may be any text.
    pub source: Option<Arc<str>>,
}

impl Name {
    pub fn role(role: &'static str) -> Self {
        Self { role, source: None }
    }

    /// A name for something that the program calls `source`, unless that is empty.
    pub fn new(role: &'static str, source: &str) -> Self {
        Self { role, source: (!source.is_empty()).then(|| source.into()) }
    }
}

/// The program's name if there is one, with nothing in it that a terminal would act on.
impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.as_deref().unwrap_or(self.role).replace(' ', "_").escape_debug().fmt(f)
    }
}

impl KernelIr {
    /// The name of a buffer or a symbol. Other values have none.
    pub fn name(&self, binding: Binding) -> Option<&Name> {
        match binding {
            Binding::Buffer(id) => Some(&self[id].name),
            Binding::Value(id) => match &self[id].node {
                Node::Symbol(name) => Some(name),
                _ => None,
            },
        }
    }
}

/// What a value or a buffer is called in a kernel's text, such as `in0` or `v17`.
pub(crate) struct Identifier {
    pub role: &'static str,
    pub number: u32,
}

/// A number for each value and buffer that is declared, in the order of the declarations.
pub(crate) struct Numbering {
    values: Vec<Option<u32>>,
    buffers: Vec<Option<u32>>,
    count: u32,
}

impl Numbering {
    pub fn of(ir: &KernelIr) -> Self {
        let mut numbering =
            Self { values: vec![None; ir.values.len()], buffers: vec![None; ir.buffers.len()], count: 0 };
        for parameter in &ir.parameters {
            numbering.declare(parameter.binding);
        }
        for &table in &ir.tables {
            numbering.declare(table.into());
        }
        for routine in &ir.routines {
            for &parameter in &routine.parameters {
                numbering.declare(parameter);
            }
            numbering.declare_all(&routine.body);
        }
        numbering.declare_all(&ir.body);
        numbering
    }

    /// The number of something that is declared. In a kernel that has been verified, all that is used is.
    pub fn get(&self, binding: impl Into<Binding>) -> Option<u32> {
        match binding.into() {
            Binding::Value(id) => self.values[id.position()],
            Binding::Buffer(id) => self.buffers[id.position()],
        }
    }

    pub fn identifier(&self, ir: &KernelIr, binding: Binding) -> Identifier {
        let role = ir.name(binding).map_or("v", |name| name.role);
        Identifier { role, number: self.get(binding).expect("what a kernel uses, it has declared") }
    }

    fn declare_all(&mut self, body: &[Stmt]) {
        walk(body, &mut |stmt| match *stmt {
            Stmt::Let(id) | Stmt::Effect(id) | Stmt::Declare(id, _) | Stmt::For { counter: id, .. } => {
                self.declare(id.into())
            }
            Stmt::DeclareBuffer(id) => self.declare(id.into()),
            _ => {}
        });
    }

    fn declare(&mut self, binding: Binding) {
        let number = match binding {
            Binding::Value(id) => &mut self.values[id.position()],
            Binding::Buffer(id) => &mut self.buffers[id.position()],
        };
        if number.is_none() {
            *number = Some(self.count);
            self.count += 1;
        }
    }
}
