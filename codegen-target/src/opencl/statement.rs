//! Prints statements.
//!
//! Blocks are printed in braces up to a depth that every C compiler takes. Deeper ones are printed flat, with labels:
//!
//! ```text
//! if (!(condition)) goto label0;      label2:;
//! …                                   if (i >= end) goto label3;
//! goto label1;                        …
//! label0:;                            i++;
//! …                                   goto label2;
//! label1:;                            label3:;
//! ```
//!
//! The driver gets the same flow graph either way, and no names clash, since each is declared once in a kernel.

use super::{Printer, Snippet, type_name};
use crate::kernel::{Alignment, Id, Place, Stmt, Storage, spill};

/// C99 promises 127 levels of blocks, and counts two for an `if` or a loop with braces.
const DEEPEST_BRACES: usize = 60;

/// The head of a loop that counts.
#[derive(Clone, Copy)]
struct Counting {
    counter: Id,
    start: Id,
    end: Id,
    unroll: Option<u32>,
}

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

    fn is_flat(&self) -> bool {
        self.depth > DEEPEST_BRACES
    }

    fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("label{}", self.labels - 1)
    }

    /// Prints a loop, which counts from `start` to `end` or else runs until a break.
    fn any_loop(&mut self, counting: Option<Counting>, body: &[Stmt]) {
        if self.is_flat() {
            return self.flat_loop(counting, body);
        }
        let head = match counting {
            None => "for (;;) ".into(),
            Some(Counting { counter, start, end, unroll }) => {
                if let Some(factor) = unroll {
                    self.line(format_args!("#pragma unroll {factor}"));
                }
                let (name, first, end) = (self.operand(counter), self.bare(start), self.operand(end));
                format!("for ({} = {first}; {name} < {end}; {name}++) ", self.declaration(counter))
            }
        };
        let outer = std::mem::replace(&mut self.leave_loop, "break;".into());
        self.braced(&head, body);
        self.leave_loop = outer;
    }

    fn flat_loop(&mut self, counting: Option<Counting>, body: &[Stmt]) {
        let (top, done) = (self.new_label(), self.new_label());
        if let Some(Counting { counter, start, .. }) = counting {
            self.statement(&Stmt::Declare(counter, Some(start)));
        }
        self.line(format_args!("{top}:;"));
        if let Some(Counting { counter, end, .. }) = counting {
            let (name, end) = (self.operand(counter), self.operand(end));
            self.line(format_args!("if ({name} >= {end}) goto {done};"));
        }
        let outer = std::mem::replace(&mut self.leave_loop, format!("goto {done};"));
        self.block(body);
        self.leave_loop = outer;
        if let Some(Counting { counter, .. }) = counting {
            let name = self.operand(counter);
            self.line(format_args!("{name}++;"));
        }
        self.line(format_args!("goto {top};"));
        self.line(format_args!("{done}:;"));
    }

    fn flat_branch(&mut self, condition: &str, then: &[Stmt], otherwise: &[Stmt]) {
        let (other_side, done) = (self.new_label(), self.new_label());
        self.line(format_args!("if (!({condition})) goto {other_side};"));
        self.block(then);
        self.line(format_args!("goto {done};"));
        self.line(format_args!("{other_side}:;"));
        self.block(otherwise);
        self.line(format_args!("{done}:;"));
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
                        let bytes = len * buffer.element.bytes() as u64;
                        let alignment = if self.dialect.is_cpu { spill::alignment(bytes) } else { 8 };
                        format!("volatile {element} {name}[{len}] __attribute__((aligned({alignment})));")
                    }
                    Storage::Private(len) => format!("{element} {name}[{}];", len.max(1)),
                    // It has been spilled.
                    _ => return,
                }
            }
            Stmt::Store(place, value) => self.store(*place, *value),
            Stmt::If(condition, then, otherwise) => return self.branch(*condition, then, otherwise),
            &Stmt::For { counter, start, end, unroll, ref body } => {
                return self.any_loop(Some(Counting { counter, start, end, unroll }), body);
            }
            Stmt::Loop(body) => return self.any_loop(None, body),
            Stmt::Prefetch(place) => format!("{}({});", self.snippet(Snippet::Prefetch), self.address(*place)),
            Stmt::Break => self.leave_loop.clone(),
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
                args.extend(self.spill_pointers().map(|(_, name)| name.into()));
                format!("{}({});", routine.name, args.join(", "))
            }
        };
        self.line(format_args!("{text}"));
    }

    fn branch(&mut self, condition: Id, then: &[Stmt], otherwise: &[Stmt]) {
        let mut condition = self.bare(condition);
        if condition == "true" {
            return if self.is_flat() { self.block(then) } else { self.braced("", then) };
        }
        if then.iter().any(|stmt| matches!(stmt, Stmt::Fail { .. })) {
            condition = format!("{}({condition})", self.snippet(Snippet::Unlikely));
        }
        if self.is_flat() {
            return self.flat_branch(&condition, then, otherwise);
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
