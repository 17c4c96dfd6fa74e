//! Prints what stands at the file's scope: the tables, the routines and the kernel function.

use super::literal::Literal;
use super::{Form, OWN_NAME, Printer};
use crate::Scalar;
use crate::kernel::{Binding, BufferId, Routine, Storage};

impl Printer<'_> {
    pub(super) fn file(&mut self) {
        let ir = self.ir;
        for &table in &ir.tables {
            self.table(table);
        }
        for (position, routine) in ir.routines.iter().enumerate() {
            self.routine(position, routine);
        }
        match self.form {
            Form::Kernel => self.kernel(),
            Form::Phase => self.phase(),
        }
    }

    fn table(&mut self, table: BufferId) {
        let buffer = &self.ir[table];
        self.text("constant ");
        self.type_name(buffer.element);
        self.text(" ");
        self.name(table);
        self.text("[] = {");
        self.list(buffer.constants(), |printer, value| {
            printer.show(Literal(Scalar::from_bits(buffer.element, value.bits())));
        });
        self.text("};\n\n");
    }

    pub(super) fn routine_name(&mut self, position: usize) {
        let role = self.ir.routines[position].name.role;
        self.show(format_args!("{OWN_NAME}_{role}{position}"));
    }

    /// A routine gives its results through pointers that follow its parameters.
    fn routine(&mut self, position: usize, routine: &Routine) {
        if routine.no_inline {
            self.text("__attribute__((noinline)) ");
        }
        if let Some(bits) = routine.vector_bits {
            self.show(format_args!("__attribute__((min_vector_width({bits}))) "));
        }
        self.text("void ");
        self.routine_name(position);
        self.text("(");
        self.list(&routine.parameters, |printer, &parameter| printer.declarator(parameter));
        for (number, &result) in routine.results.iter().enumerate() {
            if number > 0 || !routine.parameters.is_empty() {
                self.text(", ");
            }
            self.type_name(self.ir[result].ty);
            self.show(format_args!("* result{number}"));
        }
        self.text(") {\n");
        self.statements(&routine.body);
        for (number, &result) in routine.results.iter().enumerate() {
            self.show(format_args!("  *result{number} = "));
            self.value(result);
            self.text(";\n");
        }
        self.text("}\n\n");
    }

    fn kernel(&mut self) {
        let ir = self.ir;
        self.show(format_args!("__attribute__((reqd_work_group_size({}, 1, 1)))\n", ir.group));
        if let Some(lanes) = ir.properties.sub_group {
            self.show(format_args!("__attribute__((intel_reqd_sub_group_size({lanes})))\n"));
        }
        self.show(format_args!("kernel void {OWN_NAME}("));
        for (position, parameter) in ir.parameters.iter().enumerate() {
            self.text(if position == 0 { "\n    " } else { ",\n    " });
            self.declarator(parameter.binding);
        }
        self.text(") {\n");
        self.statements(&ir.body);
        self.text("}\n");
    }

    /// Prints the type and the name of a value, or of a pointer to a buffer.
    pub(super) fn declarator(&mut self, binding: impl Into<Binding>) {
        let binding = binding.into();
        match binding {
            Binding::Value(id) => self.type_name(self.ir[id].ty),
            Binding::Buffer(id) => {
                let buffer = &self.ir[id];
                match buffer.storage {
                    Storage::Image(rank) => self.show(format_args!("read_only image{rank}d_t")),
                    _ => self.pointer_type(id, buffer.element),
                }
                if buffer.is_restrict {
                    self.text(" restrict");
                }
            }
        }
        self.text(" ");
        self.name(binding);
    }
}
