//! Turns control flow that is nested deeper than a C compiler must parse into labels and jumps.
//!
//! ```text
//! if (!condition) goto otherwise;      top:
//! …                                    if (end <= i) goto done;
//! goto done;                           …
//! otherwise:                           i = i + 1;
//! …                                    goto top;
//! done:                                done:
//! ```
//!
//! The driver gets the same flow graph either way. No names clash, since each is declared once in a function.

use super::Settings;
use crate::Prim;
use crate::kernel::{Id, KernelIr, Label, Node, Stmt, Ty};

/// C99 promises 127 levels of blocks, and counts two for an `if` or a loop with braces.
const DEEPEST_NESTING: usize = 60;

pub(super) fn flatten(ir: &mut KernelIr, _: &Settings) {
    ir.rewrite_bodies(|ir, body| Flattener { ir, labels: 0, out: Vec::new() }.descend(body, 0));
}

struct Flattener<'a> {
    ir: &'a mut KernelIr,
    /// How many labels the function has so far.
    labels: u32,
    /// The flat block so far.
    out: Vec<Stmt>,
}

impl Flattener<'_> {
    fn descend(&mut self, block: &mut Vec<Stmt>, depth: usize) {
        if depth == DEEPEST_NESTING {
            self.append(std::mem::take(block), None);
            *block = std::mem::take(&mut self.out);
            return;
        }
        for inner in block.iter_mut().flat_map(Stmt::blocks_mut) {
            self.descend(inner, depth + 1);
        }
    }

    fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// Appends a block's statements. `loop_exit` follows the innermost loop, if that is flat too.
    fn append(&mut self, block: Vec<Stmt>, loop_exit: Option<Label>) {
        for stmt in block {
            match (stmt, loop_exit) {
                (Stmt::Block(body), _) => self.append(body, loop_exit),
                (Stmt::If(condition, then, otherwise), _) => self.append_branch(condition, then, otherwise, loop_exit),
                (Stmt::Loop(body), _) => self.append_loop(None, body),
                (Stmt::For { counter, start, end, mut body, .. }, _) => {
                    let is_done = self.ir.apply(Prim::Le, &[end, counter]);
                    // The counter is below the end, so the sum cannot overflow.
                    let ty = Ty { index: true, ..self.ir[counter].ty };
                    let one = self.ir.integer(ty, 1);
                    body.push(Stmt::Assign(counter, self.ir.expression(Node::prim(Prim::Add, &[counter, one]), ty)));
                    self.out.push(Stmt::Declare(counter, Some(start)));
                    self.append_loop(Some(is_done), body);
                }
                (Stmt::Break, Some(label)) => self.out.push(Stmt::Goto { label, when: None }),
                (stmt, _) => self.out.push(stmt),
            }
        }
    }

    fn append_branch(&mut self, condition: Id, then: Vec<Stmt>, otherwise: Vec<Stmt>, loop_exit: Option<Label>) {
        let other_side = self.new_label();
        let done = self.new_label();
        let fails = self.ir.apply(Prim::Not, &[condition]);
        self.out.push(Stmt::Goto { label: other_side, when: Some(fails) });
        self.append(then, loop_exit);
        self.out.extend([Stmt::Goto { label: done, when: None }, Stmt::Label(other_side)]);
        self.append(otherwise, loop_exit);
        self.out.push(Stmt::Label(done));
    }

    fn append_loop(&mut self, is_done: Option<Id>, body: Vec<Stmt>) {
        let top = self.new_label();
        let done = self.new_label();
        self.out.push(Stmt::Label(top));
        if is_done.is_some() {
            self.out.push(Stmt::Goto { label: done, when: is_done });
        }
        self.append(body, Some(done));
        self.out.extend([Stmt::Goto { label: top, when: None }, Stmt::Label(done)]);
    }
}
