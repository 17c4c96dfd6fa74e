//! Prints statements.

use super::{Printer, Snippet, type_name};
use crate::tree::{Alignment, Id, Place, Stmt, Storage};

impl Printer<'_> {
    pub(super) fn block(&mut self, stmts: &[Stmt]) {
        self.depth += 1;
        stmts.iter().for_each(|stmt| self.statement(stmt));
        self.depth -= 1;
    }

    fn braced(&mut self, head: &str, body: &[Stmt]) {
        self.line(format_args!("{head}{{"));
        self.block(body);
        self.line(format_args!("}}"));
    }

    fn statement(&mut self, stmt: &Stmt) {
        let text = match stmt {
            Stmt::Let(id) if !self.live.has(*id) => return,
            Stmt::Let(id) | Stmt::Effect(id) => format!("{} = {};", self.declaration(*id), self.definition(*id)),
            Stmt::Declare(name, None) => format!("{};", self.declaration(*name)),
            Stmt::Declare(name, Some(value)) => format!("{} = {};", self.declaration(*name), self.bare(*value)),
            Stmt::Assign(name, value) => format!("{} = {};", self.operand(*name), self.bare(*value)),
            Stmt::DeclareBuffer(id) if !self.live.buffers[id.0 as usize] => return,
            Stmt::DeclareBuffer(id) => {
                let buffer = self.buffer(*id);
                let (name, element) = (&buffer.name, type_name(buffer.element.into()));
                match buffer.storage {
                    Storage::Cold(len) => {
                        let alignment = if self.dialect.is_cpu { 128 } else { 8 };
                        format!("volatile {element} {name}[{len}] __attribute__((aligned({alignment})));")
                    }
                    Storage::Private(len) => format!("{element} {name}[{}];", len.max(1)),
                    _ => unreachable!("other memory is declared at the top"),
                }
            }
            Stmt::Store(place, value) => self.store(*place, *value),
            Stmt::If(condition, then, otherwise) => return self.branch(*condition, then, otherwise),
            Stmt::For { counter, start, end, unroll, body } => {
                if let Some(factor) = unroll {
                    self.line(format_args!("#pragma unroll {factor}"));
                }
                let (name, first, end) = (self.operand(*counter), self.bare(*start), self.operand(*end));
                let head = format!("for ({} = {first}; {name} < {end}; {name}++) ", self.declaration(*counter));
                return self.braced(&head, body);
            }
            Stmt::Loop(body) => return self.braced("for (;;) ", body),
            Stmt::Prefetch(place) => format!("{}({});", self.snippet(Snippet::Prefetch), self.address(*place)),
            Stmt::Break => "break;".into(),
            Stmt::Return => "return;".into(),
            Stmt::Barrier => "barrier(CLK_LOCAL_MEM_FENCE);".into(),
            Stmt::StoreFence => format!("{}();", self.snippet(Snippet::StoreFence)),
            Stmt::Fail { site, when, details: [a, b] } => {
                let ty = self.ty(*a);
                let lanes = if ty.width > 1 { format!("{}, ", self.bare(*when)) } else { String::new() };
                self.snippet(Snippet::Fail(ty.scalar, 1));
                let name = self.snippet(Snippet::Fail(ty.scalar, ty.width));
                format!("{name}(status, sequence, {site}, {lanes}{}, {});", self.bare(*a), self.bare(*b))
            }
            Stmt::Call { routine, values, buffers, results } => {
                let routine = &self.state.routines[*routine];
                let mut args: Vec<String> = values.iter().map(|&value| self.bare(value)).collect();
                args.extend(buffers.iter().map(|&buffer| self.buffer(buffer).name.clone()));
                args.extend(results.iter().map(|&result| format!("&{}", self.operand(result))));
                args.extend(routine.can_fail.then(|| "status, sequence".into()));
                format!("{}({});", routine.name, args.join(", "))
            }
        };
        self.line(format_args!("{text}"));
    }

    fn branch(&mut self, condition: Id, then: &[Stmt], otherwise: &[Stmt]) {
        let mut condition = self.bare(condition);
        if condition == "true" {
            return self.braced("", then);
        }
        if then.iter().any(|stmt| matches!(stmt, Stmt::Fail { .. })) {
            condition = format!("{}({condition})", self.snippet(Snippet::Unlikely));
        }
        self.line(format_args!("if ({condition}) {{"));
        self.block(then);
        if !otherwise.is_empty() {
            self.line(format_args!("}} else {{"));
            self.block(otherwise);
        }
        self.line(format_args!("}}"));
    }

    /// The address of an access.
    pub(super) fn address(&mut self, place: Place) -> String {
        format!("{} + ({})", self.buffer(place.buffer).name, self.subscript(place.index))
    }

    fn store(&mut self, place: Place, value: Id) -> String {
        let (buffer, ty, value) = (self.buffer(place.buffer), self.ty(value), self.bare(value));
        if ty.width == 1 && ty.scalar == buffer.element {
            return format!("{}[{}] = {value};", buffer.name, self.subscript(place.index));
        }
        let (address, pointer) = (self.address(place), buffer.pointer_to(&type_name(ty)));
        match place.alignment {
            Alignment::Vector => format!("*({pointer})({address}) = {value};"),
            Alignment::Streaming => format!("{}({value}, ({pointer})({address}));", self.snippet(Snippet::Stream)),
            Alignment::Element => {
                let name = self.snippet(Snippet::Store(ty.scalar, ty.width));
                format!("{name}({}, {address}, {value});", buffer.space())
            }
        }
    }
}
