//! The text of a kernel spec, in the notation of the IR's own.

use super::{Capture, KernelSpec, Location};
use crate::host_ir::Expr;
use crate::ir::{Function, Printer};

impl KernelSpec {
    /// What the kernel takes from the host program, and its statements. Calls have the names of these helpers.
    pub fn text(&self, helpers: &[Function]) -> String {
        let mut printer = Printer::new(&self.function, helpers);
        let mut inputs = Vec::new();
        for Capture { value, location } in &self.captures {
            match location {
                Location::Host(Expr::Const(constant)) => printer.define_constant(*value, *constant),
                _ => inputs.push(*value),
            }
        }
        let inputs = printer.declare(&inputs);
        printer.line(format_args!("takes ({inputs})"));
        for stmt in &self.prologue {
            printer.statement(stmt);
        }
        for stage in &self.stages {
            let sink = printer.sink(&stage.sink);
            let indices: Vec<String> = stage.axes.iter().map(|axis| printer.label(axis.index)).collect();
            if indices.is_empty() {
                printer.line("once {");
            } else {
                printer.line(format_args!("{sink} {} {{", indices.join(", ")));
            }
            printer.body(&stage.body, &stage.results);
            printer.close_parallel(&stage.sink);
        }
        printer.finish()
    }
}
