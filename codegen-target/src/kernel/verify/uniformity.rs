//! Checks that a whole group reaches each barrier, and a whole warp each shuffle or ballot.
//!
//! This is divergence analysis (Coutinho, Sampaio, Pereira and Meira, PACT 2011), with more than two answers. Each value
//! has a *span*: a power of two such that each aligned run of that many work-items is known to hold the same value.
//!
//! ```text
//! id = local_id()       span 1
//! warp = id / 32        span 32
//! if warp < n { … }     span 32: a shuffle may stand here, and a barrier may not
//! ```
//!
//! A value's span is the least of its operands'. Each statement is reached by runs of the least span of the conditions
//! that it depends on, which include those of earlier returns and of any break out of a loop around it. A variable or a
//! private array has the least span of what is ever put into it, and of where that happens. Spans start out whole and
//! only shrink, so the kernel is walked until none changes.
//!
//! Shared memory is taken to be free of races, so that equal addresses give equal values, and a routine to depend on its
//! arguments alone. What the analysis cannot see, lowering states with [`assume_uniform`](crate::kernel::Reg::assume_uniform).

use rustc_hash::FxHashMap;

use super::{Verdict, require};
use crate::Prim;
use crate::kernel::{AddressSpace, Binding, Id, Intrinsic, KernelIr, Node, Stmt, walk};

/// The span of what is the same in the whole group.
const WHOLE: u32 = u32::MAX;

/// Verifies a kernel as lowering leaves it. No pass changes which work-items reach a statement.
pub(in crate::kernel) fn verify_uniform(ir: &KernelIr, lane_width: u32) -> Verdict {
    for routine in &ir.routines {
        require(!ir.synchronizes(&routine.body), "a routine has a barrier or a collective operation")?;
    }
    if ir.group == 1 || !ir.synchronizes(&ir.body) {
        return Ok(());
    }
    let mut analysis = Analysis {
        ir,
        lane_width,
        values: vec![WHOLE; ir.values.len()],
        buffers: vec![WHOLE; ir.buffers.len()],
        loops: FxHashMap::default(),
        loop_count: 0,
        breaks: WHOLE,
        returns: WHOLE,
        has_changed: true,
        verdict: Ok(()),
    };
    while analysis.has_changed && analysis.verdict.is_ok() {
        analysis.has_changed = false;
        analysis.loop_count = 0;
        analysis.returns = WHOLE;
        analysis.block(&ir.body, WHOLE);
    }
    analysis.verdict
}

struct Analysis<'a> {
    ir: &'a KernelIr,
    lane_width: u32,
    /// The span of each variable, and of each value that a statement computes.
    values: Vec<u32>,
    /// The span of the contents of each private array.
    buffers: Vec<u32>,
    /// The span that leaves each loop together, by the loop's number in a walk.
    loops: FxHashMap<usize, u32>,
    loop_count: usize,
    /// The least span of a break out of the innermost loop so far.
    breaks: u32,
    /// The least span of a return so far.
    returns: u32,
    has_changed: bool,
    verdict: Verdict,
}

impl Analysis<'_> {
    /// `control` is the span that enters the block together.
    fn block(&mut self, block: &[Stmt], control: u32) {
        for stmt in block {
            self.statement(stmt, control);
        }
    }

    fn statement(&mut self, stmt: &Stmt, control: u32) {
        match *stmt {
            Stmt::Barrier => self.expect_together(stmt, control, self.ir.group),
            Stmt::Let(id) | Stmt::Effect(id) => {
                if self.ir.is_collective(id) {
                    self.expect_together(stmt, control, self.lane_width.min(self.ir.group));
                }
                self.shrink(id, self.span_of_definition(id));
            }
            // Only the work-items that pass a declaration can see the variable.
            Stmt::Declare(variable, Some(value)) => self.shrink(variable, self.span(value)),
            Stmt::Assign(variable, value) => self.shrink(variable, self.span(value).min(control)),
            Stmt::Store(place, value) if self.ir[place.buffer].storage.space() == AddressSpace::Private => {
                self.shrink(place.buffer, self.span(value).min(self.span(place.index)).min(control));
            }
            Stmt::Block(ref body) => self.block(body, control),
            Stmt::If(condition, ref then, ref otherwise) => {
                let control = control.min(self.span(condition));
                self.block(then, control);
                self.block(otherwise, control);
            }
            Stmt::For { counter, start, end, ref body, .. } => {
                self.shrink(counter, self.span(start));
                self.loop_body(body, control.min(self.span(start)).min(self.span(end)));
            }
            Stmt::Loop(ref body) => self.loop_body(body, control),
            Stmt::Break => self.breaks = self.breaks.min(control),
            Stmt::Return => self.returns = self.returns.min(control),
            Stmt::Call { ref arguments, ref results, .. } => {
                let mut span = control;
                for &argument in arguments {
                    span = span.min(match argument {
                        Binding::Value(id) => self.span(id),
                        Binding::Buffer(id) => self.buffers[id.position()],
                    });
                }
                for &result in results {
                    self.shrink(result, span);
                }
            }
            _ => {}
        }
    }

    fn loop_body(&mut self, body: &[Stmt], control: u32) {
        let number = self.loop_count;
        self.loop_count += 1;
        let known = self.loops.get(&number).copied().unwrap_or(WHOLE);
        let outer_breaks = std::mem::replace(&mut self.breaks, WHOLE);
        self.block(body, control.min(known));
        let mut leaves = std::mem::replace(&mut self.breaks, outer_breaks);
        if self.returns < known && has_return(body) {
            leaves = leaves.min(self.returns);
        }
        if leaves < known {
            self.loops.insert(number, leaves);
            self.has_changed = true;
        }
    }

    fn expect_together(&mut self, stmt: &Stmt, control: u32, work_items: u32) {
        let together = control.min(self.returns);
        if together < work_items && self.verdict.is_ok() {
            let rule = format!("{work_items} work-items must get here together, and only {together} are known to");
            self.verdict = Err(self.ir.blame(stmt, &rule));
        }
    }

    fn shrink(&mut self, binding: impl Into<Binding>, span: u32) {
        let known = match binding.into() {
            Binding::Value(id) => &mut self.values[id.position()],
            Binding::Buffer(id) => &mut self.buffers[id.position()],
        };
        self.has_changed |= span < *known;
        *known = span.min(*known);
    }

    fn span(&self, id: Id) -> u32 {
        let definition = &self.ir[id];
        match definition.node {
            _ if definition.is_uniform => WHOLE,
            Node::Symbol(_) => self.values[id.position()],
            _ if definition.is_inline => self.span_of_definition(id),
            _ => self.values[id.position()],
        }
    }

    fn span_of_definition(&self, id: Id) -> u32 {
        let node = &self.ir[id].node;
        let mut span = WHOLE;
        node.for_each_operand(|operand| span = span.min(self.span(operand)));
        match *node {
            // Another group may record a fault between two work-items' looks.
            Node::Intrinsic(Intrinsic::LocalId | Intrinsic::FailedDispatch, _) | Node::Atomic(..) => 1,
            Node::Intrinsic(Intrinsic::Shuffle, ref operands) if self.span(operands[1]) >= self.lane_width => {
                span.max(self.lane_width)
            }
            Node::Load(place) | Node::MaskedLoad(place, _) => span.min(self.buffers[place.buffer.position()]),
            Node::Prim(prim @ (Prim::Div | Prim::Shr | Prim::Lt), ref operands) => {
                span.max(self.span_of_quotient(prim, operands[0], operands[1]).unwrap_or(1))
            }
            _ => span,
        }
    }

    /// The span of an operation that drops the low bits of the work-item's number.
    fn span_of_quotient(&self, prim: Prim, dividend: Id, constant: Id) -> Option<u32> {
        let Node::Const(constant) = self.ir[constant].node else { return None };
        let dropped_bits = if prim == Prim::Shr { constant.bits() as u32 } else { constant.bits().trailing_zeros() };
        self.is_local_id(dividend).then(|| 1u32.checked_shl(dropped_bits).unwrap_or(WHOLE))
    }

    fn is_local_id(&self, id: Id) -> bool {
        match self.ir[id].node {
            Node::Intrinsic(Intrinsic::LocalId, _) => true,
            Node::Prim(Prim::Convert(_), ref operands) => self.is_local_id(operands[0]),
            _ => false,
        }
    }
}

fn has_return(block: &[Stmt]) -> bool {
    let mut found = false;
    walk(block, &mut |stmt| found |= matches!(stmt, Stmt::Return));
    found
}
