//! The checked IR: structured SSA over scalars and arrays of scalars.
//!
//! Only the checker makes it. Tuples and structs are flattened into their leaves, `var`s have become the results of
//! [`Op::If`] and the state of [`Op::Loop`], and every value is defined once, before its uses, in an enclosing block.
//! `verify` checks those rules, and `print` shows a function as text. `affine` is the form in which every stage reasons
//! about indices and sizes.

mod affine;
mod apply;
mod fault;
mod formula;
mod forward;
mod label;
mod liveness;
mod loops;
mod note;
mod op;
mod picks;
mod prim;
mod print;
mod query;
mod rename;
mod scalar;
mod signature;
mod steering;
#[cfg(test)]
mod tests;
mod verify;
mod views;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use affine::{Affine, Coefficient, Monomial};
pub use fault::{Fault, FaultKind, FaultSite};
pub use formula::{Formula, SizeOperator};
pub(crate) use label::{Label, LabelKind};
pub(crate) use liveness::last_uses;
pub(crate) use loops::LoopId;
pub use note::Note;
pub(crate) use op::{Access, Combiner, Failure, Op, Parallel, Places, Range, RowForm, Sink, View};
pub(crate) use picks::Picks;
pub use prim::Prim;
pub(crate) use print::{Printer, function_name, identifier};
pub(crate) use query::backward_slice;
pub(crate) use rename::{Renaming, for_each_value, for_each_value_in, rename};
pub use scalar::{Scalar, ScalarType};
pub use signature::{Dimension, Element, Field, Port, Record, Signature};
pub(crate) use verify::{Malformed, verify};
pub(crate) use views::ViewUses;

/// Every array has fewer elements than this along each axis and in all. Proofs about indices rely on it.
pub(crate) const MAX_ELEMENTS: u64 = 1 << 48;

/// The deepest program that the limits allow takes less stack than this in any stage, even with no optimization.
const NEEDED_STACK_BYTES: usize = 16 << 20;
/// A new stack is larger, so that a stage inside another does not need one more. Its pages cost nothing until used.
const NEW_STACK_BYTES: usize = 4 * NEEDED_STACK_BYTES;

/// Runs a stage that recurses over blocks, with stack enough for the deepest program on any thread.
pub(crate) fn with_deep_stack<T>(stage: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(NEEDED_STACK_BYTES, NEW_STACK_BYTES, stage)
}

/// A place in a program's text, or in the DSL source that it was generated from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Origin(pub Arc<str>);

impl AsRef<str> for Origin {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// One line, with any control characters escaped. `as_ref` gives the text as it was written.
impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", cltailor_clinfo::Printable(&self.0))
    }
}

/// A value of one [`Function`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A scalar (rank 0) or a dense row-major array of scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub scalar: ScalarType,
    pub rank: u8,
}

impl Type {
    pub fn is_array(self) -> bool {
        self.rank > 0
    }
}

/// As the source writes it when it names no size, such as `f32[_, _]`.
impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&Element::Scalar(self.scalar).with_sizes(vec!["_".into(); self.rank.into()]))
    }
}

impl From<ScalarType> for Type {
    fn from(scalar: ScalarType) -> Self {
        Self { scalar, rank: 0 }
    }
}

/// An operation, and the values that it defines.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stmt {
    pub results: Vec<Value>,
    pub op: Op,
    pub origin: Origin,
    pub label: Label,
}

/// Statements that take parameters from the operation around them, and give it results.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Block {
    pub params: Vec<Value>,
    pub stmts: Vec<Stmt>,
    pub results: Vec<Value>,
}

impl Block {
    /// Visits every statement at any depth, each before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        for stmt in &self.stmts {
            stmt.walk(visit);
        }
    }
}

impl Stmt {
    /// A statement that a pass makes up, and that so has no label.
    pub fn new(results: Vec<Value>, op: Op, origin: &Origin) -> Self {
        Self { results, op, origin: origin.clone(), label: Label::default() }
    }

    /// Visits this statement and every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        for block in self.op.blocks() {
            block.walk(visit);
        }
    }

    /// Visits every use of a value in this statement and inside it, the results of its blocks too.
    pub fn for_each_use(&self, visit: &mut impl FnMut(Value)) {
        self.walk(&mut |stmt| {
            stmt.op.for_each_operand(&mut *visit);
            for &value in stmt.op.blocks().flat_map(|block| &block.results) {
                visit(value);
            }
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Function {
    pub name: Arc<str>,
    pub body: Block,
    /// The type of each value.
    pub types: Vec<Type>,
    /// What the user called a value, where they named it. Only for messages and readable output.
    pub names: rustc_hash::FxHashMap<Value, Arc<str>>,
}

impl Function {
    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    /// Gives a value the name of another, unless it has one.
    pub fn name_after(&mut self, value: Value, model: Value) {
        if let Some(name) = self.names.get(&model).cloned() {
            self.names.entry(value).or_insert(name);
        }
    }

    /// A new value with the name of another.
    pub fn new_namesake(&mut self, model: Value, of: impl Into<Type>) -> Value {
        let value = self.new_value(of);
        self.name_after(value, model);
        value
    }

    /// A new value with the type and the name of another.
    pub fn new_value_like(&mut self, model: Value) -> Value {
        self.new_namesake(model, self.type_of(model))
    }

    pub fn new_value(&mut self, of: impl Into<Type>) -> Value {
        self.types.push(of.into());
        Value(self.types.len() as u32 - 1)
    }
}

/// Where a parameter of an entry's function gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    /// The scalar or array passed for this parameter of the signature.
    Argument(usize),
    /// The memory of a struct argument, seen as a 1-D array of the parameter's own scalar type.
    Raw(usize),
    /// This one of [`Signature::sizes`]; never negative.
    Size(usize),
}

/// A function that the host calls.
///
/// For each result of the signature, the function gives its value and then one `i64` for each of its axes.
/// The value of a struct result is the `u8` array of a [`Sink::Pack`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub signature: Signature,
    pub inputs: Vec<Input>,
    pub function: Function,
}

/// A checked file. A helper calls only helpers before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Module {
    pub helpers: Vec<Function>,
    pub entries: Vec<Entry>,
}
