//! Prints the kernel IR as OpenCL C.
//!
//! The printer decides nothing, and does not know the target. After the [passes](crate::kernel::passes), each node and
//! statement has one spelling. Where that is a macro or a function of our own, the kernel gets its definition in the
//! [prelude].
//!
//! The text is canonical: it follows from what the kernel computes alone. Identifiers are roles with numbers, and the
//! kernel's name is a hash of the rest. So equal kernels have equal texts, in any program and at any place in it.

mod expression;
mod function;
mod literal;
mod long;
mod phase;
mod prelude;
mod statement;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use prelude::Snippet;

use crate::ScalarType;
use crate::host_ir::{Argument, Kernel, Listing, ParameterName, ParameterType};
use crate::kernel::{AddressSpace, Binding, BufferId, FloatMode, Identifier, KernelIr, Numbering, Storage, Ty};
use crate::machine::MOST_VECTOR;

/// Stands for the kernel's name until the text has been hashed. It is not a character of C.
const OWN_NAME: char = '@';

/// A finished kernel.
pub(crate) struct Printed {
    pub kernel: Kernel,
    /// What the runtime passes for its parameters.
    pub args: Vec<Argument>,
    /// The size of its parameter list.
    pub parameter_bytes: u64,
}

/// Prints a kernel that has been through the passes.
pub(crate) fn print(mut ir: KernelIr) -> Printed {
    let numbering = Numbering::of(&ir);
    let mut printer = Printer::new(&ir, &numbering, Form::Kernel);
    printer.file();
    let Printer { snippets, out: own_text, .. } = printer;

    let mut source = String::new();
    let mut prelude_lengths = Vec::new();
    for snippet in snippets {
        let piece = snippet.definition() + "\n";
        prelude_lengths.push(piece.len());
        source += &piece;
    }
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(own_text.as_bytes(), xxhash_rust::xxh3::xxh3_64(source.as_bytes()));
    let name = format!("kernel_{hash:016x}");
    source += &own_text.split(OWN_NAME).collect::<Vec<_>>().join(&name);

    let args = ir.parameters.iter().filter_map(|parameter| parameter.argument.clone()).collect();
    let parameter_bytes = ir.properties.parameter_bytes;
    let kernel = Kernel {
        name,
        source,
        prelude_lengths,
        legend: legend(&ir, &numbering),
        options: build_options(ir.properties.float_mode).into(),
        group: ir.group,
        local_bytes: ir.local_bytes(),
        private_bytes: ir.properties.private_bytes,
        tables: std::mem::take(&mut ir.properties.uploaded_tables).into(),
        can_fail: ir.properties.can_fail,
        reads_status: ir.properties.reads_status,
        can_idle: ir.properties.can_idle,
        call_signature: parameter_types(&ir).filter(|_| ir.properties.only_calls_body),
        listing: Listing::of(ir.shrunk()),
    };
    Printed { kernel, args, parameter_bytes }
}

fn build_options(float_mode: FloatMode) -> &'static str {
    match float_mode {
        FloatMode::Standard => "-w",
        FloatMode::ExactDivide => "-w -cl-fp32-correctly-rounded-divide-sqrt",
        FloatMode::Fast => "-w -cl-mad-enable",
    }
}

/// What a kernel's parameters take, if that is nothing but scalars and global buffers.
fn parameter_types(ir: &KernelIr) -> Option<Vec<ParameterType>> {
    let mut signature = Vec::new();
    for parameter in &ir.parameters {
        signature.push(match parameter.binding {
            Binding::Value(id) => ParameterType::Scalar(ir[id].ty.scalar),
            Binding::Buffer(id) if matches!(ir[id].storage, Storage::Image(_)) => return None,
            Binding::Buffer(id) if ir[id].storage.space() == AddressSpace::Global => ParameterType::Buffer,
            Binding::Buffer(_) => return None,
        });
    }
    Some(signature)
}

fn legend(ir: &KernelIr, numbering: &Numbering) -> Vec<ParameterName> {
    let mut legend = Vec::new();
    for parameter in &ir.parameters {
        if let Some(source) = ir.name(parameter.binding).and_then(|name| name.source.as_deref()) {
            let Identifier { role, number } = numbering.identifier(ir, parameter.binding);
            legend.push(ParameterName { parameter: format!("{role}{number}"), source: source.into() });
        }
    }
    legend
}

/// A `bool` is a `uchar` only in memory.
fn scalar_name(scalar: ScalarType) -> &'static str {
    if scalar == ScalarType::Bool { "bool" } else { scalar.opencl_name() }
}

/// What a kernel's body is printed as.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Kernel,
    /// A function that is told which work-item it is: see [`phase`].
    Phase,
}

struct Printer<'a> {
    ir: &'a KernelIr,
    form: Form,
    numbering: &'a Numbering,
    /// The definitions that the text uses so far.
    snippets: BTreeSet<Snippet>,
    out: String,
    /// How many blocks are open.
    depth: usize,
}

impl<'a> Printer<'a> {
    fn new(ir: &'a KernelIr, numbering: &'a Numbering, form: Form) -> Self {
        Self { ir, form, numbering, snippets: BTreeSet::from([Snippet::NoContraction]), out: String::new(), depth: 0 }
    }

    fn text(&mut self, text: &str) {
        self.out.push_str(text);
    }

    fn show(&mut self, value: impl Display) {
        write!(self.out, "{value}").expect("a string takes any text");
    }

    /// Most of a kernel is names with numbers, and `std::fmt` would take half of the time that printing does.
    fn number(&mut self, value: u64) {
        if value >= 10 {
            self.number(value / 10);
        }
        self.out.push(char::from(b'0' + (value % 10) as u8));
    }

    /// Prints items with a comma between each two.
    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                self.text(", ");
            }
            print(self, item);
        }
    }

    /// Prints the name of a definition, which the kernel now gets.
    fn snippet(&mut self, snippet: Snippet) {
        self.snippets.insert(snippet);
        self.snippets.extend(snippet.long_types());
        self.show(snippet);
    }

    fn name(&mut self, binding: impl Into<Binding>) {
        let binding = binding.into();
        // The kernels of one program share the file's scope.
        if let Binding::Buffer(buffer) = binding
            && matches!(&self.ir[buffer].storage, Storage::Constant(values) if !values.is_empty())
        {
            self.out.extend([OWN_NAME, '_']);
        }
        let Identifier { role, number } = self.numbering.identifier(self.ir, binding);
        self.text(role);
        self.number(number.into());
    }

    fn type_name(&mut self, ty: impl Into<Ty>) {
        let ty = ty.into();
        if ty.scalar == ScalarType::F64 {
            self.snippets.insert(Snippet::Doubles);
        }
        self.text(scalar_name(ty.scalar));
        if ty.width > MOST_VECTOR {
            self.snippets.insert(Snippet::LongVector(ty.scalar, ty.width));
        }
        if ty.width > 1 {
            self.number(ty.width.into());
        }
    }

    /// Prints the type of a pointer to a `pointee` that lies in a buffer.
    fn pointer_type(&mut self, buffer: BufferId, pointee: impl Into<Ty>) {
        let buffer = &self.ir[buffer];
        self.text(buffer.storage.space().name());
        self.text(match buffer.storage {
            Storage::Cold(_) => " volatile ",
            _ if buffer.writable => " ",
            _ => " const ",
        });
        self.type_name(pointee);
        self.text("*");
    }
}
