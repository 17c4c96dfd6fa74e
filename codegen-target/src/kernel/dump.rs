//! The listing of a kernel, for people.
//!
//! ```text
//! kernel(group 256)
//!   x.0: global f32[] read-only
//!   y.1: global f32[]
//! {
//!   %2: index = local_id()
//!   %3: f32 = load x.0[2*%2 + 1]
//!   store y.1[%2] = mul(%3, %3)
//! }
//! ```
//!
//! A number is the one that the same thing has in the OpenCL C. A listing uses the program's names where it knows them.
//! It must also show a kernel that is malformed, so what has not been declared appears with `?` for its number.

use std::fmt::{self, Display, Formatter, Write};

use super::{Alignment, Atomic, Binding, BufferId, Id, Intrinsic, KernelIr, Node, Numbering, Place, Poly};
use super::{Routine, Stmt, Storage, Ty};
use crate::Prim;

impl Display for KernelIr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let listing = Lister { ir: self, numbering: Numbering::of(self) };
        for &table in &self.tables {
            writeln!(f, "{}", listing.declaration(table))?;
        }
        for (position, routine) in self.routines.iter().enumerate() {
            listing.routine(f, position, routine)?;
        }
        writeln!(f, "kernel(group {})", self.group)?;
        for parameter in &self.parameters {
            writeln!(f, "  {}", listing.declaration(parameter.binding))?;
        }
        writeln!(f, "{{")?;
        listing.block(f, &self.body, 1)?;
        writeln!(f, "}}")
    }
}

impl KernelIr {
    /// A broken rule, with the statement that breaks it.
    pub(super) fn blame(&self, stmt: &Stmt, rule: &str) -> String {
        format!("{rule}: `{}`", Lister { ir: self, numbering: Numbering::of(self) }.head(stmt))
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(if self.index { "index" } else { self.scalar.name() })?;
        if self.width > 1 { write!(f, " x{}", self.width) } else { Ok(()) }
    }
}

struct Lister<'a> {
    ir: &'a KernelIr,
    numbering: Numbering,
}

fn joined(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// `SubGroupShuffle` as `sub_group_shuffle`.
fn snake_case(name: impl fmt::Debug) -> String {
    let mut text = String::new();
    for letter in format!("{name:?}").chars() {
        if letter.is_ascii_uppercase() && !text.is_empty() {
            text.push('_');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}

impl Lister<'_> {
    fn name(&self, binding: impl Into<Binding>) -> String {
        let binding = binding.into();
        let number = self.numbering.get(binding).map_or("?".into(), |number| number.to_string());
        match self.ir.name(binding) {
            Some(name) => format!("{name}.{number}"),
            None => format!("%{number}"),
        }
    }

    fn declaration(&self, binding: impl Into<Binding>) -> String {
        match binding.into() {
            Binding::Value(id) => format!("{}: {}", self.name(id), self.ir[id].ty),
            Binding::Buffer(id) => format!("{}: {}", self.name(id), self.buffer(id)),
        }
    }

    fn buffer(&self, id: BufferId) -> String {
        let buffer = &self.ir[id];
        let element = buffer.element;
        let mut text = match &buffer.storage {
            Storage::Global { offset: None } => format!("global {element}[]"),
            Storage::Global { offset: Some(offset) } => format!("global {element}[] from {}", self.value(*offset)),
            Storage::Slot(slot) => format!("{element} in slot {slot}"),
            Storage::Local(len) => format!("local {element}[{len}]"),
            Storage::Private(len) => format!("private {element}[{len}]"),
            Storage::Cold(len) => format!("cold private {element}[{len}]"),
            Storage::Constant(values) => {
                return format!("constant {element}[{}]", joined(values.iter().map(ToString::to_string)));
            }
            Storage::Image(rank) => return format!("image with {rank} axes"),
            Storage::View { base, offset, unit } => {
                let scale = if *unit == 1 { String::new() } else { format!("{unit}*") };
                format!("global {element}[] at {}[{scale}{}]", self.name(*base), self.value(*offset))
            }
            Storage::Banks(banks) => return format!("[{}]", joined(banks.iter().map(|&bank| self.name(bank)))),
            Storage::Bank { banks, number } => return format!("{}[{}]", self.name(*banks), self.value(*number)),
        };
        if !buffer.writable {
            text += " read-only";
        }
        if buffer.alignment > buffer.element_bytes() {
            text += &format!(" aligned({})", buffer.alignment);
        }
        text
    }

    fn routine(&self, f: &mut Formatter<'_>, position: usize, routine: &Routine) -> fmt::Result {
        writeln!(f, "routine {}.{position}{}", routine.name, if routine.no_inline { " not inlined" } else { "" })?;
        for &parameter in &routine.parameters {
            writeln!(f, "  {}", self.declaration(parameter))?;
        }
        writeln!(f, "{{")?;
        self.block(f, &routine.body, 1)?;
        if !routine.results.is_empty() {
            writeln!(f, "  give {}", self.values(&routine.results))?;
        }
        writeln!(f, "}}")
    }

    fn block(&self, f: &mut Formatter<'_>, block: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in block {
            write!(f, "{indent}{}", self.head(stmt))?;
            for (position, inner) in stmt.blocks().enumerate() {
                if position == 0 || !inner.is_empty() {
                    f.write_str(if position == 0 { " {\n" } else { " else {\n" })?;
                    self.block(f, inner, depth + 1)?;
                    write!(f, "{indent}}}")?;
                }
            }
            f.write_char('\n')?;
        }
        Ok(())
    }

    /// A statement without its blocks.
    fn head(&self, stmt: &Stmt) -> String {
        match *stmt {
            Stmt::Let(id) | Stmt::Effect(id) => format!("{} = {}", self.declaration(id), self.definition(id)),
            Stmt::Declare(id, None) => format!("var {}", self.declaration(id)),
            Stmt::Declare(id, Some(value)) => format!("var {} = {}", self.declaration(id), self.value(value)),
            Stmt::Assign(id, value) => format!("{} = {}", self.name(id), self.value(value)),
            Stmt::DeclareBuffer(id) => self.declaration(id),
            Stmt::Store(place, value) => format!("store {} = {}", self.place(place), self.value(value)),
            Stmt::Block(_) => "scope".into(),
            Stmt::If(condition, ..) => format!("if {}", self.value(condition)),
            Stmt::For { counter, start, end, unroll, .. } => {
                let unroll = unroll.map_or(String::new(), |factor| format!(" unroll({factor})"));
                format!("for {} in {} .. {}{unroll}", self.name(counter), self.value(start), self.value(end))
            }
            Stmt::Loop(_) => "loop".into(),
            Stmt::MaskedStore { place, value, mask } => {
                format!("store {} = {} where {}", self.place(place), self.value(value), self.value(mask))
            }
            Stmt::Prefetch(place) => format!("prefetch {}", self.place(place)),
            Stmt::Fail(fault) => {
                let details = self.values(&fault.details);
                format!("fail at {} where {} with {details}", self.value(fault.site), self.value(fault.when))
            }
            Stmt::Call { routine, ref arguments, ref results } => {
                let arguments = joined(arguments.iter().map(|&argument| match argument {
                    Binding::Value(id) => self.value(id),
                    Binding::Buffer(id) => self.name(id),
                }));
                let name = self.ir.routines.get(routine).map_or("?".into(), |routine| routine.name.to_string());
                let assigned = if results.is_empty() { String::new() } else { self.values(results) + " = " };
                format!("{assigned}call {name}.{routine}({arguments})")
            }
            Stmt::Label(label) => format!("label {}", label.0),
            Stmt::Goto { label, when: None } => format!("goto {}", label.0),
            Stmt::Goto { label, when: Some(condition) } => format!("goto {} if {}", label.0, self.value(condition)),
            Stmt::Break | Stmt::Return | Stmt::Barrier | Stmt::StoreFence | Stmt::DecoyLoop => snake_case(stmt),
        }
    }

    fn value(&self, id: Id) -> String {
        if self.ir[id].is_inline { self.definition(id) } else { self.name(id) }
    }

    fn values(&self, ids: &[Id]) -> String {
        joined(ids.iter().map(|&id| self.value(id)))
    }

    fn definition(&self, id: Id) -> String {
        let call = |name: &str, operands: &[Id]| format!("{name}({})", self.values(operands));
        match self.ir[id].node {
            Node::Const(value) if self.ir[id].ty.width == 1 => value.to_string(),
            Node::Const(value) => format!("splat({value})"),
            Node::Symbol(_) => self.name(id),
            Node::Iota => "iota".into(),
            Node::Poly(ref poly) | Node::WidePoly(ref poly) => self.sum(poly),
            Node::Product(ref factors) => Vec::from_iter(factors.iter().map(|&factor| self.value(factor))).join("*"),
            Node::Splat(scalar) => call("splat", &[scalar]),
            Node::Lane(vector, lane) => format!("lane{lane}({})", self.value(vector)),
            Node::Pack(ref lanes) => format!("<{}>", self.values(lanes)),
            Node::Prim(Prim::Convert(to), ref operands) => call(to.name(), operands),
            Node::Prim(Prim::Reinterpret(to), ref operands) => call(&format!("as_{to}"), operands),
            Node::Prim(prim, ref operands) => call(&snake_case(prim), operands),
            Node::Any(mask) => call("any", &[mask]),
            Node::Read(variable) => self.name(variable),
            Node::MaskedLoad(place, mask) => format!("load {} where {}", self.place(place), self.value(mask)),
            Node::Load(place) => format!("load {}", self.place(place)),
            Node::Intrinsic(Intrinsic::Native(prim), ref operands) => {
                call(&format!("native_{}", snake_case(prim)), operands)
            }
            Node::Intrinsic(Intrinsic::RoundToward(toward), ref operands) => {
                call(&format!("round_{}", snake_case(toward)), operands)
            }
            Node::Intrinsic(intrinsic, ref operands) => call(&snake_case(intrinsic), operands),
            Node::Atomic(atomic, place, ref operands) => {
                let name = if let Atomic::Combine(prim) = atomic { snake_case(prim) } else { snake_case(atomic) };
                format!("atomic {} at {}", call(&name, operands), self.place(place))
            }
            Node::Texel(image, ref coordinates) => format!("texel {}[{}]", self.name(image), self.values(coordinates)),
            Node::Removed => "removed".into(),
        }
    }

    fn sum(&self, poly: &Poly) -> String {
        let mut terms = Vec::new();
        for &(atom, coefficient) in &poly.terms {
            terms.push(match coefficient {
                1 => self.value(atom),
                -1 => format!("-{}", self.value(atom)),
                _ => format!("{coefficient}*{}", self.value(atom)),
            });
        }
        if poly.constant != 0 || terms.is_empty() {
            terms.push(poly.constant.to_string());
        }
        terms.join(" + ").replace("+ -", "- ")
    }

    fn place(&self, place: Place) -> String {
        let alignment = match place.alignment {
            Alignment::Element => "",
            Alignment::Vector => "aligned ",
            Alignment::Streaming => "streaming ",
        };
        format!("{alignment}{}[{}]", self.name(place.buffer), self.value(place.index))
    }
}
