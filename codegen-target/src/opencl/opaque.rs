//! Hides the integer operations that NVIDIA's assembler, ptxas, gets wrong next to a negation.
//!
//! - `Defect::NestedMinMax`: it fuses `max(max(a, b), c)` into one instruction with three inputs, and likewise `min`.
//!   If `b` is a negation, that instruction takes the value before it. Unsigned operations are safe, since only a
//!   negation of the operation's own type is dropped, and LLVM writes each as a signed one.
//! - `Defect::NegatedShort`: it extends the sign of a 16-bit negation before negating, so `-(-32768)` is positive.
//!
//! Avoiding these patterns in the source is no help, since LLVM runs first. It rewrites `min(a, b)` as `~max(~a, ~b)`
//! to reason about a loop, makes a `max` of a comparison that chooses between its operands, and finds negations in
//! sums and products. So values pass through an identity that neither compiler sees through in time,
//! `Snippet::Opaque`, which ptxas nearly always removes afterwards.

use rustc_hash::FxHashSet;

use super::live::Live;
use super::{Dialect, Printer, Snippet, type_name};
use crate::Prim;
use crate::ScalarType::{I16, I32, I64};
use crate::kernel::build::State;
use crate::kernel::{Id, Node, Stmt, Ty};

/// Adds the values that a compiler can follow from these statements into another `min` or `max`: all but addresses
/// and conditions. It makes a `max` of a loop's bounds by itself.
fn add_escaping(stmts: &[Stmt], escaping: &mut FxHashSet<Id>) {
    for stmt in stmts {
        match stmt {
            Stmt::Store(_, value) => escaping.extend([*value]),
            Stmt::If(_, then, otherwise) => {
                add_escaping(then, escaping);
                add_escaping(otherwise, escaping);
            }
            Stmt::For { start, end, body, .. } => {
                escaping.extend([*start, *end]);
                add_escaping(body, escaping);
            }
            Stmt::Loop(body) => add_escaping(body, escaping),
            Stmt::Prefetch(_) | Stmt::Fail { .. } => {}
            _ => stmt.for_each_operand(|operand| escaping.extend([operand])),
        }
    }
}

/// The values to print by [`Printer::hidden`].
///
/// The generator's own guards are not among them, nor its clamps that end in an address. Those are never the inner
/// operation of a nest, and a hot loop is slower if the driver cannot reason about them.
pub(super) fn values_to_hide(state: &State, live: &Live, dialect: Dialect) -> FxHashSet<Id> {
    let mut hidden = FxHashSet::default();
    if !dialect.misfuses_min_max && !dialect.misextends_negated_short {
        return hidden;
    }
    let mut escaping = FxHashSet::default();
    add_escaping(&state.stack[0].1, &mut escaping);
    for routine in &state.routines {
        escaping.extend(&routine.results);
        add_escaping(&routine.body, &mut escaping);
    }
    // Every user of a value has a higher number than the value.
    for id in (0..state.nodes.len() as u32).rev().map(Id).filter(|&id| live.has(id)) {
        let definition = state.definition(id);
        let mut operands_escape = escaping.contains(&id) && !matches!(definition.node, Node::Load(_));
        if let Node::Prim(prim, args) = &definition.node {
            let operands = state.definition(args[0]).ty.scalar;
            let is_signed = operands.is_integer() && operands.is_signed();
            let is_extreme = matches!(prim, Prim::Min | Prim::Max | Prim::Abs);
            let is_ordering = is_extreme || matches!(prim, Prim::Lt | Prim::Le);
            let may_nest = (is_ordering && state.choosing.contains(&id)) || (is_extreme && escaping.contains(&id));
            let may_negate = operands.is_integer()
                && matches!(
                    prim,
                    Prim::Neg | Prim::Add | Prim::Sub | Prim::Mul | Prim::Convert(_) | Prim::Reinterpret(_)
                );
            if (dialect.misfuses_min_max && is_signed && may_nest)
                || (dialect.misextends_negated_short && definition.ty.scalar == I16 && may_negate)
            {
                hidden.insert(id);
            }
            if is_ordering {
                operands_escape = is_extreme || may_nest;
            }
        }
        if operands_escape {
            definition.node.for_each_operand(|operand| escaping.extend([operand]));
        }
    }
    hidden
}

impl Printer<'_> {
    /// Prints an operation of [`values_to_hide`]. A vector is taken apart, as the driver would do anyway.
    pub(super) fn hidden(&mut self, prim: Prim, args: &[Id], result: Ty) -> String {
        let is_comparison = matches!(prim, Prim::Lt | Prim::Le);
        let is_ordering = is_comparison || matches!(prim, Prim::Min | Prim::Max | Prim::Abs);
        let mut lanes = Vec::new();
        for lane in 0..result.width {
            let mut operands: Vec<String> = args.iter().map(|&arg| self.operand(arg)).collect();
            if result.width > 1 {
                operands = operands.iter().map(|vector| format!("({vector}).s{lane:x}")).collect();
            }
            let value =
                if is_ordering { self.hidden_ordering(prim, args, &operands) } else { self.short(prim, &operands) };
            if result.width == 1 {
                return value;
            }
            lanes.push(if is_comparison { format!("-(int)({value})") } else { value });
        }
        format!("({})({})", type_name(result), lanes.join(", "))
    }

    /// An operation that gives a `short`. It is done in 32 bits, and LLVM cannot narrow it.
    fn short(&mut self, prim: Prim, operands: &[String]) -> String {
        let words: Vec<String> = operands.iter().map(|operand| format!("(uint){operand}")).collect();
        let value = match prim {
            Prim::Neg => format!("-{}", words[0]),
            Prim::Add => words.join(" + "),
            Prim::Sub => words.join(" - "),
            Prim::Mul => words.join(" * "),
            _ => words[0].clone(),
        };
        format!("(short){}(as_int({value}))", self.snippet(Snippet::Opaque(I32)))
    }

    /// An ordering of scalars, which can be neither the inner nor the outer operation of a fusion.
    fn hidden_ordering(&mut self, prim: Prim, args: &[Id], operands: &[String]) -> String {
        let scalar = self.ty(args[0]).scalar;
        // The 16-bit instructions are fused too, so narrow integers are compared as `int`.
        let word = if scalar == I64 { I64 } else { I32 };
        let opaque = self.snippet(Snippet::Opaque(word));
        let mut words = Vec::new();
        for (&arg, operand) in args.iter().zip(operands) {
            words.push(match self.state.definition(arg).node {
                Node::Const(_) => format!("({}){operand}", word.opencl_name()),
                _ => format!("{opaque}({operand})"),
            });
        }
        let value = match prim {
            Prim::Lt => return words.join(" < "),
            Prim::Le => return words.join(" <= "),
            Prim::Min => format!("min({})", words.join(", ")),
            Prim::Max => format!("max({})", words.join(", ")),
            _ => {
                let (signed, unsigned) = (word.opencl_name(), word.unsigned().opencl_name());
                format!("max({0}, as_{signed}(-as_{unsigned}({0})))", words[0])
            }
        };
        let cast = if scalar == word { String::new() } else { format!("({})", scalar.opencl_name()) };
        format!("{cast}{opaque}({value})")
    }
}
