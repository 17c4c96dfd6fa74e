//! Prints statements.

use super::{Form, Printer, Snippet};
use crate::kernel::{Alignment, Binding, BufferId, Fault, Id, Place, Stmt, Storage};

/// The flag is volatile so that the optimizer keeps the loop.
const DECOY_LOOP: &str = "for (volatile int never = 0; never != 0;) { \
    barrier(CLK_LOCAL_MEM_FENCE); if (never == 1) break; barrier(CLK_LOCAL_MEM_FENCE); }";

/// Indentation stops growing here, so that the text of a deep nest stays linear in size.
const DEEPEST_INDENT: &str = "                                ";

impl Printer<'_> {
    /// Prints a block's statements, each on a line of its own.
    pub(super) fn statements(&mut self, block: &[Stmt]) {
        self.depth += 1;
        for stmt in block {
            self.indent();
            self.statement(stmt);
            self.text("\n");
        }
        self.depth -= 1;
    }

    fn indent(&mut self) {
        self.text(&DEEPEST_INDENT[..DEEPEST_INDENT.len().min(2 * self.depth)]);
    }

    fn braced(&mut self, block: &[Stmt]) {
        self.text("{\n");
        self.statements(block);
        self.indent();
        self.text("}");
    }

    fn statement(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Block(ref body) => return self.braced(body),
            Stmt::If(condition, ref then, ref otherwise) => return self.branch(condition, then, otherwise),
            Stmt::For { counter, start, end, unroll, stays_scalar, ref body } => {
                if stays_scalar {
                    for line in ["#ifdef __clang__\n", "#pragma clang loop vectorize(disable)\n", "#endif\n"] {
                        self.text(line);
                        self.indent();
                    }
                }
                self.loop_head(counter, start, end, unroll);
                return self.braced(body);
            }
            Stmt::Loop(ref body) => {
                self.text("for (;;) ");
                return self.braced(body);
            }
            Stmt::DecoyLoop => return self.text(DECOY_LOOP),

            Stmt::Let(id) | Stmt::Effect(id) => {
                self.declarator(id);
                self.text(" = ");
                self.definition(id);
            }
            Stmt::Declare(variable, None) => self.declarator(variable),
            Stmt::Declare(variable, Some(value)) => self.initialize(variable, value),
            Stmt::Assign(variable, value) => {
                self.name(variable);
                self.text(" = ");
                self.value(value);
            }
            Stmt::DeclareBuffer(buffer) => self.declare_buffer(buffer),
            Stmt::Store(place, value) => self.store(place, value),
            Stmt::MaskedStore { place, value, mask } => {
                let ty = self.ir[value].ty;
                self.masked_access(Snippet::MaskedStore(ty.scalar, ty.width), place, &[value, mask]);
            }
            Stmt::Break => self.text("break"),
            Stmt::Return => self.text("return"),
            Stmt::Barrier if self.form == Form::Phase => self.team_barrier(),
            Stmt::Barrier => self.text("barrier(CLK_LOCAL_MEM_FENCE)"),
            Stmt::Prefetch(place) => {
                self.snippet(Snippet::Prefetch);
                self.text("(");
                self.address(place);
                self.text(")");
            }
            Stmt::StoreFence => {
                self.snippet(Snippet::StoreFence);
                self.text("()");
            }
            Stmt::Fail(fault) => self.fail(fault),
            Stmt::Call { routine, ref arguments, ref results } => self.call(routine, arguments, results),
            Stmt::Label(label) => self.show(format_args!("label{}:", label.0)),
            Stmt::Goto { label, when } => {
                if let Some(condition) = when {
                    self.condition(condition);
                }
                self.show(format_args!("goto label{}", label.0));
            }
        }
        self.text(";");
    }

    fn initialize(&mut self, variable: Id, value: Id) {
        self.declarator(variable);
        self.text(" = ");
        self.value(value);
    }

    fn condition(&mut self, condition: Id) {
        self.text("if (");
        self.value(condition);
        self.text(") ");
    }

    fn branch(&mut self, condition: Id, then: &[Stmt], otherwise: &[Stmt]) {
        self.condition(condition);
        self.braced(then);
        if !otherwise.is_empty() {
            self.text(" else ");
            self.braced(otherwise);
        }
    }

    fn loop_head(&mut self, counter: Id, start: Id, end: Id, unroll: Option<u32>) {
        if let Some(factor) = unroll {
            self.show(format_args!("#pragma unroll {factor}\n"));
            self.indent();
        }
        self.text("for (");
        self.initialize(counter, start);
        self.text("; ");
        self.name(counter);
        self.text(" < ");
        self.operand(end);
        self.text("; ");
        self.name(counter);
        self.text("++) ");
    }

    fn declare_buffer(&mut self, id: BufferId) {
        match self.ir[id].storage {
            Storage::Local(_) if self.form == Form::Phase => self.declare_shared(id),
            Storage::Local(len) => self.declare_array("local ", id, len),
            Storage::Private(len) => self.declare_array("", id, len),
            Storage::Cold(len) => self.declare_array("volatile ", id, len),
            Storage::View { base, offset, unit } => self.declare_view(id, base, offset, unit),
            Storage::Banks(ref banks) => {
                self.declarator(id);
                self.text("[] = {");
                self.list(banks, |printer, &bank| printer.name(bank));
                self.text("}");
            }
            Storage::Bank { banks, number } => {
                self.declarator(id);
                self.text(" = ");
                self.element(Place { buffer: banks, index: number, alignment: Alignment::Element });
            }
            ref storage => unreachable!("no statement of a legal kernel declares {storage:?}"),
        }
    }

    fn declare_array(&mut self, qualifier: &str, id: BufferId, len: u64) {
        let buffer = &self.ir[id];
        self.text(qualifier);
        self.type_name(buffer.element);
        self.text(" ");
        self.name(id);
        // C has no empty arrays.
        self.show(format_args!("[{}]", len.max(1)));
        if buffer.alignment > buffer.element_bytes() {
            self.show(format_args!(" __attribute__((aligned({})))", buffer.alignment));
        }
    }

    fn declare_view(&mut self, id: BufferId, base: BufferId, offset: Id, unit: u64) {
        let element = self.ir[id].element;
        let needs_cast = element != self.ir[base].element;
        self.declarator(id);
        self.text(" = ");
        if needs_cast {
            self.text("(");
            self.pointer_type(id, element);
            self.text(")(");
        }
        self.name(base);
        self.text(" + ");
        if unit > 1 {
            self.show(format_args!("{unit} * (size_t)"));
        }
        self.operand(offset);
        if needs_cast {
            self.text(")");
        }
    }

    fn store(&mut self, place: Place, value: Id) {
        let ty = self.ir[value].ty;
        let buffer = &self.ir[place.buffer];
        if buffer.is_element(ty) || place.alignment == Alignment::Vector {
            self.aligned_access(place, ty);
            self.text(" = ");
            return self.value(value);
        }
        if place.alignment == Alignment::Streaming {
            self.snippet(Snippet::Stream);
            self.text("(");
            self.value(value);
            self.text(", ");
            self.typed_address(place, ty);
        } else {
            self.snippet(Snippet::Store(ty.scalar, ty.width));
            self.show(format_args!("({}, ", buffer.storage.space().name()));
            self.address(place);
            self.text(", ");
            self.value(value);
        }
        self.text(")");
    }

    fn fail(&mut self, fault: Fault) {
        let status = fault.status.expect("a pass has given each fault its status block");
        let ty = self.ir[fault.details[0]].ty;
        let scalar = Snippet::Fail { detail: ty.scalar, looks_first: status.looks_first };
        let mut arguments = vec![status.sequence, fault.site];
        if ty.width == 1 {
            self.snippet(scalar);
        } else {
            self.snippets.insert(scalar);
            self.snippet(Snippet::FailInLanes { detail: ty.scalar, width: ty.width });
            arguments.push(fault.when);
        }
        arguments.extend(fault.details);
        self.text("(");
        self.name(status.buffer);
        self.text(", ");
        self.list(arguments, Self::value);
        self.text(")");
    }

    fn call(&mut self, routine: usize, arguments: &[Binding], results: &[Id]) {
        self.routine_name(routine);
        self.text("(");
        self.list(arguments, |printer, &argument| match argument {
            Binding::Value(id) => printer.value(id),
            Binding::Buffer(id) => printer.name(id),
        });
        if !arguments.is_empty() && !results.is_empty() {
            self.text(", ");
        }
        self.list(results, |printer, &result| {
            printer.text("&");
            printer.name(result);
        });
        self.text(")");
    }
}
